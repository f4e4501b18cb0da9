"""grad and value_and_grad: their arguments, the tape's lifetime, and what a backward pass costs."""

import threading

import numpy as np
import pytest

import jitfuse as jf
from support import assert_same, counting


def total_of_squares(x):
    return jf.sum(x * x)


def test_containers_and_argnums():
    def function(tree, scale, x, power=2):
        tree["a"] = tree["a"] * scale
        return jf.sum(tree["a"] ** power) + tree["rest"][0] * jf.sum(x)

    tree = {"a": jf.asarray([1.0, 2], dtype="float32"), "rest": (3.0, None, np.ones(2))}
    value, (by_x, by_tree) = jf.value_and_grad(function, (-1, 0))(tree, 2, np.ones(3), power=3)
    assert float(value) == 81
    assert_same(by_x, np.full(3, 3.0))
    assert_same(by_tree["a"], np.array([24, 96], "float32"))
    assert float(by_tree["rest"][0]) == 3
    assert by_tree["rest"][1] is None
    assert_same(by_tree["rest"][2], np.zeros(2))
    assert_same(tree["a"], np.array([1, 2], "float32"))


def test_an_array_given_twice_has_a_gradient_for_each_place():
    x = jf.asarray([2.0])
    first, second = jf.grad(lambda a, b: jf.sum(a * b**2 * x), (0, 1))(x, x)
    assert (first.item(), second.item()) == (8, 16)


def test_aux_comes_back_beside_the_gradient():
    gradient, aux = jf.grad(lambda x: (x * x, {"twice": x + x}), has_aux=True)(3.0)
    assert (float(gradient), float(aux["twice"])) == (6, 6)


def test_loops_branches_and_recursion():
    def power(x, n):
        return 1.0 if n == 0 else x * power(x, n - 1)

    def newton_root(a):
        x = a
        while abs(x * x - a) > 1e-14:
            x = (x + a / x) / 2
        return x if x > 0 else -x

    assert float(jf.grad(power)(2.0, 5)) == 80
    assert float(jf.grad(power)(2.0, 0)) == 0
    assert float(jf.grad(newton_root)(4.0)) == pytest.approx(0.25)
    assert float(jf.grad(jf.grad(newton_root))(4.0)) == pytest.approx(-1 / 32)


def test_the_side_not_taken_leaks_nothing(tier):
    def function(x):
        return jf.sum(jf.where(x > 0, jf.sqrt(x), x))

    x = jf.asarray([-1.0, 4.0, 0.0])
    assert_same(jf.grad(function)(x), np.array([1, 0.25, 1]))
    second = jf.grad(lambda x: jf.sum(jf.grad(function)(x)))(x)
    np.testing.assert_array_equal(second, [0, -1 / 32, 0])


def test_second_derivatives_at_a_minimum():
    assert float(jf.grad(jf.grad(lambda x: (jf.exp(x) - 1) ** 2))(0.0)) == 2
    assert float(jf.grad(jf.grad(jf.grad(lambda x: x**2 * x**2)))(1.0)) == 24


def test_nested_gradients_do_not_mix():
    assert float(jf.grad(lambda x: x * jf.grad(lambda y: x + y)(1.0))(1.0)) == 1
    assert float(jf.grad(lambda x: x * jf.grad(lambda y: x * y)(x))(3.0)) == 6


@pytest.mark.parametrize("evaluated", [False, True])
@pytest.mark.parametrize(
    "read",
    [
        lambda x: x,
        lambda x: jf.roll(x, 1),
        lambda x: jf.pad(x, 1),
        lambda x: jf.concat([x, x * 0]),
        lambda x: x[jf.asarray([3, 2, 1, 0])],
        lambda x: jf.stack([x[k] for k in range(4)]),
    ],
)
def test_no_short_cut_passes_a_watch_or_a_stop(read, evaluated):
    def function(x):
        stopped = jf.stop_gradient(x * 5)
        if evaluated:
            jf.eval(x, stopped)
        return jf.sum(read(x)) + jf.sum(read(stopped))

    assert_same(jf.grad(function)(jf.arange(4.0) + 1), np.ones(4))


