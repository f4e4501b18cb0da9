/* @expand_op gives the built-in's result, for every public op and dtype, on both tiers. */
#include "op_lists.h"
#include "tiers.h"

#include <math.h>

enum {
    SAMPLES = 16,
    PAIRS = SAMPLES * SAMPLES,
};

typedef struct built_in {
    const char *name;
    int arity;
    jf_var (*apply)(const jf_var *inputs);
} built_in;

#define ARGUMENTS_1 in[0]
#define ARGUMENTS_2 in[0], in[1]
#define ARGUMENTS_3 in[0], in[1], in[2]
#define X(NAME, name, arity)                                                                       \
    static jf_var apply_##name(const jf_var *in) {                                                 \
        return jf_##name(ARGUMENTS_##arity);                                                       \
    }
EACH_PUBLIC_OP(X)
#undef X

#define X(NAME, name, arity) {#name, arity, apply_##name},
static const built_in built_ins[] = {EACH_PUBLIC_OP(X)};
#undef X

/* Every pair of samples meets in the first two operands. */
static void make_operands(jf_dtype dtype, jf_var *operands) {
    static const double reals[SAMPLES] = {0,   -0.0, 1,     -1,   0.5, -2.5,     3.5,       7,
                                          0.1, 1e30, 1e-40, -100, 2,   INFINITY, -INFINITY, NAN};
    static const int64_t integers[SAMPLES] = {
        0, 1, -1, 2, 7, -7, 8, 31, 63, 64, 127, -128, -32768, INT32_MIN, INT64_MIN, INT64_MAX};
    for (int k = 0; k < 3; k++) {
        double real[PAIRS];
        int64_t integer[PAIRS];
        for (int pair = 0; pair < PAIRS; pair++) {
            int sample = (k == 1 ? pair / SAMPLES : pair + k) % SAMPLES;
            real[pair] = reals[sample];
            integer[pair] = integers[sample];
        }
        jf_var wide = dtype >= JF_FLOAT32 ? jf_asarray(real, JF_FLOAT64, JF_LIST(PAIRS))
                                          : jf_asarray(integer, JF_INT64, JF_LIST(PAIRS));
        operands[k] = evaluated(jf_astype(wide, dtype));
    }
}

/* Any NaN matches any other, since compilers may swap the operands that it comes from. */
static bool agree(jf_var got, jf_var want, jf_dtype dtype) {
    union {
        float f32[PAIRS];
        double f64[PAIRS];
        char bytes[8 * PAIRS];
    } a, b;
    size_t size = jf_dtype_size(dtype);
    if (jf_read(got, &a, size * PAIRS) != JF_OK || jf_read(want, &b, size * PAIRS) != JF_OK)
        return false;
    for (size_t k = 0; k < PAIRS; k++) {
        bool both_nan = (dtype == JF_FLOAT32 && isnan(a.f32[k]) && isnan(b.f32[k])) ||
                        (dtype == JF_FLOAT64 && isnan(a.f64[k]) && isnan(b.f64[k]));
        if (!both_nan && memcmp(a.bytes + k * size, b.bytes + k * size, size) != 0)
            return false;
    }
    return true;
}

typedef struct batch {
    char source[8192];
    int count;
    const char *names[JF_MAX_CODE_ARRAYS];
    jf_var wanted[JF_MAX_CODE_ARRAYS];
    jf_code_output outputs[JF_MAX_CODE_ARRAYS];
} batch;

static void run_batch(batch *ops, const jf_var *operands, jf_dtype dtype) {
    jf_code_op op = {.size = sizeof op,
                     .cpu_src = ops->source,
                     .input_count = 3,
                     .inputs = operands,
                     .output_count = ops->count,
                     .outputs = ops->outputs};
    jf_var results[JF_MAX_CODE_ARRAYS];
    CHECK_TEXT(jf_code(&op, results) == JF_OK ? "" : jf_last_error(), "");
    CHECK(jf_eval(ops->count, results) == JF_OK);
    for (int k = 0; k < ops->count; k++) {
        bool same = agree(results[k], ops->wanted[k], ops->outputs[k].dtype);
        if (!same)
            fprintf(stderr, "%s differs for %s\n", ops->names[k], jf_dtype_name(dtype));
        CHECK(same);
    }
    *ops = (batch){0};
}

static void add_to_batch(batch *ops, const built_in *op, jf_var wanted) {
    static const int64_t shape[] = {PAIRS};
    int k = ops->count++;
    ops->names[k] = op->name;
    ops->wanted[k] = wanted;
    ops->outputs[k] = (jf_code_output){.ndim = 1, .shape = shape};
    CHECK(jf_dtype_of(wanted, &ops->outputs[k].dtype) == JF_OK);
    size_t length = strlen(ops->source);
    snprintf(ops->source + length, sizeof ops->source - length,
             "for (int i = 0; i < %d; i++) @out%d(i) = @expand_op(%s, @out%d_type%s%s%s);\n", PAIRS,
             k, op->name, k, ", @in0(i), @in0_type", op->arity > 1 ? ", @in1(i), @in1_type" : "",
             op->arity > 2 ? ", @in2(i), @in2_type" : "");
}

/* The built-ins run on libtcc's tier throughout, since compiling each natively takes long. */
static void compare_on(const char *tier) {
    int compared = 0;
    for (jf_dtype dtype = JF_BOOL; dtype <= JF_FLOAT64; dtype++) {
        jf_var operands[3], wanted[COUNT(built_ins)];
        set_option("tier", "tcc");
        make_operands(dtype, operands);
        for (int k = 0; k < COUNT(built_ins); k++) {
            wanted[k] = built_ins[k].apply(operands);
            CHECK(jf_check(wanted[k]) == JF_ERROR_TYPE || jf_eval(1, &wanted[k]) == JF_OK);
        }
        set_option("tier", tier);
        batch ops = {0};
        for (int k = 0; k < COUNT(built_ins); k++) {
            if (jf_check(wanted[k]) == JF_OK) {
                add_to_batch(&ops, &built_ins[k], wanted[k]);
                compared++;
            }
            if (ops.count == JF_MAX_CODE_ARRAYS || (ops.count && k + 1 == COUNT(built_ins)))
                run_batch(&ops, operands, dtype);
        }
    }
    CHECK(compared > 10 * COUNT(built_ins));
}

static void libtcc_agrees(void) {
    compare_on("tcc");
}

static void the_native_compiler_agrees(void) {
    compare_on("native");
}

static void calls_of_primitives_nest_and_fuse(void) {
    jf_var x = FLOATS(0.5F, -1.25F, 3);
    float want[3];
    CHECK(jf_read(jf_add(jf_exp(x), jf_atan2(jf_exp(x), jf_sin(x))), want, sizeof want) == JF_OK);
    jf_var mine = apply("@expand_op(atan2,@T,@expand_op(exp,@T,@x,@T),@T,"
                        "                    @expand_op(sin,@T,@x,@T),@T)",
                        1, &x);
    CHECK(has_bytes(jf_add(jf_exp(x), mine), want, sizeof want));
}

int main(void) {
    RUN_SCOPED(libtcc_agrees);
    RUN_SCOPED(the_native_compiler_agrees);
    RUN_ON_BOTH_TIERS(calls_of_primitives_nest_and_fuse);
    return finish();
}
