"""Functions that make arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from ctypes import c_bool, c_char_p, c_int, c_int64, c_uint64, c_void_p
from typing import Any, Literal, SupportsIndex, TypeAlias, TypeVar, overload

from . import _devices, _exchange
from . import _library as c
from ._arguments import diagonal_number, handle_list, integer, integers, real
from ._array import Array, Operand, as_array, as_operand, is_python_number, own, viewable
from ._devices import on
from ._dtypes import DType, DTypeLike, float64, int64, resolve
from ._joining import stack
from ._library import Integers
from ._views import contiguous, reshape, with_leading_axes

__all__ = [
    "arange",
    "array",
    "asarray",
    "ascontiguousarray",
    "astype",
    "copy",
    "diag",
    "empty",
    "empty_like",
    "eye",
    "fromfunction",
    "full",
    "full_like",
    "identity",
    "indices",
    "linspace",
    "meshgrid",
    "mgrid",
    "ogrid",
    "ones",
    "ones_like",
    "tril",
    "triu",
    "zeros",
    "zeros_like",
]

Order: TypeAlias = Literal["C", "F", "A", "K"] | None
_Result = TypeVar("_Result")

_VAR = c_uint64
_jf_to_device = c.declare("jf_to_device", _VAR, _VAR, c_char_p)
_jf_linspace = c.declare("jf_linspace", _VAR, _VAR, _VAR, c_int64, c_bool, c_int)
_jf_meshgrid = c.declare("jf_meshgrid", c_int, c_int, c_void_p, c_bool, c_void_p)
_jf_eye = c.declare("jf_eye", _VAR, c_int64, c_int64, c_int64, c_int)
_jf_tril = c.declare("jf_tril", _VAR, _VAR, c_int64)
_jf_triu = c.declare("jf_triu", _VAR, _VAR, c_int64)
_jf_diag = c.declare("jf_diag", _VAR, _VAR, c_int64)


def _dtype_or(dtype: DTypeLike | None, default: DType) -> DType:
    return default if dtype is None else resolve(dtype)


def _in_order(array: Array, order: Order) -> Array:
    """`array` if its elements lie in that order, and otherwise a copy in which they do."""
    if order == "F":
        flipped = array.T
        copied = contiguous(flipped)
        return array if copied is flipped else copied.T
    if order not in ("C", "K", "A", None):
        raise ValueError(f"the order is 'C', 'F', 'A' or 'K', not {order!r}")
    return contiguous(array) if order == "C" else array


def _moved(array: Array, device: str | None) -> Array:
    """`array` if it is on that device, and otherwise a copy there."""
    if device is None or on(device, _devices.current) == array.device:
        return array
    return own(_jf_to_device(array._handle, _devices.encoded(device)), array._from_op)


def asarray(
    source: object,
    /,
    dtype: DTypeLike | None = None,
    order: Order = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Array:
    """An array from a number, nested lists, a NumPy array or a buffer, which it copies.

    `copy=False` borrows the memory as a read-only array instead: leave it alone while results that
    read it are pending. A jitfuse array is returned as it is, if the options allow.
    """
    wanted = None if dtype is None else resolve(dtype)
    must_share = copy is not None and not copy
    if isinstance(source, Array):
        array = viewable(source)
    elif must_share:
        array = own(_exchange.borrow(source))
    else:
        array = on(device, as_array, source, wanted)
    moved = _moved(array, device)
    if must_share and moved is not array:
        raise ValueError(f"asarray: a move from {array.device} to {moved.device} needs a copy")
    array = moved
    if wanted is not None and wanted is not array.dtype:
        if must_share:
            raise ValueError(f"asarray: a cast from {array.dtype} to {wanted} needs a copy")
        array = own(c.jf_astype(array._handle, wanted._code))
    elif copy and array is source:
        array = own(c.jf_copy(array._handle))
    ordered = _in_order(array, order)
    if must_share and ordered is not array:
        raise ValueError(f"asarray: the order {order!r} needs a copy")
    return ordered


def array(
    source: object,
    /,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: Order = None,
    ndmin: int = 0,
    device: str | None = None,
) -> Array:
    """`asarray`, but it copies by default, and puts axes in front until there are `ndmin`."""
    return with_leading_axes(asarray(source, dtype, order, device=device, copy=copy), ndmin)


def ascontiguousarray(source: object, /, dtype: DTypeLike | None = None) -> Array:
    """`asarray` with at least one axis, and a copy unless its elements lie side by side."""
    return contiguous(array(source, dtype, copy=None, ndmin=1))


def copy(x: Operand, /) -> Array:
    """An array with the present value of `x`, which later writes to either do not share."""
    return asarray(x, copy=True)


def astype(
    x: Operand, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None
) -> Array:
    """`x` in another dtype. A float too large for an integer saturates, and NaN gives 0."""
    array, wanted = _moved(on(device, as_array, x), device), resolve(dtype)
    if not copy and wanted is array.dtype:
        return array
    return own(c.jf_astype(array._handle, wanted._code), array._from_op)


def zeros(
    shape: Integers,
    dtype: DTypeLike | None = None,
    order: Order = None,
    *,
    device: str | None = None,
) -> Array:
    """An array of zeros, which takes no memory until it is evaluated."""
    code = _dtype_or(dtype, float64)._code
    return _in_order(own(on(device, c.jf_zeros, code, *c.shape_list(shape))), order)


def ones(
    shape: Integers,
    dtype: DTypeLike | None = None,
    order: Order = None,
    *,
    device: str | None = None,
) -> Array:
    """An array of ones, which takes no memory until it is evaluated."""
    code = _dtype_or(dtype, float64)._code
    return _in_order(own(on(device, c.jf_ones, code, *c.shape_list(shape))), order)


def empty(
    shape: Integers,
    dtype: DTypeLike | None = None,
    order: Order = None,
    *,
    device: str | None = None,
) -> Array:
    """An array whose values are unspecified."""
    return zeros(shape, dtype, order, device=device)


def full(
    shape: Integers,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    order: Order = None,
    *,
    device: str | None = None,
) -> Array:
    """`fill_value`, broadcast to `shape`. The dtype defaults to the value's."""
    value = asarray(fill_value, dtype, device=device)
    return _in_order(own(c.jf_full(value._handle, value.dtype._code, *c.shape_list(shape))), order)


