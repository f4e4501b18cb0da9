/* The convolution itself, and through it the gradient by its input.
 *
 * A vector's lanes are either positions along a row, which suits few channels or few filters, or
 * filters, which wastes none on a short row but needs the weights packed and the result transposed.
 * Both add in the same order. */
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "convolution/correlation.h"
#include "runtime/interrupt.h"
#include "runtime/memory.h"
#include "runtime/schedule.h"
#include "runtime/threads.h"

enum {
    TASK_FILTERS = 128,

    /* Thin groups share a task's tables. */
    TASK_GROUPS = 8,
};

typedef struct job {
    correlation c;
    staging plan;
    int64_t depth;
    bool by_filters;
    bool dense; /* an image's positions lie side by side in `out` */
    tile_shape tile;

    int64_t task_filters, task_groups, filter_parts, group_parts;
    line *summands, *filters; /* the filters of a task, as its rows or its vectors */

    /* With `by_filters`. A panel holds a tile's filters, with a row for each summand. */
    char *packed;
    int64_t panels, panel_filters, panel_bytes; /* for each group */

    /* A thread has a table of positions, the staged inputs, and the results twice over: as
     * `by_filters` computes them, and as a dense `out` would take them. */
    char *scratch;
    int64_t staged_at, turned_at, results_at, thread_bytes;
} job;

static bool is_dense(const correlation *c) {
    int64_t step = c->item;
    for (int a = LAST_AXIS; a > 0; a--) {
        if (c->axes[a].outputs > 1 && c->out.steps[a] != step)
            return false;
        step *= c->axes[a].outputs;
    }
    return true;
}

static void choose_lanes(job *work) {
    const correlation *c = &work->c;
    int64_t lanes = c->kernels->lanes, runs = block_runs(&work->plan, lanes);
    int64_t filters = lesser(c->filters, TASK_FILTERS), vectors = divide_up(filters, lanes);
    tile_shape along = best_tile(c->kernels, filters, runs, false);
    tile_shape across = best_tile(c->kernels, work->plan.positions, vectors, true);
    double depth = (double)work->depth;
    double moved = (double)work->plan.positions + depth / (double)work->plan.blocks;
    work->by_filters = across.cycles * depth + TRANSPOSING_CYCLES * moved * (double)vectors <
                       along.cycles * depth + (double)(runs * filters);
    work->tile = work->by_filters ? across : along;

    int64_t multiple = work->by_filters ? work->tile.vectors * lanes : 1;
    int64_t parts = divide_up(c->filters, TASK_FILTERS);
    work->task_filters = round_up(divide_up(c->filters, parts), multiple);
    work->filter_parts = divide_up(c->filters, work->task_filters);
    work->task_groups = greater(TASK_GROUPS / c->channels / c->filters, 1);
    work->group_parts = divide_up(c->groups, work->task_groups);
    if (work->by_filters) {
        work->panel_filters = multiple;
        work->panels = divide_up(c->filters, multiple);
        work->panel_bytes = work->depth * multiple * c->item;
    }
}

/* A group's panels are followed by its biases, in whole vectors. */
static char *packed_group(const job *work, int64_t group) {
    int64_t biases = work->panel_filters * work->c.item;
    return work->packed + group * work->panels * (work->panel_bytes + biases);
}

static char *packed_biases(const job *work, int64_t group, int64_t filter) {
    return packed_group(work, group) + work->panels * work->panel_bytes + filter * work->c.item;
}

static bool has_dense_filters(const correlation *c) {
    int64_t step = c->item;
    for (int a = LAST_AXIS; a > 0; a--) {
        if (c->axes[a].taps > 1 && c->weights.steps[a] != step)
            return false;
        step *= c->axes[a].taps;
    }
    return c->weights.channel_step == step;
}

static void pack_panel(void *context, int64_t task, int thread) {
    (void)thread;
    const job *work = context;
    const correlation *c = &work->c;
    int64_t group = task / work->panels, panel = task % work->panels;
    int64_t first = panel * work->panel_filters, row_step = work->panel_filters * c->item;
    int64_t filters = lesser(c->filters - first, work->panel_filters);
    char *to = packed_group(work, group) + panel * work->panel_bytes;
    const char *from =
        c->weights.data + group * c->weights.group_step + first * c->weights.steps[0];
    if (has_dense_filters(c)) {
        c->kernels->transpose(
            &(transposition){to, from, row_step, c->weights.steps[0], filters, work->depth, true});
    } else {
        if (filters < work->panel_filters)
            memset(to, 0, work->panel_bytes);
        box_copy box = {to, from, {c->channels}, {0}, {c->weights.channel_step}};
        box.counts[WINDOW_AXES] = filters;
        box.to_steps[WINDOW_AXES] = c->item;
        box.from_steps[WINDOW_AXES] = c->weights.steps[0];
        box.to_steps[LAST_AXIS] = row_step;
        for (int a = LAST_AXIS; a > 0; a--) {
            box.counts[a] = c->axes[a].taps;
            box.from_steps[a] = c->weights.steps[a];
            box.to_steps[a - 1] = box.to_steps[a] * box.counts[a];
        }
        c->kernels->copy(&box);
    }
    if (c->bias) {
        memset(packed_biases(work, group, first), 0, row_step);
        memcpy(packed_biases(work, group, first), c->bias + (group * c->filters + first) * c->item,
               filters * c->item);
    }
}

