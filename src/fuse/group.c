/* Joins consecutive stages into groups, and so makes the plan.
 *
 * A stage joins the group before it if it reads what a reduction there led to, and either just
 * finishes that result (the division of a mean), or can run slab by slab with it (softmax: a few
 * rows are reduced and broadcast again while they are still in the cache). Where a large
 * array passes from one stencil to the next, they too run slab by slab, with some overlap. */
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "fuse/draft.h"

enum {
    MAX_GROUP_INSTRUCTIONS = 512,

    /* A smaller array stays in the cache between two stencils anyway. */
    CHAINED_FROM_BYTES = 1 << 20,

    /* Of all the temporaries of a chain, over its halo. A batch is several times as large. */
    MAX_HALO_BYTES = 320 << 10,
    FEWEST_SLABS_PER_HALO = 16,
};

/* The group being filled. */
typedef struct grouping {
    arena *memory;
    group *open;
    const draft *drafts[KERNEL_MAX_STAGES];
    node **touched[KERNEL_MAX_STAGES];
    int count, instructions;
    bool needs_slabs;        /* some stage does more than finish a result */
    double chain_slab_bytes; /* of what a chain of stencils passes on */
} grouping;

/* Of two positive numbers. */
static int64_t common_divisor(int64_t a, int64_t b) {
    for (int64_t rest; (rest = a % b); b = rest)
        a = b;
    return b;
}

static int64_t slabs_of(const stage *s) {
    return has_axis(s->reduced, 0) ? 1 : s->extents[0];
}

/* Whether each of `slabs` cuts of the stage reads only the matching cut of an array. */
static bool stays_in_slab(const stage *s, const stage_access *access, int64_t size, int64_t slabs) {
    int64_t rows = s->extents[0] / slabs, low = access->offset, high = access->offset;
    for (int axis = 0; axis < s->rank; axis++) {
        int64_t reach = access->strides[axis] * ((axis ? s->extents[axis] : rows) - 1);
        *(reach < 0 ? &low : &high) += reach;
    }
    return !access->roams && access->strides[0] * s->extents[0] == size && low >= 0 &&
           high < size / slabs;
}

static bool is_written_out_of_order(node *n) {
    return n->kind == NODE_STACK && *node_words(n) > 1;
}

static bool is_made_here(const grouping *state, const node *n) {
    const draft *producer = n ? n->visit->producer : NULL;
    return producer && producer->number <= state->drafts[0]->number;
}

/* Whether row i of the draft's first axis reads only rows i to i + halo of an array. */
static bool stays_in_halo(const draft *d, const stage *s, const stage_access *access, int64_t row,
                          int64_t halo) {
    int64_t rows = s->extents[0] / d->extents[0], low = access->offset, high = access->offset;
    for (int axis = 0; axis < s->rank; axis++) {
        int64_t reach = access->strides[axis] * ((axis ? s->extents[axis] : rows) - 1);
        *(reach < 0 ? &low : &high) += reach;
    }
    return !access->roams && access->strides[0] * rows == row && low >= 0 && high / row <= halo;
}

/* Slabs are rows of the drafts' first axes, of which each step has fewer than the one before. */
static bool try_to_chain(grouping *state, const draft *d, const stage *s, node **touched) {
    const draft *first = state->drafts[0], *previous = state->drafts[state->count - 1];
    if (d->reduces || first->closed || !d->rank || !first->rank ||
        d->extents[0] > previous->extents[0])
        return false;
    double slab_bytes = state->chain_slab_bytes;
    for (const sink *made = previous->sinks; made < previous->sinks + previous->sink_count;
         made++) {
        if (made->node->visit->kept || made->node->kind == NODE_STACK)
            return false;
        slab_bytes += (double)node_bytes(made->node) / (double)previous->extents[0];
    }
    bool gains = false;
    for (int k = 0; k < s->access_count; k++) {
        if (s->accesses[k].writes || !is_made_here(state, touched[k]))
            continue;
        int64_t rows = touched[k]->visit->producer->extents[0];
        if (!stays_in_halo(d, s, &s->accesses[k], touched[k]->size / rows, rows - d->extents[0]))
            return false;
        gains |= node_bytes(touched[k]) >= CHAINED_FROM_BYTES;
    }
    int64_t halo = first->extents[0] - d->extents[0];
    if (!gains || !halo || slab_bytes * (double)halo > MAX_HALO_BYTES ||
        d->extents[0] / FEWEST_SLABS_PER_HALO < halo)
        return false;
    state->chain_slab_bytes = slab_bytes;
    state->open->slabs = d->extents[0];
    for (int k = 0; k < state->count; k++)
        state->open->stages[k].halo = state->drafts[k]->extents[0] - d->extents[0];
    return true;
}

