"""OpenCL where something is missing, and across processes."""

import json

import pytest

from support import jitcache, run, run_python

pytestmark = pytest.mark.cpu

# The same installed library, for a device with no double precision and room for 1 MiB.
POOR_DEVICE = """
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static size_t held;

cl_int clGetDeviceInfo(cl_device_id id, cl_uint what, size_t size, void *to, size_t *got) {
    cl_int code = REAL(clGetDeviceInfo)(id, what, size, to, got);
    if (what == CL_DEVICE_DOUBLE_FP_CONFIG)
        *(cl_ulong *)to = 0;
    return code;
}

cl_mem clCreateBuffer(cl_context context, cl_ulong flags, size_t size, void *from, cl_int *code) {
    if (flags == CL_MEM_READ_WRITE && held + size > 1 << 20)
        return *code = CL_MEM_OBJECT_ALLOCATION_FAILURE, NULL;
    held += flags == CL_MEM_READ_WRITE ? size : 0;
    return REAL(clCreateBuffer)(context, flags, size, from, code);
}

cl_int clReleaseMemObject(cl_mem buffer) {
    size_t size;
    clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, NULL);
    held -= size;
    return REAL(clReleaseMemObject)(buffer);
}
"""

ATTEMPT = """
    import numpy as np
    def attempt(size, dtype="uint8"):
        try:
            x = jf.asarray(np.ones(size, dtype), device="opencl")
            jf.eval(x)
            return x.device
        except Exception as error:
            assert int(jf.sum(jf.arange(5))) == 10
            return f"{type(error).__name__}: {error}"
"""


def test_a_library_that_does_not_load(tmp_path):
    (tmp_path / "libOpenCL.so.1").touch()
    seen = run_python(ATTEMPT, "report(attempt(3))", LD_LIBRARY_PATH=tmp_path)
    assert seen.startswith("RuntimeError: opencl: cannot load libOpenCL.so.1: ")


def test_no_driver(tmp_path):
    seen = run_python(ATTEMPT, "report([attempt(3), attempt(3)])", OCL_ICD_VENDORS=tmp_path)
    assert seen[0] == seen[1]
    assert seen[0].startswith("RuntimeError: opencl: no OpenCL driver is installed")


def test_no_device():
    seen = run_python(
        ATTEMPT, "report(attempt(3))", OCL_ICD_VENDORS="pocl.icd", POCL_DEVICES="none"
    )
    assert seen == "RuntimeError: opencl: no installed OpenCL driver has a device"


@pytest.fixture
def poor_device(tmp_path):
    (tmp_path / "poor.c").write_text(POOR_DEVICE)
    run("cc", "-shared", "-fPIC", "poor.c", "-o", "poor.so", "-l:libOpenCL.so.1", cwd=tmp_path)
    return tmp_path / "poor.so"


def test_float32_statistics_need_no_doubles(poor_device):
    program = """
        import numpy as np
        host = np.random.default_rng(0).standard_normal((40, 7), np.float32)
        host[:20] *= 1e-38
        def outcome(formula):
            try:
                there, here = (formula(jf.asarray(host, device=d)) for d in ("opencl", "cpu"))
                return np.asarray(there).tobytes() == np.asarray(here).tobytes()
            except RuntimeError as error:
                return str(error).split(", ")[-1]
        report([outcome(formula) for formula in (
            lambda x: jf.mean(x, axis=1),
            lambda x: jf.std(x, axis=1, correction=1),
            lambda x: jf.var(x, axis=1, correction=0.1),
            lambda x: (x.astype("f8") / 3 / 7).astype("f4"),
            lambda x: (x.astype("f8") / 3).astype("f2"),
        )])
    """
    refusal = "so it cannot compute in float64"
    assert run_python(program, LD_PRELOAD=poor_device) == [True] * 2 + [refusal] * 3


def test_a_device_that_lacks_doubles_and_fills_up(poor_device):
    program = """
        sizes = [(3, "float64"), (3, "complex128"), (600 << 10,), (900 << 10,), (2 << 20,), (3,)]
        report([attempt(*size) for size in sizes])
    """
    real, both, first, after_a_trim, too_large, last = run_python(
        ATTEMPT, program, LD_PRELOAD=poor_device
    )
    for message, dtype in [(real, "float64"), (both, "complex128")]:
        assert message.startswith("RuntimeError: opencl: ")
        assert message.endswith(f"has no double precision, so it cannot compute in {dtype}")
    assert first == after_a_trim == last == "opencl"
    assert too_large.startswith("MemoryError: opencl: cannot allocate 2097152 bytes")
    assert too_large.endswith("CL_MEM_OBJECT_ALLOCATION_FAILURE")


def test_a_second_process_loads_the_binary_and_traces_the_launch(cache, tmp_path):
    program = """
        x = jf.asarray([1, 2, 3], device="opencl")
        report([(x * x).tolist(), jf.stats()["compiles"], jf.stats()["disk_hits"]])
    """
    trace = tmp_path / "trace.json"
    assert run_python(program, JITFUSE_CACHE=cache) == [[1, 4, 9], 1, 0]
    assert run_python(program, JITFUSE_CACHE=cache, JITFUSE_TRACE=trace) == [[1, 4, 9], 0, 1]
    assert [row["tier"] for row in jitcache(cache, "list")] == ["opencl"]

    events = json.loads(trace.read_text())["traceEvents"]
    upload, kernel, download = (e for e in events if e.get("cat") == "device")
    (hit,) = (e for e in events if e["name"] == "cache hit")
    assert (upload["name"], download["name"]) == ("upload", "download")
    assert kernel["args"]["kernel"] == hit["args"]["kernel"]
    assert upload["ts"] <= kernel["ts"] <= download["ts"]
