"""Users' own ops on a device."""

import numpy as np
import pytest

import jitfuse as jf
from plain_support import operands
from support import FLOATS, FREED_IS_SPOILT, assert_same, counting, run_python, special_values

EACH = "for (index_t i = grid_thread(); i < out_shape0; i += grid_threads())"

EXACT = [
    "@b ? @a / @b : 0",
    "fabs(@a) + abs(@b)",
    "fmin(@a, fmax(@b, -2))",
    "fmax(fmax(@a, 1), fmin(@b, 3))",
    "pow(@a, 2) * (sizeof(pow(@a, 2)) + 10 * sizeof(pow(@a, 0.5)))",
    "sizeof(sqrt(@a)) + 10 * sizeof(exp(1)) + 100 * sizeof(expf(@a)) + 1000 * sizeof(abs(@a))",
    "sqrt(@a) + floor(@b) + ceil(@a) + trunc(@b) + round(@a) + rint(@b) + nearbyint(@a)",
    "copysign(@a, @b) + fmod(@a, 3) + remainder(@b, 2) + fdim(@a, @b) + fma(@a, @b, 1)",
    "ldexp(@a, 2) + scalbn(@b, -1) + nextafter(@a, @b) + logb(@b)",
    "isnan(@a) + 2 * isinf(@a) + 4 * isfinite(@b) + 8 * signbit(@b)",
    "(int8)(@a > 1) - (uint8_t)255 + (int16)(@b > 0 ? 70000 : 1) + (bool)@a + true",
    "sizeof(long long) + 10 * sizeof(1ULL) + (INT64_MIN < 0) + (LLONG_MAX > INT_MAX) + '?'",
    "@a < FLT_MAX && @b > -INFINITY ? (@T)M_PI : isnan(NAN) + lround(2.5) + lrint(2.5)",
    "(__typeof__(@a))(@b > 0) / 3 + (typeof(1))2.5",
    "@expand_op(floor_divide,@T,@expand_op(abs,@T,@a,@T),@T,@expand_op(sign,@T,@b,@T),@T)",
    "@expand_op(maximum,@T,@a,@T,@b,@T) + @expand_op(signbit,bool,@a,@T)",
]
ROUNDING = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan asin acos atan sinh cosh tanh"
ROUNDING += " asinh acosh atanh erf erfc tgamma lgamma"


def on_both(device, expressions, a, b):
    functions = [jf.elementwise("op", ["a", "b"], text) for text in expressions]
    results = []
    for where in (device, "cpu"):
        x, y = jf.asarray(a, device=where), jf.asarray(b, device=where)
        results.append([function(x, y) for function in functions])
        jf.eval(*results[-1])
    return zip(expressions, *results, strict=True)


@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.full)])
def test_expressions_mean_what_they_do_on_the_cpu(device, dtype):
    for text, got, want in on_both(device, EXACT, *operands(dtype, 100)[:2]):
        assert str(got.device) == device
        assert_same(got, want, text)


@pytest.mark.parametrize("dtype", ["int32", "bool", pytest.param("uint64", marks=pytest.mark.full)])
def test_expressions_of_integers_stay_exact(device, dtype):
    values = special_values(dtype)
    a, b = (side.ravel() for side in np.meshgrid(*[values[values != -(2**31)]] * 2))
    texts = [*EXACT[:1], "abs(@a)", *EXACT[2:4], EXACT[5], "@a * 0.25", "sqrt(fabs(@a))"]
    for text, got, want in on_both(device, texts, a, b):
        assert_same(got, want, text)


@pytest.mark.full
@pytest.mark.parametrize("dtype", FLOATS)
def test_math_follows_its_arguments_type(device, dtype):
    texts = [f"{name}(@a)" for name in ROUNDING.split()]
    texts += ["pow(@a, @b)", "atan2(@a, 2)", "hypot(1, @b)"]
    a, b = np.random.default_rng(0).uniform(-4, 4, (2, 500)).astype(dtype)
    for text, got, want in on_both(device, texts, a, b):
        slack = 20 * np.finfo(dtype).eps
        np.testing.assert_allclose(got, want, slack, slack * ("lgamma" in text), err_msg=text)


