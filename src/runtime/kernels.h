/* From a jit_key to code that can be called: memory first, then the cache on disk, then a compiler.
 * Any thread may call these. None is called with the graph's lock held. */
#ifndef JF_RUNTIME_KERNELS_H
#define JF_RUNTIME_KERNELS_H

#include "abi.h"
#include "base/target.h"
#include "jitfuse.h"
#include "runtime/tuning.h"

enum {
    /* Kernels kept in memory. Past this, the least recently used that are not running go. */
    KERNEL_TABLE_CAPACITY = 2048,

    /* The run time, earlier processes' included, after which a kernel is compiled natively. */
    PROMOTION_NANOSECONDS = 5 * 1000 * 1000,
};

typedef struct kernel kernel;

/* One launch's hold on a kernel. The functions stay valid until kernel_release, even if the kernel
 * is promoted or evicted meanwhile. */
typedef struct kernel_lease {
    kernel *owner;
    isa_level isa;
    bool settled;         /* the code will not change again */
    launch_choice choice; /* the default, until kernel_choose */
    stage_function stages[KERNEL_MAX_STAGES];
} kernel_lease;

/* `key` is NUL-terminated text of `length` bytes, and has `stage_count` stages. */
jf_status kernel_acquire(const char *key, size_t length, int stage_count, kernel_lease *lease);

/* Counts uses, and the time that they took towards promotion. */
void kernel_release(kernel_lease *lease, int64_t uses, int64_t nanoseconds);

/* For a lease that is kept: counts as kernel_release does, and moves it on to the kernel's present
 * code. It never waits, and gives false if it would have had to. */
bool kernel_renew(kernel_lease *lease, int64_t uses, int64_t nanoseconds);

/* Sets the lease's choice: the one that won for such launches or, with `may_try` and a hot kernel
 * whose code is settled, the one that is on trial. */
void kernel_choose(kernel_lease *lease, const launch_kind *kind, bool may_try);

/* Gives the time of a launch under that choice to the trial, and stores any verdict. */
void kernel_judge(const kernel_lease *lease, const launch_kind *kind, bool streamed,
                  int64_t nanoseconds);

/* The tier of the code that a lease on this key holds. */
code_tier kernel_tier(const char *key, size_t length, stage_function first_stage);

/* Makes sure that the kernel compiles, without counting a use. */
jf_status kernel_prepare(const char *key, int stage_count);

/* Returns when background compiles have finished and the cache on disk is up to date. */
void kernels_wait(void);

/* Abandons background compiles, brings the cache on disk up to date, ends both threads, and frees
 * every kernel that has no lease. */
void kernels_close(void);

/* Fills in compiles, native_compiles and disk_hits. */
void kernels_count(jf_statistics *statistics);

#endif
