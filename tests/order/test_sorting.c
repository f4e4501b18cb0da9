/* Sorts, scans, searches and sets: odd sizes, memory that is not aligned, and failures. */
#include <math.h>

#include "../core/support.h"
#include "order/keys.h"

static const char *const isas[] = {
#if defined(__x86_64__)
    "baseline", "avx2", "avx512"
#else
    "neon"
#endif
};

static bool holds(jf_var condition) {
    return has_bytes(jf_all(condition, JF_ALL_AXES, false), &(bool){true}, 1);
}

/* Random whole numbers below `limit`, borrowed from an odd address with nothing after them. */
static jf_var drawn(jf_dtype dtype, int64_t count, int64_t limit) {
    size_t bytes = count * jf_dtype_size(dtype);
    int64_t *numbers = allocate(count * sizeof *numbers);
    char *memory = allocate(bytes);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = random_below(limit);
    jf_var x = jf_astype(jf_asarray(numbers, JF_INT64, 1, &count), dtype);
    CHECK(jf_read(x, memory + 1, bytes) == JF_OK);
    free(numbers);
    return jf_borrow(memory + 1, dtype, 1, &count, NULL, free, memory);
}

static jf_var as_reals(jf_var x) {
    return jf_astype(jf_real_part(x), JF_FLOAT64);
}

static jf_var steps_of(jf_var x) {
    return jf_diff(as_reals(x), 0, 1);
}

static void check_functions_agree(jf_dtype dtype, int64_t count) {
    jf_scope scope = jf_scope_begin();
    jf_var x = drawn(dtype, count, 100), zero = jf_int(0);
    jf_var sorted = jf_sort(x, 0, false), order = jf_argsort(x, 0, false);
    CHECK(holds(jf_equal(sorted, jf_take(x, order, 0))));
    CHECK(holds(jf_equal(jf_flip(sorted, JF_ALL_AXES), jf_sort(x, 0, true))));
    CHECK(holds(
        jf_greater(jf_add(jf_multiply(steps_of(sorted), jf_int(count)), steps_of(order)), zero)));

    jf_var indices, inverse, counts, values = jf_unique(x, &indices, &inverse, &counts);
    CHECK(holds(jf_equal(jf_take(values, inverse, 0), x)));
    CHECK(holds(jf_equal(jf_searchsorted(values, x, false), inverse)));
    CHECK(holds(jf_equal(jf_take(order, jf_searchsorted(sorted, values, false), 0), indices)));
    CHECK(holds(
        jf_equal(jf_searchsorted(sorted, values, true), jf_cumulative_sum(counts, 0, false))));
    CHECK(holds(jf_equal(jf_isin(x, jf_slice(values, 0, 0, JF_NONE, 2)),
                         jf_equal(jf_remainder(inverse, jf_int(2)), zero))));

    jf_var places;
    CHECK(jf_nonzero(x, &places) == JF_OK);
    CHECK(holds(jf_take(x, places, 0)) && holds(jf_greater(steps_of(places), zero)));
    CHECK_INTEGERS(jf_count_nonzero(x, JF_ALL_AXES, false), jf_size(places));
    if (!dtype_is_half(dtype))
        CHECK(holds(jf_equal(steps_of(jf_cumulative_sum(x, 0, true)), as_reals(x))));
    CHECK(jf_scope_end(scope) == JF_OK);
}

static void every_dtype_and_odd_sizes(void) {
    static const int64_t counts[] = {0, 1, 3, 17, 129, 257, 1031};
    for (int isa = 0; isa < COUNT(isas); isa++) {
        set_option("isa", isas[isa]);
        for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
            for (int k = 0; k < COUNT(counts); k++)
                check_functions_agree(dtype, counts[k]);
    }
}

static void threads_share_a_row(void) {
    set_option("threads", "4");
    check_functions_agree(JF_INT16, 70001);
    check_functions_agree(JF_COMPLEX128, 70001);
    set_option("threads", NULL);
}

