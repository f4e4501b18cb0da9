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
import types
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jitfuse as jf

from . import _source
from ._array import Array
from ._nests import slots_of
from ._places import Binding, Items, Outline, Place
from ._tracing import TracedFloat

_MOST_ITEMS = 1024

# But for these, the known packages read only the special attributes of a user's object.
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

# Special methods that an instance does not run, unless it makes another or is shown.
_CONSTRUCTORS = frozenset({"__init__", "__new__", "__post_init__"})
_DORMANT = _CONSTRUCTORS | {"__del__", "__init_subclass__", "__repr__"}
_WAYS_TO_A_CLASS = frozenset({"__class__", "replace", "type"})

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, object, TracedFloat})
_CONTAINERS = (collections.OrderedDict, dict, types.MappingProxyType, list, set, collections.deque)
_SINKS = ("logging", "queue")  # whose objects change all the time, and decide no result
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("args", "keywords", "func"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


def _defines(kind: type, name: str) -> bool:
    """`hasattr` would run a metaclass's `__getattr__`."""
    return any(name in vars(base) for base in kind.__mro__)


def _target_of(link: Any) -> Any:
    try:
        return link() if type(link) is weakref.ref else link.__getattribute__.__self__
    except (ReferenceError, AttributeError):  # A proxy's is gone, or is a class.
        return None


class _Search:
    """A thing is `given` if it is reached from an argument or a method's object, through data."""

    def __init__(self, function: Any) -> None:
        self.places: dict[Any, Place] = {}
        self.triggers: list[Place] = []
        self._home = _source.home_of(function)
        self._values: list[tuple[Any, bool]] = []
        self._seen: dict[tuple[int, Any], Any] = {}
        self._weakly_held: set[int] = set()
        self._codes: list[types.CodeType] = []  # that have not been read
        self._names: set[str] = set()
        self._methods: set[str] = set()
        self._reflects = False
        self._unmentioned: dict[str, list[tuple[Binding, bool]]] = {}

    def run(self, values: list[Any]) -> None:
        self._follow(values, True)
        while self._values:
            while self._values:
                self._visit(*self._values.pop())
            if self._unmentioned:
                self._read_code()

    def _read_code(self) -> None:
        known = len(self._names), len(self._methods)
        while self._codes:
            mentions = _source.mentions_of(self._codes.pop())
            self._names |= mentions.names
            self._methods |= mentions.methods
        words = self._names | self._methods
        if not _WAYS_TO_A_CLASS.isdisjoint(words):
            self._names |= _CONSTRUCTORS
        self._reflects |= not _REFLECTION.isdisjoint(words)
        if self._reflects or known != (len(self._names), len(self._methods)):
            for name in [*self._unmentioned]:
                if name in self._names or name in self._methods or self._is_exposed(name):
                    for binding, given in self._unmentioned.pop(name):
                        self._attribute(name, binding, given)

    def _is_exposed(self, name: str) -> bool:
        return self._reflects and name not in _DORMANT

    def _follow(self, values: Iterable[Any], given: bool) -> None:
        self._values += [(value, given) for value in values if type(value) not in _ATOMS]

    def _is_new(self, value: Any, role: Any) -> bool:
        is_new = (id(value), role) not in self._seen
        self._seen[id(value), role] = value
        return is_new

    def _watch(self, place: Place, given: bool) -> None:
        place = self.places.setdefault(place.identity, place)
        # Only another trace can repeat what a function sets in the objects that it is given. A flag
        # that it sets, wherever that is, may send the next call another way.
        if given or type(place.held) in (bool, type(None)):
            self.triggers.append(place)

    def _bind(self, binding: Binding, given: bool) -> None:
        if not _source.is_known_module(binding.held):  # which spares most calls any check
            self._watch(binding, given)
            self._follow([binding.held], given)

    def _attribute(self, name: str, binding: Binding, given: bool, always: bool = False) -> None:
        # `optimizer.step()` says nothing of a count that is called `step`.
        is_called = name in self._methods and type(binding.held) not in (int, float, list)
        if always or is_called or name in self._names or self._is_exposed(name):
            self._bind(binding, given)
        else:
            self._unmentioned.setdefault(name, []).append((binding, given))

    def _is_own(self, module: Mapping[str, Any]) -> bool:
        """Whether a module is the user's: one that is not installed, or the function's package."""
        if _source.is_known(module):
            return False
        is_own = not _source.is_installed(module) or _source.package_of(module) == self._home
        self._reflects |= not is_own
        return is_own

    def _is_own_class(self, kind: type) -> bool:
        return self._is_own(_source.module_of(kind))

    def _is_plain(self, kind: type) -> bool:
        """Whether none but the user's code knows its attributes. jitfuse walks a dataclass's."""
        bases = [
            b.__module__ in _source.IDLE_MODULES or self._is_own_class(b) for b in kind.__mro__
        ]
        return all(bases) and not _defines(kind, "__dataclass_fields__")

    def _visit(self, value: Any, given: bool) -> None:
        kind = type(value)
        if not self._is_new(value, given):
            return
        wrapper = next((base for base in kind.__mro__ if base in _PARTS), None)
        if wrapper:
            self._follow([getattr(value, name) for name in _PARTS[wrapper]], given)
            if wrapper is classmethod:
                self._methods.add("__class__")
        if kind is types.FunctionType:
            self._visit_function(value, given)
        elif issubclass(kind, types.ModuleType):
            self._visit_module(vars(value))
        elif issubclass(kind, type):
            self._visit_class(value, may_be_called=True)
        elif kind is weakref.ref or kind in weakref.ProxyTypes:
            self._weakly_held.add(id(target := _target_of(value)))
            self._follow([target], given)
        elif kind in (operator.attrgetter, operator.methodcaller):
            self._reflects = True
        elif not (
            kind is wrapper
            or issubclass(kind, Array | jf.DType | jf.random.Generator)
            or _defines(kind, "__array_interface__")
            or (kind.__module__.startswith(_SINKS) and _source.is_known(_source.module_of(kind)))
        ):
            self._visit_items(value, given)
            self._visit_object(value, given)

    def _visit_function(self, function: types.FunctionType, given: bool) -> None:
        table, code = function.__globals__, function.__code__
        cells = [
            Binding(cell, "", functools.partial(getattr, cell, "cell_contents"))
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
            if name != "__class__"  # which is for `super`
        ]
        self._follow([vars(function).get("__wrapped__")], given)
        if not self._is_own(table):
            self._follow(vars(function).values(), False)
            if not _source.is_known(table):
                self._follow([cell.held for cell in cells], False)
            return
        self._codes.append(code)
        names = [Binding.within(table, name) for name in _source.globals_read(function)]
        for binding in cells + names:
            self._bind(binding, False)
        self._follow([function.__defaults__, *(function.__kwdefaults__ or {}).values()], False)
        for name in [*vars(function)]:
            self._attribute(name, Binding.within(vars(function), name), False)

    def _visit_module(self, table: dict[str, Any]) -> None:
        if self._is_own(table):
            self._watch(Outline(table, table, len), False)
            for name in [*table]:
                always = name == "__getattr__"
                if always or not name.startswith("__"):
                    self._attribute(name, Binding.within(table, name), False, always)

    def _visit_class(self, kind: type, may_be_called: bool) -> None:
        if not self._is_new(kind, ("class", may_be_called)):
            return
        whole = not self._is_plain(kind)
        self._visit_class(type(kind), False)
        for base in filter(self._is_own_class, kind.__mro__):
            table = vars(base)
            self._watch(Outline(base, table, len), False)
            for name, value in [*table.items()]:
                is_special = name.startswith("__")
                if not is_special or callable(value) or type(value) in _PARTS:
                    always = (whole or is_special) and name not in _DORMANT
                    always |= may_be_called and name in _CONSTRUCTORS
                    self._attribute(name, Binding.within(table, name, base), False, always)

    def _visit_items(self, value: Any, given: bool) -> None:
        kind = type(value)
        bases = (*_CONTAINERS, tuple, frozenset)
        base: Any = next((base for base in bases if issubclass(kind, base)), None)
        if base in (tuple, frozenset):
            self._follow(base.__iter__(value) if base.__len__(value) <= _MOST_ITEMS else (), given)
        elif base and base.__len__(value) > _MOST_ITEMS:
            self._watch(Outline(value, value, base.__len__), False)
        elif base:
            items = Items(value, base)
            self._watch(items, given)
            self._follow(items.held, given)

    def _reader(self, value: Any, read: Callable[..., Any], *rest: Any) -> Callable[[], Any]:
        if id(value) not in self._weakly_held:
            return functools.partial(read, value, *rest)
        link = weakref.ref(value)
        return lambda: None if (target := link()) is None else read(target, *rest)

    def _visit_object(self, value: Any, given: bool) -> None:
        kind = type(value)
        whole = not self._is_plain(kind)
        self._visit_class(kind, may_be_called=False)
        for name, slot in slots_of(kind):
            binding = Binding(value, name, self._reader(value, slot.__get__))
            self._attribute(name, binding, given, whole)

        # A thread-local object has another table on each thread.
        readers = [vars(base).get("__getattribute__") for base in kind.__mro__]
        read = next(reader for reader in readers if type(reader) is types.WrapperDescriptorType)
        attributes = Binding(value, "__dict__", self._reader(value, read, "__dict__"))
        table = attributes.held
        if isinstance(table, dict):
            self._watch(attributes, False)
            self._watch(Outline(table, table, tuple), True)  # A new attribute may serve as a flag.
            for name in [*table]:
                always = whole or str(name).startswith("__")
                self._attribute(name, Binding.within(table, name), given, always)


def places_of(function: Any, options: list[Any]) -> tuple[list[Place], list[Place]]:
    """All that the function may read, and the places that call for a new trace if it sets them."""
    search = _Search(function)
    search.run([*options, function])
    return [*search.places.values()], search.triggers
