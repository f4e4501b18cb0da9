/* Arrays made of pieces: joins, rolls, pads, planes and complex parts. */
#include "support.h"

static void test_concat(void) {
    jf_var a = INTEGERS(1, 2), b = ARRAY(int8_t, JF_INT8, 3), pending = jf_negative(a);
    CHECK_INTEGERS(jf_concat(2, (jf_var[]){a, evaluated(jf_astype(b, JF_INT64))}, 0), 1, 2, 3);
    CHECK_INTEGERS(jf_concat(3, (jf_var[]){pending, b, a}, -1), -1, -2, 3, 1, 2);
    CHECK_INTEGERS(jf_concat(2, (jf_var[]){pending, a}, 0), -1, -2, 1, 2);
    CHECK_REFUSED(jf_concat(1, NULL, 0), JF_ERROR_VALUE, "at least one");
    CHECK_REFUSED(jf_concat(2, (jf_var[]){a, jf_int(1)}, 0), JF_ERROR_VALUE, "cannot join");
}

static void test_roll_and_pad(void) {
    jf_var x = jf_reshape(evaluated(count_up(6, JF_INT64)), JF_LIST(2, 3)), row = INTEGERS(1, 2, 3);
    CHECK_INTEGERS(jf_roll(x, JF_LIST(0, 1), (int64_t[]){INT64_MAX, INT64_MIN}), 5, 3, 4, 2, 0, 1);
    CHECK_REFUSED(jf_roll(x, JF_LIST(0), NULL), JF_ERROR_VALUE, "not a list");
    const int64_t one[] = {1}, four[] = {4};
    CHECK_INTEGERS(jf_pad(row, one, one, JF_PAD_CONSTANT, JF_ABSENT), 0, 1, 2, 3, 0);
    CHECK_INTEGERS(jf_pad(row, one, four, JF_PAD_REFLECT, JF_ABSENT), 2, 1, 2, 3, 2, 1, 2, 3);
    CHECK_INTEGERS(jf_pad(row, four, one, JF_PAD_WRAP, JF_ABSENT), 3, 1, 2, 3, 1, 2, 3, 1);
    CHECK_REFUSED(jf_pad(row, one, one, JF_PAD_CONSTANT, row), JF_ERROR_VALUE, "not a scalar");
    CHECK_REFUSED(jf_pad(row, one, one, 99, JF_ABSENT), JF_ERROR_VALUE, "jf_pad_mode");
}

static void test_planes(void) {
    jf_var x = jf_zeros(JF_INT64, JF_LIST(2001, 3)),
           column = jf_expand_dims(count_up(2001, JF_INT64), 1);
    for (int round = 0; round < 2; round++) {
        for (int k = 1; k < 3; k++) {
            jf_var plane = jf_slice(x, 1, k, k + 1, 1);
            CHECK(jf_assign(plane, jf_add(plane, jf_multiply(column, jf_int(k)))) == JF_OK);
        }
        evaluated(x);
    }
    CHECK_INTEGERS(jf_sum(x, JF_LIST(0), false), 0, 2000L * 2001, 2 * 2000L * 2001);
}

static void test_complex_parts(void) {
    jf_var z = jf_make_complex(ARRAY(float, JF_FLOAT32, 1, 2, 3), jf_int(4));
    CHECK(jf_assign(jf_slice(jf_imag_part(z), 0, 1, 2, 1), jf_int(7)) == JF_OK);
    CHECK(jf_assign(jf_slice(z, 0, 2, 3, 1), jf_complex(8, 9)) == JF_OK);
    CHECK_ELEMENTS(z, float, 1, 4, 2, 7, 8, 9);
    CHECK_ELEMENTS(jf_slice(z, 0, JF_NONE, JF_NONE, -2), float, 8, 9, 1, 4);
    CHECK_ELEMENTS(jf_sum(z, JF_ALL_AXES, false), float, 11, 20);
    CHECK_ELEMENTS(jf_prod(z, JF_ALL_AXES, false), float, -343, -114);
    CHECK_REFUSED(jf_astype(z, JF_FLOAT64), JF_ERROR_TYPE, "imaginary part");
    CHECK_REFUSED(jf_max(z, JF_ALL_AXES, false), JF_ERROR_TYPE, "complex64");
}

int main(void) {
    RUN_SCOPED(test_concat);
    RUN_SCOPED(test_roll_and_pad);
    RUN_SCOPED(test_planes);
    RUN_SCOPED(test_complex_parts);
    return finish();
}
