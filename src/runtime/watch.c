#include "runtime/watch.h"

#include <stdlib.h>
#include <string.h>

#include "base/fork.h"
#include "runtime/builds.h"
#include "runtime/trace.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tallies sums; /* in the order of `compare` */

HOLD_ACROSS_FORK(lock)

void tally_add(tally *sum, const tally *more) {
    sum->launches += more->launches;
    sum->nanoseconds += more->nanoseconds;
    sum->moved.read += more->moved.read;
    sum->moved.written += more->moved.written;
}

static int compare(const tally *a, const tally *b) {
    int order = strcmp(a->kernel.text, b->kernel.text);
    order = order ? order : strcmp(a->tier, b->tier);
    return order || *a->kernel.text ? order : strcmp(a->fused, b->fused);
}

/* The first row that is not before `wanted`. */
static size_t place_of(const tally *wanted) {
    size_t low = 0;
    for (size_t high = sums.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare(&sums.rows[middle], wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_to_profile(const tally *one) {
    size_t place = place_of(one);
    if (place < sums.count && compare(&sums.rows[place], one) == 0) {
        tally_add(&sums.rows[place], one);
        return;
    }
    tally *rows = realloc(sums.rows, (sums.count + 1) * sizeof *rows);
    sums.incomplete |= !rows;
    if (rows) {
        memmove(rows + place + 1, rows + place, (sums.count++ - place) * sizeof *rows);
        rows[place] = *one;
        sums.rows = rows;
    }
}

static void tell_profile(const tally *one) {
    pthread_mutex_lock(&lock);
    if (is_watching(WATCH_PROFILE))
        add_to_profile(one);
    pthread_mutex_unlock(&lock);
}

void watch_launch(const arrangement *how, char *const *data, int64_t began) {
    const group *g = how->g;
    tally one = {.tier = "routine", .launches = 1, .nanoseconds = clock_nanoseconds() - began};
    one.moved = summary_traffic(g, data);
    summary_line(g, one.fused);
    if (!g->routine) {
        one.kernel = build_name(g->key, g->key_length);
        one.tier = tier_name(kernel_tier(g->key, g->key_length, how->cuts[0].function));
    }
    const trace_detail details[] = {{"kernel", one.kernel.text, 0},
                                    {"tier", one.tier, 0},
                                    {"bytes_read", NULL, one.moved.read},
                                    {"bytes_written", NULL, one.moved.written},
                                    {0}};
    if (is_watching(WATCH_TRACE))
        trace_span("launch", one.fused, began, one.nanoseconds, details);
    tell_profile(&one);
}

void watch_device_launch(const group *g, char *const *data, const char *key, int64_t nanoseconds) {
    tally one = {.tier = device_name(g->device), .launches = 1, .nanoseconds = nanoseconds};
    one.moved = summary_traffic(g, data);
    summary_line(g, one.fused);
    if (key)
        one.kernel = build_name(key, strlen(key));
    tell_profile(&one);
}

bool watch_begin_profile(void) {
    pthread_mutex_lock(&lock);
    bool was_idle = !(atomic_fetch_or(&watchers, WATCH_PROFILE) & WATCH_PROFILE);
    pthread_mutex_unlock(&lock);
    return was_idle;
}

bool watch_end_profile(tallies *taken) {
    pthread_mutex_lock(&lock);
    bool was_open = atomic_fetch_and(&watchers, ~(unsigned)WATCH_PROFILE) & WATCH_PROFILE;
    *taken = sums;
    sums = (tallies){0};
    pthread_mutex_unlock(&lock);
    return was_open;
}
