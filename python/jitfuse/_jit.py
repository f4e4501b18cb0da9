"""`jit`: a function is traced once for each signature, and is then one call into the library."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jitfuse as jf

from ._array import Array
from ._exchange import is_numpy_array, numpy_form
from ._plan import Plan, copy_out, items_of
from ._tracing import state

_MOST_SIGNATURES = 256


def _signature(value: Any, leaves: list[Any]) -> Any:
    """What a plan depends on. The arrays and floats, which it does not, go to `leaves`."""
    kind = type(value)
    if kind is Array:
        leaves.append(value)
        return value.dtype.code, value.shape or value._from_op
    if kind is float:
        leaves.append(value)
        return float
    if isinstance(value, tuple | list):
        return kind, *[_signature(item, leaves) for item in value]
    if isinstance(value, dict):
        return kind, *[(key, _signature(item, leaves)) for key, item in value.items()]
    if is_numpy_array(value):
        leaves.append(value)
        return numpy_form(value)
    return kind, value


def _run_plainly(function: Callable[..., Any], positional: Any, named: Any, out: Any) -> Any:
    result = function(*positional, **named)
    arrays = [item for item in items_of(result) if type(item) is Array or is_numpy_array(item)]
    jf.eval(*[array for array in arrays if type(array) is Array])
    if out is None:
        return result
    copy_out(arrays, items_of(out))
    return out


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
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
        if latest is not None and not named:
            result = latest.run_simply(positional, out)
            if result is not NotImplemented:
                return result
        leaves: list[Any] = []
        signature = (*[_signature(value, leaves) for value in positional],)
        if named:
            signature = (signature, _signature(named, leaves), None)
        try:
            plan = plans.get(signature)
        except TypeError as error:
            raise TypeError(
                f"jit: an argument that is not an array or a float must be hashable: {error}"
            ) from None
        if plan is None:
            plan = plans[signature] = Plan(function, (positional, named), leaves)
            for oldest in list(plans)[:-_MOST_SIGNATURES]:
                plans.pop(oldest, None)
        latest = plan if plan.is_simple else None
        result = plan.run(leaves, out)
        if result is NotImplemented:
            return _run_plainly(function, positional, named, out)
        return result

    return jitted
