/* The public functions for templates and users' own ops. Templates are expanded and compiled
 * without the lock, between a look at the arguments' types and the making of the nodes. */
#include "api/custom.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "api/boundary.h"
#include "array/array.h"
#include "base/error.h"
#include "device/device.h"
#include "gradient/user_notes.h"
#include "runtime/executor.h"
#include "runtime/kernels.h"
#include "runtime/placement.h"

enum {
    MAX_EXTRAS = 32
};

/* A caller that was built before the struct grew passes an earlier size. `copy` starts zeroed. */
static jf_status copy_struct(const char *name, const void *given, size_t first_size, void *copy,
                             size_t size) {
    size_t known = given && *(const size_t *)given == first_size ? first_size : size;
    jf_status status = check_struct(name, given, known);
    if (given && status == JF_OK)
        memcpy(copy, given, known);
    *(size_t *)copy = size;
    return status;
}

static jf_status check_list(const char *name, const char *what, int count, const void *items,
                            int fewest, int most) {
    if (count < fewest || count > most)
        return fail(JF_ERROR_VALUE, "%s: takes %d to %d %s, not %d", name, fewest, most, what,
                    count);
    return count && !items ? fail(JF_ERROR_VALUE, "%s: the %s are NULL", name, what) : JF_OK;
}

jf_status jf_preprocess(const jf_template *source, char **text) {
    if (!text)
        return fail(JF_ERROR_VALUE, "preprocess: the destination is NULL");
    *text = NULL;
    return user_preprocess(source, text);
}

void jf_free_text(char *text) {
    free(text);
}

jf_status jf_set_hook(const char *word, jf_hook *hook, void *context) {
    return user_set_hook(word, hook, context);
}

static jf_status check_c_type(const char *name, jf_dtype dtype) {
    if (dtype >= (int)C_DTYPE_COUNT)
        return fail(JF_ERROR_TYPE,
                    "%s: a user's C cannot take or give %s; cast it, or take its parts", name,
                    dtypes[dtype].name);
    return JF_OK;
}

static jf_status expand_for(const jf_elementwise_op *op, const jf_var *inputs, node_notes *notes) {
    TRY(check_list("elementwise", "inputs", op->input_count, inputs, 1, JF_MAX_OP_INPUTS));
    var *operands[JF_MAX_OP_INPUTS];
    enter();
    if (!resolve_all(inputs, op->input_count, operands))
        return leave(error_status());
    jf_dtype dtype = array_common_type(operands, op->input_count);
    TRY(leave(check_c_type("elementwise", dtype)));
    char *expression;
    TRY(user_expression(op, dtype, &expression));
    jf_status status = write_elementwise_notes(expression, op, notes);
    free(expression);
    return status;
}

jf_var jf_elementwise(const jf_elementwise_op *op, const jf_var *inputs) {
    jf_elementwise_op known = {0};
    node_notes notes = {0};
    var *operands[JF_MAX_OP_INPUTS];
    jf_status status =
        copy_struct("elementwise", op, offsetof(jf_elementwise_op, grads), &known, sizeof known);
    bool ready = status == JF_OK && expand_for(&known, inputs, &notes) == JF_OK;
    enter();
    ready = ready && resolve_all(inputs, known.input_count, operands);
    var *result = ready ? array_user_op(known.name, notes, operands, known.input_count) : NULL;
    free((char *)notes.text);
    return leave_with(result);
}

static jf_status check_code(const jf_code_op *op) {
    TRY(check_list("code", "inputs", op->input_count, op->inputs, 0, JF_MAX_CODE_ARRAYS));
    TRY(check_list("code", "data", op->data_count, op->data, 0, MAX_CODE_DATA));
    for (int k = 0; k < op->output_count; k++) {
        const jf_code_output *output = &op->outputs[k];
        TRY(check_shape("code", output->dtype, output->ndim, output->shape));
        TRY(check_c_type("code", output->dtype));
        if (op->bounded && output->ndim == 0)
            return fail(JF_ERROR_VALUE, "code: output %d is bounded, so it needs a first axis", k);
    }
    return JF_OK;
}

