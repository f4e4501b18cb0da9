"""nonzero, unique and isin, against NumPy's."""

import numpy as np
import pytest

import jitfuse as jf
from sorting_support import ALL_DTYPES, ISAS, assert_bits, awkward

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")


def assert_all(got, want):
    assert isinstance(got, tuple)
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_array_equal(np.asarray(ours), theirs, strict=True)


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 1])
def test_nonzero(share):
    rng = np.random.default_rng(0)
    for shape in [(0,), (3, 0), (1,), (63,), (65,), (600001,), (40000, 3), (70, 1, 30, 41)]:
        host = rng.random(shape) < share
        assert_all(jf.nonzero(host), np.nonzero(host))
    assert_all(jf.nonzero(jf.asarray(host).T[::-2]), np.nonzero(host.T[::-2]))
    assert_bits(jf.argwhere(host), np.argwhere(host))
    assert_bits(jf.flatnonzero(host), np.flatnonzero(host))


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_what_counts_as_zero(dtype):
    host = awkward(3000, dtype)
    host[::7] = 0
    assert_all(jf.nonzero(host), np.nonzero(host))


def test_nonzero_of_any_byte_and_any_rank():
    host = np.arange(512).astype(np.uint8)
    assert_all(jf.nonzero(jf.asarray(host.view(bool), copy=False)), np.nonzero(host))
    assert [v.tolist() for v in jf.nonzero(jf.ones((1,) * 63 + (2,)))] == [[0, 0]] * 63 + [[0, 1]]
    assert (jf.argwhere(3).shape, jf.argwhere(0).shape) == ((1, 0), (0, 0))
    with pytest.raises(ValueError, match=r"nonzero: .* has no axes"):
        jf.nonzero(jf.asarray(1))


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_unique(dtype):
    for shape in [(), (0,), (2, 0), (1,), (30, 40), (40000,)]:
        host = awkward(shape, dtype)
        want = np.unique(host, True, True, True, equal_nan=False)
        found = jf.unique_all(host)
        assert_all((found.values, found.indices, found.inverse_indices, found.counts), want)
        assert_bits(jf.unique_values(host), host.ravel()[want[1]])
        assert_all(jf.unique_counts(host), (want[0], want[3]))
        assert_all(jf.unique_inverse(host), (want[0], want[2]))
    assert jf.unique_counts(host)._fields == ("values", "counts")
    assert jf.unique_inverse(host)._fields == ("values", "inverse_indices")


@pytest.mark.parametrize("dtype", ["int16", "float16", "float64", "complex64"])
@pytest.mark.parametrize("equal_nan", [False, True])
def test_numpys_unique(dtype, equal_nan):
    host = awkward((20, 30), dtype)
    every = np.unique(host, True, True, True, equal_nan=equal_nan)
    assert_all((jf.unique(host, equal_nan=equal_nan),), every[:1])
    for wanted in list(np.ndindex(2, 2, 2))[1:]:
        want = [part for part, keep in zip(every, (1, *wanted), strict=True) if keep]
        assert_all(jf.unique(host, *wanted, equal_nan=equal_nan), want)


def check_isin(host, members):
    with np.errstate(all="ignore"):
        want = (host[..., None] == members.ravel()).any(-1)
    assert_bits(jf.isin(host, members), want, f"{members.dtype} {members.size}")
    assert_bits(jf.isin(host, members, invert=True), ~want)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_isin(isa, dtype):
    host = awkward((3, 333), dtype)
    jf.set_option("isa", isa)
    for count in (0, 1, 16, 17, 500):
        check_isin(host, host.ravel()[:count])
    check_isin(host[:0], host)


@pytest.mark.parametrize("low", [-(2**63), -50, 2**63 - 128])
def test_isin_by_table(low):
    members = low + np.arange(0, 128, 3)
    for last in (62, 63, 64, 127):
        members[-1] = low + last
        check_isin(np.concatenate([low + np.arange(-200, 200), awkward(99, "int64")]), members)


@pytest.mark.parametrize("first", ["bool", "int8", "uint8", "int64", "uint64", "float32"])
@pytest.mark.parametrize("second", ["int8", "uint32", "int64", "uint64", "float64", "complex64"])
def test_isin_compares_as_equal_does(first, second):
    check_isin(awkward(300, first), awkward((10, 10), second))


def test_isin_of_scalars():
    x = jf.asarray([0, 44, 255], dtype=jf.uint8)
    assert [bool(jf.isin(value, x)) for value in (44, 300, -1, 44.0)] == [True, False, False, True]
    assert jf.isin(x, 44).tolist() == [False, True, False]
    assert jf.isin(x, 300).tolist() == [False] * 3
    assert jf.isin(x, [255, 0]).tolist() == [True, False, True]
