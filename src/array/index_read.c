/* Reads an array at computed indexes. Affine ones that stay in range are a view, which fuses with
 * anything. Otherwise elements must come from memory, as a window if the indexes are affine and as
 * a gather if not. To fuse all the same, the read moves down through a few elementwise ops: (a +
 * b)[i] becomes a[i] + b[i]. */
#include "array/array.h"
#include "array/index.h"

enum {
    /* The most ops that a read moves through, which also bounds the recursion here. */
    MOST_OPS = 24,

    /* It does so only if it takes at most this many times the source's elements. */
    MOST_REPEATS = 4,
};

static bool is_elementwise(const node *n) {
    return (n->kind == NODE_OP && !node_is_private(n)) || n->kind == NODE_CAST;
}

/* The map from a view to one coordinate of its input, if that is affine. Fills `strides`. */
static bool find_coordinate(node *view, int axis, layout *coordinate, int64_t *strides) {
    const node *input = view->inputs[0];
    int64_t unit[JF_MAX_DIMS] = {0};
    unit[axis] = 1;
    layout map = node_layout(view);
    *coordinate = (layout){view->rank, view->shape, strides, 0};
    return layout_compose(&map, &(layout){input->rank, input->shape, unit, 0}, coordinate,
                          &(axis_split){0});
}

static bool has_affine_coordinates(node *view) {
    int64_t strides[JF_MAX_DIMS];
    for (int axis = 0; axis < view->inputs[0]->rank; axis++)
        if (!find_coordinate(view, axis, &(layout){0}, strides))
            return false;
    return true;
}

static bool views_a_formula(const node *n) {
    return n->kind == NODE_VIEW &&
           (n->inputs[0]->kind == NODE_VIEW || is_elementwise(n->inputs[0]));
}

/* Whether `n` is a tree of at most `*budget` ops and views over values that would be in memory
 * anyway. A user's op is not moved through, since it must see no element that is out of range. */
static bool is_small_formula(node *n, int *budget) {
    if (!is_elementwise(n) && !views_a_formula(n))
        return n->kind != NODE_WINDOW && n->kind != NODE_GATHER && n->kind != NODE_USER;
    if (n->kind == NODE_VIEW && !has_affine_coordinates(n))
        return false;
    if (--*budget < 0)
        return false;
    for (int k = 0; k < n->input_count; k++)
        if (!is_small_formula(n->inputs[k], budget))
            return false;
    return true;
}

static node *read_whole(index_space *space, node *n, const index_value *indexes,
                        index_test within) {
    if (n->kind == NODE_SCALAR)
        return node_scalar(n->dtype, 0, NULL, n->bits);
    int64_t strides[JF_MAX_DIMS];
    bool mapped = n->kind == NODE_VIEW || n->kind == NODE_POSITION;
    layout map = mapped ? node_layout(n) : layout_dense(n->rank, n->shape, strides);
    index_value flat = index_flatten(space, indexes, &map);
    if (n->kind == NODE_POSITION)
        return node_cast(index_node(space, flat), n->dtype);
    node *source = mapped ? n->inputs[0] : n;
    if (flat.strides && within.varies)
        return node_window(source, &(layout){space->rank, space->shape, flat.strides, flat.offset},
                           node_broadcast(within.node, space->rank, space->shape));
    return node_gather(
        source, test_select(within, index_node(space, flat), constant(JF_INT64, 0, 0, NULL)));
}

/* `end` is just past the last index, since operands broadcast from the last axis. */
static node *read_formula(index_space *space, node *n, const index_value *end, index_test within) {
    if (views_a_formula(n)) {
        int rank = n->inputs[0]->rank;
        index_value *inner = arena_take(&space->memory, rank, sizeof *inner);
        for (int axis = 0; inner && axis < rank; axis++) {
            int64_t strides[JF_MAX_DIMS];
            layout coordinate;
            find_coordinate(n, axis, &coordinate, strides);
            inner[axis] = index_flatten(space, end - n->rank, &coordinate);
        }
        return inner ? read_formula(space, n->inputs[0], inner + rank, within) : NULL;
    }
    if (!is_elementwise(n))
        return read_whole(space, n, end - n->rank, within);
    node *inputs[MAX_ARITY];
    for (int k = 0; k < n->input_count; k++)
        inputs[k] = read_formula(space, n->inputs[k], end, within);
    return node_over(n, inputs);
}

node *index_read(index_space *space, node *source, const index_value *indexes, index_test within) {
    if (!source || (within.varies && !within.node))
        return NULL;
    int64_t size = shape_size(space->rank, space->shape);
    if (size == 0 || test_is_never(within))
        return constant(source->dtype, 0, 0, NULL);
    if (!within.varies) {
        int64_t strides[JF_MAX_DIMS];
        layout dense = layout_dense(source->rank, source->shape, strides);
        index_value flat = index_flatten(space, indexes, &dense);
        if (flat.strides)
            return node_view(source,
                             &(layout){space->rank, space->shape, flat.strides, flat.offset});
    }
    if (size / MOST_REPEATS <= source->size && is_small_formula(source, &(int){MOST_OPS}))
        return read_formula(space, source, indexes + source->rank, within);
    return read_whole(space, source, indexes, within);
}
