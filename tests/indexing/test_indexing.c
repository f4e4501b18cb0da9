/* Reads and writes at integer arrays and masks. */
#include "core/support.h"

#define AT(indexes)                                                                                \
    { .kind = JF_SUBSCRIPT_ARRAY, .array = (indexes) }
#define ALL                                                                                        \
    {                                                                                              \
        JF_SUBSCRIPT_SLICE, JF_NONE, JF_NONE, JF_NONE, {                                           \
            0                                                                                      \
        }                                                                                          \
    }
#define ONE(index)                                                                                 \
    { .kind = JF_SUBSCRIPT_INDEX, .start = (index) }
#define KEY(...) COUNT(((jf_subscript[]){__VA_ARGS__})), ((jf_subscript[]){__VA_ARGS__})
#define FLAGS(...) ARRAY(uint8_t, JF_BOOL, __VA_ARGS__)

static jf_var two_by_three(void) {
    return jf_reshape(INTEGERS(0, 1, 2, 3, 4, 5), JF_LIST(2, 3));
}

static void reads(void) {
    jf_var x = two_by_three(), cube = jf_reshape(count_up(12, JF_INT64), JF_LIST(2, 3, 2));
    CHECK_INTEGERS(jf_index(x, KEY(ALL, AT(ARRAY(int8_t, JF_INT8, -1, 0)))), 2, 0, 5, 3);
    CHECK_INTEGERS(jf_index(x, KEY(AT(FLAGS(0, 7)))), 3, 4, 5);
    CHECK_INTEGERS(jf_index(x, KEY(AT(jf_int(1)), AT(FLAGS(1, 0, 1)))), 3, 5);
    CHECK_INTEGERS(jf_index(x, KEY(AT(jf_bool(true)), ONE(0))), 0, 1, 2);
    CHECK_INTEGERS(jf_index(cube, KEY(ONE(1), ALL, AT(INTEGERS(1, 0)))), 7, 9, 11, 6, 8, 10);
    CHECK_INTEGERS(jf_take(x, jf_int(-1), 1), 2, 5);
    CHECK_INTEGERS(jf_take_along_axis(x, jf_reshape(INTEGERS(2, 0), JF_LIST(2, 1)), -1), 2, 3);
    CHECK(jf_size(jf_index(x, KEY(AT(FLAGS(0, 0))))) == 0);
}

static void writes(void) {
    jf_var x = two_by_three(), before = jf_copy(x);
    CHECK(jf_assign_at(x, KEY(ONE(0), ONE(0)), jf_int(9)) == JF_OK);
    CHECK(jf_assign_at(x, KEY(ALL, AT(INTEGERS(1, 1))), INTEGERS(6, 7)) == JF_OK);
    CHECK(jf_assign_at(x, KEY(AT(jf_equal(x, jf_int(2)))), jf_real(-1.5)) == JF_OK);
    CHECK(jf_assign_at(x, KEY(ONE(1), AT(FLAGS(1, 0, 1))), INTEGERS(10, 11)) == JF_OK);
    CHECK_INTEGERS(x, 9, 7, -1, 10, 7, 11);
    CHECK_INTEGERS(before, 0, 1, 2, 3, 4, 5);
}

