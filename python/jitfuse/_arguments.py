"""Single integers and lists of arrays, as C takes them."""

from __future__ import annotations

import operator
import struct
from collections.abc import Iterable, Sequence
from typing import SupportsFloat, SupportsIndex, cast

from ._array import Array
from ._exchange import holds_taped
from ._library import INT64_MAX, AxisError

INT_MAX = 2**31 - 1


def integer(name: str, value: SupportsIndex, limit: int = INT64_MAX) -> int:
    """`value`, checked, since ctypes would wrap one that does not fit."""
    number = operator.index(value)
    if abs(number) > limit:
        raise ValueError(f"{name}: {number} is out of range")
    return number


def check_constant(name: str, value: object) -> None:
    """An argument that C takes as a number has no gradient."""
    if holds_taped(value):
        raise TypeError(
            f"{name}: an argument that is a plain number has no gradient. Use stop_gradient if it "
            "is meant as a constant"
        )


def real(name: str, value: SupportsFloat) -> float:
    check_constant(name, value)
    return float(value)


def diagonal_number(k: SupportsIndex) -> int:
    """A diagonal that fits an int64. Any beyond that lies outside every matrix too."""
    return max(-INT64_MAX, min(operator.index(k), INT64_MAX))


def axis_number(name: str, axis: SupportsIndex) -> int:
    """An axis that fits an int. C checks it against the array."""
    number = operator.index(axis)
    if abs(number) > INT_MAX:
        raise AxisError(f"{name}: axis {number} is out of range")
    return number


def axis_within(name: str, axis: SupportsIndex, ndim: int) -> int:
    """An axis counted from the front."""
    number = operator.index(axis)
    if not -ndim <= number < ndim:
        raise AxisError(f"{name}: axis {number} is out of range for {ndim} axes")
    return number % ndim


def integers(values: SupportsIndex | Iterable[SupportsIndex]) -> list[int]:
    """One integer or several, as a list."""
    try:
        return [operator.index(cast(SupportsIndex, values))]
    except TypeError:
        if not isinstance(values, Iterable):
            raise
        return [operator.index(value) for value in values]


def handle_list(arrays: Sequence[Array]) -> tuple[int, bytes]:
    """The count and the list of handles, which are valid while `arrays` lives."""
    return len(arrays), struct.pack(f"{len(arrays)}Q", *[array._handle for array in arrays])
