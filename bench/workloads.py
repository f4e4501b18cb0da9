"""Fusion workloads, each written once against the Python array API standard.

A workload takes the namespace `xp`, then its arrays. `inputs` draws NumPy arrays from a
generator. `numexpr` and `torch` give that library's own best spelling, where it has one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Each library brings its own types for these.
Namespace: TypeAlias = Any
Array: TypeAlias = Any
Arrays: TypeAlias = tuple[Array, ...]

Shape = int | tuple[int, ...]
Formula = Callable[..., Any]
Inputs = Callable[[np.random.Generator], list[NDArray[Any]]]


@dataclass(frozen=True)
class Workload:
    formula: Formula
    inputs: Inputs
    spellings: dict[str, Any]


WORKLOADS: dict[str, Workload] = {}
f32, f64 = np.float32, np.float64


def workload(inputs: Inputs, **spellings: Any) -> Callable[[Formula], Formula]:
    def register(formula: Formula) -> Formula:
        WORKLOADS[formula.__name__] = Workload(formula, inputs, spellings)
        return formula

    return register


def normal(dtype: Any, *shapes: Shape) -> Inputs:
    return lambda rng: [rng.standard_normal(shape, dtype=dtype) for shape in shapes]


def uniform(dtype: Any, size: int, *ranges: tuple[float, float]) -> Inputs:
    return lambda rng: [rng.uniform(low, high, size).astype(dtype) for low, high in ranges]


@workload(normal(f32, 1 << 24, 1 << 24, 1 << 24), numexpr="2*a + 3*b - a*b*c", numba=True)
def polynomial(xp: Namespace, a: Array, b: Array, c: Array) -> Array:
    return 2 * a + 3 * b - a * b * c


@workload(
    normal(f32, 1 << 22),
    numexpr="0.5*a*(1 + tanh(0.7978845608*(a + 0.044715*a*a*a)))",
    numba=True,
    torch=lambda functional, a: functional.gelu(a, approximate="tanh"),
)
def gelu(xp: Namespace, a: Array) -> Array:
    return 0.5 * a * (1 + xp.tanh(0.7978845608 * (a + 0.044715 * a * a * a)))


@workload(uniform(f64, 1 << 21, (5, 30), (1, 100), (0.25, 10)))
def black_scholes(xp: Namespace, spot: Array, strike: Array, years: Array) -> Arrays:
    def cdf(d: Array) -> Array:
        k = 1 / (1 + 0.2316419 * xp.abs(d))
        series = 1.781477937 + k * (-1.821255978 + k * 1.330274429)
        series = k * (0.31938153 + k * (-0.356563782 + k * series))
        tail = 0.3989422804014327 * xp.exp(-0.5 * d * d) * series
        return xp.where(d > 0, 1 - tail, tail)

    rate, vol = 0.02, 0.30
    spread = vol * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + (rate + 0.5 * vol * vol) * years) / spread
    n1, n2, paid = cdf(d1), cdf(d1 - spread), strike * xp.exp(-rate * years)
    return spot * n1 - paid * n2, paid * (1 - n2) - spot * (1 - n1)


@workload(
    uniform(f64, 1 << 21, (-1.2, 1.2), (-3, 3), (-1.2, 1.2), (-3, 3)),
    numexpr="12742*arcsin(sqrt(sin((c-a)/2)**2 + cos(a)*cos(c)*sin((d-b)/2)**2))",
    numba=True,
)
def haversine(xp: Namespace, a: Array, b: Array, c: Array, d: Array) -> Array:
    h = xp.sin((c - a) / 2) ** 2 + xp.cos(a) * xp.cos(c) * xp.sin((d - b) / 2) ** 2
    return 12742 * xp.asin(xp.sqrt(h))


@workload(uniform(f32, 1 << 23, (-1, 1), (-1, 1), (-1, 1), (0.01, 1)))
def adam_step(xp: Namespace, p: Array, g: Array, m: Array, v: Array) -> Arrays:
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * g * g
    return p - 0.001 * m / (xp.sqrt(v) + 1e-8), m, v


@workload(
    uniform(f64, 1 << 23, (1, 1000), (0, 0.1), (1, 50)),
    numexpr="sum(where((b >= 0.05) & (b <= 0.07) & (c < 24), a*b, 0))",
    numba=True,
)
def filtered_sum(xp: Namespace, a: Array, b: Array, c: Array) -> Array:
    return xp.sum(xp.where((b >= 0.05) & (b <= 0.07) & (c < 24), a * b, 0.0))


@workload(normal(f32, (4096, 2048)), torch=lambda functional, x: functional.softmax(x, dim=-1))
def softmax(xp: Namespace, x: Array) -> Array:
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


@workload(
    normal(f32, (8192, 1024), 1024, 1024),
    torch=lambda functional, x, w, b: functional.layer_norm(x, w.shape, w, b),
)
def layer_norm(xp: Namespace, x: Array, w: Array, b: Array) -> Array:
    d = x - xp.mean(x, axis=-1, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=-1, keepdims=True) + 1e-5) * w + b


@workload(normal(f32, (20000, 784)))
def standardise_columns(xp: Namespace, x: Array) -> Array:
    d = x - xp.mean(x, axis=0)
    return d / xp.sqrt(xp.mean(d * d, axis=0) + 1e-5)


@workload(normal(f64, (2048, 2048)))
def jacobi_2_steps(xp: Namespace, u: Array) -> Array:
    for _ in range(2):
        u = 0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


@workload(uniform(f32, 4096, (-1, 1), (-1, 1), (-1, 1), (0.5, 2)))
def n_body(xp: Namespace, x: Array, y: Array, z: Array, mass: Array) -> Arrays:
    dx, dy, dz = x[None, :] - x[:, None], y[None, :] - y[:, None], z[None, :] - z[:, None]
    r2 = dx * dx + dy * dy + dz * dz + 0.01
    pull = mass / (r2 * xp.sqrt(r2))
    return xp.sum(dx * pull, axis=1), xp.sum(dy * pull, axis=1), xp.sum(dz * pull, axis=1)


@workload(normal(f32, (50000, 32), (64, 32)))
def nearest_centre(xp: Namespace, points: Array, centres: Array) -> Array:
    d = points[:, None, :] - centres[None, :, :]
    return xp.min(xp.sum(d * d, axis=-1), axis=-1)


@workload(normal(f32, (3000, 3000), (3000, 3000)), numba=True)
def add_transposed(xp: Namespace, a: Array, b: Array) -> Array:
    return a + 2 * b.T


@workload(normal(f32, (1 << 21, 6)))
def array_of_structs(xp: Namespace, p: Array) -> Array:
    speed2 = p[:, 3] * p[:, 3] + p[:, 4] * p[:, 4] + p[:, 5] * p[:, 5]
    return 0.5 * speed2 - 1 / xp.sqrt(p[:, 0] * p[:, 0] + p[:, 1] * p[:, 1] + p[:, 2] * p[:, 2] + 1)


@workload(normal(f32, 1000), numexpr=WORKLOADS["gelu"].spellings["numexpr"], numba=True, small=True)
def gelu_small(xp: Namespace, a: Array) -> Array:
    return 0.5 * a * (1 + xp.tanh(0.7978845608 * (a + 0.044715 * a * a * a)))