static int compare_keys(const void *a, const void *b) {
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

/* No input is known that exhausts the quicksort's patience, so this starts it with none. */
static void pivots_from_the_range_alone(void) {
    enum {
        LENGTH = 5003
    };
    static int64_t wide[LENGTH], want[LENGTH];
    static int32_t narrow[LENGTH];
    for (int isa = 0; isa < COUNT(isas); isa++) {
        set_option("isa", isas[isa]);
        for (int i = 0; i < LENGTH; i++) {
            narrow[i] = (random_below(2) ? INT32_MIN : INT32_MAX) >> random_below(32);
            want[i] = wide[i] = narrow[i] * ((int64_t)1 << 32);
        }
        const sort_loops *loops = ordering_of(JF_INT64, false).sorts;
        loops[false].sort(narrow, LENGTH, 0);
        loops[true].sort(wide, LENGTH, 0);
        qsort(want, LENGTH, sizeof *want, compare_keys);
        for (int i = 0; i < LENGTH; i++)
            CHECK(wide[i] == want[i] && narrow[i] == want[i] >> 32);
    }
}

static void examples(void) {
    jf_var x = ARRAY(double, JF_FLOAT64, NAN, 0.0, -INFINITY, -NAN, -0.0, 2);
    CHECK_ELEMENTS(jf_sort(x, 0, false), double, -INFINITY, 0.0, -0.0, 2, NAN, -NAN);
    CHECK_ELEMENTS(jf_sort(x, 0, true), double, 2, 0.0, -0.0, -INFINITY, NAN, -NAN);
    CHECK_INTEGERS(jf_argsort(x, -1, true), 5, 1, 4, 2, 0, 3);
    CHECK_ELEMENTS(jf_isin(x, x), bool, 0, 1, 1, 0, 1, 1);
    jf_var counts, coordinates[2];
    CHECK(jf_size(jf_unique(x, NULL, NULL, &counts)) == 5);
    CHECK_INTEGERS(counts, 1, 2, 1, 1, 1);

    jf_var matrix = jf_reshape(INTEGERS(4, 0, 2, 3, 5, 0), JF_LIST(2, 3));
    CHECK_INTEGERS(jf_sort(matrix, 0, false), 3, 0, 0, 4, 5, 2);
    CHECK_INTEGERS(jf_cumulative_prod(matrix, 0, true), 1, 1, 1, 4, 0, 2, 12, 0, 0);
    CHECK(jf_nonzero(matrix, coordinates) == JF_OK);
    CHECK_INTEGERS(coordinates[0], 0, 0, 1, 1);
    CHECK_INTEGERS(coordinates[1], 0, 2, 0, 1);
    CHECK_INTEGERS(jf_unique(jf_int(7), NULL, NULL, NULL), 7);
    CHECK_INTEGERS(jf_searchsorted(INTEGERS(-1, INT64_MAX), jf_uint(UINT64_MAX), false), 2);
}

static void refusals(void) {
    jf_var x = INTEGERS(3, 1, 2), stale = INTEGERS(0), out;
    CHECK(jf_release(stale) == JF_OK);
    CHECK_REFUSED(jf_sort(x, 1, false), JF_ERROR_AXIS, "sort: axis 1");
    CHECK_REFUSED(jf_argsort(jf_int(1), 0, false), JF_ERROR_AXIS, "argsort: axis 0");
    CHECK_REFUSED(jf_cumulative_prod(x, -2, true), JF_ERROR_AXIS, "cumulative_prod: axis -2");
    CHECK_REFUSED(jf_searchsorted(jf_int(1), x, true), JF_ERROR_VALUE, "not a vector");
    CHECK(jf_check(jf_isin(x, stale)) == JF_ERROR_HANDLE);
    CHECK(jf_check(jf_isin(JF_ABSENT, x)) == JF_ERROR_HANDLE);
    CHECK(jf_check(jf_unique(stale, NULL, &out, NULL)) == JF_ERROR_HANDLE);
    CHECK(jf_check(out) == JF_ERROR_HANDLE);
    CHECK(jf_nonzero(stale, &out) == JF_ERROR_HANDLE);
    CHECK(jf_nonzero(x, NULL) == JF_ERROR_VALUE);
    CHECK(jf_nonzero(jf_int(1), &out) == JF_ERROR_VALUE);
}

/* Memory runs out at each allocation in turn, and the same results are then asked for again. */
static void memory_limits(void) {
    jf_var x = drawn(JF_INT16, 1000, 1000), out;
    jf_var results[] = {jf_sort(x, 0, true), jf_argsort(x, 0, true), jf_isin(x, x)};
    jf_status status = JF_ERROR_MEMORY;
    for (int limit = 64; status == JF_ERROR_MEMORY && limit < 1 << 20; limit += 64) {
        char text[16];
        snprintf(text, sizeof text, "%d", limit);
        set_option("memory_limit", text);
        if ((status = jf_eval(COUNT(results), results)) == JF_OK)
            status = jf_check(jf_unique(x, NULL, &out, NULL));
    }
    set_option("memory_limit", NULL);
    CHECK(status == JF_OK);
    CHECK(holds(jf_equal(results[0], jf_take(x, results[1], 0))) && holds(results[2]));
}

int main(void) {
    set_option("tier", "tcc");
    RUN_SCOPED(every_dtype_and_odd_sizes);
    RUN_SCOPED(threads_share_a_row);
    RUN_SCOPED(pivots_from_the_range_alone);
    RUN_SCOPED(examples);
    RUN_SCOPED(refusals);
    RUN_SCOPED(memory_limits);
    return finish();
}
