"""Turns what stands between square brackets into an array of jf_subscript."""

import operator
import struct
from types import EllipsisType
from typing import Any, SupportsIndex

from ._library import INT64_MAX, INT64_MIN

Subscript = SupportsIndex | slice | EllipsisType | None
Key = Subscript | tuple[Subscript, ...]

_INDEX, _SLICE, _NEW_AXIS, _ELLIPSIS = range(4)
_NONE = INT64_MIN
_LAYOUT = struct.Struct("iqqqQ")


def _bound(value: SupportsIndex | None) -> int:
    # No extent exceeds INT64_MAX, so clamping changes no slice, and it keeps clear of JF_NONE.
    return _NONE if value is None else max(-INT64_MAX, min(operator.index(value), INT64_MAX))


def _position(item: Any) -> int:
    try:
        position = operator.index(item)
    except TypeError:
        position = None
    # To NumPy a bool is a mask, so reading it as 0 or 1 would give another result.
    if position is None or isinstance(item, bool) or getattr(item, "dtype", None) == "bool":
        raise IndexError(
            f"only integers, slices, ... and None are valid indices, not {type(item).__name__}"
        )
    if not INT64_MIN <= position <= INT64_MAX:
        raise IndexError(f"index {position} is out of range")
    return position


def _pack(item: Subscript) -> bytes:
    if isinstance(item, slice):
        return _LAYOUT.pack(_SLICE, _bound(item.start), _bound(item.stop), _bound(item.step), 0)
    if item is None:
        return _LAYOUT.pack(_NEW_AXIS, 0, 0, 0, 0)
    if item is ...:
        return _LAYOUT.pack(_ELLIPSIS, 0, 0, 0, 0)
    return _LAYOUT.pack(_INDEX, _position(item), 0, 0, 0)


def items_of(key: Key) -> tuple[Subscript, ...]:
    return key if isinstance(key, tuple) else (key,)


def has_ellipsis(items: tuple[Subscript, ...]) -> bool:
    return any(item is ... for item in items)


def subscript_list(items: tuple[Subscript, ...]) -> tuple[int, bytes]:
    """The count and the list that jf_index takes."""
    return len(items), b"".join(map(_pack, items))
