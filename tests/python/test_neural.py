"""Layers and losses, against NumPy and finite differences."""

import math

import numpy as np
import pytest

import jitfuse as jf
from jitfuse import nn
from support import assert_same, counting

INF = math.inf
erf = np.vectorize(math.erf, otypes=[float])


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def normalised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def attention(q, k, v, allowed=True, bias=0.0, scale=None):
    scores = q @ k.swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5) + bias
    powers = np.where(allowed, np.exp(scores), 0)
    return powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300) @ v


def nll(x, target, weight, reduction):
    x, kept = np.moveaxis(x, min(1, x.ndim - 1), -1), target != -100
    classes = np.where(kept, target, 0)
    shares = weight[classes] * kept
    losses = -np.take_along_axis(x, classes[..., None], -1)[..., 0] * shares
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / shares.sum()}[reduction]


def causal(queries, keys):
    return np.tri(queries, keys, keys - queries, dtype=bool)


PICKS = np.array([[3, 0, 3], [1, 3, 2]])
TARGET = np.array([[2, -100], [0, 3], [3, 3]])
ALLOWED = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 1, 0, 0, 1]], bool)
SPREAD = np.array([0.5, 1.0, 2.0])
QKV = [(2, 3, 4), (2, 5, 4), (2, 5, 2)]
attend = nn.scaled_dot_product_attention

# The function, its reference, and the shapes of their arguments.
CASES = {
    "relu": (nn.relu, lambda x: np.maximum(x, 0), [(3, 7)]),
    "hardtanh": (lambda x: nn.hardtanh(x, -0.5, 1), lambda x: x.clip(-0.5, 1), [(21,)]),
    "sigmoid": (nn.sigmoid, lambda x: 1 / (1 + np.exp(-x)), [(21,)]),
    "gelu": (nn.gelu, lambda x: x / 2 * (1 + erf(x / 2**0.5)), [(21,)]),
    "gelu_tanh": (
        lambda x: nn.gelu(x, "tanh"),
        lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
        [(21,)],
    ),
    "softmax": (nn.softmax, softmax, [(3, 19)]),
    "log_softmax": (lambda x: nn.log_softmax(x, 1), lambda x: np.log(softmax(x, 1)), [(2, 5, 3)]),
    "linear": (nn.linear, lambda x, w, b: x @ w.T + b, [(2, 3, 4), (5, 4), (5,)]),
    "linear_vector": (nn.linear, lambda x, w: w @ x, [(4,), (5, 4)]),
    "embedding": (lambda w: nn.embedding(PICKS, w), lambda w: w[PICKS], [(5, 3)]),
    "embedding_strided": (
        lambda w: nn.embedding(jf.asarray(PICKS, dtype=jf.uint8).T, w.T[::-1]) ** 2,
        lambda w: w.T[::-1][PICKS.T] ** 2,
        [(3, 5)],
    ),
    "layer_norm": (
        lambda x, w, b: nn.layer_norm(x, (3, 7), w, b),
        lambda x, w, b: normalised(x, (1, 2)) * w + b,
        [(2, 3, 7), (3, 7), (3, 7)],
    ),
    "batch_norm": (
        lambda x, w, b: nn.batch_norm(x, None, None, w, b, training=True),
        lambda x, w, b: normalised(x, (0, 2)) * w[:, None] + b[:, None],
        [(4, 3, 5), (3,), (3,)],
    ),
    "batch_norm_inference": (
        lambda x, w: nn.batch_norm(x, -SPREAD, SPREAD, w),
        lambda x, w: (x + SPREAD) / np.sqrt(SPREAD + 1e-5) * w,
        [(4, 3), (3,)],
    ),
    "attention_bias": (
        lambda q, k, v, b: attend(q, k, v, b, scale=0.3),
        lambda q, k, v, b: attention(q, k, v, bias=b, scale=0.3),
        [(2, 3, 4), (5, 4), (1, 5, 2), (5,)],
    ),
    "attention_masked": (
        lambda *a: attend(*a, ALLOWED, is_causal=True),
        lambda *a: attention(*a, ALLOWED & causal(3, 5)),
        QKV,
    ),
    "attention_more_queries": (
        lambda *a: attend(*a, is_causal=True),
        lambda *a: attention(*a, causal(4, 2)),
        [(4, 3), (2, 3), (2, 3)],
    ),
    "cross_entropy": (
        lambda x: nn.cross_entropy(x, TARGET),
        lambda x: nll(np.log(softmax(x, 1)), TARGET, np.ones(4), "mean"),
        [(3, 4, 2)],
    ),
    "cross_entropy_vector": (
        lambda x: nn.cross_entropy(x, 2),
        lambda x: -np.log(softmax(x)[2]),
        [(19,)],
    ),
    **{
        f"nll_{how}": (
            lambda x, w, how=how: nn.nll_loss(x, TARGET[:, 1], w * w, reduction=how),
            lambda x, w, how=how: nll(x, TARGET[:, 1], w * w, how),
            [(3, 4), (4,)],
        )
        for how in ("mean", "sum", "none")
    },
}