def test_an_expression_fuses_and_has_gradients(device):
    growth = jf.elementwise("growth", ["x", "r"], "exp(@r * @x)", ["@r * @out", "@x * @out"])
    values = np.linspace(-1, 1, 100, dtype=np.float32)
    x = jf.asarray(values)
    with counting() as grown:
        jf.eval(y := growth(x + 1, 0.5) * 2)
    assert grown["launches"] == 1
    np.testing.assert_allclose(y, 2 * np.exp((values + 1) / 2), 1e-6)
    slope = jf.grad(lambda x: jf.sum(growth(x, 3.0)))(x)
    np.testing.assert_allclose(slope, 3 * np.exp(3 * values), 1e-6)


def test_reindex_and_its_transpose(device):
    values, table = np.arange(1.0, 13).reshape(3, 4), np.array([2, 7, 0, -1, 2])
    for shape, indexes in [([5, 6], ["i0 - 1", "i1 - 1"]), ([5, 9], ["@e0(i0)", "i1 / 2"])]:
        results = []
        for where in (device, "cpu"):
            x, extra = jf.asarray(values, device=where), jf.asarray(table, device=where)
            y = jf.reindex(x, shape, indexes, -1, extras=extra)
            sums = jf.reindex_reduce(y, "add", [3, 4], indexes, extras=extra)
            peaks = jf.reindex_reduce(y, "maximum", [3, 4], indexes, ["i1 == 2"], extra)
            results.append([y, sums, peaks])
        for got, want in zip(*results, strict=True):
            assert_same(got, want)


def test_code_has_a_thread_for_each_element_and_sizes_compile_nothing(device):
    source = """
        const index_t i = grid_thread();
        if (i >= out_shape0 * out_shape1) return;
        const index_t row = i / out_shape1, column = i % out_shape1;
        if (@in1(column)) @out(row, column) = gain * @in0(column, row) + shift;
        @out1(row, column) = @in0(column, row) * 256;
    """
    compiles = []
    for rows, columns, gain in [(3, 5, 0.5), (40, 70, 2.0), (0, 4, 1.0)]:
        a = np.arange((columns + 1) * rows, dtype=np.float32).reshape(columns + 1, rows) % 7
        keep = np.arange(columns) % 3 > 0
        with counting() as grown:
            got, nonzero = jf.code(
                [(rows, columns)] * 2,
                [jf.float32, jf.bool],
                [jf.asarray(a)[1:], keep],
                gpu_src=source,
                data={"gain": gain, "shift": -rows},
            )
        assert str(got.device) == device
        assert_same(got, np.where(keep, gain * a[1:].T - rows, 0))
        assert_same(nonzero, a[1:].T != 0)
        compiles.append(grown["compiles"])
    assert compiles[1:] == [0, 0]


def test_code_shares_memory_shuffles_and_calls_helpers(device):
    header = """
        #include <math.h>
        #define T float
        INLINE T term(@ARGS_DEF, index_t kernel, index_t new) {
            @PRECALC
            return fabs(@in0(kernel, new));
        }
    """
    source = """
        SHARED_ARRAY(float, sums, BLOCK_THREADS / 32);
        float sum = 0;
        for (index_t k = thread_number(); k < in0_shape1; k += BLOCK_THREADS)
            sum += term(@ARGS, block_number(), k);
        for (int gap = 16; gap; gap /= 2) sum += shuffle_f32(sum, lane_number() ^ gap);
        if (lane_number() == 0) sums[warp_number()] = sum;
        block_barrier();
        if (thread_number() == 0) @out(block_number()) = sums[0] + sums[1];
    """
    a = np.random.default_rng(0).integers(-9, 9, (7, 300)).astype(np.float32)
    got = jf.code([7], jf.float32, [a], gpu_src=source, gpu_header=header, grid=7, block=64)
    assert_same(got, abs(a).sum(axis=1))


