"""What Python code mentions, and whose code it is."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jitfuse as jf

_STANDARD_LIBRARY = types.__file__.rpartition("/")[0] + "/"
_HEAP_TYPE = 1 << 9

# Their classes' methods read no attribute. A class from `exec` or `new_class` may claim one.
IDLE_MODULES = ("abc", "builtins", "types", "typing")


class Mentions(NamedTuple):
    globals: frozenset[str]  # that it reads
    methods: frozenset[str]  # attributes that it calls
    names: frozenset[str]  # all other uses, but a constructor's setting of an attribute


def _with_inner(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        if type(inner) is types.CodeType:
            yield from _with_inner(inner)


@functools.lru_cache(1024)
def mentions_of(outer: types.CodeType) -> Mentions:
    import dis

    loaded, methods, names = set(), set(), set()
    for code in _with_inner(outer):
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                loaded.add(step.argval)
            if step.opname == "LOAD_METHOD" or "NULL|self" in step.argrepr:  # from Python 3.12 on
                methods.add(step.argval)
            elif step.opname == "MATCH_CLASS":
                names.add("getattr")
            elif step.opcode in dis.hasname and (
                step.opname != "STORE_ATTR" or code.co_name != "__init__"
            ):
                names.add(step.argval)
    return Mentions(frozenset(loaded), frozenset(methods), frozenset(names))


def globals_read(function: types.FunctionType) -> frozenset[str]:
    table, code = function.__globals__, function.__code__
    names = [name for inner in _with_inner(code) for name in inner.co_names if name in table]
    if all(is_known_module(table[name]) for name in names):
        return frozenset()  # The commonest function is spared the time of importing `dis`.
    return mentions_of(code).globals.intersection(names)


# A module is given by its table of globals.


def package_of(module: Mapping[str, Any]) -> str:
    return str(module.get("__package__") or module.get("__name__")).partition(".")[0]


def is_known(module: Mapping[str, Any]) -> bool:
    """Whether it is part of jitfuse, of NumPy or of the standard library."""
    package, file = package_of(module), module.get("__file__")
    if package not in sys.stdlib_module_names:
        return package in ("numpy", jf.__name__)
    return not file or file.startswith(_STANDARD_LIBRARY) or file.endswith(".so")


def is_known_module(value: Any) -> bool:
    return type(value) is types.ModuleType and is_known(vars(value))


def is_installed(module: Mapping[str, Any]) -> bool:
    return "-packages/" in str(module.get("__file__"))


def module_of(kind: type) -> Mapping[str, Any]:
    module = sys.modules.get(kind.__module__)
    table = vars(module) if module else {"__name__": kind.__module__}
    is_stray = kind.__flags__ & _HEAP_TYPE and table.get(kind.__name__) is not kind
    return {} if is_stray and kind.__module__ in IDLE_MODULES else table


def home_of(function: Any) -> str:
    """The package of something callable, under its decorators."""
    if isinstance(function, functools.partial):
        return home_of(function.func)
    if type(function) is types.MethodType:
        return home_of(function.__func__)
    if type(function) is not types.FunctionType:
        return package_of(module_of(type(function)))
    inner = vars(function).get("__wrapped__")
    return package_of(function.__globals__) if inner is None else home_of(inner)
