"""Reads and writes with seeded random keys, against NumPy."""

import numpy as np
import pytest

import jitfuse as jf
from support import NUMPY_DTYPES, SIGNED, UNSIGNED, assert_same, random_values


def random_shape(rng, most_axes):
    extents = [1, 2, 3, 4, 5, 7, 20] + [0] * (rng.random() < 0.1)
    return tuple(rng.choice(extents, rng.integers(most_axes + 1)).tolist())


def random_slice(rng, extent):
    start, stop = (
        None if rng.random() < 0.7 else int(rng.integers(-extent - 1, extent + 2)) for _ in range(2)
    )
    return slice(start, stop, [None, None, 1, -1, 2, -3][rng.integers(6)])


def random_indexes(rng, extent, shape):
    """They broadcast to `shape`, and now and then one is out of range."""
    own = [1 if rng.random() < 0.3 else n for n in shape[rng.integers(len(shape) + 1) // 2 :]]
    dtype = np.dtype(rng.choice(["int64"] * 4 + SIGNED + UNSIGNED))
    reach = max(extent + (rng.random() < 0.03), 1)
    return np.asarray(rng.integers(-reach if dtype.kind == "i" else 0, reach, own), dtype)


def random_key(rng, shape):
    index_shape, masks = random_shape(rng, 2), rng.random() < 0.4
    key, axis, skipped = [], 0, False
    while axis < len(shape) or rng.random() < 0.1:
        kind = rng.choice(["none", "ellipsis", "bool", "int", "slice", "array"], p=KINDS)
        if kind == "none":
            key.append(None)
        elif kind == "bool":
            key.append(np.asarray(rng.random() < 0.8))
        elif kind == "ellipsis" and not skipped:
            key.append(...)
            axis, skipped = int(rng.integers(axis, len(shape) + 1)), True
        elif axis == len(shape):
            break
        elif kind == "array" and masks:
            rank = int(rng.integers(1, len(shape) - axis + 1))
            key.append(rng.random(shape[axis : axis + rank]) < rng.choice([0, 0.2, 0.6, 0.6, 1]))
            axis, masks, index_shape = axis + rank, rng.random() < 0.1, (int(key[-1].sum()),)
        else:
            extent = shape[axis]
            if kind == "array":
                key.append(random_indexes(rng, extent, index_shape))
            elif kind == "int" and extent:
                key.append(int(rng.integers(-extent, extent)))
            else:
                key.append(random_slice(rng, extent))
            axis += 1
        if not skipped and rng.random() < 0.1:
            break
    return tuple(key)


KINDS = [0.07, 0.08, 0.02, 0.13, 0.25, 0.45]


def in_some_form(rng, item):
    """A NumPy array as it is, as a list, or as a jitfuse array: stored, pending or a view."""
    if not isinstance(item, np.ndarray):
        return item
    form = rng.integers(5)
    if form == 0 and item.size and item.ndim:
        return item.tolist()
    if form == 1 and item.ndim:
        return jf.where(jf.asarray(True), item, item)
    if form == 2 and item.ndim:
        return jf.asarray(item[::-1].T).T[::-1]
    return item if form == 3 else jf.asarray(item)


def random_view(rng, shape):
    slices, axes = tuple(random_slice(rng, n) for n in shape), rng.permutation(len(shape)).tolist()
    if rng.random() < 0.4:
        return lambda x: x
    return lambda x: x[(*slices, ...)].transpose(axes)


def random_case(seed):
    rng = np.random.default_rng(seed)
    host = random_values(rng, random_shape(rng, 4), rng.choice(NUMPY_DTYPES))
    x = jf.asarray(host)
    if host.ndim and rng.random() < 0.3:
        x = jf.where(jf.asarray(True), x, x)
    view = random_view(rng, host.shape)
    key = random_key(rng, view(host).shape)
    return rng, host, x, view, key, tuple(in_some_form(rng, item) for item in key)


def check_read(seed):
    _, host, x, view, key, ours = random_case(seed)
    try:
        want = np.array(view(host)[key])
    except IndexError:
        with pytest.raises(IndexError):
            jf.eval(view(x)[ours])
        return
    got = view(x)[ours]
    if any(isinstance(item, np.ndarray) for item in key):
        x[...] = 0
    assert_same(got, want, f"seed {seed}")


def check_write(seed):
    rng, host, x, view, key, ours = random_case(seed)
    try:
        shape = np.shape(view(host)[key])
    except IndexError:
        with pytest.raises(IndexError):
            view(x)[ours] = 1
        assert_same(x, host, f"seed {seed}")
        return
    before, kept = host.copy(), jf.copy(x) if rng.random() < 0.3 else None
    kind = rng.integers(4)
    if kind == 0:
        view(host)[key] = 1
        view(x)[ours] = 1
    elif kind == 1:
        view(host)[key] += True
        view(x)[ours] += True
    else:
        own = [1 if rng.random() < 0.2 else n for n in shape[rng.integers(len(shape) + 1) // 2 :]]
        value = random_values(rng, own, host.dtype if kind == 2 else "uint8")
        view(host)[key] = value
        view(x)[ours] = in_some_form(rng, value)
    assert_same(x, host, f"seed {seed}")
    if kept is not None:
        assert_same(kept, before, f"seed {seed}")


@pytest.mark.parametrize("check", [check_read, check_write])
def test_random_keys(check):
    for seed in range(1500):
        check(seed)


@pytest.mark.parametrize("check", [check_read, check_write])
def test_random_keys_on_the_native_tier(check):
    jf.set_option("tier", "native")
    for seed in range(10):
        check(seed)
