/* Decides what fuses, in one walk from the results back to the data.
 *
 * A draft that needs a node leaves a request with it: a term, which says through which index map.
 * When the walk reaches the node, all its readers have been decided, so its requests are complete.
 * Either it is inlined, and each request passes on to its inputs, or it is stored, and they become
 * loads. A stored node is computed by an existing draft with its shape, if one runs early enough,
 * and otherwise by a new one. Views only change the map, and cost nothing. */
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "fuse/draft.h"

enum {
    MAX_TERMS = 400,

    /* With the sinks' operands, this is within STAGE_MAX_OPERANDS. */
    MAX_LOADS = 64,

    MAX_SPLITS = 3,

    /* Memory far beyond what the sources take is spent only on a large saving. */
    EXPANDED_STORE_COST = 16 * STORE_COST,

    /* How many drafts back a stored node looks for one to join. */
    JOIN_REACH = 16,
};

typedef struct lowering {
    arena *memory;
    draft *latest;
    bool failed; /* for want of memory; the walk then stops after the node at hand */
} lowering;

static void *take(lowering *state, size_t size) {
    void *taken = arena_take(state->memory, 1, size);
    state->failed |= !taken;
    return taken;
}

static index_map *new_map(lowering *state, draft *d) {
    index_map *map = take(state, sizeof *map + d->rank_room * sizeof(int64_t));
    if (map) {
        map->next = d->maps;
        d->maps = map;
    }
    return map;
}

static bool maps_equal(const draft *d, const index_map *a, const index_map *b) {
    return a == b || (a->offset == b->offset &&
                      memcmp(a->strides, b->strides, d->rank * sizeof(int64_t)) == 0);
}

/* The domain keeps its row-major order, so its reductions keep theirs. */
static void split_axis(draft *d, axis_split split) {
    int axis = split.axis;
    size_t moved = (d->rank++ - axis) * sizeof(int64_t);
    memmove(d->extents + axis + 1, d->extents + axis, moved);
    d->extents[axis] /= split.inner;
    d->extents[axis + 1] = split.inner;
    d->reduced = (d->reduced & ((2ULL << axis) - 1)) | (d->reduced >> axis << (axis + 1));
    for (index_map *map = d->maps; map; map = map->next) {
        memmove(map->strides + axis + 1, map->strides + axis, moved);
        map->strides[axis] *= split.inner;
    }
}

/* NULL if no affine map does the work of both. */
static index_map *compose(lowering *state, draft *d, index_map *outer, const layout *inner) {
    int64_t strides[JF_MAX_DIMS];
    layout result = {.strides = strides};
    axis_split split;
    while (!layout_compose(&(layout){d->rank, d->extents, outer->strides, outer->offset}, inner,
                           &result, &split)) {
        if (!split.inner || d->rank == d->rank_room)
            return NULL;
        split_axis(d, split);
    }
    index_map *map = new_map(state, d);
    if (map) {
        map->offset = result.offset;
        memcpy(map->strides, strides, d->rank * sizeof(int64_t));
    }
    return map;
}

/* Carries a term's map on to its node's inputs, if it can be. */
static bool map_inputs(lowering *state, term *t) {
    node *n = t->node;
    t->input_maps = take(state, n->input_count * sizeof(index_map *));
    t->arguments = take(state, n->input_count * sizeof(term *));
    if (state->failed)
        return false;
    if (n->kind == NODE_POSITION || n->kind == NODE_WINDOW || n->kind == NODE_GATHER) {
        layout own = n->kind == NODE_GATHER ? (layout){0} : node_layout(n);
        if (!(t->address = compose(state, t->draft, t->map, &own)))
            return false;
    }
    for (int k = whole_inputs(n); k < n->input_count; k++) {
        const node *input = n->inputs[k];
        if (input->kind == NODE_SCALAR)
            continue;
        if (n->kind == NODE_VIEW) {
            layout view = node_layout(n);
            t->input_maps[k] = compose(state, t->draft, t->map, &view);
        } else if (input->size == n->size) {
            t->input_maps[k] = t->map;
        } else {
            int64_t own_strides[JF_MAX_DIMS], strides[JF_MAX_DIMS];
            layout own = layout_dense(input->rank, input->shape, own_strides);
            layout stretched = layout_broadcast(&own, n->rank, n->shape, strides);
            t->input_maps[k] = compose(state, t->draft, t->map, &stretched);
        }
        if (!t->input_maps[k])
            return false;
    }
    return true;
}

