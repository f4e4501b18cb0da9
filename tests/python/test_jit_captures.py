"""A jitted function follows the names that it captures, as the plain one does."""

import functools
import types

import pytest

import jitfuse as jf

SCRIPT = """
import types, jitfuse as jf
w, scale, traces, shape = jf.ones(2), 2.0, [], 0
params, model = {"w": [jf.ones(2)]}, types.SimpleNamespace(w=jf.ones(2), training=True)
def helper(x): return x * scale
def function(x):
    traces.append(x.shape)
    terms = [helper(x) * w for _ in range(1)]
    return jf.sum(terms[0] * params["w"][0] * model.w * (3 if model.training else 5))
"""

CHANGES = [
    "w = w * 7",
    "scale = 4.0",
    "params['w'][0] = jf.zeros(2)",
    "params = {'w': [jf.full(2, 3.0)]}",
    "model.w = model.w + 1",
    "model.training = False",
    "def helper(x): return x - 9",
]


@pytest.mark.parametrize("wrap", [lambda f: f, jf.grad, jf.jit, functools.partial])
def test_a_global_that_is_bound_anew(wrap):
    names = {}
    exec(SCRIPT, names)
    plain, x = wrap(names["function"]), jf.ones(2)
    jitted, expected = jf.jit(plain), plain if wrap is jf.grad else names["function"]
    for change in ["", *reversed(CHANGES)]:
        exec(change, names)
        wanted = expected(x).tolist()
        before = len(names["traces"])
        assert [jitted(x).tolist(), jitted(x).tolist()] == [wanted] * 2, change
        assert len(names["traces"]) - before <= 1, change


def test_what_it_does_not_read_or_changes_itself_traces_nothing():
    names = {}
    exec(SCRIPT, names)
    jitted = jf.jit(names["function"])
    for step in range(3):
        names["shape"] = step  # The function reads an attribute of that name.
        names["w"] += 1
        assert [float(jitted(jf.ones(2))), float(jitted(jf.ones(1)))] == [12 * (step + 2)] * 2
    assert names["traces"] == [(2,), (1,)]


def test_enclosed_names_and_defaults():
    w, options, table = jf.ones(2), types.SimpleNamespace(power=1), {}
    jitted = jf.jit(lambda x, table=table: (x * w + table.get("bias", 0)) ** options.power)
    x = jf.ones(2)
    assert jitted(x).tolist() == [1, 1]
    w = jf.full(2, 2.0)
    assert jitted(x).tolist() == [2, 2]
    options.power = 2
    assert jitted(x).tolist() == [4, 4]
    table["bias"] = 1
    assert jitted(x).tolist() == [9, 9]


def test_a_name_that_has_no_value_yet():
    jitted = jf.jit(lambda x, late: x + later if late else x + 1)
    assert jitted(jf.ones(1), False).tolist() == [2]
    later = 5
    assert jitted(jf.ones(1), True).tolist() == [6]
