"""Sorts, scans, searches, picks, shuffles and layers on a device, against NumPy and the CPU.

Sizes lie on both sides of what a thread, a block and a launch take. Tests named `small` run again
under oclgrind, which reports races and stray accesses.
"""

import json
import sys

import numpy as np
import pytest

import jitfuse as jf
from jitfuse import nn, optim
from sampling import sampled
from sorting_support import ALL_DTYPES, PATTERNS, assert_bits, awkward
from support import SIGNED, UNSIGNED, assert_same, random_values, run

pytestmark = pytest.mark.usefixtures("device")

BLOCK_ROW, RADIX_TILE, MASK_CHUNK = 9 * 256, 17 * 256, 16 * 256


def on_cpu(host):
    return jf.asarray(host, device="cpu")


def rng_for(*seeds):
    return np.random.default_rng(seeds)


# ---- Sorts and searches ----


def check_sort(host, descending=False):
    x, reference = jf.asarray(host), on_cpu(host)
    order = np.asarray(jf.argsort(reference, descending=descending))
    if not descending:
        assert_bits(order, np.argsort(host, stable=True))
    assert_bits(jf.argsort(x, descending=descending), order, str(host.shape))
    if host.dtype.kind != "c":
        assert_bits(jf.sort(x, descending=descending), np.take_along_axis(host, order, -1))


def test_small_sorts():
    check_sort(awkward((3, 700), "float32"), descending=True)
    check_sort(awkward((260, 2), "int64"))
    check_sort(awkward(BLOCK_ROW + 1, "float16"))


@pytest.mark.parametrize("dtype", sampled(ALL_DTYPES, ["uint8", "float32", "int64", "complex128"]))
def test_short_rows(dtype):
    shapes = [(1,), (700, 1), (300, 2), (257, 9), (129, 10), (90, 19), (5, 577), (2, 1280)]
    for k, shape in enumerate([*shapes, (3, 1153), (0, 5), (5, 0)]):
        check_sort(awkward(shape, dtype), descending=k % 2 == 1)


@pytest.mark.parametrize("dtype", sampled(ALL_DTYPES, ["int8", "float32", "float64", "complex128"]))
def test_long_rows(dtype):
    shapes = [(1281,), (BLOCK_ROW,), (BLOCK_ROW + 1,), (RADIX_TILE,), (3, RADIX_TILE + 1), (30011,)]
    for k, shape in enumerate(shapes):
        check_sort(awkward(shape, dtype), descending=k % 2 == 1)


@pytest.mark.parametrize("pattern", sampled(PATTERNS, ["few", "equal", "falling"]))
def test_patterns(pattern):
    for length in (2000, 3 * RADIX_TILE):
        check_sort(PATTERNS[pattern](rng_for(length), length).astype("float32"))


@pytest.mark.parametrize("shape", sampled([(2049, RADIX_TILE + 1), (2049 * RADIX_TILE + 5,)], []))
def test_blocks_that_take_several_tiles(shape):
    check_sort(rng_for(0).integers(-300, 300, shape, "int16"))


def test_sorts_along_any_axis_and_their_gradient():
    host = random_values(rng_for(1), (40, 3, 5), "float32")
    assert_bits(jf.sort(jf.asarray(host)[::-2], axis=0), np.sort(host[::-2], axis=0))
    weights = np.arange(5, dtype="float32")
    found = jf.grad(lambda x: jf.sum(jf.sort(x) * jf.asarray(weights)))(jf.asarray(host))
    assert_same(found, weights[np.argsort(np.argsort(host))])


@pytest.mark.parametrize("dtype", sampled(ALL_DTYPES, ["int64", "float32", "complex64"]))
def test_small_searches(dtype):
    sought = awkward((3, 90), dtype)
    for length in (0, 1, 2, 77):
        members = np.sort(awkward(length, dtype))
        for side in ("left", "right"):
            found = jf.searchsorted(jf.asarray(members), jf.asarray(sought), side=side)
            assert_bits(found, np.searchsorted(members, sought, side))
    with np.errstate(invalid="ignore"):
        want = (sought[..., None] == members).any(-1)
    assert_bits(jf.isin(jf.asarray(sought), jf.asarray(members)), want)


def test_unique():
    host = rng_for(2).integers(-900, 900, (50, 101)).astype("float32")
    for got, want in zip(jf.unique_all(jf.asarray(host)), np.unique_all(host), strict=True):
        assert_bits(got, want)


