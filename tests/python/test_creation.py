"""The functions that make arrays, against NumPy."""

import array
import itertools

import numpy as np
import pytest

import jitfuse as jf
from support import NUMPY_DTYPES, assert_same, assert_within, counting, random_values

# Each is evaluated with xp as NumPy and as jitfuse.
CALLS = """
xp.asarray(True)
xp.asarray(2**63)
xp.asarray(1j)
xp.asarray(2, xp.complex64)
xp.asarray([])
xp.asarray([[], []], dtype=xp.int8)
xp.asarray([True, 2])
xp.asarray([[1, 2.5], (3, 4)])
xp.asarray([1, 2j])
xp.asarray(range(3))
xp.asarray(array.array("h", [1, -2]))
xp.asarray([xp.arange(2), xp.ones(2, xp.float32)])
xp.asarray([[xp.arange(2)], [[2, 3]]], dtype=xp.float32)
xp.asarray([0.5, xp.sum(xp.ones(3))])
xp.array(3, ndmin=2)
xp.array([[1, 2]], float, ndmin=1)
xp.ascontiguousarray(3)
xp.copy([1, 2])
xp.zeros((2, 3), float)
xp.ones(2, complex)
xp.full((2, 1), 1 - 2j)
xp.full((2, 2), [1, 2], "float16")
xp.zeros_like([1, 2], shape=(2, 3))
xp.ones_like([1, 2], xp.float32, shape=())
xp.full_like([1, 2], 2.5, shape=3)
xp.arange(start=1, stop=9, step=3)
xp.linspace(0, 1)
xp.linspace(-3, 2**63, 7)
xp.linspace(start=2, stop=-1, num=10, endpoint=False)
xp.linspace(0, 1, 11, retstep=True)
xp.linspace(0, 1, 11, False, True)
xp.linspace(0, 1, 1, retstep=True)[0]
xp.linspace(-5, 5, 7, dtype=int)
xp.linspace(0, 4 - 8j, 5)
xp.linspace(0, 1, 7, dtype=xp.complex64)
xp.linspace(xp.float32(0.1), 7, 33)
xp.linspace(xp.int8(-100), xp.int8(100), 9)
xp.eye(3)
xp.eye(3, k=1)
xp.eye(2, 4, -1, int)
xp.identity(2, bool)
xp.tril([1, 2, 3])
xp.meshgrid()
xp.meshgrid([1, 2])
xp.meshgrid([1, 2], [0.5, 1, 2], [1j])
xp.meshgrid([1, 2], [3, 4, 5], [], indexing="ij")
xp.meshgrid([[1, 2], [3, 4]], 5)
xp.meshgrid([1, 2], [3, 4, 5], [6, 7], sparse=True)
xp.meshgrid([1, 2], [3, 4, 5], indexing="ij", sparse=True)
xp.indices((2, 3))
xp.indices(())
xp.indices((2, 0, 3), float, sparse=True)
xp.fromfunction(lambda i, j, by: (i * j + 1) / by, (3, 4), by=7)
xp.fromfunction(lambda i: i % 3, (5,), dtype=xp.int32)
xp.mgrid[:3]
xp.mgrid[0.3:2:0.1]
xp.mgrid[-1:1:7j]
xp.mgrid[0:3, 5:1:-2]
xp.mgrid[0:2, 0.3:2:0.1, 0:1:1j]
xp.ogrid[-2:0.8:9j, 0:3]
"""

ERRORS = [
    ("jf.linspace(0, 1, -1)", ValueError, "linspace.*-1.*negative"),
    ("jf.linspace(0, 1, 2**64)", ValueError, "linspace.*out of range"),
    ("jf.linspace(0, 1, 2**60)", ValueError, "linspace.*too large"),
    ("jf.linspace(0, 1, 2.0)", TypeError, "integer"),
    ("jf.linspace([0, 1], 2)", ValueError, r"linspace.*scalars.*\(2,\)"),
    ("jf.linspace(0, 1j, dtype=float)", TypeError, "linspace.*imaginary"),
    ("jf.linspace(0, 1, device='tpu')", ValueError, "tpu"),
    ("jf.eye(-1)", ValueError, "eye.*negative"),
    ("jf.eye(2**40)", ValueError, "eye.*too large"),
    ("jf.eye(2**64 + 2)", ValueError, "eye.*out of range"),
    ("jf.triu(1)", ValueError, "triu.*no axes"),
    ("jf.diag(jf.ones((2, 2, 2)))", ValueError, r"diag.*\(2, 2, 2\)"),
    ("jf.diag([1], 2**30)", ValueError, "diag.*too large"),
    ("jf.diag([1], 1 - 2**63)", ValueError, "diag.*too large"),
    ("jf.meshgrid([1], indexing='yx')", ValueError, "meshgrid.*yx"),
    ("jf.meshgrid(*[[1]] * 65)", ValueError, "meshgrid.*64"),
    ("jf.meshgrid(*[[1, 2]] * 60)", ValueError, "meshgrid.*too large"),
    ("jf.indices((2, -1))", ValueError, "indices.*negative"),
    ("jf.mgrid[0:2, 3]", TypeError, "slices"),
    ("jf.array(1, ndmin=65)", ValueError, "64"),
    ("jf.array([1], copy=False)", ValueError, "copy"),
]


@pytest.mark.parametrize("call", CALLS.strip().splitlines())
def test_as_in_numpy(call):
    got, want = (eval(call, {"xp": xp, "array": array}) for xp in (jf, np))
    if not isinstance(want, tuple):
        got, want = (got,), (want,)
    assert isinstance(got, tuple)
    for one, other in zip(got, want, strict=True):
        assert isinstance(one, jf.Array)
        assert_same(one, other)


