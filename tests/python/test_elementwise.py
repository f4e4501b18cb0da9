"""Every function's promotion and values against NumPy, special values included."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import jitfuse as jf
import reference
from reference import BINARY, REFUSALS, UNARY, assert_elementwise
from support import DTYPES, FLOATS, assert_same, special_values

WEAK_SCALARS = [False, True, 0, 1, 2, -1, 3, 127, 128, 255, 256, -129, 2**31, 2**63, -(2**63)]
WEAK_SCALARS += [0.5, -0.0, 2.0, -1.0, 0.1, 1e300, np.inf, np.nan]


def all_pairs(left, right):
    a, b = np.meshgrid(special_values(left), special_values(right))
    return a.ravel(), b.ravel()


def start(name, *operands):
    """The pending result, or None once it has refused the operands as NumPy does."""
    held = [x if reference.is_weak(x) else jf.asarray(x) for x in operands]
    try:
        reference.elementwise(name, *operands)
    except REFUSALS as refusal:
        with pytest.raises(next(kind for kind in REFUSALS if isinstance(refusal, kind))):
            getattr(jf, name)(*held)
        return None
    return getattr(jf, name)(*held)


def check(name, *operands):
    result = start(name, *operands)
    if result is not None:
        assert_elementwise(result, name, *operands)


@pytest.mark.parametrize("name", UNARY)
def test_unary_function_of_every_dtype(name):
    for dtype in DTYPES:
        check(name, special_values(dtype))


@pytest.mark.parametrize("name", BINARY)
def test_binary_function_of_every_pair_of_dtypes(name):
    for left, right in itertools.product(DTYPES, repeat=2):
        check(name, *all_pairs(left, right))


@pytest.mark.parametrize("name", BINARY)
def test_python_scalars_are_weak_on_either_side(name):
    for dtype, scalar in itertools.product(DTYPES, WEAK_SCALARS):
        check(name, special_values(dtype), scalar)
        check(name, scalar, special_values(dtype))


def test_where_of_every_pair_of_dtypes():
    for left, right in itertools.product(DTYPES, repeat=2):
        a, b = all_pairs(left, right)
        check("where", np.arange(a.size) % 3 == 0, a, b)
    for dtype in DTYPES:
        values = special_values(dtype)
        check("where", values, 1.5, -2)
        for scalar in WEAK_SCALARS:
            check("where", np.arange(values.size) % 2 == 0, values, scalar)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_function_evaluated_together(tier, dtype):
    a, b = all_pairs(dtype, dtype)
    x, y = jf.asarray(a), jf.asarray(b)
    calls = [(name, (a,), (x,)) for name in UNARY] + [(name, (a, b), (x, y)) for name in BINARY]
    calls.append(("where", (a < b, a, b), (x < y, x, y)))
    # The float functions of an integer are a cast and the float's own kernel.
    if dtype not in FLOATS:
        calls = [
            call for call in calls if call[0] == "pow" or call[0] not in reference.TRANSCENDENTAL
        ]
    calls = [call for call in calls if start(call[0], *call[1]) is not None]
    results = [getattr(jf, name)(*held) for name, _, held in calls]
    casts = [jf.astype(x, target) for target in DTYPES]
    jf.eval(*results, *casts)
    for (name, operands, _), result in zip(calls, results, strict=True):
        assert_elementwise(result, name, *operands)
    for target, result in zip(DTYPES, casts, strict=True):
        assert_same(result, reference.astype(a, target), f"{dtype} to {target}")


@pytest.mark.parametrize("dtype", FLOATS)
def test_arithmetic_is_exact_on_random_bits(tier, dtype):
    rng = np.random.default_rng(0)
    a, b = (np.frombuffer(rng.bytes(80_000), dtype) for _ in range(2))
    near = rng.uniform(-100, 100, (2, a.size)).astype(dtype)
    a, b = np.concatenate([a, near[0]]), np.concatenate([b, near[1]])
    x, y = jf.asarray(a), jf.asarray(b)
    names = [
        "add",
        "subtract",
        "multiply",
        "divide",
        "floor_divide",
        "remainder",
        "fmod",
        "nextafter",
    ]
    results = [getattr(jf, name)(x, y) for name in names]
    powers = {exponent: x**exponent for exponent in (2, 0.5, -1)}
    jf.eval(*results, *powers.values())
    for name, result in zip(names, results, strict=True):
        assert_elementwise(result, name, a, b)
    for exponent, result in powers.items():
        assert_elementwise(result, "pow", a, exponent)


def nearest(exact, dtype):
    guess = np.array(float(exact), dtype)
    around = [guess, np.nextafter(guess, np.inf), np.nextafter(guess, -np.inf)]
    return min(
        around, key=lambda x: (abs(Fraction(float(x)) - exact), x.view(f"u{x.itemsize}") % 2)
    )


@pytest.mark.parametrize("isa", [None, "baseline"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_fma_rounds_once_on_every_instruction_set(tier, isa, dtype):
    jf.set_option("isa", isa)
    a, b = np.random.default_rng(0).standard_normal((2, 600)).astype(dtype)
    b[::2] = 3  # Often a tie, which the tiny addend decides.
    c = np.where(b == 3, np.finfo(dtype).tiny, -a * b)
    exact = [
        Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in np.transpose([a, b, c]).tolist()
    ]
    want = np.array([nearest(value, dtype) for value in exact])
    assert_same(jf.fma(jf.asarray(a), jf.asarray(b), jf.asarray(c)), want)
    huge = np.finfo(dtype).max.item()
    assert_same(jf.fma(jf.full(1, huge, dtype=dtype), 2, -huge), np.full(1, huge, dtype))


def test_fma_of_integers_wraps():
    for dtype in DTYPES[:-2]:
        a, b = all_pairs(dtype, dtype)
        assert_same(jf.fma(jf.asarray(a), jf.asarray(b), jf.asarray(a[::-1])), a * b + a[::-1])


def test_departures_from_numpy():
    inf, nan = np.inf, np.nan
    assert jf.sqrt(jf.asarray([4], jf.uint8)).dtype == jf.float32
    assert_same(jf.astype(jf.asarray([1e10, -1e10, nan]), jf.int8), np.int8([127, -128, 0]))
    assert_same(
        jf.asarray([inf, -inf, 1, -1]) // jf.asarray([2, 2, -inf, inf]), [inf, -inf, -0.0, -0.0]
    )
    assert_same(jf.asarray([-inf, -0.0]) ** 0.5, [inf, 0.0])
    assert_same(jf.asarray([1, -1, -1, 2]) ** jf.asarray([-3, -3, -2, -1]), [1, -1, 1, 0])
    assert_same(jf.reciprocal(jf.asarray([0, 1, -1, 2])), [0, 1, -1, 0])
    assert jf.conj(jf.asarray([True])).dtype == jf.bool
    with pytest.raises(ValueError, match="negative"):
        jf.asarray([2]) ** -1


@pytest.mark.parametrize("huge", [2**64, -(2**63) - 1, 10**30, -(10**30)])
def test_integers_beyond_64_bits(huge):
    for dtype in DTYPES[1:]:
        values = special_values(dtype)
        assert_same(jf.logical_and(jf.asarray(values), huge), values != 0)
        for name in ("add", "multiply", "divide", "less", "greater_equal", "equal", "not_equal"):
            check(name, values, huge)
            check(name, huge, values)
    with pytest.raises(OverflowError):
        jf.ones(1) + 10**400
    assert jf.all(jf.arange(3) < 10**400)
