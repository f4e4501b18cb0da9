/* Runs a plan group by group. After each, its outputs become data and drop their inputs, so memory
 * is freed as soon as the last group that reads it has run.
 *
 * Two threads may compute the same node at once. They get the same bits, and the first to finish
 * settles it. */
#include "runtime/executor.h"

#include <pthread.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "fuse/plan.h"
#include "graph/tape.h"
#include "runtime/launch.h"
#include "runtime/placement.h"
#include "runtime/settings.h"

enum {
    BASE_TO_VIEWS = 8
};

bool may_overwrite(const node *base) {
    return base->references == 2 && base->buffer->references == 1 && !base->buffer->borrowed;
}

/* Without the lock. Fills in the outputs that have no memory yet. */
static jf_status allocate_outputs(const group *g, buffer **buffers, char **data) {
    for (int k = 0; k < g->array_count; k++) {
        if (g->arrays[k].role != ROLE_OUTPUT || data[k])
            continue;
        const node *n = g->arrays[k].node;
        if (!(buffers[k] = buffer_take(n ? n->device : g->device, g->arrays[k].bytes)))
            return error_status();
        data[k] = buffers[k]->data;
    }
    return JF_OK;
}

/* Roots that go to the caller's memory, and what runs the groups in place of `launch`. */
typedef struct deliveries {
    node *const *roots;
    void *const *destinations;
    int count;
    group_launcher *launcher;
    void *context;
} deliveries;

static char *destination_of(const deliveries *wanted, const node *n) {
    for (int k = 0; k < wanted->count; k++)
        if (wanted->roots[k] == n && !n->device)
            return wanted->destinations[k];
    return NULL;
}

static jf_status run_group(arena *memory, const group *g, const deliveries *wanted) {
    buffer **buffers = arena_take(memory, g->array_count, sizeof(buffer *));
    char **data = arena_take(memory, g->array_count, sizeof *data);
    if (!buffers || !data)
        return JF_ERROR_MEMORY;
    for (int k = 0; k < g->array_count; k++) {
        const group_array *array = &g->arrays[k];
        if (array->role == ROLE_INPUT) {
            data[k] = array->bytes ? array->node->buffer->data : NULL;
        } else if (array->base != NO_ARRAY && array->node->kind != NODE_DATA &&
                   may_overwrite(g->arrays[array->base].node) &&
                   tape_spares(array->node, g->arrays[array->base].node)) {
            buffers[k] = g->arrays[array->base].node->buffer;
            buffers[k]->references++;
            data[k] = buffers[k]->data;
        } else {
            data[k] = destination_of(wanted, array->node);
        }
    }
    graph_unlock();
    jf_status status = allocate_outputs(g, buffers, data);
    if (status == JF_OK)
        status = wanted->launcher ? wanted->launcher(wanted->context, g, data) : launch(g, data);
    graph_lock();
    for (int k = 0; k < g->array_count; k++) {
        node *n = g->arrays[k].node;
        if (status == JF_OK && buffers[k] && n && n->kind != NODE_DATA)
            node_settle(n, buffers[k]);
        buffer_release(buffers[k]);
    }
    return status;
}

static bool has_run(const group *g) {
    for (const group_array *array = g->arrays; array < g->arrays + g->array_count; array++)
        if (array->role == ROLE_OUTPUT && array->node && array->node->kind == NODE_DATA)
            return true;
    return false;
}

static jf_status run_group_once(arena *memory, const group *g, const deliveries *wanted) {
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    if (has_run(g))
        return JF_OK;
    graph_unlock();
    pthread_mutex_lock(&turn);
    graph_lock();
    jf_status status = has_run(g) ? JF_OK : run_group(memory, g, wanted);
    pthread_mutex_unlock(&turn);
    return status;
}

