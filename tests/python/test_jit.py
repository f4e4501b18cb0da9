"""jit and out=: a jitted function gives what the plain one gives."""

import copy
import dataclasses
import math
import threading
from typing import NamedTuple

import numpy as np
import pytest

import jitfuse as jf
from support import assert_same, counting

RNG = np.random.default_rng(0)


class Pair(NamedTuple):
    first: object
    second: object


def floats(*shape, dtype="float32"):
    return RNG.standard_normal(shape).astype(dtype)


def counted(function):
    """The jitted function, and a list that grows with each trace."""
    traces = []

    def noted(*arguments, **named):
        traces.append(1)
        return function(*arguments, **named)

    return jf.jit(noted), traces


def with_border(x):
    y = jf.zeros_like(x) + x[0, 0]
    y[1:-1, 1:-1] = x[2:, 1:-1] - x[:-2, 1:-1]
    y[0] = y[1]
    y[:, 2] += 1
    return y


FUNCTIONS = {
    "formula": lambda x: 0.5 * x * (1 + jf.tanh(x)),
    "softmax": lambda x: jf.exp(x) / jf.sum(jf.exp(x), axis=1, keepdims=True),
    "columns": lambda x: (x - x.mean(0)) / x.std(0),
    "total": lambda x: jf.sum(x * x),
    "view": lambda x: x.T[::2],
    "constant": lambda x: jf.ones(x.shape),
    "list": lambda x: x[:3, 0] * jf.asarray([1, 2, 3]),
    "empty": lambda x: x[:0] + 1,
    "matmul": lambda x: jf.tanh(x @ x.T) @ x,
    "sort": lambda x: jf.sort(x + 1),
    "argsort": lambda x: jf.argsort(x, axis=0),
    "scan": lambda x: jf.cumulative_sum(x, axis=1),
    "search": lambda x: jf.searchsorted(jf.sort(x[0]), x),
    "gather": lambda x: x[jf.argmax(x, axis=0)],
    "concat": lambda x: jf.concat([x * 2, x[:3] + 1, x, -x]),
    "pad": lambda x: jf.pad(x * 2, 3, "reflect"),
    "writes": with_border,
    "complex": lambda x: jf.exp(1j * x) + x,
    "half": lambda x: x.astype(jf.float16) * 3,
    "bool": lambda x: x > 0,
    "user's": lambda x: jf.elementwise("soft", ["a"], "@a / (1 + fabs(@a))")(x) + 1,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_gives_the_plain_result(name):
    function = FUNCTIONS[name]
    jitted, traces = counted(function)
    for convert in jf.asarray, np.asarray, np.asfortranarray, lambda h: (jf.asarray(h.T) * 1).T:
        host = floats(37, 21)
        want = np.asarray(function(jf.asarray(host)))
        got = jitted(convert(host))
        with counting() as counts:
            assert_same(got, want)
        assert counts["launches"] == 0

        # One element on, so that it is not aligned for a vector, and between guards.
        room = np.full(want.size + 66, 77, want.dtype)
        out = room[1 : 1 + want.size].reshape(want.shape)
        assert jitted(convert(host), out=out) is out
        np.testing.assert_array_equal(out, want, strict=True)
        np.testing.assert_array_equal(
            np.delete(room, np.s_[1 : 1 + want.size]), room.dtype.type(77)
        )
    assert len(traces) == 1


@pytest.mark.parametrize("skip", [0, 1, 5])
def test_large_results_stream_into_any_memory(skip, tier):
    host, room = floats(3_000_001), np.zeros(3_000_010, "float32")
    out = room[skip : skip + host.size]
    jf.jit(lambda a: a * 2 + 1)(host, out=out)
    np.testing.assert_array_equal(out, host * 2 + 1)
    jf.eval(jf.asarray(host, copy=False) - 1, out=out)
    np.testing.assert_array_equal(out, host - 1)
    assert not room[:skip].any()
    assert not room[skip + host.size :].any()


def test_the_signature():
    jitted, traces = counted(lambda x, n, scale=1.0, mode="add": x * scale + n)
    x = jf.asarray(floats(4))
    calls = [
        (lambda: jitted(x, 1), 1),
        (lambda: jitted(x + 1, 1), 1),
        (lambda: jitted(x, 2), 2),
        (lambda: jitted(x, True), 3),
        (lambda: jitted(x, 1.0), 4),
        (lambda: jitted(x, 2.5), 4),
        (lambda: jitted(x[1:], 1), 5),
        (lambda: jitted(x.astype(float), 1), 6),
        (lambda: jitted(x, 1, scale=2.0), 7),
        (lambda: jitted(x, 1, scale=3.0), 7),
        (lambda: jitted(x, 1, mode="other"), 8),
    ]
    for call, count in calls:
        call()
        assert len(traces) == count


def test_containers_come_back_as_they_were():
    def function(tree):
        total = tree["a"][0] + tree["b"].second
        return {"sum": total, "same": [total, tree["a"][0]], "rest": Pair(None, tree["a"][1] * 2)}

    jitted = jf.jit(function)
    for k in range(2):
        a, b = jf.full(3, k), jf.arange(3)
        got = jitted({"a": [a, 0.5 + k], "b": Pair("text", b)})
        assert_same(got["sum"], np.arange(3) + k)
        assert got["same"][0] is got["sum"]
        assert got["same"][1] is a
        assert got["rest"] == Pair(None, 1.0 + 2 * k)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "complex64"])
