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
#include "graph/tape.h"

enum {
    /* A node is expanded if it is this many times its sources' size, and large. */
    EXPANSION = 8,
    LARGE_BYTES = 1 << 20,
    HUGE_BYTES = 256 << 20,

    /* A constant array counts as a source of its own size, up to this. */
    CONSTANT_SOURCE_BYTES = 256 << 20,
};

_Thread_local device_id leaf_device;
bool devices_are_in_use;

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
    tape_sweep();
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

static size_t tail_bytes(const node *n) {
    return (n->rank + n->word_count) * sizeof(int64_t) + n->input_count * sizeof(node *) +
           n->text_size;
}

static bool same_value(const node *a, const node *b) {
    return a->hash == b->hash && a->kind == b->kind && a->code == b->code && a->dtype == b->dtype &&
           a->rank == b->rank && a->device == b->device && a->bits == b->bits &&
           tail_bytes(a) == tail_bytes(b) && memcmp(a->shape, b->shape, tail_bytes(a)) == 0;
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

void nodes_trim(void) {
    if (numbered_count || chains == first_chains)
        return;
    free(chains);
    chains = first_chains;
    chain_count = sizeof first_chains / sizeof(node *);
}

/* Among its first input's pending views. */
static bool is_listed(const node *n) {
    return n->kind == NODE_VIEW || n->kind == NODE_GATHER;
}

/* Takes a node out of the places that point at pending nodes without retaining them. */
static void unnumber(node *n) {
    if (!n->numbered)
        return;
    if (n->kind == NODE_RESULT)
        node_call_record(n->inputs[0])->outputs[n->code] = NULL;
    if (is_listed(n) && (*n->view_link = n->next_view))
        n->next_view->view_link = n->view_link;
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
    n->hash = XXH3_64bits_withSeed(n->shape, tail_bytes(n), seed);
    for (node *other = chains[n->hash & (chain_count - 1)]; other; other = other->next)
        if (same_value(n, other))
            return other;
    if (++numbered_count > chain_count)
        grow_table();
    link_value(chains, chain_count, n);
    n->numbered = true;
    return n;
}

static void count_as_pinned(node *n, bool pinned) {
    if (n->orphaned != pinned && n->size)
        growth_count_orphan(pinned ? node_bytes(n) : -node_bytes(n));
    n->orphaned = pinned;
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
        for (int k = 0, count = tape_forget(n); k < count; k++)
            drop_reference(n->inputs[k], &dead);
        if (n->kind == NODE_DATA)
            buffer_release(n->buffer);
        count_as_pinned(n, false);
        free(n);
    }
}

/* An evaluation will need memory for each of these at once, however cheap they are while pending.
 */
static bool awaits_memory(const node *n) {
    return n->kind == NODE_REDUCE || n->kind == NODE_SCATTER || n->kind == NODE_RESULT;
}

void node_orphan(node *n) {
    /* A pending update passes its memory on to the next one, unless something else reads it too. */
    bool pinned =
        n->kind == NODE_DATA ? n->references > 1 : n->kind == NODE_UPDATE && n->references > 2;
    if (pinned)
        count_as_pinned(n, true);
}

void node_settle(node *n, buffer *memory) {
    unnumber(n);
    if (awaits_memory(n))
        count_as_pinned(n, false);
    if (!tape_keep(n, memory))
        for (int k = 0; k < n->input_count; k++)
            node_release(n->inputs[k]);
    n->kind = NODE_DATA;
    n->input_count = 0;
    n->depth = n->signature = 0;
    n->source_bytes = n->pinned_bytes = node_bytes(n);
    n->reads_borrowed = false;
    n->buffer = memory;
    memory->references++;
}

bool node_is_expanded(const node *n) {
    return node_bytes(n) > LARGE_BYTES && node_bytes(n) / EXPANSION > n->source_bytes;
}

bool node_is_huge(const node *n) {
    return node_bytes(n) > HUGE_BYTES && node_is_expanded(n);
}

layout node_layout(node *n) {
    const node *shaped = n->kind == NODE_UPDATE ? n->inputs[1] : n;
    return (layout){shaped->rank, shaped->shape, node_words(n), n->offset};
}

