"""`export`: a function is traced as `jit` traces it, and its plan is written as source."""

from __future__ import annotations

import ctypes
import math
import os
import re
import struct
from collections.abc import Callable, Iterator
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from typing import TYPE_CHECKING, Any

import jitfuse as jf

from . import _library as c
from ._array import Array
from ._devices import encoded, first_among
from ._files import _check, _declare_with_errno, _path_of
from ._nests import is_array, mapped, outline_of, parts_of
from ._plan import (
    _FOREIGN_GENERATORS,
    _free_plan,
    _is_leaf,
    _left_arrays,
    _prepare,
    _record,
    _stand_in,
)
from ._tracing import WRITTEN_AFTER_READING, Key, Source, Trace, TracedFloat, _key_input, state

if TYPE_CHECKING:
    from numpy.typing import NDArray


class _Input(ctypes.Structure):
    """jf_export_input."""

    _fields_ = (("name", c_char_p), ("value", c_char_p), ("formula", c_char_p))


class _Options(ctypes.Structure):
    """jf_export_options."""

    _fields_ = (
        ("size", c_size_t),
        ("device", c_char_p),
        ("inputs", POINTER(_Input)),
        ("result_names", POINTER(c_char_p)),
    )


_export = _declare_with_errno("jf_export", c_int, c_void_p, c_char_p, c_char_p, POINTER(_Options))

# As Python has them, with its signs of zero.
_CROSSES = "fmod({0}, {1}) != 0 && ({0} < 0) != ({1} < 0)"
_REMAINDER = "copysign(fmod({0}, {1}) + (" + _CROSSES + " ? {1} : 0), {1})"
_QUOTIENT = "copysign(round(({0} - fmod({0}, {1})) / {1}) - (" + _CROSSES + "), {0} / {1})"


def _operator(pattern: str, reflected: bool = False) -> Callable[..., _Formula]:
    def method(*operands: Any) -> _Formula:
        return _Formula(pattern.format(*map(_in_c, operands[:: -1 if reflected else 1])))

    return method


def _operators(pattern: str) -> tuple[Callable[..., _Formula], Callable[..., _Formula]]:
    return _operator(pattern), _operator(pattern, True)


class _Formula:
    """Takes a float's place in the arithmetic that `jit` would redo, and spells that in C."""

    def __init__(self, text: str) -> None:
        self.text = text

    __add__, __radd__ = _operators("{} + {}")
    __sub__, __rsub__ = _operators("{} - {}")
    __mul__, __rmul__ = _operators("{} * {}")
    __truediv__, __rtruediv__ = _operators("{} / {}")
    __pow__, __rpow__ = _operators("pow({}, {})")
    __mod__, __rmod__ = _operators(_REMAINDER)
    __floordiv__, __rfloordiv__ = _operators(_QUOTIENT)
    __neg__, __pos__, __abs__ = _operator("-{}"), _operator("{}"), _operator("fabs({})")


def _in_c(operand: _Formula | float) -> str:
    if isinstance(operand, _Formula):
        return operand.text
    number = float(operand)
    text = repr(number) if math.isfinite(number) else repr(number).upper().replace("F", "FINITY")
    return f"({text})" if text[0] == "-" else text


class _Export(Trace):
    """Notes what each input of the plan is to be in C. Arguments come first, in their order."""

    def __init__(self, plan: int | None, names: list[str]) -> None:
        super().__init__(plan, len(names))
        self.names = names
        self.inputs: dict[int, _Input] = {}
        self._values: dict[int, _Formula] = {}
        self._keys: dict[int, tuple[Any, _Input]] = {}
        self._first_keys: dict[int, Key] = {}

    def take(self, place: int, leaf: Any, device: str | None) -> Any:
        position = len(self.sources)
        described = self.inputs[position] = _Input(self.names[place].encode())
        if type(leaf) is not jf.random.Generator:
            self._values[place] = _Formula(f"${position}")
            return _stand_in(self, place, leaf, device)
        # Its first key is made now, so that the parameter stands where the argument does.
        generator = jf.random.Generator()
        self._first_keys[id(generator)] = self.key_from(lambda _: None)
        self._keys[id(generator)] = generator, described
        return generator

    def key_from(self, draw: Source) -> Key:
        stand_in = Key(id(self), c.UINT64_MAX - len(self.sources))
        c.check(_key_input(self.plan, stand_in))
        self.sources.append(draw)
        return stand_in

    def key(self, draw: Callable[[], Key]) -> Key:
        generator = draw.__self__  # type: ignore[attr-defined]
        if id(generator) in self._first_keys:
            return self._first_keys.pop(id(generator))
        start = struct.pack("QQ", generator._seed, generator._draws)
        captured = _Input(f"captured generator {len(self._keys)}".encode(), start)
        _, described = self._keys.setdefault(id(generator), (generator, captured))
        self.inputs[len(self.sources)] = described
        return self.key_from(lambda _: None)

    def derive(self, formula: Source) -> int:
        made = formula(self._values)  # type: ignore[arg-type]
        if not isinstance(made, _Formula):
            raise TypeError("export: seed a jf.random.Generator, not the module's own generator")
        place, position = super().derive(formula), len(self.sources)
        self.real(place)
        self.inputs[position] = _Input(f"real{position}".encode(), None, made.text.encode())
        self._values[place] = _Formula(f"${position}")
        return place

    def capture(self, host: NDArray[Any]) -> int:
        if id(host) not in self.captured:
            native = host.astype(host.dtype.newbyteorder("="), copy=False)
            self.inputs[len(self.sources)] = _Input(None, native.tobytes())
        return super().capture(host)


