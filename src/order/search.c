/* jf_searchsorted and jf_isin. A batch of binary searches takes each step together, without a
 * branch, so their cache misses overlap. Only the elements that they meet become keys. */
#include <string.h>

#include "api/compose.h"
#include "base/numbers.h"
#include "order/keys.h"
#include "runtime/memory.h"
#include "runtime/schedule.h"

enum {
    BATCH = 256,
    FEW_MEMBERS = 16, /* are compared one by one */

    /* A set of integers becomes a table, if that takes at most so many bits for each element. */
    TABLE_BITS_PER_ELEMENT = 32,
};

typedef struct searching {
    ordering order;
    const char *sorted, *values;
    int64_t length, count;
    char *results;
    bool right;

    int64_t few[FEW_MEMBERS];
    uint64_t *table; /* a bit for each key from `low` on, and then a clear one at `span` */
    uint64_t low, span;
} searching;

typedef struct batch {
    int64_t count;
    int64_t keys[2][BATCH];
} batch;

static void read_batch(const searching *job, const char *elements, int64_t count, batch *read) {
    read->count = count;
    encode_wide(&job->order, elements, count, (int64_t *)read->keys, BATCH);
}

static inline void gather_each(char *to, const char *from, const int64_t *places, int64_t count,
                               int size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * size, from + places[i] * size, size);
}

/* The keys that lie `ahead` of each place in the sorted vector. */
static void probe(const searching *job, const int64_t *places, int64_t ahead, int64_t count,
                  batch *met) {
    char elements[BATCH * 16];
    const char *from = job->sorted + ahead * job->order.size;
    switch (job->order.size) {
    case 1:
        gather_each(elements, from, places, count, 1);
        break;
    case 2:
        gather_each(elements, from, places, count, 2);
        break;
    case 4:
        gather_each(elements, from, places, count, 4);
        break;
    case 8:
        gather_each(elements, from, places, count, 8);
        break;
    default:
        gather_each(elements, from, places, count, 16);
    }
    read_batch(job, elements, count, met);
}

/* Moves each place on by `step` if the element met there belongs before the value. */
static void advance(const searching *job, const batch *values, const batch *met, int64_t step,
                    int64_t *places) {
    const int64_t *a = met->keys[0], *b = values->keys[0];
    if (job->order.words == 1) {
        job->order.loops->advance(a, b, values->count, job->right, step, places);
        return;
    }
    for (int64_t i = 0; i < values->count; i++) {
        bool second = met->keys[1][i] < values->keys[1][i] + job->right;
        places[i] += step & -(int64_t)(a[i] < b[i] + second);
    }
}

/* Whatever the vector holds, each place ends between `first` and `last`. */
static void search_between(const searching *job, const batch *values, int64_t first, int64_t last,
                           int64_t *places) {
    batch met;
    for (int64_t i = 0; i < values->count; i++)
        places[i] = first;
    for (int64_t left = last - first; left > 0;) {
        int64_t step = greater(left / 2, 1);
        probe(job, places, step - 1, values->count, &met);
        advance(job, values, &met, step, places);
        left -= step;
    }
}

/* Values that come in order lie close together, so the batch's ends are sought first. */
static void search(const searching *job, const batch *values, int64_t *places) {
    const int64_t *keys = values->keys[0];
    int64_t bounds[2] = {0, job->length};
    if (job->order.words == 1 && values->count == BATCH &&
        job->order.loops->rising[true](keys, BATCH))
        search_between(job, &(batch){2, {{keys[0], keys[BATCH - 1]}}}, 0, job->length, bounds);
    search_between(job, values, bounds[0], bounds[1], places);
}

static void search_piece(void *context, int64_t begin, int64_t end) {
    const searching *job = context;
    batch values;
    for (int64_t at = begin; at < end; at += BATCH) {
        read_batch(job, job->values + at * job->order.size, lesser(BATCH, end - at), &values);
        search(job, &values, (int64_t *)job->results + at);
    }
}

