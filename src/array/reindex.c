/* reindex, which gathers through index expressions, and reindex_reduce, which scatters. */
#include <math.h>

#include "array/array.h"
#include "array/index.h"
#include "base/error.h"
#include "base/numbers.h"

enum {
    /* A scatter into a small result is shared out as copies of that result, summed afterwards.
     * Their number follows from the shapes alone, so the thread count cannot change a bit. */
    MOST_COPIES = 64,
    SMALLEST_GRAIN = 1 << 15,
    ELEMENTS_PER_TARGET = 8,

    /* How many rows, each with targets of its own, share a scatter out well enough. */
    ENOUGH_ROWS = 8,
};

/* A map's expressions, worked out. */
typedef struct mapping {
    index_value indexes[JF_MAX_DIMS];
    index_test within;  /* every index is in range */
    index_test counted; /* and the element is not otherwise ruled out */
} mapping;

static jf_status work_out(index_space *space, const jf_index_map *map, mapping *found) {
    const char *name = space->name;
    if (map->index_count != space->x_rank)
        return fail(JF_ERROR_VALUE, "%s: the shape %s takes %d indexes, not %d", name,
                    describe_shape(space->x_rank, space->x_shape).text, space->x_rank,
                    map->index_count);
    if (map->condition_count < 0 || (map->condition_count && !map->overflow_conditions) ||
        (map->index_count && !map->indexes))
        return fail(JF_ERROR_VALUE, "%s: the indexes or the conditions are not a list", name);
    for (int k = 0; k < space->extra_count; k++)
        if (dtype_is_float(dtype_of_parts(space->extras[k]->dtype)) &&
            shape_size(space->extras[k]->map.rank, space->extras[k]->map.shape))
            return fail(JF_ERROR_TYPE, "%s: extra %d is %s, but indexes are integers", name, k,
                        describe(space->extras[k]).text);
    index_test counted = {0};
    for (int k = 0; k < map->index_count; k++)
        TRY(index_parse(space, "index", k, map->indexes[k], &found->indexes[k], &counted));
    for (int k = 0; k < map->condition_count; k++) {
        index_value condition;
        TRY(index_parse(space, "overflow condition", k, map->overflow_conditions[k], &condition,
                        &counted));
        counted = test_and(counted, test_not(index_is_nonzero(space, condition)));
    }
    found->within = index_within(space, found->indexes, space->x_rank, space->x_shape);
    found->counted = test_and(found->within, counted);
    return JF_OK;
}

var *array_reindex(const var *x, const jf_index_map *map, var *const *extras,
                   const var *overflow_value) {
    if (check_shape("reindex", x->dtype, map->ndim, map->shape) != JF_OK)
        return NULL;
    if (overflow_value->map.rank)
        return REFUSE(JF_ERROR_VALUE, "reindex: overflow_value is %s, not a scalar",
                      describe(overflow_value).text);
    index_space space = {"reindex",
                         .rank = map->ndim,
                         .shape = map->shape,
                         .x_rank = x->map.rank,
                         .x_shape = x->map.shape,
                         .extra_count = map->extra_count,
                         .extras = extras};
    mapping found = {0};
    node *fill = node_as("reindex", overflow_value, x->dtype), *result = NULL;
    if (fill && work_out(&space, map, &found) == JF_OK)
        result = test_select(found.counted,
                             index_read(&space, var_node(x), found.indexes, found.within), fill);
    arena_free(&space.memory);
    return var_from(node_own(node_broadcast(result, map->ndim, map->shape)));
}

static reducer_code reducer_for(jf_combiner combiner, jf_dtype dtype) {
    if (combiner == JF_COMBINE_ADD)
        return dtype == JF_BOOL ? REDUCER_MAX : REDUCER_SUM;
    if (combiner == JF_COMBINE_MULTIPLY)
        return dtype == JF_BOOL ? REDUCER_MIN : REDUCER_PROD;
    return combiner == JF_COMBINE_MAXIMUM ? REDUCER_MAX : REDUCER_MIN;
}

/* A scatter takes its elements one by one, so float32 would soon stop counting. */
static jf_dtype accumulator_for(reducer_code reducer, jf_dtype dtype, bool scatters) {
    if (reducer == REDUCER_MIN || reducer == REDUCER_MAX)
        return dtype == JF_BOOL ? JF_UINT8 : dtype;
    return !dtype_is_float(dtype) ? JF_INT64 : scatters ? JF_FLOAT64 : dtype;
}

static node *identity_of(reducer_code reducer, jf_dtype dtype, int rank, const int64_t *shape) {
    if (reducer == REDUCER_SUM || reducer == REDUCER_PROD)
        return constant(dtype, reducer == REDUCER_PROD, rank, shape);
    if (dtype_is_float(dtype))
        return constant(dtype, reducer == REDUCER_MIN ? INFINITY : -INFINITY, rank, shape);
    uint64_t highest =
        UINT64_MAX >> (64 - 8 * dtypes[dtype].size + (dtypes[dtype].kind == KIND_SIGNED));
    return node_scalar(dtype, rank, shape, reducer == REDUCER_MIN ? highest : ~highest);
}