def test_floats_are_read_anew_and_stay_weak(dtype):
    def function(x, rate, beta):
        step = rate / (1 - beta**3) * -(beta**0.5)
        return x * step + beta, jf.where(x == 1, rate, x), jf.full(2, rate), jf.exp(rate) * x

    jitted, traces = counted(function)
    x = jf.asarray(np.arange(5).astype(dtype))
    for rate, beta in (0.1, 0.9), (1e-3, 0.3), (-0.0, 0.999):
        for got, want in zip(jitted(x, rate, beta), function(x, rate, beta), strict=True):
            assert_same(got, np.asarray(want))
    assert len(traces) == 1


def test_a_traced_float_is_as_weak_as_a_plain_one():
    members, z = jf.asarray([0.1, 2], dtype=jf.float32), jf.asarray([-2 + 0j, 0.1 + 1j])
    assert jf.jit(jf.isin)(0.1, members)
    assert jf.jit(jf.pow)(z, 2.0).tobytes() == (z**2.0).tobytes()


def test_a_traced_exponent_gives_the_same_bits():
    x, jitted = jf.asarray(np.append(floats(1000), [-0.0, -np.inf])), jf.jit(lambda x, p: x**p)
    for exponent in 2.0, 3.0, 0.5, -1.0, 1.0, 2.5:
        assert_same(jitted(x, exponent), np.asarray(x**exponent))


def test_numpys_scalars():
    jitted, traces = counted(lambda x, scale, axis: jf.sum(x * scale, axis=axis))
    host = floats(3, 4)
    for scale in np.float64(2), np.float64(0.5):
        assert_same(jitted(host, scale, np.int64(0)), np.asarray(jf.sum(host * scale, axis=0)))
    assert len(traces) == 1


def test_captured_arrays_are_read_anew():
    weights, host = jf.arange(6.0), np.ones(3)
    tail = weights[3:]
    jitted, traces = counted(lambda x: x * tail + weights[0] + host)
    assert_same(jitted(jf.ones(3)), np.array([4.0, 5, 6]))
    weights += 10
    host[0] = 100
    assert_same(jitted(jf.ones(3)), np.array([123.0, 25, 26]))
    assert len(traces) == 1


