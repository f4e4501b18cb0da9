"""training.py's networks in jitfuse. All but the perceptron are the examples' own."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import char_rnn
import jitfuse as jf
from gpt2 import GPT2
from networks import (
    ADAGRAD_RATE,
    HIDDEN,
    MLP_WIDTHS,
    NEW_TOKENS,
    PROMPT,
    SEQUENCES,
    Problem,
    Trainer,
    Values,
)

Weights = dict[str, jf.Array]


def load(problem: Problem) -> tuple[Weights, Iterator[tuple[jf.Array, jf.Array]]]:
    pairs = zip(problem.inputs, problem.targets, strict=True)
    batches = [(jf.asarray(inputs), jf.asarray(targets)) for inputs, targets in pairs]
    return {name: jf.asarray(w) for name, w in problem.weights.items()}, itertools.cycle(batches)


def copies(weights: Weights) -> Values:
    return {name: np.array(weight) for name, weight in weights.items()}


def recurrent(cell: char_rnn.Cell, problem: Problem, lib: str) -> Trainer:
    weights, batches = load(problem)
    update = char_rnn.training_step(cell, weights, ADAGRAD_RATE)
    update = jf.jit(update) if lib == "jitfuse-jit" else update
    state = char_rnn.new_state(cell, SEQUENCES, HIDDEN)

    def step() -> float:
        nonlocal state
        loss, state = update(*next(batches), state)
        return float(loss)

    return Trainer(step, partial(copies, weights))


rnn, lstm = partial(recurrent, char_rnn.rnn), partial(recurrent, char_rnn.lstm)


def mlp(problem: Problem, lib: str) -> Trainer:
    weights, batches = load(problem)
    optimiser = jf.optim.AdamW(weights)

    def loss_of(weights: Weights, x: jf.Array, labels: jf.Array) -> jf.Array:
        for k in range(len(MLP_WIDTHS) - 1):
            x = jf.nn.linear(jf.nn.relu(x) if k else x, weights[f"weight{k}"], weights[f"bias{k}"])
        return jf.nn.cross_entropy(x, labels)

    def update(x: jf.Array, labels: jf.Array) -> Any:
        loss, gradients = jf.value_and_grad(loss_of)(weights, x, labels)
        optimiser.step(gradients, loss)
        return loss

    run = jf.jit(update) if lib == "jitfuse-jit" else update
    return Trainer(lambda: float(run(*next(batches))), partial(copies, weights))


def gpt2(folder: Path, lib: str) -> Callable[[], list[int]]:
    model = GPT2(folder)
    if lib == "jitfuse-jit":
        # Attention stays outside: its shapes change with every token.
        vars(model).update(feed_forward=jf.jit(model.feed_forward))
    return lambda: list(model.generate(PROMPT, NEW_TOKENS))
