/* Two passes over a mask. The first counts each chunk's true elements, which gives the result's
 * shape and each chunk's place in it. The second lists them. */
#include <string.h>

#include "api/compose.h"
#include "base/numbers.h"
#include "device/routines/routines.h"
#include "runtime/schedule.h"
#include "runtime/threads.h"

enum {
    CHUNK = 1 << 15,
    GROUP = 64, /* elements to a word of bits */
};

typedef struct listing {
    const routine_array *mask;
    int64_t size;
    int64_t *starts;      /* of each chunk in the result, and then the total */
    int64_t *coordinates; /* a row for each axis */
} listing;

static void count_chunk(void *context, int64_t chunk, int thread) {
    (void)thread;
    const listing *job = context;
    const char *mask = job->mask->data + chunk * CHUNK;
    int64_t length = lesser(CHUNK, job->size - chunk * CHUNK);
    uint16_t count = 0;
    for (int64_t i = 0; i < length; i++)
        count += mask[i] != 0;
    job->starts[chunk + 1] = count;
}

static jf_status run_count(const routine_array *arrays, const int64_t *arguments) {
    listing job = {.mask = arrays, .size = arguments[0], .starts = (int64_t *)arrays[1].data};
    int64_t chunks = divide_up(job.size, CHUNK);
    threads_run(schedule_threads((double)job.size / 2), chunks, count_chunk, &job);
    job.starts[0] = 0;
    for (int64_t chunk = 0; chunk < chunks; chunk++)
        job.starts[chunk + 1] += job.starts[chunk];
    return JF_OK;
}

/* A bit for each of GROUP bytes that is not 0. */
static uint64_t true_bits(const char *mask) {
    const uint64_t low = 0x7f7f7f7f7f7f7f7f;
    uint64_t bits = 0;
    for (int k = 0; k < GROUP; k += 8) {
        uint64_t bytes;
        memcpy(&bytes, mask + k, sizeof bytes);
        uint64_t tops = (((bytes & low) + low) | bytes) & ~low;
        bits |= tops * 0x0002040810204081 >> 56 << k;
    }
    return bits;
}

/* Turns row-major positions, which the last row holds, into coordinates. */
static void unravel(const listing *job, int64_t first, int64_t end, int64_t total) {
    int last = job->mask->rank - 1;
    const int64_t *shape = job->mask->shape;
    int64_t at[JF_MAX_DIMS] = {0}, previous = 0;
    for (int64_t i = first; i < end; i++) {
        int64_t position = job->coordinates[last * total + i];
        at[last] += position - previous;
        previous = position;
        for (int axis = last; axis > 0 && at[axis] >= shape[axis]; axis--) {
            int64_t carry = at[axis] - shape[axis] < shape[axis] ? 1 : at[axis] / shape[axis];
            at[axis] -= carry * shape[axis];
            at[axis - 1] += carry;
        }
        for (int axis = 0; axis <= last; axis++)
            job->coordinates[axis * total + i] = at[axis];
    }
}

static void list_chunk(void *context, int64_t chunk, int thread) {
    (void)thread;
    const listing *job = context;
    const char *mask = job->mask->data;
    int64_t total = job->starts[divide_up(job->size, CHUNK)];
    int64_t *positions = job->coordinates + (job->mask->rank - 1) * total;
    int64_t at = chunk * CHUNK, end = lesser(at + CHUNK, job->size);
    int64_t next = job->starts[chunk], stop = job->starts[chunk + 1];
    for (; at + GROUP <= end && next < stop; at += GROUP) {
        uint64_t bits = true_bits(mask + at);
        if (bits == UINT64_MAX && next + GROUP <= stop)
            for (int k = 0; k < GROUP; k++)
                positions[next++] = at + k;
        else
            for (; bits && next < stop; bits &= bits - 1)
                positions[next++] = at + __builtin_ctzll(bits);
    }
    for (; at < end && next < stop; at++)
        if (mask[at])
            positions[next++] = at;
    if (job->mask->rank > 1)
        unravel(job, job->starts[chunk], next, total);
}

static jf_status run_list(const routine_array *arrays, const int64_t *arguments) {
    listing job = {arrays, arguments[0], (int64_t *)arrays[1].data, (int64_t *)arrays[2].data};
    threads_run(schedule_threads((double)job.size * 2), divide_up(job.size, CHUNK), list_chunk,
                &job);
    return JF_OK;
}

static jf_status queue_count(device_id device, const routine_array *arrays,
                             const int64_t *arguments) {
    (void)arguments;
    workspace w = {.device = device};
    count_chunks(&w, arrays, arrays[1].data);
    return workspace_end(&w);
}

static jf_status queue_list(device_id device, const routine_array *arrays,
                            const int64_t *arguments) {
    (void)arguments;
    workspace w = {.device = device};
    list_coordinates(&w, arrays, arrays[1].data, arrays[2].shape[1], arrays[2].data);
    return workspace_end(&w);
}

static jf_status nonzero(jf_var x, const array_facts *facts, jf_var *results) {
    static const routine counter = {
        .name = "nonzero", .run = run_count, .run_on_device = queue_count};
    static const routine lister = {.name = "nonzero", .run = run_list, .run_on_device = queue_list};
    if (facts->rank == 0)
        return fail(JF_ERROR_VALUE, "nonzero: %s has no axes", describe_facts(facts).text);

    jf_var inputs[2] = {jf_astype(x, JF_BOOL)}, coordinates;
    int64_t chunks = divide_up(facts->size, facts->device ? MASK_CHUNK : CHUNK);
    int64_t shape[2] = {facts->rank};
    jf_code_output output = {JF_INT64, 1, (int64_t[]){chunks + 1}};
    TRY(jf_eval(1, inputs));
    TRY(apply_routine(&(routine_call){&counter, 1, 1, &output, 1, &facts->size}, inputs,
                      &inputs[1]));
    TRY(jf_eval(1, &inputs[1]));
    TRY(jf_read(jf_slice(inputs[1], 0, chunks, JF_NONE, 1), &shape[1], sizeof shape[1]));

    output = (jf_code_output){JF_INT64, 2, shape};
    TRY(apply_routine(&(routine_call){&lister, 2, 1, &output, 1, &facts->size}, inputs,
                      &coordinates));
    for (int axis = 0; axis < facts->rank; axis++)
        results[axis] =
            jf_index(coordinates, 1, &(jf_subscript){.kind = JF_SUBSCRIPT_INDEX, .start = axis});
    return JF_OK;
}

jf_status jf_nonzero(jf_var x, jf_var *results) {
    array_facts facts;
    TRY(facts_of(x, &facts));
    if (!results)
        return fail(JF_ERROR_VALUE, "nonzero: the destination is NULL");
    composition composed = compose_begin("nonzero", 1, &x);
    jf_status status = composed.open ? nonzero(x, &facts, results) : JF_OK;
    return compose_end_all(&composed, status, facts.rank, results);
}
