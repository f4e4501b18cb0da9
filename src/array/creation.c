/* Arrays that come from memory, from a formula, or from another dtype. */
#include <math.h>

#include "array/array.h"
#include "array/complex.h"
#include "base/error.h"
#include "base/numbers.h"

/* The cell is the flat run of memory that the strides reach. */
var *array_borrow(device_id device, char *data, jf_dtype dtype, const layout *map) {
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
    buffer run = {.data = data, .borrowed = true, .device = device};
    if (before)
        run.data -= before * dtypes[dtype].size;
    int64_t size = before + after + 1;
    storage form = storage_for(dtype, 1, &size);
    var *whole = var_typed(node_data(form.dtype, 1, form.shape, &run), dtype, 1, &size);
    var *x = whole ? var_view(whole, &(layout){map->rank, map->shape, map->strides, before}) : NULL;
    var_free(whole);
    if (x)
        x->read_only = true;
    return x;
}

var *array_constant(double value, jf_dtype dtype, int rank, const int64_t *shape) {
    node *real = constant(dtype_of_parts(dtype), value, rank, shape);
    if (!dtype_is_complex(dtype))
        return var_from(real);
    return var_from_parts((parts){real, constant(dtype_of_parts(dtype), 0, 0, NULL)}, rank, shape);
}

var *array_full(const var *value, jf_dtype dtype, int rank, const int64_t *shape) {
    if (check_shape("full", dtype, rank, shape) != JF_OK)
        return NULL;
    if (dtype_is_complex(dtype))
        return var_from_parts(parts_stretched("full", value, dtype, rank, shape), rank, shape);
    return var_from(node_own(node_stretched("full", value, dtype, rank, shape)));
}

var *array_astype(const var *x, jf_dtype dtype) {
    if (check_shape("astype", dtype, 0, NULL) != JF_OK)
        return NULL;
    if (dtype == x->dtype)
        return var_copy(x, x->map.rank, x->map.shape);
    if (dtype_is_complex(dtype))
        return var_from_parts(parts_as("astype", x, dtype), x->map.rank, x->map.shape);
    if (dtype_is_complex(x->dtype))
        return var_from(node_as("astype", x, dtype));
    return var_from(node_cast(var_node(x), dtype));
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

static bool is_real_scalar(const var *x) {
    return !x->cell && !dtype_is_complex(x->dtype);
}

var *array_arange(const var *start, const var *stop, const var *step, jf_dtype dtype) {
    if (check_shape("arange", dtype, 0, NULL) != JF_OK)
        return NULL;
    if (!is_real_scalar(start) || !is_real_scalar(stop) || !is_real_scalar(step) ||
        dtype == JF_BOOL)
        return REFUSE(JF_ERROR_TYPE,
                      "arange: takes three real weak scalars, and a dtype other than bool");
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
        return array_constant(0, dtype, 1, &count);

    /* As in NumPy, the step is the distance between the first two elements, once they are cast. */
    jf_dtype real = dtype_of_parts(dtype), wide = dtype_widened(real);
    node *from = node_cast(weak_node("arange", a, real), wide);
    node *next = from && count > 1 ? node_cast(weak_node("arange", &second, real), wide) : from;
    node *by = count > 1 ? node_op(OP_SUBTRACT, next, from, NULL) : constant(wide, 0, 0, NULL);
    node *range = node_cast(progression(count, from, by), real);
    return dtype == real ? var_from(range)
                         : var_from_parts((parts){range, constant(real, 0, 0, NULL)}, 1, &count);
}
