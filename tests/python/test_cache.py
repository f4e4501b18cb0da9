"""The cache on disk and jitcache, on real kernels, from one process to the next."""

import json
import os
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support import (
    PATIENCE,
    database,
    environment,
    flip_a_byte_of_code,
    jitcache,
    python_command,
    run,
    run_python,
)

pytestmark = pytest.mark.cpu

# Four formulas of one kernel each. It reports those that it had to compile.
PROGRAM = """
    def long(x):
        for divisor in range(3, 12):
            x = (x * x + 1) % 1009 + x // divisor
        return x

    formulas = {"add": lambda x: x + 3, "xor": lambda x: x ^ 5, "shift": lambda x: x << 2}
    formulas["long"] = long
    compiled = []
    for name in os.environ.get("ONLY", "add xor shift long").split():
        before = jf.stats()["compiles"]
        assert int(jf.sum(formulas[name](jf.arange(1000)))) == sum(map(formulas[name], range(1000)))
        compiled += [name] * (jf.stats()["compiles"] - before)
    jf.wait_compiles()
    report(compiled)
"""
FORMULAS = ["add", "xor", "shift", "long"]


def compiled(cache, *prelude, **variables):
    return run_python(
        *prelude, PROGRAM, **{"JITFUSE_CACHE": cache, "JITFUSE_TIER": "tcc", **variables}
    )


def compiled_despite_a_fault(*prelude, **variables):
    done = run(*python_command(*prelude, PROGRAM), **variables)
    assert len(done.stderr.splitlines()) <= 1
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A warm cache, and each formula's row in it."""
    cache, rows = tmp_path_factory.mktemp("original") / "cache", {}
    for name in FORMULAS:
        assert compiled(cache, ONLY=name) == [name]
        known = {row["hash"] for row in rows.values()}
        (rows[name],) = (row for row in jitcache(cache, "list") if row["hash"] not in known)
    return cache, rows


@pytest.fixture
def rows(original, cache):
    """Warms `cache`."""
    shutil.copytree(original[0], cache)
    return original[1]


def purge(cache, *selectors):
    return sorted(row["hash"] for row in jitcache(cache, "purge", *selectors)["removed"])


def test_a_second_run_compiles_nothing(cache, rows):
    assert compiled(cache) == []
    assert [row["uses"] for row in jitcache(cache, "list")] == [2] * 4
    stats = jitcache(cache, "stats")
    assert (stats["kernels"], stats["size"]) == (4, sum(row["size"] for row in rows.values()))


def test_show(cache, rows):
    (row,) = jitcache(cache, "show", rows["xor"]["hash"][:10])
    assert "xor" in row["key"]
    assert row["size"] == len(row["key"].encode()) + len(row["source"].encode()) + row["code_size"]
    assert (row["tier"], row["uses"], row["intact"]) == ("tcc", 1, True)
    text = run("jitcache", "show", row["hash"], JITFUSE_CACHE=cache).stdout
    assert max(row["source"].splitlines(), key=len) in text


def test_purge_by_key(cache, rows):
    assert purge(cache, "--key", rows["xor"]["hash"][:10]) == [rows["xor"]["hash"]]
    assert compiled(cache) == ["xor"]


def test_purge_by_age(cache, rows):
    with database(cache) as connection:
        connection.execute("UPDATE kernels SET last_used = ?", (time.time() - 3 * 86400,))
    assert compiled(cache, ONLY="add long") == []
    assert purge(cache, "--older-than", "2d") == sorted(
        rows[name]["hash"] for name in ("xor", "shift")
    )
    assert compiled(cache) == ["xor", "shift"]


def test_purge_by_size(cache, rows):
    assert purge(cache, "--larger-than", rows["long"]["size"] - 1) == [rows["long"]["hash"]]
    assert compiled(cache) == ["long"]


def test_purge_to_a_size(cache, rows):
    room = rows["shift"]["size"] + rows["long"]["size"]
    assert purge(cache, "--max-size", room) == sorted(rows[name]["hash"] for name in ("add", "xor"))
    assert compiled(cache) == ["add", "xor"]


def test_purge_by_tier(cache, rows):
    native = {"JITFUSE_TIER": "native", "ONLY": "add"}
    assert compiled(cache, **native) == ["add"]
    assert purge(cache, "--tier", "native") == [rows["add"]["hash"]]
    assert compiled(cache) == []
    assert compiled(cache, **native) == ["add"]
    assert len(purge(cache, "--tier", "tcc")) == 4
    assert compiled(cache, **native) == []
    assert compiled(cache) == FORMULAS