static void errors(void) {
    jf_var x = two_by_three(), far = INTEGERS(0, INT64_MIN), late = jf_take(x, far, 1);
    CHECK(jf_check(late) == JF_OK && jf_eval(1, &late) == JF_ERROR_INDEX);
    CHECK_CONTAINS(jf_last_error(), "take: -9223372036854775808 is out of range for axis 1");
    CHECK(jf_assign_at(x, KEY(AT(far)), jf_int(7)) == JF_ERROR_INDEX);
    CHECK(jf_assign_at(x, KEY(AT(INTEGERS(0))), INTEGERS(1, 2)) == JF_ERROR_VALUE);
    CHECK(jf_assign_at(x, KEY(AT(INTEGERS(0))), JF_ABSENT) == JF_ERROR_HANDLE);
    CHECK(jf_assign_at(x, 1, NULL, x) == JF_ERROR_VALUE);
    CHECK(jf_assign_at(jf_int(1), KEY(AT(jf_bool(true))), jf_int(2)) == JF_ERROR_VALUE);
    CHECK_INTEGERS(x, 0, 1, 2, 3, 4, 5);
    CHECK_REFUSED(jf_index(x, KEY({JF_SUBSCRIPT_ARRAY, 1, 0, 0, far})), JF_ERROR_INDEX, "range");
    CHECK_REFUSED(jf_index(x, KEY(AT(JF_ABSENT))), JF_ERROR_HANDLE, "");
    CHECK_REFUSED(jf_index(x, KEY(AT(jf_real(1)))), JF_ERROR_INDEX, "integers or bools");
    CHECK_REFUSED(jf_index(x, KEY(AT(FLAGS(1)))), JF_ERROR_INDEX, "does not fit");
    CHECK_REFUSED(jf_index(x, KEY(AT(far), {.kind = 9})), JF_ERROR_VALUE, "kind");
    CHECK_REFUSED(jf_take(x, jf_uint(UINT64_MAX), 0), JF_ERROR_INDEX, "18446744073709551615");
    CHECK_REFUSED(jf_take(x, far, 2), JF_ERROR_AXIS, "take");
    CHECK_REFUSED(jf_take_along_axis(x, far, 0), JF_ERROR_VALUE, "2 axes");

    jf_var huge = jf_zeros(JF_INT64, JF_LIST(INT64_C(1) << 40));
    jf_var wide = jf_zeros(JF_INT8, JF_LIST(2, INT64_C(1) << 40));
    CHECK_REFUSED(jf_take(wide, huge, 0), JF_ERROR_VALUE, "large");
    CHECK(jf_assign_at(wide, KEY(AT(huge)), jf_int(0)) == JF_ERROR_VALUE);
}

/* Rows of `width` elements, through unaligned indexes and through a mask. */
static void check_rows(int64_t count, int64_t width) {
    size_t row = width * sizeof(int64_t), bytes = count * row;
    int64_t *scattered = allocate(bytes), *compressed = allocate(bytes), kept = 0;
    char *indexes = allocate(count * sizeof(int64_t)), *flags = allocate(count);
    for (int64_t k = 0; k < count; k++) {
        int64_t index = random_below(2 * count) - count;
        memcpy(indexes + 1 + k * sizeof index, &index, sizeof index);
        flags[k] = (char)(k / 3000 % 2 ? 1 : random_below(3) * 64);
        for (int64_t column = 0; column < width; column++)
            scattered[(index + count) % count * width + column] =
                compressed[kept * width + column] = k * width + column;
        kept += flags[k] != 0;
    }
    jf_scope scope = jf_scope_begin();
    jf_var values = jf_reshape(count_up(count * width, JF_INT64), JF_LIST(count, width));
    jf_var x = jf_zeros(JF_INT64, JF_LIST(count, width));
    jf_var picks = jf_borrow(indexes + 1, JF_INT64, JF_LIST(count), NULL, NULL, NULL);
    jf_var mask = jf_asarray(flags, JF_BOOL, JF_LIST(count));
    CHECK(jf_assign_at(x, KEY(AT(picks)), values) == JF_OK);
    CHECK(has_bytes(x, scattered, bytes));
    CHECK(jf_assign_at(x, KEY(AT(mask)), jf_index(values, KEY(AT(mask)))) == JF_OK);
    CHECK(has_bytes(jf_index(x, KEY(AT(mask))), compressed, kept * row));
    jf_scope_end(scope);
    free(scattered);
    free(compressed);
    free(indexes);
    free(flags);
}

static void odd_sizes(void) {
    static const int64_t counts[] = {1, 63, 64, 65, 1023, 1024, 1025, 70001}, widths[] = {1, 2, 9};
    set_option("threads", "3");
    for (int c = 0; c < COUNT(counts); c++)
        for (int w = 0; w < COUNT(widths); w++)
            check_rows(counts[c], widths[w]);
}

int main(void) {
    set_option("tier", "tcc");
    RUN_SCOPED(reads);
    RUN_SCOPED(writes);
    RUN_SCOPED(errors);
    RUN_SCOPED(odd_sizes);
    return finish();
}
