"""Random programs, of which a part runs under jit, give the results that they must."""

import re

import numpy as np
import pytest

import jitfuse as jf
from graphs import Program
from support import assert_same


def run_split(program, cut, captures):
    """Runs the lines before `cut` plainly, and the rest as a jitted function of the arrays so far.
    The closing checks then see its results, and its writes."""
    end = max(k for k, line in enumerate(program.lines) if line.startswith("jf.eval("))
    names = {"jf": jf, "np": np, "assert_same": assert_same, **program.data}
    exec("\n".join(program.lines[: min(cut, end)]), names)
    arrays = {name: names[name] for name in names if re.fullmatch(r"v\d+", name)}
    body = [line for line in program.lines[cut:end] if not line.startswith("assert_same")]

    def function(given):
        scope = {**names, **given}
        exec("\n".join(body), scope)
        return {name: scope[name] for name in program.pool}

    names |= jf.jit(function)({} if captures else arrays)
    exec("\n".join(program.lines[end:]), names)


@pytest.mark.parametrize("seed", range(60))
def test_a_random_program(seed):
    program = Program(seed)
    cut = int(program.rng.integers(len(program.lines) // 2))
    for captures in False, True:
        try:
            run_split(program, cut, captures)
        except TypeError as error:  # A mask's count, which is a shape.
            if "this array is traced" not in str(error):
                raise
        except Exception as error:
            source = "\n".join(program.lines)
            raise AssertionError(
                f"{error!r}, from line {cut} ({captures=}) of:\n{source}"
            ) from error
