/* NumPy's reductions, from the reducers of ops/reductions.ini. */
#include "abi.h"
#include "array/array.h"
#include "array/complex.h"
#include "base/error.h"
#include "base/numbers.h"

enum {
    MANY_WINDOWS = 1 << 12,
    WINDOW_DEPTH = 8, /* of the operand, which is repeated for each element of a window */
};

static const struct {
    const char *name;
    reducer_code reducer;
    int of_nothing; /* the result over an empty axis, or -1 if there is none */
} kinds[] = {
    [REDUCTION_SUM] = {"sum", REDUCER_SUM, 0},
    [REDUCTION_PROD] = {"prod", REDUCER_PROD, 1},
    [REDUCTION_MEAN] = {"mean", REDUCER_SUM, 0},
    [REDUCTION_ALL] = {"all", REDUCER_MIN, 1},
    [REDUCTION_ANY] = {"any", REDUCER_MAX, 0},
    [REDUCTION_MIN] = {"min", REDUCER_MIN, -1},
    [REDUCTION_MAX] = {"max", REDUCER_MAX, -1},
    [REDUCTION_ARGMIN] = {"argmin", REDUCER_ARGMIN, -1},
    [REDUCTION_ARGMAX] = {"argmax", REDUCER_ARGMAX, -1},
};

static jf_dtype accumulator_type(reduction_kind kind, jf_dtype dtype) {
    if (dtype_is_float(dtype))
        return dtype_widened(dtype);
    if (kind == REDUCTION_MEAN)
        return JF_FLOAT64;
    if (kind == REDUCTION_SUM || kind == REDUCTION_PROD)
        return dtypes[dtype].kind == KIND_UNSIGNED ? JF_UINT64 : JF_INT64;
    return dtype == JF_BOOL ? JF_UINT8 : dtype;
}

/* Each element's number among those that reduce to the same result. */
static node *positions_along(const node *values, uint64_t axes) {
    int64_t strides[JF_MAX_DIMS], stride = 1;
    for (int axis = values->rank - 1; axis >= 0; axis--) {
        strides[axis] = has_axis(axes, axis) ? stride : 0;
        stride *= has_axis(axes, axis) ? values->shape[axis] : 1;
    }
    return node_position(JF_INT64, &(layout){values->rank, values->shape, strides, 0});
}

/* A small window, as in pooling, is cheaper as a formula over its elements than as a loop. Each
 * size of window is then a kernel, which is worth it only for many results. */
static bool is_small_window(const node *values, uint64_t axes, int64_t length) {
    int long_axes = 0;
    for (int axis = 0; axis < values->rank; axis++)
        long_axes += has_axis(axes, axis) && values->shape[axis] > 1;
    return long_axes > 1 && length <= REDUCE_CHAINS && values->size >= length * MANY_WINDOWS &&
           values->depth <= WINDOW_DEPTH;
}

/* Each element is a chain of its own, so the usual order is just the fold by halves. */
static node *fold_window(reducer_code reducer, node *values, uint64_t axes, int length) {
    int64_t shape[JF_MAX_DIMS], strides[JF_MAX_DIMS];
    layout map = layout_dense(values->rank, values->shape, strides);
    for (int axis = 0; axis < values->rank; axis++)
        shape[axis] = has_axis(axes, axis) ? 1 : values->shape[axis];
    map.shape = shape;
    node *chains[REDUCE_CHAINS] = {0};
    for (int k = 0; k < length; k++) {
        map.offset = 0;
        for (int64_t axis = values->rank - 1, rest = k; axis >= 0; axis--) {
            int64_t extent = values->shape[axis] / shape[axis];
            map.offset += rest % extent * strides[axis];
            rest /= extent;
        }
        chains[k] = node_view(values, &map);
    }
    for (int half = REDUCE_CHAINS / 2; half; half /= 2)
        for (int k = 0; k < half && k + half < length; k++)
            chains[k] = node_op(reducers[reducer].combine, chains[k], chains[k + half], NULL);
    /* A sum starts at +0, and so is never -0. */
    bool signed_zero = reducer == REDUCER_SUM && dtype_is_float(values->dtype);
    return signed_zero ? node_op(OP_ADD, chains[0], constant(values->dtype, 0, 0, NULL), NULL)
                       : chains[0];
}

