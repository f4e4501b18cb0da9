"""jitfuse as a guest: fork, exit, threads and the host's settings."""

import os
import platform
import signal
import time
from pathlib import Path

import pytest

from support import PATIENCE, jitcache, python_command, run, run_python

pytestmark = pytest.mark.cpu

WORK = """
    def work(step=1):
        size = 2_000_000
        assert int(jf.sum(jf.arange(size) * step + 1)) == step * size * (size - 1) // 2 + size
"""

FORK = """
    import warnings
    warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, about fork and threads

    def in_a_child(function):
        child = os.fork()
        if child == 0:
            status = 1
            try:
                function()
                jf.wait_compiles()
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0

    def old_and_new_kernels():
        work(3)
        assert int(jf.max(jf.arange(2_000_000) % 1234)) == 1233
"""

START_A_COMPILE = """
    while not os.path.exists(os.environ["STARTED"]):
        work()
"""


@pytest.fixture
def stalled(tmp_path):
    """Variables for a compiler that writes its process id to STARTED and never finishes."""
    compiler, started = tmp_path / "stalled-cc", tmp_path / "started"
    compiler.write_text(
        f"#!/bin/sh\necho $$ > {started}.$$\nmv {started}.$$ {started}\nexec sleep {2 * PATIENCE}\n"
    )
    compiler.chmod(0o755)
    return {"JITFUSE_CC": compiler, "STARTED": started}


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def assert_compiler_ends(stalled):
    process_id, deadline = int(stalled["STARTED"].read_text()), time.monotonic() + PATIENCE
    while is_running(process_id):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_fork_after_the_pool_has_started():
    program = """
        work()
        pending = jf.arange(2_000_000) + 1
        in_a_child(old_and_new_kernels)
        in_a_child(lambda: in_a_child(old_and_new_kernels))
        in_a_child(lambda: jf.eval(pending))
        report(int(jf.max(pending)))
    """
    assert run_python(WORK, FORK, program, JITFUSE_THREADS=4, JITFUSE_TIER="tcc") == 2_000_000


def test_fork_during_a_background_compile(stalled):
    program = """
        def child():
            jf.set_option("cc", "auto")
            old_and_new_kernels()

        in_a_child(child)
        work()
        report(True)
    """
    assert run_python(WORK, FORK, START_A_COMPILE, program, **stalled)
    assert_compiler_ends(stalled)


def test_fork_while_another_thread_computes_and_writes_the_cache(cache):
    program = """
        import itertools, threading

        def new_kernels():
            for functions in itertools.product([jf.abs, jf.negative, jf.sign, jf.square], repeat=8):
                x = jf.arange(300_000)
                for function in functions:
                    x = function(x)
                jf.eval(x)
                if finished:
                    break

        finished = False
        thread = threading.Thread(target=new_kernels)
        thread.start()
        try:
            for _ in range(20):
                in_a_child(old_and_new_kernels)
        finally:
            finished = True
        thread.join()
        jf.wait_compiles()
        report(True)
    """
    assert run_python(WORK, FORK, program, JITFUSE_CACHE=cache, JITFUSE_TIER="tcc")
    assert jitcache(cache, "verify")["ok"]


def test_exit_during_a_background_compile(stalled, cache, tmp_path):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    done = run(
        *python_command(WORK, START_A_COMPILE), JITFUSE_CACHE=cache, TMPDIR=temporary, **stalled
    )
    assert done.stdout + done.stderr == ""
    assert_compiler_ends(stalled)
    assert list(temporary.iterdir()) == []
    assert [path.name for path in cache.iterdir()] == ["kernels.sqlite"]


def test_the_run_after_a_kill_during_a_compile(stalled, cache):
    run(
        *python_command(WORK, START_A_COMPILE, "os.kill(os.getpid(), 9)"),
        status=-9,
        JITFUSE_CACHE=cache,
        **stalled,
    )
    # A killed host cannot stop its compiler. A real one ends by itself, and this one does not.
    os.kill(int(stalled["STARTED"].read_text()), signal.SIGKILL)
    assert run_python(WORK, "work(); jf.wait_compiles(); report(True)", JITFUSE_CACHE=cache)
    assert jitcache(cache, "verify")["ok"]


