"""Places where Python keeps a value, each of which can tell whether it still holds the same one."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from ._array import Array
from ._nests import items_of

_MISSING = object()


def _was_set(old: Any, new: Any) -> bool:
    """To something with no array in it. What becomes of arrays is the plan's business."""
    return new is not old and Array not in map(type, items_of(new))


class Binding:
    """A name, an attribute or a cell."""

    __slots__ = ("__weakref__", "_read", "held", "identity")

    def __init__(self, holder: Any, key: str, read: Callable[[], Any]) -> None:
        self.identity, self._read = (id(holder), key), read
        self.renew()

    @classmethod
    def within(cls, table: Mapping[str, Any], key: str, holder: Any = None) -> Binding:
        read = functools.partial(table.get, key, _MISSING)
        return cls(table if holder is None else holder, key, read)

    def _value(self) -> Any:
        try:
            return self._read()
        except (AttributeError, ValueError):  # an empty slot, or an empty cell
            return _MISSING

    def renew(self) -> None:
        self.held = self._value()

    def has_changed(self) -> bool:
        return self._value() is not self.held

    def was_set(self) -> bool:
        return _was_set(self.held, self._value())


class Outline:
    """How many items a container has, or which attributes an object."""

    __slots__ = ("__weakref__", "_container", "_measure", "held", "identity")

    def __init__(self, holder: Any, container: Any, measure: Callable[[Any], Any]) -> None:
        self.identity, self._container, self._measure = (id(holder), measure), container, measure
        self.renew()

    def renew(self) -> None:
        self.held = self._measure(self._container)

    def has_changed(self) -> bool:
        return bool(self._measure(self._container) != self.held)

    was_set = has_changed


class Items:
    """All that a built-in container holds. A dict's keys come before its values."""

    __slots__ = ("__weakref__", "_container", "_kind", "held", "identity")

    def __init__(self, container: Any, kind: Any) -> None:
        self.identity, self._container, self._kind = (id(container), "#items"), container, kind
        self.renew()

    def _values(self) -> tuple[Any, ...]:
        kind, container = self._kind, self._container
        try:
            if hasattr(kind, "keys"):
                return (*kind.keys(container), *kind.values(container))
            return (*kind.__iter__(container),)
        except (KeyError, RuntimeError):  # Another thread is changing it, so it matches nothing.
            return (object(),)

    def renew(self) -> None:
        self.held = self._values()

    def has_changed(self) -> bool:
        values = self._values()
        return len(values) != len(self.held) or not all(map(operator.is_, values, self.held))

    def was_set(self) -> bool:
        old, new = self.held, self._values()
        if hasattr(self._kind, "keys"):
            old, new = old[len(old) // 2 :], new[len(new) // 2 :]
        return any(map(_was_set, old, new))


Place: TypeAlias = Binding | Outline | Items
