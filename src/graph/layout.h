/* Index maps. Every node is taken as dense and row-major, so its elements have flat numbers, and a
 * map from any shape into it is an offset and a stride for each axis, as a view is in NumPy. */
#ifndef JF_GRAPH_LAYOUT_H
#define JF_GRAPH_LAYOUT_H

#include "jitfuse.h"

/* Element (i, j, ...) of `shape` stands for element offset + i * strides[0] + j * strides[1] + ...
 * A layout does not own its arrays. */
typedef struct layout {
    int rank;
    const int64_t *shape;
    int64_t *strides;
    int64_t offset;
} layout;

/* Where to cut an axis in two so that a composition may succeed. `inner` is 0 if nowhere. */
typedef struct axis_split {
    int axis;
    int64_t inner;
} axis_split;

/* Element numbers from `low` to `high`. There are none if `high` is the smaller. */
typedef struct span {
    int64_t low, high;
} span;

int64_t shape_size(int rank, const int64_t *shape);
bool shapes_equal(int rank, const int64_t *shape, int other_rank, const int64_t *other);

/* Fills `strides`. */
layout layout_dense(int rank, const int64_t *shape, int64_t *strides);

/* Whether the layout numbers its elements 0, 1, 2, ... */
bool layout_is_dense(const layout *map);

/* Dense, but for its offset. */
static inline bool layout_is_contiguous(const layout *map) {
    return layout_is_dense(&(layout){map->rank, map->shape, map->strides, 0});
}

/* The least and the greatest number that it gives. It is not empty. */
span span_of(const layout *map);

/* `map` stretched to a shape that its own broadcasts to. Fills `strides`. */
layout layout_broadcast(const layout *map, int rank, const int64_t *shape, int64_t *strides);

/* `outer` leads into the elements of `inner`'s shape, and neither is empty. If one layout does the
 * work of both, fills the strides and offset of `result` with it. Otherwise fills `split`. */
bool layout_compose(const layout *outer, const layout *inner, layout *result, axis_split *split);

/* Copies the elements that `map` picks from `from`, each `item` bytes, to dense memory. */
void layout_gather(const layout *map, int item, const char *from, char *to);

#endif
