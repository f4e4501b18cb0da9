/* Orders the nodes beneath the roots, and picks those to keep besides the roots.
 *
 * Holding a handle does not put a value in memory. But a value that is in use elsewhere is kept
 * once evaluations have spent as much on computing it again as storing it would cost. That bounds
 * the waste, so a loop that reads a result in every round stays linear. */
#include "base/error.h"
#include "base/numbers.h"
#include "fuse/draft.h"

enum {
    HIGHEST_COST = 1000,

    /* In C a scope holds every intermediate, so a cut cannot keep all that is held. */
    KEPT_AT_A_CUT = 8,

    /* A value far larger than its sources is kept only at the end of a chain this long, which is a
     * loop's state and no longer a formula. */
    EXPANDED_DEPTH = 12,
    HUGE_DEPTH = 64,
};

static visit *open_visit(arena *memory, node *n, visit *caller) {
    visit *v = arena_take(memory, 1, sizeof *v);
    if (v) {
        *v = (visit){.node = n, .caller = caller};
        n->visit = v;
    }
    return v;
}

static void append(survey *found, visit *v) {
    v->previous = found->last;
    *(found->last ? &found->last->next : &found->first) = v;
    found->last = v;
}

/* Taking the deepest input first keeps few values alive at a time. */
static node *next_input(visit *v) {
    node *const *inputs = v->node->inputs;
    int best = -1;
    for (int k = 0; k < v->node->input_count; k++)
        if (!(v->inputs_seen >> k & 1) && (best < 0 || inputs[k]->depth > inputs[best]->depth))
            best = k;
    if (best < 0)
        return NULL;
    v->inputs_seen |= 1ULL << best;
    return inputs[best];
}

static jf_status order_beneath(arena *memory, node *root, survey *found) {
    visit *v = open_visit(memory, root, NULL);
    jf_status status = v ? JF_OK : JF_ERROR_MEMORY;
    while (v) {
        node *input = status == JF_OK ? next_input(v) : NULL;
        if (!input) {
            append(found, v);
            v = v->caller;
        } else if (input->visit) {
            input->visit->uses++;
        } else if (open_visit(memory, input, v)) {
            v = input->visit;
            v->uses = 1;
        } else {
            status = JF_ERROR_MEMORY;
        }
    }
    return status;
}

static bool is_held(const visit *v) {
    return v->node->references > v->uses;
}

static bool may_keep(const visit *v) {
    const node *n = v->node;
    uint32_t depth = node_is_huge(n) ? HUGE_DEPTH : node_is_expanded(n) ? EXPANDED_DEPTH : 0;
    return n->input_count && n->kind != NODE_VIEW && n->kind != NODE_CALL && is_held(v) &&
           n->depth >= depth;
}

static int own_cost(const node *n) {
    switch (n->kind) {
    case NODE_OP:
        return ops[n->code].cost;
    case NODE_USER:
        return USER_COST;
    case NODE_GATHER:
    case NODE_REDUCE:
    case NODE_UPDATE:
    case NODE_STACK:
    case NODE_SCATTER:
        return STORE_COST;
    case NODE_SCALAR:
    case NODE_PARAMETER:
    case NODE_VIEW:
        return 0;
    default:
        return 1;
    }
}

static bool is_constant(const node *n) {
    while (n->kind == NODE_VIEW || n->kind == NODE_CAST)
        n = n->inputs[0];
    return n->kind == NODE_SCALAR;
}

static void weigh(visit *v) {
    node *n = v->node;
    int64_t cost = own_cost(n), waste = 0;
    n->depth = 0;
    for (int k = 0; k < n->input_count; k++) {
        const visit *input = n->inputs[k]->visit;
        /* An input that is broadcast will be stored, unless it is cheap. */
        bool stretched = n->kind == NODE_OP && input->node->size < n->size;
        bool loaded =
            input->stored || k < whole_inputs(n) || (stretched && input->cost > STORE_COST);
        if (k == 0 || n->inputs[k] != n->inputs[k - 1])
            cost += loaded ? 1 : input->cost;
        if (!input->kept)
            waste = greater(waste, input->waste);
        n->depth = greater(n->depth, input->kept ? 1 : input->node->depth + 1);
    }
    v->cost = (int)lesser(cost, HIGHEST_COST);
    if (!n->input_count && n->kind != NODE_CALL)
        return;
    v->waste = (int)lesser(waste + (int64_t)own_cost(n) * n->times_computed, HIGHEST_COST);
    n->times_computed += n->times_computed < UINT8_MAX;

    /* A reduction that shrinks its data is far cheaper to keep than to repeat. */
    bool shrinks = is_reduction(n) && node_bytes(n) <= n->inputs[0]->source_bytes;
    v->kept |= may_keep(v) && (shrinks || v->waste >= STORE_COST);
    if (is_kept_apart(n))
        mark_stored(v, REASON_APART);
    if (!v->stored)
        v->stored = node_needs_memory(n) ? REASON_WHOLE : v->kept ? REASON_REUSED : REASON_NONE;

    /* An update can run in place only once all that reads its base has run. One that covers most of
     * the base does better to copy the rest. */
    if (n->kind == NODE_UPDATE && n->inputs[0]->visit->uses > 1 &&
        n->inputs[1]->size <= n->size / 2 && n->inputs[1]->kind != NODE_DATA &&
        !is_constant(n->inputs[1]))
        mark_stored(n->inputs[1]->visit, REASON_OVERLAP);
}

jf_status survey_begin(arena *memory, node *const *roots, int count, bool cutting, survey *found) {
    *found = (survey){0};
    for (int k = 0; k < count; k++) {
        if (roots[k]->kind == NODE_DATA)
            continue;
        if (!roots[k]->visit)
            TRY(order_beneath(memory, roots[k], found));
        roots[k]->visit->stored = REASON_ASKED;
        roots[k]->visit->kept = true;
    }
    int room = cutting ? KEPT_AT_A_CUT : 0;
    for (visit *v = found->last; v && room; v = v->previous) {
        if (may_keep(v)) {
            v->kept = true;
            room--;
        }
    }
    for (visit *v = found->first; v; v = v->next)
        weigh(v);
    return JF_OK;
}

void survey_end(survey *found) {
    for (visit *v = found->first; v; v = v->next)
        v->node->visit = NULL;
}
