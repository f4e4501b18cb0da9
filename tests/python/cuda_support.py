"""The stand-in for NVIDIA's driver (tests/cuda/stand_in/), and the real NVRTC."""

import ctypes
import functools
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import database, run_python

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build-dev"
STAND_IN = BUILD / "tests/cuda"
ARCHITECTURES = ["sm_75", "sm_90"]

# A toolkit, or the folder `nvidia` of NVIDIA's wheels.
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))

PRELUDE = """
    import ctypes, numpy as np
    cuda = ctypes.CDLL("libcuda.so.1")
    def calls(name): return cuda.stand_in_calls(name.encode())
    def fail(name, status=999, skipped=0): cuda.stand_in_fail(name.encode(), skipped, status)
    def failure(function):
        try:
            function()
        except (RuntimeError, MemoryError) as error:
            return f"{type(error).__name__}: {error}"
    def leftovers():
        jf._library.library.jf_shutdown()
        return cuda.stand_in_objects()
"""


def with_stand_in(**variables):
    """The variables that give a child process a card."""
    folders = filter(None, [str(STAND_IN), os.environ.get("LD_LIBRARY_PATH")])
    here = [str(ROOT / "tests/python"), os.environ["PYTHONPATH"]]
    return {"LD_LIBRARY_PATH": ":".join(folders), "PYTHONPATH": ":".join(here), **variables}


def hiding(library, **variables):
    return with_stand_in(LD_AUDIT=STAND_IN / "libhide.so", HIDDEN_LIBRARY=library, **variables)


def on_stand_in(*parts, **variables):
    """As run_python, with "cuda" the default device."""
    return run_python(PRELUDE, *parts, **with_stand_in(JITFUSE_DEVICE="cuda", **variables))


def toolkit_library(pattern):
    folders = ("lib64", "lib", "*/lib")
    return next(path for folder in folders for path in sorted(TOOLKIT.glob(f"{folder}/{pattern}")))


@functools.cache
def nvrtc():
    ctypes.CDLL(toolkit_library("libnvrtc-builtins.so.*"))
    return ctypes.CDLL(toolkit_library("libnvrtc.so.1?"))


def compile_cuda(source, architecture):
    """The log, with the assembler's report, and the PTX."""
    library, program, size = nvrtc(), ctypes.c_void_p(), ctypes.c_size_t()
    library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel", 0, None, None)
    options = [f"--gpu-architecture={architecture}".encode(), b"--fmad=false", b"--std=c++17"]
    options += [b"--disable-warnings", b"--no-cache", b"--ptxas-options=-v"]
    status = library.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )

    def text(what):
        library[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value + 1)
        library[f"nvrtcGet{what}"](program, buffer)
        return buffer.value.decode()

    log, ptx = text("ProgramLog"), text("PTX")
    library.nvrtcDestroyProgram(ctypes.byref(program))
    assert status == 0, log
    return log, ptx


def local_bytes(source, architecture):
    """The most stack or spills that `ptxas -v` reports for a function."""
    log, _ = compile_cuda(source, architecture)
    return max(map(int, re.findall(r"(\d+) bytes (?:stack frame|spill)", log)))


def with_local_memory(kernels, architecture):
    """The keys of the kernels that have any. All must compile."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sizes = pool.map(lambda source: local_bytes(source, architecture), kernels.values())
        return [key for key, size in zip(kernels, sizes, strict=True) if size]


def stored_kernels(cache, tier="cuda"):
    """The source of each key that was compiled for that back end."""
    query = "SELECT key, source FROM kernels JOIN contents USING (id) WHERE tier = ?"
    with database(cache) as connection:
        return dict(connection.execute(query, [tier]))


def translate(keys):
    """The CUDA text of each key."""
    program, text = BUILD / "tests/device/translate", "".join(f"{key}\0" for key in keys)
    done = subprocess.run(program, input=text, stdout=subprocess.PIPE, text=True, check=True)
    return dict(zip(keys, done.stdout.split("\0")[:-1], strict=True))
