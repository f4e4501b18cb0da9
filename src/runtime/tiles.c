/* A stage's function reduces at most one unit at a call. The units' partials are combined here in
 * adjacent pairs, on a stack that carries like a binary counter, and so are the chunks'. */
#include "runtime/tiles.h"

#include <stddef.h>
#include <string.h>

#include "base/copy.h"
#include "base/numbers.h"
#include "runtime/interrupt.h"
#include "runtime/packing.h"

enum {
    TASKS_PER_THREAD = 16,
    SEGMENT_BYTES = SEGMENTED_SPAN * 8 + 64,
    FILL_BYTES = 8192,
    UNITS_PER_POLL = 16,
};

/* A thread's place in a run. */
typedef struct cursor {
    const stage_run *run;
    const schedule *cuts;
    const stage *nest;
    int64_t at[JF_MAX_DIMS]; /* the corner of the tile */
    int64_t width;           /* how many results the tile's partials have */
    tile work;
    tile_operand *operands;
    char *partials, *segments; /* a stage with packs has them in place of segments */
    packed *packs;
    int64_t first_lane, first_row; /* that the packs hold */
} cursor;

static int64_t partial_bytes(const schedule *cuts) {
    return cuts->field_count * cuts->field_bytes;
}

static bool is_segmented(const schedule *cuts) {
    return cuts->length && cuts->stage->code.form == FORM_MAP;
}

int64_t tiles_scratch_bytes(const schedule *cuts) {
    return program_slot_bytes(&cuts->stage->code) + cuts->partial_count * partial_bytes(cuts) +
           (is_segmented(cuts) ? (int64_t)cuts->field_count * SEGMENT_BYTES
                               : packing_bytes(cuts, cuts->tile_lanes, cuts->tile_rows));
}

int64_t tiles_shared_bytes(const stage_run *run) {
    return run->cuts->chunks > 1 ? run->tasks * partial_bytes(run->cuts) : 0;
}

void tiles_count(stage_run *run, int threads) {
    int64_t grain = run->cuts->stage->grain;
    run->tiles =
        grain ? divide_up(run->cuts->length, grain) : schedule_tiles(run->cuts, run->first_extent);
    run->tasks = run->cuts->chunks > 1 ? run->tiles * run->cuts->chunks
                 : threads == 1        ? 1
                                       : lesser(run->tiles, (int64_t)threads * TASKS_PER_THREAD);
}

static int64_t extent_of(const cursor *c, int axis) {
    return axis == 0 ? c->run->first_extent : c->nest->extents[axis];
}

/* How much of a kept axis the tile at hand covers. */
static int64_t covered(const cursor *c, int axis) {
    return axis < 0 ? 1 : lesser(schedule_span(c->cuts, axis), extent_of(c, axis) - c->at[axis]);
}

static void move_to_tile(cursor *c, int64_t index) {
    for (int axis = c->nest->rank - 1; axis >= 0; axis--) {
        if (has_axis(c->nest->reduced, axis)) {
            c->at[axis] = 0;
            continue;
        }
        int64_t span = schedule_span(c->cuts, axis), count = divide_up(extent_of(c, axis), span);
        c->at[axis] = index % count * span;
        index /= count;
    }
    c->width = c->cuts->sheet_pitch ? covered(c, c->cuts->row_axis) * c->cuts->sheet_pitch
                                    : covered(c, c->cuts->width_axis);
}

static void move_to_element(cursor *c, int64_t index) {
    if (!(c->nest->reduced & (c->nest->reduced - 1))) {
        c->at[__builtin_ctzll(c->nest->reduced)] = index;
        return;
    }
    for (int axis = c->nest->rank - 1; axis >= 0; axis--) {
        if (has_axis(c->nest->reduced, axis)) {
            c->at[axis] = index % c->nest->extents[axis];
            index /= c->nest->extents[axis];
        }
    }
}

static int64_t step_of(const stage_access *access, int axis) {
    return axis < 0 ? 0 : access->strides[axis] * access->item;
}

static char *address_of(const cursor *c, const stage_access *access) {
    int64_t element = access->offset + c->run->first * access->strides[0];
    for (int axis = 0; axis < c->nest->rank; axis++)
        element += c->at[axis] * access->strides[axis];
    intptr_t origin = access->array == NO_ARRAY ? 0 : c->run->origins[access->array];
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): an origin may lie outside its memory */
    return (char *)(origin + element * access->item);
}

