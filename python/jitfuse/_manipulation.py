"""The functions that view, join, rearrange and bound arrays."""

from . import _joining, _numeric, _views
from ._joining import *  # noqa: F403
from ._numeric import *  # noqa: F403
from ._views import *  # noqa: F403

__all__: list[str] = []
__all__ += _joining.__all__
__all__ += _numeric.__all__
__all__ += _views.__all__
