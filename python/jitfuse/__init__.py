"""Lazy arrays, fused into native kernels at run time.

Names follow the Python array API standard. Defaults and promotion follow NumPy 2.
"""

from math import e, inf, nan, pi

from . import _elementwise
from ._array import Array
from ._creation import (
    arange,
    asarray,
    astype,
    empty,
    empty_like,
    full,
    full_like,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from ._custom import code, elementwise, reindex, reindex_reduce
from ._dtypes import (
    DType,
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
from ._library import AxisError, TemplateError
from ._library import version as __version__
from ._manipulation import (
    broadcast_to,
    expand_dims,
    matrix_transpose,
    permute_dims,
    reshape,
    squeeze,
)
from ._reductions import all, any, argmax, argmin, max, mean, min, prod, sum
from ._runtime import eval, get_option, set_option, stats, trim, wait_compiles
from ._templates import preprocess

newaxis = None

__all__ = [
    "Array",
    "AxisError",
    "DType",
    "TemplateError",
    "__version__",
    "all",
    "any",
    "arange",
    "argmax",
    "argmin",
    "asarray",
    "astype",
    "bool",
    "broadcast_to",
    "code",
    "e",
    "elementwise",
    "empty",
    "empty_like",
    "eval",
    "expand_dims",
    "float32",
    "float64",
    "full",
    "full_like",
    "get_option",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "matrix_transpose",
    "max",
    "mean",
    "min",
    "nan",
    "newaxis",
    "ones",
    "ones_like",
    "permute_dims",
    "pi",
    "preprocess",
    "prod",
    "reindex",
    "reindex_reduce",
    "reshape",
    "set_option",
    "squeeze",
    "stats",
    "sum",
    "trim",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "wait_compiles",
    "zeros",
    "zeros_like",
]
__all__ += _elementwise.__all__
