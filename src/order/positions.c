/* A stable sort of positions, by an unstable sort of integers. Each element becomes an item: as
 * many leading bits of its key as fit, and below them its position. Where the bits left out could
 * matter, each run of items that tie is sorted again, in the same way, within its narrower range. A
 * round settles all the bits that fit, so there are few. */
#include "base/numbers.h"
#include "order/rows.h"
#include "runtime/threads.h"

enum {
    MAX_STRETCHES = 256
};

typedef struct ranking {
    const ordering *order;
    const int64_t *keys;
    int64_t pitch; /* from an element's first key to its second */
    int64_t *items;
    item_format format;
    int next_word; /* the key that decides between items that tie; `order->words` if none does */
} ranking;

static void choose_format(ranking *job, key_survey found, int word) {
    int width = bit_width(((uint64_t)found.high - (uint64_t)found.low) | 1);
    job->format.low = found.low;
    job->format.shift = (int)greater(width + job->format.position_bits - 63, 0);
    bool loses_bits = found.bits & (((uint64_t)1 << job->format.shift) - 1);
    job->next_word = loses_bits ? word : word + 1;
}

static key_survey merged(key_survey a, key_survey b) {
    return (key_survey){lesser(a.low, b.low), greater(a.high, b.high), a.bits | b.bits,
                        a.rising && b.rising && a.high <= b.low};
}

static key_survey survey_of(int64_t key) {
    return (key_survey){key, key, key, true};
}

static void unpack(const ranking *job, int64_t *items, int64_t count);

/* Sorts rising positions whose keys tie so far. */
static void break_ties(ranking job, int64_t *run, int64_t count) {
    const int64_t *keys = job.keys + job.next_word * job.pitch;
    key_survey found = survey_of(keys[run[0]]);
    for (int64_t i = 1; i < count; i++)
        found = merged(found, survey_of(keys[run[i]]));
    if (found.rising && job.next_word + 1 == job.order->words)
        return;
    choose_format(&job, found, job.next_word);
    for (int64_t i = 0; i < count; i++)
        run[i] = item_of(job.format, keys[run[i]], run[i]);
    if (!found.rising)
        sort_keys(job.order, true, run, count, 1);
    unpack(&job, run, count);
}

/* Turns sorted items into positions. No tie may reach beyond them. */
static void unpack(const ranking *job, int64_t *items, int64_t count) {
    int64_t mask = ((int64_t)1 << job->format.position_bits) - 1;
    if (job->next_word == job->order->words) {
        for (int64_t i = 0; i < count; i++)
            items[i] &= mask;
        return;
    }
    for (int64_t begin = 0, end = 0; begin < count; begin = end) {
        int64_t last_tied = items[begin] | mask;
        do
            items[end++] &= mask;
        while (end < count && items[end] <= last_tied);
        if (end - begin > 1)
            break_ties(*job, items + begin, end - begin);
    }
}

/* A row is cut into a stretch for each task. */
typedef struct shared_ranking {
    ranking row;
    int64_t starts[MAX_STRETCHES + 1];
    key_survey surveys[MAX_STRETCHES];
} shared_ranking;

static void survey_stretch(void *context, int64_t task, int thread) {
    (void)thread;
    shared_ranking *job = context;
    job->surveys[task] = job->row.order->loops->survey(job->row.keys + job->starts[task],
                                                       job->starts[task + 1] - job->starts[task]);
}

static void pack_stretch(void *context, int64_t task, int thread) {
    (void)thread;
    const shared_ranking *job = context;
    job->row.order->loops->pack(job->row.keys, job->starts[task], job->starts[task + 1],
                                job->row.format, job->row.items);
}

static void unpack_stretch(void *context, int64_t task, int thread) {
    (void)thread;
    const shared_ranking *job = context;
    unpack(&job->row, job->row.items + job->starts[task],
           job->starts[task + 1] - job->starts[task]);
}

static void for_stretches(shared_ranking *job, int count, int threads, task_function *function) {
    if (count == 1)
        function(job, 0, 0);
    else
        threads_run(threads, count, function, job);
}

/* The first of the sorted items that ties with the one at `index`. */
static int64_t start_of_tie(const ranking *job, int64_t index) {
    int bits = job->format.position_bits;
    int64_t low = 0;
    while (low < index) {
        int64_t middle = low + (index - low) / 2;
        if (job->items[middle] >> bits == job->items[index] >> bits)
            index = middle;
        else
            low = middle + 1;
    }
    return index;
}

static void rank_row(shared_ranking *job, int64_t length, int threads) {
    ranking *row = &job->row;
    int count = threads == 1 ? 1 : (int)lesser(divide_up(length, PIECE), MAX_STRETCHES);
    job->starts[0] = 0;
    for (int k = 1; k < count; k++)
        job->starts[k] = length / count * k;
    job->starts[count] = length;

    for_stretches(job, count, threads, survey_stretch);
    key_survey found = job->surveys[0];
    for (int k = 1; k < count; k++)
        found = merged(found, job->surveys[k]);
    if (found.rising && row->order->words == 1) {
        for (int64_t i = 0; i < length; i++)
            row->items[i] = i;
        return;
    }
    choose_format(row, found, 0);
    for_stretches(job, count, threads, pack_stretch);
    if (!found.rising)
        sort_keys(row->order, true, row->items, length, threads);
    for (int k = 1; k < count && row->next_word < row->order->words; k++)
        job->starts[k] = start_of_tie(row, job->starts[k]);
    for_stretches(job, count, threads, unpack_stretch);
}

static void encode_piece(void *context, int64_t begin, int64_t end) {
    const rows *job = context;
    encode_wide(job->order, job->elements + begin * job->order->size, end - begin,
                (int64_t *)job->scratch + begin, job->count * job->length);
}

void sort_positions(const rows *job) {
    int64_t total = job->count * job->length;
    for_pieces(job->threads, total, encode_piece, (void *)job);
    shared_ranking shared;
    for (int64_t at = 0; at < total; at += job->length) {
        shared.row = (ranking){.order = job->order,
                               .keys = (const int64_t *)job->scratch + at,
                               .pitch = total,
                               .items = (int64_t *)job->results + at,
                               .format.position_bits = bit_width(job->length)};
        rank_row(&shared, job->length, job->threads);
    }
}
