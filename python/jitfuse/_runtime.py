"""Evaluation, statistics, settings and the library's callbacks."""

import atexit
import ctypes
import os
import struct
from collections.abc import Sequence
from typing import Any

from . import _library as c
from . import _loans
from ._array import Array
from ._exchange import check_target

# The fields of jf_statistics after its size.
_COUNTERS = (
    "launches",
    "compiles",
    "native_compiles",
    "disk_hits",
    "bytes_live",
    "bytes_peak",
    "bytes_pooled",
    "device_bytes_live",
    "device_bytes_peak",
    "device_tiles",
    "host_tiles",
)
_LONGEST_OPTION = 8192


def _pack(numbers: list[int]) -> bytes:
    return struct.pack(f"{len(numbers)}Q", *numbers)


def _eval_into(arrays: tuple[Array, ...], targets: Sequence[Any]) -> None:
    if len(targets) != len(arrays):
        raise ValueError(f"eval: out has {len(targets)} arrays for {len(arrays)} results")
    if Array in map(type, targets):
        raise TypeError("eval: out takes NumPy's arrays; assign to a jitfuse array instead")
    pairs = list(zip(arrays, targets, strict=True))
    fits = [check_target("eval", target, x.dtype, x.shape) for x, target in pairs]
    if all(fits):
        addresses = [target.ctypes.data for target in targets]
        handles, sizes = _pack([x._handle for x in arrays]), _pack([x.nbytes for x in arrays])
        c.check(c.jf_eval_into(len(arrays), handles, _pack(addresses), sizes))
        return
    eval(*arrays)
    for snapshot, target in [(x.__array__(), target) for x, target in pairs]:
        target[...] = snapshot


def eval(*arrays: Array, out: Any = None) -> None:
    """Computes the arrays together, sharing kernels. `out` has a NumPy array to take each one."""
    for array in arrays:
        if not isinstance(array, Array):
            raise TypeError(f"eval takes jitfuse arrays, not {type(array).__name__}")
    if out is None:
        c.check(c.jf_eval(len(arrays), _pack([array._handle for array in arrays])))
    else:
        _eval_into(arrays, out if isinstance(out, tuple | list) else [out])
    _loans.collect()


def stats() -> dict[str, int]:
    """This process's counts of launches, compiles, cache hits and bytes."""
    fields = (ctypes.c_uint64 * (1 + len(_COUNTERS)))()
    fields[0] = ctypes.sizeof(fields)
    c.check(c.jf_stats(fields))
    return dict(zip(_COUNTERS, fields[1:], strict=True))


def wait_compiles() -> None:
    """Returns when background compiles have finished and the cache on disk is up to date."""
    c.jf_wait_compiles()


def trim() -> None:
    """Gives pooled memory back to the system."""
    c.jf_trim()
    _loans.collect()


def _encode(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"a setting cannot hold a NUL character: {text!r}")
    return encoded


def set_option(name: str, value: str | int | os.PathLike[str] | None) -> None:
    """Changes a setting: "threads" is JITFUSE_THREADS, and so on. None restores the default."""
    text = str(value) if isinstance(value, int) else value
    c.check(c.jf_set_option(_encode(name), None if text is None else _encode(text)))


def get_option(name: str) -> str:
    """A setting's present value, as text."""
    value = ctypes.create_string_buffer(_LONGEST_OPTION)
    c.check(c.jf_get_option(_encode(name), value, len(value)))
    return os.fsdecode(value.value)


def _log(line: bytes) -> None:
    import logging

    logging.getLogger("jitfuse").warning("jitfuse: %s", os.fsdecode(line))


# See host.c. Neither callback may run once the interpreter has begun to end.
_set_log = c.declare("jf_set_log_callback", None, ctypes.c_void_p, ctypes.py_object)
_set_interrupt = c.declare("jf_set_interrupt_callback", None, ctypes.c_void_p, ctypes.c_void_p)
_set_log(c.library["jf_python_log"], _log)
_set_interrupt(c.library["jf_python_interrupted"], None)
atexit.register(_set_log, None, _log)
atexit.register(_set_interrupt, None, None)
