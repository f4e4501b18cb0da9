"""Sorts, searches, sets and running totals. NaN sorts last, and positions are int64."""

from __future__ import annotations

import operator
from collections.abc import Callable
from ctypes import byref, c_bool, c_int, c_uint64, c_void_p
from typing import Any, SupportsIndex

from . import _library as c
from ._array import Array, Operand, apply, as_array, as_operand, own
from ._creation import astype
from ._dtypes import DTypeLike
from ._indexing import take
from ._joining import stack
from ._library import AxisError
from ._records import UniqueAllResult, UniqueCountsResult, UniqueInverseResult
from ._reductions import count_nonzero
from ._views import reshape

__all__ = [
    "argsort",
    "argwhere",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "flatnonzero",
    "isin",
    "nonzero",
    "searchsorted",
    "sort",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]

_VAR = c_uint64
_ALONG_AXIS: dict[str, Callable[..., int]] = {
    name: c.declare(f"jf_{name}", _VAR, _VAR, c_int, c_bool)
    for name in ("sort", "argsort", "cumulative_sum", "cumulative_prod")
}
_searchsorted = c.declare("jf_searchsorted", _VAR, _VAR, _VAR, c_bool)
_nonzero = c.declare("jf_nonzero", c_int, _VAR, c_void_p)
_unique = c.declare("jf_unique", _VAR, _VAR, c_void_p, c_void_p, c_void_p)
_isin = c.declare("jf_isin", _VAR, _VAR, _VAR)

_KINDS = ("quicksort", "mergesort", "heapsort", "stable")


def _along(name: str, array: Array, axis: SupportsIndex | None, option: bool) -> Array:
    """With no axis, it runs along the flattened array."""
    if axis is None:
        array, axis = reshape(array, -1), 0
    position = operator.index(axis)
    if abs(position) > c.MAX_DIMS:
        raise AxisError(f"{name}: axis {position} is out of range for shape {array.shape}")
    return own(_ALONG_AXIS[name](array._handle, position, bool(option)))


def _check_kind(name: str, kind: str | None) -> None:
    if kind is not None and kind not in _KINDS:
        raise ValueError(f"{name}: kind must be one of {', '.join(_KINDS)}, not {kind!r}")


def _with_an_axis(x: Operand) -> Array:
    array = as_array(x)
    return array if array.ndim else reshape(array, 1)


