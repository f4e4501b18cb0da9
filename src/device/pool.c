/* A device's memory. Freed blocks wait in lists by size, and may be taken again at once: whatever
 * still uses one is earlier in the queue than its next use. */
#include "device/state.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/numbers.h"
#include "runtime/settings.h"

enum {
    STEP_BITS = 3, /* eight sizes to a doubling */
    SIZE_CLASSES = 64 << STEP_BITS,
    FIRST_BUCKETS = 256,

    /* The pool may hold this, and twice the most that was ever live. */
    FREE_ALLOWANCE = 64 << 20,
};

typedef struct block {
    struct block *next; /* in its bucket while it is live, and otherwise in its class */
    char *data;
    size_t bytes;
} block;

typedef struct pool {
    size_t live, pooled, most_live; /* bytes */
    size_t live_count, bucket_count;
    block **buckets;
    block *classes[SIZE_CLASSES];
} pool;

/* Over all devices. */
static _Atomic uint64_t all_live, all_held, most_held;

static size_t aligned_size(size_t bytes) {
    return round_up(greater((int64_t)bytes, 1), DEVICE_ALIGNMENT);
}

static int step_shift(size_t aligned) {
    return 63 - __builtin_clzll(aligned - 1) - STEP_BITS;
}

size_t pool_block_size(size_t bytes) {
    size_t aligned = aligned_size(bytes);
    return round_up((int64_t)aligned, (int64_t)1 << step_shift(aligned));
}

static block **class_of(pool *blocks, size_t aligned) {
    int shift = step_shift(aligned);
    return &blocks->classes[((size_t)shift << STEP_BITS) + ((aligned - 1) >> shift)];
}

static block **bucket_of(const pool *blocks, const char *data) {
    uint64_t hash = (uintptr_t)data * 0x9e3779b97f4a7c15U;
    return &blocks->buckets[hash >> (64 - __builtin_ctzll(blocks->bucket_count))];
}

static void push(block **list, block *one) {
    one->next = *list;
    *list = one;
}

static block *pop(block **list) {
    block *one = *list;
    *list = one->next;
    return one;
}

static bool make_room_for_one(pool *blocks) {
    if (blocks->live_count < blocks->bucket_count)
        return true;
    size_t old_count = blocks->bucket_count, count = old_count ? 2 * old_count : FIRST_BUCKETS;
    block **old = blocks->buckets, **buckets = calloc(count, sizeof(block *));
    if (!buckets)
        return false;
    blocks->buckets = buckets;
    blocks->bucket_count = count;
    for (size_t i = 0; i < old_count; i++) {
        while (old[i]) {
            block *one = pop(&old[i]);
            push(bucket_of(blocks, one->data), one);
        }
    }
    free(old);
    return true;
}

static void release(open_device *device, block *one) {
    device->calls->release(device->context, one->data);
    all_held -= one->bytes;
    free(one);
}

/* Largest first. A driver frees a block only after its last use, so that is waited for. */
static void shrink(open_device *device, size_t kept) {
    pool *blocks = device->pool;
    if (blocks->pooled <= kept)
        return;
    device->calls->finish(device->context, QUEUE_WORK);
    for (block **list = blocks->classes + SIZE_CLASSES - 1; blocks->pooled > kept;) {
        if (*list) {
            blocks->pooled -= (*list)->bytes;
            release(device, pop(list));
        } else {
            list--;
        }
    }
}

size_t pool_room(const open_device *device) {
    size_t limit = settings_device_memory_limit(), live = device->pool ? device->pool->live : 0;
    size_t cap = limit < device->facts.free_bytes ? limit : device->facts.free_bytes;
    return cap > live ? cap - live : 0;
}

static jf_status fail_full(const open_device *device, size_t bytes) {
    size_t limit = settings_device_memory_limit();
    if (limit < device->facts.free_bytes)
        return fail(
            JF_ERROR_MEMORY,
            "cannot allocate %zu bytes: %zu are in use, and JITFUSE_DEVICE_MEMORY_LIMIT is %zu",
            bytes, device->pool->live, limit);
    return fail(JF_ERROR_MEMORY, "cannot allocate %zu bytes: %zu are in use, of the %zu on %s",
                bytes, device->pool->live, device->facts.free_bytes, device->facts.name);
}

