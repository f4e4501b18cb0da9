"""`jit`: a function is traced once for each signature, and is then one call into the library."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jitfuse as jf

from . import _devices, _loans
from . import _library as c
from ._array import Array, own
from ._exchange import is_numpy_array, numpy_form
from ._nests import fields_of, is_array, items_of
from ._plan import REPLAY, Plan, call, copy_out, targets_in
from ._tracing import state

_MOST_SIGNATURES = 256
_MISFITS = (0, 1, REPLAY)  # with JF_OK and JF_ERROR_VALUE, the statuses of a run that has not begun


def _signature(value: Any, leaves: list[Any]) -> Any:
    """What a plan depends on. The arrays, floats and generators, which it does not, go to
    `leaves`."""
    kind = type(value)
    if kind is Array:
        leaves.append(value)
        return value.dtype._code, value.shape or value._from_op
    if kind is float or kind is jf.random.Generator:
        leaves.append(value)
        return kind
    if isinstance(value, tuple | list):
        return kind, *[_signature(item, leaves) for item in value]
    if is_numpy_array(value):
        leaves.append(value)
        return numpy_form(value)
    parts = value if isinstance(value, dict) else fields_of(value)
    if parts is not None:
        return kind, *[(type(key), key, _signature(item, leaves)) for key, item in parts.items()]
    return kind, repr(value) if kind is complex else value  # Zeros of either sign are equal.


def _devices_of(leaves: list[Any]) -> tuple[str, ...]:
    """Where new arrays go, and where each leaf is or would go."""
    default = _devices.current()
    first = _devices.first_among(leaves) or default
    return default, *[leaf.device if type(leaf) is Array else first for leaf in leaves]


def _run_plainly(function: Callable[..., Any], positional: Any, named: Any, out: Any) -> Any:
    result = function(*positional, **named)
    arrays = [*filter(is_array, items_of(result))]
    jf.eval(*[array for array in arrays if type(array) is Array])
    if out is None:
        return result
    copy_out(arrays, targets_in(out, result, len(arrays)))
    return out


def jit(function: Callable[..., Any], /) -> Callable[..., Any]:
    """`function`, traced once for each signature and then run by one call. It takes `out=` too."""
    if not callable(function):
        raise TypeError(f"jit takes a function, not {type(function).__name__}")
    plans: dict[Hashable, Plan] = {}
    latest: Plan | None = None

    @functools.wraps(function)
    def jitted(*positional: Any, out: Any = None, **named: Any) -> Any:
        nonlocal latest
        if state.trace is not None:
            return _run_plainly(function, positional, named, out)
        # A simple plan is tried with no look at the signature, which the library checks.
        plan = latest
        if plan is not None and not named and not (plan.watch and plan.watch.sees_change()):
            targets = plan.new_arrays if out is None else out if type(out) is tuple else (out,)
            handles = call(plan.pointer, plan.host_type, positional, targets)
            if type(handles) is tuple:
                if _loans.outstanding:
                    _loans.collect()
                if out is not None:
                    return out
                if plan.is_single:
                    return own(handles[0], plan.from_ops[0])
                return (*map(own, handles, plan.from_ops),)
            if handles not in _MISFITS:
                c.check(handles)
        leaves: list[Any] = []
        signature = (*[_signature(value, leaves) for value in positional],)
        if named:
            signature = (signature, _signature(named, leaves), None)
        if _devices.in_use:
            signature = (signature, _devices_of(leaves), None, None)
        try:
            plan = plans.get(signature)
        except TypeError as error:
            raise TypeError(
                f"jit: an argument that is not an array or a float must be hashable: {error}"
            ) from None
        if plan is None or plan.left_state or (plan.watch and plan.watch.sees_change()):
            is_second_look = plan is not None and plan.left_state
            plan = Plan(function, (positional, named), leaves)
            plan.left_state &= not is_second_look
            plans[signature] = plan
            for oldest in list(plans)[:-_MOST_SIGNATURES]:
                plans.pop(oldest, None)
        latest = plan if plan.is_simple and not plan.left_state else None
        result = plan.run(leaves, out)
        _loans.collect()
        if result is NotImplemented:
            return _run_plainly(function, positional, named, out)
        return result

    return jitted
