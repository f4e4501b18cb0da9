"""Gradients of functions."""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Callable, Sequence
from ctypes import c_int, c_uint64, c_void_p
from typing import Any

from . import _library as c
from ._array import Array, as_array, own
from ._devices import first_among, in_use, on
from ._nests import items_of, mapped
from ._templates import expanding

__all__ = ["grad", "stop_gradient", "value_and_grad"]

_watch = c.declare("jf_watch", c_uint64, c_uint64)
_unwatch = c.declare("jf_unwatch", c_int, c_uint64)
_grad = c.declare("jf_grad", c_int, c_uint64, c_int, c_void_p, c_void_p)
_stop_gradient = c.declare("jf_stop_gradient", c_uint64, c_uint64)


def stop_gradient(x: Any) -> Any:
    """A copy of an array, or of each in nested containers, that gradients take for a constant."""

    def stopped(item: Any) -> Any:
        if not isinstance(item, Array):
            return item
        return own(_stop_gradient(item._handle), item._from_op)

    return mapped(x, stopped)


def _gradients(result: Any, watched: list[Array]) -> list[Array]:
    if not isinstance(result, Array | float):
        raise TypeError(f"grad: the function must give a float scalar, not {type(result).__name__}")
    y, count = as_array(result), len(watched)
    if y.ndim:
        raise TypeError(f"grad: the function must give a scalar, not shape {y.shape}")
    found = (c_uint64 * count)()
    handles = struct.pack(f"{count}Q", *[x._handle for x in watched])
    expanding(lambda: c.check(_grad(y._handle, count, handles, found)))
    return [own(handle, x._from_op) for handle, x in zip(found, watched, strict=True)]


def value_and_grad(
    function: Callable[..., Any], /, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives `function`'s value and its gradient, as `grad` describes it."""
    if not callable(function):
        raise TypeError(f"grad takes a function, not {type(function).__name__}")
    several = isinstance(argnums, Sequence)
    numbers = [*map(operator.index, argnums if isinstance(argnums, Sequence) else [argnums])]

    @functools.wraps(function)
    def differentiated(*positional: Any, **named: Any) -> tuple[Any, Any]:
        count = len(positional)
        if any(not -count <= number < count for number in numbers):
            raise TypeError(f"grad: argnums is {argnums}, with {count} positional arguments")
        watched: list[Array] = []
        device = first_among(items_of((positional, named))) if in_use else None

        def watch(item: Any) -> Array | None:
            if item is None:
                return None
            array = item if type(item) is Array else on(device, as_array, item)
            watched.append(own(_watch(array._handle), array is not item or array._from_op))
            return watched[-1]

        try:
            chosen = {k: mapped(positional[k], watch) for k in {n % count: 0 for n in numbers}}
            # The function gets containers of its own, which it may change.
            given = [
                mapped(chosen[k], _same) if k in chosen else positional[k] for k in range(count)
            ]
            value = function(*given, **named)
            if has_aux and not (isinstance(value, tuple | list) and len(value) == 2):
                raise TypeError("grad: with has_aux, the function must give a pair")
            found = _gradients(value[0] if has_aux else value, watched)
        finally:
            for array in watched:
                _unwatch(array._handle)
        by_identity = dict(zip(map(id, watched), found, strict=True))
        trees = [mapped(chosen[n % count], lambda x: by_identity.get(id(x))) for n in numbers]
        return value, tuple(trees) if several else trees[0]

    return differentiated


def _same(item: Any) -> Any:
    return item


def grad(
    function: Callable[..., Any], /, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives `function`'s gradient by some arguments, nested as they are."""
    both = value_and_grad(function, argnums, has_aux)

    @functools.wraps(function)
    def differentiated(*positional: Any, **named: Any) -> Any:
        value, gradient = both(*positional, **named)
        return (gradient, value[1]) if has_aux else gradient

    return differentiated
