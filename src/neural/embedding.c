/* Embeddings, as two routines that are each other's gradient: one picks rows, and one adds rows up.
 * A gather would fuse, but it and its scatter go element by element, at a quarter of the speed. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "device/routines/routines.h"
#include "indexing/indexing.h"
#include "neural/neural.h"

/* The order of both routines' arrays. One of the last two is the table. */
enum {
    INDEXES,
    SOURCE,
    RESULT
};

static jf_status refuse_row(int64_t index, jf_dtype dtype, int64_t rows) {
    return fail(JF_ERROR_INDEX, "embedding: %s is out of range for %" PRId64 " rows",
                describe_index(index, dtype).text, rows);
}

/* Moves the row at `position` among the picks, and `row` in the table. */
typedef void row_mover(const routine_array *arrays, int64_t position, int64_t row);

static jf_status move_rows(const routine_array *arrays, int64_t rows, row_mover *move) {
    const routine_array *indexes = &arrays[INDEXES];
    const int64_t size = shape_size(indexes->rank, indexes->shape);
    int64_t room[PICKS_PER_BLOCK];
    walk elements;
    walk_axes(&elements, indexes, 0, indexes->rank);
    for (int64_t first = 0; first < size; first += PICKS_PER_BLOCK) {
        int count = (int)lesser(PICKS_PER_BLOCK, size - first);
        const int64_t *given = load_indexes(indexes, &elements, first, count, room);
        for (int k = 0; k < count; k++) {
            if ((uint64_t)given[k] >= (uint64_t)rows)
                return refuse_row(given[k], indexes->dtype, rows);
            move(arrays, first + k, given[k]);
        }
    }
    return JF_OK;
}

static void copy_row(const routine_array *arrays, int64_t position, int64_t row) {
    const routine_array *table = &arrays[SOURCE];
    const int64_t item = dtypes[table->dtype].size, width = table->shape[1];
    const char *from = table->data + row * table->strides[0] * item;
    char *to = arrays[RESULT].data + position * width * item;
    if (table->strides[1] == 1)
        memcpy(to, from, width * item);
    for (int64_t k = 0; table->strides[1] != 1 && k < width; k++)
        memcpy(to + k * item, from + k * table->strides[1] * item, item);
}

#define ADD_ROW(type)                                                                              \
    for (int64_t k = 0; k < width; k++) {                                                          \
        type term;                                                                                 \
        memcpy(&term, arrays[SOURCE].data + (position * width + k) * sizeof term, sizeof term);    \
        ((type *)sums)[row * width + k] += term;                                                   \
    }

static void add_row(const routine_array *arrays, int64_t position, int64_t row) {
    const int64_t width = arrays[RESULT].shape[1];
    char *sums = arrays[RESULT].data;
    if (arrays[RESULT].dtype == JF_FLOAT32)
        ADD_ROW(float)
    else
        ADD_ROW(double)
}

static jf_status run_picking(const routine_array *arrays, const int64_t *arguments) {
    (void)arguments;
    return move_rows(arrays, arrays[SOURCE].shape[0], copy_row);
}

static jf_status run_summing(const routine_array *arrays, const int64_t *arguments) {
    const routine_array *table = &arrays[RESULT];
    (void)arguments;
    memset(table->data, 0, shape_size(2, table->shape) * dtypes[table->dtype].size);
    return move_rows(arrays, table->shape[0], add_row);
}

/* The indexes as int64, in scratch memory. */
static char *checked_rows(workspace *w, const routine_array *indexes, int64_t rows) {
    const int64_t count = shape_size(indexes->rank, indexes->shape);
    if (!count)
        return NULL;
    char *places = workspace_take(w, count, sizeof(int64_t));
    const index_verdict verdict =
        check_indexes(w, &(index_reading){indexes, .extent = rows, .places = places, .step = 1});
    if (verdict.is_bad)
        w->status = refuse_row(verdict.first_bad, indexes->dtype, rows);
    return places;
}