static void find_by_search(const searching *job, const batch *values, bool *found) {
    int64_t places[BATCH], last = job->order.words - 1;
    batch met;
    search(job, values, places);
    for (int64_t i = 0; i < values->count; i++)
        places[i] = lesser(places[i], job->length - 1);
    probe(job, places, 0, values->count, &met);
    for (int64_t i = 0; i < values->count; i++)
        found[i] = (met.keys[0][i] == values->keys[0][i]) &
                   (met.keys[last][i] == values->keys[last][i]) &
                   (met.keys[0][i] <= last_number(&job->order));
}

static void find_in_table(const searching *job, const batch *values, bool *restrict found) {
    for (int64_t i = 0; i < values->count; i++) {
        uint64_t bit = (uint64_t)values->keys[0][i] - job->low;
        bit = bit < job->span ? bit : job->span;
        found[i] = job->table[bit / 64] >> bit % 64 & 1;
    }
}

static bool has_few_members(const searching *job) {
    return job->length == 0 || (job->length <= FEW_MEMBERS && job->order.words == 1);
}

static void find_piece(void *context, int64_t begin, int64_t end) {
    const searching *job = context;
    batch values;
    for (int64_t at = begin; at < end; at += BATCH) {
        bool *found = (bool *)job->results + at;
        read_batch(job, job->values + at * job->order.size, lesser(BATCH, end - at), &values);
        if (job->table)
            find_in_table(job, &values, found);
        else if (has_few_members(job))
            job->order.loops->match(values.keys[0], values.count, job->few, job->length, found);
        else
            find_by_search(job, &values, found);
    }
}

static jf_status make_table(searching *job) {
    batch members;
    probe(job, (int64_t[]){0, job->length - 1}, 0, 2, &members);
    job->low = members.keys[0][0];
    uint64_t last = members.keys[0][1] - job->low;
    if (last / TABLE_BITS_PER_ELEMENT > (uint64_t)job->count)
        return JF_OK;
    job->span = last + 1;
    size_t bytes = (job->span / 64 + 1) * sizeof *job->table;
    if (!(job->table = (uint64_t *)memory_take(bytes)))
        return error_status();
    memset(job->table, 0, bytes);
    for (int64_t at = 0; at < job->length; at += BATCH) {
        read_batch(job, job->sorted + at * job->order.size, lesser(BATCH, job->length - at),
                   &members);
        for (int64_t i = 0; i < members.count; i++) {
            uint64_t bit = members.keys[0][i] - job->low;
            job->table[bit / 64] |= (uint64_t)1 << bit % 64;
        }
    }
    return JF_OK;
}

static searching searching_of(const routine_array *arrays) {
    return (searching){.order = ordering_of(arrays->dtype, false),
                       .sorted = arrays[0].data,
                       .values = arrays[1].data,
                       .length = arrays[0].shape[0],
                       .count = shape_size(arrays[1].rank, arrays[1].shape),
                       .results = arrays[2].data};
}

static int threads_for(const searching *job) {
    return schedule_threads(4 * (double)job->count * bit_width(job->length | 1));
}

static jf_status run_searchsorted(const routine_array *arrays, const int64_t *arguments) {
    searching job = searching_of(arrays);
    job.right = arguments[0];
    for_pieces(threads_for(&job), job.count, search_piece, &job);
    return JF_OK;
}

static jf_status run_isin(const routine_array *arrays, const int64_t *arguments) {
    (void)arguments;
    searching job = searching_of(arrays);
    if (has_few_members(&job)) {
        encode_wide(&job.order, job.sorted, job.length, job.few, 0);
        while (job.length && job.few[job.length - 1] > last_number(&job.order))
            job.length--;
    } else if (dtype_is_integer(arrays->dtype)) {
        TRY(make_table(&job));
    }
    for_pieces(threads_for(&job), job.count, find_piece, &job);
    memory_give(job.table);
    return JF_OK;
}

static jf_status search_there(device_id device, const routine_array *arrays, search_answer answer) {
    workspace w = {.device = device};
    search_on_device(&w, &(device_search){order_on_device(arrays->dtype, false), answer,
                                          arrays[0].shape[0],
                                          shape_size(arrays[1].rank, arrays[1].shape),
                                          arrays[0].data, arrays[1].data, arrays[2].data});
    return workspace_end(&w);
}

