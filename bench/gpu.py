#!/usr/bin/env python3
"""Time jitfuse on a CUDA card, beside a copy on the card, cuBLAS called directly, and PyTorch.

    gpu.py [--only NAME,...] [--repeats N] [--most N]

Everything runs on one stream, between two events. A large copy goes first: it empties the card's
cache, and keeps the card busy while the host queues the call, so a figure is the card's time alone.
It is a median. A workload's copy moves as many bytes as the workload reads and writes. Every
result of jitfuse's is checked against NumPy in float64. PyTorch is eager, and '-' if it is missing.
"""

from __future__ import annotations

import argparse
import ctypes
import importlib.util
import statistics
import sys
from collections.abc import Callable
from ctypes import byref, c_double, c_float, c_size_t, c_void_p
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

import jitfuse as jf
from compare import as_tuple, error, torch_namespace
from workloads import WORKLOADS, Workload

Call = Callable[[], Any]

PRODUCTS = [
    ("float32", 4096, 4096, 4096),
    ("float32", 1000, 1000, 1000),
    ("float32", 128, 512, 784),
    ("float64", 4096, 4096, 4096),
    ("float16", 8192, 8192, 8192),
    ("bfloat16", 8192, 8192, 8192),
]

# cudaDataType and cublasComputeType_t.
BLAS_TYPES = {"float32": (0, 68), "float64": (1, 70), "float16": (2, 68), "bfloat16": (14, 68)}


def call(library: ctypes.CDLL, name: str, *arguments: Any) -> None:
    if status := library[name](*arguments):
        sys.exit(f"{name} failed with status {status}")


