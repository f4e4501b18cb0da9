"""The elementwise functions of complex numbers: their errors, special values and branch cuts."""

import itertools

import numpy as np
import pytest

import jitfuse as jf
from support import DTYPES, assert_same

COMPLEX = ["complex64", "complex128"]
INF, NAN = np.inf, np.nan

# The greatest error allowed, in ULP of the result's magnitude.
BOUNDS = {
    **dict.fromkeys(["abs", "sign", "square", "reciprocal", "sqrt"], 2.5),
    **dict.fromkeys(["log", "log1p", "log2", "log10", "asin", "acos", "atan"], 5),
    **dict.fromkeys(["asinh", "acosh", "atanh", "exp", "exp2", "expm1"], 6),
    **dict.fromkeys(["sin", "cos", "tan", "sinh", "cosh", "tanh"], 8),
}
EXACT = ["conj", "positive", "negative", "round", "isnan", "isinf", "isfinite"]


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def join(re, im, dtype=np.clongdouble):
    z = np.empty(np.broadcast(re, im).shape, dtype)
    z.real, z.imag = re, im
    return z


def split(z):
    z = np.asarray(z)
    return np.stack([z.real, z.imag], -1)


def assert_identical(got, want, label=""):
    assert_same(split(got), split(want), label)


def grid(sizes, dtype):
    values = np.concatenate([sizes, np.negative(sizes)])
    return join(values[:, None], values, dtype).ravel()


def special_grid(dtype):
    return grid([0, 0.5, 1, 2, 4, 1e-20, 1e30, INF, NAN], dtype)


def finite_samples(dtype, count=4000, seed=0):
    """Every size, the edges of overflow, the branch points, the unit circle and the poles."""
    rng, limits = np.random.default_rng(seed), np.finfo(dtype)
    least, overflow = limits.minexp - limits.nmant, np.log(limits.max)

    def powers(low, high):
        return rng.choice([-1, 1], count) * np.exp2(rng.uniform(low, high, count))

    def coordinates():
        kinds = [
            powers(least, limits.maxexp - 0.001),
            powers(-8, 8),
            powers(-70, 70),
            rng.uniform(-2, 2, count),
            rng.uniform(-25, 25, count),
            rng.choice([-1, 1], count) * (overflow + rng.uniform(-2, 2, count)),
            rng.choice([-1, 1], count) + powers(-limits.nmant - 2, 0),
            rng.integers(-8, 9, count) * np.pi / 2 + powers(-limits.nmant - 2, 0),
        ]
        return np.choose(rng.integers(len(kinds), size=count), kinds)

    circle = np.exp(1j * powers(-20, 2))
    edges = [0, limits.smallest_subnormal, limits.tiny, 1, 3, 2.0**60, 2.0**61, limits.max]
    edges.append(overflow - least * np.log(2) - 1)  # Its exp times the least sine is finite.
    drawn = [join(coordinates(), coordinates()) for _ in range(4)]
    return np.concatenate([*drawn, circle, circle - 1, grid(edges, dtype)]).astype(dtype)


def true_value(name, z):
    """In long double. NumPy's own expm1 and log1p are inaccurate near 0."""
    z = z.astype(np.clongdouble)
    x, y = z.real, z.imag
    if name == "expm1":
        near = np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2
        return join(
            np.where((abs(x) < 1) & np.isfinite(y), near, np.exp(z).real - 1), np.exp(z).imag
        )
    if name == "log1p":
        far = np.log(join(x + 1, y))
        return join(np.where(abs(z) < 0.5, np.log1p(x * (x + 2) + y * y) / 2, far.real), far.imag)
    return getattr(np, name)(z)


def errors(got, want):
    """In ULP of the magnitude. A part that overflows must be that infinity, or next to it."""
    got = np.asarray(got)
    limits = np.finfo(got.dtype)
    got, want = (
        np.clip(split(z).astype(np.longdouble), -limits.max, limits.max) for z in (got, want)
    )
    size = np.hypot(*want.T)
    ulp = np.maximum(
        np.ldexp(np.longdouble(limits.eps), np.frexp(size)[1] - 1), limits.smallest_subnormal
    )
    return np.hypot(*(got - want).T) / np.where(size == 0, limits.smallest_subnormal, ulp)


def assert_accurate(got, want, bound, *operands):
    wrong = np.flatnonzero(~(errors(got, want) <= bound))
    assert not len(wrong), [z[wrong[:3]] for z in (*operands, np.asarray(got), want)]


def measurable(name, z):
    """Leaves out the poles, and the angles of exp2 that long double cannot measure."""
    if name == "exp2":
        return z[abs(z.imag) < 256]
    return z[z != 0] if name == "reciprocal" else z


