#include "runtime/schedule.h"

#include <string.h>

#include "backend/primitives.h"
#include "base/numbers.h"
#include "runtime/packing.h"
#include "runtime/settings.h"

enum {
    /* The work, in additions, that pays for waking a thread. */
    WORK_PER_THREAD = 1 << 18,
    TASKS_PER_THREAD = 8,

    LARGEST_TILE = 1 << 14,
    SMALLEST_TILE = 1 << 9,

    CACHE_LINE = 64,

    /* Where rows share cache lines, tiles are narrow enough for the lines to stay in the
     * first-level cache from one row to the next. */
    TRANSPOSED_LANES = 64,
    INTERLEAVED_LANES = 512,

    /* A column reduction wants long runs of memory, unless it is so short that folding the chains
     * is much of the work. */
    COLUMN_LANES = 2048,
    SHORT_COLUMN = 4 * REDUCE_CHAINS,
    SHORT_COLUMN_LANES = 1024,
    SHEET = 2048,
    FOLD_LEVELS = 4, /* of REDUCE_CHAINS */

    /* Packs of a few fields stay in the first-level cache. A transposition settles for the second,
     * so that both of its sides touch long runs of memory. */
    PACK_BYTES = 20 << 10,
    FEW_FIELDS = 64,
    TRANSPOSED_BYTES = 320 << 10,
    TRANSPOSED_SIDE = 512,

