"""The Array class, which owns one handle, and the application of elementwise functions.

A handle is valid only while its Array lives, so an Array stays in a variable during a C call.
"""

from __future__ import annotations

import ctypes
import math
import operator
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _dtypes, _exchange, _loans
from . import _library as c
from ._dtypes import DType
from ._library import FIRST_HANDLE, INT64_MAX, INT64_MIN, UINT64_MAX, check
from ._subscripts import Key, has_ellipsis, items_of, subscript_list

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike, NDArray

Operand: TypeAlias = (
    "Array | bool | int | float | complex | NDArray[Any] | np.generic | Sequence[Any]"
)
_Operator: TypeAlias = "Callable[[Array, Operand], Array]"

_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_FLOAT_FUNCTIONS = {"divide", "atan2", "copysign"}

# The ufuncs that NumPy's operators call, and our names for them.
_OPERATOR_UFUNCS = {
    **{name: name for name in ("add", "subtract", "multiply", "divide", "floor_divide")},
    **{name: name for name in ("remainder", "bitwise_and", "bitwise_or", "bitwise_xor")},
    **{name: name for name in _COMPARISONS},
    "power": "pow",
    "left_shift": "bitwise_left_shift",
    "right_shift": "bitwise_right_shift",
}


def own(handle: int, from_op: bool = False) -> Array:
    """Takes ownership of a handle, or raises if it is an error value."""
    if handle < FIRST_HANDLE:
        check(c.jf_check(handle))
    array = object.__new__(Array)
    array._handle = handle
    array._from_op = from_op
    return array


def is_python_number(value: object) -> bool:
    """np.float64 is a subclass of float, but has a dtype of its own."""
    return isinstance(value, int | float | complex) and not hasattr(value, "dtype")


def _is_operand(value: object) -> bool:
    known = isinstance(value, Array | int | float | complex | list | tuple)
    return known or hasattr(type(value), "__array_interface__")


def _is_huge(value: object) -> bool:
    return isinstance(value, int) and not INT64_MIN <= value <= UINT64_MAX


def _weak(value: complex) -> Array:
    if isinstance(value, bool):
        return own(c.jf_bool(value))
    if isinstance(value, float):
        return own(c.jf_real(value))
    if not isinstance(value, int):
        return own(c.jf_complex(value.real, value.imag))
    if _is_huge(value):
        raise OverflowError(f"a Python integer of {value.bit_length()} bits fits no integer dtype")
    return own(c.jf_int(value) if value <= INT64_MAX else c.jf_uint(value))


def as_operand(value: Any, target: DType | None = None) -> Array:
    """`value` as C takes it. `target` is the dtype that it is about to be cast to, if known.

    A Python number becomes a weak scalar, which must not reach the caller.
    """
    if isinstance(value, Array):
        return value
    if not is_python_number(value):
        return own(_exchange.copy_in(value, target))
    if target is not None and _is_huge(value):
        value = {"f": float, "b": bool}.get(target.kind, int)(value)
    return _weak(value)


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """`value` with a dtype of its own. `dtype` guides the reading of Python's numbers."""
    operand = as_operand(value, dtype)
    if not is_python_number(value):
        return operand
    if dtype is None and isinstance(value, int) and value > INT64_MAX:
        dtype = _dtypes.uint64
    return own(c.jf_full(operand._handle, (dtype or operand.dtype).code, 0, None))


def viewable(value: Operand) -> Array:
    """What a view of `value` looks at. A scalar never changes, so its views look at a copy."""
    array = as_array(value)
    return own(c.jf_copy(array._handle)) if array._is_scalar else array


def _without_huge_integers(name: str, operands: Sequence[Any]) -> list[Any]:
    """C has no integer beyond 64 bits, so a float stands in wherever the result is the same."""
    if name.startswith("logical"):
        return [True if _is_huge(value) else value for value in operands]
    values = operands[1:] if name == "where" else operands
    others = [as_operand(value) for value in values if not _is_huge(value)]
    if name in _FLOAT_FUNCTIONS or any(other.dtype.kind == "f" for other in others):
        return [float(value) if _is_huge(value) else value for value in operands]
    if name in _COMPARISONS and others:
        return [(math.inf if v > 0 else -math.inf) if _is_huge(v) else v for v in operands]
    return list(operands)