@pytest.mark.parametrize("dtype", COMPLEX)
@pytest.mark.parametrize("name", BOUNDS)
def test_errors_over_the_whole_range(name, dtype):
    z = measurable(name, finite_samples(dtype))
    if name == "square":
        z = z[abs(z) < np.sqrt(np.finfo(dtype).max)]
    want = true_value(name, z)
    for isa in (None, "baseline"):
        jf.set_option("isa", isa)
        assert_accurate(getattr(jf, name)(jf.asarray(z)), want, BOUNDS[name], z)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_log_has_an_accurate_real_part_on_the_unit_circle(dtype):
    z = np.exp(1j * np.linspace(0.1, 6, 1000)).astype(dtype)
    got = np.asarray(jf.log(jf.asarray(z))).real
    np.testing.assert_allclose(got, true_value("log", z).real, rtol=1e-3)


def standard_value(name, z):
    """C's Annex G, but where the standard differs; and where a part's sign is unspecified."""
    if name in ("sin", "tan", "asin", "atan"):
        want, free = standard_value(name + "h", join(z.imag, z.real))
        return want[:, ::-1], free[:, ::-1]
    if name == "cos":
        return standard_value("cosh", join(-z.imag, z.real))
    x, y = z.real, z.imag
    want = true_value(name, z)
    if name == "tanh":
        want.imag = np.where(np.isinf(x), np.copysign(0, y), want.imag)
        want.real = np.where(x == 0, x, want.real)
    if name == "acosh":
        want.imag = np.where((x == 0) & np.isnan(y), np.pi / 2, want.imag)
    if name == "expm1":
        want.real += 0
    if name == "sign":
        want[np.isnan(z)] = complex(NAN, NAN)
    return split(want), split(join(1, 1)) * ~(np.isfinite(y) & ~np.isnan(x))[:, None] != 0


@pytest.mark.parametrize("dtype", COMPLEX)
@pytest.mark.parametrize("name", [name for name in BOUNDS if name not in ("square", "reciprocal")])
def test_special_values_and_both_sides_of_each_cut(name, dtype):
    z = special_grid(dtype)
    z = z[abs(z.imag) != z.real.dtype.type(1e30)] if name == "exp2" else z
    got = split(getattr(jf, name)(jf.asarray(z)))
    want, free = standard_value(name, z)
    want = want.astype(got.dtype)
    if name in ("log", "log1p", "sqrt", "asinh", "acos", "acosh", "atanh", "asin", "atan"):
        free &= np.isnan(z)[:, None]
    if name == "sign":
        free |= want == 0
    got, want = np.where(free, abs(got), got), np.where(free, abs(want), want)
    close = np.isclose(got, want, rtol=1e-5, atol=1e-37) & (np.signbit(got) == np.signbit(want))
    wrong = ~(close | np.isnan(got) & np.isnan(want)).all(axis=1)
    assert not wrong.any(), (z[wrong], got[wrong], want[wrong])


@pytest.mark.parametrize("dtype", COMPLEX)
def test_exact_functions(dtype):
    z = np.concatenate([special_grid(dtype), grid([1.5, 2.5, 2.75], dtype)])
    for name in EXACT:
        assert_identical(getattr(jf, name)(jf.asarray(z)), getattr(np, name)(z), name)
    for name in ("add", "subtract", "equal", "not_equal"):
        for other in (z[:, None], z.real[:, None], 2, -0.0, 1j):
            function, held = getattr(jf, name), jf.asarray(other) if np.ndim(other) else other
            assert_identical(function(jf.asarray(z), held), getattr(np, name)(z, other), name)
            assert_identical(function(held, jf.asarray(z)), getattr(np, name)(other, z), name)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_products_and_quotients_over_the_whole_range(dtype):
    a, b = (
        finite_samples(dtype),
        np.random.default_rng(1).permutation(finite_samples(dtype, seed=1)),
    )
    limits = np.finfo(dtype)
    edges = grid([limits.smallest_subnormal * 8, limits.tiny, 3, limits.max], dtype)
    a = np.concatenate([a, np.repeat(edges, edges.size)])
    b = np.concatenate([b, np.tile(edges, edges.size)])
    product, quotient = a.astype(np.clongdouble) * b, a.astype(np.clongdouble) / b
    for name, want, bound in (("multiply", product, 2.5), ("divide", quotient, 3.5)):
        fits = abs(want) < limits.max
        got = getattr(jf, name)(jf.asarray(a[fits]), jf.asarray(b[fits]))
        assert_accurate(got, want[fits], bound, a[fits], b[fits])


@pytest.mark.parametrize("dtype", COMPLEX)
def test_zeros_of_products_and_quotients_have_numpys_signs(dtype):
    z = grid([0, 2, 4], dtype)
    x = jf.asarray(z)
    for other in (z[:, None], z.real[:, None]):
        assert_identical(x * jf.asarray(other), z * other)
        assert_identical(jf.asarray(other) * x, other * z)
    axes = z[(z.real == 0) != (z.imag == 0)]
    assert_identical(x[:, None] / jf.asarray(axes), z[:, None] / axes)
    assert_identical(jf.square(x), np.square(z))
    assert_identical(
        jf.reciprocal(jf.asarray(axes[axes.imag == 0])), np.reciprocal(axes[axes.imag == 0])
    )


