"""Moves data between NumPy and handles. NumPy reads foreign objects here, and computes nothing."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, cast

import jitfuse as jf

from . import _library as c
from . import _loans
from ._dtypes import DType, bfloat16, casts_within_kind, float32, float64, resolve
from ._tracing import TracedFloat, state

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike, NDArray

    from ._array import Array

_is_taped = c.declare("jf_python_is_taped", ctypes.c_bool, ctypes.c_uint64)

# The ufuncs that NumPy's operators call. The package has a function of each name.
_OPERATOR_UFUNCS = {"add", "subtract", "multiply", "divide", "floor_divide", "remainder", "power"}
_OPERATOR_UFUNCS |= {"bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"}
_OPERATOR_UFUNCS |= {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_OPERATOR_UFUNCS |= {"matmul", "divmod"}


def _read(source: object, dtype: DType | None) -> NDArray[Any]:
    import numpy as np

    if isinstance(source, bytes):
        return np.frombuffer(source, np.uint8)
    # Python's numbers are read straight into the dtype, which checks their range. Memory that
    # has a dtype keeps it, so that the cast follows jitfuse's rules.
    if dtype is not None and isinstance(source, list | tuple | range):
        return np.asarray(source, (float64 if dtype is bfloat16 else dtype).name)
    return np.asarray(source)


def _nests_data(value: object, depth: int = 0) -> bool:
    """Whether it is a list or a tuple that holds something which a trace must read anew."""
    return (
        isinstance(value, list | tuple)
        and depth < c.MAX_DIMS
        and any(
            type(item) in (jf.Array, TracedFloat)
            or (hasattr(item, "__setitem__") and is_numpy_array(item))
            or _nests_data(item, depth + 1)
            for item in value
        )
    )


def copy_in(source: object, dtype: DType | None = None) -> int:
    """A handle, or an error value, for a copy of `source`. The caller casts it to `dtype`."""
    if state.trace is not None and _nests_data(source):
        stacked = jf.stack([jf.asarray(item, dtype) for item in cast("list[Any]", source)])
        copied: int = c.jf_copy(stacked._handle)
        return copied
    host = _read(source, dtype)
    if state.trace is not None and hasattr(source, "__setitem__") and not isinstance(source, list):
        return state.trace.capture(host)
    found = resolve(host.dtype)
    dense = host.astype(host.dtype.newbyteorder("="), order="C", copy=False)
    handle: int = c.jf_asarray(dense.ctypes.data, found._code, *c.shape_list(dense.shape))
    return handle


def is_numpy_array(value: Any) -> bool:
    """An array, or a scalar that is not a whole number, and so is data and not an option."""
    kind = type(value)
    return hasattr(kind, "__array_interface__") and (
        hasattr(kind, "__setitem__") or value.dtype.kind in "fc"
    )


@functools.cache
def _native(dtype: np.dtype[Any]) -> tuple[DType, bool]:
    return resolve(dtype), dtype.isnative


@functools.cache
def _has_own_arithmetic(kind: Any) -> bool:
    import numpy as np

    return issubclass(kind, np.ndarray) and kind.__mul__ is not np.ndarray.__mul__


def numpy_form(host: NDArray[Any]) -> tuple[int, tuple[int, ...] | bool]:
    """The dtype's code, and the shape or, with no axes, whether it is a scalar."""
    if _has_own_arithmetic(cast(Any, type(host))):
        raise TypeError(
            f"jit: a {type(host).__name__} has arithmetic of its own; pass a plain array"
        )
    return _native(host.dtype)[0]._code, host.shape or not hasattr(host, "__setitem__")


def kernel_memory(host: Any) -> NDArray[Any]:
    """The array, or a copy if it is not dense, aligned and in our byte order."""
    import numpy as np

    return np.require(host, _native(host.dtype)[0].name, ["C", "A", "E"])


def check_target(name: str, target: Any, dtype: DType, shape: tuple[int, ...]) -> bool:
    """Checks that `target` can take a result. Says whether a kernel can write it."""
    is_ours = type(target) is jf.Array
    if not (is_ours or (hasattr(target, "flags") and hasattr(target, "__setitem__"))):
        raise TypeError(f"{name}: out must hold arrays, not {type(target).__name__}")
    own, is_native = (target.dtype, False) if is_ours else _native(target.dtype)
    if own is not dtype and not casts_within_kind(dtype, own):
        raise TypeError(f"{name}: cannot write a result of {dtype} into {own}")
    if target.shape != shape:
        raise ValueError(f"{name}: cannot write a result of shape {shape} into {target.shape}")
    if not (is_ours or target.flags.writeable):
        raise ValueError(f"{name}: cannot write into a read-only array")
    return own is dtype and is_native and bool(target.flags.carray)


