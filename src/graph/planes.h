/* Arrays that are made and read a plane at a time: f[i] for each of a few i, or f[:, :, i], or the
 * two parts of a complex array.
 *
 * A stack is such an array, with a node for each plane, and one kernel computes them all. Writes
 * that cover every plane become a stack, and so need nothing of the old value. A read within one
 * plane goes straight to what was written there, and so fuses with it. The planes are few, so where
 * that keeps an update from running in place, the copy is at most a few times the write. */
#ifndef JF_GRAPH_PLANES_H
#define JF_GRAPH_PLANES_H

#include "graph/node.h"

enum {
    MAX_PLANES = 16,

    /* Each pattern of planes is a kernel, which smaller ones would not pay for. */
    SMALLEST_WRITTEN_PLANE = 1024,
};

/* A vector that takes `run` elements from each plane in turn. The planes have one dtype and size,
 * and in the shape of each, the last few axes hold `run` elements. */
node *node_stack(node *const *planes, int count, int64_t run);

/* Where plane `index` of `count` lies in a stack, which may have been evaluated. `room` holds the
 * layout's arrays. */
layout plane_layout(node *stack, int count, int index, int64_t room[4]);

/* Follows a read of `n` through `map` to a node beneath, if it lies within planes, and changes
 * `map` to match. `strides` is room for that. */
node *planes_forward(node *n, layout *map, int64_t *strides);

/* As node_update, for a write that a user made. */
node *planes_write(node *base, const layout *region, node *value);

#endif
