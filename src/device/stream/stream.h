/* Work whose arrays stay on the host, shared between a device and the CPU.
 *
 *   api.c       evaluates, and picks the groups that are streamed
 *   products.c  cuts matrix products into tiles
 *   groups.c    cuts fused groups into tiles, and pieces.c finds what each moves
 *   sharing.c   gives the tiles to the two sides, by their measured rates
 *   pipeline.c  takes the device's tiles through its buffers */
#ifndef JF_DEVICE_STREAM_STREAM_H
#define JF_DEVICE_STREAM_STREAM_H

#include <stdatomic.h>

#include "device/state.h"
#include "fuse/plan.h"

enum {
    /* Buffers of each direction: one is filled, one is moved and one is computed on. */
    SLOTS = 3,

    /* Work is cut at least this finely, so that it can be shared and overlapped. */
    FEWEST_TILES = 16,
};

typedef struct pipeline pipeline;

/* Tiles that do not depend on each other. Each function takes `self`. */
typedef struct tiled_job {
    void *self;
    device_id device;
    const char *key; /* what it computes, under which the share is remembered */
    int64_t tiles;
    size_t input_bytes, output_bytes; /* of one buffer */

    /* On the caller's thread. */
    jf_status (*on_host)(void *self, int64_t tile);

    /* On the thread that feeds the device. The first takes whatever stays there for the whole job,
     * once the buffers have their memory. The second queues a tile, in one or more steps, and the
     * last stores its output when that has come back. */
    jf_status (*start)(void *self);
    jf_status (*on_device)(void *self, pipeline *line, int64_t tile, char *output);
    void (*collect)(void *self, int64_t tile, const char *output);
} tiled_job;

/* These run any group that they cannot cut with `launch`. The second takes a call of matmul. */
jf_status stream_stages(device_id device, const group *g, char *const *data);
jf_status stream_product(device_id device, const group *g, char *const *data);

/* When it returns, the device has nothing of the job's queued. */
jf_status share_tiles(const tiled_job *job);

/* The device memory that is free under the limit. */
jf_status stream_room(device_id device, int64_t *bytes);

/* What SLOTS buffers of this size take of that. */
static inline int64_t slots_bytes(int64_t bytes) {
    return SLOTS * (int64_t)pool_block_size(bytes);
}

/* ---- The pipeline ---- */

typedef struct slot {
    char *on_host, *on_device;
    void *idle;   /* the event after its last use, or NULL */
    int64_t tile; /* whose output it is to hold */
} slot;

struct pipeline {
    const tiled_job *job;
    const atomic_bool *stopping;
    slot inputs[SLOTS], outputs[SLOTS];
    int64_t steps, tiles; /* so far */
    int64_t began;        /* when the first step had been queued, and so after its compile */
};

/* Needs `job` and `stopping`. pipeline_close must follow, whether or not it fails. */
jf_status pipeline_open(pipeline *line);
jf_status pipeline_add(pipeline *line, int64_t tile);

/* Collects the tiles that are still under way. */
jf_status pipeline_drain(pipeline *line);
void pipeline_close(pipeline *line);

/* For on_device: ends a step, and gives the next its input buffer. NULL after a failure. */
const slot *pipeline_step(pipeline *line);

/* Uploads from that buffer. Kernels that are launched later wait for it. */
jf_status pipeline_send(pipeline *line, char *to, const char *from, size_t bytes);

#endif
