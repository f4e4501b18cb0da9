/* Orders the taped nodes beneath a result, and walks back through them. See backward.h. */
#include "api/boundary.h"
#include "api/compose.h"
#include "base/numbers.h"
#include "gradient/backward.h"

enum {
    FUSED_READERS = 2
};

typedef struct pass {
    arena memory;
    uint64_t oldest_watch; /* of those asked for; what is older lies beneath none of them */
    entry *first;
} pass;

/* While the walk runs, a node's `visit` points at its entry. */
static entry *entry_of(const node *n) {
    return (entry *)n->visit;
}

static entry *open_entry(pass *p, node *n) {
    recipe made = node_recipe(n);
    entry *e = arena_take(&p->memory, 1, sizeof *e);
    entry **inputs = arena_take(&p->memory, made.input_count, sizeof(entry *));
    if (!e || !inputs)
        return NULL;
    *e = (entry){.node = node_retain(n), .made = made, .inputs = inputs};
    for (int k = 0; k < made.input_count; k++)
        node_retain(n->inputs[k]);
    n->visit = (struct visit *)e;
    return e;
}

static bool is_watched(const node *n, node *const *watched, int count) {
    bool is_copy = n->code == OP_COPY && node_recipe(n).bits;
    for (int k = 0; (is_copy || !n->size) && k < count; k++)
        if (watched[k] == n)
            return true;
    return false;
}

static void close_entry(pass *p, entry *e) {
    const node *n = e->node;
    e->wanted = e->asked;
    for (int k = 0; k < e->made.input_count; k++) {
        entry *input = entry_of(n->inputs[k]);
        e->inputs[k] = input && input->wanted ? input : NULL;
        e->wanted |= e->inputs[k] != NULL;
    }
    e->wanted_part = (span){0, n->size - 1};
    if (e->made.kind == NODE_UPDATE) {
        layout region = layout_of(e);
        span base = e->inputs[0] ? e->inputs[0]->wanted_part : (span){n->size, -1};
        span own = span_of(&region);
        e->wanted_part =
            e->inputs[1] ? (span){lesser(base.low, own.low), greater(base.high, own.high)} : base;
    }
    e->next = p->first;
    p->first = e;
}

static bool may_lead_there(const pass *p, const node *n) {
    return n->newest_watch >= p->oldest_watch && !n->visit && node_is_taped(n);
}

/* Lists what is taped beneath `root`, and finds the entry of each watched node that is there. */
static jf_status order_beneath(pass *p, node *root, node *const *watched, int count,
                               entry **found) {
    bool starts = may_lead_there(p, root);
    entry *e = starts ? open_entry(p, root) : NULL;
    jf_status status = e || !starts ? JF_OK : JF_ERROR_MEMORY;
    while (e) {
        if (status != JF_OK || e->inputs_seen == e->made.input_count) {
            e->asked = is_watched(e->node, watched, count);
            close_entry(p, e);
            e = e->caller;
            continue;
        }
        node *input = e->node->inputs[e->inputs_seen++];
        if (!may_lead_there(p, input))
            continue;
        entry *beneath = open_entry(p, input);
        if (beneath)
            beneath->caller = e;
        status = beneath ? JF_OK : JF_ERROR_MEMORY;
        e = beneath ? beneath : e;
    }
    for (int k = 0; k < count; k++)
        found[k] = entry_of(watched[k]);
    for (e = p->first; e; e = e->next)
        e->node->visit = NULL;
    return status;
}

static bool hands_on(const entry *e) {
    for (int k = 0; k < e->made.input_count; k++)
        if (e->inputs[k])
            return true;
    return false;
}

static void drop_cotangent(entry *e) {
    node_release(e->sum);
    e->sum = NULL;
    for (; e->pieces; e->pieces = e->pieces->next)
        node_release(e->pieces->value);
}

static entry *beneath_views(entry *e) {
    while (e->made.kind == NODE_VIEW && e->inputs[0])
        e = e->inputs[0];
    return e;
}

/* A recursive network reads its weights at other places for each sample, so one kernel for the sum
 * of a weight's cotangents would be a new one almost every time. A formula with no layers in it,
 * which is to say hardly a call, still gets one. */
static void find_shared(const pass *p) {
    int calls = 0;
    for (const entry *e = p->first; e; e = e->next) {
        calls += e->wanted && e->made.kind == NODE_CALL;
        for (int k = 0; k < e->made.input_count; k++)
            if (e->inputs[k])
                e->inputs[k]->readers += e->made.kind == NODE_VIEW ? e->readers : 1;
    }
    for (entry *e = p->first; e && calls > FUSED_READERS; e = e->next) {
        const entry *base = beneath_views(e);
        e->shared = base->asked && base->readers > FUSED_READERS;
    }
}

/* A cotangent is let go as soon as it has been handed on, or an evaluation on the way would keep
 * it. */
