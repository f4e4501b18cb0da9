/* A routine's call, as a call node and a result node for each output. */
#include <stdlib.h>
#include <string.h>

#include "array/array.h"
#include "base/error.h"

static void add_description(call_record *record, jf_dtype dtype, const layout *map) {
    unsigned long *words = record->scalars + record->scalar_count;
    words[DESCRIBED_DTYPE] = dtype;
    words[DESCRIBED_RANK] = map->rank;
    words[DESCRIBED_OFFSET] = map->offset;
    for (int axis = 0; axis < map->rank; axis++) {
        words[DESCRIBED_SHAPE + axis] = map->shape[axis];
        words[DESCRIBED_SHAPE + map->rank + axis] = map->strides[axis];
    }
    record->scalar_count += DESCRIBED_SHAPE + 2 * map->rank;
}

static node *add_input(call_record *record, var *x) {
    int64_t strides[JF_MAX_DIMS];
    layout map = x->map;
    bool in_place = !var_is_weak(x) && (record->routine->strided || layout_is_contiguous(&map));
    node *n = in_place ? var_target(x, &map, strides) : var_elements(x);
    if (!in_place)
        map = layout_dense(x->map.rank, x->map.shape, strides);
    add_description(record, x->dtype, &map);
    return n;
}

/* With a target, its cell is the first input and the only output. */
static node *make_call(const routine_call *call, var *const *inputs, const var *target) {
    size_t arrays = call->input_count + call->output_count + 2;
    size_t room = arrays * (DESCRIBED_SHAPE + 2 * JF_MAX_DIMS) + call->argument_count;
    call_record *record = malloc(sizeof *record + room * sizeof *record->scalars);
    if (!record) {
        fail_memory();
        return NULL;
    }
    *record = (call_record){.routine = call->routine, .updates = target != NULL};
    node *nodes[JF_MAX_CODE_ARRAYS];
    int count = 0;
    if (target) {
        nodes[count++] = target->cell->node;
        add_description(record, target->dtype, &target->map);
    }
    for (int k = 0; k < call->input_count; k++)
        nodes[count++] = add_input(record, inputs[k]);
    if (target) {
        record->output_bytes[record->output_count++] = node_bytes(target->cell->node);
        add_description(record, target->dtype, &target->map);
    }
    for (int k = 0; k < call->output_count; k++) {
        const jf_code_output *output = &call->outputs[k];
        int64_t strides[JF_MAX_DIMS];
        layout map = layout_dense(output->ndim, output->shape, strides);
        record->output_bytes[record->output_count++] =
            shape_size(output->ndim, output->shape) * dtypes[output->dtype].size;
        add_description(record, output->dtype, &map);
    }
    for (int k = 0; k < call->argument_count; k++)
        record->scalars[record->scalar_count++] = call->arguments[k];
    const char *name = call->routine->name;
    node *made = node_call((node_notes){name, strlen(name) + 1}, nodes, count, record);
    free(record);
    return made;
}

jf_status array_routine(const routine_call *call, var *const *inputs, var **results) {
    for (int k = 0; k < call->output_count; k++)
        TRY(check_shape(call->routine->name, call->outputs[k].dtype, call->outputs[k].ndim,
                        call->outputs[k].shape));
    node *made = make_call(call, inputs, NULL);
    for (int k = 0; k < call->output_count; k++) {
        const jf_code_output *output = &call->outputs[k];
        storage form = storage_for(output->dtype, output->ndim, output->shape);
        node *result = made ? node_result(made, k, form.dtype, form.rank, form.shape) : NULL;
        if (!(results[k] = var_typed(result, output->dtype, output->ndim, output->shape)))
            return error_status();
    }
    return JF_OK;
}

jf_status array_write_with(const routine_call *call, var *target, var *const *inputs) {
    TRY(check_writable(target));
    if (shape_size(target->map.rank, target->map.shape) == 0)
        return JF_OK;
    const node *base = target->cell->node;
    node *made = make_call(call, inputs, target);
    node *result = made ? node_result(made, 0, base->dtype, base->rank, base->shape) : NULL;
    if (!result)
        return error_status();
    cell_repoint(target->cell, result);
    return JF_OK;
}