def _labelled(label: str, value: Any) -> Iterator[tuple[str, Any]]:
    """What is not a container, in the order of `mapped`, each with a name from its path."""
    parts = parts_of(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        parts = dict(zip(value._fields, value, strict=True))
    if parts is None:
        yield re.sub(r"\W", "_", label, flags=re.ASCII), value
    for key, item in (parts or {}).items():
        yield from _labelled(f"{label}{'' if type(key) is int else '_'}{key}", item)


def _distinct(labels: list[str]) -> list[str]:
    """Generators of one name would be one parameter."""
    taken: dict[str, None] = {}
    for label in labels:
        while label in taken:
            label += "_"
        taken[label] = None
    return [*taken]


def _argument_names(function: Callable[..., Any], count: int) -> list[str]:
    import inspect

    try:
        bound = inspect.signature(function).bind_partial(*range(count)).arguments
    except (TypeError, ValueError):
        bound = {"input": tuple(range(count))}
    return [name for label, places in bound.items() for name, _ in _labelled(label, places)]


def _results(result: Any) -> list[tuple[str, Array]]:
    results = []
    for label, item in _labelled("result", result):
        if type(item) is TracedFloat or isinstance(item, int | float | complex) or is_array(item):
            results.append((label, jf.asarray(item)))
        elif item is not None:
            raise TypeError(f"export: a result is an array or a number, not {type(item).__name__}")
    return results


def _trace(plan: int | None, function: Callable[..., Any], examples: Any) -> _Options:
    names = _argument_names(function, len(examples))
    items = [item for pair in zip(names, examples, strict=True) for item in _labelled(*pair)]
    if any(type(item).__module__ in _FOREIGN_GENERATORS for _, item in items):
        raise TypeError("export: only the draws of a jf.random.Generator can be made anew")
    labels, leaves = [[pair[k] for pair in items if _is_leaf(pair[1])] for k in (0, 1)]
    state.trace = trace = _Export(plan, _distinct(labels))
    device = first_among(leaves)
    stand_ins = iter([trace.take(place, leaf, device) for place, leaf in enumerate(leaves)])
    traced = mapped(examples, lambda item: next(stand_ins) if _is_leaf(item) else item)
    before = outline_of(traced)
    results = _results(function(*traced))
    if outline_of(traced) != before:
        raise TypeError(
            "export: the function changes a list or dict that it is given, or a dataclass. Write "
            "into the arrays, or return new ones"
        )
    if any(host.tobytes() != held for host, held, _ in trace.captured.values()):
        raise TypeError(WRITTEN_AFTER_READING)
    handles = struct.pack(f"{len(results)}Q", *[array._handle for _, array in results])
    c.check(_prepare(plan, len(results), handles))
    inputs = [trace.inputs[k] for k in range(len(trace.sources))]
    return _Options(
        ctypes.sizeof(_Options),
        None,
        (_Input * len(inputs))(*inputs),
        (c_char_p * len(results))(*[label.encode() for label, _ in results]),
    )


def _blamed_file(directory: str, name: str) -> str:
    """The one that the latest error names, or else their directory."""
    message = os.fsdecode(c.jf_last_error())
    paths = [f"{directory}/{name}.{suffix}" for suffix in ("h", "c", "cu")]
    return next((path for path in paths if f"'{path}'" in message), directory)


def export(
    function: Callable[..., Any],
    /,
    *examples: Any,
    name: str,
    directory: str | os.PathLike[str],
    device: str = "cpu",
) -> None:
    """Writes `name`.h and `name`.c (.cu for "cuda"), which do what `function` does, standalone."""
    if not callable(function):
        raise TypeError(f"export takes a function, not {type(function).__name__}")
    if not isinstance(name, str):
        raise TypeError(f"export: the name is a str, not {type(name).__name__}")
    if state.trace is not None:
        raise TypeError("export: cannot be called by a function that is being traced")
    path, spelled = (
        _path_of("export", directory),
        name.replace("\0", r"\0").encode(errors="replace"),
    )
    # What a function makes and keeps, it may use the next time in place of making it.
    for is_second_look in (False, True):
        plan = c_void_p()
        try:
            c.check(_record(ctypes.byref(plan)))
            try:
                options = _trace(plan.value, function, examples)
            finally:
                state.trace = None
            if is_second_look or not _left_arrays(plan):
                options.device = encoded(device)
                if status := _export(plan, spelled, os.fsencode(path), options):
                    _check(status, _blamed_file(path, name))
                return
        finally:
            _free_plan(plan)
