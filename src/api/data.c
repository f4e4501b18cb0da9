/* The public functions that move data in and out, and evaluate. Copies run without the lock. */
#include <stdlib.h>
#include <string.h>

#include "api/boundary.h"
#include "array/array.h"
#include "base/error.h"
#include "base/numbers.h"
#include "runtime/executor.h"
#include "runtime/memory.h"

static jf_status check_memory(const char *name, const void *data, jf_dtype dtype, int ndim,
                              const int64_t *shape) {
    TRY(check_shape(name, dtype, ndim, shape));
    if (!data && shape_size(ndim, shape))
        return fail(JF_ERROR_VALUE, "%s: the data is NULL", name);
    return JF_OK;
}

jf_var jf_asarray(const void *data, jf_dtype dtype, int ndim, const int64_t *shape) {
    bool valid = check_memory("asarray", data, dtype, ndim, shape) == JF_OK;
    size_t bytes = valid ? shape_size(ndim, shape) * dtypes[dtype].size : 0;
    char *copy = bytes ? memory_take(bytes) : NULL;
    if (copy)
        memcpy(copy, data, bytes);
    enter();
    if (!copy)
        return leave_with(valid && !bytes ? array_constant(0, dtype, ndim, shape) : NULL);
    storage form = storage_for(dtype, ndim, shape);
    node *n = node_data(form.dtype, form.rank, form.shape,
                        &(buffer){copy, memory_give, copy, false, 0, NULL});
    if (!n)
        memory_give(copy);
    return leave_with(var_typed(n, dtype, ndim, shape));
}

jf_var jf_borrow(const void *data, jf_dtype dtype, int ndim, const int64_t *shape,
                 const int64_t *strides, void (*release)(void *context), void *context) {
    enter();
    if (check_memory("borrow", data, dtype, ndim, shape) != JF_OK)
        return leave_with(NULL);
    int64_t own_strides[JF_MAX_DIMS];
    layout map = layout_dense(ndim, shape, own_strides);
    for (int axis = 0; strides && axis < ndim; axis++)
        own_strides[axis] = strides[axis];
    var *x = array_borrow((char *)data, dtype, &map);
    jf_var handle = x ? handle_for(x) : error_value();

    /* Only now can nothing fail. */
    if (x && resolve(handle)) {
        x->cell->node->buffer->release = release;
        x->cell->node->buffer->context = context;
    }
    leave(JF_OK);
    return handle;
}

static jf_status check_destination(const char *name, const var *x, const void *out, size_t size) {
    if (size != (size_t)var_bytes(x) || (size && !out))
        return fail(JF_ERROR_VALUE, "%s: %s takes %zu bytes, but the destination has %zu", name,
                    describe(x).text, (size_t)var_bytes(x), out ? size : 0);
    return JF_OK;
}

static node *root_for_destination(const var *x, int k, void *const *destinations,
                                  const size_t *sizes) {
    if (check_destination("eval_into", x, destinations[k], sizes[k]) != JF_OK)
        return NULL;
    if (sizes[k] && (uintptr_t)destinations[k] % dtypes[dtype_of_parts(x->dtype)].size)
        return REFUSE(JF_ERROR_VALUE, "eval_into: destination %d is not aligned for %s", k,
                      dtypes[x->dtype].name);
    for (int other = 0; other < k; other++)
        if (ranges_overlap(destinations[k], var_bytes(x), destinations[other],
                           (int64_t)sizes[other]))
            return REFUSE(JF_ERROR_VALUE, "eval_into: destinations %d and %d overlap", other, k);
    return node_private_copy(var_elements(x));
}

/* With no destinations, into memory of their own. */
static jf_status evaluate_all(int count, const jf_var *arrays, void *const *destinations,
                              const size_t *sizes) {
    node **roots = malloc((count + (size_t)1) * sizeof(node *));
    if (!roots)
        return fail_memory();
    enter();
    int found = 0;
    for (; found < count; found++) {
        int64_t strides[JF_MAX_DIMS];
        var *x = resolve(arrays[found]);
        roots[found] = !x             ? NULL
                       : destinations ? root_for_destination(x, found, destinations, sizes)
                                      : var_target(x, &(layout){0}, strides);
        if (!roots[found])
            break;
        node_retain(roots[found]);
    }
    jf_status status = found < count  ? error_status()
                       : destinations ? evaluate_into(roots, count, destinations)
                                      : evaluate(roots, count, false);
    while (found)
        node_release(roots[--found]);
    free(roots);
    return leave(status);
}

jf_status jf_eval(int count, const jf_var *arrays) {
    if (count < 0 || (count && !arrays))
        return fail(JF_ERROR_VALUE, "eval: the arrays are not a list");
    /* A plan's results are evaluated anyway, so what is recorded may ask for that. */
    return cell_recording ? JF_OK : evaluate_all(count, arrays, NULL, NULL);
}

jf_status jf_eval_into(int count, const jf_var *arrays, void *const *destinations,
                       const size_t *sizes) {
    if (count < 0 || (count && (!arrays || !destinations || !sizes)))
        return fail(JF_ERROR_VALUE, "eval_into: the arrays, destinations or sizes are not a list");
    return evaluate_all(count, arrays, destinations, sizes);
}

/* A read-only var with the present elements of `x`, evaluated, in a cell of its own. */
static var *take_snapshot(var *x) {
    int64_t strides[JF_MAX_DIMS];
    layout map;
    var *whole = x ? var_from(var_target(x, &map, strides)) : NULL;
    var *snapshot = whole ? var_view(whole, &map) : NULL;
    var_free(whole);
    if (!snapshot)
        return NULL;
    snapshot->dtype = x->dtype;
    snapshot->read_only = true;
    if (evaluate(&snapshot->cell->node, 1, false) == JF_OK)
        return snapshot;
    var_free(snapshot);
    return NULL;
}

jf_status jf_read(jf_var x, void *out, size_t size) {
    enter();
    var *v = resolve(x);
    if (v && check_destination("read", v, out, size) != JF_OK)
        return leave(error_status());
    var *snapshot = take_snapshot(v);
    if (!snapshot)
        return leave(error_status());
    if (size) {
        const char *data = snapshot->cell->node->buffer->data;
        graph_unlock();
        layout_gather(&snapshot->map, dtypes[snapshot->dtype].size, data, out);
        graph_lock();
    }
    var_free(snapshot);
    return leave(JF_OK);
}

jf_var jf_snapshot(jf_var x, const void **data, int64_t *strides) {
    static const int64_t nothing = 0;
    enter();
    var *v = resolve(x);
    if (v && (!data || (v->map.rank && !strides)))
        return leave_with(REFUSE(JF_ERROR_VALUE, "snapshot: a destination is NULL"));
    var *snapshot = take_snapshot(v);
    if (snapshot) {
        const layout *map = &snapshot->map;
        *data = var_bytes(snapshot) ? snapshot->cell->node->buffer->data +
                                          map->offset * dtypes[snapshot->dtype].size
                                    : (const char *)&nothing;
        for (int axis = 0; axis < map->rank; axis++)
            strides[axis] = map->strides[axis];
    }
    return leave_with(snapshot);
}
