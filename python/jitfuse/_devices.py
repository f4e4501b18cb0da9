"""Which device new arrays go to.

What a function makes for itself, from a list or from nothing, goes beside its first array. That
costs nothing worth speaking of until a device other than the CPU has come into play.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from ctypes import c_char_p, c_int, c_uint64, c_void_p
from typing import Any, TypeVar

import jitfuse as jf

from . import _library as c

_Result = TypeVar("_Result")

_use_device = c.declare("jf_use_device", c_int, c_char_p)
_device = c.declare("jf_device", c_char_p, c_uint64)
_device_count = c.declare("jf_device_count", c_int, c_char_p)
_for_new_arrays = c.declare("jf_python_device_for_new_arrays", c_char_p)

# Its truth is the library's own flag, read without a call.
in_use = ctypes.c_bool.from_address(c.declare("jf_python_devices_in_use", c_void_p)())


class _Choice(threading.local):
    name: bytes | None = None


_choice = _Choice()


def encoded(device: str) -> bytes:
    """A device's name as C takes it."""
    if not isinstance(device, str):
        raise TypeError(f"a device is a name such as 'cpu' or 'cuda', not {device!r}")
    return device.replace("\0", r"\0").encode()


def of_handle(handle: int) -> str:
    name: bytes | None = _device(handle)
    if name is None:
        c.check(c.jf_check(handle))
    return (name or b"").decode()


def current() -> str:
    name: bytes = _for_new_arrays()
    return name.decode()


def available() -> tuple[str, ...]:
    counts = {kind: _device_count(kind.encode()) for kind in ("cpu", "cuda", "opencl")}
    return tuple(f"{kind}:{k}" if k else kind for kind in counts for k in range(counts[kind]))


@contextlib.contextmanager
def use_device(device: str) -> Iterator[None]:
    """Within `with use_device("cuda"):`, the arrays that this thread makes go to that device."""
    outer, name = _choice.name, encoded(device)
    try:
        c.check(_use_device(name))
        _choice.name = name
        yield
    finally:
        _choice.name = outer
        _use_device(outer)


def on(device: str | None, function: Callable[..., _Result], /, *arguments: Any) -> _Result:
    """Calls `function` with new arrays going to `device`, unless that is None."""
    if device is None:
        return function(*arguments)
    with use_device(device):
        return function(*arguments)


def beside(array: jf.Array, function: Callable[..., _Result], /, *arguments: Any) -> _Result:
    """Calls `function` with new arrays going to the device of `array`."""
    return on(array.device, function, *arguments) if in_use else function(*arguments)


def first_among(values: Iterable[Any]) -> str | None:
    """The device of the first array in `values`, or in a list or a tuple there."""
    for value in values:
        for item in value if type(value) in (list, tuple) else (value,):
            if type(item) is jf.Array:
                return item.device
    return None


def following(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """`function`, making its new arrays beside the first that it is given."""

    @functools.wraps(function)
    def beside_arrays(*positional: Any, **named: Any) -> _Result:
        if not in_use or (device := first_among((*positional, *named.values()))) is None:
            return function(*positional, **named)
        with use_device(device):
            return function(*positional, **named)

    return beside_arrays


def make_follow(owner: object, names: Iterable[str]) -> None:
    """Applies `following` to a module's or a class's functions. Two names for one stay one."""
    wrap = functools.cache(following)
    for name in list(names):
        value = vars(owner).get(name)
        if type(value) is types.FunctionType and value.__module__ != "jitfuse._elementwise":
            setattr(owner, name, wrap(value))
