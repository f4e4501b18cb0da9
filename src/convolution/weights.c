/* The gradient by the weights: a sum over positions, for each filter and each tap of each channel.
 *
 * A vector's lanes are either filters, for which `out` is transposed block by block and the sums at
 * the end, or with few filters positions along a row, which are added up at the end of a block. */
#include <string.h>

#include "base/numbers.h"
#include "convolution/correlation.h"
#include "runtime/interrupt.h"
#include "runtime/memory.h"
#include "runtime/schedule.h"
#include "runtime/threads.h"

enum {
    TASK_FILTERS = 128,
    TASK_ROWS = 384, /* taps of channels */
    TASK_GROUPS = 8,

    /* Rows that lie a multiple of this apart crowd into few of the cache's sets. */
    CROWDING_STEP = 8 * LINE_BYTES,
};

typedef struct job {
    correlation c;
    staging plan;
    bool by_filters;
    tile_shape tile;

    int64_t task_channels, task_filters, task_groups;
    int64_t channel_parts, filter_parts, group_parts, slices;
    line *rows, *vectors;

    /* A thread has a table of positions and the staged inputs. With `by_filters` it then has a
     * block of `out` and the sums, both with a row of filters every `row_step`. */
    char *scratch;
    int64_t staged_at, turned_at, sums_at, thread_bytes, row_step;
} job;

/* A task's part of one group. */
typedef struct share {
    int64_t channels, filters, rows;
    const char *in;
    int64_t out_offset;
    char *weights;
} share;

static int64_t even_part(int64_t extent, int64_t most) {
    return divide_up(extent, divide_up(extent, greater(most, 1)));
}

static void plan_job(job *work) {
    const correlation *c = &work->c;
    int64_t lanes = c->kernels->lanes, taps = c->weights.channel_step / c->item;
    work->task_channels = even_part(c->channels, TASK_ROWS / taps);
    work->task_filters = lesser(round_up(even_part(c->filters, TASK_FILTERS), lanes), c->filters);
    work->plan = staging_for(c, work->task_channels);

    /* A dot product loads a vector that straddles two lines for each multiply-add. */
    int64_t rows = work->task_channels * taps, vectors = divide_up(work->task_filters, lanes);
    work->tile = best_tile(c->kernels, rows, vectors, true);
    double dots = (double)block_runs(&work->plan, lanes) * (double)work->task_filters;
    work->by_filters =
        (work->tile.cycles + TRANSPOSING_CYCLES * (double)vectors) * (double)work->plan.positions <
        dots * (double)(rows + 2 * divide_up(rows, DOT_ROWS));
    work->task_groups = work->by_filters ? 1 : greater(TASK_GROUPS / c->channels / c->filters, 1);
    work->channel_parts = divide_up(c->channels, work->task_channels);
    work->filter_parts = divide_up(c->filters, work->task_filters);
    work->group_parts = divide_up(c->groups, work->task_groups);

    work->row_step = work->by_filters ? vectors * lanes * c->item : 0;
    if (work->row_step % CROWDING_STEP == 0 && work->by_filters)
        work->row_step += LINE_BYTES;
    work->staged_at = table_bytes(work->plan.positions);
    work->turned_at = work->staged_at + staged_bytes(&work->plan, work->task_channels);
    work->sums_at = work->turned_at + work->plan.positions * work->row_step;
    work->thread_bytes = round_up(work->sums_at + rows * work->row_step, LINE_BYTES);
}

static void add_by_filters(const job *work, const block *part, const share *mine, const char *out,
                           char *scratch) {
    const correlation *c = &work->c;
    int64_t positions = part->positions / part->counts[0];
    char *turned = scratch + work->turned_at;
    for (int64_t image = 0; image < part->counts[0]; image++)
        c->kernels->transpose(&(transposition){
            turned + image * positions * work->row_step, out + image * c->out.steps[0],
            work->row_step, c->out.channel_step, mine->filters, positions, true});
    multiply_tables(c, work->tile,
                    &(table_product){
                        .a = scratch + work->staged_at,
                        .b = turned,
                        .c = scratch + work->sums_at,
                        .rows = work->rows,
                        .vectors = work->vectors,
                        .summands = (const line *)scratch,
                        .row_count = mine->rows,
                        .vector_count = divide_up(mine->filters, c->kernels->lanes),
                        .depth = part->positions,
                        .adds = ADD_RESULT,
                    });
}

