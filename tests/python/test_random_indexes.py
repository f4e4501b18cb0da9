"""Random index expressions agree with plain Python, and touch nothing outside their arrays.

INDEX_SEEDS and INDEX_NATIVE_SEEDS set how many run on each tier and cap, from INDEX_FIRST_SEED.
"""

import math
import os
import platform

import numpy as np
import pytest

import jitfuse as jf
from index_maps import RandomMap
from support import DTYPES, assert_same

CAPS = ["baseline", "avx2", "avx512"] if platform.machine() == "x86_64" else ["neon"]


def cases(tier, variable, default):
    first, count = (
        int(os.environ.get("INDEX_FIRST_SEED", "0")),
        int(os.environ.get(variable, default)),
    )
    return [
        (tier, cap, first + place * count + seed)
        for place, cap in enumerate(CAPS)
        for seed in range(count)
    ]


def identity(op, dtype):
    if op in ("add", "multiply"):
        return op == "multiply"
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if op == "maximum" else np.iinfo(dtype).max
    if dtype.kind == "b":
        return op == "minimum"
    return -np.inf if op == "maximum" else np.inf


def check_use(case, result, want):
    """Compares the result itself, or something that it fuses into."""
    kind = case.random.randrange(6) if want.ndim else 0
    if kind == 1 and np.all(np.abs(want.astype("float64")) < 1000):  # Such sums are exact.
        axis = case.random.choice([None, 0, -1])
        result, want = jf.sum(result, axis=axis), np.sum(want, axis=axis)
    elif kind == 2 and want.size:
        result, want = jf.argmax(result, axis=-1), np.argmax(want, axis=-1)
    elif kind == 3:
        result, want = (result + result)[..., ::-2].T, (want + want)[..., ::-2].T
    assert_same(result, want, case)


def check_gather(case):
    dtype = np.dtype(case.random.choice(DTYPES))
    host, x = case.operand(case.x_shape, dtype, [0, *range(-20, 21)])
    fill = case.random.choice([0, 1, 99])
    want = np.full(case.y_shape, fill).astype(dtype)
    for position, target in case.pairs:
        want[position] = host[target]
    indexes, conditions = case.texts()
    check_use(case, jf.reindex(x, case.y_shape, indexes, fill, conditions, case.extras()), want)


def check_scatter(case):
    """The values are such that no order of operations changes a result."""
    dtype = np.dtype(case.random.choice(DTYPES))
    op = case.random.choice(["add", "add", "multiply", "maximum", "minimum"])
    pool = [1, 1, -1, 2] if op == "multiply" else range(-20, 21)
    host, y = case.operand(case.y_shape, dtype, [0, 1] if dtype.kind == "b" else pool)
    want = np.full(case.x_shape, identity(op, dtype), dtype)
    for position, target in case.pairs:
        want[target] = getattr(np, op)(want[target], host[position])
    indexes, conditions = case.texts()
    check_use(
        case, jf.reindex_reduce(y, op, case.x_shape, indexes, conditions, case.extras()), want
    )


@pytest.mark.parametrize(
    ("tier_name", "cap", "seed"),
    cases("tcc", "INDEX_SEEDS", 300) + cases("native", "INDEX_NATIVE_SEEDS", 20),
)
def test_against_plain_python(tier_name, cap, seed):
    for name, value in {"tier": tier_name, "isa": cap, "threads": 1 + seed % 3}.items():
        jf.set_option(name, value)
    case = RandomMap(seed)
    with np.errstate(over="ignore"):
        check_gather(case)
        check_scatter(case)


@pytest.mark.parametrize("seed", range(1000, 1060))
def test_each_is_the_adjoint_of_the_other(seed):
    case = RandomMap(seed)
    x_host, x = case.operand(case.x_shape, "int64", range(-99, 100))
    y_host, y = case.operand(case.y_shape, "int64", range(-99, 100))
    indexes, conditions = case.texts()
    gathered = jf.reindex(x, case.y_shape, indexes, 0, conditions, case.extras())
    scattered = jf.reindex_reduce(y, "add", case.x_shape, indexes, conditions, case.extras())
    want = sum(int(x_host[target] * y_host[position]) for position, target in case.pairs)
    assert int(jf.sum(gathered * y)) == int(jf.sum(x * scattered)) == want, str(case)


def test_the_maps_are_often_partly_in_range():
    """Maps that missed everywhere, or nowhere, would test little."""
    shares = [
        len(case.pairs) / math.prod(case.y_shape)
        for case in map(RandomMap, range(200))
        if math.prod(case.y_shape)
    ]
    assert sum(0 < share < 1 for share in shares) > len(shares) / 3
    assert {0, 1} <= set(shares)
