"""NumPy's short forms, the methods of its ufuncs, memory orders, and setting a shape."""

import numpy as np
import pytest

import jitfuse as jf
from support import NUMPY_DTYPES, assert_same, assert_within, counting

REAL_DTYPES = [dtype for dtype in NUMPY_DTYPES if "complex" not in dtype]


def sample(shape, dtype):
    """Small whole numbers, whose sums and products are exact in any order."""
    values = np.random.default_rng(0).integers(0, 4, shape)
    return np.asarray(values * (1 + 1j) if "complex" in dtype else values).astype(dtype)


def compare(program, *arrays):
    want = program(np, *[array.copy() for array in arrays])
    got = program(jf, *map(jf.asarray, arrays))
    assert isinstance(got, tuple) == isinstance(want, tuple)
    for pair in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
        assert_same(*pair)


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_methods_of_ufuncs(dtype):
    def program(xp, x):
        names = ["add", "multiply", "maximum", "minimum", "logical_and", "logical_or"]
        return (
            *[getattr(xp, name).reduce(x) for name in names],
            *[getattr(xp, name).outer(x, x[0]) for name in [*names, "less"]],
            xp.add.reduce(x, axis=None, keepdims=True),
            xp.logical_and.reduce([x > 0, x < 3]),
            xp.add.accumulate(x),
            xp.multiply.accumulate(x, axis=1),
            xp.add.outer(x[0, 0], x),
        )

    compare(program, sample((3, 4), dtype))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "maximum", "minimum"])
def test_at_counts_every_repeat(name, dtype):
    def program(xp, x, values):
        at = getattr(xp, name).at
        at(x, [0, 2, 0, -3], values)
        at(x.T, (xp.asarray([1, 1, 3]), xp.asarray([2, 2, 0])), values[0, 1])
        at(x[1], [], values[0, 0])
        at(x, (slice(1, None), [0, 0]), values[1, :2])
        return x

    arrays = sample((3, 4), dtype), sample((4, 4), dtype)
    if (name, dtype) == ("subtract", "bool") or ("complex" in dtype and name[0] == "m"):
        with pytest.raises(TypeError):
            program(jf, *map(jf.asarray, arrays))
    else:
        compare(program, *arrays)


def test_at_takes_no_memory_for_what_it_leaves_alone():
    x = jf.asarray(np.ones((1000, 1000)))
    jf.trim()
    with counting() as growth:
        jf.add.at(x, ([7, 3, 7, -993], [1, 2, 1, 1]), [1, 2, 3, 4])
        jf.eval(x)
    assert growth["bytes_live"] + growth["bytes_pooled"] < x.nbytes / 2
    assert (x[7, 1], x[3, 2], x.sum()) == (9, 3, x.size + 10)


def test_a_refused_at_changes_nothing():
    x = jf.arange(4)
    with pytest.raises(IndexError):
        jf.add.at(x, jf.asarray([1, 4]), 1)
    with pytest.raises(TypeError, match=r"add\.at: cannot write a result of float64 into int64"):
        jf.add.at(x, [1], 0.5)
    assert x.tolist() == [0, 1, 2, 3]


def test_shortest_paths():
    def program(xp, path):
        for k in range(len(path)):
            path[:] = xp.minimum(path[:], xp.add.outer(path[:, k], path[k, :]))
        return path

    compare(program, np.random.default_rng(0).integers(1, 99, (30, 30), np.int32))


def test_setting_a_shape():
    def program(xp, x):
        view, before = x[1:], x + 1
        view.shape = (2, -1, 2)
        view[0, 1] = 9
        x.shape = before.shape = 12
        return x, view, before

    compare(program, sample((3, 4), "int32"))
    x = jf.zeros((3, 4)).T
    for shape in 12, (5, 2):
        with pytest.raises(ValueError, match="reshape"):
            x.shape = shape
    assert x.shape == (4, 3)


@pytest.mark.parametrize("order", ["C", "F"])
def test_memory_orders(order):
    def program(xp, x):
        made = [
            xp.zeros((3, 4), float, order),
            xp.ones((3, 4), order=order),
            xp.full((3, 4), x[0], order=order),
            xp.array(x, order=order),
            xp.array(x.T, "f4", order=order),
            xp.asarray(x, order=order),
        ]
        for k, array in enumerate(made):
            array.ravel("C")[1] = 10 + k
            array.ravel("F")[2] = 20 + k
        return (x, *made)

    compare(program, sample((3, 4), "int64"))
    x = jf.empty((3, 4), order=order)
    assert jf.asarray(x, order=order, copy=False) is x
    with pytest.raises(ValueError, match="needs a copy"):
        jf.asarray(x.T, order=order, copy=False)
    with pytest.raises(ValueError, match="not 'X'"):
        jf.zeros(3, order="X")


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_writes(dtype):
    def program(xp, x, cube):
        xp.copyto(x[0], x[1])
        xp.copyto(x, x[::-1], where=x != 0)
        xp.copyto(x[:, 1], True)
        xp.fill_diagonal(x[1:], 0)
        xp.fill_diagonal(x.T, cube[0, 0])
        xp.fill_diagonal(cube, 1)
        return x, cube

    compare(program, sample((3, 4), dtype), sample((3, 3, 3), dtype))


