/* The Chrome trace. Any thread may call these, and none fails a job. */
#ifndef JF_RUNTIME_TRACE_H
#define JF_RUNTIME_TRACE_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/clock.h"

/* Who wants to hear of launches. They share a word, so that a launch makes one load. */
enum {
    WATCH_TRACE = 1,
    WATCH_PROFILE = 2,
};

enum {
    TRACE_TRACKS = 1024
};

extern atomic_uint watchers;

static inline bool is_watching(unsigned who) {
    return atomic_load_explicit(&watchers, memory_order_relaxed) & who;
}

/* Ends the present trace, and starts one in `path` unless that is NULL. False, with nothing
 * changed, if it is not a regular file that can be written. Needs the settings' lock, which keeps
 * forks out. */
bool trace_open(const char *path);

/* The time, or 0 if there is no trace. */
static inline int64_t trace_begin(void) {
    return is_watching(WATCH_TRACE) ? clock_nanoseconds() : 0;
}

/* A text, or for NULL a number. A list ends with one that has no name. */
typedef struct trace_detail {
    const char *name, *text;
    int64_t number;
} trace_detail;

/* Something that this thread did from `began` on. */
void trace_span(const char *category, const char *name, int64_t began, int64_t nanoseconds,
                const trace_detail *details);

/* The same for something that no thread did, on a track with a number below TRACE_TRACKS. */
void trace_track_span(int track, const char *track_name, const char *category, const char *name,
                      int64_t began, int64_t nanoseconds, const trace_detail *details);

/* This thread's part in a job of the pool. */
void trace_share(int64_t began, int64_t tasks);

#endif
