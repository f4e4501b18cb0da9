/* The public functions that describe an array without evaluating it. */
#include "api/boundary.h"
#include "base/error.h"

int jf_ndim(jf_var x) {
    enter();
    const var *v = resolve(x);
    int rank = v ? v->map.rank : -1;
    leave(JF_OK);
    return rank;
}

int64_t jf_size(jf_var x) {
    enter();
    const var *v = resolve(x);
    int64_t size = v ? shape_size(v->map.rank, v->map.shape) : -1;
    leave(JF_OK);
    return size;
}

int64_t jf_extent(jf_var x, int axis) {
    enter();
    const var *v = resolve(x);
    bool valid = v && check_axis("extent", v, v->map.rank, axis, &axis) == JF_OK;
    int64_t extent = valid ? v->map.shape[axis] : -1;
    leave(JF_OK);
    return extent;
}

jf_status jf_shape(jf_var x, int64_t *shape) {
    enter();
    const var *v = resolve(x);
    if (!v)
        return leave(error_status());
    if (v->map.rank && !shape)
        return leave(fail(JF_ERROR_VALUE, "shape: the destination is NULL"));
    for (int axis = 0; axis < v->map.rank; axis++)
        shape[axis] = v->map.shape[axis];
    return leave(JF_OK);
}

jf_status jf_dtype_of(jf_var x, jf_dtype *dtype) {
    if (!dtype)
        return fail(JF_ERROR_VALUE, "dtype_of: the destination is NULL");
    enter();
    const var *v = resolve(x);
    if (v)
        *dtype = v->dtype;
    return leave(v ? JF_OK : error_status());
}

const char *jf_dtype_name(jf_dtype dtype) {
    return dtype_is_valid(dtype) ? dtypes[dtype].name : NULL;
}

size_t jf_dtype_size(jf_dtype dtype) {
    return dtype_is_valid(dtype) ? dtypes[dtype].size : 0;
}
