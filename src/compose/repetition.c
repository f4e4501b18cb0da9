/* Arrays side by side, and arrays or elements repeated. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "api/compose.h"
#include "base/numbers.h"
#include "device/routines/routines.h"

enum {
    EAGER_COPIES = 4
};

static jf_status add_axis_to_each(int count, const jf_var *arrays, int axis, jf_var *layers) {
    array_facts first, other;
    TRY(facts_of(arrays[0], &first));
    for (int k = 0; k < count; k++) {
        TRY(facts_of(arrays[k], &other));
        if (!shapes_equal(first.rank, first.shape, other.rank, other.shape))
            return fail(JF_ERROR_VALUE, "stack: the shapes of %s and %s differ",
                        describe_facts(&first).text, describe_facts(&other).text);
        TRY(jf_check(layers[k] = jf_expand_dims(arrays[k], axis)));
    }
    return JF_OK;
}

static jf_var stack(int count, const jf_var *arrays, int axis) {
    if (count == 0)
        return REFUSAL(JF_ERROR_VALUE, "stack: needs at least one array");
    jf_var *layers = calloc(count, sizeof *layers);
    jf_status status = layers ? add_axis_to_each(count, arrays, axis, layers) : fail_memory();
    jf_var result = status == JF_OK ? jf_concat(count, layers, axis) : failure();
    free(layers);
    return result;
}

jf_var jf_stack(int count, const jf_var *arrays, int axis) {
    const composition c = compose_begin("stack", count, arrays);
    return compose_end(&c, c.open ? stack(count, arrays, axis) : c.refusal);
}

/* Repeats `x` `times[axis]` times along each of `rank` axes, as a whole or element by element. It
 * is a broadcast along a new axis beside each old one. Axes of extent 1 are left out, so that no
 * array that has elements needs too many. */
static jf_var repeated(jf_var x, const array_facts *facts, int rank, const int64_t *times,
                       bool whole) {
    int64_t own[JF_MAX_DIMS], shape[JF_MAX_DIMS];
    for (int axis = 0, missing = rank - facts->rank; axis < rank; axis++) {
        own[axis] = axis < missing ? 1 : facts->shape[axis - missing];
        if (times[axis] < 0)
            return REFUSAL(JF_ERROR_VALUE, "repeat: the count %" PRId64 " is negative",
                           times[axis]);
        if (__builtin_mul_overflow(own[axis], times[axis], &shape[axis]))
            return REFUSAL(JF_ERROR_VALUE,
                           "repeat: %s, %" PRId64 " times, is too large for an array",
                           describe_facts(facts).text, times[axis]);
    }
    CHECK_OR_REFUSE(check_shape("repeat", facts->dtype, rank, shape));
    if (shape_size(rank, shape) == 0)
        return jf_zeros(facts->dtype, rank, shape);

    int64_t spaced[JF_MAX_DIMS], filled[JF_MAX_DIMS];
    int count = 0;
    for (int axis = 0; axis < rank; axis++) {
        for (int inner = 0; inner < 2; inner++) {
            bool is_new = inner != whole;
            int64_t extent = is_new ? times[axis] : own[axis];
            if (extent > 1) {
                spaced[count] = is_new ? 1 : extent;
                filled[count++] = extent;
            }
        }
    }
    jf_var stretched = jf_broadcast_to(jf_reshape(x, count, spaced), count, filled);
    return jf_reshape(jf_copy(stretched), rank, shape);
}

static jf_var tile(jf_var x, int count, const int64_t *repetitions) {
    array_facts facts;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    if (count < 0 || count > JF_MAX_DIMS || (count && !repetitions))
        return REFUSAL(JF_ERROR_VALUE, "tile: the repetitions are not a list of at most %d",
                       JF_MAX_DIMS);
    int rank = (int)greater(facts.rank, count);
    int64_t times[JF_MAX_DIMS];
    for (int axis = 0; axis < rank; axis++)
        times[axis] = axis < rank - count ? 1 : repetitions[axis - (rank - count)];
    return repeated(x, &facts, rank, times, true);
}

jf_var jf_tile(jf_var x, int count, const int64_t *repetitions) {
    COMPOSE("tile", tile(x, count, repetitions), x);
}

