"""reindex and reindex_reduce: chosen maps, fusion, the order of operations, and refusals."""

import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import jitfuse as jf
from index_maps import guarded
from support import DTYPES, assert_same, assert_within, counting, random_values, run_python

LEAST = "(-9223372036854775807 - 1)"


@pytest.mark.parametrize(
    ("index", "want"),
    [
        ("i0 - 1", [-1, 10, 11, 12]),
        ("i0 * 2", [10, 12, 14, -1]),
        ("xshape0 - yshape0 + i0", [11, 12, 13, 14]),
        (3, [13] * 4),
        (np.int8(-1), [-1] * 4),
        ("(i0 - 2) / 2 + 1", [10, 11, 11, 11]),
        ("(i0 - 2) % 2 + 1", [11, 10, 11, 12]),
        ("4 / i0", [-1, 14, 12, 11]),
        ("4 % (i0 - 1) * 0", [10, -1, 10, 10]),
        ("1 / 0", [-1] * 4),
        (f"{LEAST} / (i0 - 1) == {LEAST}", [11, -1, 11, 10]),
        (f"{LEAST} % (i0 - 1)", [10, -1, 10, 10]),
        ("i0 * 4294967296", [10, -1, -1, -1]),
        ("i0 * 0x8000000000000000 + i0", [10, -1, 12, -1]),
        ("i0 + 9223372036854775807 + 9223372036854775807 + 2", [10, 11, 12, 13]),
        ("1 << i0 * 64 - 63", [10, 12, 10, 10]),
        ("(-8 >> i0 * 64 - 62) + 2", [11, 10, 11, 11]),
        ("i0 ? 4 / i0 : 0", [10, 14, 12, 11]),
        ("i0 && 4 / i0", [10, 11, 11, 11]),
        ("i0 > 2 || @e0(i0)", [11, 10, 11, 11]),
        ("@e0(i0)", [14, 10, -1, -1]),
        ("@e0(@e0(i0))", [-1, 14, -1, -1]),
        ("i0 +\r\n\t1", [11, 12, 13, 14]),
    ],
)
def test_the_meaning_of_an_index(index, want):
    x, table = guarded(np.arange(10, 15), True), guarded(np.int8([4, 0, -1]), True)
    assert_same(jf.reindex(x, [4], [index], -1, extras=[table]), np.array(want))


def test_one_expression_or_extra_needs_no_list():
    picks = np.array([2, 0, 1, 1])
    result = jf.reindex([5, 6, 7], 4, "@e0(i0)", -1, "i0 == 2", picks)
    assert_same(result, np.array([7, 5, -1, 6]))
    counts = jf.reindex_reduce([1, 1, 1, 1], "add", 3, "@e0(i0)", "i0 == 0", jf.asarray(picks))
    assert_same(counts, np.array([1, 2, 0]))


def test_the_overflow_value_is_cast_as_in_assignment():
    for dtype, value in [("float32", 0.1), ("int8", -2.7), ("bool", 3), ("float64", 10**30)]:
        want = np.zeros(2, dtype)
        want[1] = value
        assert_same(jf.reindex(np.zeros(1, dtype), [2], ["i0"], value), want)
    assert_same(jf.reindex([1.0], [2], ["i0"], jf.sum(jf.arange(4))), np.array([1.0, 6.0]))
    assert_same(jf.reindex([1], [2], ["i0"], np.float32(2.5)), np.array([1, 2]))
    with pytest.raises(OverflowError):
        jf.reindex(np.uint8([1]), [2], ["i0"], -1)
    with pytest.raises(ValueError, match="overflow_value"):
        jf.reindex([1], [2], ["i0"], [1, 2])


