/* What the launches of ops/gpu/linear/ share. numbers.jf is the other side of it. */
#ifndef JF_DEVICE_LINEAR_LAUNCH_H
#define JF_DEVICE_LINEAR_LAUNCH_H

#include "device/device.h"

enum {
    /* Below this, counts and offsets are 32 bits wide, with room for a block's overhang. */
    NARROW_LIMIT = INT32_MAX - (1 << 20),

    MOST_PARAMETERS = 6,
};

/* With the means to divide a narrow number by it in one multiplication. */
typedef struct divisor {
    int64_t value, inverse;
} divisor;

divisor divisor_of(int64_t value);

typedef struct linear_kernel {
    const char *name;
    jf_dtype dtype;
    bool wide;
    struct {
        const char *name; /* NULL after the last */
        int value;
    } parameters[MOST_PARAMETERS];
} linear_kernel;

jf_status launch_linear(device_id device, const linear_kernel *kernel, const device_call *call);

#endif
