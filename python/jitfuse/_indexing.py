"""Indexing and assignment."""

from __future__ import annotations

from . import _library as c
from ._array import Array, Operand, as_operand, own, viewable
from ._subscripts import Key, has_ellipsis, items_of, subscript_list

__all__: list[str] = []


def read(array: Array, key: Key) -> Array:
    """array[key]"""
    items, source = items_of(key), viewable(array)
    return own(c.jf_index(source._handle, *subscript_list(items)), not has_ellipsis(items))


def write(array: Array, key: Key, value: Operand) -> None:
    """array[key] = value"""
    if array._is_scalar:
        raise TypeError("a scalar result cannot be written to; asarray makes an array of it")
    items = items_of(key)
    target = read(array, items if has_ellipsis(items) else (*items, ...))
    source = as_operand(value, array.dtype)
    c.check(c.jf_assign(target._handle, source._handle))
