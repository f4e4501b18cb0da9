"""The containers that `jit` looks into, and its watch on the objects that it does not."""

from __future__ import annotations

import copy
import operator
import types
from collections.abc import Callable
from typing import Any

import jitfuse as jf

from ._array import Array
from ._exchange import is_numpy_array
from ._tracing import TracedFloat

_MOST_WATCHED_ITEMS = 1024


class Value:
    """In a result's template: one of a run's values, of which the plan's outputs come last."""

    def __init__(self, place: int) -> None:
        self.place = place


def is_array(value: Any) -> bool:
    return type(value) is Array or is_numpy_array(value)


def attributes_of(value: Any) -> dict[str, Any]:
    slots = [
        name
        for kind in type(value).__mro__
        if "__slots__" in vars(kind)
        for name, member in vars(kind).items()
        if type(member) is types.MemberDescriptorType and hasattr(value, name)
    ]
    return {name: getattr(value, name) for name in slots} | dict(getattr(value, "__dict__", {}))


def fields_of(value: Any) -> dict[str, Any] | None:
    """A dataclass's or a namespace's, unless it is an option: hashable, and with no array in it."""
    kind = type(value)
    if not (hasattr(kind, "__dataclass_fields__") or kind is types.SimpleNamespace):
        return None
    fields = attributes_of(value)
    is_container = kind.__hash__ is None or any(
        type(item) in (TracedFloat, Value) or is_array(item) for item in items_of(fields)
    )
    return fields if is_container else None


def mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    """The same nesting, with `function` applied to all that is not a container."""
    if isinstance(value, tuple | list):
        items = [mapped(item, function) for item in value]
        return getattr(type(value), "_make", type(value))(items)
    if isinstance(value, dict):
        other = copy.copy(value)
        for key, item in value.items():
            other[key] = mapped(item, function)
        return other
    fields = fields_of(value)
    if fields is None:
        return function(value)
    other = copy.copy(value)
    for name, item in fields.items():
        object.__setattr__(other, name, mapped(item, function))
    return other


def parts_of(value: Any) -> dict[Any, Any] | None:
    """What a container holds, by position, key or name. None for anything else."""
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else fields_of(value)


def items_of(value: Any) -> list[Any]:
    parts = parts_of(value)
    return (
        [value] if parts is None else [item for part in parts.values() for item in items_of(part)]
    )


def outline_of(value: Any) -> Any:
    """Equal for as long as the nesting, its keys and the identities of its items stay the same."""
    parts = parts_of(value)
    return id(value) if parts is None else [(key, outline_of(part)) for key, part in parts.items()]


def in_order_of(result: Any, out: Any) -> list[Any]:
    """The items of `out`. Where both have keys, they come in the order of the result's."""
    wanted, given = parts_of(result), parts_of(out)
    if wanted is None or given is None:
        return items_of(out)
    if given.keys() <= wanted.keys():
        return [
            item for key in wanted if key in given for item in in_order_of(wanted[key], given[key])
        ]
    if not isinstance(out, tuple | list):
        raise ValueError(f"jit: out has the keys {[*given]}, but the result has {[*wanted]}")
    return items_of(out)


def _is_watched(value: Any) -> bool:
    if isinstance(value, tuple | list | dict):
        return len(value) <= _MOST_WATCHED_ITEMS
    opaque = type | types.ModuleType | types.FunctionType | jf.DType | jf.random.Generator
    return not (isinstance(value, opaque) or is_array(value))


def _entry(holder: Any, key: Any) -> Any:
    return holder[key] if isinstance(holder, list | dict) else getattr(holder, key)


class Watch:
    """What some objects held when a trace began, at any depth. A plan stands while they do."""

    def __init__(self, objects: list[Any]) -> None:
        self._entries: list[tuple[Any, Any, Any]] = []
        self._tables: list[Any] = []
        seen = set()
        while objects:
            holder = objects.pop()
            if id(holder) in seen or not _is_watched(holder):
                continue
            seen.add(id(holder))
            is_container = isinstance(holder, tuple | list | dict)
            parts = (parts_of(holder) if is_container else attributes_of(holder)) or {}
            objects += parts.values()
            if not isinstance(holder, tuple):
                self._entries += [(holder, key, value) for key, value in parts.items()]
                table = holder if is_container else getattr(holder, "__dict__", None)
                self._tables += [] if table is None else [table]

    def end_trace(self) -> bool:
        """Overlooks the arrays that the function left there. Says whether there is any to watch."""
        self._sizes = [*map(len, self._tables)]
        kept = []
        for holder, key, value in self._entries:
            try:
                now = _entry(holder, key)
            except (LookupError, AttributeError):
                now = None
            if now is value or Array not in map(type, items_of(now)):
                kept.append((holder, key, value))
        self._entries = kept
        return bool(self._entries or self._tables)

    def sees_change(self) -> bool:
        try:
            moved = any(_entry(holder, key) is not value for holder, key, value in self._entries)
        except (LookupError, AttributeError):
            return True
        return moved or any(map(operator.ne, map(len, self._tables), self._sizes))
