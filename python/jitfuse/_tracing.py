"""What `jit` learns while a function runs for the first time, beside what the library records:
where each input of the plan is to come from on later runs."""

from __future__ import annotations

import ctypes
import operator
import threading
from collections.abc import Callable
from ctypes import c_int, c_uint64, c_void_p
from typing import TYPE_CHECKING, Any, NoReturn

import jitfuse as jf

from . import _library as c
from ._dtypes import DType, resolve

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._array import Array


class Key(ctypes.Structure):
    """jf_random_key."""

    _fields_ = (("seed", c_uint64), ("draw", c_uint64))


_input = c.declare("jf_input", c_uint64, c_void_p, c_int, c_int, c_void_p)
_real_input = c.declare("jf_real_input", c_uint64, c_void_p)
_key_input = c.declare("jf_key_input", c_int, c_void_p, Key)

WRITTEN_AFTER_READING = "jit: the function writes to a NumPy array after jitfuse has read it"

# Gives an input, from a run's values: its arguments, and then the floats derived from them.
Source = Callable[[list[Any]], Any]


class _State(threading.local):
    trace: Trace | None = None


state = _State()


class Trace:
    """One recording."""

    def __init__(self, plan: int | None, argument_count: int) -> None:
        self.plan = plan
        self.argument_count = argument_count
        self.formulas: list[Source] = []  # each appends a value
        self.sources: list[Source] = []  # for each input
        self._reals: dict[int, Array] = {}

        # By its id: a NumPy array, what it held when it was read, and the input.
        self.captured: dict[int, tuple[NDArray[Any], bytes, Array]] = {}

    def array(self, dtype: DType, shape: tuple[int, ...], source: Source) -> Array:
        made = jf._array.own(_input(self.plan, dtype._code, *c.shape_list(shape)))
        self.sources.append(source)
        return made

    def derive(self, formula: Source) -> int:
        """Has each run compute a value, in the order of these calls. Gives its place."""
        self.formulas.append(formula)
        return self.argument_count + len(self.formulas) - 1

    def real(self, place: int) -> Array:
        if place not in self._reals:
            self._reals[place] = jf._array.own(_real_input(self.plan))
            self.sources.append(operator.itemgetter(place))
        return self._reals[place]

    def key(self, draw: Callable[[], Key]) -> Key:
        """A key that stands for what `draw` gives on each run."""
        return self.key_from(lambda _: draw())

    def key_from(self, draw: Source) -> Key:
        stand_in = Key(id(self), c.UINT64_MAX - len(self.sources))
        c.check(_key_input(self.plan, stand_in))
        self.sources.append(operator.itemgetter(self.derive(draw)))
        return stand_in

    def capture(self, host: NDArray[Any]) -> int:
        """A handle for a copy of a NumPy array, as it will be on each run."""
        dtype, shape = resolve(host.dtype), host.shape

        def read_anew(_: list[Any]) -> NDArray[Any]:
            if host.shape != shape or resolve(host.dtype) is not dtype:
                raise ValueError("jit: a captured NumPy array has changed its shape or dtype")
            return host

        if id(host) not in self.captured:
            self.captured[id(host)] = host, host.tobytes(), self.array(dtype, shape, read_anew)
        elif self.captured[id(host)][1] != host.tobytes():
            raise TypeError(WRITTEN_AFTER_READING)
        handle: int = c.jf_copy(self.captured[id(host)][2]._handle)
        return handle


def _value_of(operand: Any) -> Source:
    if type(operand) is TracedFloat:
        return operator.itemgetter(operand.place_in(state.trace))
    return lambda _: operand


def _binary(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: TracedFloat, other: Any) -> Any:
        if hasattr(type(other), "__array_interface__"):
            array = jf.asarray(other)
            return function(array, self) if reflected else function(self, array)
        if isinstance(other, complex):
            raise TypeError(
                "jit: a float argument is traced, and must stay real. Let the complex number meet "
                "an array first"
            )
        if not isinstance(other, int | float):
            return NotImplemented
        left, right = map(_value_of, (other, self) if reflected else (self, other))
        return self.derived(lambda values: function(left(values), right(values)))

    return method


def _unary(function: Callable[[Any], Any]) -> Callable[..., Any]:
    def method(self: TracedFloat) -> TracedFloat:
        value = _value_of(self)
        return self.derived(lambda values: function(value(values)))

    return method


def _comparison(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def method(self: TracedFloat, other: Any) -> Any:
        if hasattr(type(other), "__array_interface__"):
            return function(self, jf.asarray(other))
        is_number = hasattr(type(other), "__abs__") and not isinstance(other, jf.Array)
        return self._refuse() if is_number else NotImplemented

    return method


class TracedFloat:
    """Stands for a float argument. Python itself redoes the arithmetic on it, on each run."""

    def __init__(self, trace: Trace, place: int) -> None:
        self._trace, self._place = trace, place

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    def place_in(self, trace: Trace | None) -> int:
        if trace is not self._trace:
            raise TypeError("jit: a traced float is used after its function has returned")
        return self._place

    def derived(self, formula: Source) -> TracedFloat:
        return TracedFloat(self._trace, self._trace.derive(formula))

    def operand(self) -> Array:
        return self._trace.real(self.place_in(state.trace))

    def __repr__(self) -> str:
        return "<traced float>"

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError(
            "jit: a float argument is traced, so that a new value compiles nothing, and cannot be "
            "read or branched on. Use jitfuse's functions on it, or fix it with functools.partial"
        )

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        """An operator that has one of NumPy's arrays or scalars on its left arrives here."""
        is_operator = jf._exchange.is_operator(ufunc, method, options) and inputs[0] is not self
        return getattr(jf, ufunc.__name__)(*inputs) if is_operator else self._refuse()

    def __getattr__(self, name: str) -> Any:
        return self._refuse() if hasattr(float, name) else object.__getattribute__(self, name)

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __deepcopy__(self, memo: object = None) -> TracedFloat:
        return self

    __copy__ = __deepcopy__
    real = property(__copy__)

    __add__, __radd__ = _binary(operator.add), _binary(operator.add, True)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, True)
    __mul__, __rmul__ = _binary(operator.mul), _binary(operator.mul, True)
    __truediv__, __rtruediv__ = _binary(operator.truediv), _binary(operator.truediv, True)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv), _binary(operator.floordiv, True)
    __mod__, __rmod__ = _binary(operator.mod), _binary(operator.mod, True)
    __pow__, __rpow__ = _binary(operator.pow), _binary(operator.pow, True)
    __neg__, __pos__, __abs__ = _unary(operator.neg), _unary(operator.pos), _unary(abs)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __bool__ = __float__ = __int__ = __complex__ = __round__ = __trunc__ = _refuse
    __hash__ = __array__ = _refuse
