/* From complex vars to their parts, and back. */
#include "array/complex.h"

#include "array/array.h"

layout part_layout(const layout *map, bool imaginary, int64_t *strides) {
    for (int axis = 0; axis < map->rank; axis++)
        strides[axis] = 2 * map->strides[axis];
    return (layout){map->rank, map->shape, strides, 2 * map->offset + imaginary};
}

static node *part_node(const var *x, bool imaginary, jf_dtype dtype) {
    if (!x->cell)
        return constant(dtype, imaginary ? x->weak.imag : x->weak.real, 0, NULL);
    int64_t strides[JF_MAX_DIMS];
    layout map = part_layout(&x->map, imaginary, strides);
    return node_cast(node_view(x->cell->node, &map), dtype);
}

parts parts_as(const char *name, const var *x, jf_dtype dtype) {
    jf_dtype real = dtype_of_parts(dtype);
    if (dtype_is_complex(x->dtype))
        return (parts){part_node(x, false, real), part_node(x, true, real)};
    return (parts){node_as(name, x, real), constant(real, 0, x->map.rank, x->map.shape)};
}

parts parts_stretched(const char *name, const var *x, jf_dtype dtype, int rank,
                      const int64_t *shape) {
    if (check_stretch(name, x, rank, shape) != JF_OK)
        return (parts){0};
    parts value = parts_as(name, x, dtype);
    return (parts){node_broadcast(value.re, rank, shape), node_broadcast(value.im, rank, shape)};
}

var *var_from_parts(parts value, int rank, const int64_t *shape) {
    node *pair =
        node_pair(node_broadcast(value.re, rank, shape), node_broadcast(value.im, rank, shape));
    return pair ? var_typed(pair, dtype_promote(pair->dtype, JF_COMPLEX64), rank, shape) : NULL;
}

var *var_part(const var *x, bool imaginary) {
    if (!x->cell)
        return var_weak((weak_scalar){JF_FLOAT64, .real = imaginary ? x->weak.imag : x->weak.real});
    int64_t strides[JF_MAX_DIMS];
    layout map = part_layout(&x->map, imaginary, strides);
    var *part = var_view(x, &map);
    if (part)
        part->dtype = dtype_of_parts(x->dtype);
    return part;
}