/* Copies each of `length` blocks as often as its count says, and gives the end of what it wrote.
 * A block of constant size is always copied a few times, and the next overwrites the surplus: that
 * costs less than a loop whose length cannot be predicted. */
static inline __attribute__((always_inline)) char *repeat_row(char *to, const char *end,
                                                              const char *from, int64_t block,
                                                              const int64_t *counts,
                                                              int64_t length) {
    for (int64_t k = 0; k < length; k++, from += block) {
        int64_t count = counts[k], copy = 0;
        if (__builtin_constant_p(block) && end - to >= EAGER_COPIES * block)
            for (; copy < EAGER_COPIES; copy++)
                memcpy(to + copy * block, from, block);
        for (; copy < count; copy++)
            memcpy(to + copy * block, from, block);
        to += count * block;
    }
    return to;
}

/* Its arrays are the source, the counts and the result, and its argument is the axis. */
static jf_status repeat_blocks(const routine_array *arrays, const int64_t *arguments) {
    const routine_array *x = &arrays[0], *result = &arrays[2];
    const int64_t *counts = (const int64_t *)arrays[1].data;
    int axis = (int)arguments[0], item = dtypes[x->dtype].size;
    int64_t block = shape_size(x->rank - axis - 1, x->shape + axis + 1) * item;
    int64_t length = x->shape[axis];
    char *to = result->data;
    const char *end = to + shape_size(result->rank, result->shape) * item;

    /* Constant sizes let the compiler turn each memcpy into a move. */
    for (const char *from = x->data; to < end; from += length * block)
        to = block == 1    ? repeat_row(to, end, from, 1, counts, length)
             : block == 2  ? repeat_row(to, end, from, 2, counts, length)
             : block == 4  ? repeat_row(to, end, from, 4, counts, length)
             : block == 8  ? repeat_row(to, end, from, 8, counts, length)
             : block == 16 ? repeat_row(to, end, from, 16, counts, length)
                           : repeat_row(to, end, from, block, counts, length);
    return JF_OK;
}

/* Each block of the result seeks its number among the running sums of the counts. */
static jf_status queue_repeat(device_id device, const routine_array *arrays,
                              const int64_t *arguments) {
    const routine_array *x = &arrays[0], *result = &arrays[2];
    const int axis = (int)arguments[0];
    const int64_t block = shape_size(x->rank - axis - 1, x->shape + axis + 1);
    const int64_t length = x->shape[axis], total = result->shape[axis];
    workspace w = {.device = device};
    device_scan ends = scan_along(&arrays[1], 0);
    ends.results = workspace_take(&w, length, sizeof(int64_t));
    scan_on_device(&w, &ends);
    device_move move = {.route = {.size = 1},
                        .item = dtypes[x->dtype].size,
                        .indexed = x->data,
                        .packed = result->data,
                        .places = workspace_take(&w, total, sizeof(int64_t)),
                        .step = block};
    search_on_device(&w, &(device_search){{.size = sizeof(int64_t), .parts = 1},
                                          SEARCH_RIGHT,
                                          length - 1,
                                          total,
                                          ends.results,
                                          NULL,
                                          move.places});
    route_add(&move.route,
              (route_axis){shape_size(axis, x->shape), {length * block, total * block}});
    route_add(&move.route, (route_axis){total, {0, block, 1}});
    route_add(&move.route, (route_axis){block, {1, 1}});
    move_on_device(&w, &move);
    return workspace_end(&w);
}

static jf_status repeat_gradient(const routine_backward *given, jf_var *results) {
    array_facts x;
    TRY(facts_of(given->inputs[0], &x));
    int axis = (int)given->arguments[0];
    const int64_t shape[] = {shape_size(axis, x.shape), x.shape[axis],
                             shape_size(x.rank - axis - 1, x.shape + axis + 1)};
    jf_var sources =
        jf_repeat(jf_arange(jf_int(0), jf_int(shape[1]), jf_int(1), JF_INT64), given->inputs[1], 0);
    const jf_index_map map = {
        sizeof map,        3, shape, 3, (const char *[]){"i0", "@e0(i1)", "i2"}, .extra_count = 1,
        .extras = &sources};
    jf_var copies = jf_reshape(given->cotangents[0], JF_LIST(shape[0], -1, shape[2]));
    results[0] = jf_reshape(jf_reindex_reduce(copies, JF_COMBINE_ADD, &map), x.rank, x.shape);
    return jf_check(results[0]);
}