def test_writes_to_the_argument_stay_inside():
    def function(x):
        x[1:] *= x[:-1]
        x[0] = 0
        return jf.sum(x)

    x = jf.asarray([2.0, 3, 5])
    assert_same(jf.grad(function)(x), np.array([3.0, 7, 3]))
    assert_same(x, np.array([2.0, 3, 5]))


def test_a_write_spares_a_value_that_a_gradient_needs():
    def function(x):
        y = jf.exp(x)
        jf.eval(y)
        y[0] = 0
        jf.eval(y)
        return jf.sum(y)

    def outer(x):
        return jf.sum(jf.grad(function)(x))

    x = jf.asarray([1.0, 0, 0])
    np.testing.assert_array_equal(jf.grad(outer)(x), [0, 1, 1])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: jf.grad(jf.sum)(jf.arange(3)), TypeError, "real floats.*int64"),
        (lambda: jf.grad(abs)(1j), TypeError, "real floats.*complex128"),
        (lambda: jf.grad(jf.exp)(jf.ones(3)), TypeError, r"scalar, not shape \(3,\)"),
        (lambda: jf.grad(jf.argmax)(jf.ones(3)), TypeError, "real float, not int64"),
        (lambda: jf.grad(lambda x: None)(1.0), TypeError, "not NoneType"),
        (lambda: jf.grad(jf.exp, 1)(1.0), TypeError, "argnums"),
        (lambda: jf.grad(jf.exp, has_aux=True)(1.0), TypeError, "pair"),
        (lambda: jf.grad(3), TypeError, "takes a function"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("function", [np.sin, np.sum, lambda x: np.concatenate([x, x])])
def test_numpy_does_not_lose_a_gradient_silently(function):
    with pytest.raises(TypeError, match="would lose the gradient"):
        jf.grad(lambda x: jf.sum(function(x)))(jf.ones(2))

    def with_constants(x):
        assert not np.isnan(x).any()
        return jf.sum(x + np.zeros_like(x)) * jf.sum(function(jf.stop_gradient(x)))

    np.testing.assert_allclose(jf.grad(with_constants)(jf.ones(2)), np.sum(function(np.ones(2))))


def test_a_formula_and_its_gradient_fuse():
    x = jf.asarray(np.linspace(-1, 1, 1000))
    with counting() as counts:
        jf.eval(*jf.value_and_grad(lambda x: jf.sum(jf.tanh(x) * x))(x))
    assert counts["launches"] == 1


def test_shared_subgraphs_stay_linear():
    def function(x):
        for _ in range(60):
            x = x * 0.5 + x * 0.5
        return jf.sum(x)

    with counting() as counts:
        assert_same(jf.grad(function)(jf.ones(3)), np.ones(3))
    assert counts["launches"] < 20


def test_a_deep_tape_needs_little_stack():
    def function(x):
        for _ in range(100_000):
            x = x + 1
        return x

    results, previous = [], threading.stack_size(256 << 10)
    thread = threading.Thread(target=lambda: results.append(float(jf.grad(function)(0.0))))
    thread.start()
    threading.stack_size(previous)
    thread.join()
    assert results == [1]


@pytest.mark.parametrize("reads", [False, True])
def test_training_keeps_no_old_tape(reads):
    def train(w, steps):
        for step in range(steps):
            loss, gradient = jf.value_and_grad(lambda w: total_of_squares(jf.tanh(w)))(w)
            if reads:
                float(loss)
            w = w - 0.1 / (step + 1) * gradient
        jf.eval(w)
        return w

    w = train(jf.ones(2000), 300)
    with counting() as counts:
        w = train(w, 900)
    assert counts["bytes_live"] < 50_000
    assert counts["compiles"] <= 2


def test_rows_read_and_written_one_by_one_cost_what_they_touch():
    def function(x):
        y = jf.zeros(x.shape)
        for k in range(len(x)):
            y[k] = x[k] ** 2
            jf.eval(y)
        return total_of_squares(y)

    host = np.random.default_rng(0).integers(0, 9, (400, 1000)).astype(float)
    jf.trim()
    jf.set_option("memory_limit", str(jf.stats()["bytes_live"] + 8 * host.nbytes))
    assert_same(jf.grad(function)(host), 4 * host**3)


def test_threads_keep_their_tapes_apart():
    shared, failures = jf.arange(100.0), []

    def work(scale):
        for _ in range(100):
            gradient = jf.grad(lambda x: jf.sum(x * shared) * scale + 0 * float(jf.sum(x)))(shared)
            if not np.array_equal(gradient, np.arange(100.0) * scale):
                failures.append(scale)

    threads = [threading.Thread(target=work, args=(scale,)) for scale in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures


def test_jit_on_either_side():
    x = jf.asarray([1.0, 2, 3])
    for function in jf.jit(jf.grad(total_of_squares)), jf.grad(jf.jit(total_of_squares)):
        for scale in 1, 2:
            assert_same(function(x * scale), np.array([2.0, 4, 6]) * scale)


def test_a_jitted_step_copies_no_weights():
    weights, picks = jf.asarray(np.eye(64)), np.arange(64)[::-1].copy()

    @jf.jit
    def step(x):
        weights[...] -= jf.grad(lambda w: total_of_squares(x[picks] @ w))(weights) / 4

    x = jf.asarray(np.eye(64))
    step(x)
    with jf.profile() as taken:
        step(x)
    assert "copy" not in str(taken)
    assert_same(weights, np.eye(64) / 4)


def test_a_graph_that_differs_for_each_sample_stops_compiling():
    rng = np.random.default_rng(0)
    weights = [rng.standard_normal(shape) / 4 for shape in [(5, 16), (3, 16, 16), (16,)]]

    def loss(weights):
        leaves, matrices, bias = weights
        rows = [leaves[int(k)] for k in rng.integers(0, 5, rng.integers(6, 12))]
        for k in range(1, len(rows)):
            mixed = rows[k] + rows[rng.integers(k)]
            rows[k] = jf.tanh(matrices[int(rng.integers(3))] @ mixed + bias)
        return total_of_squares(jf.stack(rows))

    for _ in range(2):
        with counting() as counts:
            for _ in range(200):
                jf.eval(*jf.grad(loss)(weights))
    assert counts["compiles"] <= 10


@pytest.mark.parametrize(
    "function",
    [
        lambda a: jf.nn.hardtanh(jf.full(3, 9.0), 0, a),
        lambda a: jf.arange(a, a + 2.5),
        lambda a: jf.nn.dropout(jf.ones(3), a),
        lambda a: jf.nn.layer_norm(jf.arange(3.0), 3, eps=a),
        lambda a: jf.var(jf.arange(3.0), correction=a),
        lambda a: jf.var(jf.arange(3.0), correction=a - 0.5),
        lambda a: jf.optim.clip_grad_value(jf.ones(3), a),
        lambda a: jf.optim.SGD([jf.ones(1)], weight_decay=a).lr,
        lambda a: jf.optim.SGD([jf.ones(1)], momentum=a).lr,
        lambda a: jf.optim.Adagrad([jf.ones(1)], eps=a).lr,
        lambda a: jf.optim.Adagrad([jf.ones(1)], initial_accumulator_value=a).lr,
        lambda a: jf.optim.AdamW([jf.ones(1)], betas=(0.9, a)).lr,
        pytest.param(
            lambda a: jf.code([1], jf.float64, [], "@out(0) = k;", data={"k": a}),
            marks=pytest.mark.cpu,
        ),
    ],
)
def test_a_plain_number_does_not_lose_a_gradient_silently(function):
    with pytest.raises(TypeError, match="has no gradient"):
        jf.grad(lambda a: jf.sum(function(a)))(0.5)
    assert jf.grad(lambda a: a + jf.sum(function(jf.stop_gradient(a))))(0.5) == 1


def test_a_single_draw_has_a_gradient():
    assert jf.grad(lambda mean: jf.random.normal(3 * mean, 1.0))(2.0) == 3
