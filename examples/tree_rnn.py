#!/usr/bin/env python3
"""Train a recursive network to do arithmetic modulo 5. Each expression makes another graph."""

from __future__ import annotations

import argparse
import operator
import random
from typing import NamedTuple

import jitfuse as jf
from common import at_least, plot_file, report_losses, run

Weights = dict[str, jf.Array]

MODULUS = 5
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
WIDTH, INNER_WIDTH = 16, 64
TRAINING_SIZES, TEST_SIZES = (1, 8), (4, 16)  # the fewest and the most operators


class Tree(NamedTuple):
    value: int
    symbol: str = ""
    operands: tuple[Tree, ...] = ()

    def __str__(self) -> str:
        if not self.operands:
            return str(self.value)
        return f"({self.operands[0]} {self.symbol} {self.operands[1]})"


def random_tree(operators: int, rng: random.Random) -> Tree:
    if not operators:
        return Tree(rng.randrange(MODULUS))
    symbol, on_left = rng.choice(list(OPERATORS)), rng.randrange(operators)
    left, right = random_tree(on_left, rng), random_tree(operators - 1 - on_left, rng)
    return Tree(OPERATORS[symbol](left.value, right.value) % MODULUS, symbol, (left, right))


def new_weights(rng: jf.random.Generator) -> Weights:
    shapes = {
        "digits": (MODULUS, WIDTH),
        "inner": (len(OPERATORS), INNER_WIDTH, 2 * WIDTH),
        "inner_bias": (len(OPERATORS), INNER_WIDTH),
        "outer": (len(OPERATORS), WIDTH, INNER_WIDTH),
    }
    return {
        name: rng.standard_normal(shape, jf.float32) / shape[-1] ** 0.5
        for name, shape in shapes.items()
    }


def encode(weights: Weights, tree: Tree, visited: list[tuple[jf.Array, int]]) -> jf.Array:
    """A vector for the tree. `visited` receives each operator's, with the value it stands for."""
    if not tree.operands:
        return weights["digits"][tree.value]
    k = list(OPERATORS).index(tree.symbol)
    operands = jf.concat([encode(weights, operand, visited) for operand in tree.operands])
    inner = jf.nn.relu(jf.nn.linear(operands, weights["inner"][k], weights["inner_bias"][k]))
    vector = jf.tanh(jf.nn.linear(inner, weights["outer"][k]))
    visited.append((vector, tree.value))
    return vector


def loss_of(weights: Weights, tree: Tree) -> jf.Array:
    """Each operator's vector should be most like that of the digit which is its value."""
    visited: list[tuple[jf.Array, int]] = []
    encode(weights, tree, visited)
    vectors, values = zip(*visited, strict=True)
    logits = jf.nn.linear(jf.stack(vectors), weights["digits"])
    return jf.nn.cross_entropy(logits, jf.asarray(values))


def answer(weights: Weights, tree: Tree) -> int:
    return int(jf.argmax(jf.nn.linear(encode(weights, tree, []), weights["digits"])))


def train(args: argparse.Namespace) -> None:
    from tqdm import trange

    rng = random.Random(args.seed)
    held_out = [random_tree(rng.randint(*TEST_SIZES), rng) for _ in range(args.tests)]
    weights = new_weights(jf.random.default_rng(args.seed))
    optimiser, losses, compiles = jf.optim.Adagrad(weights, lr=args.rate), [], []
    for _ in (bar := trange(args.steps, unit="tree", disable=None)):
        while (tree := random_tree(rng.randint(*TRAINING_SIZES), rng)) in held_out:
            pass
        loss, gradients = jf.value_and_grad(loss_of)(weights, tree)
        optimiser.step(gradients, loss)
        losses.append(float(loss))
        compiles.append(jf.stats()["compiles"])
        bar.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)

    answers = [answer(weights, tree) for tree in held_out]
    for tree, given in list(zip(held_out, answers, strict=True))[:3]:
        print(f"{tree} = {tree.value}; the network says {given}")
    right = sum(tree.value == given for tree, given in zip(held_out, answers, strict=True))
    print(f"held out: {right} of {len(held_out)} right")
    print(f"kernels: {compiles[-1]} compiled, the last at step {compiles.index(compiles[-1]) + 1}")
    report_losses(losses, "Tree-recursive network", args.plot)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--steps", type=at_least(1), default=3000, help="expressions to train on, one at a time")
    add("--tests", type=at_least(1), default=500, help="expressions to hold out")
    add("--rate", type=at_least(0.0), default=0.05, help="Adagrad's learning rate")
    add("--seed", type=at_least(0), default=0, help="for the expressions and the first weights")
    add("--plot", type=plot_file, default="loss.svg", help="a file for the plot of the loss")
    run(train, parser)


if __name__ == "__main__":
    main()