def test_bounded_code_counts_its_rows_from_zero(device):
    source = f"""{EACH} if (@in0(i) > least) {{
        @out(atomic_add_i64(&out_rows, 1)) = @in0(i);
        atomic_add_i32(&@out1(0), 2);
        out1_rows = 1;
    }}"""
    a = np.random.default_rng(0).permutation(1000)

    def above(least):
        options = {"data": {"least": least}, "bounded": True, "gpu_src": source}
        return jf.code([a.shape, [1]], [jf.int64, jf.int32], [a], **options)

    kept, twice = above(699)
    assert_same(np.sort(kept), np.arange(700, 1000))
    assert_same(twice, np.int32([600]))
    assert [result.shape for result in above(1000)] == [(0,), (0,)]
    with pytest.raises(ValueError, match="out0_rows is 9, outside 0 to 3"):
        jf.code([3], jf.int32, gpu_src="out_rows = 9;", bounded=True)


def test_code_has_gradients_over_the_same_grid(device):
    options = {
        "cpu_src": "for (index_t i = 0; i < out_shape0; i++) @out(i) = @in0(i) * @in0(i);",
        "gpu_header": "#define TWICE(x) (2 * (x))",
        "gpu_src": f"{EACH} @out(i) = @in0(i) * @in0(i);",
        "gpu_grad_src": f"{EACH} @out(i) = TWICE(@in0(i)) * @dout(i) + grid_threads() * @pout(i);",
    }

    def total(x):
        return jf.sum(jf.code(x.shape, x.dtype, x, grid=3, block=32, **options) * 5)

    a = np.arange(200.0)
    assert_same(jf.grad(total)(jf.asarray(a)), 10 * a + 96 * a * a)
    assert_same(jf.jit(total)(jf.asarray(a)), total(jf.asarray(a, device="cpu")))
    options["cpu_grad_src"] = options.pop("gpu_grad_src")
    with pytest.raises(TypeError, match="no gradient by its input 0 in gpu_grad_src"):
        jf.grad(total)(jf.asarray(a))


def test_code_without_a_source_for_its_device_says_what_to_add(device):
    here, there = jf.ones(3), jf.ones(3, device="cpu")
    with pytest.raises(ValueError, match=f"no gpu_src for arrays on {device}; add one"):
        jf.code([3], jf.float64, here, "@out(0) = 1;")
    with pytest.raises(ValueError, match="no cpu_src for arrays on cpu; add one"):
        jf.code([3], jf.float64, there, gpu_src="@out(0) = 1;")
    with pytest.raises(ValueError, match=f"on {device} and on cpu"):
        jf.code([3], jf.float64, [here, there], "@out(0) = 1;", gpu_src="@out(0) = 1;")
    for geometry in [{"block": 33}, {"block": 512}, {"block": 0}, {"grid": -1}, {"grid": 2**31}]:
        with pytest.raises(ValueError, match=next(iter(geometry))):
            jf.code([3], jf.float64, here, gpu_src="@out(0) = 1;", **geometry)


def test_compile_errors_name_the_users_line(device):
    source = "@for(k,0,3,int x@k = 0;\n)\n@out(0) = exp(missing);\n"
    with pytest.raises(RuntimeError, match=r"(?s)gpu_src[:(]3.*missing.*3 \| @out\(0\) = exp"):
        jf.code([1], jf.float32, gpu_src=source)
    with pytest.raises(RuntimeError, match=r"(?s)gpu_header[:(]2.*2 \| nonsense x;"):
        jf.code([1], jf.float32, gpu_src="return;", gpu_header="\nnonsense x;")
    with pytest.raises(jf.TemplateError, match="gpu_src:1"):
        jf.code([1], jf.float32, gpu_src="@out(0, 0) = 1;")


def test_a_jitted_op_outlives_the_arrays_of_its_trace(device):
    program = """
        op = jf.elementwise("odd", ["a"], "@a * 12345")
        jitted = jf.jit(lambda x: op(x) + 1)
        report([jitted(jf.full(2, k)).tolist() for k in range(2)])
    """
    assert run_python(program, JITFUSE_DEVICE=device, **FREED_IS_SPOILT) == [[1, 1], [12346, 12346]]
