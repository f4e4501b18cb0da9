#include "runtime/schedule.h"

#include <string.h>

#include "backend/primitives.h"
#include "base/numbers.h"
#include "runtime/settings.h"

enum {
    /* The work, in additions, that pays for waking a thread. */
    WORK_PER_THREAD = 1 << 18,
    TASKS_PER_THREAD = 8,

    LARGEST_TILE = 1 << 14,
    SMALLEST_TILE = 1 << 9,

    /* Tiles start at multiples of this many lanes, which keeps vectors of any type aligned. */
    LANE_GRAIN = 64,
    CACHE_LINE = 64,

    /* Where rows share cache lines, tiles are narrow enough for the lines to stay in the
     * first-level cache from one row to the next. */
    TRANSPOSED_LANES = 64,
    INTERLEAVED_LANES = 512,

    /* A column reduction wants long runs of memory, unless it is so short that folding the chains
     * is much of the work. */
    COLUMN_LANES = 2048,
    SHORT_COLUMN_LANES = 256,
    SHORT_COLUMN = 4 * REDUCE_CHAINS,
    SHEET = 1024,
};

double schedule_work(const stage *nest) {
    return (double)shape_size(nest->rank, nest->extents) * nest->cost;
}

int schedule_threads(double work) {
    int most = settings_threads();
    return work >= (double)most * WORK_PER_THREAD
               ? most
               : (int)greater((int64_t)work / WORK_PER_THREAD, 1);
}

static int64_t extent_of(const stage *nest, int axis, int64_t first_extent) {
    return axis < 0 ? 1 : axis == 0 ? first_extent : nest->extents[axis];
}

int64_t schedule_tiles(const schedule *cuts, int64_t first_extent) {
    int64_t tiles = 1;
    for (int axis = 0; axis < cuts->stage->rank; axis++)
        if (!has_axis(cuts->stage->reduced, axis))
            tiles *=
                divide_up(extent_of(cuts->stage, axis, first_extent), schedule_span(cuts, axis));
    return tiles;
}

static int last_axis_of(uint64_t axes) {
    return axes ? 63 - __builtin_clzll(axes) : -1;
}

static int64_t byte_step(const stage_access *access, int axis) {
    return access->array == NO_ARRAY ? 0 : magnitude(access->strides[axis]) * access->item;
}

/* The most lanes for which the operands that gather can reuse their cache lines along `axis`. */
static int64_t lanes_for_reuse(const stage *nest, int axis) {
    int64_t lanes = INT64_MAX;
    for (int k = 0; k < nest->access_count; k++) {
        const stage_access *access = &nest->accesses[k];
        int64_t step = byte_step(access, nest->lane_axis), across = byte_step(access, axis);
        if (step > access->item && across && across < lesser(step, CACHE_LINE))
            lanes = lesser(lanes, step >= CACHE_LINE ? TRANSPOSED_LANES : INTERLEAVED_LANES);
    }
    return lanes;
}

/* As few pieces of at most `most` as cover `extent`, of about equal size. */
static int64_t even_lanes(int64_t extent, int64_t most) {
    if (extent <= most)
        return extent;
    return round_up(divide_up(extent, divide_up(extent, most)), LANE_GRAIN);
}

static void cut_map(schedule *cuts, uint64_t others, int64_t first_extent, int64_t tile) {
    const stage *nest = cuts->stage;
    int64_t lanes = tile;
    cuts->row_axis = last_axis_of(others);
    for (int axis = cuts->row_axis; axis >= 0; axis--) {
        if (has_axis(others, axis) && lanes_for_reuse(nest, axis) < lanes) {
            lanes = lanes_for_reuse(nest, axis);
            cuts->row_axis = axis;
        }
    }
    cuts->tile_lanes = even_lanes(extent_of(nest, nest->lane_axis, first_extent), lanes);
    cuts->tile_rows = greater(tile / cuts->tile_lanes, 1);
}

static void cut_rows(schedule *cuts, uint64_t kept, int64_t first_extent, int64_t tile) {
    cuts->unit = REDUCE_SPAN;
    while (cuts->unit > tile)
        cuts->unit /= 2;
    cuts->row_axis = cuts->width_axis = last_axis_of(kept);
    cuts->tile_rows = lesser(greater(tile / cuts->length, 1),
                             lesser(extent_of(cuts->stage, cuts->row_axis, first_extent), 1024));
}

