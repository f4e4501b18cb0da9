"""Reductions against NumPy, and their fixed order."""

import itertools

import numpy as np
import pytest

import jitfuse as jf
import reference
from reference import REDUCTIONS, assert_reduction
from support import DTYPES, FLOATS, assert_same, random_values, special_values

SHAPES = [(1,), (17,), (255,), (16385,), (300_001,), (3, 5), (257, 3), (3, 16385), (16385, 3)]
SHAPES += [(600, 515), (5, 1, 33), (31, 17, 257), (4, 3, 2, 5)]


def axis_sets(ndim):
    return [
        axes for count in range(ndim + 1) for axes in itertools.combinations(range(ndim), count)
    ]


def axis_arguments(name, ndim):
    return [None, *range(-1, ndim), *([] if name.startswith("arg") else axis_sets(ndim))]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", REDUCTIONS)
def test_every_dtype_over_any_axes(name, dtype):
    values = random_values(np.random.default_rng(1), (5, 3, 19), dtype)
    x = jf.asarray(values)
    for axis, keepdims in itertools.product(axis_arguments(name, 3), [False, True]):
        result = getattr(jf, name)(x, axis=axis, keepdims=keepdims)
        assert_reduction(result, name, values, axis, keepdims)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_every_pair_of_special_values(name):
    for dtype in DTYPES:
        rows = np.array(list(itertools.product(special_values(dtype), repeat=2)), dtype)
        for values, axis in (rows, 1), (rows.T.copy(), 0), (np.repeat(rows, 40, axis=1), 1):
            assert_reduction(getattr(jf, name)(jf.asarray(values), axis=axis), name, values, axis)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_shapes_around_lanes_blocks_and_chunks(shape):
    jf.set_option("threads", 3)
    for dtype in ("float32", "int16"):
        values = random_values(np.random.default_rng(2), shape, dtype)
        x = jf.asarray(values)
        for name in ("sum", "max", "argmin"):
            for axis in axis_arguments(name, len(shape)):
                assert_reduction(getattr(jf, name)(x, axis=axis), name, values, axis)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_every_reduction_evaluated_together(tier, axis):
    rng = np.random.default_rng(3)
    for dtype in ("float32", "uint8"):
        values = random_values(rng, (301, 517), dtype)
        x = jf.asarray(values)
        results = [getattr(jf, name)(x, axis=axis) for name in REDUCTIONS]
        jf.eval(*results)
        for name, result in zip(REDUCTIONS, results, strict=True):
            assert_reduction(result, name, values, axis)


def layouts(values):
    """Arrays equal to `values`, over memory that is laid out in other ways."""
    yield "column-major", jf.asarray(np.asfortranarray(values), copy=False)
    yield "transposed", jf.asarray(values.T).T
    yield "reversed", jf.asarray(np.flip(values))[(slice(None, None, -1),) * values.ndim]
    yield "every other", jf.asarray(np.repeat(values, 2, axis=-1))[..., ::2]
    yield "padded", jf.asarray(np.pad(values, 1))[(slice(1, -1),) * values.ndim]
    yield "reshaped", jf.reshape(jf.asarray(values.ravel()) * 1, values.shape)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_order_follows_from_shape_and_axes_alone(shape, dtype):
    rng = np.random.default_rng(4)
    a, b = random_values(rng, shape, dtype), random_values(rng, shape[-1:], dtype)
    repeated = np.broadcast_to(b, shape)
    for axes in axis_sets(len(shape)):
        stored = np.asarray(jf.sum(jf.asarray(a * b + 1), axis=axes))
        assert_same(jf.sum(jf.asarray(a) * jf.asarray(b) + 1, axis=axes), stored, f"fused {axes}")
        for label, x in layouts(a * b + 1):
            assert_same(jf.sum(x, axis=axes), stored, f"{label} {axes}")
        stored = jf.sum(jf.asarray(repeated), axis=axes)
        assert_same(
            jf.sum(jf.broadcast_to(jf.asarray(b), shape), axis=axes), stored, f"broadcast {axes}"
        )


@pytest.mark.parametrize("shape", [(100_000,), (3, 40_000), (40_000, 3), (400, 300)], ids=str)
def test_the_first_winner_counts(shape):
    jf.set_option("threads", 3)
    values = np.random.default_rng(5).integers(0, 1000, shape).astype(np.float32)
    spoiled = np.where(values == 500, np.nan, values)
    for name, host in itertools.product(["argmin", "argmax"], [values, spoiled]):
        for axis in axis_arguments(name, len(shape)):
            assert_reduction(getattr(jf, name)(jf.asarray(host), axis=axis), name, host, axis)


def test_positions_over_several_axes_are_row_major():
    values = random_values(np.random.default_rng(6), (4, 5, 6), "float64")
    want = np.argmax(values.transpose(1, 0, 2).reshape(5, 24), axis=1)
    assert_same(jf.argmax(jf.asarray(values), axis=(0, 2)), want)
    assert_same(jf.argmax(jf.asarray(values), axis=(2, 0)), want)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_empty_axes(name):
    for shape, axis in itertools.product([(0, 3), (3, 0), (0, 0)], [None, 0, 1]):
        values = np.zeros(shape, np.float32)
        try:
            reference.reduction(name, values, axis, False)
        except ValueError:
            with pytest.raises(ValueError, match=name):
                getattr(jf, name)(jf.asarray(values), axis=axis)
        else:
            assert_reduction(getattr(jf, name)(jf.asarray(values), axis=axis), name, values, axis)


@pytest.mark.parametrize("name", ["sum", "prod"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_dtype_of_the_accumulator(name, dtype):
    values = np.array([[100, 3, 101], [0, 2, 1]], np.int16)
    got = getattr(jf, name)(jf.asarray(values), axis=1, dtype=dtype)
    assert_same(got, getattr(np, name)(values, axis=1, dtype=dtype))
