"""Inputs for the tests of sorts, scans and sets."""

import platform

import numpy as np

from support import DTYPES, special_values

ALL_DTYPES = [*DTYPES, "float16", "complex64", "complex128"]
ISAS = ["baseline", "avx2", "avx512"] if platform.machine() == "x86_64" else ["neon"]

PATTERNS = {
    "uniform": lambda rng, n: rng.random(n) * 2**40,
    "normal": lambda rng, n: rng.standard_normal(n) * 1000,
    "rising": lambda rng, n: np.arange(n) // 2,
    "falling": lambda rng, n: -np.arange(n) // 2,
    "organ pipe": lambda rng, n: np.minimum(np.arange(n), np.arange(n)[::-1]),
    "saw": lambda rng, n: np.arange(n) % 1024,
    "few": lambda rng, n: rng.integers(-3, 4, n),
    "equal": lambda rng, n: np.ones(n),
    "nearly equal": lambda rng, n: (rng.random(n) < 1e-4) * rng.integers(-5, 5, n),
    "powers": lambda rng, n: 2.0 ** rng.integers(0, 62, n) + rng.integers(0, 2, n),
}


def awkward(shape, dtype):
    """Special values, repeats and random bits, which include NaNs of many payloads."""
    dtype, shape = np.dtype(dtype), np.empty(shape, bool).shape
    rng = np.random.default_rng([dtype.num, *shape])
    if dtype.kind == "c":
        return awkward((*shape, 2), f"f{dtype.itemsize // 2}").view(dtype)[..., 0]
    with np.errstate(all="ignore"):
        special = special_values(dtype)
    if dtype.kind == "b":
        return rng.choice(special, shape)
    noise = rng.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]
    return np.where(rng.random(shape) < 0.6, rng.choice(special, shape), noise)


def assert_bits(got, want, label=""):
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), label
    if got.tobytes() != want.tobytes():
        np.testing.assert_array_equal(got, want, label)
        raise AssertionError(f"{label}: a zero or a NaN has other bits")
