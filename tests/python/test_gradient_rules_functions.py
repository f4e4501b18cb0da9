"""Gradients of the functions that are not single elementwise ops, against differences."""

import numpy as np
import pytest

import jitfuse as jf
from differences import check_gradients, distinct, gradients
from support import assert_same, counting

V, M, T = (5,), (3, 4), (2, 3, 4)
PICKS = np.array([2, 0, 2, -1])
MASK = np.array([[1, 0, 0, 1], [0, 1, 0, 0], [1, 1, 0, 1]], bool)


def written(index, view=lambda x: x):
    def write(x, value):
        view(x)[index] = value
        return x

    return write


def updated_in_place(x, y):
    before = x * 2
    row = x[1]
    row *= y
    x[:, 1:] += x[:, :-1]
    return before, row, x


def put(x, values):
    jf.put_along_axis(x, jf.asarray([[0, 0], [3, 1], [2, -1]]), values, 1)
    return x


def evaluating(x, y):
    product = jf.tanh(x @ y)
    jf.eval(product)
    ordered = jf.sort(product * float(jf.sum(product) < 100))
    jf.eval(ordered, x)
    ordered[0] = jf.cumulative_sum(product[1])
    jf.eval(ordered)
    return ordered * product


def by_complex_numbers(x, y):
    z = x + 1j * y
    return abs(z * z + jf.exp(z)), jf.angle(z), jf.imag(jf.conj(z) / (z + 3))


def scattered(op):
    table = [[0, 2, 0, 7], [2, 0, 3, 3], [-1, 0, 1, 2]]
    return lambda y: jf.reindex_reduce(y, op, [4], ["@e0(i0, i1)"], extras=[table])


