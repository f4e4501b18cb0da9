"""The containers that `jit`, `grad` and the optimisers look into."""

from __future__ import annotations

import copy
import types
from collections.abc import Callable
from typing import Any

from ._array import Array
from ._exchange import is_numpy_array
from ._tracing import TracedFloat


class Value:
    """In a result's template: one of a run's values, of which the plan's outputs come last."""

    def __init__(self, place: int) -> None:
        self.place = place


def is_array(value: Any) -> bool:
    return type(value) is Array or is_numpy_array(value)


def slots_of(kind: type) -> list[tuple[str, types.MemberDescriptorType]]:
    return [
        (name, member)
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if type(member) is types.MemberDescriptorType
    ]


def attributes_of(value: Any) -> dict[str, Any]:
    slots = [name for name, _ in slots_of(type(value)) if hasattr(value, name)]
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
