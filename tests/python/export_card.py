"""Runs an exported .cu file on the stand-in for the driver: nvcc's host code, and its PTX."""

import ctypes
import re
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p

import numpy as np

import jitfuse as jf
from cuda_support import BUILD, TOOLKIT
from export_support import assert_close, blank_results
from jitfuse._nests import items_of
from support import run

HOOK = ctypes.CFUNCTYPE(c_int, c_char_p, c_void_p, c_void_p, c_size_t, c_size_t)
COPIES = {1: "cuMemcpyHtoDAsync_v2", 2: "cuMemcpyDtoHAsync_v2", 3: "cuMemcpyDtoDAsync_v2"}


def nvcc(directory, *arguments):
    program = next(path for folder in ("bin", "*/bin") for path in TOOLKIT.glob(f"{folder}/nvcc"))
    strict = ["--Werror", "all-warnings", "-Xcompiler", "-Wall,-Werror,-fPIC"]
    libraries = f"-L{program.parents[1]}/lib"  # where the wheels have them; nvcc looks in lib64
    run(program, "-std=c++17", "--fmad=false", libraries, *strict, *arguments, cwd=directory)


class Card:
    def __init__(self):
        self.driver, self.names, self.loaded = ctypes.CDLL("libcuda.so.1"), {}, {}
        context, self.stream = c_void_p(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxPushCurrent_v2", context)
        self.call("cuStreamCreate", byref(self.stream), 1)
        shim = ctypes.CDLL(BUILD / "tests/export/libruntime_shim.so", ctypes.RTLD_GLOBAL)
        self.hook = HOOK(lambda name, *rest: getattr(self, name.decode())(*rest) or 0)
        c_void_p.in_dll(shim, "shim_hook").value = ctypes.cast(self.hook, c_void_p).value

    def call(self, name, *arguments):
        assert self.driver[name](*arguments) == 0, name

    def upload(self, host):
        address = c_uint64()
        self.call("cuMemAlloc_v2", byref(address), c_size_t(host.nbytes // 16 * 16 + 16))
        self.copy(address.value, host.ctypes.data, host.nbytes, 1)
        return address.value

    def name(self, host, name, size, _):
        self.names[host] = ctypes.string_at(name).decode(), size

    def address(self, host, answer, *_):
        if host not in self.loaded:
            name, size = self.names[host]
            memory = np.zeros(size, np.uint8)
            if found := re.search(rf"\.b8 {name}\[\d+\] = {{(.*?)}}", self.ptx):
                values = np.array(found[1].split(","), int)
                memory[: len(values)] = values
            self.loaded[host] = self.upload(memory)
        c_uint64.from_address(answer).value = self.loaded[host]

    def launch(self, host, parameters, blocks, threads):
        name, _ = self.names[host]
        if host not in self.loaded:
            # The stand-in takes one kernel to a module. Arrays have memory of their own.
            others = rf"\.visible \.entry (?!{name}\().*?\n}}\n"
            others += r"|\.global [^\n]*(_data|_copy|_arena)\b.*?\n"
            module, self.loaded[host] = c_void_p(), c_void_p()
            text = re.sub(others, "", self.ptx, flags=re.S)
            self.call("cuModuleLoadData", byref(module), text.encode())
            self.call("cuModuleGetFunction", byref(self.loaded[host]), module, name.encode())
        size = c_size_t(int(re.search(rf"{name}_param_0\[(\d+)\]", self.ptx)[1]))
        extra = (c_void_p * 5)(1, parameters, 2, ctypes.addressof(size), None)
        geometry = blocks, 1, 1, threads, 1, 1, 0
        self.call("cuLaunchKernel", self.loaded[host], *geometry, self.stream, None, extra)

    def copy(self, to, source, size, direction):
        if size:
            self.call(
                COPIES[direction], c_void_p(to), c_void_p(source), c_size_t(size), self.stream
            )
            self.wait()

    def fill(self, to, _, size, byte):
        self.call("cuMemsetD8Async", c_void_p(to), byte, c_size_t(size), self.stream)

    def wait(self, *_):
        self.call("cuStreamSynchronize", self.stream)

    def load(self, directory, function, *examples):
        jf.export(function, *examples, name="f", directory=directory, device="cuda")
        nvcc(directory, "-arch=compute_75", "--keep", "-c", "f.cu")
        run("c++", "-shared", "f.o", "-o", "f.so", cwd=directory)
        self.ptx, self.header = (directory / "f.ptx").read_text(), (directory / "f.h").read_text()
        self.library = ctypes.CDLL(directory / "f.so")

    def run(self, *values):
        """Gives the status, and the results. It writes to the values as the function does."""
        size = int(re.search(r"_ARENA_BYTES (\d+)", self.header)[1])
        results = blank_results(self.header)
        hosts = [np.full(size, 0xA5, np.uint8), *values, *results]
        there = [x if type(x) is float else self.upload(x) for x in hosts]
        arena, *rest = [ctypes.c_double(x) if type(x) is float else c_void_p(x) for x in there]
        status = self.library.f_run(arena, None, *rest)
        for host, address in zip(hosts[1:], there[1:], strict=True):
            if type(host) is not float:
                self.copy(host.ctypes.data, address, host.nbytes, 2)
        return status, results

    def check(self, function, *values):
        arrays = [value if type(value) is float else jf.asarray(value) for value in values]
        copies = [value if type(value) is float else np.array(value, order="C") for value in values]
        status, got = self.run(*copies)
        assert status == 0
        want = items_of(function(*arrays))
        for k, pair in enumerate(zip([*got, *copies], [*want, *arrays], strict=True)):
            assert_close(np.asarray(pair[0]), pair[1], f"array {k}")
