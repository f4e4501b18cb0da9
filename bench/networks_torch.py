"""training.py's networks in PyTorch, with its own modules and optimisers."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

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
    Values,
)


def load(problem: Problem) -> tuple[dict[str, Any], Iterator[tuple[Any, Any]]]:
    weights = {name: torch.nn.Parameter(torch.tensor(w)) for name, w in problem.weights.items()}
    pairs = zip(torch.tensor(problem.inputs), torch.tensor(problem.targets), strict=True)
    return weights, itertools.cycle(list(pairs))


def copies(weights: dict[str, Any]) -> Values:
    return {name: weight.detach().numpy().copy() for name, weight in weights.items()}


def recurrent(is_lstm: bool, problem: Problem, lib: str) -> Trainer:
    weights, batches = load(problem)
    optimiser = torch.optim.Adagrad(weights.values(), lr=ADAGRAD_RATE, fused=lib != "torch")

    # The module has a second bias, which stays at zero.
    layer = (torch.nn.LSTM if is_lstm else torch.nn.RNN)(HIDDEN, HIDDEN)
    layer.weight_ih_l0, layer.weight_hh_l0 = weights["input"], weights["recurrent"]
    layer.bias_ih_l0 = weights["bias"]
    layer.bias_hh_l0.requires_grad_(False).zero_()
    state = [torch.zeros(1, SEQUENCES, HIDDEN) for _ in range(1 + is_lstm)]

    def unrolled(embedded: Any, state: Any) -> tuple[Any, Any]:
        """The module as a loop, since torch.compile leaves the module itself alone."""
        hidden, memory = state if is_lstm else (state, state)
        outputs = []
        for row in functional.linear(embedded, weights["input"], weights["bias"]):
            gates = row + functional.linear(hidden, weights["recurrent"])
            if is_lstm:
                admit, keep, new, show = gates.chunk(4, -1)
                memory = keep.sigmoid() * memory + admit.sigmoid() * new.tanh()
            hidden = show.sigmoid() * memory.tanh() if is_lstm else gates.tanh()
            outputs.append(hidden)
        return torch.cat(outputs), (hidden, memory) if is_lstm else hidden

    def loss_of(text: Any, following: Any, state: list[Any]) -> tuple[Any, list[Any]]:
        embedded = functional.embedding(text, weights["embedding"])
        outputs, last = (unrolled if lib == "inductor" else layer)(
            embedded, state if is_lstm else state[0]
        )
        logits = functional.linear(outputs.flatten(0, 1), weights["output"], weights["output_bias"])
        loss = functional.cross_entropy(logits, following.ravel())
        return loss, [part.detach() for part in (last if is_lstm else [last])]

    forward = torch.compile(loss_of) if lib == "inductor" else loss_of

    def step() -> float:
        optimiser.zero_grad()
        loss, state[:] = forward(*next(batches), state)
        loss.backward()
        torch.nn.utils.clip_grad_value_(weights.values(), GRADIENT_LIMIT)
        optimiser.step()
        return float(loss.detach())

    return Trainer(step, partial(copies, weights))


rnn, lstm = partial(recurrent, False), partial(recurrent, True)


def mlp(problem: Problem, lib: str) -> Trainer:
    weights, batches = load(problem)
    optimiser = torch.optim.AdamW(weights.values(), fused=lib != "torch")

    def loss_of(x: Any, labels: Any) -> Any:
        for k in range(len(MLP_WIDTHS) - 1):
            x = functional.linear(x.relu() if k else x, weights[f"weight{k}"], weights[f"bias{k}"])
        return functional.cross_entropy(x, labels)

    forward = torch.compile(loss_of) if lib == "inductor" else loss_of

    def step() -> float:
        optimiser.zero_grad()
        loss = forward(*next(batches))
        loss.backward()
        optimiser.step()
        return float(loss.detach())

    return Trainer(step, partial(copies, weights))


def gpt2(folder: Path, lib: str) -> Callable[[], list[int]]:
    from transformers import GPT2LMHeadModel

    model = GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float32).eval()
    forward = torch.compile(model, dynamic=True) if lib == "inductor" else model

    def generate() -> list[int]:
        tokens: list[int] = []
        cache = None
        with torch.inference_mode():
            for _ in range(NEW_TOKENS):
                unread = torch.tensor([tokens[-1:] or PROMPT])
                output = forward(unread, past_key_values=cache, use_cache=True, logits_to_keep=1)
                cache = output.past_key_values
                tokens.append(int(output.logits[0, -1].argmax()))
        return tokens

    return generate
