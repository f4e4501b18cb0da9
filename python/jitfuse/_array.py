"""The Array class, which owns one handle, and the application of elementwise functions.

A handle is valid only while its Array lives, so an Array stays in a variable during a C call.
"""

from __future__ import annotations

import ctypes
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import jitfuse as jf

from . import _devices, _dtypes, _exchange, _loans, _methods, _values
from . import _library as c
from ._devices import first_among, in_use, on
from ._dtypes import DType
from ._library import FIRST_HANDLE, INT64_MAX, INT64_MIN, UINT64_MAX, check
from ._tracing import TracedFloat

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

Operand: TypeAlias = (
    "Array | bool | int | float | complex | NDArray[Any] | np.generic | Sequence[Any]"
)
_Operator: TypeAlias = "Callable[[Array, Operand], Array]"

_NUMBERS = (int, float, complex)
_LISTS = (list, tuple)
_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_FLOAT_FUNCTIONS = {"divide", "atan2", "copysign", "hypot", "logaddexp", "nextafter"}


def own(handle: int, from_op: bool = False) -> Array:
    """Takes ownership of a handle, or raises if it is an error value."""
    if handle < FIRST_HANDLE:
        check(c.jf_check(handle))
    array = object.__new__(Array)
    array._handle = handle
    array._from_op = from_op
    array._shape = array._dtype = None
    return array


def is_python_number(value: object) -> bool:
    """np.float64 is a subclass of float, but has a dtype of its own."""
    return isinstance(value, _NUMBERS) and not hasattr(value, "dtype")


def _is_operand(value: object) -> bool:
    known = isinstance(value, (Array, *_NUMBERS, list, tuple, range))
    return known or hasattr(type(value), "__array_interface__")


def _is_huge(value: object) -> bool:
    return isinstance(value, int) and not INT64_MIN <= value <= UINT64_MAX


def _weak(value: Any) -> Array:
    if type(value) is TracedFloat:
        return value.operand()
    if isinstance(value, bool):
        return own(c.jf_bool(value))
    if isinstance(value, float):
        return own(c.jf_real(value))
    if not isinstance(value, int):
        return own(c.jf_complex(value.real, value.imag))
    if _is_huge(value):
        raise OverflowError(f"a Python integer of {value.bit_length()} bits fits no integer dtype")
    return own(c.jf_int(value) if value <= INT64_MAX else c.jf_uint(value))


def _nests_arrays(value: Any) -> bool:
    """Whether nested lists hold an Array, which NumPy would evaluate and cut off from the graph."""
    depth, first = 0, value
    while isinstance(first, _LISTS) and first:
        depth, first = depth + 1, first[0]
        if depth > c.MAX_DIMS:  # A list may hold itself.
            return False
    lists = [value]
    for level in range(depth + getattr(first, "ndim", 0) if depth else 0):
        if level:
            lists = [item for item in chain.from_iterable(lists) if isinstance(item, _LISTS)]
        if Array in set(map(type, chain.from_iterable(lists))):
            return True
    return False


def as_operand(value: Any, target: DType | None = None) -> Array:
    """`value` as C takes it. `target` is the dtype that it is about to be cast to, if known.

    A Python number becomes a weak scalar, which must not reach the caller.
    """
    if isinstance(value, Array):
        return value
    if type(value) is float:
        return own(c.jf_real(value))
    if not is_python_number(value):
        if _nests_arrays(value):
            return jf.stack([jf.asarray(item, target) for item in value])
        return own(_exchange.copy_in(value, target))
    if target is not None and _is_huge(value):
        value = {"f": float, "c": float, "b": bool}.get(target.kind, int)(value)
    return _weak(value)


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """`value` with a dtype of its own. `dtype` guides the reading of Python's numbers."""
    operand = as_operand(value, dtype)
    if not is_python_number(value):
        return operand
    if dtype is None and isinstance(value, int) and value > INT64_MAX:
        dtype = _dtypes.uint64
    return own(c.jf_full(operand._handle, (dtype or operand.dtype)._code, 0, None))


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
    if name in _FLOAT_FUNCTIONS or any(other.dtype.kind in "fc" for other in others):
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
    device = first_among(values) if in_use else None
    arrays = [on(device, as_operand, x) if device else as_operand(x) for x in values]
    return own(function(*[array._handle for array in arrays]), True)


def _is_count(array: Array) -> bool:
    return array._is_scalar and array.dtype.kind in "iu"


# Weak scalars that operators have met, since making and releasing one is two calls. Each is in a
# tuple, whose truth reads no value.
_FLOATS: dict[float, tuple[Array]] = {}
_INTEGERS: dict[float, tuple[Array]] = {}
_MOST_SCALARS = 256


def _remember(value: float, known: dict[float, tuple[Array]]) -> tuple[Array]:
    scalar = (_weak(value),)
    if len(known) >= _MOST_SCALARS:
        known.clear()
    if value or known is _INTEGERS:  # 0.0 and -0.0 are one key.
        known[value] = scalar
    return scalar


