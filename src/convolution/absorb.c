/* A zero cotangent gives zero, whatever it meets. The fast loops make a NaN of zero times an
 * infinity, so each NaN in a gradient is summed again without such terms. That is slow, and rare.
 */
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "base/numbers.h"
#include "convolution/correlation.h"
#include "runtime/interrupt.h"
#include "runtime/schedule.h"
#include "runtime/threads.h"

enum {
    SCANNED_ELEMENTS = 1 << 16
};

typedef struct scan {
    const correlation *c;
    const char *data;
    int64_t count;
    atomic_bool found;
} scan;

static void scan_part(void *context, int64_t task, int thread) {
    (void)thread;
    scan *work = context;
    int64_t first = task * SCANNED_ELEMENTS, count = lesser(work->count - first, SCANNED_ELEMENTS);
    if (!work->c->kernels->is_finite(work->data + first * work->c->item, count))
        work->found = true;
}

static bool is_finite(const correlation *c, const char *data, int64_t bytes) {
    scan work = {c, data, bytes / c->item, false};
    threads_run(schedule_threads((double)work.count), divide_up(work.count, SCANNED_ELEMENTS),
                scan_part, &work);
    return !work.found;
}

static double load(const correlation *c, const char *at) {
    float narrow;
    double wide;
    if (c->item == sizeof narrow)
        return memcpy(&narrow, at, sizeof narrow), narrow;
    return memcpy(&wide, at, sizeof wide), wide;
}

static void store(const correlation *c, char *at, double value) {
    if (c->item == sizeof value)
        memcpy(at, &value, sizeof value);
    else
        memcpy(at, &(float){(float)value}, sizeof(float));
}

/* One element of the result, and the two arrays that it is made of. */
typedef struct element {
    const correlation *c;
    side result, left, right;
    int absorbing;
    int64_t at[WINDOW_AXES];
} element;

/* The terms that remain once the axes before `a` have led to these places, one for each side. */
static double sum_from(const element *e, int a, const char *const *places) {
    const correlation *c = e->c;
    if (a == WINDOW_AXES) {
        double left = load(c, places[e->left]), right = load(c, places[e->right]);
        bool absorbed = (left == 0 && e->absorbing >> e->left & 1) ||
                        (right == 0 && e->absorbing >> e->right & 1);
        return absorbed ? 0 : left * right;
    }
    const window_axis *axis = &c->axes[a];
    const bool by_taps = e->result != SIDE_TAPS;
    double sum = 0;
    for (int64_t k = 0; k < (by_taps ? axis->taps : axis->outputs) && !isnan(sum); k++) {
        int64_t tap = by_taps ? k : e->at[a], reach = axis->start + tap * axis->dilation;
        int64_t output = e->result == SIDE_INPUTS ? (e->at[a] - reach) / axis->stride
                         : by_taps                ? e->at[a]
                                                  : k;
        int64_t input = reach + output * axis->stride;
        if (input < 0 || input >= axis->inputs || output < 0 || output >= axis->outputs ||
            (e->result == SIDE_INPUTS && input != e->at[a]))
            continue;
        sum += sum_from(e, a + 1,
                        (const char *[]){places[SIDE_INPUTS] + input * c->in.steps[a],
                                         places[SIDE_TAPS] + tap * c->weights.steps[a],
                                         places[SIDE_OUTPUTS] + output * c->out.steps[a]});
    }
    return sum;
}

/* `index` counts the result's elements in order. */
static double sum_again(element *e, int64_t index) {
    const correlation *c = e->c;
    for (int a = LAST_AXIS; a > 0; a--) {
        e->at[a] = index % extent_on(&c->axes[a], e->result);
        index /= extent_on(&c->axes[a], e->result);
    }
    int64_t channel = 0, filter = 0;
    if (e->result != SIDE_OUTPUTS) {
        channel = index % c->channels;
        index /= c->channels;
    }
    if (e->result != SIDE_INPUTS) {
        filter = index % c->filters;
        index /= c->filters;
    }
    const int64_t group = index % c->groups;
    e->at[0] = index / c->groups;

    const int64_t channels = e->result == SIDE_OUTPUTS ? c->channels : channel + 1;
    const int64_t filters = e->result == SIDE_INPUTS ? c->filters : filter + 1;
    const char *in = c->in.data + group * c->in.group_step;
    const char *weights = c->weights.data + group * c->weights.group_step;
    const char *out = c->out.data + group * c->out.group_step;
    double sum = 0;
    for (int64_t f = filter; f < filters && !isnan(sum); f++)
        for (int64_t k = channel; k < channels && !isnan(sum); k++)
            sum += sum_from(
                e, 0,
                (const char *[]){in + k * c->in.channel_step,
                                 weights + f * c->weights.steps[0] + k * c->weights.channel_step,
                                 out + f * c->out.channel_step});
    return sum;
}

void absorb_zeros(const correlation *c, side result, int absorbing, int64_t slices) {
    const int64_t weights_bytes = c->groups * c->weights.group_step;
    const tensor *target = result == SIDE_INPUTS ? &c->in
                           : result == SIDE_TAPS ? &c->weights
                                                 : &c->out;
    const int64_t bytes =
        result == SIDE_TAPS ? weights_bytes : c->axes[0].inputs * target->steps[0];

    /* The weights are usually the smallest array, so they are the one to search where they can be.
     */
    bool weights_tell = !(absorbing >> SIDE_TAPS & 1);
    if (!absorbing || (weights_tell ? is_finite(c, c->weights.data, slices * weights_bytes)
                                    : is_finite(c, target->data, bytes)))
        return;
    element e = {c, result, (result + 1) % SIDE_COUNT, (result + 2) % SIDE_COUNT, absorbing, {0}};
    for (int64_t at = 0; at < bytes; at += c->item) {
        bool spoilt = false;
        for (int64_t slice = 0; slice < slices; slice++)
            spoilt |= isnan(load(c, target->data + slice * bytes + at));
        if (spoilt && interrupt_poll())
            return;
        for (int64_t slice = 0; slice < slices && spoilt; slice++)
            store(c, target->data + slice * bytes + at, slice ? 0 : sum_again(&e, at / c->item));
    }
}
