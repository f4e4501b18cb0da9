/* Products, convolution and pooling of arrays in a device's memory. These only queue the work. */
#ifndef JF_DEVICE_LINEAR_LINEAR_H
#define JF_DEVICE_LINEAR_LINEAR_H

#include "products/product.h"

/* matmul.c */

/* One product, whose steps are multiples of its elements' size. It takes no memory of its own. */
jf_status device_multiply(device_id device, const product *whole);

jf_status device_matmul(device_id device, const routine_array *arrays, const int64_t *arguments);

#endif