def arguments(shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape) for shape in shapes]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("dtype", [jf.float64, jf.float32, jf.float16, jf.bfloat16], ids=str)
def test_values(name, dtype):
    function, reference, shapes = CASES[name]
    given = [jf.asarray(x).astype(dtype) for x in arguments(shapes)]
    got = function(*given)
    want = reference(*[np.asarray(x.astype(jf.float64)) for x in given])
    assert (got.dtype, got.shape) == (dtype, want.shape)
    error = float(jf.finfo(dtype).eps) * (1 if dtype.itemsize == 2 else 16)
    np.testing.assert_allclose(got.astype(jf.float64), want, rtol=error, atol=min(error, 1e-3))


@pytest.mark.parametrize("name", CASES)
def test_gradients_to_second_order(name):
    function, reference, shapes = CASES[name]
    point, direction = arguments(shapes), arguments(shapes, 1)
    [weights] = arguments([np.shape(reference(*point))], 2)

    def along(step):
        return [x + step * d for x, d in zip(point, direction, strict=True)]

    gradient = jf.grad(lambda xs: jf.sum(function(*xs) * weights))
    for x, got in zip(point, gradient(point), strict=True):
        want = np.empty_like(x)
        for index, value in np.ndenumerate(x):
            sides = []
            for x[index] in (value + 1e-6, value - 1e-6):
                sides.append(np.sum(reference(*point) * weights))
            x[index], want[index] = value, (sides[0] - sides[1]) / 2e-6
        np.testing.assert_allclose(got, want, atol=1e-7)

    def slope(xs):
        return sum(jf.sum(g * d) for g, d in zip(gradient(xs), direction, strict=True))

    differences = zip(gradient(along(1e-6)), gradient(along(-1e-6)), strict=True)
    for got, (above, below) in zip(jf.grad(slope)(point), differences, strict=True):
        np.testing.assert_allclose(got, (above - below) / 2e-6, atol=1e-6)