static jf_status go_backward(pass *p) {
    const node *root = p->first->node;
    find_shared(p);
    leaf_device = root->device;
    TRY(add_whole(p->first, constant(root->dtype, 1, root->rank, root->shape)));
    for (entry *e = p->first; e; e = e->next) {
        leaf_device = e->node->device;
        TRY(finish_cotangent(e));
        if (e->results)
            TRY(apply_call_rule(&p->memory, e));
        else if (e->sum && hands_on(e))
            TRY(apply_rule(&p->memory, e));
        for (int k = 0; e->results && k < node_call_record(e->node)->output_count; k++)
            if (e->results[k])
                drop_cotangent(e->results[k]);
        if (!e->asked && e->made.kind != NODE_RESULT)
            drop_cotangent(e);
    }
    return JF_OK;
}

static void end_pass(pass *p) {
    for (entry *e = p->first; e; e = e->next) {
        drop_cotangent(e);
        for (int k = 0; k < e->made.input_count; k++)
            node_release(e->node->inputs[k]);
        node_release(e->node);
    }
    arena_free(&p->memory);
}

static jf_status check_watched(const char *name, const var *x) {
    if (!x)
        return error_status();
    const node *watched = x->cell ? x->cell->watched : NULL;
    if (!watched || !layout_is_dense(&x->map) ||
        !shapes_equal(x->map.rank, x->map.shape, watched->rank, watched->shape))
        return fail(JF_ERROR_VALUE,
                    "%s: %s is not being watched; only an array from jf_watch has a gradient", name,
                    describe(x).text);
    return JF_OK;
}

/* Holds the first `*held` of the watched nodes. */
static jf_status find_gradients(pass *p, jf_var y, int count, const jf_var *given, node **watched,
                                int *held, jf_var *gradients) {
    entry **found = arena_take(&p->memory, count, sizeof(entry *));
    const var *result = found && watched ? resolve(y) : NULL;
    if (!result)
        return error_status();
    if (!dtype_is_float(result->dtype))
        return fail(JF_ERROR_TYPE, "grad: the result must be a real float, not %s",
                    describe(result).text);
    if (shape_size(result->map.rank, result->map.shape) != 1)
        return fail(JF_ERROR_VALUE, "grad: the result must have one element, but is %s",
                    describe(result).text);
    for (; *held < count; ++*held) {
        const var *x = resolve(given[*held]);
        TRY(check_watched("grad", x));
        const node *n = watched[*held] = node_retain(x->cell->watched);
        p->oldest_watch = n->newest_watch < p->oldest_watch ? n->newest_watch : p->oldest_watch;
    }
    node *root = var_node(result);
    TRY(root ? order_beneath(p, root, watched, count, found) : error_status());
    if (p->first && p->first->wanted)
        TRY(go_backward(p));
    TRY(reserve_handles(count));
    for (int k = 0; k < count; k++) {
        const node *n = watched[k];
        leaf_device = n->device;
        node *sum =
            found[k] && found[k]->sum ? found[k]->sum : constant(n->dtype, 0, n->rank, n->shape);
        var *gradient = var_shaped(node_own(beneath_reshapes(sum)), n->rank, n->shape);
        if (!gradient)
            return error_status();
        gradients[k] = handle_for(gradient);
    }
    return JF_OK;
}

jf_status jf_grad(jf_var y, int count, const jf_var *watched, jf_var *gradients) {
    if (count < 0 || (count && (!watched || !gradients)))
        return fail(JF_ERROR_VALUE, "grad: the watched arrays or the gradients are not a list");
    const composition c = compose_begin("grad", 1, &y);
    jf_status status = JF_OK;
    if (c.open) {
        pass p = {.oldest_watch = UINT64_MAX};
        node **nodes = arena_take(&p.memory, count, sizeof(node *));
        int held = 0;
        enter();
        status = find_gradients(&p, y, count, watched, nodes, &held, gradients);
        while (held)
            node_release(nodes[--held]);
        end_pass(&p);
        leave(status);
    }
    return compose_end_all(&c, status, count, gradients);
}

static var *watch(const var *x) {
    if (!dtype_is_float(x->dtype))
        return REFUSE(JF_ERROR_TYPE, "watch: only real floats have gradients, not %s",
                      describe(x).text);
    node *n = tape_watch(var_node(x));
    var *watched = var_from(n);
    if (watched)
        watched->cell->watched = node_retain(n);
    else if (n)
        tape_unwatch(n);
    return watched;
}

jf_var jf_watch(jf_var x) {
    WITH_VAR(x, watch(v));
}

jf_status jf_unwatch(jf_var watched) {
    enter();
    const var *x = resolve(watched);
    jf_status status = check_watched("unwatch", x);
    if (x && status == JF_OK)
        cell_unwatch(x->cell);
    return leave(status);
}

jf_var jf_stop_gradient(jf_var x) {
    WITH_VAR(x, var_typed(node_own(tape_detach(beneath_reshapes(var_elements(v)))), v->dtype,
                          v->map.rank, v->map.shape));
}
