/* Generated kernels on a device. pass.h has the overview. None of these reads a group's nodes. */
#ifndef JF_DEVICE_FUSED_FUSED_H
#define JF_DEVICE_FUSED_FUSED_H

#include "device/device.h"
#include "fuse/plan.h"

/* Queues a group of stages, which is no call. `data` has device memory for each of its inputs and
 * outputs. An update's output already holds its base. */
jf_status fused_launch(device_id device, const group *g, char *const *data);

/* Compiles what that would. */
jf_status fused_prepare(device_id device, const group *g);

/* The keys of the kernels that it would launch, in order, and then NULL. It needs no device. */
jf_status fused_keys(arena *memory, const group *g, const char ***keys);

/* For a key that starts with "gpu fused". */
jf_status fused_source(device_kind kind, const char *key, char **source);

#endif