/* The axis whose bare coordinate the index is, or -1. */
static int axis_named(const index_space *space, index_value index) {
    int found = -1;
    for (int axis = 0; index.strides && axis < space->rank; axis++) {
        if (index.strides[axis] && (found >= 0 || index.strides[axis] != 1))
            return -1;
        found = index.strides[axis] ? axis : found;
    }
    return index.offset ? -1 : found;
}

/* Whether the map only drops and permutes axes. If so, gives those that it drops, and the strides
 * that lead from the result to the reduction over them. */
static bool is_plain_reduction(const index_space *space, const mapping *found, uint64_t *dropped,
                               int64_t *strides) {
    int named[JF_MAX_DIMS];
    *dropped = space->rank ? UINT64_MAX >> (64 - space->rank) : 0;
    for (int k = 0; k < space->x_rank; k++) {
        if (space->x_shape[k] == 1)
            continue;
        named[k] = axis_named(space, found->indexes[k]);
        if (named[k] < 0 || !has_axis(*dropped, named[k]) ||
            space->shape[named[k]] != space->x_shape[k])
            return false;
        *dropped ^= 1ULL << named[k];
    }
    for (int k = 0; k < space->x_rank; k++) {
        strides[k] = space->x_shape[k] != 1;
        for (int axis = space->rank - 1; strides[k] && axis > named[k]; axis--)
            strides[k] *= has_axis(*dropped, axis) ? 1 : space->shape[axis];
    }
    return true;
}

/* How many rows the domain has, along leading axes, such that no two share a target. */
static int64_t separate_rows(const index_space *space, const mapping *found) {
    int64_t rows = 1;
    for (int axis = 0; axis < space->rank; axis++) {
        bool separates = space->shape[axis] == 1;
        for (int k = 0; k < space->x_rank; k++)
            separates |= axis_named(space, found->indexes[k]) == axis;
        if (!separates)
            break;
        rows *= space->shape[axis];
    }
    return rows;
}

static node *scatter(index_space *space, const mapping *found, reducer_code reducer, node *values) {
    if (!values)
        return NULL;
    int64_t strides[JF_MAX_DIMS], shape[] = {1, shape_size(space->x_rank, space->x_shape)};
    layout result = layout_dense(space->x_rank, space->x_shape, strides);
    index_value target = index_flatten(space, found->indexes, &result);
    int64_t rows = separate_rows(space, found), grain = values->size / rows;
    int shift = 0;
    while (1LL << shift < greater(greater(SMALLEST_GRAIN, ELEMENTS_PER_TARGET * shape[1]),
                                  values->size / MOST_COPIES))
        shift++;
    if (rows < ENOUGH_ROWS && values->size >> shift > 1) {
        grain = (int64_t)1 << shift;
        shape[0] = divide_up(values->size, grain);
        layout numbers = layout_dense(space->rank, space->shape, strides);
        index_value copy = index_apply(space, OP_BITWISE_RIGHT_SHIFT,
                                       (index_value){.node = node_position(JF_INT64, &numbers)},
                                       index_constant(space, shift));
        target =
            index_apply(space, OP_ADD, target,
                        index_apply(space, OP_MULTIPLY, copy, index_constant(space, shape[1])));
    }
    node *targets =
        test_select(found->counted, index_node(space, target), constant(JF_INT64, -1, 0, NULL));
    node *copies = node_scatter(reducer, identity_of(reducer, values->dtype, 2, shape), values,
                                node_broadcast(targets, space->rank, space->shape), grain);
    return shape[0] > 1 ? node_reduce(reducer, copies, NULL, 1) : copies;
}

/* Its elements are the result's, in some shape. */
static node *combine(index_space *space, const mapping *found, reducer_code reducer, node *y) {
    if (!y)
        return NULL;
    int64_t strides[JF_MAX_DIMS];
    uint64_t dropped;
    bool plain = !found->counted.varies && is_plain_reduction(space, found, &dropped, strides);
    jf_dtype dtype = accumulator_for(reducer, dtype_widened(y->dtype), !plain);
    if (y->size == 0 || test_is_never(found->counted))
        return identity_of(reducer, dtype, space->x_rank, space->x_shape);
    if (!plain)
        return scatter(space, found, reducer, node_cast(y, dtype));
    return node_view(node_reduce(reducer, node_cast(y, dtype), NULL, dropped),
                     &(layout){space->x_rank, space->x_shape, strides, 0});
}

var *array_reindex_reduce(const var *y, jf_combiner combiner, const jf_index_map *map,
                          var *const *extras) {
    if (check_shape("reindex_reduce", y->dtype, map->ndim, map->shape) != JF_OK)
        return NULL;
    if ((unsigned)combiner > JF_COMBINE_MINIMUM)
        return REFUSE(JF_ERROR_VALUE, "reindex_reduce: %d is not a jf_combiner", (int)combiner);
    index_space space = {"reindex_reduce",      .rank = y->map.rank,
                         .shape = y->map.shape, .x_rank = map->ndim,
                         .x_shape = map->shape, .extra_count = map->extra_count,
                         .extras = extras};
    mapping found = {0};
    node *result = NULL;
    if (work_out(&space, map, &found) == JF_OK)
        result = combine(&space, &found, reducer_for(combiner, y->dtype), var_node(y));
    arena_free(&space.memory);
    return var_shaped(node_own(node_cast(result, y->dtype)), map->ndim, map->shape);
}
