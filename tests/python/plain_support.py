"""Samples and measures for the ops of ops/plain/, in any dialect."""

import ctypes
import ctypes.util

import numpy as np

import reference
from support import assert_same, special_values

# The rest are jitfuse's own code. Only for huge angles do sin and cos differ from the CPU's.
FROM_LIBRARY = {"log2", "log10", "tan", "atan", "atan2", "pow"}

# Of all floats, these are the nearest to a multiple of pi / 2.
HARDEST_ANGLE = {"float32": 16367173 * 2.0**72, "float64": 6381956970095103 * 2.0**797}

_LIBM = ctypes.CDLL(ctypes.util.find_library("m"))


class _LongDouble(ctypes.c_longdouble):
    """ctypes leaves a subclass's value unrounded."""


def operands(dtype, count=2000):
    """Three arrays: every pair of special values, random bits, and numbers of everyday sizes."""
    rng, dtype, special = np.random.default_rng(0), np.dtype(dtype), special_values(dtype)
    pairs = [side.ravel() for side in np.meshgrid(special, special)]
    parts = [[*pairs, rng.permutation(pairs[0])]]
    if dtype.kind != "b":
        parts += [np.frombuffer(rng.bytes(3 * count * dtype.itemsize), dtype).reshape(3, count)]
        parts += [rng.integers(-70, 70, (3, count))]
    if dtype.kind == "f":
        reach = np.log(np.finfo(dtype).max)
        parts += [rng.uniform(-size, size, (3, count)) for size in (1, 5, 1.2 * reach)]
        parts += [rng.standard_normal((3, count)) * 2 ** rng.uniform(-30, 50, (3, count))]
        turns = np.rint(2 ** rng.uniform(0, 60, (3, count)))
        parts += [np.tile(HARDEST_ANGLE[dtype.name] * np.array([1, -1, 2]), (3, 1))]
        parts += [turns * np.acos(np.longdouble(0))]
    return list(np.concatenate([np.asarray(part).astype(dtype) for part in parts], axis=1))


def _true_value(name, *values):
    if name == "pow":  # glibc's powl(-inf, -2**63) is not 0.
        wide = np.pow(*[np.longdouble(value) for value in values])
        return np.where(np.isinf(values[0]), np.pow(*values), wide)
    if name not in ("erf", "erfc"):
        return getattr(np, name)(*[np.longdouble(value) for value in values])
    function = ctypes.CFUNCTYPE(_LongDouble, ctypes.c_longdouble)((f"{name}l", _LIBM))
    return np.frombuffer(b"".join(bytes(function(x)) for x in values[0].tolist()), np.longdouble)


def worst_error(got, name, *values):
    """In ULP. What is not finite must be exact, and so must the sign of a zero."""
    got, limits = np.asarray(got), np.finfo(values[0].dtype)
    with np.errstate(all="ignore"):
        true = _true_value(name, *values)
        want = true.astype(limits.dtype)
        exact = ~np.isfinite(want) | ~np.isfinite(got) | (true == 0)
        assert_same(got[exact], want[exact], name)
        size = abs(true)
        if name == "logaddexp":  # Its last addition can cancel.
            high = np.maximum(*values)
            size = np.max(np.abs([true, high, true - high]), axis=0)
        exponent = np.frexp(np.maximum(size, limits.tiny))[1] - 1 - limits.nmant
        return float(np.max(np.ldexp(abs(got - true), -exponent)[~exact]))


def assert_op(got, name, *values, ulps=3.5):
    if name in reference.TRANSCENDENTAL and values[0].dtype.kind == "f":
        assert worst_error(got, name, *values) <= ulps, name
    else:
        reference.assert_elementwise(got, name, *values)
