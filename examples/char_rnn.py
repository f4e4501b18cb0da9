#!/usr/bin/env python3
"""Train a recurrent network to predict a text's next character, and print what it writes."""

from __future__ import annotations

import argparse
import itertools
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

import jitfuse as jf
from common import at_least, plot_file, report_losses, run

Weights = dict[str, jf.Array]
State = tuple[jf.Array, ...]  # the hidden row of each sequence, and for an LSTM its memory
Cell = Callable[[jf.Array, State], State]
Step = Callable[[jf.Array, jf.Array, State], tuple[jf.Array, State]]

GRADIENT_LIMIT = 5.0
SAMPLES = 4


def rnn(gates: jf.Array, state: State) -> State:
    return (jf.tanh(gates),)


def lstm(gates: jf.Array, state: State) -> State:
    admit, keep, new, show = jf.split(gates, 4, axis=-1)
    memory = jf.nn.sigmoid(keep) * state[1] + jf.nn.sigmoid(admit) * jf.tanh(new)
    return jf.nn.sigmoid(show) * jf.tanh(memory), memory


CELLS = {"rnn": rnn, "lstm": lstm}


def new_weights(cell: Cell, letters: int, hidden: int, rng: jf.random.Generator) -> Weights:
    gates = 4 * hidden if cell is lstm else hidden
    shapes = {
        "input": (gates, hidden),
        "recurrent": (gates, hidden),
        "bias": (gates,),
        "output": (letters, hidden),
        "output_bias": (letters,),
    }
    weights = {
        name: (2 * rng.random(shape, jf.float32) - 1) / hidden**0.5
        for name, shape in shapes.items()
    }
    return {"embedding": rng.standard_normal((letters, hidden), jf.float32), **weights}


def new_state(cell: Cell, batch: int, hidden: int) -> State:
    return tuple(jf.zeros((batch, hidden), jf.float32) for _ in range(2 if cell is lstm else 1))


def predict(cell: Cell, weights: Weights, text: jf.Array, state: State) -> tuple[jf.Array, State]:
    """The logits of what follows each character of `text`, whose axes are time and sequence."""
    embedded, outputs = jf.nn.embedding(text, weights["embedding"]), []
    for row in jf.nn.linear(embedded, weights["input"], weights["bias"]):
        state = cell(row + jf.nn.linear(state[0], weights["recurrent"]), state)
        outputs.append(state[0])
    return jf.nn.linear(jf.concat(outputs), weights["output"], weights["output_bias"]), state


def training_step(cell: Cell, weights: Weights, rate: float) -> Step:
    """A function that improves `weights` in place, and gives the loss and the state to go on."""
    optimiser = jf.optim.Adagrad(weights, lr=rate)

    def step(text: jf.Array, following: jf.Array, state: State) -> tuple[jf.Array, State]:
        def loss_of(weights: Weights) -> tuple[jf.Array, State]:
            logits, last = predict(cell, weights, text, state)
            return jf.nn.cross_entropy(logits, following.ravel()), last

        (loss, last), gradients = jf.value_and_grad(loss_of, has_aux=True)(weights)
        optimiser.step(jf.optim.clip_grad_value(gradients, GRADIENT_LIMIT), loss, *last)
        return loss, last

    return step


def write(cell: Cell, weights: Weights, first: int, rng: jf.random.Generator) -> Iterator[int]:
    letter, state = first, new_state(cell, 1, weights["embedding"].shape[1])
    while True:
        logits, state = predict(cell, weights, jf.asarray([[letter]]), state)
        letter = int(rng.choice(logits.size, p=jf.nn.softmax(logits[0].astype(jf.float64))))
        yield letter


def read_text(path: Path, least: int) -> str:
    try:
        text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        text = None
    # UTF-16 with no byte-order mark can pass for UTF-8, but is full of NULs.
    if text is None or "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8")
    if len(text) < least:
        raise ValueError(
            f"{path} has {len(text)} characters, and a step needs {least}; "
            "give a longer text, or a smaller --batch or --length"
        )
    return text


def train(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    text = read_text(args.text, args.batch * (args.length + 1))
    alphabet = sorted(set(text))
    numbers = {letter: number for number, letter in enumerate(alphabet)}
    print(f"text: {len(text)} characters, {len(alphabet)} different")

    # Each sequence of the batch reads its own part of the text, and keeps its state between steps.
    whole = jf.asarray([numbers[letter] for letter in text[: len(text) - len(text) % args.batch]])
    parts = whole.reshape(args.batch, -1).T.copy()
    starts = itertools.cycle(range(0, len(parts) - args.length, args.length))

    cell, rng = CELLS[args.cell], jf.random.default_rng(args.seed)
    weights = new_weights(cell, len(alphabet), args.hidden, rng)
    step, losses = jf.jit(training_step(cell, weights, args.rate)), []
    for done in (bar := tqdm(range(1, args.steps + 1), unit="step", disable=None)):
        if (start := next(starts)) == 0:
            state = new_state(cell, args.batch, args.hidden)
        window = parts[start : start + args.length + 1]
        loss, state = step(window[:-1], window[1:], state)
        losses.append(float(loss))
        if not losses[-1] < jf.inf:
            raise ValueError(f"the loss is {losses[-1]} at step {done}; try a lower --rate")
        bar.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
        if done * SAMPLES % args.steps < SAMPLES:
            sample = itertools.islice(write(cell, weights, numbers[text[0]], rng), args.sample)
            bar.write(f"---- after {done} steps\n{''.join(alphabet[k] for k in sample)}")
    report_losses(losses, f"Character {args.cell.upper()}", args.plot)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("text", type=Path, help="a file of UTF-8 text")
    add("--cell", choices=CELLS, default="rnn", help="the kind of network")
    add("--hidden", type=at_least(1), default=128, help="the width of its state")
    add("--length", type=at_least(1), default=20, help="characters of each sequence in a step")
    add("--batch", type=at_least(1), default=20, help="sequences in a step")
    add("--steps", type=at_least(1), default=5000, help="steps of training")
    add("--rate", type=at_least(0.0), default=0.05, help="Adagrad's learning rate")
    add("--sample", type=at_least(0), default=200, help="characters in a sample")
    add("--seed", type=at_least(0), default=0, help="for the first weights and the samples")
    add("--plot", type=plot_file, default="loss.svg", help="a file for the plot of the loss")
    run(train, parser)


if __name__ == "__main__":
    main()
