/* These rules get handles to the nodes, in a scope, and run without the lock. */
#include "api/boundary.h"
#include "api/compose.h"
#include "gradient/backward.h"
#include "graph/planes.h"

jf_var handle_to(var *x) {
    return x ? handle_for(x) : error_value();
}

jf_var handle_through(node *n, const layout *map) {
    var *whole = var_from(n), *view = whole ? var_view(whole, map) : NULL;
    var_free(whole);
    return handle_to(view);
}

node *node_behind(jf_var handle) {
    const var *x = resolve(handle);
    return x ? var_node(x) : NULL;
}

static jf_status open_scope(jf_scope *scope, device_id device) {
    graph_unlock();
    *scope = jf_scope_begin();
    graph_lock();
    if (scope->id)
        choose_device(device);
    leaf_device = device;
    return scope->id ? JF_OK : JF_ERROR_MEMORY;
}

static jf_status close_scope(jf_scope scope, jf_status status) {
    graph_unlock();
    jf_scope_end(scope);
    graph_lock();
    return status;
}

jf_status apply_combining_rule(entry *e) {
    jf_scope scope;
    TRY(open_scope(&scope, e->node->device));
    node *n = e->node;
    bool scatters = e->made.kind == NODE_SCATTER;
    jf_var values = handle_to(var_from(n->inputs[0]));
    jf_var targets = scatters ? handle_to(var_from(n->inputs[1])) : JF_ABSENT;
    jf_var result = handle_to(var_shaped(n, 1, &n->size));
    jf_var cotangent = handle_to(scatters ? var_shaped(e->sum, 1, &n->size) : var_from(e->sum));
    graph_unlock();
    jf_var found = scatters ? scatter_cotangent(n->code, values, targets, result, cotangent)
                            : product_cotangent(values, e->made.bits, cotangent);
    graph_lock();
    return close_scope(scope, add_whole(e->inputs[0], node_behind(found)));
}

/* A routine's call, as its gradient is to see it. The outputs' handles follow the inputs'. */
typedef struct unpacked {
    layout maps[JF_MAX_CODE_ARRAYS + MAX_CALL_OUTPUTS];
    jf_var arrays[JF_MAX_CODE_ARRAYS + MAX_CALL_OUTPUTS], cotangents[MAX_CALL_OUTPUTS];
    bool wanted[JF_MAX_CODE_ARRAYS];
    const int64_t *arguments;
} unpacked;

static jf_status unpack(const entry *call, call_record *record, unpacked *to) {
    int64_t *words = (int64_t *)record->scalars;
    const int inputs = call->made.input_count;
    for (int k = 0; k < inputs + record->output_count; k++) {
        if (dtype_is_complex(words[DESCRIBED_DTYPE]))
            return fail(JF_ERROR_TYPE, "grad: %s has no gradient for complex numbers",
                        record->routine->name);
        int rank = (int)words[DESCRIBED_RANK];
        int64_t *shape = words + DESCRIBED_SHAPE;
        to->maps[k] = (layout){rank, shape, shape + rank, words[DESCRIBED_OFFSET]};
        words = shape + rank + rank;
        const entry *result = k < inputs ? NULL : call->results[k - inputs];
        if (k < inputs) {
            to->arrays[k] = handle_through(call->node->inputs[k], &to->maps[k]);
            to->wanted[k] = call->inputs[k] && shape_size(rank, shape);
        } else if (result) {
            to->arrays[k] = handle_through(result->node, &to->maps[k]);
            to->cotangents[k - inputs] = handle_through(result->sum, &to->maps[k]);
        }
        /* A rule may ask an array only for its extents, and would not see that it had failed. */
        if ((to->arrays[k].id && !resolve(to->arrays[k])) ||
            (result && !resolve(to->cotangents[k - inputs])))
            return error_status();
    }
    to->arguments = words;
    return JF_OK;
}

static jf_status check_cotangent(const char *name, const node *value, const node *input,
                                 const layout *map) {
    if (!value)
        return error_status();
    bool fits = value->dtype == input->dtype && value->rank == map->rank;
    for (int axis = 0; fits && axis < map->rank; axis++)
        fits = value->shape[axis] == map->shape[axis] ||
               (value->shape[axis] == 1 && !map->strides[axis]);
    return fits ? JF_OK
                : fail(JF_ERROR_VALUE,
                       "grad: the rule of %s gave another dtype or shape than its input's", name);
}

/* Outside what was written, an array's old value has the cotangent of its new one. */
static jf_status add_around(entry *call, const layout *region, node *inside) {
    node *after = call->results[0]->sum;
    if (inside && inside->size == after->size && layout_is_dense(region))
        return add_whole(call->inputs[0], inside);
    return add_whole(call->inputs[0], inside ? planes_write(after, region, inside) : NULL);
}

static jf_status apply_routine_rule(arena *memory, entry *call, call_record *record) {
    const int count = call->made.input_count;
    unpacked given = {0};
    TRY(unpack(call, record, &given));
    jf_var found[JF_MAX_CODE_ARRAYS] = {0};
    const routine_backward backward = {
        given.arrays, given.arrays + count,     given.cotangents, given.wanted, given.arguments,
        count,        (int)record->output_count};
    graph_unlock();
    jf_status status = record->routine->gradient(&backward, found);
    graph_lock();
    TRY(status);
    for (int k = 0; k < count; k++) {
        const layout *map = &given.maps[k];
        const node *input = call->node->inputs[k];
        bool is_target = k == 0 && record->updates;
        if (!given.wanted[k] || !(found[k].id || is_target))
            continue;
        node *value =
            found[k].id ? node_behind(found[k]) : constant(input->dtype, 0, map->rank, map->shape);
        TRY(check_cotangent(record->routine->name, value, input, map));
        TRY(is_target ? add_around(call, map, value)
                      : add_through(memory, call->inputs[k], map, value));
    }
    return JF_OK;
}

jf_status apply_call_rule(arena *memory, entry *call) {
    call_record *record = node_call_record(call->node);
    if (record->routine && !record->routine->gradient)
        return fail(JF_ERROR_TYPE, "grad: %s has no gradient", record->routine->name);
    jf_scope scope;
    TRY(open_scope(&scope, call->node->device));
    return close_scope(scope, record->routine ? apply_routine_rule(memory, call, record)
                                              : apply_code_rule(memory, call));
}
