"""Random numbers that fuse, under the names of `numpy.random`. The streams are not NumPy's."""

from __future__ import annotations

import math
import numbers
import operator
import os
import threading
from collections.abc import Callable, Iterable, MutableSequence
from ctypes import c_int, c_int64, c_uint64, c_void_p
from typing import Any, SupportsIndex, SupportsInt, TypeAlias, cast

import jitfuse as jf

from . import _devices
from . import _library as c
from ._arguments import axis_within, integer
from ._arguments import integers as _integer_list
from ._array import Array, Operand, apply, as_array, as_operand, own
from ._dtypes import DTypeLike, float64, int64, resolve
from ._exchange import holds_taped
from ._library import Integers
from ._tracing import Key, TracedFloat, state

__all__ = [
    "Generator",
    "RandomState",
    "choice",
    "default_rng",
    "exponential",
    "normal",
    "permutation",
    "rand",
    "randint",
    "randn",
    "random",
    "seed",
    "shuffle",
    "standard_normal",
    "uniform",
]

Seed: TypeAlias = "SupportsIndex | Iterable[SupportsIndex] | None"


_uniform = c.declare("jf_random_uniform", c_uint64, Key, c_int, c_int, c_void_p)
_normal = c.declare("jf_random_normal", c_uint64, Key, c_int, c_int, c_void_p)
_integers = c.declare(
    "jf_random_integers", c_uint64, Key, c_uint64, c_uint64, c_int, c_int, c_void_p
)
_permutation = c.declare("jf_random_permutation", c_uint64, Key, c_int64)