static void fill_tables(job *work) {
    const correlation *c = &work->c;
    list_taps(c, &work->plan, c->channels, work->summands);
    if (work->by_filters) {
        int64_t row_step = work->panel_filters * c->item;
        for (int64_t k = 0; k < work->depth; k++)
            work->summands[k].target = k * row_step;
        list_vectors(c, work->task_filters, work->filters);
        for (line *v = work->filters; v < work->filters + work->task_filters / c->kernels->lanes;
             v++)
            v->source = v->target / row_step * work->panel_bytes + v->target % row_step;
        return;
    }
    for (line *summand = work->summands; summand < work->summands + work->depth; summand++)
        *summand = (line){summand->target, summand->source, 0};
    int64_t step = work->dense ? c->out.channel_step : work->plan.positions * c->item;
    for (int64_t k = 0; k < work->task_filters; k++)
        work->filters[k] = (line){k * c->weights.steps[0], k * step, 0};
}

/* Where a task's results for one group go, with each image's positions side by side. */
static tensor results_of(const job *work, const block *part, char *out, char *scratch) {
    tensor results = work->c.out;
    results.data = out;
    if (!work->dense) {
        results.data = scratch + work->results_at;
        results.channel_step = work->plan.positions * work->c.item;
        packed_steps(part, work->c.item, results.steps);
    }
    return results;
}

static void turn_results(const job *work, const block *part, int64_t filters, const char *turned,
                         const tensor *results) {
    int64_t step = work->task_filters * work->c.item, rows = part->positions / part->counts[0];
    for (int64_t image = 0; image < part->counts[0]; image++)
        work->c.kernels->transpose(&(transposition){
            results->data + image * results->steps[0], turned + image * rows * step,
            results->channel_step, step, rows, filters, false});
}

static void scatter_results(const correlation *c, const block *part, int64_t filters,
                            const tensor *results, char *out) {
    box_copy box = {out, results->data, {filters}, {c->out.channel_step}, {results->channel_step}};
    for (int a = 0; a < WINDOW_AXES; a++) {
        box.counts[1 + a] = part->counts[a];
        box.to_steps[1 + a] = c->out.steps[a];
        box.from_steps[1 + a] = results->steps[a];
    }
    c->kernels->copy(&box);
}

static void run_task(void *context, int64_t task, int thread) {
    if (interrupt_poll())
        return;
    const job *work = context;
    const correlation *c = &work->c;
    int64_t first = task % work->filter_parts * work->task_filters;
    int64_t filters = lesser(c->filters - first, work->task_filters);
    task /= work->filter_parts;
    int64_t group = task % work->group_parts * work->task_groups;
    int64_t end = lesser(group + work->task_groups, c->groups);
    const block part = block_at(c, &work->plan, task / work->group_parts);

    char *scratch = work->scratch + thread * work->thread_bytes,
         *staged = scratch + work->staged_at;
    line *positions = (line *)scratch;
    memset(staged, 0, work->turned_at - work->staged_at);
    tensor results = results_of(work, &part, NULL, scratch);
    if (work->by_filters)
        packed_steps(&part, work->task_filters * c->item, results.steps);
    int64_t count = list_positions(&work->plan, &part, work->by_filters ? 1 : c->kernels->lanes,
                                   results.steps, positions);

    for (; group < end; group++) {
        char *out = block_out(c, &part, group) + first * c->out.channel_step;
        results = results_of(work, &part, out, scratch);
        stage_block(c, &work->plan, &part, c->in.data + group * c->in.group_step, c->channels,
                    staged);
        table_product product = {.summands = work->summands, .depth = work->depth};
        if (work->by_filters) {
            product.a = staged;
            product.b = packed_group(work, group) + first / work->panel_filters * work->panel_bytes;
            product.c = scratch + work->turned_at;
            product.rows = positions;
            product.row_count = count;
            product.vectors = work->filters;
            product.vector_count = divide_up(filters, c->kernels->lanes);
            product.adds = c->bias ? ADD_VECTOR_BIAS : ADD_NOTHING;
            product.bias = c->bias ? packed_biases(work, group, first) : NULL;
        } else {
            product.a =
                c->weights.data + group * c->weights.group_step + first * c->weights.steps[0];
            product.b = staged;
            product.c = results.data;
            product.rows = work->filters;
            product.row_count = filters;
            product.vectors = positions;
            product.vector_count = count;
            product.adds = c->bias ? ADD_ROW_BIAS : ADD_NOTHING;
            product.bias = c->bias ? c->bias + (group * c->filters + first) * c->item : NULL;
        }
        multiply_tables(c, work->tile, &product);
        if (work->by_filters)
            turn_results(work, &part, filters, product.c, &results);
        if (!work->dense)
            scatter_results(c, &part, filters, &results, out);
    }
}

