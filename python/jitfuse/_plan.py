"""A jitted function's plan for one signature: its tracing, and its runs."""

from __future__ import annotations

import ctypes
import functools
import gc
import operator
import struct
import sys
import weakref
from collections.abc import Callable
from ctypes import c_bool, c_int, c_uint64, c_void_p, py_object
from typing import Any

import jitfuse as jf

from . import _library as c
from ._array import Array, own, store
from ._devices import current, first_among, on
from ._exchange import check_target, is_numpy_array, kernel_memory
from ._nests import Value, in_order_of, is_array, items_of, mapped, outline_of
from ._tracing import WRITTEN_AFTER_READING, Trace, TracedFloat, state
from ._watch import Watch

_record = c.declare("jf_record", c_int, c_void_p)
_prepare = c.declare("jf_prepare", c_int, c_void_p, c_int, c_void_p)
_writes_input = c.declare("jf_writes_input", c_bool, c_void_p, c_int)
_free_plan = c.declare("jf_free_plan", None, c_void_p)

# See plans.c.
_NEW = object()
_can_replay = c.declare("jf_python_can_replay", c_bool, c_void_p, c_void_p)
_predates = c.declare("jf_python_predates", c_bool, c_void_p, c_uint64)
_left_arrays = c.declare("jf_python_left_arrays", c_bool, c_void_p)
call = ctypes.PYFUNCTYPE(py_object, py_object)(("jf_python_make_call", c.library))(
    (Array, "_handle", _NEW)
)

REPLAY = 11  # jf_status
_FOREIGN_GENERATORS = {"random", "numpy.random._generator", "numpy.random.mtrand"}


def _is_leaf(value: Any) -> bool:
    return type(value) in (float, jf.random.Generator) or is_array(value)


def _stand_in(trace: Trace, place: int, leaf: Any, device: str | None) -> Any:
    """`device` is for a NumPy array."""
    if type(leaf) is float:
        trace.real(place)
        return TracedFloat(trace, place)
    if type(leaf) is jf.random.Generator:
        generator = jf.random.Generator(0)
        vars(generator)["_key"] = lambda: trace.key_from(lambda values: values[place]._key())
        return generator
    dtype = leaf.dtype if type(leaf) is Array else jf.dtype(leaf.dtype)
    device = leaf.device if type(leaf) is Array else device
    array = on(device, trace.array, dtype, leaf.shape, operator.itemgetter(place))
    array._from_op = leaf._is_scalar if type(leaf) is Array else not hasattr(leaf, "__setitem__")
    return array


def _evaluated(array: Array, _: list[Any]) -> Array:
    jf.eval(array)
    return array


