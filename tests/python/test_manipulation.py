"""Views, joins and repetitions, against NumPy."""

import itertools

import numpy as np
import pytest

import jitfuse as jf
from support import NUMPY_DTYPES, assert_same, counting, random_values

# Each is evaluated with xp as NumPy and as jitfuse. x is (2, 3, 4), and m and v are views of it.
CALLS = """
xp.reshape(x, (4, -1))
xp.reshape(x, 24, copy=True)
xp.reshape(x, (6, 4), copy=False)
xp.reshape(x.T, -1)
xp.reshape(x, (4, 6), order="F")
xp.ravel(x)
xp.ravel(x.T, "F")
xp.ravel(x.T)
xp.ravel(x[:, :, 0])
xp.ravel(x[1, 1:2])
xp.ravel(v[::2])
xp.transpose(x)
xp.transpose(x, (1, -1, 0))
xp.swapaxes(x, 0, -2)
xp.moveaxis(x, 0, -1)
xp.moveaxis(x, (2, 0), (0, 1))
xp.moveaxis(x, (), ())
xp.expand_dims(x, 0)
xp.expand_dims(m, (-1, 0, 2))
xp.squeeze(x[:1, :, None])
xp.atleast_1d(x[0, 0, 0, ...])
xp.atleast_2d(v, m, x)
xp.flip(x)
xp.flip(x, (0, -1))
xp.flip(x[:, :0], 1)
xp.fliplr(m)
xp.flipud(m)
xp.diagonal(x)
xp.diagonal(x, 1, -1, 1)
xp.diagonal(x[::-1], -1, 0, 2)
xp.diagonal(m, 4)
xp.broadcast_arrays(x, v, m[:, :1])
xp.broadcast_arrays()
xp.unstack(x, axis=-2)
xp.unstack(x[:0])
xp.split(x, 2, -1)
xp.split(v, [1, 3, 9])
xp.split(v, xp.asarray([3]))
xp.split(v, [-1, 2])
xp.array_split(v, 3)
xp.array_split(m, 5)
xp.real(x)
xp.concat([x])
xp.concat((x, x[:, :1], x[:, :0]), axis=1)
xp.concat([x.T, v, m], axis=None)
xp.concatenate(x, -1)
xp.concatenate([[1], v])
xp.stack([m])
xp.stack([m, x[0]], -1)
xp.stack([v, m[0], m[1], v, m[2]], axis=1)
xp.stack([v[0], v[1]])
xp.hstack([v, 2, v])
xp.hstack([m, m[:, :1]])
xp.vstack([v, m])
xp.column_stack([m[:, 0], m])
xp.dstack([m, m, xp.moveaxis(x, 0, 2)])
xp.dstack([v, v])
xp.append(m, v)
xp.append(m, [v], 0)
xp.roll(x, 5)
xp.roll(x, 0)
xp.roll(x.T, (1, 2))
xp.roll(x, -1, (0, 2))
xp.roll(x, (1, 7), axis=(1, -1))
xp.roll(x, (1, 2), 2)
xp.roll(x[:0], 1)
xp.roll(v[0], 1)
xp.tile(x, 1)
xp.tile(x, ())
xp.tile(x.T, (2, 3))
xp.tile(v, (2, 1, 3))
xp.tile(v[0], 3)
xp.tile(m, (0, 2))
xp.repeat(x, 1, 0)
xp.repeat(x.T, 2)
xp.repeat(x, 3, axis=-2)
xp.repeat(x, 0, 1)
xp.repeat(v[0], 3)
xp.repeat(x, [2], 2)
xp.repeat(x, [2, 0, 1], 1)
xp.repeat(x.T, xp.asarray([9, 0], xp.uint8), -1)
xp.repeat(x, [1, 7, 0, 2], 2)
xp.repeat(x, xp.asarray([True, False]), 0)
xp.repeat(x, [0, 0], 0)
xp.repeat(x[:, :0], [1, 2], 0)
xp.repeat(v[:0], xp.zeros(0, int))
xp.pad(x, 0)
xp.pad(m, 2)
xp.pad(m, (1, 2), constant_values=1)
xp.pad(m, ((0, 1), (2, 0)), "constant", constant_values=(1, 2))
xp.pad(m, [[1], [2]], constant_values=((1, 2), (3, 4)))
xp.pad(v, xp.asarray([2, 1]), constant_values=v[1])
xp.pad(x, ((1, 0),), "edge")
xp.pad(m, (7, 1), mode="wrap")
xp.pad(m, (2, 9), "reflect")
xp.pad(m, (8, 3), "symmetric")
""".strip().splitlines()

