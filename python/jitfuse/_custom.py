"""Users' own ops. docs/custom-ops.md is their manual."""

from __future__ import annotations

import ctypes
import operator
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint64
from typing import Any, TypeAlias, overload

from . import _library as c
from ._arguments import check_constant
from ._array import Array, Operand, _is_huge, _without_huge_integers, as_array, as_operand, own
from ._devices import first_among, in_use, on
from ._dtypes import DTypeLike, resolve
from ._library import Integers
from ._templates import (
    Directories,
    Expression,
    Text,
    c_array,
    encode,
    encode_expression,
    expanding,
    search_path,
)

Expressions: TypeAlias = "Expression | Iterable[Expression]"
Gradients: TypeAlias = "Expression | Iterable[Expression | None] | None"

# By jf_combiner.
_COMBINERS = ("add", "multiply", "maximum", "minimum")


class _ElementwiseOp(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("input_count", c_int),
        ("input_names", POINTER(c_char_p)),
        ("expression", c_char_p),
        ("grads", POINTER(c_char_p)),
    )


# Shapes and lists of handles are packed bytes, here and below.
class _CodeOutput(ctypes.Structure):
    _fields_ = (("dtype", c_int), ("ndim", c_int), ("shape", c_char_p))


class _CodeDatum(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_uint64))


class _CodeOp(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("cpu_src", c_char_p),
        ("cpu_header", c_char_p),
        ("input_count", c_int),
        ("inputs", c_char_p),
        ("output_count", c_int),
        ("outputs", POINTER(_CodeOutput)),
        ("data_count", c_int),
        ("data", POINTER(_CodeDatum)),
        ("include_path", POINTER(c_char_p)),
        ("bounded", c_bool),
        ("cpu_grad_src", POINTER(c_char_p)),
        ("gpu_src", c_char_p),
        ("gpu_header", c_char_p),
        ("gpu_grad_src", POINTER(c_char_p)),
        ("block", c_int),
        ("grid", c_int64),
    )


class _IndexMap(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("ndim", c_int),
        ("shape", c_char_p),
        ("index_count", c_int),
        ("indexes", POINTER(c_char_p)),
        ("condition_count", c_int),
        ("overflow_conditions", POINTER(c_char_p)),
        ("extra_count", c_int),
        ("extras", c_char_p),
    )


_jf_elementwise = c.declare("jf_elementwise", c_uint64, POINTER(_ElementwiseOp), c_char_p)
_jf_code = c.declare("jf_code", c_int, POINTER(_CodeOp), POINTER(c_uint64))
_jf_reindex = c.declare("jf_reindex", c_uint64, c_uint64, POINTER(_IndexMap), c_uint64)
_jf_reindex_reduce = c.declare("jf_reindex_reduce", c_uint64, c_uint64, c_int, POINTER(_IndexMap))


def _listed(values: Any) -> list[Any]:
    """A text or a number on its own is a list of one, not a list of its characters."""
    alone = isinstance(values, str | bytes) or not isinstance(values, Iterable)
    return [values] if alone else list(values)


def _arrays(values: Operand | Iterable[Operand]) -> list[Array]:
    """An array on its own is a list of one, not a list of its rows."""
    return [as_array(value) for value in ([values] if hasattr(values, "ndim") else _listed(values))]


def _handles(arrays: Sequence[Array]) -> bytes:
    return struct.pack(f"{len(arrays)}Q", *[array._handle for array in arrays])


def _gradients(sources: Gradients, count: int, what: str) -> ctypes.Array[Any] | None:
    listed = [] if sources is None else _listed(sources)
    encoded = [None if one is None else encode_expression(one, what) for one in listed]
    if encoded and len(encoded) != count:
        raise ValueError(f"{what} needs one entry for each of {count} inputs, not {len(encoded)}")
    return c_array(c_char_p, encoded) if encoded else None


def elementwise(
    name: str, inputs: str | Iterable[str], expr: Text, grads: Gradients = None
) -> Callable[..., Array]:
    """A function of arrays that broadcasts, promotes and fuses as the built-in ones do.

    `expr` is a template for a C expression, in which each name of `inputs` is an element and @T is
    the promoted type: `elementwise("softsign", ["x"], "@x / (1 + fabs(@x))")`. Its faults are
    raised when the function is called. `grads` has, for each input, None or the partial derivative
    as another such template, which may use @out.
    """
    names = [encode(each, "elementwise: an input's name") for each in _listed(inputs)]
    op = _ElementwiseOp(
        ctypes.sizeof(_ElementwiseOp),
        encode(name, "elementwise: the name"),
        len(names),
        c_array(c_char_p, names),
        encode(expr, "elementwise: the expression"),
        _gradients(grads, len(names), "elementwise: grads"),
    )

    def apply(arrays: Sequence[Array]) -> Array:
        return own(_jf_elementwise(op, _handles(arrays)), True)

    def function(*operands: Any) -> Array:
        if len(operands) != len(names):
            raise TypeError(f"{name} takes {len(names)} operands, not {len(operands)}")
        if {*map(type, operands)} == {Array}:
            return expanding(apply, operands)
        values = _without_huge_integers("", operands) if any(map(_is_huge, operands)) else operands
        device = first_among(values) if in_use else None
        return expanding(apply, [on(device, as_operand, value) for value in values])

    function.__name__ = function.__qualname__ = name
    return function


def _datum(key: str, value: Any) -> Array:
    check_constant("code", value)
    is_numpy_scalar = hasattr(value, "item") and value.ndim == 0
    number = value.item() if is_numpy_scalar else value
    if not isinstance(number, int | float):
        raise TypeError(f"code: data[{key!r}] must be a number, not {type(value).__name__}")
    return as_operand(number)


def _count(value: int | None, what: str) -> int:
    if value is not None and not 0 < operator.index(value) < 2**31:
        raise ValueError(f"code: {what} must be from 1 to {2**31 - 1}, not {value}")
    return 0 if value is None else operator.index(value)


@overload
def code(
    shape: Integers,
    dtype: DTypeLike,
    inputs: Operand | Iterable[Operand] = ...,
    cpu_src: Text = ...,
    cpu_header: Text = ...,
    cpu_grad_src: Gradients = ...,
    data: Mapping[str, float] | None = ...,
    bounded: bool = ...,
    *,
    gpu_src: Text = ...,
    gpu_header: Text = ...,
    gpu_grad_src: Gradients = ...,
    grid: int | None = ...,
    block: int | None = ...,
    include_path: Directories = ...,
) -> Array: ...


@overload
def code(
    shape: Sequence[Integers],
    dtype: list[DTypeLike] | tuple[DTypeLike, ...],
    inputs: Operand | Iterable[Operand] = ...,
    cpu_src: Text = ...,
    cpu_header: Text = ...,
    cpu_grad_src: Gradients = ...,
    data: Mapping[str, float] | None = ...,
    bounded: bool = ...,
    *,
    gpu_src: Text = ...,
    gpu_header: Text = ...,
    gpu_grad_src: Gradients = ...,
    grid: int | None = ...,
    block: int | None = ...,
    include_path: Directories = ...,
) -> list[Array]: ...


