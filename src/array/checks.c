/* Checks on shapes and axes, and the words that messages use for arrays. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "array/var.h"
#include "base/error.h"
#include "base/numbers.h"

description describe_shape(int rank, const int64_t *shape) {
    description said = {"("};
    const size_t room = sizeof said.text - 48; /* for one more extent, the end and a dtype */
    size_t length = 1;
    int axis = 0;
    for (; axis < rank && length < room; axis++)
        length += sprintf(said.text + length, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    stpcpy(said.text + length, axis < rank ? ", ...)" : rank == 1 ? ",)" : ")");
    return said;
}

description describe(const var *x) {
    description said;
    if (x->cell)
        snprintf(said.text, sizeof said.text, "%.10s %.188s", dtypes[x->dtype].name,
                 describe_shape(x->map.rank, x->map.shape).text);
    else
        stpcpy(said.text, x->dtype == JF_BOOL         ? "a bool scalar"
                          : x->dtype == JF_COMPLEX128 ? "a complex scalar"
                          : x->dtype == JF_FLOAT64    ? "a float scalar"
                                                      : "an integer scalar");
    return said;
}

jf_status check_shape(const char *name, jf_dtype dtype, int rank, const int64_t *shape) {
    if (!dtype_is_valid(dtype))
        return fail(JF_ERROR_TYPE, "%s: %d is not a dtype", name, (int)dtype);
    if (rank < 0 || rank > JF_MAX_DIMS)
        return fail(JF_ERROR_VALUE, "%s: an array has 0 to %d axes, not %d", name, JF_MAX_DIMS,
                    rank);
    if (rank && !shape)
        return fail(JF_ERROR_VALUE, "%s: the shape is NULL", name);

    /* The limit leaves room for any dtype, and for a stride times an extent. */
    const int64_t limit = (int64_t)1 << 58;
    int64_t size = 1;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            return fail(JF_ERROR_VALUE, "%s: the shape %s has a negative extent", name,
                        describe_shape(rank, shape).text);
        if (__builtin_mul_overflow(size, greater(shape[axis], 1), &size) || size > limit)
            return fail(JF_ERROR_VALUE, "%s: the shape %s is too large for an array", name,
                        describe_shape(rank, shape).text);
    }
    return JF_OK;
}

jf_status check_writable(const var *target) {
    if (target->read_only)
        return fail(JF_ERROR_VALUE, "assign: the target, %s, is read-only", describe(target).text);
    return JF_OK;
}

jf_status check_axis(const char *name, const var *x, int rank, int64_t given, int *axis) {
    if (given < -rank || given >= rank)
        return fail(JF_ERROR_AXIS, "%s: axis %" PRId64 " is out of range for %s", name, given,
                    describe(x).text);
    *axis = (int)(given < 0 ? given + rank : given);
    return JF_OK;
}

jf_status check_axes(const char *name, const var *x, int count, const int64_t *given,
                     uint64_t *axes) {
    int rank = x->map.rank;
    *axes = count == -1 && rank ? UINT64_MAX >> (64 - rank) : 0;
    if (count < -1 || (count > 0 && !given))
        return fail(JF_ERROR_VALUE, "%s: the axes are neither a list nor JF_ALL_AXES", name);
    for (int k = 0; k < count; k++) {
        int axis = 0;
        TRY(check_axis(name, x, rank, given[k], &axis));
        if (has_axis(*axes, axis))
            return fail(JF_ERROR_VALUE, "%s: axis %d of %s is given twice", name, axis,
                        describe(x).text);
        *axes |= 1ULL << axis;
    }
    return JF_OK;
}
