"""Data types, and the other spellings that `dtype=` takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import numpy as np

DTypeLike: TypeAlias = "DType | np.dtype[Any] | type | str"


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """A data type. It equals its name and NumPy's dtype of that name."""

    name: str
    code: int  # jf_dtype
    kind: str  # "b", "u", "i" or "f", as in NumPy
    itemsize: int
    format: str  # for the struct module

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's counterpart. This attribute lets NumPy's functions take a DType."""
        import numpy as np

        return np.dtype(self.name)

    def __eq__(self, other: object) -> bool:
        try:
            return self is resolve(other)
        except TypeError:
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
complex64 = DType("complex64", 13, "c", 8, "ff")
complex128 = DType("complex128", 14, "c", 16, "dd")

BY_CODE = (bool_, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float32, float64)
BY_CODE += (float16, bfloat16, complex64, complex128)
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
    dtype = _BY_LAYOUT.get((foreign.kind, foreign.itemsize))
    if dtype is None:
        raise TypeError(f"jitfuse has no dtype {foreign}")
    return dtype


def casts_within_kind(source: DType, target: DType) -> bool:
    """NumPy's "same_kind" rule."""
    return "buifc".index(source.kind) <= "buifc".index(target.kind)
