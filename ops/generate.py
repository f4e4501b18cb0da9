#!/usr/bin/env python3
"""Derives from the op tables and the templates all that the build needs.

    generate.py WHAT INPUT... OUTPUT

WHAT is a key of WRITERS. Only `embedded`, `expanded` and `primitives` read their inputs; for the
others they just tell the build when to run again.
"""

import hashlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import gradients
import table


def plain_body(op: table.Op, kind: str) -> str:
    """The op's statements for scalars, which unlike vectors are promoted and must not overflow."""
    text = op.expressions[kind]
    if kind in "biu":
        text = text.replace("a != a", "0").replace("a == a", "1")
    if kind in "iu":
        operands = r"\b[abc]\b(?= [-+*] )|(?:(?<=[-+*] )|(?<=-))\b[abc]\b"
        text = re.sub(operands, r"(@WRAPPING)\g<0>", text)
    unused = (name for name in op.parameters if not re.search(rf"\b{name}\b", text))
    return "".join(f"(void){name}; " for name in unused) + f"return {text};"


def op_template(op: table.Op) -> str:
    """The op as a function of vectors or of plain scalars, op_NAME_TYPE."""
    mask = "@if(PLAIN,b8,@M)"
    types = [mask if op.rule == "select" else "@V", "@V", "@V"]
    parameters = ", ".join(f"{types[k]} {name}" for k, name in enumerate(op.parameters))
    result = mask if op.rule == "compare" else "@V"
    text = "@include(use.jf, what=vector/type)"
    for kind, expression in op.expressions.items():
        needs = "".join(
            f"@require({name}.jf, {', '.join(['K=@K', 'B=@B', 'N=@N', *given])})"
            for name, *given in op.uses[kind]
        )
        body = f"@if(PLAIN,{plain_body(op, kind)},return {expression};)"
        function = f"INLINE {result} op_{op.name}_@V ({parameters}) {{ {body} }}"
        text += f"@if(!@strcmp(@K,{kind}),{needs}\n{function}\n)"
    return text


def reducer_template(reducer: table.Reducer) -> str:
    """The reducer's accumulator, NAME_TYPE."""
    return (
        f"@include(@if(PLAIN,plain/reducer_body,vector/reducer).jf, paired={int(reducer.paired)},"
        f" name={reducer.name}, identity={reducer.identity},"
        f" combine={reducer.combine}, loses={reducer.loses})"
    )


def derived_templates() -> dict[str, str]:
    return {f"op/{op.name}.jf": op_template(op) for op in table.ops()} | {
        f"reducer/{reducer.name}.jf": reducer_template(reducer) for reducer in table.reducers()
    }


def scalar_expression(op: table.Op, kind: str) -> str:
    """The op on the elements @a, @b and @c, in the type @W of kind @K and @B bits."""
    operands = {name: f"(@W)(@{name})" for name in op.parameters}
    if op.rule == "select":
        operands["a"] = "(bool)(@a)"
    if op.uses[kind]:
        return f"jf_primitive{op.arity}({op.name}_@K@B, @W, {', '.join(operands.values())})"
    text = re.sub(r"\b[abc]\b", lambda name: operands[name[0]], op.expressions[kind])
    text = re.sub(r"(\w+)_@V \(", r"jf_\1_(@W, ", text)
    return text.replace("@V", "@W").replace("@U", "uint@B").replace("INFINITY_@B", "INFINITY")


def scalar_template(op: table.Op) -> str:
    """The op as a C expression of the type @R, for @expand_op."""
    kinds = (f"@if(!@strcmp(@K,{kind}),{scalar_expression(op, kind)})" for kind in op.expressions)
    return f"((@R)({''.join(kinds)}))"


def scalar_templates() -> dict[str, str]:
    return {f"scalar/op/{op.name}.jf": scalar_template(op) for op in table.ops() if op.public}


def constant_words() -> dict[str, str]:
    """Those of scalar/constants.jf, each written out without the others."""
    text = (table.ROOT / "scalar/constants.jf").read_text(encoding="utf-8")
    values: dict[str, str] = {}
    lines = re.findall(r"#define (\w+)(\S*) (.*)", text)
    for word, _, value in sorted(lines, key=lambda line: line[0].endswith("MIN")):
        values[word] = re.sub(r"\w+", lambda name: values.get(name[0], name[0]), value)
    return {
        word: f"#define jf_{word}{parameters} {values[word].replace('LL', 'L')}"
        for word, parameters, _ in lines
    }


