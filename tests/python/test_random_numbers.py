"""Random numbers. Every seed is fixed, so the statistical checks cannot fail by chance."""

import collections
import copy
import gc
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jitfuse as jf
from jitfuse.random import default_rng
from support import SIGNED, UNSIGNED, assert_same, assert_within, counting, run_python

SEED = 0xFEDCBA9876543210
COUNT = 400_000


def block(seed, draw, position):
    """Philox4x32-10 as its paper defines it, as two numbers of 64 bits."""
    low = 2**32 - 1
    words = [position & low, position >> 32, draw & low, draw >> 32]
    for k in range(10):
        keys = (seed + k * 0x9E3779B9) & low, ((seed >> 32) + k * 0xBB67AE85) & low
        a, b = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        words = [b >> 32 ^ words[1] ^ keys[0], b & low, a >> 32 ^ words[3] ^ keys[1], a & low]
    return words[0] | words[1] << 32, words[2] | words[3] << 32


def blocks(draw, count=37):
    return [block(SEED, draw, position) for position in range(count)]


def assert_frequencies(counts, chances):
    """Pearson's statistic is within five standard deviations of its mean."""
    counts = np.asarray(counts)
    expected, freedom = counts.sum() * np.broadcast_to(chances, counts.shape), counts.size - 1
    assert abs(((counts - expected) ** 2 / expected).sum() - freedom) < 5 * math.sqrt(2 * freedom)


def assert_even(values, bins):
    assert_frequencies(np.bincount(np.asarray(values).ravel(), minlength=bins), 1 / bins)


def test_the_streams_stay_as_they_are():
    assert block(0, 0, 0) == (0xE169C58D6627E8D5, 0x9B00DBD8BC57AC4C)
    rng = default_rng(0)
    assert rng.integers(2**64, dtype="uint64") == 0xE169C58D6627E8D5
    assert rng.random(3).tolist() == pytest.approx([0.93965809, 0.85070025, 0.7433432])
    assert rng.normal(size=3).tolist() == pytest.approx([0.81789574, 1.94574171, -0.62202178])
    normal = rng.standard_normal(3, "float32")
    assert normal.tolist() == pytest.approx([-2.0321379, 0.41325, 2.0332334])
    assert rng.integers(-5, 5, 8, "int8").tolist() == [0, -2, -1, 2, -5, 4, -5, 2]
    assert rng.permutation(10).tolist() == [5, 3, 2, 6, 4, 1, 0, 8, 9, 7]


@pytest.mark.parametrize("isa", [None, "avx2", "baseline"])
def test_against_the_definition(tier, isa):
    jf.set_option("isa", isa)
    rng, count = default_rng(SEED), 2**63 + 2**62 + 1
    got = [rng.random(37), rng.integers(count, size=37, dtype="uint64"), rng.standard_normal(37)]
    jf.eval(*got)
    assert got[0].tolist() == [(first >> 11) / 2**53 for first, _ in blocks(0)]
    assert got[1].tolist() == [(first << 64 | more) * count >> 128 for first, more in blocks(1)]
    first, more = np.array(blocks(2), np.uint64).T
    radius = np.sqrt(-2 * np.log((first >> 1 | 1) / 2**63))
    assert_within(got[2], radius * np.sin(more.view(np.int64) * (np.pi / 2**64)), 1e-14)


@pytest.mark.parametrize(("dtype", "bits"), [("float32", 24), ("float16", 11), ("bfloat16", 8)])
def test_narrow_floats_take_the_top_bits(dtype, bits):
    got = default_rng(SEED).random(37, dtype)
    assert got.dtype == dtype
    assert got.tolist() == [(first >> 64 - bits) / 2**bits for first, _ in blocks(0)]


