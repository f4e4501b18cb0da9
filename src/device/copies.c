/* Copies. Those to and from the host pass through a ring of pinned slabs, so that the host fills or
 * empties one while the device moves another. Small uploads share a slab, and wait for nothing
 * until the ring comes round. */
#include "device/state.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

enum {
    SLABS = 4,
    SLAB_BYTES = 2 << 20,
};

typedef struct slab {
    char *host; /* NULL until it is needed */
    void *idle; /* the event after its last copy, or NULL */
} slab;

typedef struct staging {
    slab slabs[SLABS];
    int current;
    size_t used; /* of the current slab */
} staging;

jf_status queue_copy(open_device *device, device_queue queue, copy_direction direction, char *to,
                     const char *from, size_t bytes) {
    static const char *const names[] = {
        [COPY_TO_DEVICE] = "upload", [COPY_TO_HOST] = "download", [COPY_WITHIN] = "copy"};
    void *began = timeline_begin(device, queue);
    jf_status status = device->calls->copy(device->context, queue, direction, to, from, bytes);
    timeline_end(device, queue, began, names[direction], NULL, bytes);
    return status;
}

static jf_status await_slab(open_device *device, slab *one) {
    if (!one->idle)
        return JF_OK;
    TRY(device->calls->await(device->context, one->idle));
    device->calls->drop_event(device->context, one->idle);
    one->idle = NULL;
    return JF_OK;
}

static jf_status leave_slab(open_device *device) {
    staging *ring = device->staging;
    TRY(device->calls->mark(device->context, QUEUE_WORK, &ring->slabs[ring->current].idle));
    ring->current = (ring->current + 1) % SLABS;
    ring->used = 0;
    return JF_OK;
}

/* At most SLAB_BYTES, in what is then the current slab. */
static jf_status reserve(open_device *device, size_t bytes, char **host) {
    if (!device->staging)
        device->staging = calloc(1, sizeof *device->staging);
    staging *ring = device->staging;
    if (!ring) {
        fail_memory();
        return JF_ERROR_MEMORY;
    }
    if (ring->used + bytes > SLAB_BYTES)
        TRY(leave_slab(device));
    slab *one = &ring->slabs[ring->current];
    TRY(await_slab(device, one));
    if (!one->host)
        TRY(device->calls->allocate_pinned(device->context, SLAB_BYTES, &one->host));
    *host = one->host + ring->used;
    ring->used += round_up((int64_t)bytes, DEVICE_ALIGNMENT);
    return JF_OK;
}

static size_t chunk_at(size_t done, size_t bytes) {
    return bytes - done < SLAB_BYTES ? bytes - done : SLAB_BYTES;
}

jf_status staging_upload(open_device *device, char *to, const char *from, size_t bytes) {
    for (size_t done = 0; done < bytes; done += SLAB_BYTES) {
        size_t chunk = chunk_at(done, bytes);
        char *host = NULL;
        TRY(reserve(device, chunk, &host));
        memcpy(host, from + done, chunk);
        TRY(queue_copy(device, QUEUE_WORK, COPY_TO_DEVICE, to + done, host, chunk));
    }
    return JF_OK;
}

static jf_status fetch_chunk(open_device *device, const char *from, size_t bytes, char **host) {
    TRY(reserve(device, bytes, host));
    return queue_copy(device, QUEUE_WORK, COPY_TO_HOST, *host, from, bytes);
}

/* Each chunk is queued before the one before it is read. */
static jf_status download(open_device *device, char *to, const char *from, size_t bytes) {
    if (!bytes)
        return device->calls->finish(device->context, QUEUE_WORK);
    char *host;
    TRY(fetch_chunk(device, from, chunk_at(0, bytes), &host));
    size_t done = 0;
    for (; bytes - done > SLAB_BYTES; done += SLAB_BYTES) {
        slab *arriving = &device->staging->slabs[device->staging->current];
        const char *arrived = host;
        size_t next = done + SLAB_BYTES;
        TRY(fetch_chunk(device, from + next, chunk_at(next, bytes), &host));
        TRY(await_slab(device, arriving));
        memcpy(to + done, arrived, SLAB_BYTES);
    }
    TRY(device->calls->finish(device->context, QUEUE_WORK));
    memcpy(to + done, host, bytes - done);
    device->staging->used = 0;
    timeline_write(device);
    return JF_OK;
}

void staging_close(open_device *device) {
    staging *ring = device->staging;
    if (!ring)
        return;
    device->calls->finish(device->context, QUEUE_WORK);
    for (slab *one = ring->slabs; one < ring->slabs + SLABS; one++) {
        if (one->idle)
            device->calls->drop_event(device->context, one->idle);
        if (one->host)
            device->calls->release_pinned(device->context, one->host);
    }
    free(ring);
    device->staging = NULL;
}

jf_status device_upload(device_id device, char *to, const void *from, size_t bytes) {
    if (thread_recorder)
        return thread_recorder->upload(thread_recorder, to, from, bytes);
    open_device *locked = device_lock(device);
    return locked ? device_unlock(locked, staging_upload(locked, to, from, bytes)) : error_status();
}

jf_status device_download(device_id device, void *to, const char *from, size_t bytes) {
    if (thread_recorder)
        return thread_recorder->download(thread_recorder, to, from, bytes);
    open_device *locked = device_lock(device);
    return locked ? device_unlock(locked, download(locked, to, from, bytes)) : error_status();
}

jf_status device_copy(device_id device, char *to, const char *from, size_t bytes) {
    if (thread_recorder)
        return thread_recorder->copy(thread_recorder, to, from, bytes);
    open_device *locked = device_lock(device);
    if (!locked)
        return error_status();
    return device_unlock(
        locked, bytes ? queue_copy(locked, QUEUE_WORK, COPY_WITHIN, to, from, bytes) : JF_OK);
}

jf_status device_zero(device_id device, char *to, size_t bytes) {
    if (thread_recorder)
        return thread_recorder->zero(thread_recorder, to, bytes);
    open_device *locked = device_lock(device);
    if (!locked)
        return error_status();
    void *began = timeline_begin(locked, QUEUE_WORK);
    jf_status status = bytes ? locked->calls->zero(locked->context, to, bytes) : JF_OK;
    timeline_end(locked, QUEUE_WORK, began, "zero", NULL, bytes);
    return device_unlock(locked, status);
}
