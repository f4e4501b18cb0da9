"""Gives the elementwise functions NumPy's methods: `outer`, `reduce`, `accumulate` and `at`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jitfuse as jf

from . import _dtypes
from ._array import Array, Operand, apply, as_array
from ._devices import following
from ._elementwise import __all__ as _elementwise_names
from ._library import Integers

_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "all",
    "logical_or": "any",
}
_SCANS = {"add": "cumsum", "multiply": "cumprod"}
_COMBINERS = {
    "add": "add",
    "subtract": "add",
    "multiply": "multiply",
    "maximum": "maximum",
    "minimum": "minimum",
}

# Where `at` touches this small a share, sorting the places beats a total for every element.
_SPARSENESS = 32


def _outer(name: str, a: Operand, b: Operand, /) -> Array:
    first, second = as_array(a), as_array(b)
    return apply(name, jf.reshape(first, first.shape + (1,) * second.ndim), second)


def _along(name: str, x: Operand, /, axis: Integers | None = 0, **options: Any) -> Array:
    function: Callable[..., Array] = getattr(jf, name)
    return function(x, axis, **options)


def _at(name: str, x: Array, key: Any, values: Operand, /) -> None:
    """The values for each element are combined first, so a repeated index writes the same again."""
    if not isinstance(x, Array):
        raise TypeError(f"{name}.at: can write only into an Array, not {type(x).__name__}")
    picked = x[key]
    dtype = apply(name, picked, values).dtype
    if not _dtypes.casts_within_kind(dtype, x.dtype):
        raise TypeError(f"{name}.at: cannot write a result of {dtype} into {x.dtype}")
    places = jf.arange(x.size).reshape(x.shape)[key].ravel()
    terms = jf.full(picked.shape, values, dtype).ravel()
    count = x.size
    if places.size * _SPARSENESS < count:
        places, count = jf.searchsorted(jf.sort(places), places), places.size

    def combined(part: Array) -> Array:
        totals = jf.reindex_reduce(part, _COMBINERS[name], count, ["@e0(i0)"], extras=places)
        return totals[places].reshape(picked.shape)

    if dtype.kind == "c" and _COMBINERS[name] == "add":
        change = jf.empty_like(picked, dtype)
        change.real, change.imag = combined(terms.real), combined(terms.imag)
    else:
        change = combined(terms)
    x[key] = apply(name, picked, change)


def attach() -> None:
    outer, at = following(_outer), following(_at)
    for name in _elementwise_names:
        function = getattr(jf, name)
        if function.__code__.co_posonlyargcount == 2:
            function.outer = partial(outer, name)
        if name in _REDUCTIONS:
            function.reduce = partial(_along, _REDUCTIONS[name])
        if name in _SCANS:
            function.accumulate = partial(_along, _SCANS[name])
        if name in _COMBINERS:
            function.at = partial(at, name)
