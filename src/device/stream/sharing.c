/* The device takes tiles from the first on, and the CPU from the last back. Each side has its share
 * of them by right, and past that takes one only if it would finish before the other could finish
 * all that are left. The share comes from the rates at which the two last worked side by side, as
 * in CALDGEMM (Bach, Kretz, Lindenstruth and Rohr, 2011). */
#include "device/stream/stream.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/numbers.h"
#include "runtime/interrupt.h"
#include "runtime/settings.h"
#include "runtime/trace.h"

enum {
    WHOLE = 1000000, /* a share is the device's part of this */
    UNKNOWN = -1,

    /* A CPU that gets no tile is not measured, so its part grows by this fraction until it is. */
    RECOVERY = 16,
};

typedef enum side {
    SIDE_DEVICE,
    SIDE_HOST
} side;

typedef struct sharing {
    const tiled_job *job;
    int64_t share, boundary; /* the latter is the first tile that is the CPU's by right */
    atomic_bool stopping;

    /* Each side has its own. */
    int64_t taken[2], nanoseconds[2];

    pthread_mutex_t lock;
    pthread_cond_t ended;
    int64_t first, end; /* of the tiles that are left */
    bool has_left[2];
    bool device_is_done;
    jf_status device_status;
    char device_message[ERROR_MESSAGE_SIZE];
} sharing;

static _Atomic uint64_t all_taken[2];

void streams_count(jf_statistics *statistics) {
    statistics->device_tiles = all_taken[SIDE_DEVICE];
    statistics->host_tiles = all_taken[SIDE_HOST];
}

/* ---- Remembering the share: in the device's table, and as a row of the cache ---- */

typedef struct record {
    char *key;
    disk_address address;
    uint64_t hash;
    int64_t share;
} record;

static int64_t read_stored(const record *known) {
    store_identity own = disk_identity(&known->address);
    store_rows found = disk_find(known->address.directory, known->address.hash, known->key);
    int64_t share = UNKNOWN;
    for (size_t i = 0; i < found.count; i++)
        if (is_same_back_end(&found.rows[i].identity, &own) &&
            found.rows[i].code_size == sizeof share)
            memcpy(&share, found.rows[i].code, sizeof share);
    store_rows_free(&found);
    return share >= 0 && share <= WHOLE ? share : UNKNOWN;
}

static jf_status recall(const tiled_job *job, record *known) {
    if (asprintf(&known->key, "stream share\nthreads %d\n%s", settings_threads(), job->key) < 0) {
        known->key = NULL;
        return fail_memory();
    }
    open_device *device = device_lock(job->device);
    if (!device)
        return error_status();
    jf_status status = device_address(device, known->key, &known->address);
    memcpy(&known->hash, known->address.hash.bytes, sizeof known->hash);
    known_share last = device->shares[known->hash % KNOWN_SHARES];
    TRY(device_unlock(device, status));
    known->share = last.hash == known->hash ? last.share : read_stored(known);
    return JF_OK;
}

static int64_t next_share(const sharing *s, int64_t before) {
    if (!s->taken[SIDE_HOST])
        return before == UNKNOWN ? UNKNOWN : before - divide_up(WHOLE - before + 1, RECOVERY);
    double rates[2];
    for (side who = SIDE_DEVICE; who <= SIDE_HOST; who++)
        rates[who] = (double)s->taken[who] / (double)greater(s->nanoseconds[who], 1);
    int64_t measured = (int64_t)(WHOLE * rates[SIDE_DEVICE] / (rates[0] + rates[1]));
    return before == UNKNOWN ? measured : (before + measured) / 2;
}

static void remember(const tiled_job *job, const record *known, int64_t share) {
    open_device *device = share < 0 ? NULL : device_lock_if_open(job->device);
    if (!device)
        return;
    device->shares[known->hash % KNOWN_SHARES] = (known_share){known->hash, share};
    device_unlock(device, JF_OK);

    char text[64];
    snprintf(text, sizeof text, "The device takes %d tiles in a million.\n", (int)share);
    disk_write *writes = NULL;
    disk_add_row(&writes, &known->address, known->key, text, (object_code){&share, sizeof share});
    disk_submit(writes);
}

/* ---- The two sides ---- */

/* The device's first tile is its own, and so is the CPU's if it has a share. */
static bool may_take(const sharing *s, side who) {
    side other = who == SIDE_DEVICE ? SIDE_HOST : SIDE_DEVICE;
    int64_t left = s->end - s->first;
    if (who == SIDE_DEVICE ? s->first < s->boundary : s->end > s->boundary)
        return true;
    if (s->has_left[other])
        return true;
    if (left == 1 && !s->taken[other])
        return false;
    int64_t own = who == SIDE_DEVICE ? s->share : WHOLE - s->share;
    return (double)left * (double)own >= (double)(WHOLE - own);
}

