"""The convolutional example. `./dev test` puts it on the PATH and names the data set's folder."""

import gzip
import os
import re
import struct
from pathlib import Path

import numpy as np
import pytest

import jitfuse as jf
from support import run

pytestmark = pytest.mark.cpu

TEST_IMAGES = 300


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The first images of each real set."""
    made = tmp_path_factory.mktemp("fashion")
    for name, count in ("train", 4000), ("t10k", TEST_IMAGES):
        for kind, header, size in ("images-idx3", 16, 784), ("labels-idx1", 8, 1):
            path = Path(os.environ["FASHION_MNIST"], f"{name}-{kind}-ubyte")
            with path.open("rb") if path.exists() else gzip.open(f"{path}.gz") as file:
                data = file.read(header + count * size)
            (made / path.name).write_bytes(data[:4] + struct.pack(">I", count) + data[8:])
    return made


def train(folder, *options, **variables):
    return run("convnet", *options, folder, JITFUSE_TIER="tcc", **variables).stdout


def test_a_short_run_learns_and_saves_its_weights(folder, tmp_path):
    output = train(folder, "--steps", "80", "--batch", "32", "--save", tmp_path / "weights")
    accuracy = float(re.search(r"accuracy: +([\d.]+)%", output)[1])
    assert accuracy > 70
    assert re.search(r"compiles: +[1-9]\d* in the first 3 steps, 0 after", output)
    assert re.search(r"arrays: +([\d.]+) MB after the first steps, \1 MB after the last", output)
    assert output.count("*") == 60

    weights = jf.load_safetensors(tmp_path / "weights")
    conv1, conv2, fc1, fc2 = (
        (weights[f"{name}.weight"], weights[f"{name}.bias"])
        for name in ("conv1", "conv2", "fc1", "fc2")
    )
    x = np.fromfile(folder / "t10k-images-idx3-ubyte", np.uint8, offset=16)
    x = x.reshape(-1, 1, 28, 28).astype(np.float32) / 255
    for layer in conv1, conv2:
        x = jf.nn.relu(jf.nn.max_pool(jf.nn.conv(x, *layer, padding=1), 2))
    scores = jf.nn.linear(jf.nn.relu(jf.nn.linear(x.reshape(TEST_IMAGES, -1), *fc1)), *fc2)
    labels = np.fromfile(folder / "t10k-labels-idx1-ubyte", np.uint8, offset=8)
    assert 100 * np.mean(np.argmax(np.asarray(scores), 1) == labels) == pytest.approx(
        accuracy, 0.01
    )


def test_the_seed_alone_decides_the_weights(folder, tmp_path):
    def weights(seed, threads):
        options = "--steps", "3", "--batch", "16", "--seed", seed, "--save", tmp_path / "weights"
        train(folder, *options, JITFUSE_THREADS=threads)
        return (tmp_path / "weights").read_bytes()

    assert weights("1", "1") == weights("1", "3") != weights("2", "3")


@pytest.mark.parametrize("options", [["--steps", "0"], ["--batch", "8x"], ["--rate", "1"], ["two"]])
def test_usage(folder, options):
    assert "usage" in run("convnet", *options, folder, status=2).stderr


def test_failures_are_named(folder, tmp_path):
    assert "cannot open train-images" in run("convnet", tmp_path, status=1).stderr
    options = "--steps", "1", "--save", tmp_path / "absent" / "weights"
    assert "absent" in run("convnet", *options, folder, status=1).stderr
