#!/usr/bin/env python3
"""Time the programs of simulations.py under jitfuse and under NumPy.

    time_stepping.py [--only NAME,...] [--scale S] [--rounds R]

Each run includes setting the grid up and reading the result, which is checked against NumPy's.
jitfuse runs with its default settings but for the cache, which is off; a first run, not timed,
makes its kernels. The two take turns, and each figure is the best of the rounds. A last run, four
times as long, shows whether memory or the number of kernels grows with the steps.
"""

import argparse
import multiprocessing
import time
from typing import Any

import numpy as np

import jitfuse as jf
from simulations import SIMULATIONS


def timed(name: str, module: Any, scale: float, length: int = 1) -> tuple[float, Any]:
    """The seconds that a step takes, and the result."""
    program, side, steps = SIMULATIONS[name]
    start = time.perf_counter()
    result = np.asarray(program(module, int(side * scale), steps * length))
    return (time.perf_counter() - start) / (steps * length), result


def compare(name: str, scale: float, rounds: int) -> None:
    jf.set_option("cache", "off")
    before = jf.stats()
    timed(name, jf, scale)
    jf.wait_compiles()
    ours, theirs = [], []
    for _ in range(rounds):
        seconds, got = timed(name, jf, scale)
        ours.append(seconds)
        seconds, want = timed(name, np, scale)
        theirs.append(seconds)
        np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-12)
        del got, want
    short = jf.stats()
    timed(name, jf, scale, 4)
    long = jf.stats()
    launches = (long["launches"] - short["launches"]) / (4 * SIMULATIONS[name][2])
    kernels = [stats["compiles"] - before["compiles"] for stats in (short, long)]
    peaks = [stats["bytes_peak"] >> 20 for stats in (short, long)]
    print(
        f"{name:<24}{min(ours) * 1e3:>12.1f}{min(theirs) * 1e3:>12.1f}"
        f"{min(theirs) / min(ours):>10.2f}{launches:>10.1f}"
        f"{kernels[0]:>9} ->{kernels[1]:>3}{peaks[0]:>8} ->{peaks[1]:>5}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default=",".join(SIMULATIONS), help="names, with commas between")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the side of each grid")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    names = arguments.only.split(",")
    if unknown := set(names) - set(SIMULATIONS):
        parser.error(f"there is no program {min(unknown)}")
    print(
        f"{'per step':<24}{'jitfuse, ms':>12}{'NumPy, ms':>12}{'speed-up':>10}{'launches':>10}"
        f"{'kernels':>15}{'peak, MiB':>16}",
        flush=True,
    )
    # The peak is the process's, so each program gets a process of its own.
    for name in names:
        child = multiprocessing.Process(
            target=compare, args=(name, arguments.scale, arguments.rounds)
        )
        child.start()
        child.join()
        if child.exitcode:
            raise SystemExit(f"{name} failed")


if __name__ == "__main__":
    main()
