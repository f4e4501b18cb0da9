"""Complex arrays as arrays: views, writes, parts, casts and reductions."""

import numpy as np
import pytest

import jitfuse as jf
from support import DTYPES, assert_same, counting

pytestmark = pytest.mark.parametrize("dtype", ["complex64", "complex128"])


def numbers(shape, dtype, seed=0):
    """Small whole parts, whose sums and products are exact in any order."""
    re, im = np.random.default_rng(seed).integers(-4, 5, (2, *shape))
    return np.asarray(re + 1j * im, dtype)


def assert_equal(got, want):
    np.testing.assert_array_equal(np.asarray(got), want, strict=True)


VIEWS = [
    lambda xp, z: z[1],
    lambda xp, z: z[2, 3, 4],
    lambda xp, z: z[::-1, 1::2, None, ::-3],
    lambda xp, z: z[:, :0],
    lambda xp, z: z[..., 5],
    lambda xp, z: xp.permute_dims(z, (2, 0, 1))[1:],
    lambda xp, z: xp.reshape(z, (-1, 2))[:, 1],
]


@pytest.mark.parametrize("pending", [False, True])
def test_views_are_read_and_written(dtype, pending):
    for view in VIEWS:
        results = []
        for xp in (np, jf):
            z = xp.asarray(numbers((3, 4, 19), dtype))
            z = z * 1j if pending else z
            before = view(xp, z) + 1
            part = view(xp, z)
            if part.ndim:
                part *= 2 - 1j
                part.imag[...] = part.real + 1
            results.append((before, part, z))
        for want, got in zip(*results, strict=True):
            assert_equal(got, want)


def test_copies_and_broadcasts(dtype):
    z = numbers((3, 5), dtype)
    x = jf.asarray(z)
    assert_equal(jf.reshape(x.T, (-1,)), z.T.reshape(-1))
    assert_equal(
        jf.broadcast_to(x[:, :1], (2, 3, 4)) * 1j, np.broadcast_to(z[:, :1], (2, 3, 4)) * 1j
    )
    for copy in (+x, jf.conj(x), x**1):
        copy[...] = 0
    assert_equal(x, z)


def test_assignments(dtype, tier):
    results = []
    for xp in (np, jf):
        z = xp.asarray(numbers((6, 33), dtype))
        z[0] = 2
        z[1, ::2] = 1 - 2j
        z[2] = xp.arange(33)
        z[:, 1:] = z[:, :-1]
        z[3:] = xp.asarray(numbers((33,), "complex128", 1))
        z[4] = z[4, ::-1] * z[5]
        z.real[5], z.imag[5] = z.imag[5] + 0, z.real[5] + 0
        results.append(z)
    assert_equal(results[1], results[0])


def test_parts_write_through_and_see_writes(dtype):
    x = jf.asarray(np.array([1 + 2j, 3 + 4j], dtype)) * 1
    re, im, earlier = jf.real(x), jf.imag(x), x + 0
    re += 10
    x[1] = 7j
    assert_equal(x, np.array([11 + 2j, 7j], dtype))
    assert (re.tolist(), im.tolist(), earlier.tolist()) == ([11, 0], [2, 7], [1 + 2j, 3 + 4j])


def test_casts(dtype):
    for source in [*DTYPES, "float16", "complex64", "complex128"]:
        values = np.arange(5).astype(source)
        assert_equal(jf.astype(jf.asarray(values), dtype), values.astype(dtype))
    z = np.array([0, -0.0, 1j, 2, complex(0, np.nan), 0.1 + 1e-60j], dtype)
    for target in ("bool", "complex64", "complex128"):
        assert_equal(jf.astype(jf.asarray(z), target), z.astype(target))
    with pytest.raises(TypeError, match="imaginary"):
        jf.astype(jf.asarray(z), jf.float64)
    with pytest.raises(TypeError, match="imaginary"):
        jf.zeros(6)[:] = jf.asarray(z)


def test_conditions(dtype):
    a, b = numbers((200,), dtype), numbers((200,), dtype, 1)
    x, y = jf.asarray(a), jf.asarray(b)
    assert_equal(jf.where(x, y, 1.5), np.where(a, b, 1.5))
    assert_equal(jf.where(abs(x) < 3, 1j, x.real), np.where(abs(a) < 3, 1j, a.real))
    assert_same(jf.logical_xor(x, y), np.logical_xor(a, b))


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()])
def test_reductions(dtype, axis):
    z = numbers((4, 2, 64), dtype)
    units = np.array([1, 1j, -1, -1j, 1, 1, 1j, 1 + 1j], dtype)[z.real.astype(int) % 8]
    for keepdims in (False, True):
        for name, values in {"sum": z, "mean": z, "prod": units, "any": z, "all": z}.items():
            got = getattr(jf, name)(jf.asarray(values), axis=axis, keepdims=keepdims)
            assert_equal(got, getattr(np, name)(values, axis=axis, keepdims=keepdims))


@pytest.mark.parametrize("count", [0, 1, 2, 3, 17, 1001])
def test_products_of_any_length(dtype, count):
    z = np.exp(1j * np.arange(2 * count).reshape(2, count)).astype(dtype)
    want = np.prod(z.astype(np.clongdouble), axis=1)
    got = jf.prod(jf.asarray(z), axis=1)
    np.testing.assert_allclose(got, want, rtol=count * np.finfo(dtype).eps)
    assert_equal(jf.sum(jf.asarray(z[:, :0]), axis=1), np.zeros(2, dtype))


def test_a_formula_is_one_launch(dtype):
    c = jf.asarray(numbers((50, 50), dtype)) / 4
    jf.eval(c)
    with counting() as growth:
        z = c
        for _ in range(4):
            z = z * z + c
        jf.eval(abs(z) < 2)
    assert growth["launches"] == 1


def test_new_exponents_need_few_kernels(dtype):
    x = jf.asarray(numbers((9,), dtype))
    with counting() as growth:
        for n in range(1, 150):
            jf.eval(x**n)
            jf.eval(x ** (n + 0.25j))
    assert growth["compiles"] <= 10


@pytest.mark.parametrize("exponent", [0.5, 2.0, -3.0, 1.5])
def test_a_power_does_not_show_where_its_exponent_came_from(dtype, exponent):
    z = jf.asarray([-2, -4, 3 + 4j, 0.1 - 7j, 0, complex(np.inf, 1)], dtype)
    stored = jf.asarray([exponent] * 6, z.real.dtype)
    assert_same(z ** stored[0], z ** (stored * 1)[0])
    assert_same(z ** stored[0], z**stored)
    assert_same(jf.jit(jf.pow)(z, exponent), z**exponent)


def test_complex_products_of_new_lengths_do_not_recompile(dtype):
    z = jf.full(200, 1j, dtype)
    with counting() as growth:
        for length in range(200):
            assert complex(jf.prod(z[:length])) == 1j ** (length % 4)
    assert growth["compiles"] + growth["disk_hits"] <= 4