class Plan:
    """A function's trace for one signature."""

    pointer: int | None = None

    def __init__(self, function: Callable[..., Any], arguments: Any, leaves: list[Any]) -> None:
        options = [item for item in items_of(arguments) if not _is_leaf(item)]
        if any(type(option).__module__ in _FOREIGN_GENERATORS for option in options):
            raise TypeError("jit: only the draws of a jf.random.Generator can be made anew")
        watch = Watch(function, options)
        made = c_void_p()
        try:
            c.check(_record(ctypes.byref(made)))
            self.pointer = made.value
            trace = self._trace(function, arguments, leaves)
        except BaseException:
            self.pointer = None
            _free_plan(made)  # Now, since the thread records until then.
            raise
        finally:
            state.trace = None
        self.watch = watch if watch.end_trace() else None

        # What a function makes and keeps, it may use the next time in place of making it.
        self.left_state = trace() is not None or _left_arrays(self.pointer)

        self._written = [k for k in range(len(self._sources)) if _writes_input(self.pointer, k)]
        self.host_type = getattr(sys.modules.get("numpy"), "ndarray", None)
        self.new_arrays = (_NEW,) * len(self._forms)

        # The commonest kind takes floats and arrays with axes, and gives an array or a tuple.
        positional, named = arguments
        self.is_single = type(self._template) is Value
        results = self._template if type(self._template) is tuple else (self._template,)
        places = [result.place if type(result) is Value else None for result in results]
        self.is_simple = (
            not (named or self._formulas or self._written)
            and len(positional) == len(leaves) == len(self._sources)
            and all(map(operator.is_, positional, leaves))
            and all(type(leaf) is float or getattr(leaf, "ndim", 0) for leaf in leaves)
            # Otherwise a NumPy array in an Array's place would go to the wrong device.
            and all(leaf.device == current() for leaf in leaves if type(leaf) is Array)
            and places == [*range(len(leaves), len(leaves) + len(self._forms))]
        )

    def __del__(self, free: Callable[[int | None], None] = _free_plan) -> None:
        free(self.pointer)

    def _trace(
        self, function: Callable[..., Any], arguments: Any, leaves: list[Any]
    ) -> weakref.ref[Trace]:
        """Runs the function on stand-ins, and prepares the plan."""
        state.trace = trace = Trace(self.pointer, len(leaves))
        device = first_among(leaves)
        stand_ins = [_stand_in(trace, place, leaf, device) for place, leaf in enumerate(leaves)]
        unused = iter(stand_ins)
        positional, named = traced = mapped(
            arguments, lambda item: next(unused) if _is_leaf(item) else item
        )
        before = outline_of(traced)
        result = function(*positional, **named)
        if outline_of(traced) != before:
            raise TypeError(
                "jit: the function changes a list or dict that it is given, or a dataclass, which "
                "cannot be replayed. Write into the arrays, or return new ones"
            )
        if any(host.tobytes() != held for host, held, _ in trace.captured.values()):
            raise TypeError(WRITTEN_AFTER_READING)
        outputs = self._make_template(trace, stand_ins, result)
        handles = struct.pack(f"{len(outputs)}Q", *[array._handle for array in outputs])
        c.check(_prepare(self.pointer, len(outputs), handles))
        self._formulas, self._sources = trace.formulas, trace.sources
        self._hosts = [host for host, _, _ in trace.captured.values()]
        self._forms = [(array.dtype, array.shape) for array in outputs]
        self.from_ops = [array._from_op for array in outputs]
        return weakref.ref(trace)

    def _is_traced(self, item: Any) -> bool:
        if type(item) is Array:
            return not _predates(self.pointer, item._handle)
        return type(item) is TracedFloat

    def _make_template(self, trace: Trace, stand_ins: list[Any], result: Any) -> list[Array]:
        """Notes where each item of the result is to come from, and gives the plan's outputs."""
        places = {id(item): place for place, item in enumerate(stand_ins)}
        outputs: dict[int, Array] = {}
        items = items_of(result)
        for item in items:
            if id(item) in places:
                continue
            if type(item) is TracedFloat:
                places[id(item)] = item.place_in(trace)
            elif self._is_traced(item):
                outputs[id(item)] = item
            elif type(item) is Array:
                places[id(item)] = trace.derive(functools.partial(_evaluated, item))
            elif any(map(self._is_traced, items_of(gc.get_referents(item)))):
                raise TypeError(
                    f"jit: cannot return arrays inside a {type(item).__name__}. Use a tuple, a "
                    "list, a dict or a dataclass"
                )
        self._first_output = len(stand_ins) + len(trace.formulas)
        places |= {key: self._first_output + k for k, key in enumerate(outputs)}
        values = {key: Value(place) for key, place in places.items()}
        self._template = mapped(result, lambda item: values.get(id(item), item))
        self._result_places = [places[id(item)] for item in items if type(item) is Array]
        return [*outputs.values()]

    def _direct_targets(self, targets: list[Any], values: list[Any]) -> tuple[Any, ...]:
        """Checks the targets. Gives, for each output, one that a kernel can write, or _NEW."""
        direct: list[Any] = [*self.new_arrays]
        for target, place in zip(targets, self._result_places, strict=True):
            k = place - self._first_output
            if k >= 0:
                fits = check_target("jit", target, *self._forms[k])
                direct[k] = target if fits and self._result_places.count(place) == 1 else _NEW
            elif place < len(values):
                check_target("jit", target, jf.dtype(values[place].dtype), values[place].shape)
        # These are copied after the run, and an earlier write to a target must not disturb that.
        is_followed = self._written or min(self._result_places, default=0) < self._first_output
        return self.new_arrays if is_followed else (*direct,)

    def _can_replay(self, leaves: list[Any]) -> bool:
        """Not if an input is watched, or is written and shares memory with another."""
        inputs = [leaf for leaf in leaves if type(leaf) is not jf.random.Generator]
        handles = [leaf._handle if type(leaf) is Array else 0 for leaf in inputs]
        handles += [0] * (len(self._sources) - len(inputs))
        if not _can_replay(self.pointer, struct.pack(f"{len(handles)}Q", *handles)):
            return False
        for k in self._written:
            if type(inputs[k]) is not Array:
                import numpy as np

                others = filter(is_numpy_array, inputs[:k] + inputs[k + 1 :] + self._hosts)
                if any(np.may_share_memory(inputs[k], other) for other in others):
                    return False
                check_target("jit", inputs[k], jf.dtype(inputs[k].dtype), inputs[k].shape)
        return True

    def run(self, values: list[Any], out: Any) -> Any:
        """`values` starts as the leaves. Gives NotImplemented if the plain function must run."""
        direct: tuple[Any, ...] = self.new_arrays
        if out is not None:
            targets = targets_in(out, self._template, len(self._result_places))
            direct = self._direct_targets(targets, values)
        # A formula may draw random numbers, so it must not run in vain.
        if (self._formulas or self._written) and not self._can_replay(values):
            return NotImplemented
        for formula in self._formulas:
            values.append(formula(values))
        inputs = given = (*[get(values) for get in self._sources],)
        handles = call(self.pointer, self.host_type, given, direct)
        if handles == 0:
            import numpy as np

            self.host_type = np.ndarray
            given = (*[kernel_memory(x) if is_numpy_array(x) else x for x in inputs],)
            direct = (*[x if x is _NEW else np.asarray(x) for x in direct],)
            handles = call(self.pointer, self.host_type, given, direct)
        if handles == REPLAY:
            return NotImplemented
        if type(handles) is not tuple:
            c.check(handles)
            raise TypeError("jit: arithmetic on a float argument gave a complex number")
        values += map(_result, handles, self.from_ops)
        for k in self._written:
            if given[k] is not inputs[k]:
                inputs[k][...] = given[k]
        if out is not None:
            if any(handles) or not handles:
                copy_out([values[place] for place in self._result_places], targets)
            return out
        if self.is_single:
            return values[self._template.place]
        return mapped(self._template, lambda v: values[v.place] if type(v) is Value else v)


def _result(handle: int, from_op: bool) -> Array | None:
    return own(handle, from_op) if handle else None


def targets_in(out: Any, result: Any, count: int) -> list[Any]:
    targets = in_order_of(result, out)
    if len(targets) != count:
        raise ValueError(f"jit: out has {len(targets)} arrays, but the result has {count}")
    return targets


def copy_out(results: list[Any], targets: list[Any]) -> None:
    """A result is None if it is there already. A target may be another of the results."""
    pairs = [(jf.array(x), to) for x, to in zip(results, targets, strict=True) if x is not None]
    for array, target in pairs:
        check_target("jit", target, array.dtype, array.shape)
    jf.eval(*[array for array, _ in pairs])
    for array, target in pairs:
        if type(target) is Array:
            jf.eval(store("jit", array, target))
        else:
            jf.eval(array, out=target)
