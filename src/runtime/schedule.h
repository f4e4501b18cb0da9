/* How a stage's domain is cut into tiles and tasks. No choice here changes a result's bits. */
#ifndef JF_RUNTIME_SCHEDULE_H
#define JF_RUNTIME_SCHEDULE_H

#include "base/target.h"
#include "fuse/plan.h"
#include "runtime/choice.h"

enum {
    VECTOR_ALIGNMENT = 64,

    /* Tiles start at multiples of this many lanes, which keeps vectors of any type aligned. */
    LANE_GRAIN = 64,

    MAX_FIELDS = 2 * STAGE_MAX_RESULTS,

    /* How many elements of a row go to memory at a time, where its program only maps them. */
    SEGMENTED_SPAN = 8 * REDUCE_BLOCK,
};

/* The kept axes are cut into tiles. A reduction's elements, counted row-major over the reduced
 * axes, are cut into units, and the units into chunks. Both are powers of two of blocks, so every
 * cut falls between subtrees of the same pairwise tree. */
typedef struct schedule {
    const stage *stage;
    stage_function function;
    launch_choice choice;
    int streaming; /* as in a tile */

    /* A streamed store whose rows do not start aligned, or NULL. A row's first few lanes then run
     * on their own. */
    const stage_access *unaligned;

    /* A bit for each of the group's first arrays: those that are in the cache already, and those of
     * which this stage asks for the next batch. */
    uint64_t cached, fetches_batch;

    int row_axis; /* -1 if tiles have one row */
    int64_t tile_lanes, tile_rows;

    int width_axis; /* the kept axis along which a tile has many results; -1 if none */

    /* Where columns are short and narrow, a tile is a sheet: it has rows along a kept axis too,
     * and a partial's rows lie this many results apart. */
    int64_t sheet_pitch;

    int64_t length; /* elements to a result; 0 without reductions */
    int64_t unit, units;
    int64_t chunk_units, chunks;

    /* A partial is a tile's results so far: a run of `field_bytes` for each field. */
    int field_count;
    int64_t field_bytes;
    int partial_count; /* that a thread needs */
    merge_primitive *merges[STAGE_MAX_RESULTS];
    reduce_primitive *row_reducers[STAGE_MAX_RESULTS]; /* where the program only maps */
    scatter_primitive *scatter;

    pack_primitive *packers[STAGE_MAX_PACKS];
    int streaming_packs;          /* a bit for each */
    store_primitive *store_bytes; /* which streams them */
} schedule;

/* The stage's work, in additions. */
double schedule_work(const stage *nest);

/* How many threads that much work is worth. */
int schedule_threads(double work);

/* For runs that cover at most `first_extent` of the first axis. */
void schedule_make(schedule *made, const stage *nest, stage_function function, isa_level isa,
                   int64_t first_extent, int threads, launch_choice choice);

static inline bool schedule_has_columns(const schedule *cuts) {
    return cuts->stage->code.form == FORM_COLUMNS || cuts->stage->code.form == FORM_SHEETS;
}

/* How much of a kept axis one tile covers. */
static inline int64_t schedule_span(const schedule *cuts, int axis) {
    return axis == cuts->stage->lane_axis ? cuts->tile_lanes
           : axis == cuts->row_axis       ? cuts->tile_rows
                                          : 1;
}

int64_t schedule_tiles(const schedule *cuts, int64_t first_extent);

/* For tile_operand.ahead. */
int64_t schedule_ahead(const schedule *cuts, const stage_access *access, int64_t first_extent);

#endif
