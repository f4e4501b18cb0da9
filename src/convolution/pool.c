/* Pooling. A mean is a convolution of each channel with ones. The routine that finds maxima also
 * notes where each lay, and its gradient spreads a cotangent back to there. */
#include <string.h>

#include "api/boundary.h"
#include "base/numbers.h"
#include "convolution/correlation.h"
#include "device/device.h"
#include "device/linear/linear.h"
#include "graph/tape.h"
#include "products/contract.h"
#include "runtime/interrupt.h"
#include "runtime/schedule.h"
#include "runtime/threads.h"

enum {
    /* What an element costs, in additions, and how many make a task. */
    ELEMENT_WORK = 4,
    TASK_ELEMENTS = 1 << 15,
};

typedef struct job {
    pooling pool;
    void (*kernel)(const pooling *pool, long first, long end);
    int64_t count, run;
} job;

static int64_t plane_size(const geometry *g, side which) {
    int64_t size = 1;
    for (int a = 1; a < WINDOW_AXES; a++)
        size *= extent_on(&g->axes[a], which);
    return size;
}

static void run_task(void *context, int64_t task, int thread) {
    (void)thread;
    const job *work = context;
    if (!interrupt_poll())
        work->kernel(&work->pool, task * work->run, lesser((task + 1) * work->run, work->count));
}

/* Each of the job's units reads or writes so many elements. */
static jf_status run_job(job *work, const geometry *g, double elements) {
    memcpy(work->pool.axes, g->axes, sizeof g->axes);
    work->run = 1 + (int64_t)(TASK_ELEMENTS / elements);
    threads_run(schedule_threads(ELEMENT_WORK * elements * (double)work->count),
                divide_up(work->count, work->run), run_task, work);
    return JF_OK;
}

static jf_status run_maxima(const routine_array *arrays, const int64_t *arguments) {
    const geometry g = geometry_from(arguments);
    job work = {
        .pool = {.in = arrays[0].data, .out = arrays[1].data, .winners = arrays[2].data},
        .kernel = kernels_for(arrays[0].dtype)->find_maxima,
        .count = g.axes[0].outputs * g.axes[1].outputs * g.axes[2].outputs,
    };
    double elements = (double)g.axes[LAST_AXIS].outputs;
    for (int a = 1; a < WINDOW_AXES; a++)
        elements *= (double)g.axes[a].taps;
    return run_job(&work, &g, elements);
}

static jf_status maxima_on(device_id device, const routine_array *arrays,
                           const int64_t *arguments) {
    const geometry g = geometry_from(arguments);
    const pooling pool = {.in = arrays[0].data, .out = arrays[1].data, .winners = arrays[2].data};
    return device_pool(device, arrays[0].dtype, &pool, &g, SIDE_OUTPUTS);
}

static jf_status run_spread(const routine_array *arrays, const int64_t *arguments) {
    const geometry g = geometry_from(arguments);
    job work = {
        .pool = {.in = arrays[2].data, .out = arrays[0].data, .winners = arrays[1].data},
        .kernel = kernels_for(arrays[0].dtype)->spread,
        .count = g.axes[0].outputs,
    };
    return run_job(&work, &g, (double)(plane_size(&g, SIDE_INPUTS) + plane_size(&g, SIDE_OUTPUTS)));
}

static jf_status spread_on(device_id device, const routine_array *arrays,
                           const int64_t *arguments) {
    const geometry g = geometry_from(arguments);
    const pooling pool = {.in = arrays[2].data, .out = arrays[0].data, .winners = arrays[1].data};
    return device_pool(device, arrays[0].dtype, &pool, &g, SIDE_INPUTS);
}

static jf_status spread_gradient(const routine_backward *given, jf_var *results) {
    int64_t planes = geometry_from(given->arguments).axes[0].inputs, shape[1 + WINDOW_AXES];
    TRY(jf_shape(given->inputs[0], shape));
    jf_var winners = jf_reshape(given->inputs[1], JF_LIST(planes, -1));
    jf_var taken = jf_take_along_axis(jf_reshape(given->cotangents[0], JF_LIST(planes, -1)),
                                      jf_maximum(winners, jf_int(0)), 1);
    taken = jf_where(jf_less(winners, jf_int(0)), jf_int(0), taken);
    results[0] = jf_reshape(taken, jf_ndim(given->inputs[0]), shape);
    return JF_OK;
}

static const routine spread_routine = {"max_pool_gradient", run_spread, .gradient = spread_gradient,
                                       .run_on_device = spread_on};

static const routine maxima_routine = {
    .name = "max_pool", .run = run_maxima, .run_on_device = maxima_on};

static void copy_part(const pooling *pool, long first, long end) {
    memcpy(pool->out + first, pool->in + first, end - first);
}

static jf_status run_link(const routine_array *arrays, const int64_t *arguments) {
    const geometry g = geometry_from(arguments);
    const int64_t item = dtypes[arrays[0].dtype].size;
    job work = {
        .pool = {.in = arrays[1].data, .out = arrays[3].data},
        .kernel = copy_part,
        .count = g.axes[0].outputs * plane_size(&g, SIDE_OUTPUTS) * item,
    };
    return run_job(&work, &g, 1 / (double)item);
}

