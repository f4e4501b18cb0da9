/* A first-order linear recurrence. Its gradient is the same recurrence in the other direction, so
 * it carries the derivatives of running products to any order, in linear time. */
#include <string.h>

#include "base/numbers.h"
#include "device/routines/routines.h"
#include "gradient/chain.h"
#include "order/gradient.h"
#include "runtime/schedule.h"
#include "runtime/threads.h"

enum {
    LINKS,
    TERMS,
    SUMS
};

enum {
    ARGUMENT_AXIS,
    ARGUMENT_BACKWARD,
    ARGUMENT_COUNT
};

enum {
    TASK_ELEMENTS = 1 << 14,
    TILE_COLUMNS = 1024,
};

/* The arrays are stacks of matrices, with the axis down their columns. */
typedef struct recurring {
    const routine_array *arrays;
    bool backward;
    int64_t matrices, rows, columns;
    int64_t task_matrices, tiles;
} recurring;

/* Defines a function that runs down, or up, some columns of one matrix. */
#define RECUR(name, type)                                                                          \
    static void name(const recurring *job, int64_t matrix, int64_t column, int64_t count) {        \
        const int64_t pitch = job->columns, size = sizeof(type);                                   \
        const int64_t step = job->backward ? -pitch : pitch;                                       \
        const int64_t to_link = -(matrix + !job->backward) * pitch;                                \
        const char *links = job->arrays[LINKS].data, *terms = job->arrays[TERMS].data;             \
        typedef type real;                                                                         \
        real *sums = (real *)job->arrays[SUMS].data;                                               \
        int64_t row = (matrix * job->rows + (job->backward ? job->rows - 1 : 0)) * pitch + column; \
        memcpy(sums + row, terms + row * size, count * size);                                      \
        for (int64_t left = job->rows - 1; left; left--) {                                         \
            row += step;                                                                           \
            for (int64_t i = row; i < row + count; i++) {                                          \
                real link, term, last = sums[i - step];                                            \
                memcpy(&link, links + (i + to_link) * size, size);                                 \
                memcpy(&term, terms + i * size, size);                                             \
                sums[i] = link == 0 || last == 0 ? term : term + link * last;                      \
            }                                                                                      \
        }                                                                                          \
    }

RECUR(recur_float32, float)
RECUR(recur_float64, double)

static void recur_tile(void *context, int64_t task, int thread) {
    (void)thread;
    const recurring *job = context;
    int64_t first = task / job->tiles * job->task_matrices;
    int64_t column = task % job->tiles * TILE_COLUMNS;
    for (int64_t k = first; k < lesser(first + job->task_matrices, job->matrices); k++)
        (job->arrays[SUMS].dtype == JF_FLOAT32 ? recur_float32 : recur_float64)(
            job, k, column, lesser(TILE_COLUMNS, job->columns - column));
}

static jf_status run_recurrence(const routine_array *arrays, const int64_t *arguments) {
    const routine_array *sums = &arrays[SUMS];
    int axis = (int)arguments[ARGUMENT_AXIS];
    recurring job = {.arrays = arrays,
                     .backward = arguments[ARGUMENT_BACKWARD],
                     .matrices = shape_size(axis, sums->shape),
                     .rows = sums->shape[axis],
                     .columns = shape_size(sums->rank - axis - 1, sums->shape + axis + 1)};
    job.task_matrices = divide_up(TASK_ELEMENTS, job.rows * job.columns);
    job.tiles = divide_up(job.columns, TILE_COLUMNS);
    threads_run(schedule_threads(4 * (double)shape_size(sums->rank, sums->shape)),
                divide_up(job.matrices, job.task_matrices) * job.tiles, recur_tile, &job);
    return JF_OK;
}

static jf_status queue_recurrence(device_id device, const routine_array *arrays,
                                  const int64_t *arguments) {
    device_scan job = scan_along(&arrays[TERMS], (int)arguments[ARGUMENT_AXIS]);
    job.form = SCAN_OF_RECURRENCE;
    job.results = arrays[SUMS].data;
    job.links = arrays[LINKS].data;
    job.backward = arguments[ARGUMENT_BACKWARD];
    workspace w = {.device = device};
    scan_on_device(&w, &job);
    return workspace_end(&w);
}

static jf_status recurrence_gradient(const routine_backward *given, jf_var *results) {
    int axis = (int)given->arguments[ARGUMENT_AXIS];
    bool backward = given->arguments[ARGUMENT_BACKWARD];
    jf_var carried = recurrence(given->inputs[LINKS], given->cotangents[0], axis, !backward);
    if (given->wanted[TERMS])
        results[TERMS] = carried;
    if (!given->wanted[LINKS])
        return jf_check(carried);
    const int64_t starts[] = {1, 0}, stops[] = {JF_NONE, -1};
    results[LINKS] =
        chain_both(jf_slice(carried, axis, starts[backward], stops[backward], 1),
                   jf_slice(given->outputs[0], axis, starts[!backward], stops[!backward], 1));
    return jf_check(results[LINKS]);
}

jf_var recurrence(jf_var links, jf_var terms, int axis, bool backward) {
    static const routine recurrer = {.name = "recurrence",
                                     .run = run_recurrence,
                                     .gradient = recurrence_gradient,
                                     .run_on_device = queue_recurrence};
    array_facts facts;
    CHECK_OR_REFUSE(facts_of(terms, &facts));
    const jf_code_output output = {facts.dtype, facts.rank, facts.shape};
    const int64_t arguments[ARGUMENT_COUNT] = {axis, backward};
    jf_var sums;
    apply_routine(&(routine_call){&recurrer, 2, 1, &output, ARGUMENT_COUNT, arguments},
                  (jf_var[]){links, terms}, &sums);
    return sums;
}