def code(
    shape: Any,
    dtype: Any,
    inputs: Operand | Iterable[Operand] = (),
    cpu_src: Text = "",
    cpu_header: Text = "",
    cpu_grad_src: Gradients = None,
    data: Mapping[str, float] | None = None,
    bounded: bool = False,
    *,
    gpu_src: Text = "",
    gpu_header: Text = "",
    gpu_grad_src: Gradients = None,
    grid: int | None = None,
    block: int | None = None,
    include_path: Directories = (),
) -> Array | list[Array]:
    """The result of a kernel with its own loops. Lists of shapes and dtypes give a list.

    `cpu_src` is a template for a C function's body, and `cpu_header` for what goes before it. The
    outputs start as zeros. The numbers in `data` are passed at launch, under their keys. With
    `bounded`, each output's first extent is an upper bound, and the source stores the real one in
    outK_rows. `cpu_grad_src` has, for each input, None or a body that computes its gradient as
    `out`, from the inputs, the cotangents doutK and the outputs poutK.

    On a GPU the gpu_ texts serve instead. Every thread of `grid` blocks of `block` threads runs the
    body, by default one for each element of the first output, and outK_rows starts at 0.
    """
    several = isinstance(dtype, list | tuple)
    nested = isinstance(shape, Sequence) and any(isinstance(item, Sequence) for item in shape)
    if nested and not several:
        raise ValueError("code: a list of shapes needs a list of dtypes")
    shapes, dtypes = (_listed(shape), dtype) if several else ([shape], [dtype])
    if len(shapes) != len(dtypes):
        raise ValueError(f"code: there are {len(shapes)} shapes and {len(dtypes)} dtypes")
    outputs = [
        (resolve(kind)._code, *c.shape_list(extents))
        for extents, kind in zip(shapes, dtypes, strict=True)
    ]
    arrays = _arrays(inputs)
    scalars = [
        (encode(key, "code: a key of data"), _datum(key, value))
        for key, value in (data or {}).items()
    ]
    op = _CodeOp(
        ctypes.sizeof(_CodeOp),
        encode(cpu_src, "code: cpu_src"),
        encode(cpu_header, "code: cpu_header"),
        len(arrays),
        _handles(arrays),
        len(outputs),
        c_array(_CodeOutput, outputs),
        len(scalars),
        c_array(_CodeDatum, [(key, scalar._handle) for key, scalar in scalars]),
        search_path(include_path),
        bounded,
        _gradients(cpu_grad_src, len(arrays), "code: cpu_grad_src"),
        encode(gpu_src, "code: gpu_src"),
        encode(gpu_header, "code: gpu_header"),
        _gradients(gpu_grad_src, len(arrays), "code: gpu_grad_src"),
        _count(block, "block"),
        _count(grid, "grid"),
    )
    handles = (c_uint64 * len(outputs))()
    expanding(lambda: c.check(_jf_code(op, handles)))
    results = [own(handle) for handle in handles]
    return results if several else results[0]


def _index_map(
    shape: Integers, indexes: Expressions, conditions: Expressions, extras: Sequence[Array]
) -> _IndexMap:
    """It is valid while `extras` live."""
    index_texts = [encode_expression(each, "an index") for each in _listed(indexes)]
    condition_texts = [encode_expression(each, "a condition") for each in _listed(conditions)]
    return _IndexMap(
        ctypes.sizeof(_IndexMap),
        *c.shape_list(shape),
        len(index_texts),
        c_array(c_char_p, index_texts),
        len(condition_texts),
        c_array(c_char_p, condition_texts),
        len(extras),
        _handles(extras),
    )


def reindex(
    x: Operand,
    shape: Integers,
    indexes: Expressions,
    overflow_value: Operand = 0,
    overflow_conditions: Expressions = (),
    extras: Operand | Iterable[Operand] = (),
) -> Array:
    """A new array of `shape`, whose element at i0, i1, ... is x[indexes].

    There is one integer expression for each axis of `x`. It may use xshapeK, yshapeK, and @eN(...)
    to read `extras[N]`. The element is `overflow_value` where an index or a read is out of range,
    a divisor is zero, or one of `overflow_conditions` holds.
    """
    array, tables = as_array(x), _arrays(extras)
    fill = as_operand(overflow_value, array.dtype)
    index_map = _index_map(shape, indexes, overflow_conditions, tables)
    return own(_jf_reindex(array._handle, index_map, fill._handle))


def reindex_reduce(
    y: Operand,
    op: str,
    shape: Integers,
    indexes: Expressions,
    overflow_conditions: Expressions = (),
    extras: Operand | Iterable[Operand] = (),
) -> Array:
    """A new array of `shape`, into which y[i0, i1, ...] is combined at `indexes`.

    `op` is "add", "multiply", "maximum" or "minimum", and the result starts at its identity. The
    expressions are those of `reindex`, with x naming the result. What is out of range is skipped.
    """
    if op not in _COMBINERS:
        raise ValueError(f"reindex_reduce: op must be one of {', '.join(_COMBINERS)}, not {op!r}")
    array, tables = as_array(y), _arrays(extras)
    index_map = _index_map(shape, indexes, overflow_conditions, tables)
    return own(_jf_reindex_reduce(array._handle, _COMBINERS.index(op), index_map))
