/* The public functions that run a prepared plan. */
#include <stdlib.h>
#include <string.h>

#include "api/boundary.h"
#include "api/recording.h"
#include "array/array.h"
#include "base/error.h"
#include "base/numbers.h"
#include "graph/tape.h"
#include "runtime/executor.h"
#include "runtime/interrupt.h"
#include "runtime/placement.h"

enum {
    STACK_WORDS = 160
};

/* One call of jf_call. */
typedef struct calling {
    jf_plan *plan;
    const jf_var *arrays;
    const void *const *data;
    jf_var *results;
    void *const *destinations;
    bool writes_data;

    /* For each input. */
    const void **sources;
    node **held;
    char **uploads; /* of host memory that was given for an input on a device */
    var **written;  /* an alias of its array, if the plan writes that */

    /* For each output. */
    void **targets;   /* where it is to end up, unless it becomes a new array */
    void **memory;    /* where it is computed, on its own device */
    void **in_arrays; /* the targets that are on that device too, and not the host's */
    var **values;     /* over that memory, once it has been handed on */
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

/* Whether output `k` would overwrite an input, an earlier output, or memory that the recording
 * borrowed. */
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
    for (const place *p = plan->program.borrowed; p; p = p->next_listed)
        if (ranges_overlap(outputs[k], plan->outputs[k].bytes, p->constant->data, p->bytes))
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
    if (leaf_device != f->device && !var_is_weak(x))
        return fail(JF_ERROR_VALUE, "call: input %d is on %s, but the plan takes it on %s",
                    input->position, device_name(leaf_device), device_name(f->device));
    leaf_device = f->device;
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

static jf_var given_array(const plan_input *input, const jf_var *arrays) {
    return input->kind == INPUT_ARRAY && arrays ? arrays[input->position] : JF_ABSENT;
}

jf_status check_replay(const jf_plan *plan, const jf_var *arrays) {
    static uint64_t calls;
    calls++;
    for (const plan_input *input = plan->inputs; input < plan->inputs + plan->input_count;
         input++) {
        jf_var given = given_array(input, arrays);
        const var *x = given.id ? resolve(given) : input->captured;
        if (!x || !x->cell)
            continue;
        if (node_is_taped(x->cell->node))
            return fail(JF_ERROR_REPLAY, "call: a gradient cannot be taken through a plan's run");
        bool written = input->written >= 0;
        if (x->cell->last_call >> 1 == calls && (written || x->cell->last_call & 1))
            return fail(JF_ERROR_REPLAY,
                        "call: the plan writes to an array that another input shares");
        x->cell->last_call = calls << 1 | written;
    }
    return JF_OK;
}

static jf_status hold_input(calling *c, int k) {
    const plan_input *input = &c->plan->inputs[k];
    if (input->kind == INPUT_CAPTURED) {
        c->held[k] = input->captured ? node_retain(input->captured->cell->node) : NULL;
        return JF_OK;
    }
    jf_var given = given_array(input, c->arrays);
    if (given.id)
        return hold_array(c, k, resolve(given));
    if (input->written >= 0 && !c->writes_data)
        return fail(JF_ERROR_VALUE, "run: the plan writes to input %d, which must be an array",
                    input->position);
    TRY(check_memory("input", input->position, c->data, &input->form));
    c->sources[k] = c->data ? c->data[input->position] : NULL;
    return JF_OK;
}

static jf_status find_sources(calling *c) {
    const int count = c->plan->input_count;
    TRY(check_replay(c->plan, c->arrays));
    for (int k = 0; k < count; k++)
        TRY(hold_input(c, k));
    int pending = 0;
    node **roots = c->held + count;
    for (int k = 0; k < count; k++) {
        if (c->held[k] && c->held[k]->traced)
            return fail(JF_ERROR_TYPE,
                        "call: an input is a traced array that an earlier recording left behind. "
                        "Binding a name to a new array is not replayed: write into the old one, or "
                        "return the new one");
        if (c->held[k] && c->held[k]->kind != NODE_DATA)
            roots[pending++] = c->held[k];
    }
    if (pending)
        TRY(evaluate(roots, pending, false));
    for (int k = 0; k < count; k++)
        if (c->held[k] && c->held[k]->size)
            c->sources[k] = c->held[k]->buffer->data + (intptr_t)c->sources[k];
    return JF_OK;
}

static cell *written_cell(const calling *c, int k) {
    const var *x = c->written[k] ? c->written[k] : c->plan->inputs[k].captured;
    return x ? x->cell : NULL;
}

/* Gives each output that does not become a new array its target. Says whether one is an array's
 * memory, which no other thread may then be let near. */
static bool find_targets(calling *c) {
    const jf_plan *plan = c->plan;
    bool in_array = false;
    for (int k = 0; c->destinations && k < plan->result_count; k++)
        c->targets[k] = c->destinations[k];
    for (int k = 0; plan->writes && k < plan->input_count; k++) {
        const plan_input *input = &plan->inputs[k];
        const cell *own = written_cell(c, k);
        if (input->written < 0 ||
            (own && !(input->updated && own->node == c->held[k] && may_overwrite(own->node))))
            continue;
        c->targets[input->written] = (void *)c->sources[k];
        if (input->updated && (own || !input->form.device))
            c->memory[input->written] = c->targets[input->written];
        c->in_arrays[input->written] = own ? c->targets[input->written] : NULL;
        in_array |= own != NULL;
    }
    return in_array;
}

static jf_status upload_inputs(calling *c) {
    for (int k = 0; k < c->plan->input_count; k++) {
        const form *f = &c->plan->inputs[k].form;
        if (!f->device || !f->bytes || c->held[k] || !c->sources[k])
            continue;
        if (!(c->uploads[k] = take_on(f->device, f->bytes)))
            return error_status();
        TRY(move_bytes(f->device, c->uploads[k], ON_CPU, c->sources[k], f->bytes));
        c->sources[k] = c->uploads[k];
    }
    return JF_OK;
}

static device_id target_device(const calling *c, int k) {
    return c->in_arrays[k] ? c->plan->outputs[k].device : ON_CPU;
}

static jf_status compute(calling *c) {
    jf_plan *plan = c->plan;
    TRY(upload_inputs(c));
    for (int k = 0; k < plan->output_count; k++) {
        if (k < plan->result_count && (c->targets[k] || !c->results))
            TRY(check_memory("output", k, (const void *const *)c->targets, &plan->outputs[k]));
        if (c->memory[k])
            continue;
        const form *f = &plan->outputs[k];
        c->memory[k] = f->device == target_device(c, k) ? c->targets[k] : NULL;
        if (f->bytes && (!c->memory[k] || is_in_the_way(plan, c->sources, c->memory, k)) &&
            !(c->memory[k] = take_on(f->device, f->bytes)))
            return error_status();
    }
    TRY(prepared_run(&plan->program, c->sources, c->memory, true));

    /* The plan's writes come before the delivery of its results, and those come in order. */
    for (int turn = 0; turn < plan->output_count; turn++) {
        int k = (turn + plan->result_count) % plan->output_count;
        if (c->targets[k] && c->targets[k] != c->memory[k])
            TRY(move_bytes(target_device(c, k), c->targets[k], plan->outputs[k].device,
                           c->memory[k], plan->outputs[k].bytes));
    }
    return JF_OK;
}

/* A run that writes in place must not be left half done. */
static jf_status compute_in_place(calling *c) {
    interrupts_hold();
    jf_status status = compute(c);
    interrupts_resume();
    return status;
}

static jf_status wrap_output(calling *c, int k) {
    const form *f = &c->plan->outputs[k];
    storage held = storage_for(f->dtype, f->rank, f->shape);
    node *n = node_taking(f->device, c->memory[k], held.dtype, held.rank, held.shape);
    if (n)
        c->memory[k] = NULL;
    return (c->values[k] = var_typed(n, f->dtype, f->rank, f->shape)) ? JF_OK : JF_ERROR_MEMORY;
}

static jf_status deliver(calling *c) {
    const jf_plan *plan = c->plan;
    for (int k = 0; k < plan->output_count; k++)
        if (!c->targets[k])
            TRY(wrap_output(c, k));
    TRY(reserve_handles(plan->result_count));
    for (int k = 0; plan->writes && k < plan->input_count; k++) {
        const plan_input *input = &plan->inputs[k];
        cell *own = input->written < 0 ? NULL : written_cell(c, k);
        if (!own)
            continue;
        const var *value = c->values[input->written];
        leaf_device = input->form.device;
        if (!value)
            own->version++;
        else if (c->written[k])
            TRY(array_assign(c->written[k], value));
        else
            cell_repoint(own, value->cell->node);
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
    if (status == JF_OK && find_targets(c)) {
        status = compute_in_place(c);
    } else if (status == JF_OK) {
        graph_unlock();
        status = plan->writes && c->writes_data ? compute_in_place(c) : compute(c);
        graph_lock();
    }
    for (int k = 0; k < plan->input_count; k++)
        node_release(c->held[k]);
    if (status == JF_OK)
        status = deliver(c);
    for (int k = 0; k < plan->input_count; k++) {
        var_free(c->written[k]);
        if (c->uploads[k])
            give_on(plan->inputs[k].form.device, c->uploads[k]);
    }
    for (int k = 0; k < plan->output_count; k++) {
        var_free(c->values[k]);
        if (c->memory[k] != c->targets[k])
            give_on(plan->outputs[k].device, c->memory[k]);
    }
    for (int k = 0; status != JF_OK && c->results && k < plan->result_count; k++)
        c->results[k] = error_value();
    return leave(status);
}

static jf_status call_with_room(calling *c) {
    TRY(check_ready("call", c->plan));
    size_t inputs = c->plan->input_count, outputs = c->plan->output_count,
           count = 5 * inputs + 4 * outputs;
    void *on_stack[STACK_WORDS];
    void **words = count <= STACK_WORDS ? on_stack : (void **)malloc(count * sizeof(void *));
    if (!words)
        return fail_memory();
    memset((void *)words, 0, count * sizeof(void *));
    c->sources = (const void **)words;
    c->held = (node **)words + inputs; /* twice over */
    c->written = (var **)words + 3 * inputs;
    c->uploads = (char **)words + 4 * inputs;
    c->targets = words + 5 * inputs;
    c->in_arrays = c->targets + outputs;
    c->memory = c->in_arrays + outputs;
    c->values = (var **)c->memory + outputs;
    jf_status status = call(c);
    if (words != on_stack)
        free((void *)words);
    return status;
}

jf_status jf_call(jf_plan *plan, const jf_var *arrays, const void *const *data, jf_var *results,
                  void *const *destinations) {
    return call_with_room(
        &(calling){plan, arrays, data, results, destinations, .writes_data = false});
}

jf_status call_writing_data(jf_plan *plan, const jf_var *arrays, const void *const *data,
                            jf_var *results, void *const *destinations) {
    return call_with_room(
        &(calling){plan, arrays, data, results, destinations, .writes_data = true});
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
