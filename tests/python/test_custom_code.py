"""Kernels with their own loops, and how users' kernels are cached and promoted."""

import numpy as np
import pytest

import jitfuse as jf
from support import DTYPES, assert_same, assert_within, counting, random_values, run_python

pytestmark = pytest.mark.cpu

COPY = "for (index_t i = 0; i < in0_shape0; i++) @out(i) = @in0(i);"
TRANSPOSE = """
    for (index_t i = 0; i < in0_shape0; i++)
        for (index_t j = 0; j < in0_shape1; j++)
            @out(j, i) = @in0(i, j);
"""
POSITIVES = """
    out0_rows = 0;
    for (index_t i = 0; i < in0_shape0; i++)
        if (@in0(i) > 0) {
            @out(out0_rows, 0) = i;
            @out(out0_rows, 1) = @in0(i);
            out0_rows++;
        }
"""


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(tier, dtype):
    host = random_values(np.random.default_rng(0), (5, 7), dtype)
    assert_same(jf.code((7, 5), dtype, [host], cpu_src=TRANSPOSE), host.T)


def test_views_and_pending_values_arrive_dense():
    host = np.arange(48).reshape(6, 8)
    source = "memcpy(out0_p, in0_p, in0_shape0 * in0_stride0 * sizeof(in0_type));"
    for make in (
        lambda xp, x: x.T,
        lambda xp, x: x[::-2, 1:],
        lambda xp, x: x[2:4],
        lambda xp, x: x * 3 + 1,
        lambda xp, x: xp.broadcast_to(x[1], (3, 8)),
        lambda xp, x: xp.ones((2, 3), "int64"),
        lambda xp, x: x[:0],
    ):
        want = make(np, host)
        result = jf.code(want.shape, "int64", [make(jf, jf.asarray(host))], cpu_src=source)
        assert_same(result * 2, want * 2)


def test_a_bool_input_reads_as_zero_or_one():
    flags = jf.asarray(np.uint8([0, 1, 2, 255]).view(bool), copy=False)
    assert_same(jf.code(4, "int32", [flags], cpu_src=COPY), np.int32([0, 1, 1, 1]))


def test_the_names_of_the_source(tier):
    facts = ["IN_SIZE", "OUT_SIZE", "in0_dim", "in1_dim", "out0_dim", "out1_dim"]
    values = [f"@{{{fact}}}" for fact in facts]
    values += [f"in0_{kind}{axis}" for kind in ("shape", "stride") for axis in range(3)]
    values += ["out1_shape1", "out1_stride0", "out_shape0", "sizeof(index_t)", "(index_t)-1"]
    values += ["sizeof(in0_type)", "sizeof(@out1_type)", "@in1()", "out_p == out0_p"]
    source = "".join(f"@out0({k}) = {value};\n" for k, value in enumerate(values))
    inputs = [np.zeros((2, 3, 4), "int16"), 9]
    got, untouched = jf.code([[len(values)], (5, 6)], ["int64", "float32"], inputs, cpu_src=source)
    assert_same(got, np.array([2, 2, 3, 0, 1, 2, 2, 3, 4, 12, 4, 1, 6, 6, 21, 8, -1, 2, 4, 9, 1]))
    assert_same(untouched, np.zeros((5, 6), "float32"))


def test_outputs_start_as_zeros_in_reused_memory():
    for _ in range(3):
        jf.eval(jf.arange(5000) + 1)
        assert_same(jf.code(5000, "int64", cpu_src="@out(0) += 1;"), np.array([1] + [0] * 4999))


def test_several_outputs_are_one_launch_that_waits_until_needed():
    x = jf.asarray([3.0, -1.0, 7.0])
    source = """
        @out0() = @out1() = @in0(0);
        for (index_t i = 1; i < in0_shape0; i++) {
            @out0() = fmin(@out0(), @in0(i));
            @out1() = fmax(@out1(), @in0(i));
        }
    """
    with counting() as growth:
        low, high = jf.code([(), ()], [x.dtype, x.dtype], x, cpu_src=source)
    assert growth["launches"] == 0
    x[0] = 100
    with counting() as growth:
        assert (float(high), float(low)) == (7, -1)
    assert growth["launches"] == 1
    (only,) = jf.code([3], [x.dtype], [x], cpu_src=COPY)
    assert_same(only, np.array([100.0, -1, 7]))


