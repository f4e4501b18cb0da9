/* Streams and events. When the host waits, only the work that it waits for runs. What that needs
 * from other streams runs as early as their own waits allow, so that it overtakes any work which it
 * was not told to follow. */
#include "base/clock.h"
#include "stand_in.h"

#include <stdlib.h>
#include <string.h>

/* The first `count` steps that a stream was given. */
typedef struct point {
    nv_stream stream;
    size_t count;
} point;

typedef struct step {
    void (*work)(void *arguments); /* NULL for a wait */
    void *arguments;
    const void *used;
    point awaited;
} step;

struct CUstream_st {
    nv_stream next;
    step *steps; /* from `first` on */
    size_t first, done, count;
};

struct CUevent_st {
    point recorded;
    int64_t nanoseconds;
    bool was_polled;
};

static nv_stream streams;

/* jitfuse never uses a default stream. */
static nv_stream checked(nv_stream stream) {
    REQUIRE(object_is_current(stream, OBJECT_STREAM));
    return stream;
}

static step *step_at(nv_stream stream, size_t index) {
    return &stream->steps[index - stream->first];
}

static bool is_past(point p) {
    return !p.stream || p.stream->done >= p.count;
}

static void add_step(nv_stream stream, step added) {
    if (stream->done == stream->count)
        stream->first = stream->count;
    stream->steps = grown(stream->steps, stream->count - stream->first, sizeof added);
    *step_at(stream, stream->count++) = added;
}

static void run_until_blocked(point goal) {
    while (!is_past(goal)) {
        step *next = step_at(goal.stream, goal.stream->done);
        if (!is_past(next->awaited))
            return;
        if (next->work && !card_failure())
            next->work(next->arguments);
        free(next->arguments);
        goal.stream->done++;
    }
}

static nv_status reach(point goal) {
    while (!is_past(goal)) {
        for (size_t i = goal.stream->done; i < goal.count; i++)
            run_until_blocked(step_at(goal.stream, i)->awaited);
        run_until_blocked(goal);
        if (!is_past(goal))
            reach(step_at(goal.stream, goal.stream->done)->awaited);
    }
    return card_failure();
}

void stream_queue(nv_stream stream, void (*work)(void *arguments), const void *arguments,
                  size_t size, const void *used) {
    add_step(checked(stream), (step){work, memcpy(obtain(size), arguments, size), .used = used});
}

bool streams_use(const void *used) {
    for (nv_stream stream = streams; stream; stream = stream->next)
        for (size_t i = stream->done; i < stream->count; i++)
            if (step_at(stream, i)->used == used)
                return true;
    return false;
}

nv_status cuStreamCreate(nv_stream *stream, unsigned flags) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(flags == NV_CU_STREAM_NON_BLOCKING);
    *stream = object_make(OBJECT_STREAM, sizeof(struct CUstream_st));
    (*stream)->next = streams;
    streams = *stream;
    return 0;
}

nv_status cuStreamDestroy(nv_stream stream) {
    BEGIN(NEEDS_CONTEXT);
    object_drop(stream, OBJECT_STREAM);
    return 0;
}

nv_status cuStreamSynchronize(nv_stream stream) {
    BEGIN(NEEDS_CONTEXT);
    return reach((point){stream, checked(stream)->count});
}

nv_status cuCtxSynchronize(void) {
    BEGIN(NEEDS_CONTEXT);
    for (nv_stream stream = streams; stream; stream = stream->next)
        reach((point){stream, stream->count});
    return card_failure();
}

nv_status cuStreamWaitEvent(nv_stream stream, nv_event event, unsigned flags) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(object_is(event, OBJECT_EVENT) && flags == 0);
    add_step(checked(stream), (step){.awaited = event->recorded});
    return 0;
}

nv_status cuEventCreate(nv_event *event, unsigned flags) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(flags == NV_CU_EVENT_DEFAULT);
    *event = object_make(OBJECT_EVENT, sizeof(struct CUevent_st));
    return 0;
}

nv_status cuEventDestroy(nv_event event) {
    BEGIN(NEEDS_CONTEXT);
    object_drop(event, OBJECT_EVENT);
    return 0;
}

static void stamp(void *event) {
    (*(nv_event *)event)->nanoseconds = clock_nanoseconds();
}

nv_status cuEventRecord(nv_event event, nv_stream stream) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(object_is_current(event, OBJECT_EVENT));
    stream_queue(stream, stamp, &event, sizeof(nv_event), NULL);
    *event = (struct CUevent_st){.recorded = {stream, stream->count}};
    return 0;
}

/* The first poll finds the work unfinished, and the second finishes it. */
nv_status cuEventQuery(nv_event event) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(object_is(event, OBJECT_EVENT));
    if (is_past(event->recorded) || event->was_polled)
        return reach(event->recorded);
    event->was_polled = true;
    return NV_CUDA_ERROR_NOT_READY;
}

nv_status cuEventSynchronize(nv_event event) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(object_is(event, OBJECT_EVENT));
    return reach(event->recorded);
}

nv_status cuEventElapsedTime(float *milliseconds, nv_event start, nv_event end) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(object_is(start, OBJECT_EVENT) && start->recorded.stream);
    REQUIRE(object_is(end, OBJECT_EVENT) && end->recorded.stream);
    if (!is_past(start->recorded) || !is_past(end->recorded))
        return NV_CUDA_ERROR_NOT_READY;
    *milliseconds = 1e-6F * (float)(end->nanoseconds - start->nanoseconds);
    return 0;
}
