/* Views, which are new layouts over the same cell. */
#include <inttypes.h>
#include <string.h>

#include "array/array.h"
#include "array/complex.h"
#include "base/error.h"
#include "base/numbers.h"
#include "graph/tape.h"

/* A layout in the making. */
typedef struct axes_list {
    int rank;
    int64_t offset;
    int64_t shape[JF_MAX_DIMS], strides[JF_MAX_DIMS];
} axes_list;

static void start_axes(axes_list *list, const var *x) {
    list->rank = 0;
    list->offset = x->map.offset;
}

static void add_axis(axes_list *list, int64_t extent, int64_t stride) {
    list->shape[list->rank] = extent;
    list->strides[list->rank++] = stride;
}

static void copy_axis(axes_list *list, const var *x, int axis) {
    add_axis(list, x->map.shape[axis], x->map.strides[axis]);
}

static var *view_of(const var *x, axes_list *list) {
    return var_view(x, &(layout){list->rank, list->shape, list->strides, list->offset});
}

static int64_t clamp_bound(int64_t bound, int64_t extent, int64_t low, int64_t omitted) {
    if (bound == JF_NONE)
        return omitted;
    return greater(low, lesser(bound < 0 ? bound + extent : bound, extent + low));
}

static jf_status add_slice(axes_list *list, const var *x, int axis, const jf_subscript *slice) {
    int64_t extent = x->map.shape[axis], step = slice->step == JF_NONE ? 1 : slice->step;
    if (step == 0)
        return fail(JF_ERROR_VALUE, "index: a slice of %s has a step of 0", describe(x).text);
    int64_t low = step < 0 ? -1 : 0;
    int64_t start = clamp_bound(slice->start, extent, low, step < 0 ? extent - 1 : 0);
    int64_t stop = clamp_bound(slice->stop, extent, low, step < 0 ? -1 : extent);
    int64_t count = divide_up(greater(step < 0 ? start - stop : stop - start, 0), magnitude(step));
    list->offset += count ? start * x->map.strides[axis] : 0;
    add_axis(list, count, x->map.strides[axis] * (count > 1 ? step : 1));
    return JF_OK;
}

static jf_status pick_index(axes_list *list, const var *x, int axis, int64_t index) {
    int64_t extent = x->map.shape[axis];
    if (index < -extent || index >= extent)
        return fail(JF_ERROR_INDEX, "index: %" PRId64 " is out of range for axis %d of %s", index,
                    axis, describe(x).text);
    list->offset += (index < 0 ? index + extent : index) * x->map.strides[axis];
    return JF_OK;
}

static jf_status apply_subscripts(axes_list *list, const var *x, int count,
                                  const jf_subscript *subscripts) {
    int kinds[JF_SUBSCRIPT_ELLIPSIS + 1] = {0}, rank = x->map.rank, axis = 0;
    if (count < 0 || (count && !subscripts))
        return fail(JF_ERROR_VALUE, "index: the subscripts are not a list");
    for (int k = 0; k < count; k++) {
        if ((unsigned)subscripts[k].kind > JF_SUBSCRIPT_ELLIPSIS)
            return fail(JF_ERROR_VALUE, "index: %d is not a kind of subscript",
                        (int)subscripts[k].kind);
        kinds[subscripts[k].kind]++;
    }
    int used = kinds[JF_SUBSCRIPT_INDEX] + kinds[JF_SUBSCRIPT_SLICE];
    if (used > rank)
        return fail(JF_ERROR_INDEX, "index: too many subscripts (%d) for %s", used,
                    describe(x).text);
    if (kinds[JF_SUBSCRIPT_ELLIPSIS] > 1)
        return fail(JF_ERROR_INDEX, "index: there can be only one ellipsis");
    if (kinds[JF_SUBSCRIPT_NEW_AXIS] > JF_MAX_DIMS - rank + kinds[JF_SUBSCRIPT_INDEX])
        return fail(JF_ERROR_INDEX, "index: the result would have more than %d axes", JF_MAX_DIMS);

    start_axes(list, x);
    for (const jf_subscript *s = subscripts; count--; s++) {
        if (s->kind == JF_SUBSCRIPT_INDEX)
            TRY(pick_index(list, x, axis++, s->start));
        else if (s->kind == JF_SUBSCRIPT_SLICE)
            TRY(add_slice(list, x, axis++, s));
        else if (s->kind == JF_SUBSCRIPT_NEW_AXIS)
            add_axis(list, 1, 0);
        else
            for (int left = rank - used; left; left--)
                copy_axis(list, x, axis++);
    }
    while (axis < rank)
        copy_axis(list, x, axis++);
    return JF_OK;
}

static bool is_at_hand(const var *x) {
    return x->cell->node->kind == NODE_DATA && !x->cell->node->traced && !x->cell->node->device &&
           !node_is_taped(x->cell->node) && !dtype_is_complex(x->dtype);
}

/* As a scalar it needs no launch to be read, and no later write has to copy the array for it. */
static node *read_element(const var *x) {
    uint64_t bits = 0;
    int size = dtypes[x->dtype].size;
    memcpy(&bits, x->cell->node->buffer->data + x->map.offset * size, size);
    return node_scalar(x->dtype, 0, NULL, x->dtype == JF_BOOL ? bits != 0 : bits);
}

var *array_index(const var *x, int count, const jf_subscript *subscripts) {
    axes_list list;
    if (apply_subscripts(&list, x, count, subscripts) != JF_OK)
        return NULL;
    var *view = view_of(x, &list);
    if (!view || list.rank || count > x->map.rank)
        return view;
    var *element = is_at_hand(view) ? var_from(read_element(view)) : var_copy(view, 0, NULL);
    var_free(view);
    return element;
}