/* A request is listed by its node and by its draft, so the search ends with the shorter list. A
 * weight that every step of a long recurrence reads has as many requests as there are drafts. */
static term *find_request(const draft *d, const node *n, const index_map *map) {
    for (term *of_node = n->visit->requests, *of_draft = d->requests; of_node && of_draft;
         of_node = of_node->next_request, of_draft = of_draft->next_of_draft) {
        if (of_node->draft == d && (!map || maps_equal(d, of_node->map, map)))
            return of_node;
        if (of_draft->node == n && (!map || maps_equal(d, of_draft->map, map)))
            return of_draft;
    }
    return NULL;
}

static term *request(lowering *state, draft *d, node *n, index_map *map) {
    if (n->kind == NODE_SCALAR)
        map = NULL;
    term *t = find_request(d, n, map);
    if (!t && (t = take(state, sizeof *t))) {
        *t = (term){.node = n,
                    .draft = d,
                    .map = map,
                    .next_request = n->visit->requests,
                    .next_of_draft = d->requests};
        n->visit->requests = d->requests = t;
        d->term_count++;
        d->operand_count += n->kind != NODE_SCALAR;
    }
    return t;
}

static void enter(term *t) {
    t->next = t->draft->terms;
    t->draft->terms = t;
}

static void note_reader(visit *v, draft *d) {
    if (!v->last_reader || d->number < v->last_reader->number)
        v->last_reader = d;
}

static void read_whole_inputs(const node *n, draft *d) {
    for (int k = 0; k < whole_inputs(n); k++) {
        visit *v = n->inputs[k]->visit;
        mark_stored(v, REASON_READ_WHOLE);
        if (!v->first_whole_reader || d->number > v->first_whole_reader->number)
            v->first_whole_reader = d;
        note_reader(v, d);
    }
}

static void inline_term(lowering *state, term *t) {
    const node *n = t->node;
    t->draft->operand_count -= n->input_count && !t->address;
    t->draft->term_count -= n->kind == NODE_VIEW;
    read_whole_inputs(n, t->draft);
    for (int k = whole_inputs(n); k < n->input_count; k++)
        t->arguments[k] = request(state, t->draft, n->inputs[k], t->input_maps[k]);
    enter(t);
}

static void load_term(term *t) {
    t->loaded = true;
    note_reader(t->node->visit, t->draft);
    enter(t);
}

static bool has_room(const draft *d, int terms) {
    return d->term_count + terms <= MAX_TERMS && d->operand_count + terms <= MAX_LOADS;
}

static bool fits_its_readers(const visit *v) {
    bool fits = true;
    for (const term *t = v->requests; t; t = t->next_request)
        t->draft->growth = 0;
    for (const term *t = v->requests; t; t = t->next_request)
        fits &= has_room(t->draft, t->draft->growth += v->node->input_count);
    return fits;
}

/* How much of the node a request computes. The steps are coarse, so that the choice of kernels
 * hardly depends on sizes. */
static double share_computed(const term *t) {
    int64_t parts = t->node->size / t->draft->shaped->size;
    return parts ? 1 / (double)parts : 2;
}

static bool is_worth_storing(const visit *v) {
    /* What reads no memory, such as a test of positions, is never dearer than a load if it is
     * short. */
    if (v->node->pinned_bytes == 0 && v->cost <= STORE_COST)
        return false;
    double times = 0;
    for (const term *t = v->requests; t; t = t->next_request)
        times += share_computed(t);
    int price = node_is_expanded(v->node) ? EXPANDED_STORE_COST : STORE_COST;
    return (times - 1) * v->cost > price && !node_is_huge(v->node);
}

