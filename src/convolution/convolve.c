/* jf_conv, and its three routines. The sum of out * conv(in, weights) is linear in each of the
 * three arrays, and a routine gives its gradient by one from the other two. So they are each
 * other's gradients, to any order. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "convolution/correlation.h"
#include "device/linear/linear.h"
#include "products/contract.h"

enum {
    /* The gradient by few weights is shared among threads by slices of the outputs. They change the
     * order of a sum, so they follow from the shapes alone. */
    SLICE_POSITIONS = 1024,
    SLICED_WEIGHTS = 1 << 18,
    MOST_SLICES = 64,
};

static tensor dense_tensor(char *data, int64_t item, int64_t channels, const geometry *g,
                           side which) {
    tensor made = {.data = data, .channel_step = item};
    for (int a = LAST_AXIS; a > 0; a--) {
        made.steps[a] = made.channel_step;
        made.channel_step *= extent_on(&g->axes[a], which);
    }
    made.group_step = channels * made.channel_step;
    made.steps[0] = g->groups * made.group_step;
    return made;
}

static correlation correlation_of(const routine_array *in, const routine_array *weights,
                                  const routine_array *out, const int64_t *arguments) {
    const geometry g = geometry_from(arguments);
    correlation c = {
        .kernels = kernels_for(in->dtype),
        .item = dtypes[in->dtype].size,
        .groups = g.groups,
        .channels = in->shape[1] / g.groups,
        .filters = out->shape[1] / g.groups,
    };
    memcpy(c.axes, g.axes, sizeof c.axes);
    c.in = dense_tensor(in->data, c.item, c.channels, &g, SIDE_INPUTS);
    c.out = dense_tensor(out->data, c.item, c.filters, &g, SIDE_OUTPUTS);
    c.weights = dense_tensor(weights->data, c.item, c.channels, &g, SIDE_TAPS);
    c.weights.steps[0] = c.weights.group_step;
    c.weights.group_step *= c.filters;
    return c;
}

static jf_status compute(device_id device, const correlation *c, const int64_t *arguments,
                         side result, int64_t slices) {
    const geometry g = geometry_from(arguments);
    if (device)
        return device_correlate(device, c, &g, result, slices);
    TRY(result == SIDE_OUTPUTS  ? compute_out(c)
        : result == SIDE_INPUTS ? compute_in(c)
                                : compute_weights(c, slices));
    absorb_zeros(c, result, (int)g.absorbing, slices);
    return JF_OK;
}

static jf_status out_on(device_id device, const routine_array *arrays, const int64_t *arguments) {
    correlation c = correlation_of(&arrays[0], &arrays[1], &arrays[2], arguments);
    return compute(device, &c, arguments, SIDE_OUTPUTS, 1);
}

static jf_status biased_out_on(device_id device, const routine_array *arrays,
                               const int64_t *arguments) {
    correlation c = correlation_of(&arrays[0], &arrays[1], &arrays[3], arguments);
    c.bias = arrays[2].data;
    return compute(device, &c, arguments, SIDE_OUTPUTS, 1);
}

static jf_status in_on(device_id device, const routine_array *arrays, const int64_t *arguments) {
    correlation c = correlation_of(&arrays[2], &arrays[0], &arrays[1], arguments);
    return compute(device, &c, arguments, SIDE_INPUTS, 1);
}

static jf_status weights_on(device_id device, const routine_array *arrays,
                            const int64_t *arguments) {
    correlation c = correlation_of(&arrays[0], &arrays[2], &arrays[1], arguments);
    return compute(device, &c, arguments, SIDE_TAPS, arrays[2].shape[0]);
}

static jf_status run_out(const routine_array *arrays, const int64_t *arguments) {
    return out_on(ON_CPU, arrays, arguments);
}

static jf_status run_biased_out(const routine_array *arrays, const int64_t *arguments) {
    return biased_out_on(ON_CPU, arrays, arguments);
}