static void open_packs(cursor *c, int64_t rows, int64_t lanes) {
    c->first_lane = c->at[c->nest->lane_axis];
    c->first_row = c->cuts->row_axis < 0 ? 0 : c->at[c->cuts->row_axis];
    for (int k = 0; k < c->nest->pack_count; k++)
        packing_open(c->cuts, k, &c->packs[k],
                     address_of(c, &c->nest->accesses[c->nest->packs[k].first]), lanes, rows);
}

static void close_packs(const cursor *c) {
    for (int k = 0; k < c->nest->pack_count; k++)
        packing_close(c->cuts, k, &c->packs[k]);
}

/* From one index of an axis to the next, in the access's pack if it has one. Not for lanes. */
static int64_t kernel_step(const cursor *c, const stage_access *access, int axis) {
    if (!access->pack || axis < 0)
        return step_of(access, axis);
    const packed *held = &c->packs[access->pack - 1];
    if (axis == c->nest->field_axis && c->nest->packs[access->pack - 1].along)
        return held->pitch;
    return axis == c->cuts->row_axis ? held->layer_pitch : 0;
}

static char *packed_address(const cursor *c, const stage_access *access) {
    const packed *held = &c->packs[access->pack - 1];
    int row_axis = c->cuts->row_axis, field_axis = c->nest->field_axis;
    int64_t at =
        access->field * held->pitch + (c->at[c->nest->lane_axis] - c->first_lane) * access->item;
    if (row_axis >= 0)
        at += (c->at[row_axis] - c->first_row) * kernel_step(c, access, row_axis);
    if (field_axis != row_axis && c->nest->packs[access->pack - 1].along)
        at += c->at[field_axis] * held->pitch;
    return held->runs + at;
}

/* Memory would be idle while a kernel works on its packs. So the loads of every other field ask for
 * a part of the next structs, and the next packing finds about half of them on their way. */
static long packed_ahead(const cursor *c, const stage_access *access, const char *data) {
    const packed *held = &c->packs[access->pack - 1];
    int64_t step = step_of(access, c->nest->lane_axis);
    if (access->field % 2 || c->cuts->row_axis >= 0 || step != held->fields * access->item)
        return 0;
    int64_t next = held->lanes * (step + (int64_t)access->field * access->item) + PACK_AHEAD;
    return (intptr_t)held->array + next - (intptr_t)data;
}

static void point_at_tile(cursor *c) {
    for (int k = 0; k < c->nest->access_count; k++) {
        const stage_access *access = &c->nest->accesses[k];
        c->operands[k].data = access->pack ? packed_address(c, access) : address_of(c, access);
        if (access->pack)
            c->operands[k].ahead = packed_ahead(c, access, c->operands[k].data);
    }
}

static void call(cursor *c, int64_t rows, int64_t lanes) {
    point_at_tile(c);
    c->work.rows = rows;
    c->work.lanes = lanes;
    c->cuts->function(&c->work);
}

/* Runs `lanes` of one row, and moves the operands on by as many rows and lanes as given. */
static void call_and_move(cursor *c, int64_t lanes, int64_t rows_on, int64_t lanes_on) {
    c->work.lanes = lanes;
    if (lanes)
        c->cuts->function(&c->work);
    for (tile_operand *at = c->operands; at < c->operands + c->nest->access_count; at++)
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): a position is no address */
        at->data = (char *)((intptr_t)at->data + rows_on * at->row_step + lanes_on * at->lane_step);
}

static void map_unaligned(cursor *c, int64_t rows, int64_t lanes) {
    const stage_access *store = c->cuts->unaligned;
    const tile_operand *to = c->operands + (store - c->nest->accesses);
    point_at_tile(c);
    c->work.rows = 1;
    for (int64_t row = 0; row < rows; row++) {
        /* The lines at a row's ends are only partly written, and so have to be read. */
        if (row + 1 < rows) {
            __builtin_prefetch(to->data + to->row_step, 1);
            __builtin_prefetch(to->data + to->row_step + lanes * store->item - 1, 1);
        }
        int64_t gap = (int64_t)(-(uintptr_t)to->data % VECTOR_ALIGNMENT);
        int64_t head = lesser(lanes, gap >> __builtin_ctz(store->item));
        c->work.streaming = 0;
        call_and_move(c, head, 0, head);
        c->work.streaming = c->cuts->streaming;
        call_and_move(c, lanes - head, 1, -head);
    }
}