CASES = {
    "slices": (lambda x: (x[1:, ::-2], x[..., 1, None], x[0, 1, 2], x[:0]), T),
    "axes": (lambda x: (x.T, x.mT, jf.moveaxis(x, 0, 2), jf.flip(x, axis=(0, 2))), T),
    "reshapes": (lambda x: (x.reshape(4, 6)[1:, 2:5], x.mT.reshape(-1)[3::2], x.flatten()), T),
    "views of views": (lambda x: x.reshape(6, 4)[::-1].T[1:, ::2].reshape(3, 3)[:, None], T),
    "broadcasts": (lambda x: (jf.broadcast_to(x[:, :1], T), jf.full(T, x[0, 0])), M),
    "diagonals": (lambda x: (jf.diagonal(x, 1), jf.trace(x), jf.diag(x[0], -1), jf.diag(x)), M),
    "triangles": (lambda x: (jf.tril(x), jf.triu(x, k=1)), T),
    "meshgrid": (lambda x, y: jf.meshgrid(x, y), V, (2,)),
    "linspace": (lambda x, y: jf.linspace(x, y, 5), (), ()),
    "lists": (lambda x, y: jf.asarray([[x, 2.0], [y, x]]), (), ()),
    "concat": (
        lambda x, y: (jf.concat([x, y, x], axis=1), jf.concat([y, x], axis=None)),
        M,
        (3, 2),
    ),
    "long concat": (lambda x: jf.concat([x[k % 5 :] for k in range(40)]), V),
    "stack": (lambda x, y: [jf.stack([x, y, x], axis=axis) for axis in range(3)], M, M),
    "split": (lambda x: [*jf.unstack(x, axis=1), *jf.split(x, 2, axis=2)], T),
    "roll": (lambda x: (jf.roll(x, (1, -2), axis=(1, 2)), jf.roll(x, 5)), T),
    "tile": (lambda x: (jf.tile(x, (2, 1, 3)), jf.repeat(x, 2, axis=0)), M),
    "repeat by counts": (lambda x: jf.repeat(x, jf.asarray([2, 0, 3]), axis=1), T),
    "pad with a value": (lambda x, y: jf.pad(x, [(1, 2), (0, 3)], constant_values=y), M, ()),
    **{
        f"pad by {mode}": (lambda x, mode=mode: jf.pad(x, [(1, 7), (5, 2)], mode), M)
        for mode in ("constant", "edge", "wrap", "reflect", "symmetric")
    },
    "clip": (lambda x, y: (jf.clip(x, -0.9, 1.01), jf.clip(x, y), jf.nan_to_num(x)), M, (4,)),
    "complex": (by_complex_numbers, V, V),
    "take": (lambda x: (jf.take(x, jf.asarray(PICKS), axis=1), x[:, PICKS, PICKS[:, None]]), T),
    "take_along_axis": (lambda x: jf.take_along_axis(x * x, jf.asarray([PICKS]), axis=0), M),
    "read by a mask": (lambda x: (x[:, MASK], x.T[MASK.T], x[:, MASK[:, 0]], x[x > 9]), T),
    "read by a mask and integers": (lambda x: x[[1, 0], :, MASK[0]], T),
    "read a broadcast by a mask": (lambda x: jf.broadcast_to(x, M)[MASK], (4,)),
    "write a slice": (written(np.s_[:, 1:, ::-2]), T, (2, 1)),
    "write an element": (written((1, 2)), M, ()),
    "write everything": (written(...), M, (4,)),
    "write through a view": (written(np.s_[1:, 0], lambda x: x.reshape(6, 4).T), T, (3,)),
    "write in place": (updated_in_place, M, (4,)),
    "write by a mask": (written(np.s_[:, MASK]), T, (2, 6)),
    "write one number by a mask": (written(MASK), M, ()),
    "write one row by a mask": (written(np.s_[:, MASK[:, 0]]), T, (2, 1, 4)),
    "write long rows by a mask": (written(MASK[0]), (4, 40), ()),
    "write a view by a mask": (written(MASK.T, lambda x: x[1].T), T, (6,)),
    "write by integers": (written(PICKS), V, (4,)),
    "write rows by integers": (written(np.s_[:, PICKS]), T, (2, 4, 4)),
    "write one row by integers": (written(np.s_[:, PICKS]), T, (4,)),
    "write by integers apart": (written(np.s_[[[0], [1], [0]], :, PICKS]), T, (3, 4, 3)),
    "write a view by integers": (written(PICKS, lambda x: x[0, :, ::-1].T), T, (4, 1)),
    "write itself by integers": (lambda x: written(PICKS)(x, x[1:]), V),
    "put_along_axis": (put, M, (3, 2)),
    **{
        f.__name__: (
            lambda x, f=f: (f(x), f(x, axis=1), f(x.T, (0, 2), keepdims=True)),
            T,
        )
        for f in (jf.sum, jf.prod, jf.mean, jf.min, jf.max, jf.var, jf.std, jf.ptp)
    },
    "empty reductions": (lambda x: (jf.sum(x, axis=0), jf.prod(x, axis=0), x.T @ x), (0, 3)),
    "reductions of one": (
        lambda x: (jf.prod(x, axis=1), jf.max(x, axis=1), jf.prod(x[0, 0])),
        (3, 1),
    ),
    "average": (lambda x, w: jf.average(x, axis=1, weights=w * w), M, (4,)),
    "softmax": (
        lambda x: (e := jf.exp(x - x.max(-1, keepdims=True))) / e.sum(-1, keepdims=True),
        M,
    ),
    "diff": (lambda x: jf.diff(x, n=2, axis=1), T),
    **{
        f.__name__: (
            lambda x, f=f: [
                *[f(x, axis=axis, include_initial=axis == 1) for axis in range(3)],
                f(x[:1], axis=0),
                f(x[:0], axis=0, include_initial=True),
            ],
            T,
        )
        for f in (jf.cumulative_sum, jf.cumulative_prod)
    },
    "sort": (lambda x: (jf.sort(x), jf.sort(x, axis=0, descending=True), jf.sort(x[0, 0])), T),
    "unique": (lambda x: (jf.unique_values(x), jf.unique_all(x).values), M),
    "evaluation on the way": (evaluating, M, (4, 3)),
    "dot": (lambda x, y: (jf.dot(x, y), jf.inner(x, y.T), jf.outer(x[0], y)), T, (4, 2)),
    "vecdot": (lambda x, y: (jf.vecdot(x, y), jf.vdot(x[0], y)), T, M),
    "tensordot": (lambda x, y: jf.tensordot(x, y, axes=([0, 2], [2, 0])), T, (4, 3, 2)),
    "einsum": (lambda x, y, z: jf.einsum("bij,jk,kki->bk", x, y, z), T, (4, 2), (2, 2, 3)),
    "reindex, affine": (lambda x: jf.reindex(x, (3, 3, 2), ["i0", "i1 + i2"]), M),
    "reindex, outside": (lambda x, y: jf.reindex(x * x, (3, 3), ["i0 * 2 + i1 - 1"], y), V, ()),
    "reindex, gathering": (lambda x: jf.reindex(x, [9], ["i0 % 3", "i0 / 2"], 2, ["i0 == 3"]), M),
    "reindex_reduce, plain": (lambda y: jf.reindex_reduce(y, "multiply", [4, 2], ["i2", "i0"]), T),
    **{
        f"reindex_reduce, {op}": (scattered(op), M)
        for op in ("add", "multiply", "maximum", "minimum")
    },
}


@pytest.mark.parametrize("name", CASES)
def test_to_second_order(name):
    function, *shapes = CASES[name]
    check_gradients(function, *distinct(*shapes))


