"""concat, roll and pad, which are built from windows or from writes into a blank array."""

import itertools

import numpy as np
import pytest

import jitfuse as jf
from support import assert_same, counting

DTYPES = ["bool", "int8", "float16", "float32", "int64", "complex128"]


def sample(shape, dtype, seed=0):
    real, imag = np.random.default_rng(seed).integers(0, 100, (2, *shape))
    return np.asarray({"bool": real > 50, "complex128": real + 1j * imag}.get(dtype, real), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("lengths", [(5,), (3, 70), (2, 2), (1, 0, 33, 2), (4, 1, 1, 9), (0, 0)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concat(dtype, lengths, axis):
    hosts = [np.moveaxis(sample((n, 3, 19), dtype, n), 0, axis) for n in lengths]
    want = np.concatenate(hosts, axis)
    assert_same(jf.concat([jf.asarray(host) for host in hosts], axis=axis), want)
    pending = [(jf.asarray(host.T) * True).T for host in hosts]
    assert_same(jf.concat(pending, axis=axis), want)


def test_concat_promotes_and_takes_constants(tier):
    host = sample((2, 40), "int8")
    pieces = [(jf.ones((2, 1), dtype="float32"), jf.asarray(host), jf.zeros((2, 2), dtype=bool))]
    want = np.concatenate([np.ones((2, 1), "float32"), host, np.zeros((2, 2), bool)], 1)
    assert_same(jf.concat(*pieces, axis=1), want)
    assert_same(jf.concat([jf.ones((2, 1)), jf.zeros((2, 1))], axis=1), np.array([[1.0, 0]] * 2))


def test_a_few_pieces_fuse_into_their_reader():
    a, b = jf.asarray(np.arange(1000.0)), jf.asarray(np.arange(77.0))
    with counting() as counts:
        assert float(jf.sum(jf.concat([a, b]) * 2)) == 999 * 1000 + 76 * 77
    assert counts["launches"] == 1


def test_many_pieces_share_a_kernel():
    rows = [jf.asarray(np.full(3 + k % 5, k)) for k in range(3000)]
    with counting() as counts:
        joined = np.asarray(jf.concat(rows))
    assert_same(jf.asarray(joined), np.repeat(np.arange(3000), 3 + np.arange(3000) % 5))
    assert counts["compiles"] <= 1


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shift", [0, 1, -1, 18, 2**62])
def test_roll(dtype, shift):
    host = sample((4, 5, 37), dtype)
    x = jf.asarray(host)
    for axes in [(0,), (2,), (-1, 0), (1, 1), (0, 1, 2)]:
        shifts = tuple(shift % host.shape[axis] for axis in axes)
        assert_same(jf.roll(x, (shift,) * len(axes), axis=axes), np.roll(host, shifts, axes))


def test_rolls_of_rolls(tier):
    host = sample((6, 9, 21), "float32")
    for axes in itertools.product(range(3), repeat=2):
        x, want = jf.asarray(host), host
        for axis in axes:
            x, want = jf.roll(x, 2 + axis, axis=axis), np.roll(want, 2 + axis, axis)
        with counting() as counts:
            assert_same(x, want)
        assert counts["launches"] == (2 if axes[0] == axes[1] else 1)


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect", "symmetric"])
@pytest.mark.parametrize("shape", [(1,), (2,), (5,), (3, 1), (4, 33), (2, 3, 4)])
def test_pad(mode, shape):
    for dtype, widths in itertools.product(
        ["float32", "complex128"], [(0, 0), (1, 1), (0, 3), (2, 0), (4, 9), (23, 17)]
    ):
        host = sample(shape, dtype)
        assert_same(jf.pad(jf.asarray(host), widths, mode), np.pad(host, widths, mode))


def test_results_are_copies():
    x = jf.asarray([1, 2, 3])
    for result in jf.concat([x]), jf.roll(x, 3, axis=0), jf.pad(x, 0):
        result[0] = 9
    assert_same(x, np.array([1, 2, 3]))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: jf.concat([]), ValueError, "at least one"),
        (lambda: jf.concat([jf.ones(()), jf.ones(())]), ValueError, "no axis"),
        (lambda: jf.concat([jf.ones((2, 3)), jf.ones((2, 4))]), ValueError, r"array 1.*\(2, 4\)"),
        (lambda: jf.concat([jf.ones(2**58)] * 2), ValueError, "too large"),
        (lambda: jf.roll(jf.ones(3), 1, axis=1), jf.AxisError, "axis 1"),
        (lambda: jf.pad(jf.ones(3), -1), ValueError, "negative"),
        (lambda: jf.pad(jf.ones(3), 2**63 - 1), ValueError, "too large"),
        (lambda: jf.pad(jf.ones(0), 1, "edge"), ValueError, "no elements"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()
