#include "runtime/launch.h"

#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/numbers.h"
#include "device/fused/fused.h"
#include "device/user/code.h"
#include "runtime/bases.h"
#include "runtime/interrupt.h"
#include "runtime/memory.h"
#include "runtime/settings.h"
#include "runtime/threads.h"
#include "runtime/trace.h"
#include "runtime/watch.h"

enum {
    /* Below this many elements, no choice matters and the clock is too coarse to tell. */
    SMALLEST_TUNED = 1 << 18
};

typedef struct launching {
    const arrangement *how;
    char *const *data;
    char *scratch;
    stage_run run; /* stage by stage */
} launching;

static atomic_ullong launches;

uint64_t launch_count(void) {
    return atomic_load_explicit(&launches, memory_order_relaxed);
}

static void stage_task(void *context, int64_t task, int thread) {
    const launching *state = context;
    tiles_run_task(&state->run, task,
                   state->scratch + state->how->tiles_offset + thread * state->how->scratch_pitch);
}

static void run_stage_by_stage(launching *state) {
    const arrangement *how = state->how;
    place_arrays(how->g, state->data, state->scratch, 0, how->g->slabs);
    copy_bases(how->g, state->data);
    for (int s = 0; s < how->g->stage_count; s++) {
        state->run = how->runs[s];
        state->run.origins = (const intptr_t *)state->scratch;
        state->run.shared = state->scratch + how->shared_offset;
        tiles_start(&state->run);
        if (state->run.tasks == 1 && !how->streams)
            stage_task(state, 0, 0);
        else
            threads_run(how->stage_threads[s], state->run.tasks, stage_task, state);
        tiles_finish(&state->run);
    }
}

static void batch_task(void *context, int64_t task, int thread) {
    const launching *state = context;
    const arrangement *how = state->how;
    const group *g = how->g;
    char *scratch = state->scratch + thread * how->scratch_pitch;
    int64_t share = divide_up(how->batches, how->tasks) * how->batch;
    int64_t end = lesser((task + 1) * share, g->slabs);
    for (int64_t first = task * share; first < end && !interrupt_poll(); first += how->batch) {
        place_arrays(g, state->data, scratch, first, how->batch);
        for (int s = 0; s < g->stage_count; s++) {
            int64_t rows = slab_extent(g, &g->stages[s]);
            stage_run run = {.cuts = &how->cuts[s],
                             .origins = (const intptr_t *)scratch,
                             .first = first * rows,
                             .first_extent =
                                 (lesser(how->batch, end - first) + g->stages[s].halo) * rows};
            tiles_count(&run, 1);
            tiles_run_task(&run, 0, scratch + how->tiles_offset);
        }
    }
}

/* The outputs start as zeros, so that what a user's kernel leaves alone is the same every time. */
static void run_call(const launching *state) {
    const stage *call = &state->how->g->stages[0];
    tile_operand operands[JF_MAX_CODE_ARRAYS + MAX_CALL_OUTPUTS];
    for (int k = 0; k < call->access_count; k++) {
        const stage_access *access = &call->accesses[k];
        char *data = state->data[k];
        operands[k] = (tile_operand){.data = data ? data + access->offset * access->item : NULL};
        if (data && access->writes)
            memset(data, 0, state->how->g->arrays[k].bytes);
    }
    state->how->cuts[0].function(&(tile){.operands = operands, .scalars = call->scalars});
}

const int64_t *routine_layouts(const group *g, routine_array *arrays, int64_t *offsets) {
    const int64_t *words = (const int64_t *)g->stages[0].scalars;
    for (int k = 0; k < g->array_count; k++) {
        int rank = (int)words[DESCRIBED_RANK];
        const int64_t *shape = words + DESCRIBED_SHAPE;
        arrays[k] = (routine_array){NULL, words[DESCRIBED_DTYPE], rank, shape, shape + rank};
        offsets[k] = words[DESCRIBED_OFFSET];
        words = shape + rank + rank;
    }
    return words;
}

const int64_t *routine_arrays(const group *g, char *const *data, routine_array *arrays) {
    int64_t offsets[JF_MAX_CODE_ARRAYS + MAX_CALL_OUTPUTS];
    const int64_t *arguments = routine_layouts(g, arrays, offsets);
    for (int k = 0; k < g->array_count; k++)
        if (shape_size(arrays[k].rank, arrays[k].shape))
            arrays[k].data = data[k] + offsets[k] * dtypes[arrays[k].dtype].size;
    return arguments;
}

static jf_status run_routine(const group *g, char *const *data) {
    routine_array arrays[JF_MAX_CODE_ARRAYS + MAX_CALL_OUTPUTS];
    const int64_t *words = routine_arrays(g, data, arrays);
    if (g->device && !g->routine->run_on_device)
        return fail(JF_ERROR_DEVICE, "%s: cannot run on %s", g->routine->name,
                    device_name(g->device));
    return g->device ? g->routine->run_on_device(g->device, arrays, words)
                     : g->routine->run(arrays, words);
}

static void count_launch(const group *g, jf_status status) {
    if (status == JF_OK && !(g->routine && g->routine->transfers))
        atomic_fetch_add_explicit(&launches, 1, memory_order_relaxed);
}

