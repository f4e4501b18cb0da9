"""What a jitted function reaches besides its signature. A plan stands while none of it changes."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Iterator
from typing import Any

import jitfuse as jf

from ._array import Array
from ._nests import attributes_of, is_array, items_of, parts_of

_MOST_WATCHED_ITEMS = 1024
_MISSING = object()
_TABLES = (dict, list)

# An object, a cell or a table; an attribute or key of it; and what that held.
_Entry = tuple[Any, Any, Any]


def _is_fixed(value: Any) -> bool:
    """Whether a name that holds it is taken to keep it, which spares most calls any check."""
    if isinstance(value, types.FunctionType):
        return str(value.__module__).partition(".")[0] == jf.__name__
    return isinstance(value, type | types.ModuleType | types.BuiltinFunctionType)


def _has_parts(value: Any) -> bool:
    if isinstance(value, tuple | list | dict):
        return len(value) <= _MOST_WATCHED_ITEMS
    opaque = type | types.ModuleType | types.FunctionType | jf.DType | jf.random.Generator
    return not (isinstance(value, opaque) or is_array(value))


def _held(holder: Any, key: Any) -> Any:
    try:
        return holder[key] if isinstance(holder, _TABLES) else getattr(holder, key)
    except (LookupError, AttributeError, ValueError):  # The last is an empty cell's.
        return _MISSING


def _globals_read(code: types.CodeType, table: dict[str, Any]) -> Iterator[str]:
    # The names of attributes are among these, so only the instructions can tell.
    known = {name for name in code.co_names if name in table}
    if any(not isinstance(table[name], types.ModuleType) for name in known):
        import dis

        loads = [step for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
        yield from known.intersection(step.argval for step in loads)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _globals_read(inner, table)


def _is_ours(table: dict[str, Any]) -> bool:
    return table.get("__package__") == jf.__name__


def _called(function: Any) -> tuple[list[Any], list[Any]]:
    """The functions behind something callable, and the objects that it gives them."""
    if isinstance(function, functools.partial):
        inner, given = _called(function.func)
        return inner, [*given, *function.args, *function.keywords.values()]
    if isinstance(function, types.MethodType):
        return [function.__func__], [function.__self__]
    if isinstance(function, types.FunctionType):
        return [function], []
    return [type(function).__call__], [function]


def _captured(functions: list[Any]) -> tuple[list[_Entry], list[Any]]:
    """The global and enclosed names that these functions read, and the objects that they reach so.
    It follows the functions that they enclose, and those of the same module that they name."""
    entries: list[_Entry] = []
    objects: list[Any] = []
    seen = set()
    while functions:
        function = functions.pop()
        if not isinstance(function, types.FunctionType) or function in seen:
            continue
        seen.add(function)
        table = function.__globals__
        names: list[tuple[Any, str]]
        if _is_ours(table):  # as a result of `grad` or `jit` is
            names = [(function, "__wrapped__")]
        else:
            names = [(cell, "cell_contents") for cell in function.__closure__ or ()]
            names += [(table, name) for name in set(_globals_read(function.__code__, table))]
            objects += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        for holder, key in names:
            value = _held(holder, key)
            if holder is not function and not _is_fixed(value):
                entries.append((holder, key, value))
            inner, given = _called(value) if callable(value) else ([], [value])
            objects += given
            for other in inner:
                home = getattr(other, "__globals__", {})
                if holder is not table or home is table or _is_ours(home):
                    functions.append(other)
    return entries, objects


def _contents(objects: list[Any], seen: set[int]) -> tuple[list[_Entry], list[Any]]:
    """What the objects hold, at any depth, and the lists and dicts that might come to hold more."""
    entries: list[_Entry] = []
    tables: list[Any] = []
    while objects:
        holder = objects.pop()
        if id(holder) in seen or not _has_parts(holder):
            continue
        seen.add(id(holder))
        is_container = isinstance(holder, tuple | list | dict)
        parts = (parts_of(holder) if is_container else attributes_of(holder)) or {}
        objects += parts.values()
        if not isinstance(holder, tuple):
            entries += [(holder, key, value) for key, value in parts.items()]
            table = holder if is_container else getattr(holder, "__dict__", None)
            tables += [] if table is None else [table]
    return entries, tables


class Watch:
    """What a function's options, and the names that it captures, held when its trace began."""

    def __init__(self, function: Any, options: list[Any]) -> None:
        functions, given = _called(function)
        seen: set[int] = set()
        self._entries, self._tables = _contents(options + given, seen)
        names, objects = _captured(functions)
        entries, tables = _contents(objects, seen)
        self._captured = names + entries, [(table, len(table)) for table in tables]

    def end_trace(self) -> bool:
        """Overlooks the arrays that the function left in its options, and whatever it changed of
        what it captures, such as a count of its calls. Says whether anything is left to watch."""
        self._entries = [
            (holder, key, value)
            for holder, key, value in self._entries
            if (now := _held(holder, key)) is value or Array not in map(type, items_of(now))
        ]
        entries, tables = self._captured
        del self._captured
        self._entries += [entry for entry in entries if _held(*entry[:2]) is entry[2]]
        self._tables += [table for table, size in tables if len(table) == size]
        self._sizes = [*map(len, self._tables)]
        return bool(self._entries or self._tables)

    def sees_change(self) -> bool:
        for holder, key, value in self._entries:
            if _held(holder, key) is not value:
                return True
        return any(map(operator.ne, map(len, self._tables), self._sizes))