static jf_status link_on(device_id device, const routine_array *arrays, const int64_t *arguments) {
    const geometry g = geometry_from(arguments);
    return device_copy(device, arrays[3].data, arrays[1].data,
                       g.axes[0].outputs * plane_size(&g, SIDE_OUTPUTS) *
                           dtypes[arrays[0].dtype].size);
}

static jf_status link_gradient(const routine_backward *given, jf_var *results) {
    const geometry g = geometry_from(given->arguments);
    int64_t shape[1 + WINDOW_AXES];
    TRY(jf_shape(given->inputs[0], shape));
    results[0] =
        call_windowed(&spread_routine, &g, 2, (jf_var[]){given->cotangents[0], given->inputs[2]},
                      (int)g.rank, shape);
    return JF_OK;
}

/* Takes an array, its maxima and their winners, and copies the maxima. The tape keeps a routine's
 * inputs but not a spare output, so this is what brings the winners to the gradient. */
static const routine link_routine = {"max_pool_link", run_link, .gradient = link_gradient,
                                     .run_on_device = link_on};

static bool is_taped(jf_var x) {
    enter();
    const var *found = resolve(x);
    bool taped = found && found->cell && node_is_taped(found->cell->node);
    leave(JF_OK);
    return taped;
}

/* Whether the kernel's coordinates and winners fit 32 bits. */
static bool has_small_planes(const geometry *g) {
    double size = 1;
    for (int a = 1; a < WINDOW_AXES; a++)
        size *= (double)(g->axes[a].inputs - 2 * g->axes[a].start);
    return size <= INT32_MAX;
}

static jf_var maxima(const geometry *g, jf_var x, jf_dtype dtype, const int64_t *shape) {
    jf_dtype wide = has_small_planes(g) ? dtype_widened(dtype) : JF_FLOAT64;
    const jf_code_output outputs[] = {
        {wide, (int)g->rank, shape},
        {wide == JF_FLOAT64 ? JF_INT64 : JF_INT32, (int)g->rank, shape},
    };
    jf_var arrays[3] = {in_dtype(x, wide)};
    apply_routine(
        &(routine_call){&maxima_routine, 1, 2, outputs, GEOMETRY_WORDS, (const int64_t *)g}, arrays,
        arrays + 1);
    return is_taped(x) ? call_windowed(&link_routine, g, 3, arrays, (int)g->rank, shape)
                       : arrays[1];
}

static bool is_one_window(const geometry *g) {
    for (const window_axis *axis = g->axes + 1; axis < g->axes + WINDOW_AXES; axis++)
        if (axis->start || axis->taps != axis->inputs)
            return false;
    return true;
}

static jf_var means(const geometry *g, jf_var x, jf_dtype dtype, const int64_t *shape) {
    int rank = (int)g->rank;
    int64_t planes[1 + WINDOW_AXES], taps[1 + WINDOW_AXES];
    geometry_shape(g, SIDE_INPUTS, g->axes[0].inputs, 1, planes);
    geometry_shape(g, SIDE_TAPS, 1, 1, taps);
    x = in_dtype(x, dtype_widened(dtype));
    if (is_one_window(g))
        return jf_mean(x, rank - 2, (const int64_t[]){2, 3, 4}, true);
    jf_var ones = jf_ones(dtype_widened(dtype), rank, taps);
    jf_var sums = correlate(g, jf_reshape(x, rank, planes), ones, JF_ABSENT);
    return jf_divide(jf_reshape(sums, rank, shape), jf_int(jf_size(ones)));
}

typedef jf_var pool_function(const geometry *g, jf_var x, jf_dtype dtype, const int64_t *shape);

static jf_var pool(const char *name, pool_function *function, jf_var x, int count,
                   const int64_t *extents, const jf_window *window) {
    array_facts in;
    geometry g;
    CHECK_OR_REFUSE(facts_of(x, &in));
    CHECK_OR_REFUSE(geometry_for(name, &in, count, extents, window, true, &g));
    CHECK_OR_REFUSE(check_real_float(name, in.dtype));
    for (int a = 1; a < WINDOW_AXES; a++) {
        if (-g.axes[a].start > g.axes[a].taps / 2)
            return REFUSAL(JF_ERROR_VALUE, "%s: a padding of %ld is more than half a window of %ld",
                           name, -g.axes[a].start, g.axes[a].taps);
        if (!g.axes[a].inputs)
            return REFUSAL(JF_ERROR_VALUE, "%s: %s has an empty spatial axis", name,
                           describe_facts(&in).text);
    }
    int64_t shape[1 + WINDOW_AXES];
    geometry_shape(&g, SIDE_OUTPUTS, in.shape[0], in.shape[1], shape);
    CHECK_OR_REFUSE(check_shape(name, in.dtype, in.rank, shape));
    if (!in.size)
        return jf_zeros(in.dtype, in.rank, shape);
    g.axes[0].inputs = g.axes[0].outputs = in.shape[0] * in.shape[1];
    return in_dtype(function(&g, x, in.dtype, shape), in.dtype);
}

jf_var jf_max_pool(jf_var x, int ndim, const int64_t *shape, const jf_window *window) {
    COMPOSE("max_pool", pool("max_pool", maxima, x, ndim, shape, window), x);
}

jf_var jf_average_pool(jf_var x, int ndim, const int64_t *shape, const jf_window *window) {
    COMPOSE("average_pool", pool("average_pool", means, x, ndim, shape, window), x);
}
