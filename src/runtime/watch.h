/* Tells the trace of each launch, and sums launches up by kernel while a profile is being taken. */
#ifndef JF_RUNTIME_WATCH_H
#define JF_RUNTIME_WATCH_H

#include "format.h"
#include "runtime/arrange.h"
#include "runtime/summary.h"

/* A launch that has just ended, for when is_watching says so. */
void watch_launch(const arrangement *how, char *const *data, int64_t began);

/* A group that a device ran in that time, for a profile. `key` is NULL for a routine. */
void watch_device_launch(const group *g, char *const *data, const char *key, int64_t nanoseconds);

/* One kernel on one tier, or one routine. */
typedef struct tally {
    short_text kernel; /* empty for a routine */
    const char *tier;
    char fused[SUMMARY_LINE_SIZE];
    int64_t launches, nanoseconds;
    traffic moved;
} tally;

/* Adds the counts. */
void tally_add(tally *sum, const tally *more);

typedef struct tallies {
    tally *rows; /* to be freed */
    size_t count;
    bool incomplete; /* for want of memory */
} tallies;

/* False if a profile is being taken already, or for the second if none is. */
bool watch_begin_profile(void);
bool watch_end_profile(tallies *taken);

#endif
