"""The template preprocessor, text as C takes it, and the `python` hook."""

from __future__ import annotations

import ctypes
import functools
import importlib
import operator
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from typing import Any, SupportsIndex, TypeAlias, TypeVar

from . import _library as c
from ._library import TemplateError

Text: TypeAlias = "str | bytes"
Expression: TypeAlias = "Text | SupportsIndex"
Directories: TypeAlias = "str | os.PathLike[str] | Iterable[str | os.PathLike[str]]"
_Result = TypeVar("_Result")


class _Definition(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("text", c_char_p))


class _Template(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("text", c_char_p),
        ("name", c_char_p),
        ("definition_count", c_int),
        ("definitions", POINTER(_Definition)),
        ("include_path", POINTER(c_char_p)),
    )


# The answer is an address, because ctypes would leak every string that it returned as one.
_Hook = ctypes.CFUNCTYPE(
    c_void_p, c_char_p, c_int, POINTER(c_char_p), c_char_p, POINTER(c_void_p), c_void_p
)

_jf_preprocess = c.declare("jf_preprocess", c_int, POINTER(_Template), POINTER(c_char_p))
_jf_free_text = c.declare("jf_free_text", None, c_char_p)
_jf_set_hook = c.declare("jf_set_hook", c_int, c_char_p, _Hook, c_void_p)


def encode(text: Text, what: str) -> bytes:
    """`text` as C takes it. `what` names it in messages."""
    if not isinstance(text, str | bytes):
        raise TypeError(f"{what} must be text, not {type(text).__name__}")
    encoded = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    if b"\0" in encoded:
        line = encoded.count(b"\n", 0, encoded.index(b"\0")) + 1
        raise TemplateError(f"{what} has a NUL character on line {line}; it must be UTF-8 text")
    return encoded


def encode_expression(value: Expression, what: str) -> bytes:
    """Like `encode`, but an integer stands for its decimal digits."""
    if isinstance(value, str | bytes):
        return encode(value, what)
    if not hasattr(value, "__index__"):
        raise TypeError(f"{what} must be text or an integer, not {type(value).__name__}")
    return b"%d" % operator.index(value)


def _decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def c_array(kind: Any, items: Iterable[object]) -> ctypes.Array[Any]:
    """A C array of `items`. It, and any struct that it is put in, keeps them alive."""
    listed = list(items)
    array: ctypes.Array[Any] = (kind * len(listed))(*listed)
    return array


def search_path(directories: Directories) -> ctypes.Array[Any]:
    """One directory or several, as a list that ends in NULL."""
    listed = [directories] if isinstance(directories, str | os.PathLike) else directories
    encoded = [encode(os.fsencode(directory), "include_path") for directory in listed]
    return c_array(c_char_p, [*encoded, None])


class _HookState(threading.local):
    reply: ctypes.Array[ctypes.c_char] | None = None  # C copies it after the hook has returned
    failure: BaseException | None = None  # no exception can pass through C


_hook_state = _HookState()


def _call_hook(name: str, arguments: list[str], statement: str) -> bytes:
    """As in Jittor, the arguments are Python source, and the statement arrives as `src`."""
    module_name, _, function_name = name.rpartition(".")
    if not module_name:
        raise ValueError(f"expected @python.module.function, not @python.{name}")
    module = importlib.import_module(module_name)
    function = functools.partial(getattr(module, function_name), src=statement)
    call = eval(f"lambda _function: _function({', '.join(arguments)})", vars(module))
    return encode(call(function), f"the result of {name}")


@_Hook  # type: ignore[untyped-decorator]
def _python_hook(
    name: bytes, count: int, arguments: Any, statement: bytes, error: Any, context: object
) -> int | None:
    try:
        answer = _call_hook(_decode(name), [*map(_decode, arguments[:count])], _decode(statement))
    except BaseException as failure:
        message = f"{type(failure).__name__}: {failure}".encode(errors="replace")
        _hook_state.failure = failure
        _hook_state.reply = ctypes.create_string_buffer(message)
        error[0] = ctypes.addressof(_hook_state.reply)
        return None
    _hook_state.reply = ctypes.create_string_buffer(answer)
    return ctypes.addressof(_hook_state.reply)


@functools.cache
def _register_hook() -> None:
    """Left until the first template, so that importing the package starts nothing in C."""
    c.check(_jf_set_hook(b"python", _python_hook, None))


def expanding(call: Callable[..., _Result], *arguments: object) -> _Result:
    """The result of `call`, which expands templates and raises the library's errors."""
    _register_hook()
    try:
        return call(*arguments)
    except TemplateError as error:
        failure, _hook_state.failure = _hook_state.failure, None
        if failure is None:
            raise
        if not isinstance(failure, Exception):  # Ctrl-C is no fault of the template.
            raise failure from None
        raise error from failure


def preprocess(
    text: Text,
    defs: Mapping[str, Expression] | None = None,
    *,
    name: str | os.PathLike[str] | None = None,
    include_path: Directories = (),
) -> str:
    """Expands a template with the definitions `defs`, whose values are texts or integers.

    `name` is the text's name in messages, and `include_path` is where @include looks. A fault
    raises TemplateError.
    """
    definitions = [
        (encode(key, "a definition's name"), encode_expression(value, f"the definition of {key}"))
        for key, value in (defs or {}).items()
    ]
    template = _Template(
        ctypes.sizeof(_Template),
        encode(text, "the template"),
        None if name is None else encode(os.fspath(name), "the template's name"),
        len(definitions),
        c_array(_Definition, definitions),
        search_path(include_path),
    )
    result = c_char_p()
    expanding(lambda: c.check(_jf_preprocess(template, result)))
    try:
        return _decode(result.value or b"")
    finally:
        _jf_free_text(result)
