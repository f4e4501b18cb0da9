/* The routine behind matmul. It cuts a stack of products into tasks that share nothing: runs of
 * whole matrices if there are many, and otherwise rectangles of each result. */
#include "base/error.h"
#include "base/numbers.h"
#include "device/linear/linear.h"
#include "graph/dtype.h"
#include "products/product.h"
#include "runtime/interrupt.h"
#include "runtime/memory.h"
#include "runtime/schedule.h"
#include "runtime/threads.h"

enum {
    /* In multiply-adds of 4 bytes: what the schedule counts as one addition, the cost of packing an
     * element of b and of fetching one of a, and the least that is worth a task of its own. */
    WORK_UNIT = 4,
    PACK_COST = 32,
    FETCH_COST = 8,
    MATRIX_COST = 1024,
    TASK_COST = 1 << 26,

    TASKS_PER_THREAD = 4,

    /* Of TASK_COST: a library's call, which cannot be interrupted, takes about a second. */
    LIBRARY_TASKS = 2048,
};

typedef struct job {
    product_stack stack;

    int64_t run, part_rows, part_columns; /* of a task */
    int64_t runs, row_parts, column_parts;

    const library *library;
    tiling tiles;
    char *scratch;
} job;

/* Along an axis counted from the end. It is 0 where the array broadcasts. */
static int64_t step_of(const routine_array *x, int from_end) {
    int axis = x->rank - from_end;
    return axis < 0 || x->shape[axis] == 1 ? 0 : x->strides[axis] * dtypes[x->dtype].size;
}

/* Matrices that meet the same b, and lie one below the other, are one taller matrix. */
static void add_axis(product_stack *stack, stack_axis axis) {
    product *first = &stack->first;
    if (axis.extent == 1)
        return;
    if (!stack->rank && !axis.b_step &&
        (first->rows == 1 || axis.a_step == first->rows * first->a.row_step)) {
        first->a.row_step = first->rows == 1 ? axis.a_step : first->a.row_step;
        first->rows *= axis.extent;
    } else {
        stack->axes[stack->rank++] = axis;
        stack->count *= axis.extent;
    }
}

void describe_stack(product_stack *stack, const routine_array *arrays, const int64_t *arguments) {
    const routine_array *a = &arrays[0], *b = &arrays[1], *c = &arrays[2];
    int64_t item = dtypes[c->dtype].size, columns = c->shape[c->rank - 1];
    stack->first = (product){
        .dtype = c->dtype,
        .rows = c->shape[c->rank - 2],
        .columns = columns,
        .depth = a->shape[a->rank - 1],
        .a = {a->data, step_of(a, 2), step_of(a, 1)},
        .b = {b->data, step_of(b, 2), columns == 1 ? item : step_of(b, 1)},
        .c = c->data,
        .c_step = columns * item,
    };
    stack->rank = 0;
    stack->count = 1;
    stack->slices = arguments[PRODUCT_SLICES];
    stack->absorbing = (int)arguments[PRODUCT_ABSORBING];
    for (int from_end = 3; from_end <= c->rank - (stack->slices > 1); from_end++)
        add_axis(stack, (stack_axis){c->shape[c->rank - from_end], step_of(a, from_end),
                                     step_of(b, from_end)});
}

static double cost_of(const job *work, int64_t rows, int64_t columns) {
    const product *first = &work->stack.first;
    double width = (double)round_up(columns, work->tiles.vector_columns);
    double fetches = (double)rows * (double)divide_up(columns, work->tiles.block_columns);
    double layer = ((double)rows + PACK_COST) * width + FETCH_COST * fetches;
    if (work->tiles.times_vector)
        layer = FETCH_COST * (double)rows * (double)columns;
    double weight = (double)work->tiles.item / (dtype_is_complex(first->dtype) ? 2 : 4);
    return MATRIX_COST + layer * (double)first->depth * weight;
}

/* Of the ways to cut a result into about so many parts, takes the one that ends soonest. */
static void cut_result(job *work, int64_t parts, int threads) {
    const product *first = &work->stack.first;
    double least = 0;
    for (int64_t across = 1; across <= parts; across++) {
        int64_t rows = round_up(divide_up(first->rows, divide_up(parts, across)),
                                work->tiles.kernels->tile_rows);
        int64_t columns = round_up(divide_up(first->columns, across), work->tiles.tile_columns);
        int64_t down = divide_up(first->rows, rows), along = divide_up(first->columns, columns);
        double cost = (double)divide_up(work->stack.slices * work->runs * down * along, threads) *
                      cost_of(work, lesser(rows, first->rows), lesser(columns, first->columns));
        if (across == 1 || cost < least) {
            least = cost;
            work->part_rows = rows;
            work->part_columns = columns;
            work->row_parts = down;
            work->column_parts = along;
        }
    }
}

