"""A formula and operands for each of a device's loop templates, and for each way of using one.

`shows` are words of the formula's keys, so that a case cannot stop testing what it is named for.
"""

from dataclasses import dataclass

import numpy as np

import jitfuse as jf
from support import assert_same, random_values


@dataclass(frozen=True)
class Case:
    formula: object
    shapes: list
    shows: tuple
    dtype: str = "float32"

    def operands(self, dtype=None):
        rng = np.random.default_rng(7)
        return [random_values(rng, shape, dtype or self.dtype) for shape in self.shapes]

    def results(self, xp, operands):
        made = self.formula(xp, *operands)
        return made if isinstance(made, tuple) else (made,)

    def on(self, device, dtype=None):
        return self.results(jf, [jf.asarray(a, device=device) for a in self.operands(dtype)])

    def check(self, device, dtype=None):
        """The device gives the CPU's bits, and NumPy's numbers."""
        got, same = self.on(device, dtype), self.on("cpu", dtype)
        keys = "".join(kernel.key for kernel in jf.explain(*got).kernels)
        assert dtype or [words for words in self.shows if words not in keys] == [], keys
        jf.eval(*got)
        wanted = self.results(np, self.operands(dtype))
        for result, on_cpu, want in zip(got, same, wanted, strict=True):
            assert result.device == device
            result, want = np.asarray(result.to_device("cpu")), np.asarray(want)
            assert_same(result, on_cpu)
            if want.dtype.kind in "fc":
                slack = 100 * np.finfo(want.dtype).eps * np.abs(want).max()
                np.testing.assert_allclose(result, want, rtol=0, atol=slack)
            else:
                assert_same(result, want)


def normalised(xp, x):
    square = (x - xp.max(x, axis=-1, keepdims=True)) ** 2
    for _ in range(2):
        square = xp.sqrt(square + 1) / 3
    return square / xp.sum(square, axis=-1, keepdims=True)


def layer_norm(xp, x, weight):
    d = x - xp.mean(x, axis=-1, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=-1, keepdims=True) + 1e-5) * weight


def siblings(xp, a, b):
    product = a * b
    return product, xp.sum(product, axis=1), xp.argmin(product, axis=1), xp.max(a, axis=1)


def updated(xp, a, b):
    a = a + 0
    a[1:, ::2] = b.T
    return a


def scattered(targets, count):
    """Sums by a function of the position, which leaves out what falls outside."""

    def formula(xp, x):
        if xp is jf:
            return jf.reindex_reduce(jf.reshape(x, (-1,)), "add", (count,), [targets])
        places = eval(targets.replace("/", "//"), {"i0": np.arange(x.size)})
        inside = (places >= 0) & (places < count)
        return np.bincount(places[inside], x.ravel()[inside], count).astype(x.dtype)

    return formula


def pooled_rows(xp, x):
    if xp is jf:
        return jf.reindex_reduce(x, "maximum", (x.shape[0], 2), ["i0", "i1 * i1 % 3"])
    squares = np.arange(x.shape[1]) ** 2 % 3
    return np.stack([x[:, squares == k].max(1) for k in range(2)], 1)


def gathered(xp, x):
    if xp is jf:
        return jf.reindex(x, (40_001,), ["i0 * i0 % 97"]) + 1
    return x[np.arange(40_001) ** 2 % 97] + 1


def softsign(xp, x):
    if xp is jf:
        return jf.elementwise("softsign", ["x"], "@x / (1 + fabs(@x))")(x) * 2
    return x / (1 + abs(x)) * 2


def far_positions(xp, x):
    if xp is np:
        far = x + np.arange(129)[:, None] * 2**33 + np.arange(256) * 2**12
    else:
        numbers = jf.reshape(jf.arange(2**41, device=x.device), (2**21, 2**20))
        far = x + numbers[: 129 * 2**13 : 2**13, :: 2**12]
    return far, xp.sum(far)


def along(name, axis):
    return lambda xp, x: getattr(xp, name)(x, axis=axis)


def plus(xp, a, b):
    return a + b


