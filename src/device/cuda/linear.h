/* Products by cuBLAS, and convolutions by cuDNN. Each function queues the work and sets `*taken`,
 * or declines it and leaves the result to a generated kernel. Both decline on a device that is not
 * CUDA's, under JITFUSE_MATMUL=tiled, and, with one warning, if the library is missing. No extent
 * may be 0. Call them without the device's lock. */
#ifndef JF_DEVICE_CUDA_LINEAR_H
#define JF_DEVICE_CUDA_LINEAR_H

#include "base/device_id.h"
#include "convolution/window.h"

/* Steps are in bytes. A batch step of 0 repeats one matrix. */
typedef struct cuda_matrices {
    char *data;
    int64_t batch_step, row_step, column_step;
} cuda_matrices;

/* c = a b for each batch, or c += a b. Halves are summed in float32. */
typedef struct cuda_product {
    jf_dtype dtype;  /* of a and b */
    jf_dtype result; /* of c: the same, or float32 for halves */
    int64_t batches, rows, columns, depth;
    cuda_matrices a, b, c;
    bool adds;
} cuda_product;

/* It takes floats and complex numbers, if c has dense rows, a and b each have dense rows or dense
 * columns that do not overlap, no step is negative, and the extents fit 31 bits. */
jf_status cuda_multiply(device_id device, const cuda_product *wanted, bool *taken);

/* One of three dense arrays from the other two: the convolution if `result` is SIDE_OUTPUTS, and
 * otherwise a gradient, in one slice. There is no bias, and no zero absorbs. */
typedef struct cuda_convolution {
    jf_dtype dtype;
    const geometry *shape;
    int64_t channels, filters; /* over all groups */
    char *arrays[SIDE_COUNT];
    side result;
} cuda_convolution;

/* It takes real floats, if padding both ends alike gives the outputs, and each array has fewer than
 * 2^31 elements and starts at a multiple of 16 bytes. */
jf_status cuda_convolve(device_id device, const cuda_convolution *wanted, bool *taken);

#endif
