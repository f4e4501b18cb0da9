"""A device's fused kernels: each template and dtype, random programs, and what explain shows."""

import sys

import numpy as np
import pytest

import jitfuse as jf
import test_pitfalls
from cuda_support import ROOT
from device_formulas import CASES, Case, along, layer_norm, normalised, plus
from graphs import Program
from sampling import sampled
from support import NUMPY_DTYPES, assert_same, counting, random_values, run
from test_pitfalls import constant, tiled  # noqa: F401


@pytest.mark.parametrize("name", CASES)
def test_each_template(device, name):
    CASES[name].check(device)


EVERY_DTYPE = [
    Case(lambda xp, a, b: xp.where(a == b, a, b), [(33_003,)] * 2, ()),
    Case(lambda xp, a, b: xp.where(a == b.T, a, b.T), [(190, 180), (180, 190)], ()),
    Case(along("sum", 1), [(37, 1000)], ()),
    Case(lambda xp, a: xp.argmax(xp.real(a), axis=0), [(900, 44)], ()),
]
FORMS = [(dtype, k) for dtype in NUMPY_DTYPES for k in range(len(EVERY_DTYPE))]


@pytest.mark.parametrize("form", sampled(FORMS, FORMS[::5]), ids=str)
def test_each_dtype(device, form):
    EVERY_DTYPE[form[1]].check(device, form[0])


def test_bfloat16(device):
    host = random_values(np.random.default_rng(0), (40, 1000), "float32")
    got, want = (jf.asarray(host, device=where).astype(jf.bfloat16) for where in (device, "cpu"))
    jf.eval(got)
    assert_same(jf.sum(got * got, axis=1).astype("f4"), jf.sum(want * want, axis=1).astype("f4"))


def test_any_byte_but_zero_is_true(device):
    flags = np.arange(33_000, dtype=np.uint8)
    assert_same(jf.sum(jf.asarray(flags.view(bool))), np.count_nonzero(flags))


@pytest.mark.parametrize("combiner", sampled(["add", "minimum", "multiply"], ["add"]))
def test_a_target_takes_its_values_in_order_however_many(device, combiner):
    host = 1 + random_values(np.random.default_rng(0), (9000,), "float64") / 1000
    for each in (255, 256, 257, 511, 512, 1024, 1300, 9000):
        index = [f"(i0 * 7 % 9000 + 1) / {each}"]
        got, want = (
            jf.reindex_reduce(jf.asarray(host, device=where), combiner, (30,), index)
            for where in (device, "cpu")
        )
        assert_same(got, want, each)


EXTENTS = [1, 2, 3, 4, 7, 8, 12, 16, 17, 32, 64, 100, 255, 256, 257, 1000, 4096, 4100, 70_000]


@pytest.mark.parametrize("seed", sampled(range(400), range(6)))
def test_a_sum_has_the_bits_of_the_cpu_in_any_layout(device, seed):
    rng = np.random.default_rng(seed)
    shape = ()
    while not 20_000 < np.prod(shape, dtype=float) < 600_000:
        shape = tuple(rng.choice(EXTENTS, rng.integers(1, 5)).tolist())
    host = random_values(rng, shape, "float32")
    order = rng.permutation(len(shape)).tolist()
    axes = tuple(order[: rng.integers(1, len(shape) + 1)])
    order = rng.permutation(order).tolist() if seed % 2 else sorted(order)
    got, want = (jf.permute_dims(jf.asarray(host, device=d), order) for d in (device, "cpu"))
    if seed % 3 == 0:
        got, want = (x - jf.sum(x, axis=axes, keepdims=True) for x in (got, want))
    assert_same(jf.sum(got, axis=axes), jf.sum(want, axis=axes), f"{shape} {order} {axes}")


@pytest.mark.parametrize("seed", sampled(range(300), [2, 3, 4]))
def test_random_programs(device, seed):
    program = Program(seed)
    # Borrowed memory would stay on the CPU.
    program.replay()


@pytest.fixture(params=sampled([1, 17, 2**20 + 3], [17]))
def length(request):
    return request.param


@pytest.fixture
def tier(device):
    """Takes the place of the CPU's tiers in the tests of pitfalls."""


class TestNumbers(test_pitfalls.TestNumbers):
    @pytest.mark.full
    def test_long_sums(self):
        super().test_long_sums()

    @pytest.mark.full
    def test_the_thread_count_changes_no_bit(self):
        super().test_the_thread_count_changes_no_bit()