def apply(name: str, *operands: Operand) -> Array:
    """Calls the elementwise function jf_`name`."""
    function = c.elementwise(name, len(operands))
    if len(operands) == 1 and type(operands[0]) is Array:
        return own(function(operands[0]._handle), True)
    values = _without_huge_integers(name, operands) if any(map(_is_huge, operands)) else operands
    arrays = [as_operand(value) for value in values]
    return own(function(*[array._handle for array in arrays]), True)


def _operator(name: str, reflected: bool = False) -> _Operator:
    """An operator's method: `apply`, with short cuts for the common operands."""
    function = c.elementwise(name, 2)

    def method(self: Array, other: Any) -> Any:
        kind = type(other)
        if kind is Array and not reflected:
            return own(function(self._handle, other._handle), True)
        if kind is float:
            scalar = c.jf_real(other)
        elif kind is int and INT64_MIN <= other <= INT64_MAX:
            scalar = c.jf_int(other)
        elif _is_operand(other):
            return apply(name, other, self) if reflected else apply(name, self, other)
        else:
            return NotImplemented
        try:
            result = function(scalar, self._handle) if reflected else function(self._handle, scalar)
            return own(result, True)
        finally:
            c.jf_release(scalar)

    return method


def _in_place(name: str) -> _Operator:
    compute = _operator(name)

    def method(self: Array, other: Operand) -> Array:
        result = compute(self, other)
        if result is NotImplemented or self._is_scalar:
            return result
        if not _dtypes.casts_within_kind(result.dtype, self.dtype):
            raise TypeError(f"{name}: cannot write a result of {result.dtype} into {self.dtype}")
        if result.shape != self.shape:
            raise ValueError(
                f"{name}: cannot write a result of shape {result.shape} into shape {self.shape}"
            )
        check(c.jf_assign(self._handle, result._handle))
        return self

    return method


def _operators(name: str) -> tuple[_Operator, _Operator, _Operator]:
    return _operator(name), _operator(name, reflected=True), _in_place(name)


def _unpickle(data: bytes, dtype: DType, shape: tuple[int, ...], from_op: bool) -> Array:
    if len(data) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"{len(data)} bytes are not an array of {dtype} with shape {shape}")
    return own(c.jf_asarray(data, dtype.code, *c.shape_list(shape)), from_op)