static bool try_to_inline(lowering *state, visit *v) {
    bool computes = v->node->input_count && v->node->kind != NODE_VIEW;
    if (!v->stored && computes)
        v->stored = is_worth_storing(v)   ? REASON_COSTLY
                    : fits_its_readers(v) ? REASON_NONE
                                          : REASON_FULL;
    for (term *t = v->requests; t && !v->stored; t = t->next_request)
        if (!map_inputs(state, t))
            v->stored = REASON_NOT_AFFINE;
    if (v->stored)
        return false;
    for (term *t = v->requests; t; t = t->next_request)
        inline_term(state, t);
    return true;
}

static draft *new_draft(lowering *state, const node *shaped) {
    draft *d = take(state, sizeof *d);
    if (!d)
        return NULL;
    d->shaped = shaped;
    d->rank_room = (int)lesser(shaped->rank + MAX_SPLITS, JF_MAX_DIMS - 2);
    d->extents = take(state, d->rank_room * sizeof(int64_t));
    d->identity = new_map(state, d);
    if (state->failed)
        return NULL;
    for (int axis = 0; axis < shaped->rank; axis++)
        if (shaped->shape[axis] != 1)
            d->extents[d->rank++] = shaped->shape[axis];
    layout_dense(d->rank, d->extents, d->identity->strides);
    d->number = state->latest ? state->latest->number + 1 : 0;
    d->next = state->latest;
    return state->latest = d;
}

/* The axes of `n`, renumbered to leave out those of extent 1. */
static uint64_t squeeze_axes(const node *n, uint64_t axes) {
    uint64_t squeezed = 0;
    for (int axis = n->rank - 1; axis >= 0; axis--)
        if (n->shape[axis] != 1)
            squeezed = squeezed << 1 | has_axis(axes, axis);
    return squeezed;
}

static bool same_but_for_ones(const node *a, const node *b) {
    for (int i = 0, j = 0;; i++, j++) {
        while (i < a->rank && a->shape[i] == 1)
            i++;
        while (j < b->rank && b->shape[j] == 1)
            j++;
        if (i == a->rank || j == b->rank)
            return i == a->rank && j == b->rank;
        if (a->shape[i] != b->shape[j])
            return false;
    }
}

static const node *domain_of(const node *n) {
    if (is_reduction(n) || n->kind == NODE_STACK)
        return n->inputs[0];
    return n->kind == NODE_UPDATE ? n->inputs[1] : n;
}

static bool can_compute(const draft *d, const node *n) {
    const node *shaped = domain_of(n);
    int sinks = n->kind == NODE_STACK ? n->input_count : 1;
    if (d->closed || d->shaped->device != n->device || d->sink_count + sinks > STAGE_MAX_RESULTS ||
        !has_room(d, n->input_count + 1) || !same_but_for_ones(d->shaped, shaped))
        return false;
    return n->kind != NODE_REDUCE || !d->reduces ||
           squeeze_axes(d->shaped, d->axes) == squeeze_axes(shaped, n->axes);
}

/* Whether `d` could compute the node before any other draft loads it, without loading it itself. */
static bool runs_early_enough(const draft *d, const visit *v) {
    if (v->first_whole_reader && v->first_whole_reader->number >= d->number)
        return false;
    for (const term *t = v->requests; t; t = t->next_request) {
        bool own_element = t->draft == d && v->node->kind != NODE_REDUCE &&
                           v->node->kind != NODE_STACK &&
                           (!t->map || maps_equal(d, t->map, d->identity));
        if (t->draft->number >= d->number && !own_element)
            return false;
    }
    return true;
}

