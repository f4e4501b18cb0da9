/* The public functions that record a plan, prepare it and free it. */
#include "api/recording.h"

#include <stdlib.h>
#include <string.h>

#include "api/boundary.h"
#include "api/compose.h"
#include "runtime/executor.h"

typedef struct lent_var {
    var *view;
    struct lent_var *next;
} lent_var;

static _Thread_local jf_plan *recording;

jf_status jf_record(jf_plan **plan) {
    static uint32_t serials;
    if (!plan)
        return fail(JF_ERROR_VALUE, "record: the destination is NULL");
    *plan = NULL;
    if (recording)
        return fail(JF_ERROR_VALUE, "record: this thread is already recording a plan");
    plan_input *inputs = malloc(sizeof *inputs);
    if (!inputs || !(*plan = calloc(1, sizeof **plan))) {
        free(inputs);
        return fail_memory();
    }
    (*plan)->inputs = inputs;
    enter();
    recording = *plan;
    recording->device = leaf_device;
    serials += serials == UINT32_MAX ? 2 : 1;
    cell_recording = recording->serial = serials;
    return leave(JF_OK);
}

static jf_status check_recording(const char *name, const jf_plan *plan) {
    if (!plan || plan != recording)
        return fail(JF_ERROR_VALUE, "%s: this thread is not recording that plan", name);
    return JF_OK;
}

static jf_status describe_form(jf_plan *plan, form *to, jf_dtype dtype, int rank,
                               const int64_t *shape) {
    int64_t *own = arena_take(&plan->memory, rank, sizeof *own);
    if (!own)
        return JF_ERROR_MEMORY;
    for (int axis = 0; axis < rank; axis++)
        own[axis] = shape[axis];
    *to = (form){dtype, rank, own, shape_size(rank, own) * dtypes[dtype].size, leaf_device};
    return JF_OK;
}

/* Room for the next input, which add_input then counts. */
static plan_input *next_input(jf_plan *plan, input_kind kind) {
    int count = plan->input_count;
    if ((count & (count - 1)) == 0) {
        plan_input *grown = realloc(plan->inputs, (2 * (size_t)count + 1) * sizeof *grown);
        if (!grown) {
            fail_memory();
            return NULL;
        }
        plan->inputs = grown;
    }
    plan->inputs[count] = (plan_input){.kind = kind, .position = plan->given_count, .written = -1};
    return &plan->inputs[count];
}

static void add_input(jf_plan *plan) {
    plan->given_count += plan->inputs[plan->input_count++].kind != INPUT_CAPTURED;
}

static plan_input *add_array(jf_plan *plan, input_kind kind, jf_dtype dtype, int rank,
                             const int64_t *shape) {
    plan_input *input = next_input(plan, kind);
    if (!input || describe_form(plan, &input->form, dtype, rank, shape) != JF_OK)
        return NULL;
    storage held = storage_for(dtype, rank, shape);
    node *placeholder = node_placeholder(held.dtype, held.rank, held.shape);
    if (!(input->stand_in = var_typed(placeholder, dtype, rank, shape)))
        return NULL;
    input->placeholder = node_retain(placeholder);
    add_input(plan);
    return input;
}

jf_var jf_input(jf_plan *plan, jf_dtype dtype, int ndim, const int64_t *shape) {
    CHECK_OR_REFUSE(check_recording("input", plan));
    CHECK_OR_REFUSE(check_shape("input", dtype, ndim, shape));
    enter();
    const plan_input *input = add_array(plan, INPUT_ARRAY, dtype, ndim, shape);
    return leave_with(input ? var_alias(input->stand_in) : NULL);
}

jf_var jf_real_input(jf_plan *plan) {
    CHECK_OR_REFUSE(check_recording("real_input", plan));
    enter();
    plan_input *input = next_input(plan, INPUT_REAL);
    uint64_t identity = parameter_identity(plan->serial, plan->input_count, 0);
    var *x = input ? var_from(node_parameter(JF_FLOAT64, identity)) : NULL;
    if (x) {
        x->read_only = x->promotes_weakly = true;
        input->form.bytes = sizeof(double);
        add_input(plan);
    }
    return leave_with(x);
}

