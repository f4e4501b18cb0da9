/* The functions that are made of others: their values, their errors and their odd sizes. */
#include <math.h>

#include "core/support.h"

#define REALS(...) ARRAY(double, JF_FLOAT64, __VA_ARGS__)
#define CHECK_REALS(x, ...) CHECK_ELEMENTS(x, double, __VA_ARGS__)
#define CHECK_FAILS(call, status, words)                                                           \
    (CHECK((call) == (status)), CHECK_CONTAINS(jf_last_error(), words))

static jf_var two_by_three(void) {
    return jf_reshape(count_up(6, JF_INT64), JF_LIST(2, 3));
}

static void promotion_and_broadcasting(void) {
    const jf_var operands[] = {jf_zeros(JF_INT8, 0, NULL), jf_int(1), jf_real(1), JF_ABSENT};
    jf_dtype dtype = JF_BOOL;
    CHECK(jf_result_type(2, operands, &dtype) == JF_OK && dtype == JF_INT8);
    CHECK(jf_result_type(3, operands, &dtype) == JF_OK && dtype == JF_FLOAT64);
    CHECK(jf_result_type(4, operands, &dtype) == JF_ERROR_HANDLE);
    CHECK_FAILS(jf_result_type(0, operands, &dtype), JF_ERROR_VALUE, "at least one");
    CHECK_FAILS(jf_result_type(1, operands, NULL), JF_ERROR_VALUE, "NULL");
    CHECK(jf_can_cast(JF_UINT8, JF_INT16) && !jf_can_cast(JF_FLOAT16, JF_BFLOAT16));
    CHECK(!jf_can_cast((jf_dtype)99, JF_BOOL));

    int ndim = 0;
    int64_t shape[JF_MAX_DIMS];
    CHECK(jf_broadcast_shapes(JF_LIST(3), &ndim, shape) == JF_OK);
    CHECK(jf_broadcast_shapes(JF_LIST(0, 1), &ndim, shape) == JF_OK);
    CHECK_FAILS(jf_broadcast_shapes(JF_LIST(5, 2, 3), &ndim, shape), JF_ERROR_VALUE, "(0, 3)");
    CHECK(ndim == 2 && shape[0] == 0 && shape[1] == 3);
    CHECK_FAILS(jf_broadcast_shapes(1, NULL, &ndim, shape), JF_ERROR_VALUE, "NULL");
    CHECK_FAILS(jf_broadcast_shapes(0, NULL, NULL, shape), JF_ERROR_VALUE, "NULL");
}

static void views(void) {
    jf_var x = two_by_three();
    CHECK_INTEGERS(jf_moveaxis(x, JF_LIST(-1), (int64_t[]){0}), 0, 3, 1, 4, 2, 5);
    CHECK_INTEGERS(jf_flip(x, JF_ALL_AXES), 5, 4, 3, 2, 1, 0);
    CHECK_INTEGERS(jf_diagonal(jf_flip(x, JF_LIST(0)), -1, -1, 0), 4, 2);
    CHECK(jf_size(jf_diagonal(x, INT64_MIN, 0, 1)) == 0);
    CHECK(jf_size(jf_diagonal(x, INT64_MAX, 0, 1)) == 0);
    CHECK(jf_is_contiguous(jf_slice(x, 0, 1, 2, 1)) && !jf_is_contiguous(jf_slice(x, 1, 0, 1, 1)));
    CHECK(!jf_is_contiguous(JF_ABSENT));
    CHECK_REFUSED(jf_moveaxis(x, JF_ALL_AXES, NULL), JF_ERROR_VALUE, "moveaxis");
    CHECK_REFUSED(jf_moveaxis(x, JF_LIST(0), NULL), JF_ERROR_VALUE, "moveaxis");
    CHECK_REFUSED(jf_flip(x, JF_LIST(INT64_MIN)), JF_ERROR_AXIS, "flip");
    CHECK_REFUSED(jf_diagonal(x, 0, 1, -1), JF_ERROR_VALUE, "twice");
}

