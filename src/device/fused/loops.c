/* Orders a stage's axes, and picks its template, its units and how many of them are in flight. */
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "device/fused/pass.h"

enum {
    /* From this stride on, each lane is a sector of memory to itself. */
    FAR_STRIDE = 8,
    SHORTEST_TILED = 16,
    SHORTEST_COALESCED = 16,
    GENERAL_ROOM = 6,
    ROOM_STEP = 16,

    /* What a thread may keep in flight: loads, and additions' worth of unrolled code. */
    MOST_VECTORED_OPERANDS = 24,
    REGISTER_BYTES = 4,
    MOST_BYTES_IN_FLIGHT = 32 * REGISTER_BYTES,
    MOST_UNROLLED_COST = 256,
    MOST_COPIES = 4,
    MOST_REDUCED_WIDTH = 4,
    MOST_VECTORED_TOTALS = 4,
};

jf_status loop_open(const work *all, const stage *nest, loop *run) {
    int room = nest->access_count + 2 * nest->reduction_count;
    *run = (loop){.nest = nest,
                  .kind = nest->reduction_count ? LOOP_REDUCE : LOOP_MAP,
                  .operand_count = nest->access_count,
                  .operands = arena_take(all->memory, room, sizeof *run->operands),
                  .steps = arena_take(all->memory, room, sizeof *run->steps)};
    if (!run->operands || !run->steps)
        return JF_ERROR_MEMORY;
    memcpy(run->operands, nest->accesses, nest->access_count * sizeof *run->operands);
    for (int k = 0; k < nest->reduction_count; k++) {
        const stage_reduction *r = &nest->reductions[k];
        if (r->paired)
            run->operands[run->operand_count++] = (stage_access){
                .array = NO_ARRAY, .item = dtypes[r->dtype].size, .strides = r->result.strides};
        run->operands[run->operand_count++] = r->result;
    }
    return JF_OK;
}

/* Whether many elements of the domain read each element, which is then in a cache. */
static bool is_shared(const stage *nest, const stage_access *access) {
    for (int axis = 0; axis < nest->rank; axis++)
        if (!access->strides[axis] && nest->extents[axis] >= SHORTEST_COALESCED)
            return true;
    return false;
}

static int64_t cost_along(const stage *nest, int axis) {
    int64_t cost = 0;
    for (const stage_access *a = nest->accesses; a < nest->accesses + nest->access_count; a++) {
        int weight = is_shared(nest, a) ? 1 : a->writes ? 8 : 4;
        if (a->array != NO_ARRAY)
            cost += weight * greater(1, lesser(magnitude(a->strides[axis]), FAR_STRIDE));
    }
    return cost;
}

static bool can_tile(const stage *nest, int axis) {
    return !nest->reduced && nest->extents[axis] >= SHORTEST_TILED;
}

/* Of the reduced axes only the last will do, since a chain's neighbours follow one another. */
static int cheapest_axis(const stage *nest, int excluded) {
    int best = -1;
    int64_t best_cost = INT64_MAX;
    for (int axis = nest->rank; axis-- > 0;) {
        if (nest->extents[axis] == 1 || axis == excluded ||
            (has_axis(nest->reduced, axis) && nest->reduced >> axis > 1))
            continue;
        int64_t cost = cost_along(nest, axis);
        if (cost < best_cost) {
            best = axis;
            best_cost = cost;
        }
    }
    return best;
}

static int unit_axis(const stage *nest, const stage_access *access) {
    for (int axis = nest->rank - 1; is_direct(access) && axis >= 0; axis--)
        if (access->strides[axis] == 1 && nest->extents[axis] > 1)
            return axis;
    return -1;
}

/* In a map, an array's short rows come first, and a warp then covers several of them. Any other
 * order would cross that array once for each column. Failing that, a map goes the way of its first
 * store, and tiles turn its loads. */
static int choose_lane_axis(const stage *nest) {
    int stored = -1;
    for (int k = nest->access_count - 1; !nest->reduced && k >= 0; k--) {
        const stage_access *access = &nest->accesses[k];
        int axis = is_shared(nest, access) ? -1 : unit_axis(nest, access);
        if (axis >= 0 && !can_tile(nest, axis))
            return axis;
        stored = access->writes ? axis : stored;
    }
    return stored < 0 ? cheapest_axis(nest, -1) : stored;
}

static bool lies_across(const loop *run, const stage_access *access, int axis) {
    return is_direct(access) && !access->writes && magnitude(access->strides[axis]) == 1 &&
           magnitude(access->strides[run->lane_axis]) >= FAR_STRIDE;
}

