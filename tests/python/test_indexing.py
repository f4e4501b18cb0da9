"""Indexing with arrays: its errors, its laziness, its costs, and sizes that threads share."""

import numpy as np
import pytest

import jitfuse as jf
from support import NUMPY_DTYPES, SIGNED, UNSIGNED, assert_same, counting, random_values, run_python

LARGE = 600_011


def grid(*shape):
    return np.arange(np.prod(shape), dtype=float).reshape(shape)


def ours(key):
    return tuple(jf.asarray(item) if isinstance(item, np.ndarray) else item for item in key)


def assert_reads_and_writes(host, key):
    x, values = jf.asarray(host), host[key]
    assert_same(x[ours(key)], values)
    values = random_values(np.random.default_rng(1), values.shape, host.dtype)
    for value in (values, values[:1] if values.ndim > 1 else 1, 0):
        x[ours(key)] = host[key] = value
        assert_same(x, host)


@pytest.mark.parametrize(
    "key",
    [
        [],
        [[]],
        range(2),
        ((0, 1), (2, 0)),
        [True, False],
        [[0], [1]],
        (slice(None), range(2, -1, -1)),
        (0, slice(None), [1, 2]),
        (slice(None), [0], ..., [1]),
        (np.int8(1), np.uint64(2)),
        np.array(1),
        True,
        False,
        np.True_,
        (True, [0, 1], False),
        np.zeros(0, bool),
        np.array([1, 0], ">i2"),
        ([], [9]),
    ],
    ids=repr,
)
def test_forms_of_key(key):
    host = grid(2, 3, 4)
    x = jf.asarray(host)
    try:
        want = host[key]
    except IndexError:
        with pytest.raises(IndexError):
            x[key]
        return
    assert_same(x[key], want)
    x[key] = host[key] = -1
    assert_same(x, host)


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ([0, 2], "2 is out of range for axis 0, of extent 2"),
        ((None, 0, [-4]), "-4 is out of range for axis 1, of extent 3"),
        ((..., np.array([2**64 - 1], np.uint64)), "18446744073709551615 .* axis 1"),
        ([2**64], "valid indices"),
        ([0.0], "float64"),
        (1.0, "float"),
        ("a", "str"),
        (object(), "object"),
        ([True, False, True], r"bool \(3,\) does not fit axis 0, of extent 2"),
        (np.ones((2, 3, 1), bool), "too many"),
        (([0, 1], [0, 1, 2]), r"\(2,\) and \(3,\) do not broadcast"),
        (([], np.array(5)), "5 is out of range"),
        (([5], slice(0)), "5 is out of range"),
        ((np.zeros((1,) * 64, int),), "more than 64 axes"),
        ((None,) * 200 + ([0],), "too many"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_keys_fail_at_the_call(key, words):
    x = jf.asarray(grid(2, 3))
    with pytest.raises(IndexError, match=words):
        x[key]
    with pytest.raises(IndexError, match=words):
        x[key] = 1
    assert_same(x, grid(2, 3))


def test_bad_values_change_nothing():
    x = jf.asarray([1, 2, 3], jf.int8)
    for key in ([0, 1], jf.asarray([True, True, False])):
        with pytest.raises(ValueError, match="assign: cannot broadcast"):
            x[key] = [1, 2, 3]
        with pytest.raises(OverflowError):
            x[key] = 300
        with pytest.raises(TypeError, match="imaginary"):
            x[key] = jf.asarray([1j, 1j])
        with pytest.raises(ValueError, match="read-only"):
            jf.broadcast_to(x, (3,))[key] = 0
    assert_same(x, np.int8([1, 2, 3]))


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
@pytest.mark.parametrize("pending", [False, True])
def test_an_array_out_of_range_fails_at_evaluation(tier, dtype, pending):
    x, limits = jf.asarray(grid(5)), np.iinfo(dtype)
    for bad in {5, limits.max, limits.min or 5, max(-6, limits.min) or 5}:
        host = np.zeros(200_001, dtype)
        host[-2] = bad
        indexes = jf.asarray(host) + 0 if pending else jf.asarray(host)
        result = jf.sum(x[indexes][:3] * 2)
        for _ in range(2):
            with pytest.raises(IndexError, match=f"index: {bad} is .* axis 0, of extent 5"):
                jf.eval(result)
        with pytest.raises(IndexError, match=f"assign: {bad} is"):
            x[indexes] = 7
    assert_same(x, grid(5))


@pytest.mark.parametrize(
    "make", [jf.zeros, jf.arange, lambda n: jf.broadcast_to(jf.asarray([1.0]), (n,))]
)
@pytest.mark.parametrize("extent", [0, 1, 100])
def test_indexes_are_checked_even_if_they_cannot_matter(make, extent):
    with pytest.raises(IndexError, match="out of range"):
        jf.eval(make(extent)[jf.asarray([extent])])


@pytest.mark.cpu
def test_borrowed_indexes_that_change_touch_nothing_outside():
    host, x = np.array([0, 1]), jf.asarray(grid(3, 4))
    x[1][jf.asarray(host, copy=False)] = -1
    x[1:2, jf.asarray(host, copy=False)] = -1
    x[1, :, None][jf.asarray(host, copy=False), [0, 0]] = -1
    host[:] = 4, -(2**62)
    assert_same(x[::2], grid(3, 4)[::2])


def test_reads_are_lazy_and_fuse():
    x, indexes = jf.asarray(grid(1000)), jf.asarray([5, -1, 7])
    with counting() as growth:
        total, largest = jf.sum(x[indexes] * 2), x[jf.argmax(x)]
        row = jf.reshape(x, (10, 100))[jf.asarray(3)]
    assert growth["launches"] == 0
    with counting() as growth:
        assert float(total) == 2022
    assert growth["launches"] == 2  # The check, and one kernel.
    assert float(largest) == 999
    assert_same(row, grid(10, 100)[3])


def test_a_scalar_result_indexes_as_an_integer_does():
    x = jf.zeros((3, 2))
    x[jf.argmax(jf.asarray([0, 9, 0]))][0] = 1
    x[jf.asarray(2)][0] = 1  # An array with no axes gives a copy.
    for k in jf.arange(1):
        x[k, :][1] = 2
    assert_same(x, [[0.0, 2], [1, 0], [0, 0]])


@pytest.mark.parametrize("shape", [(1000,), (10, 100)])
def test_a_masked_fill_evaluates_nothing(shape):
    host = grid(*shape)
    x = jf.asarray(host)
    with counting() as growth:
        x[x > 500] = 0
        x[x[..., 0] == 100] = -1
    assert growth["launches"] == 0
    host[host > 500] = 0
    host[host[..., 0] == 100] = -1
    assert_same(x, host)


def test_new_indexes_and_sizes_compile_nothing():
    def work(size):
        x, indexes = jf.asarray(grid(size, 40)), jf.asarray(np.arange(size) - size % 7)
        x[indexes] += 1
        x[x[:, 0] > 9, 1:] = 0
        jf.eval(x[x > 3], x[indexes, indexes % 40])

    work(210)
    with counting() as growth:
        for size in range(211, 240):
            work(size)
    assert growth["compiles"] == 0


@pytest.mark.parametrize(
    "write",
    [
        "x[[k, k + 1]] = 0",
        "x[jf.asarray([k, -k]), 3] += 1",
        "x[[k, k + 1]] = x[[k + 1, k]]",
        "x[[k, k + 1]] = x[:2]",
        "x[jf.arange(1000) == k] = 0",
        "x[sparse] = k",
    ],
)
@pytest.mark.parametrize("evaluate", ["jf.eval(x)", "pass"])
def test_a_write_makes_no_copy(write, evaluate):
    peak = run_python(f"""
        x, sparse = jf.ones((1000, 1000)), jf.eye(1000, dtype=bool)
        jf.eval(x, sparse)
        for k in range(200):
            {write}
            {evaluate}
        jf.eval(x)
        report(jf.stats()["bytes_peak"])
    """)
    assert peak < 1.7 * 8e6


@pytest.mark.parametrize("read", ["x[k][mask]", "table[x[k]]"])
def test_a_pending_read_through_a_row_makes_no_write_copy(read):
    total, peak = run_python(f"""
        x, table, mask = jf.ones((1000, 1000), int), jf.arange(2), jf.ones(1000, bool)
        jf.eval(x)
        total = 0
        for k in range(50):
            total = total + jf.sum({read})
            x[k] = 0
        jf.eval(x)
        report([int(total), jf.stats()["bytes_peak"]])
    """)
    assert total == 50_000
    assert peak < 1.5 * 8e6


def test_a_gather_does_not_store_a_broadcast():
    value, peak = run_python("""
        p = jf.arange(50_000.0)
        jf.eval(p)
        d = p[:, None] - p[None, :]
        picked = d[jf.asarray([7, -1]), jf.asarray([2, 0])]
        report([picked.tolist(), jf.stats()["bytes_peak"]])
    """)
    assert value == [5, 49_999]
    assert peak < 8e6


@pytest.mark.parametrize("threads", [1, 3, 8])
@pytest.mark.parametrize("shape", [(LARGE,), (40_001, 3), (3001, 200), (3001, 7, 30)])
def test_large_keys_and_the_last_of_duplicates(threads, shape):
    jf.set_option("threads", threads)
    rng = np.random.default_rng(0)
    rows = rng.integers(-shape[0], shape[0], 2 * shape[0])
    last = rng.integers(shape[-1], size=shape[-1] + 5)
    assert_reads_and_writes(grid(*shape), (rows,))
    assert_reads_and_writes(grid(*shape), (*np.s_[::-1, None][: len(shape) - 1], ..., last))
    if len(shape) > 1:
        assert_reads_and_writes(grid(*shape), (rows, ..., rng.integers(shape[-1], size=rows.size)))
    for density in (0, 0.001, 0.5, 0.9999, 1):
        assert_reads_and_writes(grid(*shape), (rng.random(shape[0]) < density,))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_every_dtype(dtype):
    rng = np.random.default_rng(0)
    host = random_values(rng, (70, 50), dtype)
    mask = rng.integers(0, 256, host.shape, np.uint8) * (rng.random(host.shape) < 0.6)
    assert_reads_and_writes(host, (rng.integers(70, size=2000),))
    assert_reads_and_writes(host.reshape(-1), (rng.integers(3500, size=2000),))
    assert_reads_and_writes(host, (mask.view(bool),))


def test_bfloat16():
    x = jf.astype(jf.arange(6), jf.bfloat16)
    x[[0, 0]] = x[[4, 5]]
    x[x == 2] = 0.5
    x[x > 3] = x[x > 3] * 2
    assert_same(jf.astype(x, jf.float32), np.float32([10, 1, 0.5, 3, 8, 10]))


@pytest.mark.parametrize("size", [7, LARGE])
def test_a_write_may_read_its_target(size):
    order = np.random.default_rng(0).permutation(size)
    host, x = order.copy(), jf.asarray(order)
    x[x] = x[::-1]
    host[host.copy()] = host[::-1].copy()
    x[jf.asarray(order)] = x
    host[order] = host.copy()
    x[x >= 0] = x[::-1]
    assert_same(x, host[::-1])
    flags = jf.asarray(order % 2 == 0)
    flags[1:][flags[:-1]] = ~flags[1:][flags[:-1]]
    want = order % 2 == 0
    want[1:] ^= want[:-1].copy()
    assert_same(flags, want)


def test_an_update_counts_duplicates_once():
    x = jf.zeros(3)
    x[[0, 0, 2]] += 1
    assert_same(x, [1.0, 0, 1])


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
@pytest.mark.parametrize("indexes", [1, [], [1, -2], [[0], [1]], np.uint8([1, 1, 0])], ids=repr)
def test_take(axis, indexes):
    host = grid(2, 3, 4)
    want = np.take(host, indexes, axis)
    assert_same(jf.take(jf.asarray(host), indexes, axis), want)
    assert_same(jf.take(host, jf.asarray(indexes, jf.int16), axis=axis), want)


@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 3, 1), (2, 1, 4), (2, 0, 4)])
@pytest.mark.parametrize("own", [(2, 5, 4), (1, 2, 4), (2, 1, 1), (2, 0, 4)])
def test_along_an_axis(shape, own):
    host = grid(*shape)
    x, indexes = jf.asarray(host), np.random.default_rng(0).integers(-shape[1], shape[1] or 1, own)
    if shape[1] == 0 and indexes.size:
        with pytest.raises(IndexError, match="take_along_axis: 0 is out of range for axis 1"):
            jf.take_along_axis(x, indexes, axis=1)
        return
    want = np.take_along_axis(host, indexes, 1)
    assert_same(jf.take_along_axis(x, indexes, axis=-2), want)
    np.put_along_axis(host, indexes, -want, 1)
    jf.put_along_axis(x, indexes, -want, 1)
    assert_same(x, host)