/* With the lock. */
static jf_status read_arguments(const jf_code_op *op, array_type *types, weak_scalar *data,
                                jf_dtype *data_types, device_id *device) {
    bool placed = false;
    *device = leaf_device;
    for (int k = 0; k < op->input_count; k++) {
        const var *x = resolve(op->inputs[k]);
        if (!x)
            return error_status();
        TRY(check_c_type("code", x->dtype));
        types[k] = (array_type){x->dtype, x->map.rank};
        if (x->cell && placed)
            TRY(check_same_device(*device, x->cell->node->device));
        *device = x->cell ? x->cell->node->device : *device;
        placed |= x->cell != NULL;
    }
    for (int k = 0; k < op->data_count; k++) {
        const var *x = resolve(op->data[k].value);
        if (!x)
            return error_status();
        if (x->cell)
            return fail(JF_ERROR_TYPE, "code: datum %d is %s, not a weak scalar", k,
                        describe(x).text);
        TRY(check_c_type("code", x->dtype));
        if (x->dtype == JF_UINT64)
            return fail(JF_ERROR_OVERFLOW, "code: datum %d is out of range for int64", k);
        data[k] = x->weak;
        data_types[k] = x->dtype == JF_FLOAT64 ? JF_FLOAT64 : JF_INT64;
    }
    return JF_OK;
}

/* Leaves the device's texts in the cpu_ fields, and a block only for a GPU. */
static jf_status choose_texts(jf_code_op *op, device_id device) {
    if (op->grid < 0 || op->grid > INT32_MAX)
        return fail(JF_ERROR_VALUE, "code: the grid takes up to %d blocks, not %" PRId64, INT32_MAX,
                    op->grid);
    if (op->block < 0 || op->block > MAX_BLOCK_THREADS || op->block % WARP)
        return fail(JF_ERROR_VALUE, "code: a block is a multiple of %d threads up to %d, not %d",
                    WARP, MAX_BLOCK_THREADS, op->block);
    bool has_cpu = op->cpu_src && *op->cpu_src, has_gpu = op->gpu_src && *op->gpu_src;
    if (device ? has_cpu && !has_gpu : has_gpu && !has_cpu)
        return fail(
            JF_ERROR_VALUE,
            "code: there is no %s_src for arrays on %s; add one, or move them with to_device",
            device ? "gpu" : "cpu", device_name(device));
    op->block = !device ? 0 : op->block ? op->block : MAX_BLOCK_THREADS;
    if (device) {
        op->cpu_src = op->gpu_src ? op->gpu_src : op->cpu_src;
        op->cpu_header = op->gpu_header;
        op->cpu_grad_src = op->gpu_grad_src;
    }
    return JF_OK;
}

static jf_status check_device_types(device_id device, const jf_code_op *op, const jf_dtype *data) {
    for (int k = 0; k < op->output_count; k++)
        TRY(device_check_dtype(device, op->outputs[k].dtype));
    for (int k = 0; k < op->data_count; k++)
        TRY(device_check_dtype(device, data[k]));
    return JF_OK;
}

static jf_status compile_code(jf_code_op *op, const code_role *role, weak_scalar *data,
                              node_notes *notes) {
    device_id device;
    array_type types[JF_MAX_CODE_ARRAYS];
    jf_dtype data_types[MAX_CODE_DATA];
    TRY(check_code(op));
    enter();
    TRY(leave(read_arguments(op, types, data, data_types, &device)));
    TRY(choose_texts(op, device));
    if (device)
        TRY(check_device_types(device, op, data_types));
    char *key;
    TRY(user_code_key(op, role, types, data_types, &key));
    jf_status status = device ? device_prepare(device, key) : kernel_prepare(key, 1);
    if (status == JF_ERROR_COMPILE)
        user_quote_error(op, role);
    if (status == JF_OK)
        status =
            write_code_notes(key, role ? "the gradient of code" : "code", op, types, data, notes);
    free(key);
    return status;
}

