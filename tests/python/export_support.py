"""Exports a function, builds the source alone, and calls it."""

import ctypes
import itertools
import re

import numpy as np

import jitfuse as jf
from jitfuse._nests import items_of
from support import assert_same, assert_within, run

STRICT = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror"]
FAST = ["-O3", "-march=native"]

_serials = itertools.count()


def build(directory, name, compiler="cc", flags=("-O0",)):
    library = directory / f"{name}{next(_serials)}.so"
    run(
        compiler, *STRICT, *flags, "-shared", "-fPIC", directory / f"{name}.c", "-o", library, "-lm"
    )
    return ctypes.CDLL(str(library))


def as_arguments(values):
    return [
        ctypes.c_double(value) if type(value) is float else ctypes.c_void_p(value.ctypes.data)
        for value in values
    ]


def blank_results(header):
    """An array for each result that the header lists, full of bytes that are not zero."""
    forms = re.findall(r"^//   \w+ +out +(\w+) \(([\d, ]*)\)", header, re.M)
    results = [np.empty([*map(int, re.findall(r"\d+", shape))], dtype) for dtype, shape in forms]
    for result in results:
        result.reshape(-1).view(np.uint8)[...] = 0xA5
    return results


class Exported:
    def __init__(self, directory, function, *examples, name="f", **building):
        jf.export(function, *examples, name=name, directory=directory)
        self.name, self.header = name, (directory / f"{name}.h").read_text()
        self.library = build(directory, name, **building)

    def __call__(self, *values):
        results = blank_results(self.header)
        self.library[self.name](*as_arguments([*items_of(values), *results]))
        return results

    def status(self, *values):
        """What the form that takes an arena gives."""
        size = int(re.search(r"_ARENA_BYTES (\d+)", self.header)[1])
        arena, results = np.full(size // 8, -1), blank_results(self.header)
        return self.library[f"{self.name}_run"](*as_arguments([arena, *values, *results]))

    def state(self, number, dtype, shape):
        address = self.library[f"{self.name}_state{number}"]
        address.restype = ctypes.c_void_p
        memory = (ctypes.c_char * np.empty(shape, dtype).nbytes).from_address(address())
        return np.frombuffer(memory, dtype).reshape(shape)


def assert_close(got, want, label="", units=32):
    """Floats may be out by so many units of rounding, of the largest finite one."""
    want = np.asarray(want)
    if want.dtype.kind not in "fc":
        return assert_same(got, want, label)
    sizes = np.abs(want[np.isfinite(want)]).astype(np.float64)
    units = 2 if want.dtype == np.float16 else units
    return assert_within(got, want, units * np.finfo(want.dtype).eps * sizes.max(initial=0), label)


def check(directory, function, *values, **building):
    """The export must give what the runtime gives, and write what it writes."""
    arrays = [value if type(value) is float else jf.asarray(value) for value in values]
    copies = [value if type(value) is float else np.array(value, order="C") for value in values]
    got = Exported(directory, function, *values, **building)(*copies)
    want = items_of(function(*arrays))
    for k, pair in enumerate(zip(got, want, strict=True)):
        assert_close(*pair, f"result {k}")
    for k, (copy, array) in enumerate(zip(copies, arrays, strict=True)):
        if type(copy) is not float:
            assert_close(copy, array, f"argument {k}")
