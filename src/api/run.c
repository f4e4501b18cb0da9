/* The public functions that run a prepared plan. */
#include <stdlib.h>
#include <string.h>

#include "api/boundary.h"
#include "api/recording.h"
#include "array/array.h"
#include "base/error.h"
#include "base/numbers.h"
#include "runtime/executor.h"
#include "runtime/memory.h"

enum {
    STACK_WORDS = 128
};

/* One call of jf_call. */
typedef struct calling {
    jf_plan *plan;
    const jf_var *arrays;
    const void *const *data;
    jf_var *results;
    void *const *destinations;

    /* For each input. */
    const void **sources;
    node **held;
    var **written; /* an alias of its array, if the plan writes that */

    /* For each output. */
    void **memory;
    var **values; /* over that memory, once it has been handed on */
} calling;

static jf_status check_ready(const char *name, const jf_plan *plan) {
    if (!plan || !plan->ready)
        return fail(JF_ERROR_VALUE, "%s: the plan has not been prepared", name);
    return JF_OK;
}

static jf_status check_memory(const char *role, int k, const void *const *list, const form *f) {
    if (f->bytes && (!list || !list[k]))
        return fail(JF_ERROR_VALUE, "run: %s %d is NULL", role, k);
    if (f->bytes && (uintptr_t)list[k] & (dtypes[dtype_of_parts(f->dtype)].size - 1))
        return fail(JF_ERROR_VALUE, "run: %s %d is not aligned for %s", role, k,
                    dtypes[f->dtype].name);
    return JF_OK;
}

/* Whether output `k` would overwrite an input or an earlier output. */
static bool is_in_the_way(const jf_plan *plan, const void *const *inputs, void *const *outputs,
                          int k) {
    for (int other = 0; other < plan->input_count; other++)
        if (plan->inputs[other].kind != INPUT_CAPTURED || plan->inputs[other].captured)
            if (ranges_overlap(outputs[k], plan->outputs[k].bytes, inputs[other],
                               plan->inputs[other].form.bytes))
                return true;
    for (int other = 0; other < k; other++)
        if (ranges_overlap(outputs[k], plan->outputs[k].bytes, outputs[other],
                           plan->outputs[other].bytes))
            return true;
    return false;
}

/* Holds the node that will have the array's elements, and notes their offset there. */
static jf_status hold_array(calling *c, int k, var *x) {
    const plan_input *input = &c->plan->inputs[k];
    const form *f = &input->form;
    if (!x)
        return error_status();
    if (x->dtype != f->dtype || !shapes_equal(f->rank, f->shape, x->map.rank, x->map.shape))
        return fail(JF_ERROR_VALUE, "call: input %d is %s, but the plan takes %s %s",
                    input->position, describe(x).text, dtypes[f->dtype].name,
                    describe_shape(f->rank, f->shape).text);
    if (input->written >= 0) {
        TRY(check_writable(x));
        if (!(c->written[k] = var_alias(x)))
            return JF_ERROR_MEMORY;
    }
    int64_t strides[JF_MAX_DIMS];
    layout map = x->map;
    map.offset = 0;
    node *n = x->cell && layout_is_dense(&map) ? var_target(x, &map, strides) : var_elements(x);
    if (!n)
        return error_status();
    c->held[k] = node_retain(n);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the memory's address is added once it exists */
    c->sources[k] = (const void *)(map.offset * dtypes[x->dtype].size);
    return JF_OK;
}

/* The recording took its inputs for separate arrays, which matters once one of them is written. */
static jf_status check_separate(cell *held, bool written, uint64_t call) {
    if (held && held->last_call >> 1 == call && (written || held->last_call & 1))
        return fail(JF_ERROR_ALIAS, "call: the plan writes to an array that another input shares");
    if (held)
        held->last_call = call << 1 | written;
    return JF_OK;
}

static jf_status hold_input(calling *c, int k, uint64_t call) {
    const plan_input *input = &c->plan->inputs[k];
    if (input->kind == INPUT_CAPTURED) {
        if (!input->captured)
            return JF_OK;
        c->held[k] = node_retain(input->captured->cell->node);
        return check_separate(input->captured->cell, input->written >= 0, call);
    }
    if (input->kind == INPUT_ARRAY && c->arrays && c->arrays[input->position].id) {
        var *x = resolve(c->arrays[input->position]);
        TRY(hold_array(c, k, x));
        return check_separate(x->cell, input->written >= 0, call);
    }
    if (input->written >= 0)
        return fail(JF_ERROR_VALUE, "run: the plan writes to input %d, which must be an array",
                    input->position);
    TRY(check_memory("input", input->position, c->data, &input->form));
    c->sources[k] = c->data ? c->data[input->position] : NULL;
    return JF_OK;
}

static jf_status find_sources(calling *c) {
    static uint64_t calls;
    const int count = c->plan->input_count;
    calls++;
    for (int k = 0; k < count; k++)
        TRY(hold_input(c, k, calls));
    int pending = 0;
    node **roots = c->held + count;
    for (int k = 0; k < count; k++)
        if (c->held[k] && (c->held[k]->kind != NODE_DATA || c->held[k]->traced))
            roots[pending++] = c->held[k];
    if (pending)
        TRY(evaluate(roots, pending, false));
    for (int k = 0; k < count; k++)
        if (c->held[k] && c->held[k]->size)
            c->sources[k] = c->held[k]->buffer->data + (intptr_t)c->sources[k];
    return JF_OK;
}