ERRORS = [
    ("jf.reshape(x.T, -1, copy=False)", ValueError, "reshape.*copy"),
    ("jf.reshape(x, -1, 'K')", ValueError, "reshape.*order"),
    ("jf.swapaxes(x, 0, 2)", jf.AxisError, "swapaxes.*2"),
    ("jf.moveaxis(x, 2, 0)", jf.AxisError, "moveaxis.*2"),
    ("jf.moveaxis(x, (0, 1), 0)", ValueError, "moveaxis"),
    ("jf.moveaxis(x, (0, 1), (0, -2))", ValueError, "moveaxis.*twice"),
    ("jf.expand_dims(x, (0, 4))", jf.AxisError, "expand_dims.*4"),
    ("jf.expand_dims(x, (0, -4))", ValueError, "expand_dims.*twice"),
    ("jf.flip(x, -3)", jf.AxisError, "flip.*-3"),
    ("jf.diagonal(x[0])", ValueError, "diagonal.*two axes"),
    ("jf.diagonal(x, 0, 1, -1)", ValueError, "diagonal.*twice"),
    ("jf.diagonal(x, 0, 2**32)", jf.AxisError, "diagonal.*4294967296"),
    ("jf.diagonal(x).fill(0)", ValueError, "read-only"),
    ("jf.broadcast_shapes((2, 3), 2)", ValueError, r"broadcast_shapes.*\(2, 3\).*\(2,\)"),
    ("jf.broadcast_shapes(-1)", ValueError, "broadcast_shapes.*negative"),
    ("jf.broadcast_shapes((1,) * 65)", ValueError, "broadcast_shapes.*64"),
    ("jf.broadcast_shapes((2**40, 1), 2**40)", ValueError, "broadcast_shapes.*large"),
    ("jf.unstack(x[0, 0])", jf.AxisError, "unstack"),
    ("jf.split(x, 2, 1)", ValueError, "split.*3 into 2 equal"),
    ("jf.array_split(x, 0)", ValueError, "array_split.*0"),
    ("jf.concat([])", ValueError, "concat"),
    ("jf.concat([x, x.T])", ValueError, r"concat.*\(3, 2\)"),
    ("jf.concat([x], axis=2**32)", jf.AxisError, "concat"),
    ("jf.stack([])", ValueError, "stack.*one array"),
    ("jf.stack([x, x[:1]])", ValueError, r"stack.*\(2, 3\).*\(1, 3\)"),
    ("jf.stack([x], 3)", jf.AxisError, "stack.*3"),
    ("jf.roll(x, (1, 2, 3), (0, 1))", ValueError, "roll.*3 shifts"),
    ("jf.roll(x, 2**64)", ValueError, "roll.*out of range"),
    ("jf.tile(x, -1)", ValueError, "tile.*negative"),
    ("jf.tile(x, 2**62)", ValueError, "tile.*too large"),
    ("jf.tile(x, (2**30, 2**30))", ValueError, "tile.*too large"),
    ("jf.tile(x, (1,) * 65)", ValueError, "tile.*64"),
    ("jf.repeat(x, -1)", ValueError, "repeat.*-1 is negative"),
    ("jf.repeat(x, [1, -2], 0)", ValueError, "repeat.*-2 is negative"),
    ("jf.repeat(x, 2**63)", ValueError, "repeat.*too large"),
    ("jf.repeat(x, [2**63, 2**63], 0)", ValueError, "repeat.*too large"),
    ("jf.repeat(x, [2**60, 1], 0)", ValueError, "repeat.*too large"),
    ("jf.repeat(x, [1, 2], 1)", ValueError, r"repeat.*\(2,\).*axis 1"),
    ("jf.repeat(x, 2.0)", TypeError, "repeat.*integers"),
    ("jf.repeat(x, 2, 2)", jf.AxisError, "repeat.*2"),
    ("jf.pad(x, -1)", ValueError, "pad.*negative"),
    ("jf.pad(x, (1, 2, 3))", ValueError, "pad.*pad_width"),
    ("jf.pad(x, [(1, 1)] * 3)", ValueError, "pad.*pad_width"),
    ("jf.pad(x, 1.0)", TypeError, "integer"),
    ("jf.pad(x, 1, 'mean')", ValueError, "pad.*mean"),
    ("jf.pad(x, 1, 'edge', constant_values=1)", ValueError, "pad.*constant_values"),
]


def results(xp, call, values):
    x = xp.array(values)
    made = eval(call, {"xp": xp, "x": x, "m": x[1], "v": x[0, 1]})
    return x, made, made if isinstance(made, list | tuple) else [made]


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_the_values_are_numpys(dtype):
    values = random_values(np.random.default_rng(1), (2, 3, 4), dtype)
    for call in CALLS:
        (_, made, got), (_, model, want) = (results(xp, call, values) for xp in (jf, np))
        assert type(made) is (jf.Array if isinstance(model, np.ndarray) else type(model)), call
        for one, other in zip(got, want, strict=True):
            assert_same(one, other, call)


@pytest.mark.parametrize("call", CALLS)
def test_views_and_copies_are_where_numpys_are(call):
    values = np.arange(24.0).reshape(2, 3, 4)
    (x, _, got), (host, _, want) = (results(xp, call, values) for xp in (jf, np))
    x += 100
    host += 100
    for one, other in zip(got, want, strict=True):
        assert_same(one, other)
        if "broadcast" not in call and other.flags.writeable:
            one[...] = other[...] = -1
            assert_same(x, host)