jf_status jf_key_input(jf_plan *plan, jf_random_key key) {
    TRY(check_recording("key_input", plan));
    plan_input *input = next_input(plan, INPUT_KEY);
    if (!input)
        return JF_ERROR_MEMORY;
    input->key = key;
    input->form.bytes = sizeof key;
    add_input(plan);
    return JF_OK;
}

var *recording_key_word(jf_random_key key, bool draw) {
    for (int k = recording ? recording->input_count - 1 : -1; k >= 0; k--) {
        const plan_input *input = &recording->inputs[k];
        if (input->kind == INPUT_KEY && input->key.seed == key.seed && input->key.draw == key.draw)
            return var_from(
                node_parameter(JF_UINT64, parameter_identity(recording->serial, k, draw)));
    }
    return var_from(node_scalar(JF_UINT64, 0, NULL, draw ? key.draw : key.seed));
}

static const plan_input *capture(jf_plan *plan, const var *x) {
    for (int k = 0; k < plan->input_count; k++)
        if (plan->inputs[k].captured && plan->inputs[k].captured->cell == x->cell)
            return &plan->inputs[k];
    const node *whole = x->cell->node;
    var *real = var_alias(x);
    plan_input *input =
        real ? add_array(plan, INPUT_CAPTURED, whole->dtype, whole->rank, whole->shape) : NULL;
    if (input)
        input->captured = real;
    else
        var_free(real);
    return input;
}

var *recording_substitute(var *x) {
    if (!recording || !x->cell || x->cell->recording == recording->serial)
        return x;
    const plan_input *input = capture(recording, x);
    lent_var *lent = input ? arena_take(&recording->memory, 1, sizeof *lent) : NULL;
    if (!lent || !(lent->view = var_view(input->stand_in, &x->map)))
        return NULL;
    lent->view->dtype = x->dtype;
    lent->view->read_only = x->read_only;
    lent->next = recording->lent;
    recording->lent = lent;
    return lent->view;
}

/* A node that a kernel will write, and that no earlier output has. */
static node *own_output(node *n, node *const *earlier, int count) {
    n = beneath_reshapes(n);
    bool taken = n && n->kind == NODE_DATA;
    for (int k = 0; k < count; k++)
        taken |= earlier[k] == n;
    return taken ? node_private_copy(n) : n;
}

static jf_status add_output(jf_plan *plan, node **nodes, const var *x) {
    int k = plan->output_count;
    if (!x || !(nodes[k] = own_output(var_elements(x), nodes, k)))
        return error_status();
    leaf_device = nodes[k]->device;
    return describe_form(plan, &plan->outputs[plan->output_count++], x->dtype, x->map.rank,
                         x->map.shape);
}

/* What `n` is an update of, or NULL. */
static node *base_of(node *n) {
    if (n->kind == NODE_RESULT && node_call_record(n->inputs[0])->updates)
        return n->inputs[0]->inputs[0];
    return n->kind == NODE_UPDATE ? n->inputs[0] : NULL;
}

/* Counts the small reads of what is later updated, and lists them, oldest first, to end at
 * `reads` unless that is NULL. If they are stored first, the updates need no copy for their sake.
 */
static int find_early_reads(const jf_plan *plan, node **reads) {
    int count = 0;
    for (const plan_input *input = plan->inputs; input < plan->inputs + plan->input_count;
         input++) {
        node *base = input->placeholder ? input->stand_in->cell->node : NULL;
        while (base && (base = base_of(base)))
            for (node *view = has_only_small_views(base) ? base->first_view : NULL; view;
                 view = view->next_view, count++)
                if (reads)
                    reads[-1 - count] = view;
    }
    return count;
}

