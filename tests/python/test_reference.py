"""The manual's reference pages are up to date, and leave nothing out."""

import re
import sys
from pathlib import Path

import pytest

import jitfuse as jf
from support import run

pytestmark = pytest.mark.cpu

ROOT = Path(__file__).resolve().parents[2]
COMMAND = "./dev build && PYTHONPATH=build-dev/stage/python .venv/bin/python ops/reference.py"


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_pages_are_up_to_date(tmp_path):
    run(sys.executable, ROOT / "ops" / "reference.py", tmp_path)
    for name in ("reference-c.md", "reference-python.md"):
        is_current = (tmp_path / name).read_text(encoding="utf-8") == page(name)
        assert is_current, f"docs/{name} is out of date. Run: {COMMAND}"


def test_every_c_function_is_there():
    header = (ROOT / "src/include/jitfuse.h").read_text(encoding="utf-8")
    declared = set(re.findall(r"^JF_API .*?\b(jf_\w+)\(", header, re.MULTILINE))
    assert "jf_add" in declared
    assert declared <= set(re.findall(r"(jf_\w+)\(", page("reference-c.md")))


def test_every_python_name_is_there_and_described():
    text = page("reference-python.md")
    listed = set(re.findall(r"(?:`|^## (?:\w+\.)?)(\w+)", text, re.MULTILINE))
    methods = [name for name in dir(jf.Array) if not name.startswith("_")]
    assert {*jf.__all__, *jf.random.__all__, *methods} <= listed
    assert re.findall(r"^- .*: *$", text, re.MULTILINE) == []
