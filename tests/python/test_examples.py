"""The Python examples, and the benchmark that times them. Nothing here needs a network."""

import importlib
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import jitfuse as jf
from support import counting

pytestmark = pytest.mark.cpu

ROOT = Path(__file__).resolve().parents[2]
LAYERS, HEADS, WIDTH, POSITIONS, VOCABULARY = 2, 3, 24, 200, 256
SENTENCE = "the quick brown fox jumps over the lazy dog, naïvely.\n"


@pytest.fixture(autouse=True)
def examples(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture
def example(monkeypatch, capsys):
    """Runs an example in this process, and gives what it printed."""

    def call(name, *arguments):
        monkeypatch.setattr(sys, "argv", [f"{name}.py", *map(str, arguments)])
        importlib.import_module(name).main()
        return capsys.readouterr().out

    return call


# ---- GPT-2 ----


@pytest.fixture(scope="module")
def weights():
    shapes = {"wte.weight": (VOCABULARY, WIDTH), "wpe.weight": (POSITIONS, WIDTH)}
    parts = {
        "ln_1": (WIDTH,),
        "attn.c_attn": (WIDTH, 3 * WIDTH),
        "attn.c_proj": (WIDTH, WIDTH),
        "ln_2": (WIDTH,),
        "mlp.c_fc": (WIDTH, 4 * WIDTH),
        "mlp.c_proj": (4 * WIDTH, WIDTH),
    }
    parts = {f"h.{k}.{name}": shape for k in range(LAYERS) for name, shape in parts.items()}
    for name, shape in {**parts, "ln_f": (WIDTH,)}.items():
        shapes.update({f"{name}.weight": shape, f"{name}.bias": shape[-1:]})
    rng = np.random.default_rng(0)
    spread = {name: 0.05 if name.endswith("bias") else 0.5 for name in shapes}
    return {name: spread[name] * rng.standard_normal(shapes[name], np.float32) for name in shapes}


@pytest.fixture
def folder(weights, tmp_path):
    """A tiny GPT-2, with a token for each byte."""
    folder = tmp_path / "tiny"
    folder.mkdir()
    sizes = {"n_layer": LAYERS, "n_head": HEADS, "n_embd": WIDTH, "n_positions": POSITIONS}
    (folder / "config.json").write_text(json.dumps({**sizes, "vocab_size": VOCABULARY}))
    jf.save_safetensors(
        folder / "model.safetensors", {f"transformer.{name}": w for name, w in weights.items()}
    )
    # The format spells an invisible byte with a letter from U+0100 on.
    invisible = [byte for byte in range(256) if byte == 32 or not chr(byte).isprintable()]
    vocabulary = {chr(256 + invisible.index(b) if b in invisible else b): b for b in range(256)}
    by_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    tokenizer = {"version": "1.0", "pre_tokenizer": by_bytes, "decoder": by_bytes}
    tokenizer.update(added_tokens=[], model={"type": "BPE", "vocab": vocabulary, "merges": []})
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


@pytest.fixture
def model(folder):
    return importlib.import_module("gpt2").GPT2(folder)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def reference_logits(weights, tokens):
    """In float64, and with no cache."""

    def norm(name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def dense(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][tokens].astype(np.float64) + weights["wpe.weight"][: len(tokens)]
    mask = np.where(np.tri(len(tokens)), 0, -np.inf)
    for k in range(LAYERS):
        parts = np.split(dense(f"h.{k}.attn.c_attn", norm(f"h.{k}.ln_1", x)), 3 * HEADS, axis=1)
        heads = [
            softmax(query @ key.T / np.sqrt(WIDTH / HEADS) + mask) @ value
            for query, key, value in (parts[head::HEADS] for head in range(HEADS))
        ]
        x = x + dense(f"h.{k}.attn.c_proj", np.hstack(heads))
        y = dense(f"h.{k}.mlp.c_fc", norm(f"h.{k}.ln_2", x))
        y = y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3)))
        x = x + dense(f"h.{k}.mlp.c_proj", y)
    return norm("ln_f", x) @ weights["wte.weight"].T


def reference_text(weights, prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(reference_logits(weights, tokens)[-1].argmax()))
    return tokens[len(prompt) :]


@pytest.mark.parametrize("starts", [[0], [0, 7, 8, 9, 20], range(30)])
def test_logits_whatever_the_pieces_read(model, weights, starts):
    tokens = np.random.default_rng(1).integers(0, VOCABULARY, 30).tolist()
    pieces = zip(starts, [*starts[1:], len(tokens)], strict=True)
    got = [np.asarray(model.logits(model.read(tokens[a:b], a))) for a, b in pieces]
    np.testing.assert_allclose(np.vstack(got), reference_logits(weights, tokens), atol=1e-4)


def test_greedy_text_and_a_second_one(model, weights):
    for prompt in [5, 6, 7, 8], [200]:
        want = reference_text(weights, prompt, 20)
        assert len(set(want)) > 3
        assert list(model.generate(prompt, 20)) == want
        assert list(model.generate(prompt, 20, temperature=2.0, top_k=1)) == want


def test_samples_follow_the_softmax_of_the_likeliest(model, weights):
    logits = reference_logits(weights, [9])[-1]
    likeliest = np.argsort(logits)[-4:]
    drawn = [next(model.generate([9], 1, 0.5, 4, seed)) for seed in range(300)]
    assert set(drawn) <= set(likeliest)
    shares = np.bincount(drawn, minlength=VOCABULARY)[likeliest] / len(drawn)
    np.testing.assert_allclose(shares, softmax(logits[likeliest] / 0.5), atol=0.08)


def test_a_growing_sequence_compiles_nothing_and_copies_no_cache(model):
    tokens = model.generate([1, 2], POSITIONS - 2)
    for _ in range(2):
        next(tokens)
    with counting() as grown:
        with jf.profile() as profile:
            next(tokens)
        assert len(list(tokens)) == POSITIONS - 5
    assert grown["compiles"] == 0
    assert sum(row.bytes_written for row in profile.rows) < POSITIONS * WIDTH * 4


def test_the_text_printed(example, folder, weights):
    tokens = reference_text(weights, "é, a".encode(), 12)
    want = "é, a" + bytes(tokens).decode(errors="replace").rstrip("\N{REPLACEMENT CHARACTER}")
    assert example("gpt2", "é, a", "--model", folder, "--tokens", 12) == want + "\n"

    sampled = ("gpt2", "a", "--model", folder, "--temperature", 1, "--seed")
    assert example(*sampled, 1) == example(*sampled, 1) != example(*sampled, 2)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", lambda data: data[:-1], "config.json is not JSON"),
        ("config.json", lambda data: b"[]", "not a JSON object"),
        ("config.json", lambda data: b"{}", "n_layer must be a positive integer"),
        ("config.json", lambda data: data.replace(b"256", b"64"), "another model's"),
        ("config.json", lambda data: data.replace(b": 3,", b": 5,"), "multiple of n_head"),
        ("config.json", lambda data: data.replace(b": 2,", b": 3,"), "has no h.2.ln_1.weight"),
        ("config.json", lambda data: data.replace(b"200", b"100"), r"of shape \(100, 24\)"),
        ("config.json", lambda data: b'{"model_type": "bert",' + data[1:], "must be 'gpt2'"),
        ("model.safetensors", lambda data: data[:-9], "model.safetensors"),
        ("model.safetensors", lambda data: b"version https://git-lfs", "model.safetensors"),
        ("tokenizer.json", lambda data: data[:99], "tokenizer.json is damaged"),
    ],
)
def test_a_damaged_model(example, folder, file, change, message):
    (folder / file).write_bytes(change((folder / file).read_bytes()))
    with pytest.raises(SystemExit, match=message):
        example("gpt2", "a", "--model", folder)


def test_what_gpt2_refuses(example, folder):
    with pytest.raises(SystemExit, match=r"room for 200 tokens.* 151 and 50 more"):
        example("gpt2", "a" * 151, "--model", folder)
    with pytest.raises(SystemExit, match="the prompt is empty"):
        example("gpt2", "", "--model", folder)
    with pytest.raises(SystemExit, match="bytes that are not text"):
        example("gpt2", "a\udcff", "--model", folder)
    (folder / "tokenizer.json").unlink()
    with pytest.raises(SystemExit, match=r"has no tokenizer\.json"):
        example("gpt2", "a", "--model", folder)
    shutil.rmtree(folder)
    for name in folder, "tiny", "./tiny":
        with pytest.raises(SystemExit, match=f"there is no folder {name}"):
            example("gpt2", "a", "--model", name)
    with pytest.raises(SystemExit, match="models/tiny is no folder, and could not be downloaded"):
        example("gpt2", "a", "--model", "models/tiny")


