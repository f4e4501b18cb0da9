/* Streams fused groups. Stages that go slab by slab stay together, and any others are streamed one
 * at a time. Where the cut axis is reduced, each tile leaves a partial result, and those are
 * reduced in the tiles' order afterwards. */
#include "device/stream/cut.h"

#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "graph/make.h"
#include "runtime/bases.h"
#include "runtime/executor.h"
#include "runtime/launch.h"
#include "runtime/memory.h"

enum {
    SMALLEST_STREAMED = 1 << 15, /* elements of a stage */
    LARGEST_BUFFERS = 16 << 20,  /* bytes of one input and one output */

    /* Tiles that start at multiples of this keep vectors aligned. */
    TILE_GRAIN = 64,

    /* Partial results take at most this fraction of the elements that they reduce. */
    FEWEST_REDUCED_UNITS = 16,
};

typedef struct streamed {
    device_id device;
    arena *memory;
    cut how;
    pieces moved;
    int64_t tiles;

    /* Each thread rewrites its own for every tile. The last two are the feeding thread's. */
    group *for_host, *for_copies, *for_device;
    char **device_data;
} streamed;

static void *copy_of(arena *memory, const void *items, int count, int spare, size_t size) {
    char *copy = arena_take(memory, count + spare, size);
    return copy && count ? memcpy(copy, items, count * size) : copy;
}

/* One that may be changed, with room for `spare` more arrays. NULL after a failure. */
static group *copy_group(arena *memory, const group *g, int spare) {
    group *made = copy_of(memory, g, 1, 0, sizeof *g);
    if (!made ||
        !(made->arrays = copy_of(memory, g->arrays, g->array_count, spare, sizeof *g->arrays)))
        return NULL;
    for (stage *s = made->stages; s < made->stages + made->stage_count; s++) {
        int more = s->reduction_count;
        s->extents = copy_of(memory, s->extents, s->rank, 0, sizeof *s->extents);
        s->accesses = copy_of(memory, s->accesses, s->access_count, 0, sizeof *s->accesses);
        s->reductions = copy_of(memory, s->reductions, more, more + 1, sizeof *s->reductions);
        s->code.instructions =
            copy_of(memory, s->code.instructions, s->code.count, more, sizeof(instruction));
        if (!s->extents || !s->accesses || !s->reductions || !s->code.instructions)
            return NULL;
        for (int k = 0; k < operand_count(s); k++) {
            stage_access *access = operand_of(s, k);
            if (!(access->strides = copy_of(memory, access->strides, s->rank, 0, sizeof(int64_t))))
                return NULL;
        }
    }
    return made;
}

static int64_t slabs_of(const stage *nest) {
    return has_axis(nest->reduced, 0) ? 1 : nest->extents[0];
}

static jf_status write_key(arena *memory, group *single) {
    single->key =
        key_write(memory, (const program *[]){&single->stages->code}, 1, &single->key_length);
    return single->key ? JF_OK : JF_ERROR_MEMORY;
}

/* The instruction with a reduction's values, and with `second` its positions. See stage_reduction
 * for the CPU's programs that only store them. */
static int16_t reduced_value(const stage *nest, int reduction, bool second) {
    const instruction *end = nest->code.instructions + nest->code.count;
    if (nest->code.form != FORM_MAP)
        return end[reduction - nest->reduction_count].arguments[second];
    for (int k = reduction; k < nest->reduction_count; k++)
        end -= 1 + nest->reductions[k].paired;
    return end[second].arguments[0];
}

/* ---- Tiles ---- */

static bool cuts_reduction(const cut *how) {
    return has_axis(how->whole->stages->reduced, how->axis);
}

static int64_t result_count(const stage *nest) {
    int64_t count = 1;
    for (int axis = 0; axis < nest->rank; axis++)
        count *= has_axis(nest->reduced, axis) ? 1 : nest->extents[axis];
    return count;
}

