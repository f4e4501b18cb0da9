"""Tuning, on real launches. Which choice wins depends on the machine, so no test asks."""

import numpy as np
import pytest

import jitfuse as jf
from support import jitcache, run, run_python

pytestmark = pytest.mark.cpu

# More than the time after which a kernel is tuned, and than the first round of a trial.
HOT_NANOSECONDS = 6 * 10**6
FIRST_ROUND = 14


def smooth(u):
    return 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


FORMULAS = {
    "stencils": ((700, 901), lambda u: smooth(smooth(u))),
    "structs": ((300_001, 3), lambda p: p[:, 0] * p[:, 1] + p[:, 2]),
    "fields": ((100_003, 6), lambda p: jf.sum(p * p, axis=1)),
    "transposed": ((801, 801), lambda x: x + x.T),
    "pairs": ((1001,), lambda x: jf.sum(jf.abs(x[:, None] - x[None, :]), axis=1)),
    "nearest": (
        (2001, 9),
        lambda p: jf.argmin(jf.sum((p[:, None] - p[:33] * 2) ** 2, axis=2), axis=1),
    ),
    "columns": ((40, 9001), lambda x: x - jf.mean(x, axis=0)),
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", FORMULAS)
def test_every_launch_of_a_trial_gives_the_same_bits(name, threads):
    shape, formula = FORMULAS[name]
    jf.set_option("threads", threads)
    x = jf.asarray(np.random.default_rng(0).standard_normal(shape, np.float32))
    want, nanoseconds, launches_when_hot = np.asarray(formula(x)).tobytes(), 0, 0
    while launches_when_hot < FIRST_ROUND:
        with jf.profile() as profile:
            same = np.asarray(formula(x)).tobytes() == want
        assert same
        nanoseconds += profile.rows[0].nanoseconds
        launches_when_hot += nanoseconds > HOT_NANOSECONDS


@pytest.mark.parametrize("tuning", ["on", "off"])
def test_a_hot_kernel_gets_a_verdict(cache, tuning):
    program = """
        x = jf.arange(1 << 19, dtype=jf.float64)
        sums, nanoseconds = set(), 0
        while nanoseconds < 10**7:
            with jf.profile() as profile:
                sums.add(float(jf.sum(jf.sin(x[:]))))
            nanoseconds += sum(row.nanoseconds for row in profile.rows)
        sums.update(float(jf.sum(jf.sin(x))) for _ in range(50))
        report([len(sums), jf.explain(jf.sum(jf.sin(x))).kernels[-1].name])
    """
    settings = {"JITFUSE_TIER": "tcc", "JITFUSE_THREADS": 1, "JITFUSE_TUNING": tuning}
    distinct, name = run_python(program, JITFUSE_CACHE=cache, **settings)
    (row,) = jitcache(cache, "show", name)
    assert distinct == 1
    assert row["tuning"].startswith("elements 2^19, lanes 2^19, threads 1: ") == (tuning == "on")
    assert row["tuning"] in run("jitcache", "show", name, JITFUSE_CACHE=cache).stdout
