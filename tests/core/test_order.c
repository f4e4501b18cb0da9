/* Sums against a plain implementation of the documented order, bit for bit, whatever the layout,
 * the tier, the instruction set and the thread count. */
#include "support.h"

typedef struct sum_case {
    int64_t shape[3];
    bool reduced[3];
} sum_case;

/* Between them these take every form of stage, with whole and partial blocks, spans and chunks. */
static const sum_case cases[] = {
    {{1, 1, 1}, {1, 1, 1}},      {{1, 5, 15}, {0, 0, 1}},    {{3, 100, 257}, {0, 0, 1}},
    {{1, 2, 300007}, {0, 0, 1}}, {{7, 333, 129}, {1, 1, 1}}, {{1, 5001, 70}, {0, 1, 0}},
    {{3, 37, 2500}, {0, 1, 0}},  {{41, 5, 1031}, {1, 0, 1}}, {{61, 200, 5}, {1, 0, 1}},
    {{1, 9000, 3}, {0, 0, 1}},   {{1, 40000, 3}, {0, 1, 0}}, {{300, 7, 40}, {1, 1, 0}},
    {{3, 5000, 3}, {1, 0, 1}},   {{4200, 2, 7}, {0, 1, 1}},  {{70, 40, 30}, {0, 1, 0}},
};

static float sum_in_order(const float *terms, int64_t count) {
    if (count > 256) {
        int64_t half = 256;
        while (2 * half < count)
            half *= 2;
        return sum_in_order(terms, half) + sum_in_order(terms + half, count - half);
    }
    float chains[16] = {0};
    for (int64_t i = 0; i < count; i++)
        chains[i % 16] += terms[i];
    for (int half = 8; half; half /= 2)
        for (int k = 0; k < half; k++)
            chains[k] += chains[k + half];
    return chains[0];
}

typedef struct expectation {
    float *sums;
    int64_t *winners;
    int64_t count;
} expectation;

static expectation expect(const sum_case *c, const float *data, int64_t size) {
    int64_t length = 1;
    for (int axis = 0; axis < 3; axis++)
        length *= c->reduced[axis] ? c->shape[axis] : 1;
    float *rows = allocate(size * sizeof *rows);
    for (int64_t i = 0; i < size; i++) {
        int64_t at[] = {i / c->shape[2] / c->shape[1], i / c->shape[2] % c->shape[1],
                        i % c->shape[2]};
        int64_t place[2] = {0};
        for (int axis = 0; axis < 3; axis++)
            place[c->reduced[axis]] = place[c->reduced[axis]] * c->shape[axis] + at[axis];
        rows[place[0] * length + place[1]] = data[i];
    }
    int64_t count = size / length;
    expectation want = {allocate(count * sizeof(float)), allocate(count * sizeof(int64_t)), count};
    for (int64_t k = 0; k < count; k++) {
        const float *row = rows + k * length;
        want.sums[k] = sum_in_order(row, length);
        for (int64_t i = 1; i < length; i++)
            want.winners[k] = row[i] > row[want.winners[k]] ? i : want.winners[k];
    }
    free(rows);
    return want;
}

/* The same elements as `x`: dense, reversed in memory, or in rows with gaps between them. */
static jf_var laid_out(jf_var x, const int64_t *shape, int way) {
    if (way == 1)
        return jf_permute_dims(evaluated(jf_copy(jf_permute_dims(x, JF_ALL_AXES))), JF_ALL_AXES);
    if (way == 2) {
        jf_var wider = jf_zeros(JF_FLOAT32, JF_LIST(shape[0], shape[1], shape[2] + 3));
        jf_var part = jf_slice(wider, 2, 3, JF_NONE, 1);
        CHECK(jf_assign(part, x) == JF_OK);
        return evaluated(part);
    }
    return x;
}

static void check_case(const sum_case *c, const char *tier) {
    int64_t size = c->shape[0] * c->shape[1] * c->shape[2], axes[3];
    int axis_count = 0;
    for (int axis = 0; axis < 3; axis++)
        if (c->reduced[axis])
            axes[axis_count++] = axis;
    float *data = allocate(size * sizeof *data);
    for (int64_t i = 0; i < size; i++)
        data[i] = (float)(random_below(2001) - 1000) / 7;
    expectation want = expect(c, data, size);

    for (int way = 0; way < 3; way++) {
        set_option("tier", "tcc");
        jf_var x = laid_out(jf_asarray(data, JF_FLOAT32, 3, c->shape), c->shape, way);
        set_option("tier", tier);
        const char *thread_counts[] = {"1", "2", "3", "8"};
        for (int k = 0; k < COUNT(thread_counts); k++) {
            set_option("threads", thread_counts[k]);
            CHECK(has_bytes(jf_sum(x, axis_count, axes, false), want.sums,
                            want.count * sizeof(float)));
            CHECK(has_bytes(jf_argmax(x, axis_count, axes, false), want.winners,
                            want.count * sizeof(int64_t)));
        }
    }
    free(data);
    free(want.sums);
    free(want.winners);
}

static void check_cases(const char *tier) {
#if defined(__x86_64__)
    const char *caps[] = {"baseline", "avx2", "avx512"};
#else
    const char *caps[] = {"neon"};
#endif
    for (int cap = 0; cap < COUNT(caps); cap++) {
        set_option("isa", caps[cap]);
        for (int k = 0; k < COUNT(cases); k++)
            check_case(&cases[k], tier);
    }
}

static void the_tcc_tier_keeps_the_order(void) {
    check_cases("tcc");
}

static void the_native_tier_keeps_the_order(void) {
    check_cases("native");
}

int main(void) {
    RUN_SCOPED(the_tcc_tier_keeps_the_order);
    RUN_SCOPED(the_native_tier_keeps_the_order);
    return finish();
}
