/* From a jit_key to code that can be called: memory first, then the cache on disk, then a compiler.
 * Any thread may call these. None is called with the graph's lock held. */
#ifndef JF_RUNTIME_KERNELS_H
#define JF_RUNTIME_KERNELS_H

#include "abi.h"
#include "base/target.h"
#include "jitfuse.h"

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
    bool settled; /* the code will not change again */
    stage_function stages[KERNEL_MAX_STAGES];
} kernel_lease;

/* `key` is NUL-terminated text of `length` bytes, and has `stage_count` stages. */
jf_status kernel_acquire(const char *key, size_t length, int stage_count, kernel_lease *lease);

/* Counts uses, and the time that they took towards promotion. */
void kernel_release(kernel_lease *lease, int64_t uses, int64_t nanoseconds);

/* For a lease that is kept: counts as kernel_release does, and moves it on to the kernel's present
 * code. It never waits, and gives false if it would have had to. */
bool kernel_renew(kernel_lease *lease, int64_t uses, int64_t nanoseconds);

/* Makes sure that the kernel compiles, without counting a use. */
jf_status kernel_prepare(const char *key, int stage_count);

/* Returns when background compiles have finished and the cache on disk is up to date. */
void kernels_wait(void);

/* Fills in compiles, native_compiles and disk_hits. */
void kernels_count(jf_statistics *statistics);

#endif