def test_the_result_is_not_a_view():
    x = jf.asarray([1, 2, 3])
    y, total = jf.reindex(x, [3], ["i0"]), jf.reindex_reduce(x, "add", [3], ["i0"])
    x[0], y[1], total[2] = 7, 8, 9
    assert_same(x, np.array([7, 2, 3]))
    assert_same(y, np.array([1, 8, 3]))
    assert_same(total, np.array([1, 2, 9]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_padding_reads_nothing_outside_the_array(tier, dtype):
    host = random_values(np.random.default_rng(0), (5, 131), dtype)
    for at_end in (False, True):
        padded = jf.reindex(guarded(host, at_end), (9, 271), ["i0 - 2", "i1 - 70"], 1)
        assert_same(padded, np.pad(host, [(2, 2), (70, 70)], constant_values=1))


@pytest.mark.parametrize(("size", "stride", "pad"), [(2, 2, 0), (3, 2, 1), (3, 1, 1)])
def test_pooling_with_its_neighbours_is_one_launch(tier, size, stride, pad):
    host = random_values(np.random.default_rng(1), (3, 38, 70), "float32")
    padded = np.pad(host * 2, [(0, 0), (pad, pad), (pad, pad)], constant_values=-np.inf)
    want = sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]
    indexes = ["i0", f"i1 * {stride} + i3 - {pad}", f"i2 * {stride} + i4 - {pad}"]
    x = guarded(host, True)
    with counting() as growth:
        pooled = jf.max(jf.reindex(x, want.shape, indexes, -np.inf) * 2, axis=(3, 4))
        jf.eval(pooled)
    assert growth["launches"] == 1
    assert_same(pooled, want.max(axis=(3, 4)))


@pytest.mark.parametrize("indexes", [["i1 - 5", "i0 * 2 - 9"], ["i0 * i1 % 650 - 9", "i0 ^ i1"]])
def test_threads_share_a_large_gather(tier, indexes):
    host = np.arange(601 * 803, dtype="int32").reshape(601, 803)
    names = dict(zip(["i0", "i1"], np.indices((517, 1031)), strict=True))
    rows, columns = (eval(index, names) for index in indexes)
    inside = (rows >= 0) & (rows < 601) & (columns >= 0) & (columns < 803)
    want = np.where(inside, host[rows % 601, columns % 803], -1)
    jf.set_option("threads", 3)
    for at_end in (False, True):
        x = guarded(host, at_end)
        assert_same(jf.reindex(x, want.shape, indexes, -1), want)
        assert_same(jf.sum(jf.reindex(x, want.shape, indexes, -1), axis=0), want.sum(axis=0))


@pytest.mark.parametrize("index", ["999 - i0", "i0 - 3", "i0 * i0 % 1000"])
def test_it_fuses_with_cheap_ops_on_both_sides(tier, index):
    host = np.arange(1000.0)
    x = jf.asarray(host)
    with counting() as growth:
        total = jf.sum(jf.reindex(x * 2 + 1, [1000], [index], 5) * x)
        jf.eval(total)
    assert growth["launches"] == 1
    positions = eval(index, {"i0": np.arange(1000)})
    assert float(total) == np.sum(np.where(positions < 0, 5, (host * 2 + 1)[positions]) * host)


def test_a_users_division_is_not_applied_to_what_is_out_of_range(tier):
    quotient = jf.elementwise("quotient", ["a", "b"], "@a / @b")
    host = np.arange(1, 41)
    want = np.pad(1000 // host, 3, constant_values=-1)
    for index in ("i0 - 3", "(i0 ^ 0x100 ^ 0x100) - 3"):
        assert_same(jf.reindex(quotient(1000, host), [46], [index], -1), want)


def test_new_sizes_offsets_and_fill_values_compile_nothing():
    def pad(size, width, value):
        host = np.arange(size * 1.0)
        padded = jf.reindex(host, [size + 2 * width], [f"i0 - {width}"], value)
        assert_same(padded, np.pad(host, width, constant_values=value))

    pad(100, 3, 0.5)
    with counting() as growth:
        for step in range(2, 12):
            pad(100 + 7 * step, step, step / 4)
    assert growth["compiles"] == 0


def test_a_convolution_stores_no_windows():
    """Small integers make every sum exact, in any order."""
    program = """
        import numpy as np

        rng = np.random.default_rng(0)
        images = rng.integers(-8, 9, (32, 64, 56, 56), np.int8).astype(np.float32)
        filters = rng.integers(-8, 9, (64, 64, 3, 3), np.int8).astype(np.float32)
        x, w = jf.asarray(images), jf.asarray(filters)
        shape = (32, 64, 56, 56, 64, 3, 3)
        windows = jf.reindex(x, shape, ["i0", "i4", "i2 + i5 - 1", "i3 + i6 - 1"])
        y = np.asarray(jf.sum(windows * w[:, None, None], axis=(4, 5, 6)))

        padded, want = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)]), 0
        for row, column in np.ndindex(3, 3):
            shifted = padded[:, :, row : row + 56, column : column + 56].reshape(32, 64, -1)
            want = want + filters[:, :, row, column].copy() @ shifted
        right = np.array_equal(y, want.reshape(32, 64, 56, 56))
        report([right, images.nbytes + y.nbytes, jf.stats()])
    """
    right, input_and_output, stats = run_python(program, JITFUSE_TIER="native")
    assert right
    assert stats["launches"] == 1
    assert input_and_output <= stats["bytes_peak"] < 2 * input_and_output


# ---- reindex_reduce ----


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float32"])
def test_the_result_starts_at_the_identity(tier, dtype):
    limits = {"bool": (0, 1), "int8": (-128, 127), "uint64": (0, 2**64 - 1)}
    lowest, highest = limits.get(dtype, (-np.inf, np.inf))
    for op, start in {"add": 0, "multiply": 1, "maximum": lowest, "minimum": highest}.items():
        result = jf.reindex_reduce(np.ones(2, dtype), op, [2], ["i0 * 2 + 1"])
        assert_same(result, np.array([start, 1], dtype))


@pytest.mark.parametrize("op", ["add", "multiply", "maximum", "minimum"])
def test_a_nan_spreads_to_its_own_element_alone(op):
    y = np.float32([np.nan, 2, 2, np.nan, 2, 2, np.nan])
    want = np.float32([np.nan, np.nan, getattr(np, op)(2, 2)])
    assert_same(jf.reindex_reduce(y, op, [3], ["i0 / 2"]), want)


def test_float32_accumulates_in_float64():
    y = np.float32([2**24, 1, 1, 1, 1])
    assert_same(jf.reindex_reduce(y, "add", [1], ["i0 / 5"]), np.float32([2**24 + 4]))
    y = np.float32([2.0**100, 2.0**100, 2.0**-100])
    assert_same(jf.reindex_reduce(y, "multiply", [1], ["i0 / 3"]), np.float32([2.0**100]))


def test_dropping_axes_is_an_ordinary_reduction():
    y = jf.asarray(random_values(np.random.default_rng(2), (7, 1001, 5), "float32"))
    assert_same(jf.reindex_reduce(y, "add", (5, 7), ["i2", "i0"]), jf.sum(y, axis=1).T)


def test_it_fuses_with_what_comes_before():
    host = np.arange(100_000) % 1009
    x = jf.asarray(host)
    with counting() as growth:
        totals = jf.reindex_reduce(x * 2, "add", [10], ["@e0(i0) % 10"], extras=[x])
        jf.eval(totals)
    assert growth["launches"] <= 2
    assert_same(totals, np.bincount(host % 10, host * 2).astype("int64"))


@pytest.mark.parametrize(
    ("op", "shape", "indexes", "positions"),
    [
        ("add", [37], ["@e0(i0, i1) % 37"], lambda i, j, table: table % 37),
        ("add", [200_000], ["@e0(i0, i1)"], lambda i, j, table: table),
        ("add", [1300], ["i0 + i1"], lambda i, j, table: i + j),
        ("add", [701, 9], ["i0", "i1 % 9"], lambda i, j, table: (i, j % 9)),
        ("add", [599], ["i1"], lambda i, j, table: j),
        ("multiply", [1300], ["i0 + i1"], lambda i, j, table: i + j),
    ],
)
def test_one_bit_pattern_for_any_threads_and_tier(op, shape, indexes, positions):
    rng = np.random.default_rng(3)
    host, table = rng.uniform(0.5, 1.6, (701, 599)), rng.integers(0, 200_000, (701, 599))
    y, extra = jf.asarray(host), jf.asarray(table)
    results = []
    for tier in ("tcc", "native"):
        for threads in (1, 2, 3, 8):
            jf.set_option("tier", tier)
            jf.set_option("threads", threads)
            results.append(np.asarray(jf.reindex_reduce(y, op, shape, indexes, extras=[extra])))
            assert_same(results[-1], results[0], (tier, threads))
    want = np.full(shape, getattr(np, op).identity, "float64")
    getattr(np, op).at(want, positions(*np.indices(host.shape), table), host)
    assert_within(results[0], want, 1e-12 * want)


# ---- Refusals ----


@pytest.mark.parametrize(
    "index",
    [
        *("", "i0 +", "(i0", "i0 = 1", "i0++", "010", "1.5", "(int)i0", "abs(i0)", "i0; abort()"),
        *("i1", "j", "xshape1", "yshape1", "@e1(i0)", "@e0(i0, i0)", "@e0()", "@x(i0)"),
        "99999999999999999999",
        pytest.param("(" * 500 + "i0" + ")" * 500, id="deep"),
    ],
)
def test_a_faulty_expression(index):
    x, extras = jf.arange(3), [[0, 1, 2]]
    for call in (
        lambda: jf.reindex(x, [3], [index], extras=extras),
        lambda: jf.reindex(x, [3], ["i0"], 0, [index], extras),
        lambda: jf.reindex_reduce(x, "add", [3], [index], extras=extras),
    ):
        with pytest.raises(jf.TemplateError, match=f"(?s)reindex.*{re.escape(index[:20])}"):
            call()
    assert_same(jf.reindex(x, [3], ["2 - @e0(i0)"], extras=extras), np.array([2, 1, 0]))


def test_a_long_flat_expression():
    index = "i0" + " ^ i0 % 3 ^ i0 % 3" * 100
    assert_same(jf.reindex(jf.arange(5), [5], [index]), np.arange(5))


def test_limits():
    with pytest.raises(jf.TemplateError, match="longer than 16384 characters"):
        jf.reindex([1], [1], ["i0" + " + 0" * 5000])
    index = " + ".join(f"@e{k}(i0)" for k in range(32))
    assert_same(jf.reindex(jf.arange(99), [2], [index], extras=[[1, 2]] * 32), np.array([32, 64]))
    with pytest.raises(ValueError, match="32 extras, not 33"):
        jf.reindex([1], [1], ["i0"], extras=[[1]] * 33)
    with pytest.raises(ValueError, match="64"):
        jf.reindex([1], [1] * 65, ["i0"])


def test_refusals():
    x = jf.zeros((2, 3))
    with pytest.raises(ValueError, match="reindex"):
        jf.reindex(x, [2], ["i0"])
    with pytest.raises(ValueError, match="reindex_reduce"):
        jf.reindex_reduce(x, "add", [2], ["i0", "i1"])
    with pytest.raises(ValueError, match="-1"):
        jf.reindex(x, [-1], [0, 0])
    with pytest.raises(ValueError, match="reindex"):
        jf.reindex(x, [2**40, 2**40], [0, 0])
    with pytest.raises(TypeError, match="float64"):
        jf.reindex(x, [2], ["@e0(i0)", 0], extras=[[0.0, 1.0]])
    with pytest.raises(TypeError, match="an index must be text or an integer, not float"):
        jf.reindex(x, [2], ["i0", 0.5])
    with pytest.raises(ValueError, match="one of add, multiply, maximum, minimum, not 'mean'"):
        jf.reindex_reduce(x, "mean", [2], ["i0"])


@pytest.mark.parametrize(
    "view", [lambda a: a.T, lambda a: a[1:, ::-2], lambda a: (a[:, 3:] * 2)[::2].T + a[0, 0]]
)
def test_padding_fuses_with_a_view_of_a_formula(tier, view):
    host = np.arange(120.0).reshape(10, 12)
    want = np.pad(view(host + 1), 1)
    with counting() as growth:
        result = jf.reindex(view(jf.asarray(host) + 1), want.shape, ["i0 - 1", "i1 - 1"])
        jf.eval(result)
    assert growth["launches"] == 1
    assert_same(result, want)
