/* What fuses, and that fusing changes no bit. */
#include "support.h"

static jf_var noise(int64_t rows, int64_t columns) {
    jf_var ramp = jf_reshape(count_up(rows * columns, JF_FLOAT32), JF_LIST(rows, columns));
    return evaluated(jf_sin(ramp));
}

static jf_var chain_and_sum(jf_var x, double scale) {
    for (int k = 0; k < 10; k++)
        x = jf_add(jf_multiply(x, jf_real(scale)), jf_int(k));
    return jf_sum(x, JF_ALL_AXES, false);
}

static void a_chain_and_its_sum_are_one_kernel_at_every_size(void) {
    static const float zeros[90000];
    uint64_t before = statistics().compiles;
    for (int64_t k = 1; k <= 300; k++) {
        jf_var total =
            chain_and_sum(jf_asarray(zeros, JF_FLOAT32, JF_LIST(k * k)), 1.0 / (double)k);
        CHECK(launches_for(1, &total) == 1);
    }
    CHECK(statistics().compiles - before == 1);
}

static void results_of_one_shape_share_a_launch(void) {
    jf_var x = noise(50, 70), y = jf_exp(x);
    jf_var results[] = {y, jf_negative(y), jf_sum(y, JF_LIST(1), false),
                        jf_argmin(x, JF_LIST(1), true)};
    CHECK(launches_for(COUNT(results), results) == 1);
}

static void a_reduction_fuses_with_what_follows(void) {
    jf_var x = noise(2000, 500), mean = jf_sqrt(jf_mean(jf_square(x), JF_LIST(0), false));
    CHECK(launches_for(1, &mean) == 1);
    jf_var e = jf_exp(jf_subtract(x, jf_max(x, JF_LIST(1), true)));
    jf_var softmax = jf_divide(e, jf_sum(e, JF_LIST(1), true));
    CHECK(launches_for(1, &softmax) == 1);
}

static void a_flattened_broadcast_is_not_stored(void) {
    jf_var p = evaluated(count_up(3000, JF_INT64));
    jf_var table = jf_reshape(jf_subtract(jf_expand_dims(p, 1), p), JF_LIST(-1));
    jf_var most = jf_argmax(table, JF_ALL_AXES, false);
    set_option("memory_limit", "4M");
    CHECK(launches_for(1, &most) == 1);
    CHECK_INTEGERS(most, 2999LL * 3000);
    set_option("memory_limit", NULL);
}

/* Large enough for stores to bypass the cache, with rows that start at every alignment. */
static void large_results_are_right_at_any_alignment(void) {
    const int64_t rows = 2100, columns = 1027;
    int32_t *want = allocate(rows * columns * sizeof *want);
    for (int64_t k = 0; k < rows * columns; k++)
        want[k] = (int32_t)(k / columns + k % columns);
    jf_var down = evaluated(jf_expand_dims(count_up(rows, JF_INT32), 1));
    jf_var across = evaluated(count_up(columns, JF_INT32));
    for (int native = 0; native < 2; native++) {
        set_option("tier", native ? "native" : "tcc");
        jf_var results[] = {jf_add(down, across), jf_add(across, down)};
        CHECK(launches_for(2, results) == 1);
        CHECK(has_bytes(results[0], want, rows * columns * sizeof *want));
        CHECK(has_bytes(results[1], want, rows * columns * sizeof *want));
    }
    set_option("tier", NULL);
    free(want);
}

/* Random programs, run twice in step: lazily, and with every result stored at once. */

enum {
    POOL = 6
};

typedef struct choice {
    int kind, target, left, right;
    int64_t axis, number;
} choice;

static jf_var step(const choice *c, jf_var a, jf_var b) {
    int axis = (int)(c->axis % (jf_ndim(a) ? jf_ndim(a) : 1));
    switch (c->kind) {
    case 0:
        return jf_add(a, b);
    case 1:
        return jf_where(jf_less(a, b), jf_multiply(a, jf_real(0.3)), b);
    case 2:
        return jf_cos(a);
    case 3:
        return jf_permute_dims(a, JF_ALL_AXES);
    case 4:
        return jf_slice(a, axis, JF_NONE, JF_NONE, c->number % 2 ? -1 : 2);
    case 5:
        return jf_reshape(a, JF_LIST(-1, 1 + c->number));
    case 6:
        return jf_subtract(a, jf_mean(a, JF_LIST(axis), true));
    case 7:
        return jf_sum(a, JF_LIST(axis), c->number % 2);
    case 8:
        return jf_astype(jf_argmin(a, JF_LIST(axis), true), c->number % 2 ? JF_INT8 : JF_FLOAT64);
    default: {
        jf_var copy = jf_copy(a);
        jf_assign(jf_slice(copy, axis, 1, JF_NONE, 1), jf_slice(jf_sin(b), axis, JF_NONE, -1, 1));
        return copy;
    }
    }
}

static bool same_bits(jf_var a, jf_var b) {
    jf_dtype dtype = JF_BOOL;
    CHECK(jf_dtype_of(b, &dtype) == JF_OK);
    size_t size = jf_size(b) * jf_dtype_size(dtype);
    char *want = allocate(size);
    bool same = jf_read(b, want, size) == JF_OK && has_bytes(a, want, size);
    free(want);
    return same;
}

static void random_programs_give_the_same_bits_fused_or_stored(void) {
    const int64_t extents[] = {1, 4, 6, 24, 60, 300};
    set_option("tier", "tcc");
    for (int program = 0; program < 300; program++) {
        jf_scope scope = jf_scope_begin();
        int64_t rows = extents[random_below(6)], columns = extents[random_below(6)];
        jf_var lazy[POOL], stored[POOL];
        for (int k = 0; k < POOL; k++)
            lazy[k] = stored[k] = noise(k == 1 ? 1 : rows, k == 2 ? 1 : columns);
        for (int k = 0; k < 40; k++) {
            choice c = {(int)random_below(10),   (int)random_below(POOL), (int)random_below(POOL),
                        (int)random_below(POOL), random_below(2),         random_below(6)};
            jf_var result = step(&c, lazy[c.left], lazy[c.right]);
            if (jf_check(result) != JF_OK || jf_size(result) > 100000)
                continue;
            lazy[c.target] = result;
            stored[c.target] = evaluated(jf_copy(step(&c, stored[c.left], stored[c.right])));
        }
        CHECK(jf_eval((int)random_below(POOL + 1), lazy) == JF_OK);
        for (int k = 0; k < POOL; k++)
            CHECK(same_bits(lazy[k], stored[k]));
        jf_scope_end(scope);
    }
    set_option("tier", NULL);
}

int main(void) {
    RUN_SCOPED(a_chain_and_its_sum_are_one_kernel_at_every_size);
    RUN_SCOPED(results_of_one_shape_share_a_launch);
    RUN_SCOPED(a_reduction_fuses_with_what_follows);
    RUN_SCOPED(a_flattened_broadcast_is_not_stored);
    RUN_SCOPED(large_results_are_right_at_any_alignment);
    RUN_SCOPED(random_programs_give_the_same_bits_fused_or_stored);
    return finish();
}
