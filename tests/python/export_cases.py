"""Functions to export, with their arguments. Each has many results, as a build is slow."""

import numpy as np

import jitfuse as jf
import reference
from support import random_values, special_values

CASES = {}


def case(*forms):
    """A form is a float, an array, or a dtype and a shape."""

    def register(function):
        rng = np.random.default_rng(len(function.__name__))
        values = [random_values(rng, f[1:], f[0]) if type(f) is tuple else f for f in forms]
        CASES[function.__name__] = function, values
        return function

    return register


def every_op(a, b):
    results = []
    for name in [*reference.UNARY, *reference.BINARY]:
        try:
            result = getattr(jf, name)(*[a, b][: 1 + (name in reference.BINARY)])
        except TypeError:
            continue
        results.append(result)
    return results


@case(("f4", 37, 200), ("f8", 5, 70, 3), ("i2", 9, 130), ("f4", 70, 90), ("f4", 90, 70))
def loops(x, y, n, p, q):
    e = jf.exp(x - jf.max(x, axis=1, keepdims=True))
    d = p[:40, None, :20] - p[None, :, 20:40]
    return [
        e / jf.sum(e, axis=1, keepdims=True),
        x - jf.mean(x, axis=0),
        jf.sum(x),
        jf.sum(y, axis=(0, 2)),
        jf.prod(y[:, :4], axis=1),
        jf.argmax(n, axis=1),
        jf.argmin(n, axis=0),
        jf.argmax(n.T),
        jf.any(n > 8, axis=0),
        jf.min(jf.sum(d * d, axis=-1), axis=-1),
        p + 2 * q.T,
        jf.pad(y[::-1, ::2], 2),
        jf.concat([x[:3], x[5:7] * 2]),
        jf.sin(x) + jf.cos(x * 1e6),
        jf.arange(5) * n[:5, 0],
        x[:0] + 1,
        x,
    ]


@case(("f8", 600, 260), ("f4", 9001, 9), ("f4", 41, 1100))
def slabs(u, x, y):
    tiled = x[:, 1] * x[:, 7], u.T + 1
    for _ in range(2):
        u = u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    return (
        u,
        tiled,
        jf.nn.softmax(x),
        jf.nn.log_softmax(y),
        jf.nn.softmax(y.T, 0),
        jf.sum(y, axis=0),
    )


@case(("?", 7), ("f2", 7), ("c8", 3, 7), ("u1", 7), ("i8", 7), 0.3, 7.5)
def dtypes(flag, half, z, byte, whole, rate, other):
    return [
        flag ^ (byte > 4),
        half * rate + 1,
        jf.astype(jf.astype(half, jf.bfloat16) * rate, jf.float32),
        z * z[0] + flag,
        jf.sum(z, axis=1),
        byte - 200,
        whole // (whole - 1) + np.iinfo(np.int64).min,
        jf.where(flag, -np.inf, jf.astype(half, jf.float32) * (1 - rate) ** 2),
        jf.asarray(-other % rate + other // rate - abs(2 / rate)),
        jf.asarray([0.1, np.nan, -0.0, 1e-45, 3, 1e30, 2], dtype=jf.float32)[::-1],
    ]


@case(("f4", 2, 37, 300), ("f4", 300, 45), ("i4", 5, 6), ("c16", 4, 5), ("f8", 3, 9000))
def products(a, b, n, z, deep):
    gradients = jf.grad(lambda a, b: jf.sum(jf.tanh(a @ b / 99)), argnums=(0, 1))(a, b)
    infinite = jf.where(b == b[0, 0], np.inf, b)
    absorbed = jf.grad(lambda a: jf.sum((a @ infinite)[..., 1:]))(a)
    return a @ b, a @ b[:, 0], a.mT[:, :9] @ a, n @ n.T, z @ z.T, deep @ deep.T, gradients, absorbed


@case(("f4", 3, 4, 9, 8), ("f4", 6, 2, 3, 2), ("f4", 6), ("f8", 2, 2, 11), ("f8", 3, 2, 3))
def windows(x, w, bias, line, taps):
    def loss(x, w, bias):
        y = jf.nn.conv(x, w, bias, stride=(2, 1), padding=1, dilation=(1, 2), groups=2)
        return jf.sum(jf.nn.max_pool(y, 3, stride=2, padding=1) ** 2) + jf.sum(
            jf.nn.average_pool(y, 2) ** 2
        )

    return jf.value_and_grad(loss, argnums=(0, 1, 2))(x, w, bias), jf.nn.conv(line, taps)


@case(("f4", 20, 6), ("u1", 3, 4), ("i4", 9), ("c8", 10, 2), ("f8", 10, 10))
def indexes(table, rows, signed, z, target):
    mask = np.arange(10) % 3 == 0
    classes = jf.astype(rows[:, 0] % 6, jf.int64)
    target[signed, signed[::-1]] = table[:9, 0]
    target[jf.asarray([1, 4])] += 1
    z[signed] = z[0] * 2
    return [
        jf.value_and_grad(lambda t: jf.sum(jf.nn.embedding(rows, t) ** 2))(table),
        jf.value_and_grad(lambda t: jf.sum(t[signed, 1:] ** 2))(table),
        jf.value_and_grad(lambda t: jf.nn.cross_entropy(t[:3], classes, ignore_index=2))(table),
        jf.take_along_axis(table[:3], rows % 6, axis=1),
        target[:, jf.arange(10)[::2]] * mask[:5],
    ]


@case(np.tile(special_values("f4"), (2, 1)), ("i1", 4, 9), ("c8", 3, 8), ("f2", 11), ("f8", 4, 6))
def orders(special, n, z, half, x):
    z = jf.where(n[:3, :8] > 5, np.nan, jf.round(z / 3))
    ordered = jf.sort(special[0])
    return [
        ordered,
        jf.argsort(special, descending=True),
        jf.argsort(n, axis=0),
        jf.argsort(z),
        jf.argsort(z, descending=True),
        jf.sort(half, descending=True),
        jf.searchsorted(ordered, special, side="right"),
        jf.searchsorted(jf.sort(n[0]), n),
        jf.isin(special, special[0, ::2]),
        jf.cumulative_sum(n, axis=1, include_initial=True),
        jf.cumulative_sum(half),
        jf.cumulative_prod(z, axis=0, include_initial=True),
        jf.grad(lambda x: jf.sum(jf.cumulative_prod(x, axis=1)) + jf.sum(jf.sort(x)[:, 0]))(x),
        jf.random.Generator(3).permutation(17),
        jf.repeat(x, 2, axis=0),
    ]


def op_values(dtype):
    """Every pair of special values."""
    with np.errstate(over="ignore"):
        is_complex = np.dtype(dtype).kind == "c"
        values = np.array([1 + 2j, -3j], dtype) if is_complex else special_values(dtype)
    return np.repeat(values, len(values)), np.tile(values, len(values))
