/* A cut at a fixed depth would fall at another point of a loop's body each time, and each such
 * piece would be a new kernel. So once a graph is due, the cut waits for a node whose last few ops
 * are those of an earlier cut. Only if none comes is a new kind of place chosen, and remembered. */
#include "graph/growth.h"

#include "base/numbers.h"

enum {
    DUE_DEPTH = 128,

    /* While more than PINNED_BYTES are orphaned, a graph is due at this depth. */
    PINNED_DUE_DEPTH = 16,
    PINNED_BYTES = 64 << 20,

    REMEMBERED_CUTS = 8,
};

static int64_t orphaned_bytes; /* since the last cut */
static uint32_t cut_signatures[REMEMBERED_CUTS];
static unsigned cuts_remembered;

void growth_count_orphan(int64_t bytes) {
    orphaned_bytes = greater(orphaned_bytes + bytes, 0);
}

static bool was_cut_before(uint32_t signature) {
    for (int k = 0; k < REMEMBERED_CUTS; k++)
        if (cut_signatures[k] == signature)
            return true;
    return false;
}

bool growth_cuts_at(const node *n) {
    uint32_t due = orphaned_bytes > PINNED_BYTES ? PINNED_DUE_DEPTH : DUE_DEPTH;
    if (n->depth < due || (node_is_expanded(n) && n->depth < 8 * DUE_DEPTH))
        return false;
    if (!was_cut_before(n->signature)) {
        if (n->depth < due + due / 2)
            return false;
        cut_signatures[cuts_remembered++ % REMEMBERED_CUTS] = n->signature;
    }
    orphaned_bytes = 0;
    return true;
}
