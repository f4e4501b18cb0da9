/* Users' kernels on a device. */
#ifndef JF_DEVICE_USER_CODE_H
#define JF_DEVICE_USER_CODE_H

#include "device/device.h"
#include "fuse/plan.h"

/* Queues a group that calls a user's kernel. `data` has device memory for each of its arrays. */
jf_status code_launch(device_id device, const group *g, char *const *data);

/* For a key that starts with "gpu code". */
jf_status code_source(device_kind kind, const char *key, char **source);

#endif
