#!/usr/bin/env python3
"""Time users' own ops beside their built-in spellings and NumPy, in one process.

    custom_ops.py [--only SECTION,...] [--seconds S] [--threads N]

jitfuse runs on the native tier, with no cache. The contenders of a row take turns, so that they
meet the same noise, and each figure is a median. Inputs already belong to each library, outputs
are allocated inside the timed call, and every result is checked first. glibc is told to keep
freed memory, so that NumPy does not lose on page faults alone.
"""

from __future__ import annotations

import argparse
import ctypes
import math
import statistics
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import jitfuse as jf

Call = Callable[[], Any]
Host = NDArray[Any]

where = jf.where

# mallopt's parameters.
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4

# A name, the dtype, the expression in a, b and c, and the same in built-in ops.
FORMULAS: list[tuple[str, str, str, Callable[[jf.Array, jf.Array, jf.Array], jf.Array]]] = [
    ("add", "float32", "@a + @b", lambda a, b, c: a + b),
    ("multiply-add", "float32", "@a * @b + @c", lambda a, b, c: a * b + c),
    ("interpolate", "float64", "@a + (@b - @a) * @c", lambda a, b, c: a + (b - a) * c),
    ("softsign", "float32", "@a / (1 + fabs(@a))", lambda a, b, c: a / (1 + abs(a))),
    ("select", "float32", "@a > 0 ? @a : @a * @b", lambda a, b, c: where(a > 0, a, a * b)),
    ("cubic", "float32", "((@a + 2) * @a + 3) * @a", lambda a, b, c: ((a + 2) * a + 3) * a),
    ("mix", "int32", "(@a ^ @b) * 31 + @c", lambda a, b, c: (a ^ b) * 31 + c),
]
SIZES = {"in cache": 1 << 16, "beyond": 1 << 24}
IMAGES = (32, 64, 56, 56)


def race(calls: Sequence[Call], seconds: float) -> list[float]:
    """Each call's median time. The order rotates, so that none always follows the same other."""
    times: list[list[float]] = [[] for _ in calls]
    end, rounds = time.perf_counter() + seconds, 0
    while rounds < 3 or time.perf_counter() < end:
        for turn in range(len(calls)):
            which = (rounds + turn) % len(calls)
            start = time.perf_counter()
            calls[which]()
            times[which].append(time.perf_counter() - start)
        rounds += 1
    return [statistics.median(each) for each in times]


def evaluated(function: Callable[..., jf.Array], *arguments: Any) -> jf.Array:
    result = function(*arguments)
    jf.eval(result)
    return result


def row(label: str, *cells: str | float) -> None:
    texts = (cell if isinstance(cell, str) else f"{cell:.4g}" for cell in cells)
    print(f"{label:<36}" + "".join(f"{text:>14}" for text in texts), flush=True)


def random_values(shape: tuple[int, ...], dtype: str = "float32") -> Host:
    values = np.random.default_rng().standard_normal(shape, np.float32)
    return (values * 1000 if dtype == "int32" else values).astype(dtype)


def elementwise(seconds: float) -> None:
    row("elementwise", "user's, ms", "built-in, ms", "ratio")
    for name, dtype, expression, built_in in FORMULAS:
        used = [letter for letter in "abc" if f"@{letter}" in expression]
        function = jf.elementwise(name.replace("-", "_"), used, expression)
        for place, size in SIZES.items():
            arrays = [jf.asarray(random_values((size,), dtype)) for _ in "abc"]
            calls = [
                partial(evaluated, function, *arrays[: len(used)]),
                partial(evaluated, built_in, *arrays),
            ]
            got, want = (np.asarray(call()) for call in calls)
            np.testing.assert_array_equal(got, want, strict=True)
            ours, theirs = race(calls, seconds)
            row(f"{name}, {dtype}, {place}", ours * 1e3, theirs * 1e3, ours / theirs)


def against_numpy(label: str, ours: Call, spellings: Sequence[Call], seconds: float) -> None:
    got = np.asarray(ours())
    for spelling in spellings:
        np.testing.assert_allclose(got, spelling(), rtol=0, atol=1e-5, strict=True)
    own, *others = race([ours, *spellings], seconds)
    row(label, own * 1e3, min(others) * 1e3, min(others) / own)


def pad_with_numpy(host: Host, width: int, value: float = 0) -> Host:
    return np.pad(host, [(0, 0), (0, 0), (width, width), (width, width)], constant_values=value)


def padding(seconds: float) -> None:
    row("padding", "jitfuse, ms", "np.pad, ms", "speed-up")
    for shape, width in [((1, 64, 56, 56), 1), (IMAGES, 1), ((16, 3, 224, 224), 3)]:
        host = random_values(shape)
        padded = (*shape[:2], shape[2] + 2 * width, shape[3] + 2 * width)
        indexes = ["i0", "i1", f"i2 - {width}", f"i3 - {width}"]
        against_numpy(
            f"{'x'.join(map(str, shape))} by {width}",
            partial(evaluated, jf.reindex, jf.asarray(host), padded, indexes),
            [partial(pad_with_numpy, host, width)],
            seconds,
        )


