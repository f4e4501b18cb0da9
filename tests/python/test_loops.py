"""Each form of loop, over tails, element sizes, instruction sets and both tiers."""

import ctypes
import mmap
import platform

import numpy as np
import pytest

import jitfuse as jf
from support import SIGNED, UNSIGNED, assert_same, counting, special_values

ISAS = ["baseline", "avx2", "avx512"] if platform.machine() == "x86_64" else ["neon"]
SIZES = ["uint8", "int16", "float32", "int64"]


@pytest.fixture(params=ISAS)
def each_isa(request, settings):
    """Enough for what the runtime does, which is the same on either tier."""
    jf.set_option("isa", request.param)
    jf.set_option("threads", 3)


@pytest.fixture
def each_target(each_isa, tier):
    """Every instruction set on both tiers."""


def values(shape, dtype):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(7).integers(0, 100, shape).astype(dtype)


def fenced(array):
    """A copy that ends where readable memory does."""
    room = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + mmap.PAGESIZE), np.uint8)
    fence = ctypes.c_void_p(memory.ctypes.data + room)
    assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[room - array.nbytes : room].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def check(formula, *arrays):
    got = formula(jf, *(jf.asarray(fenced(a), copy=False) for a in arrays))
    want = formula(np, *arrays)
    got, want = (got, want) if isinstance(got, tuple) else ((got,), (want,))
    jf.eval(*got)
    for one, expected in zip(got, want, strict=True):
        assert_same(one, expected, [a.shape for a in arrays])


@pytest.mark.parametrize("dtype", SIZES)
def test_the_fields_of_structs_are_read_and_written(each_isa, dtype):
    def rotated(xp, p):
        fields = p.shape[-1]
        return xp.stack([p[..., k] + p[..., k - 1] for k in range(fields)], axis=-1)

    for fields in [2, 3, 4, 5, 6, 7, 8, 9, 16]:
        for count in [3, 17, 64, 131, 5003]:
            p = values((count, fields), dtype)
            check(rotated, p)
            check(lambda xp, p: p[:, -1] - p[:, -2], p)
            check(lambda xp, p: p[::-1, 0] - p[::-1, 1], p)
            check(lambda xp, p, w: p * w, p, p[0])
        check(lambda xp, p: rotated(xp, p[1:, 2:]), values((9, 150, fields), dtype))


@pytest.mark.parametrize("dtype", SIZES)
def test_writing_some_fields_leaves_the_others(each_isa, dtype):
    def written(xp, p, q):
        p = p + 1
        p[:, 1 : 1 + q.shape[0]] = q.T
        return p

    for fields in [2, 3, 7, 18]:
        for count in [40, 1000]:
            check(written, values((count, 20), dtype), values((fields, count), dtype))


@pytest.mark.parametrize("dtype", SIZES)
def test_transposed_operands(each_isa, dtype):
    for rows, columns in [(2, 70), (15, 16), (65, 67), (130, 1100), (700, 530)]:
        a, b = values((rows, columns), dtype), values((columns, rows), dtype)
        check(lambda xp, a, b: a + b.T, a, b)
        check(lambda xp, a, b: a[1:, ::-1] + b.T[1:] - b.T[:-1], a, b)
        for axis in (0, 1):
            check(lambda xp, a, b, axis=axis: xp.sum(a + b.T, axis=axis), a, b)
    x = values((5, 33, 7, 70), dtype)
    for order in [(0, 2, 3, 1), (3, 2, 1, 0), (1, 3, 0, 2), (0, 3, 1, 2)]:
        check(lambda xp, x, order=order: xp.permute_dims(x, order) + 1, x)


def test_large_outputs_of_structs_and_transposes(each_isa):
    a = values((1531, 1543), "float32")
    check(lambda xp, a: a.T + 1, a)
    check(lambda xp, a: xp.stack([a, a + 1, a * 2], axis=-1), a)
    check(lambda xp, a: a * (1 + 2j), a.astype("complex64"))


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
def test_rows_of_any_length_are_reduced(each_target, dtype):
    def reduced(xp, x):
        return xp.sum(x, axis=-1), xp.max(x, axis=-1), xp.argmin(x, axis=-1)

    for length in [2, 3, 9, 16, 17, 40, 256, 257, 1000, 4400]:
        for rows in [1, 15, 17, 150]:
            check(reduced, values((rows, length), dtype))


def test_short_rows_are_reduced_and_broadcast(each_target):
    def centred(xp, x):
        d = x - xp.max(x, axis=-1, keepdims=True)
        return d, d * xp.sum(d, axis=-1, keepdims=True)

    def nearest(xp, a, b):
        return xp.argmin(xp.sum(xp.abs(a[:, None] - b), axis=-1), axis=-1)

    for length in [2, 3, 5, 12, 20, 63]:
        x = values((30011, length), "float32")
        check(centred, x)
        check(centred, x[:30000].reshape(100, 300, length))
        check(lambda xp, x: centred(xp, x[:, 5:]), x[:30000].reshape(100, 300, length))
        check(lambda xp, x: xp.sum(x, axis=0), x)
        check(nearest, x[:300], x[300:370])
        check(nearest, x[:70], x[70:1500])