def test_writes_are_replayed():
    def make():
        state = {"w": jf.ones((4, 3)), "steps": jf.zeros((), dtype=int)}

        def step(x, picks, rate):
            state["w"][1:] -= rate * x[1:]
            state["steps"] += 1
            x[picks] = state["w"][:2]
            return jf.sum(state["w"])

        return state, step

    outcomes = []
    for wrap in (lambda function: function), jf.jit:
        state, step = make()
        step, whole = wrap(step), jf.reshape(jf.arange(24.0), (4, 6))
        earlier = state["w"] + 0
        totals = [step(whole[:, ::2], jf.asarray([k, 3]), 0.5 * k) for k in range(3)]
        outcomes.append([*totals, *state.values(), whole, earlier])
    for want, got in zip(*outcomes, strict=True):
        assert_same(got, np.asarray(want))


def test_a_write_reaches_a_numpy_argument():
    @jf.jit
    def bump(x):
        x[1:] += x[:-1]

    host = np.arange(8)
    bump(host[::2])
    np.testing.assert_array_equal(host, [0, 1, 2, 3, 6, 5, 10, 7])
    host.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        bump(host)
    with pytest.raises(ValueError, match="read-only"):
        bump(jf.broadcast_to(jf.ones(1), (4,)))


@pytest.mark.parametrize("xp", [np, jf])
def test_arguments_that_share_memory(xp):
    @jf.jit
    def function(a, b):
        a += 1
        return b * 10

    x, y = xp.zeros(3), xp.zeros(3)
    np.testing.assert_array_equal(function(x, y), [0, 0, 0])
    np.testing.assert_array_equal(function(x, x[::-1]), [20, 20, 20])
    np.testing.assert_array_equal(x, [2, 2, 2])


def test_an_argument_that_is_captured_too():
    total = jf.zeros(2)

    @jf.jit
    def function(x):
        total[...] += 1
        return x + 0

    assert_same(function(jf.zeros(2)), np.zeros(2))
    assert_same(function(total), np.full(2, 2.0))


def test_a_failed_run_changes_nothing():
    table = jf.zeros(4)

    @jf.jit
    def put(picks):
        table[0] += 1
        table[picks] = 5

    put(jf.asarray([2]))
    with pytest.raises(IndexError, match="9"):
        put(jf.asarray([9]))
    assert_same(table, np.array([1.0, 0, 5, 0]))


def test_the_random_state_moves_on():
    def outcomes(wrap):
        rng = jf.random.default_rng(5)
        jf.random.seed(6)

        @wrap
        def draw(scale):
            own = jf.random.default_rng(7).random(3)
            return rng.normal(0, scale, 3), jf.random.rand(3), rng.permutation(5), own

        @wrap
        def reseed():
            jf.random.seed(8)
            return jf.random.rand(2)

        return [*draw(1.0), *draw(2.0), reseed(), reseed(), rng.random(2), jf.random.rand(2)]

    for got, want in zip(outcomes(jf.jit), outcomes(lambda function: function), strict=True):
        assert_same(got, np.asarray(want))


class Box:
    def __init__(self, contents):
        self.contents = contents


def rebinding(tree):
    tree[0] = tree[0] + 1


def scribbling(x):
    host = np.zeros(3)
    y = x + host
    host[0] = 1
    return y