# ---- Scans ----

SCANNED = [(1,), (16,), (3840,), (3841,), (7681,), (700, 3), (3, 700), (2, 130, 33), (300, 2, 2)]
SCANNED += [(40, 241), (2, 900), (0,), (2, 0, 3)]


def check_scan(name, host, axis, initial=False):
    got = getattr(jf, name)(jf.asarray(host), axis=axis, include_initial=initial)
    want = getattr(np, name)(host, axis=axis, include_initial=initial)
    np.testing.assert_array_equal(got, want, f"{host.shape} along {axis}", strict=True)


def exact_terms(name, shape, dtype):
    """Their results do not depend on the order of the steps."""
    rng, kind = rng_for(*shape), np.dtype(dtype).kind
    if kind not in "fc":
        return awkward(shape, dtype) | np.asarray(kind != "b", dtype)
    units = [1, -1, 1j, -1j] if kind == "c" else [1, -1]
    rare = rng.random(shape) < 3 / max(np.prod(shape), 30)
    sizes = rng.integers(0, 4, shape) if "sum" in name else 1 + rare
    return (rng.choice(units, shape) * sizes).astype(dtype)


def test_small_scans():
    check_scan("cumulative_sum", exact_terms("sum", (4609,), "int64"), 0, initial=True)
    check_scan("cumulative_sum", exact_terms("sum", (2, 20, 33), "float32"), 1)
    check_scan("cumulative_prod", exact_terms("prod", (9, 11), "complex64"), 1, initial=True)


@pytest.mark.parametrize("dtype", sampled(ALL_DTYPES, ["int64", "float32", "complex128"]))
@pytest.mark.parametrize("name", ["cumulative_sum", "cumulative_prod"])
def test_scans_along_every_axis(name, dtype):
    for k, shape in enumerate(SCANNED):
        for axis in range(len(shape)):
            check_scan(name, exact_terms(name, shape, dtype), axis, initial=(k + axis) % 2 == 1)


def test_long_sums_are_accurate_and_repeat():
    host = rng_for(3).random(1025 * 3840 + 1, "float32")
    x = jf.asarray(host)
    got = np.asarray(jf.cumulative_sum(x))
    np.testing.assert_allclose(got, np.cumsum(host, dtype="float64"), 1e-6)
    assert_bits(jf.cumulative_sum(x), got)


def test_scans_of_many_lines_and_of_three_levels():
    check_scan("cumulative_sum", exact_terms("sum", (250, 8200), "float32"), 0)
    check_scan("cumulative_prod", exact_terms("prod", (11000, 32), "float32"), 0, initial=True)


def test_special_values_in_scans():
    assert_bits(jf.cumulative_sum(jf.asarray(np.full(50, -0.0, "f"))), np.full(50, -0.0, "f"))
    host = np.ones(9000, "float32")
    host[[100, 5000]] = np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        assert_same(jf.cumulative_sum(jf.asarray(host)), np.cumsum(host))
    check_scan("cumulative_prod", host, 0)
    first = jf.cumulative_prod(jf.asarray(np.array([np.inf], "complex128")))
    assert_bits(first, np.array([np.inf], "complex128"))


@pytest.mark.parametrize("dtype", sampled(["float16", "float32", "float64"], ["float32"]))
def test_a_running_product_is_rounded_into_range_last(dtype):
    host, limits = awkward((2000, 4), dtype), np.finfo(dtype)
    with np.errstate(all="ignore"):
        want = np.cumprod(host.astype("longdouble"), 1).astype(dtype)
    got = jf.cumulative_prod(jf.asarray(host), axis=1)
    np.testing.assert_allclose(got, want, 4 * limits.eps, limits.smallest_subnormal)


def test_a_stretch_whose_product_is_out_of_range_does_no_harm():
    check_scan("cumulative_prod", np.arange(9000, dtype="float32"), 0)
    host = np.tile(np.array([2.0**-100, 2.0**100, 2.0**100, 2.0**-100], "float32"), 2500)
    check_scan("cumulative_prod", host, 0)


def slopes_of_products(x, axis):
    """The first and second derivatives, which run the recurrence in both directions."""
    slope = jf.grad(lambda x: jf.sum(jf.cumulative_prod(x, axis=axis)))
    return slope(x), jf.grad(lambda x: jf.sum(slope(x)))(x)