def slope_of(function, x):
    return np.asarray(jf.grad(lambda x: jf.sum(function(x)))(x))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_activations_at_extremes(dtype):
    huge = np.finfo(dtype).max
    x = np.array([-INF, -huge, -1e4, 0, 1e4, huge, INF], dtype)
    assert nn.sigmoid(x).tolist() == [0, 0, 0, 0.5, 1, 1, 1]
    assert slope_of(nn.sigmoid, x).tolist() == [0, 0, 0, 0.25, 0, 0, 0]
    tails = np.array([-80, 80], dtype)
    np.testing.assert_allclose(slope_of(nn.sigmoid, tails), math.exp(-80), rtol=1e-6)
    for function, at_zero in [(nn.relu, 0), (nn.gelu, 0.5), (lambda x: nn.gelu(x, "tanh"), 0.5)]:
        assert_same(function(x), np.maximum(x, 0))
        assert slope_of(function, x).tolist() == [0, 0, 0, at_zero, 1, 1, 1]
    assert slope_of(nn.hardtanh, np.array([-INF, -1, 0, 1, 2], dtype)).tolist() == [0, 0, 1, 0, 0]
    for function in (nn.relu, nn.hardtanh, nn.sigmoid, nn.gelu):
        assert math.isnan(function(jf.asarray(math.nan, dtype=dtype)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_softmax_at_extremes(dtype):
    x = np.array([[1e30, 1e30, -INF, -1e30], [-1e4, -2e4, -INF, -INF]], dtype)
    assert nn.softmax(x).tolist() == [[0.5, 0.5, 0, 0], [1, 0, 0, 0]]
    assert nn.log_softmax(x)[1].tolist() == [0, -1e4, -INF, -INF]
    assert slope_of(lambda x: nn.softmax(x)[:, 0], x).tolist() == [[0.25, -0.25, 0, 0], [0] * 4]
    want = [[0.5, -0.5, 0, 0], [1, -1, 0, 0]]
    for loss in (nn.cross_entropy, lambda x, *a, **k: nn.nll_loss(nn.log_softmax(x), *a, **k)):
        np.testing.assert_allclose(loss(x, [1, 1], reduction="none"), [math.log(2), 1e4], 1e-6)
        assert slope_of(lambda x, f=loss: f(x, [1, 1], reduction="sum"), x).tolist() == want


def test_what_is_masked_or_ignored_leaks_nothing():
    q, k, v = arguments(QKV)
    hidden = np.where(ALLOWED, 0, -INF)
    assert_same(attend(q, k, v, hidden), attend(q, k, v, ALLOWED))
    assert not jf.any(attend(q, k, v, hidden)[:, 1])
    assert_same(*[slope_of(lambda q, m=m: attend(q, k, v, m), q) for m in (hidden, ALLOWED)])
    x = np.array([[0, 0], [math.nan, 1], [-INF, -INF]])
    assert float(nn.cross_entropy(x, [0, 1, 1], ignore_index=1)) == math.log(2)
    slopes = slope_of(lambda x: nn.cross_entropy(x, [0, 1, 1], ignore_index=1), x)
    assert slopes.tolist() == [[-0.5, 0.5], [0, 0], [0, 0]]
    assert math.isnan(nn.cross_entropy(x, [-100] * 3))
    assert not slope_of(lambda x: nn.cross_entropy(x, [-100] * 3), x).any()


def test_a_cache_gives_the_last_rows_of_causal_attention():
    q, k, v = arguments([(2, 6, 4)] * 3)
    whole = attend(q, k, v, is_causal=True)
    for first in (3, 5):
        np.testing.assert_allclose(attend(q[:, first:], k, v, is_causal=True), whole[:, first:])


def test_norms_of_values_far_from_zero():
    [x] = arguments([(300, 3)])
    x = (x + 1e3).astype("float32")
    want = normalised(x.astype(float), 0)
    np.testing.assert_allclose(nn.batch_norm(x, None, None, training=True), want, atol=2e-4)
    np.testing.assert_allclose(nn.layer_norm(x.T, 300), want.T, atol=2e-4)


@pytest.mark.parametrize("wrap", [lambda f: f, jf.jit], ids=["eager", "jit"])
def test_running_statistics(wrap):
    running, want = jf.asarray([[0.0] * 3, [1.0] * 3]), np.array([[0.0] * 3, [1.0] * 3])
    mean, variance = running
    step = wrap(jf.grad(lambda x: jf.sum(nn.batch_norm(x, mean, variance, None, None, True, 0.25))))
    for x in arguments([(4, 3, 2)] * 3):
        step(x)
        want = 0.75 * want + 0.25 * np.array([x.mean((0, 2)), x.var((0, 2), ddof=1)])
    nn.batch_norm(x, mean, variance)
    nn.batch_norm(x[:0], mean, variance, training=True)
    with pytest.raises(ValueError, match="running variance is read-only"):
        nn.batch_norm(x, mean, jf.broadcast_to(1.0, 3), training=True)
    with pytest.raises(IndexError, match="9 is out of range"):
        nn.batch_norm(nn.embedding([0, 9], x[:, :, 0]), mean, variance, training=True)
    np.testing.assert_allclose(running, want)


def test_dropout():
    x = jf.ones(100_000, dtype=jf.float32)
    total, slopes = jf.value_and_grad(
        lambda x: jf.sum(nn.dropout(x, 0.75, generator=jf.random.default_rng(1)))
    )(x)
    assert abs(float(total) / x.size - 1) < 0.03
    assert jf.unique_values(slopes).tolist() == [0, 4]
    assert_same(nn.dropout(x, 0.75, generator=jf.random.default_rng(1)), slopes)
    assert_same(nn.dropout(x, 0.0), x)
    assert_same(nn.dropout(x, training=False), x)
    assert_same(nn.dropout(x * INF, 1.0), x * 0)
    jitted = jf.jit(nn.dropout)
    assert jf.any(jitted(x) != jitted(x))


@pytest.mark.parametrize(
    ("name", "most"),
    [
        *[(name, 1) for name in ("relu", "sigmoid", "gelu", "softmax", "log_softmax")],
        ("embedding", 3),
        ("layer_norm", 3),
        ("batch_norm", 5),
        ("cross_entropy", 5),
    ],
)
def test_a_value_and_its_gradients_take_few_launches(name, most):
    x, g, w = map(jf.asarray, arguments([(64, 100), (64, 100), (100,)]))
    classes = jf.asarray(np.arange(64))
    function = {
        "embedding": lambda x, w: nn.embedding(classes, x),
        "layer_norm": lambda x, w: nn.layer_norm(x, 100, w, w),
        "batch_norm": lambda x, w: nn.batch_norm(x, None, None, w, w, True),
        "cross_entropy": lambda x, w: nn.cross_entropy(x, classes),
    }.get(name, lambda x, w: getattr(nn, name)(x))

    def weighted(x, w):
        y = function(x, w)
        return jf.sum(y * g) if y.ndim else y, y

    (by_x, by_w), y = jf.grad(weighted, (0, 1), has_aux=True)(x, w)
    with counting() as growth:
        jf.eval(y, by_x, *[by_w] * name.endswith("norm"))
    assert growth["launches"] <= most


def test_empty_arrays():
    def empty(*shape):
        return jf.zeros(shape)

    none = jf.zeros(0, dtype=jf.int64)
    assert nn.softmax(empty(2, 0)).shape == nn.layer_norm(empty(2, 0), 0).shape == (2, 0)
    assert nn.linear(empty(2, 1, 0), empty(1, 0), jf.ones(1)).tolist() == [[[1]], [[1]]]
    assert nn.embedding(none, empty(3, 2)).shape == (0, 2)
    assert slope_of(lambda w: nn.embedding(none, w), empty(1, 2)).tolist() == [[0, 0]]
    assert attend(empty(1, 2), empty(0, 2), empty(0, 3), is_causal=True).tolist() == [[0, 0, 0]]
    assert attend(empty(0, 2), empty(4, 2), empty(4, 3)).shape == (0, 3)
    assert float(nn.cross_entropy(empty(0, 3), none, reduction="sum")) == 0
    assert math.isnan(nn.cross_entropy(empty(0, 3), none))


@pytest.mark.parametrize(
    ("dtype", "bad"), [("int64", 3), ("int8", -1), ("int64", 2**32), ("uint64", 2**64 - 100)]
)
def test_classes_and_indexes_are_checked(dtype, bad):
    target = np.zeros(3000, dtype)
    target[-1] = bad
    x = jf.zeros((3000, 3))
    for loss in (nn.nll_loss, nn.cross_entropy):
        words = f"^{loss.__name__}: the target {bad} is out of range for 3 classes"
        with pytest.raises(IndexError, match=words):
            float(loss(x, target))
        with pytest.raises(IndexError, match=words):
            slope_of(lambda x, f=loss: f(x, target), x)
    words = f"^embedding: {bad} is out of range for 3 rows"
    with pytest.raises(IndexError, match=words):
        jf.eval(nn.embedding(target, x[:3]))
    with pytest.raises(IndexError, match=words):
        slope_of(lambda w: nn.embedding(target, w), x[:3])


X = np.ones((2, 3))


@pytest.mark.parametrize(
    ("function", "given", "error", "words"),
    [
        (nn.relu, [[1]], TypeError, "real floats"),
        (nn.sigmoid, [X * 1j], TypeError, "real floats"),
        (nn.hardtanh, [X, 1, -1], ValueError, "upper bound"),
        (nn.gelu, [X, "fast"], ValueError, "approximate"),
        (nn.softmax, [X, 2], jf.AxisError, "axis 2"),
        (nn.linear, [X, X.T], ValueError, r"\(outputs, inputs\)"),
        (nn.linear, [X, X, X[0]], ValueError, r"bias must have the shape \(2,\)"),
        (nn.embedding, [[True], X], TypeError, "integers"),
        (nn.embedding, [[0], X[0]], ValueError, "matrix"),
        (nn.layer_norm, [X, 2], ValueError, "last axes"),
        (nn.layer_norm, [X, 3, X], ValueError, "weight"),
        (nn.layer_norm, [X, 3, None, None, -1], ValueError, "epsilon"),
        (nn.batch_norm, [X, None, None], ValueError, "running mean is missing"),
        (nn.batch_norm, [X[0], None, None], ValueError, "no axis 1"),
        (nn.batch_norm, [X[:1], None, None, None, None, True], ValueError, "more than one"),
        (nn.batch_norm, [X, X[0], X[0], None, None, True], TypeError, "jitfuse arrays"),
        (nn.dropout, [X, math.nan], ValueError, "probability"),
        (attend, [X, X.T, X.T], ValueError, "width"),
        (attend, [X, X, X.T], ValueError, "number"),
        (attend, [X, X, X, X], ValueError, "does not fit"),
        (attend, [X, X, X, [1, 0]], TypeError, "bools or floats"),
        (nn.cross_entropy, [X, X], TypeError, "integers"),
        (nn.cross_entropy, [X, [0, 1, 2]], ValueError, "but for axis 1"),
        (nn.nll_loss, [1.0, 0], ValueError, "axes"),
        (nn.nll_loss, [X[:, :0], [0, 0]], ValueError, "from 1 to"),
        (nn.nll_loss, [X, [0, 1], X[:, 0]], ValueError, "weight"),
    ],
)
def test_errors(function, given, error, words):
    with pytest.raises(error, match=f"^{function.__name__}: .*{words}"):
        function(*given)