static bool try_to_join(grouping *state, const draft *d, device_id device, const stage *s,
                        node **touched) {
    group *g = state->open;
    if (!state->count || d->closed || state->count == KERNEL_MAX_STAGES || device != g->device ||
        state->instructions + s->code.count > MAX_GROUP_INSTRUCTIONS)
        return false;
    if (!state->drafts[0]->reduces)
        return !device && try_to_chain(state, d, s, touched);
    int64_t slabs = common_divisor(g->slabs, slabs_of(s));
    bool reads = false, finishes = !d->reduces || g->stages[0].grain;
    for (int k = 0; k < s->access_count; k++) {
        if (s->accesses[k].writes || !is_made_here(state, touched[k]))
            continue;
        reads = true;
        finishes &= d->shaped->size <= touched[k]->size;
        if (is_written_out_of_order(touched[k]) ||
            !stays_in_slab(s, &s->accesses[k], touched[k]->size, slabs))
            slabs = 1;
    }
    if (!reads || (slabs == 1 && (!finishes || state->needs_slabs)))
        return false;
    g->slabs = slabs;
    state->needs_slabs |= !finishes;
    return true;
}

static int list_array(grouping *state, node *n) {
    group *g = state->open;
    visit *v = n->visit;
    if (v->listed_in == g)
        return v->array;
    int last = state->drafts[state->count - 1]->number;
    bool made_here = is_made_here(state, n);
    bool outlives = v->kept || !v->last_reader || v->last_reader->number < last;
    g->arrays[g->array_count] =
        (group_array){node_retain(n),
                      node_bytes(n),
                      !made_here ? ROLE_INPUT : outlives ? ROLE_OUTPUT : ROLE_TEMPORARY,
                      NO_ARRAY,
                      v->stored,
                      0};
    v->listed_in = g;
    return v->array = g->array_count++;
}

/* Two threads may compute the same slab of a halo, so nothing with one may outlive the group. */
static void settle_halos(group *g) {
    bool shared = false;
    for (const stage *s = g->stages; s < g->stages + g->stage_count; s++) {
        for (const stage_access *a = s->accesses; a < s->accesses + s->access_count; a++) {
            if (a->writes && s->halo) {
                g->arrays[a->array].halo = s->halo;
                shared |= g->arrays[a->array].role != ROLE_TEMPORARY;
            }
        }
    }
    if (!shared)
        return;
    g->slabs = 1;
    for (int s = 0; s < g->stage_count; s++)
        g->stages[s].halo = 0;
    for (int k = 0; k < g->array_count; k++)
        g->arrays[k].halo = 0;
}

/* A plan may outlive the nodes that hold the texts of users' ops. */
static jf_status own_texts(arena *memory, program *code) {
    for (instruction *i = code->instructions; i < code->instructions + code->count; i++) {
        if (!i->text)
            continue;
        const size_t size = strlen(i->text) + 1;
        char *copy = arena_take(memory, size, 1);
        if (!copy)
            return JF_ERROR_MEMORY;
        i->text = memcpy(copy, i->text, size);
    }
    return JF_OK;
}

static jf_status close_group(grouping *state) {
    group *g = state->open;
    const program *programs[KERNEL_MAX_STAGES];
    int room = 1; /* an update's base */
    for (int s = 0; s < state->count; s++) {
        TRY(own_texts(state->memory, &g->stages[s].code));
        programs[s] = &g->stages[s].code;
        room += g->stages[s].access_count + g->stages[s].reduction_count;
    }
    g->stage_count = state->count;
    g->key = key_write(state->memory, programs, g->stage_count, &g->key_length);
    g->arrays = arena_take(state->memory, room, sizeof *g->arrays);
    if (!g->key || !g->arrays)
        return JF_ERROR_MEMORY;
    for (int s = 0; s < state->count; s++) {
        stage *nest = &g->stages[s];
        node **touched = state->touched[s];
        for (int k = 0; k < nest->access_count; k++, touched++)
            if (*touched)
                nest->accesses[k].array = list_array(state, *touched);
        for (int k = 0; k < nest->reduction_count; k++)
            nest->reductions[k].result.array = list_array(state, *touched++);
    }
    settle_halos(g);
    if (state->drafts[0]->sinks[0].node->kind == NODE_UPDATE) {
        node *update = state->drafts[0]->sinks[0].node;
        int base = list_array(state, update->inputs[0]);
        g->arrays[update->visit->array].base = base;
    }
    return JF_OK;
}