/* Makes a copy of the whole into one of its tiles. */
static void move_to_tile(const cut *how, int64_t tile, group *part) {
    const group *whole = how->whole;
    int64_t first = tile * how->tile_units, units = lesser(how->tile_units, how->units - first);
    for (int s = 0; s < whole->stage_count; s++) {
        const stage *from = &whole->stages[s];
        stage *to = &part->stages[s];
        int64_t unit = from->extents[how->axis] / how->units;
        memcpy(to->extents, from->extents, from->rank * sizeof *to->extents);
        to->extents[how->axis] = units * unit;
        for (int k = 0; k < operand_count(from); k++) {
            const stage_access *original = operand_of(from, k);
            stage_access *access = operand_of(to, k);
            int64_t *strides =
                memcpy(access->strides, original->strides, from->rank * sizeof *strides);
            *access = *original;
            access->strides = strides;
            if (k >= from->access_count && cuts_reduction(how))
                access->offset += tile * result_count(from);
            else if (access->array == NO_ARRAY ||
                     whole->arrays[access->array].role != ROLE_TEMPORARY)
                access->offset += first * unit * strides[how->axis];
        }
    }
    part->slabs = whole->stage_count > 1 ? units : slabs_of(part->stages);
    for (int k = 0; k < whole->array_count; k++)
        if (whole->stage_count > 1 && whole->arrays[k].bytes % how->units == 0)
            part->arrays[k].bytes = whole->arrays[k].bytes / how->units * units;
}

static jf_status on_host(void *self, int64_t tile) {
    const streamed *job = self;
    move_to_tile(&job->how, tile, job->for_host);
    return launch(job->for_host, job->how.data);
}

static jf_status send_lasting_piece(const streamed *job, piece *one) {
    char *dense = memory_take(one->bytes);
    if (!dense)
        return error_status();
    piece_copy(&job->how, job->for_copies, 0, one, dense);
    one->block = device_take(job->device, one->bytes);
    jf_status status =
        one->block ? device_upload(job->device, one->block, dense, one->bytes) : error_status();
    memory_give(dense);
    return status;
}

static jf_status send_lasting_pieces(void *self) {
    const streamed *job = self;
    move_to_tile(&job->how, 0, job->for_copies);
    for (piece *one = job->moved.list; one < job->moved.list + job->moved.count; one++)
        if (one->stays)
            TRY(send_lasting_piece(job, one));
    return JF_OK;
}

static jf_status on_device(void *self, pipeline *line, int64_t tile, char *output) {
    const streamed *job = self;
    const slot *input = pipeline_step(line);
    if (!input)
        return error_status();
    int64_t first = tile * job->how.tile_units;
    group *part = job->for_device;
    move_to_tile(&job->how, tile, part);
    for (int k = 0; k < job->moved.count; k++) {
        const piece *one = &job->moved.list[k];
        part->arrays[k] = job->how.whole->arrays[one->array];
        part->arrays[k].bytes = one->role == ROLE_TEMPORARY
                                    ? one->bytes / job->how.tile_units * part->slabs
                                    : one->bytes;
        job->device_data[k] = one->stays                 ? one->block
                              : one->role == ROLE_INPUT  ? input->on_device + one->at
                              : one->role == ROLE_OUTPUT ? output + one->at
                                                         : NULL;
        if (one->role == ROLE_INPUT && !one->stays)
            piece_copy(&job->how, part, first, one, input->on_host + one->at);
    }
    pieces_adopt(&job->moved, first, part);
    TRY(pipeline_send(line, input->on_device, input->on_host, job->moved.input_bytes));
    return launch(part, job->device_data);
}

static void collect(void *self, int64_t tile, const char *output) {
    const streamed *job = self;
    move_to_tile(&job->how, tile, job->for_copies);
    for (const piece *one = job->moved.list; one < job->moved.list + job->moved.count; one++)
        if (one->role == ROLE_OUTPUT)
            piece_copy(&job->how, job->for_copies, tile * job->how.tile_units, one,
                       (char *)output + one->at);
}

