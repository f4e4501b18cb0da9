"""Products, convolution and pooling on a device. Small whole numbers make every sum exact.

test_device_sums.py tries each kernel, and `--everywhere` the CPU's own tests of these functions.
"""

import numpy as np
import pytest

import jitfuse as jf
from differences import gradients
from jitfuse import nn
from support import assert_same, assert_within, counting
from test_convolution import Window, convolved, max_pooled, random_window, whole_numbers
from test_products import STACKS, assert_equal, check_layouts, whole

pytestmark = pytest.mark.usefixtures("device")

# Rows, depth and columns: tiles with tails, parts of a depth, and teams each way, with slices.
SHAPES = [(55, 43, 70), (20, 600, 23), (700, 3, 5), (1, 70, 91), (7, 8300, 1)]


def test_matrices_of_any_layout():
    check_layouts("float32", SHAPES)


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["float64", "complex64", "complex128", "int32", "uint64"])
def test_every_kernel_dtype(dtype):
    check_layouts(dtype, [*SHAPES, (30, 9001, 20)])


@pytest.mark.full
def test_a_result_for_the_largest_tile():
    a, b = whole((1500, 21), "float32"), whole((21, 1532), "float32")
    assert_equal(jf.matmul(a, b), a @ b)


def test_stacks_broadcast():
    stacks = [shapes for shapes in STACKS if min(shapes[0][-2:] + shapes[1][-2:]) > 1]
    stacks = [shapes for shapes in stacks[:-1] if min(map(len, shapes)) > 1]
    for shapes in [*stacks, ((2, 1, 3, 1, 2, 5), (3, 1, 2, 5, 4))]:
        a, b = (whole(shape, "float32") for shape in shapes)
        assert_equal(jf.asarray(a)[::-1] @ jf.asarray(b), a[::-1] @ b, shapes)


def test_sums_repeat_and_new_sizes_compile_nothing():
    rng = np.random.default_rng(0)
    for depth in 600, 900:
        a, b = (rng.standard_normal(shape, np.float32) for shape in [(30, depth), (depth, 60)])
        with counting() as counts:
            first = np.asarray(jf.matmul(a, b))
        assert_within(first, a @ b, 1e-3)
        assert_same(jf.matmul(a, b), first)
    assert counts["compiles"] == 0


def pulled_back(function, cotangent, *arguments):
    return gradients(lambda c, *rest: function(*rest) * c, cotangent, *arguments)[1:]


def test_a_zero_cotangent_absorbs_in_a_product():
    a, b, c = (whole(shape, "float32") for shape in [(8200, 30), (30, 20), (8200, 20)])
    c[5], c[:, 7] = 0, 0
    wants = c @ b.T, a.T @ c
    a[5], b[:, 7] = np.inf, np.nan
    for got, want in zip(pulled_back(jf.matmul, c, a, b), wants, strict=True):
        assert_equal(got, want)


def check_conv(shape, filters, window, groups, dtype=np.float32):
    """The loss ignores the last image and the last filter, which then hold infinities."""
    rng = np.random.default_rng(0)
    x, bias = whole_numbers(rng, shape, dtype), whole_numbers(rng, filters, dtype)
    w = whole_numbers(rng, (filters, shape[1] // groups, *window.shape), dtype)
    cotangent = whole_numbers(rng, convolved(x, w, window, groups)[0].shape, dtype)
    label = f"{shape}, {filters}, {window}, {groups}"
    for spoilt in False, True:
        if spoilt:
            cotangent[-1], cotangent[:, -1] = 0, 0
        y, *wants = convolved(x, w, window, groups, cotangent)
        if spoilt:
            x[-1], w[-1] = np.inf, -np.inf
        else:
            biased = y + bias.reshape(-1, *[1] * len(window.shape))
            assert_within(nn.conv(x, w, bias, *window[1:], groups), biased, 0, label)
        found = pulled_back(lambda x, w: nn.conv(x, w, None, *window[1:], groups), cotangent, x, w)
        for got, want in zip(found, wants, strict=True):
            assert_within(got, want, 0, label)


@pytest.mark.parametrize(
    ("shape", "filters", "window", "groups"),
    [
        ((10, 5, 14, 15), 12, Window.of((3, 3), padding=1), 1),
        ((2, 12, 17, 19), 18, Window.of((3, 4), (2, 3), (3, 1), (2, 1)), 2),
        ((2, 70, 9, 8), 9, Window.of((2, 2), 3), 1),
        ((3, 5, 20, 21), 10, Window.of((3, 2), (2, 1), 2, (1, 3)), 5),
        ((2, 40, 6, 6), 2, Window.of((5, 6)), 1),
    ],
)
def test_convolutions_and_their_gradients(shape, filters, window, groups):
    check_conv(shape, filters, window, groups)


@pytest.mark.full
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_convolutions(rank, dtype):
    rng = np.random.default_rng(rank)
    for _ in range(25):
        window, extents = random_window(rng, rank)
        groups = int(rng.choice([1, 1, 2, 3]))
        channels, filters = (groups * rng.choice([1, 1, 2, 3, 7, 16, 21], 2)).tolist()
        check_conv((2, channels, *extents), filters, window, groups, dtype)


@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((3, 5, 14, 15), Window.of((2, 2), 2)),
        ((2, 3, 19, 11), Window.of((4, 3), (3, 2), (2, 1), (1, 2))),
    ],
)
def test_maxima_and_their_gradient(shape, window):
    rng = np.random.default_rng(0)
    kinds = rng.choice(3, shape, p=[0.6, 0.3, 0.1])
    x = np.choose(kinds, [whole_numbers(rng, shape), -np.inf, np.nan]).astype(np.float32)
    got = nn.max_pool(x, *window)
    cotangent = rng.standard_normal(got.shape, np.float32)
    best, dx = max_pooled(x, window, cotangent)
    assert_same(got, best)
    assert_within(pulled_back(lambda x: nn.max_pool(x, *window), cotangent, x)[0], dx, 1e-6)


def test_windows_too_far_flung_for_32_bits():
    far = 2**50
    x, w = np.float32([[[1, 2, 3]]]), np.float32([[[10, 100, 1000]]])
    assert_equal(nn.conv(x, w, padding=far, stride=far), np.float32([[[0, 3210, 0]]]))


def test_results_made_from_nothing_follow_the_operands(device):
    hollow, images = jf.ones((3, 0)), jf.ones((1, 2, 4))
    jf.set_option("device", "cpu")
    for result in (
        hollow @ hollow.T,
        jf.einsum("ij,kj", hollow, hollow),
        jf.tensordot(hollow, hollow.T, axes=1),
        nn.conv(images[:, :0], images[:, :0]),
        nn.max_pool(images[:0], 2),
        nn.average_pool(images, 2),
    ):
        assert str(result.device) == device
