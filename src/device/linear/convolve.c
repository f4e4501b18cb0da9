/* A convolution and its gradients: by cuDNN if it takes them, and otherwise as sums of products
 * whose rows are filters and whose batches are groups. The columns are the outputs and the terms
 * are the taps, or for the gradient by the weights, the other way round. */
#include "base/error.h"
#include "base/numbers.h"
#include "device/cuda/linear.h"
#include "device/linear/linear.h"
#include "device/linear/sums.h"

enum {
    /* So few rows would leave a tile nearly empty. A thread then takes each result, unless they are
     * both few and long. */
    FEW_ROWS = 4,
    FEW_RESULTS = 1 << 15,
    LONG_SUM = 256,
};

typedef struct job {
    device_id device;
    const geometry *g;
    side result;
    int64_t slices, span;
    bool by_library;
} job;

static jf_dtype dtype_of(const correlation *c) {
    return c->item == 4 ? JF_FLOAT32 : JF_FLOAT64;
}

static int64_t wrapped_product(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

static int absorbs(const job *work, side which) {
    return (int)(work->g->absorbing >> which & 1);
}

/* For the gradient by the input, `c` is one of its phases. */
static jf_status run_sums(const correlation *c, void *context) {
    const job *work = context;
    const bool by_weights = work->result == SIDE_TAPS;
    const tensor *a = by_weights ? &c->out : &c->weights, *to = by_weights ? &c->weights : &c->out;
    const int64_t item = c->item;
    const int64_t weights_row = c->weights.steps[0] / item, out_row = c->out.channel_step / item;
    sums made = {
        .dtype = dtype_of(c),
        .a = a->data,
        .b = c->in.data,
        .c = to->data,
        .bias = c->bias,
        .absorbing = absorbs(work, by_weights ? SIDE_OUTPUTS : SIDE_TAPS) |
                     absorbs(work, work->result == SIDE_INPUTS ? SIDE_OUTPUTS : SIDE_INPUTS) << 1,
        .stack = 1,
        .spatial = (int)work->g->rank - 2,
        .rows = {c->filters, .a = by_weights ? out_row : weights_row,
                 .c = by_weights ? weights_row : out_row},
        .batches = {{c->groups, a->group_step / item, c->in.group_step / item,
                     to->group_step / item, 0}},
        .a_along_depth = true,
        .b_along_depth = by_weights,
        .slices = work->slices,
        .span = work->span,
    };

    /* Of a digit's steps in a and in c, the kernels read only the one that it has. */
    digit *outputs = by_weights ? made.terms : made.columns;
    digit *taps = by_weights ? made.columns : made.terms;
    for (int d = 0; d < made.spatial; d++) {
        const int k = LAST_AXIS - d;
        const window_axis *axis = &c->axes[k];
        const int64_t in = c->in.steps[k] / item, out = c->out.steps[k] / item;
        const int64_t weight = c->weights.steps[k] / item;
        outputs[d] =
            (digit){axis->outputs, out, wrapped_product(axis->stride, in), out, axis->stride};
        taps[d] = (digit){axis->taps, weight, wrapped_product(axis->dilation, in), weight,
                          axis->dilation};
        made.b_origin = (int64_t)((uint64_t)made.b_origin + wrapped_product(axis->start, in));
        made.starts[d] = axis->start;
        made.limits[d] = axis->inputs;
    }
    const int64_t image = c->out.steps[0] / item, channel = c->weights.channel_step / item;
    outputs[made.spatial] = (digit){c->axes[0].outputs, image, c->in.steps[0] / item, image, 0};
    taps[made.spatial] = (digit){c->channels, channel, c->in.channel_step / item, channel, 0};
    return work->by_library ? finish_sums(work->device, &made) : compute_sums(work->device, &made);
}

static int64_t size_of(const correlation *c, side which) {
    return (which == SIDE_TAPS     ? c->groups * c->weights.group_step
            : which == SIDE_INPUTS ? c->axes[0].inputs * c->in.steps[0]
                                   : c->axes[0].inputs * c->out.steps[0]) /
           c->item;
}

static int64_t longest_span(const correlation *c) {
    int64_t span = 0;
    for (side which = 0; which < SIDE_COUNT; which++)
        span = greater(span, size_of(c, which));
    for (int a = 1; a < WINDOW_AXES; a++)
        span = greater(span, 2 * (c->axes[a].inputs - 2 * c->axes[a].start));
    return span;
}

static bool suits_a_walk(const correlation *c, side result) {
    const bool backward = result == SIDE_INPUTS;
    int64_t terms = backward ? c->filters : c->channels;
    for (const window_axis *axis = c->axes + 1; axis < c->axes + WINDOW_AXES; axis++)
        terms *= backward ? lesser(divide_up(axis->taps, axis->stride), axis->outputs) : axis->taps;
    return result != SIDE_TAPS && (backward ? c->channels : c->filters) <= FEW_ROWS &&
           (size_of(c, result) >= FEW_RESULTS || terms <= LONG_SUM);
}

static jf_status add_bias(device_id device, const correlation *c) {
    const int64_t count = size_of(c, SIDE_OUTPUTS);
    const struct {
        divisor plane, filters;
        int64_t count;
    } words = {divisor_of(c->out.channel_step / c->item), divisor_of(c->groups * c->filters),
               count};
    return launch_linear(
        device, &(linear_kernel){.name = "gpu/linear/bias.jf", dtype_of(c), count > NARROW_LIMIT},
        &(device_call){divide_up(count, MAX_BLOCK_THREADS), MAX_BLOCK_THREADS, 2, 5,
                       (char *[]){c->out.data, (char *)c->bias}, (const int64_t *)&words});
}

/* One plane to one plane is a mean's windows, and no matrix product for a library to find. */
static jf_status offer(job *work, const correlation *c) {
    const cuda_convolution wanted = {
        .dtype = dtype_of(c),
        .shape = work->g,
        .channels = c->groups * c->channels,
        .filters = c->groups * c->filters,
        .arrays = {c->in.data, c->weights.data, c->out.data},
        .result = work->result,
    };
    if (wanted.channels == 1 && wanted.filters == 1)
        return JF_OK;
    return cuda_convolve(work->device, &wanted, &work->by_library);
}

jf_status device_correlate(device_id device, const correlation *c, const geometry *g, side result,
                           int64_t slices) {
    job work = {device, g, result, slices, longest_span(c), false};
    TRY(offer(&work, c));
    if (work.by_library && c->bias)
        return add_bias(device, c);
    if (!work.by_library && suits_a_walk(c, result))
        return device_walk(device, c, g, result, work.span > NARROW_LIMIT);
    if (result != SIDE_INPUTS)
        return run_sums(c, &work);

    /* With a stride, the results of a phase are not dense. */
    for (int a = 1; a < WINDOW_AXES; a++)
        work.slices = c->axes[a].stride > 1 ? 0 : work.slices;
    if (!work.by_library && phases_have_gaps(c))
        TRY(device_zero(device, c->in.data, size_of(c, SIDE_INPUTS) * c->item));
    return visit_phases(c, run_sums, &work);
}