/* Leaves a stage as nest.c makes one for a device. */
static void leave_to_device(stage *nest) {
    instruction reductions[STAGE_MAX_RESULTS];
    int count = nest->code.count;
    for (int k = 0; k < nest->reduction_count; k++) {
        const stage_reduction *r = &nest->reductions[k];
        reductions[k] = (instruction){.kind = INSTRUCTION_REDUCE,
                                      .dtype = r->dtype,
                                      .code = r->reducer,
                                      .argument_count = 1 + r->paired};
        for (int second = 0; second <= r->paired; second++)
            reductions[k].arguments[second] = reduced_value(nest, k, second);
        count -= nest->code.form == FORM_MAP ? 1 + r->paired : 1;
    }
    memcpy(nest->code.instructions + count, reductions, nest->reduction_count * sizeof *reductions);
    nest->code.count = count + nest->reduction_count;
    for (int k = 0; k < count; k++)
        nest->code.instructions[k].step = STEP_UNIT;
    nest->code.form = nest->reduction_count ? FORM_ROWS : FORM_MAP;
    nest->lane_axis = nest->rank - 1;
    nest->field_axis = -1;
    nest->pack_count = 0;
}

static jf_status run_tiles(streamed *job) {
    const group *whole = job->how.whole;
    job->for_host = copy_group(job->memory, whole, 0);
    job->for_device = copy_group(job->memory, whole, job->moved.count);
    job->device_data = arena_take(job->memory, job->moved.count, sizeof(char *));
    if (!job->for_host || !job->for_device || !job->device_data)
        return JF_ERROR_MEMORY;
    job->for_device->device = job->device;
    job->for_device->array_count = job->moved.count;
    for (int s = 0; s < whole->stage_count; s++)
        leave_to_device(&job->for_device->stages[s]);
    tiled_job tiled = {job,
                       job->device,
                       whole->key,
                       job->tiles,
                       job->moved.input_bytes,
                       job->moved.output_bytes,
                       on_host,
                       send_lasting_pieces,
                       on_device,
                       collect};
    jf_status status = share_tiles(&tiled);
    for (int k = 0; k < job->moved.count; k++)
        device_give(job->device, job->moved.list[k].block);
    return status;
}

/* ---- Choosing a cut ---- */

static bool can_cut_along(const group *g, int axis) {
    for (const stage *nest = g->stages; nest < g->stages + g->stage_count; nest++) {
        if (nest->grain || nest->halo || (nest->pack_count && nest->field_axis == axis))
            return false;
        for (int k = 0; k < nest->access_count; k++)
            if (nest->accesses[k].writes && !nest->accesses[k].strides[axis])
                return false;
    }
    return true;
}

/* The longest tiles that fit. A quarter of the room is left for the kernels' own scratch. */
static jf_status choose_length(streamed *job, bool *fits) {
    cut *how = &job->how;
    const pieces *moved = &job->moved;
    int64_t room, fewest = cuts_reduction(how) ? FEWEST_REDUCED_UNITS : 1;
    TRY(stream_room(job->device, &room));
    int64_t largest = (int64_t)device_open(job->device)->largest_block;
    if (!(job->for_copies = copy_group(job->memory, how->whole, 0)))
        return JF_ERROR_MEMORY;
    TRY(pieces_open(job->memory, how->whole, &job->moved));
    *fits = false;
    int64_t length = greater(divide_up(how->units, FEWEST_TILES), fewest);
    for (; !*fits && length >= fewest; length = length * 3 / 4) {
        how->tile_units = length > TILE_GRAIN ? length / TILE_GRAIN * TILE_GRAIN : length;
        move_to_tile(how, 0, job->for_copies);
        pieces_find(how, job->for_copies, &job->moved);
        int64_t buffers = moved->input_bytes + moved->output_bytes;
        *fits = (buffers <= LARGEST_BUFFERS || length == fewest) &&
                greater(buffers, moved->other_bytes) <= largest &&
                slots_bytes(moved->input_bytes) + slots_bytes(moved->output_bytes) +
                        moved->other_bytes <=
                    room / 4 * 3;
    }
    job->tiles = divide_up(how->units, how->tile_units);
    *fits &= job->tiles > 1;
    return JF_OK;
}

