"""jf.export: the source builds alone, and does what the runtime does."""

import re
import types

import numpy as np
import pytest

import jitfuse as jf
from export_cases import CASES, every_op, op_values
from export_support import FAST, STRICT, Exported, assert_close, check
from graphs import Program
from sampling import sampled
from support import FREED_IS_SPOILT, NUMPY_DTYPES, assert_same, assert_within, run, run_python
from test_cluster import failure

BUILDS = {
    "gcc": {"compiler": "cc", "flags": FAST},
    "gcc-O2": {"compiler": "cc", "flags": ["-O2"]},
    "clang-O0": {"compiler": "clang", "flags": ["-O0"]},
    "gcc-sanitized": {
        "compiler": "cc",
        "flags": [
            "-O1",
            "-fsanitize=undefined,float-cast-overflow",
            "-fsanitize-undefined-trap-on-error",
        ],
    },
    "clang": {"compiler": "clang", "flags": FAST},
}
X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize("name", CASES)
def test_results(tmp_path, name):
    function, values = CASES[name]
    check(tmp_path, function, *values)


@pytest.mark.parametrize(
    ("name", "build"),
    [
        pytest.param(
            name, build, marks=[] if (name, build) == ("slabs", "gcc") else pytest.mark.full
        )
        for name in CASES
        for build in BUILDS
    ],
)
def test_results_with_other_builds(tmp_path, name, build):
    function, values = CASES[name]
    check(tmp_path, function, *values, **BUILDS[build])


@pytest.mark.parametrize(
    ("dtype", "build"),
    [
        pytest.param(d, b, marks=[] if d in ("float32", "uint8") and not b else pytest.mark.full)
        for d in NUMPY_DTYPES
        for b in ["", "gcc", "clang"]
    ],
)
def test_every_op(tmp_path, dtype, build):
    function, values = every_op, op_values(dtype)
    got = Exported(tmp_path, function, *values, **BUILDS.get(build, {}))(*values)
    for k, want in enumerate(map(np.asarray, function(*map(jf.asarray, values)))):
        if want.dtype.kind in "fc":
            limits = np.finfo(want.dtype)
            sizes = np.nan_to_num(np.abs(want), nan=0, posinf=0)
            assert_within(got[k], want, 8 * (limits.eps * sizes + limits.smallest_subnormal), k)
        else:
            assert_same(got[k], want, k)


def test_sines_of_any_size(tmp_path):
    x = np.array([0, -0.0, 1, 7e4, 1e15, -1e300, np.inf, np.nan, *range(50)])
    exported = Exported(tmp_path, lambda x: (jf.sin(x), jf.cos(x)), x, flags=FAST)
    for values in x, np.nan_to_num(x, posinf=0) % 9:
        with np.errstate(invalid="ignore"):
            for got, want in zip(exported(values), [np.sin(values), np.cos(values)], strict=True):
                assert_close(got, want, units=2)


def test_long_sums_stay_accurate(tmp_path):
    x = np.full((1 << 17, 32), 0.1, np.float32)
    for got in Exported(tmp_path, lambda x: (jf.mean(x), jf.mean(x, axis=0)), x, flags=["-O1"])(x):
        assert_close(got, np.full_like(got, 0.1), units=4)


def test_a_training_step_keeps_its_state(tmp_path):
    rng, generator = np.random.default_rng(0), jf.random.Generator(5)
    weights = [jf.asarray(rng.standard_normal(s, np.float32)) for s in [(4, 300), (300, 3)]]
    optimiser, classes = jf.optim.AdamW(weights, lr=0.01), np.array([2, 0, 1])

    def loss(weights, x, classes):
        hidden = jf.tanh(x @ weights[0]) * (generator.random((3, 300), dtype=jf.float32) > 0.2)
        noise = generator.standard_normal(3, dtype=jf.float32)
        return jf.nn.cross_entropy(hidden @ weights[1] / 9 + noise, classes)

    def step(x, classes):
        value, gradients = jf.value_and_grad(loss)(weights, x, classes)
        optimiser.step(gradients)
        return value

    before = np.array(weights[0])
    exported = Exported(tmp_path, step, X, classes)
    assert_same(weights[0], before)
    assert exported.status(X, classes + 1) > 0
    for _ in range(5):
        assert_close(exported(X, classes)[0], step(jf.asarray(X), jf.asarray(classes)), units=300)
    number = re.search(r"float32 \(4, 300\)\.\n.*_state(\d+)", exported.header)[1]
    assert_close(exported.state(number, "f4", (4, 300)), weights[0], units=300)


