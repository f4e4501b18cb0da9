"""Layers and losses, with the names and layouts of `torch.nn.functional`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from ctypes import c_bool, c_double, c_int, c_int64, c_uint64, c_void_p

from . import _devices, random
from . import _library as c
from ._arguments import axis_number, integer, real
from ._array import Array, Operand, as_array, as_operand, own
from ._convolution import average_pool, conv, max_pool
from ._library import Integers
from ._tracing import Key

__all__ = [
    "average_pool",
    "batch_norm",
    "conv",
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "hardtanh",
    "layer_norm",
    "linear",
    "log_softmax",
    "max_pool",
    "nll_loss",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "softmax",
]

_VAR = c_uint64

_linear = c.declare("jf_linear", _VAR, _VAR, _VAR, _VAR)
_embedding = c.declare("jf_embedding", _VAR, _VAR, _VAR)
_batch_norm = c.declare("jf_batch_norm", _VAR, *[_VAR] * 5, c_bool, c_double, c_double)
_layer_norm = c.declare("jf_layer_norm", _VAR, _VAR, c_int, c_void_p, _VAR, _VAR, c_double)
_dropout = c.declare("jf_dropout", _VAR, _VAR, c_double, Key)
_relu = c.declare("jf_relu", _VAR, _VAR)
_hardtanh = c.declare("jf_hardtanh", _VAR, _VAR, c_double, c_double)
_sigmoid = c.declare("jf_sigmoid", _VAR, _VAR)
_gelu = c.declare("jf_gelu", _VAR, _VAR, c_bool)
_softmax = c.declare("jf_softmax", _VAR, _VAR, c_int)
_log_softmax = c.declare("jf_log_softmax", _VAR, _VAR, c_int)
_attention = c.declare("jf_scaled_dot_product_attention", _VAR, *[_VAR] * 4, c_bool, _VAR)
_nll_loss = c.declare("jf_nll_loss", _VAR, _VAR, _VAR, _VAR, c_int64, c_int)
_cross_entropy = c.declare("jf_cross_entropy", _VAR, _VAR, _VAR, _VAR, c_int64, c_int)

_REDUCTIONS = ("mean", "sum", "none")  # by jf_loss_reduction


def _optional(value: Operand | None) -> Array | None:
    return None if value is None else as_operand(value)


def _handle(array: Array | None) -> int:
    return 0 if array is None else array._handle


def linear(input: Operand, weight: Operand, bias: Operand | None = None) -> Array:
    """`input @ weight.T + bias`, for a weight of shape (outputs, inputs)."""
    x, matrix, shift = as_operand(input), as_operand(weight), _optional(bias)
    return own(_linear(x._handle, matrix._handle, _handle(shift)))


def embedding(input: Operand, weight: Operand) -> Array:
    """The rows of `weight` that the integers in `input` pick."""
    indices, table = as_array(input), as_operand(weight)
    return own(_embedding(indices._handle, table._handle))


def batch_norm(
    input: Operand,
    running_mean: Operand | None,
    running_var: Operand | None,
    weight: Operand | None = None,
    bias: Operand | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Normalises each channel, along axis 1. Training updates the running statistics in place."""
    if training and not all(isinstance(r, Array | None) for r in (running_mean, running_var)):
        raise TypeError("batch_norm: running statistics are written, so must be jitfuse arrays")
    arrays = [as_operand(input), *map(_optional, (running_mean, running_var, weight, bias))]
    settings = real("batch_norm", momentum), real("batch_norm", eps)
    return own(_batch_norm(*map(_handle, arrays), bool(training), *settings))


def layer_norm(
    input: Operand,
    normalized_shape: Integers,
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: float = 1e-5,
) -> Array:
    """Normalises over the last axes, which have this shape, as `weight` and `bias` do."""
    x, scale, shift = as_operand(input), _optional(weight), _optional(bias)
    shape = c.shape_list(normalized_shape)
    return own(
        _layer_norm(x._handle, *shape, _handle(scale), _handle(shift), real("layer_norm", eps))
    )


def dropout(
    input: Operand,
    p: float = 0.5,
    training: bool = True,
    *,
    generator: random.Generator | None = None,
) -> Array:
    """In training, zeroes each element with probability `p`, and divides the others by `1 - p`."""
    x = as_operand(input)
    if not training:
        return own(_dropout(x._handle, 0, Key()))
    return own(_dropout(x._handle, real("dropout", p), (generator or random._shared)._key()))


def relu(input: Operand) -> Array:
    """The greater of each element and 0."""
    x = as_operand(input)
    return own(_relu(x._handle), True)


def hardtanh(input: Operand, min_val: float = -1.0, max_val: float = 1.0) -> Array:
    """Each element, held between two bounds."""
    x = as_operand(input)
    return own(_hardtanh(x._handle, real("hardtanh", min_val), real("hardtanh", max_val)), True)


def sigmoid(input: Operand) -> Array:
    """`1 / (1 + exp(-input))`."""
    x = as_operand(input)
    return own(_sigmoid(x._handle), True)


def gelu(input: Operand, approximate: str = "none") -> Array:
    """Each element times the normal distribution's integral up to it, or the "tanh" formula."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate is 'none' or 'tanh', not {approximate!r}")
    x = as_operand(input)
    return own(_gelu(x._handle, approximate == "tanh"), True)


def softmax(input: Operand, dim: int = -1) -> Array:
    """The exponentials, scaled so that they sum to 1 along an axis."""
    x = as_operand(input)
    return own(_softmax(x._handle, axis_number("softmax", dim)))


def log_softmax(input: Operand, dim: int = -1) -> Array:
    """The logarithm of `softmax`, accurate where that would be 0."""
    x = as_operand(input)
    return own(_log_softmax(x._handle, axis_number("log_softmax", dim)))


def scaled_dot_product_attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None = None,
    *,
    is_causal: bool = False,
    scale: Operand | None = None,
) -> Array:
    """`softmax(query @ key.mT * scale + mask) @ value`. If causal, the last query sees all keys."""
    arrays = [as_operand(query), as_operand(key), as_operand(value), _optional(attn_mask)]
    factor = _optional(float(scale) if isinstance(scale, int) else scale)
    return own(_attention(*map(_handle, arrays), bool(is_causal), _handle(factor)))


def _loss(
    function: Callable[..., int],
    operands: tuple[Operand, Operand, Operand | None],
    ignore_index: int,
    reduction: str,
) -> Array:
    name = function.__name__.removeprefix("jf_")
    if reduction not in _REDUCTIONS:
        raise ValueError(f"{name}: reduction is 'mean', 'sum' or 'none', not {reduction!r}")
    arrays = [as_operand(operands[0]), as_operand(operands[1]), _optional(operands[2])]
    options = integer(name, ignore_index), _REDUCTIONS.index(reduction)
    return own(function(*map(_handle, arrays), *options), True)


def nll_loss(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Array:
    """Minus the log-probability of each target. The classes lie along axis 1."""
    return _loss(_nll_loss, (input, target, weight), ignore_index, reduction)


def cross_entropy(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Array:
    """`nll_loss` of the `log_softmax` of logits. The classes lie along axis 1."""
    return _loss(_cross_entropy, (input, target, weight), ignore_index, reduction)


def __dir__() -> list[str]:
    return __all__


_devices.make_follow(sys.modules[__name__], __all__)