def _seed_of(seed: Seed) -> int:
    """A seed that does not fit 64 bits is hashed, so that all of it counts."""
    if seed is None:
        return int.from_bytes(os.urandom(8), "little")
    words = _integer_list(seed)
    if any(word < 0 for word in words):
        raise ValueError("a seed cannot be negative")
    if len(words) == 1 and words[0] <= c.UINT64_MAX:
        return words[0]
    import hashlib  # It takes milliseconds to import.

    digest = hashlib.blake2b(" ".join(map(hex, words)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def _parameter(value: Any) -> float | Array:
    """A distribution's parameter. A number stays one, so that it can be checked at no cost."""
    if type(value) is not TracedFloat and isinstance(value, numbers.Real):
        return float(value)
    return jf.astype(cast(Any, value), float64, copy=False)


def _shape_for(name: str, size: Integers | None, *parameters: float | Array) -> tuple[int, ...]:
    shapes = [value.shape for value in parameters if isinstance(value, Array)]
    if size is None:
        return jf.broadcast_shapes(*shapes) if shapes else ()
    shape = tuple(_integer_list(size))
    if shapes and jf.broadcast_shapes(shape, *shapes) != shape:
        raise ValueError(f"{name}: parameters of shapes {shapes} do not fit the size {shape}")
    return shape


def _result(array: Array, size: Integers | None) -> Any:
    """Without a size, a single value is a Python number, as in NumPy, unless it has a gradient."""
    return array.item() if size is None and not array.ndim and not holds_taped(array) else array


def _population(name: str, source: Operand, axis: int) -> tuple[Array | None, int]:
    """An array and its length. An integer stands for the numbers below it."""
    array = None if isinstance(source, numbers.Integral) else as_array(source)
    if array is not None and (array.ndim or array.dtype.kind not in "iu"):
        return array, array.shape[axis_within(name, axis, array.ndim)]
    return None, operator.index(cast(SupportsIndex, source))


def _chances(p: Operand, length: int) -> Array:
    given = as_array(p)
    chances = jf.astype(given, float64)
    if chances.shape != (length,):
        raise ValueError(f"choice: p has shape {chances.shape}, not ({length},)")
    tolerance = math.sqrt(jf.finfo(given.dtype).eps) if given.dtype.kind == "f" else 0
    if not (chances >= 0).all() or abs(float(chances.sum()) - 1) > tolerance:
        raise ValueError("choice: p must have no negative number or NaN, and sum to 1")
    return chances


class Generator:
    """A seed, and a count of the arrays drawn so far. Threads may share one."""

    def __init__(self, seed: Seed = None) -> None:
        self._seed = _seed_of(seed)
        self._draws = 0
        self._lock = threading.Lock()
        # One that a jitted function seeds for itself gives the same numbers on every run.
        self._seeded_in = None if seed is None else state.trace

    def __reduce__(self) -> tuple[type[Generator], tuple[int], dict[str, int]]:
        return type(self), (self._seed,), {"_draws": self._draws}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(Philox, seed={self._seed}, draws={self._draws})"

    def _restart(self, seed: Seed) -> None:
        fresh = _seed_of(seed)
        with self._lock:
            self._seed, self._draws = fresh, 0

    def _key(self) -> Key:
        if state.trace is not None and state.trace is not self._seeded_in:
            return state.trace.key(self._key)
        with self._lock:
            self._draws += 1
            return Key(self._seed, self._draws - 1)

    def _floats(
        self,
        function: Callable[..., int],
        size: Integers | None,
        dtype: DTypeLike = float64,
        out: Array | None = None,
    ) -> Any:
        if out is None:
            shape = c.shape_list(() if size is None else size)
            return _result(own(function(self._key(), resolve(dtype)._code, *shape)), size)
        if resolve(dtype) != out.dtype:
            raise TypeError(f"out has dtype {out.dtype}, not {resolve(dtype)}")
        if size is not None and tuple(_integer_list(size)) != out.shape:
            raise ValueError(f"out has shape {out.shape}, not {size}")
        out[...] = self._floats(function, out.shape, dtype)
        return out

    def random(
        self, size: Integers | None = None, dtype: DTypeLike = float64, out: Array | None = None
    ) -> Any:
        """Floats from 0 up to but without 1."""
        return self._floats(_uniform, size, dtype, out)

    def standard_normal(
        self, size: Integers | None = None, dtype: DTypeLike = float64, out: Array | None = None
    ) -> Any:
        """Normally distributed floats with mean 0 and variance 1."""
        return self._floats(_normal, size, dtype, out)

    def uniform(self, low: Operand = 0.0, high: Operand = 1.0, size: Integers | None = None) -> Any:
        """Floats from `low` up to `high`, which may be arrays."""
        start = _parameter(low)
        width = _parameter(high) - start
        if isinstance(width, float) and not math.isfinite(width):
            raise OverflowError(f"uniform: the range from {low} to {high} is not finite")
        fractions = self._floats(_uniform, _shape_for("uniform", size, width))
        return _result(fractions * width + start, size)

    def normal(self, loc: Operand = 0.0, scale: Operand = 1.0, size: Integers | None = None) -> Any:
        """Normally distributed floats, with a mean and a standard deviation that may be arrays."""
        mean, deviation = _parameter(loc), _parameter(scale)
        if isinstance(deviation, float) and deviation < 0:
            raise ValueError(f"normal: the scale {scale} is negative")
        standard = self._floats(_normal, _shape_for("normal", size, mean, deviation))
        return _result(standard * deviation + mean, size)

    def exponential(self, scale: Operand = 1.0, size: Integers | None = None) -> Any:
        """Exponentially distributed floats, with a mean that may be an array."""
        mean = _parameter(scale)
        if isinstance(mean, float) and mean < 0:
            raise ValueError(f"exponential: the scale {scale} is negative")
        fractions = self._floats(_uniform, _shape_for("exponential", size, mean))
        return _result(apply("log1p", -fractions) * -mean, size)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Integers | None = None,
        dtype: DTypeLike = int64,
        endpoint: bool = False,
    ) -> Any:
        """Integers from `low` up to `high`, which counts only with `endpoint`."""
        bounds = (0, low) if high is None else (low, high)
        if any(getattr(b, "ndim", 0) or not isinstance(b, SupportsInt) for b in bounds):
            raise TypeError("integers: each bound must be a single number")
        first, last = int(bounds[0]), int(bounds[1]) - (not endpoint)
        shape = _shape_for("integers", size)
        if first > last and 0 in shape:
            first = last = 0
        if not c.INT64_MIN <= first <= last <= c.UINT64_MAX:
            raise ValueError(f"integers: the range from {first} to {last} is empty or too wide")
        lowest, highest, code = as_operand(first), as_operand(last), resolve(dtype)._code
        drawn = _integers(self._key(), lowest._handle, highest._handle, code, *c.shape_list(shape))
        return _result(own(drawn), size)

    def _order(self, count: int) -> Array:
        return own(_permutation(self._key(), integer("permutation", max(count, 0))))

    def permutation(self, x: Operand, axis: int = 0) -> Array:
        """A copy of `x` shuffled along an axis, or for an integer the numbers below it."""
        array, length = _population("permutation", x, axis)
        order = self._order(length)
        return order if array is None else jf.take(array, order, axis=axis)

    def shuffle(self, x: Array | MutableSequence[Any], axis: int = 0) -> None:
        """Shuffles an array along an axis, or a list, in place."""
        if isinstance(x, Array) or hasattr(x, "__array_interface__"):
            array = as_array(x)
            order = self._order(array.shape[axis_within("shuffle", axis, array.ndim)])
            cast(Any, x)[...] = jf.take(array, order, axis=axis)
        elif isinstance(x, MutableSequence) and axis == 0:
            items = list(x)
            for place, source in enumerate(self._order(len(items)).tolist()):
                x[place] = items[source]
        else:
            raise TypeError(f"shuffle: cannot shuffle axis {axis} of a {type(x).__name__}")

    def _distinct(self, length: int, count: int, chances: Array | None) -> Array:
        if count > (length if chances is None else int((chances > 0).sum())):
            raise ValueError(f"choice: there are fewer than {count} elements to choose from")
        if chances is not None:  # Each waits for an exponential time, and the first to end win.
            return jf.argsort(apply("log1p", -self.random(length)) / -chances)[:count]
        while 16 * count < length:  # A few of very many: skipping repeats beats shuffling all.
            drawn = self.integers(length, size=2 * count)
            firsts = jf.unique_all(drawn).indices
            if firsts.size >= count:
                return jf.take(drawn, jf.sort(firsts)[:count])
        return self._order(length)[:count]

    def choice(
        self,
        a: Operand,
        size: Integers | None = None,
        replace: bool = True,
        p: Operand | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """Elements picked from `a`, or from the numbers below it, with the chances `p` if given."""
        array, length = _population("choice", a, axis)
        shape = _shape_for("choice", size)
        if min(shape, default=0) < 0 or (length <= 0 and 0 not in shape):
            raise ValueError(
                f"choice: cannot pick a sample of shape {shape} from {length} elements"
            )
        chances = None if p is None else _chances(p, length)
        if not replace:
            picks = self._distinct(length, math.prod(shape), chances).reshape(shape)
        elif chances is None:
            picks = self.integers(length, size=shape)
        else:
            totals = jf.cumulative_sum(chances)
            picks = jf.searchsorted(totals / totals[-1], self.random(shape), side="right")
        return _result(picks if array is None else jf.take(array, picks, axis=axis), size)


_devices.make_follow(Generator, [name for name in vars(Generator) if name[0] != "_"])


class RandomState(Generator):
    """A `Generator` that also has the older names of this module's functions."""

    def rand(self, *extents: int) -> Any:
        """As `random`, with an argument for each axis."""
        return self.random(extents or None)

    def randn(self, *extents: int) -> Any:
        """As `standard_normal`, with an argument for each axis."""
        return self.standard_normal(extents or None)

    def randint(
        self,
        low: int,
        high: int | None = None,
        size: Integers | None = None,
        dtype: DTypeLike = int,
    ) -> Any:
        """Integers from `low` up to but without `high`. A single bound is `high`."""
        return self.integers(low, high, size, dtype)


def default_rng(seed: Seed | Generator = None) -> Generator:
    """A generator for a seed, or for the system's entropy. A generator is returned as it is."""
    return seed if isinstance(seed, Generator) else Generator(seed)


_shared = Generator()


def seed(seed: Seed = None) -> None:
    """Starts the generator behind this module's functions afresh."""
    if state.trace is None:
        _shared._restart(seed)
    else:
        state.trace.derive(lambda _: _shared._restart(seed))


def random(size: Integers | None = None) -> Any:
    """Floats from 0 up to but without 1."""
    return _shared.random(size)


def rand(*extents: int) -> Any:
    """As `random`, with an argument for each axis."""
    return _shared.random(extents or None)


def standard_normal(size: Integers | None = None) -> Any:
    """Normally distributed floats with mean 0 and variance 1."""
    return _shared.standard_normal(size)


def randn(*extents: int) -> Any:
    """As `standard_normal`, with an argument for each axis."""
    return _shared.standard_normal(extents or None)


def uniform(low: Operand = 0.0, high: Operand = 1.0, size: Integers | None = None) -> Any:
    """Floats from `low` up to `high`, which may be arrays."""
    return _shared.uniform(low, high, size)


def normal(loc: Operand = 0.0, scale: Operand = 1.0, size: Integers | None = None) -> Any:
    """Normally distributed floats, with a mean and a standard deviation that may be arrays."""
    return _shared.normal(loc, scale, size)


def exponential(scale: Operand = 1.0, size: Integers | None = None) -> Any:
    """Exponentially distributed floats, with a mean that may be an array."""
    return _shared.exponential(scale, size)


def randint(
    low: int, high: int | None = None, size: Integers | None = None, dtype: DTypeLike = int
) -> Any:
    """Integers from `low` up to but without `high`. A single bound is `high`."""
    return _shared.integers(low, high, size, dtype)


def permutation(x: Operand) -> Array:
    """A copy of `x` shuffled along its first axis, or for an integer the numbers below it."""
    return _shared.permutation(x)


def shuffle(x: Array | MutableSequence[Any]) -> None:
    """Shuffles an array along its first axis, or a list, in place."""
    _shared.shuffle(x)


def choice(
    a: Operand, size: Integers | None = None, replace: bool = True, p: Operand | None = None
) -> Any:
    """Elements picked from `a`, or from the numbers below it, with the chances `p` if given."""
    return _shared.choice(a, size, replace, p)


def __dir__() -> list[str]:
    return __all__
