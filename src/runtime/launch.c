/* A group runs in one of two ways. Stage by stage, all threads share each stage in turn. In
 * batches, each thread takes a few slabs through all the stages while they are in its cache, and a
 * temporary array exists only for those slabs. */
#include "runtime/launch.h"

#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/float_mode.h"
#include "base/numbers.h"
#include "runtime/bases.h"
#include "runtime/kernels.h"
#include "runtime/memory.h"
#include "runtime/threads.h"
#include "runtime/tiles.h"

enum {
    BATCH_BYTES = 128 << 10,
    BATCHES_PER_THREAD = 4,
    FEWEST_BATCH_LANES = 256,
    TASKS_PER_THREAD = 16,

    /* An output this large would not be in the cache by the time it is read. */
    STREAMING_BYTES = 8 << 20,
    LONG_ROW_BYTES = 2048, /* worth a call of its own, to align it for streaming */
};

typedef struct launching {
    const group *g;
    char *const *data;
    const kernel_lease *kernel;
    schedule cuts[KERNEL_MAX_STAGES];
    int threads;

    /* A thread's scratch holds the origins, then any temporaries, then what tiles need. */
    char *scratch;
    int64_t scratch_pitch, tiles_offset;

    stage_run run;          /* stage by stage */
    int64_t batch, batches; /* in batches: slabs to a batch, and their count */
    int64_t tasks;
} launching;

static atomic_ullong launches;

uint64_t launch_count(void) {
    return atomic_load_explicit(&launches, memory_order_relaxed);
}

static int64_t aligned(int64_t bytes) {
    return round_up(bytes, VECTOR_ALIGNMENT);
}

static int64_t origins_bytes(const group *g) {
    return aligned(g->array_count * (int64_t)sizeof(intptr_t));
}

static bool is_read(const group *g, int array) {
    for (int s = 0; s < g->stage_count; s++)
        for (int k = 0; k < g->stages[s].access_count; k++)
            if (g->stages[s].accesses[k].array == array && !g->stages[s].accesses[k].writes)
                return true;
    return false;
}

static bool should_stream(const group *g, const stage *nest, const stage_access *store) {
    return shape_size(nest->rank, nest->extents) * store->item >= STREAMING_BYTES &&
           g->arrays[store->array].role == ROLE_OUTPUT && store->strides[nest->lane_axis] == 1 &&
           (!nest->reduction_count || nest->code.form == FORM_ROWS) && !is_read(g, store->array);
}

static bool has_aligned_rows(const stage *nest, const stage_access *store) {
    int64_t starts = store->offset;
    for (int axis = 0; axis < nest->rank; axis++)
        starts |= axis == nest->lane_axis ? 0 : store->strides[axis];
    return starts * store->item % VECTOR_ALIGNMENT == 0;
}

static void choose_streaming(const group *g, schedule *cuts) {
    const stage *nest = cuts->stage;
    int stores = 0;
    for (const stage_access *store = nest->accesses; store < nest->accesses + nest->access_count;
         store++) {
        int bit = store->writes << stores;
        stores += store->writes;
        if (!bit || !should_stream(g, nest, store) || cuts->unaligned)
            continue;
        if (!has_aligned_rows(nest, store)) {
            if (cuts->streaming || nest->reduction_count ||
                cuts->tile_lanes * store->item < LONG_ROW_BYTES)
                continue;
            cuts->unaligned = store;
        }
        cuts->streaming |= bit;
    }
}

/* Gives the most scratch that a stage needs. */
static int64_t schedule_stages(launching *state, bool batched) {
    const group *g = state->g;
    int64_t bytes = 0;
    for (int s = 0; s < g->stage_count; s++) {
        const stage *nest = &g->stages[s];
        schedule *cuts = &state->cuts[s];
        schedule_make(cuts, nest, state->kernel->stages[s], state->kernel->isa,
                      batched ? nest->extents[0] / g->slabs * state->batch : nest->extents[0],
                      batched ? 1 : schedule_threads(schedule_work(nest)));
        /* A batch may start at any lane of the first axis, aligned or not. */
        if (!batched || nest->lane_axis)
            choose_streaming(g, cuts);
        bytes = greater(bytes, tiles_scratch_bytes(cuts));
    }
    return aligned(bytes);
}

