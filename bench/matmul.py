#!/usr/bin/env python3
"""Time matrix products beside NumPy's, in one process.

    matmul.py [--only SECTION,...] [--matmul SETTING,...] [--seconds S] [--threads N]

Each value of JITFUSE_MATMUL gets a column: its speed as a multiple of NumPy's. The contenders take
turns. Both libraries' idle threads spin for a while, so each turn starts with a pause and a call
that is not timed. A figure is a median, and every result is checked first.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import jitfuse as jf
from compare import time_turn
from custom_ops import Call, Host, evaluated, row, start_run

ROUNDS = 3

# OpenBLAS spins for 2**28 cycles.
SETTLING_SECONDS = 0.15


class Case(NamedTuple):
    dtype: str
    a: tuple[int, ...]
    b: tuple[int, ...]
    transposed: str = ""  # Which of "a" and "b" lie by columns.
    subscripts: str = ""  # For einsum.


def square(dtype: str, size: int, transposed: str = "") -> Case:
    return Case(dtype, (size, size), (size, size), transposed)


FLOATS = ("float32", "float64")
SECTIONS = {
    "large": [square(dtype, size) for dtype in FLOATS for size in (1000, 2048)],
    "transposed": [square(dtype, 1500, which) for dtype in FLOATS for which in "ab"],
    "small": [square(dtype, size) for dtype in FLOATS for size in (64, 256)],
    "skinny": [
        Case("float32", (128, 784), (784, 512)),
        Case("float32", (8, 4096), (4096, 4096)),
        Case("float32", (8, 4096), (4096, 4096), "b"),
        Case("float32", (10000, 1000), (1000, 10)),
        Case("float64", (1000000, 3), (3, 3)),
        Case("float64", (2000, 16), (16, 2000)),
        Case("float64", (50, 200000), (200000, 50), "a"),
    ],
    "vectors": [
        Case("float32", (4000, 4000), (4000,)),
        Case("float32", (4000,), (4000, 4000)),
        Case("float64", (4000, 4000), (4000,), "a"),
        Case("float64", (500, 500), (500,)),
        Case("float64", (1000000, 3), (3,)),
        Case("float64", (10000000,), (10000000,)),
        Case("complex128", (2000, 2000), (2000,)),
    ],
    "stacks": [
        Case("float64", (200000, 3, 3), (200000, 3, 3)),
        Case("float64", (200000, 3, 3), (200000, 3, 1)),
        Case("float32", (10000, 16, 16), (10000, 16, 16)),
        Case("float32", (96, 128, 64), (96, 64, 128), "b"),
        Case("float32", (256, 16, 512), (512, 512)),
    ],
    "dtypes": [
        *(square(dtype, 1000) for dtype in ("complex64", "complex128")),
        *(square(dtype, 300) for dtype in ("float16", "int8", "int32", "int64", "bool")),
    ],
    "einsum": [
        Case("float32", (8, 256, 8, 64), (8, 256, 8, 64), subscripts="bqhd,bkhd->bhqk"),
        Case("float64", (60, 60, 60), (60, 60, 60), subscripts="ijk,jil->kl"),
        Case("float64", (100000, 100), (100000, 100), subscripts="ij,ij->i"),
    ],
}


def operand(shape: tuple[int, ...], dtype: str, transposed: bool) -> tuple[Host, jf.Array]:
    """Small whole numbers, whose sums are exact in any order."""
    stored = (*shape[:-2], shape[-1], shape[-2]) if transposed else shape
    host = np.random.default_rng().integers(-1, 2, stored, np.int8).astype(dtype)
    array = jf.asarray(host)
    return (host.mT, array.mT) if transposed else (host, array)


def run(case: Case, settings: Sequence[str], seconds: float) -> None:
    a, x = operand(case.a, case.dtype, "a" in case.transposed)
    b, y = operand(case.b, case.dtype, "b" in case.transposed)
    product: Callable[..., Any] = jf.matmul
    theirs: Call = partial(np.matmul, a, b)
    if case.subscripts:
        product = partial(jf.einsum, case.subscripts)
        theirs = partial(np.einsum, case.subscripts, a, b, optimize=True)
    ours, want = partial(evaluated, product, x, y), theirs()
    for setting in settings:
        jf.set_option("matmul", setting)
        np.testing.assert_array_equal(np.asarray(ours()), want, strict=True)

    reference: list[float] = []
    times: dict[str, list[float]] = {setting: [] for setting in settings}
    for _ in range(ROUNDS):
        reference += time_turn(theirs, seconds / ROUNDS, SETTLING_SECONDS)
        for setting in settings:
            jf.set_option("matmul", setting)
            times[setting] += time_turn(ours, seconds / ROUNDS, SETTLING_SECONDS)
    names = [
        "x".join(map(str, shape)) + "'" * (letter in case.transposed)
        for letter, shape in zip("ab", (case.a, case.b), strict=True)
    ]
    theirs_took = statistics.median(reference)
    ratios = [round(theirs_took / statistics.median(each), 2) for each in times.values()]
    row(f"{case.subscripts or ' @ '.join(names)}, {case.dtype}", theirs_took * 1e3, *ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default=",".join(SECTIONS), help="default: %(default)s")
    parser.add_argument("--matmul", default="auto", help="such as tiled,onednn; default: auto")
    parser.add_argument("--seconds", type=float, default=0.6, help="for each figure; default: 0.6")
    parser.add_argument("--threads", type=int, help="jitfuse's; default: its own")
    arguments = parser.parse_args()
    chosen, settings = start_run(parser, arguments, SECTIONS), arguments.matmul.split(",")
    for name, cases in SECTIONS.items():
        if name in chosen:
            print()
            row(name, "NumPy, ms", *settings)
            for case in cases:
                run(case, settings, arguments.seconds)


if __name__ == "__main__":
    main()
