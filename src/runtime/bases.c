#include "runtime/bases.h"

#include <string.h>

#include "base/numbers.h"
#include "runtime/schedule.h"
#include "runtime/threads.h"

enum {
    BYTES_PER_TASK = 256 << 10,
    SHORTEST_SKIP = 256, /* bytes */
};

typedef struct copying {
    char *to;
    const char *from;
    int64_t bytes;
} copying;

static void copy_task(void *context, int64_t task, int thread) {
    const copying *job = context;
    int64_t at = task * BYTES_PER_TASK;
    (void)thread;
    memcpy(job->to + at, job->from + at, lesser(BYTES_PER_TASK, job->bytes - at));
}

static void copy_between(const copying *whole, int64_t start, int64_t end) {
    copying job = {whole->to + start, whole->from + start, end - start};
    if (job.bytes <= BYTES_PER_TASK)
        copy_task(&job, 0, 0);
    else
        threads_run(schedule_threads((double)job.bytes), divide_up(job.bytes, BYTES_PER_TASK),
                    copy_task, &job);
}

/* The update's store, if it writes long rows in the order of memory. */
static const stage_access *ordered_store(const group *g) {
    const stage *nest = &g->stages[0];
    if (g->calls)
        return NULL;
    const stage_access *store = &nest->accesses[nest->access_count - 1];
    int last = nest->rank - 1;
    int64_t span = nest->extents[last];
    if (store->strides[last] != 1 || span * store->item < SHORTEST_SKIP)
        return NULL;
    for (int axis = last - 1; axis >= 0; axis--) {
        if (store->strides[axis] < span)
            return NULL;
        span += store->strides[axis] * (nest->extents[axis] - 1);
    }
    return store;
}

/* Copies what lies before each row that will be written, and gives the end of the last. */
static int64_t copy_gaps(const copying *whole, const stage *nest, const stage_access *store) {
    int last = nest->rank - 1;
    int64_t done = 0, rows = shape_size(last, nest->extents);
    for (int64_t row = 0; row < rows; row++) {
        int64_t start = store->offset;
        for (int64_t axis = last - 1, rest = row; axis >= 0; rest /= nest->extents[axis--])
            start += rest % nest->extents[axis] * store->strides[axis];
        copy_between(whole, done, start * store->item);
        done = (start + nest->extents[last]) * store->item;
    }
    return done;
}

void copy_bases(const group *g, char *const *data) {
    for (int k = 0; k < g->array_count; k++) {
        const group_array *array = &g->arrays[k];
        if (array->base == NO_ARRAY || data[k] == data[array->base])
            continue;
        const copying whole = {data[k], data[array->base], array->bytes};
        const stage_access *store = ordered_store(g);
        copy_between(&whole, store ? copy_gaps(&whole, &g->stages[0], store) : 0, whole.bytes);
    }
}
