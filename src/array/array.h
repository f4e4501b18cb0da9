/* The array library: NumPy's functions, built from the graph's few primitives. It checks its
 * arguments and makes nodes, and never computes. var.h has the conventions. */
#ifndef JF_ARRAY_ARRAY_H
#define JF_ARRAY_ARRAY_H

#include "array/var.h"

/* weak.c */

bool weak_fits(const weak_scalar *value, jf_dtype dtype);
double weak_real(const weak_scalar *value);

/* A scalar node. A value that does not fit the dtype is an error. */
node *weak_node(const char *name, const weak_scalar *value, jf_dtype dtype);
node *constant(jf_dtype dtype, double value, int rank, const int64_t *shape);

/* The value of an array or a weak scalar, in a real dtype. */
node *node_as(const char *name, const var *x, jf_dtype dtype);

/* creation.c */

var *array_borrow(device_id device, char *data, jf_dtype dtype, const layout *map);
var *array_constant(double value, jf_dtype dtype, int rank, const int64_t *shape);
var *array_full(const var *value, jf_dtype dtype, int rank, const int64_t *shape);
var *array_arange(const var *start, const var *stop, const var *step, jf_dtype dtype);
var *array_astype(const var *x, jf_dtype dtype);

/* elementwise.c */

var *array_elementwise(op_code op, var *const *operands);
jf_dtype array_common_type(var *const *operands, int count);

var *array_make_complex(var *const *operands);

/* `expression` is written for the operands' common type. */
var *array_user_op(const char *name, node_notes expression, var *const *operands, int count);

/* code.c */

/* Fills `results` with the outputs and then, if the op is bounded, the rows of each. The
 * caller has checked `op`, and frees the results even after a failure. */
jf_status array_code(node_notes key, const jf_code_op *op, var *const *inputs,
                     const weak_scalar *data, var **results);

/* join.c */

var *array_concat(var *const *arrays, int count, int axis);
var *array_roll(const var *x, int count, const int64_t *axes, const int64_t *shifts);

/* A NULL value is 0. */
var *array_pad(const var *x, const int64_t *before, const int64_t *after, jf_pad_mode mode,
               const var *value);

/* routines.c */

typedef struct routine_call {
    const routine *routine;
    int input_count, output_count; /* each below JF_MAX_CODE_ARRAYS */
    const jf_code_output *outputs;
    int argument_count;
    const int64_t *arguments;
} routine_call;

/* The caller frees the results even after a failure. */
jf_status array_routine(const routine_call *call, var *const *inputs, var **results);
jf_status array_write_with(const routine_call *call, var *target, var *const *inputs);

/* reindex.c */

var *array_reindex(const var *x, const jf_index_map *map, var *const *extras,
                   const var *overflow_value);
var *array_reindex_reduce(const var *y, jf_combiner combiner, const jf_index_map *map,
                          var *const *extras);

/* views.c */

var *array_index(const var *x, int count, const jf_subscript *subscripts);
var *array_slice(const var *x, int axis, int64_t start, int64_t stop, int64_t step);
var *array_reshape(const var *x, int rank, const int64_t *shape, bool may_copy);
var *array_part(const var *x, bool imaginary);
var *array_permute_dims(const var *x, int count, const int64_t *axes);
var *array_expand_dims(const var *x, int axis);
var *array_squeeze(const var *x, int count, const int64_t *axes);
var *array_broadcast_to(const var *x, int rank, const int64_t *shape);

/* assign.c */

jf_status check_stretch(const char *name, const var *x, int rank, const int64_t *shape);

/* The value of `x` in `dtype`, stretched to a shape. Leading axes of extent 1 may drop. */
node *node_stretched(const char *name, const var *x, jf_dtype dtype, int rank,
                     const int64_t *shape);

jf_status array_assign(var *target, const var *value);

/* reductions.c */

typedef enum reduction_kind {
    REDUCTION_SUM,
    REDUCTION_PROD,
    REDUCTION_MEAN,
    REDUCTION_ALL,
    REDUCTION_ANY,
    REDUCTION_MIN,
    REDUCTION_MAX,
    REDUCTION_ARGMIN,
    REDUCTION_ARGMAX,
} reduction_kind;

var *array_reduce(reduction_kind kind, const var *x, int count, const int64_t *axes, bool keepdims);

#endif
