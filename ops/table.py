"""Reads the op tables."""

import configparser
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent

# In the order of jf_dtype. The letter is the kind. Kernels only move halves and cast them, and
# know no complex numbers.
WHOLE_DTYPES = ["b8", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64"]
HALVES = ["h16", "g16"]
DTYPES = WHOLE_DTYPES + HALVES
CASTS = [(a, b) for a in WHOLE_DTYPES for b in WHOLE_DTYPES if a != b]
CASTS += [cast for half in HALVES for cast in ((half, "f32"), ("f32", half), ("f64", half))]

# For each kind, the fields that may hold its expression; the first one present counts.
FIELDS = {
    "b": ["bool", "any"],
    "i": ["signed", "integer", "number", "any"],
    "u": ["unsigned", "integer", "number", "any"],
    "f": ["float", "number", "any"],
    "h": ["half"],
    "g": ["half"],
}


@dataclass(frozen=True)
class Op:
    name: str
    summary: str
    arity: int
    rule: str
    cost: int
    public: bool
    gradients: list[str]  # by operand, if it takes and gives floats
    expressions: dict[str, str]  # by kind
    uses: dict[str, list[list[str]]]  # by kind: templates, each with its parameters
    widths: list[str]  # in bits

    @property
    def dtypes(self) -> list[str]:
        return [
            dtype for dtype in DTYPES if dtype[0] in self.expressions and dtype[1:] in self.widths
        ]

    @property
    def parameters(self) -> list[str]:
        return ["a", "b", "c"][: self.arity]


@dataclass(frozen=True)
class Reducer:
    name: str
    identity: str
    combine: str
    loses: str
    dtypes: list[str]

    @property
    def paired(self) -> bool:
        return bool(self.loses)


def sections(*files: str) -> list[configparser.SectionProxy]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_string("\n".join((ROOT / file).read_text(encoding="utf-8") for file in files))
    return [parser[name] for name in parser.sections()]


def read_op(entry: configparser.SectionProxy) -> Op:
    fields = {kind: [name for name in names if name in entry] for kind, names in FIELDS.items()}
    chosen = {kind: names[0] for kind, names in fields.items() if names}
    uses = {kind: entry.get(f"{name}_uses", entry.get("uses", "")) for kind, name in chosen.items()}
    return Op(
        name=entry.name,
        summary=entry["summary"],
        arity=entry.getint("arity", 1),
        rule=entry.get("rule", "same"),
        cost=entry.getint("cost", 1),
        public=entry.getboolean("public", True),
        gradients=[text.strip() for text in entry.get("gradient", "").split(";") if text],
        expressions={kind: entry[name] for kind, name in chosen.items()},
        uses={kind: [line.split() for line in text.splitlines()] for kind, text in uses.items()},
        widths=entry.get("widths", "8 16 32 64").split(),
    )


def ops() -> list[Op]:
    return [read_op(entry) for entry in sections("elementwise.ini", "transcendental.ini")]


def reducers() -> list[Reducer]:
    return [
        Reducer(
            name=entry.name,
            identity=entry["identity"],
            combine=entry.get("combine", ""),
            loses=entry.get("loses", ""),
            dtypes=entry.get("dtypes", " ".join(WHOLE_DTYPES[1:])).split(),
        )
        for entry in sections("reductions.ini")
    ]


def names() -> dict[str, str]:
    return dict(sections("names.ini")[0])