static void map_tile(cursor *c) {
    int64_t rows = covered(c, c->cuts->row_axis), lanes = covered(c, c->nest->lane_axis);
    open_packs(c, rows, lanes);
    if (c->cuts->unaligned)
        map_unaligned(c, rows, lanes);
    else
        call(c, rows, lanes);
    close_packs(c);
}

static void point_at(const schedule *cuts, char *partial, tile_operand *fields) {
    for (int field = 0; field < cuts->field_count; field++)
        fields[field].data = partial + field * cuts->field_bytes;
}

static void merge(const cursor *c, char *into, char *from) {
    tile_operand a[MAX_FIELDS], b[MAX_FIELDS];
    point_at(c->cuts, into, a);
    point_at(c->cuts, from, b);
    for (int k = 0, field = 0; k < c->nest->reduction_count; k++) {
        c->cuts->merges[k](a + field, b + field, c->width);
        field += 1 + c->nest->reductions[k].paired;
    }
}

/* Computes `count` elements from `start` on, and lays them end to end in the segments. */
static void fill_segments(cursor *c, int64_t start, int64_t count) {
    int lane_axis = c->nest->lane_axis, row_axis = c->cuts->row_axis;
    int64_t length = c->nest->extents[lane_axis];
    tile_operand *fields = c->operands + c->nest->access_count;
    for (int64_t done = 0; done < count;) {
        move_to_element(c, start + done);
        int64_t lanes = lesser(count - done, length - c->at[lane_axis]), rows = 1;
        if (lanes == length && row_axis >= 0)
            rows = lesser((count - done) / length, c->nest->extents[row_axis] - c->at[row_axis]);
        for (int64_t field = 0; field < c->cuts->field_count; field++)
            fields[field].data =
                c->segments + field * SEGMENT_BYTES + done * fields[field].lane_step;
        call(c, rows, lanes);
        done += rows * lanes;
    }
}

/* A call takes the rows of one chain, so that its accumulators stay in the cache while each row is
 * read as a long run. In a sheet, it takes one element of every column. */
static void run_chain(cursor *c, int64_t first, int64_t end, char *partial, bool fresh) {
    int axis = c->cuts->row_axis;
    bool sheet = c->cuts->sheet_pitch;
    point_at(c->cuts, partial, c->operands + c->nest->access_count);
    for (int64_t taken; first < end; first += taken * REDUCE_CHAINS, fresh = false) {
        move_to_element(c, first);
        taken = sheet ? 1
                      : divide_up(lesser(end - first, c->nest->extents[axis] - c->at[axis]),
                                  REDUCE_CHAINS);
        int64_t rows = sheet ? covered(c, axis) : taken;
        c->work.fresh = !fresh ? 0 : sheet ? (int)rows : 1;
        call(c, rows, covered(c, c->nest->lane_axis));
    }
}

/* Reduces the elements from `first` on that are `gap` apart, as the fold by halves does. Going
 * depth first, it needs only a partial for each level. */
/* NOLINTNEXTLINE(misc-no-recursion): the gap doubles, up to REDUCE_CHAINS */
static void fold_chains(cursor *c, int64_t first, int64_t end, int64_t gap, char *partial) {
    if (gap == REDUCE_CHAINS || first + gap >= end) {
        run_chain(c, first, end, partial, true);
        return;
    }
    fold_chains(c, first, end, 2 * gap, partial);
    /* A lone element needs no chain, unless positions need the elements in order. */
    if (first + 3 * gap >= end && c->cuts->field_count == c->nest->reduction_count) {
        run_chain(c, first + gap, end, partial, false);
    } else {
        fold_chains(c, first + gap, end, 2 * gap, partial + partial_bytes(c->cuts));
        merge(c, partial, partial + partial_bytes(c->cuts));
    }
}

