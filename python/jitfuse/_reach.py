"""Finds the places that a function may read, by following its names and its arguments.

An object's attribute matters only if some code mentions its name. An attribute may hold more code,
which mentions more names, so the search goes on until neither grows. It ends because it visits each
object and each attribute once. Where code may read attributes that it does not mention, or is not
looked into, every attribute of every object matters.
"""

from __future__ import annotations

import collections
import functools
import operator
import sys
import types
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jitfuse as jf

from ._array import Array
from ._places import Binding, Items, Place, Size
from ._tracing import TracedFloat

_MOST_ITEMS = 1024

# Their code reads nothing of a user's object but its special methods, unless by these names.
_KNOWN_PACKAGES = frozenset({*sys.stdlib_module_names, "numpy", jf.__name__})
_REFLECTION = frozenset(
    [
        "__dict__",
        "__getattribute__",
        "attrgetter",
        "dir",
        "dumps",
        "eval",
        "exec",
        "format",
        "format_map",
        "getattr",
        "getmembers",
        "hasattr",
        "methodcaller",
        "vars",
    ]
)

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, object, TracedFloat})
_CONTAINERS = (collections.OrderedDict, dict, list, set, collections.deque)
_IDLE_BASES = ("abc", "builtins", "types", "typing")  # whose methods read no attribute
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("args", "keywords", "func"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


def _package_of(module: Any) -> str:
    return str(module).partition(".")[0]


def _is_known(value: Any) -> bool:
    return type(value) is types.ModuleType and _package_of(value.__name__) in _KNOWN_PACKAGES


def _with_inner(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        if type(inner) is types.CodeType:
            yield from _with_inner(inner)


@functools.lru_cache(1024)
def _mentions(outer: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that the code reads, and all its names but those that a constructor only sets."""
    import dis

    loaded, names = set(), set()
    for code in _with_inner(outer):
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                loaded.add(step.argval)
            if step.opname == "MATCH_CLASS":
                names.add("getattr")
            starts = step.opname == "STORE_ATTR" and code.co_name == "__init__"
            if step.opcode in dis.hasname and not starts:
                names.add(step.argval)
    return frozenset(loaded), frozenset(names)


def _reads_globals(code: types.CodeType, table: dict[str, Any]) -> bool:
    """False spares the commonest function the time of `_mentions`."""
    names = [name for inner in _with_inner(code) for name in inner.co_names]
    return any(name in table and not _is_known(table[name]) for name in names)


class _Search:
    """A thing is `given` if it is reached from an argument or a method's object, through data."""

    def __init__(self) -> None:
        self.places: dict[Any, Place] = {}
        self.given: list[Place] = []
        self._values: list[tuple[Any, bool]] = []
        self._seen: dict[tuple[int, bool], Any] = {}
        self._home: str | None = None
        self._codes: list[types.CodeType] = []
        self._names: set[str] = set()
        self._reflects = False

        # Attributes whose names nothing has mentioned so far, and whether reflection reaches them.
        self._waiting: list[tuple[str, Binding, bool, bool]] = []

    def run(self, values: list[Any]) -> None:
        self._follow(values, True)
        while self._values:
            while self._values:
                self._visit(*self._values.pop())
            if self._waiting:
                self._admit_mentioned()

    def _admit_mentioned(self) -> None:
        while self._codes:
            self._names |= _mentions(self._codes.pop())[1]
        self._reflects |= not _REFLECTION.isdisjoint(self._names)
        waiting, self._waiting = self._waiting, []
        for name, binding, given, by_reflection in waiting:
            if name in self._names or (by_reflection and self._reflects):
                self._bind(binding, given)
            else:
                self._waiting.append((name, binding, given, by_reflection))

    def _follow(self, values: Iterable[Any], given: bool) -> None:
        self._values += [(value, given) for value in values if type(value) not in _ATOMS]

    def _watch(self, place: Place, given: bool) -> None:
        place = self.places.setdefault(place.identity, place)
        if given:
            self.given.append(place)

    def _bind(self, binding: Binding, given: bool) -> None:
        if not _is_known(binding.held):  # which spares most calls any check
            self._watch(binding, given)
            self._follow([binding.held], given)

    def _attribute(self, name: str, binding: Binding, given: bool, always: bool) -> None:
        if always:
            self._bind(binding, given)
        else:
            self._waiting.append((name, binding, given, True))

    def _is_own(self, table: Mapping[str, Any]) -> bool:
        """Whether a module is the user's: one that is not installed, or the function's package."""
        package = _package_of(table.get("__name__"))
        if package in _KNOWN_PACKAGES:
            return False
        self._home = self._home or package
        is_own = package == self._home or "-packages/" not in str(table.get("__file__"))
        self._reflects |= not is_own
        return is_own

    def _is_own_class(self, kind: type) -> bool:
        module = getattr(sys.modules.get(kind.__module__), "__dict__", None)
        return self._is_own(module or {"__name__": kind.__module__})

    def _is_plain(self, kind: type) -> bool:
        """Whether none but the user's code knows its attributes. jitfuse walks a dataclass's."""
        bases = [b.__module__ in _IDLE_BASES or self._is_own_class(b) for b in kind.__mro__]
        return all(bases) and not hasattr(kind, "__dataclass_fields__")

    def _visit(self, value: Any, given: bool) -> None:
        kind = type(value)
        given &= not issubclass(kind, types.FunctionType | types.ModuleType | type)
        if (id(value), given) in self._seen:
            return
        self._seen[id(value), given] = value
        if kind in _PARTS:
            self._follow([getattr(value, name) for name in _PARTS[kind]], given)
        elif kind is types.FunctionType:
            self._visit_function(value)
        elif issubclass(kind, types.ModuleType):
            self._visit_module(vars(value))
        elif issubclass(kind, type):
            self._visit_class(value)
        elif kind is weakref.ref:
            self._follow([value()], given)
        elif kind in weakref.ProxyTypes:
            self._follow([_target_of(value)], given)
        elif kind in (operator.attrgetter, operator.methodcaller):
            self._reflects = True
        elif not (
            issubclass(kind, Array | jf.DType | jf.random.Generator)
            or hasattr(kind, "__array_interface__")
            or _package_of(kind.__module__) == "logging"  # A logger only takes things in.
        ):
            self._visit_items(value, given)
            self._visit_object(value, given)

    def _visit_function(self, function: types.FunctionType) -> None:
        table, code = function.__globals__, function.__code__
        cells = [
            Binding(cell, "", functools.partial(getattr, cell, "cell_contents"))
            for cell in function.__closure__ or ()
        ]
        if not self._is_own(table):
            self._follow(vars(function).values(), False)  # A decorator leaves `__wrapped__` there.
            if _package_of(table.get("__name__")) not in _KNOWN_PACKAGES:
                self._follow([cell.held for cell in cells], False)
            return
        self._codes.append(code)
        names = _mentions(code)[0] & table.keys() if _reads_globals(code, table) else ()
        for binding in cells + [Binding.within(table, name) for name in names]:
            self._bind(binding, False)
        self._follow([function.__defaults__, *(function.__kwdefaults__ or {}).values()], False)
        for name in [*vars(function)]:
            self._attribute(name, Binding.within(vars(function), name), False, False)

    def _visit_module(self, table: dict[str, Any]) -> None:
        if self._is_own(table):
            names = [name for name in [*table] if not name.startswith("__")]
            self._waiting += [(name, Binding.within(table, name), False, False) for name in names]

    def _visit_class(self, kind: type) -> None:
        whole = not self._is_plain(kind)
        for base in filter(self._is_own_class, kind.__mro__):
            table = vars(base)
            self._watch(Size(base, table), False)
            for name, value in [*table.items()]:
                is_special = name.startswith("__")
                if not is_special or callable(value) or type(value) in _PARTS:
                    binding = Binding.within(table, name, base)
                    self._attribute(name, binding, False, whole or is_special)

    def _visit_items(self, value: Any, given: bool) -> None:
        kind = type(value)
        base: Any = next((base for base in _CONTAINERS if issubclass(kind, base)), None)
        if kind is types.MappingProxyType:
            self._follow(value.values() if len(value) <= _MOST_ITEMS else (), given)
        elif issubclass(kind, tuple):
            self._follow(
                tuple.__iter__(value) if tuple.__len__(value) <= _MOST_ITEMS else (), given
            )
        elif base and base.__len__(value) > _MOST_ITEMS:
            self._watch(Size(value, value), given)
        elif base:
            items = Items(value, base)
            self._watch(items, given)
            self._follow(items.held, given)

    def _visit_object(self, value: Any, given: bool) -> None:
        kind = type(value)
        whole = not self._is_plain(kind)
        self._follow([kind], False)
        for base in kind.__mro__:
            for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
                if type(slot) is types.MemberDescriptorType:
                    binding = Binding(value, name, functools.partial(slot.__get__, value))
                    self._attribute(name, binding, given, whole)

        # A thread-local object has another table on each thread.
        readers = [vars(base).get("__getattribute__") for base in kind.__mro__]
        read = next(reader for reader in readers if type(reader) is types.WrapperDescriptorType)
        attributes = Binding(value, "__dict__", functools.partial(read, value, "__dict__"))
        table = attributes.held
        if isinstance(table, dict):
            self._watch(attributes, False)
            self._watch(Size(table, table), given)
            for name in [*table]:
                always = whole or str(name).startswith("__")
                self._attribute(name, Binding.within(table, name), given, always)


def _target_of(proxy: Any) -> Any:
    try:
        return proxy.__getattribute__.__self__
    except (ReferenceError, AttributeError):  # It is gone, or is a class.
        return None


def places_of(function: Any, options: list[Any]) -> tuple[list[Place], list[Place]]:
    """All that the function may read, and the part that lies in its options or its own object."""
    search = _Search()
    search.run([*options, function])
    return [*search.places.values()], search.given
