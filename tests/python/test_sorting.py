"""sort, argsort and searchsorted, against NumPy's stable ones."""

import numpy as np
import pytest

import jitfuse as jf
from sorting_support import ALL_DTYPES, ISAS, PATTERNS, assert_bits, awkward


def stable_order(host, axis, descending):
    if not descending:
        return np.argsort(host, axis, kind="stable")
    return np.argsort(-host if host.dtype.kind in "fc" else ~host, axis, kind="stable")


def check_sorts(host, axis=-1, descending=False, x=None):
    x = jf.asarray(host) if x is None else x
    order = stable_order(host, axis, descending)
    label = f"{host.dtype} {host.shape}, axis {axis}"
    assert_bits(jf.argsort(x, axis, descending=descending), order, label)
    assert_bits(
        jf.sort(x, axis, descending=descending), np.take_along_axis(host, order, axis), label
    )


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_equal_elements_keep_their_order_and_their_bits(dtype, descending):
    for shape in [(1,), (2,), (37,), (1000,), (70001,), (300, 5), (3, 9000)]:
        check_sorts(awkward(shape, dtype), -1, descending)


@pytest.mark.cpu
@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_every_length_of_network_and_of_partition(isa, dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    jf.set_option("isa", isa)
    for length in [*range(1, 400), 4095, 4096, 4097]:
        host = rng.integers(limits.min, limits.max, (4, length), dtype, endpoint=True)
        host[0] %= 3
        host[1, ::3] = limits.max
        assert_bits(jf.sort(jf.asarray(host)), np.sort(host), f"{length}")


@pytest.mark.cpu
@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_every_instruction_set(isa, dtype):
    jf.set_option("isa", isa)
    check_sorts(awkward(3001, dtype), descending=True)
    check_searches(np.sort(awkward(500, dtype)), awkward(301, dtype))


@pytest.mark.cpu
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_patterns_on_any_number_of_threads(pattern, dtype):
    host = PATTERNS[pattern](np.random.default_rng(1), 100003).astype(dtype)
    for threads in (1, 5):
        jf.set_option("threads", threads)
        check_sorts(host)


def test_keys_that_differ_only_in_bits_that_do_not_fit_beside_a_position():
    rng = np.random.default_rng(2)
    clusters = rng.integers(-(2**63), 2**63 - 2**20, 50)
    for count in (5, 1000, 150000):
        host = rng.choice(clusters, count) + rng.integers(0, 1 << rng.integers(1, 20, count))
        check_sorts(host)
        check_sorts(host.view(np.uint64), descending=True)
        check_sorts((host >> 2).view(np.float64) + 1j * rng.integers(0, 3, count))


@pytest.mark.cpu
@pytest.mark.parametrize("values", [2, 2048, 2049])
def test_keys_that_take_few_values(values):
    jf.set_option("threads", 3)
    for length in (2047, 2048, 4097, 70001):
        steps = np.random.default_rng(3).permutation(length) % values - values // 2
        for host in (steps, steps << 53, steps.astype(np.int16), 1.5 + steps * 2.0**-20):
            check_sorts(host, descending=length == 4097)


@pytest.mark.cpu
@pytest.mark.parametrize("values", [3, 64, 65])
def test_few_scattered_values_and_one_that_a_sample_misses(values):
    rng = np.random.default_rng(4)
    host = rng.choice(rng.standard_normal(values), 70001)
    check_sorts(host)
    for place in (1, 70000):
        host[place] = np.nextafter(host[0], 9)
        check_sorts(host)


def test_pieces_that_are_each_in_order():
    check_sorts(np.tile(np.arange(8192), 3))
    check_sorts(np.tile(np.arange(8192, dtype=np.float32), 16))


@pytest.mark.parametrize("dtype", ["bool", "int16", "float64", "complex64"])
def test_axes_views_and_empty_arrays(dtype):
    host = awkward((5, 1, 34, 7), dtype)
    for axis in range(-4, 4):
        check_sorts(host, axis)
    check_sorts(host[::-2, :, 3:].T, 1, x=jf.asarray(host)[::-2, :, 3:].T)
    check_sorts(np.broadcast_to(host, (5, 3, 34, 7)), 1, x=jf.broadcast_to(host, (5, 3, 34, 7)))
    for shape in [(0,), (0, 3), (3, 0)]:
        check_sorts(np.zeros(shape, dtype), 0)
    assert_bits(jf.argsort(host, None), np.argsort(host, None, kind="stable"))
    assert jf.sort(host, axis=None, kind="quicksort").shape == (host.size,)


def test_bfloat16_sorts_as_the_floats_that_it_holds():
    x = jf.astype(awkward(3000, "float32"), jf.bfloat16)
    host = np.asarray(jf.astype(x, jf.float32))
    order = np.argsort(host, kind="stable")
    assert_bits(jf.argsort(x), order)
    assert_bits(jf.astype(jf.sort(x), jf.float32), host[order])


def test_any_byte_but_zero_is_true():
    x = jf.asarray(np.array([7, 0, 1, 255, 0], np.uint8).view(bool), copy=False)
    assert jf.argsort(x).tolist() == [1, 4, 0, 2, 3]
    assert_bits(jf.sort(x), np.array([0, 0, 1, 1, 1], bool))


def test_a_sort_is_a_lazy_copy():
    x = jf.asarray([[3, 1], [2, 0]])
    launches = jf.stats()["launches"]
    result = jf.sort(x, 0)
    assert jf.stats()["launches"] == launches
    x[0, 0] = -9
    jf.reshape(result, -1)[1] = 5
    assert (result.tolist(), x.tolist()) == ([[2, 5], [3, 1]], [[-9, 1], [2, 0]])


def check_searches(vector, values):
    for side in ("left", "right"):
        got = jf.searchsorted(jf.asarray(vector), jf.asarray(values), side)
        assert_bits(got, np.searchsorted(vector, values, side), f"{vector.dtype} {vector.size}")


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_searchsorted(dtype):
    for length in (0, 1, 2, 3, 64, 1000):
        check_searches(np.sort(awkward(length, dtype)), awkward((3, 200), dtype))
    vector = np.sort(awkward(20000, dtype))
    for values in (awkward(70001, dtype), vector, vector[::-1], vector[:0]):
        check_searches(vector, values)


@pytest.mark.parametrize("first", ["bool", "int8", "uint8", "int32", "int64", "uint64"])
@pytest.mark.parametrize("second", ["bool", "int8", "uint32", "int64", "uint64"])
def test_searchsorted_compares_integers_exactly(first, second):
    vector, values = np.sort(awkward(60, first)), awkward(200, second)
    want = np.searchsorted(vector.astype(object), values.astype(object), "right")
    assert_bits(jf.searchsorted(vector, values, side="right"), want)


def test_searchsorted_promotes():
    check_searches(np.arange(5, dtype=np.int8), np.array([-0.5, 1.0, 1.5, np.nan, 300]))
    check_searches(np.array([0.1, 0.2], np.float32), np.array([0.1, 0.2]))
    small = jf.asarray([0, 5, 255], dtype=jf.uint8)
    scalars = [-1, 5, 5.5, 256, 2**63, True]
    assert [int(jf.searchsorted(small, value)) for value in scalars] == [0, 1, 2, 3, 3, 1]
    tenths = jf.asarray([0.1, 0.2], dtype=jf.float32)
    assert int(jf.searchsorted(tenths, 0.1, side="right")) == 1


def test_searchsorted_with_a_sorter():
    host, values = awkward(100, "float64"), awkward(50, "float64")
    order = np.argsort(host)
    assert_bits(jf.searchsorted(host, values, sorter=order), np.searchsorted(host[order], values))


def test_searchsorted_stays_inside_a_vector_that_is_not_sorted():
    places = np.asarray(jf.searchsorted(awkward(999, "int32"), np.sort(awkward(5000, "int32"))))
    assert 0 <= places.min() <= places.max() <= 999


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: jf.sort(x, 1), jf.AxisError, "sort: axis 1"),
        (lambda x: jf.argsort(x, 2**32), jf.AxisError, "argsort: axis 4294967296"),
        (lambda x: jf.sort(x[0]), jf.AxisError, "sort: axis -1"),
        (lambda x: jf.sort(x, kind="best"), ValueError, "sort: kind"),
        (lambda x: jf.searchsorted(x[None], x), ValueError, "searchsorted: .* not a vector"),
        (lambda x: jf.searchsorted(x, x, "up"), ValueError, "searchsorted: side"),
        (lambda x: jf.searchsorted(x, x, sorter=[0]), ValueError, "searchsorted: sorter has"),
        (lambda x: jf.searchsorted(x, x, sorter=x * 1.0), TypeError, "must hold integers"),
        (lambda x: jf.eval(jf.searchsorted(x, x, sorter=x + 1)), IndexError, "3"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call(jf.arange(3))