def test_arguments_that_are_written(tmp_path):
    def step(weights, large, x, rate):
        old = weights["w"] * 1
        weights["w"] -= rate * x
        large[3:5] = jf.sum(weights["w"])
        return old

    weights, large = {"w": X.copy()}, np.ones(50000)
    exported = Exported(tmp_path, step, weights, large, X, 0.1)
    assert "void f(float *weights_w, double *large, const float *x, double rate," in exported.header
    assert_same(exported(weights, large, X + 1, 0.5)[0], X)
    assert_same(weights["w"], X - 0.5 * (X + 1))
    assert np.allclose(large[2:6], [1, -6, -6, 1])


def test_a_generator_is_a_key_that_moves_on(tmp_path):
    def draw(generator, x):
        return generator.integers(0, 1000, 5), x + generator.random(4, dtype=jf.float32)

    exported = Exported(tmp_path, draw, jf.random.Generator(0), X)
    generator, key = jf.random.Generator(7), np.array([7, 0], np.uint64)
    for _ in range(2):
        for got, want in zip(exported(key, X), draw(generator, jf.asarray(X)), strict=True):
            assert_same(got, want)
    assert key.tolist() == [7, 4]


def test_generators_whose_names_are_spelled_alike_stay_apart(tmp_path):
    def draw(generators):
        return [generator.integers(0, 1000, 3) for generator in generators.values()]

    generators = {key: jf.random.Generator(k) for k, key in enumerate(["é", "è", "éè"])}
    exported = Exported(tmp_path, draw, generators)
    assert exported.header.count("a random key") == 3
    keys = [np.array([k, 0], np.uint64) for k in range(3)]
    for got, want in zip(exported(*keys), draw(generators), strict=True):
        assert_same(got, want)


def test_floats_divide_as_in_python(tmp_path):
    exported = Exported(tmp_path, divmod, 1.0, 1.0)
    sizes = [0.1, 1.0, 2.0, 7.5, 1e300]
    for a in 0.0, -0.0, *sizes, *[-size for size in sizes]:
        for b in *sizes, np.inf, *[-size for size in sizes], -np.inf:
            assert repr((*map(float, exported(a, b)),)) == repr(divmod(a, b))


def test_captured_arrays_are_constants(tmp_path):
    host = np.random.default_rng(0).standard_normal(1 << 18).astype(">f4")
    lazy, flags = jf.arange(4) * 2, jf.asarray([True, False, True, True])
    mask = [True, False, True]

    def function(x):
        chosen = x[mask]
        x[mask] = 0
        return x[0, 1] + host, x * lazy * flags, chosen, jf.repeat(x, jf.asarray([2, 0, 1]), axis=0)

    check(tmp_path, function, X)


@pytest.mark.parametrize(
    "function",
    [lambda x, k: x[k], lambda x, k: jf.nn.embedding(k, x), lambda x, k: x.__setitem__(k, 1)],
)
def test_an_index_out_of_range_stops_the_call(tmp_path, function):
    x = X.copy()
    exported = Exported(tmp_path, function, x, np.array([0, 1]))
    for bad in 3, -4, 1 << 62:
        assert exported.status(x, np.array([0, bad])) > 0
    assert_same(x, X)
    assert exported.status(x, np.array([0, 2])) == 0


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_users_op_outlives_its_arrays(tmp_path, target):
    program = f"""
        op = jf.elementwise("odd", ["a"], "@a * 12345")
        function = lambda x: jf.nn.softmax(op(op(x) - jf.sum(x, axis=1, keepdims=True)))
        jf.export(function, jf.ones((3, 99)), name="f", directory={str(tmp_path)!r},
                  device={target!r})
        report(True)
    """
    assert run_python(program, **FREED_IS_SPOILT)
    [source] = tmp_path.glob("f.c*")
    assert source.read_bytes().isascii()
    assert source.read_text().count(" * 12345") >= 2


@pytest.mark.cpu
def test_users_ops_and_kernels(tmp_path):
    op = jf.elementwise(
        "blend", ["a", "b"], "fmax(@a, 0) * expf(@b) + ('@' == 64 ? 1 : sizeof \"/*{\")"
    )
    header = """enum { TWO = 2 };
        #define MORE %d
        static float scaled(float x) { return TWO * x + MORE; }"""
    source = (
        "int unused; for (index_t i = 0; i < in0_shape0; i++) @out(i) = scaled(@in0(i, 1)) * k;"
    )

    def function(x):
        kernels = [
            jf.code((3,), x.dtype, [x], cpu_header=header % k, cpu_src=source, data={"k": k + 0.5})
            for k in range(2)
        ]
        return op(x, x[0]), kernels

    check(tmp_path, function, X)


