/* The gradients of users' ops, which are users' ops in their turn, but have none of their own. */
#include <stdio.h>
#include <stdlib.h>

#include "api/compose.h"
#include "api/custom.h"
#include "gradient/backward.h"
#include "gradient/user_notes.h"

static node_notes notes_of(const entry *e) {
    return (node_notes){e->made.text, e->node->text_size};
}

/* Without the lock. */
static jf_status expand_partial(const elementwise_notes *forward, int count, int k, jf_dtype dtype,
                                node_notes *notes) {
    char name[128], *expression;
    snprintf(name, sizeof name, "the gradient of %s", forward->name);
    const jf_elementwise_op op = {sizeof op,         name, count, forward->input_names,
                                  forward->grads[k], NULL};
    TRY(user_partial_expression(&op, dtype, &expression));
    jf_status status = write_elementwise_notes(expression, &op, notes);
    free(expression);
    return status;
}

/* An operand that it does not read is left out, so that no second derivative is asked by that. */
static node *partial_node(const entry *e, node_notes notes) {
    node *operands[JF_MAX_OP_INPUTS], *unread = constant(e->node->dtype, 0, 0, NULL);
    int count = 1;
    for (int k = 0; k <= e->made.input_count && k < JF_MAX_OP_INPUTS; k++) {
        bool is_read = user_may_read(notes.text, k);
        operands[k] = !is_read ? unread : k < e->made.input_count ? e->node->inputs[k] : e->node;
        count = is_read ? k + 1 : count;
    }
    return node_user(notes, operands, count);
}

node *user_partial(const entry *e, int k) {
    elementwise_notes forward;
    read_elementwise_notes(notes_of(e), e->made.input_count, &forward);
    if (!forward.input_names[k])
        return REFUSE(JF_ERROR_TYPE, "grad: %s has no gradient", forward.name);
    if (!forward.grads[k])
        return REFUSE(JF_ERROR_TYPE, "grad: %s has no gradient by its input %s", forward.name,
                      forward.input_names[k]);
    node_notes notes = {0};
    const jf_dtype dtype = e->node->dtype;
    graph_unlock();
    jf_status status = expand_partial(&forward, e->made.input_count, k, dtype, &notes);
    graph_lock();
    node *partial = status == JF_OK ? partial_node(e, notes) : NULL;
    free((char *)notes.text);
    return partial;
}

/* What the gradients' kernels read: the inputs, each output's cotangent, and the outputs. */
typedef struct code_operands {
    int count;
    jf_var arrays[JF_MAX_CODE_ARRAYS];
    layout maps[JF_MAX_CODE_ARRAYS]; /* of the inputs */
} code_operands;

static jf_var handle_to_node(node *n) {
    return handle_to(var_from(n));
}

/* The count of a bounded output's rows was not kept, so the kernel runs again to give it. */
static jf_status cut_rows(node *call, int number, jf_var *cotangent, jf_var *output) {
    jf_var counted = handle_to_node(node_result(call, number, JF_INT64, 0, NULL));
    int64_t rows;
    graph_unlock();
    jf_status status = jf_read(counted, &rows, sizeof rows);
    if (status == JF_OK) {
        *cotangent = jf_slice(*cotangent, 0, 0, rows, 1);
        *output = jf_slice(*output, 0, 0, rows, 1);
    }
    graph_lock();
    return status;
}

/* An output that has no cotangent may be gone, and is then computed again. */
static jf_status list_operands(arena *memory, const entry *call, const code_notes *notes,
                               code_operands *to) {
    const int inputs = call->made.input_count, outputs = notes->output_count;
    to->count = inputs + 2 * outputs;
    if (to->count > JF_MAX_CODE_ARRAYS)
        return fail(JF_ERROR_VALUE,
                    "grad: code has no gradient if its inputs and twice its outputs exceed %d",
                    JF_MAX_CODE_ARRAYS);
    const call_record *record = node_call_record(call->node);
    const int64_t *shape = (const int64_t *)record->scalars;
    const array_type *type = notes->types;
    for (int k = 0; k < inputs; k++, shape += type++->rank) {
        int64_t *strides = arena_take(memory, type->rank, sizeof *strides);
        if (!strides)
            return JF_ERROR_MEMORY;
        to->maps[k] = layout_dense(type->rank, shape, strides);
        to->maps[k].offset = record->input_offsets[k];
        to->arrays[k] = handle_through(call->node->inputs[k], &to->maps[k]);
    }
    for (int k = 0; k < outputs; k++, shape += type++->rank) {
        const entry *result = call->results[k];
        jf_var *cotangent = &to->arrays[inputs + k], *output = cotangent + outputs;
        *cotangent =
            handle_to_node(result ? result->sum : constant(type->dtype, 0, type->rank, shape));
        *output = handle_to_node(
            result ? result->node : node_result(call->node, k, type->dtype, type->rank, shape));
    }
    for (int k = 0; notes->bounded && k < outputs; k++)
        TRY(cut_rows(call->node, outputs + k, &to->arrays[inputs + k],
                     &to->arrays[inputs + outputs + k]));
    return JF_OK;
}

/* Without the lock. */
static jf_status run_gradient(const code_notes *notes, const code_operands *operands, int k,
                              jf_var *found) {
    jf_code_datum data[MAX_CODE_DATA];
    for (int d = 0; d < notes->data_count; d++) {
        const weak_scalar *value = &notes->data[d];
        data[d] = (jf_code_datum){notes->data_names[d], value->dtype == JF_FLOAT64
                                                            ? jf_real(value->real)
                                                            : jf_int(value->integer)};
    }
    const layout *map = &operands->maps[k];
    const jf_code_op op = {.size = sizeof op,
                           .cpu_src = notes->grads[k],
                           .cpu_header = notes->header,
                           .input_count = operands->count,
                           .inputs = operands->arrays,
                           .output_count = 1,
                           .outputs =
                               &(jf_code_output){notes->types[k].dtype, map->rank, map->shape},
                           .data_count = notes->data_count,
                           .data = data,
                           .include_path = notes->include_path,
                           .gpu_src = notes->grads[k],
                           .gpu_header = notes->header,
                           .grid = notes->grid,
                           .block = notes->block};
    return apply_code(&op, &(code_role){k, notes->output_count}, found);
}

static jf_status hand_on(arena *memory, entry *call, const code_notes *notes) {
    for (int k = 0; k < call->made.input_count; k++)
        if (call->inputs[k] && !notes->grads[k])
            return fail(JF_ERROR_TYPE, "grad: %s has no gradient by its input %d%s", notes->name, k,
                        call->node->device ? " in gpu_grad_src" : "");
    code_operands operands = {0};
    TRY(list_operands(memory, call, notes, &operands));
    for (int k = 0; k < call->made.input_count; k++) {
        const layout *map = &operands.maps[k];
        if (!call->inputs[k] || !shape_size(map->rank, map->shape))
            continue;
        jf_var found;
        graph_unlock();
        jf_status status = run_gradient(notes, &operands, k, &found);
        graph_lock();
        TRY(status);
        TRY(add_through(memory, call->inputs[k], map, node_behind(found)));
    }
    return JF_OK;
}

jf_status apply_code_rule(arena *memory, entry *call) {
    code_notes notes;
    TRY(read_code_notes(notes_of(call), call->made.input_count, &notes));
    jf_status status = hand_on(memory, call, &notes);
    free((void *)notes.include_path);
    return status;
}