def word_templates() -> dict[str, str]:
    """What defines each name of a user's C in plain code."""
    templates = constant_words()
    defaults = {
        "functions": ("function", {"called": "WORD", "extra": "0", "whole": "0"}),
        "formulas": ("formula", {"real": "0", "test": "0"}),
    }
    for section in table.sections("plain/words.ini"):
        for word, text in ((word, text) for key, text in section.items() for word in key.split()):
            if section.name in defaults:
                text = re.sub(r"\b[Tab]\b", r"jf_\g<0>", text)  # out of reach of users' macros
                name, fields = defaults[section.name]
                rest = "".join(f", {key}={fields[key]}" for key in fields if f"{key}=" not in text)
                templates[word] = f"@include(plain/{name}.jf, word=WORD, {text}{rest})"
                templates[f"{word}f"] = f"@require(plain/word/{word}.jf)"
            else:
                templates[word] = text
    return {
        f"plain/word/{word}.jf": text.replace("WORD", word) + "\n"
        for word, text in templates.items()
    }


def c_string(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("?", "\\?")
    return '"' + escaped.replace("\n", '\\n"\n"') + '"'


def write_lists(_: list[str]) -> Iterator[str]:
    """Lists for C, each to be expanded with a macro X."""
    yield "#define EACH_OP(X) \\"
    for op in table.ops():
        dtypes = sum(1 << table.DTYPES.index(dtype) for dtype in op.dtypes)
        fields = [op.name.upper(), op.name, op.arity, f"RULE_{op.rule.upper()}", op.cost, dtypes]
        yield f"    X({', '.join(map(str, fields))}) \\"
    yield "\n#define EACH_PUBLIC_OP(X) \\"
    yield from (f"    X({o.name.upper()}, {o.name}, {o.arity}) \\" for o in table.ops() if o.public)
    yield "\n#define EACH_GRADIENT(X) \\"
    for op in table.ops():
        yield from (f"    X({op.name.upper()}, {k}, {c}) \\" for k, c in gradients.cotangents(op))
    yield "\n#define EACH_REDUCER(X) \\"
    for reducer in table.reducers():
        combine = reducer.combine.upper() or "COUNT"
        yield f"    X({reducer.name.upper()}, {reducer.name}, {int(reducer.paired)}, {combine}) \\"
    yield ""


def write_embedded(inputs: list[str]) -> Iterator[str]:
    """The templates as C strings, and a digest of every input."""
    paths = sorted(Path(name).resolve() for name in inputs)
    root = table.ROOT.resolve()
    templates = derived_templates() | scalar_templates() | word_templates()
    templates |= {
        path.relative_to(root).as_posix(): path.read_text(encoding="utf-8")
        for path in paths
        if path.suffix in (".jf", ".h") and path.is_relative_to(root)
    }
    yield '#include "codegen/source.h"\n#include "codegen/templates.h"'
    for array, entries in (("templates", templates), ("template_names", table.names())):
        yield f"const jfpp_definition {array}[] = {{"
        yield from (f"{{{c_string(name)}, {c_string(entries[name])}}}," for name in sorted(entries))
        yield f"}};\nconst size_t {array}_count = {len(entries)};"
    digest = hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()
    yield f'const char source_build_digest[] = "{digest[:32]}";'


def primitive_templates() -> Iterator[tuple[list[str], str]]:
    """Each template of primitives: the functions that it defines, and its parameters."""

    def vector(dtype: str, widest: int = 0) -> str:
        return f"K={dtype[0]}, B={dtype[1:]}, N=@{{VECTOR_BITS/{max(widest, int(dtype[1:]))}}}"

    yield ["next_block"], "blocks.jf"
    for size in (1, 2, 4, 8):
        kinds = ("fill", "load", "target", "store", "positions", "window", "pick")
        moves = [f"{kind}_{size}" for kind in kinds]
        yield moves, f"moves.jf, {vector(f'u{8 * size}')}"
        yield [f"pack_{size}", f"unpack_{size}"], f"packs.jf, {vector(f'u{8 * size}')}"
    for op in table.ops():
        bools = f"selects={int(op.rule == 'select')}, compares={int(op.rule == 'compare')}"
        given = f"name={op.name}, arity={op.arity}, cost={op.cost}, {bools}"
        for dtype in op.dtypes:
            yield [f"{op.name}_{dtype}"], f"elementwise.jf, {given}, {vector(dtype)}"
    for source, dtype in table.CASTS:
        name = f"cast_{source}_{dtype}"
        given = f"name={name}, FROM_K={source[0]}, FROM={source[1:]}"
        yield [name], f"cast.jf, {given}, {vector(dtype, int(source[1:]))}"
    for reducer in table.reducers():
        for dtype in reducer.dtypes:
            uses = ["rows", "columns", "merge"] + ([] if reducer.paired else ["scatter"])
            forms = [f"{reducer.name}_{dtype}_{use}" for use in uses]
            given = f"name={reducer.name}, paired={int(reducer.paired)}"
            yield forms, f"reduce.jf, {given}, K={dtype[0]}, B={dtype[1:]}"


def write_primitives(inputs: list[str]) -> Iterator[str]:
    """Every primitive for one instruction set. Inputs: the jfpp command, X86 and ISA."""
    jfpp, x86, isa = inputs
    groups = list(primitive_templates())
    functions = sorted(name for names, _ in groups for name in names)
    lines = ['#include "backend/primitives.h"', "@include(vector/prelude.jf)"]
    lines += [f"@include(primitives/{template})" for _, template in groups]
    lines += ["static const primitive all[] = {"]
    lines += [f'{{"{name}", (primitive_function){name}}},' for name in functions]
    lines += ["};", f"const primitive_set primitives_{isa} = {{all, {len(functions)}}};"]
    return expand(jfpp, x86, isa, lines)


def write_expanded(inputs: list[str]) -> Iterator[str]:
    """A routine's template for one instruction set. Inputs: those above, and its name."""
    jfpp, x86, isa, name = inputs
    return expand(jfpp, x86, isa, [f"@include({name})"])


def expand(jfpp: str, x86: str, isa: str, lines: list[str]) -> Iterator[str]:
    definitions = table.names() | {"X86": x86, "ISA": isa}
    with tempfile.TemporaryDirectory() as derived:
        for name, text in derived_templates().items():
            Path(derived, name).parent.mkdir(exist_ok=True)
            Path(derived, name).write_text(text, encoding="utf-8")
        command = [str(Path(jfpp).resolve()), f"-I{table.ROOT}", f"-I{derived}"]
        command += [f"-D{name}={text}" for name, text in definitions.items()]
        source = subprocess.check_output(command, input="\n".join(lines), encoding="utf-8")
    yield from (line for line in source.splitlines() if line.strip())


def write_python(_: list[str]) -> Iterator[str]:
    # _spellings.py defines these two, which take other arguments in NumPy.
    public = [op for op in table.ops() if op.public and op.name not in ("round", "where")]
    yield '"""The elementwise functions, generated from the op tables."""\n'
    yield "from __future__ import annotations\n"
    yield "from ._array import Array, Operand, apply, deliver\n"
    yield f"__all__ = {sorted(op.name for op in public)}"
    for op in public:
        operands = ", ".join(f"{name}: Operand" for name in op.parameters)
        options = "out: Array | None = None, *, where: Operand = True"
        yield f"\n\ndef {op.name}({operands}, /, {options}) -> Array:"
        yield f'    """{op.summary}."""'
        yield f'    result = apply("{op.name}", {", ".join(op.parameters)})'
        yield "    if out is None and where is True:\n        return result"
        yield f'    return deliver("{op.name}", result, out, where)'


WRITERS: dict[str, Callable[[list[str]], Iterator[str]]] = {
    "lists": write_lists,
    "embedded": write_embedded,
    "primitives": write_primitives,
    "expanded": write_expanded,
    "python": write_python,
}

if __name__ == "__main__":
    what, *arguments, output = sys.argv[1:]
    Path(output).write_text("\n".join(WRITERS[what](arguments)) + "\n", encoding="utf-8")