/* Gives the count of threads. Spare tasks let the others make up for a thread that is held up.
 * A library gets none, since it packs both operands anew for each. */
static int cut_job(job *work) {
    double cost = (double)work->stack.count *
                  cost_of(work, work->stack.first.rows, work->stack.first.columns);
    bool alone = work->library && library_is_threaded(work->library);
    int threads = alone ? 1 : schedule_threads(cost / WORK_UNIT);
    int64_t each = 1, most = work->library ? 1 : TASKS_PER_THREAD;
    while (threads > 1 && each < most && cost >= 2.0 * TASK_COST * threads * (double)each)
        each *= 2;
    while (work->library && cost > LIBRARY_TASKS * (double)TASK_COST * threads * (double)each)
        each *= 2;
    int64_t tasks = divide_up(threads * each, work->stack.slices);
    bool many = work->stack.count >= tasks * TASKS_PER_THREAD;
    work->run = many ? work->stack.count / (tasks * TASKS_PER_THREAD) : 1;
    work->runs = divide_up(work->stack.count, work->run);
    int64_t parts = divide_up(tasks, work->runs);
    cut_result(work, many || work->runs * parts % threads == 0 ? parts : tasks, threads);
    return threads;
}

/* Removes the last digit, in some base, from a number. */
static int64_t take_digit(int64_t *number, int64_t base) {
    int64_t digit = *number % base;
    *number /= base;
    return digit;
}

static void move_along(product *part, const stack_axis *axis, int64_t distance) {
    part->a.data += distance * axis->a_step;
    part->b.data += distance * axis->b_step;
}

static void run_task(void *context, int64_t task, int thread) {
    if (interrupt_poll())
        return;
    const job *work = context;
    product part = work->stack.first;
    int64_t row = take_digit(&task, work->row_parts) * work->part_rows;
    int64_t column = take_digit(&task, work->column_parts) * work->part_columns;
    int64_t start = take_digit(&task, work->runs) * work->run, slice = task;
    int64_t depth = part.depth / work->stack.slices, k = slice * depth;
    int64_t result_bytes = part.rows * part.c_step;
    part.rows = lesser(part.rows - row, work->part_rows);
    part.columns = lesser(part.columns - column, work->part_columns);
    part.depth = slice == work->stack.slices - 1 ? part.depth - k : depth;
    part.a.data += row * part.a.row_step + k * part.a.column_step;
    part.b.data += k * part.b.row_step + column * part.b.column_step;
    part.c += (slice * work->stack.count + start) * result_bytes + row * part.c_step +
              column * work->tiles.item;

    const int rank = work->stack.rank;
    int64_t at[JF_MAX_DIMS], rest = start;
    for (int axis = 0; axis < rank; axis++) {
        at[axis] = take_digit(&rest, work->stack.axes[axis].extent);
        move_along(&part, &work->stack.axes[axis], at[axis]);
    }
    for (int64_t left = lesser(work->stack.count - start, work->run); left; left--) {
        if (left % 16 == 0 && interrupt_poll())
            return;
        if (!work->library || !library_multiply(work->library, &part))
            tiled_multiply(&work->tiles, &part, work->scratch + thread * work->tiles.scratch_bytes);
        if (work->stack.absorbing && !interrupt_poll())
            absorb_into_zeros(&part, work->stack.absorbing);
        part.c += left > 1 ? result_bytes : 0;
        for (int axis = 0; axis < rank; axis++) {
            bool wraps = at[axis] + 1 == work->stack.axes[axis].extent;
            int64_t distance = wraps ? -at[axis] : 1;
            move_along(&part, &work->stack.axes[axis], distance);
            at[axis] += distance;
            if (!wraps)
                break;
        }
    }
}

static jf_status run_job(job *work) {
    TRY(library_for(&work->stack.first, &work->library));
    work->tiles = tiling_for(&work->stack.first);
    int threads = cut_job(work);
    int64_t tasks = work->stack.slices * work->runs * work->row_parts * work->column_parts;
    threads = (int)lesser(threads, tasks);
    if (!(work->scratch = memory_take(threads * work->tiles.scratch_bytes)))
        return JF_ERROR_MEMORY;
    threads_run(threads, tasks, run_task, work);
    memory_give(work->scratch);
    return JF_OK;
}

jf_status host_multiply(const product *whole) {
    return run_job(&(job){.stack = {.first = *whole, .count = 1, .slices = 1}});
}

static jf_status run_matmul(const routine_array *arrays, const int64_t *arguments) {
    job work;
    describe_stack(&work.stack, arrays, arguments);
    return run_job(&work);
}

const routine matmul_routine = {"matmul", run_matmul, .strided = true, .gradient = matmul_gradient,
                                .run_on_device = device_matmul};
