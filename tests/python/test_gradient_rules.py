"""The gradient of every op in the table, and the points where differences cannot tell."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

import jitfuse as jf
from differences import check_gradients, distinct, gradients
from support import assert_same

_spec = importlib.util.spec_from_file_location("table", Path(__file__).parents[2] / "ops/table.py")
table = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(table)

# The build refuses an op that gives floats and has no gradient.
FLOAT_OPS = [op for op in table.ops() if op.gradients]

# Where the first operand lies, unless that is on both sides of zero.
POSITIVE, INSIDE_ONE = (0.3, 2.5), (-0.8, 0.8)
DOMAINS = dict.fromkeys(["sqrt", "log", "log2", "log10", "pow"], POSITIVE)
DOMAINS |= dict.fromkeys(["asin", "acos", "atanh", "log1p", "tan"], INSIDE_ONE)
DOMAINS |= {"acosh": (1.2, 3)}


def slope(function, cotangent):
    """The gradient at ones, given the result's cotangent."""
    return jf.grad(lambda x: jf.sum(function(x) * cotangent))(jf.ones_like(cotangent))


def shared_slope(a):
    """The gradient of a weight that three calls read."""
    return slope(lambda x: sum(jf.sort(x / k, axis=None).reshape(x.shape) for k in (2, 4, 8)), a)


# The ops that have no public name, through what makes them.
HIDDEN = {
    "copy": lambda a: jf.copy(jf.flip(a)),
    "apart": shared_slope,
    "chain": lambda a, b: slope(lambda x: x * b, a),
    "product_or_zero": lambda a, b: jf.grad(lambda c: jf.sum(slope(lambda x: x * c, a) * b))(a),
    "cube": lambda a: a**3,
    "pow_half": lambda a: abs(a) ** 0.5,
}


def operands(op, shapes):
    values = distinct(*shapes[: op.arity], seed=3)
    if op.name in DOMAINS:
        values[0] = np.interp(values[0], (-1.5, 1.5), DOMAINS[op.name])
    return values


def function_of(op):
    if op.name == "where":
        return lambda a, b, c: jf.where(a > 0, b, c)
    return getattr(jf, op.name) if op.public else HIDDEN[op.name]


@pytest.mark.parametrize("op", FLOAT_OPS, ids=lambda op: op.name)
def test_every_op_to_second_order(op):
    check_gradients(function_of(op), *operands(op, [(3, 1, 5), (2, 5), ()]))


@pytest.mark.parametrize("op", FLOAT_OPS, ids=lambda op: op.name)
def test_narrow_floats_agree_loosely(op):
    function = function_of(op)
    for dtype, tolerance in [(jf.float32, 1e-5), (jf.float16, 1e-2), (jf.bfloat16, 8e-2)]:
        narrow = [jf.astype(jf.asarray(each), dtype) for each in operands(op, [(7,)] * 3)]
        found = jf.grad(lambda arrays: jf.sum(function(*arrays)))(narrow)
        expected = gradients(function, *[jf.astype(each, jf.float64) for each in narrow])
        for got, want in zip(found, expected, strict=True):
            assert got.dtype == dtype
            np.testing.assert_allclose(jf.astype(got, jf.float64), want, tolerance, tolerance)


@pytest.mark.parametrize("op", FLOAT_OPS, ids=lambda op: op.name)
def test_the_side_not_taken_leaks_nothing(op):
    special = [0.0, -1.0, 1.0, 1e300, np.inf, -np.inf, np.nan]
    grids = [grid.ravel() for grid in np.meshgrid(*[special] * op.arity)]
    never, function = jf.asarray(np.zeros(grids[0].shape, bool)), function_of(op)

    def hidden(arrays):
        return jf.sum(jf.where(never, jf.log(function(*[x * x * x for x in arrays])), 0.0))

    def slopes(*arrays):
        return sum(jf.grad(hidden)(list(arrays)))

    assert not np.any(slopes(*map(jf.asarray, grids)))
    assert not np.any(gradients(slopes, *grids))


INF = np.inf
POINTS = {
    "abs at zero": (jf.abs, [[0.0, -0.0, -2]], [[0, 0, -1]]),
    "hypot at zero": (jf.hypot, [[0.0, 0, 3], [0.0, 2, 4]], [[0, 0, 0.6], [0, 1, 0.8]]),
    "zero to a power": (jf.pow, [[0.0, 0, 0], [1.0, 2, 2.5]], [[1, 0, 0], [0, 0, 0]]),
    "the power zero": (lambda x: x ** jf.asarray(0.0), [[0.0, 2, -3]], [[0, 0, 0]]),
    "the number zero as a power": (lambda x: x**0, [[0.0, 2, -3]], [[0, 0, 0]]),
    "whole powers of negatives": (lambda x: x**4 + x**-2, [[-2.0]], [[-31.75]]),
    "sqrt at zero": (jf.sqrt, [[0.0, INF]], [[INF, 0]]),
    "maximum's ties": (jf.maximum, [[1.0, 2], [1.0, 1]], [[0.5, 1], [0.5, 0]]),
    "minimum's ties": (jf.minimum, [[1.0, 2], [1.0, 1]], [[0.5, 0], [0.5, 1]]),
    "max's ties": (jf.max, [[1.0, 3, 3, 2]], [[0, 0.5, 0.5, 0]]),
    "min's ties": (lambda x: jf.min(x, axis=0), [[[1.0, 2], [1, 3]]], [[[0.5, 1], [0.5, 0]]]),
    "tanh far out": (jf.tanh, [[-1e3, 1e3, INF]], [[0, 0, 0]]),
    "logaddexp far apart": (
        jf.logaddexp,
        [[1e3, -INF, 5], [0.0, 0, 5]],
        [[1, 0, 0.5], [0, 1, 0.5]],
    ),
    "asinh far out": (jf.asinh, [[1e200]], [[1e-200]]),
    "acosh far out": (jf.acosh, [[1e200]], [[1e-200]]),
    "atan2 far out": (jf.atan2, [[1e200, 1e-200]] * 2, [[5e-201, 5e199], [-5e-201, -5e199]]),
    "a quotient of large numbers": (jf.divide, [[1e200], [1e200]], [[1e-200], [-1e-200]]),
    "expm1 far down": (jf.expm1, [[-50.0]], [[np.exp(-50)]]),
    "sqrt where it is real": (lambda x: jf.where(x > 0, jf.sqrt(x), x), [[-1.0, 4]], [[1, 0.25]]),
}


@pytest.mark.parametrize("name", POINTS)
def test_special_points(name):
    function, arguments, expected = POINTS[name]
    np.testing.assert_allclose(gradients(function, *arguments), expected, 1e-12)


def test_second_derivatives_of_powers_at_zero():
    for power, expected in enumerate([0, 0, 2, 0, 0]):
        for exponent in (power, float(power), jf.asarray(float(power))):
            assert float(jf.grad(jf.grad(lambda x, y=exponent: x**y))(jf.asarray(0.0))) == expected


@pytest.mark.parametrize(
    "inner",
    [
        jf.exp,
        jf.sqrt,
        jf.cumulative_prod,
        jf.prod,
        jf.sort,
        lambda x: x[:, None] * x @ (x[:, None] + x),
    ],
)
def test_second_derivatives_where_cotangents_are_zero(inner):
    x = np.array([0.5, 2, 1.25])
    target = inner(jf.asarray(x))
    first = jf.grad(lambda x: jf.sum((inner(x) - target) ** 2))
    assert not np.any(first(jf.asarray(x)))
    check_gradients(first, x, order=1)


def test_shared_subgraphs():
    def halves(x):
        for _ in range(60):
            x = x * 0.5 + x * 0.5
        return x

    assert_same(gradients(halves, [1.0, 2.0])[0], np.ones(2))
