#include "graph/make.h"

#include <string.h>

#include "base/numbers.h"
#include "graph/planes.h"

static node *bare_data(device_id device, jf_dtype dtype, int rank, const int64_t *shape) {
    return node_make((node){.kind = NODE_DATA, .dtype = dtype, .rank = rank, .device = device},
                     shape, NULL, NULL);
}

node *node_empty(jf_dtype dtype, int rank, const int64_t *shape) {
    return bare_data(leaf_device, dtype, rank, shape);
}

node *node_data(jf_dtype dtype, int rank, const int64_t *shape, const buffer *memory) {
    node *n = bare_data(memory->device, dtype, rank, shape);
    if (!n || !(n->buffer = buffer_new(memory)))
        return NULL;
    n->reads_borrowed = memory->borrowed;
    return n;
}

node *node_scalar(jf_dtype dtype, int rank, const int64_t *shape, uint64_t bits) {
    return node_make((node){.kind = NODE_SCALAR, .dtype = dtype, .rank = rank, .bits = bits}, shape,
                     NULL, NULL);
}

node *node_placeholder(jf_dtype dtype, int rank, const int64_t *shape) {
    node *n = node_data(dtype, rank, shape, &(buffer){.device = leaf_device});
    if (n)
        n->traced = n->size != 0;
    return n;
}

node *node_parameter(jf_dtype dtype, uint64_t identity) {
    return node_make(
        (node){.kind = NODE_PARAMETER, .dtype = dtype, .bits = identity, .traced = true}, NULL,
        NULL, NULL);
}

/* Starts a recipe with the dtype and rank of the first input, which is not NULL. */
static node recipe_for(node_kind kind, node **inputs, int count) {
    return (node){.kind = kind,
                  .dtype = inputs[0]->dtype,
                  .rank = inputs[0]->rank,
                  .input_count = count,
                  .inputs = inputs};
}

node *node_private_copy(node *input) {
    static uint64_t copies;
    if (!input)
        return NULL;
    node recipe = recipe_for(NODE_OP, &input, 1);
    recipe.code = OP_COPY;
    recipe.bits = ++copies;
    return node_make(recipe, input->shape, NULL, NULL);
}

static node *make_mapped(node recipe, const layout *map) {
    recipe.rank = map->rank;
    recipe.word_count = map->rank;
    recipe.offset = map->offset;
    return node_make(recipe, map->shape, map->strides, NULL);
}

node *node_position(jf_dtype dtype, const layout *map) {
    return make_mapped((node){.kind = NODE_POSITION, .dtype = dtype}, map);
}

node *node_view(node *input, const layout *map) {
    if (!input)
        return NULL;
    int64_t strides[JF_MAX_DIMS];
    layout own = *map;
    input = planes_forward(input, &own, strides);
    if (shapes_equal(own.rank, own.shape, input->rank, input->shape) && layout_is_dense(&own))
        return input;
    return make_mapped(recipe_for(NODE_VIEW, &input, 1), &own);
}

node *node_reshaped(node *n, int rank, const int64_t *shape) {
    int64_t strides[JF_MAX_DIMS];
    layout dense = layout_dense(rank, shape, strides);
    return node_view(n, &dense);
}

node *beneath_reshapes(node *n) {
    while (n && n->kind == NODE_VIEW && n->size == n->inputs[0]->size) {
        layout map = node_layout(n);
        if (!layout_is_dense(&map))
            break;
        n = n->inputs[0];
    }
    return n;
}

node *node_pair(node *even, node *odd) {
    return node_stack((node *[]){even, odd}, 2, 1);
}

node *node_broadcast(node *input, int rank, const int64_t *shape) {
    if (!input)
        return NULL;
    if (input->kind == NODE_SCALAR)
        return node_scalar(input->dtype, rank, shape, input->bits);
    int64_t own_strides[JF_MAX_DIMS], strides[JF_MAX_DIMS];
    layout own = layout_dense(input->rank, input->shape, own_strides);
    layout stretched = layout_broadcast(&own, rank, shape, strides);
    return node_view(input, &stretched);
}

static node *cast_directly(node *input, jf_dtype dtype) {
    if (!input || input->dtype == dtype)
        return input;
    node recipe = recipe_for(NODE_CAST, &input, 1);
    recipe.dtype = dtype;
    return node_make(recipe, input->shape, NULL, NULL);
}

/* Kernels widen a half only to float32, and narrow only a float32 or a float64. */
node *node_cast(node *input, jf_dtype dtype) {
    if (!input || input->dtype == dtype)
        return input;
    if (input->kind == NODE_PARAMETER && input->dtype == JF_FLOAT64 && dtype_is_float(dtype))
        return node_parameter(dtype, input->bits); /* so that it widens no kernel's lanes */
    if (dtype == JF_BFLOAT16 && (input->dtype == JF_INT64 || input->dtype == JF_UINT64))
        input = cast_directly(node_op(OP_ODD_ROUNDED, input, NULL, NULL), JF_FLOAT64);
    else if (dtype_is_half(input->dtype))
        input = cast_directly(input, JF_FLOAT32);
    else if (dtype_is_half(dtype) && !dtype_is_float(input->dtype))
        input = cast_directly(input, dtypes[input->dtype].size < 4 ? JF_FLOAT32 : JF_FLOAT64);
    return cast_directly(input, dtype);
}