/* How far apart in memory a stage's neighbours along an axis lie. */
static double spread_along(const stage *nest, int axis) {
    double bytes = 0;
    for (int k = 0; k < operand_count(nest); k++) {
        const stage_access *access = operand_of(nest, k);
        if (access->array != NO_ARRAY)
            bytes += (double)magnitude(access->strides[axis]) * access->item;
    }
    return bytes;
}

/* The outermost in memory, of those that can make enough tiles if any can; or -1. */
static int choose_axis(const group *single, uint64_t tried) {
    const stage *nest = single->stages;
    int best = -1;
    double best_worth = -1;
    for (int axis = 0; axis < nest->rank; axis++) {
        int64_t units =
            nest->extents[axis] / (has_axis(nest->reduced, axis) ? FEWEST_REDUCED_UNITS : 1);
        double worth =
            units >= FEWEST_TILES ? FEWEST_TILES + spread_along(nest, axis) : (double)units;
        if (units > 1 && worth > best_worth && !has_axis(tried, axis) &&
            can_cut_along(single, axis)) {
            best = axis;
            best_worth = worth;
        }
    }
    return best;
}

/* ---- Partial results ---- */

/* A position alone does not say which tile wins, so each paired reduction gets a second, after all
 * the others, that finds its value. False if the stage has no room for those. */
static bool add_best_values(group *single) {
    stage *nest = single->stages;
    for (int k = 0, count = nest->reduction_count; k < count; k++) {
        stage_reduction best = nest->reductions[k];
        if (!best.paired)
            continue;
        if (nest->reduction_count == STAGE_MAX_RESULTS)
            return false;
        best.reducer = best.reducer == REDUCER_ARGMAX ? REDUCER_MAX : REDUCER_MIN;
        best.paired = false;
        best.result.item = dtypes[best.dtype].size;
        single->arrays[single->array_count] = single->arrays[best.result.array];
        single->arrays[single->array_count].bytes = result_count(nest) * best.result.item;
        best.result.array = single->array_count++;
        bool stores = nest->code.form == FORM_MAP;
        nest->code.instructions[nest->code.count] =
            (instruction){.kind = stores ? INSTRUCTION_STORE : INSTRUCTION_REDUCE,
                          .dtype = best.dtype,
                          .code = stores ? 0 : (int)best.reducer,
                          .argument_count = 1,
                          .arguments = {reduced_value(nest, k, false)}};
        nest->code.count++;
        nest->reductions[nest->reduction_count++] = best;
    }
    return true;
}

static jf_status merge_partials(const stage_reduction *r, const int64_t shape[2], char *values,
                                char *positions, void *result) {
    graph_lock();
    node *parts = node_data(r->dtype, 2, shape, &(buffer){.data = values, .borrowed = true});
    node *places =
        positions ? node_data(JF_INT64, 2, shape, &(buffer){.data = positions, .borrowed = true})
                  : NULL;
    node *merged =
        parts && (places || !positions) ? node_reduce(r->reducer, parts, places, 1) : NULL;
    jf_status status =
        merged ? evaluate_into((node *[]){node_retain(merged)}, 1, &result) : error_status();
    node_release(merged);
    graph_unlock();
    return status;
}

static jf_status run_reducing_tiles(streamed *job, const group *single, char *const *data) {
    const stage *nest = job->how.whole->stages;
    char **partial =
        copy_of(job->memory, data, single->array_count, STAGE_MAX_RESULTS, sizeof *data);
    if (!partial)
        return JF_ERROR_MEMORY;
    const int64_t shape[] = {job->tiles, result_count(nest)};
    const stage_reduction *all = nest->reductions;
    int taken = 0, original = single->stages->reduction_count;
    while (taken < nest->reduction_count && (partial[all[taken].result.array] = memory_take(
                                                 shape[0] * shape[1] * all[taken].result.item)))
        taken++;
    job->how.data = partial;
    jf_status status = taken == nest->reduction_count ? run_tiles(job) : error_status();
    for (int k = 0, best = original; status == JF_OK && k < original; k++) {
        char *own = partial[all[k].result.array], *result = data[all[k].result.array];
        status = all[k].paired ? merge_partials(&all[k], shape, partial[all[best++].result.array],
                                                own, result)
                               : merge_partials(&all[k], shape, own, NULL, result);
    }
    while (taken)
        memory_give(partial[all[--taken].result.array]);
    return status;
}

