/* How a stage's domain is cut into tiles and tasks. No choice here changes a result's bits. */
#ifndef JF_RUNTIME_SCHEDULE_H
#define JF_RUNTIME_SCHEDULE_H

#include "base/target.h"
#include "fuse/plan.h"

enum {
    VECTOR_ALIGNMENT = 64,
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
    int streaming; /* as in a tile */

    /* A streamed store whose rows do not start aligned, or NULL. A row's first few lanes then run
     * on their own. */
    const stage_access *unaligned;

    int row_axis; /* -1 if tiles have one row */
    int64_t tile_lanes, tile_rows;

    int width_axis; /* the kept axis along which a tile has many results; -1 if none */

    /* Where columns are short and narrow, a tile is a sheet: it has rows along a kept axis too, a
     * call takes one element of every column, and a partial's rows lie this many results apart. */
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
} schedule;

/* The stage's work, in additions. */
double schedule_work(const stage *nest);

/* How many threads that much work is worth. */
int schedule_threads(double work);

/* For runs that cover at most `first_extent` of the first axis. */
void schedule_make(schedule *made, const stage *nest, stage_function function, isa_level isa,
                   int64_t first_extent, int threads);

/* How much of a kept axis one tile covers. */
static inline int64_t schedule_span(const schedule *cuts, int axis) {
    return axis == cuts->stage->lane_axis ? cuts->tile_lanes
           : axis == cuts->row_axis       ? cuts->tile_rows
                                          : 1;
}

int64_t schedule_tiles(const schedule *cuts, int64_t first_extent);

#endif
