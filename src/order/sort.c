/* jf_sort and jf_argsort. The axis is moved last, and threads take batches of rows, or share each
 * row where there are few. */
#include "api/compose.h"
#include "base/numbers.h"
#include "order/gradient.h"
#include "order/rows.h"
#include "runtime/interrupt.h"
#include "runtime/memory.h"
#include "runtime/schedule.h"
#include "runtime/threads.h"

enum {
    WORK_PER_ELEMENT = 16,
    ROWS_PER_THREAD = 4, /* fewer would leave threads idle at the end */
};

typedef struct batches {
    void (*sort)(const rows *job);
    rows all;
    int64_t rows_each;
    int result_size;
    int64_t scratch_each; /* bytes */
} batches;

static void sort_batch(void *context, int64_t task, int thread) {
    const batches *job = context;
    if (interrupt_poll())
        return;
    rows batch = job->all;
    int64_t first = task * job->rows_each;
    batch.count = lesser(job->rows_each, batch.count - first);
    batch.elements += first * batch.length * batch.order->size;
    batch.results += first * batch.length * job->result_size;
    batch.scratch = (char *)batch.scratch + thread * job->scratch_each;
    job->sort(&batch);
}

static jf_status run_rows(const routine_array *arrays, bool descending,
                          void (*sort)(const rows *job), int scratch_per_element) {
    ordering order = ordering_of(arrays->dtype, descending);
    int64_t length = arrays->shape[arrays->rank - 1];
    int64_t size = shape_size(arrays->rank, arrays->shape), count = size / length;
    int threads = schedule_threads((double)size * WORK_PER_ELEMENT);
    int per_row = schedule_threads((double)length * WORK_PER_ELEMENT);
    bool shared = per_row > count || (per_row == threads && count / ROWS_PER_THREAD < threads);
    int workers = shared ? 1 : (int)lesser(threads, count);

    batches job = {sort,
                   {&order, arrays[0].data, count, length, arrays[1].data, NULL, 1},
                   .rows_each = shared ? 1 : lesser(greater(PIECE / length, 1), count),
                   .result_size = dtypes[arrays[1].dtype].size};
    job.all.threads = shared ? per_row : 1;
    job.scratch_each = round_up(job.rows_each * length * scratch_per_element, VECTOR_ALIGNMENT);
    if (!(job.all.scratch = memory_take(workers * job.scratch_each)))
        return error_status();
    threads_run(workers, divide_up(count, job.rows_each), sort_batch, &job);
    memory_give(job.all.scratch);
    return JF_OK;
}

static jf_status run_sort(const routine_array *arrays, const int64_t *arguments) {
    return run_rows(arrays, arguments[0], sort_values, dtypes[arrays->dtype].size < 4 ? 4 : 0);
}

static jf_status run_argsort(const routine_array *arrays, const int64_t *arguments) {
    return run_rows(arrays, arguments[0], sort_positions, dtype_is_complex(arrays->dtype) ? 16 : 8);
}

static jf_status sort_there(device_id device, const routine_array *x, bool descending, char *values,
                            char *positions) {
    workspace w = {.device = device};
    sort_on_device(&w, &(device_sort){order_on_device(x->dtype, descending),
                                      shape_size(x->rank - 1, x->shape), x->shape[x->rank - 1],
                                      x->data, values, positions});
    return workspace_end(&w);
}

static jf_status queue_sort(device_id device, const routine_array *arrays,
                            const int64_t *arguments) {
    return sort_there(device, arrays, arguments[0], arrays[1].data, NULL);
}

static jf_status queue_argsort(device_id device, const routine_array *arrays,
                               const int64_t *arguments) {
    return sort_there(device, arrays, arguments[0], NULL, arrays[1].data);
}

static jf_var swap_with_last(jf_var x, int rank, int axis) {
    int64_t axes[JF_MAX_DIMS];
    for (int k = 0; k < rank; k++)
        axes[k] = k == axis ? rank - 1 : k == rank - 1 ? axis : k;
    return jf_permute_dims(x, rank, axes);
}

static jf_var sort(jf_var x, int given_axis, bool descending, bool positions) {
    static const routine sorters[] = {
        {.name = "sort", .run = run_sort, .gradient = sort_gradient, .run_on_device = queue_sort},
        {.name = "argsort", .run = run_argsort, .run_on_device = queue_argsort}};
    array_facts facts;
    int axis;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    CHECK_OR_REFUSE(facts_axis("sort", &facts, facts.rank, given_axis, &axis));
    if (facts.dtype == JF_BOOL) {
        jf_var result = sort(jf_astype(x, JF_UINT8), axis, descending, positions);
        return positions ? result : jf_astype(result, JF_BOOL);
    }
    if (dtype_is_complex(facts.dtype) && !positions)
        return jf_take_along_axis(x, sort(x, axis, descending, true), axis);

    jf_var input = swap_with_last(x, facts.rank, axis), result;
    CHECK_OR_REFUSE(facts_of(input, &facts));
    jf_code_output output = {positions ? JF_INT64 : facts.dtype, facts.rank, facts.shape};
    apply_routine(&(routine_call){&sorters[positions], 1, 1, &output, 1, &(int64_t){descending}},
                  &input, &result);
    return axis == facts.rank - 1 ? result : jf_copy(swap_with_last(result, facts.rank, axis));
}

jf_var jf_sort(jf_var x, int axis, bool descending) {
    COMPOSE("sort", sort(x, axis, descending, false), x);
}

jf_var jf_argsort(jf_var x, int axis, bool descending) {
    COMPOSE("argsort", sort(x, axis, descending, true), x);
}