/* ---- Groups ---- */

static bool is_small(const stage *nest) {
    return shape_size(nest->rank, nest->extents) < SMALLEST_STREAMED;
}

static jf_status run_single(streamed *job, const group *single, char *const *data) {
    const stage *nest = single->stages;
    uint64_t tried = is_small(nest) ? UINT64_MAX : 0;
    for (int axis; (axis = choose_axis(single, tried)) >= 0; tried |= (uint64_t)1 << axis) {
        group *whole = copy_group(job->memory, single, STAGE_MAX_RESULTS);
        if (!whole)
            return JF_ERROR_MEMORY;
        job->how = (cut){whole, data, axis, nest->extents[axis], 0};
        bool reduces = cuts_reduction(&job->how), fits = !reduces || add_best_values(whole);
        TRY(write_key(job->memory, whole));
        if (fits)
            TRY(choose_length(job, &fits));
        if (fits)
            return reduces ? run_reducing_tiles(job, single, data) : run_tiles(job);
    }
    return launch(single, data);
}

/* Every array has memory by now. */
static jf_status run_stage(streamed *job, const group *g, int s, char *const *data) {
    group *single = copy_group(job->memory, g, 0);
    if (!single)
        return JF_ERROR_MEMORY;
    single->stages[0] = single->stages[s];
    single->stages[0].halo = 0;
    single->stage_count = 1;
    single->slabs = slabs_of(single->stages);
    for (int k = 0; k < g->array_count; k++) {
        single->arrays[k].role = ROLE_INPUT;
        single->arrays[k].base = NO_ARRAY;
        single->arrays[k].halo = 0;
    }
    for (int k = 0; k < operand_count(single->stages); k++)
        if (operand_of(single->stages, k)->writes)
            single->arrays[operand_of(single->stages, k)->array].role = ROLE_OUTPUT;
    TRY(write_key(job->memory, single));
    return run_single(job, single, data);
}

static jf_status run_stages_apart(streamed *job, const group *g, char *const *data) {
    char **all = copy_of(job->memory, data, g->array_count, 0, sizeof *data);
    if (!all)
        return JF_ERROR_MEMORY;
    jf_status status = JF_OK;
    int ready = 0;
    for (; status == JF_OK && ready < g->array_count; ready++)
        if (g->arrays[ready].role == ROLE_TEMPORARY &&
            !(all[ready] = memory_take(g->arrays[ready].bytes)))
            status = error_status();
    copy_bases(g, data);
    for (int s = 0; status == JF_OK && s < g->stage_count; s++)
        status = run_stage(job, g, s, all);
    while (ready--)
        if (g->arrays[ready].role == ROLE_TEMPORARY)
            memory_give(all[ready]);
    return status;
}

static jf_status run_group(streamed *job, const group *g, char *const *data) {
    bool all_small = true;
    for (int s = 0; s < g->stage_count; s++)
        all_small &= is_small(&g->stages[s]);
    if (all_small)
        return launch(g, data);

    /* A failure half way through an update in place would lose the array. */
    for (int k = 0; k < g->array_count; k++)
        if (g->arrays[k].base != NO_ARRAY && data[k] == data[g->arrays[k].base])
            return launch(g, data);

    bool fits = g->stage_count > 1 && g->slabs >= FEWEST_TILES && can_cut_along(g, 0);
    job->how = (cut){g, data, 0, g->slabs, 0};
    if (fits)
        TRY(choose_length(job, &fits));
    return fits ? run_tiles(job) : run_stages_apart(job, g, data);
}

jf_status stream_stages(device_id device, const group *g, char *const *data) {
    arena memory = {0};
    jf_status status = run_group(&(streamed){.device = device, .memory = &memory}, g, data);
    arena_free(&memory);
    return status;
}
