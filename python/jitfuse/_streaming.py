"""Work that is larger than a device's memory."""

from ctypes import c_char_p, c_int, c_void_p

from . import _devices, _loans
from . import _library as c
from ._array import Array
from ._runtime import _pack

_stream = c.declare("jf_stream", c_int, c_int, c_void_p, c_char_p)


def stream(*arrays: Array, device: str) -> None:
    """Computes arrays that are on the CPU with a device's help, passing it their data in tiles."""
    for array in arrays:
        if not isinstance(array, Array):
            raise TypeError(f"stream takes jitfuse arrays, not {type(array).__name__}")
    handles = _pack([array._handle for array in arrays])
    c.check(_stream(len(arrays), handles, _devices.encoded(device)))
    _loans.collect()
