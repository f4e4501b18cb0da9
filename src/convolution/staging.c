/* Blocks of outputs, the staging of their inputs, and the tables that lead into it. */
#include "base/numbers.h"
#include "convolution/correlation.h"

enum {
    /* A block aims to stay in the first cache, but has enough positions to pay for its weights'
     * trip from memory. Only to stay in the second does it have fewer. */
    SMALL_BLOCK_BYTES = 16 << 10,
    LARGE_BLOCK_BYTES = 1 << 20,
    MOST_POSITIONS = 2048,
    USUAL_POSITIONS = 384,
    FEWEST_POSITIONS = 32,

    /* In multiply-adds of 4 bytes: what the schedule counts as one addition, and what it costs to
     * bring an element in or out. */
    WORK_UNIT = 4,
    MOVE_COST = 16,
};

static bool is_pointwise(const window_axis *axis) {
    return axis->taps == 1 && axis->stride == 1 && !axis->start && axis->inputs == axis->outputs;
}

correlation with_long_rows(const correlation *c) {
    correlation merged = *c;
    window_axis *last = &merged.axes[LAST_AXIS];
    for (int a = LAST_AXIS - 1; a > 0 && is_pointwise(last) && is_pointwise(&c->axes[a]); a--) {
        if (c->in.steps[a] != last->inputs * c->in.steps[LAST_AXIS] ||
            c->out.steps[a] != last->outputs * c->out.steps[LAST_AXIS])
            break;
        last->inputs = last->outputs *= c->axes[a].outputs;
        merged.axes[a].inputs = merged.axes[a].outputs = 1;
    }
    return merged;
}

double correlation_work(const correlation *c) {
    double positions = (double)c->groups, products = (double)c->channels * (double)c->filters;
    for (int a = 0; a < WINDOW_AXES; a++) {
        positions *= (double)c->axes[a].outputs;
        products *= (double)c->axes[a].taps;
    }
    double moves = MOVE_COST * (double)(c->channels + c->filters);
    return positions * (products + moves) * (double)c->item / 4 / WORK_UNIT;
}

/* Of the phase that has tap `first`, for so many outputs. */
static int64_t phase_extent(const window_axis *axis, const staged_axis *staged, int64_t first,
                            int64_t outputs) {
    return outputs + (axis->taps - 1 - first) / staged->phases * staged->shift;
}

static staging staging_of(const correlation *c, int64_t positions) {
    staging plan = {.blocks = 1, .positions = 1, .taps = 1};
    int64_t step = c->item;
    for (int a = LAST_AXIS; a >= 0; a--) {
        const window_axis *axis = &c->axes[a];
        staged_axis *staged = &plan.axes[a];
        staged->block = divide_up(axis->outputs, divide_up(axis->outputs, positions));
        if (a == LAST_AXIS)
            staged->block = lesser(round_up(staged->block, c->kernels->lanes), axis->outputs);
        staged->blocks = divide_up(axis->outputs, staged->block);
        positions = staged->blocks > 1 ? 1 : greater(positions / staged->block, 1);

        /* Taps that lie far apart share so little that each is better off with a phase of its own.
         */
        int64_t common = common_divisor(axis->stride, axis->dilation);
        staged->phases = lesser(axis->stride / common, axis->taps);
        staged->shift = axis->dilation / common;
        if (phase_extent(axis, staged, 0, staged->block) >
            axis->taps * staged->block / staged->phases)
            staged->phases = axis->taps;
        staged->step = step;
        staged->phase_step = step * phase_extent(axis, staged, 0, staged->block);
        step = staged->phase_step * staged->phases;
        plan.blocks *= staged->blocks;
        plan.positions *= staged->block;
        plan.taps *= axis->taps;
    }

    /* An odd count of lines spreads the channels over the cache's sets. */
    plan.channel_step = step < LINE_BYTES ? step : round_up(step, LINE_BYTES) | LINE_BYTES;
    return plan;
}

staging staging_for(const correlation *c, int64_t channels) {
    int64_t positions = SMALL_BLOCK_BYTES / c->item / greater(channels, c->filters / 8);
    positions = lesser(greater(positions, USUAL_POSITIONS), MOST_POSITIONS);
    for (;; positions /= 2) {
        staging plan = staging_of(c, positions);
        if (staged_bytes(&plan, channels) <= LARGE_BLOCK_BYTES || positions / 2 < FEWEST_POSITIONS)
            return plan;
    }
}

int64_t staged_bytes(const staging *plan, int64_t channels) {
    return round_up(channels * plan->channel_step, LINE_BYTES) + LINE_BYTES;
}

