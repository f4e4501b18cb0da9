/* Makes the plan that an evaluation would, and then undoes all that planning leaves in the graph.
 */
#include <stdlib.h>
#include <string.h>

#include "api/boundary.h"
#include "base/error.h"
#include "device/fused/fused.h"
#include "insight/explanation.h"
#include "runtime/builds.h"
#include "runtime/settings.h"

static const cut reasons[] = {
    [REASON_ASKED] = {"asked", "it was asked for"},
    [REASON_REUSED] = {"reused", "it is held, and keeping it costs less than computing it again"},
    [REASON_WHOLE] = {"whole", "it comes whole from a reduction, a write or a call"},
    [REASON_READ_WHOLE] = {"read_whole",
                           "a window, a gather, a write or a call reads it from memory"},
    [REASON_OVERLAP] = {"overlap", "it goes into an array that is still to be read"},
    [REASON_COSTLY] = {"costly", "its readers would compute it several times over"},
    [REASON_APART] = {"apart", "it is a running total of a shared weight's gradient"},
    [REASON_FULL] = {"full", "its reader's kernel has no room for it"},
    [REASON_NOT_AFFINE] = {"not_affine", "no strides lead from its reader to its inputs"},
};

/* What planning changes in a node, and the node's number in the report. While the lock is held and
 * the planner is not running, node->visit may point at one of these. */
typedef struct note {
    node *node;
    uint8_t times_computed;
    uint32_t depth;
    int number;
    struct note *next;
} note;

typedef struct notes {
    arena *memory;
    note *first, **end;
    int count;
} notes;

/* Finds the node's note, or adds one. */
static note *note_for(notes *all, node *n) {
    note *made = n->visit ? (note *)n->visit : arena_take(all->memory, 1, sizeof *made);
    if (made && !n->visit) {
        *made = (note){n, n->times_computed, n->depth, all->count++, NULL};
        n->visit = (struct visit *)made;
        *all->end = made;
        all->end = &made->next;
    }
    return made;
}

static void unlink_notes(const notes *all) {
    for (const note *at = all->first; at; at = at->next)
        at->node->visit = NULL;
}

/* Planning counts each pending value as computed once more, and shortens depths as if it had run.
 */
static jf_status plan_without_effect(plan *made, node *const *roots, int count) {
    notes all = {.memory = &made->memory, .end = &all.first};
    bool noted = true;
    for (int k = 0; k < count; k++)
        noted = noted && note_for(&all, roots[k]);
    for (const note *at = all.first; at; at = at->next)
        for (int k = 0; k < at->node->input_count; k++)
            noted = noted && note_for(&all, at->node->inputs[k]);
    unlink_notes(&all);
    jf_status status = noted ? plan_make(made, roots, count, false) : JF_ERROR_MEMORY;
    for (const note *at = all.first; at; at = at->next) {
        at->node->times_computed = at->times_computed;
        at->node->depth = at->depth;
    }
    return status;
}

static cut reason_for(const group_array *array, node *const *roots, int count) {
    store_reason reason = array->reason;
    for (int k = 0; k < count && reason == REASON_WHOLE; k++)
        reason = roots[k] == array->node ? REASON_ASKED : reason;
    bool known = reason < sizeof reasons / sizeof *reasons && reasons[reason].word;
    return known ? reasons[reason] : (cut){"other", "the planner stores it"};
}

static bool list_keys(arena *memory, const group *g, const char ***keys) {
    if (g->device && !g->calls)
        return fused_keys(memory, g, keys) == JF_OK;
    if ((*keys = arena_take(memory, 2, sizeof **keys)) && !g->routine)
        **keys = g->key;
    return *keys;
}

static bool describe_step(step *made, const group *g, notes *numbers, node *const *roots,
                          int count) {
    *made = (step){.g = g, .moved = summary_traffic(g, NULL)};
    if (!list_keys(numbers->memory, g, &made->keys))
        return false;
    if (!g->routine)
        made->name = build_name(*made->keys, strlen(*made->keys));
    if (!(made->arrays = arena_take(numbers->memory, g->array_count, sizeof *made->arrays)))
        return false;
    made->arrays_end = made->arrays;
    for (const group_array *array = g->arrays; array < g->arrays + g->array_count; array++) {
        if (!array->node)
            continue;
        const note *known = note_for(numbers, array->node);
        if (!known)
            return false;
        *made->arrays_end++ = (explained_array){known->number, array->node, array->role,
                                                reason_for(array, roots, count)};
    }
    return true;
}

static jf_status describe_plan(plan *made, node *const *roots, int count, explanation *found) {
    for (const group *g = made->groups; g; g = g->next)
        found->count++;
    notes numbers = {.memory = &made->memory, .end = &numbers.first};
    step *next = found->steps = arena_take(&made->memory, found->count + 1, sizeof *next);
    bool described = next;
    for (const group *g = made->groups; g && described; g = g->next)
        described = describe_step(next++, g, &numbers, roots, count);
    unlink_notes(&numbers);
    return described ? JF_OK : JF_ERROR_MEMORY;
}

/* The node that jf_eval would compute, retained. It works on a copy, since a var remembers that
 * node, and a later write would then have to leave it whole. */
static node *take_root(jf_var handle) {
    const var *x = resolve(handle);
    if (!x)
        return NULL;
    var copy = *x;
    int64_t strides[JF_MAX_DIMS];
    if (copy.part)
        node_retain(copy.part);
    node *root = var_target(&copy, &(layout){0}, strides);
    if (root)
        node_retain(root);
    node_release(copy.part);
    return root;
}

static jf_status write_report(const explanation *found, jf_format format, char **report) {
    size_t size;
    FILE *out = open_text(report, &size);
    if (!out)
        return fail_memory();
    jf_status status = explanation_write(found, format, out);
    if (!close_text(out, report))
        return fail_memory();
    if (status != JF_OK) {
        free(*report);
        *report = NULL;
    }
    return status;
}

/* `made` is an empty plan. */
static jf_status explain_roots(plan made, node *const *roots, int count, jf_format format,
                               char **report) {
    explanation found = {0};
    /* evaluate gives a lone number its memory with no launch. */
    bool is_number = count == 1 && roots[0]->kind == NODE_SCALAR && roots[0]->size == 1;
    jf_status status = is_number ? JF_OK : plan_without_effect(&made, roots, count);
    if (status == JF_OK)
        status = describe_plan(&made, roots, count, &found);
    if (status == JF_OK) {
        graph_unlock();
        status = write_report(&found, format, report);
        graph_lock();
    }
    plan_free(&made);
    return status;
}

jf_status jf_explain(int count, const jf_var *arrays, const char *device, jf_format format,
                     char **report) {
    if (!report)
        return fail(JF_ERROR_VALUE, "explain: the destination is NULL");
    *report = NULL;
    if (count < 0 || (count && !arrays))
        return fail(JF_ERROR_VALUE, "explain: the arrays are not a list");
    plan empty = {.pretends = device};
    if (device)
        TRY(device_named("explain", device, &empty.pretended));
    if ((unsigned)format > JF_FORMAT_GRAPHVIZ)
        return fail(JF_ERROR_VALUE, "explain: %d is no format", (int)format);
    TRY(settings_check());
    node **roots = malloc((count + (size_t)1) * sizeof(node *));
    if (!roots)
        return fail_memory();
    enter();
    int found = 0;
    while (found < count && (roots[found] = take_root(arrays[found])))
        found++;
    jf_status status =
        found < count ? error_status() : explain_roots(empty, roots, count, format, report);
    while (found)
        node_release(roots[--found]);
    free(roots);
    return leave(status);
}
