"""Moves data between NumPy and handles. NumPy reads foreign objects here, and computes nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _library as c
from . import _loans
from ._dtypes import DType, resolve

if TYPE_CHECKING:
    from numpy.typing import NDArray


def _read(source: object, dtype: DType | None) -> NDArray[Any]:
    import numpy as np

    if isinstance(source, bytes):
        return np.frombuffer(source, np.uint8)
    # Python's numbers are read straight into the dtype, which checks their range. Memory that
    # has a dtype keeps it, so that the cast follows jitfuse's rules.
    if dtype is not None and isinstance(source, list | tuple | range):
        return np.asarray(source, dtype.name)
    return np.asarray(source)


def copy_in(source: object, dtype: DType | None = None) -> int:
    """A handle, or an error value, for a copy of `source`. The caller casts it to `dtype`."""
    host = _read(source, dtype)
    found = resolve(host.dtype)
    dense = host.astype(found.name, order="C", copy=False)
    handle: int = c.jf_asarray(dense.ctypes.data, found.code, *c.shape_list(dense.shape))
    return handle


def borrow(source: object) -> int:
    """A handle, or an error value, for the memory of `source`."""
    import numpy as np

    host = np.asarray(memoryview(source) if isinstance(source, bytes) else source, copy=False)
    dtype = resolve(host.dtype)
    if not (host.dtype.isnative and host.flags.aligned):
        raise ValueError("asarray: copy=False needs aligned memory in the machine's byte order")
    strides = [stride // dtype.itemsize for stride in host.strides]
    return _loans.lend(host, host.ctypes.data, dtype, host.shape, strides)


class _Memory:
    """The base of a NumPy view. It offers no buffer, so the view cannot be made writeable."""

    def __init__(self, owner: object, interface: dict[str, object]) -> None:
        self._owner = owner
        self.__array_interface__ = interface


def view(
    owner: object, data: int | None, dtype: DType, shape: tuple[int, ...], strides: Sequence[int]
) -> NDArray[Any]:
    """A read-only NumPy array over memory that is valid as long as `owner` lives."""
    import numpy as np

    if 0 in shape:  # There may be no address, and NumPy needs one.
        return np.frombuffer(b"", dtype.name).reshape(shape)
    interface: dict[str, object] = {
        "version": 3,
        "data": (data, True),
        "typestr": dtype.dtype.str,
        "shape": shape,
        "strides": tuple(stride * dtype.itemsize for stride in strides),
    }
    return np.asarray(_Memory(owner, interface))
