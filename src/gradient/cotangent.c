/* A read through a layout is undone by the cheapest of: a sum over the axes that it repeats, the
 * inverse view, a write into zeros, and a scatter. The writes are kept until a node's readers are
 * all done, so that many slices of one array cost what they touch. */
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "gradient/backward.h"
#include "graph/planes.h"

enum {
    /* A scatter adds one by one, so with this many values to a target it does so in float64. */
    LONG_SUM = 256
};

/* A constant stays a scalar node. */
static node *reshaped(node *n, int rank, const int64_t *shape) {
    if (n && n->kind == NODE_SCALAR)
        return node_broadcast(n, rank, shape);
    return node_reshaped(n, rank, shape);
}

node *summed(node *n, uint64_t axes) {
    if (!n || !axes)
        return n;
    node *wide = node_cast(n, dtype_widened(n->dtype));
    return node_cast(node_reduce(REDUCER_SUM, wide, NULL, axes), n->dtype);
}

static jf_status set_sum(entry *e, node *sum) {
    if (!sum)
        return error_status();
    node_retain(sum);
    node_release(e->sum);
    e->sum = sum;
    return JF_OK;
}

static node *running_total(const entry *e, node *sum) {
    return e->shared ? node_op(OP_APART, sum, NULL, NULL) : sum;
}

jf_status add_whole(entry *to, node *value) {
    value = reshaped(value, to->node->rank, to->node->shape);
    return set_sum(to, running_total(to, to->sum ? node_op(OP_ADD, to->sum, value, NULL) : value));
}

jf_status add_broadcast(entry *to, node *value) {
    uint64_t axes = 0;
    for (int axis = 0; value && axis < value->rank; axis++) {
        int own = axis - (value->rank - to->node->rank);
        axes |= (uint64_t)(value->shape[axis] > 1 && (own < 0 || to->node->shape[own] == 1))
                << axis;
    }
    return add_whole(to, summed(value, axes));
}

jf_status add_scattered(entry *to, node *numbers, node *value) {
    if (!value)
        return error_status();
    const node *n = to->node;
    jf_dtype dtype = value->size / LONG_SUM > n->size || n->size < (int64_t)LONG_SUM * LONG_SUM
                         ? JF_FLOAT64
                         : dtype_widened(n->dtype);
    node *totals = node_scatter(REDUCER_SUM, constant(dtype, 0, n->rank, n->shape),
                                node_cast(value, dtype), numbers, value->size);
    return add_whole(to, node_cast(totals, n->dtype));
}

/* Lists the axes longer than 1 by falling stride. Gives how many, or -1 if two elements of the
 * layout may be the same. */
static int order_axes(const layout *map, int *order) {
    int count = 0;
    for (int axis = 0; axis < map->rank; axis++) {
        if (map->shape[axis] == 1)
            continue;
        int at = count++;
        for (; at && magnitude(map->strides[order[at - 1]]) < magnitude(map->strides[axis]); at--)
            order[at] = order[at - 1];
        order[at] = axis;
    }
    int64_t reach = 0;
    for (int k = count - 1; k >= 0; k--) {
        int64_t stride = magnitude(map->strides[order[k]]);
        if (stride <= reach)
            return -1;
        reach += stride * (map->shape[order[k]] - 1);
    }
    return count;
}

/* One view in place of two where it can be, so that a turn that is undone leaves nothing to copy.
 */
static node *view_of_view(node *value, const layout *map) {
    if (!value || value->kind != NODE_VIEW)
        return node_view(value, map);
    int64_t strides[JF_MAX_DIMS];
    layout inner = node_layout(value), both = {map->rank, map->shape, strides, 0};
    return layout_compose(map, &inner, &both, &(axis_split){0}) ? node_view(value->inputs[0], &both)
                                                                : node_view(value, map);
}

/* Turns a layout that repeats no element, and `value` with it, into the order of memory. */
static node *in_memory_order(node *value, const layout *map, const int *order, layout *sorted,
                             int64_t *shape) {
    int64_t own[JF_MAX_DIMS], strides[JF_MAX_DIMS];
    layout_dense(map->rank, map->shape, own);
    layout turned = {sorted->rank, shape, strides, 0};
    for (int k = 0; k < sorted->rank; k++) {
        int axis = order[k];
        bool reversed = map->strides[axis] < 0;
        shape[k] = map->shape[axis];
        sorted->strides[k] = magnitude(map->strides[axis]);
        strides[k] = reversed ? -own[axis] : own[axis];
        turned.offset += reversed ? own[axis] * (shape[k] - 1) : 0;
    }
    sorted->shape = shape;
    sorted->offset = span_of(map).low;
    return view_of_view(value, &turned);
}

jf_status add_through(arena *memory, entry *to, const layout *map, node *value) {
    if (!value)
        return error_status();
    int64_t shape[JF_MAX_DIMS];
    uint64_t repeated = 0;
    for (int axis = 0; axis < map->rank; axis++) {
        repeated |= (uint64_t)(map->strides[axis] == 0 && value->shape[axis] > 1) << axis;
        shape[axis] = map->strides[axis] ? map->shape[axis] : 1;
    }
    const layout distinct = {map->rank, shape, map->strides, map->offset};
    value = summed(value, repeated);

    int order[JF_MAX_DIMS], rank = order_axes(&distinct, order);
    if (rank < 0)
        return add_scattered(to, node_position(JF_INT64, &distinct), value);
    piece *part = arena_take(memory, 1, sizeof *part);
    int64_t *words = arena_take(memory, 2 * (size_t)rank, sizeof *words);
    if (!part || !words)
        return JF_ERROR_MEMORY;
    part->region = (layout){.rank = rank, .strides = words};
    value = in_memory_order(value, &distinct, order, &part->region, words + rank);
    if (!value || value->size == to->node->size)
        return add_whole(to, value);
    part->value = node_retain(value);
    *(to->pieces ? to->last_piece : &to->pieces) = part;
    to->last_piece = &part->next;
    return JF_OK;
}

jf_status finish_cotangent(entry *e) {
    if (!e->pieces)
        return JF_OK;
    const node *n = e->node;
    node *sum = e->sum ? e->sum : constant(n->dtype, 0, n->rank, n->shape);
    span filled = e->sum ? (span){0, n->size - 1} : (span){n->size, -1};
    for (; e->pieces; e->pieces = e->pieces->next) {
        const piece *part = e->pieces;
        span own = span_of(&part->region);
        node *value = part->value;
        if (own.low <= filled.high && own.high >= filled.low)
            value = node_op(OP_ADD, node_view(sum, &part->region), value, NULL);
        value = running_total(e, value);
        sum = sum && value ? planes_write(sum, &part->region, value) : NULL;
        filled = (span){lesser(filled.low, own.low), greater(filled.high, own.high)};
        node_release(part->value);
    }
    return set_sum(e, reshaped(sum, n->rank, n->shape));
}