var *array_slice(const var *x, int axis, int64_t start, int64_t stop, int64_t step) {
    axes_list list;
    if (check_axis("slice", x, x->map.rank, axis, &axis) != JF_OK)
        return NULL;
    const jf_subscript slice = {JF_SUBSCRIPT_SLICE, start, stop, step, JF_ABSENT};
    start_axes(&list, x);
    for (int k = 0; k < x->map.rank; k++) {
        if (k != axis)
            copy_axis(&list, x, k);
        else if (add_slice(&list, x, k, &slice))
            return NULL;
    }
    return view_of(x, &list);
}

/* Puts the shape in `list`, with any -1 worked out. */
static jf_status resolve_shape(axes_list *list, const var *x, int rank, const int64_t *shape) {
    if (rank < 0 || rank > JF_MAX_DIMS || (rank && !shape))
        return check_shape("reshape", x->dtype, rank, shape);
    int unknown = -1;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] == -1 && unknown >= 0)
            return fail(JF_ERROR_VALUE, "reshape: only one extent of %s can be -1",
                        describe_shape(rank, shape).text);
        unknown = shape[axis] == -1 ? axis : unknown;
        list->shape[axis] = shape[axis] == -1 ? 1 : shape[axis];
    }
    TRY(check_shape("reshape", x->dtype, rank, list->shape));
    int64_t size = shape_size(x->map.rank, x->map.shape), known = shape_size(rank, list->shape);
    if (unknown < 0 ? known != size : known == 0 || size % known)
        return fail(JF_ERROR_VALUE, "reshape: cannot give %s the shape %s", describe(x).text,
                    describe_shape(rank, shape).text);
    if (unknown >= 0)
        list->shape[unknown] = size / known;
    list->rank = rank;
    return JF_OK;
}

var *array_reshape(const var *x, int rank, const int64_t *shape, bool may_copy) {
    axes_list list = {0};
    if (resolve_shape(&list, x, rank, shape) != JF_OK)
        return NULL;
    int64_t dense_strides[JF_MAX_DIMS];
    layout dense = layout_dense(rank, list.shape, dense_strides);
    layout composed = {rank, list.shape, list.strides, 0};
    if (shape_size(rank, list.shape) == 0)
        return var_view(x, &dense);
    if (layout_compose(&dense, &x->map, &composed, &(axis_split){0}))
        return var_view(x, &composed);
    if (!may_copy)
        return REFUSE(JF_ERROR_VALUE, "reshape: this view, %s, has the shape %s only as a copy",
                      describe(x).text, describe_shape(rank, list.shape).text);
    return var_copy(x, rank, list.shape);
}

var *array_permute_dims(const var *x, int count, const int64_t *axes) {
    int rank = x->map.rank;
    uint64_t all;
    if (count != -1 && count != rank)
        return REFUSE(JF_ERROR_VALUE, "permute_dims: %s needs %d axes, not %d", describe(x).text,
                      rank, count);
    if (check_axes("permute_dims", x, count, axes, &all) != JF_OK)
        return NULL;
    axes_list list;
    start_axes(&list, x);
    for (int k = 0; k < rank; k++)
        copy_axis(&list, x, count == -1 ? rank - 1 - k : (int)(axes[k] + rank) % rank);
    return view_of(x, &list);
}

var *array_expand_dims(const var *x, int axis) {
    int rank = x->map.rank + 1;
    if (rank > JF_MAX_DIMS)
        return REFUSE(JF_ERROR_VALUE, "expand_dims: an array has at most %d axes", JF_MAX_DIMS);
    if (check_axis("expand_dims", x, rank, axis, &axis) != JF_OK)
        return NULL;
    axes_list list;
    start_axes(&list, x);
    for (int k = 0; k < rank; k++) {
        if (k == axis)
            add_axis(&list, 1, 0);
        else
            copy_axis(&list, x, k - (k > axis));
    }
    return view_of(x, &list);
}

var *array_squeeze(const var *x, int count, const int64_t *axes) {
    uint64_t chosen;
    if (check_axes("squeeze", x, count, axes, &chosen) != JF_OK)
        return NULL;
    axes_list list;
    start_axes(&list, x);
    for (int axis = 0; axis < x->map.rank; axis++) {
        bool single = x->map.shape[axis] == 1;
        if (has_axis(chosen, axis) && !single && count != -1)
            return REFUSE(JF_ERROR_VALUE, "squeeze: axis %d of %s does not have extent 1", axis,
                          describe(x).text);
        if (!has_axis(chosen, axis) || !single)
            copy_axis(&list, x, axis);
    }
    return view_of(x, &list);
}

var *array_broadcast_to(const var *x, int rank, const int64_t *shape) {
    if (check_shape("broadcast_to", x->dtype, rank, shape) != JF_OK ||
        check_stretch("broadcast_to", x, rank, shape) != JF_OK)
        return NULL;
    if (rank < x->map.rank)
        return REFUSE(JF_ERROR_VALUE, "broadcast_to: %s has more axes than the shape %s",
                      describe(x).text, describe_shape(rank, shape).text);
    int64_t strides[JF_MAX_DIMS];
    layout stretched = layout_broadcast(&x->map, rank, shape, strides);
    var *view = var_view(x, &stretched);
    if (view)
        view->read_only = true;
    return view;
}

var *array_part(const var *x, bool imaginary) {
    if (dtype_is_complex(x->dtype))
        return var_part(x, imaginary);
    var *part = imaginary ? array_constant(0, x->dtype, x->map.rank, x->map.shape) : var_alias(x);
    if (part && imaginary)
        part->read_only = true;
    return part;
}