def sort(
    x: Operand,
    /,
    axis: SupportsIndex | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    """A sorted copy, with NaN last in either direction. Every sort is stable."""
    _check_kind("sort", kind)
    return _along("sort", as_array(x), axis, descending)


def argsort(
    x: Operand,
    /,
    axis: SupportsIndex | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    """The positions along an axis from which `sort` takes its elements."""
    _check_kind("argsort", kind)
    return _along("argsort", _with_an_axis(x), axis, descending)


def searchsorted(
    x1: Operand, x2: Operand, /, side: str = "left", sorter: Operand | None = None
) -> Array:
    """Where each element of `x2` would go in the vector `x1`, which is sorted, or by `sorter`."""
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', not {side!r}")
    vector, values = as_array(x1), as_operand(x2)
    if sorter is not None and vector.ndim == 1:
        order = as_array(sorter)
        if order.dtype.kind not in "iu":
            raise TypeError(f"searchsorted: sorter must hold integers, not {order.dtype}")
        if order.shape != vector.shape:
            raise ValueError(f"searchsorted: sorter has shape {order.shape}, not {vector.shape}")
        vector = take(vector, order)
    return own(_searchsorted(vector._handle, values._handle, side == "right"), True)


def nonzero(x: Operand, /) -> tuple[Array, ...]:
    """The coordinates of the elements that are not zero, as a vector for each axis."""
    array = as_array(x)
    handles = (_VAR * array.ndim)()
    c.check(_nonzero(array._handle, handles))
    return tuple(own(handle) for handle in handles)


def flatnonzero(x: Operand, /) -> Array:
    """The row-major positions of the elements that are not zero."""
    return nonzero(reshape(x, -1))[0]


def argwhere(x: Operand, /) -> Array:
    """The coordinates of the elements that are not zero, as a row for each element."""
    array = as_array(x)
    return stack(nonzero(array), axis=1) if array.ndim else flatnonzero(array)[:, None][:, :0]


def _distinct(x: Operand, *wanted: bool) -> list[Array]:
    """The values, and those wanted of the indices, the inverse and the counts."""
    array = as_array(x)
    extras = [_VAR() if want else None for want in wanted]
    values = own(_unique(array._handle, *(None if e is None else byref(e) for e in extras)))
    return [values, *(own(extra.value) for extra in extras if extra is not None)]


def unique_all(x: Operand, /) -> UniqueAllResult:
    """`unique_values`, where each first occurs, which each element is, and their counts."""
    return UniqueAllResult(*_distinct(x, True, True, True))


def unique_counts(x: Operand, /) -> UniqueCountsResult:
    """`unique_values`, and how often each occurs."""
    return UniqueCountsResult(*_distinct(x, False, False, True))


def unique_inverse(x: Operand, /) -> UniqueInverseResult:
    """`unique_values`, and which of them each element is."""
    return UniqueInverseResult(*_distinct(x, False, True, False))


def unique_values(x: Operand, /) -> Array:
    """The distinct elements, sorted. Each NaN is distinct."""
    return _distinct(x, False, False, False)[0]


def unique(
    x: Operand,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    """The distinct elements, sorted, with the parts of `unique_all` that are asked for."""
    results = _distinct(x, return_index, return_inverse, return_counts)
    values = results[0]
    if equal_nan and values.dtype.kind in "fc" and (nans := _count_nans(values)) > 1:
        first = values.size - nans
        results = [
            apply("minimum", result, first)
            if return_inverse and k == 1 + bool(return_index)
            else result[: first + 1]
            for k, result in enumerate(results)
        ]
        if return_counts:
            results[-1][first] = nans
    return tuple(results) if len(results) > 1 else results[0]


def _count_nans(values: Array) -> int:
    return int(count_nonzero(apply("isnan", values)))


def isin(x1: Operand, x2: Operand, /, assume_unique: bool = False, invert: bool = False) -> Array:
    """Whether each element of `x1` equals some element of `x2`, or with `invert`, none."""
    sought, members = as_operand(x1), as_operand(x2)
    found = own(_isin(sought._handle, members._handle))
    return apply("logical_not", found) if invert else found


def _running(
    name: str, x: Operand, axis: SupportsIndex | None, dtype: DTypeLike | None, initial: bool
) -> Array:
    array = _with_an_axis(x if dtype is None else astype(x, dtype, copy=False))
    result = _along(name, array, axis, initial)
    # C accumulates integers in 64 bits, which wrap to what a narrower accumulator would hold.
    return result if dtype is None else astype(result, dtype, copy=False)


def _needing_axis(name: str, x: Operand, axis: SupportsIndex | None) -> Array:
    array = as_array(x)
    if axis is None and array.ndim > 1:
        raise ValueError(f"{name}: an array of shape {array.shape} needs an axis")
    return array


def cumulative_sum(
    x: Operand,
    /,
    axis: SupportsIndex | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """Running sums along an axis, in the dtype of `sum`. `include_initial` puts 0 first."""
    array = _needing_axis("cumulative_sum", x, axis)
    return _running("cumulative_sum", array, axis, dtype, include_initial)


def cumulative_prod(
    x: Operand,
    /,
    axis: SupportsIndex | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """Running products along an axis, in the dtype of `prod`. `include_initial` puts 1 first."""
    array = _needing_axis("cumulative_prod", x, axis)
    return _running("cumulative_prod", array, axis, dtype, include_initial)


def cumsum(
    x: Operand, /, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None
) -> Array:
    """The running sums along an axis, or along the flattened array."""
    return _running("cumulative_sum", x, axis, dtype, False)


def cumprod(
    x: Operand, /, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None
) -> Array:
    """The running products along an axis, or along the flattened array."""
    return _running("cumulative_prod", x, axis, dtype, False)
