#!/usr/bin/env python3
"""Time what surrounds the kernels, and kernels against the memory's own speed.

    overhead.py [--only SECTION,...] [--seconds S]

sizes      jit on NumPy's arrays with out=, beside numexpr with out=, from 10^3 to 10^8 elements
bandwidth  the streaming workloads beside a triad, a = b + 3 * c, on the same threads
import     a new process that imports jitfuse and reads a first result, beside one importing NumPy
c          overhead.c: a prepared call from C, and graphs of growing size

Contenders take turns, and each figure is a median. Results are checked first.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import jitfuse as jf
from custom_ops import race, row
from workloads import WORKLOADS

STREAMING = ["polynomial", "adam_step", "filtered_sum"]
TRIAD_ELEMENTS = 1 << 24
TRIAD = """
void triad(float *restrict a, const float *restrict b, const float *restrict c, long count) {
    for (long k = 0; k < count; k++)
        a[k] = b[k] + 3 * c[k];
}
"""


def warmed(call: Any) -> Any:
    race([call], 0.1)
    jf.wait_compiles()
    return call


def sizes(seconds: float) -> None:
    import numexpr

    row("elements", "jit, us", "numexpr, us", "speed-up")
    workload = WORKLOADS["polynomial"]
    jitted = jf.jit(partial(workload.formula, jf))
    for power in range(3, 9):
        a, b, c = np.random.default_rng(0).standard_normal((3, 10**power), np.float32)
        got, want = np.empty_like(a), np.empty_like(a)
        ours = warmed(partial(jitted, a, b, c, out=got))
        names = {"a": a, "b": b, "c": c}
        theirs = partial(numexpr.evaluate, workload.spellings["numexpr"], names, out=want)
        theirs()
        np.testing.assert_allclose(got[-1000:], want[-1000:], atol=1e-5)
        own, other = race([ours, theirs], seconds)
        row(f"10^{power}", own * 1e6, other * 1e6, other / own)


def compiled_triad(directory: str) -> Any:
    library = f"{directory}/triad.so"
    flags = ["-O3", "-march=native", "-shared", "-fPIC"]
    subprocess.run(
        ["cc", *flags, "-x", "c", "-", "-o", library], input=TRIAD, text=True, check=True
    )
    triad = np.ctypeslib.load_library("triad", directory).triad
    triad.argtypes = [np.ctypeslib.ndpointer(np.float32)] * 3 + [np.ctypeslib.c_intp]
    return triad


def evaluate(formula: Any, arrays: list[jf.Array]) -> tuple[jf.Array, ...]:
    made = formula(jf, *arrays)
    results = made if isinstance(made, tuple) else (made,)
    jf.eval(*results)
    return results


def bandwidth(seconds: float) -> None:
    row("bytes read and written", "jitfuse, GB/s", "triad, GB/s", "share")
    threads = int(jf.get_option("threads"))
    streams = [np.ones(TRIAD_ELEMENTS, np.float32) for _ in range(3)]
    shares = [np.array_split(stream, threads) for stream in streams]
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(threads) as pool:
        triad = compiled_triad(directory)

        def run_triad() -> None:
            list(pool.map(triad, *shares, map(len, shares[0])))

        for name in STREAMING:
            workload = WORKLOADS[name]
            arrays = [jf.asarray(host) for host in workload.inputs(np.random.default_rng(0))]
            ours = warmed(partial(evaluate, workload.formula, arrays))
            moved = sum(array.nbytes for array in (*arrays, *ours()))
            own, other = race([ours, run_triad], seconds)
            rates = moved / own / 1e9, 3 * streams[0].nbytes / other / 1e9
            row(name, *rates, rates[0] / rates[1])


def importing(seconds: float) -> None:
    row("beyond an empty program", "jitfuse, ms", "NumPy, ms", "ratio")
    first = "import jitfuse as jf; assert float(jf.sum(jf.arange(5.0) * 2 + 1)) == 25"
    with tempfile.TemporaryDirectory() as cache:
        # Both get their bytecode cached, as an installed package has it.
        environment = dict(os.environ, JITFUSE_CACHE=cache, PYTHONPYCACHEPREFIX=cache)
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        calls = [
            partial(subprocess.run, [sys.executable, "-c", program], env=environment, check=True)
            for program in (first, "import numpy", "pass")
        ]
        race(calls, 0)
        own, other, empty = race(calls, 5 * seconds)
    own, other = own - empty, other - empty
    row("import, and a first result", own * 1e3, other * 1e3, own / other)


def from_c(_: float) -> None:
    subprocess.run(["overhead"], check=True)


SECTIONS = {"sizes": sizes, "bandwidth": bandwidth, "import": importing, "c": from_c}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default=",".join(SECTIONS), help="sections, with commas between")
    parser.add_argument("--seconds", type=float, default=1, help="spent on each row")
    arguments = parser.parse_args()
    names = arguments.only.split(",")
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}")
    jf.set_option("cache", "off")
    for name in names:
        SECTIONS[name](arguments.seconds)
        print(flush=True)


if __name__ == "__main__":
    main()