static block *reuse(pool *blocks, size_t least, size_t most) {
    block **list = class_of(blocks, least);
    while (*list && ((*list)->bytes < least || (*list)->bytes > most))
        list = &(*list)->next;
    if (!*list)
        return NULL;
    blocks->pooled -= (*list)->bytes;
    return pop(list);
}

/* NULL after a failure. */
static block *allocate(open_device *device, size_t bytes, size_t room) {
    pool *blocks = device->pool;
    shrink(device,
           lesser((int64_t)(room - bytes), 2 * (int64_t)blocks->most_live + FREE_ALLOWANCE));
    block *one = malloc(sizeof *one);
    if (!one) {
        fail_memory();
        return NULL;
    }
    one->bytes = bytes;
    jf_status status = device->calls->allocate(device->context, bytes, &one->data);
    if (status == JF_ERROR_MEMORY && blocks->pooled) {
        shrink(device, 0);
        status = device->calls->allocate(device->context, bytes, &one->data);
    }
    if (status != JF_OK) {
        fail(status, "cannot allocate %zu bytes, with %zu in use: %s", bytes, blocks->live,
             error_message());
        free(one);
        return NULL;
    }
    uint64_t held = atomic_fetch_add(&all_held, bytes) + bytes, most = most_held;
    while (held > most && !atomic_compare_exchange_weak(&most_held, &most, held))
        continue;
    return one;
}

jf_status pool_take(open_device *device, size_t bytes, char **data) {
    if (!device->pool)
        device->pool = calloc(1, sizeof *device->pool);
    pool *blocks = device->pool;
    if (!blocks || !make_room_for_one(blocks))
        return fail_memory();
    size_t room = pool_room(device), largest = device->facts.largest_block;
    if (bytes > room || aligned_size(bytes) > room)
        return fail_full(device, bytes);
    size_t least = aligned_size(bytes), usual = pool_block_size(bytes);
    if (least > largest)
        return fail(JF_ERROR_MEMORY, "cannot allocate %zu bytes: %s takes at most %zu in one block",
                    bytes, device->facts.name, largest);

    block *one = reuse(blocks, least, room);
    if (!one)
        one = allocate(device, usual <= room && usual <= largest ? usual : least, room);
    if (!one)
        return error_status();
    shrink(device, room - one->bytes); /* the limit may have been lowered */
    push(bucket_of(blocks, one->data), one);
    blocks->live_count++;
    blocks->live += one->bytes;
    blocks->most_live = greater((int64_t)blocks->most_live, (int64_t)blocks->live);
    all_live += one->bytes;
    *data = one->data;
    return JF_OK;
}

void pool_give(open_device *device, char *data) {
    pool *blocks = device->pool;
    if (!data)
        return;
    block **list = bucket_of(blocks, data);
    while ((*list)->data != data)
        list = &(*list)->next;
    block *one = pop(list);
    push(class_of(blocks, one->bytes), one);
    blocks->live_count--;
    blocks->live -= one->bytes;
    blocks->pooled += one->bytes;
    all_live -= one->bytes;
}

void pool_trim(open_device *device) {
    if (device->pool)
        shrink(device, 0);
}

void pool_close(open_device *device) {
    pool *blocks = device->pool;
    if (!blocks)
        return;
    for (size_t i = 0; i < blocks->bucket_count; i++)
        while (blocks->buckets[i])
            pool_give(device, blocks->buckets[i]->data);
    shrink(device, 0);
    free(blocks->buckets);
    free(blocks);
    device->pool = NULL;
}

void pools_count(jf_statistics *statistics) {
    statistics->device_bytes_live = all_live;
    statistics->device_bytes_peak = most_held;
}

char *device_take(device_id device, size_t bytes) {
    if (thread_recorder)
        return thread_recorder->take(thread_recorder, bytes);
    char *data = NULL;
    open_device *locked = device_lock(device);
    if (locked)
        device_unlock(locked, pool_take(locked, bytes, &data));
    return data;
}

void device_give(device_id device, char *data) {
    if (thread_recorder) {
        thread_recorder->give(thread_recorder, data);
        return;
    }
    open_device *locked = data ? device_lock_if_open(device) : NULL;
    if (locked) {
        pool_give(locked, data);
        device_unlock(locked, JF_OK);
    }
}