static jf_status run_in(const routine_array *arrays, const int64_t *arguments) {
    return in_on(ON_CPU, arrays, arguments);
}

static jf_status run_weights(const routine_array *arrays, const int64_t *arguments) {
    return weights_on(ON_CPU, arrays, arguments);
}

static routine_gradient out_gradient, in_gradient, weights_gradient;

static const routine out_routine = {"conv", run_out, .gradient = out_gradient,
                                    .run_on_device = out_on};
static const routine biased_routine = {"conv", run_biased_out, .gradient = out_gradient,
                                       .run_on_device = biased_out_on};
static const routine in_routine = {"conv_input_gradient", run_in, .gradient = in_gradient,
                                   .run_on_device = in_on};
static const routine weights_routine = {"conv_weights_gradient", run_weights,
                                        .gradient = weights_gradient, .run_on_device = weights_on};

jf_var correlate(const geometry *g, jf_var x, jf_var weights, jf_var bias) {
    int64_t shape[1 + WINDOW_AXES];
    geometry_shape(g, SIDE_OUTPUTS, jf_extent(x, 0), jf_extent(weights, 0), shape);
    return call_windowed(bias.id ? &biased_routine : &out_routine, g, bias.id ? 3 : 2,
                         (jf_var[]){x, weights, bias}, (int)g->rank, shape);
}

static jf_var by_input(const geometry *g, jf_var weights, jf_var out) {
    int64_t shape[1 + WINDOW_AXES];
    geometry_shape(g, SIDE_INPUTS, jf_extent(out, 0), jf_extent(weights, 1) * g->groups, shape);
    return call_windowed(&in_routine, g, 2, (jf_var[]){weights, out}, (int)g->rank, shape);
}

static jf_var by_weights(const geometry *g, jf_var x, jf_var out) {
    int64_t shape[2 + WINDOW_AXES] = {1};
    geometry_shape(g, SIDE_TAPS, jf_extent(out, 1), jf_extent(x, 1) / g->groups, shape + 1);
    int64_t most = lesser(jf_size(out) / shape[1] / SLICE_POSITIONS,
                          SLICED_WEIGHTS / shape_size((int)g->rank, shape + 1));
    while (2 * shape[0] <= lesser(most, MOST_SLICES))
        shape[0] *= 2;
    jf_var slices =
        call_windowed(&weights_routine, g, 2, (jf_var[]){x, out}, 1 + (int)g->rank, shape);
    return shape[0] > 1 ? jf_sum(slices, JF_LIST(0), false) : jf_squeeze(slices, JF_LIST(0));
}

/* A routine's two inputs are the other sides, in order. Its cotangent takes the place of its
 * result, and then each input's cotangent is what the other two sides give. */
static jf_status find_cotangents(const routine_backward *given, side result, jf_var cotangent,
                                 jf_var *results) {
    jf_var arrays[SIDE_COUNT];
    for (side k = 0; k < SIDE_COUNT; k++)
        TRY(jf_check(arrays[k] = k == result ? cotangent : given->inputs[k - (k > result)]));
    for (side k = 0; k < SIDE_COUNT; k++) {
        if (k == result || !given->wanted[k - (k > result)])
            continue;
        geometry g = geometry_from(given->arguments);
        g.absorbing = (g.absorbing | 1 << result) & ~(1 << k);
        jf_var x = arrays[SIDE_INPUTS], weights = arrays[SIDE_TAPS], out = arrays[SIDE_OUTPUTS];
        results[k - (k > result)] = k == SIDE_INPUTS ? by_input(&g, weights, out)
                                    : k == SIDE_TAPS ? by_weights(&g, x, out)
                                                     : correlate(&g, x, weights, JF_ABSENT);
    }
    return JF_OK;
}

