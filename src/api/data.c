/* The public functions that bring data in, and evaluate. Copies run without the lock. */
#include <stdlib.h>

#include "api/boundary.h"
#include "api/devices.h"
#include "api/reading.h"
#include "array/array.h"
#include "base/error.h"
#include "base/numbers.h"
#include "device/device.h"
#include "runtime/executor.h"
#include "runtime/placement.h"

static jf_status check_memory(const char *name, const void *data, jf_dtype dtype, int ndim,
                              const int64_t *shape) {
    TRY(check_shape(name, dtype, ndim, shape));
    if (!data && shape_size(ndim, shape))
        return fail(JF_ERROR_VALUE, "%s: the data is NULL", name);
    return JF_OK;
}

jf_var jf_asarray(const void *data, jf_dtype dtype, int ndim, const int64_t *shape) {
    device_id device = device_for_new_arrays();
    bool valid = check_memory("asarray", data, dtype, ndim, shape) == JF_OK &&
                 (!device || device_check_dtype(device, dtype) == JF_OK);
    size_t bytes = valid ? shape_size(ndim, shape) * dtypes[dtype].size : 0;
    char *copy = bytes ? take_on(device, bytes) : NULL;
    bool copied = copy && move_bytes(device, copy, ON_CPU, data, bytes) == JF_OK;
    enter();
    if (!bytes)
        return leave_with(valid ? array_constant(0, dtype, ndim, shape) : NULL);
    storage form = storage_for(dtype, ndim, shape);
    node *n = copied ? node_taking(device, copy, form.dtype, form.rank, form.shape) : NULL;
    jf_var x = leave_with(var_typed(n, dtype, ndim, shape));
    if (!n)
        give_on(device, copy);
    return x;
}

jf_var borrow_on(device_id device, const void *data, jf_dtype dtype, int ndim, const int64_t *shape,
                 const int64_t *strides, void (*release)(void *context), void *context) {
    enter();
    if (check_memory("borrow", data, dtype, ndim, shape) != JF_OK)
        return leave_with(NULL);
    int64_t own_strides[JF_MAX_DIMS];
    layout map = layout_dense(ndim, shape, own_strides);
    for (int axis = 0; strides && axis < ndim; axis++)
        own_strides[axis] = strides[axis];
    var *x = array_borrow(device, (char *)data, dtype, &map);
    jf_var handle = x ? handle_for(x) : error_value();

    /* Only now can nothing fail. */
    if (x && resolve(handle)) {
        x->cell->node->buffer->release = release;
        x->cell->node->buffer->context = context;
    }
    leave(JF_OK);
    return handle;
}

jf_var jf_borrow(const void *data, jf_dtype dtype, int ndim, const int64_t *shape,
                 const int64_t *strides, void (*release)(void *context), void *context) {
    return borrow_on(ON_CPU, data, dtype, ndim, shape, strides, release, context);
}

/* Drops the lock while it waits. */
static jf_status wait_for_devices(node *const *roots, int count) {
    for (int k = 0; k < count; k++) {
        device_id device = roots[k]->device;
        if (!device || (k && device == roots[k - 1]->device))
            continue;
        graph_unlock();
        jf_status status = device_finish(device);
        graph_lock();
        TRY(status);
    }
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
    if (status == JF_OK)
        status = wait_for_devices(roots, found);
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
