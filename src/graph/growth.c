/* A cut at a fixed depth would fall at another point of a loop's body each time, and each such
 * piece would be a new kernel. So once a graph is due, the cut waits for a node whose last few ops
 * are those of an earlier cut. Only if none comes is a new kind of place chosen, and remembered. */
#include "graph/growth.h"

#include "base/numbers.h"

enum {
    DUE_DEPTH = 128,
    HUGE_DUE_DEPTH = 1024,

    /* Memory is tight while this much is orphaned, in this many arrays: a formula's own inputs,
     * however large, are no reason to cut it. */
    TIGHT_BYTES = 64 << 20,
    TIGHT_ARRAYS = 5,
    TIGHT_DUE_DEPTH = 8,

    /* While it is, a result this many times smaller than what it pins is evaluated at once. */
    SHRINKAGE = 16,

    REMEMBERED_CUTS = 8,
};

typedef struct orphans {
    int64_t bytes, arrays;
} orphans;

static orphans alive, since_cut;
static uint32_t cut_signatures[REMEMBERED_CUTS];
static unsigned cuts_remembered;

static void count(orphans *tally, int64_t bytes) {
    tally->bytes = greater(tally->bytes + bytes, 0);
    tally->arrays = greater(tally->arrays + (bytes < 0 ? -1 : 1), 0);
}

void growth_count_orphan(int64_t bytes) {
    count(&alive, bytes);
    count(&since_cut, bytes);
}

static bool is_tight(orphans tally) {
    return tally.bytes > TIGHT_BYTES && tally.arrays >= TIGHT_ARRAYS;
}

static bool was_cut_before(uint32_t signature) {
    for (int k = 0; k < REMEMBERED_CUTS; k++)
        if (cut_signatures[k] == signature)
            return true;
    return false;
}

bool growth_cuts_at(const node *n) {
    if (n->depth && is_tight(alive) && node_bytes(n) <= n->pinned_bytes / SHRINKAGE)
        return true;
    uint32_t due = node_is_huge(n)       ? HUGE_DUE_DEPTH
                   : is_tight(since_cut) ? TIGHT_DUE_DEPTH
                                         : DUE_DEPTH;
    if (n->depth < due)
        return false;
    if (!was_cut_before(n->signature)) {
        if (n->depth < due + due / 2)
            return false;
        cut_signatures[cuts_remembered++ % REMEMBERED_CUTS] = n->signature;
    }
    since_cut = (orphans){0};
    return true;
}