class Array:
    """A lazy array. It is computed when its values are read, or by `eval`."""

    __module__ = "jitfuse"
    __slots__ = ("__weakref__", "_from_op", "_handle")

    _handle: int
    _from_op: bool  # With no axes, such an array is what NumPy would give as a scalar.

    def __new__(cls, *arguments: object) -> Array:  # noqa: PYI034
        raise TypeError("use jitfuse.asarray to make an array")

    # The defaults outlive the module's globals when the interpreter ends.
    def __del__(
        self,
        release: Callable[[int], int] = c.jf_release,
        loans: object = _loans.outstanding,
        collect: Callable[[], None] = _loans.collect,
        is_finalizing: Callable[[], bool] = sys.is_finalizing,
    ) -> None:
        release(self._handle)
        if loans and not is_finalizing():
            collect()

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis."""
        extents = (ctypes.c_int64 * self.ndim)()
        check(c.jf_shape(self._handle, extents))
        return tuple(extents)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._inspect(c.jf_ndim)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._inspect(c.jf_size)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        code = ctypes.c_int()
        check(c.jf_dtype_of(self._handle, ctypes.byref(code)))
        return _dtypes.BY_CODE[code.value]

    @property
    def device(self) -> str:
        """Where the array lives."""
        return "cpu"

    @property
    def T(self) -> Array:  # noqa: N802
        """A view with the axes reversed."""
        return own(c.jf_permute_dims(self._handle, *c.axis_list(None)), self._from_op)

    @property
    def mT(self) -> Array:  # noqa: N802
        """A view with the last two axes swapped."""
        ndim = self.ndim
        if ndim < 2:
            raise ValueError(f"matrix_transpose: shape {self.shape} has fewer than two axes")
        axes = (*range(ndim - 2), ndim - 1, ndim - 2)
        return own(c.jf_permute_dims(self._handle, *c.axis_list(axes)))

    @property
    def _is_scalar(self) -> bool:
        return self._from_op and self.ndim == 0

    def _inspect(self, function: Callable[[int], int]) -> int:
        answer = function(self._handle)
        if answer < 0:
            check(c.jf_check(self._handle))
        return answer

    # ---- Operators ----

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]

    def __neg__(self) -> Array:
        return apply("negative", self)

    def __pos__(self) -> Array:
        return apply("positive", self)

    def __abs__(self) -> Array:
        return apply("abs", self)

    def __invert__(self) -> Array:
        return apply("bitwise_invert", self)

    def __divmod__(self, other: Operand) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: Operand) -> tuple[Array, Array]:
        return apply("floor_divide", other, self), apply("remainder", other, self)

    # ---- Indexing ----

    def __getitem__(self, key: Key) -> Array:
        items, source = items_of(key), viewable(self)
        return own(c.jf_index(source._handle, *subscript_list(items)), not has_ellipsis(items))

    def __setitem__(self, key: Key, value: Operand) -> None:
        if self._is_scalar:
            raise TypeError("a scalar result cannot be written to; asarray makes an array of it")
        # Without an ellipsis, a full index gives a copy of the element.
        items = items_of(key)
        target = self[items if has_ellipsis(items) else (*items, ...)]
        source = as_operand(value, self.dtype)
        check(c.jf_assign(target._handle, source._handle))

    def __len__(self) -> int:
        shape = self.shape
        if not shape:
            raise TypeError("an array with no axes has no length")
        return shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Operand) -> bool:
        matches = apply("equal", self, value)
        return bool(own(c.reduction("any")(matches._handle, *c.axis_list(None), False)))

    # ---- Reading values ----

    def _bytes(self) -> bytes:
        memory = ctypes.create_string_buffer(self.size * self.dtype.itemsize)
        check(c.jf_read(self._handle, memory, len(memory)))
        _loans.collect()
        return memory.raw

    def _number(self) -> Any:
        if self.ndim:
            raise TypeError(f"only an array with no axes is a number, not shape {self.shape}")
        return struct.unpack(self.dtype.format, self._bytes())[0]

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"the truth of shape {self.shape} is ambiguous; use any or all")
        return bool(struct.unpack(self.dtype.format, self._bytes())[0])

    def __int__(self) -> int:
        return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __index__(self) -> int:
        if self.dtype.kind not in "iu":
            raise TypeError(f"only an integer array is an index, not {self.dtype}")
        return operator.index(self._number())

    def __format__(self, specification: str) -> str:
        return format(self._number(), specification) if specification else str(self)

    def __str__(self) -> str:
        return str(self.__array__())

    def __repr__(self) -> str:
        import numpy as np

        values = np.array2string(self.__array__(), separator=", ", prefix="Array(")
        shape = f", shape={self.shape}" if self.size == 0 else ""
        return f"Array({values}{shape}, dtype={self.dtype})"

    # ---- Copies, which must never share the handle ----

    def __copy__(self) -> Array:
        return own(c.jf_copy(self._handle), self._from_op)

    def __deepcopy__(self, memo: object) -> Array:
        return self.__copy__()

    def __reduce__(self) -> tuple[Callable[..., Array], tuple[object, ...]]:
        return _unpickle, (self._bytes(), self.dtype, self.shape, self._from_op)

    # ---- Other libraries ----

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, "2021.12", "2022.12", "2023.12", "2024.12"):
            raise ValueError(f"jitfuse does not know array API version {api_version!r}")
        return sys.modules["jitfuse"]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        import numpy as np

        shape = self.shape
        data, strides = ctypes.c_void_p(), (ctypes.c_int64 * len(shape))()
        snapshot = own(c.jf_snapshot(self._handle, ctypes.byref(data), strides))
        _loans.collect()
        view = _exchange.view(snapshot, data.value, self.dtype, shape, strides[:])
        return np.asarray(view, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """`numpy_array + x` arrives here, and stays lazy. NumPy's other calls get snapshots."""
        name = _OPERATOR_UFUNCS.get(ufunc.__name__)
        if name and method == "__call__" and not options and not isinstance(inputs[0], Array):
            return apply(name, *inputs)
        written = inputs[:1] if method == "at" else options.get("out", ())
        if any(isinstance(value, Array) for value in written):
            return NotImplemented

        def host(value: object) -> object:
            return value.__array__() if isinstance(value, Array) else value

        options = {key: host(value) for key, value in options.items()}
        return getattr(ufunc, method)(*map(host, inputs), **options)
