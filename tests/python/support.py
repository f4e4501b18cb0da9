"""Comparisons, sample values and child processes."""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import textwrap

import numpy as np

import jitfuse as jf

SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float32", "float64"]
DTYPES = ["bool", *SIGNED, *UNSIGNED, *FLOATS]
NUMPY_DTYPES = [*DTYPES, "float16", "complex64", "complex128"]

# Only there to turn a hang into a failure. No test depends on how long something takes.
PATIENCE = 300

# With these variables, glibc overwrites whatever is freed.
FREED_IS_SPOILT = {"MALLOC_PERTURB_": 165, "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}


def _compare(got, want, agree, label):
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), label
    with np.errstate(all="ignore"):
        wrong = np.argwhere(~agree(got, want))
    if len(wrong):
        first = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{label}: {len(wrong)} of {got.size} differ; at {first} "
            f"got {got[first]!r}, expected {want[first]!r}"
        )


def identical(got, want):
    if want.dtype.kind == "c":
        return identical(got.real, want.real) & identical(got.imag, want.imag)
    if want.dtype.kind != "f":
        return got.view(f"u{got.itemsize}") == want.view(f"u{want.itemsize}")
    equal = (got == want) & (np.signbit(got) == np.signbit(want))
    return equal | (np.isnan(got) & np.isnan(want))


def assert_same(got, want, label=""):
    """The same dtype, shape and bits, but for which NaN a NaN is."""
    _compare(got, want, identical, label)


def assert_within(got, want, tolerance, label=""):
    """The same dtype and shape. A tolerance of NaN allows anything; one of 0, either zero."""

    def agree(got, want):
        near = np.abs(got.astype(np.result_type(got, np.longdouble)) - want) <= tolerance
        return identical(got, want) | near | np.isnan(tolerance)

    _compare(got, want, agree, label)


def special_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        sizes = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 100.75, 128, 256, 2.0**31, 2.0**32, 2.0**63]
        sizes += [2.0**64, 1 / limits.eps + 1, limits.smallest_subnormal, limits.tiny, limits.max]
        sizes = np.array([*sizes, np.inf], dtype)
        return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])
    limits = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 100, 2**24 + 1, 2**53 + 1, 2**63 + 1025]
    values += [-1, -2, -7, -100, limits.min, limits.min + 1, limits.max - 1, limits.max]
    return np.array([v for v in values if limits.min <= v <= limits.max], dtype)


def random_values(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        return np.asarray(rng.standard_normal(shape) * 3 + rng.standard_normal(shape) * 3j, dtype)
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape) * 3, dtype)
    return np.asarray(
        rng.integers(*{"b": (0, 2), "u": (0, 20), "i": (-9, 10)}[dtype.kind], shape), dtype
    )


@contextlib.contextmanager
def counting():
    """Yields a dict that, after the block, holds how much each of jf.stats() grew in it."""
    before, growth = jf.stats(), {}
    yield growth
    growth.update((name, value - before[name]) for name, value in jf.stats().items())


def environment(**changes):
    """This process's environment with some changes. None removes a variable."""
    merged = {**os.environ, **changes}
    return {name: str(value) for name, value in merged.items() if value is not None}


def run(*command, status=0, cwd=None, **variables):
    done = subprocess.run(
        [str(part) for part in command],
        env=environment(**variables),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def python_command(*parts):
    """Runs the parts in turn, with `jf` imported and `report` to print a value as JSON."""
    prelude = "import json, os, sys, jitfuse as jf\n"
    prelude += "def report(value): print(json.dumps(value), flush=True)\n"
    return [sys.executable, "-c", prelude + "\n".join(map(textwrap.dedent, parts))]


def run_python(*parts, **variables):
    """What the program reported. It must succeed, with nothing on standard error."""
    done = run(*python_command(*parts), **variables)
    assert done.stderr == ""
    return json.loads(done.stdout)


def jitcache(cache, *arguments, status=0):
    return json.loads(
        run("jitcache", *arguments, "--json", status=status, JITFUSE_CACHE=cache).stdout
    )


def database(cache):
    return contextlib.closing(sqlite3.connect(cache / "kernels.sqlite", isolation_level=None))


def flip_a_byte_of_code(cache):
    """Damages one row, and returns its hash."""
    with database(cache) as connection:
        query = "SELECT id, lower(hex(hash)), code FROM kernels JOIN contents USING (id)"
        row, digest, code = connection.execute(query).fetchall()[0]
        code = bytearray(code)
        code[len(code) // 2] ^= 0x10
        connection.execute("UPDATE contents SET code = ? WHERE id = ?", (code, row))
    return digest
