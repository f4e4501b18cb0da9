"""training.py's networks in JAX. Each step is one jitted function, which is given its buffers."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from networks import (
    ADAGRAD_RATE,
    GRADIENT_LIMIT,
    HIDDEN,
    MLP_WIDTHS,
    NEW_TOKENS,
    PROMPT,
    SEQUENCES,
    Problem,
    Trainer,
)


def trainer(update: Callable[..., Any], problem: Problem, *state: Any) -> Trainer:
    """`update` takes a list of the weights and `state`, and a batch. It gives those and a loss."""
    held = jax.tree.map(jnp.array, [problem.weights, *state])
    batches = itertools.cycle(jax.device_put([*zip(problem.inputs, problem.targets, strict=True)]))
    jitted = jax.jit(update, donate_argnums=0)

    def step() -> float:
        held[:], loss = jitted(held, *next(batches))
        return float(loss)

    return Trainer(step, lambda: jax.tree.map(np.array, held[0]))


def cross_entropy(logits: Any, targets: Any) -> Any:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), targets[..., None], -1).mean()


def recurrent(is_lstm: bool, problem: Problem, lib: str) -> Trainer:
    def loss_of(weights: Any, state: Any, text: Any, following: Any) -> Any:
        def cell(state: Any, row: Any) -> Any:
            gates = row + state[0] @ weights["recurrent"].T
            if not is_lstm:
                return [hidden := jnp.tanh(gates)], hidden
            admit, keep, new, show = jnp.split(gates, 4, -1)
            memory = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(admit) * jnp.tanh(new)
            return [hidden := jax.nn.sigmoid(show) * jnp.tanh(memory), memory], hidden

        rows = weights["embedding"][text] @ weights["input"].T + weights["bias"]
        last, outputs = jax.lax.scan(cell, state, rows)
        logits = outputs @ weights["output"].T + weights["output_bias"]
        return cross_entropy(logits, following), last

    def update(held: Any, text: Any, following: Any) -> Any:
        weights, sums, state = held
        both = jax.value_and_grad(loss_of, has_aux=True)
        (loss, last), gradients = both(weights, state, text, following)
        for name, gradient in gradients.items():
            clipped = jnp.clip(gradient, -GRADIENT_LIMIT, GRADIENT_LIMIT)
            sums[name] += clipped**2
            weights[name] -= ADAGRAD_RATE * clipped / (jnp.sqrt(sums[name]) + 1e-10)
        return [weights, sums, last], loss

    state = [np.zeros((SEQUENCES, HIDDEN), np.float32)] * (1 + is_lstm)
    return trainer(update, problem, jax.tree.map(np.zeros_like, problem.weights), state)


rnn, lstm = partial(recurrent, False), partial(recurrent, True)


def mlp(problem: Problem, lib: str) -> Trainer:
    def loss_of(weights: Any, x: Any, labels: Any) -> Any:
        for k in range(len(MLP_WIDTHS) - 1):
            x = (jax.nn.relu(x) if k else x) @ weights[f"weight{k}"].T + weights[f"bias{k}"]
        return cross_entropy(x, labels)

    def update(held: Any, x: Any, labels: Any) -> Any:
        weights, means, squares, steps = held
        loss, gradients = jax.value_and_grad(loss_of)(weights, x, labels)
        for name, gradient in gradients.items():
            means[name] = 0.9 * means[name] + 0.1 * gradient
            squares[name] = 0.999 * squares[name] + 0.001 * gradient**2
            mean, square = means[name] / (1 - 0.9**steps), squares[name] / (1 - 0.999**steps)
            weights[name] -= 1e-3 * (mean / (jnp.sqrt(square) + 1e-8) + 1e-2 * weights[name])
        return [weights, means, squares, steps + 1], loss

    zeros = jax.tree.map(np.zeros_like, problem.weights)
    return trainer(update, problem, zeros, zeros, np.float32(1))


def gpt2(folder: Path, lib: str) -> Callable[[], list[int]]:
    from safetensors.numpy import load_file

    config = json.loads((folder / "config.json").read_bytes())
    weights = {
        name.removeprefix("transformer."): jnp.asarray(weight, jnp.float32)
        for name, weight in load_file(folder / "model.safetensors").items()
    }
    heads, room = config["n_head"], len(PROMPT) + NEW_TOKENS

    def read(weights: Any, caches: Any, tokens: Any, start: Any) -> Any:
        """Shapes are fixed, so attention covers the whole cache, under a mask."""

        def norm(name: str, x: Any) -> Any:
            x = (x - x.mean(-1, keepdims=True)) / jnp.sqrt(
                x.var(-1, keepdims=True) + config["layer_norm_epsilon"]
            )
            return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

        def dense(name: str, x: Any) -> Any:
            return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

        places = start + jnp.arange(len(tokens))
        x = weights["wte.weight"][tokens] + weights["wpe.weight"][places]
        for k, cache in enumerate(caches):
            parts = dense(f"h.{k}.attn.c_attn", norm(f"h.{k}.ln_1", x))
            query, *new = parts.reshape(len(x), 3, heads, -1).swapaxes(0, 1)
            cache[:] = [
                jax.lax.dynamic_update_slice_in_dim(old, rows, start, 0)
                for old, rows in zip(cache, new, strict=True)
            ]
            visible = jnp.arange(room) <= places[:, None]
            mixed = jax.nn.dot_product_attention(query, *cache, mask=visible[None])
            x += dense(f"h.{k}.attn.c_proj", mixed.reshape(x.shape))
            inner = jax.nn.gelu(dense(f"h.{k}.mlp.c_fc", norm(f"h.{k}.ln_2", x)))
            x += dense(f"h.{k}.mlp.c_proj", inner)
        return jnp.argmax(weights["wte.weight"] @ norm("ln_f", x[-1])), caches

    jitted = jax.jit(read, donate_argnums=1)

    def generate() -> list[int]:
        shape, tokens = (room, heads, config["n_embd"] // heads), list(PROMPT)
        caches = [[jnp.zeros(shape), jnp.zeros(shape)] for _ in range(config["n_layer"])]
        start = 0
        while len(tokens) < room:
            token, caches = jitted(weights, caches, np.array(tokens[start:]), start)
            start = len(tokens)
            tokens.append(int(token))
        return tokens[len(PROMPT) :]

    return generate
