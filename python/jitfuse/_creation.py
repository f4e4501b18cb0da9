"""Functions that make arrays."""

from __future__ import annotations

import operator
from typing import Any

from . import _exchange
from . import _library as c
from ._array import Array, Operand, as_array, as_operand, own, viewable
from ._dtypes import DType, DTypeLike, float64, int64, resolve
from ._library import Integers

__all__ = [
    "arange",
    "asarray",
    "astype",
    "empty",
    "empty_like",
    "full",
    "full_like",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]


def _check_device(device: str | None) -> None:
    if device not in (None, "cpu", "cpu:0"):
        raise ValueError(f"there is no device {device!r}; jitfuse runs on 'cpu'")


def _dtype_or(dtype: DTypeLike | None, default: DType) -> DType:
    return default if dtype is None else resolve(dtype)


def asarray(
    source: object,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Array:
    """An array from a number, nested lists, a NumPy array or a buffer, which it copies.

    `copy=False` borrows the memory as a read-only array instead: leave it alone while results that
    read it are pending. A jitfuse array is returned as it is, unless `copy` or `dtype` differs.
    """
    _check_device(device)
    wanted = None if dtype is None else resolve(dtype)
    must_share = copy is not None and not copy
    if isinstance(source, Array):
        array = viewable(source)
    elif must_share:
        array = own(_exchange.borrow(source))
    else:
        array = as_array(source, wanted)
    if wanted is None or wanted is array.dtype:
        return own(c.jf_copy(array._handle)) if copy and array is source else array
    if must_share:
        raise ValueError(f"asarray: a cast from {array.dtype} to {wanted} needs a copy")
    return own(c.jf_astype(array._handle, wanted.code))


def astype(
    x: Operand, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None
) -> Array:
    """`x` in another dtype. A float too large for an integer saturates, and NaN gives 0."""
    _check_device(device)
    array, wanted = as_array(x), resolve(dtype)
    if not copy and wanted is array.dtype:
        return array
    return own(c.jf_astype(array._handle, wanted.code), array._from_op)


def zeros(shape: Integers, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """An array of zeros, which takes no memory until it is evaluated."""
    _check_device(device)
    return own(c.jf_zeros(_dtype_or(dtype, float64).code, *c.shape_list(shape)))


def ones(shape: Integers, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """An array of ones, which takes no memory until it is evaluated."""
    _check_device(device)
    return own(c.jf_ones(_dtype_or(dtype, float64).code, *c.shape_list(shape)))


def empty(shape: Integers, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """An array whose values are unspecified."""
    return zeros(shape, dtype, device=device)


def full(
    shape: Integers,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """`fill_value`, broadcast to `shape`. The dtype defaults to the value's."""
    value = asarray(fill_value, dtype, device=device)
    return own(c.jf_full(value._handle, value.dtype.code, *c.shape_list(shape)))


def zeros_like(
    x: Operand, /, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Array:
    """Zeros with the shape, and by default the dtype, of `x`."""
    array = as_array(x)
    return zeros(array.shape, _dtype_or(dtype, array.dtype), device=device)


def ones_like(x: Operand, /, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """Ones with the shape, and by default the dtype, of `x`."""
    array = as_array(x)
    return ones(array.shape, _dtype_or(dtype, array.dtype), device=device)


def empty_like(
    x: Operand, /, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Array:
    """Unspecified values with the shape, and by default the dtype, of `x`."""
    return zeros_like(x, dtype, device=device)


def full_like(
    x: Operand,
    /,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """`fill_value` with the shape, and by default the dtype, of `x`."""
    array = as_array(x)
    return full(array.shape, fill_value, _dtype_or(dtype, array.dtype), device=device)


def _python_number(value: Any) -> float:
    if not hasattr(value, "__float__"):
        raise TypeError(f"arange: expected a number, not {type(value).__name__}")
    try:
        return operator.index(value)
    except TypeError:
        return float(value)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """start, start + step, ... up to but without stop. A single argument is the stop."""
    _check_device(device)
    arguments = (0, start, step) if stop is None else (start, stop, step)
    numbers = [_python_number(argument) for argument in arguments]
    wanted = _dtype_or(dtype, int64 if all(isinstance(n, int) for n in numbers) else float64)
    scalars = [as_operand(number, wanted) for number in numbers]
    return own(c.jf_arange(*[scalar._handle for scalar in scalars], wanted.code))
