"""Reductions. `axis` is an axis, several, or None for all of them."""

from __future__ import annotations

from . import _library as c
from ._array import Array, Operand, as_array, own
from ._creation import astype
from ._dtypes import DTypeLike
from ._library import Integers

__all__ = ["all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "sum"]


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
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Array:
    """The sum, in `dtype` if given. Otherwise bools and integers are summed in 64 bits."""
    return _reduce("sum", x, axis, keepdims, dtype)


def prod(
    x: Operand,
    /,
    axis: Integers | None = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Array:
    """The product, in `dtype` if given. Otherwise bools and integers are multiplied in 64 bits."""
    return _reduce("prod", x, axis, keepdims, dtype)


def mean(x: Operand, /, axis: Integers | None = None, *, keepdims: bool = False) -> Array:
    """The mean, which is float64 for bools and integers."""
    return _reduce("mean", x, axis, keepdims)


def min(x: Operand, /, axis: Integers | None = None, *, keepdims: bool = False) -> Array:
    """The least element. A NaN wins, and an empty axis is an error."""
    return _reduce("min", x, axis, keepdims)


def max(x: Operand, /, axis: Integers | None = None, *, keepdims: bool = False) -> Array:
    """The greatest element. A NaN wins, and an empty axis is an error."""
    return _reduce("max", x, axis, keepdims)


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
