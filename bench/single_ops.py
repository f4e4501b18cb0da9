#!/usr/bin/env python3
"""Time single ops that nothing fuses into, beside NumPy, in one process.

    single_ops.py [--only SECTION,...] [--size N] [--seconds S] [--threads N]

The contenders take turns, and each figure is a median. Inputs already belong to each library,
outputs are allocated inside the timed call, and every result is checked first. NumPy runs its
fastest sort, which is not stable; jitfuse's always is. glibc is told to keep freed memory, so that
NumPy does not lose on page faults alone.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import jitfuse as jf
from custom_ops import Host, race, row, start_run

DTYPES = ("float32", "float64", "int32", "int64")
rng = np.random.default_rng(0)


class Case(NamedTuple):
    """`op` and `reference` take a library, and then the inputs as its arrays."""

    label: str
    op: Callable[..., Any]
    inputs: list[Host]
    reference: Callable[..., Any] | None = None


def values(size: int, dtype: str, pattern: str = "uniform") -> Host:
    if pattern == "0 to 15":
        return rng.integers(0, 16, size).astype(dtype)
    if pattern == "16 distinct":
        return rng.choice(values(16, dtype), size)
    if pattern == "equal":
        return np.ones(size, dtype)
    drawn = rng.standard_normal(size) / 8 if pattern == "normal" else rng.uniform(-1, 1, size)
    if np.dtype(dtype).kind == "i":
        drawn *= np.iinfo(dtype).max
    return (np.sort(drawn) if pattern == "sorted" else drawn).astype(dtype)


def write(_: Any, x: Any, key: Any, value: Any) -> Any:
    x[key] = value
    return x


def indexing(size: int) -> Iterator[Case]:
    for dtype in DTYPES[:2]:
        x, mask = values(size, dtype), rng.random(size) < 0.5
        yield Case(f"x[i], {dtype}", lambda _, x, i: x[i], [x, rng.integers(0, size, size)])
        yield Case(f"x[i] = v, {dtype}", write, [x, rng.permutation(size), -x])
        yield Case(f"x[mask], {dtype}", lambda _, x, mask: x[mask], [x, mask])
        yield Case(f"x[mask] = v, {dtype}", write, [x, mask, values(int(mask.sum()), dtype)])
        yield Case(f"x[mask] = 0, {dtype}", partial(write, value=0), [x, mask])


def joins(size: int) -> Iterator[Case]:
    for dtype in DTYPES[:2]:
        x = values(size, dtype)
        yield Case(f"concat, {dtype}", lambda xp, *parts: xp.concat(parts), np.array_split(x, 2))
        yield Case(f"roll, {dtype}", lambda xp, x: xp.roll(x, 12345), [x])


def in_rows(x: Host, length: int) -> Host:
    return x[: x.size // length * length].reshape(-1, length)


def cumsum(size: int) -> Iterator[Case]:
    for dtype in DTYPES:
        yield Case(dtype, lambda xp, x: xp.cumsum(x), [values(size, dtype)])
    for length in (4, 1000):
        x = in_rows(values(size, "float32"), length)
        yield Case(f"float32, rows of {length}", lambda xp, x: xp.cumsum(x, 1), [x])
        yield Case(f"float32, {length} columns", lambda xp, x: xp.cumsum(x, 0), [x])


def sorts(name: str, size: int) -> Iterator[Case]:
    def op(xp: Any, x: Any, axis: int = -1, kind: str | None = None) -> Any:
        return getattr(xp, name)(x, axis, kind)

    stable = partial(op, kind="stable") if name == "argsort" else op
    for dtype in DTYPES:
        for pattern in ("uniform", "normal", "sorted", "0 to 15", "16 distinct", "equal"):
            yield Case(f"{dtype}, {pattern}", op, [values(size, dtype, pattern)], stable)
    for length in (4, 20, 1000):
        x = in_rows(values(size, "float32"), length)
        yield Case(f"float32, rows of {length}", op, [x], stable)
    yield Case("float32, 1000 columns", partial(op, axis=0), [x], partial(stable, axis=0))


def unique(size: int) -> Iterator[Case]:
    for dtype in ("float32", "float64", "int64"):
        for pattern in ("uniform", "16 distinct", "equal"):
            x = values(size, dtype, pattern)
            yield Case(f"{dtype}, {pattern}", lambda xp, x: xp.unique(x), [x])
    x = rng.integers(0, size // 100 + 1, size)
    yield Case("int64, counts", lambda xp, x: xp.unique_counts(x).counts, [x])
    yield Case("int64, inverse", lambda xp, x: xp.unique_inverse(x).inverse_indices, [x])


def searchsorted(size: int) -> Iterator[Case]:
    for length in (10, 1000, size):
        for pattern in ("uniform", "sorted"):
            inputs = [values(length, "float64", "sorted"), values(size, "float64", pattern)]
            yield Case(f"{pattern} in {length}", lambda xp, a, v: xp.searchsorted(a, v), inputs)


def isin(size: int) -> Iterator[Case]:
    for dtype in ("int64", "float64"):
        for count in (3, 1000, size):
            inputs = [rng.integers(0, 2 * count, n).astype(dtype) for n in (size, count)]
            yield Case(f"{dtype} in {count}", lambda xp, x, members: xp.isin(x, members), inputs)


def nonzero(size: int) -> Iterator[Case]:
    for share in (0.001, 0.5, 1):
        mask = rng.random(size) < share
        yield Case(f"{share:.1%} true", lambda xp, x: xp.nonzero(x)[0], [mask])
        yield Case(f"{share:.1%} true, rows", lambda xp, x: xp.nonzero(x)[1], [in_rows(mask, 1000)])


SECTIONS: dict[str, Callable[[int], Iterator[Case]]] = {
    "indexing": indexing,
    "joins": joins,
    "cumsum": cumsum,
    "sort": partial(sorts, "sort"),
    "argsort": partial(sorts, "argsort"),
    "unique": unique,
    "searchsorted": searchsorted,
    "isin": isin,
    "nonzero": nonzero,
}


def compare(case: Case, seconds: float) -> None:
    arrays = [jf.asarray(host) for host in case.inputs]

    def ours() -> Any:
        result = case.op(jf, *arrays)
        jf.eval(result)
        return result

    want = (case.reference or case.op)(np, *case.inputs)
    np.testing.assert_array_equal(np.asarray(ours()), want, strict=True)
    own, other = race([ours, partial(case.op, np, *case.inputs)], seconds)
    row(case.label, own * 1e3, other * 1e3, other / own)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default=",".join(SECTIONS), help="default: %(default)s")
    parser.add_argument("--size", type=int, default=10**7, help="elements; default: %(default)s")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each row; default: 0.5")
    parser.add_argument("--threads", type=int, help="jitfuse's; default: its own")
    arguments = parser.parse_args()
    chosen = start_run(parser, arguments, SECTIONS)
    for name, section in SECTIONS.items():
        if name in chosen:
            print()
            row(name, "jitfuse, ms", "NumPy, ms", "speed-up")
            for case in section(arguments.size):
                compare(case, arguments.seconds)


if __name__ == "__main__":
    main()