def pool(x: jf.Array, kind: str, size: int, pad: int) -> jf.Array:
    batch, channels, height, width = x.shape
    shape = (batch, channels, height // 2, width // 2, size, size)
    indexes = ["i0", "i1", f"i2 * 2 + i4 - {pad}", f"i3 * 2 + i5 - {pad}"]
    if kind == "max":
        return jf.max(jf.reindex(x, shape, indexes, -math.inf), axis=(4, 5))
    return jf.mean(jf.reindex(x, shape, indexes), axis=(4, 5))


def fold(combine: np.ufunc, parts: Sequence[Host]) -> Host:
    total: Host = combine(parts[0], parts[1])
    for part in parts[2:]:
        combine(total, part, out=total)
    return total


def pool_by_offsets(host: Host, combine: np.ufunc, size: int, pad: int) -> Host:
    """One pass for each position in the window."""
    height, width = host.shape[2:]
    padded = pad_with_numpy(host, pad, -math.inf if combine is np.maximum else 0) if pad else host
    offsets = np.ndindex(size, size)
    return fold(combine, [padded[..., i : i + height : 2, j : j + width : 2] for i, j in offsets])


def pool_by_axes(host: Host, combine: np.ufunc, size: int, pad: int) -> Host:
    """Rows and then columns, with no padded copy: the first window just has one part fewer."""
    rows: Host = combine(host[..., ::2, :], host[..., 1::2, :])
    if pad:
        combine(rows[..., 1:, :], host[..., 1:-1:2, :], out=rows[..., 1:, :])
    total: Host = combine(rows[..., ::2], rows[..., 1::2])
    if pad:
        combine(total[..., 1:], rows[..., 1:-1:2], out=total[..., 1:])
    return total


def pool_with_numpy(
    method: Callable[..., Host], host: Host, kind: str, size: int, pad: int
) -> Host:
    total = method(host, np.maximum if kind == "max" else np.add, size, pad)
    if kind == "mean":
        total *= 1 / size**2
    return total


def pooling(seconds: float) -> None:
    """NumPy's reductions over reshaped or sliding windows are far slower than these spellings."""
    row("pooling, stride 2", "jitfuse, ms", "NumPy, ms", "speed-up")
    host = random_values(IMAGES)
    x = jf.asarray(host)
    for size, pad in [(2, 0), (3, 1)]:
        for kind in ("max", "mean"):
            against_numpy(
                f"{kind}, {size}x{size}" + ", padded" * pad,
                partial(evaluated, pool, x, kind, size, pad),
                [
                    partial(pool_with_numpy, method, host, kind, size, pad)
                    for method in (pool_by_offsets, pool_by_axes)
                ],
                seconds,
            )


def convolve(x: jf.Array, filters: jf.Array) -> jf.Array:
    batch, channels, height, width = x.shape
    shape = (batch, filters.shape[0], height, width, channels, 3, 3)
    windows = jf.reindex(x, shape, ["i0", "i4", "i2 + i5 - 1", "i3 + i6 - 1"])
    return jf.sum(windows * filters[:, None, None], axis=(4, 5, 6))


def convolve_with_numpy(host: Host, filters: Host) -> Host:
    windows = np.lib.stride_tricks.sliding_window_view(pad_with_numpy(host, 1), (3, 3), (2, 3))
    return np.moveaxis(np.tensordot(windows, filters, ((1, 4, 5), (1, 2, 3))), 3, 1)


def convolution(seconds: float) -> None:
    """It runs first, because the peak is that of the whole process."""
    host, filters = random_values(IMAGES), random_values((64, 64, 3, 3))
    ours = partial(evaluated, convolve, jf.asarray(host), jf.asarray(filters))
    theirs = partial(convolve_with_numpy, host, filters)
    np.testing.assert_allclose(np.asarray(ours()), theirs(), rtol=0, atol=1e-3, strict=True)
    peak = jf.stats()["bytes_peak"]
    own, other = race([ours, theirs], seconds)
    row("convolution", "jitfuse, ms", "BLAS, ms", "peak, MiB", "in + out, MiB")
    row(
        "32x64x56x56, 64 3x3 filters", own * 1e3, other * 1e3, peak / 2**20, 2 * host.nbytes / 2**20
    )


def preprocessing(seconds: float) -> None:
    row("preprocessing", "text, ms", "ten times, ms", "ratio")
    paragraph = "@for(i,0,N,@if(i%2,@t(@i,j) += (@T)@{i*N};)) // odd rows\n"
    definitions: dict[str, str | int] = {"N": 4, "T": "float", "t_dim": 2}
    expansion = jf.preprocess(paragraph, definitions)
    for count in (200, 5000):
        calls = [partial(jf.preprocess, paragraph * n, definitions) for n in (count, 10 * count)]
        np.testing.assert_equal(calls[1](), expansion * 10 * count)
        short, long = race(calls, seconds)
        row(f"{len(paragraph) * count} bytes", short * 1e3, long * 1e3, long / short)


SECTIONS = {
    section.__name__: section
    for section in (convolution, elementwise, padding, pooling, preprocessing)
}


def start_run(
    parser: argparse.ArgumentParser, arguments: argparse.Namespace, sections: Collection[str]
) -> list[str]:
    """Checks --only, sets the process up for timing on --threads, and gives the sections chosen."""
    chosen: list[str] = arguments.only.split(",")
    if unknown := [name for name in chosen if name not in sections]:
        parser.error(f"there is no {unknown[0]!r}; choose from {', '.join(sections)}")

    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    jf.set_option("cache", "off")
    jf.set_option("tier", "native")
    if arguments.threads is not None:
        jf.set_option("threads", arguments.threads)
    print(f"{jf.get_option('isa')}, {jf.get_option('threads')} threads, NumPy {np.__version__}")
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default=",".join(SECTIONS), help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=1, help="for each row; default: 1")
    parser.add_argument("--threads", type=int, help="jitfuse's; default: its own")
    arguments = parser.parse_args()
    chosen = start_run(parser, arguments, SECTIONS)
    for name, section in SECTIONS.items():
        if name in chosen:
            print()
            section(arguments.seconds)


if __name__ == "__main__":
    main()
