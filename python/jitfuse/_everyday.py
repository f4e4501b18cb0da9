"""NumPy's short forms for what the standard's functions do in a few steps."""

from __future__ import annotations

import math
import operator
from typing import Any, SupportsIndex

import jitfuse as jf

from . import _dtypes
from ._arguments import axis_within, integers
from ._array import Array, Operand, apply, as_array, as_operand
from ._dtypes import DTypeLike, float64, int64
from ._library import Integers
from ._subscripts import as_indexes

__all__ = [
    "bincount",
    "copyto",
    "fill_diagonal",
    "gradient",
    "logspace",
    "median",
    "tril_indices",
    "triu_indices",
    "unravel_index",
]


def _target(name: str, x: object) -> Array:
    if not isinstance(x, Array):
        raise TypeError(f"{name}: can write only into an Array, not {type(x).__name__}")
    return x


def _inexact(x: Operand) -> Array:
    array = as_array(x)
    return array if array.dtype.kind in "fc" else array.astype(float64)


def _naturals(name: str, x: Operand) -> tuple[Array, int]:
    """Integers that are not negative, and one more than the greatest."""
    array = as_indexes(x)
    if array.dtype.kind not in "biu":
        raise TypeError(f"{name}: takes integers, not {array.dtype}")
    array = array.astype(int64, copy=False)
    if array.size and array.min() < 0:
        raise ValueError(f"{name}: the number {array.min()} is negative")
    return array, int(array.max()) + 1 if array.size else 0


def copyto(dst: Array, src: Operand, *, where: Operand = True) -> None:
    """Writes `src`, whose kind must be no higher, into `dst` wherever `where` holds."""
    target, source = _target("copyto", dst), as_operand(src)
    if not _dtypes.casts_within_kind(apply("where", True, source, target).dtype, target.dtype):
        raise TypeError(f"copyto: cannot write {source.dtype} into {target.dtype}")
    if where is not True:
        source = apply("where", where, jf.full_like(target, source), target)
    target[...] = source


def fill_diagonal(x: Array, value: Operand, /) -> None:
    """Writes a number, or one for each place, on the main diagonal."""
    shape = _target("fill_diagonal", x).shape
    if len(shape) < 2 or (len(shape) > 2 and len(set(shape)) > 1):
        raise ValueError(f"fill_diagonal: shape {shape} is neither a matrix nor a cube")
    x[(jf.arange(min(shape)),) * len(shape)] = value


def tril_indices(n: int, k: SupportsIndex = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and the columns of the elements that `tril` keeps of an `n` by `m` matrix."""
    return jf.nonzero(jf.tril(jf.ones((n, n if m is None else m), bool), k))


def triu_indices(n: int, k: SupportsIndex = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and the columns of the elements that `triu` keeps of an `n` by `m` matrix."""
    return jf.nonzero(jf.triu(jf.ones((n, n if m is None else m), bool), k))


def unravel_index(indices: Operand, shape: Integers) -> tuple[Array, ...]:
    """The coordinates of row-major positions in a shape. The positions are evaluated now."""
    (positions, end), extents = _naturals("unravel_index", indices), integers(shape)
    if end > math.prod(extents) or min(extents, default=0) < 0:
        raise ValueError(f"unravel_index: {end - 1} is out of range for shape {tuple(extents)}")
    return tuple(positions // math.prod(extents[k + 1 :]) % n for k, n in enumerate(extents))


def bincount(x: Operand, /, weights: Operand | None = None, minlength: SupportsIndex = 0) -> Array:
    """How often each of 0, 1, ... is in a vector, or its weights' sum. `x` is evaluated now."""
    (bins, end), least = _naturals("bincount", x), operator.index(minlength)
    terms = jf.ones_like(bins) if weights is None else jf.astype(weights, float64, copy=False)
    if bins.ndim != 1 or terms.shape != bins.shape:
        raise ValueError(f"bincount: needs a vector, and any weights in its shape {bins.shape}")
    if least < 0:
        raise ValueError(f"bincount: the minlength {least} is negative")
    return jf.reindex_reduce(terms, "add", max(end, least), ["@e0(i0)"], extras=bins)


def logspace(
    start: Operand,
    stop: Operand,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DTypeLike | None = None,
) -> Array:
    """`base` to the powers that `linspace` gives."""
    return jf.asarray(apply("pow", base, jf.linspace(start, stop, num, endpoint)), dtype)


def median(x: Operand, /, axis: SupportsIndex | None = None, *, keepdims: bool = False) -> Array:
    """The middle element along one axis or of all, or the mean of the middle two. A NaN wins."""
    array = _inexact(x)
    lines = array.ravel() if axis is None else jf.moveaxis(array, axis, -1)
    ordered, length = jf.sort(lines), lines.shape[-1]
    result = jf.mean(ordered[..., (length - 1) // 2 : length // 2 + 1], -1)
    if length:
        result = apply("where", apply("isnan", ordered[..., -1]), ordered[..., -1], result)
    if not keepdims:
        return result
    return jf.expand_dims(result, range(array.ndim) if axis is None else axis)


def _slopes(values: Array, axis: int, step: Operand) -> Array:
    if values.shape[axis] < 2:
        raise ValueError(f"gradient: axis {axis} of shape {values.shape} has no two elements")
    if jf.ndim(step):
        raise ValueError("gradient: a spacing must be a single number")

    def rise(high: slice, low: slice) -> Array:
        before = (slice(None),) * axis
        return values[(*before, high)] - values[(*before, low)]

    width: Any = step
    first = rise(slice(1, 2), slice(1)) / width
    inner = rise(slice(2, None), slice(-2)) / (2.0 * width)
    last = rise(slice(-1, None), slice(-2, -1)) / width
    return jf.concat([part.astype(values.dtype, copy=False) for part in (first, inner, last)], axis)


def gradient(f: Operand, /, *spacings: Operand, axis: Integers | None = None) -> Any:
    """Central differences, one-sided at the ends, along each axis: an array, or a tuple of them."""
    values = _inexact(f)
    given = range(values.ndim) if axis is None else integers(axis)
    axes = [axis_within("gradient", k, values.ndim) for k in given]
    steps = spacings if len(spacings) > 1 else (spacings or (1.0,)) * len(axes)
    if len(steps) != len(axes):
        raise TypeError(f"gradient: there are {len(steps)} spacings for {len(axes)} axes")
    slopes = tuple(_slopes(values, k, step) for k, step in zip(axes, steps, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes
