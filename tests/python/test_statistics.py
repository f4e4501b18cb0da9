"""Spreads, differences, bounds and tolerances, against NumPy."""

import itertools

import numpy as np
import pytest

import jitfuse as jf
from support import (
    FLOATS,
    NUMPY_DTYPES,
    SIGNED,
    UNSIGNED,
    assert_same,
    assert_within,
    counting,
    random_values,
    special_values,
)

AXES = [None, 0, -1, (0, 2), ()]

ERRORS = [
    ("jf.var(x, 2)", jf.AxisError, "var.*2"),
    ("jf.std(x, (0, 0))", ValueError, "std.*twice"),
    ("jf.std(x, ddof=1, correction=1)", ValueError, "std.*ddof"),
    ("jf.count_nonzero(x, -3)", jf.AxisError, "count_nonzero.*-3"),
    ("jf.average(x, weights=[1, 2, 3])", ValueError, r"average.*\(3,\)"),
    ("jf.average(x, 0, [1, 2, 3])", ValueError, r"average.*\(3,\)"),
    ("jf.diff(x, -1)", ValueError, "diff.*negative"),
    ("jf.diff(x, 2**32)", ValueError, "diff.*out of range"),
    ("jf.diff(x[0, 0])", jf.AxisError, "diff"),
    ("jf.diff(x, axis=2, prepend=0)", jf.AxisError, "diff"),
    ("jf.clip(x, jf.ones(2))", ValueError, "clip.*broadcast"),
    ("jf.clip(x, 0, a_min=0)", TypeError, "clip.*twice"),
    ("jf.clip(x * 1j, 0, 1)", TypeError, "clip.*complex"),
    ("jf.clip(jf.ones(2, jf.uint8), 256)", OverflowError, "clip.*256"),
    ("jf.isclose(x, x.T)", ValueError, "isclose.*broadcast"),
]


def assert_near(got, want, label=""):
    """Within a few roundings of the largest value."""
    want = np.asarray(want)
    eps = np.finfo(want.dtype).eps if want.dtype.kind in "fc" else 0
    assert_within(got, want, 4 * eps * np.abs(want).max(initial=0), label)


@pytest.mark.parametrize(("call", "error", "message"), ERRORS)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        eval(call, {"jf": jf, "x": jf.ones((2, 3))})


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_spreads_and_counts(dtype):
    values = random_values(np.random.default_rng(1), (5, 3, 19), dtype)
    x, exact = jf.asarray(values), values.astype(np.complex128)
    for axis, keepdims in itertools.product(AXES, [False, True]):
        for name in ("var", "std"):
            result_dtype = getattr(np, name)(values[:1, :1, :1]).dtype
            want = getattr(np, name)(exact, axis, keepdims=keepdims).astype(result_dtype)
            assert_near(getattr(jf, name)(x, axis, keepdims=keepdims), want, f"{name} {axis}")
        want = np.count_nonzero(values, axis, keepdims=keepdims)
        assert_same(jf.count_nonzero(x, axis=axis, keepdims=keepdims), want)


def test_corrections():
    x = jf.asarray([1.0, 2.0, 6.0])
    assert (jf.var(x, ddof=1), jf.var(x, correction=2.5), jf.std(x, correction=-11)) == (7, 28, 1)
    for nothing in jf.var(x, correction=3), jf.std(x, ddof=4), jf.var(x[:0]), jf.var(x * jf.nan):
        assert jf.isnan(nothing)
    assert jf.var(jf.zeros((0, 3)), axis=1).shape == (0,)
    assert jf.var(jf.astype(x, jf.float32), None, jf.float64).dtype == jf.float64


def test_a_spread_does_not_cancel(tier):
    values = np.float32(30_000) + np.arange(400_000, dtype=np.float32) % 2
    assert_same(jf.std(jf.asarray(values)), np.float32(0.5))


@pytest.mark.parametrize("dtype", [jf.float16, jf.bfloat16])
def test_halves_spread_in_float32(dtype):
    spread = jf.std(jf.asarray([-1024, 1024] * 3000, dtype))
    assert (spread.dtype, float(spread)) == (dtype, 1024)


@pytest.mark.parametrize(
    "call",
    [
        "xp.sum(x, 0, xp.float64)",
        "xp.mean(x, 1, xp.float64)",
        "xp.amax(x, 0) + xp.amin(x)",
        "xp.ptp(x, (0, 1), keepdims=True)",
        "xp.trace(x)",
        "xp.trace(x, -1, 2, 1, xp.float64)",
        "xp.average(x, -1)",
        "xp.average(x, weights=x * x)",
        "xp.average(x, 1, [1, 2, 4], keepdims=True)",
        "xp.average(x, (2, 0), xp.arange(8, dtype=xp.uint8).reshape(4, 2) * 30)",
        "xp.deg2rad(x) + xp.radians(x)",
        "xp.rad2deg(x) + xp.degrees(x)",
        "xp.angle(x)",
        "xp.angle(x + 2j, deg=True)",
        "xp.imag(x) + xp.imag(x * 2j)",
    ],
)
@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_everyday_functions(call, dtype):
    values = random_values(np.random.default_rng(2), (2, 3, 4), dtype)
    assert_near(*(eval(call, {"xp": xp, "x": xp.asarray(values)}) for xp in (jf, np)))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_diff(dtype):
    values = random_values(np.random.default_rng(3), (3, 7), dtype)
    x = jf.asarray(values)
    for n, axis in itertools.product([0, 1, 2, 3, 8], [0, -1]):
        assert_same(jf.diff(x, n=n, axis=axis), np.diff(values, n, axis))
    assert_same(jf.diff(x, 2, 0, 0, x[:2]), np.diff(values, 2, 0, 0, values[:2]))
    assert_same(jf.diff(x, append=x[:, :1]), np.diff(values, append=values[:, :1]))
    assert_same(jf.diff(x[:0], 2), np.diff(values[:0], 2))