static void ranges_and_matrices(void) {
    CHECK_REALS(jf_linspace(jf_int(1), jf_real(2), 3, true, JF_FLOAT64), 1, 1.5, 2);
    CHECK_REALS(jf_linspace(jf_int(0), jf_complex(2, -4), 2, false, JF_COMPLEX128), 0, 0, 1, -2);
    CHECK_INTEGERS(jf_linspace(jf_int(-1), jf_int(0), 3, true, JF_INT64), -1, -1, 0);
    CHECK(jf_size(evaluated(jf_linspace(jf_int(0), jf_int(1), 0, true, JF_FLOAT32))) == 0);
    CHECK_REFUSED(jf_linspace(jf_int(0), jf_int(1), INT64_MIN, true, JF_FLOAT32), JF_ERROR_VALUE,
                  "negative");
    CHECK_REFUSED(jf_linspace(jf_int(0), jf_int(1), 2, true, (jf_dtype)-1), JF_ERROR_TYPE,
                  "linspace");

    jf_var x = two_by_three();
    CHECK_INTEGERS(jf_eye(2, 3, 1, JF_INT64), 0, 1, 0, 0, 0, 1);
    CHECK_INTEGERS(jf_tril(x, 0), 0, 0, 0, 3, 4, 0);
    CHECK_INTEGERS(jf_triu(x, INT64_MIN), 0, 1, 2, 3, 4, 5);
    CHECK_INTEGERS(jf_diag(INTEGERS(7), -1), 0, 0, 7, 0);
    CHECK_INTEGERS(jf_diag(x, 1), 1, 5);
    CHECK_REFUSED(jf_eye(INT64_MAX, INT64_MAX, 0, JF_BOOL), JF_ERROR_VALUE, "eye: the shape");
    CHECK_REFUSED(jf_eye(1, 1, 0, (jf_dtype)99), JF_ERROR_TYPE, "eye");
    CHECK_REFUSED(jf_diag(INTEGERS(7), INT64_MIN), JF_ERROR_VALUE, "too large");
}

static void grids(void) {
    jf_var vectors[] = {INTEGERS(1, 2), INTEGERS(3, 4, 5)}, made[2];
    CHECK(jf_meshgrid(2, vectors, true, made) == JF_OK);
    CHECK_INTEGERS(made[0], 1, 2, 1, 2, 1, 2);
    CHECK_INTEGERS(made[1], 3, 3, 4, 4, 5, 5);
    CHECK(jf_meshgrid(0, NULL, true, NULL) == JF_OK);
    CHECK_FAILS(jf_meshgrid(2, vectors, true, NULL), JF_ERROR_VALUE, "NULL");
    CHECK_FAILS(jf_meshgrid(2, NULL, true, made), JF_ERROR_VALUE, "meshgrid");
    CHECK_REFUSED(made[1], JF_ERROR_VALUE, "meshgrid");
    CHECK(jf_meshgrid(1, &JF_ABSENT, true, made) == JF_ERROR_HANDLE);
    CHECK(jf_meshgrid(2, vectors, false, vectors) == JF_OK);
    CHECK_INTEGERS(vectors[1], 3, 4, 5, 3, 4, 5);
}

static void bounds(void) {
    jf_var bytes = ARRAY(uint8_t, JF_UINT8, 0, 9, 255);
    CHECK_ELEMENTS(jf_clip(bytes, jf_int(-5), jf_int(10)), uint8_t, 0, 9, 10);
    CHECK_ELEMENTS(jf_clip(bytes, INTEGERS(-1, 256, 3), JF_ABSENT), uint8_t, 0, 255, 255);
    CHECK_REALS(jf_clip(bytes, jf_real(0.5), INTEGERS(300)), 0.5, 9, 255);
    CHECK_REALS(jf_clip(jf_int(3), JF_ABSENT, REALS(2.5)), 2.5);
    CHECK_ELEMENTS(
        jf_isclose(REALS(1, 1.2, NAN, INFINITY), REALS(1.05, 1, NAN, INFINITY), 0.1, 0, false),
        bool, 1, 0, 0, 1);
    CHECK_ELEMENTS(jf_isclose(bytes, jf_int(256), 0, 1, true), bool, 0, 0, 1);
    CHECK_REFUSED(jf_clip(bytes, INTEGERS(1, 2), JF_ABSENT), JF_ERROR_VALUE, "clip: cannot");
    CHECK(jf_check(jf_clip(JF_ABSENT, bytes, bytes)) == JF_ERROR_HANDLE);
}

