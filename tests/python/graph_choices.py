"""The pool of arrays beneath a random program, and the operands, shapes and keys drawn for it."""

import math

import numpy as np

import reference
from support import DTYPES, FLOATS, random_values, special_values

SMALL_EXTENTS = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 12]
EDGE_EXTENTS = [15, 16, 17, 33, 255, 256, 257, 1000, 16383, 16384, 16385, 70_001, 262_147]
LARGEST_SIZE = 300_000
SCALARS = [0, 1, 2, 3, -1, 7, True, 0.5, 2.0, -1.0, 0.1, -0.0, 1e30]


class Choices:
    """`pool` has NumPy's array for each name that `lines` defines, and `data` its constants."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.lines, self.data, self.pool = [], {}, {}
        self.count = 0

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

    def pick(self, real=True):
        """Recent arrays make chains, and older ones make shared subgraphs."""
        names = [name for name, values in self.pool.items() if not real or values.dtype.kind != "c"]
        if not names:
            return self.add_input(self.shape())
        return self.choose(names[-2:] if self.chance(0.7) else names)

    def partner(self, shape, fits=False):
        """An array that broadcasts with `shape`, or to it if `fits`."""
        names = []
        for name, values in self.pool.items():
            if values.dtype.kind == "c":
                continue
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

    def window(self, extent, count):
        """A slice that takes `count` of `extent` elements, with any step that fits."""
        steps = [step for step in (1, 1, 1, 1, 2, 3) if (count - 1) * step < extent]
        step = self.choose(steps)
        room = extent - (count - 1) * step
        first = self.choose([0, room - 1, int(self.rng.integers(room))])
        last = first + (count - 1) * step
        if self.chance(0.15):
            return slice(last, first - 1 if first else None, -step)
        return slice(first, last + 1, step)

    def indexes(self, extent, shape):
        """An integer array, stored or made from any array of the pool."""
        if self.chance(0.5):
            values = self.rng.integers(-extent, extent, shape)
            return self.define(f"jf.asarray({self.store(values)})", values.copy())
        name = self.partner(shape, fits=True)
        values = np.array(reference.astype(self.pool[name], "int64") % extent, order="C")
        return self.define(f"jf.astype({name}, 'int64') % {extent}", values)

    def mask(self, shape):
        if self.chance(0.5):
            values = self.rng.random(shape) < self.choose([0.01, 0.5, 0.999])
            return self.define(f"jf.asarray({self.store(values)})", values.copy())
        name = self.partner(shape, fits=True)
        values = np.array(np.broadcast_to(self.pool[name], shape) > 0, order="C")
        return self.define(f"jf.broadcast_to({name}, {shape}) > 0", values)

    def picking_key(self, shape):
        """A key with a mask or with integer arrays, which it names. `shape` is not empty."""
        first = self.choose([0, int(self.rng.integers(len(shape)))])
        items = [self.window(extent, self.choose([1, extent, extent])) for extent in shape]
        if self.chance(0.5):
            end = self.choose([len(shape), int(self.rng.integers(first, len(shape))) + 1])
            items[first:end] = [self.mask(shape[first:end])]
        else:
            count = self.choose([1, 3, 17, shape[first]])
            count = min(count, LARGEST_SIZE * shape[first] // math.prod(shape))
            index_shape = self.choose([(count,), (count,), (1, count)])
            for axis in sorted({first, self.choose([first, len(shape) - 1])}):
                items[axis] = self.indexes(shape[axis], index_shape)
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

    def subscripts(self, key):
        return tuple(self.pool[item].copy() if isinstance(item, str) else item for item in key)

    def define_copy(self, source, values):
        if values.size <= LARGEST_SIZE:
            self.define(source, np.array(values, order="C"))

    def target(self):
        """Source for a writable array or for a view of one, and its values; or None twice."""
        source = self.pick(real=False)
        values = self.pool[source]
        if not values.flags.writeable:
            return None, None
        if self.chance(0.15):
            source, values = f"{source}.T", values.T
        if self.chance(0.15):  # If this makes a copy, the write is lost in both libraries.
            shape = self.other_shape(values.shape)
            source, values = f"jf.reshape({source}, {shape})", values.reshape(shape)
        return source, values

    def written(self):
        """Arrays that a write may have reached, through a view or directly."""
        writes = any(line.endswith("# write") for line in self.lines)
        return [name for name in self.pool if writes and self.chance(0.5)]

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
            borrowed = f"jf.asarray({self.store(values)}, copy=False)"
            return self.define(f"{borrowed}.to_device(jf.get_option('device'))", values)
        return self.define(f"jf.asarray({self.store(values)})", values.copy())
