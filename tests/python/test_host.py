"""Signals, the log, and hosts that withhold something."""

import shutil
import textwrap

import pytest

import jitfuse as jf
from support import jitcache, python_command, run, run_python

pytestmark = pytest.mark.cpu

# Work that would take days, and a signal that comes once the main thread is inside it.
SIGNALS = """
    import signal, threading, time

    def endless(scale=1.0):
        return jf.sum(jf.sin(jf.arange(2**50, dtype=jf.float64) * scale))

    def send_soon(number):
        def send():
            start = time.process_time()
            while time.process_time() < start + 0.1:
                time.sleep(0.01)
            os.kill(os.getpid(), number)

        threading.Thread(target=send).start()

    def works():
        return int(jf.sum(jf.arange(2_000_000) + 1)) == 2_000_001_000_000

    signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def test_ctrl_c_stops_a_kernel():
    program = """
        def unasked():
            x = endless()
            while True:
                x = x + 1

        jitted = jf.jit(endless)
        wide = jf.broadcast_to(jf.asarray([[1.0]] * 64), (64, 2**36))
        ways = [lambda: float(endless()), lambda: jitted(2.0), lambda: jitted(3.0), unasked]
        usable = []
        for way in [*ways, lambda: jf.eval(wide @ wide.T)]:
            try:
                send_soon(signal.SIGINT)
                way()
            except KeyboardInterrupt as error:
                usable.append(error.__context__ is None and works())
        report(usable)
    """
    assert run_python(SIGNALS, program) == [True] * 5


def test_any_handler_runs_during_a_kernel_and_only_an_exception_stops_it():
    program = """
        calls = []

        def handler(number, frame):
            calls.append(works())
            if len(calls) == 2:
                raise TimeoutError("enough")
            send_soon(number)

        signal.signal(signal.SIGUSR1, handler)
        try:
            send_soon(signal.SIGUSR1)
            jf.eval(endless())
        except TimeoutError as error:
            report([calls, str(error)])
    """
    assert run_python(SIGNALS, program) == [[True, True], "enough"]


def test_warnings_go_to_logging(cache):
    cache.mkdir()
    cache.chmod(0o777)
    work = "int(jf.asarray(1) + 1); int(jf.asarray(1) * 3); jf.wait_compiles()"
    to_output = "import logging; logging.basicConfig(stream=sys.stdout)"
    done = run(*python_command(to_output, work), JITFUSE_CACHE=cache)
    (line,) = done.stdout.splitlines()
    assert line.startswith("WARNING:jitfuse:")
    assert "other users can write it" in line
    assert (done.stderr, list(cache.iterdir())) == ("", [])
    assert run(*python_command(work), JITFUSE_CACHE=cache).stderr == line.split(":", 2)[2] + "\n"


def preloaded(directory, source):
    """Variables for a process in which these C functions stand in for libc's."""
    (directory / "stand_in.c").write_text(textwrap.dedent(source))
    run("cc", "-shared", "-fPIC", "-o", "stand_in.so", "stand_in.c", cwd=directory)
    return {"LD_PRELOAD": directory / "stand_in.so"}


COMPILES = "assert int(jf.sum(jf.arange(9) * 2)) == 72; report(jf.stats()['compiles'])"


def test_a_file_system_without_locks(cache, tmp_path):
    source = """
        #include <errno.h>
        #include <linux/fcntl.h>
        #include <sys/syscall.h>
        long syscall(long number, ...);
        int fcntl64(int file, int command, void *argument) {
            if (command != F_SETLK && command != F_GETLK)
                return syscall(SYS_fcntl, file, command, argument);
            errno = ENOLCK;
            return -1;
        }
    """
    without = preloaded(tmp_path, source)
    for compiles in (1, 0):
        done = run(*python_command(COMPILES), JITFUSE_CACHE=cache, JITFUSE_TIER="tcc", **without)
        assert int(done.stdout) == compiles
        assert done.stderr.count("no working locks") == done.stderr.count("\n") == 1
        assert run_python(COMPILES, JITFUSE_CACHE=cache, JITFUSE_TIER="tcc") == compiles


def test_no_executable_memory(tmp_path):
    source = """
        #include <errno.h>
        #include <sys/mman.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int mprotect(void *start, size_t size, int protection) {
            if (!(protection & PROT_EXEC))
                return syscall(SYS_mprotect, start, size, protection);
            errno = EACCES;
            return -1;
        }
    """
    done = run(*python_command(COMPILES), status=1, **preloaded(tmp_path, source))
    assert "RuntimeError" in done.stderr
    assert "refuses to make memory executable" in done.stderr


def test_another_builds_kernels_are_a_miss(cache, tmp_path):
    variables = {"JITFUSE_CACHE": cache, "JITFUSE_TIER": "tcc"}
    assert run_python(COMPILES, **variables) == 1
    (row,) = jitcache(cache, "list")
    library = shutil.copytree(jf.__path__[0], tmp_path / "other/jitfuse") / "libjitfuse.so"
    code, digest = library.read_bytes(), row["build"].encode()
    assert digest in code
    library.write_bytes(code.replace(digest, digest[::-1]))
    assert run_python(COMPILES, PYTHONPATH=tmp_path / "other", **variables) == 1
    assert run_python(COMPILES, **variables) == 0


def test_no_file_is_mapped_to_be_executed():
    """So a temporary directory and a cache that are mounted noexec are no obstacle."""
    program = """
        def executable_files():
            with open("/proc/self/maps") as maps:
                return {line.split()[5] for line in maps if "xp " in line and "/" in line}

        before = executable_files()
        assert int(jf.sum(jf.arange(9) * 2)) == 72
        report([jf.stats()["native_compiles"], sorted(executable_files() - before)])
    """
    assert run_python(program, JITFUSE_TIER="native") == [1, []]


def test_jit_keeps_only_its_latest_plans():
    traced = []

    @jf.jit
    def doubled(x):
        traced.append(x.size)
        return x + x

    def bytes_after(sizes):
        for size in sizes:
            doubled(jf.zeros(size))
        return jf.stats()["bytes_live"]

    assert bytes_after(range(1, 301)) >= bytes_after(range(301, 601))
    bytes_after([599, 345, 344])
    assert traced == [*range(1, 601), 344]