@pytest.mark.parametrize(
    "name",
    [
        "prod",
        "std",
        "cumulative_sum",
        "cumulative_prod",
        "sort",
        "einsum",
        "repeat by counts",
        "write by a mask",
        "write rows by integers",
        "reindex_reduce, multiply",
    ],
)
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(jf.float32, 1e-5), (jf.float16, 1e-2), (jf.bfloat16, 6e-2)]
)
def test_narrow_floats_agree_loosely(name, dtype, tolerance):
    function, *shapes = CASES[name]

    def total(arrays):
        results = function(*map(jf.copy, arrays))
        listed = results if isinstance(results, list | tuple) else [results]
        return sum(jf.sum(each * each) for each in listed)

    narrow = [jf.astype(jf.asarray(each), dtype) for each in distinct(*shapes)]
    expected = jf.grad(total)([jf.astype(each, jf.float64) for each in narrow])
    for got, want in zip(jf.grad(total)(narrow), expected, strict=True):
        assert got.dtype == dtype
        assert jf.max(abs(jf.astype(got, jf.float64) - want)) <= tolerance * jf.max(abs(want))


@pytest.mark.parametrize("name", ["prod", "cumulative_prod", "reindex_reduce, multiply"])
@pytest.mark.parametrize("zeros", [[2], [0, 2], [0, 2, 5]])
def test_products_with_zeros_to_third_order(name, zeros):
    function, shape = CASES[name]
    (x,) = distinct(shape)
    x.flat[zeros] = 0
    check_gradients(function, x, order=3)


def test_products_of_others_do_not_divide():
    x = np.array([1e-200, 1e-200, 1e150])
    np.testing.assert_allclose(gradients(jf.prod, x)[0], [1e-50, 1e-50, 0], 1e-14)
    (found,) = gradients(
        lambda y: jf.reindex_reduce(y, "multiply", [2], ["i0 / 2"]), [np.inf, 2, 0, 3]
    )
    assert_same(found, np.array([2, np.inf, 3, 0]))
    (found,) = gradients(lambda x: jf.cumulative_prod(x)[:2], [2, 3, np.nan, np.inf])
    assert_same(found, np.array([4.0, 2, 0, 0]))


def test_routines_refuse_complex_numbers_by_name():
    for name, routine in [("matmul", lambda z: z @ z.T), ("cumulative_prod", jf.cumprod)]:
        with pytest.raises(TypeError, match=f"{name} has no gradient"):
            gradients(lambda x, routine=routine: abs(routine(x * 1j)), np.ones(M))


@pytest.mark.parametrize("name", CASES)
def test_nothing_leaks_from_a_result_that_is_not_taken(name):
    function, *shapes = CASES[name]

    def hidden(arrays):
        results = function(*[x * x for x in arrays])
        listed = results if isinstance(results, list | tuple) else [results]
        return sum(jf.sum(jf.where(jf.asarray(False), jf.sqrt(each), 0.0)) for each in listed)

    def slopes(*arrays):
        return sum(map(jf.sum, jf.grad(hidden)(list(arrays))))

    arrays = [np.resize([np.nan, np.inf, 0, 2], shape) for shape in shapes]
    assert slopes(*map(jf.asarray, arrays)) == 0
    assert not any(map(np.any, gradients(slopes, *arrays)))


def test_ties():
    weights = jf.asarray([1.0, 2, 3, 4])
    x = [5.0, 0, 5, -0.0]
    assert gradients(lambda x: jf.sort(x) * weights, x)[0].tolist() == [3, 1, 4, 2]
    assert gradients(lambda x: jf.sort(x, descending=True) * weights, x)[0].tolist() == [1, 3, 2, 4]
    assert gradients(lambda x: jf.unique_values(x) * weights[:2], x)[0].tolist() == [2, 1, 0, 0]
    (found,) = gradients(lambda y: jf.reindex_reduce(y, "maximum", [2], ["i0 / 3"]), x)
    assert found.tolist() == [0.5, 0, 0.5, 1]


@pytest.mark.parametrize("threads", [1, 3])
def test_large_scans_and_scatters(threads):
    jf.set_option("threads", threads)
    x = np.random.default_rng(0).uniform(0.9, 1.1, (3, 40, 1100))
    for axis in (1, 2):
        later = np.flip(np.cumsum(np.flip(np.cumprod(x, axis), axis), axis), axis)
        (found,) = gradients(lambda x, axis=axis: jf.cumulative_prod(x, axis=axis), x)
        np.testing.assert_allclose(found, later / x, 1e-11)
    x = 1 + (x.ravel() - 1) / 100
    for op, reduce in [("add", np.sum), ("multiply", np.prod), ("maximum", np.max)]:
        (found,) = gradients(lambda y, op=op: jf.reindex_reduce(y, op, [3], ["i0 % 3"]), x)
        columns = x.reshape(-1, 3)
        whole = reduce(columns, axis=0)
        expected = {
            "add": columns * 0 + 1,
            "multiply": whole / columns,
            "maximum": columns == whole,
        }
        np.testing.assert_allclose(found, expected[op].ravel(), 1e-10)


