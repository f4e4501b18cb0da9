"""Running sums and products have NumPy's bits on the CPU."""

import numpy as np
import pytest

import jitfuse as jf
from sorting_support import ALL_DTYPES, assert_bits, awkward
from support import assert_same

NAMES = ["cumulative_sum", "cumulative_prod"]


def near_one(shape, dtype):
    rng, kind = np.random.default_rng(0), np.dtype(dtype).kind
    if kind not in "fc":
        return awkward(shape, dtype) | np.asarray(kind != "b", dtype)
    values = rng.choice([-1, 1], shape) * np.exp(rng.standard_normal(shape) / 100)
    return (values * np.exp(1j * rng.random(shape)) if kind == "c" else values).astype(dtype)


def check(name, host, x=None, **options):
    got = np.asarray(getattr(jf, name)(host if x is None else x, **options))
    with np.errstate(all="ignore"):
        want = getattr(np, name)(host, **options)
    if want.dtype.kind != "c":
        assert_same(got, want, f"{host.shape} {options}")
    elif "sum" in name:
        assert_bits(got, want)
    else:  # NumPy's complex product may use FMA.
        np.testing.assert_allclose(got, want, 300 * np.finfo(want.dtype).eps, strict=True)


@pytest.mark.cpu
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_every_axis(name, dtype):
    for shape in [(1,), (2500,), (2049, 3), (3, 2100), (4, 5, 1, 6), (0,), (2, 0, 3)]:
        host = near_one(shape, dtype)
        for axis in range(-1, len(shape) - 1):
            check(name, host, axis=axis)
            check(name, host, axis=axis, include_initial=True)


@pytest.mark.cpu
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_special_values(name, dtype):
    host = awkward((20000, 3), dtype)
    check(name, host, axis=1)
    check(name, host.T, axis=0)


@pytest.mark.cpu
@pytest.mark.parametrize(("name", "step"), [(NAMES[0], jf.add), (NAMES[1], jf.multiply)])
def test_bfloat16_rounds_after_each_step(name, step):
    x = jf.astype(awkward((3, 20000), "float32"), jf.bfloat16)
    want = jf.stack([x[0], step(x[0], x[1]), step(step(x[0], x[1]), x[2])])
    got = getattr(jf, name)(x, axis=0)
    assert got.dtype == jf.bfloat16
    assert_same(jf.astype(got, jf.float32), jf.astype(want, jf.float32))


@pytest.mark.cpu
@pytest.mark.parametrize("threads", [1, 3, 8])
def test_any_number_of_threads(threads):
    host = near_one(1 << 20, "float32")
    jf.set_option("threads", threads)
    for shape, axis in [((-1,), 0), ((-1, 256), 0), ((-1, 8), 1), ((2, -1, 128), 1)]:
        check("cumulative_sum", host.reshape(shape), axis=axis, include_initial=True)


@pytest.mark.cpu
@pytest.mark.parametrize("name", ["cumsum", "cumprod", *NAMES])
def test_dtypes_views_and_scalars(name):
    host = near_one(300, "float64")
    check(name, host[::-3], jf.asarray(host)[::-3])
    check(name, host, dtype="float32")
    check(name, np.float32(2))
    for dtype in ("bool", "int8", "uint16", "float32"):
        check(name, np.array([0, 3, 100, 77, 5]), dtype=dtype)
        check(name, np.array([3, 100, 77, 0, 5]), dtype=dtype)


def test_only_numpys_spellings_flatten():
    host = np.arange(1, 7).reshape(2, 3)
    check("cumsum", host)
    assert_bits(jf.cumprod(host, 1, float), np.cumprod(host, 1, float))
    with pytest.raises(ValueError, match=r"cumulative_sum: .* needs an axis"):
        jf.cumulative_sum(host)
    with pytest.raises(jf.AxisError, match="cumulative_prod: axis 2"):
        jf.cumulative_prod(host, axis=2)
