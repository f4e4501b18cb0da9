/* Memory on any device, the CPU included. */
#ifndef JF_RUNTIME_PLACEMENT_H
#define JF_RUNTIME_PLACEMENT_H

#include "graph/node.h"

typedef struct device_block {
    device_id device;
    char *data;
} device_block;

/* NULL after a failure. */
char *take_on(device_id device, size_t bytes);
void give_on(device_id device, char *data);

/* Host memory is done with on return; a device's may still have the copy queued. */
jf_status move_bytes(device_id to_device, char *to, device_id from_device, const char *from,
                     size_t bytes);

/* A buffer with one reference and memory of its own, or NULL. */
buffer *buffer_take(device_id device, size_t bytes);

/* Data in memory from take_on, which is the node's if it is made. It alone needs the lock. */
node *node_taking(device_id device, char *data, jf_dtype dtype, int rank, const int64_t *shape);

#endif