def test_aliases(tier):
    a, b = random_values(np.random.default_rng(1), (2, 6, 6), "int32")
    source = """
        @alias(left, in0) @alias(right, in1) @alias(product, out)
        for (index_t i = 0; i < left_shape0; i++)
            for (index_t j = 0; j < right_shape1; j++) {
                product_type total = 0;
                for (index_t k = 0; k < left_shape@{left_dim-1}; k++)
                    total += @left(i, k) * right_p[k * right_stride0 + j];
                @product(i, j) = total;
            }
    """
    assert_same(jf.code((4, 5), "int32", [a[:4], b[:, :5]], cpu_src=source), a[:4] @ b[:, :5])
    with pytest.raises(jf.TemplateError, match="@m takes 2 indexes, not 1"):
        jf.code(1, "int32", [a], cpu_src="@alias(m, in0) @out(0) = @m(0);")


def test_a_header_with_aliases_and_helper_functions(tier):
    header = """
        #include <math.h>
        #include <stdint.h>
        @alias(table, in0)
        static void add_row(@ARGS_DEF, index_t row) {
            @PRECALC
            for (index_t j = 0; j < table_shape1; j++)
                @out(row) += @table(row, j);
        }
    """
    source = "for (index_t i = 0; i < table_shape0; i++) add_row(@ARGS, i);"
    host = np.arange(12).reshape(3, 4)
    assert_same(jf.code(3, "int64", [host], source, header), host.sum(axis=1))


def test_the_standard_names(tier):
    source = """
        uint8_t bytes[4];
        memset(bytes, 1, sizeof bytes);
        uint32_t word;
        memcpy(&word, bytes, sizeof word);
        bool found = isnan(NAN) && isinf(INFINITY) && memcmp(bytes, &word, 4) == 0;
        double x = @in0();
        @out(0) = word;
        @out(1) = found == true && INT32_MAX == 2147483647 && strlen("abc") == 3;
        @out(2) = exp(x) + sqrtf(x * 8) + floor(M_PI) + atan2(x, 1) + erf(x - 0.5);
    """
    want = np.array([0x01010101, 1, np.exp(0.5) + 5 + np.arctan(0.5)])
    assert_within(jf.code(3, "float64", [0.5], cpu_src=source), want, 1e-14)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *((op, "int32") for op in ("add", "floor_divide", "remainder", "bitwise_left_shift")),
        *((op, "float32") for op in ("multiply", "maximum", "less", "negative", "abs")),
    ],
)
def test_expand_op_is_the_built_in_op(op, dtype):
    function = getattr(jf, op)
    operands = [np.array(values, dtype) for values in ([-7, 7, 3, 0], [2, 0, -2, 40])]
    operands = operands[: 1 if op in ("negative", "abs") else 2]
    want = np.asarray(function(*operands))
    arguments = "".join(f", @in{k}(i), @in{k}_type" for k in range(len(operands)))
    source = f"for (int i = 0; i < 4; i++) @out(i) = @expand_op({op}, @out_type{arguments});"
    assert_same(jf.code(4, want.dtype, operands, cpu_src=source), want)