static draft *find_draft(lowering *state, const visit *v) {
    const node *n = v->node;
    if (n->kind == NODE_UPDATE || n->kind == NODE_SCATTER || n->kind == NODE_CALL ||
        is_kept_apart(n))
        return new_draft(state, domain_of(n));
    for (const term *t = v->requests; t; t = t->next_request)
        if (can_compute(t->draft, n) && runs_early_enough(t->draft, v))
            return t->draft;
    draft *d = state->latest;
    for (int reach = JOIN_REACH; d && reach; d = d->next, reach--)
        if (can_compute(d, n) && runs_early_enough(d, v))
            return d;
    return new_draft(state, domain_of(n));
}

/* Marks the draft's reduced axes, and gives the map to the result. The draft's axes refine the
 * operand's, in the same order. */
static index_map *start_reduction(lowering *state, draft *d, const node *n, uint64_t axes) {
    const node *operand = n->inputs[0];
    index_map *map = new_map(state, d);
    int64_t stride = 1;
    int axis = d->rank - 1;
    d->reduces = true;
    d->shaped = operand;
    d->axes = axes;
    for (int own = operand->rank - 1; map && own >= 0; own--) {
        for (int64_t left = operand->shape[own]; left > 1; left /= d->extents[axis--]) {
            if (has_axis(axes, own)) {
                d->reduced |= 1ULL << axis;
            } else {
                map->strides[axis] = stride;
                stride *= d->extents[axis];
            }
        }
    }
    return map;
}

/* A stack has a sink for each plane, in place of the one that the caller made. */
static void interleave(lowering *state, draft *d, node *n) {
    d->sink_count--;
    for (int k = 0; k < n->input_count; k++) {
        int64_t room[4];
        layout plane = plane_layout(n, n->input_count, k, room);
        d->sinks[d->sink_count++] = (sink){n,
                                           compose(state, d, d->identity, &plane),
                                           {request(state, d, n->inputs[k], d->identity)}};
    }
}

static void store(lowering *state, visit *v) {
    node *n = v->node;
    draft *d = find_draft(state, v);
    if (!d)
        return;
    sink *result = &d->sinks[d->sink_count++];
    term *own = NULL;
    *result = (sink){.node = n, .map = d->identity};
    v->producer = d;
    if (is_reduction(n)) {
        d->closed = n->kind == NODE_SCATTER;
        result->map = start_reduction(state, d, n, d->closed ? UINT64_MAX : n->axes);
        for (int k = 0; k < n->input_count; k++)
            result->arguments[k] = request(state, d, n->inputs[k], d->identity);
    } else if (n->kind == NODE_UPDATE) {
        layout region = node_layout(n);
        d->closed = true;
        result->map = compose(state, d, d->identity, &region);
        result->arguments[0] = request(state, d, n->inputs[1], d->identity);
        read_whole_inputs(n, d);
    } else if (n->kind == NODE_STACK) {
        interleave(state, d, n);
    } else if (n->kind == NODE_CALL) {
        d->closed = true;
        read_whole_inputs(n, d);
    } else if ((own = request(state, d, n, d->identity))) {
        /* A node's own shape always maps on to its inputs. */
        result->arguments[0] = own;
        d->closed = is_kept_apart(n);
        if (map_inputs(state, own))
            inline_term(state, own);
    }
    for (term *t = v->requests; t; t = t->next_request) {
        if (t != own && n->kind != NODE_SCALAR)
            load_term(t);
        else if (t != own)
            enter(t);
    }
}

jf_status lower(arena *memory, const survey *found, draft **first) {
    lowering state = {.memory = memory};
    for (visit *v = found->last; v && !state.failed; v = v->previous) {
        if (v->node->kind == NODE_DATA || v->node->kind == NODE_RESULT) {
            for (term *t = v->requests; t; t = t->next_request)
                load_term(t);
        } else if (!try_to_inline(&state, v) && !state.failed) {
            store(&state, v);
        }
    }
    *first = state.latest;
    return state.failed ? JF_ERROR_MEMORY : JF_OK;
}
