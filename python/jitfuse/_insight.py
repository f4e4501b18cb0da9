"""Why a program is as fast as it is: its plan, and a profile of its kernels."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_uint64, c_void_p
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from . import _library as c
from ._array import Array
from ._devices import encoded

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Explanation", "Profile", "explain", "profile"]

_JSON = 1

_jf_explain = c.declare("jf_explain", c_int, c_int, c_void_p, c_char_p, c_int, POINTER(c_char_p))
_jf_profile_begin = c.declare("jf_profile_begin", c_int)
_jf_profile_end = c.declare("jf_profile_end", c_int, c_int, POINTER(c_char_p))
_jf_free_text = c.declare("jf_free_text", None, c_char_p)


def _report(function: Callable[..., int], *arguments: object) -> Any:
    import json  # here, so that importing jitfuse does not pay for it

    text = c_char_p()
    c.check(function(*arguments, _JSON, text))
    try:
        return json.loads(text.value or b"")
    finally:
        _jf_free_text(text)


class _Record(SimpleNamespace):
    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(**fields)
        if "shape" in fields:
            self.shape = tuple(fields["shape"])
        for role in fields.keys() & {"inputs", "temporaries", "outputs", "then"}:
            setattr(self, role, [_Record(array) for array in fields[role]])

    def __repr__(self) -> str:
        shown = (f"{k}={v!r}" for k, v in vars(self).items() if k not in ("key", "source"))
        return f"({', '.join(shown)})"


class Explanation:
    """A plan, as `explain` gives it. It prints as text."""

    __module__ = "jitfuse"

    def __init__(self, report: dict[str, Any]) -> None:
        self._steps = [_Record(step) for step in report["steps"]]
        self._text: str = report["text"].rstrip()
        self._graphviz: str = report["graphviz"]

    @property
    def steps(self) -> list[Any]:
        """Every launch, in order: the kernels, and routines such as sort and matmul."""
        return list(self._steps)

    @property
    def kernels(self) -> list[Any]:
        """The generated kernels, each with a `key` and a `source` that compiles alone."""
        generated = [step for step in self._steps if step.kind == "kernel"]
        return [kernel for step in generated for kernel in (step, *getattr(step, "then", ()))]

    def graphviz(self) -> str:
        """The plan as a graph for `dot`."""
        return self._graphviz

    def __repr__(self) -> str:
        return self._text


def explain(*arrays: Array, device: str | None = None) -> Explanation:
    """The plan that `eval` would run, or would on `device`. Nothing is computed or changed."""
    for array in arrays:
        if not isinstance(array, Array):
            raise TypeError(f"explain takes jitfuse arrays, not {type(array).__name__}")
    handles = (c_uint64 * len(arrays))(*[array._handle for array in arrays])
    return Explanation(
        _report(_jf_explain, len(arrays), handles, None if device is None else encoded(device))
    )


class Profile:
    """What `profile` gives. After its `with` block, it prints as a table."""

    __module__ = "jitfuse"

    def __init__(self) -> None:
        self._rows: list[_Record] | None = None
        self._text = "<a profile that has not ended>"

    def __enter__(self) -> Self:
        c.check(_jf_profile_begin())
        return self

    def __exit__(self, *failure: object) -> None:
        report = _report(_jf_profile_end)
        self._rows = [_Record(row) for row in report["rows"]]
        self._text = report["text"].rstrip()

    @property
    def rows(self) -> list[Any]:
        """A row for each kernel and tier, and for each routine, the costliest first."""
        if self._rows is None:
            raise ValueError("profile: the rows are known once the `with` block has ended")
        return list(self._rows)

    def __repr__(self) -> str:
        return self._text


def profile() -> Profile:
    """A context manager that sums up each kernel's launches in its block, by all threads."""
    return Profile()
