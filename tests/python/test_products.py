"""matmul on each of its paths. Small whole numbers make every order of summing exact."""

import numpy as np
import pytest

import jitfuse as jf
from support import DTYPES, assert_same, counting, run_python


def only_on_the_cpu(*values):
    return [pytest.param(value, marks=pytest.mark.cpu) for value in values]


INEXACT = ["float32", "float64", "complex64", "complex128"]
KERNEL_DTYPES = [*INEXACT, "int32", "int64"]
ISAS = ["baseline", *only_on_the_cpu("avx2", "avx512")]
MATMULS = ["tiled", *only_on_the_cpu("onednn", "cblas")]
LIBRARIES = [("onednn", "float32"), *(("cblas", dtype) for dtype in INEXACT)]

# Rows, depth and columns: several blocks each way, few rows, few columns, and slices. Then vectors,
# first for the routine and then for formulas.
SHAPES = [(55, 803, 70), (13, 400, 1100), (3, 130, 333), (700, 3, 5), (5, 9001, 7)]
SHAPES += [(1, 70, 91), (91, 70, 1), (1, 4507, 5), (7, 8300, 1), (4201, 17, 1)]
SHAPES += [(5, 7, 1), (1, 7, 5), (1, 300, 1), (20, 1, 30)]

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def default_matmul():
    yield
    jf.set_option("matmul", None)