@pytest.mark.parametrize(
    ("function", "argument", "words"),
    [
        (lambda x: x if x[0] > 0 else -x, np.ones(3), "traced"),
        (lambda x: float(x.sum()), np.ones(3), "traced"),
        (lambda x: np.asarray(x), np.ones(3), "traced"),
        (lambda x: x[x > 0], np.ones(3), "traced"),
        (lambda x: jf.unique(x), np.ones(3), "traced"),
        (lambda rate: rate > 0, 1.0, "float argument is traced"),
        (math.sqrt, 1.0, "float argument is traced"),
        (lambda stop: jf.arange(stop), 1.0, "float argument is traced"),
        (rebinding, [np.ones(3)], "changes a list or dict"),
        (scribbling, np.ones(3), "writes to a NumPy array"),
        (len, {1, 2}, "hashable"),
        (np.sqrt, 1.0, "float argument is traced"),
        (lambda rate: rate.is_integer(), 1.0, "float argument is traced"),
        (lambda rate: 1j * rate, 1.0, "must stay real"),
        (lambda rate: jf.ones(2) * rate**0.5, -1.0, "gave a complex number"),
        (lambda x: Box(x + 1), np.ones(3), "inside a Box"),
        (lambda rng: rng.random(), np.random.default_rng(0), "jf.random.Generator"),
        (lambda x: x * x, np.ma.ones(3), "arithmetic of its own"),
    ],
)
def test_what_cannot_be_traced_says_why(function, argument, words):
    with pytest.raises(TypeError, match=words):
        jf.jit(function)(argument)
    assert float(jf.jit(jf.sum)(jf.ones(3))) == 3


def test_a_leaked_value_cannot_be_used():
    leaked = []
    jf.jit(lambda x, rate: leaked.extend([x + 1, rate]))(jf.ones(2), 1.0)
    with pytest.raises(TypeError, match="traced"):
        jf.eval(leaked[0] * 2)
    with pytest.raises(TypeError, match="traced"):
        jf.jit(lambda x: x + leaked[0])(jf.ones(2))
    with pytest.raises(TypeError, match="traced"):
        jf.ones(2) * leaked[1]


def test_nesting_methods_and_long_loops():
    class Model:
        @jf.jit
        def half(self, x, rate):
            return x * rate

        @jf.jit
        def settle(self, x):
            for _ in range(1000):
                x = self.half(x, 0.5) + 1
                jf.eval(x)
            return x

    assert_same(Model().settle(jf.zeros(3)), np.full(3, 2.0))


def test_out():
    jitted = jf.jit(lambda x: (x[::-1] + 1, x))
    host = np.arange(5000.0)
    first, second = jf.zeros(5000), np.zeros((5000, 2), "float32")
    jitted(host, out=(first, second[:, 1]))
    assert_same(first, host[::-1] + 1)
    np.testing.assert_array_equal(second[:, 1], host)
    jf.jit(lambda x: x[::-1] + 1)(host, out=host)
    np.testing.assert_array_equal(host, np.arange(5000.0, 0, -1))
    jf.eval(jf.asarray(host, copy=False)[::-1] * 2, out=host)
    np.testing.assert_array_equal(host, np.arange(2.0, 10001, 2))


def test_each_call_may_differ_from_the_last():
    jitted, host = jf.jit(lambda a, b: (a - b, a * b)), floats(2, 6, 6)
    kinds = [
        np.array,
        np.array,
        np.asfortranarray,
        lambda h: h.astype(">f4"),
        lambda h: h.astype(">f4"),
        lambda h: h.view("int32"),
        lambda h: h.reshape(4, 9),
        jf.asarray,
        lambda h: jf.asarray(h).T,
        lambda h: jf.asarray(h[0]),
    ]
    for with_out in True, False:
        for kind in kinds:
            a, b = map(kind, host)
            wants = (
                np.subtract(np.asarray(a), np.asarray(b)),
                np.multiply(np.asarray(a), np.asarray(b)),
            )
            out = tuple(np.empty(want.shape, want.dtype) for want in wants) if with_out else None
            np.testing.assert_array_equal(jitted(a, b, out=out), wants)


def test_out_takes_an_argument_as_it_was():
    a, b = np.zeros(3), np.ones(3)
    jf.jit(lambda x, y: (y + 1, x))(a, b, out=(a, b))
    np.testing.assert_array_equal([a, b], [[2] * 3, [0] * 3])


