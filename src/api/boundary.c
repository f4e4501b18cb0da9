#include "api/boundary.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "graph/growth.h"
#include "runtime/executor.h"

static _Thread_local float_mode host_mode;

/* A release callback may call in again while a call has dropped the lock. */
static _Thread_local int calls_open;

void enter(void) {
    if (calls_open++ == 0)
        host_mode = float_mode_enter();
    leaf_device = device_for_new_arrays();
    graph_lock();
}

jf_status leave(jf_status status) {
    if (--calls_open == 0)
        float_mode_leave(host_mode);
    graph_unlock();
    return status;
}

void cut_if_due(const var *x) {
    if (!x->cell || x->cell->node->traced || !growth_cuts_at(x->cell->node))
        return;
    node *root = node_retain(x->cell->node);
    /* Nobody asked for this evaluation, so a failure waits for one that somebody does ask for. */
    if (evaluate(&root, 1, true) != JF_OK)
        root->depth = 0;
    node_release(root);
}

jf_var leave_with(var *result) {
    if (result)
        cut_if_due(result);
    jf_var handle = result ? handle_for(result) : error_value();
    leave(JF_OK);
    return handle;
}

bool resolve_all(const jf_var *handles, int count, var **vars) {
    for (int k = 0; k < count; k++)
        if (!(vars[k] = resolve(handles[k])))
            return false;
    return true;
}
