"""The Python blocks of the manual's pages run, in order. They check themselves."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "checks"),
    [
        ("tutorial.md", 5),
        ("custom-ops.md", 4),
        ("random.md", 1),
        ("plans.md", 2),
        ("convolution.md", 1),
        ("neural.md", 2),
        ("gradients.md", 1),
        ("diagnosis.md", 3),
        ("devices.md", 1),
    ],
)
def test_the_examples(tier, page, checks):
    text, names = (DOCS / page).read_text(encoding="utf-8"), {}
    blocks = list(re.finditer(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL))
    assert sum("assert" in block[1] for block in blocks) >= checks
    for block in blocks:
        lines_before = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(lines_before + block[1], DOCS / page, "exec"), names)