def test_infinities_in_arithmetic():
    z = jf.asarray([complex(INF, 1)])
    assert_identical(2 * z, [complex(INF, 2)])
    assert_identical(z / 2, [complex(INF, 0.5)])
    assert_identical(jf.asarray([1 + 1j]) / z, [0j])
    assert_identical(
        jf.asarray([1 - 1j, 1, 0]) / 0j, [complex(INF, -INF), complex(INF, NAN), complex(NAN, NAN)]
    )


@pytest.mark.parametrize("dtype", COMPLEX)
def test_small_whole_powers_are_exact(dtype):
    z = np.array([1j, -1, 1 + 1j, 2, -1 + 1j], dtype)
    exponents = np.arange(-99, 100, dtype="int8")
    want = np.array([[complex(base) ** int(n) for base in z] for n in exponents], dtype)
    assert np.array_equal(jf.asarray(z) ** jf.asarray(exponents[:, None]), want)
    for n, row in zip(exponents.tolist(), want, strict=True):
        assert np.array_equal(jf.asarray(z) ** n, row), n
    assert np.array_equal(jf.asarray(np.array([2 + 3j], dtype)) ** 5.0, [122 - 597j])


@pytest.mark.parametrize("dtype", COMPLEX)
def test_powers(dtype):
    rng = np.random.default_rng(0)
    a, b = (join(*rng.uniform(-4, 4, (2, 5000)), dtype) for _ in range(2))
    for exponent in (b, b.real, b.real.round(), 2.5, -0.25 + 1j, 0.5, 7, -3):
        got = jf.asarray(a) ** (jf.asarray(exponent) if np.ndim(exponent) else exponent)
        wide = a.astype(np.clongdouble)
        assert_accurate(got, wide**exponent, 5 + 5 * abs(exponent * np.log(wide)), a)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_special_powers(dtype):
    nowhere, huge = complex(NAN, NAN), np.finfo(dtype).max
    cases = [(0, 0, 1), (nowhere, 0, 1), (INF, 0, 1), (0, 3, 0), (0, 2.5, 0), (0, 1 + 1j, 0)]
    cases += [(0, -2.5, nowhere), (0, 1j, nowhere), (INF, 2.5, INF), (INF, -2.5, 0), (1, 1e30, 1)]
    cases += [(complex(huge, huge), -4, 0), (complex(INF, 1), 1, complex(INF, 1))]
    for base, exponent, want in cases:
        for held in (exponent, jf.asarray(np.array([exponent], dtype))):
            got = jf.asarray(np.array([base], dtype)) ** held
            np.testing.assert_array_equal(split(got), split([want + 0j]), str((base, exponent)))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_the_tiers_give_the_same_bits(dtype):
    z = jf.asarray(np.concatenate([special_grid(dtype), finite_samples(dtype, 200)]))
    names = ["abs", "sign", "reciprocal", "sqrt", "expm1", "log1p", "cosh", "tanh", "acos", "atanh"]
    results = {}
    for tier in ("tcc", "native"):
        jf.set_option("tier", tier)
        results[tier] = [getattr(jf, name)(z) for name in names] + [z[::-1] / z, z ** z[::-1]]
        jf.eval(*results[tier])
    for first, second in zip(*results.values(), strict=True):
        assert_identical(first, second)


def test_promotion():
    for left, right in itertools.product([*DTYPES, "float16", *COMPLEX], COMPLEX):
        a, b = np.ones(2, left), np.ones(2, right)
        for name in ("add", "multiply", "divide", "pow", "equal"):
            assert_identical(
                getattr(jf, name)(jf.asarray(a), jf.asarray(b)), getattr(np, name)(a, b)
            )
        assert_identical(jf.asarray(a) * 2j, a * 2j, left)


@pytest.mark.parametrize("name", ["less", "less_equal", "greater", "greater_equal"])
def test_comparisons_take_the_real_parts_first(name):
    parts = [-np.inf, -0.0, 0.0, 1.0, np.nan]
    z = np.array([complex(real, imag) for real in parts for imag in parts])
    with np.errstate(invalid="ignore"):
        want = getattr(np, name)(z[:, None], z)
    np.testing.assert_array_equal(getattr(jf, name)(z[:, None], z), want, strict=True)


@pytest.mark.parametrize("name", ["maximum", "minimum", "remainder", "floor_divide", "hypot"])
def test_what_needs_an_order_is_refused(name):
    with pytest.raises(TypeError, match=f"{name}: is not defined for complex128"):
        getattr(jf, name)(jf.asarray([1j]), 1.0)
