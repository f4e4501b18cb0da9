"""Small inputs that have broken other fusing runtimes: numbers, shapes and mutation."""

import numpy as np
import pytest

import jitfuse as jf
from support import assert_same, run_python

inf, nan = np.inf, np.nan


@pytest.fixture(params=[1, 17, 2**20 + 3])
def length(request):
    return request.param


@pytest.fixture
def tiled(length):
    """Repeats each value `length` times, as a stored array."""
    return lambda values, dtype=None: jf.asarray(np.repeat(np.array(values, dtype), length))


@pytest.fixture(params=["scalar", "array"])
def constant(request, length):
    """An operand of one value, to go with `count` tiled ones."""

    def make(value, dtype=None, count=1):
        return (
            value
            if request.param == "scalar"
            else jf.asarray(np.full(length * count, value, dtype))
        )

    return make


@pytest.mark.usefixtures("tier")
class TestNumbers:
    def test_no_contraction(self, tiled, constant):
        a, c = tiled([2396747], "f4"), tiled([2396747], "f4")
        b, d = constant(7, "f4"), constant(7, "f4")
        assert_same(a * b - c * d, tiled([0], "f4"))

    def test_no_algebra_of_real_numbers(self, tiled, constant):
        half, divisor = constant(0.5, "f4"), constant(3.5, "f4")
        assert_same((tiled([3], "f4") + half) / divisor - half, tiled([0.5], "f4"))
        assert_same(jf.log(jf.exp(tiled([89], "f4"))), tiled([inf], "f4"))
        assert_same((tiled([1.0]) + constant(1e17)) - constant(1e17), tiled([0.0]))

    def test_constants_keep_their_bits(self, tiled, constant):
        third = np.asarray(tiled([1], "f4") * constant(1 / 3, "f4"))
        assert (third.view(np.uint32) == 0x3EAAAAAB).all()
        chosen = jf.where(tiled([1.0, -1.0]) > 0, constant(1.0, count=2), constant(nan, count=2))
        assert_same(chosen, tiled([1, nan]))

    def test_the_sign_of_zero(self, tiled, constant):
        v = jf.ceil(tiled([-0.5]))
        positive, negative = 1 / (v + constant(0.0)), 1 / (v + constant(-0.0))
        jf.eval(positive, negative)
        assert_same(positive, tiled([inf]))
        assert_same(negative, tiled([-inf]))

    def test_nan_is_not_dropped(self, tiled, length):
        assert_same(jf.max(tiled([1, nan])), nan)
        assert_same(jf.max(tiled([nan, 1])), nan)
        assert_same(jf.argmax(tiled([nan, 4.0])), 0)
        assert_same(jf.argmax(tiled([2, 7, 7])), length)

    def test_times_zero(self, tiled, constant):
        assert_same(tiled([inf, nan, -1.0]) * constant(0, count=3), tiled([nan, nan, -0.0]))

    def test_fusion_skips_no_rounding(self, tiled):
        x, n = tiled([3e30], "f4"), tiled([100], "i1")
        assert_same(x * x / x, tiled([inf], "f4"))
        assert_same((n + n) // 2, tiled([-28], "i1"))

    def test_fusion_skips_no_rounding_of_halves(self, tiled, constant):
        x, same = tiled([300], "f2"), constant(300, "f2")
        assert_same(x * same / same, tiled([inf], "f2"))
        assert_same(x * x / x, tiled([inf], "f2"))
        coarse = jf.astype(tiled([256], "f4"), jf.bfloat16)
        assert_same(jf.astype((coarse + 1) - coarse, jf.float32), tiled([0], "f4"))

    def test_long_sums(self):
        assert_same(jf.sum(jf.ones(2**25, jf.float32)), np.float32(33554432))
        assert_same(jf.mean(jf.ones((3, 321, 481), jf.float32)), np.float32(1))
        assert_same(jf.sum(jf.ones((2**25, 2), jf.float32), axis=0), np.float32([33554432] * 2))

    def test_the_thread_count_changes_no_bit(self):
        patterns = set()
        for threads in (1, 2, 3, 8):
            jf.set_option("threads", threads)
            total = jf.sum(jf.arange(4096000, dtype=jf.float32) - 2047999.5)
            patterns.add(np.asarray(total).tobytes())
        assert len(patterns) == 1

    def test_integers_do_not_trap(self, tiled, constant):
        x, zero = tiled([5, -5]), constant(0, count=2)
        least, minus_one = tiled([-(2**31)], "i4"), constant(-1, "i4")
        assert_same(x % zero, tiled([0, 0]))
        assert_same(x // zero, tiled([0, 0]))
        assert_same(least // minus_one, least)
        assert_same(least % minus_one, tiled([0], "i4"))

    def test_wide_shifts(self, tiled, constant):
        assert_same(tiled([1000]) << constant(64), tiled([0]))
        assert_same(tiled([1000, -1000]) >> constant(64, count=2), tiled([0, -1]))


@pytest.mark.parametrize("tier_name", ["tcc", "native"])
def test_past_two_billion_elements(tier_name):
    program = """
        both = jf.ones((1000, 1), bool) & jf.ones((1, 2147484), bool)
        report([int(jf.sum(both)), jf.stats()["bytes_peak"]])
    """
    total, peak = run_python(program, JITFUSE_TIER=tier_name)
    assert total == 2147484000
    assert peak < 32e6


def test_size_overflow():
    with pytest.raises(ValueError, match="large"):
        jf.zeros((2**40, 2**40))


def test_empty_axes():
    assert_same(jf.sum(jf.empty((0, 3)), axis=0), np.zeros(3))
    with pytest.raises(ValueError, match="max"):
        jf.max(jf.empty((0, 3)), axis=0)


@pytest.mark.parametrize("key", [slice(1), 0, [0], [True, False]], ids=repr)
def test_a_later_write(tier, key):
    x = jf.asarray([1, 2])
    result = x + 10
    x[key] = 9
    assert_same(x, [9, 2])
    assert_same(result, [11, 12])


def test_a_later_write_to_a_key_or_a_value():
    x, indexes, values = jf.asarray([1, 2, 3]), jf.asarray([0]), jf.asarray([7])
    mask = jf.asarray([False, True, False])
    picked, masked = x[indexes], x[mask]
    x[indexes] = x[mask] = values
    indexes[0], mask[:], values[0] = 2, True, 0
    assert_same(x, [7, 7, 3])
    assert_same(picked, [1])
    assert_same(masked, [2])


def test_a_later_foreign_write():
    host = np.ones(1000)
    result = jf.asarray(host) + 1
    host[:] = 7
    assert_same(result, np.full(1000, 2.0))


def test_no_write_is_lost():
    a = jf.zeros((2, 3))
    a[1][2] = 5
    view = a[0, 1:]
    view += 1
    assert_same(a, [[0.0, 1, 1], [0, 0, 5]])


def test_no_write_is_lost_through_other_views():
    z = jf.zeros((2, 2), complex)
    jf.flip(z, 0)[0, [1]] = 1
    jf.moveaxis(z, 0, 1).imag[1][jf.asarray([True, False])] += 2
    z.reshape(-1).real[::2] -= 3
    assert_same(z, [[-3, 2j], [-3, 1]])


def test_an_export_sees_no_write():
    x = jf.asarray([1, 2])
    host = np.asarray(x)
    x += 1
    x[0] = 7
    later = np.asarray(x)
    x[[1]] = 8
    assert_same(x, [7, 8])
    assert_same(host, [1, 2])
    assert_same(later, [7, 3])
    assert not host.flags.writeable


@pytest.mark.parametrize("size", [5, 2**20 + 3])
@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(("target", "source"), [np.s_[1:, :-1], np.s_[:-1, 1:], np.s_[:, ::-1]])
def test_a_store_over_its_own_input(tier, size, stored, target, source):
    want = np.arange(size)
    x = jf.asarray(want) if stored else jf.arange(size)
    x[target] = x[source]
    want[target] = want[source].copy()
    assert_same(x, want)
    x[target] += x[source]
    want[target] += want[source].copy()
    assert_same(x, want)
