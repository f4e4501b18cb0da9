/* What convolution and pooling share: windows that slide over an array. */
#ifndef JF_CONVOLUTION_WINDOW_H
#define JF_CONVOLUTION_WINDOW_H

#include "api/compose.h"
#include "convolution/kernels.h"

/* It is also the arguments of every routine here. The spatial axes that an array lacks come first,
 * with one element each. A stride or a dilation that has no effect is 1. */
typedef struct geometry {
    int64_t rank, groups;
    int64_t absorbing; /* a bit for each side that is a cotangent */
    window_axis axes[WINDOW_AXES];
} geometry;

enum {
    GEOMETRY_WORDS = sizeof(geometry) / sizeof(int64_t)
};

geometry geometry_from(const int64_t *arguments);

/* Checks a window of `shape` against `x`. With `tiles`, the stride is by default the window's. */
jf_status geometry_for(const char *name, const array_facts *x, int count, const int64_t *shape,
                       const jf_window *window, bool tiles, geometry *made);

/* Also the three arrays of a convolution: its input, its weights and its result. */
typedef enum side {
    SIDE_INPUTS,
    SIDE_TAPS,
    SIDE_OUTPUTS,
    SIDE_COUNT,
} side;

static inline int64_t extent_on(const window_axis *axis, side which) {
    return which == SIDE_INPUTS ? axis->inputs : which == SIDE_TAPS ? axis->taps : axis->outputs;
}

/* Fills in g->rank extents: the two given, and one for each spatial axis. */
void geometry_shape(const geometry *g, side which, int64_t first, int64_t second, int64_t *shape);

jf_status check_real_float(const char *name, jf_dtype dtype);

/* Calls a routine that has one output, in the dtype of its first input. */
jf_var call_windowed(const routine *called, const geometry *g, int count, const jf_var *inputs,
                     int rank, const int64_t *shape);

static inline int64_t common_divisor(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* convolve.c */

/* Of arrays that fit `g`, are not empty, and are all float32 or all float64. */
jf_var correlate(const geometry *g, jf_var x, jf_var weights, jf_var bias);

#endif
