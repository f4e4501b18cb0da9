"""Lists what is public, a fact to a line, so that an addition changes no other line."""

import inspect
import re
from pathlib import Path

import jitfuse as jf
from support import run

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = ROOT / "src/include"

# What Python gives every class differs between its versions.
PRIVATE = re.compile(r"_[^_].*|__(new|init|del|weakref|annotate\w*|replace|getnewargs)__")
# Python calls these itself, so their parameters' names are not public.
OPERATOR = re.compile(r"__(?!array|dlpack|call)\w+__")


def squeezed(text):
    return " ".join(text.split())


def header():
    text = (INCLUDE / "jitfuse.h").read_text(encoding="utf-8")
    return re.sub(r"/\*.*?\*/|\\\n", " ", text, flags=re.DOTALL)


def structs():
    """Each struct's fields, as their names and their declarations."""
    found = {}
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", header(), re.DOTALL):
        fields = found[name] = {}
        for declaration in map(squeezed, body.split(";")[:-1]):
            kind, names = re.split(r"(?<=[ *])(?=\w+(?:\[\d+\])?(?:,|$))", declaration, maxsplit=1)
            for each in names.split(", "):
                base = kind.rstrip("*") if each.startswith("*") else kind
                fields[re.search(r"\w+", each)[0]] = base + each
    return found


def measured(folder):
    """The compiler's size of each struct, and offset and end of each `struct.field`."""
    asked = {}
    for name, fields in structs().items():
        asked[name] = f"sizeof({name})"
        for field in fields:
            asked[f"{name}.{field}"] = offset = f"offsetof({name}, {field})"
            asked[f"{name}.{field} end"] = f"{offset} + sizeof((({name} *)0)->{field})"
    prints = "".join(f'printf("%zu\\n", {expression});\n' for expression in asked.values())
    source = f"#include <jitfuse.h>\n#include <stdio.h>\nint main(void) {{\n{prints}}}\n"
    (folder / "layouts.c").write_text(source, encoding="utf-8")
    run("cc", "-I", INCLUDE, "layouts.c", "-o", "layouts", cwd=folder)
    return dict(zip(asked, map(int, run(folder / "layouts").stdout.split()), strict=True))


def can_grow(fields):
    return next(iter(fields)) == "size"


def c_names(layouts):
    text = header()
    for macro in re.findall(r"^#define (?!JF_API\b)(JF_.*)", text, re.MULTILINE):
        yield f"macro {squeezed(macro)}"
    for name, body in re.findall(r"typedef enum (\w+) \{(.*?)\}", text, re.DOTALL):
        yield from (f"enum {name}: {squeezed(each)}" for each in body.split(",") if each.strip())
    for name, fields in structs().items():
        if not can_grow(fields):
            yield f"struct {name}: {len(fields)} fields in {layouts[name]} bytes"
        for field, declaration in fields.items():
            yield f"struct {name}: at {layouts[f'{name}.{field}']:3}, {declaration}"
    for declaration in re.findall(r"^typedef ([^{;]*);", text, re.MULTILINE):
        yield f"typedef {squeezed(declaration)}"
    for prototype in re.findall(r"^JF_API ([^;]*);", text, re.MULTILINE):
        yield f"function {squeezed(prototype)}"


def calls(name, function, is_method=False):
    """An optional keyword-only parameter has a line to itself, since adding one breaks nothing."""
    listed = list(inspect.signature(function).parameters.values())[is_method:]
    bare = [each.replace(annotation=each.empty) for each in listed]
    options = [p for p in bare if p.kind is p.KEYWORD_ONLY and p.default is not p.empty]
    yield f"{name}{inspect.Signature([each for each in bare if each not in options])}"
    yield from (f"{name}(..., {option})" for option in options)


def members(name, thing):
    """Those that jitfuse gives a class or an object, and not those of a tuple or an exception."""
    kind = thing if isinstance(thing, type) else type(thing)
    found = {}
    for base in reversed(kind.__mro__):
        found.update(vars(base) if base.__module__.startswith("jitfuse") else {})
    if thing is not kind:
        found.update(getattr(thing, "__dict__", {}))
    for key, member in found.items():
        is_function = inspect.isfunction(member)
        if PRIVATE.fullmatch(key) or (key.startswith("__") and not is_function):
            continue
        if is_function and not OPERATOR.fullmatch(key):
            yield from calls(f"{name}.{key}", member, is_method=True)
        else:
            yield f"{name}.{key}"
            if isinstance(member, property) and member.fset:
                yield f"{name}.{key} = ..."


def names_in(module):
    for key in module.__all__:
        name, thing = f"{module.__name__}.{key}", getattr(module, key)
        if inspect.ismodule(thing):
            yield from names_in(thing)
        elif inspect.isfunction(thing):
            yield from calls(name, thing)
            yield from (f"{name}.{method}" for method in vars(thing) if method[0] != "_")
        elif isinstance(thing, type):
            bases = [base.__name__ for base in thing.__mro__[1:] if issubclass(base, Exception)]
            yield from (f"{name} is a kind of {base}" for base in bases)
            is_made = module is not jf and not inspect.isabstract(thing)
            yield from calls(name, thing) if is_made else [name]
            yield from members(name, thing)
        else:
            yield name


def python_names():
    yield from names_in(jf)
    x = jf.arange(3.0)
    step = jf.explain(x + 1).steps[0]
    with jf.profile() as profile:
        jf.eval(x + 1)
    results = {
        "__array_namespace_info__()": jf.__array_namespace_info__(),
        "explain().steps[0]": step,
        "explain().steps[0].outputs[0]": step.outputs[0],
        "finfo()": jf.finfo(jf.float32),
        "floating": jf.floating,
        "iinfo()": jf.iinfo(jf.int8),
        "mgrid": jf.mgrid,
        "profile().rows[0]": profile.rows[0],
        "unique_all()": jf.unique_all(x),
        "unique_counts()": jf.unique_counts(x),
        "unique_inverse()": jf.unique_inverse(x),
    }
    for name, result in results.items():
        yield from members(f"jitfuse.{name}", result)
    yield from (f"jitfuse.stats()[{key!r}]" for key in jf.stats())


def settings():
    """From the manual's table, which the C test of settings holds to the library's own."""
    text = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    row = r"^\| `(JITFUSE_\w+)` \| `(\w+)` \| .* \| (.*) \| (.*) \|$"
    for variable, option, values, default in re.findall(row, text, re.MULTILINE):
        yield f"{variable} is the option {option}"
        words = [each for each in re.split(r"(?<!name),? or |, ", values) if " " not in each]
        yield from (f"{variable} takes {word}" for word in words if word.islower())
        if " " not in default:
            yield f"{variable} is by default {default}"


def flags(*command):
    for choices in re.findall(r"^  (-.*?)  ", run(*command, "--help").stdout, re.MULTILINE):
        yield from (f"{' '.join(command)} {choice}" for choice in choices.split(", "))


def commands():
    yield from flags("jfpp")
    yield from flags("jitcache")
    listed = run("jitcache", "--help").stdout.split("Commands:")[1].split("\n\n")[0]
    for usage in re.findall(r"^  (\w.*?)  ", listed, re.MULTILINE):
        yield f"jitcache {usage}"
        yield from flags("jitcache", usage.split()[0])


def everything(layouts):
    parts = {
        "c": c_names(layouts),
        "python": python_names(),
        "setting": settings(),
        "command": commands(),
    }
    return {f"{part} {line}" for part, lines in parts.items() for line in lines}