/* Lays out the temporaries of `slabs` slabs from `first` on in `memory`, and gives their size. With
 * no memory, it only measures. */
static int64_t place_arrays(const launching *state, char *memory, int64_t first, int64_t slabs) {
    const group *g = state->g;
    intptr_t *origins = (intptr_t *)memory;
    int64_t end = origins_bytes(g);
    for (int k = 0; k < g->array_count; k++) {
        bool temporary = g->arrays[k].role == ROLE_TEMPORARY;
        int64_t slab = g->arrays[k].bytes / g->slabs;
        if (memory)
            origins[k] =
                temporary ? (intptr_t)memory + end - first * slab : (intptr_t)state->data[k];
        end += temporary ? aligned(slab * slabs) : 0;
    }
    return end;
}

static void stage_task(void *context, int64_t task, int thread) {
    const launching *state = context;
    tiles_run_task(&state->run, task,
                   state->scratch + state->tiles_offset + thread * state->scratch_pitch);
}

static jf_status run_stage_by_stage(launching *state) {
    const group *g = state->g;
    stage_run runs[KERNEL_MAX_STAGES];
    int threads[KERNEL_MAX_STAGES], most_threads = 1;
    int64_t shared_bytes = 0;
    state->scratch_pitch = schedule_stages(state, false);
    const int count = g->stage_count;
    for (int s = 0; s < count; s++) {
        runs[s] = (stage_run){.cuts = &state->cuts[s], .first_extent = g->stages[s].extents[0]};
        threads[s] = schedule_threads(schedule_work(&g->stages[s]));
        tiles_count(&runs[s], threads[s]);
        most_threads = (int)greater(most_threads, threads[s]);
        shared_bytes = greater(shared_bytes, tiles_shared_bytes(&runs[s]));
    }
    int64_t shared_offset = place_arrays(state, NULL, 0, g->slabs);
    state->tiles_offset = shared_offset + shared_bytes;
    state->scratch = memory_take(state->tiles_offset + most_threads * state->scratch_pitch);
    if (!state->scratch)
        return JF_ERROR_MEMORY;
    place_arrays(state, state->scratch, 0, g->slabs);
    copy_bases(g, state->data);
    for (int s = 0; s < count; s++) {
        state->run = runs[s];
        state->run.origins = (const intptr_t *)state->scratch;
        state->run.shared = state->scratch + shared_offset;
        tiles_start(&state->run);
        threads_run(threads[s], state->run.tasks, stage_task, state);
        tiles_finish(&state->run);
    }
    return JF_OK;
}

static void batch_task(void *context, int64_t task, int thread) {
    const launching *state = context;
    const group *g = state->g;
    char *scratch = state->scratch + thread * state->scratch_pitch;
    int64_t share = divide_up(state->batches, state->tasks) * state->batch;
    int64_t end = lesser((task + 1) * share, g->slabs);
    for (int64_t first = task * share; first < end; first += state->batch) {
        place_arrays(state, scratch, first, state->batch);
        for (int s = 0; s < g->stage_count; s++) {
            int64_t rows = g->stages[s].extents[0] / g->slabs;
            stage_run run = {.cuts = &state->cuts[s],
                             .origins = (const intptr_t *)scratch,
                             .first = first * rows,
                             .first_extent = lesser(state->batch, end - first) * rows};
            tiles_count(&run, 1);
            tiles_run_task(&run, 0, scratch + state->tiles_offset);
        }
    }
}

static jf_status run_in_batches(launching *state) {
    state->tiles_offset = place_arrays(state, NULL, 0, state->batch);
    state->scratch_pitch = state->tiles_offset + schedule_stages(state, true);
    state->scratch = memory_take(state->threads * state->scratch_pitch);
    if (!state->scratch)
        return JF_ERROR_MEMORY;
    state->tasks = lesser(state->batches, (int64_t)state->threads * TASKS_PER_THREAD);
    threads_run(state->threads, state->tasks, batch_task, state);
    return JF_OK;
}