static void fold_sheet(const tile *work) {
    cursor *c = (cursor *)((char *)work - offsetof(cursor, work));
    int64_t depth = work->depth;
    c->work.depth = 0;
    fold_chains(c, 0, depth, 1, c->operands[c->nest->access_count].data);
}

/* Each of the next three reduces the `count` elements from `start` on into `partial`. */

static void reduce_rows(cursor *c, int64_t start, int64_t count, char *partial) {
    c->at[c->nest->lane_axis] = start;
    point_at(c->cuts, partial, c->operands + c->nest->access_count);
    open_packs(c, c->width, count);
    call(c, c->width, count);
    close_packs(c);
}

static void reduce_columns(cursor *c, int64_t start, int64_t count, char *partial) {
    int64_t rows = c->cuts->sheet_pitch ? covered(c, c->cuts->row_axis) : 1;
    int64_t lanes = covered(c, c->nest->lane_axis);
    open_packs(c, rows, lanes);
    if (c->nest->code.form == FORM_SHEETS) {
        point_at(c->cuts, partial, c->operands + c->nest->access_count);
        c->work.depth = count;
        call(c, rows, lanes);
    } else {
        fold_chains(c, start, start + count, 1, partial);
    }
    close_packs(c);
}

/* For elements that are not one run of the domain. */
static void reduce_segments(cursor *c, int64_t start, int64_t count, char *partial) {
    fill_segments(c, start, count);
    tile_operand results[MAX_FIELDS];
    tile_block whole = {.work = &(tile){.rows = 1, .lanes = count}, .rows = 1, .lanes = count};
    point_at(c->cuts, partial, results);
    for (int64_t k = 0, field = 0; k < c->nest->reduction_count; k++) {
        const char *values = c->segments + field * SEGMENT_BYTES;
        c->cuts->row_reducers[k](results + field, &whole, values, values + SEGMENT_BYTES,
                                 c->work.slots);
        field += 1 + c->nest->reductions[k].paired;
    }
}

/* Leaves the result in the first partial. */
static void reduce_chunk(cursor *c, int64_t chunk) {
    const schedule *cuts = c->cuts;
    int64_t pitch = partial_bytes(cuts), first = chunk * cuts->chunk_units;
    int64_t units = lesser(cuts->chunk_units, cuts->units - first);
    char *top = c->partials;
    for (int64_t k = 0; k < units; k++, top += pitch) {
        if (k % UNITS_PER_POLL == UNITS_PER_POLL - 1 && interrupt_poll())
            return;
        int64_t start = (first + k) * cuts->unit, count = lesser(cuts->unit, cuts->length - start);
        if (c->nest->code.form == FORM_ROWS)
            reduce_rows(c, start, count, top);
        else if (schedule_has_columns(cuts))
            reduce_columns(c, start, count, top);
        else
            reduce_segments(c, start, count, top);
        for (int64_t carry = k; top > c->partials && (carry & 1 || k == units - 1); carry >>= 1) {
            merge(c, top - pitch, top);
            top -= pitch;
        }
    }
}

static void write_results(const cursor *c, const char *partial) {
    for (int k = 0; k < c->nest->reduction_count; k++, partial += c->cuts->field_bytes) {
        const stage_access *result = &c->nest->reductions[k].result;
        if (c->nest->reductions[k].paired)
            partial += c->cuts->field_bytes;
        char *to = address_of(c, result);
        int64_t rows = c->cuts->sheet_pitch ? covered(c, c->cuts->row_axis) : 1;
        for (int64_t row = 0; row < rows; row++)
            copy_strided(to + row * step_of(result, c->cuts->row_axis),
                         step_of(result, c->cuts->width_axis),
                         partial + row * c->cuts->sheet_pitch * result->item, result->item,
                         covered(c, c->cuts->width_axis), result->item);
    }
}

static void scatter(cursor *c, int64_t start, int64_t end) {
    char *result = address_of(c, &c->nest->reductions->result);
    for (; start < end && !interrupt_poll(); start += SEGMENTED_SPAN) {
        int64_t count = lesser(end - start, SEGMENTED_SPAN);
        fill_segments(c, start, count);
        c->cuts->scatter(result, c->nest->target_count, c->segments, c->segments + SEGMENT_BYTES,
                         count);
    }
}

