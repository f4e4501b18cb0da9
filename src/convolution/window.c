#include "convolution/window.h"

#include <inttypes.h>
#include <string.h>

/* Sums of a few coordinates then fit an int64. */
static const int64_t LONGEST_AXIS = (int64_t)1 << 56;

geometry geometry_from(const int64_t *arguments) {
    geometry g;
    memcpy(&g, arguments, sizeof g);
    return g;
}

static jf_status fit_axis(const char *name, const array_facts *x, int number, window_axis *axis) {
    int64_t padding = axis->start, reach;
    if (axis->taps < 1)
        return fail(JF_ERROR_VALUE, "%s: a window cannot have an extent of %ld", name, axis->taps);
    if (axis->stride < 0 || axis->dilation < 0 || padding < 0)
        return fail(JF_ERROR_VALUE, "%s: the %s cannot be negative", name,
                    axis->stride < 0 ? "stride"
                    : padding < 0    ? "padding"
                                     : "dilation");
    if (axis->inputs > LONGEST_AXIS || padding > LONGEST_AXIS)
        return fail(JF_ERROR_VALUE, "%s: axis %d is too long with its padding", name, number);
    int64_t padded = axis->inputs + 2 * padding;
    if (__builtin_mul_overflow(axis->taps - 1, axis->dilation, &reach) || reach >= padded)
        return fail(JF_ERROR_VALUE,
                    "%s: a window of %ld with dilation %ld does not fit axis %d of %s with padding "
                    "%" PRId64,
                    name, axis->taps, axis->dilation, number, describe_facts(x).text, padding);
    axis->start = -padding;
    axis->outputs = (padded - reach - 1) / axis->stride + 1;
    axis->stride = axis->outputs > 1 ? axis->stride : 1;
    axis->dilation = axis->taps > 1 ? axis->dilation : 1;
    return JF_OK;
}

jf_status geometry_for(const char *name, const array_facts *x, int count, const int64_t *shape,
                       const jf_window *window, bool tiles, geometry *made) {
    static const jf_window usual = {.size = sizeof usual};
    window = window ? window : &usual;
    TRY(check_struct(name, window, sizeof *window));
    if (x->rank < 3 || x->rank > 1 + WINDOW_AXES)
        return fail(JF_ERROR_VALUE, "%s: needs a batch, channels and 1 to 3 spatial axes, not %s",
                    name, describe_facts(x).text);
    if (count != x->rank - 2 || !shape)
        return fail(JF_ERROR_VALUE, "%s: the window needs an extent for each spatial axis of %s",
                    name, describe_facts(x).text);
    *made = (geometry){.rank = x->rank, .groups = 1};
    for (int a = 0; a < WINDOW_AXES; a++)
        made->axes[a] = (window_axis){1, 1, 1, 1, 1, 0};
    made->axes[0].inputs = made->axes[0].outputs = x->shape[0];
    for (int k = 0; k < count; k++) {
        window_axis *axis = &made->axes[WINDOW_AXES - count + k];
        *axis = (window_axis){
            .inputs = x->shape[2 + k],
            .taps = shape[k],
            .stride = window->stride[k] ? window->stride[k]
                      : tiles           ? shape[k]
                                        : 1,
            .dilation = window->dilation[k] ? window->dilation[k] : 1,
            .start = window->padding[k],
        };
        TRY(fit_axis(name, x, 2 + k, axis));
    }
    return JF_OK;
}

void geometry_shape(const geometry *g, side which, int64_t first, int64_t second, int64_t *shape) {
    shape[0] = first;
    shape[1] = second;
    for (int k = 2; k < g->rank; k++)
        shape[k] = extent_on(&g->axes[WINDOW_AXES - g->rank + k], which);
}

jf_status check_real_float(const char *name, jf_dtype dtype) {
    return dtype_is_float(dtype)
               ? JF_OK
               : fail(JF_ERROR_TYPE, "%s: takes real floats, not %s", name, jf_dtype_name(dtype));
}

jf_var call_windowed(const routine *called, const geometry *g, int count, const jf_var *inputs,
                     int rank, const int64_t *shape) {
    jf_code_output output = {.ndim = rank, .shape = shape};
    jf_var result;
    CHECK_OR_REFUSE(jf_dtype_of(inputs[0], &output.dtype));
    apply_routine(&(routine_call){called, count, 1, &output, GEOMETRY_WORDS, (const int64_t *)g},
                  inputs, &result);
    return result;
}
