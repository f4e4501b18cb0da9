/* A plan that has been cut loose from its graph, to run again and again on new memory. */
#ifndef JF_RUNTIME_PREPARED_H
#define JF_RUNTIME_PREPARED_H

#include <stdatomic.h>

#include "fuse/plan.h"

/* A parameter node's identity: which recording it belongs to, and which word of which input. */
static inline uint64_t parameter_identity(uint32_t recording, int input, int word) {
    return (uint64_t)recording << 32 | (uint64_t)input << 1 | (uint64_t)word;
}

typedef enum place_kind {
    PLACE_WORK,
    PLACE_CONSTANT,
    PLACE_INPUT,
    PLACE_OUTPUT,
} place_kind;

/* Where an array lies during a run. */
typedef struct place {
    place_kind kind;
    device_id device;

    /* An offset into the workspace, or the number of a block on a device, an input or an output. */
    int64_t where;
    buffer *constant;
    int64_t bytes;
    int first_step, last_step;
    struct place *shares; /* the update that runs in its memory */
    struct place *next;
    struct place *next_listed; /* among the free blocks, or the borrowed constants */
} place;

/* A scalar that each run takes from an input. */
typedef struct patch {
    int stage, scalar, input, word;
    jf_dtype dtype; /* uint64 for the word as it is; otherwise the word is a double */
    struct patch *next;
} patch;

typedef struct step {
    const group *g; /* whose arrays no longer have nodes */
    place **places; /* NULL for a temporary */
    patch *patches;
} step;

/* A zeroed one is empty. */
typedef struct prepared {
    arena memory;
    int step_count;
    step *steps;
    place *places, *borrowed;
    int64_t work_bytes;
    int device_blocks;
    struct runner *_Atomic idle;
} prepared;

/* prepared.c. The first two need the graph's lock. */

/* `inputs` has a placeholder for each input that is an array, and otherwise NULL. `roots` has nodes
 * to store in the workspace, and then the outputs, which are distinct, and pending unless they are
 * empty. */
jf_status prepared_make(prepared *made, uint32_t recording, node *const *inputs, int input_count,
                        node *const *roots, int stored_count, int output_count);
void prepared_free(prepared *p);

/* These two only read the plan. */

bool prepared_reads(const prepared *p, int input);

/* Whether an output is made by updates of an input, and a run may be given the same memory for
 * both. Nothing but a lack of memory can stop such a run once it has begun to write there. */
bool prepared_updates(const prepared *p, int input, int output);

/* runner.c. Any threads may call these at once, without the lock. */

/* Compiles and allocates what a run needs. */
jf_status prepared_warm(prepared *p);

/* No output overlaps another, or an input that it does not update. With `frugal`, a large workspace
 * goes back to the pool afterwards. */
jf_status prepared_run(prepared *p, const void *const *inputs, void *const *outputs, bool frugal);

/* Undoes prepared_warm. */
void prepared_cool(prepared *p);

#endif
