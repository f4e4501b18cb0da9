/* Views that move, reverse or merge axes, and whether a view is still in order. */
#include "api/boundary.h"
#include "api/compose.h"
#include "base/numbers.h"

bool jf_is_contiguous(jf_var x) {
    enter();
    const var *v = resolve(x);
    bool contiguous = v && (var_bytes(v) == 0 || layout_is_contiguous(&v->map));
    leave(JF_OK);
    return contiguous;
}

static var *move_axes(const var *x, int count, const int64_t *from, const int64_t *to) {
    uint64_t moved, filled;
    if (count < 0)
        return REFUSE(JF_ERROR_VALUE, "moveaxis: the axes are not a list");
    if (check_axes("moveaxis", x, count, from, &moved) != JF_OK ||
        check_axes("moveaxis", x, count, to, &filled) != JF_OK)
        return NULL;
    int rank = x->map.rank;
    int64_t order[JF_MAX_DIMS];
    for (int k = 0; k < count; k++)
        order[to[k] < 0 ? to[k] + rank : to[k]] = from[k];
    for (int axis = 0, place = 0; axis < rank; axis++) {
        if (has_axis(moved, axis))
            continue;
        while (has_axis(filled, place))
            place++;
        order[place++] = axis;
    }
    return array_permute_dims(x, rank, order);
}

jf_var jf_moveaxis(jf_var x, int count, const int64_t *from, const int64_t *to) {
    WITH_VAR(x, move_axes(v, count, from, to));
}

static var *flip(const var *x, int count, const int64_t *axes) {
    uint64_t flipped;
    if (check_axes("flip", x, count, axes, &flipped) != JF_OK)
        return NULL;
    int64_t strides[JF_MAX_DIMS];
    layout map = {x->map.rank, x->map.shape, strides, x->map.offset};
    for (int axis = 0; axis < map.rank; axis++) {
        strides[axis] = x->map.strides[axis];
        if (has_axis(flipped, axis) && var_bytes(x)) {
            map.offset += (map.shape[axis] - 1) * strides[axis];
            strides[axis] = -strides[axis];
        }
    }
    return var_view(x, &map);
}

jf_var jf_flip(jf_var x, int count, const int64_t *axes) {
    WITH_VAR(x, flip(v, count, axes));
}

static var *diagonal_view(const var *x, int64_t diagonal, int down, int across) {
    const layout *from = &x->map;
    if (from->rank < 2)
        return REFUSE(JF_ERROR_VALUE, "diagonal: %s has fewer than two axes", describe(x).text);
    uint64_t merged;
    if (check_axes("diagonal", x, JF_LIST(down, across), &merged) != JF_OK)
        return NULL;
    down += down < 0 ? from->rank : 0;
    across += across < 0 ? from->rank : 0;

    int64_t shape[JF_MAX_DIMS], strides[JF_MAX_DIMS];
    layout map = {0, shape, strides, from->offset};
    for (int axis = 0; axis < from->rank; axis++) {
        if (!has_axis(merged, axis)) {
            shape[map.rank] = from->shape[axis];
            strides[map.rank++] = from->strides[axis];
        }
    }
    diagonal = greater(-from->shape[down], lesser(diagonal, from->shape[across]));
    int64_t row = greater(-diagonal, 0), column = greater(diagonal, 0);
    int64_t length = lesser(from->shape[down] - row, from->shape[across] - column);
    if (length && var_bytes(x))
        map.offset += row * from->strides[down] + column * from->strides[across];
    shape[map.rank] = length;
    strides[map.rank++] = length > 1 ? from->strides[down] + from->strides[across] : 1;
    var *view = var_view(x, &map);
    if (view)
        view->read_only = true;
    return view;
}

jf_var jf_diagonal(jf_var x, int64_t diagonal, int first_axis, int second_axis) {
    WITH_VAR(x, diagonal_view(v, diagonal, first_axis, second_axis));
}
