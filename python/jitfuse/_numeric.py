"""Elementwise functions that are made of others, and comparisons of whole arrays."""

from __future__ import annotations

import math
from ctypes import c_bool, c_double, c_uint64

from . import _library as c
from ._array import Array, Operand, apply, as_array, as_operand, deliver, own, viewable
from ._dtypes import DType, float32, float64
from ._inspection import finfo

_VAR = c_uint64
_jf_clip = c.declare("jf_clip", _VAR, _VAR, _VAR, _VAR)
_jf_isclose = c.declare("jf_isclose", _VAR, _VAR, _VAR, c_double, c_double, c_bool)
_jf_real_part = c.declare("jf_real_part", _VAR, _VAR)
_jf_imag_part = c.declare("jf_imag_part", _VAR, _VAR)


def real(x: Operand, /) -> Array:
    """A view of the real parts."""
    array = as_array(x)
    return own(_jf_real_part(array._handle), array._from_op)


def imag(x: Operand, /) -> Array:
    """A view of the imaginary parts. A real array gives read-only zeros."""
    array = as_array(x)
    return own(_jf_imag_part(array._handle), array._from_op)


def _operand(value: Operand, dtype: DType) -> Array:
    """A Python integer of any size may meet `dtype`. A list keeps the dtype of its elements."""
    return as_operand(value, dtype if isinstance(value, int) else None)


def clip(
    x: Operand,
    /,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
    out: Array | None = None,
) -> Array:
    """`x` held between two bounds, in its own dtype unless a bound is of a higher kind."""
    array, bounds = as_array(x), []
    for bound, synonym in (min, a_min), (max, a_max):
        if bound is not None and synonym is not None:
            raise TypeError("clip: a bound is given twice")
        given = synonym if bound is None else bound
        bounds.append(None if given is None else _operand(given, array.dtype))
    handles = [0 if bound is None else bound._handle for bound in bounds]
    result = own(_jf_clip(array._handle, *handles), True)
    return result if out is None else deliver("clip", result, out, True)


def isclose(
    a: Operand, b: Operand, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, or the two are the same infinity."""
    first, second = _operand(a, float64), _operand(b, float64)
    return own(
        _jf_isclose(first._handle, second._handle, float(rtol), float(atol), equal_nan), True
    )


def _is_all_true(mask: Array) -> bool:
    return bool(own(c.reduction("all")(mask._handle, *c.axis_list(None), False)))


def allclose(
    a: Operand, b: Operand, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere. It is evaluated now."""
    return _is_all_true(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a: Operand, b: Operand, /, equal_nan: bool = False) -> bool:
    """Whether two arrays have the same shape and equal elements. It is evaluated now."""
    first, second = as_array(a), as_array(b)
    if first.shape != second.shape:
        return False
    same = first == second
    return _is_all_true(
        same | (apply("isnan", first) & apply("isnan", second)) if equal_nan else same
    )


def nan_to_num(
    x: Operand,
    /,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Array:
    """`x` with numbers for NaN and the infinities: by default 0 and the largest finite ones."""
    array = viewable(x)
    result = own(c.jf_copy(array._handle), True) if copy else array
    if array.dtype.kind not in "fc":
        return result
    for part in (real(result), imag(result)) if array.dtype.kind == "c" else (result,):
        largest = finfo(part.dtype).max
        high = apply("where", part == math.inf, largest if posinf is None else posinf, part)
        low = apply("where", part == -math.inf, -largest if neginf is None else neginf, high)
        finite = apply("where", apply("isnan", part), nan, low)
        c.check(c.jf_assign(part._handle, finite._handle))
    return result


def _scaled(x: Operand, factor: float) -> Array:
    """`x * factor`, in the dtype of the other float functions."""
    array = as_array(x)
    dtype = array.dtype
    if dtype.kind in "bui" and dtype.itemsize < 4:
        array = own(c.jf_astype(array._handle, float32._code))
    return array * factor


def deg2rad(x: Operand, /) -> Array:
    """Degrees as radians."""
    return _scaled(x, math.pi / 180)


def rad2deg(x: Operand, /) -> Array:
    """Radians as degrees."""
    return _scaled(x, 180 / math.pi)


radians, degrees = deg2rad, rad2deg


def angle(x: Operand, /, deg: bool = False) -> Array:
    """The angle of each complex number from the positive real axis, from -pi to pi."""
    array = as_array(x)
    result = apply("atan2", imag(array), real(array))
    return rad2deg(result) if deg else result
