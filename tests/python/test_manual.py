"""The Python blocks of the manual's pages run, in order, and check themselves. Its links hold."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.mark.cpu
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
        ("streaming.md", 1),
    ],
)
def test_the_examples(tier, page, checks):
    text, names = (DOCS / page).read_text(encoding="utf-8"), {}
    blocks = list(re.finditer(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL))
    assert sum("assert" in block[1] for block in blocks) >= checks
    for block in blocks:
        lines_before = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(lines_before + block[1], DOCS / page, "exec"), names)


def prose(path):
    return re.sub(r"^```.*?^```$", "", path.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(path):
    text = re.sub(r"`[^`\n]*`", "", prose(path))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        yield (path.parent / file if file else path), anchor


def test_the_links_lead_somewhere():
    readme, pages = DOCS.parent / "README.md", set(DOCS.glob("*.md"))
    assert pages <= {target for target, _ in links(readme)}
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in [readme, *pages]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []
