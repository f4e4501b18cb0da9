"""float16 against NumPy and bfloat16 against its definition, bit for bit."""

import math
from fractions import Fraction

import numpy as np
import pytest

import jitfuse as jf
import reference
from support import DTYPES, assert_same, special_values

# Explicit bits of mantissa, and the exponent of the least normal number.
FORMATS = {"float16": (10, -14), "bfloat16": (7, -126)}

ROUNDING = ["negative", "abs", "sign", "square", "sqrt", "reciprocal", "floor", "ceil", "trunc"]
ROUNDING += ["round", "conj", "isnan", "isinf", "isfinite", "signbit"]
ARITHMETIC = ["add", "subtract", "multiply", "divide", "fmod", "copysign", "equal", "less"]

half = pytest.mark.parametrize("half", FORMATS)


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(params=[None, "avx2", "baseline"])
def target(request, tier):
    if request.param == "avx2" and jf.get_option("isa") != "avx512":
        pytest.skip("no other test would run")
    jf.set_option("isa", request.param)


def every_value(half):
    """In float32, in the order of their bits."""
    bits = np.arange(2**16, dtype=np.uint32)
    if half == "float16":
        return bits.astype(np.uint16).view(np.float16).astype(np.float32)
    return (bits << 16).view(np.float32)


def rounded(values, half):
    """The nearest half, ties to even, in float32."""
    mantissa, least = FORMATS[half]
    values = values.astype(np.result_type(values, np.float64))
    step = np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 1, least) - mantissa)
    near = np.rint(values / step) * step
    return np.where(abs(near) >= 2.0 ** (2 - least), near * np.inf, near).astype(np.float32)


def stored(values, half):
    array = jf.astype(jf.asarray(values), half)
    jf.eval(array)
    return array


def check(results, wanted, half):
    """Evaluates the results together. Halves go to memory before they are widened."""
    jf.eval(*results.values())
    for name, result in results.items():
        want = wanted[name]
        if want.dtype.kind == "f":
            assert result.dtype == getattr(jf, half), name
            result, want = jf.astype(result, jf.float32), rounded(want, half)
        assert_same(result, want, name)


def around_every_tie(half, dtype):
    values = np.unique(abs(every_value(half)))[:-2].astype(np.float64)
    ties = (values + np.append(values[1:], 2 * values[-1] - values[-2])) / 2
    ties = np.concatenate([values, ties]).astype(dtype)
    sizes = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    return np.concatenate([sizes, -sizes, special_values(dtype)])


def pairs(half):
    """Every value beside a random one and a near one, and all pairs of special values."""
    rng, values = np.random.default_rng(0), every_value(half)
    near = values[(np.arange(2**16) + rng.integers(-3000, 3000, 2**16)) % 2**16]
    special = np.append(
        rounded(special_values("float32"), half), values[[1, 0x8001, 0x7BFF, 0x7F7F]]
    )
    a, b = np.meshgrid(special, special)
    return np.concatenate([values, values, a.ravel()]), np.concatenate(
        [rng.permutation(values), near, b.ravel()]
    )


def test_the_reference_rounds_as_numpy_does():
    values = around_every_tie("float16", "float64")
    assert_same(rounded(values, "float16"), values.astype(np.float16).astype(np.float32))