def test_positions():
    def program(xp, x):
        return (
            *xp.unravel_index(xp.argmax(x), x.shape),
            *xp.unravel_index(x * 7, (2, 3, 4)),
            *xp.triu_indices(4, 1),
            *xp.tril_indices(3, -1, 5),
            xp.bincount(x.ravel()),
            xp.bincount(x[0], x[1] / 4, minlength=7),
            xp.bincount(x[0] > 1),
            xp.bincount(x[0, :0], minlength=2),
        )

    compare(program, sample((3, 4), "int16"))


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float32", "float64"])
def test_medians_and_gradients(dtype):
    def program(xp, x):
        return (
            xp.median(x),
            xp.median(x, keepdims=True),
            xp.median(x, 0),
            xp.median(x, -1, keepdims=True),
            xp.gradient(x[0]),
            xp.gradient(x[:2], 0.3, axis=0),
            *xp.gradient(x, 0.1),
            *xp.gradient(x, 2, xp.float64(0.7), axis=(1, 0)),
        )

    values = sample((5, 6), dtype)
    compare(program, values)
    if values.dtype.kind == "f":
        values[1, 2] = np.nan
        compare(program, values)


def test_logspace():
    assert_within(jf.logspace(-2, 3, 7), np.logspace(-2, 3, 7), 1e-12)
    assert_same(jf.logspace(0, 4, 4, False, 2, "f4"), np.array([1, 2, 4, 8], "f4"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jf.copyto(jf.arange(2), 0.5), TypeError, "copyto: cannot write float64"),
        (lambda: jf.copyto(np.ones(2), 1), TypeError, "copyto: can write only"),
        (lambda: jf.fill_diagonal(jf.ones(2), 1), ValueError, "fill_diagonal: shape"),
        (lambda: jf.unravel_index(6, (2, 3)), ValueError, "unravel_index: 6 is out of range"),
        (lambda: jf.bincount([1, -2]), ValueError, "bincount: the number -2 is negative"),
        (lambda: jf.bincount([0.5]), TypeError, "bincount: takes integers"),
        (lambda: jf.bincount([1], [1, 2]), ValueError, "bincount: needs a vector"),
        (lambda: jf.gradient([1]), ValueError, "gradient: axis 0"),
        (lambda: jf.gradient([1, 2], [0, 1]), ValueError, "gradient: a spacing"),
        (lambda: jf.gradient([1, 2], 1, 1), TypeError, "gradient: there are 2 spacings"),
        (lambda: jf.seterr(all="raise"), ValueError, "seterr: floating-point errors are ignored"),
        (lambda: jf.random.exponential(-1), ValueError, "exponential: the scale -1"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_error_settings_can_be_put_back():
    assert set(jf.seterr(**jf.seterr(all="ignore")).values()) == {"ignore"}


def test_older_random_names():
    old, new = jf.random.RandomState(3), jf.random.default_rng(3)
    assert_same(old.rand(2, 3), new.random((2, 3)))
    assert_same(old.randn(4), new.standard_normal(4))
    assert_same(old.randint(2, 9, 5), new.integers(2, 9, 5))


def test_exponential_waits():
    waits = jf.random.default_rng(0).exponential([1, 3], (100_000, 2))
    assert waits.min() >= 0
    assert_within(waits.mean(0), np.array([1.0, 3.0]), 0.04)
    assert_within((waits > [2, 6]).mean(0), np.full(2, np.exp(-2)), 0.005)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_lists_that_hold_elements_stay_lazy(dtype):
    def program(xp, x):
        return (
            xp.array([x[0], x[1]]),
            xp.array([[1, 0], (True, x.sum())]),
            xp.array([[0.5, 1, 2], x * x]),
            xp.array([np.ones(2, "f4"), [x[2], x[0]]], "c8"),
        )

    values = sample(3, dtype)
    compare(program, values)
    pending = jf.asarray(values) * True
    with counting() as growth:
        program(jf, pending)
    assert growth["launches"] == 0


def test_a_jitted_function_builds_a_matrix_of_elements():
    turn = jf.jit(lambda v: jf.array([[1, -v[0]], [v[1], 0]]))
    assert turn(jf.asarray([2, 3])).tolist() == [[1, -2], [3, 0]]
    assert turn(jf.asarray([4, 5])).tolist() == [[1, -4], [5, 0]]


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, value: jf.isin(value, x),
        lambda x, value: jf.isclose(x, value, 0, 1e-12),
        lambda x, value: jf.clip(x, value),
        lambda x, value: jf.clip(value, x),
        lambda x, value: jf.searchsorted(x, value),
        lambda x, value: jf.dot(x, value),
    ],
)
def test_a_traced_float_is_as_weak_as_a_plain_one(function, dtype):
    x = jf.asarray([0, 0.1, 1], dtype)
    assert_same(jf.jit(function)(x, 0.1), function(x, 0.1))