static void cut_columns(schedule *cuts, uint64_t others, int64_t first_extent) {
    const stage *nest = cuts->stage;
    cuts->unit = REDUCE_BLOCK;
    cuts->row_axis = last_axis_of(nest->reduced);
    cuts->width_axis = nest->lane_axis;
    int64_t lanes = cuts->length < SHORT_COLUMN ? SHORT_COLUMN_LANES : COLUMN_LANES;
    cuts->tile_lanes = even_lanes(extent_of(nest, nest->lane_axis, first_extent),
                                  lesser(lanes, lanes_for_reuse(nest, cuts->row_axis)));
    if (others && cuts->tile_lanes <= SHORT_COLUMN_LANES &&
        nest->extents[cuts->row_axis] < SHORT_COLUMN) {
        cuts->row_axis = last_axis_of(others);
        cuts->sheet_pitch = round_up(cuts->tile_lanes, REDUCE_CHAINS);
        int64_t rows = extent_of(nest, cuts->row_axis, first_extent);
        cuts->tile_rows = divide_up(rows, divide_up(rows, SHEET / cuts->sheet_pitch));
    }
}

static primitive_function find_reducer(isa_level isa, const stage_reduction *r, const char *form) {
    char name[64];
    stpcpy(stpcpy(stpcpy(stpcpy(name, reducers[r->reducer].name), "_"), dtypes[r->dtype].code),
           form);
    return primitive_find(isa, name);
}

static void plan_partials(schedule *cuts, isa_level isa, int64_t first_extent, int threads) {
    const stage *nest = cuts->stage;
    cuts->units = divide_up(cuts->length, cuts->unit);
    int64_t chunks = threads == 1 ? 1
                                  : divide_up((int64_t)threads * TASKS_PER_THREAD,
                                              schedule_tiles(cuts, first_extent));
    int levels = 1;
    for (cuts->chunk_units = 1; cuts->chunk_units < divide_up(cuts->units, chunks); levels++)
        cuts->chunk_units *= 2;
    cuts->chunks = divide_up(cuts->units, cuts->chunk_units);
    cuts->partial_count = levels + (nest->code.form == FORM_COLUMNS ? REDUCE_CHAINS : 0);

    int item = 1;
    for (int k = 0; k < nest->reduction_count; k++) {
        const stage_reduction *r = &nest->reductions[k];
        item = (int)greater(item, r->result.item);
        cuts->field_count += 1 + r->paired;
        cuts->merges[k] = (merge_primitive *)find_reducer(isa, r, "_merge");
        if (nest->code.form == FORM_MAP)
            cuts->row_reducers[k] = (reduce_primitive *)find_reducer(isa, r, "_rows");
    }
    int64_t width = cuts->sheet_pitch      ? cuts->tile_rows * cuts->sheet_pitch
                    : cuts->width_axis < 0 ? 1
                                           : schedule_span(cuts, cuts->width_axis);
    cuts->field_bytes = round_up(round_up(width, REDUCE_CHAINS) * item, CACHE_LINE) | CACHE_LINE;
}

void schedule_make(schedule *made, const stage *nest, stage_function function, isa_level isa,
                   int64_t first_extent, int threads) {
    *made = (schedule){.stage = nest, .function = function, .row_axis = -1, .width_axis = -1};
    int64_t size = first_extent * shape_size(nest->rank - 1, nest->extents + 1);
    int64_t tile = threads == 1 ? LARGEST_TILE : size / ((int64_t)threads * TASKS_PER_THREAD);
    tile = greater(lesser(tile, LARGEST_TILE), SMALLEST_TILE);
    uint64_t kept = ~nest->reduced & (UINT64_MAX >> (64 - nest->rank));
    if (!nest->reduction_count) {
        cut_map(made, kept & ~(1ULL << nest->lane_axis), first_extent, tile);
        return;
    }
    made->length = 1;
    for (int axis = 0; axis < nest->rank; axis++)
        made->length *= has_axis(nest->reduced, axis) ? nest->extents[axis] : 1;
    if (nest->code.form == FORM_ROWS) {
        cut_rows(made, kept, first_extent, tile);
    } else if (nest->code.form == FORM_COLUMNS) {
        cut_columns(made, kept & ~(1ULL << nest->lane_axis), first_extent);
    } else {
        made->unit = SEGMENTED_SPAN;
        made->row_axis = last_axis_of(nest->reduced & ~(1ULL << nest->lane_axis));
    }
    if (nest->grain) {
        made->field_count = 2;
        made->scatter = (scatter_primitive *)find_reducer(isa, nest->reductions, "_scatter");
    } else {
        plan_partials(made, isa, first_extent, threads);
    }
}
