/* Chooses a kernel for sums of products, and how to cut their depth so that a card has work. */
#include "device/linear/sums.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "graph/dtype.h"

enum {
    /* The threads that keep a large card's arithmetic busy, and its memory. */
    BUSY_THREADS = 1 << 15,
    STREAMING_THREADS = 1 << 18,

    /* A part is whole steps of any tile. A thread gets at least so many terms. */
    LONGEST_STEP = 16,
    TILE_TERMS = 256,
    MEMBER_TERMS = 16,

    /* In multiply-adds of the largest tile: a team's term, one of a window, and a part's result. */
    TERM_COST = 16,
    WINDOW_TERM_COST = 32,
    FOLD_COST = 48,

    /* A thread's sums take at most 64 registers. */
    OWN_BYTES = 256,

    BLOCK_BITS = 8,

    /* One kernel serves all stacks of up to so many digits. */
    USUAL_STACK = 2,
};

/* A thread that has more results makes fewer reads of shared memory for each. */
const block_shape block_shapes[BLOCK_SHAPES] = {
    {32, 32, 4, 4, 2},    {64, 64, 4, 4, 1.5},  {32, 128, 4, 4, 1.6},
    {128, 32, 4, 4, 1.6}, {64, 128, 4, 8, 1.2}, {128, 128, 8, 8, 1},
};

bool block_shape_suits(const block_shape *shape, jf_dtype dtype) {
    return shape->own_rows * shape->own_columns * dtypes[dtype].size <= OWN_BYTES;
}

/* ---- Planning ---- */

typedef struct extents {
    int64_t batches, rows, columns, depth, results;
} extents;

static int64_t extent_of(const digit *digits, int count) {
    int64_t extent = 1;
    for (int k = 0; k < count; k++)
        extent *= digits[k].extent;
    return extent;
}

static extents extents_of(const sums *work) {
    extents size = {
        .batches = extent_of(work->batches, work->stack),
        .rows = work->rows.extent,
        .columns = extent_of(work->columns, 1 + work->spatial),
        .depth = extent_of(work->terms, 1 + work->spatial),
    };
    size.results = size.batches * size.rows * size.columns;
    return size;
}

static int threads_of(const block_shape *shape) {
    return shape->rows / shape->own_rows * (shape->columns / shape->own_columns);
}

static int64_t tiles_of(const block_shape *shape, const extents *size) {
    return size->batches * divide_up(size->rows, shape->rows) *
           divide_up(size->columns, shape->columns);
}

static int64_t parts_for(const sums *work, int64_t wanted, int64_t most) {
    return work->slices ? greater(lesser(wanted, most) / work->slices, 1) * work->slices : 1;
}

/* Takes the tile that ends soonest. Gives the least work that any tile needs, padding included.
 * A CPU keeps all of a block's sums in memory, and only the first tile's fit its cache. */
static double choose_tile(const sums *work, const extents *size, bool is_cpu, sums_plan *plan) {
    const block_shape *end = block_shapes + (is_cpu ? 1 : BLOCK_SHAPES);
    double soonest = INFINITY, least = INFINITY;
    for (const block_shape *shape = block_shapes; shape < end; shape++) {
        if (!block_shape_suits(shape, work->dtype))
            continue;
        int64_t tiles = tiles_of(shape, size);
        int64_t parts =
            parts_for(work, 2 * BUSY_THREADS / threads_of(shape) / tiles, size->depth / TILE_TERMS);
        double cost = (double)tiles * shape->rows * shape->columns * shape->cost *
                      (double)round_up(size->depth, LONGEST_STEP);
        double threads = (double)tiles * (double)parts * threads_of(shape);
        double time = cost * fmax(1, BUSY_THREADS / threads) +
                      FOLD_COST * (double)size->results * (double)(parts - 1);
        least = fmin(least, cost);
        if (time < soonest) {
            soonest = time;
            plan->tile = shape;
            plan->parts = parts;
        }
    }
    return least;
}

/* An adjacent team grows to a warp for the sake of its reads. Any other leaves a warp's worth of
 * adjacent results. */
static void choose_team(const sums *work, const extents *size, sums_plan *plan) {
    bool adjacent = size->rows > size->columns ? work->a_along_depth : work->b_along_depth;
    int64_t wanted = divide_up(STREAMING_THREADS, size->results), most = size->depth / MEMBER_TERMS;
    int64_t team = lesser(wanted, most);
    if (adjacent)
        team = greater(team, lesser(WARP, size->depth / 4));
    else
        team = lesser(team, MAX_BLOCK_THREADS / lesser(size->results, WARP));
    *plan = (sums_plan){.team_is_adjacent = adjacent, .wide = plan->wide};
    while (plan->team_bits < BLOCK_BITS && 2 << plan->team_bits <= team)
        plan->team_bits++;
    plan->parts = parts_for(work, wanted >> plan->team_bits, most >> plan->team_bits);
}

static bool is_wide(const sums *work, const extents *size) {
    return greater(work->span, greater(size->results, size->depth)) > NARROW_LIMIT;
}

static sums_plan plan_sums(const sums *work, bool is_cpu) {
    const extents size = extents_of(work);
    sums_plan plan = {.wide = is_wide(work, &size)};
    double terms = (double)size.results * (double)size.depth;
    if (terms * (work->spatial ? WINDOW_TERM_COST : TERM_COST) <
        choose_tile(work, &size, is_cpu, &plan))
        choose_team(work, &size, &plan);
    return plan;
}

/* ---- Launching ---- */

typedef struct digit_words {
    divisor extent;
    int64_t a, b, c, reach;
} digit_words;

