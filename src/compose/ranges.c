/* Evenly spaced numbers, and grids of coordinates. */
#include <inttypes.h>

#include "api/compose.h"

/* NumPy's formula, in one real dtype, over ends with no axes. */
static jf_var spaced(jf_var start, jf_var stop, int64_t count, bool endpoint, jf_dtype dtype) {
    int64_t intervals = count - endpoint;
    jf_var position = positions_of(&(layout){1, &count, &(int64_t){1}, 0});
    start = jf_astype(start, dtype);
    stop = jf_astype(stop, dtype);
    jf_var step = jf_divide(jf_subtract(stop, start), jf_int(intervals > 0 ? intervals : 1));
    jf_var values = jf_add(jf_multiply(jf_astype(position, dtype), step), start);
    if (!endpoint || count < 2)
        return values;
    return jf_where(jf_equal(position, jf_int(intervals)), stop, values);
}

static jf_var linspace(jf_var start, jf_var stop, int64_t count, bool endpoint, jf_dtype dtype) {
    if (count < 0)
        return REFUSAL(JF_ERROR_VALUE, "linspace: the count, %" PRId64 ", is negative", count);
    CHECK_OR_REFUSE(check_shape("linspace", dtype, 1, &count));
    const jf_var operands[] = {start, stop, jf_real(0)};
    for (int k = 0; k < 2; k++) {
        array_facts end;
        CHECK_OR_REFUSE(facts_of(operands[k], &end));
        if (end.rank)
            return REFUSAL(JF_ERROR_VALUE, "linspace: the ends must be scalars, not %s",
                           describe_facts(&end).text);
    }
    jf_dtype common;
    CHECK_OR_REFUSE(jf_result_type(3, operands, &common));
    jf_dtype working = dtype_widened(dtype_of_parts(common));
    jf_var values = spaced(jf_real_part(start), jf_real_part(stop), count, endpoint, working);
    if (dtype_is_complex(common))
        values = jf_make_complex(
            values, spaced(jf_imag_part(start), jf_imag_part(stop), count, endpoint, working));
    else if (dtype_is_integer(dtype))
        values = jf_floor(values);
    return jf_astype(values, dtype);
}

jf_var jf_linspace(jf_var start, jf_var stop, int64_t count, bool endpoint, jf_dtype dtype) {
    COMPOSE("linspace", linspace(start, stop, count, endpoint, dtype), start, stop);
}

static int grid_axis(int vector, int count, bool cartesian) {
    return cartesian && count > 1 && vector < 2 ? 1 - vector : vector;
}

static jf_status meshgrid(int count, const jf_var *vectors, bool cartesian, jf_var *results) {
    if (count > JF_MAX_DIMS)
        return fail(JF_ERROR_VALUE, "meshgrid: an array has at most %d axes", JF_MAX_DIMS);
    int64_t shape[JF_MAX_DIMS], line[JF_MAX_DIMS];
    for (int k = 0; k < count; k++) {
        TRY(jf_check(vectors[k]));
        shape[grid_axis(k, count, cartesian)] = jf_size(vectors[k]);
        line[k] = 1;
    }
    for (int k = 0; k < count; k++) {
        int axis = grid_axis(k, count, cartesian);
        line[axis] = shape[axis];
        results[k] = jf_copy(jf_broadcast_to(jf_reshape(vectors[k], count, line), count, shape));
        line[axis] = 1;
    }
    return JF_OK;
}

jf_status jf_meshgrid(int count, const jf_var *vectors, bool cartesian, jf_var *results) {
    if (count > 0 && !results)
        return fail(JF_ERROR_VALUE, "meshgrid: the destination is NULL");
    const composition c = compose_begin("meshgrid", count, vectors);
    jf_status status = c.open ? meshgrid(count, vectors, cartesian, results) : JF_OK;
    return compose_end_all(&c, status, count, results);
}
