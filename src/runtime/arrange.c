#include "runtime/arrange.h"

#include "base/numbers.h"

enum {
    BATCH_BYTES = 128 << 10,
    BATCHES_PER_THREAD = 4,
    FEWEST_BATCH_LANES = 256,

    /* A halo is computed twice, so a batch is many times as long, if that stays in the cache. */
    HALOS_PER_BATCH = 12,
    CHAIN_BYTES = 2560 << 10,
    TASKS_PER_THREAD = 16,

    /* An output this large would not be in the cache by the time it is read. */
    STREAMING_BYTES = 8 << 20,
    LONG_ROW_BYTES = 2048, /* worth a call of its own, to align it for streaming */
};

static int64_t aligned(int64_t bytes) {
    return round_up(bytes, VECTOR_ALIGNMENT);
}

static int64_t origins_bytes(const group *g) {
    return aligned(g->array_count * (int64_t)sizeof(intptr_t));
}

static bool reads(const stage *nest, int array) {
    for (int k = 0; k < nest->access_count; k++)
        if (nest->accesses[k].array == array && !nest->accesses[k].writes)
            return true;
    return false;
}

static bool is_read(const group *g, int array) {
    for (int s = 0; s < g->stage_count; s++)
        if (reads(&g->stages[s], array))
            return true;
    return false;
}

static bool should_stream(const group *g, const stage *nest, const stage_access *store) {
    int fields = store->pack ? nest->packs[store->pack - 1].spread : 1;
    return shape_size(nest->rank, nest->extents) * store->item * fields >= STREAMING_BYTES &&
           g->arrays[store->array].role == ROLE_OUTPUT && !is_read(g, store->array) &&
           (store->pack || (store->strides[nest->lane_axis] == 1 &&
                            (!nest->reduction_count || nest->code.form == FORM_ROWS)));
}

static bool has_aligned_rows(const stage *nest, const stage_access *store, const char *data) {
    int64_t starts = store->offset | (int64_t)((uintptr_t)data % VECTOR_ALIGNMENT != 0);
    for (int axis = 0; axis < nest->rank; axis++)
        starts |= axis == nest->lane_axis ? 0 : store->strides[axis];
    return starts * store->item % VECTOR_ALIGNMENT == 0;
}

static void choose_streaming(const group *g, schedule *cuts, char *const *data) {
    const stage *nest = cuts->stage;
    int stores = 0;
    for (const stage_access *store = nest->accesses; store < nest->accesses + nest->access_count;
         store++) {
        int bit = store->writes << stores;
        stores += store->writes;
        if (!bit || !should_stream(g, nest, store))
            continue;
        if (store->pack)
            cuts->streaming_packs |= 1 << (store->pack - 1);
        if (store->pack || cuts->unaligned)
            continue;
        if (!has_aligned_rows(nest, store, data ? data[store->array] : NULL)) {
            if (cuts->streaming || nest->reduction_count ||
                cuts->tile_lanes * store->item < LONG_ROW_BYTES)
                continue;
            cuts->unaligned = store;
        }
        cuts->streaming |= bit;
    }
}

/* A batch's first stage would wait for memory while the later ones left it idle. So the costliest
 * stage to read an array asks for the next batch's part of it. */
static void choose_prefetching(arrangement *made) {
    const group *g = made->g;
    for (int array = 0; array < lesser(g->array_count, 64); array++) {
        int first = -1, costliest = -1;
        for (int s = 0; s < g->stage_count; s++) {
            if (!reads(&g->stages[s], array))
                continue;
            first = first < 0 ? s : first;
            if (costliest < 0 ||
                schedule_work(&g->stages[s]) >= schedule_work(&g->stages[costliest]))
                costliest = s;
        }
        bool made_here = g->arrays[array].role != ROLE_INPUT;
        if (!made_here && (costliest == first ||
                           g->arrays[array].bytes / g->slabs * made->batch > 2L * BATCH_BYTES))
            continue;
        for (int s = 0; s < g->stage_count; s++)
            *(s == costliest && !made_here ? &made->cuts[s].fetches_batch
                                           : &made->cuts[s].cached) |= 1ULL << array;
    }
}

/* Gives the most scratch that a stage needs. */
static int64_t schedule_stages(arrangement *made, const kernel_lease *kernel, char *const *data) {
    const group *g = made->g;
    int64_t bytes = 0;
    for (int s = 0; s < g->stage_count; s++) {
        const stage *nest = &g->stages[s];
        schedule *cuts = &made->cuts[s];
        made->stage_threads[s] = made->batch ? 1 : schedule_threads(schedule_work(nest));
        schedule_make(cuts, nest, kernel->stages[s], kernel->isa,
                      made->batch ? slab_extent(g, nest) * (made->batch + nest->halo)
                                  : nest->extents[0],
                      made->stage_threads[s], kernel->choice);
        /* A short batch may start at any lane of the first axis, aligned or not. */
        if (kernel->choice != CHOICE_CACHED_STORES &&
            (!made->batch || nest->lane_axis ||
             made->batch * slab_extent(g, nest) % LANE_GRAIN == 0))
            choose_streaming(g, cuts, data);
        made->streams |= cuts->streaming || cuts->streaming_packs;
        bytes = greater(bytes, tiles_scratch_bytes(cuts));
    }
    return aligned(bytes);
}

