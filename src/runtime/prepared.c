/* Gives each array of a plan a place, and lets go of the nodes. Arrays that are needed only during
 * a run share one workspace, in which a block is used again once its last reader has run. */
#include "runtime/prepared.h"

#include "base/error.h"
#include "base/numbers.h"
#include "runtime/schedule.h"

/* While places are given out, a node's `visit` points at its own. */
static place *place_of(const node *n) {
    return n ? (place *)n->visit : NULL;
}

static place *new_place(prepared *made, node *n, place given) {
    place *p = arena_take(&made->memory, 1, sizeof *p);
    if (!p)
        return NULL;
    *p = given;
    p->next = made->places;
    if (n)
        n->visit = (struct visit *)p;
    return made->places = p;
}

static jf_status place_ends(prepared *made, place_kind kind, node *const *nodes, int count) {
    for (int k = 0; k < count; k++)
        if (nodes[k] && !new_place(made, nodes[k], (place){.kind = kind, .where = k}))
            return JF_ERROR_MEMORY;
    return JF_OK;
}

/* A watch of an input is another node with the same buffer, and finds its place through that. */
static void mark_buffers(node *const *inputs, int count) {
    for (int k = 0; k < count; k++)
        if (inputs[k])
            inputs[k]->buffer->context = place_of(inputs[k]);
}

static jf_status refuse_stranger(void) {
    return fail(JF_ERROR_VALUE, "prepare: a result depends on an input of another recording");
}

static void keep_constant(prepared *made, place *p) {
    p->constant->references++;
    if (p->constant->borrowed) {
        p->next_listed = made->borrowed;
        made->borrowed = p;
    }
}

static jf_status place_arrays_of(prepared *made, int number) {
    step *s = &made->steps[number];
    if (!(s->places = arena_take(&made->memory, s->g->array_count, sizeof(place *))))
        return JF_ERROR_MEMORY;
    for (int k = 0; k < s->g->array_count; k++) {
        const group_array *array = &s->g->arrays[k];
        if (array->role == ROLE_TEMPORARY)
            continue;
        place *p = place_of(array->node);
        if (!p && array->role == ROLE_INPUT && array->node->traced &&
            !(p = array->node->buffer->context))
            return refuse_stranger();
        place fresh = {.kind = array->role == ROLE_INPUT ? PLACE_CONSTANT : PLACE_WORK,
                       .device = array->node ? array->node->device : s->g->device,
                       .bytes = round_up(array->bytes, VECTOR_ALIGNMENT),
                       .first_step = number};
        if (!p && !(p = new_place(made, array->node, fresh)))
            return JF_ERROR_MEMORY;
        if (p->kind == PLACE_CONSTANT && !p->constant && (p->constant = array->node->buffer))
            keep_constant(made, p);
        p->last_step = number;
        s->places[k] = p;
    }
    return JF_OK;
}

static jf_status find_patches(prepared *made, step *s, uint32_t recording) {
    for (int stage = 0; !s->g->calls && stage < s->g->stage_count; stage++) {
        for (int k = 0; k < s->g->stages[stage].scalar_count; k++) {
            const node *n = s->g->stages[stage].scalar_nodes[k];
            if (n->kind != NODE_PARAMETER)
                continue;
            if (n->bits >> 32 != recording)
                return refuse_stranger();
            patch *found = arena_take(&made->memory, 1, sizeof *found);
            if (!found)
                return JF_ERROR_MEMORY;
            *found = (patch){stage,    k,         (int)((uint32_t)n->bits >> 1), (int)(n->bits & 1),
                             n->dtype, s->patches};
            s->patches = found;
        }
    }
    return JF_OK;
}

/* Whether the step reads its array `base` other than as what an update starts from. */
static bool reads_base(const step *s, int base) {
    const stage *nest = &s->g->stages[0];
    for (int k = s->g->calls; k < nest->access_count; k++)
        if (nest->accesses[k].array != NO_ARRAY &&
            s->places[nest->accesses[k].array] == s->places[base])
            return true;
    return false;
}

/* Backwards, so that a chain of updates runs in the memory of the last, which may be an output. */
static void share_bases(prepared *made) {
    for (int number = made->step_count - 1; number >= 0; number--) {
        const step *s = &made->steps[number];
        for (int k = 0; k < s->g->array_count; k++) {
            int index = s->g->arrays[k].base;
            place *base = index == NO_ARRAY ? NULL : s->places[index];
            if (!base || base->kind != PLACE_WORK || base->last_step != number ||
                reads_base(s, index))
                continue;
            base->shares = s->places[k]->shares ? s->places[k]->shares : s->places[k];
            base->shares->first_step = base->first_step;
        }
    }
    for (const step *s = made->steps; s < made->steps + made->step_count; s++)
        for (int k = 0; k < s->g->array_count; k++)
            if (s->places[k] && s->places[k]->shares)
                s->places[k] = s->places[k]->shares;
}

