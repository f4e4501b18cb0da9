"""Random programs over a pool of arrays, each with the results that it must give.

A program is drawn while NumPy runs it. Where more than one answer is right (a float sum, a sine),
jitfuse computes that one op alone on stored operands, the answer is checked against NumPy's within
the op's tolerance, and NumPy carries on from it. So rounding never accumulates, and a replay must
match bit for bit however it is fused, on any tier.
"""

import math

import numpy as np

import jitfuse as jf
import reference
from reference import BINARY, REDUCTIONS, REFUSALS, UNARY
from support import DTYPES, FLOATS, assert_same, random_values, special_values

SMALL_EXTENTS = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 12]
EDGE_EXTENTS = [15, 16, 17, 33, 255, 256, 257, 1000, 16383, 16384, 16385, 70_001, 262_147]
LARGEST_SIZE = 300_000
SCALARS = [0, 1, 2, 3, -1, 7, True, 0.5, 2.0, -1.0, 0.1, -0.0, 1e30]
ARITHMETIC = ["add", "subtract", "multiply", "divide"]


def spell(value):
    """Python source for a scalar or a subscript."""
    return repr(value).replace("Ellipsis", "...")


class Program:
    """`lines` is Python source, so a failure prints a program that can be cut down by hand."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.lines, self.data, self.pool = [], {}, {}
        self.count = 0
        self.add_input(self.shape())
        steps = [self.unary] * 3 + [self.binary] * 8 + [self.view] * 6 + [self.reduce] * 3
        steps += [self.where, self.cast, self.write, self.write, self.update]
        steps += [self.evaluate, self.check, self.drop]
        for _ in range(self.rng.integers(4, 30)):
            self.choose(steps)()
        self.lines.append(f"jf.eval({', '.join(list(self.pool)[-3:])})")
        for name in list(self.pool)[-3:] + self.written():
            self.check(name)

    def replay(self):
        source = "\n".join(self.lines)
        try:
            exec(source, {"jf": jf, "np": np, "assert_same": assert_same, **self.data})
        except Exception as error:
            raise AssertionError(f"{error!r} in:\n{source}") from error

    # ---- Choices ----

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability

    def shape(self):
        extents = [
            self.choose(SMALL_EXTENTS) for _ in range(self.choose([0, 1, 1, 2, 2, 2, 3, 3, 4]))
        ]
        for axis in self.rng.permutation(len(extents)):
            extent = 0 if self.chance(0.03) else self.choose(EDGE_EXTENTS)
            if self.chance(0.45) and math.prod(extents) * extent <= LARGEST_SIZE * extents[axis]:
                extents[axis] = extent if 0 not in extents else min(extent, 17)
        return tuple(extents)

    def dtype(self):
        return self.choose(FLOATS if self.chance(0.5) else DTYPES)

    def pick(self):
        """Recent arrays make chains, and older ones make shared subgraphs."""
        names = list(self.pool)
        return self.choose(names[-2:] if self.chance(0.7) else names)

    def partner(self, shape, fits=False):
        """An array that broadcasts with `shape`, or to it if `fits`."""
        names = []
        for name, values in self.pool.items():
            try:
                joint = np.broadcast_shapes(shape, values.shape)
            except ValueError:
                continue
            if joint == shape if fits else math.prod(joint) <= LARGEST_SIZE:
                names.append(name)
        if names and self.chance(0.7):
            return self.choose(names)
        extents = [1 if self.chance(0.25) else extent for extent in shape]
        if not fits and math.prod(shape) * 5 <= LARGEST_SIZE and self.chance(0.3):
            return self.add_input(tuple(5 if extent == 1 else 1 for extent in shape))
        return self.add_input(tuple(extents[self.choose([0, 0, 0, 1]) :]))

    def operand(self, shape, fits=False):
        return self.choose(SCALARS) if self.chance(0.3) else self.partner(shape, fits)

    def key(self, shape):
        items = []
        for extent in shape:
            if extent and self.chance(0.15):
                items.append(int(self.rng.integers(-extent, extent)))
            else:
                bounds = [None, None, None, 1, -1, 2, extent // 2, extent + 3]
                step = self.choose([None, None, None, None, -1, 2, 3, -2])
                start, stop = self.choose(bounds), self.choose(bounds)
                empties = extent and not range(extent)[start:stop:step]
                keep = not empties or self.chance(0.1)
                items.append(slice(start, stop, step) if keep else slice(None, None, step))
        if items and self.chance(0.3):
            first = self.rng.integers(len(items))
            items[first : first + self.rng.integers(3)] = [...]
        if self.chance(0.25):
            items.insert(self.rng.integers(len(items) + 1), None)
        return tuple(items)

    def other_shape(self, shape):
        """Regroups the factors of the size, mostly in order, so that some reshapes are views."""
        factors = []
        for extent in shape:
            divisor = self.choose([d for d in (1, 2, 3, 4, 5, 16) if extent % d == 0])
            factors += [extent] if divisor == 1 else [divisor, extent // divisor]
        if self.chance(0.3):
            factors = self.rng.permutation(factors).astype(int).tolist()
        extents = [1]
        for factor in factors:
            if self.chance(0.5) and len(extents) < 5:
                extents.append(factor)
            else:
                extents[-1] *= factor
        if 0 not in extents and self.chance(0.3):
            extents[self.rng.integers(len(extents))] = -1
        return tuple(extents)

    # ---- Bookkeeping ----

    def store(self, values):
        name = f"data{len(self.data)}"
        self.data[name] = values
        return name

    def define(self, source, values):
        name, self.count = f"v{self.count}", self.count + 1
        if np.ndim(values) == 0:  # A scalar could not be written to.
            source = f"jf.asarray({source})"
        self.pool[name] = values = np.asarray(values)
        self.lines.append(f"{name} = {source}  # {values.dtype}{list(values.shape)}")
        return name

    def value(self, operand):
        return self.pool[operand] if isinstance(operand, str) else operand

    def written(self):
        """Arrays that a write may have reached, through a view or directly."""
        writes = any(line.endswith("# write") for line in self.lines)
        return [name for name in self.pool if writes and self.chance(0.5)]

    # ---- Steps. One that NumPy refuses adds nothing. ----

    def add_input(self, shape):
        dtype = self.dtype()
        if self.chance(0.08):
            return self.define(f"jf.full({shape}, 3, {dtype!r})", np.full(shape, 3, dtype))
        if self.chance(0.08):
            source = f"jf.reshape(jf.arange({math.prod(shape)}), {shape})"
            return self.define(source, np.arange(math.prod(shape)).reshape(shape))
        values = random_values(self.rng, shape, dtype)
        if self.chance(0.3):
            specials = self.rng.choice(special_values(dtype), shape)
            values = np.where(self.rng.random(shape) < self.choose([0.001, 0.2]), specials, values)
        if shape and self.chance(0.2):
            values = np.flip(np.asfortranarray(values), 0)
            values.flags.writeable = False
            return self.define(f"jf.asarray({self.store(values)}, copy=False)", values)
        return self.define(f"jf.asarray({self.store(values)})", values.copy())

    def result(self, name, operands):
        values = [self.value(operand) for operand in operands]
        # These show a NaN's sign, which is not promised.
        if name in ("signbit", "copysign") and np.isnan(values[-1]).any():
            return None
        try:
            result = reference.elementwise(name, *values)
        except REFUSALS:
            return None
        if not reference.is_exact(name, values, result):
            result = np.array(getattr(jf, name)(*values))
            reference.assert_elementwise(result, name, *values)
        return result

    def call(self, name, *operands):
        result = self.result(name, operands)
        if result is not None:
            self.define(f"jf.{name}({', '.join(map(str, operands))})", result)

    def unary(self):
        self.call(self.choose(UNARY), self.pick())

    def binary(self):
        first = self.pick()
        operands = [first, self.operand(self.pool[first].shape)]
        name = self.choose(ARITHMETIC if self.chance(0.5) else BINARY)
        self.call(name, *operands[:: self.choose([1, -1])])

    def where(self):
        first = self.pick()
        shape = self.pool[first].shape
        self.call("where", self.partner(shape, fits=True), first, self.operand(shape, fits=True))

    def cast(self):
        name, dtype = self.pick(), self.dtype()
        result = np.array(reference.astype(self.pool[name], dtype), order="C")
        self.define(f"jf.astype({name}, {dtype!r})", result)

    def view(self):
        name = self.pick()
        values = self.pool[name]
        function = self.choose(
            ["index"] * 4
            + ["reshape", "permute_dims"] * 3
            + ["broadcast_to", "squeeze", "expand_dims"]
        )
        if function == "index":
            key = self.key(values.shape)
            self.define(f"{name}[{spell(key)}]", values[key])
            return
        repeats = 3 if values.size * 3 <= LARGEST_SIZE else 1
        argument = {
            "reshape": self.other_shape(values.shape),
            "permute_dims": tuple(self.rng.permutation(values.ndim).tolist()),
            "broadcast_to": (repeats, *values.shape),
            "squeeze": None,
            "expand_dims": int(self.rng.integers(-values.ndim - 1, values.ndim + 1)),
        }[function]
        self.define(f"jf.{function}({name}, {argument})", getattr(np, function)(values, argument))

    def reduce(self):
        name, keepdims = self.pick(), self.chance(0.5)
        function = "sum" if self.chance(0.35) else self.choose(REDUCTIONS)
        values = self.pool[name]
        if function.startswith("arg"):
            axis = self.choose([None, *range(-values.ndim, values.ndim)])
        else:
            axis = tuple(index for index in range(values.ndim) if self.chance(0.5)) or None
        try:
            result = reference.reduction(function, values, axis, keepdims)
        except ValueError:
            return
        if result.dtype.kind == "f":
            result = np.array(
                getattr(jf, function)(values, axis=axis, keepdims=keepdims), order="C"
            )
            reference.assert_reduction(result, function, values, axis, keepdims)
        self.define(f"jf.{function}({name}, axis={axis}, keepdims={keepdims})", result)

    def write(self):
        name = self.pick()
        values = self.pool[name]
        if not values.flags.writeable:
            return
        key = self.key(values.shape)
        shape = np.shape(values[key])
        if shape and self.chance(0.25):  # The source overlaps the target.
            source, written = f"{name}[{spell(key)}][::-1]", values[key][::-1]
        else:
            source = self.choose([0, 1, 7]) if self.chance(0.3) else self.partner(shape, fits=True)
            written = self.value(source)
        values[key] = reference.astype(written, values.dtype)
        self.lines.append(f"{name}[{spell(key)}] = {source}  # write")

    def update(self):
        name = self.pick()
        values = self.pool[name]
        function, symbol = self.choose([("add", "+"), ("subtract", "-"), ("multiply", "*")])
        operand = self.operand(values.shape, fits=True)
        result = self.result(function, (name, operand))
        if (
            values.flags.writeable
            and result is not None
            and np.can_cast(result.dtype, values.dtype, "same_kind")
        ):
            values[...] = reference.astype(result, values.dtype)
            self.lines.append(f"{name} {symbol}= {operand}  # write")

    def evaluate(self):
        self.lines.append(
            f"jf.eval({', '.join(self.pick() for _ in range(self.rng.integers(1, 4)))})"
        )

    def check(self, name=None):
        name = name or self.pick()
        self.lines.append(f"assert_same({name}, {self.store(self.pool[name].copy())}, {name!r})")

    def drop(self):
        if len(self.pool) > 1:
            name = self.choose(list(self.pool)[:-1])
            del self.pool[name]
            self.lines.append(f"del {name}")
