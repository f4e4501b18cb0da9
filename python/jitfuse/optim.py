"""Optimisers over arrays in nested containers, with the formulas of `torch.optim`."""

from __future__ import annotations

import abc
import ctypes
from collections.abc import Iterable, Iterator
from ctypes import POINTER, c_bool, c_double, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import jitfuse as jf

from . import _library as c
from . import _loans
from ._arguments import real
from ._array import Array, as_array, own
from ._devices import first_among
from ._nests import attributes_of, items_of, mapped

__all__ = ["SGD", "Adagrad", "AdamW", "Optimizer", "clip_grad_norm", "clip_grad_value"]


class _Update(ctypes.Structure):
    """jf_update."""

    _fields_ = (
        ("size", c_size_t),
        ("count", c_int),
        ("parameters", POINTER(c_uint64)),
        ("gradients", POINTER(c_uint64)),
        ("rate", c_uint64),
        ("weight_decay", c_double),
        ("result_count", c_int),
        ("results", POINTER(c_uint64)),
    )


_UPDATE = POINTER(_Update)
_sgd = c.declare("jf_sgd", c_int, _UPDATE, c_void_p, c_double, c_bool)
_adagrad = c.declare("jf_adagrad", c_int, _UPDATE, c_void_p, c_double)
_adamw = c.declare("jf_adamw", c_int, _UPDATE, c_void_p, c_void_p, c_uint64, *[c_double] * 3)
_clip_norm = c.declare("jf_clip_grad_norm", c_int, c_int, c_void_p, c_double, c_void_p, c_void_p)
_clip_value = c.declare("jf_clip_grad_value", c_int, c_int, c_void_p, c_double, c_void_p)


def _handles(arrays: Iterable[Array | None]) -> ctypes.Array[c_uint64]:
    handles = [0 if array is None else array._handle for array in arrays]
    return (c_uint64 * len(handles))(*handles)


def _arrays_in(nested: Any) -> list[Array]:
    return [item for item in items_of(nested) if item is not None]


def _matched(params: Any, grads: Any) -> Iterator[Array | None]:
    """The gradient of each parameter. Dicts match by key, in any order."""
    if grads is None or params is None:
        yield from (None for _ in _arrays_in(params))
    elif isinstance(params, Array):
        yield as_array(grads)
    elif isinstance(params, dict):
        if not isinstance(grads, dict) or grads.keys() != params.keys():
            raise ValueError(f"step: the gradients must be a dict with the keys {list(params)}")
        for key, item in params.items():
            yield from _matched(item, grads[key])
    elif not isinstance(params, list | tuple):
        if type(grads) is not type(params):
            raise ValueError(f"step: the gradients must be a {type(params).__name__}")
        yield from _matched(attributes_of(params), attributes_of(grads))
    else:
        if not isinstance(grads, list | tuple) or len(grads) != len(params):
            raise ValueError(f"step: the gradients must be a list or tuple of {len(params)}")
        for item, gradient in zip(params, grads, strict=True):
            yield from _matched(item, gradient)