def whole(shape, dtype):
    values = rng.integers(0 if np.dtype(dtype).kind == "u" else -3, 4, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.integers(-3, 4, shape)
    return np.asarray(values).astype(dtype)


def assert_equal(got, want, label=""):
    np.testing.assert_array_equal(np.asarray(got), want, err_msg=str(label), strict=True)


def layouts(host):
    """The same matrix by rows, by columns, with gaps, and backwards."""
    spread = np.zeros((2 * host.shape[0], 3 * host.shape[1]), host.dtype)
    spread[::2, ::3] = host
    return [
        jf.asarray(host),
        jf.asarray(host.T.copy()).T,
        jf.asarray(spread)[::2, ::3],
        jf.asarray(host[::-1].copy())[::-1],
    ]


def check_layouts(dtype, shapes):
    exact = "complex128" if np.dtype(dtype).kind == "c" else "float64"
    for rows, depth, columns in shapes:
        a, b = whole((rows, depth), dtype), whole((depth, columns), dtype)
        want = (a.astype(exact) @ b.astype(exact)).astype(dtype)
        rights = layouts(b)
        for i, x in enumerate(layouts(a)):
            for j, y in enumerate(rights):
                if i == j or i + j == 1:
                    assert_equal(jf.matmul(x, y), want, (rows, depth, columns, i, j))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", KERNEL_DTYPES)
def test_the_tiled_kernel_takes_any_layout(isa, dtype):
    jf.set_option("matmul", "tiled")
    jf.set_option("isa", isa)
    jf.set_option("threads", 3)
    check_layouts(dtype, SHAPES)


@pytest.mark.cpu
@pytest.mark.parametrize(("library", "dtype"), LIBRARIES)
def test_a_library_takes_any_layout(library, dtype):
    """A library that is asked for and missing is an error, so this cannot pass without it."""
    jf.set_option("matmul", library)
    jf.set_option("threads", 3)
    check_layouts(dtype, SHAPES)


@pytest.mark.parametrize("dtype", [*DTYPES, "float16", "complex64", "complex128"])
def test_every_dtype(dtype):
    for shapes in [(7, 5), (5, 9)], [(5,), (5, 9)], [(7, 5), (5,)], [(5,), (5,)], [(7, 1), (1, 9)]:
        a, b = (whole(shape, dtype) for shape in shapes)
        assert_equal(jf.matmul(a, b), a @ b, shapes)
        for other in ("int8", "uint64", "float32"):
            unlike = abs(b.real).astype(other)
            assert_equal(jf.matmul(a, unlike), a @ unlike, other)


@pytest.mark.parametrize("dtype", DTYPES[1:9])
def test_integers_wrap(dtype):
    limits = np.iinfo(dtype)
    a, b = (rng.integers(limits.min, limits.max, s, dtype) for s in [(19, 40), (40, 37)])
    assert_equal(jf.matmul(a, b), a @ b)
    assert_equal(jf.matmul(a, b[:, 0]), a @ b[:, 0])


def test_bools_do_not_wrap():
    a = np.zeros((3, 512), bool)
    a[0], a[1, 7] = True, True
    assert_equal(jf.matmul(a, a.T), a @ a.T)
    assert_equal(jf.matmul(a, a[0]), a @ a[0])


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_halves_are_rounded_once(name):
    dtype = getattr(jf, name)
    a, b = whole((9, 3000), "float32") + 3, whole((3000, 4), "float32") + 3
    x, y = jf.astype(jf.asarray(a), dtype), jf.astype(jf.asarray(b), dtype)
    for got, exact in (jf.matmul(x, y), a @ b), (jf.matmul(x, y[:, 0]), a @ b[:, 0]):
        assert got.dtype == dtype
        want = jf.astype(jf.asarray(exact), dtype)
        assert_same(jf.astype(got, jf.float32), jf.astype(want, jf.float32))


STACKS = [
    ((5, 3, 4), (5, 4, 2)),
    ((2, 5, 3, 4), (4, 6)),
    ((3, 4), (2, 5, 4, 6)),
    ((2, 1, 3, 4), (5, 4, 6)),
    ((2, 5, 3, 4), (2, 1, 4, 6)),
    ((5, 1, 4), (4, 6)),
    ((5, 1, 4), (5, 4, 6)),
    ((3, 4), (2, 5, 4, 1)),
    ((2, 1, 3, 4), (2, 5, 4, 1)),
    ((2, 3, 4), (5, 1, 4, 1)),
    ((4,), (2, 5, 4, 6)),
    ((2, 5, 3, 4), (4,)),
    ((37, 101, 3, 3), (37, 101, 3, 3)),
    ((3, 70, 200), (3, 200, 130)),
    ((2, 3, 8200), (2, 8200, 3)),
    ((3, 9, 20), (3, 20, 1)),
    ((3, 9, 20), (20,)),
    ((20,), (3, 20, 9)),
    ((3, 0), (0, 4)),
    ((0,), (0,)),
    ((0, 3), (3, 4)),
    ((0, 3, 4), (1, 4, 2)),
    ((1,) * 62 + (2, 8200), (8200, 2)),
]


@pytest.mark.parametrize("matmul", MATMULS)
def test_stacks_broadcast(matmul):
    jf.set_option("matmul", matmul)
    jf.set_option("threads", 4)
    for shapes in STACKS:
        a, b = (whole(shape, "float32") for shape in shapes)
        want = np.dot(a[(0,) * 62], b)[(None,) * 62] if a.ndim == 64 else a @ b
        x, y = jf.asarray(a), jf.asarray(b)
        assert_equal(jf.matmul(x, y), want, shapes)
        if a.ndim < 64:
            assert_equal(jf.matmul(x[::-1], y), a[::-1] @ b, shapes)


def test_rows_and_columns_may_repeat():
    a, b = whole(40, "float64"), whole((40, 1), "float64")
    x, y = jf.broadcast_to(jf.asarray(a), (30, 40)), jf.broadcast_to(jf.asarray(b), (40, 50))
    assert_equal(jf.matmul(x, y), np.full((30, 50), (a @ b)[0]))


@pytest.mark.parametrize("matmul", MATMULS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nan_and_infinity_spread(matmul, dtype):
    jf.set_option("matmul", matmul)
    a, b = whole((23, 31), dtype), whole((31, 21), dtype)
    a[0], a[3, 30], a[5, 2], b[7, 20], b[30, 4] = 0, np.inf, np.nan, -np.inf, np.inf
    with np.errstate(invalid="ignore"):
        want = (a[:, :, None] * b).sum(1)
    assert_equal(jf.matmul(a, b), want)
    assert_equal(jf.matmul(a, b[:, 20]), want[:, 20])
    assert_equal(jf.matmul(a[0], b), want[0])


def test_a_sum_is_never_minus_zero():
    for depth in (1, 3):
        assert_same(jf.matmul(-np.ones((2, depth)), np.zeros((depth, 2))), np.zeros((2, 2)))


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_the_tiled_kernel_gives_the_same_bits_on_any_threads(dtype):
    jf.set_option("matmul", "tiled")
    vectors = [(1, 700, 1001), (1001, 700, 1)]
    for rows, depth, columns in [(211, 500, 301), (4, 700, 1001), (9, 20000, 9), *vectors]:
        a, b = (rng.standard_normal(s).astype(dtype) for s in [(rows, depth), (depth, columns)])
        results = set()
        for threads in (1, 2, 3, 16):
            jf.set_option("threads", threads)
            got = np.asarray(jf.matmul(a, b))
            results.add(got.tobytes())
        assert len(results) == 1
        np.testing.assert_allclose(got, a @ b, rtol=0, atol=depth * np.finfo(dtype).eps)


def test_views_reach_the_routine_without_a_copy():
    x, y = jf.asarray(whole((4, 30, 20), "float32")), jf.asarray(whole((50, 30), "float32"))
    with counting() as pending:
        products = [
            jf.matmul(jf.permute_dims(x, (0, 2, 1)), y.T),
            jf.matmul(y[::2], jf.broadcast_to(x, (3, 4, 30, 20))),
            jf.einsum("bij,ki->bjk", x, y),
            jf.tensordot(x, x, axes=([0, 1], [0, 1])),
        ]
    with counting() as computed:
        jf.eval(*products)
    assert (pending["launches"], computed["launches"], computed["compiles"]) == (0, 4, 0)


def test_a_pending_matrix_is_stored_only_for_several_vectors():
    host = whole((300, 300), "float64")
    x, v = jf.asarray(host), jf.asarray(host[0])
    cases = [(v[:, None] - v, host[0, :, None] - host[0], False), (x + 1, host + 1, True)]
    for matrix, want, stored in cases:
        with counting() as growth:
            assert_equal(matrix @ (matrix @ v), want @ want @ host[0])
        assert (growth["bytes_live"] + growth["device_bytes_live"] >= host.nbytes) == stored


def test_a_later_write_is_not_seen():
    x = jf.ones((8, 8))
    jf.eval(x)
    product = jf.matmul(x, x)
    x[...] = 0
    assert_equal(product, np.full((8, 8), 8.0))


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        (((), (3,)), "no axes"),
        (((2, 3), (2, 3)), r"float64 \(2, 3\) by float64 \(2, 3\).*differ in length"),
        (((2, 1), (3,)), "differ in length"),
        (((2, 3, 3), (4, 3, 3)), "do not broadcast"),
        (((2**40, 2), (2, 2**40)), ""),
    ],
)
def test_bad_shapes(shapes, words):
    with pytest.raises((ValueError, MemoryError), match=f"^matmul: .*{words}"):
        jf.matmul(*map(jf.ones, shapes))


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("matmul", "loaded"), [("tiled", []), ("onednn", ["libdnnl"]), ("cblas", ["libopenblas"])]
)
def test_a_library_loads_at_first_use_and_survives_a_fork(matmul, loaded):
    program = """
        def libraries():
            with open("/proc/self/maps") as maps:
                text = maps.read()
            return [name for name in ("libdnnl", "libopenblas") if "/" + name in text]
        def total():
            x = jf.ones((256, 256), dtype=jf.float32)
            return float(jf.sum(jf.matmul(x, x)))
        before, first = libraries(), total()
        if not (child := os.fork()):
            os._exit(total() != first)
        report([before, libraries(), first, os.waitpid(child, 0)[1]])
    """
    got = run_python(program, JITFUSE_MATMUL=matmul, JITFUSE_THREADS=2, JITFUSE_TIER="tcc")
    assert got == [[], loaded, 256**3, 0]