def _operator(name: str, reflected: bool = False) -> _Operator:
    """An operator's method: `apply`, with short cuts for the common operands."""
    function = c.elementwise(name, 2)

    def method(self: Array, other: Any) -> Any:
        kind = type(other)
        if kind is Array and not reflected:
            return own(function(self._handle, other._handle), True)
        if kind is float:
            scalar = _FLOATS.get(other) or _remember(other, _FLOATS)
        elif kind is int and INT64_MIN <= other <= INT64_MAX:
            scalar = _INTEGERS.get(other) or _remember(other, _INTEGERS)
        elif name == "multiply" and isinstance(other, list | tuple) and _is_count(self):
            return NotImplemented  # Python then repeats the sequence, as for NumPy's scalars.
        elif _is_operand(other):
            return apply(name, other, self) if reflected else apply(name, self, other)
        else:
            return NotImplemented
        if reflected:
            return own(function(scalar[0]._handle, self._handle), True)
        return own(function(self._handle, scalar[0]._handle), True)

    return method


def store(name: str, result: Array, target: Array) -> Array:
    """Writes a function's result as NumPy's in-place operators do, and returns `target`."""
    if not _dtypes.casts_within_kind(result.dtype, target.dtype):
        raise TypeError(f"{name}: cannot write a result of {result.dtype} into {target.dtype}")
    if result.shape != target.shape:
        raise ValueError(
            f"{name}: cannot write a result of shape {result.shape} into shape {target.shape}"
        )
    check(c.jf_assign(target._handle, result._handle))
    return target


def deliver(name: str, result: Array, out: Array | tuple[Array] | None, where: Operand) -> Array:
    """Serves the `out` and `where` of an elementwise function."""
    if isinstance(out, tuple) and len(out) == 1:
        out = out[0]
    if not isinstance(out, Array) or out._is_scalar:
        raise TypeError(f"{name}: out must be a jitfuse array, and where needs it")
    if not _dtypes.casts_within_kind(result.dtype, out.dtype):
        raise TypeError(f"{name}: cannot write a result of {result.dtype} into {out.dtype}")
    if where is not True:
        result = apply("where", where, jf.astype(result, out.dtype, copy=False), out)
    return store(name, jf.broadcast_to(result, out.shape), out)


def _in_place(name: str, compute: _Operator) -> _Operator:
    def method(self: Array, other: Operand) -> Array:
        result = compute(self, other)
        return result if result is NotImplemented or self._is_scalar else store(name, result, self)

    return method


def _operators(name: str) -> tuple[_Operator, _Operator, _Operator]:
    forward = _operator(name)
    return forward, _operator(name, reflected=True), _in_place(name, forward)


def _unpickle(data: bytes, dtype: DType, shape: tuple[int, ...], from_op: bool) -> Array:
    """It goes where new arrays do, so that a pickle opens on a machine without its device."""
    if len(data) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"{len(data)} bytes are not an array of {dtype} with shape {shape}")
    return own(c.jf_asarray(data, dtype._code, *c.shape_list(shape)), from_op)