static void repetition(void) {
    jf_var x = two_by_three(), rows[] = {INTEGERS(1, 2), INTEGERS(3, 4), jf_int(5)};
    CHECK_INTEGERS(jf_stack(2, rows, -1), 1, 3, 2, 4);
    CHECK_INTEGERS(jf_stack(1, rows + 2, 0), 5);
    CHECK_INTEGERS(jf_tile(rows[0], JF_LIST(2, 2)), 1, 2, 1, 2, 1, 2, 1, 2);
    CHECK_INTEGERS(jf_tile(jf_int(5), 0, NULL), 5);
    CHECK_INTEGERS(jf_repeat(rows[0], jf_int(2), 0), 1, 1, 2, 2);
    CHECK_INTEGERS(jf_repeat(x, INTEGERS(0, 2), 0), 3, 4, 5, 3, 4, 5);
    CHECK_REFUSED(jf_stack(3, rows, 0), JF_ERROR_VALUE, "differ");
    CHECK_REFUSED(jf_stack(1, NULL, 0), JF_ERROR_VALUE, "stack");
    CHECK_REFUSED(jf_tile(x, 1, NULL), JF_ERROR_VALUE, "tile");
    CHECK_REFUSED(jf_tile(x, JF_LIST(INT64_MAX)), JF_ERROR_VALUE, "too large");
    CHECK_REFUSED(jf_repeat(x, INTEGERS(INT64_MAX, 1), 0), JF_ERROR_VALUE, "too large");
}

/* Each size of element has a loop of its own, which writes ahead until it nears the end. */
static void repeats_by_counts_stay_inside_the_result(void) {
    enum {
        LENGTH = 67,
        MOST = 7
    };
    const jf_dtype sizes[] = {JF_UINT8, JF_FLOAT16, JF_INT32, JF_INT64, JF_COMPLEX128};
    for (int round = 0; round < 40; round++) {
        int64_t counts[LENGTH], want[LENGTH * MOST], length = 2 + random_below(LENGTH - 1),
                                                     total = 0;
        for (int64_t k = 0; k < length; k++) {
            counts[k] = random_below(MOST);
            for (int64_t copy = 0; copy < counts[k]; copy++)
                want[total++] = k;
        }
        jf_var x = count_up(length, sizes[round % COUNT(sizes)]);
        jf_var made = jf_repeat(x, jf_asarray(counts, JF_INT64, 1, &length), 0);
        CHECK(has_bytes(jf_astype(jf_real_part(made), JF_INT64), want, total * sizeof *want));
    }
}

static void statistics_and_differences(void) {
    jf_var x = two_by_three();
    CHECK_INTEGERS(jf_count_nonzero(x, JF_LIST(1), false), 2, 3);
    CHECK_REALS(jf_variance(x, JF_ALL_AXES, false, 1), 3.5);
    CHECK_REALS(jf_std(x, JF_LIST(0), true, 0), 1.5, 1.5, 1.5);
    CHECK_REALS(jf_std(jf_make_complex(INTEGERS(-3, 3), INTEGERS(4, -4)), JF_ALL_AXES, false, 0),
                5);
    CHECK_ELEMENTS(jf_isnan(jf_variance(x, JF_ALL_AXES, false, 6)), bool, 1);
    CHECK_INTEGERS(jf_diff(INTEGERS(1, 4, 9, 17), 0, 2), 2, 3);
    CHECK(jf_extent(jf_diff(x, -1, INT32_MAX), 1) == 0);
    CHECK_REFUSED(jf_std(x, 1, NULL, false, 0), JF_ERROR_VALUE, "std");
    CHECK_REFUSED(jf_diff(x, 0, -1), JF_ERROR_VALUE, "negative");
}

static void errors_pass_through_with_their_own_names(void) {
    jf_var bad = jf_zeros(JF_BOOL, JF_LIST(-1)), x = two_by_three();
    const jf_var results[] = {jf_tril(bad, 0),      jf_clip(x, JF_ABSENT, bad),
                              jf_repeat(x, bad, 0), jf_stack(1, &bad, 0),
                              jf_diff(bad, 0, 1),   jf_flip(bad, JF_ALL_AXES)};
    for (int k = 0; k < COUNT(results); k++)
        CHECK_REFUSED(results[k], JF_ERROR_VALUE, "zeros: ");
}

int main(void) {
    set_option("tier", "tcc");
    RUN_SCOPED(promotion_and_broadcasting);
    RUN_SCOPED(views);
    RUN_SCOPED(ranges_and_matrices);
    RUN_SCOPED(grids);
    RUN_SCOPED(bounds);
    RUN_SCOPED(repetition);
    RUN_SCOPED(repeats_by_counts_stay_inside_the_result);
    RUN_SCOPED(statistics_and_differences);
    RUN_SCOPED(errors_pass_through_with_their_own_names);
    return finish();
}