@pytest.mark.cpu
@pytest.mark.parametrize("build", ["gcc-O2", pytest.param("clang-O0", marks=pytest.mark.full)])
def test_a_users_kernel_means_what_it_does_in_the_runtime(tmp_path, build):
    header = """
        #ifndef UNROLL
        #define UNROLL 4
        #endif
        #define INLINE static inline
        enum { STEP = 2 };
        INLINE int chosen(void) {
        #ifdef VERBOSE
            return -1;
        #elif 0 || \\
            defined(other)
            return -2;
        #endif
            return UNROLL + STEP;
        }"""
    source = """
        const int STORED = 3, largest = @in0(0);
        float one = @in0(1);
        @out(0) = chosen() * STORED;
        @out(1) = largest + 1 > largest;
        @out(2) = *(int *)&one;
        switch (@in0(1)) { case 1: @out(3)++; case 2: @out(3)++; }"""

    def function(x):
        return [jf.code((4,), x.dtype, [x], cpu_header=header, cpu_src=source) + k for k in (0, 1)]

    x = np.array([2**31 - 1, 1], np.int32)
    want = np.array([18, 0, 0x3F800000, 2], np.int32)
    assert_same(function(jf.asarray(x))[0], want)
    for k, got in enumerate(Exported(tmp_path, function, x, **BUILDS[build])(x)):
        assert_same(got, want + k)


@pytest.mark.cpu
def test_a_users_helpers_may_have_names_that_are_taken(tmp_path):
    header = """
        #ifndef clamp
        static double clamp(double v) { return v > 3 ? 3 : v; }
        #endif
        #if !defined(fewer)
        static double fewer(double v) { return v - 1; }
        #endif
        double select(double v) { return 2 * v; }
        enum { div, read };
        const int index[] = {read, div};
        static int time;
        static double atoll (double v) { memset(&time, 0, sizeof time); return v + time; }"""
    source = "for (int i = 0; i < 2; i++) @out(i) = clamp(fewer(select(atoll(@in0(index[i])))));"

    def function(x):
        for _ in range(2):
            x = jf.code((2,), x.dtype, [x], cpu_header=header, cpu_src=source)
        return x

    x, want = np.array([0.5, 7.0]), np.array([-1.0, 3.0])
    assert_same(function(jf.asarray(x)), want)
    assert_same(Exported(tmp_path, function, x)(x)[0], want)


def test_two_exports_link_into_a_cplusplus_program(tmp_path):
    def first(signed, arena, I, first_run):  # noqa: E741, N803
        return signed * arena + I + first_run

    jf.export(first, X, X, 2.0, X > 0, name="first", directory=tmp_path)
    jf.export(lambda: jf.arange(3), name="step", directory=tmp_path)
    (tmp_path / "main.cc").write_text("""
        #include "first.h"
        #include "step.h"
        int main() {
            float x[12] = {3}, y[12];
            bool flags[12] = {true};
            int64_t counts[3];
            first(x, x, 2, flags, y);
            step(counts);
            return y[0] + counts[2];
        }""")
    run("cc", *STRICT, "-c", "first.c", "step.c", cwd=tmp_path)
    run("c++", *STRICT[1:], "main.cc", "first.o", "step.o", "-o", "main", cwd=tmp_path)
    run(tmp_path / "main", status=14)
    needed = run("nm", "-u", "first.o", "step.o", cwd=tmp_path).stdout
    assert set(re.findall(r"U (\w+)", needed)) <= {"memcpy", "__stack_chk_fail"}


def test_the_text_repeats(tmp_path):
    function, values = CASES["indexes"]
    texts = []
    for _ in range(2):
        jf.export(function, *values, name="f", directory=tmp_path)
        texts.append({path.name: path.read_text() for path in tmp_path.iterdir()})
    assert texts[0] == texts[1]
    assert texts[0].keys() == {"f.c", "f.h"}


@pytest.mark.parametrize(
    "name",
    [
        "",
        "2x",
        "a-b",
        "../f",
        "a\0b",
        "é",
        "x" * 200,
        "int",
        "class",
        "expf",
        "memcpy",
        "main",
        "_F",
        "size_t",
        "f32",
        "exp_f32",
        "INLINE",
        "fewer",
        "math",
        "features",
    ],
)
def test_bad_names(tmp_path, name):
    with pytest.raises(ValueError, match=r"export: .*name"):
        jf.export(jf.exp, X, name=name, directory=tmp_path)
    assert not [*tmp_path.iterdir()]


