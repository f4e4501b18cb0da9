/* What the rest of the library does with a GPU: memory, copies and launches. Any thread may call
 * these, without the graph's lock. Each opens the device if it has to, and a failure's message
 * starts with the device's name and gives the cause.
 *
 * Device memory is a `char *` that may be offset, but never read on the host. Work runs in the
 * order in which it was queued, and later; so memory may be given back as soon as its last use is
 * queued.
 */
#ifndef JF_DEVICE_DEVICE_H
#define JF_DEVICE_DEVICE_H

#include "base/device_id.h"
#include "jfpp.h"

enum {
    /* Threads that shuffle together. A block is a whole number of warps. */
    WARP = 32,

    /* Every device runs blocks this large, with this much shared memory. */
    MAX_BLOCK_THREADS = 256,
    MAX_SHARED_BYTES = 32 << 10,

    DEVICE_ALIGNMENT = 256,

    MAX_POINTERS = 127,        /* of one kernel */
    MAX_LOADED_KERNELS = 1024, /* on each device; the least recently used goes */
};

typedef struct device_facts {
    char name[128];    /* as its maker has it */
    char target[160];  /* what its binaries need, such as "sm_90" */
    char compiler[96]; /* name and version */
    size_t free_bytes; /* when it was opened */
    size_t largest_block;
    int units; /* multiprocessors, or compute units */
    bool has_float64;
    bool is_cpu; /* it runs a block's threads one after another, as PoCL does */
} device_facts;

/* NULL if it cannot be opened. */
const device_facts *device_open(device_id device);

/* How many can be opened. With none, the latest failure says why. */
int device_count(device_kind kind);

/* Fails, naming both, if the device cannot compute in this dtype. */
jf_status device_check_dtype(device_id device, jf_dtype dtype);

/* ---- Memory, pooled and under JITFUSE_DEVICE_MEMORY_LIMIT ---- */

/* NULL after a failure. */
char *device_take(device_id device, size_t bytes);

/* Accepts NULL. */
void device_give(device_id device, char *data);

/* `from` is free for other uses on return. */
jf_status device_upload(device_id device, char *to, const void *from, size_t bytes);

/* Waits for the copy, and so for all the work before it. */
jf_status device_download(device_id device, void *to, const char *from, size_t bytes);

jf_status device_copy(device_id device, char *to, const char *from, size_t bytes);
jf_status device_zero(device_id device, char *to, size_t bytes);

/* Waits for all queued work, and reports a fault in it. */
jf_status device_finish(device_id device);

/* ---- Kernels: from memory, else from the cache on disk, else compiled ---- */

/* ops/gpu/dialect.jf says how a kernel receives these. The grid has one axis. */
typedef struct device_call {
    int64_t blocks; /* at most INT32_MAX; with none, nothing is compiled or run */
    int threads;    /* of a block; the same at every launch of one key */
    int pointer_count, word_count;
    char *const *pointers; /* each into device memory, or NULL */
    const int64_t *words;
} device_call;

/* A key's first line says what expands it: see source.c. */
jf_status device_launch(device_id device, const char *key, const device_call *call);

/* Launches the embedded template of this name, such as "gpu/routines/sort.jf". Its key is the name
 * and the definitions, so they hold no size or value. */
jf_status device_launch_template(device_id device, const char *name,
                                 const jfpp_definition *definitions, size_t count,
                                 const device_call *call);

/* Compiles and loads a kernel, without running it. */
jf_status device_prepare(device_id device, const char *key);

/* A key's self-contained text. It needs no device. `*source` is the caller's to free. */
jf_status device_source(device_kind kind, const char *key, char **source);

/* Expands an embedded template with DIALECT and the definitions of names.ini besides these. */
jf_status device_expand(device_kind kind, const char *name, const jfpp_definition *definitions,
                        size_t count, char **source);

/* ---- Times, for profiles. Launches and copies reach the trace by themselves. ---- */

typedef struct device_timer device_timer;

/* NULL after a failure. */
device_timer *device_start_timer(device_id device);

/* Waits for what was queued since, and gives the nanoseconds that the device took over it, or 0
 * after a failure. Frees the timer, and accepts NULL. */
int64_t device_stop_timer(device_id device, device_timer *timer);

/* ---- Work that is written down, and not done ---- */

/* While a thread has one, it takes that thread's calls of the same names, and no device is opened.
 * device_open describes a card that has every dtype, and nothing is timed. */
typedef struct device_recorder device_recorder;
struct device_recorder {
    char *(*take)(device_recorder *self, size_t bytes);
    void (*give)(device_recorder *self, const char *data);
    jf_status (*upload)(device_recorder *self, const char *to, const void *from, size_t bytes);
    jf_status (*download)(device_recorder *self, void *to, const char *from, size_t bytes);
    jf_status (*copy)(device_recorder *self, const char *to, const char *from, size_t bytes);
    jf_status (*zero)(device_recorder *self, const char *to, size_t bytes);
    jf_status (*launch)(device_recorder *self, const char *key, const device_call *call);
};

extern _Thread_local device_recorder *thread_recorder;

/* ---- All open devices ---- */

void devices_trim(void);

/* Fills in the device's figures, and adds to compiles and disk_hits. */
void devices_count(jf_statistics *statistics);

/* Frees everything and unloads the libraries. No array may be left on a device. */
void devices_close(void);

#endif
