"""Random index maps, what they mean in plain Python, and arrays to apply them to.

A map takes each position of `y` to a position of `x`, or to none: reindex reads x through it, and
reindex_reduce writes x through it.
"""

import ctypes
import math
import mmap
import operator
import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import jitfuse as jf
from support import SIGNED, UNSIGNED

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
HUGE = [INT64_MIN, INT64_MIN + 1, INT64_MAX, 2**62, -(2**62), 2**61, 2**32, 2**31, -(2**31), 2**16]
SMALL = [0, 0, 1, 1, -1, -1, 2, 2, 3, -2, 5, 7, 63, 64, 65, -64]


class OutOfRangeError(Exception):
    """A zero divisor, or a read outside an extra."""


def wrap(value):
    return (int(value) - INT64_MIN) % 2**64 + INT64_MIN


def divide(a, b):
    if b == 0:
        raise OutOfRangeError
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def inside(position, shape):
    return all(0 <= index < extent for index, extent in zip(position, shape, strict=True))


UNARY = {"-": operator.neg, "+": operator.pos, "!": operator.not_, "~": operator.invert}

# With C's precedence. The last two get their operands unevaluated.
BINARY = {
    "*": (10, operator.mul),
    "/": (10, divide),
    "%": (10, lambda a, b: a - divide(a, b) * b),
    "+": (9, operator.add),
    "-": (9, operator.sub),
    "<<": (8, lambda a, b: a << b if 0 <= b < 64 else 0),
    ">>": (8, lambda a, b: a >> (b if 0 <= b < 64 else 63)),
    "<": (7, operator.lt),
    "<=": (7, operator.le),
    ">": (7, operator.gt),
    ">=": (7, operator.ge),
    "==": (6, operator.eq),
    "!=": (6, operator.ne),
    "&": (5, operator.and_),
    "^": (4, operator.xor),
    "|": (3, operator.or_),
    "&&": (2, None),
    "||": (1, None),
}
PRIMARY = 11


class Expression(NamedTuple):
    text: str
    value: Callable  # of a position of y
    precedence: int = PRIMARY

    def within(self, precedence):
        """The text with parentheses only where C needs them, so that the parser has work to do."""
        return self.text if self.precedence >= precedence else f"({self.text})"


def number(value):
    return Expression(hex(value % 2**64) if value == INT64_MIN else str(value), lambda at: value)


def coordinate(axis):
    return Expression(f"i{axis}", lambda at: at[axis])


def unary(symbol, a):
    return Expression(f"{symbol} {a.within(PRIMARY)}", lambda at: wrap(UNARY[symbol](a.value(at))))


def binary(a, symbol, b):
    precedence, function = BINARY[symbol]

    def value(at):
        if symbol == "&&":
            return int(a.value(at) != 0 and b.value(at) != 0)
        if symbol == "||":
            return int(a.value(at) != 0 or b.value(at) != 0)
        return wrap(function(a.value(at), b.value(at)))

    text = f"{a.within(precedence)} {symbol} {b.within(precedence + 1)}"
    return Expression(text, value, precedence)


def choice(condition, a, b):
    text = f"{condition.within(1)} ? {a.text} : {b.text}"
    return Expression(text, lambda at: (a if condition.value(at) else b).value(at), 0)


def read(which, table, indexes):
    def value(at):
        position = tuple(index.value(at) for index in indexes)
        if not inside(position, table.shape):
            raise OutOfRangeError
        return wrap(table[position])

    return Expression(f"@e{which}({', '.join(index.text for index in indexes)})", value)


_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
PROT_NONE = 0


