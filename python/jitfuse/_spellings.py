"""NumPy's names for what the standard calls otherwise, and its other forms of the same calls."""

from __future__ import annotations

import contextlib
import math
import operator
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import jitfuse as jf

from ._array import Array, Operand, apply, as_array, deliver
from ._dtypes import DTypeLike, bool_
from ._dtypes import complex64 as csingle
from ._dtypes import complex128 as cdouble
from ._dtypes import float16 as half
from ._dtypes import float32 as single
from ._dtypes import float64 as double
from ._dtypes import int32 as intc
from ._dtypes import int64 as int_
from ._dtypes import int64 as intp
from ._dtypes import uint64 as uint
from ._elementwise import abs as absolute
from ._elementwise import acos as arccos
from ._elementwise import acosh as arccosh
from ._elementwise import asin as arcsin
from ._elementwise import asinh as arcsinh
from ._elementwise import atan as arctan
from ._elementwise import atan2 as arctan2
from ._elementwise import atanh as arctanh
from ._elementwise import bitwise_invert as bitwise_not
from ._elementwise import bitwise_invert as invert
from ._elementwise import bitwise_left_shift as left_shift
from ._elementwise import bitwise_right_shift as right_shift
from ._elementwise import conj as conjugate
from ._elementwise import divide as true_divide
from ._elementwise import pow as power
from ._elementwise import remainder as mod
from ._library import Integers

__all__ = [
    "absolute",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "around",
    "bitwise_not",
    "bool_",
    "cdouble",
    "conjugate",
    "csingle",
    "divmod",
    "double",
    "errstate",
    "fabs",
    "half",
    "int_",
    "intc",
    "intp",
    "invert",
    "left_shift",
    "mod",
    "ndarray",
    "power",
    "right_shift",
    "rint",
    "round",
    "set_printoptions",
    "seterr",
    "single",
    "true_divide",
    "uint",
    "where",
]

if TYPE_CHECKING:
    ndarray = Array
else:

    class _ArrayType(type):
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, Array)

        def __subclasscheck__(cls, other: type) -> bool:
            return other is cls or issubclass(other, Array)

    # Not Array itself, whose repr would then read as a call that takes values for a shape.
    class ndarray(metaclass=_ArrayType):  # noqa: N801
        """`ndarray(shape, dtype)` is `empty`, and to `isinstance` every array is one."""

        __module__ = "jitfuse"

        def __new__(cls, shape: Integers, dtype: DTypeLike | None = None) -> Array:
            return jf.empty(shape, dtype)


@overload
def where(condition: Operand, /) -> tuple[Array, ...]: ...
@overload
def where(condition: Operand, a: Operand, b: Operand, /) -> Array: ...
def where(
    condition: Operand, a: Operand | None = None, b: Operand | None = None, /
) -> Array | tuple[Array, ...]:
    """`a` where `condition` is nonzero, else `b`. With the condition alone, it is `nonzero`."""
    if a is None and b is None:
        return jf.nonzero(condition)
    if a is None or b is None:
        raise ValueError("where: give both of the values to choose from, or neither")
    return apply("where", condition, a, b)


def _round_to(x: Array, decimals: int) -> Array:
    if x.dtype.kind == "c":
        parts = jf.empty_like(x)
        parts.real, parts.imag = _round_to(x.real, decimals), _round_to(x.imag, decimals)
        return +parts
    scale = 10.0 ** abs(decimals) if abs(decimals) <= 308 else math.inf
    if decimals < 0:
        return (apply("round", x / scale) * scale).astype(x.dtype, copy=False)
    return apply("round", x * scale) / scale if x.dtype.kind == "f" else apply("round", x)


def round(x: Operand, /, decimals: SupportsIndex = 0, out: Array | None = None) -> Array:
    """The nearest number with that many decimals. A tie goes to the even one."""
    places = operator.index(decimals)
    result = _round_to(as_array(x), places) if places else apply("round", x)
    return result if out is None else deliver("round", result, out, True)


around = round


def rint(x: Operand, /, out: Array | None = None) -> Array:
    """The nearest whole number, as a float. A tie goes to the even one."""
    array = as_array(x)
    return round(array if array.dtype.kind in "fc" else apply("copysign", array, array), 0, out)


def fabs(x: Operand, /, out: Array | None = None) -> Array:
    """The absolute value of a real number, as a float."""
    result = apply("copysign", as_array(x), False)
    return result if out is None else deliver("fabs", result, out, True)


def divmod(a: Operand, b: Operand, /) -> tuple[Array, Array]:
    """`a // b` and `a % b`."""
    return apply("floor_divide", a, b), apply("remainder", a, b)


def _ignore(name: str, actions: dict[str, str | None]) -> dict[str, str]:
    ignored = dict.fromkeys(("divide", "over", "under", "invalid"), "ignore")
    for error, action in actions.items():
        if error != "all" and error not in ignored:
            raise TypeError(f"{name}: there is no floating-point error {error!r}")
        if action not in (None, "ignore"):
            raise ValueError(f"{name}: floating-point errors are ignored, and cannot {action}")
    return ignored


def errstate(**actions: str | None) -> contextlib.AbstractContextManager[None]:
    """Accepts NumPy's request to ignore floating-point errors, which jitfuse never reports."""
    _ignore("errstate", actions)
    return contextlib.nullcontext()


def seterr(**actions: str | None) -> dict[str, str]:
    """As `errstate`, but it gives the settings, which are all "ignore"."""
    return _ignore("seterr", actions)


def set_printoptions(*arguments: Any, **options: Any) -> None:
    """Sets NumPy's print options, which arrays are shown with."""
    import numpy as np

    np.set_printoptions(*arguments, **options)