# ---- Products of matrices ----

LAYOUTS = {
    "dense": lambda x: x,
    "transposed": lambda x: jf.copy(x.mT).mT if x.ndim > 1 else x,
    "reversed": lambda x: jf.flip(x),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 4), (4, 5)],
        [(2, 3, 4), (4, 5)],
        [(3, 4), (2, 4, 5)],
        [(2, 1, 3, 4), (3, 4, 2)],
        [(5, 16), (16,)],
        [(16,), (2, 16, 5)],
        [(2, 1, 16), (16, 5)],
        [(5, 16), (3, 16, 1)],
        [(3, 1), (1, 4)],
        [(4,), (4,)],
        [(2, 9000), (9000, 2)],
        [(9000, 2), (2, 2)],
    ],
    ids=str,
)
def test_matmul(shapes, layout):
    def product(*operands):
        a, b = map(LAYOUTS[layout], operands)
        jf.eval(a, b)
        return a @ b

    check_gradients(product, *distinct(*shapes))


def test_matmul_of_broadcast_views():
    def product(a, b):
        stack = jf.broadcast_to(a, (2, 3, 3, 4))
        return stack @ b, stack @ b[0], stack @ jf.broadcast_to(b[0, :1], (3, 4, 2))

    check_gradients(product, *distinct((3, 1, 4), (3, 4, 2)), order=3)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_layer_s_gradients_are_two_products_and_no_copy(transposed):
    x, w, g = map(jf.asarray, distinct((8, 16, 64), (64, 64), (8, 16, 64)))
    found = jf.grad(lambda x, w: jf.sum((x @ (w.T if transposed else w)) * g), (0, 1))(x, w)
    with counting() as growth:
        jf.eval(*found)
    assert growth["launches"] <= 3
    expected = np.einsum("bti,btj->ij", np.asarray(x), np.asarray(g))
    np.testing.assert_allclose(found[1], expected.T if transposed else expected, atol=1e-11)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [1, 5, 150])
def test_rows_and_columns_not_taken_leak_nothing_through_matmul(dtype, size):
    a, b = (each.astype(dtype) for each in distinct((size + 2, 20), (20, size + 2)))
    taken = np.ones((size + 2, size + 2), bool)
    taken[[0, -1]] = taken[:, [0, -1]] = False

    def product(a, b):
        return jf.where(jf.asarray(taken), a @ b, 0.0)

    expected = gradients(product, a, b)
    a[0, 0], a[-1, 7], b[0, 0], b[9, -1] = np.nan, np.inf, -np.inf, np.nan
    for got, want in zip(gradients(product, a, b), expected, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4)
    a[1, 3] = np.nan
    assert np.argwhere(np.isnan(gradients(product, a, b)[1])).tolist() == [
        [3, column] for column in range(1, size + 1)
    ]


# ---- Random programs ----


def random_view(rng, x):
    x = [x, x.T, jf.reshape(x, (2, 8)).reshape(4, 4), x[::-1]][rng.integers(4)]
    return x[[np.s_[:2], np.s_[1:3], np.s_[::2], np.s_[:0:-2]][rng.integers(4)]]


def random_program(seed, *arrays):
    rng, pool = np.random.default_rng(seed), list(arrays)
    for _ in range(10):
        a, b = (pool[k] for k in rng.integers(len(pool), size=2))
        picks, mask = rng.integers(-4, 4, 4), rng.random((4, 4)) < 0.5
        match rng.integers(9):
            case 0:
                pool.append(jf.sin(a) * b.T)
            case 1:
                pool.append(jf.tanh(a.T @ b / 2))
            case 2:
                pool.append(jf.cumulative_prod(jf.cos(a), axis=0) - jf.mean(b, axis=1))
            case 3:
                pool.append(jf.concat([random_view(rng, a), b[picks[:2]]]))
            case 4:
                random_view(rng, a)[...] = random_view(rng, b)
            case 5:
                view = random_view(rng, a)
                view *= jf.cos(random_view(rng, b))
            case 6:
                a.T[picks] = b
            case 7:
                a[mask] = b[mask[::-1]]
            case 8:
                jf.eval(random_view(rng, a), b)
    return pool


@pytest.mark.parametrize("seed", range(25))
def test_random_programs_with_writes_through_views(seed):
    check_gradients(lambda *arrays: random_program(seed, *arrays), *distinct((4, 4), (4, 4)))