def test_float16_has_numpys_bits():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = jf.asarray(values)
    assert np.asarray(jf.where(x == x, x, x)).tobytes() == values.tobytes()
    assert_same(jf.astype(x, jf.float32), values.astype(np.float32))
    a, b = (side.astype(np.float16) for side in pairs("float16"))
    x, y = jf.asarray(a), jf.asarray(b)
    for name in [*ARITHMETIC, "remainder"]:
        assert_same(getattr(jf, name)(x, y), getattr(np, name)(a, b), name)
    assert_same(x // y, np.where(np.isinf(a) | np.isinf(b), a / b, a // b))
    assert_same((x * y + 0.1) / x - y, (a * b + 0.1) / a - b)


@half
def test_floats_are_rounded_once(half, target):
    wanted = {dtype: around_every_tie(half, dtype) for dtype in ("float32", "float64")}
    check({name: jf.astype(jf.asarray(x), half) for name, x in wanted.items()}, wanted, half)


@half
def test_scalars_are_rounded_once(half):
    values = np.append(around_every_tie(half, "float64")[::997], special_values("float64"))
    got = [float(jf.full((), value, dtype=getattr(jf, half))) for value in values.tolist()]
    assert_same(np.float32(got), rounded(values, half))


@half
def test_integers_are_rounded_once(half):
    ties = [
        (2 * odd + 1 << shift) + off
        for shift in range(56)
        for odd in (128, 129, 1024, 1025)
        for off in (-1, 0, 1)
    ]
    for dtype in DTYPES[1:-2]:
        limits = np.iinfo(dtype)
        fitting = [n for tie in ties for n in (tie, -tie) if limits.min <= n <= limits.max]
        values = np.append(special_values(dtype), np.array(fitting, dtype))
        check({dtype: jf.astype(jf.asarray(values), half)}, {dtype: np.longdouble(values)}, half)


@half
def test_every_value_cast_to_every_dtype(half, target):
    values = every_value(half)
    x = stored(values, half)
    casts = {dtype: jf.astype(x, dtype) for dtype in [*DTYPES, "float16"]}
    jf.eval(*casts.values())
    for dtype, cast in casts.items():
        assert_same(cast, reference.astype(values, dtype), dtype)


@half
def test_exact_functions_are_correctly_rounded(half, target):
    a, b = pairs(half)
    x, y, a, b = stored(a, half), stored(b, half), np.float64(a), np.float64(b)
    results = {name: getattr(jf, name)(x) for name in ROUNDING}
    results |= {name: getattr(jf, name)(x, y) for name in ARITHMETIC}
    wanted = {name: getattr(np, name)(a) for name in ROUNDING}
    wanted |= {name: getattr(np, name)(a, b) for name in ARITHMETIC}
    results["where"], wanted["where"] = jf.where(x < y, x, y), np.where(a < b, a, b)
    results["chain"] = x * y / x
    wanted["chain"] = rounded(a * b, half) / a
    check(results, wanted, half)


@half
def test_nextafter(half, target):
    a, b = pairs(half)
    ordered = np.unique(every_value(half))[:-1]
    place = np.searchsorted(ordered, a) + (b > a) - (b < a)
    step = ordered[np.minimum(place, ordered.size - 1)]
    want = np.where(a == b, b, np.where(step == 0, np.copysign(0, a), step))
    want[np.isnan(a) | np.isnan(b)] = np.nan
    check({"next": jf.nextafter(stored(a, half), stored(b, half))}, {"next": want}, half)


def rounded_to_odd(a, b, c):
    """a * b + c as a float64 that rounds to a half as the exact value does."""
    near = a * b + c
    if not math.isfinite(near):
        return near
    lost = Fraction(a) * Fraction(b) + Fraction(c) - Fraction(near)
    even = near / math.ulp(near) % 2 == 0
    return math.nextafter(near, math.copysign(math.inf, lost)) if lost and even else near


@half
def test_fma_is_rounded_once(half, target):
    rng, values = np.random.default_rng(0), every_value(half)
    # Three times an odd mantissa is often a tie, which the least addend decides.
    ties = [rng.choice(values, 1000), np.full(1000, 3), rng.choice(values[[0, 1, 0x8001]], 1000)]
    operands = np.concatenate([ties, rng.choice(values, (3, 1003))], axis=1, dtype=np.float32)
    want = np.array([rounded_to_odd(*three) for three in operands.T.tolist()])
    x, y, z = (stored(row, half) for row in operands)
    check({"fma": jf.fma(x, y, z)}, {"fma": want}, half)
    assert_same(jf.astype(jf.fma(x, y, z), jf.float64), np.float64(rounded(want, half)))


@half
@pytest.mark.parametrize("name", sorted(reference.TRANSCENDENTAL))
def test_other_functions_round_their_float32_result(half, name):
    operands = pairs(half) if name in reference.BINARY else [every_value(half)]
    function = getattr(jf, name)
    want = np.asarray(function(*map(jf.asarray, operands)))
    check({name: function(*[stored(x, half) for x in operands])}, {name: want}, half)


def test_promotion():
    halves = jf.ones(2, dtype=jf.float16)
    for dtype in DTYPES:
        assert_same(halves + jf.ones(2, dtype=dtype), np.ones(2, np.float16) + np.ones(2, dtype))
    brain = jf.ones(2, dtype=jf.bfloat16)
    assert (brain * 0.1).dtype == (brain + jf.ones(2, dtype=jf.int8)).dtype == jf.bfloat16
    assert (brain + halves).dtype == (brain + jf.ones(2, dtype=jf.int16)).dtype == jf.float32


@half
def test_reductions_accumulate_in_float32(half):
    x = jf.ones((3, 5000), dtype=getattr(jf, half))
    results = {"sum": jf.sum(x), "columns": jf.sum(x.T, axis=0), "mean": jf.mean(x * 1024)}
    results |= {"max": jf.max(x), "prod": jf.prod(stored(np.float32([256, 256, 2**-8]), half))}
    wanted = {"sum": 15000, "columns": [5000] * 3, "mean": 1024, "max": 1, "prod": 256}
    check(results, {name: np.array(want, float) for name, want in wanted.items()}, half)