static bool reads_memory(const plan *made, const void *start, int64_t bytes) {
    for (const group *g = made->groups; g; g = g->next)
        for (const group_array *array = g->arrays; array < g->arrays + g->array_count; array++)
            if (array->node && array->node->kind == NODE_DATA && array->bytes &&
                ranges_overlap(array->node->buffer->data, array->bytes, start, bytes))
                return true;
    return false;
}

static jf_status run_plan(node *const *roots, int count, bool cutting, deliveries wanted) {
    TRY(settings_check());
    for (int k = 0; k < count; k++)
        if (roots[k]->traced)
            return fail(
                JF_ERROR_TYPE,
                "this array is traced: jit or jf_record notes what is done with it, and it has "
                "no value to read, branch on or take a shape from. Use where, or read the "
                "function's results");
    plan made = {0};
    jf_status status = plan_make(&made, roots, count, cutting);
    for (int k = 0; status == JF_OK && k < wanted.count; k++)
        if (reads_memory(&made, wanted.destinations[k], node_bytes(roots[k])))
            wanted.count = 0;
    while (status == JF_OK && made.groups) {
        const routine *called = made.groups->routine;
        status = called && called->once ? run_group_once(&made.memory, made.groups, &wanted)
                                        : run_group(&made.memory, made.groups, &wanted);
        plan_drop_first_group(&made);
    }
    plan_free(&made);
    return status;
}

static jf_status settle_scalar(node *n) {
    TRY(settings_check());
    buffer *own = buffer_take(ON_CPU, sizeof n->bits);
    if (!own)
        return JF_ERROR_MEMORY;
    memcpy(own->data, &n->bits, sizeof n->bits);
    node_settle(n, own);
    buffer_release(own);
    return JF_OK;
}

jf_status evaluate(node *const *roots, int count, bool cutting) {
    if (count == 1 && roots[0]->kind == NODE_SCALAR && roots[0]->size == 1 && !roots[0]->device)
        return settle_scalar(roots[0]);
    return run_plan(roots, count, cutting, (deliveries){0});
}

jf_status evaluate_with(node *const *roots, int count, group_launcher *launcher, void *context) {
    return run_plan(roots, count, false, (deliveries){.launcher = launcher, .context = context});
}

jf_status evaluate_into(node *const *roots, int count, void *const *destinations) {
    TRY(run_plan(roots, count, false, (deliveries){roots, destinations, count, NULL, NULL}));

    /* They were computed aside if the plan read the memory that they go to, or on a device. */
    for (int k = 0; k < count; k++) {
        if (roots[k]->kind == NODE_DATA && roots[k]->size) {
            graph_unlock();
            jf_status status = move_bytes(ON_CPU, destinations[k], roots[k]->device,
                                          roots[k]->buffer->data, node_bytes(roots[k]));
            graph_lock();
            TRY(status);
        }
    }
    return JF_OK;
}

bool has_only_small_views(const node *base) {
    if (node_bytes(base) < SMALLEST_SPARED_COPY)
        return false;
    int64_t room = base->size / BASE_TO_VIEWS;
    for (const node *view = base->first_view; view && room >= 0; view = view->next_view)
        room -= view->size;
    return base->first_view && room >= 0;
}

void detach_small_views(node *base) {
    if (base->traced || !has_only_small_views(base))
        return;
    node_retain(base);
    bool ready = evaluate(&base, 1, false) == JF_OK && has_only_small_views(base);
    while (ready && base->first_view) {
        node *view = node_retain(base->first_view);
        if (view->kind == NODE_GATHER || view->device) {
            ready = evaluate(&view, 1, false) == JF_OK;
            node_release(view);
            continue;
        }
        layout map = node_layout(view); /* stays valid even if another thread settles the view */
        graph_unlock();
        buffer *own = buffer_take(ON_CPU, node_bytes(view));
        if (own)
            layout_gather(&map, dtypes[base->dtype].size, base->buffer->data, own->data);
        graph_lock();
        if (own && view->kind == NODE_VIEW)
            node_settle(view, own);
        ready = own;
        buffer_release(own);
        node_release(view);
    }
    node_release(base);
}
