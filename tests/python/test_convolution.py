"""Convolution and pooling against loops over the taps. Small whole numbers make every sum exact."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest

import jitfuse as jf
from differences import check_gradients, distinct, gradients
from jitfuse import nn
from support import assert_same, assert_within, counting


def isas():
    """Another device has no use for more than one."""
    return ("baseline", "avx2", "avx512") if jf.get_option("device") == "cpu" else ("baseline",)


class Window(NamedTuple):
    shape: tuple
    stride: tuple
    padding: tuple
    dilation: tuple

    @classmethod
    def of(cls, shape, stride=1, padding=0, dilation=1):
        fields = stride, padding, dilation
        return cls(shape, *(tuple(np.broadcast_to(each, len(shape)).tolist()) for each in fields))

    def pad(self, x, value=0):
        return np.pad(x, [(0, 0), (0, 0), *((p, p) for p in self.padding)], constant_values=value)

    def unpad(self, x):
        ends = zip(self.padding, x.shape[2:], strict=True)
        return x[(..., *(slice(p, n - p) for p, n in ends))]

    def taps(self, padded):
        """Each tap, and the subscripts of what it meets."""
        for tap in np.ndindex(self.shape):
            axes = zip(tap, padded.shape[2:], self.shape, self.stride, self.dilation, strict=True)
            yield tap, (..., *(slice(t * d, n - (k - 1 - t) * d, s) for t, n, k, s, d in axes))


def whole_numbers(rng, shape, dtype=np.float64):
    return rng.integers(-3, 4, shape).astype(dtype)


def convolved(x, w, window, groups, cotangent=None):
    """The convolution, and the gradients of its product with a cotangent."""

    def grouped(array):
        return array.reshape(len(array), groups, array.shape[1] // groups, -1)

    padded = window.pad(x)
    y, dx, dw = 0, np.zeros_like(padded), np.zeros_like(w)
    for tap, met in window.taps(padded):
        patch, matrices = padded[met], w[(..., *tap)].reshape(groups, -1, w.shape[1])
        y = y + (matrices @ grouped(patch)).reshape(len(x), len(w), *patch.shape[2:])
        if cotangent is not None:
            dx[met] += (matrices.mT @ grouped(cotangent)).reshape(patch.shape)
            dw[(..., *tap)] = (grouped(cotangent) @ grouped(patch).mT).sum(0).reshape(w.shape[:2])
    return y, window.unpad(dx), dw


def check_conv(shape, filters, window, groups=1, dtypes=(np.float32, np.float64)):
    rng = np.random.default_rng(0)
    x, bias = whole_numbers(rng, shape), whole_numbers(rng, filters)
    w = whole_numbers(rng, (filters, shape[1] // groups, *window.shape))
    cotangent = whole_numbers(rng, convolved(x, w, window, groups)[0].shape)
    y, dx, dw = convolved(x, w, window, groups, cotangent)
    biased = np.moveaxis(np.moveaxis(y, 1, -1) + bias, -1, 1)
    by_bias = np.moveaxis(cotangent, 1, 0).reshape(filters, -1).sum(1)
    for dtype, isa in itertools.product(dtypes, isas()):
        jf.set_option("isa", isa)
        given = [each.astype(dtype) for each in (x, w, bias, cotangent)]
        got = [
            nn.conv(*given[:2], None, *window[1:], groups),
            nn.conv(*given[:3], *window[1:], groups),
            *gradients(lambda x, w, b, c: nn.conv(x, w, b, *window[1:], groups) * c, *given)[:3],
        ]
        for k, (mine, want) in enumerate(zip(got, (y, biased, dx, dw, by_bias), strict=True)):
            label = f"result {k} of {shape}, {filters}, {window}, {groups} on {isa}"
            assert_within(mine, want.astype(dtype), 0, label)


def random_window(rng, rank, pools=False):
    shape = rng.integers(1, 5, rank)
    padding = rng.integers(0, shape // 2 + 1 if pools else 4, rank)
    stride, dilation = rng.choice([1, 1, 2, 2, 3, 4, 7], rank), rng.choice([1, 1, 1, 2, 3, 6], rank)
    window = Window.of(tuple(shape.tolist()), stride, padding, dilation)
    least = np.maximum((shape - 1) * dilation + 1 - 2 * padding, 1)
    return window, (least + rng.integers(0, (70, 24, 7)[rank - 1], rank)).tolist()


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_convolutions(rank):
    rng = np.random.default_rng(rank)
    for _ in range(25):
        window, extents = random_window(rng, rank)
        groups = int(rng.choice([1, 1, 2, 3]))
        channels, filters = (groups * rng.choice([1, 1, 2, 3, 7, 16, 21], 2)).tolist()
        check_conv((int(rng.integers(1, 4)), channels, *extents), filters, window, groups)


@pytest.mark.parametrize(
    ("shape", "filters", "window", "groups"),
    [
        ((9, 1, 28, 28), 32, Window.of((3, 3), padding=1), 1),
        ((2, 3, 65, 67), 20, Window.of((7, 7), 2, 3), 1),
        ((23, 32, 14, 14), 64, Window.of((3, 3), padding=1), 1),
        ((11, 150, 5, 5), 275, Window.of((3, 3), padding=1), 1),
        ((2, 140, 8, 32), 133, Window.of((1, 1)), 1),
        ((2, 400, 3, 4, 5), 3, Window.of((1, 1, 1)), 1),
        ((3, 19, 60, 41), 19, Window.of((3, 3), padding=1), 19),
        ((3, 19, 60, 41), 38, Window.of((5, 5), 2, 2), 19),
        ((1, 2, 9000), 3, Window.of((450,), padding=100), 1),
        ((2, 2, 3000), 17, Window.of((3,), dilation=1024), 1),
        ((2, 3, 32, 48), 40, Window.of((16, 16), 16), 1),
        ((500, 6, 4, 4), 18, Window.of((4, 4)), 1),
        ((1, 2, 30, 20, 20), 16, Window.of((3, 3, 3), padding=1), 1),
    ],
)
def test_layers_of_many_blocks(shape, filters, window, groups):
    jf.set_option("threads", 3)
    check_conv(shape, filters, window, groups, [np.float32])


@pytest.mark.cpu
def test_bits_do_not_depend_on_the_threads():
    rng = np.random.default_rng(0)
    for shape, filters in (((32, 16, 14, 14), (32, 16, 3, 3)), ((8, 16, 40, 40), (16, 1, 3, 3))):
        x, w = (rng.standard_normal(each, np.float32) for each in (shape, filters))
        groups, found = shape[1] // filters[1], []
        for threads in (1, 2, 7):
            jf.set_option("threads", threads)
            found.append(gradients(lambda x, w, g=groups: nn.conv(x, w, groups=g) ** 2, x, w))
            for got, want in zip(found[-1], found[0], strict=True):
                assert_same(got, want)


@pytest.mark.parametrize("filters", [1, 32])
def test_an_infinity_reaches_only_the_windows_that_hold_it(filters):
    x, w = np.ones((2, 1, 6, 6)), np.ones((filters, 1, 3, 3))
    x[0, 0, 2, 5] = np.inf
    window = Window.of((3, 3))
    with np.errstate(invalid="ignore"):
        y, _, dw = convolved(x, w, window, 1, np.ones((2, filters, 4, 4)))
    assert np.isfinite(dw).any()
    for isa in isas():
        jf.set_option("isa", isa)
        assert_same(nn.conv(x, w), y)
        assert_same(gradients(nn.conv, x, w)[1], dw)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_a_zero_cotangent_gives_zero(dtype, bad):
    """An image and a filter that the loss ignores may hold anything, to second order."""
    rng = np.random.default_rng(0)
    x, w = whole_numbers(rng, (9, 4, 33, 16), dtype), whole_numbers(rng, (6, 2, 3, 2), dtype)
    counts = (np.arange(9) != 1)[:, None, None, None] & (np.arange(6) != 4)[:, None, None]

    def loss(x, w):
        return jf.sum(jf.where(counts, nn.conv(x, w, None, (2, 1), 1, (1, 2), 2), 0) ** 2)

    def along_gradient(x, w):
        by_x, by_w = jf.grad(loss, (0, 1))(x, w)
        return jf.sum(by_x) + jf.sum(by_w)

    wants = [gradients(function, x, w) for function in (loss, along_gradient)]
    x[1], w[4] = bad, bad
    for function, want in zip((loss, along_gradient), wants, strict=True):
        for got, each in zip(gradients(function, x, w), want, strict=True):
            assert_within(got, each, 0)
    x[0, 0, 5, 5] = np.nan
    assert np.isnan(gradients(loss, x, w)[1][:3, 0]).any()


def test_far_flung_windows_need_little_memory():
    x, w, far = jf.asarray([[[1.0, 2, 3]]]), jf.asarray([[[10.0, 100, 1000]]]), 2**50
    for options, want, by_x in (
        ({"padding": far, "dilation": far}, [100.0, 200, 300], [100.0, 100, 100]),
        ({"padding": far, "stride": far}, [0.0, 3210, 0], [10.0, 100, 1000]),
        ({"stride": 2**63 - 1}, [3210.0], [10.0, 100, 1000]),
    ):
        assert_same(nn.conv(x, w, **options), [[want]])
        assert_same(gradients(lambda x, w, o=options: nn.conv(x, w, **o), x, w)[0], [[by_x]])


def test_views_and_mixed_dtypes():
    rng = np.random.default_rng(0)
    x, w = whole_numbers(rng, (2, 9, 8, 3), np.int8), whole_numbers(rng, (1, 3, 2, 2), np.float32)
    view, stretched = jf.moveaxis(jf.asarray(x), 3, 1)[..., ::-1], jf.broadcast_to(w, (5, 3, 2, 2))
    arrays = np.asarray(view, np.float32), np.asarray(stretched)
    want = convolved(*arrays, Window.of((2, 2)), 1)[0]
    assert_within(nn.conv(view, stretched), want, 0)
    assert_within(nn.conv(view, stretched, np.zeros(5)), want.astype(np.float64), 0)


@pytest.mark.parametrize("dtype", [jf.float16, jf.bfloat16])
def test_halves_are_rounded_once(dtype):
    x = jf.ones((1, 1, 8192), dtype=dtype)
    for got, want in ((nn.conv(x, x), 8192), (nn.average_pool(x * 16, 8191), 16)):
        assert (got.dtype, float(got[0, 0, 0])) == (dtype, want)
    assert nn.max_pool(x, 2).dtype == jf.grad(lambda x: jf.sum(nn.max_pool(x, 2)))(x).dtype == dtype


def test_empty_arrays():
    assert nn.conv(np.ones((0, 2, 5)), np.ones((3, 2, 2))).shape == (0, 3, 4)
    assert nn.conv(np.ones((1, 2, 5)), np.ones((0, 2, 2))).shape == (1, 0, 4)
    for x, w in (((1, 0, 1), (2, 0, 2)), ((1, 3, 0), (2, 3, 1))):
        given = np.ones(x), np.ones(w), np.array([1.0, 2])
        assert_same(nn.conv(*given, padding=1), [[[1.0, 1], [2, 2]]])
        found = gradients(lambda *arrays: nn.conv(*arrays, padding=1), *given)
        for got, want in zip(found, (np.zeros(x), np.zeros(w), [2.0, 2]), strict=True):
            assert_same(got, want)
    for pool in (nn.max_pool, nn.average_pool):
        assert pool(np.ones((2, 0, 4, 6)), 2).shape == (2, 0, 2, 3)


def max_pooled(x, window, cotangent):
    """The maxima and the gradient. Of equals the first wins, and of NaNs the last."""
    padded, positions = window.pad(x), window.pad(np.arange(x.size).reshape(x.shape), -1)
    best, winners = -np.inf, -1
    for _, met in window.taps(padded):
        value = padded[met]
        wins = (positions[met] >= 0) & ((value > best) | np.isnan(value) | (winners < 0))
        best, winners = np.where(wins, value, best), np.where(wins, positions[met], winners)
    dx = np.zeros(x.size + 1, x.dtype)
    np.add.at(dx, winners, cotangent)
    return best, dx[:-1].reshape(x.shape)


def check_pools(rng, shape, window, dtype):
    x = whole_numbers(rng, shape, dtype)
    ones, count = np.ones((shape[1], 1, *window.shape), dtype), int(np.prod(window.shape))
    cotangent = whole_numbers(rng, convolved(x, ones, window, shape[1])[0].shape, dtype)
    sums, spread, _ = convolved(x, ones, window, shape[1], cotangent)
    odd = np.choose(rng.choice(3, shape, p=[0.6, 0.3, 0.1]), [x, dtype(-np.inf), dtype(np.nan)])
    best, dx = max_pooled(odd, window, cotangent)

    def average(x):
        return nn.average_pool(x, *window[:3], dilation=window[3])

    for isa in isas():
        jf.set_option("isa", isa)
        label = f"{shape}, {window} on {isa}"
        assert_same(nn.max_pool(odd, *window), best, label)
        assert_within(
            gradients(lambda x: nn.max_pool(x, *window) * cotangent, odd)[0], dx, 0, label
        )
        assert_within(average(x), sums / count, 0, label)
        (got,) = gradients(lambda x: average(x) * (cotangent * count), x)
        assert_within(got, spread, 0, label)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_pools(rank):
    rng = np.random.default_rng(rank)
    for dtype in (np.float32, np.float64) * 12:
        window, extents = random_window(rng, rank, pools=True)
        check_pools(rng, (2, 3, *extents), window, dtype)


@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((9, 32, 28, 28), Window.of((2, 2), 2)),
        ((2, 7, 99, 101), Window.of((3, 3), 2, 1)),
        ((3, 5, 7, 7), Window.of((7, 7))),
        ((1, 2, 1), Window.of((2,), 1, 1, 2)),
    ],
)
def test_large_whole_and_hollow_windows(shape, window):
    jf.set_option("threads", 3)
    check_pools(np.random.default_rng(0), shape, window, np.float32)


def test_a_pools_stride_is_by_default_its_window():
    x = np.arange(30.0).reshape(1, 1, 5, 6)
    assert_same(nn.max_pool(x, (2, 3)), [[[[8.0, 11], [20, 23]]]])
    assert_same(nn.average_pool(x, 4), [[[[10.5]]]])


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda *given: nn.conv(*given, 2, 1, groups=2), [(2, 4, 5, 4), (6, 2, 3, 2), (6,)]),
        (lambda x, w: nn.conv(x, w, dilation=2) / 50, [(3, 1, 800), (2, 1, 3)]),
        (lambda x: nn.max_pool(x, 3, 2, 1), [(2, 2, 5, 6)]),
        (lambda x: nn.average_pool(x, 3, 2, 1), [(2, 2, 5, 6)]),
    ],
)
def test_gradients_of_higher_orders(function, shapes):
    check_gradients(function, *distinct(*shapes), order=3)


def test_a_gradient_shares_the_search_for_maxima():
    x = jf.asarray(np.arange(16.0).reshape(1, 1, 4, 4))
    loss, gradient = jf.value_and_grad(lambda x: jf.sum(nn.max_pool(x, 2) ** 2))(x)
    assert str(jf.explain(loss, gradient)).split().count("max_pool") == 1


def test_new_shapes_compile_nothing_and_jit_agrees():
    rng = np.random.default_rng(0)

    def layer(x, w):
        return jf.grad(lambda w: jf.sum(nn.max_pool(nn.conv(x, w, padding=1), 2)))(w)

    w = jf.asarray(whole_numbers(rng, (4, 2, 3, 3)))
    images = [jf.asarray(whole_numbers(rng, (2, 2, size, size))) for size in (6, 8, 10)]
    assert_same(jf.jit(layer)(images[0], w), layer(images[0], w))
    with counting() as counts:
        jf.eval(*(layer(x, w) for x in images[1:]))
    assert counts["compiles"] == 0


X, W = np.ones((1, 4, 5, 5)), np.ones((6, 4, 3, 3))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nn.conv(X[0, 0], W[0, 0]), ValueError, "conv: needs a batch, channels and 1 to 3"),
        (lambda: nn.conv(X[0], W), ValueError, "conv: the weights.*as many axes"),
        (lambda: nn.conv(X, W[:, :3]), ValueError, "conv: .*take 3 channels.*has 4"),
        (lambda: nn.conv(X, W[:, :1], groups=4), ValueError, "conv: 6 filters do not divide"),
        (lambda: nn.conv(X, W, groups=0), ValueError, "conv: there cannot be 0 groups"),
        (lambda: nn.conv(X, W, np.ones(5)), ValueError, "conv: 6 filters need a bias each"),
        (lambda: nn.conv(X, W, dilation=3), ValueError, "conv: .*does not fit axis 2"),
        (lambda: nn.conv(X, W, dilation=2**62), ValueError, "conv: .*does not fit axis 2"),
        (lambda: nn.conv(X, W[..., :0]), ValueError, "conv: a window cannot have an extent of 0"),
        (lambda: nn.conv(X, W, stride=0), ValueError, "conv: the stride must be at least 1"),
        (lambda: nn.conv(X, W, stride=(1, 1, 1)), ValueError, "conv: the stride has 3 numbers"),
        (lambda: nn.conv(X, W, padding=-1), ValueError, "conv: the padding must be at least 0"),
        (lambda: nn.conv(X, W, padding="same"), TypeError, "conv: the padding takes integers"),
        (lambda: nn.conv(X, W, padding=2**62), ValueError, "conv: axis 2 is too long"),
        (lambda: nn.conv(X, W, padding=2**40), ValueError, "conv: "),
        (lambda: nn.conv(X, W + 1j), TypeError, "conv: takes real floats, not complex128"),
        (lambda: nn.max_pool(X > 0, 2), TypeError, "max_pool: takes real floats, not bool"),
        (lambda: nn.max_pool(X, 2, padding=2), ValueError, "max_pool: .*more than half a window"),
        (lambda: nn.max_pool(X[..., :0], 2, 1, 1), ValueError, "max_pool: .*empty spatial axis"),
        (lambda: nn.average_pool(X, 6), ValueError, "average_pool: .*does not fit axis 2"),
        (lambda: nn.average_pool(1.0, 2), ValueError, "average_pool: needs a batch"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()
