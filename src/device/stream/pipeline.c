/* Uploads, kernels and downloads have a queue each, and events order the three for one tile. The
 * host waits only for the buffer that it needs next, which was last used SLOTS steps before. */
#include "device/stream/stream.h"

#include "base/clock.h"
#include "base/error.h"

jf_status stream_room(device_id device, int64_t *bytes) {
    open_device *locked = device_lock(device);
    if (!locked)
        return error_status();
    *bytes = (int64_t)pool_room(locked);
    return device_unlock(locked, JF_OK);
}

static jf_status open_slots(open_device *d, slot *slots, size_t bytes) {
    for (slot *one = slots; one < slots + SLOTS; one++) {
        TRY(pool_take(d, bytes, &one->on_device));
        TRY(d->calls->allocate_pinned(d->context, bytes + 1, &one->on_host));
    }
    return JF_OK;
}

static jf_status take_buffers(pipeline *line) {
    open_device *d = device_lock(line->job->device);
    if (!d)
        return error_status();
    jf_status status = open_slots(d, line->inputs, line->job->input_bytes);
    if (status == JF_OK)
        status = open_slots(d, line->outputs, line->job->output_bytes);
    return device_unlock(d, status);
}

jf_status pipeline_open(pipeline *line) {
    TRY(take_buffers(line));
    TRY(line->job->start(line->job->self));

    /* Pooled memory is free only as the work queue sees it. */
    return device_finish(line->job->device);
}

static jf_status await_idle(open_device *d, slot *one) {
    if (!one->idle)
        return JF_OK;
    TRY(d->calls->await(d->context, one->idle));
    d->calls->drop_event(d->context, one->idle);
    one->idle = NULL;
    return JF_OK;
}

/* What `later` gets from now on waits for all that `earlier` has. */
static jf_status chain(open_device *d, device_queue earlier, device_queue later) {
    void *event;
    TRY(d->calls->mark(d->context, earlier, &event));
    jf_status status = d->calls->follow(d->context, later, event);
    d->calls->drop_event(d->context, event);
    return status;
}

static void start_clock(pipeline *line) {
    if (line->steps == 1 && !line->began)
        line->began = clock_nanoseconds();
}

static jf_status rotate_inputs(open_device *d, pipeline *line) {
    start_clock(line);
    if (line->steps)
        TRY(d->calls->mark(d->context, QUEUE_WORK, &line->inputs[(line->steps - 1) % SLOTS].idle));
    return await_idle(d, &line->inputs[line->steps % SLOTS]);
}

const slot *pipeline_step(pipeline *line) {
    if (*line->stopping) {
        fail(JF_ERROR_INTERRUPTED, "the other side has stopped");
        return NULL;
    }
    open_device *d = device_lock(line->job->device);
    if (!d || device_unlock(d, rotate_inputs(d, line)) != JF_OK)
        return NULL;
    return &line->inputs[line->steps++ % SLOTS];
}

jf_status pipeline_send(pipeline *line, char *to, const char *from, size_t bytes) {
    open_device *d = device_lock(line->job->device);
    if (!d)
        return error_status();
    jf_status status = bytes ? queue_copy(d, QUEUE_UPLOAD, COPY_TO_DEVICE, to, from, bytes) : JF_OK;
    return device_unlock(d, status == JF_OK ? chain(d, QUEUE_UPLOAD, QUEUE_WORK) : status);
}

static jf_status collect(const pipeline *line, slot *output) {
    if (!output->idle)
        return JF_OK;
    open_device *d = device_lock(line->job->device);
    TRY(d ? device_unlock(d, await_idle(d, output)) : error_status());
    line->job->collect(line->job->self, output->tile, output->on_host);
    return JF_OK;
}

static jf_status fetch(open_device *d, slot *output, size_t bytes) {
    TRY(chain(d, QUEUE_WORK, QUEUE_DOWNLOAD));
    TRY(queue_copy(d, QUEUE_DOWNLOAD, COPY_TO_HOST, output->on_host, output->on_device, bytes));
    return d->calls->mark(d->context, QUEUE_DOWNLOAD, &output->idle);
}

jf_status pipeline_add(pipeline *line, int64_t tile) {
    const tiled_job *job = line->job;
    slot *output = &line->outputs[line->tiles++ % SLOTS];
    TRY(collect(line, output));
    output->tile = tile;
    TRY(job->on_device(job->self, line, tile, output->on_device));
    start_clock(line);
    open_device *d = device_lock(job->device);
    return d ? device_unlock(d, fetch(d, output, job->output_bytes)) : error_status();
}

jf_status pipeline_drain(pipeline *line) {
    for (int k = 0; k < SLOTS; k++)
        TRY(collect(line, &line->outputs[(line->tiles + k) % SLOTS]));
    return JF_OK;
}

static void close_slots(open_device *d, slot *slots) {
    for (slot *one = slots; one < slots + SLOTS; one++) {
        if (one->idle)
            d->calls->drop_event(d->context, one->idle);
        if (one->on_host)
            d->calls->release_pinned(d->context, one->on_host);
        pool_give(d, one->on_device);
    }
}

void pipeline_close(pipeline *line) {
    open_device *d = device_lock_if_open(line->job->device);
    if (!d)
        return;
    for (int queue = 0; queue < QUEUE_COUNT; queue++)
        d->calls->finish(d->context, queue);
    timeline_write(d);
    close_slots(d, line->inputs);
    close_slots(d, line->outputs);
    device_unlock(d, JF_OK);
}