def test_bfloat16_moves_as_float32_does():
    values = jf.astype(jf.arange(24).reshape(2, 3, 4), jf.bfloat16)
    for call in CALLS:
        got, want = (results(jf, call, x)[2] for x in (values, jf.astype(values, jf.float32)))
        for one, other in zip(got, want, strict=True):
            assert one.dtype == (jf.bfloat16 if other.dtype == jf.float32 else other.dtype), call
            assert one.tolist() == other.tolist(), call


@pytest.mark.parametrize(("call", "error", "message"), ERRORS)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        eval(call, {"jf": jf, "x": jf.ones((2, 3))})


def test_questions_about_shapes():
    assert (jf.shape([[1, 2]]), jf.ndim(1), jf.size([[1, 2]]), jf.size([[1, 2]], -2)) == (
        (1, 2),
        0,
        2,
        1,
    )
    assert jf.broadcast_shapes() == ()
    assert jf.broadcast_shapes((5, 1, 0), 1, (4, 1), ()) == (5, 4, 0)


def test_every_move_of_two_axes():
    values = np.arange(120).reshape(2, 3, 4, 5)
    x, pairs = jf.asarray(values), list(itertools.permutations(range(4), 2))
    for old, new in itertools.product(pairs, pairs):
        assert_same(jf.moveaxis(x, old, new), np.moveaxis(values, old, new))
    for axes, k in itertools.product(pairs, range(-5, 6)):
        assert_same(jf.diagonal(x, k, *axes), np.diagonal(values, k, *axes))


def test_repetition_with_the_most_axes():
    values = np.arange(6).reshape(2, *[1] * 62, 3)
    x = jf.asarray(values)
    assert_same(jf.squeeze(jf.tile(x, (2, *[1] * 62, 2))), np.tile(values.squeeze(), (2, 2)))
    assert_same(jf.squeeze(jf.repeat(x, 2, axis=0)), np.repeat(values.squeeze(), 2, 0))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64", "complex128"])
def test_long_repeats_by_counts(dtype):
    rng = np.random.default_rng(2)
    values, counts = random_values(rng, (3, 10_001), dtype), rng.integers(0, 7, 10_001)
    counts[-3:] = [1, 0, 0]
    x = jf.asarray(values)
    assert_same(jf.repeat(x, counts, axis=1), np.repeat(values, counts, 1))
    assert_same(jf.repeat(x.T, counts, axis=0), np.repeat(values.T, counts, 0))


@pytest.mark.cpu
def test_a_pending_repeat_does_not_see_later_writes():
    host = np.array([2, 1])
    x, counts = jf.asarray([1, 2]), jf.asarray([2, 1])
    made = jf.repeat(x, counts), jf.repeat(x, jf.asarray(host, copy=False))
    x[0] = counts[0] = host[0] = 1000
    for result in made:
        assert result.tolist() == [1, 1, 2]


def test_tiles_and_repeats_fuse(tier):
    values = np.arange(1000)
    x = jf.asarray(values)
    with counting() as growth:
        total = int(jf.sum(jf.tile(x, (300, 1)) * jf.repeat(x[:300, None], 1000, axis=1)))
    assert total == values.sum() * values[:300].sum()
    assert growth["launches"] == 1


# Each takes an array x with three axes to another. a and b are distinct axes, and k is 0 to 3.
STEPS = """
x + x[:1]
xp.flip(x, a)
xp.moveaxis(x, a, b)
xp.triu(x, k - 2)
xp.reshape(x, x.shape[::-1])
xp.tile(x, (k % 2 + 1, k // 2 + 1))
xp.repeat(x, k + 1, a)
xp.repeat(x, (xp.arange(x.shape[a]) + 1) % (k + 2), a)
xp.roll(x, (k, -1), (a, b))
xp.roll(x, k)
xp.concat([x, xp.flip(x, b)], axis=a)
xp.concat([x * 2, *xp.array_split(x, k + 1, a)], axis=a)
xp.stack(xp.unstack(x, axis=a), b)
xp.stack([xp.diagonal(x, 0, a, b)] * (k + 1), a)
xp.pad(x, (k, 1), constant_values=3)
xp.pad(x, (1, k), ["edge", "wrap", "reflect", "symmetric"][k])
xp.diff(x, 1, a, prepend=xp.zeros((), x.dtype))
""".strip().splitlines()


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64", "complex128"])
def test_random_chains_of_pending_steps(dtype):
    rng = np.random.default_rng(3)
    for _ in range(100):
        host = random_values(rng, rng.choice([1, 2, 3, 5, 18, 37], 3), dtype)
        x, story = jf.asarray(host), [host.shape]
        while len(story) < 6 and host.size < 30_000:
            step, (a, b, _) = rng.choice(STEPS), rng.permutation(3).tolist()
            names = {"a": a, "b": b, "k": int(rng.integers(4))}
            story.append((str(step), names))
            x, host = (eval(step, {"xp": xp, "x": y, **names}) for xp, y in ((jf, x), (np, host)))
        assert_same(x, host, story)
