#include "array/var.h"

#include <stdlib.h>

#include "array/array.h"
#include "array/complex.h"
#include "base/error.h"
#include "graph/tape.h"

_Thread_local uint32_t cell_recording;

static var *new_var(cell *c, jf_dtype dtype, const layout *map) {
    var *x = malloc(sizeof *x + 2 * sizeof(int64_t) * map->rank);
    if (!x) {
        fail_memory();
        return NULL;
    }
    *x = (var){.cell = c, .dtype = dtype};
    x->map = (layout){map->rank, x->storage, x->storage + map->rank, map->offset};
    for (int axis = 0; axis < map->rank; axis++) {
        x->storage[axis] = map->shape[axis];
        x->map.strides[axis] = map->strides[axis];
    }
    if (c)
        c->references++;
    return x;
}

var *var_weak(weak_scalar value) {
    var *x = new_var(NULL, value.dtype, &(layout){0});
    if (x) {
        x->weak = value;
        x->read_only = true;
    }
    return x;
}

storage storage_for(jf_dtype dtype, int rank, const int64_t *shape) {
    storage form = {dtype_of_parts(dtype), 1, {2 * shape_size(rank, shape)}};
    if (!dtype_is_complex(dtype))
        for (form.rank = 0; form.rank < rank; form.rank++)
            form.shape[form.rank] = shape[form.rank];
    return form;
}

var *var_typed(node *n, jf_dtype dtype, int rank, const int64_t *shape) {
    if (!n)
        return NULL;
    cell *c = calloc(1, sizeof *c);
    if (!c) {
        fail_memory();
        return NULL;
    }
    c->recording = cell_recording;
    int64_t strides[JF_MAX_DIMS];
    layout dense = layout_dense(rank, shape, strides);
    var *x = new_var(c, dtype, &dense);
    if (x)
        c->node = node_retain(n);
    else
        free(c);
    return x;
}

var *var_shaped(node *n, int rank, const int64_t *shape) {
    return n ? var_typed(n, n->dtype, rank, shape) : NULL;
}

var *var_from(node *n) {
    return n ? var_shaped(n, n->rank, n->shape) : NULL;
}

var *var_view(const var *x, const layout *map) {
    var *owner = var_is_weak(x) ? var_copy(x, 0, NULL) : NULL;
    if (var_is_weak(x) && !owner)
        return NULL;
    var *view = new_var(owner ? owner->cell : x->cell, x->dtype, map);
    if (view)
        view->read_only = x->read_only;
    var_free(owner);
    return view;
}

var *var_alias(const var *x) {
    return x->cell ? var_view(x, &x->map) : var_weak(x->weak);
}

static void let_go(node *n) {
    node_orphan(n);
    node_release(n);
}

void cell_unwatch(cell *c) {
    if (c->watched)
        tape_unwatch(c->watched);
    node_release(c->watched);
    c->watched = NULL;
}

void var_free(var *x) {
    if (!x)
        return;
    node_release(x->part);
    if (x->cell && --x->cell->references == 0) {
        cell_unwatch(x->cell);
        let_go(x->cell->node);
        free(x->cell);
    }
    free(x);
}

void cell_repoint(cell *c, node *n) {
    node *old = c->node;
    c->node = node_retain(n);
    c->version++;
    let_go(old);
}

static bool has_part(const var *x) {
    return x->part && (!x->cell || x->part_version == x->cell->version);
}

node *var_node(const var *x) {
    if (dtype_is_complex(x->dtype))
        return REFUSE(JF_ERROR_TYPE, "this function takes real numbers, not %s", describe(x).text);
    if (!x->cell)
        return weak_node(NULL, &x->weak, x->dtype);
    if (x->promotes_weakly)
        return node_parameter(x->dtype, x->cell->node->bits);
    return has_part(x) ? x->part : node_view(x->cell->node, &x->map);
}

node *var_elements(const var *x) {
    if (!dtype_is_complex(x->dtype))
        return var_node(x);
    if (x->cell && layout_is_dense(&x->map) && var_bytes(x) == node_bytes(x->cell->node))
        return x->cell->node;
    parts value = parts_as(NULL, x, x->dtype);
    return node_pair(value.re, value.im);
}

var *var_copy(const var *x, int rank, const int64_t *shape) {
    return var_typed(node_own(var_elements(x)), x->dtype, rank, shape);
}

node *node_own(node *n) {
    bool tied = n && (n->kind == NODE_VIEW || (n->kind == NODE_DATA && n->reads_borrowed));
    return tied ? node_op(OP_COPY, n, NULL, NULL) : n;
}

/* A view of part of a pending array is computed alone, unless the whole has to be stored anyway.
 * Or unless it reads borrowed memory: the view's own views and writes would go back to that. */
static bool needs_whole_cell(const var *x) {
    const node *whole = x->cell->node;
    int64_t distinct = 1;
    for (int axis = 0; axis < x->map.rank; axis++)
        distinct *= x->map.strides[axis] || !x->map.shape[axis] ? x->map.shape[axis] : 1;
    return distinct * dtypes[x->dtype].size == node_bytes(whole) || whole->reads_borrowed ||
           whole->kind == NODE_DATA || node_needs_memory(whole);
}

node *var_target(var *x, layout *map, int64_t *strides) {
    if (!has_part(x)) {
        node_release(x->part);
        x->part = NULL;
        if (x->cell && needs_whole_cell(x)) {
            *map = x->map;
            return x->cell->node;
        }
        node *part = var_elements(x);
        if (!part)
            return NULL;
        x->part = node_retain(part);
        x->part_version = x->cell ? x->cell->version : 0;
    }
    *map = layout_dense(x->map.rank, x->map.shape, strides);
    return x->part;
}