def test_an_element_depends_on_its_position_alone():
    flat = np.asarray(default_rng(SEED).random(60))
    assert_same(default_rng(SEED).random((3, 4, 5)).T[::-2], flat.reshape(3, 4, 5).T[::-2])
    far = default_rng(SEED).random((2**25, 2**25))[-1, -2:]
    assert far.tolist() == [(block(SEED, 0, 2**50 - k)[0] >> 11) / 2**53 for k in (2, 1)]


@pytest.mark.cpu
def test_any_tier_and_thread_count():
    results = []
    for tier, threads in [("tcc", 1), ("tcc", 3), ("native", 2)]:
        jf.set_option("tier", tier)
        jf.set_option("threads", str(threads))
        rng, size = default_rng(1), 2**18 + 3
        drawn = [rng.normal(size=size), rng.standard_normal(size, "f4"), rng.integers(7, size=size)]
        jf.eval(*drawn)
        results.append([np.asarray(x).tobytes() for x in (*drawn, rng.permutation(size))])
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_distributions_of_floats(dtype):
    rng = default_rng(2)
    assert_even((np.asarray(rng.random(COUNT, dtype)) * 1024).astype(int), 1024)
    normal = np.asarray(rng.standard_normal(COUNT, dtype), float)
    edges = np.array([-np.inf, *np.linspace(-3.5, 3.5, 141), np.inf])
    chances = np.diff([math.erf(edge / math.sqrt(2)) / 2 for edge in edges])
    assert_frequencies(np.histogram(normal, edges)[0], chances)
    for power, moment, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert abs((normal**power).mean() - moment) < 4 * math.sqrt(variance / COUNT)


def test_neighbours_draws_and_seeds_are_independent():
    rng = default_rng(3)
    first, second, other = (
        np.asarray(g.integers(16, size=COUNT)) for g in (rng, rng, default_rng(4))
    )
    for a, b in [(first[::2], first[1::2]), (first, second), (first, other), (second, other)]:
        assert_even(a * 16 + b, 256)


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
def test_integers_at_the_limits_of_a_dtype(dtype):
    rng, limits = default_rng(5), np.iinfo(dtype)
    whole = np.asarray(rng.integers(limits.min, limits.max + 1, 20_000, dtype))
    assert whole.dtype == dtype
    assert_even(whole.view(np.uint8), 256)
    for low in (limits.min, limits.max - 2):
        drawn = rng.integers(low, low + 2, 99, dtype, endpoint=True)
        assert set(drawn.tolist()) == {low, low + 1, low + 2}
    for low, high in [(limits.min - 1, 1), (0, limits.max + 2), (3, 3)]:
        with pytest.raises(ValueError, match="range"):
            rng.integers(low, high, dtype=dtype)


