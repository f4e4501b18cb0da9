"""Lazy arrays, fused into native kernels at run time.

Names follow the Python array API standard. Defaults and promotion follow NumPy 2.
"""

import importlib as _importlib
import sys as _sys
import typing as _typing
from math import e, inf, nan, pi

from . import (
    _array,
    _creation,
    _devices,
    _elementwise,
    _everyday,
    _files,
    _gradients,
    _indexing,
    _insight,
    _inspection,
    _manipulation,
    _products,
    _reductions,
    _safetensors,
    _sorting,
    _spellings,
    _ufuncs,
)
from ._array import Array
from ._creation import *  # noqa: F403
from ._custom import code, elementwise, reindex, reindex_reduce
from ._devices import use_device
from ._dtypes import (
    DType,
    bfloat16,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from ._dtypes import bool_ as bool
from ._elementwise import *  # noqa: F403
from ._everyday import *  # noqa: F403
from ._export import export
from ._files import *  # noqa: F403
from ._gradients import *  # noqa: F403
from ._indexing import *  # noqa: F403
from ._insight import *  # noqa: F403
from ._inspection import *  # noqa: F403
from ._jit import jit
from ._library import AxisError, TemplateError
from ._library import version as __version__
from ._manipulation import *  # noqa: F403
from ._products import *  # noqa: F403
from ._reductions import *  # noqa: F403
from ._runtime import eval, get_option, set_option, stats, trim, wait_compiles
from ._safetensors import *  # noqa: F403
from ._sorting import *  # noqa: F403
from ._spellings import *  # noqa: F403
from ._streaming import stream
from ._templates import preprocess

_ufuncs.attach()

__array_api_version__ = _array.API_VERSIONS[-1]

newaxis = None

__all__ = [
    "Array",
    "AxisError",
    "DType",
    "TemplateError",
    "__array_api_version__",
    "__version__",
    "bfloat16",
    "bool",
    "cluster",
    "code",
    "complex64",
    "complex128",
    "e",
    "elementwise",
    "eval",
    "export",
    "float16",
    "float32",
    "float64",
    "get_option",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "jit",
    "nan",
    "newaxis",
    "nn",
    "optim",
    "pi",
    "preprocess",
    "random",
    "reindex",
    "reindex_reduce",
    "set_option",
    "stats",
    "stream",
    "trim",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "use_device",
    "wait_compiles",
]
__all__ += _creation.__all__
__all__ += _elementwise.__all__
__all__ += _everyday.__all__
__all__ += _files.__all__
__all__ += _gradients.__all__
__all__ += _indexing.__all__
__all__ += _insight.__all__
__all__ += _inspection.__all__
__all__ += _manipulation.__all__
__all__ += _products.__all__
__all__ += _reductions.__all__
__all__ += _safetensors.__all__
__all__ += _sorting.__all__
__all__ += _spellings.__all__

_devices.make_follow(
    _sys.modules[__name__], set(__all__) - {"eval", "explain", "export", "stream", "use_device"}
)

# These load on first use, which keeps the package quick to import.
if _typing.TYPE_CHECKING:
    from . import cluster, nn, optim, random
else:

    def __getattr__(name: str) -> object:
        if name not in ("cluster", "nn", "optim", "random"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _importlib.import_module(f".{name}", __name__)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