class Optimizer(abc.ABC):
    """What the optimisers share: `step`, the rate `lr`, and `state`."""

    # So that setting `momentum` or `learning_rate` is an error, and not ignored.
    __slots__ = ("__weakref__", "_arrays", "_params", "_rate", "_state", "_weight_decay")

    def __init__(self, params: Any, lr: float | Array, weight_decay: float) -> None:
        self._params, self._arrays = mapped(params, lambda item: item), _arrays_in(params)
        for array in self._arrays:
            if not isinstance(array, Array) or array.dtype.kind != "f":
                found = array.dtype if isinstance(array, Array) else type(array).__name__
                raise TypeError(
                    f"{type(self).__name__}: a parameter is a jitfuse array of floats, not {found}"
                )
        self._weight_decay = real(type(self).__name__, weight_decay)
        self._rate = jf.zeros((), device=first_among(self._arrays))
        self._state: dict[str, Any] = {}
        self.lr = lr

    @property
    def lr(self) -> Any:
        """The learning rate. It is kept in an array, so a jitted step sees a new one."""
        return self._rate.copy()

    @lr.setter
    def lr(self, value: float | Array) -> None:
        if type(value) in (int, float) and not value >= 0:
            raise ValueError(f"{type(self).__name__}: the rate must be 0 or more, not {value}")
        self._rate[...] = value
        jf.eval(self._rate)

    @property
    def state(self) -> dict[str, Any]:
        """The state's arrays by name, nested as the parameters are. Write to them to restore it."""
        return {name: mapped(nested, lambda item: item) for name, nested in self._state.items()}

    def _add_state(self, name: str, value: float = 0.0) -> list[Array]:
        """Halves have too few digits for a running sum, and too small a range for squares."""

        def start(array: Array | None) -> Array | None:
            if array is None:
                return None
            return jf.full_like(array, value, dtype=jf.result_type(array.dtype, jf.float32))

        self._state[name] = mapped(self._params, start)
        arrays = _arrays_in(self._state[name])
        jf.eval(*arrays)
        return arrays

    @abc.abstractmethod
    def _apply(self, update: _Update) -> Any: ...

    def step(self, grads: Any, *results: Any) -> None:
        """Updates the parameters in place, and evaluates that with `results`, such as the loss."""
        gradients = list(_matched(self._params, grads))
        others = [item for item in items_of(results) if isinstance(item, Array)]
        update = _Update(
            ctypes.sizeof(_Update),
            len(gradients),
            _handles(self._arrays),
            _handles(gradients),
            self._rate._handle,
            self._weight_decay,
            len(others),
            _handles(others),
        )
        c.check(self._apply(update))
        _loans.collect()


class SGD(Optimizer):
    """Gradient descent, with momentum if that is not 0."""

    __slots__ = ("_settings", "_velocities")

    def __init__(
        self,
        params: Any,
        lr: float | Array = 1e-3,
        momentum: float = 0.0,
        *,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(params, lr, weight_decay)
        self._settings = real("SGD", momentum), bool(nesterov)
        self._velocities = self._add_state("momentum_buffer") if momentum else []

    def _apply(self, update: _Update) -> Any:
        return _sgd(update, _handles(self._velocities), *self._settings)


class Adagrad(Optimizer):
    """Divides each gradient by the root of the sum of its squares so far."""

    __slots__ = ("_eps", "_sums")

    def __init__(
        self,
        params: Any,
        lr: float | Array = 1e-2,
        *,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
    ) -> None:
        if not initial_accumulator_value >= 0:
            raise ValueError("Adagrad: initial_accumulator_value must be 0 or more")
        super().__init__(params, lr, weight_decay)
        self._eps = real("Adagrad", eps)
        self._sums = self._add_state("sum", real("Adagrad", initial_accumulator_value))

    def _apply(self, update: _Update) -> Any:
        return _adagrad(update, _handles(self._sums), self._eps)


class AdamW(Optimizer):
    """Adam, with a weight decay that acts on the parameters and not on their gradients."""

    __slots__ = ("_means", "_settings", "_squares", "_steps")

    def __init__(
        self,
        params: Any,
        lr: float | Array = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr, weight_decay)
        beta1, beta2 = betas
        self._settings = real("AdamW", beta1), real("AdamW", beta2), real("AdamW", eps)
        self._means, self._squares = self._add_state("exp_avg"), self._add_state("exp_avg_sq")
        self._steps = self._state["step"] = jf.zeros_like(self._rate, dtype=jf.int64)
        jf.eval(self._steps)

    def _apply(self, update: _Update) -> Any:
        means, squares = _handles(self._means), _handles(self._squares)
        return _adamw(update, means, squares, self._steps._handle, *self._settings)


def _clipped(function: Any, grads: Any, limit: float, *rest: Any) -> Any:
    arrays = [as_array(item) for item in _arrays_in(grads)]
    handles = _handles(arrays)
    c.check(function(len(arrays), handles, real("clip_grad", limit), handles, *rest))
    results = iter([own(handle) for handle in handles])
    return mapped(grads, lambda item: None if item is None else next(results))


def clip_grad_norm(grads: Any, max_norm: float) -> tuple[Any, Array]:
    """The gradients, scaled alike to a joint norm of at most `max_norm`, and their norm before."""
    norm = c_uint64()
    clipped = _clipped(_clip_norm, grads, max_norm, ctypes.byref(norm))
    return clipped, own(norm.value, True)


def clip_grad_value(grads: Any, clip_value: float) -> Any:
    """The gradients, with each element held within `clip_value` of 0."""
    return _clipped(_clip_value, grads, clip_value)


def __dir__() -> list[str]:
    return __all__