@pytest.mark.parametrize("dtype", sampled(["float32", "float64"], ["float64"]))
def test_the_recurrence(dtype):
    for shape, axis in [((1,), 0), ((2,), 0), ((4000,), 0), ((3, 90, 34), 1), ((300, 7), 1)]:
        host = np.exp(rng_for(*shape).standard_normal(shape) / 100).astype(dtype)
        host.flat[host.size * 9 // 10] = 0
        wanted = slopes_of_products(on_cpu(host.astype("float64")), axis)
        for got, want in zip(slopes_of_products(jf.asarray(host), axis), wanted, strict=True):
            np.testing.assert_allclose(got, want, 500 * np.finfo(dtype).eps)


# ---- Masks and indexes ----


def check_nonzero(host, x=None):
    found = jf.nonzero(jf.asarray(host) if x is None else x)
    for got, want in zip(found, np.nonzero(host), strict=True):
        assert_bits(got, want)


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
def test_nonzero(share):
    shapes = [(0,), (1,), (17,), (MASK_CHUNK,), (MASK_CHUNK + 1,), (30, 1, 700), (2, 3, 1, 4, 5, 6)]
    for shape in shapes:
        check_nonzero(rng_for(*shape).random(shape) < share)


@pytest.mark.full
def test_nonzero_of_more_chunks_than_a_block_scans():
    check_nonzero(rng_for(4).integers(0, 200, 4700 * MASK_CHUNK, "uint8") == 0)


def check_picks(host, key, view=lambda x: x):
    """Reads what the key picks from a view, and writes distinct values and then one row there."""
    own = tuple(jf.asarray(k) if isinstance(k, np.ndarray) else k for k in key)
    x, host = jf.asarray(host), host.copy()
    picked = view(host)[key]
    assert_bits(view(x)[own], picked)
    for shape in (picked.shape, picked.shape[-1:]):
        values = awkward(shape, host.dtype)
        view(x)[own], view(host)[key] = jf.asarray(values), values
        assert_bits(x, host)


def test_small_picks():
    rng = rng_for(5)
    mask = rng.random(MASK_CHUNK + 21) < 0.1
    check_nonzero(mask[1:], jf.asarray(mask)[1:])
    check_picks(awkward(300, "int16"), (mask[:300],), lambda x: x[::-1])
    check_picks(awkward((30, 4), "float32"), (mask[:30],))
    check_picks(awkward((9, 7), "float32"), (rng.integers(-9, 9, 40), rng.integers(-7, 7, 40)))


@pytest.mark.parametrize("dtype", sampled(ALL_DTYPES, ["uint8", "float32", "complex128"]))
def test_masks(dtype):
    rng = rng_for(6)
    for size in (1, MASK_CHUNK, 3 * MASK_CHUNK + 5):
        for share in (0, 0.3, 1):
            check_picks(awkward(size, dtype), (rng.random(size) < share,))
    host = awkward((6, 50, 16), dtype)
    check_picks(host, (rng.random((6, 50)) < 0.5,))
    check_picks(host, (slice(None), rng.random(50) < 0.5), lambda x: x[::-1, ::-1, 1:])
    check_picks(host, (rng.random((16, 50)) < 0.5,), lambda x: x.T)
    check_picks(host, (np.arange(6) == 4,))


@pytest.mark.parametrize("dtype", sampled(ALL_DTYPES, ["float32"]))
def test_the_last_write_wins(dtype):
    rng = rng_for(7)
    for extent, count in [(1, 5), (9, 1), (256, 3000), (257, 3000), (70000, 20000), (5, 0)]:
        check_picks(awkward(extent, dtype), (rng.integers(-extent, extent, count),))
    host, rows = awkward((40, 9, 8), dtype), rng.integers(0, 40, (60, 1), "uint8")
    check_picks(host, (rows, rng.integers(-9, 9, 50, "int16")), lambda x: x[::-1, :, ::2])
    check_picks(host, (slice(None), rng.integers(0, 9, 30)))
    check_picks(host, (rows, slice(None), rng.integers(0, 8, 3)))


def test_picks_among_many_axes():
    host = awkward((2, 3, 2, 3, 2, 3, 2), "float32")
    check_picks(host, (np.array([1, 0, 1]),), lambda x: x.T)
    check_picks(host, (host.T[..., 0] > 0,), lambda x: x.T)
    indexes = rng_for(8).integers(0, 9, (2, 3, 2, 3, 2))
    x, want = jf.zeros(9, dtype=jf.int64), np.zeros(9, "int64")
    x[jf.asarray(indexes).T], want[indexes.T] = jf.asarray(indexes).T, indexes.T
    assert_bits(x, want)


def same_refusal(error, call, *hosts):
    """The message, which must be the CPU's."""
    messages = set()
    for place in (jf.asarray, on_cpu):
        with pytest.raises(error) as raised:
            jf.eval(call(*map(place, hosts)))
        messages.add(str(raised.value))
    (message,) = messages
    return message


def assign(x, indexes):
    try:
        x[indexes] = 1
    finally:
        assert not np.asarray(x).any()


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
def test_the_first_bad_index_is_named(dtype):
    table, limits = np.zeros((10, 10), "float32"), np.iinfo(dtype)
    for size, place, bad in [(2, 0, 10), (3000, 1025, limits.max), (3000, 2998, limits.min or 11)]:
        indexes = np.full(size, 9, dtype)
        indexes[[place, -1]] = bad, 99
        for call in (assign, lambda x, k: nn.embedding(k, x), lambda x, k: jf.take(x, k, axis=1)):
            assert f" {bad} is out of range" in same_refusal(IndexError, call, table, indexes)


def test_small_bad_indexes_touch_nothing():
    table, indexes = np.zeros((4, 3), "float32"), np.array([0, -5, 2**40, 1])
    assert "-5 is" in same_refusal(IndexError, assign, table, indexes)
    assert "-5 is" in same_refusal(IndexError, lambda x, k: nn.embedding(k, x), table, indexes)
    assert "-5 is" in same_refusal(IndexError, nn.nll_loss, table, indexes)


def test_a_bad_index_among_more_than_a_launch_takes_at_once():
    indexes = np.zeros(600_000, "int8")
    indexes[[500_000, 500_001]] = -8, 9
    assert "-8 is" in same_refusal(IndexError, assign, np.zeros(7, "float32"), indexes)


def test_small_repeats():
    for shape, axis in [((300,), 0), ((2, 9, 4), 1), ((3, 2), 1)]:
        host, counts = awkward(shape, "float32"), rng_for(*shape).integers(0, 4, shape[axis])
        got = jf.repeat(jf.asarray(host), jf.asarray(counts), axis=axis)
        assert_bits(got, np.repeat(host, counts, axis))
    for counts, words in [([1, -2, -3], "-2 is negative"), ([2**62] * 3, "too large")]:
        assert words in same_refusal(ValueError, jf.repeat, np.ones(3), np.array(counts))


def test_only_counts_and_verdicts_come_back(device, tmp_path):
    size = 50_000
    x, indexes = jf.asarray(np.arange(size, dtype="float32")), jf.asarray(np.arange(size) % 3)
    jf.set_option("device", "cpu")
    jf.set_option("trace", tmp_path / "trace.json")
    x[indexes] = x
    results = [x[x > 7], jf.repeat(x, indexes), *jf.unique_all(x), jf.concat([x, x[1:]] * 3)]
    jf.eval(*results)
    jf.set_option("trace", None)
    assert {str(each.device) for each in results} == {device}
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert 0 < sum(e["args"]["bytes"] for e in events if e["name"] == "download") < size / 10


def test_a_lack_of_scratch_memory_loses_nothing():
    indexes = rng_for(12).integers(0, 9000, 5000)
    values, want = awkward(5000, "float32"), np.zeros(9000, "float32")
    x, picks, written = map(jf.asarray, (want, indexes, values))
    want[indexes] = values
    x[picks] = written
    live, refusals = jf.stats()["device_bytes_live"], 0
    for limit in range(live, live + 500_000, 10_000):
        jf.set_option("device_memory_limit", limit)
        try:
            jf.eval(x)
            break
        except MemoryError:
            refusals += 1
            assert jf.stats()["device_bytes_live"] == live
    assert refusals > 10
    assert_bits(x, want)


# ---- Random numbers, layers and optimisers ----


def here_and_on_cpu(device, make):
    for name in (device, "cpu"):
        jf.set_option("device", name)
        made = make()
        assert str(made.device) == name
        yield np.asarray(made)


@pytest.mark.parametrize("count", [0, 1, 2, 300, BLOCK_ROW + 1, 70_000])
def test_permutations_are_the_cpus(device, count):
    assert_bits(*here_and_on_cpu(device, lambda: jf.random.default_rng(count).permutation(count)))


def test_small_permutation(device):
    assert_bits(*here_and_on_cpu(device, lambda: jf.random.default_rng(1).permutation(99)))


def test_random_numbers_are_the_cpus(device):
    def both(name, *arguments):
        draw = lambda: getattr(jf.random.default_rng(5), name)(*arguments)  # noqa: E731
        return here_and_on_cpu(device, draw)

    assert_bits(*both("random", 1001))
    assert_bits(*both("integers", -5, 3**30, 1001))
    np.testing.assert_allclose(*both("standard_normal", 1001, jf.float32), 1e-5)


def check_embedding(rows, width, indexes, dtype):
    rng = rng_for(rows, width)
    table = rng.integers(-9, 9, (rows, width)).astype(dtype)
    weights = rng.integers(-9, 9, (*indexes.shape, width)).astype(dtype)
    picks, want = jf.asarray(indexes), np.zeros_like(table)
    assert_bits(nn.embedding(picks, jf.asarray(table)), table[indexes])
    assert_bits(nn.embedding(picks, jf.asarray(table.T.copy()).T[::-1]), table[::-1][indexes])
    np.add.at(want, indexes, weights)
    slope = jf.grad(lambda t: jf.sum(nn.embedding(picks, t) * jf.asarray(weights)))
    np.testing.assert_array_equal(slope(jf.asarray(table)), want, strict=True)


def test_small_embedding():
    check_embedding(7, 3, rng_for(9).integers(0, 5, 300, "int32"), "float32")


@pytest.mark.parametrize("dtype", sampled(["float32", "float64"], ["float32"]))
def test_embeddings(dtype):
    for rows, width, shape in [(3, 1, (5000,)), (900, 40, (30, 100)), (5, 8, (16,)), (5, 8, (17,))]:
        check_embedding(rows, width, rng_for(rows).zipf(1.3, shape) % rows, dtype)
    check_embedding(5, 2, np.zeros(0, "int64"), dtype)


def test_classes_are_counted():
    rng = rng_for(10)
    scores, target = random_values(rng, (3000, 5), "float32"), rng.integers(-1, 5, 3000, "int8")
    got = nn.nll_loss(jf.asarray(scores), jf.asarray(target), ignore_index=-1)
    np.testing.assert_allclose(got, -scores[np.arange(3000), target][target >= 0].mean(), 1e-4)
    loss = lambda x, k: nn.cross_entropy(x, k, ignore_index=-1)  # noqa: E731
    assert "255 is" in same_refusal(IndexError, loss, scores, target.view("uint8"))


def train(name, method):
    """A few steps of a model whose arrays are on `name`, while new arrays go to the CPU."""
    rng = rng_for(11)
    shapes = {"table": (11, 8), "gain": (8,), "weight": (11, 8)}
    params = {k: jf.asarray(rng.random(s, "float32"), device=name) for k, s in shapes.items()}
    tokens = jf.asarray(rng.integers(0, 11, (2, 12)), device=name)
    optimiser, generator = method(params, lr=0.1), jf.random.default_rng(0)

    def loss(p):
        x = nn.layer_norm(nn.embedding(tokens[0], p["table"]), (8,), p["gain"])
        x = nn.scaled_dot_product_attention(x, x, x, is_causal=True)
        x = nn.dropout(nn.gelu(x), 0.25, generator=generator)
        return nn.cross_entropy(nn.linear(x, p["weight"]), tokens[1])

    for _ in range(2):
        grads, _ = optim.clip_grad_norm(jf.grad(loss)(params), 1.0)
        optimiser.step(grads)
    return [np.asarray(each) for each in params.values()]


@pytest.mark.parametrize("method", sampled(["SGD", "Adagrad", "AdamW"], []))
def test_training(device, method):
    jf.set_option("device", "cpu")
    models = [train(name, getattr(optim, method)) for name in (device, "cpu")]
    for got, want in zip(*models, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4)


def test_no_race_and_no_stray_access():
    checks = ["oclgrind", "--data-races"]
    tests = [sys.executable, "-m", "pytest", "-qs", "-p", "no:cacheprovider", __file__]
    done = run(*checks, *tests, "-k", "small")
    assert done.stderr == ""