@pytest.mark.full
def test_every_name_of_the_included_headers_is_refused(tmp_path):
    jf.export(jf.exp, X, name="f", directory=tmp_path)
    includes = re.findall(r"#include <.*>\n", (tmp_path / "f.c").read_text())
    (tmp_path / "all.c").write_text("".join(includes))
    text = run("cc", "-std=c11", "-E", "-P", "-dD", tmp_path / "all.c").stdout
    declarations = re.sub(r'(?m)^#.*|"[^"]*"|{[^{}]*}', "", text)
    names = re.findall(r"#define ([A-Za-z]\w*)", text) + re.findall(r"\b[A-Za-z]\w*", declarations)
    assert "strtof" in names
    for name in set(names):
        with pytest.raises(ValueError, match=r"export: .*name"):
            jf.export(jf.exp, X, name=name, directory=tmp_path)


def test_a_header_that_cannot_be_replaced_keeps_its_source(tmp_path):
    (tmp_path / "f.c").write_text("earlier")
    (tmp_path / "f.h").mkdir()
    with pytest.raises(IsADirectoryError, match=r"f\.h"):
        jf.export(jf.exp, X, name="f", directory=tmp_path)
    assert (tmp_path / "f.c").read_text() == "earlier"


def test_a_source_refuses_a_header_with_a_smaller_arena(tmp_path):
    jf.export(jf.sort, X, name="f", directory=tmp_path)
    smaller = (tmp_path / "f.h").read_text()
    jf.export(jf.sort, np.tile(X, 99), name="f", directory=tmp_path)
    (tmp_path / "f.h").write_text(smaller)
    assert "another export" in run("cc", "-fsyntax-only", tmp_path / "f.c", status=1).stderr


def test_a_plan_that_was_recorded_on_a_device(tmp_path, device):
    weights = jf.asarray(X.T) + 1

    def function(x):
        return jf.nn.softmax(x @ weights), jf.sum(x.to_device("cpu") ** 2)

    check(tmp_path, function, X)


def test_a_collective_is_refused(tmp_path):
    export = f"jf.export(all_reduce, x, name='f', directory={str(tmp_path)!r})"
    assert "export: a collective cannot run without jitfuse" in failure("mpich", export)
    assert not [*tmp_path.iterdir()]


def test_refusals_leave_no_file(tmp_path):
    held = types.SimpleNamespace(w=jf.ones(4))

    def rebinds(x):
        held.w = held.w - x[0]
        return held.w + 1

    for function, options, error, words in [
        (lambda x: float(x[0, 0]), {}, TypeError, "traced"),
        (lambda x: "text", {}, TypeError, "not str"),
        (lambda x: jf.random.seed(1), {}, TypeError, "seed"),
        (rebinds, {}, TypeError, "Binding a name"),
        (jf.exp, {"device": "opencl"}, ValueError, "cpu or cuda"),
        (jf.exp, {"directory": tmp_path / "missing"}, FileNotFoundError, "missing"),
    ]:
        with pytest.raises(error, match=words):
            jf.export(function, X, **{"name": "f", "directory": tmp_path, **options})
    assert not [*tmp_path.iterdir()]
    assert_same(jf.asarray(X) + 1, X + 1)


class TraceableProgram(Program):
    def mask(self, shape):
        """Made from a list. Any other is traced, so its count cannot give a shape."""
        values = self.rng.random(shape) < self.choose([0.01, 0.5, 0.999])
        flat = f"jf.asarray({self.store(values.ravel().tolist())}, dtype='bool')"
        return self.define(f"jf.reshape({flat}, {values.shape})", values)


@pytest.mark.parametrize("seed", sampled(range(100), range(2)))
def test_random_programs(tmp_path, seed):
    program = TraceableProgram(seed)
    lines = [line for line in program.lines if not line.startswith("jf.eval")]
    wanted = []

    def function():
        results = []
        wanted.clear()

        def note(array, want, _):
            results.append(jf.array(array))
            wanted.append(want)

        exec("\n".join(lines), {"jf": jf, "np": np, "assert_same": note, **program.data})
        return results

    exported = Exported(tmp_path, function, flags=["-O1"] if seed % 3 else FAST)
    for k, (got, want) in enumerate(zip(exported(), wanted, strict=True)):
        assert_close(got, want, f"result {k} of\n" + "\n".join(lines), units=1000)
