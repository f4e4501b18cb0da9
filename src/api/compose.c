#include "api/compose.h"

#include <string.h>

#include "api/boundary.h"
#include "runtime/executor.h"

jf_var failure(void) {
    enter();
    return leave_with(NULL);
}

/* Also finds the device of the first that has one, or else where new arrays go. */
static bool check_arguments(int count, const jf_var *arguments, device_id *device) {
    bool live = true, placed = false;
    enter();
    *device = leaf_device;
    for (int k = 0; live && k < count; k++) {
        const var *x = arguments[k].id ? find_var(arguments[k]) : NULL;
        live = x || !arguments[k].id;
        if (x && !placed && (placed = !var_is_weak(x)))
            *device = x->cell->node->device;
    }
    leave(JF_OK);
    return live;
}

composition compose_begin(const char *name, int count, const jf_var *arguments) {
    composition c = {.name = name, .open = count == 0 || (count > 0 && arguments)};
    if (!c.open)
        fail(JF_ERROR_VALUE, "%s: the arrays are not a list", name);
    device_id device = ON_CPU;
    c.open = c.open && check_arguments(count, arguments, &device);
    if (c.open)
        c.scope = jf_scope_begin();
    c.open = c.scope.id != 0;
    if (c.open)
        choose_device(device);
    else
        c.refusal = failure();
    return c;
}

static void rename_failure(const char *name) {
    const char *rest = error_message();
    rest += strspn(rest, "abcdefghijklmnopqrstuvwxyz0123456789_");
    if (*rest == ':')
        fail(error_status(), "%s%s", name, rest);
}

/* The results may be arguments, which keep their owners, so each gets a handle of its own. */
static jf_status keep_results(jf_scope scope, int count, jf_var *results) {
    jf_status status = JF_OK;
    for (int k = 0; k < count && status == JF_OK; k++) {
        const var *x = resolve(results[k]);
        var *own = x ? var_alias(x) : NULL;
        results[k] = own ? handle_for(own) : error_value();
        status = resolve(results[k]) ? JF_OK : error_status();
    }
    for (int k = 0; k < count && status == JF_OK; k++)
        move_outside(results[k], scope);
    return status;
}

jf_status compose_end_all(const composition *c, jf_status status, int count, jf_var *results) {
    if (!c->open) {
        status = jf_check(c->refusal);
    } else {
        enter();
        status = leave(status == JF_OK ? keep_results(c->scope, count, results) : status);
        if (status != JF_OK)
            rename_failure(c->name);
    }
    jf_var error = status == JF_OK ? JF_ABSENT : failure();
    if (c->open)
        jf_scope_end(c->scope);
    for (int k = 0; status != JF_OK && k < count; k++)
        results[k] = error;
    return status == JF_OK ? JF_OK : jf_check(error);
}

jf_var compose_end(const composition *c, jf_var result) {
    compose_end_all(c, JF_OK, 1, &result);
    return result;
}

jf_status facts_of(jf_var x, array_facts *facts) {
    enter();
    const var *v = resolve(x);
    *facts = (array_facts){0};
    if (!v)
        return leave(error_status());
    facts->dtype = v->dtype;
    facts->rank = v->map.rank;
    facts->size = shape_size(v->map.rank, v->map.shape);
    memcpy(facts->shape, v->map.shape, v->map.rank * sizeof(int64_t));
    facts->device = leaf_device;
    facts->read_only = v->read_only;
    facts->weak = var_is_weak(v);
    facts->value = v->weak;
    return leave(JF_OK);
}

/* Enough of a var to be described. */
static var likeness(const array_facts *facts) {
    static cell any;
    return (var){.cell = facts->weak ? NULL : &any,
                 .dtype = facts->dtype,
                 .map = {.rank = facts->rank, .shape = facts->shape}};
}

description describe_facts(const array_facts *facts) {
    var like = likeness(facts);
    return describe(&like);
}

jf_status facts_axis(const char *name, const array_facts *facts, int rank, int64_t given,
                     int *axis) {
    var like = likeness(facts);
    return check_axis(name, &like, rank, given, axis);
}

jf_status facts_axes(const char *name, const array_facts *facts, int count, const int64_t *given,
                     uint64_t *axes) {
    var like = likeness(facts);
    return check_axes(name, &like, count, given, axes);
}

jf_var apply_op(op_code op, const jf_var *operands) {
    var *vars[MAX_ARITY];
    enter();
    bool live = resolve_all(operands, ops[op].arity, vars);
    return leave_with(live ? array_elementwise(op, vars) : NULL);
}

jf_var positions_of(const layout *map) {
    enter();
    bool valid = check_shape("positions", JF_INT64, map->rank, map->shape) == JF_OK;
    return leave_with(valid ? var_from(node_position(JF_INT64, map)) : NULL);
}

jf_status apply_routine(const routine_call *call, const jf_var *inputs, jf_var *results) {
    var *vars[JF_MAX_CODE_ARRAYS], *made[JF_MAX_CODE_ARRAYS] = {0};
    enter();
    jf_status status = resolve_all(inputs, call->input_count, vars)
                           ? array_routine(call, vars, made)
                           : error_status();
    if (status == JF_OK && call->output_count)
        cut_if_due(made[0]);
    if (status == JF_OK)
        status = reserve_handles(call->output_count);
    for (int k = 0; k < call->output_count; k++) {
        if (status != JF_OK)
            var_free(made[k]);
        results[k] = status == JF_OK ? handle_for(made[k]) : error_value();
    }
    return leave(status);
}

jf_status write_with_routine(const routine_call *call, jf_var target, const jf_var *inputs) {
    var *vars[JF_MAX_CODE_ARRAYS];
    enter();
    var *x = resolve(target);
    if (x && !x->read_only)
        detach_small_views(x->cell->node);
    if (!(x = resolve(target)) || !resolve_all(inputs, call->input_count, vars) ||
        array_write_with(call, x, vars) != JF_OK)
        return leave(error_status());
    cut_if_due(x);
    return leave(JF_OK);
}
