"""Views, which share their array's elements, and questions about shapes."""

from __future__ import annotations

import itertools
from ctypes import byref, c_bool, c_int, c_int64, c_uint64, c_void_p
from typing import Any, Literal, SupportsIndex

from . import _library as c
from ._arguments import axis_number, axis_within, diagonal_number, integers
from ._array import Array, Operand, as_array, own, viewable
from ._library import Integers

_VAR = c_uint64
_jf_is_contiguous = c.declare("jf_is_contiguous", c_bool, _VAR)
_jf_reshape_view = c.declare("jf_reshape_view", _VAR, _VAR, c_int, c_void_p)
_jf_moveaxis = c.declare("jf_moveaxis", _VAR, _VAR, c_int, c_void_p, c_void_p)
_jf_flip = c.declare("jf_flip", _VAR, _VAR, c_int, c_void_p)
_jf_diagonal = c.declare("jf_diagonal", _VAR, _VAR, c_int64, c_int, c_int)
_jf_slice = c.declare("jf_slice", _VAR, _VAR, c_int, c_int64, c_int64, c_int64)
_jf_broadcast_shapes = c.declare("jf_broadcast_shapes", c_int, c_int, c_void_p, c_void_p, c_void_p)


def shape(x: Operand, /) -> tuple[int, ...]:
    """The extent of each axis."""
    return as_array(x).shape


def ndim(x: Operand, /) -> int:
    """The number of axes."""
    return as_array(x).ndim


def size(x: Operand, /, axis: SupportsIndex | None = None) -> int:
    """The number of elements, or the extent of one axis."""
    array = as_array(x)
    return array.size if axis is None else array.shape[axis_within("size", axis, array.ndim)]


def contiguous(array: Array) -> Array:
    """`array` if its elements lie side by side in row-major order, and otherwise a copy."""
    return array if _jf_is_contiguous(array._handle) else own(c.jf_copy(array._handle))


def _is_column_major(name: str, order: str) -> bool:
    if order not in ("C", "F"):
        raise ValueError(f"{name}: the order is 'C' or 'F', not {order!r}")
    return order == "F"


def reshape(
    x: Operand, /, shape: Integers, order: Literal["C", "F"] = "C", *, copy: bool | None = None
) -> Array:
    """`x` in another shape, of which one extent may be -1. By default a view where NumPy's is."""
    array = viewable(x)
    if _is_column_major("reshape", order):
        return reshape(array.T, integers(shape)[::-1], copy=copy).T
    if copy:
        array = own(c.jf_copy(array._handle))
    function = c.jf_reshape if copy is None else _jf_reshape_view
    return own(function(array._handle, *c.shape_list(shape)))


def ravel(x: Operand, /, order: Literal["C", "F"] = "C") -> Array:
    """The elements as a vector: a view if they lie side by side in that order, or else a copy."""
    array = as_array(x)
    return reshape(contiguous(array.T if _is_column_major("ravel", order) else array), -1)


def permute_dims(x: Operand, /, axes: Integers | None = None) -> Array:
    """A view whose axis `i` is axis `axes[i]` of `x`. By default the axes are reversed."""
    array = viewable(x)
    return own(c.jf_permute_dims(array._handle, *c.axis_list(axes)))


transpose = permute_dims


def matrix_transpose(x: Operand, /) -> Array:
    """A view with the last two axes swapped."""
    return as_array(x).mT


def swapaxes(x: Operand, /, axis1: SupportsIndex, axis2: SupportsIndex) -> Array:
    """A view with two axes swapped."""
    array = as_array(x)
    axes = list(range(array.ndim))
    first, second = (axis_within("swapaxes", axis, len(axes)) for axis in (axis1, axis2))
    axes[first], axes[second] = second, first
    return permute_dims(array, axes)


def moveaxis(x: Operand, /, source: Integers, destination: Integers) -> Array:
    """A view with some axes in new places, and the others in their order."""
    array = viewable(x)
    (count, old), (other_count, new) = (
        c.axis_list(integers(source)),
        c.axis_list(integers(destination)),
    )
    if count != other_count:
        raise ValueError(f"moveaxis: there are {count} axes to move, but {other_count} places")
    return own(_jf_moveaxis(array._handle, count, old, new))


def expand_dims(x: Operand, /, axis: Integers = 0) -> Array:
    """A view with a new axis of extent 1 at each of these places in the result."""
    array, given = viewable(x), integers(axis)
    places = {axis_within("expand_dims", place, array.ndim + len(given)) for place in given}
    if len(places) < len(given):
        raise ValueError(f"expand_dims: an axis of {tuple(given)} is given twice")
    for place in sorted(places):
        array = own(c.jf_expand_dims(array._handle, place))
    return array


