"""Times each fusion workload as exported C, beside the runtime on one thread.

    python bench/export.py [--only softmax,gelu] [--cc clang] [--flags "-O2"]

Both write into the same arrays, in alternating rounds, and the best time of each is kept.
"""

import argparse
import ctypes
import functools
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import jitfuse as jf
from workloads import WORKLOADS

FLAGS = "-O3 -march=native"
ROUNDS = 7
ROUND_SECONDS = 0.002


def seconds(call: Callable[[], object], repeats: int) -> float:
    began = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - began) / repeats


def measure(name: str, compiler: list[str], directory: Path) -> tuple[float, float]:
    """The runtime's time, and the export's."""
    formula = functools.partial(WORKLOADS[name].formula, jf)
    inputs = [jf.asarray(x) for x in WORKLOADS[name].inputs(np.random.default_rng(0))]
    jf.export(formula, *inputs, name=name, directory=directory)
    source, library = directory / f"{name}.c", directory / f"{name}.so"
    subprocess.run([*compiler, "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)

    jitted = jf.jit(formula)
    results = jitted(*inputs)
    wanted = [np.asarray(x) for x in (results if type(results) is tuple else [results])]
    outputs = [aligned_like(x) for x in wanted]
    hosts = [*map(np.asarray, inputs), *outputs]
    pointers = [ctypes.c_void_p(x.ctypes.data) for x in hosts]
    out = tuple(outputs) if type(results) is tuple else outputs[0]
    calls = [
        functools.partial(jitted, *inputs, out=out),
        functools.partial(ctypes.CDLL(str(library))[name], *pointers),
    ]
    calls[1]()
    for got, want in zip(outputs, wanted, strict=True):
        if not np.abs(got - want).max() <= 64 * np.finfo(want.dtype).eps * np.abs(want).max():
            raise SystemExit(f"{name}: the results differ")
    repeats = max(1, int(ROUND_SECONDS / seconds(calls[1], 1)))
    runtime, exported = np.min(
        [[seconds(c, repeats) for c in calls] for _ in range(ROUNDS)], axis=0
    )
    return runtime, exported


def aligned_like(x: np.ndarray) -> np.ndarray:
    memory = np.zeros(x.nbytes + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][: x.nbytes].view(x.dtype).reshape(x.shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default=",".join(WORKLOADS))
    parser.add_argument("--cc", default="cc")
    parser.add_argument("--flags", default=FLAGS)
    options = parser.parse_args()
    jf.set_option("threads", 1)
    jf.set_option("tier", "native")
    compiler = [options.cc, "-std=c11", "-Wall", "-Werror", *options.flags.split()]
    print("| Workload | Runtime, ms | Exported, ms | Speed |\n| --- | ---: | ---: | ---: |")
    for name in options.only.split(","):
        with tempfile.TemporaryDirectory() as directory:
            runtime, exported = measure(name, compiler, Path(directory))
        times = f"{runtime * 1e3:.3g} | {exported * 1e3:.3g}"
        print(f"| {name} | {times} | {runtime / exported:.2f} |", flush=True)


if __name__ == "__main__":
    main()