void tiles_start(const stage_run *run) {
    const stage *nest = run->cuts->stage;
    if (!nest->grain)
        return;
    const stage_access *result = &nest->reductions->result;
    char *first = address_of(&(cursor){.run = run, .nest = nest}, result);
    int64_t bytes = nest->target_count * result->item;
    memcpy(first, &nest->identity, result->item);
    for (int64_t done = result->item, more; done < bytes; done += more) {
        more = lesser(lesser(done, bytes - done), FILL_BYTES);
        memcpy(first + done, first, more);
    }
}

static void set_steps(cursor *c) {
    const stage *nest = c->nest;
    int64_t rows_apart =
        nest->code.form == FORM_COLUMNS && !c->cuts->sheet_pitch ? REDUCE_CHAINS : 1;
    tile_operand *operand = c->operands;
    int depth_axis = nest->code.form == FORM_SHEETS ? __builtin_ctzll(nest->reduced) : -1;
    for (const stage_access *a = nest->accesses; a < nest->accesses + nest->access_count; a++)
        *operand++ = (tile_operand){.lane_step = a->pack ? a->item : step_of(a, nest->lane_axis),
                                    .row_step = kernel_step(c, a, c->cuts->row_axis) * rows_apart,
                                    .depth_step = kernel_step(c, a, depth_axis),
                                    .ahead = schedule_ahead(c->cuts, a, c->run->first_extent)};
    for (int k = 0; k < nest->reduction_count; k++) {
        const stage_reduction *r = &nest->reductions[k];
        int64_t length =
            is_segmented(c->cuts) ? nest->extents[nest->lane_axis] : c->cuts->sheet_pitch;
        int64_t item = dtypes[r->dtype].size;
        *operand++ = (tile_operand){.lane_step = item, .row_step = item * length};
        if (r->paired)
            *operand++ = (tile_operand){.lane_step = 8, .row_step = 8 * length};
    }
}

void tiles_run_task(const stage_run *run, int64_t task, char *scratch) {
    const schedule *cuts = run->cuts;
    cursor c = {.run = run, .cuts = run->cuts, .nest = run->cuts->stage};
    tile_operand operands[STAGE_MAX_OPERANDS];
    packed packs[STAGE_MAX_PACKS];
    c.operands = operands;
    c.packs = packs;
    c.work = (tile){.operands = c.operands,
                    .scalars = c.nest->scalars,
                    .slots = scratch,
                    .streaming = cuts->streaming,
                    .by_elements = fold_sheet};
    c.partials = scratch + program_slot_bytes(&c.nest->code);
    c.segments = c.partials + cuts->partial_count * partial_bytes(cuts);
    packing_start(cuts, c.segments, packs);
    set_steps(&c);

    if (cuts->chunks > 1) {
        if (interrupt_poll())
            return;
        move_to_tile(&c, task / cuts->chunks);
        reduce_chunk(&c, task % cuts->chunks);
        memcpy(run->shared + task * partial_bytes(cuts), c.partials, partial_bytes(cuts));
        return;
    }
    int64_t share = run->tiles / run->tasks, extra = run->tiles % run->tasks;
    int64_t first = task * share + lesser(task, extra), end = first + share + (task < extra);
    if (c.nest->grain) {
        scatter(&c, first * c.nest->grain, lesser(end * c.nest->grain, cuts->length));
        return;
    }
    for (int64_t index = first; index < end && !interrupt_poll(); index++) {
        move_to_tile(&c, index);
        if (cuts->length) {
            reduce_chunk(&c, 0);
            write_results(&c, c.partials);
        } else {
            map_tile(&c);
        }
    }
}

void tiles_finish(const stage_run *run) {
    int64_t chunks = run->cuts->chunks, pitch = partial_bytes(run->cuts);
    cursor c = {.run = run, .cuts = run->cuts, .nest = run->cuts->stage};
    for (int64_t index = 0; chunks > 1 && index < run->tiles; index++) {
        char *partials = run->shared + index * chunks * pitch;
        move_to_tile(&c, index);
        for (int64_t gap = 1; gap < chunks; gap *= 2)
            for (int64_t k = 0; k + gap < chunks; k += 2 * gap)
                merge(&c, partials + k * pitch, partials + (k + gap) * pitch);
        write_results(&c, partials);
    }
}