def test_new_data_and_sizes_compile_nothing(tier):
    source = "for (index_t i = 0; i < out_shape0; i++) @out(i) = i * scale + offset / 2;"

    def run(size, scale, offset):
        result = jf.code(size, "float64", cpu_src=source, data={"scale": scale, "offset": offset})
        assert_same(result, np.arange(size) * float(scale) + int(offset) // 2)

    run(4, 0.5, 3)
    with counting() as growth:
        run(9, 0.1, 2**40 + 1)
        run(1, np.float32(1.5), np.int8(7))
        run(0, -2.0, True)
    assert growth["compiles"] == 0


def test_crlf_and_a_byte_order_mark_give_the_same_kernel(tier):
    header = "#define TWICE(x) \\\n\t(2 * (x)) // größer\n"
    source = "@for(k,0,2,\n@out(@k) = TWICE(@k + 20);\n)\n"
    assert_same(jf.code(2, "int8", [], source, header), np.int8([40, 42]))
    with counting() as growth:
        saved = ["\ufeff" + text.replace("\n", "\r\n") for text in (source, header)]
        assert_same(jf.code(2, "int8", [], *saved), np.int8([40, 42]))
    assert growth["compiles"] == 0


def test_a_changed_include_gives_a_new_kernel(tmp_path):
    for value in (1, 2):
        (tmp_path / "store.jf").write_text(f"@out(0) = {value};")
        result = jf.code(1, "int64", cpu_src="@include(store.jf)", include_path=tmp_path)
        assert_same(result, np.array([value]))


@pytest.mark.parametrize("values", [[3, -1, 4, -1, 5], [-1, -2], [1, 2], []], ids=str)
def test_bounded(tier, values):
    host = np.array(values, "int64")
    result = jf.code((len(host), 2), "int64", [host], cpu_src=POSITIVES, bounded=True)
    assert result.shape == (sum(host > 0), 2)
    assert_same(result + 1, np.stack([np.flatnonzero(host > 0), host[host > 0]], axis=1) + 1)


def test_each_bounded_output_has_its_own_rows():
    source = "out0_rows = 1; out1_rows = 3;"
    results = jf.code([4, (5, 2), 6], ["int8"] * 3, cpu_src=source, bounded=True)
    assert [result.shape for result in results] == [(1,), (3, 2), (6,)]


@pytest.mark.parametrize("rows", [-1, 5, 2**62])
def test_rows_beyond_the_bound(rows):
    with pytest.raises(ValueError, match=str(rows)):
        jf.code(4, "int8", cpu_src="out0_rows = rows;", data={"rows": rows}, bounded=True)


@pytest.mark.parametrize(
    ("sources", "place"),
    [
        ({"cpu_src": "@out(0) = 1;\n\n@out(0) = misspelt;"}, "cpu_src:3"),
        ({"cpu_src": "@for(k,0,9,\n@out(0) = @k;\n)/* a\nb */\nmisspelt++;"}, "cpu_src:5"),
        ({"cpu_src": "@alias(m,in0)\r\n@m(misspelt);", "cpu_header": "\n\n\n"}, "cpu_src:2"),
        ({"cpu_src": ";", "cpu_header": "\nint f(void) { return misspelt; }"}, "cpu_header:2"),
    ],
)
def test_a_compiler_error_names_the_line_and_the_runtime_carries_on(tier, sources, place):
    x = jf.arange(3) * 2
    for _ in range(2):
        with pytest.raises(RuntimeError, match=rf"{place}\b.*misspelt"):
            jf.code(3, "int64", [x], **sources)
    assert_same(jf.code(3, "int64", [x], cpu_src=COPY), np.array([0, 2, 4]))


@pytest.mark.parametrize(
    ("source", "message"),
    [("\n@in0(0) = 1;", "cpu_src:2"), ("@out(0) = missing_function(1);", "missing_function")],
)
def test_what_would_go_wrong_later_is_refused_at_the_call(tier, source, message):
    with pytest.raises(RuntimeError, match=message):
        jf.code(1, "int64", [[1]], cpu_src=source)


def test_refusals():
    with pytest.raises(jf.TemplateError, match=r"cpu_src:2:11: .*'oops'"):
        jf.code(1, "int8", cpu_src="\n@out(0) = @oops;")
    with pytest.raises(jf.TemplateError, match="nest more than 128 deep"):
        jf.code(1, "int8", cpu_src="@(" * 200 + ")" * 200)
    with pytest.raises(ValueError, match="2 shapes and 1 dtypes"):
        jf.code([(1,), (2,)], ["int8"], cpu_src=";")
    with pytest.raises(ValueError, match="needs a list of dtypes"):
        jf.code([(1,), (2,)], "int8", cpu_src=";")
    with pytest.raises(ValueError, match="256"):
        jf.code(1, "int8", cpu_src=";", data={f"key{k}": k for k in range(257)})
    with pytest.raises(ValueError, match="32"):
        jf.code(1, "int8", [1] * 33, cpu_src=";")
    with pytest.raises(ValueError, match="32"):
        jf.code([1] * 33, ["int8"] * 33, cpu_src=";")
    with pytest.raises(ValueError, match="output"):
        jf.code([], [], cpu_src=";")
    with pytest.raises(ValueError, match="-1"):
        jf.code(-1, "int8", cpu_src=";")
    with pytest.raises(ValueError, match="bounded"):
        jf.code((), "int8", cpu_src=";", bounded=True)
    with pytest.raises(ValueError, match="a b"):
        jf.code(1, "int8", cpu_src=";", data={"a b": 1})
    with pytest.raises(TypeError, match=r"data\['table'\] must be a number"):
        jf.code(1, "int8", cpu_src=";", data={"table": np.zeros(3)})


def test_the_most_inputs_and_outputs():
    source = "@for(k,0,32,out@k@@_p[0] = in@{31-k}_p[0];)"
    results = jf.code([()] * 32, ["int64"] * 32, list(range(32)), cpu_src=source)
    assert [int(result) for result in results] == list(range(31, -1, -1))


def test_gradient_sources_are_counted():
    assert_same(jf.code(1, "int64", [[7]], COPY, cpu_grad_src="@out(0) = 1;"), np.array([7]))
    with pytest.raises(ValueError, match="each of 1 inputs, not 2"):
        jf.code(1, "int64", [[7]], COPY, cpu_grad_src=[";", ";"])


# ---- The cache and promotion ----

KERNELS = {
    "code": """
        source = "for (index_t i = 0; i < in0_shape0; i++) @out() += @in0(i) / (1 + @in0(i));"
        def answer(x): return float(jf.code((), "float64", [x], cpu_src=source))
    """,
    "elementwise": """
        squash = jf.elementwise("squash", ["x"], "@x / (1 + @x)")
        def answer(x): return float(jf.sum(squash(x)))
    """,
}
INPUT = "import numpy as np; x = jf.asarray(np.arange(1e6))"
ANSWER = float(np.sum(np.arange(1e6) / (1 + np.arange(1e6))))


@pytest.mark.parametrize("kind", KERNELS)
def test_a_hot_kernel_is_promoted_and_a_later_process_compiles_nothing(kind, cache):
    until_promoted = """
        answers = set()
        for _ in range(10_000):
            promoted = jf.stats()["native_compiles"]
            answers.add(answer(x))
            jf.wait_compiles()
            if promoted:
                break
        report([list(answers), jf.stats()])
    """
    (answer,), stats = run_python(INPUT, KERNELS[kind], until_promoted, JITFUSE_CACHE=cache)
    assert answer == pytest.approx(ANSWER, rel=1e-10)
    assert stats["native_compiles"] == stats["compiles"] == 1

    once = "report([answer(x), jf.stats()])"
    for tier in ("tcc", "native"):
        again, stats = run_python(
            INPUT, KERNELS[kind], once, JITFUSE_CACHE=cache, JITFUSE_TIER=tier
        )
        assert (again, stats["compiles"], stats["disk_hits"]) == (answer, 0, 1)


@pytest.mark.parametrize("kind", KERNELS)
def test_no_toolchain_is_needed(kind):
    answer = run_python(INPUT, KERNELS[kind], "report(answer(x))", PATH="")
    assert answer == pytest.approx(ANSWER, rel=1e-10)


def test_c_plus_plus_habits_do_not_silently_work_in_int(tier):
    x = jf.asarray(np.float32([-1.5]))
    assert_same(jf.code(1, "float32", [x], cpu_src="@out(0) = abs(@in0(0));"), np.float32([1.5]))
    with pytest.raises(RuntimeError, match=r"(?s)cpu_src:2.*auto"):
        jf.code(1, "float32", [x], cpu_src="\nauto a = @in0(0); @out(0) = a;")


def test_a_cast_through_int_gives_a_positive_zero(tier):
    x = jf.asarray(np.float32([-0.5]))
    assert_same(jf.code(1, "float32", [x], cpu_src="@out(0) = (int)@in0(0);"), np.float32([0]))
