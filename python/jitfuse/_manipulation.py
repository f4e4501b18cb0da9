"""Views, which share their array's elements."""

from __future__ import annotations

import operator
from typing import SupportsIndex

from . import _library as c
from ._array import Array, Operand, as_array, own, viewable
from ._library import AxisError, Integers

__all__ = ["broadcast_to", "expand_dims", "matrix_transpose", "permute_dims", "reshape", "squeeze"]


def reshape(x: Operand, /, shape: Integers) -> Array:
    """`x` in another shape, of which one extent may be -1. A view where NumPy's would be."""
    array = viewable(x)
    return own(c.jf_reshape(array._handle, *c.shape_list(shape)))


def permute_dims(x: Operand, /, axes: Integers | None = None) -> Array:
    """A view whose axis `i` is axis `axes[i]` of `x`. By default the axes are reversed."""
    array = viewable(x)
    return own(c.jf_permute_dims(array._handle, *c.axis_list(axes)))


def matrix_transpose(x: Operand, /) -> Array:
    """A view with the last two axes swapped."""
    return as_array(x).mT


def expand_dims(x: Operand, /, axis: SupportsIndex = 0) -> Array:
    """A view with a new axis of extent 1."""
    array, position = viewable(x), operator.index(axis)
    if abs(position) > c.MAX_DIMS:
        raise AxisError(f"expand_dims: axis {position} is out of range for shape {array.shape}")
    return own(c.jf_expand_dims(array._handle, position))


def squeeze(x: Operand, /, axis: Integers | None = None) -> Array:
    """A view without the given axes of extent 1, or without all such axes."""
    array = viewable(x)
    return own(c.jf_squeeze(array._handle, *c.axis_list(axis)))


def broadcast_to(x: Operand, /, shape: Integers) -> Array:
    """A read-only view that repeats `x` to fill `shape`."""
    array = as_array(x)
    return own(c.jf_broadcast_to(array._handle, *c.shape_list(shape)))
