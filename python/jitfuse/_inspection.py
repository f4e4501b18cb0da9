"""Questions about dtypes, and about the namespace itself."""

from __future__ import annotations

import ctypes
import math
import struct
from typing import Any

from . import _devices, _dtypes
from . import _library as c
from ._array import Array, as_operand, is_python_number
from ._creation import asarray, zeros
from ._dtypes import DType, DTypeLike, resolve
from ._records import FloatLimits, IntegerLimits

__all__ = [
    "__array_namespace_info__",
    "can_cast",
    "complexfloating",
    "dtype",
    "finfo",
    "floating",
    "generic",
    "iinfo",
    "inexact",
    "integer",
    "isdtype",
    "isscalar",
    "issubdtype",
    "number",
    "promote_types",
    "result_type",
    "signedinteger",
    "unsignedinteger",
]

_can_cast = c.declare("jf_can_cast", ctypes.c_bool, ctypes.c_int, ctypes.c_int)
_result_type = c.declare(
    "jf_result_type", ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p
)

# The standard's names for kinds, and the values of DType.kind in each.
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}

# A float's explicit bits of mantissa.
_MANTISSAS = {_dtypes.float16: 10, _dtypes.bfloat16: 7, _dtypes.float32: 23, _dtypes.float64: 52}
_PARTS = {_dtypes.complex64: _dtypes.float32, _dtypes.complex128: _dtypes.float64}


class _Family:
    """One of NumPy's abstract scalar types, for issubdtype and isinstance."""

    def __init__(self, name: str, kinds: str) -> None:
        self._name, self._kinds = name, kinds

    def __instancecheck__(self, value: object) -> bool:
        found = _dtypes.scalar_dtype(value)
        return found is not None and found.kind in self._kinds

    def __repr__(self) -> str:
        return f"jitfuse.{self._name}"


generic = _Family("generic", "biufc")
number = _Family("number", "iufc")
integer = _Family("integer", "iu")
signedinteger = _Family("signedinteger", "i")
unsignedinteger = _Family("unsignedinteger", "u")
inexact = _Family("inexact", "fc")
floating = _Family("floating", "f")
complexfloating = _Family("complexfloating", "c")


def _dtype_of(value: Any) -> DType:
    """The dtype that `value` has or names."""
    has_one = not isinstance(value, DType | type) and hasattr(value, "dtype")
    return resolve(value.dtype if has_one else value)


def dtype(spelling: DTypeLike, /) -> DType:
    """The dtype for a name, a Python type or one of NumPy's dtypes."""
    return resolve(spelling)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype of a sum of such arrays, dtypes and Python numbers."""
    operands = [
        as_operand(value) if is_python_number(value) else zeros((), _dtype_of(value))
        for value in arrays_and_dtypes
    ]
    handles = struct.pack(f"{len(operands)}Q", *[operand._handle for operand in operands])
    code = ctypes.c_int()
    c.check(_result_type(len(operands), handles, ctypes.byref(code)))
    return _dtypes.BY_CODE[code.value]


def promote_types(a: DTypeLike, b: DTypeLike, /) -> DType:
    """The common type of two dtypes."""
    return result_type(resolve(a), resolve(b))


def can_cast(from_: DTypeLike | Array, to: DTypeLike, /) -> bool:
    """Whether `to` is the common type of the two."""
    return bool(_can_cast(_dtype_of(from_)._code, resolve(to)._code))


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> bool:
    """Whether `dtype` is a given dtype, is of a kind such as "integral", or is any of a tuple."""
    found = resolve(dtype)
    if isinstance(kind, tuple):
        return True in [isdtype(found, each) for each in kind]
    if not isinstance(kind, str):
        return found is resolve(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: there is no kind {kind!r}, only {', '.join(_KINDS)}")
    return found.kind in _KINDS[kind]


def issubdtype(a: DTypeLike | _Family, b: DTypeLike | _Family, /) -> bool:
    """Whether `a` is the dtype `b`, or belongs to a family such as `floating` or `integer`."""
    if not isinstance(b, _Family):
        return not isinstance(a, _Family) and resolve(a) is resolve(b)
    return set(a._kinds if isinstance(a, _Family) else resolve(a).kind) <= set(b._kinds)


def isscalar(value: object, /) -> bool:
    """Whether `value` is a number, a string, or a result that NumPy would give as a scalar."""
    plain = isinstance(value, int | float | complex | str | bytes)
    return plain or _dtypes.scalar_dtype(value) is not None


def finfo(type: DTypeLike | Array, /) -> FloatLimits:
    """The limits of a float dtype, or of a complex one's parts, as Python's numbers."""
    given = _dtype_of(type)
    real = _PARTS.get(given, given)
    if real not in _MANTISSAS:
        raise ValueError(f"finfo: {given} is not a float or complex dtype")
    bits, mantissa = 8 * real.itemsize, _MANTISSAS[real]
    bias, eps = 2 ** (bits - mantissa - 2) - 1, 2.0**-mantissa
    largest, tiny = math.ldexp(2 - eps, bias), math.ldexp(1, 1 - bias)
    digits = int(-math.log10(eps))
    return FloatLimits(
        real, bits, mantissa, eps, largest, -largest, tiny, tiny * eps, tiny, digits, 10.0**-digits
    )


def iinfo(type: DTypeLike | Array, /) -> IntegerLimits:
    """The limits of an integer dtype."""
    given = _dtype_of(type)
    if given.kind not in "iu":
        raise ValueError(f"iinfo: {given} is not an integer dtype")
    bits = 8 * given.itemsize
    lowest = -(2 ** (bits - 1)) if given.kind == "i" else 0
    return IntegerLimits(given, bits, lowest + 2**bits - 1, lowest)


def _can_hold(dtype: DType) -> bool:
    try:
        asarray([], dtype)
    except TypeError:
        return False
    return True


class NamespaceInfo:
    """What `__array_namespace_info__` gives."""

    def capabilities(self) -> dict[str, int]:
        """The standard's optional features."""
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": c.MAX_DIMS,
        }

    def default_device(self) -> str:
        """Where new arrays live."""
        return _devices.current()

    def devices(self) -> tuple[str, ...]:
        """The devices that arrays can live on."""
        return _devices.available()

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        """The dtypes that functions choose when they are given none."""
        zeros((), device=device)  # Refuses an unknown device.
        return {
            "real floating": _dtypes.float64,
            "complex floating": _dtypes.complex128,
            "integral": _dtypes.int64,
            "indexing": _dtypes.int64,
        }

    def dtypes(
        self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's dtypes by name, and so without float16 and bfloat16."""
        held = [each for each in _dtypes.BY_CODE if _devices.on(device, _can_hold, each)]
        return {
            each.name: each
            for each in held
            if each not in (_dtypes.float16, _dtypes.bfloat16)
            and (kind is None or isdtype(each, kind))
        }


def __array_namespace_info__() -> NamespaceInfo:  # noqa: N807
    """The devices, dtypes and capabilities of the namespace."""
    return NamespaceInfo()
