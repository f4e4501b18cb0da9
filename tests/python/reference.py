"""What jitfuse should give: NumPy's results, but for the departures that docs/numpy.md lists."""

import inspect
import math

import numpy as np

import jitfuse as jf
from support import assert_same, assert_within


def _arity(name):
    parameters = inspect.signature(getattr(jf, name)).parameters.values()
    return sum(parameter.default is parameter.empty for parameter in parameters)


ARITY = {name: _arity(name) for name in [*jf._elementwise.__all__, "round"]}
UNARY = [name for name, arity in ARITY.items() if arity == 1]
BINARY = [name for name, arity in ARITY.items() if arity == 2]
assert "exp" in UNARY
assert "add" in BINARY
REDUCTIONS = ["sum", "prod", "mean", "min", "max", "argmin", "argmax", "all", "any"]

TRANSCENDENTAL = {
    *("exp", "expm1", "log", "log1p", "log2", "log10", "pow"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("exp2", "cbrt", "hypot", "logaddexp", "erf", "erfc"),
}

# What NumPy raises for operands that a function does not take.
REFUSALS = (TypeError, OverflowError, ValueError)


def is_weak(value):
    return type(value) in (bool, int, float)


def astype(values, dtype):
    values, dtype = np.asarray(values), np.dtype(dtype)
    with np.errstate(all="ignore"):
        if values.dtype.kind != "f" or dtype.kind not in "iu":
            return values.astype(dtype)
        limits, wide = np.iinfo(dtype), values.astype(np.float64)
        low, high = wide <= float(limits.min), wide >= float(limits.max)
        inside = np.where(low | high | np.isnan(wide), 0, wide).astype(dtype)
        return np.where(low, dtype.type(limits.min), np.where(high, dtype.type(limits.max), inside))


def _floor_divide(a, b):
    result = np.floor_divide(a, b)
    if result.dtype.kind != "f":
        return result
    a, b = np.asarray(a, result.dtype), np.asarray(b, result.dtype)
    return np.where(np.isinf(a) | np.isinf(b), a / b, result)


def _pow(a, b):
    if type(b) is int and b < 0 and np.asarray(a).dtype.kind != "f":
        raise ValueError("a negative power")  # NumPy first complains if it does not fit the dtype.
    dtype = np.pow(*[x if is_weak(x) else np.ones((), x.dtype) for x in (a, b)]).dtype
    base = np.asarray(a, dtype)
    if is_weak(b) and dtype.kind == "f" and b in (2, 0.5, -1):
        if b == 0.5:
            return np.where(np.isinf(base), np.inf, np.sqrt(base) + 0)
        return base * base if b == 2 else 1 / base
    exponent = np.asarray(b, dtype)
    if dtype.kind == "i":
        truncated = np.where((base == 1) | (base == -1), base ** (exponent & 1), 0)
        return np.where(exponent < 0, truncated, base ** np.maximum(exponent, 0))
    # Dense operands keep NumPy from taking sqrt for an exponent of 0.5.
    base, exponent = np.broadcast_arrays(base, exponent)
    return np.pow(base.flatten(), exponent.flatten()).reshape(base.shape)


def _round(a):
    return a if a.dtype == bool else np.round(a)


def _where(condition, a, b):
    dtype = np.result_type(a, b)  # np.where alone would wrap a Python integer that does not fit.
    return np.where(condition, np.asarray(a, dtype), np.asarray(b, dtype))


def _reciprocal(a):
    result = np.reciprocal(a)  # Of an integer 0, it depends on the processor.
    return result if result.dtype.kind == "f" else np.where(a == 0, 0, result)


def _from_math(function):
    each = np.vectorize(function, otypes=[float])
    return lambda a: each(a).astype(np.result_type(a, np.float32))


_DEPARTURES = {
    "conj": np.copy,
    "erf": _from_math(math.erf),
    "erfc": _from_math(math.erfc),
    "floor_divide": _floor_divide,
    "pow": _pow,
    "reciprocal": _reciprocal,
    "round": _round,
    "where": _where,
}


def _beyond_int64(name, operands):
    """NumPy reads a Python integer as int64 for logic, and beside bools. jitfuse has no limit."""
    if not any(type(x) is int and x >= 2**63 for x in operands):
        return operands
    if name.startswith("logical"):
        return [bool(x) if is_weak(x) else x for x in operands]
    if name.endswith(("equal", "less", "greater")):
        return [x if is_weak(x) or x.dtype != bool else x.astype(np.uint8) for x in operands]
    return operands


def elementwise(name, *operands):
    operands = _beyond_int64(name, operands)
    function = _DEPARTURES.get(name) or getattr(np, name)
    with np.errstate(all="ignore"):
        result = np.asarray(function(*operands))
        if result.dtype == np.float16:
            result = function(*[x if is_weak(x) else x.astype(np.float32) for x in operands])
    return np.array(result, order="C")


def is_exact(name, operands, result):
    """Whether `result` is the only right answer."""
    if result.dtype.kind != "f":
        return True
    if name == "pow" and is_weak(operands[1]) and operands[1] in (2, 0.5, -1):
        return True
    return name not in TRANSCENDENTAL and name not in ("maximum", "minimum")


def assert_elementwise(got, name, *operands):
    want = elementwise(name, *operands)
    label = f"{name}({', '.join(repr(x) if is_weak(x) else str(x.dtype) for x in operands)})"
    if is_exact(name, operands, want):
        assert_same(got, want, label)
        return
    # jitfuse may be off by 3.5 ULP, and NumPy's vector code by 4.
    ulps = 7.5 if name in TRANSCENDENTAL else 0
    limits = np.finfo(want.dtype)
    size = np.abs(want)
    if name == "logaddexp":  # Its last addition can cancel.
        with np.errstate(all="ignore"):
            size = np.maximum(size, np.abs(np.maximum(*[np.longdouble(x) for x in operands])))
    ulp = np.maximum(size * np.longdouble(limits.eps), limits.smallest_subnormal)
    assert_within(got, want, ulps * np.where(np.isfinite(want), ulp, 0), label)


def _count(values, axis):
    axes = range(values.ndim) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    return math.prod(values.shape[index] for index in axes)


def reduction(name, values, axis, keepdims):
    """Floats are accumulated in long double, since NumPy is pairwise only along the last axis."""
    over = {"axis": axis, "keepdims": keepdims}
    is_float = values.dtype.kind == "f"
    with np.errstate(all="ignore"):
        if name == "mean":
            mean = np.sum(values, dtype=np.longdouble, **over) / _count(values, axis)
            return np.array(mean, values.dtype if is_float else np.float64, order="C")
        if is_float and name in ("sum", "prod"):
            wide = getattr(np, name)(values, dtype=np.longdouble, **over)
            return np.array(wide, values.dtype, order="C")
        return np.array(getattr(np, name)(values, **over), order="C")


def assert_reduction(got, name, values, axis=None, keepdims=False):
    """Floats may differ by the rounding of a pairwise order, and freely if some order overflows."""
    want = reduction(name, values, axis, keepdims)
    label = f"{name}({values.dtype}{list(values.shape)}, axis={axis}, keepdims={keepdims})"
    if want.dtype.kind != "f":
        assert_same(got, want, label)
        return
    if name in ("min", "max"):
        assert_within(got, want, 0, label)
        return
    over = {"axis": axis, "keepdims": keepdims}
    limits, count = np.finfo(want.dtype), max(_count(values, axis), 1)
    with np.errstate(all="ignore"):
        wide = values.astype(np.longdouble)
        sizes = np.where(np.isfinite(wide), np.abs(wide), 0)
        if name == "prod":
            span = np.sum(np.abs(np.log2(np.where(sizes > 0, sizes, 1))), **over)
            tolerance = np.where(np.isfinite(want), np.abs(want), 0) * count * limits.eps
            safe = span < -limits.minexp
        else:
            total = np.sum(sizes, **over)
            # NumPy's pairwise sum adds runs of 16 in order, and then halves.
            tolerance = total * (16 + np.log2(count)) * limits.eps / 2
            tolerance = tolerance / (count if name == "mean" else 1) + limits.smallest_subnormal
            safe = total < limits.max / 2
    assert_within(got, want, np.where(safe, tolerance, np.nan), label)
