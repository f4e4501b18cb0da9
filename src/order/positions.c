/* A stable sort of positions, by an unstable sort of integers. Each element becomes an item: as
 * many leading bits of its key as fit, and below them its position. Where the bits left out could
 * matter, each run of items that tie is sorted again, in the same way, within its narrower range. A
 * round settles all the bits that fit, so there are few. */
#include "base/numbers.h"
#include "order/rows.h"
#include "runtime/threads.h"

enum {
    LOOKAHEAD = 48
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
    for (int64_t i = 1; i < count; i++) {
        __builtin_prefetch(keys + run[lesser(i + LOOKAHEAD, count - 1)]);
        found = merged(found, survey_of(keys[run[i]]));
    }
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

static void count_up(int64_t *positions, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++)
        positions[i] = i;
}

static void rank_short_rows(const rows *job, ranking row) {
    const key_loops *loops = job->order->loops;
    encode_wide(job->order, job->elements, row.pitch, job->scratch, row.pitch);
    for (int64_t k = 0; k < job->count; k++) {
        key_survey found = loops->survey(row.keys, job->length);
        if (found.rising && job->order->words == 1) {
            count_up(row.items, 0, job->length);
        } else {
            choose_format(&row, found, 0);
            loops->pack(row.keys, 0, job->length, row.format, row.items);
            sort_keys(job->order, true, row.items, job->length, 1);
            unpack(&row, row.items, job->length);
        }
        row.keys += job->length;
        row.items += job->length;
    }
}

typedef struct long_row {
    const rows *job;
    ranking row;
    int count;
    int64_t starts[MAX_STRETCHES + 1];
    key_survey surveys[MAX_STRETCHES];
} long_row;

typedef void stretch_function(long_row *state, int stretch, int64_t begin, int64_t end);

typedef struct step {
    long_row *state;
    stretch_function *function;
} step;

static void run_stretch(void *context, int64_t task, int thread) {
    (void)thread;
    const step *job = context;
    job->function(job->state, (int)task, job->state->starts[task], job->state->starts[task + 1]);
}

static void for_stretches(long_row *state, stretch_function *function) {
    threads_run(state->job->threads, state->count, run_stretch, &(step){state, function});
}

static void survey_stretch(long_row *state, int stretch, int64_t begin, int64_t end) {
    int64_t keys[2 * KEY_BATCH];
    for (int64_t at = begin; at < end; at += KEY_BATCH) {
        key_survey found =
            state->job->order->loops->survey(keys, read_keys(state->job, at, end, keys));
        state->surveys[stretch] = at == begin ? found : merged(state->surveys[stretch], found);
    }
}

static void count_up_stretch(long_row *state, int stretch, int64_t begin, int64_t end) {
    (void)stretch;
    count_up(state->row.items, begin, end);
}

/* The keys are stored only if ties will need them. */
static void pack_stretch(long_row *state, int stretch, int64_t begin, int64_t end) {
    (void)stretch;
    const ranking *row = &state->row;
    int64_t *keys = row->next_word < row->order->words ? state->job->scratch : row->items;
    for (int64_t at = begin; at < end; at += KEY_BATCH) {
        int64_t count = lesser(end - at, KEY_BATCH);
        encode_wide(row->order, state->job->elements + at * row->order->size, count, keys + at,
                    row->pitch);
        row->order->loops->pack(keys, at, at + count, row->format, row->items);
    }
}

static void unpack_stretch(long_row *state, int stretch, int64_t begin, int64_t end) {
    (void)stretch;
    unpack(&state->row, state->row.items + begin, end - begin);
}

static void rank_long_row(const rows *job, ranking row) {
    long_row state = {job, row, .count = stretch_count(job)};
    for (int k = 0; k <= state.count; k++)
        state.starts[k] = stretch_start(job, k);

    for_stretches(&state, survey_stretch);
    key_survey found = state.surveys[0];
    for (int k = 1; k < state.count; k++)
        found = merged(found, state.surveys[k]);
    if (found.rising && job->order->words == 1) {
        for_stretches(&state, count_up_stretch);
    } else if (!count_positions(job, found)) {
        choose_format(&state.row, found, 0);
        for_stretches(&state, pack_stretch);
        sort_keys(job->order, true, row.items, job->length, job->threads);
        for (int k = 1; k < state.count; k++)
            state.starts[k] = start_of_tie(&state.row, state.starts[k]);
        for_stretches(&state, unpack_stretch);
    }
}

void sort_positions(const rows *job) {
    ranking first = {.order = job->order,
                     .keys = job->scratch,
                     .pitch = job->count * job->length,
                     .items = (int64_t *)job->results,
                     .format.position_bits = bit_width(job->length)};
    if (job->count == 1 && job->length >= LONG_ROW)
        rank_long_row(job, first);
    else
        rank_short_rows(job, first);
}