static jf_status queue_searchsorted(device_id device, const routine_array *arrays,
                                    const int64_t *arguments) {
    return search_there(device, arrays, arguments[0] ? SEARCH_RIGHT : SEARCH_LEFT);
}

static jf_status queue_isin(device_id device, const routine_array *arrays,
                            const int64_t *arguments) {
    (void)arguments;
    return search_there(device, arrays, SEARCH_WHETHER);
}

static jf_var in_dtype(jf_var x, const array_facts *facts, jf_dtype dtype) {
    return facts->dtype == dtype && !facts->weak ? x : jf_astype(x, dtype);
}

static bool is_whole(const array_facts *facts) {
    return facts->dtype == JF_BOOL || dtype_is_integer(facts->dtype);
}

static jf_dtype without_bool(jf_dtype dtype) {
    return dtype == JF_BOOL ? JF_UINT8 : dtype;
}

static jf_var searchsorted(jf_var sorted, jf_var values, bool right) {
    static const routine searcher = {
        .name = "searchsorted", .run = run_searchsorted, .run_on_device = queue_searchsorted};
    array_facts vector, sought;
    CHECK_OR_REFUSE(facts_of(sorted, &vector));
    CHECK_OR_REFUSE(facts_of(values, &sought));
    if (vector.rank != 1)
        return REFUSAL(JF_ERROR_VALUE, "searchsorted: %s is not a vector",
                       describe_facts(&vector).text);

    /* Integers are sought in the vector's dtype. Any that it cannot hold lie beyond its ends. */
    bool whole = is_whole(&vector) && is_whole(&sought);
    jf_dtype dtype = without_bool(vector.dtype);
    if (whole)
        values = in_dtype(values, &sought, sought.dtype);
    else
        CHECK_OR_REFUSE(jf_result_type(2, (jf_var[]){sorted, values}, &dtype));
    jf_var inputs[] = {in_dtype(sorted, &vector, dtype), in_dtype(values, &sought, dtype)}, places;
    jf_code_output output = {JF_INT64, sought.rank, sought.shape};
    apply_routine(&(routine_call){&searcher, 2, 1, &output, 1, &(int64_t){right}}, inputs, &places);
    if (!whole || jf_can_cast(sought.dtype, dtype))
        return places;
    jf_var beyond = jf_where(jf_less(values, jf_int(0)), jf_int(0), jf_int(vector.size));
    return jf_where(jf_equal(inputs[1], values), places, beyond);
}

jf_var jf_searchsorted(jf_var sorted, jf_var values, bool right) {
    COMPOSE("searchsorted", searchsorted(sorted, values, right), sorted, values);
}

static jf_var isin(jf_var x, jf_var set) {
    static const routine finder = {.name = "isin", .run = run_isin, .run_on_device = queue_isin};
    array_facts sought, members;
    CHECK_OR_REFUSE(facts_of(x, &sought));
    CHECK_OR_REFUSE(facts_of(set, &members));
    if (members.rank == 0)
        return jf_equal(x, set);
    if (sought.weak)
        return jf_any(jf_equal(x, set), JF_ALL_AXES, false);

    /* A signed dtype and uint64 have no common one. They agree on numbers whose top bit is clear.
     */
    jf_dtype dtype = without_bool(dtype_promote(sought.dtype, members.dtype));
    bool mixed_signs = is_whole(&sought) && is_whole(&members) && dtype_is_float(dtype);
    dtype = mixed_signs ? JF_INT64 : dtype;
    jf_var sorted = jf_sort(jf_reshape(in_dtype(set, &members, dtype), JF_LIST(-1)), 0, false);
    jf_var inputs[] = {sorted, in_dtype(x, &sought, dtype)}, found;
    jf_code_output output = {JF_BOOL, sought.rank, sought.shape};
    apply_routine(&(routine_call){&finder, 2, 1, &output, 0, NULL}, inputs, &found);
    return mixed_signs ? jf_logical_and(found, jf_greater_equal(inputs[1], jf_int(0))) : found;
}

jf_var jf_isin(jf_var x, jf_var set) {
    COMPOSE("isin", isin(x, set), x, set);
}
