/* How each kind of node hands its cotangent on to its inputs. backward.h has the overview. */
#include "base/error.h"
#include "gradient/backward.h"
#include "graph/planes.h"

/* What the tables' formulas are written over: the cotangent, the operands and the result. */
typedef struct terms {
    node *g, *a, *b, *c, *y;
} terms;

static node *number(const terms *t, double value) {
    return constant(t->y->dtype, value, 0, NULL);
}

/* Gives false if the op has no gradient by that operand, which is then zero. */
static bool op_cotangent(op_code op, int operand, const terms *t, node **result) {
    switch (op * MAX_ARITY + operand) {
#define X(NAME, index, formula)                                                                    \
    case OP_##NAME *MAX_ARITY + (index):                                                           \
        *result = (formula);                                                                       \
        return true;
        EACH_GRADIENT(X) /* NOLINT(bugprone-branch-clone): ops do share formulas */
#undef X
    default:
        return false;
    }
}

static jf_status elementwise_rule(entry *e) {
    node *n = e->node, *const *inputs = n->inputs;
    int count = e->made.input_count;
    const terms t = {e->sum, inputs[0], count > 1 ? inputs[1] : NULL, count > 2 ? inputs[2] : NULL,
                     n};
    for (int k = 0; k < count; k++) {
        node *value = NULL;
        if (!e->inputs[k])
            continue;
        if (e->made.kind == NODE_USER)
            value = node_op(OP_CHAIN, e->sum, user_partial(e, k), NULL);
        else if (!op_cotangent(n->code, k, &t, &value))
            continue;
        TRY(add_broadcast(e->inputs[k], value));
    }
    return JF_OK;
}

static node *where(node *test, node *yes, node *no) {
    return node_op(OP_WHERE, test, yes, no);
}

static node *zero_like(const node *n) {
    return constant(n->dtype, 0, 0, NULL);
}

/* Equal winners share it. */
static node *extreme_cotangent(const entry *e) {
    node *n = e->node, *wins = node_op(OP_EQUAL, n->inputs[0], n, NULL);
    node *winners = summed(node_cast(wins, n->dtype), e->made.bits);
    node *some = node_op(OP_MAXIMUM, winners, constant(n->dtype, 1, 0, NULL), NULL);
    return where(wins, node_op(OP_DIVIDE, e->sum, some, NULL), zero_like(n));
}

static jf_status reduce_rule(entry *e) {
    const node *values = e->node->inputs[0];
    if (e->node->code == REDUCER_PROD)
        return apply_combining_rule(e);
    return add_whole(e->inputs[0], e->node->code == REDUCER_SUM
                                       ? node_broadcast(e->sum, values->rank, values->shape)
                                       : extreme_cotangent(e));
}

static jf_status scatter_rule(entry *e) {
    if (e->node->code != REDUCER_SUM)
        return apply_combining_rule(e);
    node *targets = e->node->inputs[1], *size = node_scalar(JF_UINT64, 0, NULL, e->node->size);
    node *counted = node_op(OP_LESS, node_cast(targets, JF_UINT64), size, NULL);
    node *picked = node_gather(e->sum, where(counted, targets, constant(JF_INT64, 0, 0, NULL)));
    return add_whole(e->inputs[0], where(counted, picked, zero_like(e->node)));
}

layout layout_of(const entry *e) {
    const node *shaped = e->made.kind == NODE_UPDATE ? e->node->inputs[1] : e->node;
    return (layout){shaped->rank, shaped->shape, node_words(e->node), (int64_t)e->made.bits};
}

/* The base gets none in the region. That needs no write if no gradient would be taken from there.
 */
static jf_status update_rule(entry *e) {
    layout region = layout_of(e);
    entry *base = e->inputs[0];
    if (e->inputs[1])
        TRY(add_whole(e->inputs[1], node_view(e->sum, &region)));
    if (!base)
        return JF_OK;
    span own = span_of(&region);
    if (own.low > base->wanted_part.high || own.high < base->wanted_part.low)
        return add_whole(base, e->sum);
    node *zeros = constant(e->node->dtype, 0, region.rank, region.shape);
    return add_whole(base, zeros ? planes_write(e->sum, &region, zeros) : NULL);
}

static jf_status stack_rule(entry *e) {
    for (int k = 0; k < e->made.input_count; k++) {
        int64_t room[4];
        const layout plane = plane_layout(e->node, e->made.input_count, k, room);
        if (e->inputs[k])
            TRY(add_whole(e->inputs[k], node_view(e->sum, &plane)));
    }
    return JF_OK;
}

static jf_status window_rule(entry *e) {
    layout map = layout_of(e);
    node *numbers = where(e->node->inputs[1], node_position(JF_INT64, &map),
                          node_scalar(JF_INT64, 0, NULL, UINT64_MAX));
    return add_scattered(e->inputs[0], numbers, e->sum);
}

static jf_status result_rule(arena *memory, entry *e) {
    entry *call = e->inputs[0];
    size_t count = node_call_record(call->node)->output_count;
    if (!call->results && !(call->results = arena_take(memory, count, sizeof(entry *))))
        return JF_ERROR_MEMORY;
    call->results[e->node->code] = e;
    return JF_OK;
}

jf_status apply_rule(arena *memory, entry *e) {
    layout map;
    switch (e->made.kind) {
    case NODE_OP:
    case NODE_USER:
        return elementwise_rule(e);
    case NODE_CAST:
        return add_whole(e->inputs[0], node_cast(e->sum, e->node->inputs[0]->dtype));
    case NODE_VIEW:
        map = layout_of(e);
        return add_through(memory, e->inputs[0], &map, e->sum);
    case NODE_REDUCE:
        return reduce_rule(e);
    case NODE_UPDATE:
        return update_rule(e);
    case NODE_STACK:
        return stack_rule(e);
    case NODE_WINDOW:
        return window_rule(e);
    case NODE_GATHER:
        return add_scattered(e->inputs[0], e->node->inputs[1], e->sum);
    case NODE_SCATTER:
        return scatter_rule(e);
    case NODE_RESULT:
        return result_rule(memory, e);
    default:
        return JF_OK;
    }
}
