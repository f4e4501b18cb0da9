"""Loops that must not grow the kernels, the memory or the stack.

Each runs in a process of its own, whose counts and peaks start from nothing.
"""

import pytest

from support import run_python

RESIDENT = """
    def resident(field="VmHWM"):
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) * 1024 for line in status if line.startswith(field))
"""


def measure(program):
    """jf.stats() after the program, with the peak of resident memory."""
    ending = "report(dict(jf.stats(), resident=resident()))"
    return run_python(RESIDENT, program, ending, JITFUSE_TIER="tcc")


@pytest.mark.parametrize("evaluate", ["jf.eval(x)", "pass"])
def test_no_kernel_per_scalar(evaluate):
    stats = measure(f"""
        import numpy as np

        want, gradient = np.ones(100), np.arange(100.0)
        x, g = jf.asarray(want), jf.asarray(gradient)
        for t in range(1000):
            x = x - (0.1 / (t + 1)) * g
            want = want - (0.1 / (t + 1)) * gradient
            {evaluate}
        assert (np.asarray(x) == want).all()
    """)
    assert stats["compiles"] <= 8


@pytest.mark.parametrize("evaluate", ["jf.eval(y)", "pass"])
def test_no_kernel_per_offset_and_no_copy_per_step(evaluate):
    stats = measure(f"""
        import numpy as np

        y = jf.asarray(np.ones((1000, 1000)))
        for k in range(1, 1000):
            y[:, k] = y[:, k - 1] * 0.5
            {evaluate}
        assert (np.asarray(y) == np.ldexp(1.0, -np.arange(1000))).all()
    """)
    assert stats["compiles"] <= 8
    assert stats["bytes_peak"] < 1.5 * 8e6


def test_no_kernel_per_shape():
    stats = measure("""
        for n in range(1, 2001):
            assert float(jf.sum(jf.ones(n) * 2 + 1)) == 3 * n
            if n == 200:
                early, live = resident("VmRSS"), jf.stats()["bytes_live"]
        assert jf.stats()["bytes_live"] == live
        assert resident("VmRSS") < early + 4e6
    """)
    assert stats["compiles"] <= 4


def test_shared_subgraphs_are_visited_once():
    stats = measure("""
        x = jf.arange(4.0)
        for _ in range(60):
            x = x * 0.5 + x * 0.5
        assert [float(item) for item in x] == [0, 1, 2, 3]
    """)
    assert stats["launches"] < 60


@pytest.mark.parametrize(
    "ending",
    ["results.append(int(jf.max(x)))", "results.append(10**6)"],
    ids=["evaluated", "dropped"],
)
def test_a_deep_graph_on_a_small_stack(ending):
    stats = measure(f"""
        import threading

        def work():
            x = jf.zeros(3, int)
            for _ in range(10**6):
                x = x + 1
            {ending}

        results = []
        threading.stack_size(256 * 1024)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        assert results == [10**6]
    """)
    assert stats["compiles"] <= 10
    assert stats["resident"] < 200e6


def test_results_that_are_never_read():
    stats = measure("""
        import numpy as np

        fresh = np.ones((256, 256), np.float32)
        t, want = jf.zeros_like(fresh), np.float32(0)
        for _ in range(10**5):
            t = 0.9 * t + jf.asarray(fresh)
            want = 0.9 * want + 1
        assert (np.asarray(t) == want).all()
    """)
    assert stats["compiles"] <= 10
    assert stats["resident"] < 500e6


def test_a_held_broadcast_is_never_stored():
    stats = measure("""
        import numpy as np

        points = np.random.default_rng(0).random(50_000, np.float32)
        p = jf.asarray(points)
        d = p[:, None] - p[None, :]
        want = 2 * points.size**2 * points.var(dtype=np.float64)
        assert abs(float(jf.sum(d * d)) - want) < 1e-5 * want
        assert float(jf.max(d)) == points.max() - points.min()
    """)
    assert stats["bytes_peak"] < 32e6


def test_too_many_arguments_split_the_kernel():
    stats = measure("""
        arrays = [jf.asarray([index, 1]) for index in range(2000)]
        assert [int(item) for item in sum(arrays)] == [1999000, 2000]
    """)
    assert 1 < stats["launches"] < 500
    assert stats["compiles"] <= 10


def test_a_loop_that_reads_each_step_stays_linear():
    stats = measure("""
        x = jf.zeros(1000)
        for step in range(1, 2001):
            x = x + 1
            assert float(jf.sum(x)) == 1000 * step
    """)
    assert stats["launches"] <= 2 * 2000
    assert stats["compiles"] <= 16