def test_a_high_order_of_diff():
    values = np.random.default_rng(4).integers(0, 9, 5000)
    with counting() as growth:
        assert_same(jf.diff(jf.asarray(values), 3000), np.diff(values, 3000))
    assert growth["compiles"] < 10


@pytest.mark.parametrize(
    "call", ["jf.diff(x, 0)", "jf.clip(x)", "jf.clip(x, -300, 300)", "jf.nan_to_num(x)"]
)
def test_with_nothing_to_do_the_result_is_still_a_copy(call):
    x = jf.ones(2, jf.int8)
    eval(call)[...] = 5
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize("dtype", ["bool", *SIGNED, *UNSIGNED, *FLOATS, "float16"])
def test_clip_of_special_values(dtype):
    values = special_values(dtype) if dtype != "float16" else np.float16([0, 1, -np.inf, np.nan])
    host = values[:, None, None], values[:, None], values
    x, low, high = map(jf.asarray, host)
    assert_within(jf.clip(x, low, high), np.clip(*host), 0)
    assert_within(jf.clip(x, max=high), np.clip(host[0], None, values), 0)
    assert_within(jf.clip(x, a_min=1, a_max=None), np.clip(host[0], 1, None), 0)
    assert_within(jf.clip(x, 0.5, 2), np.clip(host[0], 0.5, 2), 0)
    assert_within(jf.clip(x, -1000, 60_000), np.clip(host[0], -1000, 60_000), 0)


def test_integer_bounds_of_another_dtype_saturate():
    for dtype, other in itertools.permutations(SIGNED + UNSIGNED, 2):
        values, bounds, limits = special_values(dtype), special_values(other), np.iinfo(dtype)
        held = np.array(
            [min(max(bound, limits.min), limits.max) for bound in bounds.tolist()], dtype
        )
        x = jf.asarray(values[:, None])
        assert_same(jf.clip(x, bounds), np.maximum(values[:, None], held))
        assert_same(jf.clip(x, None, bounds), np.minimum(values[:, None], held))


def test_the_dtype_of_clip():
    x = jf.asarray([0, 5], jf.float32)
    assert_same(jf.clip(x, jf.asarray(0.1), 2**70), np.float32([0.1, 5]))
    assert_same(jf.clip([0, 5], [0.5, 0.5], 3), np.array([0.5, 3]))
    assert_same(jf.clip(7, 0, 5), np.int64(5))
    assert jf.clip(x, 1, 2, out=x) is x
    assert x.tolist() == [1, 2]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", *FLOATS])
def test_isclose_of_special_values(dtype):
    values = special_values(dtype)
    x = jf.asarray(values)
    for options in {}, {"rtol": 0.5, "atol": 0}, {"atol": 1, "equal_nan": True}:
        with np.errstate(all="ignore"):
            want = np.isclose(values[:, None], values, **options)
            assert_same(jf.isclose(x[:, None], x, **options), want)
            for number in 1, -300, 0.1, np.inf, np.nan:
                want = np.isclose(values, number, **options)
                assert_same(jf.isclose(x, number, **options), want, f"{number} {options}")


def test_whole_arrays_compare_to_a_bool():
    assert jf.allclose([1j, 1e10], [1.000001j, 1.000001e10]) is True
    assert jf.allclose([1j, 1], [1.001j, 1]) is False
    assert jf.allclose(jf.nan, jf.nan) is False
    assert jf.allclose([], 1) is True
    assert jf.array_equal([1, 2], [1.0, 2.0]) is True
    assert jf.array_equal([1, 1], [1]) is False
    assert jf.array_equal([jf.nan], [jf.nan]) is False
    assert jf.array_equal([jf.nan, 1], [jf.nan, 1], equal_nan=True) is True


@pytest.mark.parametrize("dtype", ["float16", *FLOATS, "complex64"])
def test_nan_to_num(dtype):
    values = np.array([np.nan, np.inf, -np.inf, -0.0, 2], dtype)
    if values.dtype.kind == "c":
        values.imag = values.real[::-1]
    x = jf.asarray(values)
    assert_same(jf.nan_to_num(x), np.nan_to_num(values))
    assert_same(jf.nan_to_num(x[0]), np.nan_to_num(values[0]))
    for options in {"nan": np.inf, "posinf": -np.inf, "neginf": 3}, {"posinf": np.nan}:
        assert_same(jf.nan_to_num(x, **options), np.nan_to_num(values, **options))
    assert_same(x, values)
    assert jf.nan_to_num(x, copy=False) is x
    assert_same(x, np.nan_to_num(values))
