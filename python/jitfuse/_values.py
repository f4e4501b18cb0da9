"""The methods of Array that read its values, as Python's numbers and as text."""

from __future__ import annotations

import ctypes
import math
import struct
from typing import TYPE_CHECKING, Any, SupportsIndex

import jitfuse as jf

from . import _library as c
from . import _loans
from ._dtypes import bfloat16, float32

if TYPE_CHECKING:
    from ._array import Array


def tobytes(x: Array) -> bytes:
    """The elements in row-major order and in the machine's byte order."""
    memory = ctypes.create_string_buffer(x.nbytes)
    c.check(c.jf_read(x._handle, memory, len(memory)))
    _loans.collect()
    return memory.raw


def _numbers(x: Array) -> list[Any]:
    if x.dtype is bfloat16:
        x = jf.astype(x, float32)
    if x.dtype.kind != "c":
        return list(struct.unpack(f"{x.size}{x.dtype._format}", tobytes(x)))
    return [complex(*parts) for parts in struct.iter_unpack(2 * x.dtype._format, tobytes(x))]


def tolist(x: Array) -> Any:
    """Nested lists of Python's numbers, or one number if there are no axes."""
    items, shape = _numbers(x), x.shape
    for axis in reversed(range(1, len(shape))):
        extent, rows = shape[axis], math.prod(shape[:axis])
        items = [items[row * extent : (row + 1) * extent] for row in range(rows)]
    return items if shape else items[0]


def item(x: Array, *position: SupportsIndex | tuple[SupportsIndex, ...]) -> Any:
    """The only element as a Python number, or the one at a row-major position or at coordinates."""
    if len(position) == 1 and not isinstance(position[0], tuple):
        x = x.reshape(-1)
    if position:
        x = x[position[0] if len(position) == 1 else position]
    if x.size != 1:
        raise ValueError(f"item: shape {x.shape} is not one element")
    return _numbers(x)[0]


def _number(x: Array) -> Any:
    if x.shape:
        raise TypeError(f"only an array with no axes is a number, not shape {x.shape}")
    return _numbers(x)[0]


def to_bool(x: Array) -> bool:
    if x.size != 1:
        raise ValueError(f"the truth of shape {x.shape} is ambiguous; use any or all")
    return bool(_numbers(x)[0])


def to_int(x: Array) -> int:
    return int(_number(x))


def to_float(x: Array) -> float:
    return float(_number(x))


def to_complex(x: Array) -> complex:
    number = _number(x)
    # The standard makes both parts of a real NaN a NaN.
    is_real_nan = isinstance(number, float) and math.isnan(number)
    return complex(number, number) if is_real_nan else complex(number)


def to_index(x: Array) -> int:
    if x.dtype.kind not in "iu":
        raise TypeError(f"only an integer array is an index, not {x.dtype}")
    return to_int(x)


def to_hash(x: Array) -> int:
    if not x._is_scalar:
        raise TypeError("unhashable type: 'jitfuse.Array'")
    number = _number(x)
    return hash(number) if number == number else 0  # Python hashes a NaN by its address.


def rounded(x: Array, ndigits: int | None = None) -> Any:
    return round(_number(x)) if ndigits is None else jf.round(x, ndigits)


def formatted(x: Array, specification: str) -> str:
    return format(_number(x), specification) if specification else str(x)


def _text(x: Array, separator: str, prefix: str) -> str:
    """The values as NumPy lays them out. Of a large array only the corners are computed."""
    import numpy as np

    options = np.get_printoptions()
    threshold, edge = options["threshold"], options["edgeitems"]
    if x.size > threshold:
        threshold = 0
        for axis, extent in enumerate(x.shape):
            if edge > 0 and extent > 2 * edge + 1:  # One more stands for those left out.
                before = (slice(None),) * axis
                ends = x[(*before, slice(edge + 1))], x[(*before, slice(-edge, None))]
                x = jf.concat(ends, axis=axis)
    return np.array2string(x.__array__(), separator=separator, prefix=prefix, threshold=threshold)


def to_str(x: Array) -> str:
    return _text(x, " ", "") if x.shape else str(x.__array__())


def to_repr(x: Array) -> str:
    values = _text(x, ", ", "Array(")
    shape = f", shape={x.shape}" if x.size == 0 or "..." in values else ""
    return f"Array({values}{shape}, dtype={x.dtype})"
