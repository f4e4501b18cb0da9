"""Optimisers and clipping, against their formulas in NumPy."""

import copy
import dataclasses
import types

import numpy as np
import pytest

import jitfuse as jf
from jitfuse import nn, optim
from support import assert_same, counting


def sgd(p, g, state, rate, _, momentum=0.0, weight_decay=0.0, nesterov=False):
    g = g + weight_decay * p
    state[0] = momentum * state[0] + g
    return p - rate * (g + momentum * state[0] if nesterov else state[0])


def adagrad(p, g, state, rate, _, weight_decay=0.0, initial_accumulator_value=0.0, eps=1e-10):
    g = g + weight_decay * p
    state[0] = state[0] + g * g
    return p - rate * g / (np.sqrt(state[0] + initial_accumulator_value) + eps)


def adamw(p, g, state, rate, t, betas=(0.9, 0.999), eps=1e-8, weight_decay=1e-2):
    state[:] = [b * s + (1 - b) * x for b, s, x in zip(betas, state, (g, g * g), strict=True)]
    mean, square = (s / (1 - b**t) for b, s in zip(betas, state, strict=True))
    return p * (1 - rate * weight_decay) - rate * mean / (np.sqrt(square) + eps)


METHODS = [
    (optim.SGD, sgd, {}),
    (optim.SGD, sgd, {"momentum": 0.9}),
    (optim.SGD, sgd, {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1}),
    (optim.Adagrad, adagrad, {}),
    (optim.Adagrad, adagrad, {"weight_decay": 0.1, "initial_accumulator_value": 0.5, "eps": 0.1}),
    (optim.AdamW, adamw, {}),
    (optim.AdamW, adamw, {"betas": (0.0, 0.5), "eps": 0.1, "weight_decay": 0.3}),
]
each_method = pytest.mark.parametrize(("kind", "reference", "options"), METHODS)
eager_and_jitted = pytest.mark.parametrize("wrap", [lambda f: f, jf.jit], ids=["eager", "jit"])


@each_method
@eager_and_jitted
@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-5), ("float64", 1e-13)])
def test_formulas(kind, reference, options, wrap, dtype, error):
    rng, shapes = np.random.default_rng(0), [(3, 7), (), (0,), (4, 2)]
    want = [np.array(rng.standard_normal(shape), dtype) for shape in shapes]
    a, b, c, d = *map(jf.asarray, want[:3]), jf.asarray(want[3].T.copy()).T
    optimizer = kind({"x": [a, (b, c)], "y": d, "z": None}, **options)
    step = wrap(lambda g: optimizer.step({"z": None, "y": g[3], "x": (g[0], g[1:3])}))
    states = [[0.0, 0.0] for _ in shapes]
    for t in range(1, 6):
        gradients = [np.array(rng.standard_normal(shape), dtype) for shape in shapes]
        optimizer.lr = 0.1 / t
        with counting() as growth:
            step(gradients)
        assert t <= 2 or growth["compiles"] == 0
        each = zip(want, gradients, states, strict=True)
        want = [reference(*parts, 0.1 / t, t, **options) for parts in each]
    for got, expected in zip((a, b, c, d), want, strict=True):
        assert got.dtype == dtype
        np.testing.assert_allclose(got, expected, atol=error, rtol=0)


def network(rng):
    shapes = [(32, 8), (32,), (3, 32), (3,)]
    return [rng.standard_normal(shape, dtype=jf.float32) * 0.3 for shape in shapes]


@eager_and_jitted
@pytest.mark.parametrize("kind", [optim.SGD, optim.Adagrad, optim.AdamW])
def test_training_learns_in_flat_memory_and_compiles_once(kind, wrap):
    rng = jf.random.default_rng(0)
    params, x = network(rng), rng.standard_normal((64, 8), dtype=jf.float32)
    labels, running = jf.argmax(x[:, :3], axis=1), [jf.ones(32, dtype=jf.float32) for _ in "mv"]
    optimizer = kind(params)
    jf.eval(x, labels, *params, *running)

    def loss_of(p):
        hidden = nn.relu(nn.batch_norm(nn.linear(x, *p[:2]), *running, training=True))
        return nn.cross_entropy(nn.linear(nn.dropout(hidden, 0.1, generator=rng), *p[2:]), labels)

    @wrap
    def step(rate):
        loss, grads = jf.value_and_grad(loss_of)(params)
        optimizer.lr = rate
        optimizer.step(optim.clip_grad_norm(grads, 1.0)[0], loss)
        return loss

    first = [float(step(0.1)) for _ in range(3)]
    with counting() as growth:
        later = [float(step(0.1 * 0.999**t)) for t in range(200)]
    assert min(later) < first[0] / 4
    assert growth["compiles"] == 0
    assert growth["bytes_live"] <= 0


