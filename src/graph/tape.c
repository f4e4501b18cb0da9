#include "graph/tape.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "graph/make.h"

/* The live watches, in rising order. */
static uint64_t *watches;
static size_t watch_count, watch_room;

static node *kept_recipes;
static bool needs_sweep;

static size_t first_watch_from(uint64_t serial) {
    size_t low = 0, high = watch_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (watches[middle] < serial)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool tape_is_live(const node *n) {
    size_t first = first_watch_from(n->oldest_watch);
    return first < watch_count && watches[first] <= n->newest_watch;
}

recipe node_recipe(const node *n) {
    recipe made = n->kind == NODE_DATA ? (recipe){n->kept_kind, n->kept_count, n->kept_bits, NULL}
                                       : (recipe){n->kind, n->input_count, n->bits, NULL};
    made.text = (const char *)(n->inputs + made.input_count);
    return made;
}

void tape_inherit(node *n) {
    if (!watch_count || (n->kind != NODE_CALL && !dtype_is_float(n->dtype)))
        return;
    for (int k = 0; k < n->input_count; k++) {
        const node *input = n->inputs[k];
        if (!node_is_taped(input))
            continue;
        uint64_t oldest = watches[first_watch_from(input->oldest_watch)];
        if (!n->newest_watch || oldest < n->oldest_watch)
            n->oldest_watch = oldest;
        if (input->newest_watch > n->newest_watch)
            n->newest_watch = input->newest_watch;
    }
}

/* A copy of data shares its memory, so that watching a model's weights moves none. */
static node *settled_if_data(node *copy) {
    node *original = copy && copy->size ? copy->inputs[0] : NULL;
    if (original && original->kind == NODE_DATA && !original->reads_borrowed)
        node_settle(copy, original->buffer);
    return copy;
}

node *tape_watch(node *n) {
    static uint64_t serials;
    if (watch_count == watch_room) {
        uint64_t *grown = realloc(watches, (2 * watch_room + 64) * sizeof *grown);
        if (!grown) {
            fail_memory();
            return NULL;
        }
        watches = grown;
        watch_room = 2 * watch_room + 64;
    }
    node *copy = node_private_copy(n);
    if (!copy)
        return NULL;
    watches[watch_count++] = ++serials;
    copy->oldest_watch = copy->newest_watch ? copy->oldest_watch : serials;
    copy->newest_watch = serials;
    return settled_if_data(copy);
}

void tape_unwatch(const node *watched) {
    size_t at = first_watch_from(watched->newest_watch);
    memmove(watches + at, watches + at + 1, (--watch_count - at) * sizeof *watches);
    needs_sweep = true;
}

node *tape_detach(node *n) {
    if (!n || !node_is_taped(n))
        return n;
    node *copy = node_private_copy(n);
    if (copy)
        copy->oldest_watch = copy->newest_watch = 0;
    return settled_if_data(copy);
}

/* The rule for an update reads neither its base nor itself. */
bool tape_spares(const node *update, const node *base) {
    return !node_is_taped(update) || (update->kind == NODE_UPDATE &&
                                      (!node_is_taped(base) || base->kept_kind == NODE_UPDATE));
}

bool tape_keep(node *n, const buffer *memory) {
    if (!n->input_count || !node_is_taped(n))
        return false;
    n->kept_kind = n->kind;
    n->kept_count = n->input_count;
    n->kept_bits = n->bits;
    n->kept_link = &kept_recipes;
    if ((n->next_kept = kept_recipes))
        kept_recipes->kept_link = &n->next_kept;
    kept_recipes = n;

    /* A base that was overwritten stays only for its recipe, and must not hold the memory. */
    node *base = n->inputs[0];
    if (n->kind == NODE_UPDATE && base->references == 2 && base->buffer == memory) {
        buffer_release(base->buffer);
        base->buffer = NULL;
    }
    return true;
}

int tape_forget(node *n) {
    int count = n->kept_count;
    if (!count)
        return n->input_count;
    if ((*n->kept_link = n->next_kept))
        n->next_kept->kept_link = n->kept_link;
    n->kept_count = 0;
    n->kept_kind = NODE_DATA;
    return count;
}

/* Releasing inputs frees other nodes of the list, so those to drop are first taken out and held. */
void tape_sweep(void) {
    if (!needs_sweep)
        return;
    needs_sweep = false;
    node *dropped = NULL;
    for (node *n = kept_recipes, *next; n; n = next) {
        next = n->next_kept;
        if (node_is_taped(n))
            continue;
        n->kept_bits = tape_forget(node_retain(n));
        n->next_kept = dropped;
        dropped = n;
    }
    for (node *n = dropped, *next; n; n = next) {
        next = n->next_kept;
        for (uint64_t k = 0; k < n->kept_bits; k++)
            node_release(n->inputs[k]);
        node_release(n);
    }
}

void tape_trim(void) {
    if (watch_count)
        return;
    free(watches);
    watches = NULL;
    watch_room = 0;
}
