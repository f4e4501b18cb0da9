"""ops/plain/ as ISO C11: free of warnings and of undefined behaviour, and with NumPy's results."""

import ctypes
import sys
from pathlib import Path

import numpy as np
import pytest

import jitfuse as jf
import reference
from plain_support import assert_op, operands
from support import DTYPES, FLOATS, assert_same, run, special_values
from test_half import around_every_tie, every_value, rounded, rounded_to_odd
from test_random_numbers import block

sys.path.append(str(Path(__file__).parents[2] / "ops"))
import generate
import table

pytestmark = pytest.mark.cpu

NAMES = dict(zip(table.DTYPES, [*DTYPES, "float16", "bfloat16"], strict=True))
STORED = NAMES | dict.fromkeys(table.HALVES, "uint16")
OPS = {op.name: op for op in table.ops()}
STRICT = ["-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror"]


def typed(code):
    return f"K={code[0]}, B={code[1:]}"


def functions():
    """Each function's name, the form that defines it, and its result's and arguments' types."""
    for op in OPS.values():
        for code in op.dtypes:
            types = ["b8" if op.rule == "compare" else code, *[code] * op.arity]
            types[1] = "b8" if op.rule == "select" else code
            yield f"op_{op.name}_{code}", f"op.jf, name={op.name}, {typed(code)}", types
    for source in NAMES:
        for code in NAMES:
            form = f"cast.jf, FROM_K={source[0]}, FROM={source[1:]}, {typed(code)}"
            yield f"cast_{source}_{code}", form, [code, source]
    for reducer in table.reducers():
        for code in table.WHOLE_DTYPES:
            name, form = f"{reducer.name}_{code}", f"reducer.jf, name={reducer.name}, {typed(code)}"
            yield f"{name}_start", form, [code]
            if reducer.paired:
                yield f"{name}_wins", form, ["b8", code, "i64", code, "i64"]
            else:
                yield f"{name}_combine", form, [code] * 3


TYPES = {name: types for name, _, types in functions()}


def source():
    """Each function in a loop over arrays."""
    lines = []
    for name, form, (result, *arguments) in functions():
        parameters = "".join(f", const {code} *x{k}" for k, code in enumerate(arguments))
        call = f"{name}({', '.join(f'x{k}[i]' for k in range(len(arguments)))})"
        lines += [f"@include(plain/{form})", f"void each_{name}(int n, {result} *y{parameters})"]
        lines += [f"{{ for (int i = 0; i < n; i++) y[i] = {call}; }}"]
    return jf.preprocess("\n".join([*lines, ""]), table.names() | {"DIALECT": "c11"})


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "plain.c"
    path.write_text(source())
    return path


@pytest.fixture(scope="module")
def library(path):
    checks = "-fsanitize=signed-integer-overflow,shift,integer-divide-by-zero,float-cast-overflow"
    run("gcc", *STRICT, checks, "-shared", "-fPIC", path, "-lm", "-o", path.with_suffix(".so"))
    return ctypes.CDLL(str(path.with_suffix(".so")))


@pytest.fixture
def call(library, capfd):
    def call(name, *arrays):
        assert [array.dtype for array in arrays] == [STORED[code] for code in TYPES[name][1:]]
        result = np.empty(arrays[0].size if arrays else 1, STORED[TYPES[name][0]])
        arrays = [np.ascontiguousarray(array) for array in (result, *arrays)]
        library[f"each_{name}"](result.size, *[array.ctypes for array in arrays])
        return result

    with np.errstate(all="ignore"):
        yield call
    assert capfd.readouterr().err == ""


def test_clang_has_no_warning_either(path):
    run("clang", *STRICT, "-fsyntax-only", path)


def test_only_what_is_used_is_expanded():
    form = "@include(plain/op.jf, name=tanh, K=f, B=32)"
    text = jf.preprocess(form * 2, table.names() | {"DIALECT": "c11"})
    assert text.count(" op_tanh_f32 (") == 1
    assert "INLINE f64 abs" not in text
    assert "op_exp" not in text