static jf_status make_program(jf_plan *plan, int count, const jf_var *results) {
    if (count < 0 || (count && !results))
        return fail(JF_ERROR_VALUE, "prepare: the results are not a list");
    size_t room = 2 * (size_t)count + plan->input_count; /* a result may be captured, too */
    node **outputs = arena_take(&plan->memory, room, sizeof(node *));
    node **inputs = arena_take(&plan->memory, room, sizeof(node *));
    plan->outputs = arena_take(&plan->memory, room, sizeof *plan->outputs);
    if (!outputs || !inputs || !plan->outputs)
        return JF_ERROR_MEMORY;
    for (int k = 0; k < count; k++)
        TRY(add_output(plan, outputs, resolve(results[k])));
    plan->result_count = count;
    for (int k = 0; k < plan->input_count; k++) {
        plan_input *input = &plan->inputs[k];
        inputs[k] = input->placeholder;
        if (input->placeholder && input->stand_in->cell->node != input->placeholder) {
            input->written = plan->output_count;
            plan->writes = true;
            leaf_device = input->form.device;
            TRY(add_output(plan, outputs, input->stand_in));
        }
    }
    int early = find_early_reads(plan, NULL);
    node **roots = arena_take(&plan->memory, early + room, sizeof(node *));
    if (!roots)
        return JF_ERROR_MEMORY;
    find_early_reads(plan, roots + early);
    memcpy((void *)(roots + early), (void *)outputs, plan->output_count * sizeof(node *));
    return prepared_make(&plan->program, plan->serial, inputs, plan->input_count, roots, early,
                         plan->output_count);
}

static void end_recording(jf_plan *plan) {
    for (plan_input *input = plan->inputs; input < plan->inputs + plan->input_count; input++) {
        var_free(input->stand_in);
        node_release(input->placeholder);
        input->stand_in = NULL;
        input->placeholder = NULL;
    }
    for (; plan->lent; plan->lent = plan->lent->next)
        var_free(plan->lent->view);
    recording = NULL;
    cell_recording = 0;
}

static void review_inputs(jf_plan *plan) {
    plan->self_contained = !plan->writes;
    for (int k = 0; k < plan->output_count; k++)
        plan->self_contained &= !plan->outputs[k].device;
    for (int k = 0; k < plan->input_count; k++) {
        plan_input *input = &plan->inputs[k];
        input->updated = input->written >= 0 && input->form.bytes >= SMALLEST_SPARED_COPY &&
                         prepared_updates(&plan->program, k, input->written);
        /* An array of which only the shape was asked, say, is neither kept alive nor evaluated. */
        if (input->captured && input->written < 0 && !prepared_reads(&plan->program, k)) {
            var_free(input->captured);
            input->captured = NULL;
        }
        plan->self_contained &= !input->form.device;
        plan->self_contained &=
            input->kind != INPUT_CAPTURED || (!input->captured && k >= plan->given_count);
    }
}

jf_status jf_prepare(jf_plan *plan, int count, const jf_var *results) {
    TRY(check_recording("prepare", plan));
    enter();
    jf_status status = make_program(plan, count, results);
    end_recording(plan);
    if (status == JF_OK)
        review_inputs(plan);
    TRY(leave(status));
    TRY(prepared_warm(&plan->program));
    plan->ready = true;
    return JF_OK;
}

bool jf_writes_input(const jf_plan *plan, int position) {
    for (int k = 0; plan && k < plan->input_count; k++)
        if (plan->inputs[k].kind != INPUT_CAPTURED && plan->inputs[k].position == position)
            return plan->inputs[k].written >= 0;
    return false;
}

void jf_free_plan(jf_plan *plan) {
    if (!plan)
        return;
    prepared_cool(&plan->program);
    enter();
    if (plan == recording)
        end_recording(plan);
    for (int k = 0; k < plan->input_count; k++)
        var_free(plan->inputs[k].captured);
    prepared_free(&plan->program);
    leave(JF_OK);
    arena_free(&plan->memory);
    free(plan->inputs);
    free(plan);
}
