"""The stand-in finds the faults that it is there to find. Each is planted, past jitfuse."""

import json
import signal
import sys

import pytest

from cuda_support import compile_cuda, with_stand_in
from support import run

pytestmark = pytest.mark.cpu

# Runs one block of 64 threads on 64 ints, and prints the status and what the host had and has.
LAUNCH = """
import json, sys
from ctypes import *
cuda = CDLL("libcuda.so.1")
def made(name, *arguments):
    handle = c_void_p()
    assert cuda[name](byref(handle), *arguments) == 0
    return handle
cuda.cuInit(0)
cuda.cuCtxPushCurrent_v2(made("cuDevicePrimaryCtxRetain", 0))
stream, data = made("cuStreamCreate", 1), made("cuMemAlloc_v2", c_size_t(256))
module = made("cuModuleLoadData", sys.argv[1].encode())
size, host = c_size_t(int(sys.argv[2])), (c_int * 64)()
extra = (c_void_p * 5)(1, addressof(data), 2, addressof(size), None)
cuda.cuLaunchKernel(made("cuModuleGetFunction", module, b"k"), 1, 1, 1, 64, 1, 1, 0, stream, None,
                    extra)
cuda.cuMemcpyDtoHAsync_v2(host, data, c_size_t(256), stream)
early = list(host)
print(json.dumps([cuda.cuStreamSynchronize(stream), early, list(host)]))
"""


def launch(body, parameter_bytes=8, status=0):
    source = f"""extern "C" __global__ void __launch_bounds__(64) k(int *p) {{
        __shared__ int s[64]; int t = threadIdx.x; {body} }}"""
    ptx = compile_cuda(source, "compute_75")[1]
    return run(sys.executable, "-c", LAUNCH, ptx, parameter_bytes, status=status, **with_stand_in())


def test_work_runs_only_when_the_host_waits():
    done = launch("s[t] = t; __syncthreads(); p[t] = __shfl_sync(~0u, s[63 - t], t + 1);")
    want = [63 - (t & 32 | (t + 1) & 31) for t in range(64)]
    assert (json.loads(done.stdout), done.stderr) == ([0, [0] * 64, want], "")


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("p[t + 1] = 0;", 700, "a stray access, by thread 63"),
        ("((int2 *)(p + 1))[t / 4] = make_int2(t, t);", 716, "a misaligned access"),
        ("s[t] = t; p[t] = s[t ^ 1];", 719, "a race in shared memory"),
        ("if (t < 40) __syncthreads(); p[t] = 1;", 719, "a barrier missed, by thread 40"),
        ("if (t < 40) p[t] = __shfl_sync(~0u, t, 9);", 719, "a shuffle missed, by thread 40"),
    ],
)
def test_faults_in_kernels(body, status, words):
    done = launch(body)
    assert json.loads(done.stdout)[0] == status
    assert words in done.stderr


def test_parameters_of_the_wrong_size():
    assert "SPACE_PARAMETERS" in launch("p[t] = 0;", 16, status=-signal.SIGABRT).stderr