/* Marks the loads that go through tiles, and gives the axis that they lie along, or -1. */
static int find_tiles(loop *run) {
    const stage *nest = run->nest;
    if (run->lane_axis < 0 || !can_tile(nest, run->lane_axis))
        return -1;
    for (int axis = nest->rank; axis-- > 0;) {
        int room = MAX_SHARED_BYTES;
        for (int k = 0; can_tile(nest, axis) && k < nest->access_count; k++) {
            int bytes = TILE_EDGE * (TILE_EDGE + 1) * run->operands[k].item;
            if (lies_across(run, &run->operands[k], axis) && bytes <= room) {
                run->steps[k] = STEP_ACROSS;
                room -= bytes;
            }
        }
        if (room < MAX_SHARED_BYTES)
            return axis;
    }
    return -1;
}

/* `second` follows the lane axis, unless it is -1. */
static void order_axes(loop *run, int second) {
    const stage *nest = run->nest;
    int count = 0;
    if (run->lane_axis >= 0 && !run->rows)
        run->axes[count++] = (int8_t)run->lane_axis;
    if (second >= 0)
        run->axes[count++] = (int8_t)second;
    for (int axis = nest->rank; axis-- > 0;)
        if (!has_axis(nest->reduced, axis) && nest->extents[axis] > 1 && axis != run->lane_axis &&
            axis != second)
            run->axes[count++] = (int8_t)axis;
    if (count == (run->kind == LOOP_TILES ? 2 : 0))
        run->axes[count++] = -1;
    run->kept = count;
    for (int axis = nest->rank; axis-- > 0;)
        if (has_axis(nest->reduced, axis))
            run->axes[count++] = (int8_t)axis;
    run->reduced = count - run->kept;
}

static bool is_aligned(const work *all, const loop *run, const stage_access *access) {
    uint64_t bits = (uint64_t)(access->offset - access->field);
    for (int axis = 0; axis < run->nest->rank; axis++)
        if (axis != run->lane_axis && run->nest->extents[axis] > 1)
            bits |= (uint64_t)access->strides[axis];
    bits = bits * access->item | (uintptr_t)all->arrays[access->array].data;
    return bits % ((uint64_t)run->width * access->item) == 0;
}

/* A unit is a vector only if every access can take one, so that a formula has few kernels. */
void loop_choose_width(const work *all, loop *run, int64_t slabs) {
    const stage *nest = run->nest;
    int widest = 0;
    bool suits = run->lane_axis >= 0 &&
                 (run->pack_count || run->operand_count <= MOST_VECTORED_OPERANDS) &&
                 run->operand_count - nest->access_count <= MOST_VECTORED_TOTALS;
    for (int k = 0; k < nest->access_count; k++) {
        const stage_access *a = &run->operands[k];
        if (is_direct(a) && run->steps[k] != STEP_UNIFORM)
            widest = (int)greater(widest, a->item);
        suits &= !is_direct(a) || run->steps[k] != STEP_STRIDED;
    }
    for (int k = 0; k < nest->code.count; k++)
        suits &= nest->code.instructions[k].kind != INSTRUCTION_WINDOW;
    run->width = suits && widest ? VECTOR_BYTES / widest : 1;
    if (nest->reduced || run->width * nest->cost > MOST_UNROLLED_COST)
        run->width = (int)lesser(run->width, MOST_REDUCED_WIDTH);

    for (int k = 0; k < nest->access_count; k++) {
        const stage_access *a = &run->operands[k];
        if (is_direct(a) && run->steps[k] != STEP_UNIFORM)
            suits &= is_aligned(all, run, a);
    }
    /* Only a lone axis may end in part of a unit, and no unit may straddle two blocks' slabs. */
    if (suits && (run->rows ? run->reduced : run->kept + run->reduced) > 1)
        suits = nest->extents[run->lane_axis] % run->width == 0;
    if (slabs && slabs < all->g->slabs && run->lane_axis == 0)
        suits &= slabs * slab_extent(all->g, nest) % run->width == 0;
    if (!suits)
        run->width = 1;
}

static void choose_copies(loop *run) {
    int64_t bytes = 0;
    for (int k = 0; k < run->nest->access_count; k++) {
        const stage_access *a = &run->operands[k];
        int lanes = run->steps[k] == STEP_UNIFORM ? 1 : run->width;
        bytes += is_direct(a) && !a->writes ? greater((int64_t)lanes * a->item, REGISTER_BYTES) : 0;
    }
    run->copies = run->pack_count ? 1 : MOST_COPIES;
    while (run->copies > 1 && (run->copies * bytes > MOST_BYTES_IN_FLIGHT ||
                               run->copies * run->width * run->nest->cost > MOST_UNROLLED_COST))
        run->copies /= 2;
}