def _like(x: Operand, shape: Integers | None, dtype: DTypeLike | None) -> tuple[Integers, DType]:
    model = as_array(x)
    return model.shape if shape is None else shape, _dtype_or(dtype, model.dtype)


def zeros_like(
    x: Operand,
    /,
    dtype: DTypeLike | None = None,
    *,
    shape: Integers | None = None,
    device: str | None = None,
) -> Array:
    """Zeros with, by default, the shape and the dtype of `x`."""
    return zeros(*_like(x, shape, dtype), device=device)


def ones_like(
    x: Operand,
    /,
    dtype: DTypeLike | None = None,
    *,
    shape: Integers | None = None,
    device: str | None = None,
) -> Array:
    """Ones with, by default, the shape and the dtype of `x`."""
    return ones(*_like(x, shape, dtype), device=device)


def empty_like(
    x: Operand,
    /,
    dtype: DTypeLike | None = None,
    *,
    shape: Integers | None = None,
    device: str | None = None,
) -> Array:
    """Unspecified values with, by default, the shape and the dtype of `x`."""
    return empty(*_like(x, shape, dtype), device=device)


def full_like(
    x: Operand,
    /,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    *,
    shape: Integers | None = None,
    device: str | None = None,
) -> Array:
    """`fill_value` with, by default, the shape and the dtype of `x`."""
    extents, wanted = _like(x, shape, dtype)
    if device is None and isinstance(fill_value, Array):
        device = _devices.first_among([x])
    return full(extents, fill_value, wanted, device=device)


def _python_number(value: Any) -> float:
    if not hasattr(value, "__float__"):
        raise TypeError(f"arange: expected a number, not {type(value).__name__}")
    try:
        return operator.index(value)
    except TypeError:
        return real("arange", value)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """start, start + step, ... up to but without stop. A single argument is the stop."""
    arguments = (0, start, step) if stop is None else (start, stop, step)
    numbers = [_python_number(argument) for argument in arguments]
    wanted = _dtype_or(dtype, int64 if all(isinstance(n, int) for n in numbers) else float64)
    scalars = [as_operand(number, wanted) for number in numbers]
    return own(on(device, c.jf_arange, *[scalar._handle for scalar in scalars], wanted._code))


def _inexact(value: Any) -> Array:
    if is_python_number(value):
        return as_operand(float(value) if isinstance(value, int) else value)
    given = as_array(value)
    return given if given.dtype.kind in "fc" else astype(given, float64)


