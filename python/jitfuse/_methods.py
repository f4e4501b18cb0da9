"""NumPy's array methods. Each calls the package's functions, which need Array to be defined."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import jitfuse as jf

if TYPE_CHECKING:
    from ._array import Array, Operand
    from ._dtypes import DTypeLike


def forward(name: str) -> Callable[..., Any]:
    """A method that is the package's function of that name."""

    def method(self: Array, /, *arguments: Any, **options: Any) -> Any:
        return getattr(jf, name)(self, *arguments, **options)

    method.__name__, method.__qualname__ = name, f"Array.{name}"
    method.__doc__ = f"`jitfuse.{name}` of this array."
    return method


def _loose(integers: tuple[Any, ...]) -> Any:
    """Integers that were passed one by one, or as one argument."""
    return integers[0] if len(integers) == 1 else integers


def astype(x: Array, dtype: DTypeLike, *, copy: bool = True) -> Array:
    """The array in another dtype."""
    return jf.astype(x, dtype, copy=copy)


def reshape(x: Array, *shape: Any, **options: Any) -> Array:
    """The array in another shape: `x.reshape(2, -1)` or `x.reshape((2, -1))`."""
    return jf.reshape(x, _loose(shape), **options) if shape else jf.reshape(x, **options)


def flatten(x: Array, order: Literal["C", "F"] = "C") -> Array:
    """A copy with one axis."""
    return jf.ravel(x, order).copy()


def transpose(x: Array, *axes: Any) -> Array:
    """A view with the axes in the given order, or reversed."""
    return jf.permute_dims(x, _loose(axes)) if axes else x.T


def fill(x: Array, value: Operand) -> None:
    """Writes `value` to every element."""
    x[...] = value


def sort(x: Array, *arguments: Any, **options: Any) -> None:
    """Sorts in place, with the arguments of `jitfuse.sort`."""
    x[...] = jf.sort(x, *arguments, **options)
