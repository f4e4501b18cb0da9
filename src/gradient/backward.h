/* The backward pass: from a result's cotangent to those of the nodes beneath it, readers first.
 * Every cotangent is an ordinary node, so it fuses, and is taped in its turn.
 *
 *   walk.c        orders the taped nodes, and has the public functions
 *   cotangent.c   adds up what reaches a node, through any layout
 *   rules.c       a rule for each kind of node; the op tables have those of elementwise ops
 *   calls.c       rules that are made of public functions: routines' above all
 *
 * All of it needs the graph's lock, which only calls.c drops. */
#ifndef JF_GRADIENT_BACKWARD_H
#define JF_GRADIENT_BACKWARD_H

#include "array/array.h"
#include "base/arena.h"
#include "graph/tape.h"

/* A cotangent for part of a node. */
typedef struct piece {
    layout region;
    node *value;
    struct piece *next;
} piece;

/* The pass's notes on a node. It retains every node that it points at. */
typedef struct entry {
    node *node;
    recipe made;
    struct entry **inputs; /* NULL where no gradient is wanted */
    struct entry *next;    /* readers come before their inputs */
    bool asked;            /* it is one of the watched */
    bool wanted;           /* it is, or one lies beneath it */
    int readers;           /* of it, or of a view of it */
    bool shared;           /* its cotangents are added up a kernel each: see find_shared */
    span wanted_part;      /* the elements that may lead there */

    node *sum; /* of the cotangents for all of it, in its shape, or NULL */
    piece *pieces, **last_piece;

    struct entry **results; /* of a call, for each output that has a cotangent */

    struct entry *caller; /* the walk's stack */
    int inputs_seen;
} entry;

/* cotangent.c. A NULL value is a failure, to be passed on. */

/* Sums over some axes, which stay with extent 1. */
node *summed(node *n, uint64_t axes);

/* `value` has the elements of the node, in any shape. */
jf_status add_whole(entry *to, node *value);

/* `value` has a shape that the node's broadcasts to. */
jf_status add_broadcast(entry *to, node *value);

/* `value` has the elements that `map` picks. */
jf_status add_through(arena *memory, entry *to, const layout *map, node *value);

/* `value` has the shape of `numbers`, each of which is an element's or is negative. */
jf_status add_scattered(entry *to, node *numbers, node *value);

/* Takes the pieces into `sum`, which is then NULL only for zeros. */
jf_status finish_cotangent(entry *e);

/* rules.c */

/* As node_layout, whether or not the node has been evaluated since. */
layout layout_of(const entry *e);

/* Hands a finished cotangent on to the inputs. */
jf_status apply_rule(arena *memory, entry *e);

/* calls.c */

/* Handles in the open scope. The first takes over `x`, and gives an error value for NULL. */
jf_var handle_to(var *x);
jf_var handle_through(node *n, const layout *map);
node *node_behind(jf_var handle);

jf_status apply_call_rule(arena *memory, entry *call);

/* The cotangent of the first input of a product, or of a scatter that does not add. */
jf_status apply_combining_rule(entry *e);

/* products_of_many.c. These are made of public functions, and give the cotangent of `values`. */

/* `cotangent` keeps the reduced axes. */
jf_var product_cotangent(jf_var values, uint64_t axes, jf_var cotangent);

/* `result` and `cotangent` are vectors. A target that numbers none of their elements is skipped. */
jf_var scatter_cotangent(reducer_code reducer, jf_var values, jf_var targets, jf_var result,
                         jf_var cotangent);

/* user.c */

/* The partial derivative of a user's elementwise op by input `k`. */
node *user_partial(const entry *e, int k);

jf_status apply_code_rule(arena *memory, entry *call);

#endif
