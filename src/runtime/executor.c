/* Runs a plan group by group. After each, its outputs become data and drop their inputs, so memory
 * is freed as soon as the last group that reads it has run.
 *
 * Two threads may compute the same node at once. They get the same bits, and the first to finish
 * settles it. */
#include "runtime/executor.h"

#include "base/error.h"
#include "fuse/plan.h"
#include "runtime/launch.h"
#include "runtime/memory.h"
#include "runtime/settings.h"

/* The update and this group are then all that can reach the base's memory. */
static bool can_update_in_place(const node *update, const node *base) {
    return update->kind == NODE_UPDATE && base->references == 2 && base->buffer->references == 1 &&
           !base->buffer->borrowed;
}

/* Without the lock. Fills in the outputs that have no memory yet. */
static jf_status allocate_outputs(const group *g, buffer **buffers, char **data) {
    for (int k = 0; k < g->array_count; k++) {
        if (g->arrays[k].role != ROLE_OUTPUT || buffers[k])
            continue;
        data[k] = memory_take(node_bytes(g->arrays[k].node));
        if (!data[k])
            return JF_ERROR_MEMORY;
        buffers[k] = buffer_new(&(buffer){data[k], memory_give, data[k], false, 0, NULL});
        if (!buffers[k]) {
            memory_give(data[k]);
            return JF_ERROR_MEMORY;
        }
    }
    return JF_OK;
}

static jf_status run_group(arena *memory, const group *g) {
    buffer **buffers = arena_take(memory, g->array_count, sizeof(buffer *));
    char **data = arena_take(memory, g->array_count, sizeof *data);
    if (!buffers || !data)
        return JF_ERROR_MEMORY;
    for (int k = 0; k < g->array_count; k++) {
        const group_array *array = &g->arrays[k];
        if (array->role == ROLE_INPUT) {
            data[k] = array->node->buffer->data;
        } else if (array->base != NO_ARRAY &&
                   can_update_in_place(array->node, g->arrays[array->base].node)) {
            buffers[k] = g->arrays[array->base].node->buffer;
            buffers[k]->references++;
            data[k] = buffers[k]->data;
        }
    }
    graph_unlock();
    jf_status status = allocate_outputs(g, buffers, data);
    if (status == JF_OK)
        status = launch(g, data);
    graph_lock();
    for (int k = 0; k < g->array_count; k++) {
        if (status == JF_OK && buffers[k] && g->arrays[k].node->kind != NODE_DATA)
            node_settle(g->arrays[k].node, buffers[k]);
        buffer_release(buffers[k]);
    }
    return status;
}

jf_status evaluate(node *const *roots, int count, bool cutting) {
    TRY(settings_check());
    plan made = {0};
    jf_status status = plan_make(&made, roots, count, cutting);
    while (status == JF_OK && made.groups) {
        status = run_group(&made.memory, made.groups);
        plan_drop_first_group(&made);
    }
    plan_free(&made);
    return status;
}
