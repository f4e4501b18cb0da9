"""Random programs agree with NumPy, and give the same bits on both tiers. See graphs.py.

PROPERTY_SEEDS and PROPERTY_NATIVE_SEEDS set how many run on each tier, from PROPERTY_FIRST_SEED.
"""

import os

import pytest

import jitfuse as jf
from graphs import Program


def seeds(variable, default):
    first = int(os.environ.get("PROPERTY_FIRST_SEED", "0"))
    return range(first, first + int(os.environ.get(variable, default)))


@pytest.mark.parametrize("seed", seeds("PROPERTY_SEEDS", 1000))
def test_tcc_tier(seed):
    program = Program(seed)
    jf.set_option("threads", 1 + seed % 4)
    program.replay()


@pytest.mark.cpu
@pytest.mark.parametrize("seed", seeds("PROPERTY_NATIVE_SEEDS", 20))
def test_native_tier(seed):
    program = Program(seed)  # Its inexact results come from the tcc tier.
    jf.set_option("tier", "native")
    jf.set_option("threads", 4 - seed % 4)
    program.replay()
