"""Convolution and pooling, of arrays that are (batch, channels) and then 1 to 3 spatial axes."""

from __future__ import annotations

import struct
from ctypes import c_int, c_int64, c_uint64, c_void_p
from typing import SupportsIndex

from . import _library as c
from ._arguments import integer, integers
from ._array import Array, Operand, as_array, own
from ._library import Integers

__all__ = ["average_pool", "conv", "max_pool"]

_SPATIAL_AXES = 3
_WINDOW = struct.Struct(f"N{3 * _SPATIAL_AXES}q")

_conv = c.declare("jf_conv", c_uint64, c_uint64, c_uint64, c_uint64, c_int64, c_void_p)
_POOL = (c_uint64, c_uint64, c_int, c_void_p, c_void_p)
_max_pool = c.declare("jf_max_pool", *_POOL)
_average_pool = c.declare("jf_average_pool", *_POOL)


def _for_each_axis(name: str, x: Array, noun: str, given: Integers, least: int) -> list[int]:
    """One number or several, as one for each spatial axis. C refuses an array of another rank."""
    count = min(max(x.ndim - 2, 1), _SPATIAL_AXES)
    try:
        numbers = [integer(name, number) for number in integers(given)]
    except TypeError:
        raise TypeError(f"{name}: the {noun} takes integers, not {given!r}") from None
    if len(numbers) not in (1, count) and count == x.ndim - 2:
        raise ValueError(f"{name}: the {noun} has {len(numbers)} numbers for {count} spatial axes")
    if any(number < least for number in numbers):
        raise ValueError(f"{name}: the {noun} must be at least {least}, not {min(numbers)}")
    return (numbers * count + [least] * count)[:count]


def _window(name: str, x: Array, stride: Integers, padding: Integers, dilation: Integers) -> bytes:
    fields = [
        _for_each_axis(name, x, "stride", stride, 1),
        _for_each_axis(name, x, "padding", padding, 0),
        _for_each_axis(name, x, "dilation", dilation, 1),
    ]
    numbers = [number for field in fields for number in [*field, 0, 0][:_SPATIAL_AXES]]
    return _WINDOW.pack(_WINDOW.size, *numbers)


def conv(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Integers = 1,
    padding: Integers = 0,
    dilation: Integers = 1,
    groups: SupportsIndex = 1,
) -> Array:
    """Correlates with `weight`, which is (filters, channels / groups) and then a window's shape."""
    x, filters = as_array(input), as_array(weight)
    biases = None if bias is None else as_array(bias)
    window = _window("conv", x, stride, padding, dilation)
    handles = x._handle, filters._handle, 0 if biases is None else biases._handle
    return own(_conv(*handles, integer("conv", groups), window))


def max_pool(
    input: Operand,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: Integers = 0,
    dilation: Integers = 1,
) -> Array:
    """The largest element of each window. The stride is by default the window's shape."""
    x = as_array(input)
    shape = _for_each_axis("max_pool", x, "kernel_size", kernel_size, 1)
    window = _window("max_pool", x, shape if stride is None else stride, padding, dilation)
    return own(_max_pool(x._handle, *c.shape_list(shape), window))


def average_pool(
    input: Operand,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: Integers = 0,
    *,
    dilation: Integers = 1,
) -> Array:
    """The mean of each window, whose padding counts as zeros. The stride is as for `max_pool`."""
    x = as_array(input)
    shape = _for_each_axis("average_pool", x, "kernel_size", kernel_size, 1)
    window = _window("average_pool", x, shape if stride is None else stride, padding, dilation)
    return own(_average_pool(x._handle, *c.shape_list(shape), window))