def plus_turned(xp, a, b):
    return a + xp.permute_dims(b, (0, 2, 1))


CASES = {
    "small map": Case(plus, [(5, 1, 7), (3, 7)], ("kept=6",)),
    "map of many axes": Case(plus, [(2, 1) * 4, (1, 2) * 4], ("kept=16",)),
    "vectors": Case(lambda xp, a, b: (a * b, a < b), [(33_003,)] * 2, ("width=4 copies=4",)),
    "bytes": Case(plus, [(33_003,)] * 2, ("width=16",), "int8"),
    "broadcast vectors": Case(plus, [(9, 1, 40), (9, 100, 1)], ("kept=3", "width=4", "uniform")),
    "large map of many axes": Case(plus, [(8, 1, 8, 1, 8), (9, 1, 9, 1)], ("kept=6", "width=4")),
    "unaligned": Case(lambda xp, a: a[1:] - a[:0:-1], [(33_000,)], ("width=1", "strided")),
    "wide": Case(far_positions, [(129, 256)], ("bits=64", "reduced=2"), "int64"),
    "windows": Case(lambda xp, a: xp.concat([a, a[::-1]]) + 1, [(17_000,)], ("window",)),
    "gather": Case(gathered, [(97,)], ("gather", "width=4")),
    "user's op": Case(softsign, [(33_001,)], ("user",)),
    "tiles": Case(plus_turned, [(3, 70, 161), (3, 161, 70)], ("tiles", "across")),
    "short rows turned": Case(plus_turned, [(2, 3, 6000), (2, 6000, 3)], ("map\n", "kept=3")),
    "update": Case(updated, [(200, 340), (170, 199)], ("store f32 strided",)),
    "structs": Case(
        lambda xp, p: xp.stack([p[:, 2] * p[:, 0], p[:, 1]], axis=1),
        [(33_001, 3)],
        ("fields=3 writes=0", "fields=2 writes=1"),
    ),
    "small sum": Case(along("sum", (0, 2)), [(30, 3, 170)], ("reduced=6",)),
    "whole sum": Case(along("sum", None), [(50_003,)], ("rows=1", "width=4", "reduced=6")),
    "rows of two rounds": Case(along("sum", 1), [(5, 7001)], ("rows=1 late=0 depth=6",)),
    "rows": Case(along("sum", 1), [(37, 1000)], ("rows=1 late=0 depth=0",)),
    "short rows": Case(along("sum", 1), [(3300, 11)], ("rows=1 late=1",)),
    "short rows of vectors": Case(along("sum", 1), [(4200, 8)], ("width=4", "rows=1 late=1")),
    "rows of two axes": Case(along("sum", (0, 2)), [(23, 5, 300)], ("reduced=2 width=4",)),
    "columns": Case(along("sum", 0), [(900, 44)], ("width=4", "rows=0 late=0", "reduced=6")),
    "narrow columns": Case(along("argmax", 0), [(13_000, 3)], ("rows=0", "reduced=6"), "int16"),
    "short columns": Case(along("sum", 1), [(3, 7, 1600)], ("rows=0 late=1",)),
    "siblings": Case(siblings, [(37, 1001), (1001,)], ("argmin", "max", "sum", "store")),
    "small row kernel": Case(normalised, [(5, 70)], ("reduce reduce map", "held=1")),
    "row kernel": Case(normalised, [(33, 1024)], ("reduce reduce map", "threads=64", "held=1")),
    "row kernel too long to hold": Case(normalised, [(5, 7000)], ("reduce map", "held_bytes=0")),
    "layer norm": Case(layer_norm, [(1700, 20), (20,)], ("reduce map reduce map map",)),
    "stage by stage": Case(normalised, [(2, 17_000)], ("gpu fused map\n",)),
    "runs": Case(pooled_rows, [(300, 9)], ("runs",)),
    "segments": Case(scattered("i0 * i0 % 301 - 20", 270), [(5000,)], ("segments",)),
    "crowded segments": Case(scattered("i0 * i0 % 11 - 1", 8), [(7000,)], ("segments",), "float64"),
}