/* Whether it only finishes the results of a group that is one pass, and so takes no time. */
static bool is_minor(const work *all, const loop *run, int64_t slabs) {
    const stage *first = all->g->stages, *nest = run->nest;
    return slabs && !nest->reduced &&
           shape_size(nest->rank, nest->extents) < shape_size(first->rank, first->extents);
}

int64_t loop_units(const loop *run, int row) {
    int64_t extent = loop_extent(run, run->axes[row]);
    if (run->kind == LOOP_TILES && row < 2)
        return divide_up(extent, TILE_EDGE);
    return row == (run->rows ? run->kept : 0) ? divide_up(extent, run->width) : extent;
}

static void count_units(loop *run) {
    run->words[WORD_UNITS] = run->words[WORD_LENGTH] = 1;
    for (int row = 0; row < run->kept + run->reduced; row++)
        run->words[row < run->kept ? WORD_UNITS : WORD_LENGTH] *= loop_units(run, row);
    run->words[WORD_LANES] = loop_extent(run, run->lane_axis);
    run->words[WORD_KEPT] = run->kept;
    run->words[WORD_REDUCED] = run->reduced;
    if (run->kind == LOOP_TILES) {
        run->words[WORD_LENGTH] = loop_extent(run, run->axes[1]);
        run->words[WORD_KEPT] -= 2;
    }
}

static void classify_steps(loop *run) {
    for (int k = 0; k < run->operand_count; k++) {
        int64_t stride = stride_of(&run->operands[k], run->lane_axis);
        run->steps[k] = run->general || k >= run->nest->access_count ? STEP_STRIDED
                        : stride == 1                                ? STEP_UNIT
                        : stride == 0 && !run->operands[k].writes    ? STEP_UNIFORM
                                                                     : STEP_STRIDED;
    }
}

bool loop_choose(work *all, loop *run, bool general, int64_t slabs) {
    const stage *nest = run->nest;
    run->general = general;
    run->lane_axis = general ? -1 : choose_lane_axis(nest);
    run->rows = nest->reduced && (run->lane_axis < 0 || has_axis(nest->reduced, run->lane_axis));
    run->width = run->copies = 1;
    classify_steps(run);
    int across = general ? -1 : find_tiles(run);
    if (across >= 0)
        run->kind = LOOP_TILES;
    bool is_short = run->lane_axis >= 0 && !nest->reduced && !can_tile(nest, run->lane_axis);
    order_axes(run, is_short && !slabs ? cheapest_axis(nest, run->lane_axis) : across);
    if (!general && run->kind == LOOP_MAP && !slabs)
        structs_choose(all, run);
    if (!general && !is_minor(all, run, slabs)) {
        if (across < 0 && !run->pack_count)
            loop_choose_width(all, run, slabs);
        choose_copies(run);
    }
    count_units(run);

    /* A block's slabs are a run of units only while the first axis is the outermost. */
    bool lanes_cross_slabs = run->lane_axis == 0 && !run->rows && run->kept + run->reduced > 1;
    return !slabs || (across < 0 &&
                      (!lanes_cross_slabs || (run->kept == 1 && slabs * slab_extent(all->g, nest) >=
                                                                    SHORTEST_COALESCED)));
}

/* Half of the range is left for the units that a block counts past the end. */
bool loop_is_wide(const loop *run) {
    const stage *nest = run->nest;
    double most = (double)greater(run->words[WORD_UNITS], run->words[WORD_LENGTH]) * run->width;
    for (const stage_access *a = run->operands; a < run->operands + run->operand_count; a++) {
        double reach = __builtin_fabs((double)a->offset);
        for (int axis = 0; axis < nest->rank; axis++)
            reach += __builtin_fabs((double)a->strides[axis]) * (double)(nest->extents[axis] - 1);
        if (a >= run->operands + nest->access_count)
            reach = (reach + 1) * (double)run->words[WORD_PARTS];
        most = reach > most ? reach : most;
    }
    return most >= INT32_MAX / 2;
}

int loop_room(const loop *run, int rank) {
    int tiled = run->kind == LOOP_TILES ? 2 : 0;
    rank -= tiled;
    if (!rank || (!run->general && rank <= MOST_UNROLLED))
        return tiled + rank;
    return tiled + (rank <= GENERAL_ROOM ? GENERAL_ROOM : (int)round_up(rank, ROOM_STEP));
}
