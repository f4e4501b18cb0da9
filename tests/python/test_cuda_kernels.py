"""Kernels' CUDA text: run on the stand-in, and compiled by the real NVRTC for two architectures."""

import re
import subprocess
import sys

import numpy as np
import pytest

import jitfuse as jf
from cuda_support import (
    ARCHITECTURES,
    BUILD,
    ROOT,
    stored_kernels,
    translate,
    with_local_memory,
    with_stand_in,
)
from support import environment, run

sys.path.append(str(ROOT / "bench"))
from workloads import WORKLOADS

pytestmark = pytest.mark.cpu


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """The kernels of cuda_sample.py, which has run and agreed with the CPU."""
    cache = tmp_path_factory.mktemp("sample")
    program = ROOT / "tests/python/cuda_sample.py"
    assert run(sys.executable, program, **with_stand_in(JITFUSE_CACHE=cache)).stderr == ""
    return stored_kernels(cache)


def test_the_sample_runs_every_template(sample):
    keys = "".join(sample)
    templates = [path for path in ROOT.glob("ops/gpu/*/*.jf") if path.parent.name != "fused"]
    kernels = [path for path in templates if "gpu/kernel.jf" in path.read_text()]
    assert [path for path in kernels if f"{path.parent.name}/{path.name}" not in keys] == []
    (loops,) = re.findall(r"loop_names\[\] = (.*)", (ROOT / "src/device/fused/key.c").read_text())
    assert set(re.findall(r" loop=(\w+)", keys)) == set(re.findall(r"\w+", loops))
    assert "gpu code" in keys


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_sample_compiles(sample, architecture):
    assert with_local_memory(sample, architecture) == []


def test_keys_from_opencl_give_the_text_that_cuda_compiles(cache):
    jf.set_option("cache", cache)
    jf.set_option("device", "opencl")
    x = jf.asarray(np.arange(12.0, dtype="float32"))
    y = jf.sum(jf.tanh(x) * 5 - x * x)
    expected = {kernel.key: kernel.source for kernel in jf.explain(y, device="cuda").kernels}
    jf.eval(y)
    jf.wait_compiles()
    assert translate(stored_kernels(cache, "opencl")) == expected


class Blanks:
    """A generator whose arrays cost no time."""

    def standard_normal(self, shape, dtype):
        return np.zeros(shape, dtype)

    def uniform(self, low, high, size):
        return np.zeros(size)


@pytest.mark.parametrize("name", WORKLOADS)
def test_benchmarks_need_no_local_memory(name):
    arrays = [jf.asarray(host, copy=False) for host in WORKLOADS[name].inputs(Blanks())]
    results = WORKLOADS[name].formula(jf, *arrays)
    plan = jf.explain(*(results if isinstance(results, tuple) else [results]), device="cuda")
    kernels = {kernel.key: kernel.source for kernel in plan.kernels}
    assert kernels
    for architecture in ARCHITECTURES:
        assert with_local_memory(kernels, architecture) == [], architecture


@pytest.mark.full
def test_every_test_of_devices_passes_and_its_kernels_compile(cache):
    variables = with_stand_in(JITFUSE_CACHE=cache)
    variables["PYTHONPATH"] += f":{ROOT}/tests/cuda"
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "device_tests"]
    for command in (
        [BUILD / "tests/device/linear/test_device_sums", "cuda"],
        [*tests, "--full", "--gpu=cuda", f"--keep-kernels={cache}"],
    ):
        subprocess.run(command, env=environment(**variables), cwd=ROOT, check=True)
    kernels = stored_kernels(cache)
    assert len(kernels) > 100
    for architecture in ARCHITECTURES:
        spilling = with_local_memory(kernels, architecture)
        print(f"{architecture}: {len(spilling)} of {len(kernels)} kernels have local memory")
