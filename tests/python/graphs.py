"""Random programs over a pool of arrays, each with the results that it must give.

A program is drawn while NumPy runs it. Where more than one answer is right (a float sum, a sine),
jitfuse computes that one op alone on stored operands, the answer is checked against NumPy's within
the op's tolerance, and NumPy carries on from it. So rounding never accumulates, and a replay must
match bit for bit however it is fused, on any tier.

Complex arrays are only moved about and written to. Arithmetic reaches them through their parts.
"""

import numpy as np

import jitfuse as jf
import reference
from graph_choices import LARGEST_SIZE, Choices
from reference import BINARY, REDUCTIONS, REFUSALS, UNARY
from support import assert_same, random_values

ARITHMETIC = ["add", "subtract", "multiply", "divide"]
UPDATES = {"add": "+", "subtract": "-", "multiply": "*", "bitwise_xor": "^"}
PAD_MODES = ["constant", "edge", "wrap", "reflect", "symmetric"]


def spell(value):
    """Python source for a scalar or a subscript, in which a string is an array's name."""
    return repr(value).replace("Ellipsis", "...").replace("'", "")


class Program(Choices):
    """`lines` is Python source, so a failure prints a program that can be cut down by hand."""

    def __init__(self, seed):
        super().__init__(seed)
        self.add_input(self.shape())
        steps = [self.unary] * 3 + [self.binary] * 8 + [self.view] * 6 + [self.reduce] * 3
        steps += [self.where, self.cast, self.evaluate, self.check, self.drop]
        writes = [
            self.write,
            self.write,
            self.update,
            self.overlap,
            self.write_picked,
            self.simulate,
        ]
        steps += writes * self.choose([1, 1, 4]) + [self.evaluate] * self.choose([0, 0, 4])
        moves = [self.read_picked, self.take, self.join, self.rearrange, self.scan, self.part]
        steps += moves * self.choose([0, 1, 1, 2])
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

    # ---- Steps. One that NumPy refuses adds nothing. ----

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
        name = self.pick(real=False)
        values = self.pool[name]
        function = self.choose(
            ["index"] * 4
            + ["reshape", "permute_dims"] * 3
            + ["broadcast_to", "squeeze", "expand_dims", "flip"]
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
            "flip": tuple(axis for axis in range(values.ndim) if self.chance(0.5)),
            "expand_dims": int(self.rng.integers(-values.ndim - 1, values.ndim + 1)),
        }[function]
        if function == "flip" and not values.ndim:  # NumPy gives a scalar, not a view.
            return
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

    def part(self):
        names = [name for name, values in self.pool.items() if values.dtype.kind == "c"]
        if not names or self.chance(0.2):
            values = random_values(self.rng, self.shape(), self.choose(["complex64", "complex128"]))
            names = [self.define(f"jf.asarray({self.store(values)})", values.copy())]
        name, part = self.choose(names), self.choose(["real", "imag"])
        self.define(f"{name}.{part}", getattr(self.pool[name], part))

    def read_picked(self):
        name = self.pick(real=False)
        values = self.pool[name]
        if values.ndim and values.size:
            key = self.picking_key(values.shape)
            self.define_copy(f"{name}[{spell(key)}]", values[self.subscripts(key)])

    def take(self):
        name = self.pick(real=False)
        values = self.pool[name]
        if not values.ndim or not values.size:
            return
        axis, count = int(self.rng.integers(-values.ndim, values.ndim)), self.choose([1, 2, 5])
        shape = list(values.shape)
        shape[axis] = count = min(count, shape[axis])
        function = self.choose(["take", "take_along_axis"])
        indexes = self.indexes(values.shape[axis], (count,) if function == "take" else tuple(shape))
        if function == "take" or self.pool[indexes].ndim == values.ndim:
            result = getattr(np, function)(values, self.pool[indexes], axis)
            self.define_copy(f"jf.{function}({name}, {indexes}, axis={axis})", result)

    def join(self):
        first = self.pick(real=False)
        values = self.pool[first]
        alike = [name for name, other in self.pool.items() if other.shape == values.shape]
        names = [first, *(self.choose(alike) for _ in range(self.choose([1, 1, 2, 5])))]
        function = "concat" if values.ndim and self.chance(0.7) else "stack"
        axis = int(self.rng.integers(values.ndim + (function == "stack")))
        result = getattr(np, function)([self.pool[name] for name in names], axis=axis)
        self.define_copy(f"jf.{function}({spell(names)}, axis={axis})", result)

    def rearrange(self):
        name = self.pick(real=False)
        values = self.pool[name]
        if not values.ndim or not values.size:
            return
        axes = tuple(self.rng.integers(values.ndim, size=self.choose([1, 1, 2])).tolist())
        widths = [(self.choose([0, 1, 1, 4]), self.choose([0, 1, 2])) for _ in values.shape]
        function = self.choose(["roll", "roll", "pad", "pad", "tile", "repeat"])
        arguments = {
            "roll": (tuple(self.choose([1, -1, 2, -7, 0]) for _ in axes), axes),
            "pad": (widths, self.choose(PAD_MODES)),
            "tile": ((2, 1)[: len(axes)],),
            "repeat": (self.choose([1, 2, 3]), axes[0]),
        }[function]
        source = f"jf.{function}({name}, {', '.join(map(repr, arguments))})"
        self.define_copy(source, getattr(np, function)(values, *arguments))

    def scan(self):
        """Only the sums of integers have one right answer."""
        name = self.pick()
        values = self.pool[name]
        if values.ndim:
            if values.dtype.kind == "f":
                name, values = f"jf.astype({name}, 'int32')", reference.astype(values, "int32")
            options = {
                "axis": int(self.rng.integers(values.ndim)),
                "include_initial": self.chance(0.3),
            }
            result = np.cumulative_sum(values, **options)
            self.define_copy(f"jf.cumulative_sum({name}, **{options})", result)

    def write(self):
        name, values = self.target()
        if name is None:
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

    def update_at(self, name, values, key, source, operand):
        """name[key] += source, or one of its kin."""
        function, subscripts = self.choose(list(UPDATES)), self.subscripts(key)
        if values.dtype.kind == "c":
            return
        result = self.result(function, (np.asarray(values[subscripts]), operand))
        if result is not None and np.can_cast(result.dtype, values.dtype, "same_kind"):
            values[subscripts] = reference.astype(result, values.dtype)
            target = name if key == (...,) and name in self.pool else f"{name}[{spell(key)}]"
            self.lines.append(f"{target} {UPDATES[function]}= {source}  # write")

    def update(self):
        name, values = self.target()
        if name is not None:
            key = (...,) if self.chance(0.5) else self.key(values.shape)
            operand = self.operand(np.shape(values[key]), fits=True)
            self.update_at(name, values, key, operand, operand)

    def overlap(self):
        """Writes one window of an array from others, for some steps, as a stencil does."""
        name, values = self.target()
        if name is None or not values.ndim or not values.size:
            return
        counts = [max(self.choose([n, n - 1, n - 2, n // 2, 1]), 1) for n in values.shape]
        key, first, second = (tuple(map(self.window, values.shape, counts)) for _ in range(3))
        second = self.choose([second, key])
        source, kind = f"{name}[{spell(first)}]", self.choose(["move", "update", "sum"])
        for _ in range(self.choose([1, 1, 2, 5, 70 if values.size < 5000 else 3])):
            if kind == "update":
                self.update_at(name, values, key, source, values[first])
            elif kind == "move":
                values[key] = values[first].copy()
                self.lines.append(f"{name}[{spell(key)}] = {source}  # write")
            else:
                values[key] = reference.elementwise("add", values[first], values[second])
                self.lines.append(
                    f"{name}[{spell(key)}] = {source} + {name}[{spell(second)}]  # write"
                )

    def statement(self, names, shape):
        """A line of a time step over arrays of one shape and dtype. NumPy can run it as it is."""
        target, first, second = (self.choose(names) for _ in range(3))
        counts = [max(self.choose([n, n, n - 1, n - 2, n - 2, 1]), 1) for n in shape]
        key, near, far = (spell(tuple(map(self.window, shape, counts))) for _ in range(3))
        axis, shift = int(self.rng.integers(len(shape))), self.choose([1, -1, 2])
        edge, inner = (
            spell((slice(None),) * axis + (k % shape[axis],)) for k in (shift - 1, shift)
        )
        return self.choose(
            [
                f"{target}[{key}] = {first}[{near}] + {second}[{far}] - {target}[{key}]",
                f"{target}[{key}] += {first}[{near}] - {second}[{far}]",
                f"{target}[{key}] = +{first}[{near}]",
                f"{target}[{key}] = 1",
                f"{target}[{edge}] = {first}[{inner}]",
                f"{target}[{edge}] = xp.roll({first}[{edge}], {shift})" if shape[1:] else "pass",
                f"{target}[...] = xp.roll({first}, {shift}, {axis}) - {second}",
                f"{target}[{first} > 3] = 0",
                f"{target} -= xp.max({first} > 0, axis={axis}, keepdims=True)",
                f"{target}, {first} = {first}, {target}",
            ]
        )

    def plane_statement(self, names, shape):
        """The same, for planes across the shortest axis, which the graph tracks one by one."""
        target, first, second = (self.choose(names) for _ in range(3))
        count = min(shape)
        across = ":, " * shape.index(count)
        i, j, k = (across + str(self.rng.integers(count)) for _ in range(3))
        each, other = f"{across}k", f"{across}(k + {self.choose([0, 1, -1])}) % {count}"
        loop = f"for k in range({count})[{self.choose([':', '::-1', '1:', '::2'])}]: "
        return self.choose(
            [
                f"{target}[{i}] = {first}[{j}] - {second}[{k}]",
                f"{target}[{i}] += {first}[{j}][::-1]",
                f"{target}[{i}][1:] = {first}[{j}][:1]",
                f"{target}[{i}][{first}[{j}] > 3] = 0",
                f"{target}[{across}:2] = {first}[{across}-2:] + 1",
                f"{loop}{target}[{each}] = xp.roll({first}[{other}], k, -1)",
                f"{loop}{target}[{each}] = {first}[{other}] + {second}[{j}]",
                f"{loop}{target}[{each}] = k",
            ]
        )

    def planes(self):
        shape = list(self.choose([(1024,), (1031,), (32, 33), (2, 600), (5, 16, 20)]))
        shape.insert(self.rng.integers(len(shape) + 1), self.choose([2, 2, 3, 4, 9]))
        return self.add_input(tuple(shape))

    def simulate(self):
        """A loop that steps a few arrays in time."""
        name = self.planes() if self.chance(0.3) else self.pick()
        values = self.pool[name]
        if not values.ndim or not values.size or values.dtype.kind == "b":
            return
        names = [name] if values.flags.writeable else []
        while len(names) < self.choose([1, 2, 3]):
            fresh = random_values(self.rng, values.shape, values.dtype)
            names.append(self.define(f"jf.asarray({self.store(fresh)})", fresh.copy()))
        kinds = [self.statement] + [self.plane_statement] * 2 * (
            values.ndim > 1 and min(values.shape) < 10
        )
        body = [self.choose(kinds)(names, values.shape) for _ in range(self.rng.integers(1, 6))]
        steps = self.choose([1, 2, 3, 8, 40 if values.size < 20_000 else 4])
        loop = "\n    ".join([f"for _ in range({steps}):", *body])
        with np.errstate(all="ignore"):
            exec(loop, {"xp": np}, self.pool)
        del self.pool["_"]
        self.pool.pop("k", None)
        self.lines.append(f"{loop.replace('xp.', 'jf.')}  # write")

    def write_picked(self):
        name, values = self.target()
        if name is None or not values.ndim or not values.size:
            return
        key = self.picking_key(values.shape)
        picked = np.asarray(values[self.subscripts(key)])
        source = (
            self.choose([0, 1, 7]) if self.chance(0.4) else self.partner(picked.shape, fits=True)
        )
        written = self.value(source)
        if self.chance(0.25):
            self.update_at(name, values, key, source, source)
            return
        if picked.ndim and self.chance(0.2):
            source, written = f"{name}[{spell(key)}][::-1]", picked[::-1]
        written = np.broadcast_to(reference.astype(written, values.dtype), picked.shape)
        values[self.subscripts(key)] = written.copy()
        self.lines.append(f"{name}[{spell(key)}] = {source}  # write")

    def evaluate(self):
        self.lines.append(
            f"jf.eval({', '.join(self.pick(False) for _ in range(self.rng.integers(1, 4)))})"
        )

    def check(self, name=None):
        name = name or self.pick(real=False)
        self.lines.append(f"assert_same({name}, {self.store(self.pool[name].copy())}, {name!r})")

    def drop(self):
        if len(self.pool) > 1:
            name = self.choose(list(self.pool)[:-1])
            del self.pool[name]
            self.lines.append(f"del {name}")