/* From the smallest free block that is large enough, or else from the end. */
static void take_block(prepared *made, place *p, place **free_blocks) {
    place **best = NULL;
    for (place **link = free_blocks; *link; link = &(*link)->next_listed)
        if ((*link)->device == p->device && (*link)->bytes >= p->bytes &&
            (!best || (*link)->bytes < (*best)->bytes))
            best = link;
    if (best) {
        p->where = (*best)->where;
        p->bytes = (*best)->bytes;
        *best = (*best)->next_listed;
    } else if (p->device) {
        p->where = made->device_blocks++;
    } else {
        /* The odd gap keeps arrays of one size out of each other's sets of the cache. */
        p->where = made->work_bytes;
        made->work_bytes =
            lesser(made->work_bytes + p->bytes + 5L * VECTOR_ALIGNMENT, INT64_MAX / 2);
    }
}

static void lay_out_workspace(prepared *made) {
    place *free_blocks = NULL;
    for (int number = 0; number < made->step_count; number++) {
        place **places = made->steps[number].places,
              **end = places + made->steps[number].g->array_count;
        for (place **p = places; p < end; p++) {
            if (*p && (*p)->kind == PLACE_WORK && (*p)->first_step == number) {
                take_block(made, *p, &free_blocks);
                (*p)->first_step = -1;
            }
        }
        for (place **p = places; p < end; p++) {
            if (*p && (*p)->kind == PLACE_WORK && (*p)->last_step == number) {
                (*p)->next_listed = free_blocks;
                (*p)->last_step = -1;
                free_blocks = *p;
            }
        }
    }
}

static jf_status list_steps(prepared *made, const plan *planned, uint32_t recording) {
    int count = 0;
    for (const group *g = planned->groups; g; g = g->next)
        count++;
    if (!(made->steps = arena_take(&made->memory, count, sizeof *made->steps)))
        return JF_ERROR_MEMORY;
    for (const group *g = planned->groups; g; g = g->next) {
        made->steps[made->step_count].g = g;
        TRY(place_arrays_of(made, made->step_count));
        TRY(find_patches(made, &made->steps[made->step_count++], recording));
    }
    share_bases(made);
    lay_out_workspace(made);
    return JF_OK;
}

static void clear_visits(node *const *nodes, int count) {
    for (int k = 0; k < count; k++)
        if (nodes[k])
            nodes[k]->visit = NULL;
}

jf_status prepared_make(prepared *made, uint32_t recording, node *const *inputs, int input_count,
                        node *const *roots, int stored_count, int output_count) {
    node *const *outputs = roots + stored_count;
    plan planned = {0};
    jf_status status = plan_make(&planned, roots, stored_count + output_count, false);
    made->memory = planned.memory;
    if (status == JF_OK)
        status = place_ends(made, PLACE_INPUT, inputs, input_count);
    if (status == JF_OK)
        status = place_ends(made, PLACE_OUTPUT, outputs, output_count);
    mark_buffers(inputs, input_count);
    if (status == JF_OK)
        status = list_steps(made, &planned, recording);
    clear_visits(inputs, input_count);
    mark_buffers(inputs, input_count);
    clear_visits(outputs, output_count);
    for (const group *g = planned.groups; g; g = g->next) {
        for (group_array *array = g->arrays; array < g->arrays + g->array_count; array++) {
            clear_visits(&array->node, 1);
            node_release(array->node);
            array->node = NULL;
        }
    }
    return status;
}

static bool is_place(const place *p, place_kind kind, int where) {
    return p && p->kind == kind && p->where == where;
}

/* The last step that touches the input, or -1. */
static int last_reader(const prepared *p, int input) {
    for (int number = p->step_count - 1; number >= 0; number--)
        for (int k = 0; k < p->steps[number].g->array_count; k++)
            if (is_place(p->steps[number].places[k], PLACE_INPUT, input))
                return number;
    return -1;
}

bool prepared_reads(const prepared *p, int input) {
    return last_reader(p, input) >= 0;
}

/* The step's array that is an update, or NO_ARRAY. */
static int update_of(const step *s) {
    for (int k = 0; k < s->g->array_count; k++)
        if (s->g->arrays[k].base != NO_ARRAY)
            return k;
    return NO_ARRAY;
}

/* A routine may find an index out of range, and a device takes its scratch as it launches. */
static bool may_fail(const group *g) {
    return g->routine || (g->device && (g->stage_count > 1 || g->stages->reduction_count));
}

bool prepared_updates(const prepared *p, int input, int output) {
    int number = last_reader(p, input);
    int update = number < 0 ? NO_ARRAY : update_of(&p->steps[number]);
    if (update == NO_ARRAY)
        return false;
    const step *s = &p->steps[number];
    int base = s->g->arrays[update].base;
    if (!is_place(s->places[base], PLACE_INPUT, input) ||
        !is_place(s->places[update], PLACE_OUTPUT, output) || reads_base(s, base))
        return false;
    while (++s < p->steps + p->step_count)
        if (may_fail(s->g) && update_of(s) == NO_ARRAY)
            return false;
    return true;
}

void prepared_free(prepared *p) {
    for (const place *each = p->places; each; each = each->next)
        buffer_release(each->constant);
    arena_free(&p->memory);
}