@each_method
def test_one_launch_for_each_parameter(kind, reference, options):
    params = [jf.ones(shape, dtype=jf.float32) for shape in [(50, 3), (70,), (2, 4, 5)]]
    optimizer = kind(params, **options)
    jf.eval(*params)
    grads = optim.clip_grad_value([jf.tanh(p) * 2 for p in params], 1.0)
    with counting() as growth:
        optimizer.step(grads)
        jf.eval(*params)
    assert growth["launches"] == len(params) + 1  # The other computes the scalars that they share.


@eager_and_jitted
def test_a_bad_batch_leaves_the_model_as_it_was(wrap):
    params = [jf.ones((2, 3)), jf.ones(4)]
    optimizer = optim.AdamW(params)
    gradient = jf.grad(lambda p, y: jf.sum(p[1] ** 2) + nn.cross_entropy(p[0], y))
    step = wrap(lambda y: optimizer.step(gradient(params, y)))
    with pytest.raises(IndexError, match="target 3 is out of range"):
        step(jf.asarray([0, 3]))
    assert all(jf.all(p == 1) for p in params)
    step(jf.asarray([0, 2]))
    assert int(optimizer.state["step"]) == 1


def test_a_missing_gradient_leaves_its_parameter():
    params = [jf.ones(2), {"frozen": jf.ones(2)}]
    optim.AdamW(params, 0.5, eps=0, weight_decay=1).step([jf.ones(2), None])
    np.testing.assert_allclose([params[0], params[1]["frozen"]], [[0, 0], [1, 1]], atol=1e-12)


@pytest.mark.parametrize("wrap", [lambda step: step, jf.jit])
def test_parameters_in_dataclasses(wrap):
    layer = dataclasses.make_dataclass("Layer", ["weight", "bias"], frozen=True)
    model = types.SimpleNamespace(first=layer(jf.ones(2), None), gain=jf.full((), 3.0))
    optimizer = optim.SGD(model, 0.5, 0.9)
    wrap(lambda: optimizer.step(jf.grad(lambda m: jf.sum(m.first.weight * m.gain))(model)))()
    assert (model.first.weight.tolist(), float(model.gain)) == ([-0.5, -0.5], 2)
    with pytest.raises(ValueError, match=r"^step: the gradients must be a SimpleNamespace"):
        optimizer.step([model.first, model.gain])


@pytest.mark.parametrize("wrap", [lambda step: step, jf.jit])
def test_views_may_interleave_but_not_overlap(wrap):
    def step(*views):
        optimizer = optim.SGD(views, 1.0)
        wrap(lambda: optimizer.step([jf.ones_like(view) for view in views]))()

    p = jf.zeros((3, 8))
    for views in (p, p[::-1]), (p[1:], p[:2]), (p[:, :2], p[0, 4:], p[:, 1:3]):
        with pytest.raises(ValueError, match=r"^sgd: .* listed twice"):
            step(*views)
    step(p[:, 1::2], p[::-1, ::2])
    step(p[1:], p[0])
    assert_same(p, np.full((3, 8), -2.0))


@pytest.mark.parametrize("dtype", [jf.float16, jf.bfloat16])
def test_halves_keep_their_state_in_float32(dtype):
    p = jf.ones(3, dtype=dtype)
    optimizer = optim.AdamW(p, 0.25, weight_decay=0)
    optimizer.step(jf.asarray([1e-4, -1e3, 0], dtype=dtype))
    assert (p.dtype, p.tolist()) == (dtype, [0.75, 1.25, 1])
    assert optimizer.state["exp_avg_sq"].dtype == jf.float32


def test_a_decaying_state_reaches_zero():
    p = jf.zeros(2, dtype=jf.float32)
    optimizer = optim.SGD(p, 1.0, 0.9)
    optimizer.step(p + 1e-37)
    for _ in range(30):
        optimizer.step(p * 0)
    assert not jf.any(optimizer.state["momentum_buffer"])