static jf_status queue_picking(device_id device, const routine_array *arrays,
                               const int64_t *arguments) {
    (void)arguments;
    const routine_array *indexes = &arrays[INDEXES], *table = &arrays[SOURCE];
    const int64_t count = shape_size(indexes->rank, indexes->shape), width = table->shape[1];
    workspace w = {.device = device};
    device_move move = {.route = {.size = 1},
                        .item = dtypes[table->dtype].size,
                        .indexed = table->data,
                        .packed = arrays[RESULT].data,
                        .places = checked_rows(&w, indexes, table->shape[0]),
                        .step = table->strides[0]};
    route_add(&move.route, (route_axis){count, {0, width, 1}});
    route_add(&move.route, (route_axis){width, {table->strides[1], 1}});
    move_on_device(&w, &move);
    return workspace_end(&w);
}

static jf_status queue_summing(device_id device, const routine_array *arrays,
                               const int64_t *arguments) {
    (void)arguments;
    const routine_array *indexes = &arrays[INDEXES], *table = &arrays[RESULT];
    workspace w = {.device = device};
    sum_rows_at(&w, checked_rows(&w, indexes, table->shape[0]),
                shape_size(indexes->rank, indexes->shape), arrays[SOURCE].data, table);
    return workspace_end(&w);
}

static routine_gradient picking_gradient, summing_gradient;

static const routine picking = {.name = "embedding",
                                .run = run_picking,
                                .strided = true,
                                .gradient = picking_gradient,
                                .run_on_device = queue_picking};
static const routine summing = {.name = "embedding_gradient",
                                .run = run_summing,
                                .gradient = summing_gradient,
                                .run_on_device = queue_summing};

static jf_var moved_rows(const routine *mover, jf_var indices, jf_var source, jf_dtype dtype,
                         const array_facts *result) {
    const jf_code_output output = {dtype, result->rank, result->shape};
    jf_var moved;
    apply_routine(&(routine_call){mover, 2, 1, &output, 0, NULL},
                  (jf_var[]){indices, in_dtype(source, dtype)}, &moved);
    return in_dtype(moved, result->dtype);
}

static jf_status gradient_by(const routine *mover, const routine_backward *given, jf_var *results) {
    array_facts source;
    TRY(facts_of(given->inputs[SOURCE], &source));
    results[SOURCE] = moved_rows(mover, given->inputs[INDEXES], given->cotangents[0],
                                 dtype_widened(source.dtype), &source);
    return jf_check(results[SOURCE]);
}

static jf_status picking_gradient(const routine_backward *given, jf_var *results) {
    return gradient_by(&summing, given, results);
}

static jf_status summing_gradient(const routine_backward *given, jf_var *results) {
    return gradient_by(&picking, given, results);
}

static jf_var embedding(jf_var indices, jf_var weight) {
    array_facts picks, table;
    CHECK_OR_REFUSE(facts_of(indices, &picks));
    CHECK_OR_REFUSE(float_facts("the weight", weight, &table));
    if (!dtype_is_integer(picks.dtype))
        return REFUSAL(JF_ERROR_TYPE, "embedding: the indices must be integers, but are %s",
                       describe_facts(&picks).text);
    if (table.rank != 2)
        return REFUSAL(JF_ERROR_VALUE, "embedding: the weight must be a matrix, but is %s",
                       describe_facts(&table).text);
    if (picks.rank == JF_MAX_DIMS)
        return REFUSAL(JF_ERROR_VALUE, "embedding: the result would have more than %d axes",
                       JF_MAX_DIMS);
    indices = in_dtype(indices, picks.dtype);
    picks.dtype = table.dtype;
    picks.shape[picks.rank++] = table.shape[1];
    CHECK_OR_REFUSE(check_shape("embedding", picks.dtype, picks.rank, picks.shape));
    return moved_rows(&picking, indices, weight, table.dtype, &picks);
}

jf_var jf_embedding(jf_var indices, jf_var weight) {
    COMPOSE("embedding", embedding(indices, weight), indices, weight);
}
