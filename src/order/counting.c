/* A counting sort of positions. Each value needs a slot of its own: its offset in a narrow range,
 * or else a hash that keeps the values of a sample apart. */
#include <stdatomic.h>
#include <string.h>

#include "order/rows.h"
#include "runtime/threads.h"

enum {
    SLOT_BITS = 11,
    SLOTS = 1 << SLOT_BITS,
    MAX_HASHED = 64, /* values, of which a random hash keeps all apart one time in three */
    HASH_TRIES = 16,
};

_Static_assert((int)SLOTS <= LONG_ROW, "a stretch's tallies must fit its scratch");

typedef struct slot_map {
    uint64_t low, multiplier;
    int shift;
} slot_map;

typedef struct counting {
    const rows *row;
    slot_map map;
    int value_count;
    int64_t values[SLOTS]; /* rising */
    int64_t owners[SLOTS]; /* the key of each slot; for a free one, some other slot's */
    atomic_bool surprised; /* by a key that is not among the values */

    /* For each stretch and each slot, how many keys it has, and later where the next goes. */
    int64_t (*tallies)[SLOTS];
} counting;

static inline uint64_t slot_of(slot_map map, int64_t key) {
    return ((uint64_t)key - map.low) * map.multiplier >> map.shift;
}

/* False if two values share a slot. */
static bool assign_slots(counting *job) {
    for (int slot = 0; slot < SLOTS; slot++)
        job->owners[slot] = job->values[0];
    for (int k = 0; k < job->value_count; k++)
        job->owners[slot_of(job->map, job->values[k])] = job->values[k];
    for (int k = 0; k < job->value_count; k++)
        if (job->owners[slot_of(job->map, job->values[k])] != job->values[k])
            return false;
    return true;
}

static bool map_by_offset(counting *job, key_survey found) {
    job->map = (slot_map){found.low, 1, __builtin_ctzll(found.bits | (uint64_t)1 << 63)};
    if (slot_of(job->map, found.high) >= SLOTS)
        return false;
    job->value_count = (int)slot_of(job->map, found.high) + 1;
    for (int k = 0; k < job->value_count; k++)
        job->values[k] = (int64_t)(job->map.low + ((uint64_t)k << job->map.shift));
    return assign_slots(job);
}

/* The sample is a small part of the row, so that a row of many values loses little by it. */
static bool map_by_hash(counting *job) {
    const uint64_t golden = 0x9e3779b97f4a7c15;
    int64_t *values = job->values, samples = lesser(job->row->length / 64, SLOTS);
    for (int64_t k = 0; k < samples; k++) {
        int64_t at = (int64_t)(k * golden % job->row->length);
        read_keys(job->row, at, at + 1, values + k);
    }
    sort_keys(job->row->order, true, values, samples, 1);
    job->value_count = 1;
    for (int64_t k = 1; k < samples; k++)
        if (values[k] != values[job->value_count - 1])
            values[job->value_count++] = values[k];
    if (job->value_count > lesser(samples / 4, MAX_HASHED))
        return false;
    job->map = (slot_map){0, golden, 64 - SLOT_BITS};
    for (int tries = 0; tries < HASH_TRIES; tries++, job->map.multiplier *= golden)
        if (assign_slots(job))
            return true;
    return false;
}

static void tally_stretch(void *context, int64_t stretch, int thread) {
    (void)thread;
    counting *job = context;
    const slot_map map = job->map;
    int64_t keys[KEY_BATCH], *tallies = job->tallies[stretch];
    int64_t at = stretch_start(job->row, stretch), end = stretch_start(job->row, stretch + 1);
    memset(tallies, 0, sizeof *job->tallies);
    for (; at < end && !job->surprised; at += KEY_BATCH) {
        int64_t count = read_keys(job->row, at, end, keys), strange = 0;
        for (int64_t i = 0; i < count; i++) {
            uint64_t slot = slot_of(map, keys[i]);
            strange |= keys[i] ^ job->owners[slot];
            tallies[slot]++;
        }
        if (strange)
            job->surprised = true;
    }
}

static void place_stretch(void *context, int64_t stretch, int thread) {
    (void)thread;
    const counting *job = context;
    const slot_map map = job->map;
    int64_t keys[KEY_BATCH], *places = job->tallies[stretch];
    int64_t *positions = (int64_t *)job->row->results;
    int64_t at = stretch_start(job->row, stretch), end = stretch_start(job->row, stretch + 1);
    for (; at < end; at += KEY_BATCH) {
        int64_t count = read_keys(job->row, at, end, keys);
        for (int64_t i = 0; i < count; i++) {
            int64_t *place = positions + places[slot_of(map, keys[i])]++;
            __builtin_prefetch(place + 8, 1);
            *place = at + i;
        }
    }
}

bool count_positions(const rows *row, key_survey found) {
    counting job;
    job.row = row;
    job.tallies = row->scratch;
    atomic_init(&job.surprised, false);
    if (row->order->words > 1 || !(map_by_offset(&job, found) || map_by_hash(&job)))
        return false;
    int stretches = stretch_count(row);
    threads_run(row->threads, stretches, tally_stretch, &job);
    if (job.surprised)
        return false;
    int64_t place = 0;
    for (int k = 0; k < job.value_count; k++)
        for (int stretch = 0; stretch < stretches; stretch++) {
            int64_t *tally = &job.tallies[stretch][slot_of(job.map, job.values[k])];
            place += *tally;
            *tally = place - *tally;
        }
    threads_run(row->threads, stretches, place_stretch, &job);
    return true;
}
