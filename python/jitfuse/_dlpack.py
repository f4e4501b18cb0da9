"""DLPack's Python protocol, in both directions. See capsules.c."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterable
from ctypes import c_bool, c_int, c_uint64, c_void_p, py_object
from typing import Any

from . import _devices, _loans
from . import _library as c
from ._array import Array, own
from ._creation import asarray

_TYPES = {"cpu": 1, "cuda": 2, "opencl": 4}
_CUDA_MANAGED = 13
_CPU = (1, 0)
_VERSION = (1, 0)


def _declare_with_gil(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, c.library))


_to_dlpack = c.declare("jf_to_dlpack", c_int, c_uint64, c_bool, c_void_p)
_cuda_stream = c.declare("jf_python_cuda_stream", c_int, c_int, c_void_p)
_make_capsule = _declare_with_gil("jf_python_make_capsule", py_object, c_void_p, c_bool)
_take_capsule = _declare_with_gil("jf_python_take_capsule", py_object, py_object)
_borrow = _declare_with_gil("jf_python_borrow_capsule", c_uint64, py_object, c_void_p, c_void_p)


def _numbered(device: str) -> tuple[int, int]:
    kind, _, index = device.partition(":")
    return _TYPES[kind], int(index or 0)


def _as_pair(device: Iterable[Any]) -> tuple[int, ...]:
    return tuple(getattr(number, "value", number) for number in device)


def device_of(array: Array) -> tuple[int, int]:
    """DLPack's type and number for the device that `array` lives on."""
    return _numbered(array.device)


def _for_export(array: Array, target: Iterable[Any] | None, copy: bool | None) -> Array:
    if target is None or (wanted := _as_pair(target)) == device_of(array):
        return array
    kinds = [kind for kind, number in _TYPES.items() if number == wanted[0]]
    if not kinds or copy is False:
        raise BufferError(
            f"__dlpack__: cannot export from {array.device} to device {target}"
            + " without a copy" * bool(kinds)
        )
    try:
        return array.to_device(f"{kinds[0]}:{wanted[1]}")
    except (RuntimeError, ValueError) as error:
        raise BufferError(f"__dlpack__: cannot export to device {target}: {error}") from None


def to_capsule(
    array: Array,
    *,
    stream: object = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> object:
    """Computes `array`, and lends its memory, marked read-only, in a DLPack capsule.

    Before DLPack 1.0 there was no such mark, so an older consumer gets a copy, unless `copy=False`.
    """
    array = _for_export(array, dl_device, copy)
    kind = device_of(array)[0]
    # The values are ready on return, and so on whichever stream the consumer names.
    if stream is not None and (kind != _TYPES["cuda"] or stream == 0):
        raise ValueError(f"__dlpack__: {array.device} has no stream {stream!r}")
    if kind == _TYPES["opencl"]:
        raise BufferError("__dlpack__: an OpenCL array can only be copied to the CPU or to CUDA")
    versioned = max_version is not None and max_version[0] >= _VERSION[0]
    tensor = c_void_p()
    copies = not versioned if copy is None else bool(copy)
    c.check(_to_dlpack(array._handle, copies, ctypes.byref(tensor)))
    capsule = _make_capsule(tensor, versioned)
    _loans.collect()
    return capsule


def _capsule_of(x: Any, device: str | None, copy: bool | None) -> object:
    """The producer is asked for another device only if jitfuse cannot borrow from its own."""
    export, options = x.__dlpack__, {}
    kind, index = _as_pair(x.__dlpack_device__()) if hasattr(x, "__dlpack_device__") else _CPU
    if kind in (_TYPES["cuda"], _CUDA_MANAGED) and device != "cpu":
        stream = ctypes.c_ssize_t()
        c.check(_cuda_stream(index, ctypes.byref(stream)))
        options, target = {"stream": stream.value}, None
    else:
        target = None if device is None else _CPU
    with contextlib.suppress(TypeError):  # An older producer knows none of these.
        return export(max_version=_VERSION, dl_device=target, copy=copy, **options)
    return export(**options)


def from_dlpack(x: object, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """Borrows the memory of another library's array, read-only, or with `copy=True` copies it."""
    device = None if device is None else _devices.on(device, _devices.current)
    if isinstance(x, Array) and x.device != "cpu":
        return asarray(x if copy is False else x.copy(), device=device, copy=None if copy else copy)
    # A producer's copy would be borrowed like any memory, and so be read-only.
    capsule = _take_capsule(_capsule_of(x, device, None if copy else copy))
    try:
        array = own(_loans.lend_through(_borrow, capsule, capsule))
    except (TypeError, ValueError) as error:
        raise BufferError(*error.args) from None
    moves = device not in (None, array.device)
    if moves and copy is False:
        raise ValueError(f"from_dlpack: a move from {array.device} to {device} needs a copy")
    if copy or moves:
        array = asarray(array, device=device, copy=True)
        c.check(c.jf_eval(1, ctypes.byref(c_uint64(array._handle))))
        _loans.collect()
    return array
