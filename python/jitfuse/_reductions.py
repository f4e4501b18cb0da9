"""Reductions. `axis` is an axis, several, or None for all of them."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import c_bool, c_double, c_int, c_uint64, c_void_p
from typing import SupportsIndex

from . import _library as c
from ._arguments import INT_MAX, axis_number, axis_within, integer, integers, real
from ._array import Array, Operand, as_array, own
from ._creation import astype
from ._dtypes import DTypeLike, float64
from ._joining import concat
from ._library import Integers
from ._views import broadcast_to, diagonal, expand_dims, moveaxis

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "average",
    "count_nonzero",
    "diff",
    "max",
    "mean",
    "min",
    "prod",
    "ptp",
    "std",
    "sum",
    "trace",
    "var",
]

_VAR = c_uint64
_jf_diff = c.declare("jf_diff", _VAR, _VAR, c_int, c_int)
_jf_variance = c.declare("jf_variance", _VAR, _VAR, c_int, c_void_p, c_bool, c_double)
_jf_std = c.declare("jf_std", _VAR, _VAR, c_int, c_void_p, c_bool, c_double)


def _reduce(
    name: str, x: Operand, axis: Integers | None, keepdims: bool, dtype: DTypeLike | None = None
) -> Array:
    array = as_array(x) if dtype is None else astype(x, dtype, copy=False)
    result = own(c.reduction(name)(array._handle, *c.axis_list(axis), keepdims), True)
    # C accumulates integers in 64 bits, which wrap to what a narrower accumulator would hold.
    return result if dtype is None else astype(result, dtype, copy=False)


def sum(
    x: Operand,
    /,
    axis: Integers | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Array:
    """The sum, in `dtype` if given. Otherwise bools and integers are summed in 64 bits."""
    return _reduce("sum", x, axis, keepdims, dtype)


def prod(
    x: Operand,
    /,
    axis: Integers | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Array:
    """The product, in `dtype` if given. Otherwise bools and integers are multiplied in 64 bits."""
    return _reduce("prod", x, axis, keepdims, dtype)


def mean(
    x: Operand,
    /,
    axis: Integers | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Array:
    """The mean, in `dtype` if given. Otherwise it is float64 for bools and integers."""
    return _reduce("mean", x, axis, keepdims, dtype)


def min(x: Operand, /, axis: Integers | None = None, *, keepdims: bool = False) -> Array:
    """The least element. A NaN wins, and an empty axis is an error."""
    return _reduce("min", x, axis, keepdims)


def max(x: Operand, /, axis: Integers | None = None, *, keepdims: bool = False) -> Array:
    """The greatest element. A NaN wins, and an empty axis is an error."""
    return _reduce("max", x, axis, keepdims)


amin, amax = min, max


def argmin(x: Operand, /, axis: Integers | None = None, *, keepdims: bool = False) -> Array:
    """The position of the first least element, counted row-major over the reduced axes."""
    return _reduce("argmin", x, axis, keepdims)


def argmax(x: Operand, /, axis: Integers | None = None, *, keepdims: bool = False) -> Array:
    """The position of the first greatest element, counted row-major over the reduced axes."""
    return _reduce("argmax", x, axis, keepdims)


def all(x: Operand, /, axis: Integers | None = None, *, keepdims: bool = False) -> Array:
    """Whether no element is zero."""
    return _reduce("all", x, axis, keepdims)


def any(x: Operand, /, axis: Integers | None = None, *, keepdims: bool = False) -> Array:
    """Whether some element is not zero."""
    return _reduce("any", x, axis, keepdims)


def count_nonzero(x: Operand, /, axis: Integers | None = None, *, keepdims: bool = False) -> Array:
    """How many elements are not zero."""
    return _reduce("count_nonzero", x, axis, keepdims)


def ptp(x: Operand, /, axis: Integers | None = None, *, keepdims: bool = False) -> Array:
    """The greatest element less the least."""
    array = as_array(x)
    return max(array, axis, keepdims=keepdims) - min(array, axis, keepdims=keepdims)


def _spread(
    name: str,
    function: Callable[..., int],
    x: Operand,
    axis: Integers | None,
    dtype: DTypeLike | None,
    keepdims: bool,
    correction: float,
    ddof: float,
) -> Array:
    if correction and ddof:
        raise ValueError(f"{name}: correction and ddof are the same setting; give only one")
    array = as_array(x) if dtype is None else astype(x, dtype, copy=False)
    lost = real(name, correction) or real(name, ddof)
    return own(function(array._handle, *c.axis_list(axis), keepdims, lost), True)


def var(
    x: Operand,
    /,
    axis: Integers | None = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
) -> Array:
    """The sum of squared distances from the mean, over the count less `correction` or `ddof`."""
    return _spread("var", _jf_variance, x, axis, dtype, keepdims, correction, ddof)


def std(
    x: Operand,
    /,
    axis: Integers | None = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
) -> Array:
    """The square root of `var`."""
    return _spread("std", _jf_std, x, axis, dtype, keepdims, correction, ddof)


def _weights_for(array: Array, weights: Array, axis: Integers | None) -> Array:
    """Weights of the shape of the array or of its reduced axes, in the shape of the array."""
    shape = array.shape
    if weights.shape == shape:
        return weights
    axes = [] if axis is None else [axis_within("average", k, len(shape)) for k in integers(axis)]
    if axis is None or weights.shape != tuple(shape[k] for k in axes):
        raise ValueError(
            f"average: weights of shape {weights.shape} do not match shape {shape} and axis={axis}"
        )
    padded = expand_dims(weights, range(len(axes), len(shape)))
    return moveaxis(padded, range(len(axes)), axes)


def average(
    x: Operand,
    /,
    axis: Integers | None = None,
    weights: Operand | None = None,
    *,
    keepdims: bool = False,
) -> Array:
    """The mean, with weights that have the shape of `x` or of the reduced axes."""
    array = as_array(x)
    if weights is None:
        return mean(array, axis, keepdims=keepdims)
    if array.dtype.kind not in "fc":
        array = astype(array, float64)
    factors = _weights_for(array, as_array(weights), axis)
    terms = array * factors
    return sum(terms, axis, keepdims=keepdims) / sum(factors, axis, terms.dtype, keepdims=keepdims)


def trace(
    x: Operand,
    /,
    offset: SupportsIndex = 0,
    axis1: SupportsIndex = 0,
    axis2: SupportsIndex = 1,
    dtype: DTypeLike | None = None,
) -> Array:
    """The sum of a diagonal of two axes."""
    return sum(diagonal(x, offset, axis1, axis2), -1, dtype)


def diff(
    x: Operand,
    /,
    n: SupportsIndex = 1,
    axis: SupportsIndex = -1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Array:
    """The differences of neighbours along an axis, taken `n` times, with any ends joined on."""
    array, along = as_array(x), axis_number("diff", axis)
    if prepend is not None or append is not None:
        edge = list(array.shape)
        edge[axis_within("diff", along, len(edge))] = 1
        parts = [as_array(part) for part in (prepend, array, append) if part is not None]
        array = concat([part if part.ndim else broadcast_to(part, edge) for part in parts], along)
    return own(_jf_diff(array._handle, along, integer("diff", n, INT_MAX)))