def borrow(source: object) -> int:
    """A handle, or an error value, for the memory of `source`."""
    import numpy as np

    host = np.asarray(memoryview(source) if isinstance(source, bytes) else source, copy=False)
    dtype = resolve(host.dtype)
    if not (host.dtype.isnative and host.flags.aligned):
        raise ValueError("asarray: copy=False needs aligned memory in the machine's byte order")
    # NumPy aligns a complex number as it does a part, so a stride may be half an element.
    steps = zip(host.shape, host.strides, strict=True)
    if any(extent > 1 and stride % dtype.itemsize for extent, stride in steps):
        raise ValueError("asarray: copy=False needs strides that are whole elements")
    strides = [stride // dtype.itemsize for stride in host.strides]
    return _loans.lend(host, host.ctypes.data, dtype, host.shape, strides)


class _Memory:
    """The base of a NumPy view. It offers no buffer, so the view cannot be made writeable."""

    def __init__(self, owner: object, interface: dict[str, object]) -> None:
        self._owner = owner
        self.__array_interface__ = interface


def _view(
    owner: object, data: int | None, dtype: DType, shape: tuple[int, ...], strides: Sequence[int]
) -> NDArray[Any]:
    """A read-only NumPy array over memory that is valid as long as `owner` lives."""
    import numpy as np

    if 0 in shape:  # There may be no address, and NumPy needs one.
        return np.frombuffer(b"", dtype.name).reshape(shape)
    interface: dict[str, object] = {
        "version": 3,
        "data": (data, True),
        "typestr": dtype.dtype.str,
        "shape": shape,
        "strides": tuple(stride * dtype.itemsize for stride in strides),
    }
    return np.asarray(_Memory(owner, interface))


def to_numpy(x: Array, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
    """A read-only snapshot. NumPy has no bfloat16, and gets the same values as float32."""
    import numpy as np

    if x.dtype is bfloat16:
        if copy is False:
            raise ValueError("NumPy has no bfloat16, and float32 needs a copy")
        x = jf.astype(x, float32)
    shape = x.shape
    data, strides = ctypes.c_void_p(), (ctypes.c_int64 * len(shape))()
    snapshot = jf._array.own(c.jf_snapshot(x._handle, ctypes.byref(data), strides))
    _loans.collect()
    return np.asarray(_view(snapshot, data.value, x.dtype, shape, strides[:]), dtype, copy=copy)


def _snapshots(value: Any) -> Any:
    """`value` with a snapshot in place of each array, in plain containers too."""
    if isinstance(value, jf.Array):
        return to_numpy(value)
    if type(value) in (list, tuple):
        return type(value)(map(_snapshots, value))
    if type(value) is dict:
        return {key: _snapshots(item) for key, item in value.items()}
    return value


def holds_taped(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return any(map(holds_taped, value.values() if type(value) is dict else value))
    return isinstance(value, jf.Array) and _is_taped(value._handle)


def _checked(name: str, result: Any, *operands: Any) -> Any:
    """NumPy's result, unless it is floats that a gradient should have passed through."""
    results = result if isinstance(result, tuple | list) else (result,)
    kinds = {item.dtype.kind for item in results if hasattr(item, "__array_interface__")}
    if kinds & {"f", "c"} and holds_taped(operands):
        raise TypeError(
            f"grad: NumPy's {name} would lose the gradient of its operand. Use jitfuse's function, "
            "or stop_gradient if the result is meant as a constant"
        )
    return result


def is_operator(ufunc: np.ufunc, method: str, options: dict[str, Any]) -> bool:
    return ufunc.__name__ in _OPERATOR_UFUNCS and method == "__call__" and not options


def call_ufunc(_: Array, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """`numpy_array + x` arrives here, and stays lazy. NumPy's other calls get snapshots."""
    if is_operator(ufunc, method, options) and not isinstance(inputs[0], jf.Array):
        return getattr(jf, ufunc.__name__)(*inputs)
    written = inputs[:1] if method == "at" else options.get("out", ())
    if any(isinstance(value, jf.Array) for value in written):
        return NotImplemented
    result = getattr(ufunc, method)(*_snapshots(inputs), **_snapshots(options))
    return _checked(ufunc.__name__, result, inputs)


def call_function(
    _: Array,
    function: Callable[..., Any],
    types: Collection[type],
    arguments: tuple[Any, ...],
    options: dict[str, Any],
) -> Any:
    """NumPy's functions get snapshots. Otherwise some would call methods, with NumPy's options."""
    import numpy as np

    # These make an array from another's shape and dtype alone.
    like = function in (np.empty_like, np.zeros_like, np.ones_like)
    operands = () if like else (arguments, options)
    if function not in (np.shape, np.ndim, np.size):
        arguments, options = _snapshots(arguments), _snapshots(options)
    # An ndarray's method runs the function without a second dispatch, or defers to a third type.
    others = [np.ndarray if kind is jf.Array else kind for kind in types]
    result = np.empty(0).__array_function__(function, others, arguments, options)
    return _checked(function.__name__, result, operands)