jf_status compute_out(const correlation *given) {
    job work = {.c = with_long_rows(given)};
    const correlation *c = &work.c;
    work.plan = staging_for(c, c->channels);
    work.depth = c->channels * work.plan.taps;
    work.dense = is_dense(c);
    choose_lanes(&work);

    int64_t results = round_up(work.plan.positions * work.task_filters * c->item, LINE_BYTES);
    work.staged_at = table_bytes(work.plan.positions);
    work.turned_at = work.staged_at + staged_bytes(&work.plan, c->channels);
    work.results_at = work.turned_at + (work.by_filters ? results : 0);
    work.thread_bytes = work.results_at + (work.dense ? 0 : results);

    int64_t tasks = work.plan.blocks * work.group_parts * work.filter_parts;
    int threads = schedule_threads(correlation_work(c));
    int64_t tables = table_bytes(work.depth + work.task_filters);
    int64_t scratch = lesser(threads, tasks) * work.thread_bytes;
    int64_t packed = c->groups * work.panels * work.panel_filters * (work.depth + 1) * c->item;
    char *memory = memory_take(tables + scratch + packed);
    if (!memory)
        return JF_ERROR_MEMORY;
    work.summands = (line *)memory;
    work.filters = work.summands + work.depth;
    work.scratch = memory + tables;
    work.packed = work.scratch + scratch;
    fill_tables(&work);
    threads_run(schedule_threads((double)packed), c->groups * work.panels, pack_panel, &work);
    threads_run((int)lesser(threads, tasks), tasks, run_task, &work);
    memory_give(memory);
    return JF_OK;
}

/* The inputs that lie a stride apart meet the same taps, so their gradient is a convolution of the
 * outputs' with those taps reversed. This narrows `back` to each such set along axis `a`. */
static jf_status visit_from(const correlation *c, correlation back, int a, phase_visitor *visit,
                            void *context) {
    if (a == WINDOW_AXES)
        return visit(&back, context);
    const window_axis *axis = &c->axes[a];
    int64_t common = common_divisor(axis->stride, axis->dilation), period = axis->stride / common;
    for (int64_t tap = 0; tap < lesser(period, axis->taps); tap++) {
        int64_t reach = axis->start + tap * axis->dilation;
        int64_t first = (reach % axis->stride + axis->stride) % axis->stride;
        if (first >= axis->inputs)
            continue;
        int64_t taps = divide_up(axis->taps - tap, period), dilation = axis->dilation / common;
        int64_t outputs = divide_up(axis->inputs - first, axis->stride);
        int64_t start = (first - reach) / axis->stride - (taps - 1) * dilation;
        correlation phase = back;
        phase.axes[a] = (window_axis){axis->outputs, outputs, taps, 1, dilation, start};
        phase.out.data += first * c->in.steps[a];
        phase.out.steps[a] *= outputs > 1 ? axis->stride : 1;
        phase.weights.data += (tap + (taps - 1) * period) * c->weights.steps[a];
        phase.weights.steps[a] *= taps > 1 ? -period : 1;
        TRY(visit_from(c, phase, a + 1, visit, context));
    }
    return JF_OK;
}

jf_status visit_phases(const correlation *c, phase_visitor *visit, void *context) {
    correlation back = *c;
    back.channels = c->filters;
    back.filters = c->channels;
    back.in = c->out;
    back.out = c->in;
    back.weights.channel_step = c->weights.steps[0];
    back.weights.steps[0] = c->weights.channel_step;
    return visit_from(c, back, 1, visit, context);
}

bool phases_have_gaps(const correlation *c) {
    for (int a = 1; a < WINDOW_AXES; a++)
        if (c->axes[a].taps < c->axes[a].stride ||
            common_divisor(c->axes[a].stride, c->axes[a].dilation) > 1)
            return true;
    return false;
}

static jf_status compute_phase(const correlation *phase, void *context) {
    (void)context;
    return compute_out(phase);
}

jf_status compute_in(const correlation *c) {
    if (phases_have_gaps(c))
        memset(c->in.data, 0, c->axes[0].inputs * c->in.steps[0]);
    return visit_phases(c, compute_phase, NULL);
}
