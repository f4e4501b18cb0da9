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
#include "graph/routine.h"

/* Memory, and how to give it back. `release` is called without the lock. */
typedef struct buffer {
    char *data;
    void (*release)(void *context);
    void *context;
    bool borrowed; /* the user's, so never written */
    device_id device;
    int references;
    struct buffer *next_dead;
} buffer;

typedef enum node_kind {
    NODE_DATA,      /* dense and row-major in `buffer`. Every empty array is data, with no buffer */
    NODE_SCALAR,    /* `bits` in every element */
    NODE_PARAMETER, /* a scalar that each run of a prepared plan supplies; `bits` says which */
    NODE_POSITION,  /* the numbers that node_layout gives */
    NODE_VIEW,      /* elements of the input, picked by node_layout */
    NODE_CAST,
    NODE_OP,     /* `code` is an op_code; the inputs broadcast */
    NODE_USER,   /* the same, with node_text for a C expression */
    NODE_REDUCE, /* `code` is a reducer_code, over `axes` of the inputs */
    NODE_UPDATE, /* the first input, with the second written where node_layout says */
    NODE_STACK,  /* its inputs, interleaved: see planes.h */

    /* These two read their first input from memory. */
    NODE_WINDOW, /* a view that may reach outside; undefined where the second input is false */
    NODE_GATHER, /* the elements that the second input numbers */

    /* `code` is a reducer_code. Elements start as `bits`, and take in the first input's elements,
     * in order, where the second input numbers them. */
    NODE_SCATTER,

    /* A routine, or a user's kernel with node_text for its key. It has no value of its own. */
    NODE_CALL,
    NODE_RESULT, /* output number `code` of the input, a call */
} node_kind;

typedef struct node {
    uint8_t kind, code, dtype, rank;
    device_id device; /* its inputs' too, but for a transfer's result */
    uint8_t input_count;
    uint8_t times_computed; /* by evaluations that did not keep it */
    bool numbered;          /* in the table of values */
    bool orphaned;          /* its memory is counted as pinned by pending nodes */
    bool reads_borrowed;    /* it, or something beneath it when it was made, is borrowed memory */
    bool traced;    /* it, or something beneath it, is a prepared plan's input, and has no value */
    uint32_t depth; /* of the pending nodes beneath; an evaluation may leave it too high */
    uint32_t signature; /* what the last few nodes on that deepest path do */
    uint32_t word_count;
    uint32_t text_size; /* with its NUL */
    int64_t references;
    int64_t size;
    int64_t source_bytes; /* the largest array that it derives from, or the part that it reads */
    int64_t pinned_bytes; /* the largest array beneath it, whole */
    union {
        buffer *buffer;
        uint64_t bits;
        uint64_t axes;
        int64_t offset;
    };
    struct node **inputs;
    uint64_t hash;
    struct node *next;                                /* in its hash chain, or among the dead */
    struct node *first_view, *next_view, **view_link; /* the list of a node's pending views */
    /* For tape.c: the range of the watches beneath it, and the recipe that it keeps as data. */
    uint64_t oldest_watch, newest_watch, kept_bits;
    uint8_t kept_kind, kept_count;
    struct node *next_kept, **kept_link;

    struct node *next_fresh; /* among those made since the lock was taken */
    struct visit *visit;     /* the planner's notes, while it runs */
    int64_t shape[];         /* then the words, the inputs and the text */
} node;

/* What a node holds beyond its shape: the strides of its layout, a scatter's grain, a stack's run,
 * or a call's record. */
static inline int64_t *node_words(node *n) {
    return n->shape + n->rank;
}

static inline const char *node_text(const node *n) {
    return (const char *)(n->inputs + n->input_count);
}

/* A bounded kernel has a second output for each of its own, for the rows. */
enum {
    MAX_CALL_OUTPUTS = 2 * JF_MAX_CODE_ARRAYS
};

/* The words of a call. */
typedef struct call_record {
    const routine *routine; /* or NULL */
    int64_t updates;        /* its output starts as its first input */
    int64_t output_count, scalar_count;
    struct node *outputs[MAX_CALL_OUTPUTS]; /* not retained; NULL once freed or evaluated */
    int64_t output_bytes[MAX_CALL_OUTPUTS];
    int64_t input_offsets[JF_MAX_CODE_ARRAYS]; /* in elements */
    unsigned long scalars[];
} call_record;

static inline call_record *node_call_record(node *n) {
    return (call_record *)node_words(n);
}

/* Where a node without inputs goes, unless it is data. The boundary keeps it at the device of the
 * arrays that a call is working on. */
extern _Thread_local device_id leaf_device;

/* Whether any device but the CPU has come into play. */
extern bool devices_are_in_use;

/* Fails, naming both, unless they are one. */
jf_status check_same_device(device_id a, device_id b);

void graph_lock(void);

/* Frees the nodes that nobody retained, and then the memory that no node needs. */
void graph_unlock(void);

static inline node *node_retain(node *n) {
    n->references++;
    return n;
}

void node_release(node *n);

/* Makes the node that `recipe` describes, or finds its equal. It copies the recipe's inputs, and as
 * many words and bytes of text as the recipe counts. make.h has a constructor for each kind. */
node *node_make(node recipe, const int64_t *shape, const void *words, const char *text);

layout node_layout(node *n);

static inline int64_t node_bytes(const node *n) {
    return n->size * dtypes[n->dtype].size;
}

/* Whether it is computed whole into memory, and never inside its readers. */
static inline bool node_needs_memory(const node *n) {
    return n->kind == NODE_REDUCE || n->kind == NODE_SCATTER || n->kind == NODE_UPDATE ||
           n->kind == NODE_STACK || n->kind == NODE_CALL || n->kind == NODE_RESULT;
}

/* Whether storing it would take far more memory than the arrays that it derives from. */
bool node_is_expanded(const node *n);

/* The same, and too much to spend on saving time. */
bool node_is_huge(const node *n);

/* Turns a pending node into data, and drops its inputs unless a gradient needs them. Takes a
 * reference to the buffer. */
void node_settle(node *n, buffer *memory);

/* A buffer with one reference, or NULL. */
buffer *buffer_new(const buffer *memory);
void buffer_release(buffer *memory);

/* Frees the table of pending nodes, if there are none. */
void nodes_trim(void);

/* Notes that a var has let go of `n`, which pending nodes may now be alone in keeping alive. */
void node_orphan(node *n);

#endif