/* With the lock. Runs the kernel, and cuts each output down to the rows that it reports. */
static jf_status cut_to_rows(const jf_code_op *op, var **outputs) {
    for (int k = 0; k < op->output_count; k++) {
        node *count = outputs[op->output_count + k]->cell->node;
        TRY(evaluate(&count, 1, false));
        int64_t rows, bound = op->outputs[k].shape[0];
        const buffer *counted = count->buffer;
        graph_unlock();
        jf_status status =
            move_bytes(ON_CPU, (char *)&rows, counted->device, counted->data, sizeof rows);
        graph_lock();
        TRY(status);
        if (rows < 0 || rows > bound)
            return fail(JF_ERROR_VALUE, "code: out%d_rows is %" PRId64 ", outside 0 to %" PRId64, k,
                        rows, bound);
        var *part = array_slice(outputs[k], 0, 0, rows, 1);
        if (!part)
            return error_status();
        var_free(outputs[k]);
        outputs[k] = part;
    }
    return JF_OK;
}

/* With the lock. Gives each output a handle, or none of them. */
static jf_status hand_out(var **outputs, int count, jf_var *results) {
    for (int k = 0; k < count; k++)
        cut_if_due(outputs[k]);
    TRY(reserve_handles(count));
    for (int k = 0; k < count; k++) {
        results[k] = handle_for(outputs[k]);
        outputs[k] = NULL;
    }
    return JF_OK;
}

jf_status apply_code(const jf_code_op *given, const code_role *role, jf_var *results) {
    jf_code_op chosen = *given, *op = &chosen;
    node_notes notes = {0};
    weak_scalar data[MAX_CODE_DATA];
    var *inputs[JF_MAX_CODE_ARRAYS], *outputs[MAX_CALL_OUTPUTS] = {0};
    jf_status status =
        check_list("code", "outputs", op->output_count, op->outputs, 1, JF_MAX_CODE_ARRAYS);
    if (status == JF_OK)
        status = compile_code(op, role, data, &notes);
    enter();
    if (status == JF_OK)
        status = resolve_all(op->inputs, op->input_count, inputs)
                     ? array_code(notes, op, inputs, data, outputs)
                     : error_status();
    if (status == JF_OK && op->bounded)
        status = cut_to_rows(op, outputs);
    if (status == JF_OK)
        status = hand_out(outputs, op->output_count, results);
    for (int k = 0; status != JF_OK && k < op->output_count; k++)
        results[k] = k ? results[0] : error_value();
    for (int k = 0; k < MAX_CALL_OUTPUTS; k++)
        var_free(outputs[k]);
    free((char *)notes.text);
    return leave(status);
}

jf_status jf_code(const jf_code_op *op, jf_var *results) {
    jf_code_op known = {0};
    size_t earlier = op && op->size == offsetof(jf_code_op, gpu_src)
                         ? op->size
                         : offsetof(jf_code_op, cpu_grad_src);
    TRY(copy_struct("code", op, earlier, &known, sizeof known));
    if (!results)
        return fail(JF_ERROR_VALUE, "code: the destination is NULL");
    return apply_code(&known, NULL, results);
}

/* With the lock. */
static bool resolve_extras(const char *name, const jf_index_map *map, var **extras) {
    return check_struct(name, map, sizeof *map) == JF_OK &&
           check_list(name, "extras", map->extra_count, map->extras, 0, MAX_EXTRAS) == JF_OK &&
           resolve_all(map->extras, map->extra_count, extras);
}

jf_var jf_reindex(jf_var x, const jf_index_map *map, jf_var overflow_value) {
    var *v[2], *extras[MAX_EXTRAS];
    enter();
    bool live =
        resolve_all((jf_var[]){x, overflow_value}, 2, v) && resolve_extras("reindex", map, extras);
    return leave_with(live ? array_reindex(v[0], map, extras, v[1]) : NULL);
}

jf_var jf_reindex_reduce(jf_var y, jf_combiner combiner, const jf_index_map *map) {
    var *extras[MAX_EXTRAS];
    enter();
    const var *v = resolve(y);
    bool live = v && resolve_extras("reindex_reduce", map, extras);
    return leave_with(live ? array_reindex_reduce(v, combiner, map, extras) : NULL);
}
