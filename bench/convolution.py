#!/usr/bin/env python3
"""Time convolution, pooling and a training step beside eager PyTorch, Inductor and JAX.

    convolution.py [--libs jitfuse,torch,...] [--only WORD,...] [--seconds S]

The step is that of examples/convnet.c, with AdamW and a batch of 64. A layer is timed alone, and
with its gradients. Each library has a process of its own, and they take turns. A figure is a median
in milliseconds, and a library that is not installed shows as '-'. The last column is the largest
relative distance of jitfuse's results from PyTorch's: for the step, of its loss, its gradients and
the changes to its weights. The run fails if that is above the tolerance.
"""

from __future__ import annotations

import argparse
import ctypes
import importlib.util
import math
import multiprocessing
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compare import time_turn

Host = NDArray[Any]
Call = Callable[[], Sequence[Any]]

ROUNDS = 3

# AdamW divides a gradient by its own size, which magnifies the rounding of one that is near zero.
TOLERANCE = 1e-3
SETTLING_SECONDS = 0.05  # Idle threads spin for a while.
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4

BATCH = 64
RATE, BETAS, EPSILON, DECAY = 1e-3, (0.9, 0.999), 1e-8, 1e-2
WEIGHTS = [(32, 1, 3, 3), (64, 32, 3, 3), (128, 64 * 7 * 7), (10, 128)]


