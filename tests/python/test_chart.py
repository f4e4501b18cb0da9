"""The benchmark's chart and Markdown, from measurements that the test makes up."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import run

pytestmark = pytest.mark.cpu

COMPARE = Path(__file__).resolve().parents[2] / "bench/compare.py"


def test_a_gain_and_a_loss_are_drawn_and_listed(tmp_path):
    seconds = {
        "slow<er>": {"jitfuse": 0.004, "numpy": 0.009, "jax": 0.002},
        "fast": {"jitfuse": 0.001, "numpy": 0.004},
    }
    results = {
        name: {lib: {"steady": time, "first": time} for lib, time in row.items()}
        for name, row in seconds.items()
    }
    (tmp_path / "times.json").write_text(json.dumps(results))
    arguments = ["--load", "times.json", "--libs", "jitfuse,numpy,jax", "--chart", "chart.svg"]
    table = run(sys.executable, COMPARE, *arguments, "--markdown", cwd=tmp_path).stdout
    assert "| `fast` | 1 | 4 | - | 4.00 |" in table
    assert "numpy/jax: 1.41x geometric mean, worst 0.50x (slow<er>)" in table

    chart = ElementTree.parse(tmp_path / "chart.svg").getroot()
    words = [text.text for text in chart.findall("{*}text")]
    assert [words[words.index(name) + 2] for name in seconds] == ["JAX", "NumPy"]
    (gain_start, gain), (loss_start, loss) = (
        (float(bar.get("x")), float(bar.get("width"))) for bar in chart.findall("{*}rect")
    )
    assert (gain, gain_start) == pytest.approx((2 * loss, loss_start + loss), abs=0.2)
