"""Products of vectors, matrices and tensors. As in NumPy, a Python number here has a dtype."""

from __future__ import annotations

import operator
import struct
from collections.abc import Iterable
from ctypes import c_char_p, c_int, c_uint64, c_void_p
from typing import SupportsIndex

from . import _library as c
from ._array import Array, Operand, as_array, own, viewable
from ._library import MAX_DIMS, AxisError, Integers

__all__ = ["dot", "einsum", "inner", "matmul", "outer", "tensordot", "vdot", "vecdot"]

_PAIR = (c_uint64, c_uint64)
_matmul = c.declare("jf_matmul", c_uint64, *_PAIR)
_tensordot = c.declare("jf_tensordot", c_uint64, *_PAIR, c_int, c_void_p, c_void_p)
_vecdot = c.declare("jf_vecdot", c_uint64, *_PAIR, c_int)
_dot = c.declare("jf_dot", c_uint64, *_PAIR)
_outer = c.declare("jf_outer", c_uint64, *_PAIR)
_einsum = c.declare("jf_einsum", c_uint64, c_char_p, c_int, c_void_p)


def _own_as(name: str, handle: int) -> Array:
    """For a function that is another's special case, and has its own name in an error."""
    try:
        return own(handle, True)
    except ValueError as error:
        raise ValueError(f"{name}:{str(error).partition(':')[2]}") from None


def matmul(x1: Operand, x2: Operand, /) -> Array:
    """The product of the matrices in the last two axes. A vector is a row or a column."""
    a, b = as_array(x1), as_array(x2)
    return own(_matmul(a._handle, b._handle), True)


def tensordot(x1: Operand, x2: Operand, /, axes: SupportsIndex | Iterable[Integers] = 2) -> Array:
    """Sums products over two lists of axes, or over so many last of `x1` and first of `x2`."""
    a, b = as_array(x1), as_array(x2)
    if isinstance(axes, Iterable) and getattr(axes, "ndim", None) != 0:
        lists = [c.axis_list(each) for each in axes]
    else:
        count = operator.index(axes)  # type: ignore[arg-type]  # An array with no axes will do.
        if not 0 <= count <= MAX_DIMS:
            raise ValueError(f"tensordot: cannot sum over {count} pairs of axes")
        lists = [c.axis_list(range(-count, 0)), c.axis_list(range(count))]
    if len(lists) != 2 or lists[0][0] != lists[1][0]:
        raise ValueError(f"tensordot: the axes must be two lists of one length, not {axes}")
    return own(_tensordot(a._handle, b._handle, *lists[0], lists[1][1]))


def vecdot(x1: Operand, x2: Operand, /, *, axis: SupportsIndex = -1) -> Array:
    """Sums `conj(x1) * x2` over an axis. The other axes broadcast."""
    a, b, axis = as_array(x1), as_array(x2), operator.index(axis)
    if abs(axis) > MAX_DIMS:
        raise AxisError(f"vecdot: axis {axis} is out of range")
    return own(_vecdot(a._handle, b._handle, axis), True)


def dot(a: Operand, b: Operand) -> Array:
    """Sums products over the last axis of `a` and the last but one of `b`, or its only one."""
    x, y = as_array(a), as_array(b)
    return own(_dot(x._handle, y._handle), True)


def outer(a: Operand, b: Operand) -> Array:
    """The matrix of each element of `a` times each element of `b`."""
    x, y = as_array(a), as_array(b)
    return own(_outer(x._handle, y._handle), True)


def inner(a: Operand, b: Operand, /) -> Array:
    """Sums products over the last axes. An operand with no axes just multiplies the other."""
    x, y = as_array(a), as_array(b)
    count, last = c.axis_list([-1] if x.ndim and y.ndim else [])
    return _own_as("inner", _tensordot(x._handle, y._handle, count, last, last))


def vdot(a: Operand, b: Operand, /) -> Array:
    """Sums `conj(a) * b` over all elements, taken in row-major order."""
    arrays = as_array(a), as_array(b)
    x, y = (own(c.jf_reshape(each._handle, *c.shape_list(each.size))) for each in arrays)
    return _own_as("vdot", _vecdot(x._handle, y._handle, 0))


def einsum(subscripts: str, /, *operands: Operand, optimize: object = False) -> Array:
    """Sums products as subscripts such as "ij,jk->ik" say. `optimize` has no effect."""
    if not isinstance(subscripts, str):
        raise TypeError(f"einsum: the subscripts must be a str, not {type(subscripts).__name__}")
    if "\0" in subscripts:
        raise ValueError("einsum: the subscripts hold a null character")
    arrays = [viewable(operand) for operand in operands]
    handles = struct.pack(f"{len(arrays)}Q", *[array._handle for array in arrays])
    return own(_einsum(subscripts.encode(), len(arrays), handles), True)