static node *make_elementwise(node_kind kind, op_code op, node_notes notes, node *const *inputs,
                              int count) {
    node recipe = {.kind = kind, .code = op, .input_count = count, .inputs = (node **)inputs};
    for (int k = 0; k < count; k++) {
        if (!inputs[k])
            return NULL;
        recipe.rank = greater(recipe.rank, inputs[k]->rank);
        recipe.dtype = notes.text ? inputs[k]->dtype : op_result(op, inputs[k]->dtype);
    }
    int64_t shape[JF_MAX_DIMS];
    for (int axis = 0; axis < recipe.rank; axis++) {
        shape[axis] = 1;
        for (int k = 0; k < count; k++) {
            int own = axis - (recipe.rank - inputs[k]->rank);
            if (own >= 0 && inputs[k]->shape[own] != 1)
                shape[axis] = inputs[k]->shape[own];
        }
    }
    recipe.text_size = notes.size;
    return node_make(recipe, shape, NULL, notes.text);
}

node *node_op(op_code op, node *a, node *b, node *c) {
    node *inputs[] = {a, b, c};
    int count = (int)lesser(ops[op].arity, MAX_ARITY);
    jf_dtype dtype = inputs[count - 1] ? inputs[count - 1]->dtype : JF_BOOL;
    if (!dtype_is_half(dtype) || ops[op].dtypes >> dtype & 1)
        return make_elementwise(NODE_OP, op, (node_notes){0}, inputs, count);
    for (int k = 0; k < MAX_ARITY && k < count; k++)
        inputs[k] = node_cast(inputs[k], JF_FLOAT32);
    return node_cast(make_elementwise(NODE_OP, op, (node_notes){0}, inputs, count),
                     op_result(op, dtype));
}

node *node_user(node_notes expression, node *const *inputs, int count) {
    return make_elementwise(NODE_USER, 0, expression, inputs, count);
}

node *node_over(const node *n, node *const *inputs) {
    return n->kind == NODE_CAST
               ? node_cast(inputs[0], n->dtype)
               : make_elementwise(NODE_OP, n->code, (node_notes){0}, inputs, n->input_count);
}

node *node_reduce(reducer_code reducer, node *values, node *positions, uint64_t axes) {
    if (!values)
        return NULL;
    node *inputs[] = {values, positions};
    node recipe = recipe_for(NODE_REDUCE, inputs, 1 + reducers[reducer].paired);
    recipe.code = reducer;
    recipe.axes = axes;
    recipe.dtype = reducers[reducer].paired ? JF_INT64 : values->dtype;
    int64_t shape[JF_MAX_DIMS];
    for (int axis = 0; axis < values->rank; axis++)
        shape[axis] = has_axis(axes, axis) ? 1 : values->shape[axis];
    return node_make(recipe, shape, NULL, NULL);
}

node *node_update(node *base, const layout *region, node *value) {
    node *inputs[] = {base, value};
    node recipe = recipe_for(NODE_UPDATE, inputs, 2);
    recipe.offset = region->offset;
    recipe.word_count = region->rank;
    return node_make(recipe, base->shape, region->strides, NULL);
}

node *node_window(node *source, const layout *map, node *mask) {
    node *inputs[] = {source, mask};
    return make_mapped(recipe_for(NODE_WINDOW, inputs, 2), map);
}

node *node_gather(node *source, node *numbers) {
    if (!numbers)
        return NULL;
    node *inputs[] = {source, numbers};
    node recipe = recipe_for(NODE_GATHER, inputs, 2);
    recipe.rank = numbers->rank;
    return node_make(recipe, numbers->shape, NULL, NULL);
}

node *node_scatter(reducer_code reducer, const node *identity, node *values, node *targets,
                   int64_t grain) {
    if (!identity || !values)
        return NULL;
    node *inputs[] = {values, targets};
    node recipe = recipe_for(NODE_SCATTER, inputs, 2);
    recipe.code = reducer;
    recipe.rank = identity->rank;
    recipe.bits = identity->bits;
    recipe.word_count = 1;
    return node_make(recipe, identity->shape, &grain, NULL);
}

node *node_call(node_notes key, node *const *inputs, int count, const call_record *record) {
    node recipe = {.kind = NODE_CALL,
                   .input_count = count,
                   .inputs = (node **)inputs,
                   .word_count = sizeof *record / sizeof(int64_t) + record->scalar_count,
                   .text_size = key.size};
    return node_make(recipe, NULL, record, key.text);
}

node *node_result(node *call, int number, jf_dtype dtype, int rank, const int64_t *shape) {
    if (!call)
        return NULL;
    const call_record *record = node_call_record(call);
    bool transfers = record->routine && record->routine->transfers;
    node recipe = {.kind = NODE_RESULT,
                   .device = transfers ? record->scalars[record->scalar_count - 1] : call->device,
                   .code = number,
                   .dtype = dtype,
                   .rank = rank,
                   .input_count = 1,
                   .inputs = &call};
    node *result = node_make(recipe, shape, NULL, NULL);
    if (result && result->kind == NODE_RESULT)
        node_call_record(call)->outputs[number] = result;
    return result;
}