@pytest.mark.parametrize(("call", "error", "message"), ERRORS)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        eval(call)


def test_linspace_has_numpys_bits(tier):
    rng = np.random.default_rng(1)
    for count, endpoint in itertools.product([0, 1, 2, 17, 70_001], [False, True]):
        start, stop = (rng.standard_normal(2) * 10.0 ** rng.integers(-9, 9, 2)).tolist()
        want = np.linspace(start, stop, count, endpoint)
        assert_same(jf.linspace(start, stop, count, endpoint), want)


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64", "uint8", "bool"])
def test_linspace_is_rounded_once(dtype):
    assert_same(jf.linspace(0, 99.7, 301, dtype=dtype), np.linspace(0, 99.7, 301, dtype=dtype))


def test_complex_linspace_ends_exactly():
    got, want = jf.linspace(0.1 + 3j, -7 + 0.3j, 50), np.linspace(0.1 + 3j, -7 + 0.3j, 50)
    assert_within(got, want, 2e-15)
    assert_same(got[::49], want[::49])


def test_linspace_between_pending_ends_is_lazy():
    x = jf.asarray([3.0, -1.0, 2.0])
    with counting() as growth:
        line = jf.linspace(jf.min(x), jf.max(x), 9)
    assert growth["launches"] == 0
    assert_same(line, np.linspace(-1, 3, 9))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_matrices_beside_every_diagonal(dtype):
    rng = np.random.default_rng(2)
    shapes, diagonals = [(0, 3), (1, 1), (3, 5), (37, 18)], [-40, -2, 0, 1, 17]
    for shape, k in itertools.product(shapes, diagonals):
        batch = random_values(rng, (2, *shape), dtype)
        x = jf.asarray(batch)
        assert_same(jf.eye(*shape, k=k, dtype=dtype), np.eye(*shape, k=k, dtype=dtype))
        assert_same(jf.tril(x, k=k), np.tril(batch, k))
        assert_same(jf.triu(x.mT[:, ::-1], k=k), np.triu(batch.mT[:, ::-1], k))
        assert_same(jf.diag(x[1], k), np.diag(batch[1], k))
        assert_same(jf.diag(x[1, :, 0], k), np.diag(batch[1, :, 0], k))


def test_zeros_replace_nan_and_far_diagonals_do_not_wrap():
    x = jf.full((2, 2), jf.nan)
    assert_same(jf.tril(x), np.array([[np.nan, 0], [np.nan, np.nan]]))
    for k in (2**32, 2**63 - 1, 2**64):
        assert_same(jf.tril(x, k), x)
        assert_same(jf.tril(x, -k), np.zeros((2, 2)))
        assert_same(jf.eye(2, k=k), np.zeros((2, 2)))
        assert jf.diag(x, -k).shape == (0,)


def test_bfloat16():
    made = [
        (jf.asarray([1, 2.5, 257], dtype=jf.bfloat16), [1, 2.5, 256]),
        (jf.linspace(0, 1, 3, dtype=jf.bfloat16), [0, 0.5, 1]),
        (jf.eye(1, 2, dtype=jf.bfloat16), [[1, 0]]),
        (jf.triu(jf.full((2, 2), 3, jf.bfloat16)), [[3, 3], [0, 3]]),
        (jf.diag(jf.ones(1, jf.bfloat16), 1), [[0, 1], [0, 0]]),
    ]
    for x, want in made:
        assert (x.dtype, x.tolist()) == (jf.bfloat16, want)


@pytest.mark.parametrize(
    ("call", "shares"),
    [
        ("jf.asarray(x)", True),
        ("jf.asarray(x, copy=False)", True),
        ("jf.array(x, copy=None, ndmin=3)", True),
        ("jf.ascontiguousarray(x[1:])", True),
        ("jf.astype(x, x.dtype, copy=False)", True),
        ("jf.ascontiguousarray(x[:, 0])", False),
        ("jf.asarray(x, copy=True)", False),
        ("jf.asarray([x])", False),
        ("jf.array(x)", False),
        ("jf.copy(x)", False),
        ("jf.astype(x, x.dtype)", False),
        ("jf.tril(x, 9)", False),
        ("jf.diag(x[0, :1])", False),
        ("jf.meshgrid(x[0])[0]", False),
        ("jf.meshgrid(x[0], sparse=True)[0]", False),
    ],
)
def test_what_shares_elements(call, shares):
    x = jf.ones((2, 2))
    eval(call)[...] = 5
    assert bool(jf.any(x == 5)) == shares


def test_grids_and_triangles_take_no_memory():
    n = 3000
    with counting() as growth:
        i, j = jf.meshgrid(jf.arange(n), jf.arange(n), indexing="ij")
        total = jf.sum(jf.tril(i - j) + jf.eye(n, dtype=int) + jf.diag(jf.arange(n)))
        assert int(total) == (n**3 - n) // 6 + n + n * (n - 1) // 2
    assert growth["bytes_live"] < 100_000
    assert growth["launches"] == 1


def test_new_sizes_and_values_compile_nothing():
    def make(n):
        line = jf.linspace(-n, 1 / n, n)
        jf.eval(line, jf.eye(n, k=n % 7), jf.tril(jf.ones((n, n)), n % 5))

    make(100)
    with counting() as growth:
        for n in range(101, 120):
            make(n)
    assert growth["compiles"] == 0
