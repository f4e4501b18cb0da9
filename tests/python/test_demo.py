"""The Fashion-MNIST example. `./dev test` puts it on the PATH and names the data set's folder."""

import gzip
import os
import re
import struct

import numpy as np
import pytest

from support import jitcache, run

pytestmark = pytest.mark.cpu

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def demo(folder, **variables):
    output = run("fashion_mnist", folder, **variables).stdout
    assert "Zalando Research" in output
    patterns = {
        "correct": r"correct: +(\d+) of",
        "launched": r"(\d+) launched",
        "compiled": r"(\d+) compiled",
        "found": r"(\d+) found in the cache",
        "milliseconds": r"time: +(\d+) ms",
        "megabytes": r"(\d+) MB resident",
    }
    return {name: int(re.search(pattern, output)[1]) for name, pattern in patterns.items()}


def test_the_real_data_twice(cache):
    first, second = (demo(os.environ["FASHION_MNIST"], JITFUSE_CACHE=cache) for _ in range(2))
    for figures in (first, second):
        assert figures["correct"] == 6768
        assert 55 <= figures["megabytes"] < 250  # The images alone take 55.
    assert first["launched"] >= first["compiled"] > first["found"] == 0
    assert (second["compiled"], second["found"]) == (0, first["compiled"])

    jitcache(cache, "purge", "--key", jitcache(cache, "list")[0]["hash"])
    third = demo(os.environ["FASHION_MNIST"], JITFUSE_CACHE=cache)
    assert (third["correct"], third["compiled"], third["found"]) == (6768, 1, second["found"] - 1)


def test_the_real_data_with_no_compiler():
    figures = demo(os.environ["FASHION_MNIST"], JITFUSE_CC="no-such-compiler")
    assert figures["correct"] == 6768
    assert figures["megabytes"] < 250


def idx(values):
    return struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape) + values.tobytes()


@pytest.fixture
def small_set(tmp_path):
    """Writes a small data set, partly gzipped, and gives how many NumPy gets right."""
    rng, sets = np.random.default_rng(0), {}
    for prefix, count in ("train", 300), ("t10k", 100):
        labels = (np.arange(count) % 10).astype(np.uint8)
        images = (rng.integers(0, 100, (count, 4, 5)) + 15 * labels[:, None, None]).astype(np.uint8)
        (tmp_path / f"{prefix}-images-idx3-ubyte").write_bytes(idx(images))
        (tmp_path / f"{prefix}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(labels)))
        sets[prefix] = images.reshape(count, -1), labels
    images, labels = sets["train"]
    means = np.array([images[labels == label].mean(axis=0) for label in range(10)])
    images, labels = sets["t10k"]
    return np.sum(np.argmin(np.sum((images[:, None] - means) ** 2, axis=2), axis=1) == labels)


def test_another_folder(tmp_path, small_set):
    assert demo(tmp_path)["correct"] == small_set


def with_bad_checksum(data):
    packed = bytearray(gzip.compress(data))
    packed[-8] ^= 1
    return packed


@pytest.mark.usefixtures("small_set")
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "truncated"),
        (lambda data: data[:10], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: gzip.compress(data)[:1000], "truncated"),
        (with_bad_checksum, "damaged"),
        (lambda data: data + b"\0", "longer"),
        (lambda data: b"<!DOCTYPE html>", "not an IDX file"),
        (lambda data: idx(np.zeros(300, np.uint8)), "axes"),
        (lambda data: data[:4] + b"\xff" * 12, "impossible"),
        (lambda data: idx(np.zeros((299, 4, 5), np.uint8)), "one label for each"),
    ],
)
def test_a_bad_file_is_named(tmp_path, damage, message):
    path = tmp_path / IMAGES
    path.write_bytes(damage(path.read_bytes()))
    errors = run("fashion_mnist", tmp_path, status=1).stderr
    assert IMAGES in errors
    assert message in errors.replace(str(tmp_path), "")


@pytest.mark.usefixtures("small_set")
def test_images_of_two_sizes(tmp_path):
    (tmp_path / IMAGES).write_bytes(idx(np.zeros((300, 3, 3), np.uint8)))
    assert "subtract" in run("fashion_mnist", tmp_path, status=1).stderr


@pytest.mark.usefixtures("small_set")
def test_a_missing_file_is_named(tmp_path):
    (tmp_path / f"{LABELS}.gz").unlink()
    assert f"cannot open {LABELS}" in run("fashion_mnist", tmp_path, status=1).stderr


def test_usage():
    assert "usage" in run("fashion_mnist", status=2).stderr
