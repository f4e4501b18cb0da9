"""Values out of an array: Python's numbers, lists, bytes, text and pickles."""

import cmath
import pickle

import numpy as np
import pytest

import jitfuse as jf
from support import NUMPY_DTYPES, assert_same, counting, random_values


def test_conversion_to_python_numbers():
    assert int(jf.asarray(2**64 - 1)) == 2**64 - 1
    assert int(jf.asarray(-2.75)) == -2
    assert float(jf.asarray(0.1, jf.float32)) == float(np.float32(0.1))
    assert [bool(jf.asarray(v)) for v in (0, [[2]], np.nan, -0.0)] == [False, True, True, False]
    assert [bool(jf.asarray(v)) for v in (0j, 1j)] == [False, True]
    assert [complex(jf.asarray(v)) for v in (True, 2, 1 - 2j)] == [1, 2, 1 - 2j]
    assert cmath.isnan(complex(jf.asarray(jf.nan)).imag)
    assert "abc"[jf.asarray(1, jf.uint8)] == "b"
    assert f"{jf.asarray(2.0) / 3:.2f}" == "0.67"
    for convert in (int, float):
        with pytest.raises(TypeError, match="complex"):
            convert(jf.asarray(1j))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
@pytest.mark.parametrize("shape", [(), (3,), (2, 3, 4), (2, 0, 3), (0, 2)], ids=str)
def test_every_dtype_comes_out_as_numpy_s_does(dtype, shape):
    host = random_values(np.random.default_rng(0), shape, dtype)
    x, host = jf.asarray(host).T, host.T
    assert repr(x.tolist()) == repr(host.tolist())
    assert x.tobytes() == host.tobytes()
    assert (x.nbytes, x.itemsize, str(x)) == (host.nbytes, host.itemsize, str(host))
    assert_same(pickle.loads(pickle.dumps(x)), host)


def test_bfloat16_comes_out_exactly():
    x = jf.asarray([1.0, -3.14159], jf.bfloat16)
    assert x.tolist() == [1, -3.140625]
    assert float(x[1]) == -3.140625
    assert x.tobytes() == np.uint16([0x3F80, 0xC049]).tobytes()
    assert repr(x) == "Array([ 1.      , -3.140625], dtype=bfloat16)"
    again = pickle.loads(pickle.dumps(x))
    assert (again.dtype, again.tolist()) == (jf.bfloat16, x.tolist())


def test_item():
    x = jf.arange(6).reshape(2, 3).T
    assert [x.item(1), x.item(-1), x.item(1, 1), x.item((2, 0))] == [3, 5, 4, 2]
    assert repr(jf.ones((1, 1), jf.float32).item()) == "1.0"


def test_scalar_results_hash_and_round_as_numbers():
    x = jf.asarray([2, 5, 2])
    assert {2: "two"}[x[0]] == "two"
    assert len(set(x)) == 2
    assert repr(round(x.sum() / 2)) == "4"
    assert round(x.sum() / 7, 2) == 1.29
    with pytest.raises(TypeError, match="unhashable"):
        hash(jf.asarray(2))


def test_text_shows_the_values():
    x = jf.asarray([[1, 2], [3, 4]], jf.int8) + 1
    assert repr(x) == "Array([[2, 3],\n       [4, 5]], dtype=int8)"
    assert str(x) == "[[2 3]\n [4 5]]"
    assert repr(jf.zeros((0, 3))) == "Array([], shape=(0, 3), dtype=float64)"
    assert repr(jf.asarray(True)) == "Array(True, dtype=bool)"


@pytest.mark.parametrize("shape", [(1000,), (1001,), (7, 200), (6, 8, 30), (2,) * 10], ids=str)
def test_large_arrays_are_summarised_as_numpy_s_are(shape):
    host = random_values(np.random.default_rng(0), shape, "float32")
    assert str(jf.asarray(host)) == str(host)
    with np.printoptions():
        jf.set_printoptions(precision=2, edgeitems=1, threshold=5)
        assert np.get_printoptions()["precision"] == 2
        assert str(jf.asarray(host)) == str(host)


def test_a_summary_computes_only_what_it_shows():
    x = jf.arange(10**6)[:, None] * jf.arange(10**6)
    with counting() as growth:
        text = repr(x)
    assert text.endswith("999998000001]], shape=(1000000, 1000000), dtype=int64)")
    assert growth["bytes_live"] < 10**5
