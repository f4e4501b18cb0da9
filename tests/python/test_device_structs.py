"""Arrays of structs on a device: each form, by tests/device/fused/test_structs.c, and the trial."""

import pytest

from cuda_support import BUILD, local_bytes, stored_kernels, with_stand_in
from support import database, run, run_python

PROGRAM = BUILD / "tests/device/fused/test_structs"


@pytest.mark.parametrize("target", ["sm_90", pytest.param("sm_75", marks=pytest.mark.full)])
def test_real_shuffles_are_right_for_every_count_and_tail_and_need_no_local_memory(cache, target):
    done = run(PROGRAM, "cuda", 1, 1, **with_stand_in(JITFUSE_CACHE=cache))
    assert done.stderr == ""
    sources = [text for key, text in stored_kernels(cache).items() if " fields=" in key]
    assert sum("ring[" in source for source in sources) >= 16
    assert {local_bytes(source, target) for source in sources} == {0}


@pytest.mark.parametrize("steps", [(7, 30), pytest.param((1, 5), marks=pytest.mark.full)], ids=str)
def test_no_race_and_no_stray_access(steps):
    assert run("oclgrind", "--data-races", PROGRAM, "opencl", *steps).stderr == ""


@pytest.mark.full
def test_every_count_and_tail(device):
    assert run(PROGRAM, device, 1, 1).stderr == ""


TRIAL = """
    import numpy as np
    host = np.random.default_rng(0).standard_normal((2**18 + 1, 3), "f4")
    p, want = jf.asarray(host), host[:, 0] * host[:, 1] + host[:, 2]
    for _ in range(26):
        assert (np.asarray((p[:, 0] * p[:, 1] + p[:, 2]).to_device("cpu")) == want).all()
    jf.wait_compiles()
    report(jf.stats()["compiles"] + jf.stats()["disk_hits"])
"""


def test_a_trial_times_each_form_once_and_changes_no_bit(device, cache):
    settings = {"JITFUSE_DEVICE": device, "JITFUSE_CACHE": cache}
    assert run_python(TRIAL, JITFUSE_TUNING="off", **settings) == 1
    assert run_python(TRIAL, **settings) == 3
    with database(cache) as connection:
        query = "SELECT count(*) FROM kernels WHERE tuning LIKE 'structs: %'"
        assert connection.execute(query).fetchall() == [(1,)]
    assert run_python(TRIAL, **settings) == 1