    /* How far ahead a load looks, and the most of a column's block that it asks for early. */
    AHEAD_BYTES = 2048,
    AHEAD_BLOCK_BYTES = 128 << 10,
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
        if (!access->pack && step > access->item && across && across < lesser(step, CACHE_LINE))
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

/* Shrinks a tile until its packs fit the cache. Lanes are halved, so a power of two stays one. */
static void fit_packs(schedule *cuts) {
    const stage *nest = cuts->stage;
    bool rows_are_fields = cuts->row_axis >= 0 && cuts->row_axis == nest->field_axis;
    bool transposes = rows_are_fields && cuts->tile_rows > FEW_FIELDS;
    int64_t room = choice_scale(cuts->choice, transposes ? TRANSPOSED_BYTES : PACK_BYTES);
    int64_t fewest_rows = rows_are_fields ? FEW_FIELDS : 1;
    int64_t fewest_lanes = nest->code.form == FORM_ROWS ? REDUCE_BLOCK : LANE_GRAIN;
    while (packing_bytes(cuts, cuts->tile_lanes, cuts->tile_rows) > room) {
        if (cuts->tile_rows > fewest_rows &&
            packing_bytes(cuts, cuts->tile_lanes, 1) < packing_bytes(cuts, cuts->tile_lanes, 2))
            cuts->tile_rows = round_up(cuts->tile_rows / 2, fewest_rows);
        else if (cuts->tile_lanes > fewest_lanes)
            cuts->tile_lanes = round_up(cuts->tile_lanes / 2, fewest_lanes);
        else
            break;
    }
}

/* Where rows run along the fields of packs. Threads may want a tile smaller than `most`. */
static void cut_fields(schedule *cuts, int64_t first_extent, int64_t most) {
    const stage *nest = cuts->stage;
    cuts->row_axis = nest->field_axis;
    int64_t rows = extent_of(nest, cuts->row_axis, first_extent);
    int64_t lanes = extent_of(nest, nest->lane_axis, first_extent);
    cuts->tile_lanes = even_lanes(lanes, rows > FEW_FIELDS ? TRANSPOSED_SIDE : most);
    cuts->tile_rows =
        even_lanes(rows, greater(FEW_FIELDS, most < choice_scale(cuts->choice, LARGEST_TILE)
                                                 ? most / cuts->tile_lanes
                                                 : TRANSPOSED_SIDE));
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
    cuts->tile_rows =
        lesser(greater(tile / cuts->tile_lanes, 1), extent_of(nest, cuts->row_axis, first_extent));
    if (nest->field_axis >= 0)
        cut_fields(cuts, first_extent, tile);
    if (nest->pack_count)
        fit_packs(cuts);
}

static void cut_rows(schedule *cuts, uint64_t kept, int64_t first_extent, int64_t tile) {
    cuts->unit = REDUCE_SPAN;
    while (cuts->unit > tile)
        cuts->unit /= 2;
    cuts->row_axis = cuts->width_axis = last_axis_of(kept);
    cuts->tile_rows = lesser(greater(tile / cuts->length, 1),
                             lesser(extent_of(cuts->stage, cuts->row_axis, first_extent), 1024));
    cuts->tile_lanes = lesser(cuts->unit, cuts->length);
    if (!cuts->stage->pack_count)
        return;
    if (cuts->stage->field_axis >= 0) {
        cut_fields(cuts, first_extent, tile);
        cuts->width_axis = cuts->row_axis;
        cuts->unit = cuts->tile_rows > FEW_FIELDS ? TRANSPOSED_SIDE : cuts->unit;
    }
    while (cuts->unit / 2 >= greater(cuts->length, REDUCE_BLOCK))
        cuts->unit /= 2;
    cuts->tile_lanes = cuts->length <= REDUCE_BLOCK ? cuts->length : cuts->unit;
    fit_packs(cuts);
    cuts->unit = greater(cuts->tile_lanes, REDUCE_BLOCK);
}

static void cut_columns(schedule *cuts, uint64_t others, int64_t first_extent) {
    const stage *nest = cuts->stage;
    cuts->unit = REDUCE_BLOCK;
    cuts->row_axis = last_axis_of(nest->reduced);
    cuts->width_axis = nest->lane_axis;
    cuts->tile_rows = 1;
    bool sheets = nest->code.form == FORM_SHEETS;
    int64_t lanes = sheets || cuts->length < SHORT_COLUMN
                        ? SHORT_COLUMN_LANES
                        : choice_scale(cuts->choice, COLUMN_LANES);
    cuts->tile_lanes = even_lanes(extent_of(nest, nest->lane_axis, first_extent),
                                  lesser(lanes, lanes_for_reuse(nest, cuts->row_axis)));
    if (nest->pack_count)
        fit_packs(cuts);
    if (!sheets && (!others || cuts->tile_lanes > SHORT_COLUMN_LANES / 2 ||
                    nest->extents[cuts->row_axis] >= SHORT_COLUMN))
        return;
    cuts->row_axis = last_axis_of(others);
    int64_t rows = extent_of(nest, cuts->row_axis, first_extent);
    cuts->tile_rows =
        divide_up(rows, divide_up(rows, SHEET / round_up(cuts->tile_lanes, REDUCE_CHAINS)));
    if (nest->pack_count)
        fit_packs(cuts);
    cuts->sheet_pitch = round_up(cuts->tile_lanes, REDUCE_CHAINS);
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
    cuts->partial_count = levels + (schedule_has_columns(cuts) ? FOLD_LEVELS : 0);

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

static void find_packers(schedule *cuts, isa_level isa) {
    for (int k = 0; k < cuts->stage->pack_count; k++) {
        const stage_access *leader = &cuts->stage->accesses[cuts->stage->packs[k].first];
        char name[] = "unpack_?";
        name[strlen(name) - 1] = (char)('0' + leader->item);
        cuts->packers[k] = (pack_primitive *)primitive_find(isa, leader->writes ? name : name + 2);
        if (leader->writes)
            cuts->store_bytes = (store_primitive *)primitive_find(isa, "store_1");
    }
}

int64_t schedule_ahead(const schedule *cuts, const stage_access *access, int64_t first_extent) {
    if (access->array == NO_ARRAY || access->pack)
        return 0;
    uint64_t bit = access->array < 64 ? 1ULL << access->array : 0;
    if (cuts->cached & bit)
        return 0;
    if (cuts->fetches_batch & bit)
        return access->strides[0] * access->item * first_extent;
    int64_t run = cuts->tile_lanes * access->item;
    int64_t row = cuts->row_axis < 0 ? run : access->strides[cuts->row_axis] * access->item;
    if (cuts->stage->code.form == FORM_COLUMNS && !cuts->sheet_pitch &&
        cuts->length >= SHORT_COLUMN)
        return row * (run * REDUCE_BLOCK <= AHEAD_BLOCK_BYTES ? REDUCE_BLOCK : REDUCE_CHAINS);
    if (!run || run > 4L * AHEAD_BYTES || (row > 0 && row <= run + CACHE_LINE))
        return AHEAD_BYTES;
    return row * divide_up(AHEAD_BYTES, run);
}

void schedule_make(schedule *made, const stage *nest, stage_function function, isa_level isa,
                   int64_t first_extent, int threads, launch_choice choice) {
    *made = (schedule){
        .choice = choice, .stage = nest, .function = function, .row_axis = -1, .width_axis = -1};
    int64_t size = first_extent * shape_size(nest->rank - 1, nest->extents + 1);
    int64_t largest = choice_scale(choice, LARGEST_TILE);
    int64_t tile = threads == 1 ? largest : size / ((int64_t)threads * TASKS_PER_THREAD);
    tile = greater(lesser(tile, largest), SMALLEST_TILE);
    find_packers(made, isa);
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
    } else if (schedule_has_columns(made)) {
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
