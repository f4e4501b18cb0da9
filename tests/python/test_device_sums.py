"""Each kernel for sums of products, with races sought; and the examples, on a device."""

import os
import re

import numpy as np
import pytest

import jitfuse as jf
from cuda_support import BUILD
from support import run
from test_convnet import folder  # noqa: F401
from test_demo import demo, idx

# With PoCL's optimiser, which the other tests do without.
OPTIMISED = {"POCL_EXTRA_BUILD_FLAGS": None}


@pytest.fixture
def few_images(folder, tmp_path):  # noqa: F811
    """Makes a folder with 500 real images to train on, and so many to test."""

    def make(tests):
        for name, count in ("train", 500), ("t10k", tests):
            for kind, header, shape in ("images-idx3", 16, (28, 28)), ("labels-idx1", 8, ()):
                values = np.fromfile(folder / f"{name}-{kind}-ubyte", np.uint8, offset=header)
                first = values.reshape(-1, *shape)[:count]
                (tmp_path / f"{name}-{kind}-ubyte").write_bytes(idx(first))
        return tmp_path

    return make


@pytest.mark.cpu
def test_every_kernel_without_a_race_or_a_stray_access():
    done = run("oclgrind", "--data-races", BUILD / "tests/device/linear/test_device_sums", "opencl")
    assert re.sub(r"\d+ warnings? generated.\n", "", done.stderr) == ""


@pytest.mark.parametrize("whole", [False, pytest.param(True, marks=pytest.mark.full)])
def test_the_demo_gives_the_cpus_result(device, few_images, whole):
    data = os.environ["FASHION_MNIST"] if whole else few_images(200)
    got, want = (
        demo(data, JITFUSE_DEVICE=name, **(OPTIMISED if whole else {})) for name in (device, "cpu")
    )
    assert got["correct"] == want["correct"] > 100


@pytest.mark.parametrize(
    ("steps", "batch", "images"), [(2, 2, 4), pytest.param(12, 32, 300, marks=pytest.mark.full)]
)
def test_training_gives_the_cpus_weights(device, few_images, tmp_path, steps, batch, images):
    data = few_images(images)

    def train(name):
        options = "--steps", steps, "--batch", batch, "--save", tmp_path / "weights"
        variables = {"JITFUSE_TIER": "tcc", **(OPTIMISED if batch > 2 else {})}
        output = run("convnet", *options, data, JITFUSE_DEVICE=name, **variables).stdout
        weights = jf.load_safetensors(tmp_path / "weights")
        accuracy = float(re.search(r"accuracy: +([\d.]+)%", output)[1])
        return accuracy, {key: np.array(value) for key, value in weights.items()}

    jf.set_option("device", "cpu")
    (got, got_weights), (want, want_weights) = train(device), train("cpu")
    assert got == pytest.approx(want, abs=0.5)
    assert len(got_weights) == len(want_weights) == 8
    for name, weights in want_weights.items():
        assert np.linalg.norm(got_weights[name] - weights) < 1e-4 * np.linalg.norm(weights), name