def squeeze(x: Operand, /, axis: Integers | None = None) -> Array:
    """A view without the given axes of extent 1, or without all such axes."""
    array = viewable(x)
    return own(c.jf_squeeze(array._handle, *c.axis_list(axis)))


def with_leading_axes(x: Operand, least: int) -> Array:
    """`x`, or a view with axes of extent 1 in front, so that it has at least so many."""
    array = viewable(x)
    for _ in range(array.ndim, least):
        array = own(c.jf_expand_dims(array._handle, 0))
    return array


def atleast_1d(*arrays: Operand) -> Any:
    """The array, or a tuple of several, with at least one axis."""
    results = tuple(with_leading_axes(x, 1) for x in arrays)
    return results[0] if len(results) == 1 else results


def atleast_2d(*arrays: Operand) -> Any:
    """The array, or a tuple of several, with at least two axes. A vector becomes a row."""
    results = tuple(with_leading_axes(x, 2) for x in arrays)
    return results[0] if len(results) == 1 else results


def flip(x: Operand, /, axis: Integers | None = None) -> Array:
    """A view with the elements in reverse order along these axes, or along all."""
    array = viewable(x)
    return own(_jf_flip(array._handle, *c.axis_list(axis)))


def flipud(x: Operand, /) -> Array:
    """`flip` along axis 0."""
    return flip(x, 0)


def fliplr(x: Operand, /) -> Array:
    """`flip` along axis 1."""
    return flip(x, 1)


def diagonal(
    x: Operand, /, offset: SupportsIndex = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1
) -> Array:
    """A read-only view of a diagonal of two axes, which becomes the last axis."""
    array = as_array(x)
    axes = [axis_number("diagonal", axis) for axis in (axis1, axis2)]
    return own(_jf_diagonal(array._handle, diagonal_number(offset), *axes))


def broadcast_to(x: Operand, /, shape: Integers) -> Array:
    """A read-only view that repeats `x` to fill `shape`."""
    array = as_array(x)
    return own(c.jf_broadcast_to(array._handle, *c.shape_list(shape)))


def broadcast_shapes(*shapes: Integers) -> tuple[int, ...]:
    """The shape that these broadcast to."""
    count, extents = c_int(), (c_int64 * c.MAX_DIMS)()
    for other in shapes:
        c.check(_jf_broadcast_shapes(*c.shape_list(other), byref(count), extents))
    return tuple(extents[: count.value])


def broadcast_arrays(*arrays: Operand) -> tuple[Array, ...]:
    """The arrays in their common shape. Those that had another become read-only views."""
    given = [viewable(x) for x in arrays]
    common = broadcast_shapes(*[x.shape for x in given])
    return tuple(x if x.shape == common else broadcast_to(x, common) for x in given)


def unstack(x: Operand, /, *, axis: SupportsIndex = 0) -> tuple[Array, ...]:
    """A view for each place along an axis; for a vector, its elements."""
    array = as_array(x)
    return tuple(moveaxis(array, axis_within("unstack", axis, array.ndim), 0))


def _split(name: str, x: Operand, where: Any, axis: SupportsIndex, equal: bool) -> list[Array]:
    array = as_array(x)
    along = axis_within(name, axis, array.ndim)
    extent, cuts = array.shape[along], integers(where)
    if getattr(where, "ndim", hasattr(where, "__iter__")):
        bounds = [0, *[max(-extent, min(cut, extent)) for cut in cuts], extent]
    else:
        parts = cuts[0]
        if parts < 1 or (equal and extent % parts):
            kind = "equal parts" if equal else "parts"
            raise ValueError(f"{name}: cannot cut an extent of {extent} into {parts} {kind}")
        least, longer = divmod(extent, parts)
        bounds = [k * least + min(k, longer) for k in range(parts + 1)]
    return [own(_jf_slice(array._handle, along, *run, 1)) for run in itertools.pairwise(bounds)]


def split(x: Operand, /, indices_or_sections: Integers, axis: SupportsIndex = 0) -> list[Array]:
    """Views of a number of equal parts along an axis, or of the parts between given places."""
    return _split("split", x, indices_or_sections, axis, True)


def array_split(
    x: Operand, /, indices_or_sections: Integers, axis: SupportsIndex = 0
) -> list[Array]:
    """As `split`, but the first parts may be longer by one."""
    return _split("array_split", x, indices_or_sections, axis, False)