static void add_by_positions(const job *work, int64_t runs, const share *mine, const char *out,
                             const char *scratch) {
    const correlation *c = &work->c;
    const int64_t height = even_part(mine->rows, DOT_ROWS);
    table_product dot = {
        .a = scratch + work->staged_at, .vectors = (const line *)scratch, .vector_count = runs};
    for (int64_t row = 0; row < mine->rows; row += height) {
        dot.rows = work->rows + row;
        for (int64_t filter = 0; filter < mine->filters; filter++) {
            dot.b = out + filter * c->out.channel_step;
            dot.c = mine->weights + filter * c->weights.steps[0];
            c->kernels->dots[lesser(mine->rows - row, height) - 1](&dot);
        }
    }
}

static share in_group(const correlation *c, share first, int64_t group) {
    first.in += group * c->in.group_step;
    first.weights += group * c->weights.group_step;
    return first;
}

static void run_task(void *context, int64_t task, int thread) {
    const job *work = context;
    const correlation *c = &work->c;
    int64_t channel = task % work->channel_parts * work->task_channels;
    task /= work->channel_parts;
    int64_t filter = task % work->filter_parts * work->task_filters;
    task /= work->filter_parts;
    int64_t first = task % work->group_parts * work->task_groups, slice = task / work->group_parts;
    int64_t end = lesser(first + work->task_groups, c->groups);
    share all = {
        .channels = lesser(c->channels - channel, work->task_channels),
        .filters = lesser(c->filters - filter, work->task_filters),
        .in = c->in.data + channel * c->in.channel_step,
        .out_offset = filter * c->out.channel_step,
        .weights = c->weights.data + slice * c->groups * c->weights.group_step +
                   filter * c->weights.steps[0] + channel * c->weights.channel_step,
    };
    all.rows = all.channels * work->plan.taps;

    char *scratch = work->scratch + thread * work->thread_bytes,
         *staged = scratch + work->staged_at;
    memset(scratch + work->sums_at, 0, all.rows * work->row_step);
    for (int64_t group = first; group < end && !work->by_filters; group++)
        for (int64_t k = 0; k < all.filters; k++)
            memset(in_group(c, all, group).weights + k * c->weights.steps[0], 0,
                   all.rows * c->item);

    int64_t blocks = work->plan.blocks;
    for (int64_t at = slice * blocks / work->slices;
         at < (slice + 1) * blocks / work->slices && !interrupt_poll(); at++) {
        const block part = block_at(c, &work->plan, at);
        int64_t steps[WINDOW_AXES];
        packed_steps(&part, work->row_step, steps);
        int64_t runs = list_positions(&work->plan, &part, work->by_filters ? 1 : c->kernels->lanes,
                                      work->by_filters ? steps : c->out.steps, (line *)scratch);
        memset(staged, 0, work->turned_at - work->staged_at);
        for (int64_t group = first; group < end; group++) {
            const share mine = in_group(c, all, group);
            const char *out = block_out(c, &part, group) + mine.out_offset;
            stage_block(c, &work->plan, &part, mine.in, mine.channels, staged);
            if (work->by_filters)
                add_by_filters(work, &part, &mine, out, scratch);
            else
                add_by_positions(work, runs, &mine, out, scratch);
        }
    }
    if (work->by_filters)
        c->kernels->transpose(&(transposition){in_group(c, all, first).weights,
                                               scratch + work->sums_at, c->weights.steps[0],
                                               work->row_step, all.rows, all.filters, false});
}

jf_status compute_weights(const correlation *given, int64_t slices) {
    job work = {.c = with_long_rows(given), .slices = slices};
    const correlation *c = &work.c;
    plan_job(&work);
    int64_t tasks = slices * work.group_parts * work.filter_parts * work.channel_parts;
    int threads = (int)lesser(schedule_threads(correlation_work(c)), tasks);
    int64_t rows = work.task_channels * work.plan.taps;
    int64_t tables = table_bytes(rows + work.task_filters);
    char *memory = memory_take(tables + threads * work.thread_bytes);
    if (!memory)
        return JF_ERROR_MEMORY;
    work.rows = (line *)memory;
    work.vectors = work.rows + rows;
    work.scratch = memory + tables;
    list_taps(c, &work.plan, work.task_channels, work.rows);
    for (int64_t row = 0; row < rows && work.by_filters; row++)
        work.rows[row].target = row * work.row_step;
    list_vectors(c, work.task_filters, work.vectors);
    threads_run(threads, tasks, run_task, &work);
    memory_give(memory);
    return JF_OK;
}
