"""A jitted function's plan for one signature: its tracing, and its runs."""

from __future__ import annotations

import copy
import ctypes
import operator
import struct
from collections.abc import Callable
from ctypes import c_bool, c_int, c_uint64, c_void_p
from typing import Any

import jitfuse as jf

from . import _library as c
from . import _loans
from ._array import Array, own, store
from ._exchange import NO_BYTES, address_for, is_numpy_array, kernel_memory
from ._tracing import Trace, TracedFloat, state

_prepare = c.declare("jf_prepare", c_int, c_void_p, c_int, c_void_p)
_call = c.declare("jf_call", c_int, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p)
_writes_input = c.declare("jf_writes_input", c_bool, c_void_p, c_int)
_free_plan = c.declare("jf_free_plan", None, c_void_p)

_ALIAS = 11  # jf_status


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
    return function(value)


def items_of(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(value, found.append)
    return found


def _stand_in(trace: Trace, place: int, leaf: Any) -> Array | TracedFloat:
    if type(leaf) is float:
        return TracedFloat(trace, place)
    dtype = leaf.dtype if type(leaf) is Array else jf.dtype(leaf.dtype)
    array = trace.array(dtype, leaf.shape, operator.itemgetter(place))
    array._from_op = leaf._is_scalar if type(leaf) is Array else not hasattr(leaf, "__setitem__")
    return array


class _Value:
    """In a result's template: one of a run's values, of which the plan's outputs come last."""

    def __init__(self, place: int) -> None:
        self.place = place


class Plan:
    """A function's trace for one signature."""

    def __init__(self, function: Callable[..., Any], arguments: Any, leaves: list[Any]) -> None:
        self._plan = None
        trace = Trace(len(leaves))
        self._plan = trace.plan.value
        state.trace = trace
        try:
            outputs = self._trace(trace, function, arguments, leaves)
            handles = struct.pack(f"{len(outputs)}Q", *[array._handle for array in outputs])
            c.check(_prepare(self._plan, len(outputs), handles))
        except BaseException:
            self._free()  # Now, since the thread records until then.
            raise
        finally:
            state.trace = None
        self._formulas, self._sources = trace.formulas, trace.sources
        self._written = [k for k in range(len(trace.sources)) if _writes_input(self._plan, k)]
        self._forms = [(array.dtype, array.shape) for array in outputs]
        self._from_ops = [array._from_op for array in outputs]
        self._pack = struct.Struct(f"{len(trace.sources)}Q").pack
        self._pack_outputs = struct.Struct(f"{len(outputs)}Q").pack
        self._handles = c_uint64 * len(outputs)
        self._takes_leaves = len(trace.sources) == len(leaves) and not trace.formulas
        self._takes_leaves &= float not in map(type, leaves)

        # The commonest kind takes only arrays with axes, and gives a new one or a tuple of them.
        positional, named = arguments
        self._is_single = type(self._template) is _Value
        results = self._template if type(self._template) is tuple else (self._template,)
        places = [result.place if type(result) is _Value else None for result in results]
        self.is_simple = (
            self._takes_leaves
            and not (named or self._written)
            and len(positional) == len(leaves)
            and all(map(operator.is_, positional, leaves))
            and all(leaf.ndim for leaf in leaves)
            and places == [*range(len(leaves), len(leaves) + len(outputs))]
        )
        self._host_forms: list[tuple[Any, Any, tuple[int, ...]]] = []

    def _free(self, free: Callable[[int | None], None] = _free_plan) -> None:
        plan, self._plan = self._plan, None
        free(plan)

    __del__ = _free

    def _trace(
        self, trace: Trace, function: Callable[..., Any], arguments: Any, leaves: list[Any]
    ) -> list[Array]:
        """Runs the function on stand-ins. Makes the result's template, and gives the outputs."""
        stand_ins = [_stand_in(trace, place, leaf) for place, leaf in enumerate(leaves)]
        unused = iter(stand_ins)

        def substitute(item: Any) -> Any:
            is_leaf = type(item) in (Array, float) or is_numpy_array(item)
            return next(unused) if is_leaf else item

        positional, named = traced = mapped(arguments, substitute)
        before = items_of(traced)
        result = function(*positional, **named)
        after = items_of(traced)
        if len(before) != len(after) or any(map(operator.is_not, before, after)):
            raise TypeError(
                "jit: the function changes a list or dict that it is given, which cannot be "
                "replayed. Write into the arrays, or return new ones"
            )
        if any(host.tobytes() != held for host, held in trace.captured):
            raise TypeError("jit: the function writes to a NumPy array after jitfuse has read it")

        places = {id(item): place for place, item in enumerate(stand_ins)}
        outputs: list[Array] = []

        def template(item: Any) -> Any:
            if type(item) is TracedFloat:
                return _Value(item.place_in(trace))
            if type(item) is Array and id(item) not in places:
                places[id(item)] = len(leaves) + len(trace.formulas) + len(outputs)
                outputs.append(item)
            return _Value(places[id(item)]) if type(item) is Array else item

        self._template = mapped(result, template)
        self._first_output = len(leaves) + len(trace.formulas)
        self._result_places = [places[id(item)] for item in items_of(result) if type(item) is Array]
        return outputs

    def _gather(self, inputs: list[Any]) -> tuple[bytes, bytes]:
        """The handles and the addresses. `inputs` is left holding what they refer to."""
        handles, addresses = [0] * len(inputs), [0] * len(inputs)
        for k, given in enumerate(inputs):
            if type(given) is Array:
                handles[k] = given._handle
            elif not hasattr(given, "dtype"):
                addresses[k] = ctypes.addressof(given)
            else:
                inputs[k], addresses[k] = kernel_memory(given)
        return self._pack(*handles), self._pack(*addresses)

    def _targets(self, out: Any, values: list[Any]) -> tuple[list[Any], list[int]]:
        """What `out` holds, and an address for each output that can go straight there."""
        targets = items_of(out) if isinstance(out, tuple | list | dict) else [out]
        if len(targets) != len(self._result_places):
            raise ValueError(
                f"jit: out has {len(targets)} arrays, but the result has {len(self._result_places)}"
            )
        addresses = [0] * len(self._forms)
        for target, place in zip(targets, self._result_places, strict=True):
            k = place - self._first_output
            if k < 0:
                address_for("jit", target, jf.dtype(values[place].dtype), values[place].shape)
            else:
                address = address_for("jit", target, *self._forms[k])
                addresses[k] = address if self._result_places.count(place) == 1 else 0
        # An argument that is also a result must still be there to copy.
        returns_argument = min(self._result_places, default=0) < self._first_output
        return targets, [0] * len(addresses) if returns_argument else addresses

    def run_simply(self, positional: tuple[Any, ...], out: Any) -> Any:
        """Tries a simple plan with no look at the signature, which the library checks. Gives
        NotImplemented, with nothing changed, wherever that does not do."""
        if len(positional) != len(self._sources):
            return NotImplemented
        if out is not None:
            return self._run_on_hosts(positional, out)
        handles = []
        for array in positional:
            if type(array) is not Array:
                return NotImplemented
            handles.append(array._handle)
        results = self._handles()
        if _call(self._plan, self._pack(*handles), None, results, None):
            return NotImplemented
        if _loans.outstanding:
            _loans.collect()
        if self._is_single:
            return own(results[0], self._from_ops[0])
        return (*map(own, results, self._from_ops),)

    def _run_on_hosts(self, positional: tuple[Any, ...], out: Any) -> Any:
        hosts = (*positional, *out) if type(out) is tuple else (*positional, out)
        if len(hosts) != len(self._host_forms):
            return NotImplemented
        addresses = []
        for host, (kind, dtype, shape) in zip(hosts, self._host_forms, strict=True):
            if not (host.__class__ is kind and host.dtype is dtype and host.shape == shape):
                return NotImplemented
            if not host.flags.carray:
                return NotImplemented
            addresses.append(ctypes.addressof(NO_BYTES.from_buffer(host)))
        inputs = self._pack(*addresses[: len(positional)])
        outputs = self._pack_outputs(*addresses[len(positional) :])
        c.check(_call(self._plan, None, inputs, None, outputs))
        return out

    def run(self, values: list[Any], out: Any) -> Any:
        """`values` starts as the leaves. Gives NotImplemented if the inputs overlap."""
        targets, destinations = (None, None) if out is None else self._targets(out, values)
        for formula in self._formulas:
            values.append(formula(values))
        inputs = values[:] if self._takes_leaves else [get(values) for get in self._sources]
        hosts = self._own_written(inputs) if self._written else ()
        if hosts is None:
            return NotImplemented
        results = self._handles()
        packed = destinations and self._pack_outputs(*destinations)
        status = _call(self._plan, *self._gather(inputs), results, packed or None)
        if status == _ALIAS:
            return NotImplemented
        c.check(status)
        if self.is_simple and targets and not any(results) and Array not in map(type, values):
            used = values + targets
            if all(host.dtype.isnative for host in used):
                self._host_forms = [(type(host), host.dtype, host.shape) for host in used]
        values += map(_result, results, self._from_ops)
        for host, array in hosts:
            jf.eval(array, out=host)
        if _loans.outstanding:
            _loans.collect()
        if targets is not None:
            if any(results) or not results:
                copy_out([values[place] for place in self._result_places], targets)
            return out
        if type(self._template) is _Value:
            return values[self._template.place]
        return mapped(self._template, lambda v: values[v.place] if type(v) is _Value else v)

    def _own_written(self, inputs: list[Any]) -> list[tuple[Any, Array]] | None:
        """Puts copies in place of the NumPy arrays that the plan writes. None if one is shared."""
        pairs = []
        for k in self._written:
            host = inputs[k]
            if type(host) is not Array:
                import numpy as np

                others = [other for other in inputs[:k] + inputs[k + 1 :] if is_numpy_array(other)]
                if any(np.may_share_memory(host, other) for other in others):
                    return None
                address_for("jit", host, jf.dtype(host.dtype), host.shape)
                inputs[k] = jf.asarray(host)
                pairs.append((host, inputs[k]))
        return pairs


def _result(handle: int, from_op: bool) -> Array | None:
    return own(handle, from_op) if handle else None


def copy_out(results: list[Any], targets: list[Any]) -> None:
    """A result is None if it is there already. A target may be another of the results."""
    copies = [None if result is None else jf.array(result) for result in results]
    jf.eval(*[array for array in copies if array is not None])
    for array, target in zip(copies, targets, strict=True):
        if array is not None and type(target) is Array:
            jf.eval(store("jit", array, target))
        elif array is not None:
            jf.eval(array, out=target)
