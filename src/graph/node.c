/* Nodes: their making, numbering by value, and lifetime. */
#include "graph/node.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/error.h"
#include "base/numbers.h"
#include "graph/growth.h"

enum {
    /* A node is expanded if it is this many times its sources' size, and large. */
    EXPANSION = 8,
    LARGE_BYTES = 1 << 20,

    /* A constant array counts as a source of its own size, up to this. */
    CONSTANT_SOURCE_BYTES = 32 << 20,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static node *fresh_nodes;
static buffer *dead_buffers;

/* Pending nodes by value. The table starts in static memory, so numbering cannot fail. */
static node *first_chains[1024];
static node **chains = first_chains;
static size_t chain_count = sizeof first_chains / sizeof(node *), numbered_count;

static void unlock_only(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void guard_against_fork(void) {
    pthread_atfork(graph_lock, unlock_only, unlock_only);
}

void graph_lock(void) {
    pthread_mutex_lock(&lock);
}

void graph_unlock(void) {
    while (fresh_nodes) {
        node *n = fresh_nodes;
        fresh_nodes = n->next_fresh;
        node_release(n);
    }
    buffer *dead = dead_buffers;
    dead_buffers = NULL;
    unlock_only();
    while (dead) {
        buffer *memory = dead;
        dead = memory->next_dead;
        if (memory->release)
            memory->release(memory->context);
        free(memory);
    }
}

buffer *buffer_new(const buffer *memory) {
    buffer *made = malloc(sizeof *made);
    if (!made) {
        fail_memory();
        return NULL;
    }
    *made = *memory;
    made->references = 1;
    return made;
}

void buffer_release(buffer *memory) {
    if (memory && --memory->references == 0) {
        memory->next_dead = dead_buffers;
        dead_buffers = memory;
    }
}

static int stride_count(const node *n) {
    return n->kind == NODE_VIEW ? n->rank : n->kind == NODE_UPDATE ? n->inputs[1]->rank : 0;
}

static size_t tail_bytes(const node *n) {
    return (n->rank + stride_count(n)) * sizeof(int64_t);
}

static bool same_value(const node *a, const node *b) {
    return a->hash == b->hash && a->kind == b->kind && a->code == b->code && a->dtype == b->dtype &&
           a->rank == b->rank && a->bits == b->bits &&
           memcmp(a->inputs, b->inputs, sizeof a->inputs) == 0 &&
           memcmp(a->shape, b->shape, tail_bytes(a)) == 0;
}

static void link_value(node **table, size_t count, node *n) {
    n->next = table[n->hash & (count - 1)];
    table[n->hash & (count - 1)] = n;
}

static void grow_table(void) {
    node **wider = calloc(4 * chain_count, sizeof(node *));
    if (!wider)
        return;
    for (size_t i = 0; i < chain_count; i++) {
        while (chains[i]) {
            node *n = chains[i];
            chains[i] = n->next;
            link_value(wider, 4 * chain_count, n);
        }
    }
    if (chains != first_chains)
        free(chains);
    chains = wider;
    chain_count *= 4;
}

static void unnumber(node *n) {
    if (!n->numbered)
        return;
    node **link = &chains[n->hash & (chain_count - 1)];
    while (*link != n)
        link = &(*link)->next;
    *link = n->next;
    n->numbered = false;
    numbered_count--;
}

/* The pending node with the value of `n`, which is `n` itself if there was none. */
static node *number(node *n) {
    uint64_t seed = n->bits * 0x9e3779b97f4a7c15 + (n->kind << 16 | n->code << 8 | n->dtype);
    n->hash = XXH3_64bits_withSeed(n->inputs, sizeof n->inputs,
                                   XXH3_64bits_withSeed(n->shape, tail_bytes(n), seed));
    for (node *other = chains[n->hash & (chain_count - 1)]; other; other = other->next)
        if (same_value(n, other))
            return other;
    if (++numbered_count > chain_count)
        grow_table();
    link_value(chains, chain_count, n);
    n->numbered = true;
    return n;
}

static void drop_reference(node *n, node **dead) {
    if (--n->references == 0) {
        unnumber(n);
        n->next = *dead;
        *dead = n;
    }
}

void node_release(node *n) {
    node *dead = NULL;
    if (n)
        drop_reference(n, &dead);
    while (dead) {
        n = dead;
        dead = n->next;
        for (int k = 0; k < n->input_count; k++)
            drop_reference(n->inputs[k], &dead);
        if (n->kind == NODE_DATA)
            buffer_release(n->buffer);
        if (n->orphaned)
            growth_count_orphan(-node_bytes(n));
        free(n);
    }
}

void node_orphan(node *n) {
    if (n->kind == NODE_DATA && !n->orphaned && n->references > 1) {
        n->orphaned = true;
        growth_count_orphan(node_bytes(n));
    }
}

void node_settle(node *n, buffer *memory) {
    unnumber(n);
    for (int k = 0; k < n->input_count; k++) {
        node_release(n->inputs[k]);
        n->inputs[k] = NULL;
    }
    n->kind = NODE_DATA;
    n->input_count = 0;
    n->depth = n->signature = 0;
    n->source_bytes = node_bytes(n);
    n->buffer = memory;
    memory->references++;
}

bool node_is_expanded(const node *n) {
    return node_bytes(n) > LARGE_BYTES && node_bytes(n) / EXPANSION > n->source_bytes;
}

layout node_layout(node *n) {
    const node *shaped = n->kind == NODE_UPDATE ? n->inputs[1] : n;
    return (layout){shaped->rank, shaped->shape, n->shape + n->rank, n->offset};
}

static void inherit(node *n) {
    const node *deepest = n->inputs[0];
    for (int k = 0; k < n->input_count; k++) {
        const node *input = node_retain(n->inputs[k]);
        n->source_bytes = greater(n->source_bytes, input->source_bytes);
        if (input->depth > deepest->depth)
            deepest = input;
    }
    n->depth = deepest->depth + 1;
    n->signature = deepest->signature << 8 | (n->kind == NODE_OP ? 16 + n->code : n->kind);
    if (n->kind == NODE_VIEW || n->kind == NODE_REDUCE)
        n->source_bytes = lesser(n->source_bytes, node_bytes(n));
}

/* Makes the node that `recipe` describes, or finds its equal. */
static node *make(node recipe, const int64_t *shape, const int64_t *strides) {
    recipe.size = shape_size(recipe.rank, shape);
    if (recipe.size == 0)
        recipe = (node){.kind = NODE_DATA, .dtype = recipe.dtype, .rank = recipe.rank};
    node *n = malloc(sizeof *n + tail_bytes(&recipe));
    if (!n) {
        fail_memory();
        return NULL;
    }
    *n = recipe;
    for (int axis = 0; axis < n->rank; axis++)
        n->shape[axis] = shape[axis];
    for (int axis = 0; strides && axis < stride_count(n); axis++)
        n->shape[n->rank + axis] = strides[axis];
    if (n->kind != NODE_DATA && n->kind != NODE_SCALAR) {
        node *equal = number(n);
        if (equal != n) {
            free(n);
            return equal;
        }
    }
    if (n->input_count)
        inherit(n);
    else
        n->source_bytes =
            lesser(node_bytes(n), n->kind == NODE_DATA ? INT64_MAX : CONSTANT_SOURCE_BYTES);
    n->references = 1;
    n->next_fresh = fresh_nodes;
    return fresh_nodes = n;
}

node *node_empty(jf_dtype dtype, int rank, const int64_t *shape) {
    return make((node){.kind = NODE_DATA, .dtype = dtype, .rank = rank}, shape, NULL);
}

node *node_data(jf_dtype dtype, int rank, const int64_t *shape, const buffer *memory) {
    node *n = node_empty(dtype, rank, shape);
    return n && (n->buffer = buffer_new(memory)) ? n : NULL;
}

node *node_scalar(jf_dtype dtype, int rank, const int64_t *shape, uint64_t bits) {
    return make((node){.kind = NODE_SCALAR, .dtype = dtype, .rank = rank, .bits = bits}, shape,
                NULL);
}

node *node_position(int64_t count) {
    return make((node){.kind = NODE_POSITION, .dtype = JF_INT64, .rank = 1}, &count, NULL);
}

static node unary(node_kind kind, node *input) {
    return (node){.kind = kind,
                  .dtype = input->dtype,
                  .rank = input->rank,
                  .input_count = 1,
                  .inputs = {input}};
}

node *node_view(node *input, const layout *map) {
    if (!input)
        return NULL;
    if (shapes_equal(map->rank, map->shape, input->rank, input->shape) && layout_is_dense(map))
        return input;
    node recipe = unary(NODE_VIEW, input);
    recipe.rank = map->rank;
    recipe.offset = map->offset;
    return make(recipe, map->shape, map->strides);
}

node *node_cast(node *input, jf_dtype dtype) {
    if (!input || input->dtype == dtype)
        return input;
    node recipe = unary(NODE_CAST, input);
    recipe.dtype = dtype;
    return make(recipe, input->shape, NULL);
}

node *node_op(op_code op, node *a, node *b, node *c) {
    node *const given[] = {a, b, c};
    node recipe = {.kind = NODE_OP, .code = op, .input_count = ops[op].arity};
    for (int k = 0; k < recipe.input_count && k < MAX_ARITY; k++) {
        if (!given[k])
            return NULL;
        recipe.inputs[k] = given[k];
        recipe.rank = greater(recipe.rank, given[k]->rank);
        recipe.dtype = op_result(op, given[k]->dtype);
    }
    int64_t shape[JF_MAX_DIMS];
    for (int axis = 0; axis < recipe.rank; axis++) {
        shape[axis] = 1;
        for (int k = 0; k < recipe.input_count; k++) {
            const node *input = recipe.inputs[k];
            int own = axis - (recipe.rank - input->rank);
            if (own >= 0 && input->shape[own] != 1)
                shape[axis] = input->shape[own];
        }
    }
    return make(recipe, shape, NULL);
}

node *node_reduce(reducer_code reducer, node *values, node *positions, uint64_t axes) {
    if (!values || (reducers[reducer].paired && !positions))
        return NULL;
    node recipe = unary(NODE_REDUCE, values);
    recipe.code = reducer;
    recipe.axes = axes;
    if (reducers[reducer].paired) {
        recipe.dtype = JF_INT64;
        recipe.inputs[recipe.input_count++] = positions;
    }
    int64_t shape[JF_MAX_DIMS];
    for (int axis = 0; axis < values->rank; axis++)
        shape[axis] = has_axis(axes, axis) ? 1 : values->shape[axis];
    return make(recipe, shape, NULL);
}

node *node_update(node *base, const layout *region, node *value) {
    if (!base || !value)
        return NULL;
    node recipe = unary(NODE_UPDATE, base);
    recipe.inputs[recipe.input_count++] = value;
    recipe.offset = region->offset;
    return make(recipe, base->shape, region->strides);
}
