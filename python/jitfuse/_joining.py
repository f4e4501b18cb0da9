"""Functions that join and rearrange arrays. Their results are copies."""

from __future__ import annotations

from collections.abc import Iterable
from ctypes import c_int, c_uint64, c_void_p
from typing import Any, Literal, SupportsIndex

from . import _library as c
from ._arguments import axis_number, handle_list, integer, integers
from ._array import Array, Operand, as_array, as_operand, own
from ._library import Integers
from ._views import expand_dims, reshape, with_leading_axes

_VAR = c_uint64
_jf_concat = c.declare("jf_concat", _VAR, c_int, c_void_p, c_int)
_jf_stack = c.declare("jf_stack", _VAR, c_int, c_void_p, c_int)
_jf_roll = c.declare("jf_roll", _VAR, _VAR, c_int, c_void_p, c_void_p)
_jf_tile = c.declare("jf_tile", _VAR, _VAR, c_int, c_void_p)
_jf_repeat = c.declare("jf_repeat", _VAR, _VAR, _VAR, c_int)
_jf_pad = c.declare("jf_pad", _VAR, _VAR, c_void_p, c_void_p, c_int, _VAR)

# In the order of jf_pad_mode.
_PAD_MODES = ("constant", "edge", "wrap", "reflect", "symmetric")


def concat(arrays: Iterable[Operand], /, axis: SupportsIndex | None = 0) -> Array:
    """The arrays joined along an axis that they have. With `axis=None` each is flattened first."""
    parts = [reshape(x, -1) if axis is None else as_array(x) for x in arrays]
    return own(_jf_concat(*handle_list(parts), 0 if axis is None else axis_number("concat", axis)))


concatenate = concat


def stack(arrays: Iterable[Operand], /, axis: SupportsIndex = 0) -> Array:
    """Arrays of one shape, joined along a new axis."""
    parts = [as_array(x) for x in arrays]
    return own(_jf_stack(*handle_list(parts), axis_number("stack", axis)))


def hstack(arrays: Iterable[Operand], /) -> Array:
    """The arrays joined along axis 1, or end to end if they are vectors."""
    parts = [with_leading_axes(x, 1) for x in arrays]
    return concat(parts, 1 if parts and parts[0].ndim > 1 else 0)


def vstack(arrays: Iterable[Operand], /) -> Array:
    """The arrays joined along axis 0, with each vector as a row."""
    return concat([with_leading_axes(x, 2) for x in arrays])


def column_stack(arrays: Iterable[Operand], /) -> Array:
    """The arrays joined along axis 1, with each vector as a column."""
    return concat([reshape(x, (-1, 1)) if x.ndim < 2 else x for x in map(as_array, arrays)], 1)


def dstack(arrays: Iterable[Operand], /) -> Array:
    """The arrays joined along axis 2, which a matrix or a row gains."""
    parts = [with_leading_axes(x, 2) for x in arrays]
    return concat([expand_dims(x, 2) if x.ndim == 2 else x for x in parts], 2)


def append(x: Operand, /, values: Operand, axis: SupportsIndex | None = None) -> Array:
    """`x` followed by `values` along an axis. By default both are flattened first."""
    return concat((x, values), axis)


def roll(x: Operand, /, shift: Integers, axis: Integers | None = None) -> Array:
    """The elements moved along each axis by its shift, and round; by default, as if flattened."""
    array = as_array(x)
    if axis is None:
        return reshape(roll(reshape(array, -1), shift, 0), array.shape)
    shifts, axes = [integer("roll", by) for by in integers(shift)], integers(axis)
    if len(shifts) == 1:
        shifts *= len(axes)
    elif len(axes) == 1:
        axes *= len(shifts)
    elif len(shifts) != len(axes):
        raise ValueError(f"roll: there are {len(shifts)} shifts for {len(axes)} axes")
    return own(_jf_roll(array._handle, *c.axis_list(axes), c.shape_list(shifts)[1]))


def tile(x: Operand, /, reps: Integers) -> Array:
    """The whole array, repeated along each of its last axes, or along new ones in front."""
    array = as_array(x)
    return own(_jf_tile(array._handle, *c.shape_list(reps)))


def repeat(x: Operand, /, repeats: Operand, axis: SupportsIndex | None = None) -> Array:
    """Each element repeated along an axis, or flattened. An array of counts is evaluated now."""
    array, counts = as_array(x), as_operand(repeats)
    if axis is None or array.ndim == 0:
        array = reshape(array, -1)
    along = 0 if axis is None else axis_number("repeat", axis)
    return own(_jf_repeat(array._handle, counts._handle, along))


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _pairs(noun: str, given: Any, count: int) -> list[tuple[Any, Any]]:
    """A value for before and one for after, for each axis, broadcast from what was given."""
    rows = given if _is_sequence(given) else [given]
    if not any(map(_is_sequence, rows)):
        rows = [rows]
    if len(rows) not in (1, count) or not all(_is_sequence(r) and len(r) in (1, 2) for r in rows):
        raise ValueError(f"pad: {noun} is not a number, a pair, or a pair for each of {count} axes")
    return [(row[0], row[-1]) for row in rows] * (1 if len(rows) == count else count)


def _pad(array: Array, widths: list[tuple[Any, Any]], mode: str, value: Operand) -> Array:
    before, after = (c.shape_list([pair[side] for pair in widths])[1] for side in (0, 1))
    fill = as_operand(value, array.dtype)
    return own(_jf_pad(array._handle, before, after, _PAD_MODES.index(mode), fill._handle))


def pad(
    x: Operand,
    /,
    pad_width: Any,
    mode: Literal["constant", "edge", "wrap", "reflect", "symmetric"] = "constant",
    *,
    constant_values: Any = None,
) -> Array:
    """`x` with a margin. Widths and constants are a number, a pair, or a pair for each axis."""
    if mode not in _PAD_MODES:
        raise ValueError(f"pad: the mode is one of {', '.join(_PAD_MODES)}, not {mode!r}")
    if constant_values is not None and mode != "constant":
        raise ValueError(f"pad: the mode {mode!r} takes no constant_values")
    array = as_array(x)
    widths = _pairs("pad_width", pad_width, array.ndim)
    if not _is_sequence(constant_values):
        return _pad(array, widths, mode, 0 if constant_values is None else constant_values)
    # One margin at a time, so that a later axis fills the corners.
    array = own(c.jf_copy(array._handle))
    for axis, values in enumerate(_pairs("constant_values", constant_values, array.ndim)):
        before, after = widths[axis]
        for margin, value in zip([(before, 0), (0, after)], values, strict=True):
            alone = [margin if k == axis else (0, 0) for k in range(len(widths))]
            array = _pad(array, alone, mode, value)
    return array
