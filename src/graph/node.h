/* The graph. A node is a value that never changes, though evaluation turns it into data.
 *
 * One lock guards every node, and all that follows needs it held. A constructor's node lives until
 * the lock is dropped, unless somebody retains it. A constructor that fails records the error and
 * gives NULL, and one that is given NULL passes it on, so formulas nest without checks. */
#ifndef JF_GRAPH_NODE_H
#define JF_GRAPH_NODE_H

#include "graph/dtype.h"
#include "graph/layout.h"
#include "graph/ops.h"

/* Memory, and how to give it back. `release` is called without the lock. */
typedef struct buffer {
    char *data;
    void (*release)(void *context);
    void *context;
    bool borrowed; /* the user's, so never written */
    int references;
    struct buffer *next_dead;
} buffer;

typedef enum node_kind {
    NODE_DATA,     /* dense and row-major in `buffer`. Every empty array is data, with no buffer */
    NODE_SCALAR,   /* `bits` in every element */
    NODE_POSITION, /* each element's own flat number */
    NODE_VIEW,     /* elements of the input, picked by node_layout */
    NODE_CAST,
    NODE_OP,     /* `code` is an op_code; the inputs broadcast */
    NODE_REDUCE, /* `code` is a reducer_code, over `axes` of the inputs */
    NODE_UPDATE, /* the first input, with the second written where node_layout says */
} node_kind;

typedef struct node {
    uint8_t kind, code, dtype, rank;
    uint8_t input_count;
    uint8_t times_computed; /* by evaluations that did not keep it */
    bool numbered;          /* in the table of values */
    bool orphaned;          /* data that a var has let go of */
    uint32_t depth;         /* of the pending nodes beneath; an evaluation may leave it too high */
    uint32_t signature;     /* what the last few nodes on that deepest path do */
    int64_t references;
    int64_t size;
    int64_t source_bytes; /* the largest array that it derives from */
    union {
        buffer *buffer;
        uint64_t bits;
        uint64_t axes;
        int64_t offset;
    };
    struct node *inputs[MAX_ARITY];
    uint64_t hash;
    struct node *next;       /* in its hash chain, or among the dead */
    struct node *next_fresh; /* among those made since the lock was taken */
    struct visit *visit;     /* the planner's notes, while it runs */
    int64_t shape[];         /* then, for a view or an update, the strides */
} node;

void graph_lock(void);

/* Frees the nodes that nobody retained, and then the memory that no node needs. */
void graph_unlock(void);

static inline node *node_retain(node *n) {
    n->references++;
    return n;
}

void node_release(node *n);

/* The node takes over the memory if it is made, and otherwise leaves it alone. */
node *node_data(jf_dtype dtype, int rank, const int64_t *shape, const buffer *memory);
node *node_empty(jf_dtype dtype, int rank, const int64_t *shape);

/* `bits` holds the value in its low bytes. Two scalars are never merged, or a key would depend on
 * whether their values happen to be equal. */
node *node_scalar(jf_dtype dtype, int rank, const int64_t *shape, uint64_t bits);
node *node_position(int64_t count);
node *node_view(node *input, const layout *map);
node *node_cast(node *input, jf_dtype dtype);

/* The inputs have the dtypes that the op works in, and shapes that broadcast. Unused ones are
 * ignored. */
node *node_op(op_code op, node *a, node *b, node *c);

/* The result keeps the reduced axes, with extent 1. `values` is not empty, and only a paired
 * reducer reads `positions`. */
node *node_reduce(reducer_code reducer, node *values, node *positions, uint64_t axes);

/* `value` has the region's shape and the base's dtype, and is not empty. */
node *node_update(node *base, const layout *region, node *value);

layout node_layout(node *n);

static inline int64_t node_bytes(const node *n) {
    return n->size * dtypes[n->dtype].size;
}

/* Whether storing it would take far more memory than the arrays that it derives from. */
bool node_is_expanded(const node *n);

/* Turns a pending node into data, and drops its inputs. Takes a reference to the buffer. */
void node_settle(node *n, buffer *memory);

/* A buffer with one reference, or NULL. */
buffer *buffer_new(const buffer *memory);
void buffer_release(buffer *memory);

/* Notes that a var has let go of `n`, which pending nodes may now be alone in keeping alive. */
void node_orphan(node *n);

#endif