static const routine repeat_routine = {.name = "repeat",
                                       .run = repeat_blocks,
                                       .gradient = repeat_gradient,
                                       .run_on_device = queue_repeat};

static jf_status add_up(const int64_t *counts, int64_t length, int64_t *total) {
    *total = 0;
    for (int64_t k = 0; k < length; k++) {
        if (counts[k] < 0)
            return fail(JF_ERROR_VALUE, "repeat: the count %" PRId64 " is negative", counts[k]);
        if (__builtin_add_overflow(*total, counts[k], total))
            return fail(JF_ERROR_VALUE, "repeat: the result is too large for an array");
    }
    return JF_OK;
}

/* Gives the counts, evaluated. Those on a device come to the host only if one
 * is negative or so large that their sum might overflow. */
static jf_var count_copies(jf_var counts, const array_facts *given, int64_t *total) {
    if (given->device && given->size > 1) {
        jf_var highest = jf_max(jf_astype(counts, JF_UINT64), JF_ALL_AXES, false);
        jf_var fits = jf_less_equal(highest, jf_int(INT64_MAX / given->size));
        jf_var sum = jf_where(fits, jf_sum(counts, JF_ALL_AXES, false), jf_int(-1));
        CHECK_OR_REFUSE(jf_eval(2, (jf_var[]){counts, sum}));
        CHECK_OR_REFUSE(jf_read(sum, total, sizeof *total));
        if (*total >= 0)
            return counts;
    }
    const void *data;
    int64_t stride;
    jf_var snapshot = jf_snapshot(counts, &data, &stride);
    CHECK_OR_REFUSE(jf_check(snapshot));
    CHECK_OR_REFUSE(add_up(data, given->size, total));
    return given->device ? counts : snapshot;
}

static jf_var repeat(jf_var x, jf_var repeats, int axis) {
    array_facts facts, given;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    CHECK_OR_REFUSE(facts_of(repeats, &given));
    CHECK_OR_REFUSE(facts_axis("repeat", &facts, facts.rank, axis, &axis));
    if (!dtype_is_integer(given.dtype) && given.dtype != JF_BOOL)
        return REFUSAL(JF_ERROR_TYPE, "repeat: the counts must be integers, not %s",
                       describe_facts(&given).text);
    if (given.rank > 1 || (given.size != 1 && given.size != facts.shape[axis]))
        return REFUSAL(JF_ERROR_VALUE, "repeat: the counts, %s, do not match axis %d of %s",
                       describe_facts(&given).text, axis, describe_facts(&facts).text);

    int64_t total = given.value.dtype == JF_UINT64 ? INT64_MAX : given.value.integer;
    jf_var counts = JF_ABSENT;
    if (!given.weak) {
        if (given.dtype == JF_UINT64)
            repeats = jf_minimum(repeats, jf_int(INT64_MAX));
        counts = count_copies(jf_astype(repeats, JF_INT64), &given, &total);
        CHECK_OR_REFUSE(jf_check(counts));
    }
    if (given.size == 1) {
        int64_t times[JF_MAX_DIMS];
        for (int k = 0; k < facts.rank; k++)
            times[k] = k == axis ? total : 1;
        return repeated(x, &facts, facts.rank, times, false);
    }
    facts.shape[axis] = total;
    const routine_call call = {.routine = &repeat_routine,
                               .input_count = 2,
                               .output_count = 1,
                               .outputs = &(jf_code_output){facts.dtype, facts.rank, facts.shape},
                               .argument_count = 1,
                               .arguments = &(int64_t){axis}};
    jf_var result;
    apply_routine(&call, (jf_var[]){x, counts}, &result);
    return result;
}

jf_var jf_repeat(jf_var x, jf_var repeats, int axis) {
    COMPOSE("repeat", repeat(x, repeats, axis), x, repeats);
}
