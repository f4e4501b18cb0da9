/* A constructor for each kind of node. node.h has the conventions. */
#ifndef JF_GRAPH_MAKE_H
#define JF_GRAPH_MAKE_H

#include "graph/node.h"

/* The node takes over the memory if it is made, and otherwise leaves it alone. */
node *node_data(jf_dtype dtype, int rank, const int64_t *shape, const buffer *memory);
node *node_empty(jf_dtype dtype, int rank, const int64_t *shape);

/* `bits` holds the value in its low bytes. Two scalars are never merged, or a key would depend on
 * whether their values happen to be equal. */
node *node_scalar(jf_dtype dtype, int rank, const int64_t *shape, uint64_t bits);

/* Inputs of a prepared plan: data whose buffer has no memory, and a scalar with no value. */
node *node_placeholder(jf_dtype dtype, int rank, const int64_t *shape);
node *node_parameter(jf_dtype dtype, uint64_t identity);

/* A copy that is never merged with another or looked through, so that it has its own readers. */
node *node_private_copy(node *input);

static inline bool node_is_private(const node *n) {
    return n->kind == NODE_OP && n->bits;
}

/* The dtype is int64, or a 32-bit one that the numbers wrap into. */
node *node_position(jf_dtype dtype, const layout *map);
node *node_view(node *input, const layout *map);

/* The elements of `n` in a shape of the same size. */
node *node_reshaped(node *n, int rank, const int64_t *shape);

/* The node of which `n` is a view with every element in order, or `n` itself. */
node *beneath_reshapes(node *n);

/* `input` stretched to a shape that its own broadcasts to. */
node *node_broadcast(node *input, int rank, const int64_t *shape);
node *node_cast(node *input, jf_dtype dtype);

/* The inputs have the dtypes that the op works in, and shapes that broadcast. Unused ones are
 * ignored. Halves are widened for it, and the result is rounded. */
node *node_op(op_code op, node *a, node *b, node *c);

/* The result keeps the reduced axes, with extent 1. `values` is not empty, and only a paired
 * reducer reads `positions`. */
node *node_reduce(reducer_code reducer, node *values, node *positions, uint64_t axes);

/* `value` has the region's shape and the base's dtype, and is not empty. */
node *node_update(node *base, const layout *region, node *value);

/* A stack of two planes that alternate element by element. */
node *node_pair(node *even, node *odd);

/* A string, and after its NUL anything else that tells the node from others. */
typedef struct node_notes {
    const char *text;
    size_t size;
} node_notes;

/* The inputs have one dtype, and shapes that broadcast. */
node *node_user(node_notes expression, node *const *inputs, int count);

/* An op or a cast like `n`, over other inputs. */
node *node_over(const node *n, node *const *inputs);

/* `mask` has the map's shape, and is false wherever the map leaves the source. */
node *node_window(node *source, const layout *map, node *mask);

/* Every one of the int64 `numbers` is an element's. */
node *node_gather(node *source, node *numbers);

/* `identity` is a scalar node with the result's shape. `targets` is int64 with the shape of
 * `values`, which is not empty; one that numbers no element is skipped. Different runs of `grain`
 * values never have the same target. */
node *node_scatter(reducer_code reducer, const node *identity, node *values, node *targets,
                   int64_t grain);

/* `record` has all but its outputs, which node_result fills in. */
node *node_call(node_notes key, node *const *inputs, int count, const call_record *record);
node *node_result(node *call, int number, jf_dtype dtype, int rank, const int64_t *shape);

#endif
