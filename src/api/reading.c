/* The public functions that bring an array's elements to the host. Copies run without the lock. */
#include "api/reading.h"

#include "api/boundary.h"
#include "base/error.h"
#include "runtime/executor.h"
#include "runtime/memory.h"
#include "runtime/placement.h"

enum {
    /* A view comes from a device with the gaps in it, unless they add more than this. */
    MOST_IDLE_BYTES = 64 << 10
};

jf_status check_destination(const char *name, const var *x, const void *out, size_t size) {
    if (size != (size_t)var_bytes(x) || (size && !out))
        return fail(JF_ERROR_VALUE, "%s: %s takes %zu bytes, but the destination has %zu", name,
                    describe(x).text, (size_t)var_bytes(x), out ? size : 0);
    return JF_OK;
}

/* A var like `x` over `n`, in a cell of its own. */
static var *read_only_over(node *n, const var *x, const layout *map) {
    var *whole = var_from(n);
    var *view = whole ? var_view(whole, map) : NULL;
    var_free(whole);
    if (view) {
        view->dtype = x->dtype;
        view->read_only = true;
    }
    return view;
}

/* A read-only var with the present elements of `x`, evaluated, in a cell of its own. */
static var *take_snapshot(var *x) {
    int64_t strides[JF_MAX_DIMS];
    layout map;
    node *target = x ? var_target(x, &map, strides) : NULL;
    var *snapshot = target ? read_only_over(target, x, &map) : NULL;
    if (!snapshot || evaluate(&snapshot->cell->node, 1, false) == JF_OK)
        return snapshot;
    var_free(snapshot);
    return NULL;
}

static bool is_on_device(const var *snapshot) {
    return snapshot && snapshot->cell->node->device && var_bytes(snapshot);
}

static int64_t spanned_bytes(const var *x) {
    span reach = span_of(&x->map);
    return (reach.high - reach.low + 1) * dtypes[x->dtype].size;
}

static jf_status download_span(const var *snapshot, char *to) {
    const buffer *memory = snapshot->cell->node->buffer;
    int64_t start = span_of(&snapshot->map).low * dtypes[snapshot->dtype].size;
    graph_unlock();
    jf_status status =
        move_bytes(ON_CPU, to, memory->device, memory->data + start, spanned_bytes(snapshot));
    graph_lock();
    return status;
}

static var *downloaded(const var *snapshot) {
    int64_t bytes = spanned_bytes(snapshot), size = bytes / dtypes[snapshot->dtype].size;
    storage form = storage_for(snapshot->dtype, 1, &size);
    char *data = memory_take(bytes);
    node *host = data && download_span(snapshot, data) == JF_OK
                     ? node_taking(ON_CPU, data, form.dtype, form.rank, form.shape)
                     : NULL;
    if (!host)
        memory_give(data);
    layout map = snapshot->map;
    map.offset -= span_of(&map).low;
    return read_only_over(host, snapshot, &map);
}

/* These two take over their snapshot, which may be NULL. */

static var *without_wide_gaps(var *snapshot) {
    if (!is_on_device(snapshot) || spanned_bytes(snapshot) - var_bytes(snapshot) <= MOST_IDLE_BYTES)
        return snapshot;
    leaf_device = snapshot->cell->node->device;
    var *dense = var_copy(snapshot, snapshot->map.rank, snapshot->map.shape);
    var_free(snapshot);
    snapshot = take_snapshot(dense);
    var_free(dense);
    return snapshot;
}

static var *on_host(var *snapshot) {
    snapshot = without_wide_gaps(snapshot);
    if (!is_on_device(snapshot))
        return snapshot;
    var *copy = downloaded(snapshot);
    var_free(snapshot);
    return copy;
}

jf_status jf_read(jf_var x, void *out, size_t size) {
    enter();
    var *v = resolve(x);
    if (v && check_destination("read", v, out, size) != JF_OK)
        return leave(error_status());
    var *snapshot = without_wide_gaps(take_snapshot(v));
    if (snapshot && !layout_is_contiguous(&snapshot->map))
        snapshot = on_host(snapshot);
    if (!snapshot)
        return leave(error_status());
    jf_status status = JF_OK;
    if (is_on_device(snapshot)) {
        status = download_span(snapshot, out);
    } else if (size) {
        const char *data = snapshot->cell->node->buffer->data;
        graph_unlock();
        layout_gather(&snapshot->map, dtypes[snapshot->dtype].size, data, out);
        graph_lock();
    }
    var_free(snapshot);
    return leave(status);
}

static jf_var show(jf_var x, bool to_host, const void **data, int64_t *strides) {
    static const int64_t nothing = 0;
    enter();
    var *v = resolve(x);
    if (v && (!data || (v->map.rank && !strides)))
        return leave_with(REFUSE(JF_ERROR_VALUE, "snapshot: a destination is NULL"));
    var *snapshot = to_host ? on_host(take_snapshot(v)) : take_snapshot(v);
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

jf_var jf_snapshot(jf_var x, const void **data, int64_t *strides) {
    return show(x, true, data, strides);
}

jf_var snapshot_in_place(jf_var x, const void **data, int64_t *strides) {
    return show(x, false, data, strides);
}