def test_training_resumes_from_a_file(tmp_path):
    p, q = jf.arange(3.0), jf.zeros(3)
    first, second = optim.AdamW(p), optim.AdamW(q)
    first.step(jf.cos(p))
    jf.save_safetensors(tmp_path / "state", {"p": p, **first.state})
    for name, array in jf.load_safetensors(tmp_path / "state", "r").items():
        {"p": q, **second.state}[name][...] = array.to_device(q.device)
    first.step(jf.cos(p))
    second.step(jf.cos(q))
    assert_same(q, p)


def test_clipping():
    grads = {"a": jf.asarray([3.0, 0.0], dtype=jf.float32), "b": [None, np.float16([[-400.0]])]}
    clipped, norm = optim.clip_grad_norm(grads, 2.0)
    assert float(norm) == pytest.approx(np.hypot(3, 400))
    assert_same(clipped["b"][1], np.float16([[-2]]))
    np.testing.assert_allclose(clipped["a"], [6 / np.hypot(3, 400), 0], rtol=1e-6)
    assert_same(optim.clip_grad_norm(grads, 500.0)[0]["a"], np.float32([3, 0]))
    clipped = optim.clip_grad_value(grads, 2.0)
    assert_same(clipped["a"], np.float32([2, 0]))
    assert (clipped["b"][0], clipped["b"][1].tolist()) == (None, [[-2]])
    assert grads["a"].tolist() == [3, 0]
    assert optim.clip_grad_norm([jf.zeros(2)], 1.0)[0][0].tolist() == [0, 0]
    assert float(optim.clip_grad_norm([], 1.0)[1]) == 0


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda p: optim.SGD([np.ones(2)]), TypeError, "SGD: .* not ndarray"),
        (lambda p: optim.SGD([p > 0]), TypeError, "SGD: .* not bool"),
        (lambda p: optim.SGD(p, -1.0), ValueError, "SGD: the rate"),
        (lambda p: optim.SGD(p, nesterov=True).step(p), ValueError, "sgd: .* needs a momentum"),
        (lambda p: optim.SGD(p, weight_decay=-1).step(p), ValueError, "sgd: the weight decay"),
        (lambda p: optim.AdamW(p, betas=(0.9, 1)).step(p), ValueError, "adamw: the betas"),
        (lambda p: optim.Adagrad(p, eps=-1).step(p), ValueError, "adagrad: epsilon"),
        (lambda p: optim.SGD([p, p]).step([p, p]), ValueError, "sgd: .* listed twice"),
        (lambda p: optim.SGD([p, +p]).step([p, p[:1]]), ValueError, r"sgd: gradient 1 is .*\(1,\)"),
        (lambda p: optim.SGD([p]).step([p, p]), ValueError, "step: .* list or tuple of 1"),
        (lambda p: optim.SGD({"a": p}).step({"b": p}), ValueError, "step: .* the keys"),
        (lambda p: optim.SGD(jf.broadcast_to(p, 2)).step(p), ValueError, "sgd: .* read-only"),
        (lambda p: optim.clip_grad_norm([p], -1), ValueError, "clip_grad_norm: the limit"),
        (lambda p: optim.clip_grad_value([p > 0], 1), TypeError, "clip_grad_value: .* floats"),
    ],
)
def test_errors(call, error, words):
    p = jf.ones(2)
    with pytest.raises(error, match=f"^{words}"):
        call(p)
    assert p.tolist() == [1, 1]


@pytest.mark.parametrize("kind", [jf.optim.SGD, jf.optim.Adagrad, jf.optim.AdamW])
def test_a_setting_that_is_fixed_cannot_be_set(kind):
    optimizer = kind([jf.ones(2)])
    with pytest.raises(AttributeError):
        optimizer.weight_decay = 0.1


def test_a_copy_of_an_optimiser_goes_its_own_way():
    params = [jf.ones(2)]
    others, optimizer = copy.deepcopy((params, jf.optim.SGD(params, 0.5, 0.9)))
    optimizer.step([jf.ones(2)])
    assert [params[0].tolist(), others[0].tolist()] == [[1, 1], [0.5, 0.5]]
