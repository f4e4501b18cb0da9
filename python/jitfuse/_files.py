"""Arrays from and to .npy files."""

from __future__ import annotations

import ctypes
import os
from ctypes import c_bool, c_char_p, c_int, c_uint64
from typing import Any, TypeAlias

from . import _library as c
from . import _loans
from ._array import Array, Operand, as_array, own
from ._dlpack import from_dlpack

__all__ = ["from_dlpack", "load", "save"]

Path: TypeAlias = "str | bytes | os.PathLike[str] | os.PathLike[bytes]"

_ERROR_FILE = 10


def _declare_with_errno(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments, use_errno=True)((name, c.library))


_load = _declare_with_errno("jf_load", c_uint64, c_char_p, c_bool)
_save = _declare_with_errno("jf_save", c_int, c_char_p, c_uint64)


def _path_of(name: str, file: Path) -> str:
    if not isinstance(file, str | bytes | os.PathLike):
        raise TypeError(f"{name}: expected a path, not {type(file).__name__}")
    path = os.fsdecode(file)
    if "\0" in path:
        raise ValueError(f"{name}: the path {path!r} has a null byte")
    return path


def _check(status: int, path: str) -> None:
    if status == _ERROR_FILE:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), path)
    c.check(status)


def load(file: Path, mmap_mode: str | None = None, allow_pickle: bool = False) -> Array:
    """Reads a .npy file, or maps it: read-only with `mmap_mode="r"`, copied on a write with "c"."""
    if mmap_mode not in (None, "r", "c"):
        raise ValueError(f"load: mmap_mode is None, 'r' or 'c', not {mmap_mode!r}")
    path = _path_of("load", file)
    handle = _load(os.fsencode(path), mmap_mode is not None)
    _check(c.jf_check(handle), path)
    array = own(handle)
    return own(c.jf_copy(array._handle)) if mmap_mode == "c" else array


def save(file: Path, arr: Operand, allow_pickle: bool = True) -> None:
    """Writes a .npy file, adding that suffix if it is missing. A failure leaves the old file."""
    path, array = _path_of("save", file), as_array(arr)
    path = path.removesuffix(".npy") + ".npy"
    _check(_save(os.fsencode(path), array._handle), path)
    _loans.collect()