int64_t place_arrays(const group *g, char *const *data, char *memory, int64_t first,
                     int64_t slabs) {
    intptr_t *origins = (intptr_t *)memory;
    int64_t end = origins_bytes(g);
    for (int k = 0; k < g->array_count; k++) {
        if (g->arrays[k].role != ROLE_TEMPORARY) {
            if (memory)
                origins[k] = (intptr_t)data[k];
            continue;
        }
        int64_t slab = g->arrays[k].bytes / (g->slabs + g->arrays[k].halo);
        if (memory)
            origins[k] = (intptr_t)memory + end - first * slab;
        end += aligned(slab * (slabs + g->arrays[k].halo));
    }
    return end;
}

static void arrange_stages(arrangement *made) {
    const group *g = made->g;
    int64_t shared_bytes = 0;
    made->threads = 1;
    for (int s = 0; s < g->stage_count; s++) {
        stage_run *run = &made->runs[s];
        *run = (stage_run){.cuts = &made->cuts[s], .first_extent = g->stages[s].extents[0]};
        tiles_count(run, made->stage_threads[s]);
        made->threads = (int)greater(made->threads, made->stage_threads[s]);
        shared_bytes = greater(shared_bytes, tiles_shared_bytes(run));
    }
    made->shared_offset = place_arrays(g, NULL, NULL, 0, g->slabs);
    made->tiles_offset = made->shared_offset + shared_bytes;
    made->scratch_bytes = made->tiles_offset + made->threads * made->scratch_pitch;
}

static void arrange_batches(arrangement *made) {
    choose_prefetching(made);
    made->tiles_offset = place_arrays(made->g, NULL, NULL, 0, made->batch);
    made->scratch_pitch += made->tiles_offset;
    made->scratch_bytes = made->threads * made->scratch_pitch;
    made->tasks = lesser(made->batches, (int64_t)made->threads * TASKS_PER_THREAD);
}

/* How many slabs make a batch. */
static int64_t choose_batch(const group *g, int threads, launch_choice choice) {
    double slab_bytes = 1;
    for (int k = 0; k < g->array_count; k++)
        slab_bytes += (double)g->arrays[k].bytes / (double)g->slabs;
    int64_t batch = (int64_t)((double)choice_scale(choice, BATCH_BYTES) / slab_bytes);
    if (threads > 1)
        batch = lesser(batch, g->slabs / ((int64_t)threads * BATCHES_PER_THREAD));
    int64_t halo = g->stages[0].halo;
    batch = greater(batch, lesser(HALOS_PER_BATCH * halo, (int64_t)(CHAIN_BYTES / slab_bytes)));
    batch = greater(batch, greater(2 * halo, 1));

    /* Where lanes run along the first axis, a batch had best start as a tile does. */
    int64_t grain = 1;
    for (const stage *nest = g->stages; nest < g->stages + g->stage_count; nest++) {
        if (nest->lane_axis == 0 && nest->rank > 1)
            batch = greater(batch, divide_up(FEWEST_BATCH_LANES, slab_extent(g, nest)));
        while (nest->lane_axis == 0 && grain * slab_extent(g, nest) % LANE_GRAIN)
            grain *= 2;
    }
    return batch < grain ? batch : batch / grain * grain;
}

static void choose_way(arrangement *made, launch_choice choice) {
    const group *g = made->g;
    double work = 0;
    for (int s = 0; s < g->stage_count; s++)
        work += schedule_work(&g->stages[s]);
    made->threads = schedule_threads(work);
    made->batch = choose_batch(g, made->threads, choice);
    made->batches = divide_up(g->slabs, made->batch);
    if (made->batches < 2 * (int64_t)made->threads)
        made->batch = 0;
}

void arrange(arrangement *made, const group *g, const kernel_lease *kernel, char *const *data) {
    made->g = g;
    made->batch = made->scratch_bytes = 0;
    made->streams = false;
    if (g->calls) {
        made->cuts[0].function = kernel->stages[0];
        return;
    }
    if (g->stage_count > 1)
        choose_way(made, kernel->choice);
    made->scratch_pitch = schedule_stages(made, kernel, data);
    if (made->batch)
        arrange_batches(made);
    else
        arrange_stages(made);
}
