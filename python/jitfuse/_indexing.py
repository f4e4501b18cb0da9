"""Indexing and assignment."""

from __future__ import annotations

import operator
from ctypes import c_int, c_uint64, c_void_p
from typing import Any, SupportsIndex

import jitfuse as jf

from . import _library as c
from ._array import Array, Operand, as_array, as_operand, own
from ._devices import beside
from ._library import check
from ._subscripts import ELLIPSIS, WHOLE, as_indexes, pack, pack_array

__all__ = ["ix_", "put_along_axis", "take", "take_along_axis"]

_assign_at = c.declare("jf_assign_at", c_int, c_uint64, c_int, c_void_p, c_uint64)
_take = c.declare("jf_take", c_uint64, c_uint64, c_uint64, c_int)
_take_along_axis = c.declare("jf_take_along_axis", c_uint64, c_uint64, c_uint64, c_int)


def read(array: Array, key: Any) -> Array:
    """array[key]"""
    if array._is_scalar:  # It never changes, so its views look at a copy.
        array = own(c.jf_copy(array._handle))
    held: list[Array] = []
    packed = pack(array, key, held)
    return own(c.jf_index(array._handle, len(packed), b"".join(packed)), ELLIPSIS not in packed)


def write(array: Array, key: Any, value: Operand) -> None:
    """array[key] = value"""
    if array._is_scalar:
        raise TypeError("a scalar result cannot be written to; asarray makes an array of it")
    held: list[Array] = []
    packed = pack(array, key, held)
    source = value if type(value) is Array else beside(array, as_operand, value, array.dtype)
    check(_assign_at(array._handle, len(packed), b"".join(packed), source._handle))


def _along(name: str, x: Operand, axis: SupportsIndex | None) -> tuple[Array, int]:
    """The array and the axis, counted from the start. With no axis, the array is flattened."""
    array = as_array(x)
    if axis is None:
        return jf.reshape(array, -1), 0
    number = operator.index(axis)
    if not -array.ndim <= number < array.ndim:
        raise c.AxisError(f"{name}: axis {number} is out of range for shape {array.shape}")
    return array, number % array.ndim


def take(x: Operand, indices: Operand, /, axis: SupportsIndex | None = None) -> Array:
    """The elements that `indices` picks along an axis, or with no axis from the flattened array."""
    (array, number), picks = _along("take", x, axis), as_indexes(indices)
    if isinstance(indices, Array) or picks.dtype.kind not in "iu":
        return own(_take(array._handle, picks._handle, number), True)
    subscripts = WHOLE * number + pack_array(picks, checked_at_call=True)
    return own(c.jf_index(array._handle, number + 1, subscripts), True)


def take_along_axis(x: Operand, indices: Operand, /, axis: SupportsIndex | None = -1) -> Array:
    """The elements that `indices`, which has the axes of `x`, picks in each row along an axis."""
    (array, number), picks = _along("take_along_axis", x, axis), as_indexes(indices)
    return own(_take_along_axis(array._handle, picks._handle, number), True)


def put_along_axis(
    x: Array, indices: Operand, values: Operand, /, axis: SupportsIndex | None
) -> None:
    """Writes `values` into the elements that take_along_axis would read."""
    if not isinstance(x, Array):
        raise TypeError(f"put_along_axis: can write only into an Array, not {type(x).__name__}")
    (array, number), picks = _along("put_along_axis", x, axis), as_indexes(indices)
    if picks.dtype.kind not in "iu":
        raise TypeError(f"put_along_axis: the indices must be integers, not {picks.dtype}")
    if picks.ndim != array.ndim:
        raise ValueError(f"put_along_axis: the indices need {array.ndim} axes, not {picks.ndim}")
    key = list(ix_(*map(jf.arange, array.shape)))
    key[number] = picks
    write(array, tuple(key), values)
    if axis is None:  # Flattening may have made a copy. If not, this does nothing.
        write(x, ..., jf.reshape(array, x.shape))


def ix_(*vectors: Operand) -> tuple[Array, ...]:
    """Indexes that together pick every combination of the vectors' indexes, or true places."""
    grids = []
    for axis, vector in enumerate(map(as_indexes, vectors)):
        if vector.ndim != 1:
            raise ValueError(f"ix_: each argument must be a vector, not shape {vector.shape}")
        indexes = jf.nonzero(vector)[0] if vector.dtype.kind == "b" else vector
        shape = [indexes.size if other == axis else 1 for other in range(len(vectors))]
        grids.append(jf.reshape(indexes, shape))
    return tuple(grids)