@overload
def linspace(
    start: Operand,
    stop: Operand,
    num: SupportsIndex = ...,
    endpoint: bool = ...,
    retstep: Literal[False] = ...,
    dtype: DTypeLike | None = ...,
    *,
    device: str | None = ...,
) -> Array: ...
@overload
def linspace(
    start: Operand,
    stop: Operand,
    num: SupportsIndex = ...,
    endpoint: bool = ...,
    *,
    retstep: Literal[True],
    dtype: DTypeLike | None = ...,
    device: str | None = ...,
) -> tuple[Array, Array]: ...
def linspace(
    start: Operand,
    stop: Operand,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array | tuple[Array, Array]:
    """`num` evenly spaced numbers from one scalar to another; with `retstep`, their spacing too."""
    if device is not None:
        ends = [_moved(end, device) if isinstance(end, Array) else end for end in (start, stop)]
        return on(device, linspace, *ends, num, endpoint, retstep, dtype)
    first, last = _inexact(start), _inexact(stop)
    count = integer("linspace", num)
    span = last - first
    wanted = _dtype_or(dtype, span.dtype)
    values = own(_jf_linspace(first._handle, last._handle, count, endpoint, wanted._code))
    intervals = count - bool(endpoint)
    return (values, span / (intervals if intervals > 0 else math.nan)) if retstep else values


def meshgrid(
    *arrays: Operand, indexing: Literal["xy", "ij"] = "xy", sparse: bool = False
) -> tuple[Array, ...]:
    """A grid of coordinates for each vector. With `sparse`, each has one long axis."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing is 'xy' or 'ij', not {indexing!r}")
    vectors, count = [as_array(vector) for vector in arrays], len(arrays)
    if sparse:
        axes = [1, 0, *range(2, count)] if indexing == "xy" and count > 1 else range(count)
        shapes = [[-1 if k == axis else 1 for k in range(count)] for axis in axes]
        return tuple(reshape(v, shape, copy=True) for v, shape in zip(vectors, shapes, strict=True))
    grids = (_VAR * count)()
    c.check(_jf_meshgrid(*handle_list(vectors), indexing == "xy", grids))
    return tuple(map(own, grids))


def _coordinates(
    name: str, shape: Integers, dtype: DTypeLike, sparse: bool = False
) -> tuple[Array, ...]:
    extents = integers(shape)
    if any(extent < 0 for extent in extents):
        raise ValueError(f"{name}: the shape {tuple(extents)} has a negative extent")
    vectors = [astype(arange(extent), dtype) for extent in extents]
    return meshgrid(*vectors, indexing="ij", sparse=sparse)


def indices(
    dimensions: Sequence[int], dtype: DTypeLike = int64, sparse: bool = False
) -> Array | tuple[Array, ...]:
    """The coordinates of each element of a shape, stacked; with `sparse`, a tuple to broadcast."""
    grids = _coordinates("indices", dimensions, dtype, sparse)
    if sparse:
        return grids
    return stack(grids) if grids else zeros(0, dtype)


def fromfunction(
    function: Callable[..., _Result],
    shape: Sequence[int],
    *,
    dtype: DTypeLike = float64,
    **keywords: object,
) -> _Result:
    """Calls `function` once, with an array of coordinates for each axis of `shape`."""
    return function(*_coordinates("fromfunction", shape, dtype), **keywords)


class _Grid:
    def __init__(self, sparse: bool, summary: str) -> None:
        self._sparse, self.__doc__ = sparse, summary

    @staticmethod
    def _line(key: slice, alone: bool) -> Array:
        """NumPy rounds one range as `arange` does, and the others as start + position * step."""
        start: float = key.start or 0
        step: complex = 1 if key.step is None else key.step
        if isinstance(step, complex):
            count = int(abs(step))
            spacing: float = (key.stop - start) / max(count - 1, 1)
            return arange(count) * spacing + start
        line = arange(start, key.stop, step)
        if alone or line.dtype is int64:
            return line
        return arange(line.size, dtype=float64) * step + start

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(item, slice) for item in items):
            raise TypeError(f"a grid takes slices, not {key!r}")
        if isinstance(key, slice):
            return self._line(key, True)
        lines = [self._line(item, False) for item in items]
        if any(line.dtype is not int64 for line in lines):
            lines = [astype(line, float64) for line in lines]
        grids = meshgrid(*lines, indexing="ij", sparse=self._sparse)
        return grids if self._sparse else stack(grids)


mgrid = _Grid(False, "`mgrid[0:4, 0:1:5j]`: stacked grids. An imaginary step is a count of points.")
ogrid = _Grid(True, "As `mgrid`, but a tuple of grids that each have one long axis.")


def eye(
    n_rows: SupportsIndex,
    n_cols: SupportsIndex | None = None,
    /,
    k: SupportsIndex = 0,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """Ones on diagonal `k`, and zeros elsewhere. Diagonal 1 lies above the main one."""
    shape = [integer("eye", n) for n in (n_rows, n_rows if n_cols is None else n_cols)]
    return own(on(device, _jf_eye, *shape, diagonal_number(k), _dtype_or(dtype, float64)._code))


def identity(n: SupportsIndex, dtype: DTypeLike | None = None) -> Array:
    """The square matrix with ones on its main diagonal."""
    return eye(n, dtype=dtype)


def tril(x: Operand, /, k: SupportsIndex = 0) -> Array:
    """The matrices in the last two axes, with zeros above diagonal `k`."""
    matrices = as_array(x)
    return own(_jf_tril(matrices._handle, diagonal_number(k)))


def triu(x: Operand, /, k: SupportsIndex = 0) -> Array:
    """The matrices in the last two axes, with zeros below diagonal `k`."""
    matrices = as_array(x)
    return own(_jf_triu(matrices._handle, diagonal_number(k)))


def diag(x: Operand, /, k: SupportsIndex = 0) -> Array:
    """A matrix with the vector `x` on diagonal `k`, or a read-only view of that of a matrix."""
    source = as_array(x)
    return own(_jf_diag(source._handle, diagonal_number(k)))