def test_along_no_axis():
    x = jf.asarray(grid(2, 3))
    assert_same(jf.take_along_axis(x.T, [1, 2], None), [3.0, 1])
    jf.put_along_axis(x, [0], -1, None)
    jf.put_along_axis(x.T, [1], -2, None)
    assert_same(x, [[-1.0, 1, 2], [-2, 4, 5]])


def test_ix():
    host, vectors = grid(3, 4, 2), ([2, 0], [True, False, True, True], range(1))
    assert_same(jf.asarray(host)[jf.ix_(*vectors)], host[np.ix_(*vectors)])
    assert jf.ix_([], [1])[0].dtype == jf.int64


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("jf.take(x, [3], 1)", IndexError, "3 is out of range for axis 1"),
        ("jf.eval(jf.take(x, jf.asarray([6])))", IndexError, "take: 6 is out of range"),
        ("jf.take(x, [0.5], 1)", TypeError, "take: .* integers"),
        ("jf.take(x, [0], 2)", jf.AxisError, "take: axis 2"),
        ("jf.eval(jf.take_along_axis(x, [[3]]))", IndexError, "take_along_axis: 3 is"),
        ("jf.take_along_axis(x, [0])", ValueError, "2 axes"),
        ("jf.take_along_axis(x, [[0]] * 3)", IndexError, "broadcast"),
        ("jf.put_along_axis(x, [0], 1, 0)", ValueError, "2 axes"),
        ("jf.put_along_axis(x, [[True]], 1, 0)", TypeError, "integers"),
        ("jf.put_along_axis([1], [0], 1, 0)", TypeError, "list"),
        ("jf.ix_([[0]])", ValueError, "vector"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        eval(call, {"jf": jf, "x": jf.zeros((2, 3))})
