"""Data types, and the other spellings that `dtype=` takes."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, TypeAlias

import jitfuse as jf

if TYPE_CHECKING:
    import numpy as np

    from ._array import Array, Operand

DTypeLike: TypeAlias = "DType | np.dtype[Any] | type | str"


class DType:
    """A data type. It equals its name and NumPy's dtype, and is called as NumPy's scalar type."""

    __module__ = "jitfuse"
    __slots__ = ("_code", "_format", "itemsize", "kind", "name")

    def __init__(self, name: str, code: int, kind: str, itemsize: int, format: str) -> None:
        self.name: Final = name
        self._code: Final = code  # jf_dtype
        self.kind: Final = kind  # "b", "u", "i", "f" or "c", as in NumPy
        self.itemsize: Final = itemsize
        self._format: Final = format  # for the struct module; of each part of a complex number

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's counterpart. This attribute lets NumPy's functions take a DType."""
        import numpy as np

        return np.dtype(self.name)

    @property
    def type(self) -> DType:
        """The dtype itself, which is also its scalar type."""
        return self

    def __call__(self, value: Operand | str = 0, /) -> Array:
        if isinstance(value, str):
            value = {"b": bool, "f": float, "c": complex}.get(self.kind, int)(value)
        result = jf.asarray(value, self, copy=True)
        result._from_op = True
        return result

    def __instancecheck__(self, value: object) -> bool:
        return self == scalar_dtype(value)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, DType):
            return self is other
        try:
            return self is resolve(other)
        except (TypeError, ValueError, SyntaxError):  # NumPy parses a string in several ways.
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Callable[[str], DType], tuple[str]]:
        return resolve, (self.name,)

    def __repr__(self) -> str:
        return f"jitfuse.{self.name}"

    def __str__(self) -> str:
        return self.name


bool_ = DType("bool", 0, "b", 1, "?")
int8 = DType("int8", 1, "i", 1, "b")
int16 = DType("int16", 2, "i", 2, "h")
int32 = DType("int32", 3, "i", 4, "i")
int64 = DType("int64", 4, "i", 8, "q")
uint8 = DType("uint8", 5, "u", 1, "B")
uint16 = DType("uint16", 6, "u", 2, "H")
uint32 = DType("uint32", 7, "u", 4, "I")
uint64 = DType("uint64", 8, "u", 8, "Q")
float32 = DType("float32", 9, "f", 4, "f")
float64 = DType("float64", 10, "f", 8, "d")
float16 = DType("float16", 11, "f", 2, "e")
bfloat16 = DType("bfloat16", 12, "f", 2, "H")
complex64 = DType("complex64", 13, "c", 8, "f")
complex128 = DType("complex128", 14, "c", 16, "d")

BY_CODE: tuple[DType, ...] = (bool_, int8, int16, int32, int64, uint8, uint16, uint32, uint64)
BY_CODE += (float32, float64, float16, bfloat16, complex64, complex128)
_BY_LAYOUT = {(dtype.kind, dtype.itemsize): dtype for dtype in BY_CODE if dtype is not bfloat16}
_BY_SPELLING: dict[object, DType] = {bool: bool_, int: int64, float: float64, complex: complex128}
_BY_SPELLING.update((dtype.name, dtype) for dtype in BY_CODE)


def resolve(spelling: Any) -> DType:
    """The DType for anything that names one, whatever its byte order."""
    if isinstance(spelling, DType):
        return spelling
    if isinstance(spelling, str | type) and spelling in _BY_SPELLING:
        return _BY_SPELLING[spelling]

    import numpy as np

    if not isinstance(spelling, str | type | np.dtype):
        raise TypeError(f"expected a dtype, not {type(spelling).__name__}")
    foreign = np.dtype(spelling)
    # By name for the bfloat16 that other packages add to NumPy.
    dtype = _BY_LAYOUT.get((foreign.kind, foreign.itemsize)) or _BY_SPELLING.get(foreign.name)
    if dtype is None:
        raise TypeError(f"jitfuse has no dtype {foreign}")
    return dtype


def scalar_dtype(value: Any) -> DType | None:
    """The dtype of one of NumPy's scalars, or of a result that stands for one."""
    if isinstance(value, jf.Array):
        return value.dtype if value._is_scalar else None
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic):
        return _BY_SPELLING.get(value.dtype.name)
    return None


def casts_within_kind(source: DType, target: DType) -> bool:
    """NumPy's "same_kind" rule."""
    return "buifc".index(source.kind) <= "buifc".index(target.kind)