def test_exit_with_live_arrays_loans_and_a_busy_daemon_thread():
    program = """
        import threading, numpy as np

        def compute(started):
            while True:
                jf.eval(jf.sin(jf.asarray(np.ones(1_000_000), copy=False)))
                started.set()

        borrowed = jf.asarray(np.ones(10), copy=False)
        cycle = [borrowed + 1, np.asarray(borrowed * 2)]
        cycle.append(cycle)
        sys.last_to_go = borrowed[1:]
        started = threading.Event()
        threading.Thread(target=compute, args=[started], daemon=True).start()
        report(started.wait())
    """
    for _ in range(3):
        assert run_python(program)


@pytest.mark.parametrize("tier_name", ["auto", "native"])
def test_eight_threads_from_a_cold_cache(cache, tier_name):
    program = """
        import threading, numpy as np
        from concurrent.futures import ThreadPoolExecutor

        base = np.arange(300_000)
        shared, barrier = jf.arange(300_000) * 3, threading.Barrier(8)

        def work(index):
            formula = [lambda x: x + index, lambda x: x ^ index][index % 2]
            barrier.wait()
            return all(
                int(jf.sum(formula(shared) - jf.asarray(base + step, copy=False)))
                == np.sum(formula(base * 3) - (base + step))
                for step in range(30)
            )

        with ThreadPoolExecutor(8) as pool:
            report(list(pool.map(work, range(8))))
    """
    assert run_python(program, JITFUSE_CACHE=cache, JITFUSE_TIER=tier_name) == [True] * 8


# Inexact, so that a rounding mode or a misread literal would show.
SAMPLE = """
    def sample():
        x = jf.arange(500_000, dtype=jf.float32)
        y = jf.sum(jf.exp(x / -77777.5) * 1.5 + jf.tanh(x * 1e-5))
        return [int(jf.astype(y, jf.float64) * 2**20), jf.get_option("cache_limit")]
"""


@pytest.fixture(scope="module")
def sample():
    return run_python(SAMPLE, "report(sample())", JITFUSE_TIER="tcc", JITFUSE_CACHE_LIMIT="1.5M")


@pytest.mark.parametrize("tier_name", ["tcc", "native"])
class TestHostSettings:
    def run(self, program, tier_name, **variables):
        return run_python(
            SAMPLE, program, JITFUSE_TIER=tier_name, JITFUSE_CACHE_LIMIT="1.5M", **variables
        )

    def test_a_locale_with_a_decimal_comma(self, tier_name, sample, tmp_path):
        run("localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "comma")
        program = """
            import locale
            locale.setlocale(locale.LC_NUMERIC, "comma")
            report([sample(), locale.localeconv()["decimal_point"]])
        """
        assert self.run(program, tier_name, LOCPATH=tmp_path) == [sample, ","]

    def test_the_rounding_mode(self, tier_name, sample):
        upward = {"x86_64": 0x800, "aarch64": 0x400000}[platform.machine()]
        program = f"""
            import ctypes
            libm = ctypes.CDLL("libm.so.6")
            assert libm.fesetround({upward}) == 0
            report([sample(), libm.fegetround()])
        """
        assert self.run(program, tier_name) == [sample, upward]

    def test_signal_handlers_and_masks(self, tier_name, sample):
        program = """
            import signal

            def signals():
                fields = ("SigBlk", "SigIgn", "SigCgt")
                with open("/proc/self/status") as status:
                    masks = [line.split()[1] for line in status if line.startswith(fields)]
                return [int(mask, 16) & (2**31 - 1) for mask in masks]  # The rest are libc's.

            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
            before = signals()
            report([sample(), signals() == before])
        """
        assert self.run(program, tier_name) == [sample, True]