/* False once this side is to take no more. */
static bool take(sharing *s, side who, int64_t *tile) {
    pthread_mutex_lock(&s->lock);
    bool takes = !s->stopping && s->first < s->end && may_take(s, who);
    if (takes)
        *tile = who == SIDE_DEVICE ? s->first++ : --s->end;
    s->taken[who] += takes;
    s->has_left[who] = !takes;
    pthread_mutex_unlock(&s->lock);
    return takes;
}

static jf_status run_device_tiles(sharing *s, pipeline *line) {
    TRY(pipeline_open(line));
    for (int64_t tile; take(s, SIDE_DEVICE, &tile);)
        TRY(pipeline_add(line, tile));
    TRY(pipeline_drain(line));
    s->nanoseconds[SIDE_DEVICE] = clock_nanoseconds() - line->began;
    return JF_OK;
}

static void *feed_device(void *given) {
    sharing *s = given;
    float_mode_enter();
    pipeline line = {.job = s->job, .stopping = &s->stopping};
    s->device_status = run_device_tiles(s, &line);
    if (s->device_status != JF_OK) {
        snprintf(s->device_message, sizeof s->device_message, "%s", error_message());
        s->stopping = true;
    }
    pipeline_close(&line);
    pthread_mutex_lock(&s->lock);
    s->device_is_done = true;
    pthread_cond_signal(&s->ended);
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

static jf_status run_host_tiles(sharing *s) {
    int64_t began = clock_nanoseconds();
    for (int64_t tile; !interrupt_poll() && take(s, SIDE_HOST, &tile);)
        TRY(s->job->on_host(s->job->self, tile));
    s->nanoseconds[SIDE_HOST] = clock_nanoseconds() - began;
    return JF_OK;
}

static void await_device(sharing *s) {
    for (bool done = false; !done;) {
        if (interrupt_poll())
            s->stopping = true;
        int64_t until = clock_nanoseconds() + INTERRUPT_PERIOD_NANOSECONDS;
        pthread_mutex_lock(&s->lock);
        if (!s->device_is_done)
            pthread_cond_clockwait(&s->ended, &s->lock, CLOCK_MONOTONIC,
                                   &(struct timespec){until / 1000000000, until % 1000000000});
        done = s->device_is_done;
        pthread_mutex_unlock(&s->lock);
    }
}

static jf_status run_both(sharing *s) {
    pthread_t feeder;
    bool host_helps = !s->has_left[SIDE_HOST];
    TRY(start_quiet_thread(&feeder, feed_device, s));
    jf_status status = host_helps ? run_host_tiles(s) : JF_OK;
    if (status != JF_OK)
        s->stopping = true;
    await_device(s);
    pthread_join(feeder, NULL);
    if (status == JF_OK && s->device_status != JF_OK)
        return fail(s->device_status, "%s", s->device_message);
    return status;
}

static jf_status run_with_share(sharing *s, int64_t share) {
    int64_t tiles = s->job->tiles;
    s->share = share == UNKNOWN ? WHOLE / 2 : share;
    s->boundary = greater(1, (int64_t)((double)tiles * (double)s->share / WHOLE + 0.5));
    s->end = tiles;
    s->has_left[SIDE_HOST] = s->boundary == tiles;
    int64_t began = trace_begin();
    interruption work;
    bool starts = interruption_begin(&work, true);
    TRY(interruption_end(&work, starts ? run_both(s) : JF_OK));
    for (side who = SIDE_DEVICE; who <= SIDE_HOST; who++)
        all_taken[who] += s->taken[who];
    const trace_detail details[] = {{"share_in_millionths", NULL, s->share},
                                    {"device_tiles", NULL, s->taken[SIDE_DEVICE]},
                                    {"host_tiles", NULL, s->taken[SIDE_HOST]},
                                    {0}};
    if (began)
        trace_span("stream", "stream", began, clock_nanoseconds() - began, details);
    return JF_OK;
}

jf_status share_tiles(const tiled_job *job) {
    sharing s = {.job = job, .lock = PTHREAD_MUTEX_INITIALIZER, .ended = PTHREAD_COND_INITIALIZER};
    if (!settings_cpu_share() || job->tiles == 1)
        return run_with_share(&s, WHOLE);
    record known = {0};
    jf_status status = recall(job, &known);
    if (status == JF_OK)
        status = run_with_share(&s, known.share);
    if (status == JF_OK)
        remember(job, &known, next_share(&s, known.share));
    free(known.key);
    return status;
}
