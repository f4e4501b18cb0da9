/* A plan: the launches that evaluate some nodes, in order.
 *
 * A stage is one loop nest. A group is one kernel and one launch: a stage, or a reduction's stage
 * together with those that follow from its result. Three passes make a plan:
 *
 *   survey.c  orders the pending nodes, and picks those worth keeping for later evaluations
 *   lower.c   walks back from the results, fusing each node into its readers' stages or storing it
 *   group.c   joins stages into groups; nest.c gives each stage its loops and its program */
#ifndef JF_FUSE_PLAN_H
#define JF_FUSE_PLAN_H

#include "base/arena.h"
#include "codegen/program.h"
#include "graph/node.h"

enum {
    STAGE_MAX_RESULTS = 8,
    STAGE_MAX_OPERANDS = 96,
    STAGE_MAX_PACKS = 16,
    NO_ARRAY = -1,
};

/* Where a stage finds an array's elements, or a position's value. */
typedef struct stage_access {
    int array; /* among its group's, or NO_ARRAY for a position */
    int item;  /* bytes; 1 for a position */
    bool writes;
    bool roams;    /* may touch elements other than those that the strides give, or none */
    int16_t pack;  /* counted from 1, or 0 for none */
    int16_t field; /* within that pack */
    int64_t offset;
    int64_t *strides; /* in elements, for each axis of the stage */
} stage_access;

/* Accesses whose lanes lie far apart, but which together touch some adjacent elements at each lane:
 * its fields. The runtime transposes a tile of them at a time, so the program sees unit steps. */
typedef struct stage_pack {
    int first;  /* of its accesses, which differ only in their offsets */
    int spread; /* how many fields those offsets cover */
    bool along; /* the stage's field axis runs along the fields too */
} stage_pack;

typedef struct stage_reduction {
    reducer_code reducer;
    jf_dtype dtype; /* of its operand */
    bool paired;    /* has a second field, of int64 */
    stage_access result;
} stage_reduction;

typedef struct stage {
    program code;
    unsigned long *scalars;
    const node **scalar_nodes; /* where each came from; NULL in a call. Not retained */
    int scalar_count;
    int cost; /* of one element */

    /* Some axis is not reduced, and with reductions some axis is. */
    int rank, lane_axis;
    int64_t *extents;
    uint64_t reduced;

    /* A tile's operands: the accesses, then each reduction's fields. Where rows are reduced that
     * are not one run of the domain, the program is a map that stores to those fields. */
    int access_count, reduction_count;
    stage_access *accesses;
    stage_reduction *reductions;

    int pack_count, field_axis; /* -1 if there is none */
    stage_pack *packs;

    int64_t halo; /* see group.slabs */

    /* A scatter is such a map, with one paired reduction over every axis: its second field has the
     * targets. See node_scatter. `grain` is 0 in any other stage. */
    int64_t grain, target_count;
    uint64_t identity;
} stage;

typedef enum array_role {
    ROLE_INPUT,
    ROLE_OUTPUT,
    ROLE_TEMPORARY, /* written and read within the group */
} array_role;

/* Why a value goes to memory. */
typedef enum store_reason {
    REASON_NONE,
    REASON_ASKED,      /* it is a root */
    REASON_REUSED,     /* it is held, and evaluations keep needing it */
    REASON_WHOLE,      /* node_needs_memory */
    REASON_READ_WHOLE, /* a window, a gather, an update or a call reads it from memory */
    REASON_OVERLAP,    /* it is written into an array that is still to be read */
    REASON_COSTLY,     /* its readers would compute it several times over */
    REASON_FULL,       /* a reader's kernel has no room for it */
    REASON_NOT_AFFINE, /* no strides lead from a reader to its inputs */
    REASON_APART,      /* it is an OP_APART */
} store_reason;

typedef struct group_array {
    node *node; /* retained until the group has run; NULL for a call's unwanted output */
    int64_t bytes;
    array_role role;
    int base;            /* for an update, the input that it starts as; otherwise NO_ARRAY */
    store_reason reason; /* of what the group writes */
    int64_t halo;        /* of the stage that writes it */
} group_array;

typedef struct group {
    const char *key;
    size_t key_length;
    device_id device; /* that of its inputs. Off the CPU, device/fused/ chooses lanes and keys */
    int stage_count, array_count;
    stage stages[KERNEL_MAX_STAGES];
    group_array *arrays;

    /* The first axis of every stage can be cut into this many slabs, such that slab i of a stage
     * reads only slab i of what the group writes. In a chain of stencils, a stage has `halo` slabs
     * more, and any run of slabs needs that many of its slabs after the run too. */
    int64_t slabs;

    /* A call is one stage with no loops: just scalars, and an access for each array. */
    bool calls;
    const routine *routine; /* or NULL for a user's kernel */

    struct group *next;
} group;

/* How much of the stage's first axis one slab covers. */
static inline int64_t slab_extent(const group *g, const stage *nest) {
    return nest->extents[0] / (g->slabs + nest->halo);
}

/* A zeroed plan is empty. */
typedef struct plan {
    arena memory;
    group *groups;

    /* Set before plan_make, to plan as if every array were on that device. */
    bool pretends;
    device_id pretended;
} plan;

/* These need the graph's lock. With `cutting`, the latest values that are in use elsewhere are
 * kept too, so that nothing goes on holding the graph beneath the roots. */
jf_status plan_make(plan *made, node *const *roots, int count, bool cutting);
void plan_drop_first_group(plan *made);
void plan_free(plan *made);

#endif
