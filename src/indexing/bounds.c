/* Reads integer arrays as indexes, and checks that they are in range. */
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/numbers.h"
#include "device/routines/routines.h"
#include "indexing/indexing.h"
#include "runtime/schedule.h"
#include "runtime/threads.h"

enum {
    INDEXES_PER_TASK = 64 * PICKS_PER_BLOCK,

    /* A formula for more indexes than this is not stored for the sake of its check. */
    MOST_STORED_INDEXES = 1 << 16,
};

/* The arguments of a check. */
enum {
    BOUND_CALLER,
    BOUND_AXIS,
    BOUND_EXTENT,
    BOUND_INPUTS,
    BOUND_ARGUMENT_COUNT
};

#define WIDEN(DTYPE, type)                                                                         \
    case DTYPE:                                                                                    \
        for (int64_t i = 0; i < count; i++) {                                                      \
            type index;                                                                            \
            memcpy(&index, from + i * step, sizeof index);                                         \
            to[i] = (int64_t)index;                                                                \
        }                                                                                          \
        break

static void widen(int64_t *to, const char *from, int64_t step, int64_t count, jf_dtype dtype) {
    switch (dtype) {
        WIDEN(JF_INT8, int8_t);
        WIDEN(JF_INT16, int16_t);
        WIDEN(JF_INT32, int32_t);
        WIDEN(JF_UINT8, uint8_t);
        WIDEN(JF_UINT16, uint16_t);
        WIDEN(JF_UINT32, uint32_t);
    default:
        WIDEN(JF_INT64, int64_t);
    }
}

const int64_t *load_indexes(const routine_array *array, const walk *w, int64_t first, int count,
                            int64_t *room) {
    for (int64_t done = 0; done < count;) {
        run r = walk_run(w, first + done, first + count);
        const char *from = array->data + r.offsets[0];
        if (r.count == count && dtypes[array->dtype].size == sizeof *room &&
            r.steps[0] == sizeof *room && (uintptr_t)from % sizeof *room == 0)
            return (const int64_t *)from;
        widen(room + done, from, r.steps[0], r.count, array->dtype);
        done += r.count;
    }
    return room;
}

typedef struct checking {
    const routine_array *array;
    walk elements;
    int64_t lowest, highest; /* of the valid indexes, as load_indexes gives them */
    atomic_bool failed;
} checking;

/* The position of the first bad index from `first` up to `end`, or else `end`. */
static int64_t find_bad_index(const checking *job, int64_t first, int64_t end, int64_t *bad) {
    const int64_t lowest = job->lowest, highest = job->highest;
    int64_t room[PICKS_PER_BLOCK];
    for (; first < end; first += PICKS_PER_BLOCK) {
        int count = (int)lesser(PICKS_PER_BLOCK, end - first);
        const int64_t *indexes = load_indexes(job->array, &job->elements, first, count, room);
        /* Signs vectorise on every CPU, which 64-bit comparisons do not. */
        uint64_t signs = 0;
        for (int i = 0; i < count; i++)
            signs |= ((uint64_t)indexes[i] - lowest) | (highest - (uint64_t)indexes[i]);
        for (int i = 0; signs >> 63 && i < count; i++) {
            *bad = indexes[i];
            if (*bad < lowest || *bad > highest)
                return first + i;
        }
    }
    return end;
}

static void check_task(void *context, int64_t task, int thread) {
    checking *job = context;
    int64_t first = task * INDEXES_PER_TASK, bad;
    int64_t end = lesser(first + INDEXES_PER_TASK, job->elements.size);
    (void)thread;
    if (find_bad_index(job, first, end, &bad) < end)
        job->failed = true;
}

static int64_t lowest_index(jf_dtype dtype, int64_t extent) {
    return dtypes[dtype].kind == KIND_SIGNED ? -extent : 0;
}

static jf_status refuse_index(int64_t bad, jf_dtype dtype, const int64_t *arguments) {
    static const char *const names[] = {"index", "take", "take_along_axis"};
    bool negative = dtypes[dtype].kind == KIND_SIGNED && bad < 0;
    return fail(JF_ERROR_INDEX, "%s: %s%" PRIu64 " is out of range for axis %d, of extent %" PRId64,
                names[arguments[BOUND_CALLER]], negative ? "-" : "",
                negative ? -(uint64_t)bad : (uint64_t)bad, (int)arguments[BOUND_AXIS],
                arguments[BOUND_EXTENT]);
}