def test_purge_all(cache, rows):
    assert len(purge(cache, "--all", "--dry-run")) == 4
    assert compiled(cache) == []
    assert len(purge(cache, "--all")) == 4
    assert compiled(cache) == FORMULAS


def test_verify_reports_a_flipped_byte(cache, rows):
    assert jitcache(cache, "verify")["ok"]
    digest = flip_a_byte_of_code(cache)
    assert [row["hash"] for row in jitcache(cache, "verify", status=1)["damaged"]] == [digest]
    again = compiled_despite_a_fault(JITFUSE_CACHE=cache, JITFUSE_TIER="tcc")
    assert [rows[name]["hash"] for name in again] == [digest]
    assert jitcache(cache, "verify")["ok"]


def run_a_crowd(cache):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    variables = environment(JITFUSE_CACHE=cache)
    crowd = [subprocess.Popen(python_command(PROGRAM), env=variables, **options) for _ in range(32)]
    for process, (_, errors) in [(each, each.communicate(timeout=PATIENCE)) for each in crowd]:
        assert process.returncode == 0, errors
        assert len(errors.splitlines()) <= 1


def test_32_processes_share_an_empty_cache(cache):
    run_a_crowd(cache)
    assert jitcache(cache, "verify")["ok"]
    assert jitcache(cache, "stats")["kernels"] == 4


@pytest.mark.parametrize("fault", ["truncated", "flipped", "locked"])
def test_32_processes_share_a_faulty_cache(cache, rows, fault):
    if fault == "truncated":
        path = cache / "kernels.sqlite"
        os.truncate(path, path.stat().st_size // 2)
    if fault == "flipped":
        flip_a_byte_of_code(cache)
    with database(cache) as connection:
        if fault == "locked":
            connection.execute("BEGIN EXCLUSIVE")
        run_a_crowd(cache)
    compiled_despite_a_fault(JITFUSE_CACHE=cache, JITFUSE_TIER="tcc")
    assert compiled(cache) == []


def test_stored_code_is_not_used_by_another_compiler_or_a_lesser_cpu(cache, tmp_path):
    native = {"JITFUSE_TIER": "native", "ONLY": "add"}
    assert compiled(cache, **native) == ["add"]
    other = tmp_path / "other-cc"
    other.write_text('#!/bin/sh\nexec cc "$@"\n')
    other.chmod(0o755)
    assert compiled(cache, JITFUSE_CC=other, **native) == ["add"]
    has_lesser = run_python("report(jf.get_option('isa'))") not in ("baseline", "neon")
    assert compiled(cache, JITFUSE_ISA="baseline", **native) == ["add"] * has_lesser


def test_the_default_directory(tmp_path):
    default = {"JITFUSE_CACHE": None, "XDG_CACHE_HOME": None, "HOME": tmp_path}
    assert compiled(None, **default) == FORMULAS
    assert compiled(tmp_path / ".cache/jitfuse") == []


@pytest.mark.parametrize(
    "variables",
    [
        {"HOME": None},
        {"HOME": "/proc"},
        {"HOME": os.devnull},
        {"HOME": None, "PATH": "", "TMPDIR": "/proc"},
    ],
    ids=str,
)
def test_nowhere_to_write(variables):
    assert (
        compiled_despite_a_fault(JITFUSE_CACHE=None, XDG_CACHE_HOME=None, **variables) == FORMULAS
    )


def test_the_native_tier_needs_no_temporary_directory():
    assert compiled("off", JITFUSE_TIER="native", ONLY="add", TMPDIR="/proc") == ["add"]


def test_a_cache_that_cannot_grow(cache):
    """The limit would stop a promotion too, which has a warning of its own."""
    limit = f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (16384, 16384))"
    assert compiled_despite_a_fault(limit, JITFUSE_CACHE=cache, JITFUSE_TIER="tcc") == FORMULAS
    assert compiled(cache)


def test_a_warm_read_only_cache_is_used(original):
    # Root may write anything, so the child gives that up. pytest's directories are private.
    with tempfile.TemporaryDirectory() as directory:
        path = Path(shutil.copy(original[0] / "kernels.sqlite", directory))
        path.chmod(0o444)
        path.parent.chmod(0o555)
        assert compiled(directory, "if os.getuid() == 0: os.setuid(65534)") == []
        assert path.read_bytes() == (original[0] / "kernels.sqlite").read_bytes()