# ---- Training ----


def losses_in(output):
    assert "<svg" in Path("loss.svg").read_text(encoding="utf-8")
    return map(float, re.search(r"loss: (\S+) at first, (\S+) at last", output).groups())


@pytest.mark.parametrize("cell", ["rnn", "lstm"])
def test_a_recurrent_network_learns_a_sentence(example, cell):
    Path("text").write_text(SENTENCE * 30, encoding="utf-8")
    output = example("char_rnn", "text", "--cell", cell, "--hidden", 32, "--steps", 300)
    first, last = losses_in(output)
    assert first == pytest.approx(np.log(len(set(SENTENCE))), abs=0.2)
    assert last < 0.1
    assert output.count("---- after") == 4
    assert SENTENCE in output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_as_editors_save_it(encoding, newline):
    decomposed = SENTENCE.replace("ï", "i\N{COMBINING DIAERESIS}")
    Path("text").write_text(SENTENCE + decomposed, encoding=encoding, newline=newline)
    assert importlib.import_module("char_rnn").read_text(Path("text"), 1) == SENTENCE * 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((SENTENCE * 30).encode("cp1252"), "not UTF-8"),
        ((SENTENCE * 30).encode("utf-16"), "not UTF-8"),
        (("plain" * 300).encode("utf-16-le"), "not UTF-8"),
        (b"", "has 0 characters, and a step needs 420"),
        (b"a" * 419, "has 419 characters, and a step needs 420"),
        (None, "No such file"),
    ],
    ids=["cp1252", "utf-16", "utf-16 unmarked", "empty", "short", "missing"],
)
def test_text_that_is_refused(example, data, message):
    if data is not None:
        Path("text").write_bytes(data)
    with pytest.raises(SystemExit, match=message):
        example("char_rnn", "text")


def test_the_shortest_text(example):
    Path("text").write_text("ab")
    output = example("char_rnn", "text", "--batch", 1, "--length", 1, "--steps", 5, "--sample", 2)
    first, last = losses_in(output)
    assert last < first


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--steps", 0], "1 or more"),
        (["--rate", "nan"], "finite"),
        (["--plot", "loss.txt"], "must end in"),
        (["--plot", "none/loss.svg"], "no folder none"),
    ],
)
def test_bad_options(example, capsys, arguments, message):
    with pytest.raises(SystemExit):
        example("tree_rnn", *arguments)
    assert message in capsys.readouterr().err


def test_the_recursive_network_learns_and_stops_compiling(example):
    output = example("tree_rnn", "--tests", 100)
    first, last = losses_in(output)
    assert last < first / 10
    assert int(re.search(r"held out: (\d+) of 100", output)[1]) >= 90
    assert int(re.search(r"the last at step (\d+)", output)[1]) < 2000


# ---- The benchmark ----


def test_the_benchmark_checks_steps_and_reports_a_wrong_one(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "bench")
    training, networks = map(importlib.import_module, ["training", "networks_jitfuse"])
    monkeypatch.setattr(training, "steady", lambda *_: 1.0)

    def run_here(lib, name, model):
        if lib == "jax":
            return None
        found = training.measure_training(lib, networks, name)
        if (lib, name) == ("jitfuse", "rnn"):
            found["change of bias after step 2"] *= 1.01
        return found

    monkeypatch.setattr(training, "run_apart", run_here)
    arguments = ["--only", "rnn,lstm,mlp", "--libs", "jitfuse-jit,jitfuse,jax"]
    monkeypatch.setattr(sys, "argv", ["training.py", *arguments])
    with pytest.raises(SystemExit, match=r"^jitfuse is wrong on rnn: .* bias after step 2 .*02$"):
        training.main()
    output = capsys.readouterr().out
    assert "lstm: jitfuse is within 0.0e+00 of jitfuse-jit" in output
    assert re.search(r"^rnn +1000 +- +-\nlstm +1000 +1000 +-\nmlp +1000 +1000 +-$", output, re.M)
