/* The device's own times, for the trace and for profiles. A span is a pair of events, and is
 * written once both have passed, so tracing makes nothing wait. Its place on the host's clock comes
 * from an anchor: an event that the host saw pass. */
#include "device/state.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "format.h"
#include "runtime/trace.h"

enum {
    /* Clocks drift, and CUDA gives a time as a float. */
    ANCHOR_NANOSECONDS = 500000000,
};

typedef struct span {
    struct span *next;
    void *began, *ended;
    size_t bytes;
    short_text kernel;
    char name[64];
} span;

typedef struct track {
    span *first, *last;
    int64_t written_until;
} track;

typedef struct timeline {
    void *anchor;
    int64_t anchored_at;
    size_t waiting; /* spans that are begun and not written */
    track tracks[QUEUE_COUNT];
} timeline;

static void drop(open_device *device, void *event) {
    if (event)
        device->calls->drop_event(device->context, event);
}

static void write_span(open_device *device, device_queue queue, const span *one) {
    static const char *const queue_names[] = {"work", "uploads", "downloads"};
    timeline *line = device->timeline;
    int64_t since, length;
    if (!is_watching(WATCH_TRACE) ||
        device->calls->nanoseconds_between(device->context, line->anchor, one->began, &since) ||
        device->calls->nanoseconds_between(device->context, one->began, one->ended, &length))
        return;

    /* Viewers need the spans of a track to be apart, whatever rounding or a new anchor does. */
    int64_t began = greater(line->anchored_at + since, line->tracks[queue].written_until);
    length = greater(length, 0);
    line->tracks[queue].written_until = began + length;

    char name[32];
    snprintf(name, sizeof name, "%s %s", device_name(device->id), queue_names[queue]);
    trace_detail details[2] = {0};
    if (*one->kernel.text)
        details[0] = (trace_detail){"kernel", one->kernel.text, 0};
    else if (one->bytes)
        details[0] = (trace_detail){"bytes", NULL, (int64_t)one->bytes};
    trace_track_span(device->id * QUEUE_COUNT + (int)queue, name, "device", one->name, began,
                     length, details);
}

static void drop_first(open_device *device, track *spans) {
    span *one = spans->first;
    spans->first = one->next;
    drop(device, one->began);
    drop(device, one->ended);
    free(one);
    device->timeline->waiting--;
}

void timeline_write(open_device *device) {
    for (int queue = 0; device->timeline && queue < QUEUE_COUNT; queue++) {
        track *spans = &device->timeline->tracks[queue];
        while (spans->first && device->calls->has_passed(device->context, spans->first->ended)) {
            write_span(device, queue, spans->first);
            drop_first(device, spans);
        }
    }
}

static jf_status keep_anchored(open_device *device) {
    timeline *line = device->timeline;
    if (line->anchor &&
        (line->waiting || clock_nanoseconds() - line->anchored_at < ANCHOR_NANOSECONDS))
        return JF_OK;
    drop(device, line->anchor);
    line->anchor = NULL;
    TRY(device->calls->mark(device->context, QUEUE_UPLOAD, &line->anchor));
    jf_status status = device->calls->await(device->context, line->anchor);
    line->anchored_at = clock_nanoseconds();
    return status;
}

void *timeline_begin(open_device *device, device_queue queue) {
    if (!is_watching(WATCH_TRACE))
        return NULL;
    if (!device->timeline)
        device->timeline = calloc(1, sizeof *device->timeline);
    timeline_write(device);
    void *began;
    if (!device->timeline || keep_anchored(device) ||
        device->calls->mark(device->context, queue, &began))
        return NULL;
    return began;
}

void timeline_end(open_device *device, device_queue queue, void *began, const char *name,
                  const char *kernel, size_t bytes) {
    span *one = began ? calloc(1, sizeof *one) : NULL;
    if (!one || device->calls->mark(device->context, queue, &one->ended) != JF_OK) {
        drop(device, began);
        free(one);
        return;
    }
    one->began = began;
    one->bytes = bytes;
    snprintf(one->name, sizeof one->name, "%s", name);
    snprintf(one->kernel.text, sizeof one->kernel.text, "%s", kernel ? kernel : "");
    track *spans = &device->timeline->tracks[queue];
    *(spans->first ? &spans->last->next : &spans->first) = one;
    spans->last = one;
    device->timeline->waiting++;
}

void timeline_close(open_device *device) {
    timeline *line = device->timeline;
    if (!line)
        return;
    timeline_write(device);
    for (track *spans = line->tracks; spans < line->tracks + QUEUE_COUNT; spans++)
        while (spans->first)
            drop_first(device, spans);
    drop(device, line->anchor);
    free(line);
    device->timeline = NULL;
}

device_timer *device_start_timer(device_id device) {
    void *began = NULL;
    open_device *locked = device_lock(device);
    if (locked && device_unlock(locked, locked->calls->mark(locked->context, QUEUE_WORK, &began)))
        return NULL;
    return began;
}

int64_t device_stop_timer(device_id device, device_timer *timer) {
    open_device *locked = timer ? device_lock_if_open(device) : NULL;
    if (!locked)
        return 0;
    void *ended = NULL;
    int64_t elapsed = 0;
    if (locked->calls->mark(locked->context, QUEUE_WORK, &ended) == JF_OK &&
        locked->calls->await(locked->context, ended) == JF_OK)
        locked->calls->nanoseconds_between(locked->context, timer, ended, &elapsed);
    drop(locked, timer);
    drop(locked, ended);
    device_unlock(locked, JF_OK);
    return elapsed;
}