def test_freed_memory_is_reused_and_can_be_given_back():
    stats = measure("""
        for step in range(50):
            jf.eval(jf.arange(1_000_000) + step)
        assert jf.stats()["bytes_pooled"] >= 8e6
        jf.trim()
    """)
    assert stats["bytes_peak"] < 2 * 8e6
    assert stats["bytes_pooled"] == 0


def test_a_loop_over_a_grid_built_by_broadcasting_has_few_kernels():
    stats = measure("""
        x = jf.arange(600.0) / 600
        u = x[:, None] * x[None, :]
        for _ in range(100):
            u = jf.sin(u) * 0.9 + 0.1
            assert 0 < float(jf.max(u)) < 1
    """)
    assert stats["compiles"] <= 10


def test_small_pending_results_do_not_pin_their_inputs():
    stats = measure("""
        import numpy as np

        means = [jf.mean(jf.asarray(np.full(1 << 20, float(k)))) for k in range(100)]
        assert [float(mean) for mean in means] == list(range(100))
    """)
    assert stats["bytes_peak"] < 100e6


@pytest.mark.parametrize(
    "read", ["x[i]", "x[i, 0]", "x[jf.asarray([i, i])]", "jf.max(x[i])", "x[jf.arange(1000) == i]"]
)
def test_a_pending_read_of_a_row_does_not_make_a_write_copy(read):
    stats = measure(f"""
        x, total = jf.ones((1000, 1000)), 0
        for i in range(300):
            total = total + {read}
            x[i] = 0
        assert float(jf.sum(x)) == 700_000 and float(jf.max(total)) == 300
    """)
    assert stats["bytes_peak"] < 1.5 * 8e6


def test_pending_reads_of_every_version_hold_few_of_them():
    stats = measure("""
        x, sums = jf.ones((1000, 1000)), []
        for i in range(200):
            sums.append(jf.sum(x))
            x[i] = 0
        assert float(jf.sum(x)) == 800_000
        assert [float(s) for s in sums] == [1000.0 * (1000 - i) for i in range(200)]
    """)
    assert stats["bytes_peak"] < 20 * 8e6


def test_a_sum_of_many_scatters_holds_few_of_them():
    stats = measure("""
        total, ones = jf.zeros(1 << 20, dtype=jf.float32), jf.ones(100, dtype=jf.float32)
        for k in range(150):
            where = [jf.arange(100) * k]
            total = total + jf.reindex_reduce(ones, "add", [1 << 20], ["@e0(i0)"], extras=where)
        assert float(jf.sum(total)) == 15_000
    """)
    assert stats["bytes_peak"] < 160e6


STEPS = {
    "stencil": "u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[1:-1, :-2] - 2 * u[1:-1, 1:-1])",
    "edges": "u = u * 0.5 + 1; u[0] = u[1]; u[:, -1] = t",
    "rolls": "u = 0.5 * (xp.roll(u, 1, 0) + xp.roll(u, -1, 1))",
    "masks": "u += 1; u[u > 9] = 0; u[wall] = u[wall] * 0.5",
    "indexes": "u[rows] = u[rows[::-1]] * 0.5; u = u[:, ::-1] + 1",
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_time_steps_with_no_eval_keep_memory_and_kernels_flat(step):
    stats = measure(f"""
        import numpy as np

        def simulate(xp):
            start = np.random.default_rng(0).random((200, 200))
            u, wall, rows = xp.asarray(start), xp.asarray(start < 0.1), xp.asarray([3, 7, -1])
            for t in range(600):
                {step}
                if t == 300:
                    halfway = jf.stats()
            return u, halfway

        (got, early), late = simulate(jf), jf.stats()
        assert late["compiles"] == early["compiles"]
        assert late["bytes_peak"] <= 1.2 * early["bytes_peak"]
        assert (np.asarray(got) == simulate(np)[0]).all()
    """)
    assert stats["compiles"] <= 24
    assert stats["bytes_peak"] < 10 * 8 * 200**2


@pytest.mark.parametrize("write", ["x[k % 3] += 1", "x[one] += 1", "x = x[turn] + (turn == 0)"])
def test_many_writes_on_a_small_stack(write):
    stats = measure(f"""
        import threading

        def work():
            x, one, turn = jf.zeros(3, int), jf.asarray([1]), jf.asarray([1, 2, 0])
            for k in range(10**4):
                {write}
            results.append(int(jf.sum(x)))

        results = []
        threading.stack_size(256 * 1024)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        assert results == [10**4]
    """)
    assert stats["compiles"] <= 16
    assert stats["resident"] < 200e6
