/* Products, convolution and pooling of arrays in a device's memory. These only queue the work. */
#ifndef JF_DEVICE_LINEAR_LINEAR_H
#define JF_DEVICE_LINEAR_LINEAR_H

#include "convolution/correlation.h"
#include "products/product.h"

/* matmul.c */

/* One product, whose steps are multiples of its elements' size. It takes no memory of its own. */
jf_status device_multiply(device_id device, const product *whole);

jf_status device_matmul(device_id device, const routine_array *arrays, const int64_t *arguments);

/* convolve.c */

/* One of the three dense arrays from the other two. Only the weights may have several slices. */
jf_status device_correlate(device_id device, const correlation *c, const geometry *g, side result,
                           int64_t slices);

/* walk.c */

/* The same for the input or the output, with a thread for each result. Positions may be
 * `wide`. */
jf_status device_walk(device_id device, const correlation *c, const geometry *g, side result,
                      bool wide);

/* Finds `out` and the winners, or with SIDE_INPUTS spreads `out` back to them. */
jf_status device_pool(device_id device, jf_dtype dtype, const pooling *pool, const geometry *g,
                      side result);

#endif