/* Every output that is still wanted, by this plan or not, is kept, so that the call runs once. */
static jf_status describe_call(arena *memory, node *call, group *g) {
    const call_record *record = node_call_record(call);
    int count = call->input_count + (int)record->output_count;
    g->key_length = strlen(node_text(call));
    char *key = arena_take(memory, g->key_length + 1, 1);
    stage *s = &g->stages[0];
    s->scalars = arena_take(memory, record->scalar_count, sizeof *s->scalars);
    s->accesses = arena_take(memory, count, sizeof *s->accesses);
    g->arrays = arena_take(memory, count, sizeof *g->arrays);
    if (!key || !s->scalars || !s->accesses || !g->arrays)
        return JF_ERROR_MEMORY;
    g->key = memcpy(key, node_text(call), g->key_length + 1);
    g->calls = true;
    g->routine = record->routine;
    g->stage_count = 1;
    g->array_count = s->access_count = count;
    s->scalar_count = (int)record->scalar_count;
    memcpy(s->scalars, record->scalars, record->scalar_count * sizeof *s->scalars);
    for (int k = 0; k < count; k++) {
        int output = k - call->input_count;
        node *n = output < 0 ? call->inputs[k] : record->outputs[output];
        int64_t bytes = output < 0 ? node_bytes(call->inputs[k]) : record->output_bytes[output];
        s->accesses[k] = (stage_access){.array = k,
                                        .item = n ? dtypes[n->dtype].size : 1,
                                        .writes = output >= 0,
                                        .offset = output < 0 ? record->input_offsets[k] : 0};
        g->arrays[k] = (group_array){n ? node_retain(n) : NULL,
                                     bytes,
                                     output < 0 ? ROLE_INPUT : ROLE_OUTPUT,
                                     output == 0 && record->updates ? 0 : NO_ARRAY,
                                     REASON_WHOLE,
                                     0};
    }
    return JF_OK;
}

/* Closes the open group, and starts another after it. */
static jf_status open_group(grouping *state, plan *made, device_id device) {
    if (state->count)
        TRY(close_group(state));
    group *g = arena_take(state->memory, 1, sizeof *g);
    if (!g)
        return JF_ERROR_MEMORY;
    g->device = device;
    *(state->open ? &state->open->next : &made->groups) = g;
    *state = (grouping){.memory = state->memory, .open = g};
    return JF_OK;
}

/* A user's kernel has the text for its own device alone, and a transfer stays what it is. */
static device_id device_for(const plan *made, node *n) {
    if (!made->pretends)
        return n->device;
    const routine *called = n->kind == NODE_CALL ? node_call_record(n)->routine : NULL;
    return n->kind == NODE_CALL && (!called || called->transfers) ? n->device : made->pretended;
}

static jf_status form_groups(plan *made, const draft *first) {
    grouping state = {.memory = &made->memory};
    for (const draft *d = first; d; d = d->next) {
        device_id device = device_for(made, d->sinks[0].node);
        if (d->sinks[0].node->kind == NODE_CALL) {
            TRY(open_group(&state, made, device));
            TRY(describe_call(state.memory, d->sinks[0].node, state.open));
            continue;
        }
        stage s;
        node **touched;
        TRY(nest_make(state.memory, d, device, &s, &touched));
        if (!try_to_join(&state, d, device, &s, touched)) {
            TRY(open_group(&state, made, device));
            state.open->slabs = slabs_of(&s);
        }
        int index = state.count++;
        state.open->stages[index] = s;
        state.drafts[index] = d;
        state.touched[index] = touched;
        state.instructions += s.code.count;
    }
    return state.count ? close_group(&state) : JF_OK;
}

jf_status plan_make(plan *made, node *const *roots, int count, bool cutting) {
    survey found;
    draft *first = NULL;
    jf_status status = survey_begin(&made->memory, roots, count, cutting, &found);
    if (status == JF_OK)
        status = lower(&made->memory, &found, &first);
    if (status == JF_OK)
        status = form_groups(made, first);
    survey_end(&found);
    return status;
}

void plan_drop_first_group(plan *made) {
    const group *g = made->groups;
    for (int k = 0; k < g->array_count; k++)
        node_release(g->arrays[k].node);
    made->groups = g->next;
}

void plan_free(plan *made) {
    while (made->groups)
        plan_drop_first_group(made);
    arena_free(&made->memory);
}
