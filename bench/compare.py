#!/usr/bin/env python3
"""Time jitfuse beside its peers on the same workloads, in one run.

    compare.py [--libs jitfuse,jax,...] [--only NAME,...] [--workloads FILE] [--json FILE]
               [--chart FILE] [--markdown] [--load FILE]

Each library and workload gets a process of its own with an empty kernel cache. `first` is the
first call, compilation included; `steady` is the median call once warm. Inputs already belong
to the library, and outputs are allocated inside the timed call. glibc is told to keep freed
memory, so that no peer loses on page faults alone. Every result is checked against NumPy in
float64. A library that is not installed, or cannot spell a workload, shows as '-'.
"""

from __future__ import annotations

import argparse
import ast
import importlib.util
import inspect
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
import types
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import chart

if TYPE_CHECKING:
    from workloads import Workload

Arrays = list[NDArray[Any]]
Call = Callable[[], Any]
Result = dict[str, float]
Results = dict[str, dict[str, Result | None]]  # by workload, then by library

# What an adapter returns: one finished evaluation, and a wait for background work.
Adapted = tuple[Call, Call | None]

OURS = ["jitfuse", "jitfuse-tcc"]
PEERS = ["numpy", "numexpr", "numba", "torch", "inductor", "jax"]
TITLES = {
    "numpy": "NumPy",
    "numba": "Numba",
    "torch": "PyTorch",
    "inductor": "Inductor",
    "jax": "JAX",
}


def as_tuple(out: Any) -> tuple[Any, ...]:
    return tuple(out) if isinstance(out, (tuple, list)) else (out,)


def use_numpy(workload: Workload, arrays: Arrays) -> Adapted:
    return partial(workload.formula, np, *arrays), None


def use_numexpr(workload: Workload, arrays: Arrays) -> Adapted:
    import numexpr

    names = dict(zip("abcdefgh", arrays, strict=False))
    return partial(numexpr.evaluate, workload.spellings["numexpr"], local_dict=names), None


def use_numba(workload: Workload, arrays: Arrays) -> Adapted:
    import numba

    # Numba cannot take a module as an argument, so rebuild the function with `xp` global.
    tree = ast.parse(inspect.getsource(workload.formula).replace("xp.asin", "xp.arcsin"))
    definition = tree.body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.decorator_list, definition.args.args = [], definition.args.args[1:]
    scope: dict[str, Any] = {"xp": np}
    exec(compile(tree, workload.formula.__name__, "exec"), scope)
    jitted = numba.njit(
        scope[workload.formula.__name__], parallel=not workload.spellings.get("small")
    )
    return partial(jitted, *arrays), None


def torch_namespace() -> types.ModuleType:
    import torch

    xp = types.ModuleType("xp")
    vars(xp).update({k: v for k, v in vars(torch).items() if not k.startswith("_")})
    vars(xp).update(max=torch.amax, min=torch.amin, astype=lambda x, dtype: x.to(dtype))
    return xp


def use_torch(workload: Workload, arrays: Arrays) -> Adapted:
    import torch

    tensors = map(torch.from_numpy, arrays)
    if "torch" in workload.spellings:
        return partial(workload.spellings["torch"], torch.nn.functional, *tensors), None
    return partial(workload.formula, torch_namespace(), *tensors), None


def use_inductor(workload: Workload, arrays: Arrays) -> Adapted:
    import torch
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        sys.exit("Inductor found no vector instructions, so the comparison would be unfair")
    xp = torch_namespace()
    formula = workload.formula
    compiled = torch.compile(lambda *tensors: formula(xp, *tensors))
    return partial(compiled, *map(torch.from_numpy, arrays)), None


def use_jax(workload: Workload, arrays: Arrays) -> Adapted:
    import jax

    jax.config.update("jax_enable_x64", True)
    jitted = jax.jit(partial(workload.formula, jax.numpy))
    held = jax.block_until_ready([jax.device_put(a) for a in arrays])

    def call() -> Any:
        out = jitted(*held)
        for array in as_tuple(out):
            array.block_until_ready()
        return out

    return call, None