@pytest.mark.parametrize(
    ("out", "error", "words"),
    [
        (np.zeros(4), ValueError, "shape"),
        (np.zeros(3, int), TypeError, "int64"),
        (np.broadcast_to(0.0, 3), ValueError, "read-only"),
        ((np.zeros(3), np.zeros(3)), ValueError, "2 arrays"),
        ("text", TypeError, "must hold arrays"),
    ],
)
def test_a_bad_out_is_refused(out, error, words):
    with pytest.raises(error, match=words):
        jf.jit(jf.sqrt)(jf.ones(3), out=out)
    with pytest.raises(error, match=words):
        jf.eval(jf.ones(3), out=out)


def test_threads_share_a_plan_and_see_no_trace():
    weights, failures = jf.ones(50_000), []
    jitted = jf.jit(lambda x, k: jf.sum(jf.sort(x * weights) + k))

    def work(k):
        for _ in range(30):
            if float(jitted(jf.ones(50_000), k)) != 50_000 * (1 + k) or float(weights[0]) != 1:
                failures.append(k)

    threads = [threading.Thread(target=work, args=(float(k),)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures


def test_a_plan_keeps_no_large_memory():
    jitted = jf.jit(lambda x: jf.sum(jf.sort(x)))
    x = jf.asarray(floats(1_000_000))
    with counting() as counts:
        jitted(x)
    assert counts["bytes_live"] < 200_000


def test_out_is_matched_by_its_keys():
    out = {"b": np.zeros(2), "a": np.zeros(2)}
    jitted = jf.jit(lambda x: {"a": x + 1, "note": "text", "b": x + 2})
    jitted(jf.zeros(2), out=out)
    np.testing.assert_array_equal([out["a"], out["b"]], [[1, 1], [2, 2]])
    with pytest.raises(ValueError, match="keys"):
        jitted(jf.zeros(2), out={"a": out["a"], "c": out["b"]})


@pytest.mark.parametrize("step", [1, 2])
def test_out_is_written_after_the_function_has_written(step):
    def function(x):
        x += 1
        return x * 10

    host = np.zeros(6)[::step]
    jf.jit(function)(host, out=host)
    np.testing.assert_array_equal(host, 10)


def test_out_may_be_memory_that_the_function_borrows():
    host = np.arange(5000.0)
    jf.jit(lambda: jf.asarray(host, copy=False)[::-1] + 1)(out=host)
    np.testing.assert_array_equal(host, np.arange(5000.0, 0, -1))


@pytest.mark.parametrize("dtype", "?bBhHiIqQlLefdFD")
def test_no_numpy_array_is_taken_for_another_kind(dtype):
    jitted = jf.jit(lambda x: x.astype(jf.complex128))
    for other in "?bBhHiIqQlLefdFD":
        for code in dtype, other:
            host = np.array([-3, 0, 2]).astype(code)
            assert_same(jitted(host), host.astype(complex))


def test_many_operands():
    hosts, jitted = [*floats(40, 3)], jf.jit(lambda *arrays: (*[-x for x in arrays],))
    for _ in range(2):
        np.testing.assert_array_equal(jitted(*hosts), np.negative(hosts))


def test_a_float_in_other_company():
    host = floats(3)

    def function(x, rate):
        listed = jf.asarray([[rate, x[0]], [1, 2 * rate]]), jf.asarray([host, host])
        compared = jf.asarray(host < rate), jf.asarray(rate <= host), rate == "auto"
        return *listed, *compared, x * (host * rate), *divmod(copy.deepcopy(rate).real, 0.25)

    jitted, x = jf.jit(function), jf.asarray(floats(3))
    for rate in 0.6, -1.3:
        host += 1
        for got, want in zip(jitted(x, rate), function(x, rate), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("captured", [False, True])
def test_a_gradient_passes_through_a_call(captured):
    square = jf.jit(lambda x: x * x)
    square(jf.ones(2))

    def loss(x):
        return jf.sum(jf.jit(lambda: x * x)() if captured else square(x))

    assert jf.grad(loss)(jf.asarray([1.0, 3.0])).tolist() == [2, 6]


def test_a_captured_buffer_is_read_anew():
    memory = bytearray(2)
    jitted = jf.jit(lambda: jf.asarray(memory) + 1)
    jitted()
    memory[1] = 5
    assert jitted().tolist() == [1, 6]


def test_a_complex_argument_keeps_the_sign_of_its_zero():
    jitted = jf.jit(lambda z: jf.sqrt(jf.asarray(z)))
    assert [complex(jitted(complex(-4, zero))) for zero in (0.0, -0.0)] == [2j, -2j]


def test_a_captured_result_is_the_array_itself():
    total = jf.zeros(2)

    @jf.jit
    def add(x):
        total[...] += x
        return total

    assert add(jf.ones(2)) is total
    out = np.empty(2)
    np.testing.assert_array_equal(add(jf.ones(2), out=out), [2, 2])


def test_a_generator_is_an_input():
    def draw(first, second):
        return first.random(2) + second.random(2)

    jitted, traces = counted(draw)
    for seed in range(3):
        ours, theirs = jf.random.default_rng(seed), jf.random.default_rng(seed)
        for _ in range(2):
            assert_same(jitted(ours, ours), np.asarray(draw(theirs, theirs)))
    assert len(traces) == 1


@pytest.mark.parametrize("xp", [np, jf])
def test_a_call_that_runs_plainly_draws_once(xp):
    def outcome(wrap):
        rng, x = jf.random.default_rng(1), xp.zeros(3)

        @wrap
        def function(a, b):
            a += 1
            return rng.random(3) + b

        return function(x, x)

    assert_same(outcome(jf.jit), np.asarray(outcome(lambda function: function)))


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True}, {"eq": False}])
def test_a_dataclass_is_a_container(options):
    kind = dataclasses.make_dataclass("Body", ["place", "speed"], **options)
    jitted, traces = counted(lambda body: kind([body.place[0] + body.speed], body.speed / 2))
    body = kind([jf.zeros(2)], 8.0)
    for _ in range(3):
        body = jitted(body)
    assert (body.place[0].tolist(), body.speed, len(traces)) == ([14, 14], 1, 1)


