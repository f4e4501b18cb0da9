/* What the planner's passes hand to each other. */
#ifndef JF_FUSE_DRAFT_H
#define JF_FUSE_DRAFT_H

#include "fuse/plan.h"
#include "graph/planes.h"

/* Costs, in additions. */
enum {
    STORE_COST = 8, /* to write an element and read it back */
    USER_COST = 4,  /* a guess at a user's op */
};

/* The planner's notes on a node. */
typedef struct visit {
    node *node;
    struct visit *previous, *next; /* inputs come before their readers */

    struct visit *caller; /* the survey's stack */
    uint64_t inputs_seen;

    int uses;  /* as an input of the plan's nodes */
    int cost;  /* to compute an element from stored values, at most */
    int waste; /* spent on an element again and again by earlier evaluations */

    store_reason stored; /* if it goes to memory */
    bool kept;           /* and stays there, as the node's data */

    struct term *requests;
    struct draft *producer;
    struct draft *last_reader;
    struct draft *first_whole_reader; /* of those that need it in memory without a request */

    const group *listed_in; /* the latest group that has it among its arrays, and where */
    int array;
} visit;

static inline void mark_stored(visit *v, store_reason reason) {
    if (!v->stored)
        v->stored = reason;
}

typedef struct survey {
    visit *first, *last;
} survey;

/* A layout from a draft's domain into a node. */
typedef struct index_map {
    struct index_map *next; /* of the same draft */
    int64_t offset;
    int64_t strides[];
} index_map;

/* A node as one draft sees it: through one index map. */
typedef struct term {
    node *node;
    struct draft *draft;
    index_map *map; /* NULL for a scalar */
    index_map
        *address; /* of a position, a window or a gather: `map` carried on through its layout */
    index_map **input_maps;
    struct term **arguments;
    bool loaded;
    int number;                                /* of its instruction */
    struct term *next_request, *next_of_draft; /* among the node's requests, and the draft's */
    struct term *next;                         /* of the same draft; arguments come first */
} term;

/* A node that a draft writes. */
typedef struct sink {
    node *node;
    index_map *map;
    term *arguments[2];
} sink;

/* A stage in the making. Drafts are made from the results backwards, so they run in falling order
 * of `number`. */
typedef struct draft {
    int number;
    struct draft *next; /* to run */

    const node *shaped; /* has the domain's shape */
    uint64_t axes;      /* those of `shaped` that are reduced */
    bool reduces;
    bool closed; /* an update, a scatter, a call or an OP_APART, which no other node joins */

    /* The domain: that shape without its ones, and with some axes split. */
    int rank, rank_room;
    int64_t *extents;
    uint64_t reduced;
    index_map *maps, *identity;

    term *requests; /* all that it made, decided or not */
    term *terms;
    int term_count;
    int operand_count; /* counting as loads the terms that are still undecided */
    int growth;        /* scratch: the terms that the node at hand would add */

    int sink_count;
    sink sinks[MAX_PLANES]; /* only one stack takes it past STAGE_MAX_RESULTS */
} draft;

/* How many of the first inputs the node reads from memory by itself, without requests. */
static inline int whole_inputs(const node *n) {
    return n->kind == NODE_CALL
               ? n->input_count
               : n->kind == NODE_WINDOW || n->kind == NODE_GATHER || n->kind == NODE_UPDATE;
}

static inline bool is_reduction(const node *n) {
    return n->kind == NODE_REDUCE || n->kind == NODE_SCATTER;
}

static inline bool is_kept_apart(const node *n) {
    return n->kind == NODE_OP && n->code == OP_APART;
}

/* Sets node->visit on the roots and all beneath them. survey_end clears it, even after a failure.
 */
jf_status survey_begin(arena *memory, node *const *roots, int count, bool cutting, survey *found);
void survey_end(survey *found);

jf_status lower(arena *memory, const survey *found, draft **first);

/* Gives the stage the packs that it would have with lanes along that axis. `touched` is as below.
 */
void packs_find(stage *made, node *const *touched, int lane_axis);

/* Leaves each access's `array` for the caller, who finds the nodes in `*touched`: one for each
 * access, NULL for a position, and then one for each reduction. */
jf_status nest_make(arena *memory, const draft *from, device_id device, stage *made,
                    node ***touched);

#endif