static void inherit(node *n) {
    const node *deepest = n->inputs[0];
    for (int k = 0; k < n->input_count; k++) {
        const node *input = node_retain(n->inputs[k]);
        n->source_bytes = n->kind == NODE_STACK
                              ? n->source_bytes + lesser(input->source_bytes, node_bytes(input))
                              : greater(n->source_bytes, input->source_bytes);
        n->pinned_bytes = greater(n->pinned_bytes, input->pinned_bytes);
        n->reads_borrowed |= input->reads_borrowed;
        n->traced |= input->traced;
        if (input->depth > deepest->depth)
            deepest = input;
    }
    tape_inherit(n);
    n->depth = deepest->depth + 1;
    n->signature = deepest->signature << 8 | (n->kind == NODE_OP ? 32 + n->code : n->kind);
    if (n->kind == NODE_VIEW || n->kind == NODE_REDUCE)
        n->source_bytes = lesser(n->source_bytes, node_bytes(n));
    if (n->kind == NODE_SCATTER || n->kind == NODE_RESULT)
        n->source_bytes = node_bytes(n);
    count_as_pinned(n, awaits_memory(n));
    if (is_listed(n)) {
        n->view_link = &n->inputs[0]->first_view;
        if ((n->next_view = *n->view_link))
            n->next_view->view_link = &n->next_view;
        *n->view_link = n;
    }
}

static void weigh_leaf(node *n) {
    int64_t bytes = n->kind == NODE_POSITION ? dtypes[n->dtype].size : node_bytes(n);
    for (int axis = 0; n->kind == NODE_POSITION && axis < n->rank; axis++)
        bytes += node_words(n)[axis] ? n->shape[axis] * dtypes[n->dtype].size : 0;
    n->source_bytes = n->kind == NODE_DATA ? bytes : lesser(bytes, CONSTANT_SOURCE_BYTES);
    n->pinned_bytes = n->kind == NODE_DATA ? bytes : 0;
}

static void *append(void *to, const void *from, size_t bytes) {
    return bytes ? mempcpy(to, from, bytes) : to;
}

jf_status check_same_device(device_id a, device_id b) {
    return a == b ? JF_OK
                  : fail(JF_ERROR_VALUE,
                         "arrays on %s and on %s cannot be combined; move one with to_device",
                         device_name(a), device_name(b));
}

/* Data and a call's result come with their device. */
static jf_status find_device(node *recipe) {
    node *const *inputs = recipe->inputs;
    for (int k = 1; k < recipe->input_count; k++)
        if (inputs[0] && inputs[k])
            TRY(check_same_device(inputs[0]->device, inputs[k]->device));
    if (recipe->kind != NODE_DATA && recipe->kind != NODE_RESULT)
        recipe->device = recipe->input_count && inputs[0] ? inputs[0]->device : leaf_device;
    if (!devices_are_in_use && (recipe->device || leaf_device))
        devices_are_in_use = true;
    return JF_OK;
}

node *node_make(node recipe, const int64_t *shape, const void *words, const char *text) {
    if (find_device(&recipe) != JF_OK)
        return NULL;
    recipe.size = shape_size(recipe.rank, shape);
    if (recipe.size == 0)
        recipe = (node){
            .kind = NODE_DATA, .dtype = recipe.dtype, .rank = recipe.rank, .device = recipe.device};
    for (int k = 0; k < recipe.input_count; k++)
        if (!recipe.inputs[k])
            return NULL;
    node *n = malloc(sizeof *n + tail_bytes(&recipe));
    if (!n) {
        fail_memory();
        return NULL;
    }
    *n = recipe;
    n->inputs = append(append(n->shape, shape, n->rank * sizeof *shape), words,
                       n->word_count * sizeof *shape);
    append(append(n->inputs, recipe.inputs, n->input_count * sizeof(node *)), text, n->text_size);

    /* A user's kernel may give something else each time it is called. */
    if (n->kind != NODE_DATA && n->kind != NODE_SCALAR && n->kind != NODE_CALL) {
        node *equal = number(n);
        if (equal != n) {
            free(n);
            return equal;
        }
    }
    if (n->input_count)
        inherit(n);
    else
        weigh_leaf(n);
    n->references = 1;
    n->next_fresh = fresh_nodes;
    return fresh_nodes = n;
}
