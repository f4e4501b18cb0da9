/* Steps through the elements of a shape in row-major order, in two arrays at once. */
#ifndef JF_INDEXING_WALK_H
#define JF_INDEXING_WALK_H

#include "graph/dtype.h"
#include "graph/routine.h"

/* Axes are merged where both arrays allow it, and the innermost comes first. */
typedef struct walk {
    int rank;
    int64_t size;
    struct {
        int64_t extent;
        int64_t steps[2]; /* in bytes */
    } axes[JF_MAX_DIMS];
} walk;

/* The shape is not empty, and the strides count elements of `item` bytes. */
static inline void walk_start(walk *w, int rank, const int64_t *shape, const int64_t *strides,
                              const int64_t *other_strides, int item) {
    int last = 0;
    w->size = w->axes[0].extent = 1;
    w->axes[0].steps[0] = w->axes[0].steps[1] = 0;
    for (int axis = rank; axis-- > 0;) {
        if (shape[axis] == 1)
            continue;
        int64_t step = strides[axis] * item, other = other_strides[axis] * item;
        int64_t inner = w->axes[last].extent;
        if (step == inner * w->axes[last].steps[0] && other == inner * w->axes[last].steps[1]) {
            w->axes[last].extent *= shape[axis];
        } else {
            last += w->size > 1;
            w->axes[last].extent = shape[axis];
            w->axes[last].steps[0] = step;
            w->axes[last].steps[1] = other;
        }
        w->size *= shape[axis];
    }
    w->rank = last + 1;
}

/* `count` axes of one array, from `first` on. */
static inline void walk_axes(walk *w, const routine_array *array, int first, int count) {
    walk_start(w, count, array->shape + first, array->strides + first, array->strides + first,
               dtypes[array->dtype].size);
}

/* Elements that are evenly spaced in both arrays. */
typedef struct run {
    int64_t count;
    int64_t offsets[2], steps[2]; /* in bytes */
} run;

/* The longest run that starts at element `first` and stops at or before element `end`. */
static inline run walk_run(const walk *w, int64_t first, int64_t end) {
    run found = {end - first, {0, 0}, {w->axes[0].steps[0], w->axes[0].steps[1]}};
    for (int axis = 0; axis < w->rank; axis++) {
        int64_t extent = w->axes[axis].extent, at = first;
        if (axis + 1 < w->rank) {
            at = first % extent;
            first /= extent;
        }
        if (axis == 0 && extent - at < found.count)
            found.count = extent - at;
        found.offsets[0] += at * w->axes[axis].steps[0];
        found.offsets[1] += at * w->axes[axis].steps[1];
    }
    return found;
}

#endif
