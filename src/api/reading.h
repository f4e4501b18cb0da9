#ifndef JF_API_READING_H
#define JF_API_READING_H

#include "array/var.h"

/* Fails unless `out` has room for just the elements of `x`. */
jf_status check_destination(const char *name, const var *x, const void *out, size_t size);

/* As jf_snapshot, but the memory is that of the array's own device, where work may be queued. */
jf_var snapshot_in_place(jf_var x, const void **data, int64_t *strides);

#endif