/* How many slabs make a batch. */
static int64_t choose_batch(const group *g, int threads) {
    double slab_bytes = 1;
    for (int k = 0; k < g->array_count; k++)
        slab_bytes += (double)g->arrays[k].bytes / (double)g->slabs;
    int64_t batch = (int64_t)(BATCH_BYTES / slab_bytes);
    if (threads > 1)
        batch = lesser(batch, g->slabs / ((int64_t)threads * BATCHES_PER_THREAD));
    for (int s = 0; s < g->stage_count; s++) {
        const stage *nest = &g->stages[s];
        if (nest->lane_axis == 0 && nest->rank > 1)
            batch = greater(batch, divide_up(FEWEST_BATCH_LANES, nest->extents[0] / g->slabs));
    }
    return greater(batch, 1);
}

static jf_status run_stages(launching *state) {
    const group *g = state->g;
    if (g->stage_count == 1)
        return run_stage_by_stage(state);
    double work = 0;
    for (int s = 0; s < g->stage_count; s++)
        work += schedule_work(&g->stages[s]);
    state->threads = schedule_threads(work);
    state->batch = choose_batch(g, state->threads);
    state->batches = divide_up(g->slabs, state->batch);
    return state->batches >= 2 * (int64_t)state->threads ? run_in_batches(state)
                                                         : run_stage_by_stage(state);
}

/* The outputs start as zeros, so that what a user's kernel leaves alone is the same every time. */
static jf_status run_call(const launching *state) {
    const stage *call = &state->g->stages[0];
    tile_operand operands[JF_MAX_CODE_ARRAYS + MAX_CALL_OUTPUTS];
    for (int k = 0; k < call->access_count; k++) {
        const stage_access *access = &call->accesses[k];
        char *data = state->data[k];
        operands[k] = (tile_operand){.data = data ? data + access->offset * access->item : NULL};
        if (data && access->writes)
            memset(data, 0, state->g->arrays[k].bytes);
    }
    state->kernel->stages[0](&(tile){.operands = operands, .scalars = call->scalars});
    return JF_OK;
}

static jf_status run_routine(const group *g, char *const *data) {
    routine_array arrays[JF_MAX_CODE_ARRAYS + MAX_CALL_OUTPUTS];
    const int64_t *words = (const int64_t *)g->stages[0].scalars;
    for (int k = 0; k < g->array_count; k++) {
        int rank = (int)words[DESCRIBED_RANK];
        const int64_t *shape = words + DESCRIBED_SHAPE;
        int64_t offset = words[DESCRIBED_OFFSET] * dtypes[words[DESCRIBED_DTYPE]].size;
        arrays[k] = (routine_array){shape_size(rank, shape) ? data[k] + offset : NULL,
                                    words[DESCRIBED_DTYPE], rank, shape, shape + rank};
        words = shape + rank + rank;
    }
    float_mode saved = float_mode_enter();
    copy_bases(g, data);
    jf_status status = g->routine->run(arrays, words);
    float_mode_leave(saved);
    return status;
}

static jf_status run_kernel(const group *g, char *const *data) {
    kernel_lease lease;
    jf_status status = kernel_acquire(g->key, g->key_length, g->stage_count, &lease);
    if (status != JF_OK)
        return status;
    int64_t began = clock_nanoseconds();
    float_mode saved = float_mode_enter();
    launching state = {.g = g, .data = data, .kernel = &lease};
    status = g->calls ? run_call(&state) : run_stages(&state);
    float_mode_leave(saved);
    memory_give(state.scratch);
    kernel_release(&lease, clock_nanoseconds() - began);
    return status;
}

jf_status launch(const group *g, char *const *data) {
    jf_status status = g->routine ? run_routine(g, data) : run_kernel(g, data);
    atomic_fetch_add_explicit(&launches, status == JF_OK, memory_order_relaxed);
    return status;
}