class Layer(NamedTuple):
    kind: str
    shape: tuple[int, ...]
    window: int
    filters: int = 0
    stride: int = 1
    padding: int = 0
    groups: int = 1
    dtype: str = "float32"
    backward: bool = False

    def apply(self, nn: Any, x: Any, *weights: Any) -> Any:
        if self.kind == "conv":
            return nn.conv(x, *weights, self.stride, self.padding, 1, self.groups)
        return getattr(nn, self.kind)(x, self.window, self.stride, self.padding)

    def inputs(self) -> list[Host]:
        """The arrays that it takes, and a cotangent."""
        batch, channels, *extents = self.shape
        outputs = [(n + 2 * self.padding - self.window) // self.stride + 1 for n in extents]
        weights = (self.filters, channels // self.groups, *[self.window] * len(extents))
        shapes = [self.shape, *([weights, (self.filters,)] if self.filters else [])]
        shapes.append((batch, self.filters or channels, *outputs))
        rng = np.random.default_rng(0)
        return [rng.standard_normal(shape, np.float32).astype(self.dtype) for shape in shapes]


LAYERS = {
    "3x3, 1 to 32, 28x28": Layer("conv", (64, 1, 28, 28), 3, 32, padding=1),
    "3x3, 32 to 64, 14x14": Layer("conv", (64, 32, 14, 14), 3, 64, padding=1),
    "the same, float64": Layer("conv", (64, 32, 14, 14), 3, 64, padding=1, dtype="float64"),
    "7x7 / 2, 3 to 64, 224x224": Layer("conv", (4, 3, 224, 224), 7, 64, 2, 3),
    "3x3, 64 to 64, 56x56": Layer("conv", (8, 64, 56, 56), 3, 64, padding=1),
    "3x3 / 2, 128 to 256, 28x28": Layer("conv", (8, 128, 28, 28), 3, 256, 2, 1),
    "3x3, 512 to 512, 7x7": Layer("conv", (8, 512, 7, 7), 3, 512, padding=1),
    "1x1, 256 to 64, 56x56": Layer("conv", (8, 256, 56, 56), 1, 64),
    "depthwise 3x3, 96, 56x56": Layer("conv", (8, 96, 56, 56), 3, 96, padding=1, groups=96),
    "depthwise 3x3 / 2, 96, 56x56": Layer("conv", (8, 96, 56, 56), 3, 96, 2, 1, 96),
    "depthwise 3x3, 512, 7x7": Layer("conv", (32, 512, 7, 7), 3, 512, padding=1, groups=512),
    "5, 80 to 128, 1000": Layer("conv", (8, 80, 1000), 5, 128, padding=2),
    "3x3x3, 16 to 32, 24x24x24": Layer("conv", (2, 16, 24, 24, 24), 3, 32, padding=1),
    "max 2x2, 32, 28x28": Layer("max_pool", (64, 32, 28, 28), 2, stride=2),
    "max 3x3 / 2, 64, 112x112": Layer("max_pool", (4, 64, 112, 112), 3, stride=2, padding=1),
    "average 2x2, 32, 28x28": Layer("average_pool", (64, 32, 28, 28), 2, stride=2),
}


def network_inputs() -> tuple[list[Host], Host, Host]:
    rng = np.random.default_rng(0)
    parameters = [
        (rng.uniform(-1, 1, shape) / math.sqrt(math.prod(weight[1:]))).astype(np.float32)
        for weight in WEIGHTS
        for shape in (weight, weight[:1])
    ]
    return parameters, rng.random((BATCH, 1, 28, 28), np.float32), rng.integers(0, 10, BATCH)


def network_loss(nn: Any, parameters: Sequence[Any], x: Any, labels: Any) -> Any:
    for k in (0, 2):
        x = nn.relu(nn.max_pool(nn.conv(x, *parameters[k : k + 2], 1, 1, 1, 1), 2, 2, 0))
    hidden = nn.relu(nn.linear(x.reshape(BATCH, -1), *parameters[4:6]))
    return nn.cross_entropy(nn.linear(hidden, *parameters[6:]), labels)


# Each of these gives a finished call. A step's gives the loss, the gradients and the weights.


def use_jitfuse(layer: Layer | None, compiled: bool) -> Call:
    import jitfuse as jf

    jf.set_option("cache", "off")
    jf.set_option("tier", "native")
    if layer is None:
        weights, *batch = network_inputs()
        parameters = [jf.asarray(each) for each in weights]
        optimizer = jf.optim.AdamW(parameters, RATE, BETAS, EPSILON, DECAY)

        def step(*batch: jf.Array) -> list[jf.Array]:
            loss, gradients = jf.value_and_grad(partial(network_loss, jf.nn))(parameters, *batch)
            optimizer.step(gradients, loss)
            return [loss, *gradients]

        stepped = partial(jf.jit(step) if compiled else step, *map(jf.asarray, batch))
        return lambda: [*stepped(), *parameters]

    def weighed(arrays: Sequence[jf.Array], cotangent: jf.Array, kept: list[jf.Array]) -> jf.Array:
        kept.append(layer.apply(jf.nn, *arrays))
        return jf.sum(kept[0] * cotangent)

    def run(*arrays: jf.Array) -> list[jf.Array]:
        results = [] if layer.backward else [layer.apply(jf.nn, *arrays[:-1])]
        if layer.backward:
            results += jf.grad(weighed)(arrays[:-1], arrays[-1], results)
        jf.eval(*([] if compiled else results))
        return results

    return partial(jf.jit(run) if compiled else run, *map(jf.asarray, layer.inputs()))


def use_torch(layer: Layer | None, compiled: bool) -> Call:
    import torch

    functions = torch.nn.functional
    nn = SimpleNamespace(
        conv={3: functions.conv1d, 5: functions.conv3d}.get(
            len(layer.shape) if layer else 4, functions.conv2d
        ),
        max_pool=functions.max_pool2d,
        average_pool=functions.avg_pool2d,
        relu=functions.relu,
        linear=functions.linear,
        cross_entropy=functions.cross_entropy,
    )
    torch.compiler.reset()
    function = partial(layer.apply if layer else network_loss, nn)
    function = torch.compile(function) if compiled else function
    if layer is None:
        weights, *batch = network_inputs()
        parameters = [torch.tensor(each, requires_grad=True) for each in weights]
        optimizer = torch.optim.AdamW(parameters, RATE, BETAS, EPSILON, DECAY, fused=True)

        def step(*batch: Any) -> list[Any]:
            optimizer.zero_grad()
            loss = function(parameters, *batch)
            loss.backward()
            optimizer.step()
            return [loss, *(each.grad for each in parameters), *parameters]

        return partial(step, *map(torch.tensor, batch))

    *arrays, cotangent = (torch.tensor(each) for each in layer.inputs())
    arrays = [each.requires_grad_(layer.backward) for each in arrays]

    def run() -> list[Any]:
        y = function(*arrays)
        return [y, *(torch.autograd.grad(y, arrays, cotangent) if layer.backward else ())]

    return run


def jax_functions() -> SimpleNamespace:
    import jax

    def conv(x: Any, w: Any, b: Any, stride: int, padding: int, dilation: int, groups: int) -> Any:
        axes = x.ndim - 2
        options = [stride] * axes, [(padding, padding)] * axes, None, [dilation] * axes
        y = jax.lax.conv_general_dilated(x, w, *options, feature_group_count=groups)
        return y + b.reshape(-1, *[1] * axes)

    def pool(first: float, op: Any, x: Any, window: int, stride: int, padding: int) -> Any:
        pads = [(0, 0)] * 2 + [(padding, padding)] * 2
        shapes = (1, 1, window, window), (1, 1, stride, stride)
        return jax.lax.reduce_window(x, first, op, *shapes, pads)

    return SimpleNamespace(
        conv=conv,
        max_pool=partial(pool, -math.inf, jax.lax.max),
        average_pool=lambda x, window, *rest: pool(0.0, jax.lax.add, x, window, *rest) / window**2,
        relu=jax.nn.relu,
        linear=lambda x, w, b: x @ w.T + b,
        cross_entropy=lambda y, labels: -jax.nn.log_softmax(y)[np.arange(BATCH), labels].mean(),
    )


def use_jax(layer: Layer | None) -> Call:
    import jax

    jax.config.update("jax_enable_x64", bool(layer and layer.dtype == "float64"))
    nn = jax_functions()
    if layer is not None:

        def run(*arrays: Any) -> list[Any]:
            y, back = jax.vjp(partial(layer.apply, nn), *arrays[:-1])
            return [y, *(back(arrays[-1]) if layer.backward else ())]

        ran = partial(jax.jit(run), *jax.device_put(layer.inputs()))
        return lambda: jax.block_until_ready(ran())

    def adamw(count: Any, gradient: Any, weight: Any, mean: Any, square: Any) -> tuple[Any, ...]:
        mean = BETAS[0] * mean + (1 - BETAS[0]) * gradient
        square = BETAS[1] * square + (1 - BETAS[1]) * gradient**2
        spread = jax.numpy.sqrt(square / (1 - BETAS[1] ** count)) + EPSILON
        change = mean / (1 - BETAS[0] ** count) / spread + DECAY * weight
        return weight - RATE * change, mean, square

    def advance(state: Any, count: Any, *batch: Any) -> tuple[Any, ...]:
        parameters = [each[0] for each in state]
        loss, gradients = jax.value_and_grad(partial(network_loss, nn))(parameters, *batch)
        pairs = zip(state, gradients, strict=True)
        return [adamw(count, gradient, *each) for each, gradient in pairs], count + 1, loss

    weights, *batch = jax.device_put(network_inputs())
    carried = [[(each, each * 0, each * 0) for each in weights], np.float32(1)]
    advanced = jax.jit(advance, donate_argnums=0)

    def step() -> list[Any]:
        *carried[:], loss = jax.block_until_ready(advanced(*carried, *batch))
        return [loss]

    return step


LIBRARIES: dict[str, tuple[str, Callable[[Layer | None], Call]]] = {
    "jitfuse": ("jitfuse", partial(use_jitfuse, compiled=False)),
    "jf.jit": ("jitfuse", partial(use_jitfuse, compiled=True)),
    "torch": ("torch", partial(use_torch, compiled=False)),
    "inductor": ("torch", partial(use_torch, compiled=True)),
    "jax": ("jax", use_jax),
}


def serve(library: str, pipe: Connection, seconds: float) -> None:
    """For each case, sends its first results and then the times of each turn."""
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    while True:
        call = LIBRARIES[library][1](pipe.recv())
        pipe.send([np.array(x.detach().numpy() if hasattr(x, "detach") else x) for x in call()])
        for _ in range(ROUNDS):
            pipe.recv()
            pipe.send(time_turn(call, seconds / ROUNDS, SETTLING_SECONDS))


def distance(layer: Layer | None, ours: list[Host], theirs: list[Host]) -> float:
    """A step moves a weight so little that only the change would show a fault."""
    before = [] if layer else network_inputs()[0]
    origins = [0] * (len(theirs) - len(before)) + before
    triples = zip(ours, theirs, origins, strict=True)
    return float(np.max([np.linalg.norm(a - b) / np.linalg.norm(b - at) for a, b, at in triples]))


def compare(name: str, layer: Layer | None, pipes: dict[str, Connection]) -> bool:
    def ask(pipe: Connection, question: object) -> Any:
        pipe.send(question)
        return pipe.recv()

    results = {library: ask(pipe, layer) for library, pipe in pipes.items()}
    times: dict[str, list[float]] = {library: [] for library in pipes}
    for _ in range(ROUNDS):
        for library, pipe in pipes.items():
            times[library] += ask(pipe, None)
    ours = [library for library in ("jitfuse", "jf.jit") if library in pipes and "torch" in pipes]
    distances = [distance(layer, results[library], results["torch"]) for library in ours]
    cells = [f"{statistics.median(times[k]) * 1e3:.2f}" if k in times else "-" for k in LIBRARIES]
    print_row(name, *cells, f"{max(distances):.0e}" if distances else "-")
    return all(each <= TOLERANCE for each in distances)


def print_row(name: str, *cells: str) -> None:
    print(f"{name:44}" + "".join(f"{cell:>10}" for cell in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--libs", default=",".join(LIBRARIES), help="default: %(default)s")
    parser.add_argument("--only", default="", help="the rows whose names hold one of these words")
    parser.add_argument("--seconds", type=float, default=0.6, help="for each figure; default: 0.6")
    arguments = parser.parse_args()
    libraries = arguments.libs.split(",")
    if unknown := [name for name in libraries if name not in LIBRARIES]:
        parser.error(f"there is no {unknown[0]!r}; choose from {', '.join(LIBRARIES)}")
    cases: dict[str, Layer | None] = {"training step": None}
    for name, layer in LAYERS.items():
        cases |= {name: layer, f"{name}, with gradients": layer._replace(backward=True)}
    cases = {k: cases[k] for k in cases if any(word in k for word in arguments.only.split(","))}
    if not cases:
        parser.error(f"no row's name holds {arguments.only!r}")

    context, pipes = multiprocessing.get_context("spawn"), {}
    for library in libraries:
        if importlib.util.find_spec(LIBRARIES[library][0]):
            pipes[library], end = context.Pipe()
            context.Process(
                target=serve, args=(library, end, arguments.seconds), daemon=True
            ).start()
            end.close()
    print_row("ms", *LIBRARIES, "distance")
    wrong = [name for name, case in cases.items() if not compare(name, case, pipes)]
    for child in multiprocessing.active_children():
        child.terminate()
    if wrong:
        sys.exit(f"jitfuse and PyTorch disagree on: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
