"""Making arrays, and moving data to and from NumPy."""

import array
import collections
import weakref

import numpy as np
import pytest

import jitfuse as jf
from support import NUMPY_DTYPES, assert_same, counting, random_values, run_python

LAYOUTS = [
    lambda a: a,
    lambda a: a.T,
    lambda a: a[::-1, 1::2],
    lambda a: a[:0],
    lambda a: a[1, 2, ...],
    lambda a: np.broadcast_to(a[:1], (3, 4, 6)),
]


def unaligned():
    return np.frombuffer(b"\0" + np.arange(4.0).tobytes(), np.float64, offset=1)


@pytest.mark.parametrize("copy", [None, True, False])
@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_numpy_arrays_of_any_layout(dtype, copy):
    for layout in LAYOUTS:
        host = layout(random_values(np.random.default_rng(0), (4, 6), dtype))
        x = jf.asarray(host, copy=copy)
        assert_same(x, host)
        assert_same(x + x, host + host)


def test_foreign_byte_order_and_alignment_are_copied_but_not_borrowed():
    for host in (np.arange(4.0).astype(np.dtype("f8").newbyteorder()), unaligned()):
        assert_same(jf.asarray(host), np.arange(4.0))
        with pytest.raises(ValueError, match="copy=False"):
            jf.asarray(host, copy=False)


@pytest.mark.parametrize(
    "source",
    [True, -3, 2**63, 0.1, np.float32(2), np.bool_(1), [], [[1, 2], [3, 4]], (1, 2.5), range(3)],
    ids=repr,
)
def test_python_objects_get_numpy_s_dtypes(source):
    assert_same(jf.asarray(source), np.asarray(source))
    assert_same(jf.asarray(source, jf.float32), np.asarray(source, np.float32))


def test_buffers():
    assert_same(jf.asarray(array.array("h", [1, -2])), np.int16([1, -2]))
    for source in (b"ab", bytearray(b"ab"), memoryview(b"a-b")[::2]):
        assert_same(jf.asarray(source), np.uint8([97, 98]))
        assert_same(jf.asarray(source, copy=False), np.uint8([97, 98]))


def test_any_byte_but_zero_is_true(tier):
    host = np.uint8([0, 1, 2, 255] * 9).view(bool)
    for copy in (True, False):
        assert int(jf.sum(jf.asarray(host, copy=copy) == True)) == 27  # noqa: E712


def test_asarray_of_an_array():
    x = jf.asarray([1, 2])
    assert jf.asarray(x) is jf.asarray(x, copy=False) is jf.astype(x, int, copy=False) is x
    copies = jf.asarray(x, copy=True), jf.astype(x, int), jf.asarray(x, float)
    x += 1
    assert [np.asarray(other).tolist() for other in copies] == [[1, 2]] * 3


def test_borrowing_copies_nothing():
    host = np.arange(100_000.0)
    with counting() as growth:
        x = jf.asarray(host, copy=False)
    assert growth["bytes_live"] <= 0
    assert np.shares_memory(np.asarray(x), host)


def test_a_borrowed_owner_lives_as_long_as_it_is_needed():
    host = np.arange(100_000.0)
    owner = weakref.ref(host)
    result = jf.asarray(host, copy=False) + 1
    del host
    assert owner() is not None
    jf.eval(result)
    assert owner() is None
    assert_same(result, np.arange(100_000.0) + 1)


def test_a_borrowed_owner_goes_with_its_last_array():
    host = np.ones(10)
    owner, x = weakref.ref(host), jf.asarray(host, copy=False)
    del host, x
    assert owner() is None


def test_a_snapshot_can_be_borrowed_back():
    before = jf.stats()["bytes_live"]
    x = jf.asarray(np.asarray(jf.arange(100_000) * 2), copy=False)
    assert int(jf.max(x)) == 199_998
    del x
    assert jf.stats()["bytes_live"] <= before


@pytest.mark.cpu
def test_a_snapshot_is_read_only_and_no_copy():
    x = jf.arange(1000) * 2
    first = np.asarray(x)
    assert np.shares_memory(first, np.asarray(x, copy=False))
    assert np.shares_memory(first, np.asarray(x[::-2]))
    with pytest.raises(ValueError, match="WRITEABLE"):
        first.flags.writeable = True
    del x
    jf.eval(jf.arange(1000) * 3)
    assert_same(first, np.arange(1000) * 2)


def test_numpy_can_ask_for_a_copy():
    x = jf.asarray([1, 2])
    mine = np.array(x)
    mine[0] = 9
    assert_same(np.asarray(x, np.float32), np.float32([1, 2]))
    with pytest.raises(ValueError, match="copy"):
        np.asarray(x, np.float32, copy=False)


