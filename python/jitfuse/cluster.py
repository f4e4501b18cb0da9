"""Collectives among the processes that `mpirun` starts. They take arrays, or nests of them."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import c_char_p, c_int, c_uint64, c_void_p
from typing import Any, SupportsIndex

from . import _library as c
from ._arguments import INT_MAX, axis_number, handle_list, integer
from ._array import as_array, own
from ._nests import items_of, mapped

__all__ = ["all_gather", "all_reduce", "broadcast", "rank", "rank_count", "reduce_scatter"]

_ERROR_CLUSTER = 14

_rank = c.declare("jf_rank", c_int)
_rank_count = c.declare("jf_rank_count", c_int)
_all_reduce = c.declare("jf_all_reduce_together", c_int, c_int, c_void_p, c_char_p, c_void_p)
_broadcast = c.declare("jf_broadcast", c_uint64, c_uint64, c_int)
_all_gather = c.declare("jf_all_gather", c_uint64, c_uint64, c_int)
_reduce_scatter = c.declare("jf_reduce_scatter", c_uint64, c_uint64, c_char_p, c_int)


def _checked(number: int) -> int:
    if number < 0:
        c.check(_ERROR_CLUSTER)
    return number


def _encoded(name: str, reduction: str) -> bytes:
    if not isinstance(reduction, str):
        raise TypeError(f"{name}: the reduction must be a str, not {type(reduction).__name__}")
    return reduction.encode("unicode_escape")


def _each(x: Any, collective: Callable[..., int], *arguments: Any) -> Any:
    def applied(item: Any) -> Any:
        if item is None:
            return None
        array = as_array(item)
        return own(collective(array._handle, *arguments))

    return mapped(x, applied)


def rank() -> int:
    """This process's number, from 0."""
    return _checked(_rank())


def rank_count() -> int:
    """How many processes there are: 1, unless `mpirun` started them."""
    return _checked(_rank_count())


def all_reduce(x: Any, /, reduction: str = "sum") -> Any:
    """The "sum", "mean", "prod", "min" or "max" over the ranks. Small arrays travel together."""
    arrays = [as_array(item) for item in items_of(x) if item is not None]
    handles = (c_uint64 * len(arrays))()
    c.check(_all_reduce(*handle_list(arrays), _encoded("all_reduce", reduction), handles))
    results = iter([*map(own, handles)])
    return mapped(x, lambda item: None if item is None else next(results))


def broadcast(x: Any, /, root: SupportsIndex = 0) -> Any:
    """The value that `x` has on the rank `root`."""
    return _each(x, _broadcast, integer("broadcast", root, INT_MAX))


def all_gather(x: Any, /, axis: SupportsIndex = 0) -> Any:
    """Every rank's `x`, joined along an axis in the order of the ranks."""
    return _each(x, _all_gather, axis_number("all_gather", axis))


def reduce_scatter(x: Any, /, reduction: str = "sum", axis: SupportsIndex = 0) -> Any:
    """This rank's equal part, along an axis, of what `all_reduce` would give."""
    name = "reduce_scatter"
    return _each(x, _reduce_scatter, _encoded(name, reduction), axis_number(name, axis))


def __dir__() -> list[str]:
    return __all__
