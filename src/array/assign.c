/* Writes through views. */
#include "array/array.h"
#include "array/complex.h"
#include "base/error.h"
#include "graph/planes.h"

jf_status check_stretch(const char *name, const var *x, int rank, const int64_t *shape) {
    for (int own = 0; own < x->map.rank; own++) {
        int axis = own + rank - x->map.rank;
        if (x->map.shape[own] != 1 && (axis < 0 || x->map.shape[own] != shape[axis]))
            return fail(JF_ERROR_VALUE, "%s: cannot broadcast %s to the shape %s", name,
                        describe(x).text, describe_shape(rank, shape).text);
    }
    return JF_OK;
}

node *node_stretched(const char *name, const var *x, jf_dtype dtype, int rank,
                     const int64_t *shape) {
    return check_stretch(name, x, rank, shape) == JF_OK
               ? node_broadcast(node_as(name, x, dtype), rank, shape)
               : NULL;
}

static bool same_elements(const var *a, const var *b) {
    return a->cell == b->cell && a->dtype == b->dtype && a->map.offset == b->map.offset &&
           shapes_equal(a->map.rank, a->map.shape, b->map.rank, b->map.shape) &&
           shapes_equal(a->map.rank, a->map.strides, b->map.rank, b->map.strides);
}

/* `base`, with `value` in a region that is not empty. */
static node *written(node *base, const layout *region, node *value) {
    if (!base || !value)
        return NULL;
    return value->size == base->size && layout_is_dense(region) ? node_own(value)
                                                                : planes_write(base, region, value);
}

static node *written_in_parts(const var *target, parts value) {
    const layout *region = &target->map;
    node *base = target->cell->node;
    if (var_bytes(target) == node_bytes(base) && layout_is_dense(region))
        return node_pair(value.re, value.im);
    int64_t strides[JF_MAX_DIMS];
    layout real = part_layout(region, false, strides), imag = part_layout(region, true, strides);
    return written(written(base, &real, value.re), &imag, value.im);
}

jf_status array_assign(var *target, const var *value) {
    TRY(check_writable(target));
    if (!var_is_weak(value))
        TRY(check_same_device(target->cell->node->device, value->cell->node->device));
    if (same_elements(target, value))
        return JF_OK;
    const layout *region = &target->map;
    bool empty = var_bytes(target) == 0;
    node *n;
    if (dtype_is_complex(target->dtype)) {
        parts given = parts_stretched("assign", value, target->dtype, region->rank, region->shape);
        n = empty ? given.im : written_in_parts(target, given);
    } else {
        n = node_stretched("assign", value, target->dtype, region->rank, region->shape);
        n = empty ? n : written(target->cell->node, region, n);
    }
    if (!n)
        return error_status();
    if (!empty)
        cell_repoint(target->cell, n);
    return JF_OK;
}
