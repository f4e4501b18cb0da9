"""The problems that training.py times, as NumPy arrays. Weights have PyTorch's layouts."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = dict[str, NDArray[Any]]

# An adaptive optimiser's first step shows only a gradient's sign. The next ones show its size.
CHECKED_STEPS = 3

# The recurrent networks take Adagrad's steps, with each element of the gradient clipped.
LETTERS, HIDDEN, LENGTH, SEQUENCES = 65, 50, 20, 20
ADAGRAD_RATE, GRADIENT_LIMIT = 0.05, 5.0

# The perceptron has ReLUs, and takes AdamW's steps with its default settings.
MLP_WIDTHS, MLP_BATCH = (784, 512, 256, 10), 128

# "Alan Turing theorized that computers would one day become", continued greedily.
PROMPT, NEW_TOKENS = [36235, 39141, 18765, 1143, 326, 9061, 561, 530, 1110, 1716], 64


class Problem(NamedTuple):
    """Steps take the batches in turn. There are too many to learn, so gradients do not vanish."""

    weights: Values
    inputs: NDArray[Any]
    targets: NDArray[Any]


class Trainer(NamedTuple):
    step: Callable[[], float]  # gives the loss, when the weights have been updated
    weights: Callable[[], Values]


def uniform(rng: np.random.Generator, inputs: int, *shape: int) -> NDArray[np.float32]:
    return rng.uniform(-(inputs**-0.5), inputs**-0.5, shape).astype(np.float32)


def recurrent(gates: int, rng: np.random.Generator) -> Problem:
    weights = {
        "embedding": rng.standard_normal((LETTERS, HIDDEN), np.float32),
        "input": uniform(rng, HIDDEN, gates * HIDDEN, HIDDEN),
        "recurrent": uniform(rng, HIDDEN, gates * HIDDEN, HIDDEN),
        "bias": uniform(rng, HIDDEN, gates * HIDDEN),
        "output": uniform(rng, HIDDEN, LETTERS, HIDDEN),
        "output_bias": uniform(rng, HIDDEN, LETTERS),
    }
    text = rng.integers(0, LETTERS, (200, LENGTH + 1, SEQUENCES))
    return Problem(weights, text[:, :-1].copy(), text[:, 1:].copy())


def perceptron(rng: np.random.Generator) -> Problem:
    weights = {}
    for layer, (inputs, outputs) in enumerate(itertools.pairwise(MLP_WIDTHS)):
        weights[f"weight{layer}"] = uniform(rng, inputs, outputs, inputs)
        weights[f"bias{layer}"] = uniform(rng, inputs, outputs)
    images = rng.standard_normal((200, MLP_BATCH, MLP_WIDTHS[0]), np.float32)
    return Problem(weights, images, rng.integers(0, MLP_WIDTHS[-1], images.shape[:2]))


PROBLEMS: dict[str, Callable[[np.random.Generator], Problem]] = {
    "rnn": partial(recurrent, 1),
    "lstm": partial(recurrent, 4),
    "mlp": perceptron,
}
