#!/usr/bin/env python3
"""Writes the manual's two reference pages, from the header, the op table and the built package.

    reference.py [DIRECTORY]

The directory defaults to docs/.
"""

import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import table

import jitfuse as jf

ROOT = table.ROOT.resolve().parent
COMMAND = "PYTHONPATH=build-dev/stage/python .venv/bin/python ops/reference.py"
NOTICE = f"<!-- Generated. To bring it up to date: ./dev build && {COMMAND} -->"

# For the modules whose names do not say enough.
TITLES = {
    "custom": "Users' own ops",
    "dlpack": "DLPack",
    "everyday": "More of NumPy's functions",
    "insight": "Diagnosis",
    "jit": "Plans",
    "numeric": "Bounds, tolerances and angles",
    "sorting": "Sorting, searching, sets and scans",
    "spellings": "NumPy's other spellings",
}

# One dtype of each kind.
SAMPLES = (jf.bool, jf.int32, jf.float32, jf.complex64)

# What is quoted already, or else a name of the API with any arguments.
NAME = re.compile(r"`[^`]*`|((?:\b(?:jf|JF|JITFUSE)_|@)\w+(?:\((?:[^()]|\([^()]*\))*\)|\{\})?)")

# Private names, and what Python gives every class, differ between its versions.
HIDDEN = re.compile(r"_[^_].*|__(new|init|del|hash|weakref|annotate\w*)__")


def prose(comment: str) -> str:
    """A C comment as Markdown. Its indented lines stay code, and its names become code."""
    lines = [re.sub(r"^(/\*| \*) ?", "", line) for line in comment.removesuffix("*/").splitlines()]

    def quoted(match: re.Match[str]) -> str:
        return f"`{match[1]}`" if match[1] else match[0]

    return "\n".join(
        line if line.startswith("    ") else NAME.sub(quoted, line).rstrip() for line in lines
    ).strip()


def result_for(op: table.Op, dtype: jf.DType) -> str:
    try:
        return str(getattr(jf, op.name)(*[jf.zeros(1, dtype)] * op.arity).dtype)
    except TypeError:
        return "refused"


def op_table(ops: list[table.Op]) -> Iterator[str]:
    yield "Each takes and gives `jf_var`. The last columns show the result for arrays of a dtype.\n"
    yield f"| Function | Gives | {' | '.join(map(str, SAMPLES))} |"
    yield "| --- " * (2 + len(SAMPLES)) + "|"
    for op in sorted(ops, key=lambda op: op.name):
        cells = [
            f"`jf_{op.name}({', '.join(op.parameters)})`",
            re.sub(r"[|*<]", r"\\\g<0>", op.summary),
        ]
        yield f"| {' | '.join(cells + [result_for(op, dtype) for dtype in SAMPLES])} |"
    yield ""


def c_page() -> Iterator[str]:
    """The header's blocks in order, each a comment and then declarations, or just one of those."""
    header = (ROOT / "src/include/jitfuse.h").read_text(encoding="utf-8")
    ops = [op for op in table.ops() if op.public]
    opening = header[: header.index("*/") + 2]
    yield f"# C reference\n\n{NOTICE}\n\n{prose(opening)}\n\n## Types and constants\n"

    body = header[header.index("#define JF_MAX_DIMS") : header.rindex("#ifdef __cplusplus")]
    body = re.sub(rf"JF_API jf_var jf_({'|'.join(op.name for op in ops)})\(.*\n", "", body)
    pieces = re.split(
        r"^(/\*.*?\*/)\n", body.replace("JF_API ", ""), flags=re.MULTILINE | re.DOTALL
    )
    for piece in filter(str.strip, pieces):
        if heading := re.match(r"---- (.*?)(?:\. (.*?))? ----\s*", text := prose(piece)):
            yield f"## {heading[1]}\n"
            yield from (f"{part}\n" for part in (heading[2], text[heading.end() :]) if part)
            yield from op_table(ops) if heading[1].startswith("Elementwise") else ()
        elif piece.startswith("/*"):
            yield f"{text}\n"
        else:
            # Continued arguments were aligned with JF_API in front.
            aligned = re.sub(r"(?<=,\n) {7}(?= {7})", "", piece.strip())
            yield f"```c\n{aligned}\n```\n"


def parameters(function: Any, is_method: bool) -> str:
    """Its signature, without annotations or `self`."""
    listed = list(inspect.signature(function).parameters.values())[is_method:]
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in listed])
    return re.sub(r"<class '(.*?)'>", r"\1", str(bare)).replace("jitfuse.", "")


