#!/usr/bin/env python3
"""Time steps of training, and GPT-2's tokens, beside eager PyTorch, Inductor and JAX.

Each library and workload gets a process of its own, with an empty kernel cache. `first` is the
first step, compilation included; `steady` is the median step once warm. All start from the same
weights. What the first steps do to them, or the tokens, must agree with eager PyTorch's, or with
the first library's if that is missing. A library that is not installed shows as '-'.
`torch` has PyTorch's default optimisers; `torch-fused` and `inductor` have its fused ones.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from compare import Result, Results, child_environment, print_tables, repeat, timed
from networks import CHECKED_STEPS, NEW_TOKENS, PROBLEMS, Trainer, Values

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))

# Each library's package. networks_PACKAGE.py spells the networks in it.
LIBS = {
    "jitfuse-jit": "jitfuse",
    "jitfuse": "jitfuse",
    "torch": "torch",
    "torch-fused": "torch",
    "inductor": "torch",
    "jax": "jax",
}
WORKLOADS = [*PROBLEMS, "gpt2"]
TOLERANCE = 1e-3


def steady(call: Callable[[], Any], lib: str, seconds: float) -> float:
    repeat(call, seconds)
    if LIBS[lib] == "jitfuse":
        sys.modules["jitfuse"].wait_compiles()
    return repeat(call, seconds)


def measure_training(lib: str, networks: Any, name: str) -> dict[str, Any]:
    problem = PROBLEMS[name](np.random.default_rng(0))
    trainer: Trainer = getattr(networks, name)(problem, lib)
    found: dict[str, Any] = {}
    for done in range(1, CHECKED_STEPS + 1):
        losses: list[float] = []
        found.setdefault("first", timed(lambda: losses.append(trainer.step())))  # noqa: B023
        found[f"loss of step {done}"] = losses[0]
        for key, weight in trainer.weights().items():
            found[f"change of {key} after step {done}"] = weight - problem.weights[key]
    return {**found, "steady": steady(trainer.step, lib, 1.0)}


def measure_gpt2(lib: str, networks: Any, folder: Path) -> dict[str, Any]:
    generate = networks.gpt2(folder, lib)
    return {
        "first": timed(generate) / NEW_TOKENS,
        "steady": steady(generate, lib, 1.0) / NEW_TOKENS,
        "tokens": np.array(generate()),
    }


def run_apart(lib: str, name: str, model: str) -> Values | None:
    needed = [LIBS[lib]]
    if name == "gpt2":
        if lib == "torch-fused":
            return None
        needed += {"torch": ["transformers"], "jax": ["safetensors"]}.get(LIBS[lib], [])
        needed += [] if Path(model).is_dir() else ["huggingface_hub"]
    if not all(map(importlib.util.find_spec, needed)):
        return None
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "found.npz")
        command = [sys.executable, __file__, "--model", model, "--child", lib, name, str(file)]
        environment = child_environment(lib, scratch)
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(done.stderr.strip()[-300:])
        return dict(np.load(file))


def difference(found: Values, reference: Values) -> tuple[float, str]:
    """The largest relative difference, and in what."""

    def relative(key: str) -> float:
        if key == "tokens":
            return float(np.mean(found[key] != reference[key]))
        ratio = np.linalg.norm(found[key] - reference[key]) / np.linalg.norm(reference[key])
        return float(np.nan_to_num(ratio, nan=np.inf))

    return max((relative(key), key) for key in reference if key not in ("first", "steady"))


def run_row(name: str, libs: list[str], model: str, faults: list[str]) -> dict[str, Result | None]:
    ran = {}
    for lib in libs:
        try:
            if found := run_apart(lib, name, model):
                ran[lib] = found
        except RuntimeError as failure:
            faults.append(f"{lib} failed on {name}: {failure}")
    row: dict[str, Result | None] = dict.fromkeys(libs)
    for lib, found in ran.items():
        judge = "torch" if "torch" in ran else next(iter(ran))
        error, where = difference(found, ran[judge])
        if lib != judge:
            print(f"{name}: {lib} is within {error:.1e} of {judge}", flush=True)
        if error < TOLERANCE:
            row[lib] = {figure: float(found[figure]) for figure in ("first", "steady")}
        else:
            faults.append(f"{lib} is wrong on {name}: the {where} differs by {error:.1e}")
    return row


def print_speedups(results: Results, libs: list[str]) -> None:
    print(f"{'speed-up over torch':<22}" + "".join(f"{lib:>13}" for lib in libs))
    for name, row in results.items():
        eager = row.get("torch")
        ratios = [eager and own and eager["steady"] / own["steady"] for own in row.values()]
        print(f"{name:<22}" + "".join(f"{f'{r:.2f}' if r else '-':>13}" for r in ratios))
    if "gpt2" in results:
        rates = [f"{1 / own['steady']:.1f}" if own else "-" for own in results["gpt2"].values()]
        print(f"\n{'gpt2, tokens/s':<22}" + "".join(f"{rate:>13}" for rate in rates))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--libs", default=",".join(LIBS), help="default: %(default)s")
    parser.add_argument("--only", default=",".join(WORKLOADS), help="default: %(default)s")
    parser.add_argument(
        "--model",
        default="openai-community/gpt2",
        help="GPT-2's folder, or its name on Hugging Face; default: %(default)s",
    )
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        from gpt2 import find_model

        lib, name, file = args.child
        networks = importlib.import_module(f"networks_{LIBS[lib]}")
        if name == "gpt2":
            np.savez(file, **measure_gpt2(lib, networks, find_model(args.model)))
        else:
            np.savez(file, **measure_training(lib, networks, name))
        return

    libs, names = args.libs.split(","), args.only.split(",")
    for chosen, known in (libs, list(LIBS)), (names, WORKLOADS):
        if unknown := [name for name in chosen if name not in known]:
            parser.error(f"there is no {unknown[0]!r}; choose from {', '.join(known)}")
    faults: list[str] = []
    results = {name: run_row(name, libs, args.model, faults) for name in names}
    print_tables(results, libs)
    print_speedups(results, libs)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
