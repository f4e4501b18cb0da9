"""Jobs of several ranks, under both MPIs. cluster_ranks.py has what the ranks check."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jitfuse as jf
from jitfuse import cluster
from support import PATIENCE, environment, python_command, run, run_python
from test_convnet import folder  # noqa: F401

pytestmark = pytest.mark.cpu

# Options that let the ranks run anywhere: as root, on few cores, and with no network.
LAUNCHERS = {
    "openmpi": "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 "
    "--mca btl self,vader --mca oob_tcp_if_include lo --mca odls_base_sigkill_timeout 0",
    "mpich": "mpirun.mpich -hosts 127.0.0.1 -genv UCX_TLS self,sm",
}
HERE = Path(__file__).resolve().parent
CHECKS = (
    "dtypes shapes results_are_arrays_of_their_own buckets gradients laziness jit threads forks"
)
PRELUDE = (
    "import time; from jitfuse.cluster import *; me = rank(); x = jf.ones(4, dtype=jf.float32)"
)


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.fixture(params=LAUNCHERS)
def mpi(request):
    return request.param


def launch(mpi, ranks, *command, **variables):
    launcher = [*LAUNCHERS[mpi].split(), "-n", ranks] if mpi else []
    return subprocess.run(
        [*map(str, [*launcher, *command])],
        env=environment(JITFUSE_TIER="tcc", OPENBLAS_NUM_THREADS=1, **variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


def succeeds(*arguments, **variables):
    done = launch(*arguments, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check(mpi, ranks, checks, **variables):
    command = sys.executable, HERE / "cluster_ranks.py", *checks.split()
    assert succeeds(mpi, ranks, *command, **variables).endswith(f"{ranks} passed\n")


def failure(mpi, program, ranks=2):
    """All that a job printed, which must have ended with an error."""
    done = launch(mpi, ranks, *python_command(PRELUDE, program))
    assert done.returncode != 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("mpi", "ranks"),
    [(None, 1), ("openmpi", 3), ("mpich", 2), full("openmpi", 4), full("mpich", 5)],
)
def test_results(mpi, ranks):
    check(mpi, ranks, CHECKS)


def test_arrays_on_a_device(device):
    check("mpich", 2, "devices", CLUSTER_DEVICE=device)


@pytest.mark.full
def test_more_bytes_than_an_int_counts(mpi):
    check(mpi, 2, "huge")


def test_the_manual():
    text = (HERE.parents[1] / "docs" / "cluster.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    assert any("assert" in block for block in blocks)
    succeeds("openmpi", 2, *python_command(*blocks))


DISAGREEMENTS = {
    "shape": (
        "all_reduce(x.reshape(2, 2) if me == 2 else x)",
        "rank 0 is at all_reduce (sum) of float32 (4,), but rank 2 at all_reduce (sum) of "
        "float32 (2, 2)",
    ),
    "dtype": (
        "all_gather(x.astype(jf.int32) if me else x)",
        "of float32 (4,), but rank 1 at all_gather (along axis 0) of int32 (4,)",
    ),
    "op": (
        "broadcast(jf.ones(5000), 1) if me else all_reduce(x, 'max')",
        "(max) of float32 (4,), but rank 1 at broadcast (from rank 1) of float64 (5000,)",
    ),
    "root": ("broadcast(x, me)", "(from rank 0) of float32 (4,), but rank 1 at broadcast (from"),
    "list": (
        "all_reduce([x, x[me:], x])[0]",
        "float32 (4,) as array 1 of 3, but rank 1 at all_reduce (sum) of float32 (3,) as array 1",
    ),
    "gradients": (
        "jf.grad(lambda x: jf.sum(jf.add(*[broadcast(x), broadcast(x)][:: -1 if me else 1])))(x)",
        "exchanges later) of broadcast (from rank 0) of float32 (4,), but rank 1 at the gradient",
    ),
}


@pytest.mark.parametrize(
    ("mpi", "case"),
    [
        (mpi, case) if number % 2 == parity else full(mpi, case)
        for parity, mpi in enumerate(LAUNCHERS)
        for number, case in enumerate(DISAGREEMENTS)
    ],
)
def test_ranks_that_disagree_all_get_an_error(mpi, case, tmp_path):
    call, message = DISAGREEMENTS[case]
    ranks = 3 if case == "shape" else 2
    program = f"""
        errors = []
        for attempt in (lambda: {call}), (lambda: all_reduce(x)):
            try:
                jf.eval(attempt())
            except RuntimeError as error:
                errors.append(str(error))
        with open("{tmp_path}/draft" + str(me), "w") as file:
            json.dump(errors, file)
        os.rename(file.name, "{tmp_path}/errors" + str(me))
        while sum("errors" in name for name in os.listdir("{tmp_path}")) < {ranks}:
            time.sleep(0.01)
        """
    output = failure(mpi, program, ranks)
    for rank in range(ranks):
        assert (tmp_path / f"errors{rank}").read_text().count(message) == 2, output


@pytest.mark.parametrize(
    ("death", "message"),
    [
        ("os.kill(os.getpid(), 9)", ""),
        ("all_reduce(x); sys.exit(3)", ""),
        ("all_reduce(x); 1 / 0", "ZeroDivisionError"),
        ("sys.exit()", "(sum) of float32 (4,), but rank 1 at the end of its program"),
        full("all_reduce(x[jf.asarray([0, 1, 2, 3]) * 9]); sys.exit()", "cannot finish"),
    ],
)
def test_a_rank_that_dies_ends_the_job(mpi, death, message):
    program = f"""
        jf.eval(all_reduce(x))
        if me == 1:
            {death}
        try:
            print("survived", all_reduce(x).tolist())
        finally:
            time.sleep({2 * PATIENCE})
        """
    output = failure(mpi, program)
    assert message in output
    assert "survived [" not in output


def test_a_run_that_fails_on_one_rank_is_not_paired_with_anothers_next():
    program = """
        step = jf.jit(lambda at: x[at + all_reduce(at * 0)])
        try:
            step(jf.asarray([9 * me]))
        except IndexError:
            pass
        step(jf.asarray([0]))
        """
    assert "has repeated or missed a collective" in failure("mpich", program)


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"])
def test_a_launcher_without_a_library_is_an_error(variable, tmp_path):
    for name in "libmpi.so.40", "libmpi.so.12", "libmpich.so.12":
        (tmp_path / name).write_bytes(b"not a library")
    program = """
        from jitfuse import cluster
        errors = []
        for call in cluster.rank, cluster.rank_count, lambda: cluster.all_reduce(1):
            try:
                call()
            except RuntimeError as error:
                errors.append(str(error))
        report(errors)
        """
    errors = run_python(program, LD_LIBRARY_PATH=tmp_path, **{variable: 2})
    assert len(errors) == 3
    assert all(f"{variable} is set" in error and "libmpi" in error for error in errors)


def test_another_mpis_library_is_an_error():
    command = "env", "LD_PRELOAD=libmpich.so.12", "UCX_TLS=self,sm", *python_command(PRELUDE)
    done = launch("openmpi", 2, *command)
    assert done.returncode != 0
    assert "started 2 ranks, but MPI sees 1" in done.stderr


def test_arguments_are_checked():
    x = jf.ones(2)
    with pytest.raises(TypeError, match="must be a str"):
        cluster.all_reduce(x, sum)
    with pytest.raises(ValueError, match="reduce_scatter: the reduction must be"):
        cluster.reduce_scatter(x, "sum\0")
    with pytest.raises(ValueError, match="out of range"):
        cluster.broadcast(x, 2**32)
    with pytest.raises(jf.AxisError):
        cluster.all_gather(x, 2**32)


def test_ranks_follow_one_process(folder, tmp_path):  # noqa: F811
    def training(mpi, ranks):
        files = "--losses", tmp_path / "losses", "--save", tmp_path / "weights"
        output = succeeds(mpi, ranks, "convnet", "--steps", 12, "--batch", 16, *files, folder)
        (accuracy,) = re.findall(r"accuracy: +([\d.]+)%", output)
        return np.loadtxt(files[1]), float(accuracy), files[3].read_bytes()

    wanted, accuracy, _ = training(None, 1)
    assert len(wanted) == 12
    assert wanted[-1] < wanted[0]
    for ranks in 2, 4:
        first, second = (training(mpi, ranks) for mpi in LAUNCHERS)
        assert np.allclose(first[0], wanted, rtol=1e-5, atol=0)
        assert first[1] == pytest.approx(accuracy, abs=0.4)
        assert first[2] == second[2]

    assert "cannot share a batch" in launch("mpich", 3, "convnet", folder).stderr
    assert "absent" in run("convnet", "--losses", tmp_path / "absent/x", folder, status=1).stderr