def test_numpy_s_functions_read_arrays_but_cannot_write_them():
    x, host = jf.asarray([1.0, 4.0]), np.ones(2)
    alias = host
    host += x
    assert host is alias
    assert_same(host, [2.0, 5.0])
    assert_same(np.sqrt(x), [1.0, 2.0])
    assert np.sum(x, where=x > 2) == 4
    with pytest.raises(TypeError):
        np.add(host, 1, out=x)
    with pytest.raises(TypeError):
        np.add.at(x, [0], 1)
    assert_same(x, [1.0, 4.0])


def test_numpy_s_functions_give_numpy_s_results():
    host = np.arange(6.0).reshape(2, 3)
    x = jf.asarray(host)
    for call in (
        np.exp,
        np.sum,
        np.sort,
        np.linalg.norm,
        lambda a: np.mean(a, axis=0, dtype=np.float32),
        lambda a: np.concatenate([a, host, a]),
        lambda a: np.concatenate(collections.deque([a, a])),
        lambda a: np.block([[a], [a]]),
        lambda a: np.average(host, weights=a),
    ):
        assert type(call(x)) is type(call(host))
        assert_same(call(x), call(host))
    np.testing.assert_array_equal(x, host)
    np.testing.assert_allclose(host, x)
    with pytest.raises(AssertionError):
        np.testing.assert_allclose(x + 1, x)
    with pytest.raises(ValueError, match="read-only"):
        np.copyto(x, 1)
    with counting() as growth:
        assert (np.shape(x + 1), np.ndim(x + 1), np.size(x + 1)) == ((2, 3), 2, 6)
    assert growth["launches"] == 0


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_operands_of_any_strides_and_byte_order(dtype):
    host = random_values(np.random.default_rng(0), (4, 6), dtype)
    swapped = host.astype(host.dtype.newbyteorder())
    for other in (swapped[::-1], swapped.T.copy().T, host[0, 0]):
        assert_same(jf.asarray(host) + other, host + other)
        assert_same(other + jf.asarray(host), host + other)


def test_numpy_gets_bfloat16_as_float32():
    x = jf.asarray([1.0, 3.14159, 1e38], jf.bfloat16)
    assert_same(x, np.float32([1, 3.140625, 150 * 2.0**119]))
    with pytest.raises(ValueError, match="bfloat16"):
        np.asarray(x, copy=False)


def test_lists_of_arrays_stay_lazy():
    x = jf.arange(3) * 2
    with counting() as growth:
        nested = jf.asarray([[x, x + 1], [[7, 8, 9], np.ones(3)]])
    assert growth["launches"] == 0
    assert_same(nested, np.array([[[0.0, 2, 4], [1, 3, 5]], [[7, 8, 9], [1, 1, 1]]]))
    assert_same(jf.asarray([x[1], jf.sum(x), 0.5]), [2, 6, 0.5])


def test_a_numpy_operand_is_copied():
    host = np.ones(3)
    results = jf.ones(3) + host, host + jf.ones(3)
    host[:] = 7
    for result in results:
        assert_same(result, np.full(3, 2.0))


@pytest.mark.parametrize("shape", [(), 3, (2, 0), [2, 3], np.array([2, 1]), (1,) * 64], ids=str)
@pytest.mark.parametrize("dtype", [None, "bool", "uint8", "float32"])
def test_filled_arrays(shape, dtype):
    model = np.zeros(shape, np.int16)
    for name in ("zeros", "ones"):
        assert_same(getattr(jf, name)(shape, dtype=dtype), getattr(np, name)(shape, dtype=dtype))
        like = f"{name}_like"
        assert_same(
            getattr(jf, like)(jf.asarray(model), dtype=dtype), getattr(np, like)(model, dtype=dtype)
        )
    for value in (True, 7, 2.5, np.int8(3)):
        assert_same(jf.full(shape, value, dtype=dtype), np.full(shape, value, dtype=dtype))
        assert_same(
            jf.full_like(jf.asarray(model), value, dtype=dtype),
            np.full_like(model, value, dtype=dtype),
        )
    for got, want in (
        (jf.empty(shape, dtype), np.empty(shape, dtype)),
        (jf.empty_like(model), model),
    ):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)


@pytest.mark.parametrize(
    ("arguments", "dtype"),
    [
        ((5,), None),
        ((0,), None),
        ((5, 2), None),
        ((10, -10, -3), None),
        ((np.int64(2), np.float64(6)), None),
        ((0.1, 100, 0.3), None),
        ((1, 1.3, 0.1), None),
        ((0.1, 100, 0.3), "float32"),
        ((2**62, 2**62 + 3), None),
        ((2**63, 2**63 + 3), "uint64"),
        ((250, 256), "uint8"),
        ((70_000,), "float32"),
    ],
)
def test_arange(arguments, dtype):
    assert_same(jf.arange(*arguments, dtype=dtype), np.arange(*arguments, dtype=dtype))


def test_numpy_is_imported_only_when_needed():
    program = """
        x = jf.arange(6, dtype=jf.float32) * 2 + jf.full(6, 1.5, "float32")
        x[1:] += jf.asarray(1, float)
        report([float(jf.sum(x)), "numpy" in sys.modules])
    """
    assert run_python(program) == [44, False]
