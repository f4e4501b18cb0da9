/* A user's kernel, as a call node and a result node for each output. */
#include <stdlib.h>

#include "array/array.h"
#include "base/error.h"
#include "codegen/user.h"

/* A view that is one run of its base needs no copy. But bools in memory may be any byte, and C's
 * must be 0 or 1. */
static node *dense_input(const var *x, int64_t *offset) {
    node *n = var_node(x);
    if (x->dtype == JF_BOOL)
        return node_op(OP_COPY, n, NULL, NULL);
    if (!n || n->kind != NODE_VIEW)
        return n;
    layout map = node_layout(n);
    if (!layout_is_contiguous(&map) ||
        (n->inputs[0]->kind != NODE_DATA && n->inputs[0]->size != n->size))
        return n;
    *offset = n->offset;
    return n->inputs[0];
}

static void add_extents(call_record *record, int rank, const int64_t *shape) {
    for (int axis = 0; axis < rank; axis++)
        record->scalars[record->scalar_count++] = shape[axis];
}

static node *make_call(node_notes key, const jf_code_op *op, var *const *inputs,
                       const weak_scalar *data) {
    size_t room = (size_t)(op->input_count + op->output_count) * JF_MAX_DIMS + op->data_count +
                  CODE_GEOMETRY_SCALARS;
    call_record *record = calloc(1, sizeof *record + room * sizeof *record->scalars);
    if (!record) {
        fail_memory();
        return NULL;
    }
    node *nodes[JF_MAX_CODE_ARRAYS];
    for (int k = 0; k < op->input_count; k++) {
        nodes[k] = dense_input(inputs[k], &record->input_offsets[k]);
        add_extents(record, inputs[k]->map.rank, inputs[k]->map.shape);
    }
    for (const jf_code_output *output = op->outputs; output < op->outputs + op->output_count;
         output++) {
        record->output_bytes[record->output_count++] =
            shape_size(output->ndim, output->shape) * dtypes[output->dtype].size;
        add_extents(record, output->ndim, output->shape);
    }
    for (int k = 0; op->bounded && k < op->output_count; k++)
        record->output_bytes[record->output_count++] = sizeof(int64_t);
    for (int k = 0; k < op->data_count; k++)
        record->scalars[record->scalar_count++] = data[k].natural;
    if (op->block) {
        int64_t size = shape_size(op->outputs[0].ndim, op->outputs[0].shape);
        record->scalars[record->scalar_count++] = op->grid ? op->grid : (size - 1) / op->block + 1;
        record->scalars[record->scalar_count++] = op->block;
    }
    node *call = node_call(key, nodes, op->input_count, record);
    free(record);
    return call;
}

jf_status array_code(node_notes key, const jf_code_op *op, var *const *inputs,
                     const weak_scalar *data, var **results) {
    node *call = make_call(key, op, inputs, data);
    const jf_code_output rows = {.dtype = JF_INT64};
    for (int k = 0; k < op->output_count * (1 + op->bounded); k++) {
        const jf_code_output *output = k < op->output_count ? &op->outputs[k] : &rows;
        results[k] =
            call ? var_from(node_result(call, k, output->dtype, output->ndim, output->shape))
                 : NULL;
        if (!results[k])
            return error_status();
    }
    return JF_OK;
}