static jf_status launch_on_device(const group *g, char *const *data) {
    for (int k = 0; k < g->array_count; k++) {
        int base = g->arrays[k].base;
        if (base != NO_ARRAY && data[k] != data[base])
            TRY(device_copy(g->device, data[k], data[base], g->arrays[k].bytes));
    }
    float_mode saved = float_mode_enter();
    jf_status status = g->routine ? run_routine(g, data)
                       : g->calls ? code_launch(g->device, g, data)
                                  : fused_launch(g->device, g, data);
    float_mode_leave(saved);
    count_launch(g, status);
    return status;
}

/* Waits for the group, whose row has the name of its first kernel. */
static jf_status profile_on_device(const group *g, char *const *data) {
    arena memory = {0};
    const char *own = g->routine ? NULL : g->key, **keys = &own;
    jf_status status = g->calls ? JF_OK : fused_keys(&memory, g, &keys);
    if (status == JF_OK && !g->routine)
        status = g->calls ? device_prepare(g->device, g->key) : fused_prepare(g->device, g);
    if (status == JF_OK) {
        device_timer *timer = device_start_timer(g->device);
        status = timer ? launch_on_device(g, data) : error_status();
        int64_t nanoseconds = device_stop_timer(g->device, timer);
        if (status == JF_OK)
            watch_device_launch(g, data, *keys, nanoseconds);
    }
    arena_free(&memory);
    return status;
}

static jf_status run_arranged(const arrangement *how, char *const *data, char *scratch) {
    launching state = {.how = how, .data = data, .scratch = scratch};
    if (how->g->routine) {
        copy_bases(how->g, data);
        return run_routine(how->g, data);
    }
    if (how->g->calls)
        run_call(&state);
    else if (how->batch)
        threads_run(how->threads, how->tasks, batch_task, &state);
    else
        run_stage_by_stage(&state);
    return JF_OK;
}

/* An update that runs in its base's memory cannot be undone. It takes one pass over that. */
static bool may_stop(const group *g, char *const *data) {
    for (int k = 0; k < g->array_count; k++)
        if (g->arrays[k].base != NO_ARRAY && data[k] == data[g->arrays[k].base])
            return false;
    return true;
}

jf_status launch_arranged(const arrangement *how, char *const *data, char *scratch) {
    int64_t began = is_watching(WATCH_TRACE | WATCH_PROFILE) ? clock_nanoseconds() : 0;
    interruption work;
    bool starts = interruption_begin(&work, may_stop(how->g, data));
    float_mode saved = float_mode_enter();
    jf_status status = interruption_end(&work, starts ? run_arranged(how, data, scratch) : JF_OK);
    if (began && status == JF_OK)
        watch_launch(how, data, began);
    float_mode_leave(saved);
    count_launch(how->g, status);
    return status;
}

static uint8_t highest_bit(int64_t number) {
    return (uint8_t)(63 - __builtin_clzll(number | 1));
}

/* False if the launch is not to be tuned. */
static bool classify(const group *g, launch_kind *kind) {
    const stage *first = &g->stages[0];
    int64_t size = g->calls ? 0 : shape_size(first->rank, first->extents);
    if (size < SMALLEST_TUNED || !settings_tuning())
        return false;
    *kind = (launch_kind){.size_bits = highest_bit(size),
                          .row_bits = highest_bit(first->extents[first->lane_axis]),
                          .threads = (uint16_t)settings_threads()};
    for (int s = 0; s < g->stage_count; s++)
        for (int axis = 0; axis < g->stages[s].rank; axis++)
            kind->shape = (kind->shape + g->stages[s].extents[axis]) * 0x9e3779b97f4a7c15;
    return true;
}

static jf_status acquire(const group *g, kernel_lease *lease) {
    *lease = (kernel_lease){0};
    return g->routine ? JF_OK : kernel_acquire(g->key, g->key_length, g->stage_count, lease);
}

jf_status launch_acquire(const group *g, kernel_lease *lease) {
    launch_kind kind;
    TRY(acquire(g, lease));
    if (classify(g, &kind))
        kernel_choose(lease, &kind, false);
    return JF_OK;
}

/* A choice may need more scratch than the default does, and must not be why a launch fails. */
static char *arrange_with_scratch(arrangement *how, const group *g, kernel_lease *lease,
                                  char *const *data) {
    for (;; lease->choice = CHOICE_DEFAULT) {
        arrange(how, g, lease, data);
        char *scratch = how->scratch_bytes ? memory_take(how->scratch_bytes) : NULL;
        if (scratch || !how->scratch_bytes || lease->choice == CHOICE_DEFAULT)
            return scratch;
    }
}

jf_status launch(const group *g, char *const *data) {
    if (g->device && is_watching(WATCH_PROFILE) && !(g->routine && g->routine->transfers))
        return profile_on_device(g, data);
    if (g->device)
        return launch_on_device(g, data);
    kernel_lease lease;
    launch_kind kind;
    TRY(acquire(g, &lease));
    bool tuned = classify(g, &kind);
    if (tuned)
        kernel_choose(&lease, &kind, true);
    int64_t began = clock_nanoseconds();
    arrangement how;
    char *scratch = arrange_with_scratch(&how, g, &lease, data);
    jf_status status =
        scratch || !how.scratch_bytes ? launch_arranged(&how, data, scratch) : JF_ERROR_MEMORY;
    memory_give(scratch);
    int64_t nanoseconds = clock_nanoseconds() - began;
    if (tuned && status == JF_OK)
        kernel_judge(&lease, &kind, how.streams, nanoseconds);
    kernel_release(&lease, 1, nanoseconds);
    return status;
}