def made(library: ctypes.CDLL, name: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    call(library, name, byref(handle), *arguments)
    return handle


class Card:
    """The driver API, on jitfuse's own context and stream."""

    def __init__(self, repeats: int, most_bytes: int) -> None:
        self.repeats, self.most_bytes, self.stream = repeats, most_bytes, c_void_p()
        call(jf._library.library, "jf_python_cuda_stream", 0, byref(self.stream))
        self.cuda = ctypes.CDLL("libcuda.so.1")
        call(self.cuda, "cuCtxPushCurrent_v2", made(self.cuda, "cuDevicePrimaryCtxRetain", 0))
        self.events = [made(self.cuda, "cuEventCreate", 0) for _ in range(2)]
        self.blocks = [made(self.cuda, "cuMemAlloc_v2", c_size_t(most_bytes)) for _ in range(5)]

    def name(self) -> str:
        name = ctypes.create_string_buffer(128)
        call(self.cuda, "cuDeviceGetName", name, len(name), 0)
        return name.value.decode()

    def upload(self, block: int, host: Any) -> c_void_p:
        to, size = self.blocks[block], c_size_t(host.nbytes)
        call(self.cuda, "cuMemcpyHtoDAsync_v2", to, c_void_p(host.ctypes.data), size, self.stream)
        call(self.cuda, "cuStreamSynchronize", self.stream)
        return to

    def copy(self, size: int, first: int = 0) -> None:
        ends = self.blocks[first : first + 2]
        call(self.cuda, "cuMemcpyDtoDAsync_v2", *ends, c_size_t(size), self.stream)

    def milliseconds(self, work: Call) -> float:
        """The first calls, which compile and tune, are as many again and are not counted."""
        times, took = [], c_float()
        for _ in range(2 * self.repeats):
            self.copy(self.most_bytes, first=3)
            call(self.cuda, "cuEventRecord", self.events[0], self.stream)
            work()
            call(self.cuda, "cuEventRecord", self.events[1], self.stream)
            call(self.cuda, "cuEventSynchronize", self.events[1])
            call(self.cuda, "cuEventElapsedTime", byref(took), *self.events)
            times.append(took.value)
        return statistics.median(times[self.repeats :])


class CappedGenerator:
    """Draws what a workload asks for, with no extent above `most`."""

    def __init__(self, most: int) -> None:
        self.most, self.generator = most, np.random.default_rng()

    def standard_normal(self, shape: Any, dtype: Any) -> Any:
        return self.generator.standard_normal(np.minimum(shape, self.most), dtype)

    def uniform(self, low: float, high: float, size: int) -> Any:
        return self.generator.uniform(low, high, min(size, self.most))


def queued(function: Callable[..., Any], *arguments: Any) -> Call:
    """Unlike jf.eval, a jitted call does not wait, so the closing event follows its last kernel."""
    return partial(jf.jit(function), *arguments)


def row(name: str, *cells: float | str | None) -> None:
    texts = (f"{cell:.4g}" if isinstance(cell, float) else cell or "-" for cell in cells)
    print(f"{name:<30}" + "".join(f"{text:>13}" for text in texts))


def time_workload(card: Card, torch: Any, name: str, workload: Workload, most: int) -> bool:
    hosts = workload.inputs(cast(np.random.Generator, CappedGenerator(most)))
    ours = queued(lambda *arrays: workload.formula(jf, *arrays), *map(jf.asarray, hosts))
    results = [np.asarray(result) for result in as_tuple(ours())]
    if not (wrong := error(workload, hosts, results)) < 1e-4:
        print(f"{name} is wrong: error {wrong:.1e}")
        return False
    moved = sum(array.nbytes for array in hosts + results)
    took, copy = card.milliseconds(ours), card.milliseconds(partial(card.copy, moved // 2))
    theirs = None
    if torch:
        own = workload.spellings.get("torch")
        spelled = own or workload.formula
        namespace = torch.nn.functional if own else torch_namespace()
        tensors = [torch.from_numpy(host).cuda() for host in hosts]
        theirs = card.milliseconds(partial(spelled, namespace, *tensors))
    row(name, took, moved / took / 1e6, 100 * copy / took, theirs)
    return True


def direct_product(card: Card, dtype: str, x: jf.Array, y: jf.Array) -> Call:
    """With the cuBLAS that jitfuse has loaded, its default math, and the same numbers."""
    paths = [line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
    blas = ctypes.CDLL(next(path for path in paths if "libcublas.so" in path))
    handle = made(blas, "cublasCreate_v2")
    call(blas, "cublasSetStream_v2", handle, card.stream)
    call(blas, "cublasSetMathMode", handle, 16)  # Halves are summed in float32.

    def stored(array: jf.Array) -> Any:
        if dtype != "bfloat16":
            return np.asarray(array)
        return (np.asarray(jf.astype(array, jf.float32)).view(np.uint32) >> 16).astype(np.uint16)

    a, b, c = card.upload(0, stored(x)), card.upload(1, stored(y)), card.blocks[2]
    (m, k), n, (kind, compute) = x.shape, y.shape[1], BLAS_TYPES[dtype]
    one, zero = (byref((c_double if dtype == "float64" else c_float)(v)) for v in (1, 0))
    operands = (one, b, kind, n, a, kind, k, zero, c, kind, n)
    return partial(call, blas, "cublasGemmEx", handle, 0, 0, n, m, k, *operands, compute, -1)


def time_product(card: Card, torch: Any, dtype: str, m: int, n: int, k: int) -> bool:
    rng, name = np.random.default_rng(), f"{m}x{k} @ {k}x{n}, {dtype}"
    hosts = [rng.standard_normal(shape, np.float32) for shape in ((m, k), (k, n))]
    x, y = (jf.astype(jf.asarray(host), getattr(jf, dtype)) for host in hosts)
    jf.eval(x, y)
    ours = queued(jf.matmul, x, y)
    got, a, b = (np.asarray(jf.astype(v, jf.float64)) for v in (ours()[-8:], x[-8:], y))
    wrong = np.linalg.norm(got - a @ b) / np.linalg.norm(a @ b)
    if not wrong < jf.finfo(x.dtype).eps * (1 if "16" in dtype else 100):
        print(f"{name} is wrong: error {wrong:.1e}")
        return False
    took, direct = card.milliseconds(ours), card.milliseconds(direct_product(card, dtype, x, y))
    theirs = None
    if torch:
        tensors = [torch.from_numpy(host).cuda().to(getattr(torch, dtype)) for host in hosts]
        theirs = card.milliseconds(partial(torch.matmul, *tensors))
    row(name, took, 2 * m * n * k / took / 1e9, 100 * direct / took, theirs)
    return True


def find_torch() -> Any:
    if not importlib.util.find_spec("torch"):
        return None
    import torch

    return torch if torch.cuda.is_available() else None


def main() -> None:
    names = [*WORKLOADS, "matmul"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default=",".join(names), help="default: %(default)s")
    parser.add_argument("--repeats", type=int, default=15, help="for each figure; default: 15")
    parser.add_argument("--most", type=int, default=1 << 24, help="a cap on every extent")
    arguments = parser.parse_args()
    chosen, most = arguments.only.split(","), arguments.most
    if unknown := set(chosen) - set(names):
        parser.error(f"there is no {', '.join(sorted(unknown))}")

    # PyTorch loads its own cuBLAS, which jitfuse then shares.
    torch = find_torch()
    jf.set_option("device", "cuda")
    try:
        jf.eval(jf.arange(1))
    except RuntimeError as failure:
        sys.exit(str(failure))
    card = Card(arguments.repeats, min(1 << 30, 64 * most * most))
    if torch:
        torch.cuda.set_stream(torch.cuda.ExternalStream(card.stream.value))
    rate = 2 * card.most_bytes / card.milliseconds(partial(card.copy, card.most_bytes)) / 1e6
    print(f"{card.name()}: a large copy reads and writes {rate:.4g} GB/s\n")

    row("workload", "ms", "GB/s", "% of copy", "PyTorch, ms")
    right = [time_workload(card, torch, n, w, most) for n, w in WORKLOADS.items() if n in chosen]
    if "matmul" in chosen:
        print()
        row("matmul", "ms", "TFLOP/s", "% of cuBLAS", "PyTorch, ms")
        for dtype, *extents in PRODUCTS:
            right.append(time_product(card, torch, dtype, *(min(e, most) for e in extents)))
    sys.exit(not all(right))


if __name__ == "__main__":
    main()