def test_a_hashable_dataclass_of_options_is_a_value():
    kind = dataclasses.make_dataclass("Options", ["rate"], frozen=True)
    jitted = jf.jit(lambda x, options: x if options.rate > 0 else -x)
    assert [float(jitted(jf.ones(()), kind(rate))) for rate in (1.0, -1.0)] == [1, -1]


class Layer:
    scale = 1

    def __init__(self):
        self.weights, self.steps, self.traces = [jf.ones(2)], 0, []

    def forward(self, x):
        self.traces.append(1)
        return x * self.weights[0] * self.scale

    def remember(self, x):
        self.traces.append(1)
        self.latest = x + 1
        return self.latest * 2

    def count(self, x):
        self.steps += 1
        return x + self.steps

    def rebind(self, x):
        self.weights[0] = self.weights[0] + x
        return self.weights[0] + 0


@pytest.mark.parametrize("bound", [False, True])
def test_an_object_that_changes_is_traced_again(bound):
    layer, x = Layer(), jf.ones(2)

    def jitted(name):
        method = jf.jit(getattr(layer if bound else Layer, name))
        return lambda: float((method(x) if bound else method(layer, x))[0])

    forward, count, remember = map(jitted, ["forward", "count", "remember"])
    assert [forward(), forward(), len(layer.traces)] == [1, 1, 1]
    layer.weights[0] = jf.full(2, 3.0)
    assert forward() == 3
    layer.scale = 2
    assert [forward(), forward(), len(layer.traces)] == [6, 6, 3]
    assert [count(), count(), count()] == [2, 3, 4]
    assert [remember() for _ in range(5)] == [4] * 5
    assert len(layer.traces) == 5


