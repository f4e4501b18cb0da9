#include "api/compose.h"
#include "core/support.h"

#define WORDS(...) ARRAY(uint64_t, JF_UINT64, __VA_ARGS__)

static const jf_random_key key = {2011, 7};

/* The three vectors that Random123 publishes for Philox4x32-10, two 32-bit words to a number. */
static void test_known_answers(void) {
    const char *const isas[] = {"baseline", "avx2", NULL};
    for (int k = 0; k < COUNT(isas); k++) {
        set_option("isa", isas[k]);
        const jf_var operands[] = {WORDS(0, UINT64_MAX, 0x85a308d3243f6a88),
                                   WORDS(0, UINT64_MAX, 0x0370734413198a2e),
                                   WORDS(0, UINT64_MAX, 0x299f31d0a4093822)};
        CHECK_ELEMENTS(apply_op(OP_PHILOX_LOW, operands), uint64_t, 0xe169c58d6627e8d5,
                       0x41c83b0e408f276d, 0x94fdccebd16cfe09);
        CHECK_ELEMENTS(apply_op(OP_PHILOX_HIGH, operands), uint64_t, 0x9b00dbd8bc57ac4c,
                       0x6d5451fda20bc7c6, 0x24126ea15001e420);
        CHECK_ELEMENTS(apply_op(OP_HIGH_PRODUCT, operands), uint64_t, 0, UINT64_MAX - 1,
                       (unsigned __int128)0x85a308d3243f6a88 * 0x0370734413198a2e >> 64);
    }
}

static double number(jf_var x) {
    double value = -1;
    CHECK(jf_read(jf_astype(x, JF_FLOAT64), &value, sizeof value) == JF_OK);
    return value;
}

static void test_floats(void) {
    const jf_dtype floats[] = {JF_FLOAT16, JF_BFLOAT16, JF_FLOAT32, JF_FLOAT64};
    for (int k = 0; k < COUNT(floats); k++) {
        jf_var uniform = jf_random_uniform(key, floats[k], JF_LIST(3, 1001));
        CHECK(number(jf_min(uniform, JF_ALL_AXES, false)) >= 0);
        double most = number(jf_max(uniform, JF_ALL_AXES, false));
        CHECK(most > 0.99 && most < 1);
        jf_var normal = jf_astype(jf_random_normal(key, floats[k], JF_LIST(10007)), JF_FLOAT64);
        double variance = number(jf_mean(jf_square(normal), JF_ALL_AXES, false));
        CHECK(variance > 0.95 && variance < 1.05);
        CHECK(jf_ndim(evaluated(jf_random_normal(key, floats[k], 0, NULL))) == 0);
        CHECK(jf_extent(evaluated(jf_random_uniform(key, floats[k], JF_LIST(0, 3))), 1) == 3);
    }
}

static void test_integers(void) {
    jf_var small = jf_random_integers(key, jf_int(-128), jf_int(127), JF_INT8, JF_LIST(5003));
    CHECK(number(jf_min(small, JF_ALL_AXES, false)) == -128);
    CHECK(number(jf_max(small, JF_ALL_AXES, false)) == 127);
    CHECK_ELEMENTS(
        jf_random_integers(key, jf_uint(UINT64_MAX), jf_uint(UINT64_MAX), JF_UINT64, JF_LIST(2)),
        uint64_t, UINT64_MAX, UINT64_MAX);
    CHECK_INTEGERS(jf_random_integers((jf_random_key){0}, jf_int(INT64_MIN), jf_int(INT64_MAX),
                                      JF_INT64, 0, NULL),
                   0x6169c58d6627e8d5);
    CHECK_ELEMENTS(jf_random_integers(key, jf_bool(true), jf_int(1), JF_BOOL, JF_LIST(2)), bool, 1,
                   1);
}

static void test_permutations(void) {
    for (int64_t count = 0; count < 70; count++) {
        int64_t order[70], seen[70] = {0};
        CHECK(jf_read(jf_random_permutation(key, count), order, count * sizeof *order) == JF_OK);
        for (int64_t k = 0; k < count; k++)
            CHECK(order[k] >= 0 && order[k] < count && !seen[order[k]]++);
    }
}

static void test_errors(void) {
    jf_var zero = jf_int(0), one = jf_int(1);
    CHECK_REFUSED(jf_random_uniform(key, JF_INT32, 0, NULL), JF_ERROR_TYPE,
                  "random_uniform: gives");
    CHECK_REFUSED(jf_random_normal(key, JF_COMPLEX64, 0, NULL), JF_ERROR_TYPE, "not complex64");
    CHECK_REFUSED(jf_random_normal(key, 99, 0, NULL), JF_ERROR_TYPE, "not a dtype");
    CHECK_REFUSED(jf_random_uniform(key, JF_FLOAT32, 2, NULL), JF_ERROR_VALUE, "NULL");
    CHECK_REFUSED(jf_random_uniform(key, JF_FLOAT32, JF_LIST(INT64_MAX, 2)), JF_ERROR_VALUE,
                  "large");
    CHECK_REFUSED(jf_random_permutation(key, -1), JF_ERROR_VALUE, "random_permutation: the shape");
    CHECK_REFUSED(jf_random_integers(key, one, zero, JF_INT8, 0, NULL), JF_ERROR_VALUE, "above");
    CHECK_REFUSED(jf_random_integers(key, zero, one, JF_FLOAT32, 0, NULL), JF_ERROR_TYPE,
                  "float32");
    CHECK_REFUSED(jf_random_integers(key, jf_int(-1), one, JF_UINT8, 0, NULL), JF_ERROR_VALUE,
                  "the lowest value, -1, is out of range for uint8");
    CHECK_REFUSED(jf_random_integers(key, zero, jf_int(2), JF_BOOL, 0, NULL), JF_ERROR_VALUE,
                  "bool");
    CHECK_REFUSED(jf_random_integers(key, zero, jf_real(2), JF_INT8, 0, NULL), JF_ERROR_TYPE,
                  "weak");
    CHECK_REFUSED(jf_random_integers(key, INTEGERS(0), one, JF_INT8, 0, NULL), JF_ERROR_TYPE,
                  "weak");
    CHECK_REFUSED(jf_random_integers(key, JF_ABSENT, one, JF_INT8, 0, NULL), JF_ERROR_HANDLE,
                  "handle");
}

int main(void) {
    RUN_SCOPED(test_known_answers);
    RUN_SCOPED(test_floats);
    RUN_SCOPED(test_integers);
    RUN_SCOPED(test_permutations);
    RUN_SCOPED(test_errors);
    return finish();
}
