/* Arrays that come from memory, from a formula, or from another dtype. */
#include <math.h>

#include "array/array.h"
#include "base/error.h"
#include "base/numbers.h"

/* The cell is the flat run of memory that the strides reach. */
var *array_borrow(char *data, jf_dtype dtype, const layout *map) {
    const int64_t limit = (int64_t)1 << 58;
    int64_t before = 0, after = 0;
    bool empty = shape_size(map->rank, map->shape) == 0;
    for (int axis = 0; axis < map->rank; axis++) {
        int64_t stride = map->strides[axis], steps = empty ? 0 : map->shape[axis] - 1;
        if (stride < -limit || stride > limit ||
            (steps && magnitude(stride) > (limit - before - after) / steps))
            return REFUSE(JF_ERROR_VALUE, "borrow: the strides %s are too large",
                          describe_shape(map->rank, map->strides).text);
        *(stride < 0 ? &before : &after) += magnitude(stride) * steps;
    }
    buffer run = {.data = data, .borrowed = true};
    if (before)
        run.data -= before * dtypes[dtype].size;
    int64_t size = before + after + 1;
    var *whole = var_from(node_data(dtype, 1, &size, &run));
    var *x = whole ? var_view(whole, &(layout){map->rank, map->shape, map->strides, before}) : NULL;
    var_free(whole);
    if (x)
        x->read_only = true;
    return x;
}

var *array_full(const var *value, jf_dtype dtype, int rank, const int64_t *shape) {
    if (check_shape("full", dtype, rank, shape) != JF_OK)
        return NULL;
    return var_from(node_own(node_stretched("full", value, dtype, rank, shape)));
}

var *array_astype(const var *x, jf_dtype dtype) {
    if (check_shape("astype", dtype, 0, NULL) != JF_OK)
        return NULL;
    return var_from(node_own(node_cast(var_node(x), dtype)));
}

/* start + i * step, in the dtype of `start` and `step`. */
static node *progression(int64_t count, node *start, node *step) {
    if (!start)
        return NULL;
    node *index =
        node_cast(node_position(JF_INT64, &(layout){1, &count, &(int64_t){1}, 0}), start->dtype);
    return node_op(OP_ADD, start, node_op(OP_MULTIPLY, index, step, NULL), NULL);
}

static __int128 whole_number(const weak_scalar *value) {
    return value->dtype == JF_UINT64 ? (__int128)value->natural : value->integer;
}

/* Each of these gives a range's length, or INT64_MAX if that is too little, and its second element.
 * The length is -1 if there is no such range. */

static int64_t measure_whole_range(__int128 start, __int128 stop, __int128 step,
                                   weak_scalar *second) {
    if (step == 0)
        return -1;
    __int128 count = (stop - start + step - (step > 0 ? 1 : -1)) / step;
    *second = (weak_scalar){start + step > INT64_MAX ? JF_UINT64 : JF_INT64,
                            .natural = (uint64_t)(start + step)};
    return count < 0 ? 0 : count > INT64_MAX ? INT64_MAX : (int64_t)count;
}

static int64_t measure_real_range(double start, double stop, double step, weak_scalar *second) {
    double count = (stop - start) / step;
    if (step == 0 || isnan(count))
        return -1;
    *second = (weak_scalar){JF_FLOAT64, .real = start + step};
    bool underflows = count == 0 && stop != start && !signbit(count);
    return count <= 0 ? underflows : count >= 0x1p63 ? INT64_MAX : (int64_t)ceil(count);
}

var *array_arange(const var *start, const var *stop, const var *step, jf_dtype dtype) {
    if (check_shape("arange", dtype, 0, NULL) != JF_OK)
        return NULL;
    if (start->cell || stop->cell || step->cell || dtype == JF_BOOL)
        return REFUSE(JF_ERROR_TYPE,
                      "arange: takes three weak scalars, and a dtype other than bool");
    const weak_scalar *a = &start->weak, *b = &stop->weak, *c = &step->weak;
    weak_scalar second;
    int64_t count =
        a->dtype == JF_FLOAT64 || b->dtype == JF_FLOAT64 || c->dtype == JF_FLOAT64
            ? measure_real_range(weak_real(a), weak_real(b), weak_real(c), &second)
            : measure_whole_range(whole_number(a), whole_number(b), whole_number(c), &second);
    if (count < 0)
        return REFUSE(JF_ERROR_VALUE, "arange: cannot count from %g to %g with a step of %g",
                      weak_real(a), weak_real(b), weak_real(c));
    if (check_shape("arange", dtype, 1, &count) != JF_OK)
        return NULL;
    if (count == 0)
        return var_from(node_empty(dtype, 1, &count));

    /* As in NumPy, the step is the distance between the first two elements, once they are cast. */
    node *from = weak_node("arange", a, dtype);
    node *next = from && count > 1 ? weak_node("arange", &second, dtype) : from;
    node *by = count > 1 ? node_op(OP_SUBTRACT, next, from, NULL) : constant(dtype, 0, 0, NULL);
    return var_from(progression(count, from, by));
}