int64_t block_runs(const staging *plan, int64_t lanes) {
    int64_t row = plan->axes[LAST_AXIS].block;
    return plan->positions / row * divide_up(row, lanes);
}

block block_at(const correlation *c, const staging *plan, int64_t index) {
    block part = {.positions = 1};
    for (int a = LAST_AXIS; a >= 0; a--) {
        const staged_axis *staged = &plan->axes[a];
        part.first[a] = index % staged->blocks * staged->block;
        part.counts[a] = lesser(c->axes[a].outputs - part.first[a], staged->block);
        part.positions *= part.counts[a];
        index /= staged->blocks;
    }
    return part;
}

char *block_out(const correlation *c, const block *part, int64_t group) {
    int64_t offset = group * c->out.group_step;
    for (int a = 0; a < WINDOW_AXES; a++)
        offset += part->first[a] * c->out.steps[a];
    return c->out.data + offset;
}

void packed_steps(const block *part, int64_t step, int64_t *steps) {
    for (int a = LAST_AXIS; a >= 0; a--) {
        steps[a] = step;
        step *= part->counts[a];
    }
}

/* Narrows `box` to each phase of axis `a` in turn, less its padding, and goes on to the next. */
static void stage_axis(const correlation *c, const staging *plan, const block *part, int a,
                       box_copy *box) {
    if (a == WINDOW_AXES) {
        c->kernels->copy(box);
        return;
    }
    const window_axis *axis = &c->axes[a];
    const staged_axis *staged = &plan->axes[a];
    char *to = box->to;
    const char *from = box->from;
    for (int64_t phase = 0; phase < staged->phases; phase++) {
        int64_t start = axis->start + part->first[a] * axis->stride + phase * axis->dilation;
        int64_t first = start < 0 ? divide_up(-start, axis->stride) : 0;
        int64_t end = lesser(phase_extent(axis, staged, phase, part->counts[a]),
                             divide_up(greater(axis->inputs - start, 0), axis->stride));
        if (first >= end)
            continue;
        box->to = to + phase * staged->phase_step + first * staged->step;
        box->from = from + (start + first * axis->stride) * c->in.steps[a];
        box->counts[1 + a] = end - first;
        box->to_steps[1 + a] = staged->step;
        box->from_steps[1 + a] = (end - first > 1 ? axis->stride : 1) * c->in.steps[a];
        stage_axis(c, plan, part, a + 1, box);
    }
}

void stage_block(const correlation *c, const staging *plan, const block *part, const char *from,
                 int64_t channels, char *to) {
    box_copy box = {to, from, {channels}, {plan->channel_step}, {c->in.channel_step}};
    stage_axis(c, plan, part, 0, &box);
}

int64_t list_positions(const staging *plan, const block *part, int64_t lanes, const int64_t *steps,
                       line *lines) {
    const staged_axis *axes = plan->axes;
    const int64_t *counts = part->counts;
    line *next = lines;
    for (int64_t n = 0; n < counts[0]; n++)
        for (int64_t z = 0; z < counts[1]; z++)
            for (int64_t y = 0; y < counts[2]; y++) {
                int64_t source = n * axes[0].step + z * axes[1].step + y * axes[2].step;
                int64_t target = n * steps[0] + z * steps[1] + y * steps[2];
                for (int64_t x = 0; x < counts[3]; x += lanes)
                    *next++ = (line){source + x * axes[3].step, target + x * steps[3],
                                     lesser(counts[3] - x, lanes)};
            }
    return next - lines;
}

/* Follows the first `count` lines with a copy of them that is moved along. */
static void repeat_lines(line *lines, int64_t count, int64_t copy, int64_t source, int64_t target) {
    for (int64_t k = 0; k < count; k++)
        lines[copy * count + k] = (line){lines[k].source + source, lines[k].target + target, 0};
}

void list_taps(const correlation *c, const staging *plan, int64_t channels, line *lines) {
    int64_t count = 1;
    lines[0] = (line){0};
    for (int a = LAST_AXIS; a > 0; a--) {
        const staged_axis *staged = &plan->axes[a];
        for (int64_t tap = 1; tap < c->axes[a].taps; tap++)
            repeat_lines(lines, count, tap,
                         tap % staged->phases * staged->phase_step +
                             tap / staged->phases * staged->shift * staged->step,
                         tap * c->weights.steps[a]);
        count *= c->axes[a].taps;
    }
    for (int64_t channel = 1; channel < channels; channel++)
        repeat_lines(lines, count, channel, channel * plan->channel_step,
                     channel * c->weights.channel_step);
}