class Array:
    """A lazy array. It is computed when its values are read, or by `eval`."""

    __module__ = "jitfuse"
    __slots__ = ("__weakref__", "_dtype", "_from_op", "_handle", "_shape")

    _handle: int
    _from_op: bool  # With no axes, such an array is what NumPy would give as a scalar.
    _shape: tuple[int, ...] | None  # These two are kept once asked for.
    _dtype: DType | None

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
        """The extent of each axis. Setting it reshapes the array, if that needs no copy."""
        if self._shape is None:
            extents = (ctypes.c_int64 * self.ndim)()
            check(c.jf_shape(self._handle, extents))
            self._shape = tuple(extents[:])
        return self._shape

    @shape.setter
    def shape(self, extents: c.Integers) -> None:
        if self._is_scalar:
            raise AttributeError("a scalar result has no other shape")
        view = jf.reshape(self, extents, copy=False)
        self._handle, view._handle = view._handle, self._handle
        self._shape, self._from_op = None, False

    @property
    def ndim(self) -> int:
        """The number of axes."""
        if self._shape is not None:
            return len(self._shape)
        count: int = c.jf_ndim(self._handle)
        if count < 0:
            check(c.jf_check(self._handle))
        return count

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        if self._dtype is None:
            code = ctypes.c_int()
            check(c.jf_dtype_of(self._handle, ctypes.byref(code)))
            self._dtype = _dtypes.BY_CODE[code.value]
        return self._dtype

    @property
    def itemsize(self) -> int:
        """The size of an element in bytes."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The size of all elements in bytes, whether or not they are stored."""
        return self.size * self.dtype.itemsize

    @property
    def device(self) -> str:
        """Where the array lives, such as "cpu", "cuda" or "opencl:1"."""
        return _devices.of_handle(self._handle)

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

    @property
    def real(self) -> Array:
        """A view of the real parts."""
        return jf.real(self)

    @real.setter
    def real(self, value: Operand) -> None:
        jf._indexing.write(jf.real(self), ..., value)

    @property
    def imag(self) -> Array:
        """A view of the imaginary parts; for a real array, read-only zeros."""
        return jf.imag(self)

    @imag.setter
    def imag(self, value: Operand) -> None:
        jf._indexing.write(jf.imag(self), ..., value)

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

    def __matmul__(self, other: Operand, /) -> Array:
        return jf.matmul(self, other) if _is_operand(other) else NotImplemented

    def __rmatmul__(self, other: Operand, /) -> Array:
        return jf.matmul(other, self) if _is_operand(other) else NotImplemented

    __imatmul__ = _in_place("matmul", __matmul__)

    def __neg__(self) -> Array:
        return apply("negative", self)

    def __pos__(self) -> Array:
        return apply("positive", self)

    def __abs__(self) -> Array:
        return apply("abs", self)

    def __invert__(self) -> Array:
        return apply("bitwise_invert", self)

    def __divmod__(self, other: Operand, /) -> tuple[Array, Array]:
        return jf.divmod(self, other) if _is_operand(other) else NotImplemented

    def __rdivmod__(self, other: Operand, /) -> tuple[Array, Array]:
        return jf.divmod(other, self) if _is_operand(other) else NotImplemented

    # ---- Indexing ----

    def __getitem__(self, key: Any, /) -> Array:
        return jf._indexing.read(self, key)

    def __setitem__(self, key: Any, value: Operand, /) -> None:
        if not self._is_scalar:
            jf._indexing.write(self, key, value)
            return
        # The standard lets every array be written, so a scalar becomes one that shares nothing.
        array = viewable(self)
        jf._indexing.write(array, key, value)
        self._handle, array._handle, self._from_op = array._handle, self._handle, False

    def __len__(self) -> int:
        shape = self.shape
        if not shape:
            raise TypeError("an array with no axes has no length")
        return shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Operand) -> bool:
        return _is_operand(value) and bool(jf.any(apply("equal", self, value)))

    # ---- Reading values ----

    item, tolist, tobytes = _values.item, _values.tolist, _values.tobytes
    __bool__, __index__, __hash__ = _values.to_bool, _values.to_index, _values.to_hash
    __int__, __float__, __complex__ = _values.to_int, _values.to_float, _values.to_complex
    __round__, __format__ = _values.rounded, _values.formatted
    __str__, __repr__ = _values.to_str, _values.to_repr

    # ---- NumPy's methods ----

    all, any = _methods.forward("all"), _methods.forward("any")
    argmax, argmin = _methods.forward("argmax"), _methods.forward("argmin")
    max, min = _methods.forward("max"), _methods.forward("min")
    sum, prod = _methods.forward("sum"), _methods.forward("prod")
    cumsum, cumprod = _methods.forward("cumsum"), _methods.forward("cumprod")
    mean, var, std = _methods.forward("mean"), _methods.forward("var"), _methods.forward("std")
    clip, round = _methods.forward("clip"), _methods.forward("round")
    conj, conjugate = _methods.forward("conj"), _methods.forward("conjugate")
    dot, trace = _methods.forward("dot"), _methods.forward("trace")
    argsort, nonzero = _methods.forward("argsort"), _methods.forward("nonzero")
    searchsorted, take = _methods.forward("searchsorted"), _methods.forward("take")
    diagonal, repeat = _methods.forward("diagonal"), _methods.forward("repeat")
    ravel, squeeze = _methods.forward("ravel"), _methods.forward("squeeze")
    swapaxes = _methods.forward("swapaxes")
    astype, flatten = _methods.astype, _methods.flatten
    reshape, transpose = _methods.reshape, _methods.transpose
    fill, sort = _methods.fill, _methods.sort

    # ---- Copies, which must never share the handle ----

    def copy(self, order: str = "C") -> Array:
        """An array with the present values, which later writes to either do not share."""
        if order not in ("C", "K", "A"):
            raise ValueError(f"copy: a copy is row-major, so there is no order {order!r}")
        return own(c.jf_copy(self._handle), self._from_op)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def __reduce__(self) -> tuple[Callable[..., Array], tuple[object, ...]]:
        return _unpickle, (self.tobytes(), self.dtype, self.shape, self._from_op)

    # ---- Other libraries ----

    def to_device(self, device: str, /, *, stream: object = None) -> Array:
        """The array on a device. It is not copied if it is there already."""
        if stream is not None:
            raise ValueError("to_device: jitfuse orders its own work, so stream is None")
        return jf.astype(self, self.dtype, copy=False, device=device)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(f"jitfuse does not know array API version {api_version!r}")
        return jf

    def __dlpack__(
        self,
        /,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        return jf._dlpack.to_capsule(
            self, stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return jf._dlpack.device_of(self)

    __array__ = _exchange.to_numpy
    __array_ufunc__ = _exchange.call_ufunc
    __array_function__ = _exchange.call_function
