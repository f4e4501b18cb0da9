/* Devices at the boundary. These are called without the graph's lock. */
#ifndef JF_API_DEVICES_H
#define JF_API_DEVICES_H

#include "base/device_id.h"

/* As jf_borrow, for the memory of any device. */
jf_var borrow_on(device_id device, const void *data, jf_dtype dtype, int ndim, const int64_t *shape,
                 const int64_t *strides, void (*release)(void *context), void *context);

/* Takes over a new array on the CPU, and gives it where new arrays go. */
jf_var placed_as_new(jf_var x);

#endif
