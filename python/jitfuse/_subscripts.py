"""Turns what stands between square brackets into an array of jf_subscript."""

import operator
import struct
from typing import Any, SupportsIndex

from . import _dtypes
from ._array import Array, as_array
from ._devices import beside
from ._library import INT64_MAX, INT64_MIN

_INDEX, _SLICE, _NEW_AXIS, _ELLIPSIS, _ARRAY = range(5)
_NONE = INT64_MIN
_pack = struct.Struct("iqqqQ").pack

ELLIPSIS = _pack(_ELLIPSIS, 0, 0, 0, 0)
WHOLE = _pack(_SLICE, _NONE, _NONE, _NONE, 0)
_ADDED_AXIS = _pack(_NEW_AXIS, 0, 0, 0, 0)


def _bound(value: SupportsIndex) -> int:
    if type(value) is int and INT64_MIN < value <= INT64_MAX:
        return value
    # No extent exceeds INT64_MAX, so clamping changes no slice, and it keeps clear of JF_NONE.
    return max(-INT64_MAX, min(operator.index(value), INT64_MAX))


def _position(position: int) -> bytes:
    if not INT64_MIN <= position <= INT64_MAX:
        raise IndexError(f"index {position} is out of range")
    return _pack(_INDEX, position, 0, 0, 0)


def as_indexes(value: Any) -> Array:
    """An array of indexes. An empty list has no numbers to say that it holds integers."""
    array = as_array(value)
    typeless = not hasattr(value, "dtype") and array.size == 0
    return as_array(value, _dtypes.int64) if typeless else array


def pack_array(indexes: Array, checked_at_call: bool) -> bytes:
    return _pack(_ARRAY, checked_at_call, 0, 0, indexes._handle)


def _is_integer(item: Any) -> bool:
    """To NumPy a bool is a mask, and an array with no axes is still an array."""
    kind = type(item)
    if kind is bool or hasattr(kind, "__len__") or getattr(item, "dtype", None) == "bool":
        return False
    return hasattr(kind, "__index__")


def _stands_for_integer(item: Array, items: tuple[Any, ...], array: Array) -> bool:
    """Whether the item is a scalar result that makes a view, which cannot wait for its value."""
    if not item._is_scalar or item.dtype.kind not in "iu":
        return False
    scalars = [
        other._is_scalar if isinstance(other, Array) else _is_integer(other) for other in items
    ]
    if all(scalars):
        return len(items) < array.ndim
    basic = [other is None or other is ... or type(other) is slice for other in items]
    return all(map(operator.or_, scalars, basic))


def _pack_foreign(item: Any, held: list[Array]) -> bytes:
    if _is_integer(item):
        return _position(operator.index(item))
    refusal = "only integers, slices, ..., None and arrays of integers or bools are valid indices"
    if isinstance(item, str | bytes | float | complex):
        raise IndexError(f"{refusal}, not {type(item).__name__}")
    try:
        held.append(as_indexes(item))
    except (TypeError, OverflowError) as error:
        raise IndexError(f"{refusal}, not this {type(item).__name__}: {error}") from None
    return pack_array(held[-1], checked_at_call=True)


def pack(array: Array, key: Any, held: list[Array]) -> list[bytes]:
    """The jf_subscripts of array[key]. `held` receives arrays that must outlive the C call."""
    items = key if isinstance(key, tuple) else (key,)
    packed = []
    for item in items:
        kind = type(item)
        if kind is slice:
            start, stop, step = item.start, item.stop, item.step
            subscript = _pack(
                _SLICE,
                _NONE if start is None else _bound(start),
                _NONE if stop is None else _bound(stop),
                _NONE if step is None else _bound(step),
                0,
            )
        elif kind is int:
            subscript = _position(item)
        elif item is None:
            subscript = _ADDED_AXIS
        elif item is ...:
            subscript = ELLIPSIS
        elif not isinstance(item, Array):
            subscript = beside(array, _pack_foreign, item, held)
        elif _stands_for_integer(item, items, array):
            subscript = _position(operator.index(item))
        else:
            subscript = pack_array(item, checked_at_call=False)
        packed.append(subscript)
    return packed
