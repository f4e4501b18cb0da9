"""The named tuples that functions give.

These annotations are not postponed, since NamedTuple would compile each, and slow the import.
"""

from typing import NamedTuple

from ._array import Array
from ._dtypes import DType


class FloatLimits(NamedTuple):
    """What `finfo` gives."""

    dtype: DType
    bits: int
    nmant: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    smallest_subnormal: float
    tiny: float
    precision: int
    resolution: float


class IntegerLimits(NamedTuple):
    """What `iinfo` gives."""

    dtype: DType
    bits: int
    max: int
    min: int


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array
