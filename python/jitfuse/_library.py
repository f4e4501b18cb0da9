"""The C library: its prototypes, its errors, and integer arguments.

A jf_var is a struct of one uint64_t, which x86-64 and 64-bit Arm pass as they pass the integer.
ctypes wraps an integer that does not fit its argument, so every one from a caller is checked first.
"""

import ctypes
import functools
import operator
import struct
from collections.abc import Callable, Iterable
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from importlib.util import find_spec
from typing import Any, SupportsIndex, cast

Integers = SupportsIndex | Iterable[SupportsIndex]

INT64_MIN = -(2**63)
INT64_MAX = 2**63 - 1
UINT64_MAX = 2**64 - 1
MAX_DIMS = 64

# Ids below this are error values, so a call that succeeds needs no second call to check it.
FIRST_HANDLE = 2**32

# The import system finds it in an editable install too, and is lighter than importlib.resources.
library = ctypes.CDLL(find_spec("jitfuse.libjitfuse").origin)  # type: ignore[union-attr]


def declare(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    function = library[name]
    function.restype, function.argtypes = result, arguments
    return function


_VAR = c_uint64
_LIST = (c_int, c_void_p)

jf_check = declare("jf_check", c_int, _VAR)
jf_last_error = declare("jf_last_error", c_char_p)
jf_release = declare("jf_release", c_int, _VAR)

jf_bool = declare("jf_bool", _VAR, c_bool)
jf_int = declare("jf_int", _VAR, c_int64)
jf_uint = declare("jf_uint", _VAR, c_uint64)
jf_real = declare("jf_real", _VAR, c_double)
jf_complex = declare("jf_complex", _VAR, c_double, c_double)
jf_asarray = declare("jf_asarray", _VAR, c_void_p, c_int, *_LIST)
jf_borrow = declare("jf_borrow", _VAR, c_void_p, c_int, *_LIST, c_void_p, c_void_p, c_void_p)
jf_full = declare("jf_full", _VAR, _VAR, c_int, *_LIST)
jf_zeros = declare("jf_zeros", _VAR, c_int, *_LIST)
jf_ones = declare("jf_ones", _VAR, c_int, *_LIST)
jf_arange = declare("jf_arange", _VAR, _VAR, _VAR, _VAR, c_int)
jf_copy = declare("jf_copy", _VAR, _VAR)
jf_astype = declare("jf_astype", _VAR, _VAR, c_int)

jf_ndim = declare("jf_ndim", c_int, _VAR)
jf_size = declare("jf_size", c_int64, _VAR)
jf_shape = declare("jf_shape", c_int, _VAR, c_void_p)
jf_dtype_of = declare("jf_dtype_of", c_int, _VAR, c_void_p)

jf_index = declare("jf_index", _VAR, _VAR, *_LIST)
jf_reshape = declare("jf_reshape", _VAR, _VAR, *_LIST)
jf_permute_dims = declare("jf_permute_dims", _VAR, _VAR, *_LIST)
jf_expand_dims = declare("jf_expand_dims", _VAR, _VAR, c_int)
jf_squeeze = declare("jf_squeeze", _VAR, _VAR, *_LIST)
jf_broadcast_to = declare("jf_broadcast_to", _VAR, _VAR, *_LIST)
jf_assign = declare("jf_assign", c_int, _VAR, _VAR)

jf_eval = declare("jf_eval", c_int, *_LIST)
jf_eval_into = declare("jf_eval_into", c_int, *_LIST, c_void_p, c_void_p)
jf_read = declare("jf_read", c_int, _VAR, c_void_p, c_size_t)
jf_snapshot = declare("jf_snapshot", _VAR, _VAR, c_void_p, c_void_p)

jf_stats = declare("jf_stats", c_int, c_void_p)
jf_wait_compiles = declare("jf_wait_compiles", None)
jf_trim = declare("jf_trim", None)
jf_set_option = declare("jf_set_option", c_int, c_char_p, c_char_p)
jf_get_option = declare("jf_get_option", c_int, c_char_p, c_char_p, c_size_t)

version: str = declare("jf_version", c_char_p)().decode()


@functools.cache
def elementwise(name: str, arity: int) -> Callable[..., int]:
    return declare(f"jf_{name}", _VAR, *[_VAR] * arity)


@functools.cache
def reduction(name: str) -> Callable[..., int]:
    return declare(f"jf_{name}", _VAR, _VAR, *_LIST, c_bool)


class AxisError(ValueError, IndexError):
    """An axis is out of range."""

    __module__ = "jitfuse"


class TemplateError(ValueError):
    """A fault in a template or in an index expression."""

    __module__ = "jitfuse"


# By jf_status.
_EXCEPTIONS: dict[int, type[Exception]] = {
    1: ValueError,
    2: TypeError,
    3: IndexError,
    4: AxisError,
    5: OverflowError,
    6: ValueError,
    7: MemoryError,
    8: RuntimeError,
    9: TemplateError,
    10: OSError,
    11: ValueError,
    12: RuntimeError,
    13: RuntimeError,
    14: RuntimeError,
}


def check(status: int) -> None:
    """Raises this thread's latest failure, unless `status` is JF_OK."""
    if status:
        raise _EXCEPTIONS[status](jf_last_error().decode(errors="replace"))


def _pack(values: Integers, noun: str, error: type[Exception]) -> tuple[int, bytes]:
    try:
        numbers = [operator.index(cast(SupportsIndex, values))]
    except TypeError:
        if not isinstance(values, Iterable):
            raise
        numbers = [operator.index(value) for value in values]
    for number in numbers:
        if not INT64_MIN <= number <= INT64_MAX:
            raise error(f"{noun} {number} is out of range")
    return len(numbers), struct.pack(f"{len(numbers)}q", *numbers)


def shape_list(shape: Integers) -> tuple[int, bytes]:
    """The count and the list that C takes for a shape."""
    return _pack(shape, "extent", ValueError)


def axis_list(axes: Integers | None) -> tuple[int, bytes | None]:
    """The count and the list that C takes for axes. None is JF_ALL_AXES."""
    return (-1, None) if axes is None else _pack(axes, "axis", AxisError)
