"""Writes and reads of whole planes, which the graph forwards and stacks, and writes that leave
only a border."""

import numpy as np
import pytest

import jitfuse as jf
from support import assert_same, counting

SHAPE = (3, 36, 4, 40, 2)
SHORT_AXES = [0, 2, 4]


def plane(axis, index):
    return (slice(None),) * axis + (index,)


def run_program(xp, seed):
    """Random writes to planes of two arrays. Gives them, and results taken along the way."""
    rng = np.random.default_rng(seed)
    host = rng.integers(0, 100, SHAPE)
    arrays = [xp.zeros(SHAPE, dtype="int64"), xp.asarray(host.copy())]
    taken = []
    axis = 0
    for _ in range(30):
        axis = int(rng.choice(SHORT_AXES)) if rng.random() < 0.15 else axis
        target, source = (arrays[k] for k in rng.integers(0, 2, 2))
        to, other = (plane(axis, int(k)) for k in rng.integers(0, SHAPE[axis], 2))
        match int(rng.integers(0, 10)):
            case 0 | 1:
                target[to] += source[other]
            case 2:
                target[to] = source[other][::-1] - 1
            case 3:
                target[to] = xp.roll(source[other], 3, axis=int(rng.integers(0, 4)))
            case 4:
                target[to] = int(rng.integers(0, 9))
            case 5:
                target[to] = xp.sum(source, axis=axis) % 1000
            case 6:
                taken.append(source[other][1:, ::2] + 1)
            case 7:
                target[:, 1:-1] = source[:, 2:] - source[:, :-2]
            case 8:
                xp.reshape(target, (6, -1))[int(rng.integers(0, 6))] -= 1
            case _:
                np.asarray(source)
    return arrays + taken


@pytest.mark.parametrize("seed", range(40))
def test_random_writes_to_planes(seed):
    for got, want in zip(run_program(jf, seed), run_program(np, seed), strict=True):
        assert_same(got, want)


@pytest.mark.parametrize("axis", [0, 2])
def test_writes_to_every_plane_are_one_launch(axis, tier):
    shape = (9, 40, 50) if axis == 0 else (40, 50, 9)
    host = np.random.default_rng(0).random(shape)
    x = jf.asarray(host)
    for xp, array in (np, host), (jf, x):
        for k in range(9):
            array[plane(axis, k)] = xp.roll(array[plane(axis, k)], k % 3 - 1, axis=0)
            array[plane(axis, k)] = xp.roll(array[plane(axis, k)], k // 3 - 1, axis=1)
    with counting() as counts:
        assert_same(x, host)
    assert counts["launches"] == 1


def test_a_stack_is_whole_before_its_rows_are_read():
    host = np.random.default_rng(0).integers(0, 9, (4096, 64))
    results = []
    for xp in np, jf:
        x = xp.asarray(host)
        sums = xp.sum(x, axis=1)
        both = xp.stack([sums * 2, sums + 1])
        results.append(xp.reshape(both, (4096, 2)) + sums[:, None])
    assert_same(results[1], results[0])


@pytest.mark.parametrize(
    "region",
    [np.s_[1:-1, 1:-1, 1:-1], np.s_[::-1, :, 3:], np.s_[1:], np.s_[:, :-1], np.s_[..., :-1]],
)
def test_a_write_that_reads_its_own_array_keeps_the_border(region):
    host = np.random.default_rng(0).random((20, 50, 301))
    x = jf.asarray(host)
    for array in host, x:
        array[region] = array[region][::-1] * 2
    with counting() as counts:
        assert_same(x, host)
    assert counts["launches"] == 1