def smoothed(xp, u, steps):
    for _ in range(steps):
        u = (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) * 0.2
    return u


@pytest.mark.cpu
@pytest.mark.parametrize("steps", [2, 3, 11])
def test_stencils_run_together(each_isa, steps):
    u = values((701, 403), "float64")
    check(lambda xp, u: smoothed(xp, u, steps), u)
    held = jf.asarray(u)
    jf.eval(held)
    with counting() as growth:
        jf.eval(smoothed(jf, held, steps))
    assert growth["launches"] < steps


def test_stencils_of_other_kinds(each_isa):
    def along_first(xp, u):
        for _ in range(3):
            u = (u[:-3] + u[1:-2] * u[2:-1] - u[3:]) / 7
        return u

    def read_again(xp, u):
        first = smoothed(xp, u, 1)
        return smoothed(xp, first, 1), xp.max(first[::-1], axis=0)

    for shape in [(300007,), (3001, 101), (400, 30, 31)]:
        check(along_first, values(shape, "float32"))
    u = values((701, 403), "float64")
    check(read_again, u)
    check(lambda xp, u: (smoothed(xp, u, 1), smoothed(xp, u, 2)), u)
    check(lambda xp, u: smoothed(xp, smoothed(xp, u, 1)[::-1], 1), u)


def test_every_float32_mantissa_has_its_square_root(each_target):
    one = np.float32(1).view("uint32")
    check(lambda xp, x: xp.sqrt(x), np.arange(one, one + 2**24, dtype="uint32").view("float32"))
    every_exponent = np.arange(0, 2**32, 2**16 - 1, dtype="int64").astype("uint32")
    with np.errstate(invalid="ignore"):
        check(lambda xp, x: xp.sqrt(x), every_exponent.view("float32"))


@pytest.mark.parametrize("dtype", SIZES)
def test_reversed_rows(each_target, dtype):
    for count in [5, 64, 1003]:
        check(lambda xp, x: x[::-1] + x, values(count, dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_all_pairs_keep_the_order_of_a_row(each_target, dtype):
    rng = np.random.default_rng(3)
    for length in [2, 3, 5, 9, 16, 17, 33, 100, 256]:
        for count in [7, 16, 83]:
            a, b = (jf.asarray(rng.standard_normal((n, length), dtype)) for n in (37, count))
            fused = np.asarray(jf.sum(a[:, None] * b, axis=-1))
            rows = np.zeros((37, count, 256), dtype)
            rows[..., :length] = np.asarray(a)[:, None] * np.asarray(b)
            assert_same(fused, jf.sum(jf.asarray(rows), axis=-1), (length, count))


def test_float64_square_roots_that_are_nearly_ties(each_target):
    rng = np.random.default_rng(4)
    roots = [int(k) for k in rng.integers(2**52, 2**53, 20000)]
    near_ties = np.array([float((2 * k + 1) ** 2) for k in roots])
    near_powers = np.concatenate([p + p * np.arange(-999, 999) * 2.0**-53 for p in (1, 2, 4)])
    any_bits = np.sort(rng.integers(0, 2**64, 100000, "uint64")).view("float64")
    with np.errstate(invalid="ignore"):
        for x in (near_ties, near_powers, any_bits, np.arange(100000.0) ** 2):
            check(lambda xp, x: xp.sqrt(x), x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rows_are_divided_by_one_number_exactly(each_target, dtype):
    rng = np.random.default_rng(5)
    bits = np.dtype(dtype).itemsize * 8
    a = np.sort(rng.integers(0, 2**bits, 4096, f"uint{bits}")).view(dtype)
    near_two = 2 - np.arange(1, 257, dtype=dtype) * np.finfo(dtype).eps
    a = np.concatenate([a, near_two, near_two / 2 + 1, np.repeat(special_values(dtype), 16)])
    b = np.concatenate([a[:4096:16], near_two, rng.uniform(-9, 9, 200).astype(dtype), a[4608::16]])
    with np.errstate(all="ignore"):
        check(lambda xp, a, b: a / b[:, None], a, b)
        check(lambda xp, a: a / 3, a)


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
def test_integers_are_divided_exactly(each_target, dtype):
    rng = np.random.default_rng(6)
    limits = np.iinfo(dtype)
    numbers = rng.integers(limits.min, limits.max, (2, 64, 200), dtype, endpoint=True)
    shifts = (np.arange(64) % limits.bits).astype(dtype)
    a, b = numbers[0] >> shifts[:, None], numbers[1] >> rng.choice(shifts, (64, 200))
    with np.errstate(all="ignore"):
        for near in (a, a // b * b, a // b * b - 1):
            check(lambda xp, a, b: (a // b, a % b, xp.fmod(a, b)), near, b)