def test_state_that_the_first_call_makes_is_used():
    state = {}

    @jf.jit
    def function():
        if not state:
            state.update(count=jf.zeros(()), rng=jf.random.default_rng(3))
        state["count"] += 1
        return state["count"] + state["rng"].random(2)

    rng = jf.random.default_rng(3)
    for count in 1, 2, 3:
        assert_same(function(), np.asarray(count + rng.random(2)))


def test_rebinding_is_not_passed_over():
    total = jf.zeros(2)

    def add(x):
        nonlocal total
        total = total + x
        return total * 2

    for jitted in jf.jit(add), jf.jit(Layer().rebind):
        jitted(jf.ones(2))
        with pytest.raises(TypeError, match="is not replayed"):
            jitted(jf.ones(2))


def test_an_interrupted_trace_leaves_nothing_behind():
    total, stops = jf.zeros(2), [KeyboardInterrupt]

    @jf.jit
    def function(depth):
        total[...] += 1
        if stops:
            raise stops.pop()
        return function(depth - 1) if depth else total * 1

    with pytest.raises(KeyboardInterrupt):
        function(2)
    assert total.tolist() == [0, 0]
    assert function(2).tolist() == [3, 3]


def set_row(table, picks):
    table[3] = picks[0]


def add_to_rows(table, picks):
    old = table[5] * 2
    table[5] += table[4]
    table[6:8, ::2] -= 1
    table[5, 0] *= 3
    return old


def add_to_picked(table, picks):
    table[picks] += 1
    table[0] = 7
    return table[2].sum()


@pytest.mark.parametrize("kind", ["argument", "captured", "numpy", "view"])
@pytest.mark.parametrize("function", [set_row, add_to_rows, add_to_picked])
def test_a_write_to_a_part_copies_nothing(function, kind):
    want, picks = floats(1000, 500), np.array([2, 800])
    table = want.copy() if kind == "numpy" else jf.asarray(want)
    target, want_target = (table[100:], want[100:]) if kind == "view" else (table, want)
    jitted = jf.jit(lambda given, picks: function(target if given is None else given, picks))
    jf.set_option("memory_limit", jf.stats()["bytes_live"] + want.nbytes // 2)
    try:
        for _ in range(3):
            got = jitted(None if kind == "captured" else target, picks)
            expected = function(want_target, picks)
            assert got is expected or np.allclose(got, expected, atol=1e-2)
    finally:
        jf.set_option("memory_limit", None)
    np.testing.assert_array_equal(table, want)


@pytest.mark.cpu
@pytest.mark.parametrize("keep", [jf.copy, np.asarray, np.from_dlpack, lambda x: x[3] + 0])
def test_a_write_in_place_spares_those_who_hold_the_old_value(keep):
    table, jitted = jf.asarray(np.zeros((1000, 500))), jf.jit(set_row)
    row = table[3]
    for value in 1, 2:
        kept = keep(table)
        jitted(table, jf.asarray([value]))
        assert np.max(kept) == value - 1
        assert float(row[0]) == value


def test_a_bad_index_stops_a_run_before_it_writes_in_place():
    def function(first, second, picks):
        first[0] = 1
        second[picks + first[:1].sum().astype(int)] = 1

    tables = jf.asarray(np.zeros(50_000)), np.zeros(50_000)
    with pytest.raises(IndexError):
        jf.jit(function)(*tables, np.array([50_000]))
    assert not np.any(tables[0])
    assert not np.any(tables[1])


def test_other_threads_see_a_write_in_place_whole():
    table, torn = jf.asarray(np.zeros(400_000)), []

    @jf.jit
    def bump():
        table[:20_000] += 1
        table[-20_000:] += 1

    def look():
        for _ in range(300):
            seen = np.asarray(table)
            torn.append(seen[0] != seen[-1])
            del seen

    bump()
    thread = threading.Thread(target=look)
    thread.start()
    while thread.is_alive():
        bump()
    assert not any(torn)