static jf_status out_gradient(const routine_backward *given, jf_var *results) {
    jf_var out = given->cotangents[0];
    if (given->input_count > 2 && given->wanted[2])
        results[2] = jf_sum(out, jf_ndim(out) - 1, (const int64_t[]){0, 2, 3, 4}, false);
    return find_cotangents(given, SIDE_OUTPUTS, out, results);
}

static jf_status in_gradient(const routine_backward *given, jf_var *results) {
    return find_cotangents(given, SIDE_INPUTS, given->cotangents[0], results);
}

/* The slices are only ever summed, so each has the same cotangent. */
static jf_status weights_gradient(const routine_backward *given, jf_var *results) {
    jf_var first = jf_squeeze(jf_slice(given->cotangents[0], 0, 0, 1, 1), JF_LIST(0));
    return find_cotangents(given, SIDE_TAPS, first, results);
}

static jf_status check_weights(const array_facts *x, const array_facts *weights, int64_t groups) {
    if (groups < 1)
        return fail(JF_ERROR_VALUE, "conv: there cannot be %" PRId64 " groups", groups);
    if (x->shape[1] % groups || x->shape[1] / groups != weights->shape[1])
        return fail(JF_ERROR_VALUE,
                    "conv: the weights, %s, take %" PRId64 " channels in each of %" PRId64
                    " groups, but %s has %" PRId64,
                    describe_facts(weights).text, weights->shape[1], groups, describe_facts(x).text,
                    x->shape[1]);
    if (weights->shape[0] % groups)
        return fail(JF_ERROR_VALUE,
                    "conv: %" PRId64 " filters do not divide into %" PRId64 " groups",
                    weights->shape[0], groups);
    return JF_OK;
}

static jf_var conv(jf_var x, jf_var weights, jf_var bias, int64_t groups, const jf_window *window) {
    array_facts in, filters, biases;
    geometry g;
    jf_dtype dtype;
    CHECK_OR_REFUSE(facts_of(x, &in));
    CHECK_OR_REFUSE(facts_of(weights, &filters));
    if (filters.rank != in.rank)
        return REFUSAL(JF_ERROR_VALUE, "conv: the weights, %s, need as many axes as %s",
                       describe_facts(&filters).text, describe_facts(&in).text);
    CHECK_OR_REFUSE(geometry_for("conv", &in, in.rank - 2, filters.shape + 2, window, false, &g));
    CHECK_OR_REFUSE(check_weights(&in, &filters, groups));
    g.groups = groups;
    if (bias.id) {
        CHECK_OR_REFUSE(facts_of(bias, &biases));
        if (biases.rank != 1 || biases.shape[0] != filters.shape[0])
            return REFUSAL(JF_ERROR_VALUE, "conv: %" PRId64 " filters need a bias each, not %s",
                           filters.shape[0], describe_facts(&biases).text);
    }
    CHECK_OR_REFUSE(jf_result_type(bias.id ? 3 : 2, (jf_var[]){x, weights, bias}, &dtype));
    CHECK_OR_REFUSE(check_real_float("conv", dtype));

    if (!in.size || !filters.size) {
        int64_t shape[1 + WINDOW_AXES];
        geometry_shape(&g, SIDE_OUTPUTS, in.shape[0], filters.shape[0], shape);
        jf_var zeros = jf_zeros(dtype, in.rank, shape);
        const int64_t column[] = {filters.shape[0], 1, 1, 1};
        return bias.id ? jf_add(zeros, jf_reshape(bias, in.rank - 1, column)) : zeros;
    }
    jf_dtype wide = dtype_widened(dtype);
    return in_dtype(correlate(&g, in_dtype(x, wide), in_dtype(weights, wide),
                              bias.id ? in_dtype(bias, wide) : bias),
                    dtype);
}

jf_var jf_conv(jf_var x, jf_var weights, jf_var bias, int64_t groups, const jf_window *window) {
    COMPOSE("conv", conv(x, weights, bias, groups, window), x, weights, bias);
}
