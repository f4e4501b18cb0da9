/* What gradients need the graph to remember.
 *
 * Each watch has a serial number, and a float node has the range of those beneath it. It is taped
 * while a watch in that range lives. A taped node that is evaluated keeps its recipe and its
 * inputs, and drops them when it is taped no longer. So the graph is its own tape, and a loop that
 * watches anew in each round keeps only that round. */
#ifndef JF_GRAPH_TAPE_H
#define JF_GRAPH_TAPE_H

#include "graph/node.h"

/* How a node was made, whether or not it has been evaluated since. */
typedef struct recipe {
    node_kind kind;
    int input_count;
    uint64_t bits; /* or axes, or offset */
    const char *text;
} recipe;

bool tape_is_live(const node *n);

static inline bool node_is_taped(const node *n) {
    return n->newest_watch && tape_is_live(n);
}

/* Of a node that is taped. */
recipe node_recipe(const node *n);

/* A copy of `n` that starts a watch, which lasts until tape_unwatch. */
node *tape_watch(node *n);
void tape_unwatch(const node *watched);

/* A copy of `n` that is not taped. */
node *tape_detach(node *n);

/* Whether no gradient will need the value of `base` if nothing but `update` reads it. */
bool tape_spares(const node *update, const node *base);

/* For node.c. */

/* Notes a new node's inputs. */
void tape_inherit(node *n);

/* Has a node that is about to settle keep its recipe, if it must. */
bool tape_keep(node *n, const buffer *memory);

/* Before a node is freed. Gives how many inputs it holds. */
int tape_forget(node *n);

/* Drops the recipes that no watch needs any more. */
void tape_sweep(void);

/* Frees the list of watches, if it is empty. */
void tape_trim(void);

#endif