static node *reduce_nonempty(reducer_code reducer, node *values, uint64_t axes, int64_t length) {
    if (!values)
        return NULL;
    if (reducers[reducer].paired)
        return node_reduce(reducer, values, positions_along(values, axes), axes);
    return is_small_window(values, axes, length) ? fold_window(reducer, values, axes, (int)length)
                                                 : node_reduce(reducer, values, NULL, axes);
}

/* `shape` is the result's. */
static node *reduce(reduction_kind kind, node *values, uint64_t axes, int64_t length, int rank,
                    const int64_t *shape) {
    if (kind == REDUCTION_ALL || kind == REDUCTION_ANY)
        values = node_cast(values, JF_BOOL);
    if (!values)
        return NULL;
    reducer_code reducer = kinds[kind].reducer;
    bool paired = reducers[reducer].paired;
    jf_dtype dtype = accumulator_type(kind, values->dtype);
    node *result =
        values->size == 0
            ? constant(paired ? JF_INT64 : dtype, kinds[kind].of_nothing > 0, rank, shape)
            : reduce_nonempty(reducer, node_cast(values, dtype), axes, length);

    /* float32 does not hold every count, so the division is in float64, as NumPy's is. */
    if (kind == REDUCTION_MEAN)
        return node_cast(node_op(OP_DIVIDE, node_cast(result, JF_FLOAT64),
                                 constant(JF_FLOAT64, (double)length, 0, NULL), NULL),
                         dtype_is_half(values->dtype) ? values->dtype : dtype);
    return (dtype == JF_UINT8 || dtype_is_half(values->dtype)) && !paired
               ? node_cast(result, values->dtype)
               : result;
}

/* A complex product never comes here: jf_prod makes it from a scan. */
static var *reduce_complex(reduction_kind kind, const var *x, uint64_t axes, int64_t length,
                           int rank, const int64_t *shape) {
    const char *name = kinds[kind].name;
    if (kind == REDUCTION_ALL || kind == REDUCTION_ANY)
        return var_shaped(reduce(kind, node_as(name, x, JF_BOOL), axes, length, rank, shape), rank,
                          shape);
    if (kinds[kind].of_nothing < 0)
        return REFUSE(JF_ERROR_TYPE, "%s: is not defined for %s", name, describe(x).text);
    parts value = parts_as(name, x, x->dtype);
    value = (parts){reduce(kind, value.re, axes, length, rank, shape),
                    reduce(kind, value.im, axes, length, rank, shape)};
    return var_typed(node_pair(value.re, value.im), x->dtype, rank, shape);
}

var *array_reduce(reduction_kind kind, const var *x, int count, const int64_t *axes,
                  bool keepdims) {
    uint64_t reduced;
    if (check_axes(kinds[kind].name, x, count, axes, &reduced) != JF_OK)
        return NULL;
    int64_t shape[JF_MAX_DIMS], length = 1;
    int rank = 0;
    for (int axis = 0; axis < x->map.rank; axis++) {
        if (has_axis(reduced, axis))
            length *= x->map.shape[axis];
        if (!has_axis(reduced, axis) || keepdims)
            shape[rank++] = has_axis(reduced, axis) ? 1 : x->map.shape[axis];
    }
    if (length == 0 && kinds[kind].of_nothing < 0)
        return REFUSE(JF_ERROR_VALUE, "%s: there is no result over an empty axis of %s",
                      kinds[kind].name, describe(x).text);
    if (dtype_is_complex(x->dtype))
        return reduce_complex(kind, x, reduced, length, rank, shape);
    return var_shaped(reduce(kind, var_node(x), reduced, length, rank, shape), rank, shape);
}
