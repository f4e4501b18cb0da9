#!/usr/bin/env python3
"""Continue a text with GPT-2."""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jitfuse as jf
from common import at_least, run

FILES = ["config.json", "model.safetensors", "tokenizer.json"]
SHORTEST_SPAN = 64  # of attention. Very short rows would get kernels of their own.
VARIANT = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if not isinstance(config, dict):
        raise ValueError(f"{path} is not a JSON object")
    for name, value in VARIANT.items():
        if config.get(name, value) != value:
            raise ValueError(f"{path}: {name} is {config[name]!r}, and must be {value!r}")
    for name in "n_layer", "n_head", "n_embd", "n_positions", "vocab_size":
        if type(config.get(name)) is not int or config[name] < 1:
            raise ValueError(f"{path}: {name} must be a positive integer")
    if config["n_embd"] % config["n_head"]:
        raise ValueError(f"{path}: n_embd must be a multiple of n_head")
    if type(config.setdefault("layer_norm_epsilon", 1e-5)) not in (int, float):
        raise ValueError(f"{path}: layer_norm_epsilon must be a number")
    return config


class GPT2:
    """The network in a folder, and the keys and values of the tokens that it has read."""

    def __init__(self, folder: Path) -> None:
        config = read_config(folder / "config.json")
        self.layers, self.heads, self.width = config["n_layer"], config["n_head"], config["n_embd"]
        self.positions, self.vocabulary = config["n_positions"], config["vocab_size"]
        self.inner_width = config.get("n_inner") or 4 * self.width
        self.epsilon = config["layer_norm_epsilon"]
        self.end_of_text = config.get("eos_token_id")

        self.path = folder / "model.safetensors"
        self.weights: dict[str, jf.Array] = {
            name.removeprefix("transformer."): array.astype(jf.float32, copy=False)
            for name, array in jf.load_safetensors(self.path).items()
        }
        shape = (self.heads, self.positions, self.width // self.heads)
        self.keys = [jf.zeros(shape, jf.float32) for _ in range(self.layers)]
        self.values = [jf.zeros(shape, jf.float32) for _ in range(self.layers)]
        self.visible = jf.tril(jf.ones((self.positions, self.positions), jf.bool))
        jf.eval(self.visible, *self.weights.values())

    def weight(self, name: str, *shape: int) -> jf.Array:
        if name not in self.weights or self.weights[name].shape != shape:
            raise ValueError(f"{self.path} has no {name} of shape {shape}, as config.json asks")
        return self.weights[name]

    def norm(self, name: str, x: jf.Array) -> jf.Array:
        gain, bias = (self.weight(f"{name}.{part}", self.width) for part in ("weight", "bias"))
        return jf.nn.layer_norm(x, (self.width,), gain, bias, self.epsilon)

    def dense(self, name: str, x: jf.Array, outputs: int) -> jf.Array:
        matrix = self.weight(f"{name}.weight", x.shape[-1], outputs)
        return x @ matrix + self.weight(f"{name}.bias", outputs)

    def attend(self, layer: int, x: jf.Array, start: int) -> jf.Array:
        end, keys, values = start + len(x), self.keys[layer], self.values[layer]
        normal = self.norm(f"h.{layer}.ln_1", x)
        parts = self.dense(f"h.{layer}.attn.c_attn", normal, 3 * self.width)
        query, key, value = parts.reshape(len(x), 3, self.heads, -1).transpose(1, 2, 0, 3)
        keys[:, start:end], values[:, start:end] = key, value
        span = min(max(end, SHORTEST_SPAN), self.positions)
        visible = self.visible[start:end, :span]
        mixed = jf.nn.scaled_dot_product_attention(query, keys[:, :span], values[:, :span], visible)
        mixed = mixed.transpose(1, 0, 2).reshape(x.shape)
        return x + self.dense(f"h.{layer}.attn.c_proj", mixed, self.width)

    def feed_forward(self, layer: int, x: jf.Array) -> jf.Array:
        inner = self.dense(f"h.{layer}.mlp.c_fc", self.norm(f"h.{layer}.ln_2", x), self.inner_width)
        return x + self.dense(f"h.{layer}.mlp.c_proj", jf.nn.gelu(inner, "tanh"), self.width)

    def read(self, tokens: Sequence[int], start: int = 0) -> jf.Array:
        """The last layer's row for each token. They follow the first `start` that were read."""
        x = jf.nn.embedding(jf.asarray(tokens), self.embeddings())
        x = x + self.weight("wpe.weight", self.positions, self.width)[start : start + len(tokens)]
        for layer in range(self.layers):
            x = self.feed_forward(layer, self.attend(layer, x, start))
        return self.norm("ln_f", x)

    def embeddings(self) -> jf.Array:
        return self.weight("wte.weight", self.vocabulary, self.width)

    def logits(self, rows: jf.Array) -> jf.Array:
        return jf.nn.linear(rows, self.embeddings())

    def generate(
        self,
        prompt: Sequence[int],
        count: int,
        temperature: float = 0.0,
        top_k: int = 0,
        seed: int | None = None,
    ) -> Iterator[int]:
        """The next `count` tokens: the likeliest, or with a temperature, random ones."""
        if not prompt:
            raise ValueError("the prompt is empty")
        if max(prompt) >= self.vocabulary:
            raise ValueError(f"the tokenizer is another model's: it gave the token {max(prompt)}")
        if len(prompt) + count > self.positions:
            raise ValueError(
                f"the model has room for {self.positions} tokens: too few for the prompt's "
                f"{len(prompt)} and {count} more"
            )
        rng, start, unread = jf.random.default_rng(seed), 0, prompt
        for _ in range(count):
            logits = self.logits(self.read(unread, start)[-1])
            if temperature:
                if 0 < top_k < len(logits):
                    logits = jf.where(logits >= jf.sort(logits)[-top_k], logits, -jf.inf)
                # With Gumbel noise added, the largest is a draw from the softmax.
                logits = logits - temperature * jf.log(rng.exponential(size=len(logits)))
            start, unread = start + len(unread), [int(jf.argmax(logits))]
            yield unread[0]


def find_model(name: str) -> Path:
    """A folder, or the download of a name on Hugging Face."""
    folder = Path(name)
    if not folder.exists() and name.count("/") == 1 and not name.startswith((".", "/")):
        from huggingface_hub import snapshot_download

        try:
            folder = Path(snapshot_download(name, allow_patterns=FILES))
        except (OSError, ValueError) as error:
            raise ValueError(f"{name} is no folder, and could not be downloaded: {error}") from None
    if not folder.is_dir():
        raise ValueError(f"there is no folder {name}")
    if missing := [file for file in FILES if not (folder / file).is_file()]:
        raise ValueError(f"{name} has no {', '.join(missing)}")
    return folder


def read_tokenizer(path: Path) -> Any:
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(path))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from 1.0 on
    except Exception as error:  # It raises nothing narrower.
        raise ValueError(f"{path} is damaged: {error}") from None