def guarded(host, at_end):
    """A borrowed copy of `host` that ends, or starts, where inaccessible pages do."""
    guard, room = 16 * mmap.PAGESIZE, (host.nbytes // mmap.PAGESIZE + 1) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * guard), np.uint8)
    for offset in (0, guard + room):
        assert _protect(memory.ctypes.data + offset, guard, PROT_NONE) == 0
    start = guard + (room - host.nbytes if at_end else 0)
    copy = memory[start : start + host.nbytes].view(host.dtype).reshape(host.shape)
    copy[...] = host
    return jf.asarray(copy, copy=False).to_device(jf.get_option("device"))


class RandomMap:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.draw()
        while not self.pairs and self.chance(0.7):  # A map that misses everywhere shows the least.
            self.draw()

    def draw(self):
        self.x_shape, self.y_shape = self.shape(), self.shape()
        self.free_axes = self.random.sample(range(len(self.y_shape)), len(self.y_shape))
        plain = self.chance(0.15)
        if plain:  # It drops and permutes axes.
            kept = self.free_axes[: self.random.randint(0, len(self.y_shape))]
            self.x_shape = tuple(self.y_shape[axis] for axis in kept)
        self.tables = [self.table() for _ in range(self.random.choice([0, 0, 1, 2]))]
        axes = range(len(self.x_shape))
        self.indexes = [coordinate(kept[axis]) if plain else self.index(axis) for axis in axes]
        self.conditions = [self.condition() for _ in range(self.random.choice([0, 0, 0, 1, 2]))]
        self.pairs = [
            (position, target)
            for position in np.ndindex(self.y_shape)
            if (target := self.target(position)) is not None
        ]

    def __str__(self):
        return f"x {self.x_shape}, y {self.y_shape}, {self.texts()}, extras {self.tables}"

    def texts(self):
        return [each.text for each in self.indexes], [each.text for each in self.conditions]

    def target(self, position):
        try:
            if any(condition.value(position) for condition in self.conditions):
                return None
            target = tuple(index.value(position) for index in self.indexes)
        except OutOfRangeError:
            return None
        return target if inside(target, self.x_shape) else None

    # ---- Drawing ----

    def chance(self, probability):
        return self.random.random() < probability

    def shape(self):
        """One axis is often long enough for several vectors and a tail."""
        shape = [
            self.random.randint(1, 4) for _ in range(self.random.choice([0, 1, 1, 2, 2, 3, 3]))
        ]
        if shape and self.chance(0.7):
            shape[self.random.choice([-1, -1, 0])] = self.random.randint(5, 75)
        if shape and self.chance(0.06):
            shape[self.random.randrange(len(shape))] = 0
        return tuple(shape)

    def table(self):
        shape, dtype = self.shape()[-2:], self.random.choice(["bool", *SIGNED, *UNSIGNED])
        pool = [*range(8), *SMALL, *self.random.sample(HUGE, 3)]
        values = self.random.choices(pool, k=math.prod(shape))
        return np.array(values, "int64").astype(dtype).reshape(shape)

    def extent(self, name, axis):
        value = (self.x_shape if name == "x" else self.y_shape)[axis]
        return Expression(f"{name}shape{axis}", lambda at: value)

    def leaf(self):
        if self.y_shape and self.chance(0.5):
            return coordinate(self.random.randrange(len(self.y_shape)))
        name, shape = self.random.choice([("x", self.x_shape), ("y", self.y_shape)])
        if shape and self.chance(0.2):
            return self.extent(name, self.random.randrange(len(shape)))
        return number(self.random.choice(HUGE if self.chance(0.25) else SMALL))

    def wild(self, depth):
        kind = self.random.random()
        if depth == 0 or kind < 0.1:
            return self.leaf()
        if kind < 0.2:
            return unary(self.random.choice(list(UNARY)), self.wild(depth - 1))
        if kind < 0.3:
            return choice(*[self.wild(depth - 1) for _ in range(3)])
        if kind < 0.35:  # The least integer, divided by -1 where the leaf is 0, and by 0 at 1.
            divisor = binary(self.leaf(), "-", number(1))
            return binary(number(INT64_MIN), self.random.choice("/%"), divisor)
        if kind < 0.55 and self.tables:
            which = self.random.randrange(len(self.tables))
            table = self.tables[which]
            indexes = [self.tamed(self.wild(depth - 1), number(size)) for size in table.shape]
            return read(which, table, indexes)
        symbol = self.random.choice([*BINARY, *"+-*/%"])
        return binary(self.wild(depth - 1), symbol, self.wild(depth - 1))

    def tamed(self, expression, extent):
        """Usually brought towards the range, or nearly every element would be out of it."""
        if self.chance(0.25):
            return expression
        if self.chance(0.6):
            expression = binary(expression, "&", number(INT64_MAX))
        return binary(expression, "%", extent)

    def affine(self, axis):
        offsets = [number(0), number(0), number(1), number(-1), number(-2)]
        total = self.random.choice(offsets)
        for _ in range(min(len(self.free_axes), self.random.choice([1, 1, 2]))):
            factor = self.random.choice(HUGE if self.chance(0.05) else [1, 1, 1, 1, 2, 3, 0])
            term = binary(coordinate(self.free_axes.pop()), "*", number(factor))
            total = binary(term, "+", total)
        if self.chance(0.2):
            total = binary(binary(self.extent("x", axis), "-", number(1)), "-", total)
        return total

    def index(self, axis):
        if self.chance(0.5):
            return self.affine(axis)
        return self.tamed(self.wild(self.random.randint(1, 3)), self.extent("x", axis))

    def condition(self):
        if self.chance(0.5):
            return binary(self.leaf(), self.random.choice(["==", "<", ">="]), self.leaf())
        return binary(binary(self.wild(2), "&", number(3)), "==", number(1))

    # ---- Arrays ----

    def place(self, host):
        """An array with the values of `host`: borrowed, or a view of something borrowed."""
        kind, at_end = self.random.randrange(5) if host.ndim else 0, self.chance(0.5)
        if kind == 1:
            return guarded(host.T, at_end).T
        if kind == 2:
            return guarded(host[..., ::-1], at_end)[..., ::-1]
        if kind == 3:
            return guarded(np.repeat(host, 2, axis=-1)[..., 1:], at_end)[..., ::2]
        return guarded(host, at_end)

    def extras(self):
        placed = [self.place(table) for table in self.tables]
        return [extra | extra if self.chance(0.3) else extra for extra in placed]

    def operand(self, shape, dtype, pool):
        """Values from `pool`, for NumPy and for jitfuse, where they may be pending."""
        values = self.random.choices(pool, k=math.prod(shape))
        host = np.array(values, "int64").astype(dtype).reshape(shape)
        kind = self.random.randrange(7)
        if kind == 0 and host.size and host.ndim:
            return np.broadcast_to(host[:1], shape), jf.broadcast_to(self.place(host[:1]), shape)
        array = self.place(host)
        if kind == 1:
            return np.asarray(host + host), array + array
        if kind == 2 and host.ndim:
            want = np.where(np.arange(shape[-1]) % 2 == 0, host, host * host)
            return want, jf.where(jf.arange(shape[-1]) % 2 == 0, array, array * array)
        if kind == 3 and host.ndim:
            shifted = np.ones_like(host)
            shifted[..., 1:] = host[..., :-1]
            indexes = [f"i{axis} - {int(axis == host.ndim - 1)}" for axis in range(host.ndim)]
            return shifted, jf.reindex(array, shape, indexes, 1)
        return host, array