def use_jitfuse(workload: Workload, arrays: Arrays) -> Adapted:
    import jitfuse as jf

    held = [jf.asarray(a) for a in arrays]
    jf.eval(*held)

    def evaluate() -> Any:
        out = as_tuple(workload.formula(jf, *held))
        jf.eval(*out)
        return out

    call: Call = evaluate
    if workload.spellings.get("small") and (jit := getattr(jf, "jit", None)):
        call = partial(jit(partial(workload.formula, jf)), *held)

    def settle() -> None:
        jf.wait_compiles()
        launches, _ = jf.stats()["launches"], call()
        if jf.stats()["launches"] == launches:
            sys.exit("a call ran no kernel, so its time would mean nothing")

    return call, settle


ADAPTERS = {
    "jitfuse": use_jitfuse,
    "jitfuse-tcc": use_jitfuse,
    "numpy": use_numpy,
    "numexpr": use_numexpr,
    "numba": use_numba,
    "torch": use_torch,
    "inductor": use_inductor,
    "jax": use_jax,
}


def timed(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def repeat(call: Call, seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        times.append(timed(call))
    return statistics.median(times)


def time_turn(call: Call, seconds: float, pause: float) -> list[float]:
    """The times of `seconds` of calls, after a pause for others' threads and an untimed call."""
    time.sleep(pause)
    call()
    times: list[float] = []
    while sum(times) < seconds:
        times.append(timed(call))
    return times


def error(workload: Workload, arrays: Arrays, outputs: Any) -> float:
    wide = [a.astype(np.float64) if a.dtype.kind == "f" else a for a in arrays]
    worst = 0.0
    for got, want in zip(as_tuple(outputs), as_tuple(workload.formula(np, *wide)), strict=True):
        got, want = np.asarray(got).astype(np.float64), np.asarray(want).astype(np.float64)
        if got.shape != want.shape or np.isnan(got).any():
            return float("inf")
        worst = max(worst, float(np.linalg.norm(got - want) / np.linalg.norm(want)))
    return worst


def measure(lib: str, workload: Workload) -> Result:
    arrays = workload.inputs(np.random.default_rng())
    call, settle = ADAPTERS[lib](workload, arrays)
    first = timed(call)
    repeat(call, 0.4)
    if settle:
        settle()
    return {"first": first, "steady": repeat(call, 0.8), "error": error(workload, arrays, call())}


def child_environment(lib: str, cache: str) -> dict[str, str]:
    env = dict(os.environ, JITFUSE_CACHE=cache, TORCHINDUCTOR_CACHE_DIR=cache)
    env.update(MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(1 << 34))
    env["JITFUSE_TIER"] = "tcc" if lib == "jitfuse-tcc" else "auto"
    # conda-forge's Inductor falls back to scalar code unless libsleef is already loaded.
    sleef = Path(sys.prefix, "lib/libsleef.so.3")
    if lib == "inductor" and sleef.exists():
        env["LD_PRELOAD"] = str(sleef)
    return env


def run_apart(lib: str, name: str, workload: Workload, source: str) -> Result | None:
    module = {"inductor": "torch"}.get(lib, lib.split("-")[0])
    if not importlib.util.find_spec(module):
        return None
    if lib in ("numexpr", "numba") and lib not in workload.spellings:
        return None
    with tempfile.TemporaryDirectory() as cache:
        env = child_environment(lib, cache)
        command = [sys.executable, __file__, "--workloads", source, "--child", lib, name]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"{lib} failed on {name}: {done.stderr.strip()[-300:]}", file=sys.stderr)
        return None
    result: Result = json.loads(done.stdout.splitlines()[-1])
    if not result["error"] < 1e-4:
        print(f"{lib} is wrong on {name}: error {result['error']:.1e}", file=sys.stderr)
        return None
    return result


def speedups(results: Results, ours: str, peers: list[str], figure: str) -> dict[str, float]:
    """Fastest peer's time over ours, by workload; a workload we fail counts as almost zero."""
    ratios = {}
    for name, row in results.items():
        times = [result[figure] for peer in peers if (result := row[peer])]
        if times:
            ratios[name] = min(times) / own[figure] if (own := row[ours]) else 1e-3
    return ratios


def milliseconds(result: Result | None, figure: str) -> str:
    return f"{result[figure] * 1e3:.4g}" if result else "-"


def print_tables(results: Results, libs: list[str]) -> None:
    for figure in ("steady", "first"):
        print(f"\n{figure + ', ms':<22}" + "".join(f"{lib:>13}" for lib in libs))
        for name, row in results.items():
            cells = (milliseconds(row[lib], figure) for lib in libs)
            print(f"{name:<22}" + "".join(f"{cell:>13}" for cell in cells))
    print()


def print_markdown(results: Results, libs: list[str]) -> None:
    peers = [lib for lib in libs if lib in PEERS]
    for figure, heading in ("steady", "Warm, ms"), ("first", "First call, ms"):
        ratios = speedups(results, "jitfuse", peers, figure) if "jitfuse" in libs else {}
        print(f"| {heading} | {' | '.join(TITLES.get(lib, lib) for lib in libs)} | Speed-up |")
        print("| --- " + "| ---: " * (len(libs) + 1) + "|")
        for name, row in results.items():
            cells = [milliseconds(row[lib], figure) for lib in libs]
            cells.append(f"{ratios[name]:.2f}" if name in ratios and row["jitfuse"] else "-")
            print(f"| `{name}` | {' | '.join(cells)} |")
        print()


def draw_chart(results: Results, libs: list[str]) -> str:
    peers = [lib for lib in libs if lib in PEERS]
    ratios = speedups(results, "jitfuse", peers, "steady") if "jitfuse" in libs else {}
    if not ratios:
        sys.exit("a chart needs jitfuse's time and a peer's")
    fastest = {}
    for name in ratios:
        _, peer = min((result["steady"], peer) for peer in peers if (result := results[name][peer]))
        fastest[name] = TITLES.get(peer, peer)
    return chart.draw("jitfuse's speed-up over the fastest peer, once warm", ratios, fastest)


def print_means(results: Results, libs: list[str], bullet: str) -> None:
    for ours, peers, figure in [
        ("jitfuse", ["numpy"], "steady"),
        ("jitfuse-tcc", ["numpy", "numexpr"], "steady"),
        ("jitfuse", ["numba", "inductor", "jax"], "first"),
        ("jitfuse", PEERS, "steady"),
    ]:
        peers = [p for p in peers if p in libs]
        ratios = speedups(results, ours, peers, figure) if ours in libs else {}
        if ratios:
            worst = min(ratios, key=ratios.__getitem__)
            print(
                f"{bullet}{ours} {figure} against the fastest of {'/'.join(peers)}: "
                f"{statistics.geometric_mean(ratios.values()):.2f}x geometric mean, "
                f"worst {ratios[worst]:.2f}x ({worst})"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--libs", default=",".join(OURS + PEERS), help="default: %(default)s")
    parser.add_argument("--only", help="workloads, separated by commas; default: all")
    parser.add_argument(
        "--workloads",
        default=str(Path(__file__).with_name("workloads.py")),
        help="a file that defines WORKLOADS",
    )
    parser.add_argument("--json", help="a file for the measurements, in seconds")
    parser.add_argument("--chart", help="a file for an SVG chart of the speed-ups")
    parser.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    parser.add_argument("--load", help="a file that --json wrote, to report on without timing")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    workloads = runpy.run_path(args.workloads)["WORKLOADS"]
    if args.child:
        print(json.dumps(measure(args.child[0], workloads[args.child[1]])))
        return
    libs = args.libs.split(",")
    names = args.only.split(",") if args.only else workloads
    for chosen, known in (libs, ADAPTERS), (names, workloads):
        if unknown := [name for name in chosen if name not in known]:
            parser.error(f"there is no {unknown[0]!r}; choose from {', '.join(known)}")
    if args.load:
        saved = json.loads(Path(args.load).read_text())
        names = names if args.only else saved
        results = {name: {lib: saved.get(name, {}).get(lib) for lib in libs} for name in names}
    else:
        results = {
            name: {lib: run_apart(lib, name, workloads[name], args.workloads) for lib in libs}
            for name in names
        }
    if args.json:
        Path(args.json).write_text(json.dumps(results, indent=1))
    (print_markdown if args.markdown else print_tables)(results, libs)
    print_means(results, libs, "- " if args.markdown else "")
    if args.chart:
        Path(args.chart).write_text(draw_chart(results, libs), encoding="utf-8")


if __name__ == "__main__":
    main()