def test_shapes_and_mutation(device):
    test_pitfalls.test_size_overflow()
    test_pitfalls.test_empty_axes()
    test_pitfalls.test_a_later_write(device, slice(1))
    test_pitfalls.test_a_later_foreign_write()
    test_pitfalls.test_no_write_is_lost()
    for size in (5, 2**16 + 3):
        test_pitfalls.test_a_store_over_its_own_input(device, size, True, np.s_[1:], np.s_[:-1])


@pytest.mark.full
def test_past_two_billion_elements(device):
    assert int(jf.sum(jf.ones((1000, 1), bool) & jf.ones((1, 2147484), bool))) == 2147484000


def test_no_race_and_no_stray_access():
    names = ["small map", "vectors", "tiles", "small sum", "narrow columns", "row kernel", "runs"]
    check_under_oclgrind(names)


@pytest.mark.full
def test_no_template_has_a_race_or_a_stray_access():
    check_under_oclgrind(list(CASES))


def check_under_oclgrind(names):
    program = f"from device_formulas import CASES\nfor n in {names}: CASES[n].check('opencl')"
    checks = ["oclgrind", "--data-races", "--uniform-writes"]
    done = run(*checks, sys.executable, "-c", program, cwd=ROOT / "tests/python")
    assert done.stderr == ""


# ---- Plans, which need no card ----


def keys_for(formula, *shapes, device="cuda"):
    operands = [jf.asarray(np.empty(shape, "f4"), copy=False, device="cpu") for shape in shapes]
    return [kernel.key for kernel in jf.explain(formula(jf, *operands), device=device).kernels]


def test_small_arrays_share_one_kernel():
    shapes = [((), ()), ((1,), (9,)), ((3, 1, 5), (4, 1)), ((100, 300), (300,)), ((2, 2), (2, 2))]
    assert len({key for pair in shapes for key in keys_for(plus, *pair)}) == 1
    sums = [along("sum", axis) for axis in (None, 0, 1, (0, 2))]
    shapes = [(2, 3, 4), (2, 1000, 3), (200, 2, 17)]
    assert len({key for f in sums for shape in shapes for key in keys_for(f, shape)}) == 1


def test_large_arrays_share_a_few():
    sizes = [2**15 + 977 * k**3 for k in range(20)]
    assert len({key for n in sizes for key in keys_for(plus, n, n)}) == 1
    assert len({key for n in sizes for key in keys_for(along("sum", None), n)}) <= 3


@pytest.mark.parametrize("shape", [(3, 5), (4096, 2048), (100_000, 10), (300, 50_000)])
def test_a_row_kernel_is_one_launch(shape):
    assert len(keys_for(normalised, shape)) == len(keys_for(layer_norm, shape, shape[1])) == 1


@pytest.mark.parametrize(("name", "word"), [("cuda", "__global__"), ("opencl:3", "__kernel")])
def test_explain_shows_another_device_and_changes_nothing(name, word):
    total = jf.sum(jf.asarray(np.ones(2**20, "f4")) * 2)
    before = repr(jf.explain(total))
    with counting() as growth:
        plan = jf.explain(total, device=name)
    (step,), (first, merge) = plan.steps, plan.kernels
    assert (step.device, step.then) == (name, [merge])
    assert f"kernel {first.name} then {merge.name} on {name}" in repr(plan)
    assert all(k.key.startswith("gpu fused reduce") and word in k.source for k in plan.kernels)
    assert (growth["launches"], growth["compiles"], repr(jf.explain(total))) == (0, 0, before)


def test_explain_follows_the_arrays(device):
    x = jf.asarray([1.0, 2.0])
    jf.eval(x)
    (there,), (here,) = jf.explain(x + x).kernels, jf.explain(x + x, device="cpu").kernels
    assert (there.device, there.key[:9], here.key[:9]) == (device, "gpu fused", "stage map")


def test_a_profile_covers_the_device(device):
    x = jf.asarray(np.ones((5, 1, 7), "f4"))
    jf.eval(x)
    (kernel,) = jf.explain(x + x).kernels
    with jf.profile() as profile:
        for _ in range(3):
            jf.eval(x + x)
    (row,) = profile.rows
    assert (row.name, row.tier, row.launches, row.fused) == (kernel.name, device, 3, "add")
    assert (row.bytes_read, row.bytes_written, row.nanoseconds > 0) == (420, 420, True)
