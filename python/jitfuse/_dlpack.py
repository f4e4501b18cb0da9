"""DLPack's Python protocol, in both directions. See capsules.c."""

from __future__ import annotations

import contextlib
import ctypes
from ctypes import c_bool, c_int, c_uint64, c_void_p, py_object
from typing import Any

from . import _library as c
from . import _loans
from ._array import Array, own
from ._creation import _check_device

_CPU = (1, 0)
_VERSION = (1, 0)


def _declare_with_gil(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, c.library))


_to_dlpack = c.declare("jf_to_dlpack", c_int, c_uint64, c_bool, c_void_p)
_make_capsule = _declare_with_gil("jf_python_make_capsule", py_object, c_void_p, c_bool)
_take_capsule = _declare_with_gil("jf_python_take_capsule", py_object, py_object)
_borrow = _declare_with_gil("jf_python_borrow_capsule", c_uint64, py_object, c_void_p, c_void_p)


def device_of(array: Array) -> tuple[int, int]:
    """DLPack's type and number for the device that `array` lives on."""
    return _CPU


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
    if stream is not None:
        raise ValueError(f"__dlpack__: the CPU has no streams, so stream is None, not {stream!r}")
    if dl_device is not None and tuple(getattr(n, "value", n) for n in dl_device) != _CPU:
        raise BufferError(f"__dlpack__: cannot export to device {dl_device}, only to {_CPU}")
    versioned = max_version is not None and max_version[0] >= _VERSION[0]
    tensor = c_void_p()
    copies = not versioned if copy is None else bool(copy)
    c.check(_to_dlpack(array._handle, copies, ctypes.byref(tensor)))
    capsule = _make_capsule(tensor, versioned)
    _loans.collect()
    return capsule


def _capsule_of(x: Any, device: str | None, copy: bool | None) -> object:
    export = x.__dlpack__
    with contextlib.suppress(TypeError):  # An older producer knows none of these.
        target = None if device is None else _CPU
        return export(max_version=_VERSION, dl_device=target, copy=copy)
    return export()


def from_dlpack(x: object, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """Borrows the memory of another library's array, read-only, or with `copy=True` copies it."""
    _check_device(device)
    # A producer's copy would be borrowed like any memory, and so be read-only.
    capsule = _take_capsule(_capsule_of(x, device, None if copy else copy))
    try:
        array = own(_loans.lend_through(_borrow, capsule, capsule))
    except (TypeError, ValueError) as error:
        raise BufferError(*error.args) from None
    if copy:
        array = own(c.jf_copy(array._handle))
        c.check(c.jf_eval(1, ctypes.byref(c_uint64(array._handle))))
        _loans.collect()
    return array
