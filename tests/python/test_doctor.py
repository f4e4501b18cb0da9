"""jitcache doctor."""

import json
import shutil

import pytest

import jitfuse as jf
from support import flip_a_byte_of_code, jitcache, run, run_python

pytestmark = pytest.mark.cpu

ONE_KERNEL = "report(int(-jf.asarray(1)))"


def doctor(status=0, **variables):
    program = shutil.which("jitcache")
    variables = {"OCL_ICD_VENDORS": "/no/drivers", **variables}  # They are slow to load.
    assert run(program, "doctor", status=status, **variables).stdout.startswith("jitfuse ")
    report = json.loads(run(program, "doctor", "--json", status=status, **variables).stdout)
    assert report["ok"] == (status == 0) == (report["problems"] == [])
    return report


def test_a_sound_machine_and_nothing_created(tmp_path):
    trace = str(tmp_path / "trace.json")
    changed = {"JITFUSE_THREADS": "77", "JITFUSE_TRACE": trace}
    report = doctor(XDG_CACHE_HOME=tmp_path, JITFUSE_CACHE=None, JITFUSE_TIER="auto", **changed)
    assert list(tmp_path.iterdir()) == []
    assert report["settings"] == changed
    assert (report["cpu"]["isa"], report["cpu"]["threads"]) == (jf.get_option("isa"), 77)
    assert (report["compiler"]["state"], report["cache"]["state"]) == ("works", "not created")
    assert {"cpu", "cuda", "opencl"} <= set(report["devices"])
    assert list(report["libraries"]) == ["libtcc", "sleef", "sqlite", "onednn", "cblas"]
    assert all(report["libraries"].values())


def test_a_device_is_described():
    report = doctor(JITFUSE_DEVICE="opencl", OCL_ICD_VENDORS=None)
    assert "iB, " in report["devices"]["opencl"]


def test_no_compiler_is_no_problem_unless_one_is_asked_for():
    assert doctor(PATH="")["compiler"] == {"path": None, "state": "missing"}
    assert "none of cc, gcc and clang" in doctor(7, PATH="", JITFUSE_TIER="native")["problems"][0]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"JITFUSE_THREADS": 'ma"ny'}, "JITFUSE_THREADS cannot be 'ma\"ny': it takes a number"),
        ({"JITFUSE_THREAD": "2"}, "JITFUSE_THREAD is not a setting"),
        ({"JITFUSE_TRACE": "/no/such/file"}, "JITFUSE_TRACE cannot be"),
        ({"JITFUSE_CC": "no-such-compiler"}, "is not a program that can be found"),
        ({"JITFUSE_DEVICE": "opencl"}, "JITFUSE_DEVICE is opencl, and there is no such device"),
        ({"JITFUSE_CC": "false"}, "cannot compile a kernel"),
        ({"JITFUSE_CACHE": None, "HOME": None, "XDG_CACHE_HOME": None}, "there is no cache"),
    ],
)
def test_each_problem_is_named(variables, words):
    (problem,) = doctor(7, **variables)["problems"]
    assert words in problem


def test_the_states_of_a_cache(cache):
    def state(status):
        return doctor(status, JITFUSE_CACHE=cache)["cache"]["state"]

    assert doctor()["cache"] == {"state": "off"}
    cache.mkdir()
    cache.chmod(0o777)
    assert state(7) == "refused"
    cache.chmod(0o700)
    run_python(ONE_KERNEL, JITFUSE_CACHE=cache)
    assert jitcache(cache, "doctor")["cache"]["rows"] == 1
    assert state(0) == "ok"
    flip_a_byte_of_code(cache)
    assert state(7) == "damaged"
    (cache / "kernels.sqlite").write_bytes(b"garbage" * 1000)
    assert state(7) == "damaged"
    assert (cache / "kernels.sqlite").read_bytes() == b"garbage" * 1000