static void *destination_of(const calling *c, int k) {
    return c->destinations && k < c->plan->result_count ? c->destinations[k] : NULL;
}

/* Without the lock. */
static jf_status compute(calling *c) {
    jf_plan *plan = c->plan;
    for (int k = 0; k < plan->output_count; k++) {
        if (k < plan->result_count && (destination_of(c, k) || !c->results))
            TRY(check_memory("output", k, (const void *const *)c->destinations, &plan->outputs[k]));
        c->memory[k] = destination_of(c, k);
        if (plan->outputs[k].bytes &&
            (!c->memory[k] || is_in_the_way(plan, c->sources, c->memory, k)) &&
            !(c->memory[k] = memory_take(plan->outputs[k].bytes)))
            return JF_ERROR_MEMORY;
    }
    TRY(prepared_run(&plan->program, c->sources, c->memory, true));
    for (int k = 0; k < plan->result_count; k++)
        if (destination_of(c, k) && destination_of(c, k) != c->memory[k])
            memcpy(destination_of(c, k), c->memory[k], plan->outputs[k].bytes);
    return JF_OK;
}

static jf_status wrap_output(calling *c, int k) {
    const form *f = &c->plan->outputs[k];
    storage held = storage_for(f->dtype, f->rank, f->shape);
    buffer memory = {.data = c->memory[k], .release = memory_give, .context = c->memory[k]};
    node *n = node_data(held.dtype, held.rank, held.shape, &memory);
    if (n)
        c->memory[k] = NULL;
    return (c->values[k] = var_typed(n, f->dtype, f->rank, f->shape)) ? JF_OK : JF_ERROR_MEMORY;
}

static jf_status deliver(calling *c) {
    const jf_plan *plan = c->plan;
    for (int k = 0; k < plan->output_count; k++)
        if (!destination_of(c, k))
            TRY(wrap_output(c, k));
    TRY(reserve_handles(plan->result_count));
    for (int k = 0; plan->writes && k < plan->input_count; k++) {
        const plan_input *input = &plan->inputs[k];
        if (c->written[k])
            TRY(array_assign(c->written[k], c->values[input->written]));
        else if (input->written >= 0)
            cell_repoint(input->captured->cell, c->values[input->written]->cell->node);
    }
    for (int k = 0; c->results && k < plan->result_count; k++) {
        c->results[k] = c->values[k] ? handle_for(c->values[k]) : JF_ABSENT;
        c->values[k] = NULL;
    }
    return JF_OK;
}

static jf_status call(calling *c) {
    const jf_plan *plan = c->plan;
    enter();
    jf_status status = cell_recording
                           ? fail(JF_ERROR_VALUE, "call: a recording cannot run another plan")
                           : find_sources(c);
    if (status == JF_OK) {
        graph_unlock();
        status = compute(c);
        graph_lock();
    }
    for (int k = 0; k < plan->input_count; k++)
        node_release(c->held[k]);
    if (status == JF_OK)
        status = deliver(c);
    for (int k = 0; k < plan->input_count; k++)
        var_free(c->written[k]);
    for (int k = 0; k < plan->output_count; k++) {
        var_free(c->values[k]);
        if (c->memory[k] != destination_of(c, k))
            memory_give(c->memory[k]);
    }
    for (int k = 0; status != JF_OK && c->results && k < plan->result_count; k++)
        c->results[k] = error_value();
    return leave(status);
}

jf_status jf_call(jf_plan *plan, const jf_var *arrays, const void *const *data, jf_var *results,
                  void *const *destinations) {
    TRY(check_ready("call", plan));
    size_t inputs = plan->input_count, outputs = plan->output_count,
           count = 4 * inputs + 2 * outputs;
    void *on_stack[STACK_WORDS];
    void **words = count <= STACK_WORDS ? on_stack : (void **)malloc(count * sizeof(void *));
    if (!words)
        return fail_memory();
    memset((void *)words, 0, count * sizeof(void *));
    jf_status status =
        call(&(calling){plan, arrays, data, results, destinations, .sources = (const void **)words,
                        .held = (node **)words + inputs, /* twice over */
                        .written = (var **)words + 3 * inputs, .memory = words + 4 * inputs,
                        .values = (var **)words + 4 * inputs + outputs});
    if (words != on_stack)
        free((void *)words);
    return status;
}

jf_status jf_run(jf_plan *plan, const void *const *inputs, void *const *outputs) {
    TRY(check_ready("run", plan));
    bool direct = plan->self_contained && inputs && outputs && !cell_recording;
    for (int k = 0; direct && k < plan->given_count; k++)
        TRY(check_memory("input", k, inputs, &plan->inputs[k].form));
    for (int k = 0; direct && k < plan->result_count; k++) {
        TRY(check_memory("output", k, (const void *const *)outputs, &plan->outputs[k]));
        direct = !is_in_the_way(plan, inputs, outputs, k);
    }
    return direct ? prepared_run(&plan->program, inputs, outputs, false)
                  : jf_call(plan, NULL, inputs, NULL, outputs);
}