@pytest.mark.parametrize("count", [3 << 30, 3 << 62])
def test_wide_ranges_have_no_bias(count):
    """A remainder would favour the first third, and too few bits would favour multiples of 3."""
    drawn = np.asarray(default_rng(6).integers(count, size=COUNT, dtype="uint64"))
    assert_even((drawn // (count // 3) * 3 + drawn % 3).astype(int), 9)


def test_every_order_is_as_likely():
    rng = default_rng(7)
    orders = collections.Counter(tuple(rng.permutation(4).tolist()) for _ in range(2400))
    assert len(orders) == 24
    assert_frequencies(list(orders.values()), 1 / 24)
    order = np.asarray(rng.permutation(COUNT))
    assert_same(np.sort(order), np.arange(COUNT))
    assert_even(order[: COUNT // 100] * 50 // COUNT, 50)


def test_shuffling_arrays_views_and_lists():
    host, order = np.arange(24).reshape(4, 6), default_rng(8).permutation(6).tolist()
    assert_same(default_rng(8).permutation(host, axis=-1), host[:, order])
    x, foreign, letters = jf.asarray(host), host.T.copy(), list("abcdef")
    for target in (x[1], foreign, letters):
        default_rng(8).shuffle(target)
    assert_same(foreign, host.T[order])
    assert x.tolist() == [*host[:1].tolist(), host[1, order].tolist(), *host[2:].tolist()]
    assert letters == ["abcdef"[k] for k in order]


def test_choice():
    rng, chances = default_rng(9), np.array([0, 0.1, 0.2, 0, 0.7, 0])
    assert_even(rng.choice(jf.arange(10) * 2, (100, 100)) // 2, 10)
    counts = np.bincount(rng.choice(6, 50_000, p=chances), minlength=6)
    assert not counts[chances == 0].any()
    assert_frequencies(counts[chances > 0], chances[chances > 0])
    for length, count in [(10, 10), (10, 0), (1000, 60), (10**15, 5)]:
        picks = rng.choice(length, count, replace=False).tolist()
        assert len(set(picks)) == len(picks) == count
        assert all(0 <= pick < length for pick in picks)
    assert_even([rng.choice(40, 2, replace=False).tolist() for _ in range(300)], 40)
    pairs = np.array([rng.choice(6, 2, False, chances).tolist() for _ in range(300)])
    assert set(pairs.ravel()) == {1, 2, 4}
    assert_frequencies(np.bincount(pairs[:, 0])[[1, 2, 4]], chances[chances > 0])


@pytest.mark.parametrize(
    "call",
    [
        "random()", "random(())", "random((2, 0))", "random(3, 'float32')", "standard_normal()",
        "uniform(1, 2)", "uniform([0, 1], [[2], [3]])", "uniform(np.float32(1), [2, 3], (4, 2))",
        "normal()", "normal(np.ones(3, 'f4'))", "normal(0, [1, 2], size=(3, 2))",
        "integers(1e3, size=2)", "integers(0, size=0)", "integers(2, size=3, dtype=bool)",
        "permutation(0)", "permutation([1.5, 2])", "permutation(np.int8(3))", "choice(5)",
        "choice(0, 0)", "choice(np.ones((4, 3)))", "choice(np.ones((4, 3)), (2, 5), axis=1)",
        "choice([1, 2, 3], replace=False)", "choice(3, p=np.ones(3, 'f4') / 3)",
    ],
)  # fmt: skip
def test_shapes_and_dtypes_are_numpys(call):
    got, want = (eval(f"rng.{call}", {"rng": m.random.default_rng(0), "np": np}) for m in (jf, np))
    assert isinstance(got, jf.Array) == isinstance(want, np.ndarray)
    assert (np.asarray(got).dtype, np.shape(got)) == (np.asarray(want).dtype, np.shape(want))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("random(-1)", ValueError), ("random(2.0)", TypeError), ("random(2, int)", TypeError),
        ("random(3, out=xp.ones(2))", ValueError), ("random(out=xp.ones(2, 'f4'))", TypeError),
        ("uniform(0, xp.inf)", OverflowError), ("uniform([0, 1], 2, size=(2, 1))", ValueError),
        ("normal(0, -1)", ValueError), ("integers(0)", ValueError),
        ("integers(3, dtype=float)", TypeError), ("permutation([1], axis=1)", IndexError),
        ("shuffle((1, 2))", TypeError), ("choice([])", ValueError),
        ("choice(3, 4, False)", ValueError), ("choice(2, 2, False, [1, 0])", ValueError),
        ("choice(2, p=[1])", ValueError), ("choice(2, p=[0.5, 0.6])", ValueError),
        ("choice(2, p=[2, -1])", ValueError), ("choice(2, p=[1, xp.nan])", ValueError),
    ],
)  # fmt: skip
def test_errors_are_numpys(call, error):
    for xp in (np, jf):
        with pytest.raises(error):
            eval(f"rng.{call}", {"rng": xp.random.default_rng(0), "xp": xp})


def test_parameters_and_out():
    low, scale = np.arange(3.0), np.array([[1.0], [2.0]])
    fractions = np.asarray(default_rng(1).random((2, 3)))
    standard = np.asarray(default_rng(1).standard_normal((2, 3)))
    assert_same(default_rng(1).uniform(low, 5, (2, 3)), low + (5 - low) * fractions)
    assert_same(default_rng(1).normal(jf.asarray(low), scale), low + scale * standard)
    out = jf.zeros((2, 2, 3))
    default_rng(1).random(out=out[1])
    assert_same(out, np.stack([np.zeros((2, 3)), fractions]))


def test_the_modules_functions_share_a_generator():
    rng, module = default_rng(11), jf.random
    module.seed(11)
    for got, want in [
        (module.rand(2, 3), rng.random((2, 3))),
        (module.randn(2), rng.standard_normal(2)),
        (module.rand(), rng.random()),
        (module.random(2), rng.random(2)),
        (module.standard_normal(2), rng.standard_normal(2)),
        (module.uniform(1, 2, 3), rng.uniform(1, 2, 3)),
        (module.normal(1, 2, 3), rng.normal(1, 2, 3)),
        (module.randint(1, 9, 3, "int8"), rng.integers(1, 9, 3, "int8")),
        (module.permutation(5), rng.permutation(5)),
        (module.choice(9, 4, False), rng.choice(9, 4, False)),
    ]:
        assert_same(got, want)
    x = jf.arange(9)
    module.shuffle(x)
    assert_same(x, rng.permutation(9))


def test_seeds():
    seeds = [0, 1, 2**32, 2**64, 2**64 + 1, [0, 1], [1, 0], np.array([1, 2]), None, None]
    assert len({default_rng(seed).random() for seed in seeds}) == len(seeds)
    assert default_rng([0, 1]).random() == default_rng((0, 1)).random()
    rng = default_rng()
    assert default_rng(rng) is rng
    assert run_python("report(jf.random.rand())") != run_python("report(jf.random.rand())")
    with pytest.raises(ValueError, match="negative"):
        default_rng(-1)
    with pytest.raises(TypeError):
        default_rng(1.5)


def test_copies_go_on_from_the_same_place():
    rng = default_rng()
    rng.random()
    copies = [rng, copy.copy(rng), pickle.loads(pickle.dumps(rng))]
    assert len({generator.random() for generator in copies}) == 1


def test_threads_share_out_the_draws():
    shared, alone = default_rng(12), default_rng(12)
    with ThreadPoolExecutor(4) as pool:
        drawn = sorted(pool.map(lambda _: shared.random(), range(400)))
    assert drawn == sorted(alone.random() for _ in range(400))


@pytest.mark.parametrize("method", ["uniform", "normal", "integers"])
def test_one_launch_in_no_memory_and_no_kernel_for_a_seed(method):
    jf.set_option("memory_limit", str(jf.stats()["bytes_live"] + 2**20))
    for seed, size in enumerate([(1000, 1001), (999, 1234)]):
        with counting() as growth:
            mean = float((getattr(default_rng(seed), method)(seed, 3, size) * 2 + 1).mean())
        assert growth["launches"] == 1
    assert growth["compiles"] == 0
    assert mean == pytest.approx({"uniform": 5, "normal": 3, "integers": 4}[method], abs=0.03)


@pytest.mark.cpu
def test_a_matrix_that_is_used_again_and_again_is_stored():
    matrix = default_rng(13).random((600, 600))
    gc.collect()
    with counting() as growth:
        totals = {float(matrix.sum()) for _ in range(3)}
    assert len(totals) == 1
    assert growth["bytes_live"] >= 600 * 600 * 8


def test_a_random_walk_needs_few_kernels():
    rng, x = default_rng(14), jf.zeros(2000)
    with counting() as growth:
        for _ in range(1000):
            x = x + rng.standard_normal(2000)
        assert float((x * x).mean()) == pytest.approx(1000, rel=0.1)
    assert growth["compiles"] < 20