@pytest.mark.parametrize("code", table.WHOLE_DTYPES)
def test_public_ops(call, code):
    a, b, c = operands(NAMES[code])
    for op in OPS.values():
        if op.public and code in op.dtypes and op.arity < 3:
            values = [a, b][: op.arity]
            assert_op(call(f"op_{op.name}_{code}", *values), op.name, *values)
    assert_same(call(f"op_where_{code}", a < b, b, c), np.where(a < b, b, c))
    want = jf.fma(*map(jf.asarray, (a, b, c))) if NAMES[code] in FLOATS else a * b + c
    assert_same(call(f"op_fma_{code}", a, b, c), want)


@pytest.mark.parametrize("code", table.WHOLE_DTYPES)
def test_private_ops(call, code):
    a, b, _ = operands(NAMES[code])
    wanted = {"copy": a, "apart": a, "cube": a * a * a, "chain": np.where(a == 0, 0, a * b)}
    if code[0] == "f":
        zero = np.where(np.signbit(a) != np.signbit(b), -0.0, 0.0).astype(a.dtype)
        wanted["product_or_zero"] = np.where((a == 0) | (b == 0), zero, a * b)
        wanted["pow_half"] = reference.elementwise("pow", a, 0.5)
    if code[0] == "i":
        wanted |= {"modulo": np.fmod(a, b), "quotient": (a - np.fmod(a, b)) // b}
    if code == "u64":
        wanted["high_product"] = (a.astype(object) * b.astype(object) >> 64).astype(a.dtype)
    for name, want in wanted.items():
        if code in OPS[name].dtypes:
            assert_same(call(f"op_{name}_{code}", *[a, b][: OPS[name].arity]), want, name)
    if code in ("i64", "u64"):
        odd = call(f"op_odd_rounded_{code}", a)
        assert_same(np.float32(np.float64(odd)), np.float32(np.longdouble(a)))


def test_philox(call):
    values = operands("uint64", 100)
    want = np.array([block(c, b, a) for a, b, c in np.transpose(values).tolist()], np.uint64)
    assert_same(call("op_philox_low_u64", *values), want[:, 0])
    assert_same(call("op_philox_high_u64", *values), want[:, 1])


def widened(bits, half):
    return every_value(NAMES[half])[bits]


@pytest.mark.parametrize("source", NAMES)
def test_casts(call, source):
    if source in table.HALVES:
        held, values = np.arange(2**16, dtype=np.uint16), every_value(NAMES[source])
    else:
        parts = [operands(NAMES[source])[0]]
        if source[0] == "f":
            parts += [around_every_tie(NAMES[half], NAMES[source]) for half in table.HALVES]
        elif source != "b8":
            ties = [(257 << shift) + off for shift in range(55) for off in (-1, 0, 1)]
            parts += [np.array([*ties, *(-tie for tie in ties)]).astype(NAMES[source])]
        held = values = np.concatenate(parts)
    for code, dtype in NAMES.items():
        got = call(f"cast_{source}_{code}", held)
        if code in table.HALVES:
            assert_same(widened(got, code), rounded(np.longdouble(values), dtype), code)
        else:
            assert_same(got, reference.astype(values, dtype), code)


@pytest.mark.parametrize("half", table.HALVES)
def test_fma_of_halves_rounds_once_at_any_size(call, half):
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(0, 2**16, (3, 20_000), np.uint16)
    product = call(f"cast_f32_{half}", widened(a, half) * widened(b, half))
    c = np.choose(np.arange(c.size) % 4, [c, c & 0x8001, product ^ 0x8000, (product ^ 0x8000) - 1])
    three = np.transpose([widened(bits, half) for bits in (a, b, c)]).tolist()
    want = rounded(np.array([rounded_to_odd(*row) for row in three]), NAMES[half])
    assert_same(widened(call(f"op_fma_{half}", a, b, c), half), want)


@pytest.mark.parametrize("code", table.WHOLE_DTYPES)
def test_reducers(call, code):
    a, b = (side.ravel() for side in np.meshgrid(*[special_values(NAMES[code])] * 2))
    for name, op in {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}.items():
        reference.assert_elementwise(call(f"{name}_{code}_combine", a, b), op, a, b)
        start = np.repeat(call(f"{name}_{code}_start"), a.size)
        assert np.array_equal(call(f"{name}_{code}_combine", start, a), a, equal_nan=True)
    first, second = np.zeros(a.size, np.int64), np.ones(a.size, np.int64)
    for name in ("argmin", "argmax"):
        later_wins = getattr(np, name)([a, b], axis=0) == 1
        assert_same(call(f"{name}_{code}_wins", b, second, a, first), later_wins)
        assert_same(call(f"{name}_{code}_wins", a, first, b, second), ~later_wins)
        assert_same(call(f"{name}_{code}_start"), call(f"{name[3:]}_{code}_start"))


def test_the_names_of_a_users_c(tmp_path):
    """Their meanings on a GPU are tested with users' ops."""
    forms = "".join(f"@require({name})" for name in generate.word_templates())
    program = """int main(void) {
        const jf_float32 x = -2.25f;
        return !(jf_sqrt(jf_abs(x)) == 1.5f && sizeof jf_pow(x, 2) == 4 && sizeof jf_exp(1) == 8 &&
                 jf_fmax(jf_INT64_MAX - 1, 0) == INT64_MAX - 1 && jf_fmin(x, jf_NAN) == x &&
                 jf_signbit(-0.0) && jf_lround(x) == -2 && jf_ldexpf(x, 2) == -9 &&
                 jf_LLONG_MIN == INT64_MIN && jf_abs(3u) == 3 && !jf_isinf(jf_FLT_MAX));
    }
    """
    text = jf.preprocess(
        f"@require(plain/prelude.jf){forms}{program.strip()}\n", table.names() | {"DIALECT": "c11"}
    )
    (tmp_path / "words.c").write_text(text)
    run("gcc", *STRICT, "words.c", "-lm", "-o", "words", cwd=tmp_path)
    run(tmp_path / "words")


def test_gcc_vectorises_the_hot_functions(tmp_path):
    names = ["exp", "log", "tanh", "erf"]
    text = "".join(
        f"@include(plain/op.jf, name={name}, K=f, B=32) void each_{name}(int n, f32 *x)"
        f" {{ for (int i = 0; i < n; i++) x[i] = op_{name}_f32(x[i]); }}\n"
        for name in names
    )
    (tmp_path / "hot.c").write_text(jf.preprocess(text, table.names() | {"DIALECT": "c11"}))
    report = run("gcc", *STRICT, "-O3", "-fopt-info-vec", "-c", "hot.c", cwd=tmp_path).stderr
    assert len({line.split(":")[1] for line in report.splitlines()}) == len(names)


def test_float32_needs_no_float64(tmp_path):
    names = sorted(reference.TRANSCENDENTAL | {"floor_divide", "fmod", "nextafter", "fma", "round"})
    forms = [f"op.jf, name={name}, K=f, B=32" for name in names]
    forms += ["op.jf, name=fma, K=h, B=16", "cast.jf, FROM_K=i, FROM=64, K=g, B=16"]
    text = "".join(f"@include(plain/{form})" for form in forms)
    path = tmp_path / "ops.cl"
    path.write_text(jf.preprocess(text, table.names() | {"DIALECT": "opencl"}))
    options = ["-cl-std=CL1.2", "-target", "spir64", "-Xclang", "-cl-ext=-cl_khr_fp64"]
    run("clang", *options, "-fsyntax-only", path)
