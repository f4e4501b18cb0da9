#include "graph/layout.h"

#include <string.h>

#include "base/copy.h"
#include "base/numbers.h"

int64_t shape_size(int rank, const int64_t *shape) {
    int64_t size = 1;
    for (int axis = 0; axis < rank; axis++)
        size *= shape[axis];
    return size;
}

bool shapes_equal(int rank, const int64_t *shape, int other_rank, const int64_t *other) {
    if (rank != other_rank)
        return false;
    for (int axis = 0; axis < rank; axis++)
        if (shape[axis] != other[axis])
            return false;
    return true;
}

layout layout_dense(int rank, const int64_t *shape, int64_t *strides) {
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= shape[axis];
    }
    return (layout){rank, shape, strides, 0};
}

bool layout_is_dense(const layout *map) {
    int64_t stride = 1;
    for (int axis = map->rank - 1; axis >= 0; axis--) {
        if (map->shape[axis] != 1 && map->strides[axis] != stride)
            return false;
        stride *= map->shape[axis];
    }
    return map->offset == 0;
}

layout layout_broadcast(const layout *map, int rank, const int64_t *shape, int64_t *strides) {
    for (int axis = 0; axis < rank; axis++) {
        int own = axis - (rank - map->rank);
        strides[axis] = own >= 0 && map->shape[own] != 1 ? map->strides[own] : 0;
    }
    return (layout){rank, shape, strides, map->offset};
}

/* The same map with as few axes as it can have, the fastest first. */
typedef struct merged_axes {
    int count;
    int64_t extents[JF_MAX_DIMS], strides[JF_MAX_DIMS];
} merged_axes;

static void merge_axes(const layout *map, merged_axes *merged) {
    int count = 0;
    for (int axis = map->rank - 1; axis >= 0; axis--) {
        if (map->shape[axis] == 1)
            continue;
        if (count &&
            map->strides[axis] == merged->strides[count - 1] * merged->extents[count - 1]) {
            merged->extents[count - 1] *= map->shape[axis];
        } else {
            merged->extents[count] = map->shape[axis];
            merged->strides[count++] = map->strides[axis];
        }
    }
    merged->count = count;
}

static void find_digits(const merged_axes *axes, int64_t number, int64_t *digits) {
    for (int k = 0; k < axes->count; k++) {
        digits[k] = number % axes->extents[k];
        number /= axes->extents[k];
    }
}

/* Looks for an axis of `outer` that runs through whole rows of `inner`, as a flattening does. */
static axis_split find_split(const layout *outer, const merged_axes *inner) {
    int64_t row = 1;
    for (int k = 0; k + 1 < inner->count; k++) {
        row *= inner->extents[k];
        for (int axis = 0; axis < outer->rank; axis++) {
            int64_t stride = magnitude(outer->strides[axis]);
            if (stride && stride < row && row % stride == 0 && outer->shape[axis] > row / stride &&
                outer->shape[axis] % (row / stride) == 0)
                return (axis_split){axis, row / stride};
        }
    }
    return (axis_split){0, 0};
}

/* A flat number is a numeral whose digits are coordinates in `inner`. One step along each axis of
 * `outer` shows how the digits move. If no digit then leaves its range anywhere in `outer`, there
 * is never a carry, and the coordinates are affine. */
bool layout_compose(const layout *outer, const layout *inner, layout *result, axis_split *split) {
    merged_axes axes;
    int64_t first[JF_MAX_DIMS], next[JF_MAX_DIMS], low[JF_MAX_DIMS], high[JF_MAX_DIMS];
    merge_axes(inner, &axes);
    find_digits(&axes, outer->offset, first);
    result->offset = inner->offset;
    for (int k = 0; k < axes.count; k++) {
        low[k] = high[k] = first[k];
        result->offset += first[k] * axes.strides[k];
    }
    for (int axis = 0; axis < outer->rank; axis++) {
        result->strides[axis] = 0;
        if (outer->shape[axis] == 1)
            continue;
        find_digits(&axes, outer->offset + outer->strides[axis], next);
        for (int k = 0; k < axes.count; k++) {
            int64_t step = next[k] - first[k];
            int64_t room = step < 0 ? low[k] : axes.extents[k] - 1 - high[k];
            if (step && outer->shape[axis] - 1 > room / magnitude(step)) {
                *split = find_split(outer, &axes);
                return false;
            }
            *(step < 0 ? &low[k] : &high[k]) += step * (outer->shape[axis] - 1);
            result->strides[axis] += step * axes.strides[k];
        }
    }
    return true;
}

void layout_gather(const layout *map, int item, const char *from, char *to) {
    merged_axes axes;
    int64_t digits[JF_MAX_DIMS], size = shape_size(map->rank, map->shape);
    merge_axes(map, &axes);
    int64_t length = axes.count ? axes.extents[0] : 1;
    int64_t step = axes.count ? axes.strides[0] * item : item;
    for (int64_t done = 0; done < size; done += length, to += length * item) {
        const char *row = from + map->offset * item;
        find_digits(&axes, done, digits);
        for (int k = 1; k < axes.count; k++)
            row += digits[k] * axes.strides[k] * item;
        copy_strided(to, item, row, step, length, item);
    }
}

span span_of(const layout *map) {
    span reach = {map->offset, map->offset};
    for (int axis = 0; axis < map->rank; axis++)
        *(map->strides[axis] < 0 ? &reach.low : &reach.high) +=
            map->strides[axis] * (map->shape[axis] - 1);
    return reach;
}