static jf_status check_array(const routine_array *array, const int64_t *arguments) {
    int64_t extent = arguments[BOUND_EXTENT], bad = 0;
    checking job = {
        .array = array, .lowest = lowest_index(array->dtype, extent), .highest = extent - 1};
    walk_axes(&job.elements, array, 0, array->rank);
    int64_t size = job.elements.size;
    threads_run(schedule_threads(4.0 * (double)size), divide_up(size, INDEXES_PER_TASK), check_task,
                &job);
    if (!job.failed)
        return JF_OK;
    find_bad_index(&job, 0, size, &bad);
    return refuse_index(bad, array->dtype, arguments);
}

static jf_status run_check(const routine_array *arrays, const int64_t *arguments) {
    for (int k = 0; k < arguments[BOUND_INPUTS]; k++)
        TRY(check_array(&arrays[k], arguments));
    *arrays[arguments[BOUND_INPUTS]].data = true;
    return JF_OK;
}

static jf_status await_check(device_id device, const routine_array *arrays,
                             const int64_t *arguments) {
    const int64_t extent = arguments[BOUND_EXTENT];
    const routine_array *passed = arrays + arguments[BOUND_INPUTS];
    for (const routine_array *x = arrays; x < passed; x++) {
        workspace w = {.device = device};
        const index_verdict verdict = check_indexes(
            &w, &(index_reading){x, lowest_index(x->dtype, extent), .extent = extent});
        TRY(workspace_end(&w));
        if (verdict.is_bad)
            return refuse_index(verdict.first_bad, x->dtype, arguments);
    }
    return device_upload(device, passed->data, &(bool){true}, sizeof(bool));
}

static const routine check_routine = {
    .name = "check_indexes", .run = run_check, .strided = true, .run_on_device = await_check};

static jf_var checked(const selection *s, int axis, int count, const jf_var *inputs) {
    const int64_t arguments[] = {s->caller, s->picks[axis].given_axis, s->facts.shape[axis], count};
    const jf_code_output output = {.dtype = JF_BOOL};
    jf_var passed;
    apply_routine(
        &(routine_call){&check_routine, count, 1, &output, BOUND_ARGUMENT_COUNT, arguments}, inputs,
        &passed);
    return passed;
}

jf_status check_now(const selection *s, int axis) {
    const pick *p = &s->picks[axis];
    array_facts facts;
    const void *data;
    int64_t strides[JF_MAX_DIMS];
    TRY(facts_of(p->indexes, &facts));
    if (facts.device && !facts.weak)
        return jf_read(checked(s, axis, 1, &p->indexes), &(bool){false}, sizeof(bool));
    TRY(jf_check(jf_snapshot(p->indexes, &data, strides)));
    return check_array(
        &(routine_array){(char *)data, facts.dtype, facts.rank, facts.shape, strides},
        (int64_t[BOUND_ARGUMENT_COUNT]){s->caller, p->given_axis, s->facts.shape[axis]});
}

jf_status check_unused(const selection *s) {
    for (int axis = 0; axis < s->facts.rank; axis++)
        if (s->picks[axis].indexes.id && jf_ndim(s->picks[axis].indexes) == 0)
            TRY(check_now(s, axis));
    return JF_OK;
}

static bool is_long_formula(jf_var indexes) {
    node_kind kind = kind_beneath(indexes);
    return kind != NODE_DATA && kind != NODE_RESULT && jf_size(indexes) > MOST_STORED_INDEXES;
}

jf_var check_later(const selection *s, int axis) {
    const pick *p = &s->picks[axis];
    jf_var inputs[2] = {apart_from(JF_ABSENT, p->indexes)};
    int count = 1;
    if (is_long_formula(p->indexes)) {
        inputs[0] = jf_min(p->indexes, JF_ALL_AXES, false);
        inputs[count++] = jf_max(p->indexes, JF_ALL_AXES, false);
    }
    return checked(s, axis, count, inputs);
}
