/* Arrays as users see them. A cell points at a node, and a var is a layout over a cell. A write
 * points the cell at a new node: every var of the cell sees it, and pending readers do not.
 *
 * Everything in array/ needs the graph's lock. A function that gives a var gives a new one, or
 * records an error and gives NULL. `name` is the caller's, for messages. */
#ifndef JF_ARRAY_VAR_H
#define JF_ARRAY_VAR_H

#include "graph/make.h"

typedef struct cell {
    node *node;
    int64_t references;
    uint64_t version;
    node *watched;      /* its first value, if jf_watch made it and the watch lasts */
    uint32_t recording; /* the one during which it was made, or 0 */
    uint64_t last_call; /* jf_call's mark */
} cell;

/* The serial number of the plan that this thread is recording, or 0. */
extern _Thread_local uint32_t cell_recording;

/* A number with a kind but no size of its own. */
typedef struct weak_scalar {
    jf_dtype dtype; /* bool, int64, uint64 (only above INT64_MAX), float64 or complex128 */
    union {
        int64_t integer;
        uint64_t natural;
        double real;
    };
    double imag;
} weak_scalar;

typedef struct var {
    cell *cell; /* NULL for a weak scalar */
    weak_scalar weak;
    jf_dtype dtype;
    bool read_only;
    bool promotes_weakly; /* it has a cell, but stands for a plan's weak float */
    layout map;

    /* Its elements alone, if they were evaluated without the rest of the cell, and when. */
    node *part;
    uint64_t part_version;

    int64_t storage[]; /* of `map` */
} var;

var *var_weak(weak_scalar value);

/* Such a var is on no device. */
static inline bool var_is_weak(const var *x) {
    return !x->cell || x->promotes_weakly;
}

/* A new array with the elements of `n`, in any shape of the same size. */
var *var_shaped(node *n, int rank, const int64_t *shape);
var *var_from(node *n);

/* What a node looks like that holds an array's elements. complex.h says why they can differ. */
typedef struct storage {
    jf_dtype dtype;
    int rank;
    int64_t shape[JF_MAX_DIMS];
} storage;

storage storage_for(jf_dtype dtype, int rank, const int64_t *shape);

/* As var_shaped, over a node that holds elements of `dtype`. */
var *var_typed(node *n, jf_dtype dtype, int rank, const int64_t *shape);

/* Another var with the same elements. */
var *var_alias(const var *x);

static inline int64_t var_bytes(const var *x) {
    return shape_size(x->map.rank, x->map.shape) * dtypes[x->dtype].size;
}

/* `map` leads into the cell, as x->map does. */
var *var_view(const var *x, const layout *map);

void var_free(var *x);

/* Its present value. A complex var has no such node, and is refused. */
node *var_node(const var *x);

/* A node that holds its present elements in order, whatever its dtype. */
node *var_elements(const var *x);

/* A new array with its present elements, in any shape of the same size. */
var *var_copy(const var *x, int rank, const int64_t *shape);

/* The value of `n`, with no tie to other memory once it is evaluated. A cell points at such a node,
 * unless its memory is borrowed. */
node *node_own(node *n);

/* The node whose evaluation puts the var's elements in memory, and in `*map` where they then lie.
 * `strides` is room for that map. */
node *var_target(var *x, layout *map, int64_t *strides);

void cell_repoint(cell *c, node *n);
void cell_unwatch(cell *c);

/* Fails unless an array can have this dtype and shape. */
jf_status check_shape(const char *name, jf_dtype dtype, int rank, const int64_t *shape);

jf_status check_writable(const var *target);

/* Counts a negative axis from the end. Fails unless it is then below `rank`. */
jf_status check_axis(const char *name, const var *x, int rank, int64_t given, int *axis);

/* A list of distinct axes, or JF_ALL_AXES, as a set. */
jf_status check_axes(const char *name, const var *x, int count, const int64_t *given,
                     uint64_t *axes);

typedef struct description {
    char text[200];
} description;

/* "(3, 4)" and "float32 (3, 4)". */
description describe_shape(int rank, const int64_t *shape);
description describe(const var *x);

/* Records an error and gives NULL. */
#define REFUSE(...) (fail(__VA_ARGS__), NULL)

#endif