def continue_text(args: argparse.Namespace) -> None:
    if args.prompt != args.prompt.encode(errors="replace").decode():
        raise ValueError("the prompt has bytes that are not text in this locale's encoding")
    folder = find_model(args.model)
    model, tokenizer = GPT2(folder), read_tokenizer(folder / "tokenizer.json")
    prompt = tokenizer.encode(args.prompt).ids
    tokens, shown, times = list(prompt), "", []
    for token in model.generate(prompt, args.tokens, args.temperature, args.top_k, args.seed):
        times.append(time.perf_counter())
        tokens.append(token)
        # A token may end within a character, which then waits for its other bytes.
        text = tokenizer.decode(tokens).rstrip("\N{REPLACEMENT CHARACTER}")
        print(text.removeprefix(shown), end="", flush=True)
        shown = text
        if token == model.end_of_text:
            break
    print()
    if len(times) > 1:
        print(f"{(len(times) - 1) / (times[-1] - times[0]):.1f} tokens/s", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("prompt")
    add("--model", default="openai-community/gpt2", help="a folder, or a name on Hugging Face")
    add("--tokens", type=at_least(1), default=50, help="how many to add, at most")
    add("--temperature", type=at_least(0.0), default=0.0, help="0, the default, is greedy")
    add("--top-k", type=at_least(0), default=50, help="draw from the likeliest so many; 0: all")
    add("--seed", type=at_least(0))
    run(continue_text, parser)


if __name__ == "__main__":
    main()
