/* How a group's launch is shared among threads, and the scratch memory that it needs.
 *
 * A group runs in one of two ways. Stage by stage, all threads share each stage in turn. In
 * batches, each thread takes a few slabs through all the stages while they are in its cache, and a
 * temporary array exists only for those slabs. */
#ifndef JF_RUNTIME_ARRANGE_H
#define JF_RUNTIME_ARRANGE_H

#include "runtime/kernels.h"
#include "runtime/tiles.h"

/* It points into itself, and so cannot be moved. */
typedef struct arrangement {
    const group *g;
    schedule cuts[KERNEL_MAX_STAGES];

    /* Scratch holds the origins, then any temporaries, then what tiles need. In batches each thread
     * has all of that, and otherwise only the last. */
    int64_t scratch_bytes, scratch_pitch, shared_offset, tiles_offset;

    /* Stage by stage. */
    stage_run runs[KERNEL_MAX_STAGES];
    int stage_threads[KERNEL_MAX_STAGES];

    /* In batches: slabs to a batch, or 0, and their count. */
    int64_t batch, batches, tasks;
    int threads;

    bool streams; /* and so holds only for outputs that are aligned as those it was made for */
} arrangement;

/* `data` is as for launch. NULL stands for memory that is aligned for any vector. The scratch does
 * not depend on it. */
void arrange(arrangement *made, const group *g, const kernel_lease *kernel, char *const *data);

/* Lays out the temporaries of `slabs` slabs from `first` on in `memory`, and gives their size. With
 * no memory, it only measures. */
int64_t place_arrays(const group *g, char *const *data, char *memory, int64_t first, int64_t slabs);

#endif
