"""Named arrays from and to safetensors files."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Collection, Mapping
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from . import _library as c
from . import _loans
from ._array import Operand, as_array, own
from ._files import Path, _check, _declare_with_errno, _path_of

__all__ = ["load_safetensors", "save_safetensors"]


class _Weights(ctypes.Structure):
    """jf_weights."""

    _fields_ = (
        ("size", c_size_t),
        ("count", c_int),
        ("names", POINTER(c_char_p)),
        ("arrays", POINTER(c_uint64)),
        ("metadata_count", c_int),
        ("metadata_keys", POINTER(c_char_p)),
        ("metadata_values", POINTER(c_char_p)),
    )


_load = _declare_with_errno("jf_load_safetensors", c_int, c_char_p, c_bool, c_void_p)
_save = _declare_with_errno("jf_save_safetensors", c_int, c_char_p, c_void_p)
_free = c.declare("jf_free_weights", None, c_void_p)


def load_safetensors(
    file: Path, mmap_mode: str | None = None, *, return_metadata: bool = False
) -> Any:
    """A dict of a file's arrays, read or mapped as by `load`, and if asked its metadata."""
    if mmap_mode not in (None, "r", "c"):
        raise ValueError(f"load_safetensors: mmap_mode is None, 'r' or 'c', not {mmap_mode!r}")
    path, loaded = _path_of("load_safetensors", file), POINTER(_Weights)()
    _check(_load(os.fsencode(path), mmap_mode is not None, ctypes.byref(loaded)), path)
    try:
        weights = loaded.contents
        arrays = {weights.names[k].decode(): own(weights.arrays[k]) for k in range(weights.count)}
        keys, values = weights.metadata_keys, weights.metadata_values
        metadata = {keys[k].decode(): values[k].decode() for k in range(weights.metadata_count)}
    finally:
        _free(loaded)
    if mmap_mode == "c":
        arrays = {name: array.copy() for name, array in arrays.items()}
    return (arrays, metadata) if return_metadata else arrays


def _text_list(texts: Collection[str]) -> ctypes.Array[c_char_p]:
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(f"save_safetensors: names and metadata are strings, not {text!r}")
        if "\0" in text:
            raise ValueError(f"save_safetensors: {text!r} has a null character")
    return (c_char_p * len(texts))(*[text.encode(errors="surrogatepass") for text in texts])


def save_safetensors(
    file: Path, arrays: Mapping[str, Operand], metadata: Mapping[str, str] | None = None
) -> None:
    """Writes a dict of arrays, and one of strings. A failure leaves the old file."""
    path, metadata = _path_of("save_safetensors", file), {} if metadata is None else metadata
    if not isinstance(arrays, Mapping) or not isinstance(metadata, Mapping):
        raise TypeError("save_safetensors: the arrays and the metadata must each be a dict")
    values = [as_array(value) for value in arrays.values()]
    weights = _Weights(
        ctypes.sizeof(_Weights),
        len(values),
        _text_list(arrays),
        (c_uint64 * len(values))(*[value._handle for value in values]),
        len(metadata),
        _text_list(metadata),
        _text_list(metadata.values()),
    )
    _check(_save(os.fsencode(path), ctypes.byref(weights)), path)
    _loans.collect()
