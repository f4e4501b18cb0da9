"""Keeps the owners of borrowed memory alive until the library gives it back. See loans.c."""

import ctypes
import struct
from collections.abc import Callable, Sequence

from . import _library as c
from ._dtypes import DType

# By the address of a loan's link in C's list: that link, and the owner of the memory.
outstanding: dict[int, tuple[ctypes.c_void_p, object]] = {}

# Never freed, since a daemon thread's kernel may still read a loan while the interpreter ends.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(outstanding))

_return_loan = c.declare("jf_python_return_loan", None, ctypes.c_void_p)
_take_loans = c.declare("jf_python_take_loans", ctypes.c_void_p)


def lend_through(borrow: Callable[..., int], owner: object, *arguments: object) -> int:
    """Calls a C function whose last two arguments are jf_borrow's, and keeps `owner` meanwhile."""
    link = ctypes.c_void_p()
    address = ctypes.addressof(link)
    outstanding[address] = link, owner
    handle = borrow(*arguments, _return_loan, address)
    if handle < c.FIRST_HANDLE:
        del outstanding[address]
    return handle


def lend(
    owner: object, data: int, dtype: DType, shape: Sequence[int], strides: Sequence[int]
) -> int:
    """A handle, or an error value, for memory that is valid as long as `owner` lives."""
    packed_strides = struct.pack(f"{len(strides)}q", *strides)
    return lend_through(c.jf_borrow, owner, data, dtype._code, *c.shape_list(shape), packed_strides)


def collect() -> None:
    """Lets go of the owners whose memory has come back. Any thread may call this at any time."""
    address = _take_loans() if outstanding else None
    while address:
        link, _ = outstanding.pop(address)
        address = link.value
