/* Sums of products: the one form that matmul, convolution and their gradients take on a device.
 *
 *     c[batch, row, column] = the sum over terms of a[batch, row, term] * b[batch, term, column]
 *
 * Each of the four indexes is a number in a mixed radix, and each of its digits moves through the
 * arrays by steps of its own. The first digits of a column and of a term may also move along b's
 * spatial axes, outside which b is zero. So a matrix of patches is read without being written. */
#ifndef JF_DEVICE_LINEAR_SUMS_H
#define JF_DEVICE_LINEAR_SUMS_H

#include "device/linear/launch.h"

enum {
    SPATIAL_AXES = 3
};

/* Steps are in elements. Those that lead only to padding may have wrapped. */
typedef struct digit {
    int64_t extent, a, b, c;
    int64_t reach; /* along its spatial axis */
} digit;

/* No extent is 0. Digits and spatial axes come innermost first. */
typedef struct sums {
    jf_dtype dtype;
    const char *a, *b;
    char *c;          /* later columns lie at higher addresses */
    const char *bias; /* for each row of each batch, or NULL; only with spatial axes */
    bool adds;        /* to what c holds; only without them */
    int absorbing;    /* bit 0 for a, and bit 1 for b */

    int stack, spatial;
    digit rows, batches[JF_MAX_DIMS], columns[1 + SPATIAL_AXES], terms[1 + SPATIAL_AXES];
    int64_t b_origin, starts[SPATIAL_AXES], limits[SPATIAL_AXES];
    bool a_along_depth, b_along_depth; /* neighbours in memory are terms, not rows or columns */

    /* 0 if the depth must stay whole. Otherwise c is so many dense arrays, whose sum counts. */
    int64_t slices;

    int64_t span; /* no array has elements further apart, and no padded axis is longer */
} sums;

typedef struct block_shape {
    int rows, columns, own_rows, own_columns; /* of a block, and of a thread */
    double cost;                              /* of a multiply-add */
} block_shape;

enum {
    BLOCK_SHAPES = 6
};

extern const block_shape block_shapes[BLOCK_SHAPES];

bool block_shape_suits(const block_shape *shape, jf_dtype dtype);

/* It decides the order of each sum, so nothing that varies between runs has a say in it. */
typedef struct sums_plan {
    const block_shape *tile; /* NULL for teams */
    int team_bits;
    bool team_is_adjacent;
    int64_t parts; /* of the depth; a multiple of the slices */
    bool wide;
} sums_plan;

/* Takes memory if there are more parts than slices. */
jf_status launch_sums(device_id device, const sums *work, const sums_plan *plan);

jf_status compute_sums(device_id device, const sums *work);

/* For results that a library has put in the first slice: zeroes the rest, and lets zeros absorb. */
jf_status finish_sums(device_id device, const sums *work);

#endif
