"""Every elementwise op and cast on a device, against NumPy and the CPU. Many share each kernel."""

import numpy as np
import pytest

import jitfuse as jf
import reference
import test_half
from plain_support import FROM_LIBRARY, assert_op, operands, worst_error
from sampling import sampled
from support import DTYPES, FLOATS, assert_same

# These come from the device's library, which OpenCL lets be further out than jitfuse's own.
ALLOWED = {"tan": 5, "atan": 5, "atan2": 6, "pow": 16}

SAMPLED = ["bool", "int8", "uint64", *FLOATS]
some_dtypes = pytest.mark.parametrize("dtype", sampled(DTYPES, SAMPLED))


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def together(names, values, device):
    held = [jf.asarray(value, device=device) for value in values]
    results = {name: getattr(jf, name)(*held[: reference.ARITY[name]]) for name in names}
    jf.eval(*results.values())
    return {name: np.asarray(result) for name, result in results.items()}


def works_in(name, values):
    try:
        result = reference.elementwise(name, *[v[:1] for v in values[: reference.ARITY[name]]])
    except TypeError:
        return False
    return result.dtype in (values[0].dtype, bool)


@some_dtypes
def test_exact_ops(device, dtype):
    values = operands(dtype)
    inexact = reference.TRANSCENDENTAL if dtype in FLOATS else ()
    names = [n for n in reference.UNARY + reference.BINARY if n not in inexact]
    names = [name for name in names if works_in(name, values)]
    got, on_cpu = (together([*names, "fma"], values, where) for where in (device, "cpu"))
    for name in names:
        assert_op(got[name], name, *values[: reference.ARITY[name]])
    for name, want in on_cpu.items():
        assert_same(got[name], want, name)


@some_dtypes
def test_casts_and_where(device, dtype):
    a, b, _ = operands(dtype)
    x, y = jf.asarray(a), jf.asarray(b)
    casts = {target: jf.astype(x, target) for target in [*DTYPES, "float16", "bfloat16"]}
    chosen = jf.where(x < y, x, y)
    jf.eval(chosen, *casts.values())
    assert_same(chosen, np.where(a < b, a, b))
    for target in DTYPES:
        assert_same(casts[target], reference.astype(a, target), target)
    for half in test_half.FORMATS:
        got = jf.astype(casts[half].to_device("cpu"), jf.float32)
        assert_same(got, test_half.rounded(np.longdouble(a), half), half)


@pytest.mark.parametrize("count", [2000, pytest.param(300_000, marks=pytest.mark.full)])
@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_that_round(device, dtype, count):
    """With -s it prints the worst errors."""
    values, names = operands(dtype, count), sorted(reference.TRANSCENDENTAL)
    got, on_cpu = together(names, values, device), together(names, values, "cpu")
    errors = {n: worst_error(got[n], n, *values[: reference.ARITY[n]]) for n in names}
    print(device, dtype, {name: round(error, 2) for name, error in errors.items()})
    for name in names:
        assert errors[name] <= ALLOWED.get(name, 3.5), name
        if name not in FROM_LIBRARY and jf.get_option("isa") != "baseline":
            near = abs(values[0]) <= 2**16 if name in ("sin", "cos") else ...
            assert_same(got[name][near], on_cpu[name][near], name)


@test_half.half
def test_halves(device, half):
    test_half.test_floats_are_rounded_once(half, device)
    test_half.test_fma_is_rounded_once(half, device)
    test_half.test_nextafter(half, device)
    values = test_half.every_value(half)
    assert_same(jf.astype(test_half.stored(values, half), jf.float32), values)


@pytest.mark.full
@test_half.half
def test_halves_with_other_dtypes(device, half):
    test_half.test_integers_are_rounded_once(half)
    test_half.test_every_value_cast_to_every_dtype(half, device)
    test_half.test_exact_functions_are_correctly_rounded(half, device)