def is_made(thing: object) -> bool:
    """Whether it is a class that users call. The package makes the instances of the others."""
    module = getattr(thing, "__module__", None)
    is_concrete = isinstance(thing, type) and not inspect.isabstract(thing)
    return is_concrete and module in ("jitfuse.optim", "jitfuse.random")


def summary(thing: object) -> str:
    return " ".join((thing.__doc__ or "").split())


def entry(names: list[str], thing: Any, is_method: bool = False) -> str:
    name, *others = names
    call = parameters(thing, is_method) if inspect.isfunction(thing) or is_made(thing) else ""
    synonyms = "".join(f", `{other}`" for other in others)
    return f"- `{name}{call}`{synonyms}: {summary(thing)}"


def by_identity(things: dict[str, Any]) -> list[tuple[list[str], Any]]:
    """Each object once, with all its names, of which its own is the first."""
    found: dict[int, tuple[list[str], Any]] = {}
    for name in sorted(things):
        thing = things[name]
        names = found.setdefault(id(thing), ([], thing))[0]
        is_own = name == getattr(thing, "__name__", getattr(thing, "name", None))
        names.insert(0 if is_own else len(names), name)
    return sorted(found.values(), key=lambda pair: pair[0])


def code_list(names: list[str], separator: str = ", ") -> str:
    return separator.join(f"`{name}`" for name in names)


def members(kind: type) -> Iterator[str]:
    found = {
        name: member
        for name, member in vars(kind).items()
        if (inspect.isfunction(member) or isinstance(member, property))
        and not HIDDEN.fullmatch(name)
    }
    special = sorted(name for name in found if name.startswith("__"))
    forwarded = sorted(
        name for name in found if summary(found[name]).startswith(f"`jitfuse.{name}` of")
    )
    named = {name: member for name, member in found.items() if name not in special + forwarded}
    yield from (entry(names, member, True) for names, member in by_identity(named))
    if forwarded:
        yield f"\nMethods that call the function of their name: {code_list(forwarded)}."
    if special:
        yield f"\nSpecial methods: {code_list(special)}."


def exported(module: ModuleType) -> list[tuple[list[str], Any]]:
    return by_identity({name: getattr(module, name) for name in module.__all__})


def has_section(thing: object) -> bool:
    return isinstance(thing, type) and thing is not jf.DType and any(members(thing))


def listing(things: list[tuple[list[str], Any]], prefix: str = "") -> Iterator[str]:
    yield from (entry(names, thing) for names, thing in things if not has_section(thing))
    for names, thing in things:
        if has_section(thing):
            yield f"\n## {prefix}{names[0]}\n\n{summary(thing)}\n"
            if is_made(thing):
                yield f"`{names[0]}{parameters(thing, False)}` makes one.\n"
            yield from members(thing)


def python_page() -> Iterator[str]:
    """A section for each module that defines functions, and for each class that has methods."""
    yield f"# Python reference\n\n{NOTICE}\n\n{summary(jf)}\n"
    yield "Wherever a function takes an array, it also takes a number, a list or a NumPy array."
    sections: dict[str, list[tuple[list[str], Any]]] = {}
    constants, classes = [], []
    for names, thing in exported(jf):
        if isinstance(thing, ModuleType):
            continue
        if isinstance(thing, type):
            classes.append((names, thing))
        elif inspect.isfunction(thing) or "__doc__" in getattr(thing, "__dict__", ()):
            module = thing.__module__.removeprefix("jitfuse._")
            sections.setdefault(TITLES.get(module, module.capitalize()), []).append((names, thing))
        else:
            constants.append((code_list(names, " = "), thing))
    dtypes = sorted((thing._code, text) for text, thing in constants if isinstance(thing, jf.DType))
    yield f"\n## Dtypes\n\n{', '.join(text for _, text in dtypes)}."
    others = [text for text, thing in constants if not isinstance(thing, jf.DType)]
    yield f"\n## Constants\n\n{', '.join(others)}.\n\n## Classes\n"
    yield from listing(classes)
    for title, things in sorted(sections.items()):
        yield f"\n## {title}\n"
        yield from listing(things)
    for package in jf.cluster, jf.nn, jf.optim, jf.random:
        yield f"\n## {package.__name__}\n\n{summary(package)}\n"
        yield from listing(exported(package), package.__name__.removeprefix("jitfuse.") + ".")


def main(directory: Path = ROOT / "docs") -> None:
    for name, page in ("reference-c.md", c_page()), ("reference-python.md", python_page()):
        (directory / name).write_text("\n".join(page).rstrip() + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