/* ops/gpu/linear/sums.jf names these. */
typedef struct sums_words {
    divisor rows, columns, batches;
    int64_t depth, part_depth, part_step, slices, adds, biased, absorbing;
    int64_t a_along_depth, b_along_depth, team_bits, team_is_adjacent;
    int64_t b_origin, starts[SPATIAL_AXES], limits[SPATIAL_AXES];
    digit_words digits[3 + 2 * SPATIAL_AXES + JF_MAX_DIMS]; /* rows, columns, terms, batches */
} sums_words;

static digit_words *add_digits(digit_words *to, const digit *from, int count) {
    for (const digit *d = from; d < from + count; d++)
        *to++ = (digit_words){divisor_of(d->extent), d->a, d->b, d->c, d->reach};
    return to;
}

static jf_status launch_kernel(device_id device, const char *name, const sums *work,
                               const sums_plan *plan, char *c, int64_t blocks) {
    const extents size = extents_of(work);
    sums_words words = {
        .rows = divisor_of(size.rows),
        .columns = divisor_of(size.columns),
        .batches = divisor_of(size.batches),
        .depth = size.depth,
        .part_depth = round_up(divide_up(size.depth, plan->parts), LONGEST_STEP),
        .part_step = size.results,
        .slices = greater(work->slices, 1),
        .adds = work->adds,
        .biased = work->bias != NULL,
        .absorbing = work->absorbing,
        .a_along_depth = work->a_along_depth,
        .b_along_depth = work->b_along_depth,
        .team_bits = plan->team_bits,
        .team_is_adjacent = plan->team_is_adjacent,
        .b_origin = work->b_origin,
    };
    memcpy(words.starts, work->starts, sizeof words.starts);
    memcpy(words.limits, work->limits, sizeof words.limits);
    digit_words *end = add_digits(words.digits, &work->rows, 1);
    end = add_digits(end, work->columns, 1 + work->spatial);
    end = add_digits(end, work->terms, 1 + work->spatial);
    end = add_digits(end, work->batches, work->stack);
    int stack = work->stack;
    for (; stack < (work->spatial ? 1 : USUAL_STACK); stack++)
        end = add_digits(end, &(digit){.extent = 1}, 1);

    const block_shape *tile = plan->tile, none = {0}, *shape = tile ? tile : &none;
    const linear_kernel kernel = {
        name,
        work->dtype,
        plan->wide,
        {
            {"STACK", stack},
            {"SPATIAL", work->spatial},
            {tile ? "TILE_ROWS" : NULL, shape->rows},
            {"TILE_COLUMNS", shape->columns},
            {"OWN_ROWS", shape->own_rows},
            {"OWN_COLUMNS", shape->own_columns},
        },
    };
    char *const pointers[] = {(char *)work->a, (char *)work->b, c, (char *)work->bias};
    return launch_linear(device, &kernel,
                         &(device_call){blocks, tile ? threads_of(tile) : MAX_BLOCK_THREADS, 4,
                                        (int)(((char *)end - (char *)&words) / sizeof(int64_t)),
                                        pointers, (const int64_t *)&words});
}

static jf_status launch_parts(device_id device, const sums *work, const sums_plan *plan, char *c) {
    const extents size = extents_of(work);
    int64_t blocks = plan->tile ? tiles_of(plan->tile, &size)
                                : divide_up(size.results, MAX_BLOCK_THREADS >> plan->team_bits);
    return launch_kernel(device, plan->tile ? "gpu/linear/tiles.jf" : "gpu/linear/dots.jf", work,
                         plan, c, blocks * plan->parts);
}

static jf_status launch_and_fold(device_id device, const sums *work, const sums_plan *plan) {
    const int64_t results = extents_of(work).results;
    char *parts = device_take(device, plan->parts * results * dtypes[work->dtype].size);
    if (!parts)
        return error_status();
    const divisor by_results = divisor_of(results);
    const int64_t words[] = {results, by_results.inverse, work->slices, plan->parts / work->slices};
    jf_status status = launch_parts(device, work, plan, parts);
    if (status == JF_OK)
        status = launch_linear(
            device, &(linear_kernel){.name = "gpu/linear/fold.jf", work->dtype, plan->wide},
            &(device_call){divide_up(work->slices * results, MAX_BLOCK_THREADS), MAX_BLOCK_THREADS,
                           2, 4, (char *[]){work->c, parts}, words});
    device_give(device, parts);
    return status;
}

static jf_status mend(device_id device, const sums *work, bool wide) {
    if (!work->absorbing)
        return JF_OK;
    return launch_kernel(device, "gpu/linear/mend.jf", work, &(sums_plan){.parts = 1, .wide = wide},
                         work->c, divide_up(extents_of(work).results, MAX_BLOCK_THREADS));
}

jf_status launch_sums(device_id device, const sums *work, const sums_plan *plan) {
    TRY(plan->parts > greater(work->slices, 1) ? launch_and_fold(device, work, plan)
                                               : launch_parts(device, work, plan, work->c));
    return mend(device, work, plan->wide);
}

jf_status compute_sums(device_id device, const sums *work) {
    const device_facts *facts = device_open(device);
    if (!facts)
        return error_status();
    const sums_plan plan = plan_sums(work, facts->is_cpu);
    return launch_sums(device, work, &plan);
}

jf_status finish_sums(device_id device, const sums *work) {
    const extents size = extents_of(work);
    const int64_t bytes = size.results * dtypes[work->dtype].size;
    if (work->slices > 1)
        TRY(device_zero(device, work->c + bytes, (work->slices - 1) * bytes));
    return mend(device, work, is_wide(work, &size));
}
