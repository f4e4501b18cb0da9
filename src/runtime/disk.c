/* Two connections to the store, so that a look-up never waits behind a write that is itself waiting
 * for another process, and a queue that a worker empties in batches.
 *
 * Locks, outermost first: the reader's, the writer's, the queue's. */
#include "runtime/disk.h"

#include "backend/cpu.h"
#include "base/error.h"
#include "codegen/source.h"
#include "runtime/settings.h"
#include "runtime/worker.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Past this, writes are dropped: a cache that stays locked must not eat the memory. */
    MAX_QUEUED_BYTES = 32 << 20,
    BATCH_SIZE = 64,
};

struct disk_write {
    disk_write *next;
    size_t size; /* of this allocation */
    disk_address address;
    int64_t uses, nanoseconds;
    const char *key, *source; /* NULL if this only adds to the counts */
    const char *tuning;       /* or NULL */
    object_code object;
    char contents[];
};

typedef struct connection {
    pthread_mutex_t lock;
    const char *directory;
    store *handle;
} connection;

static connection reader = {.lock = PTHREAD_MUTEX_INITIALIZER};
static connection writer = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct {
    pthread_mutex_t lock;
    disk_write *first, **end;
    size_t bytes;
    worker thread;
    bool closed;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .end = &queue.first};

store_identity disk_identity(const disk_address *address) {
    if (address->back_end)
        return (store_identity){address->hash, address->back_end, address->compiler, "",
                                address->target};
    bool native = address->tier == TIER_NATIVE;
    return (store_identity){
        .hash = address->hash,
        .tier = tier_name(address->tier),
        .compiler = address->compiler,
        .options = native ? native_options(address->isa) : TINY_OPTIONS,
        .target = isa_target(address->isa),
    };
}

/* NULL means no memory. */
static store *connect_to(connection *link, const char *directory) {
    if (!link->handle || strcmp(link->directory, directory) != 0) {
        store_close(link->handle);
        link->handle = store_open(directory);
        link->directory = directory;
    }
    return link->handle;
}

static void lock_and_disconnect(connection *link) {
    pthread_mutex_lock(&link->lock);
    store_close(link->handle);
    link->handle = NULL;
}

/* Sharing a cache, and using one that is read-only, are ordinary. */
static store_status report(const store *handle, store_status status) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (status != STORE_OK && status != STORE_BUSY && status != STORE_READ_ONLY &&
        !atomic_flag_test_and_set(&warned))
        warn_user("the kernel cache has a fault, so kernels may be compiled again: %s",
                  store_error(handle));
    return status;
}

store_rows disk_find(const char *directory, store_hash hash, const char *key) {
    store_rows found = {0};
    if (!directory)
        return found;
    pthread_mutex_lock(&reader.lock);
    store *handle = connect_to(&reader, directory);
    if (handle)
        report(handle, store_find(handle, hash, key, &found));
    pthread_mutex_unlock(&reader.lock);
    return found;
}

/* ---- Making writes ---- */

static disk_write *add_write(disk_write **list, const disk_address *address, size_t extra) {
    disk_write *write = address->directory ? malloc(sizeof *write + extra) : NULL;
    if (write) {
        *write = (disk_write){.next = *list, .size = sizeof *write + extra, .address = *address};
        *list = write;
    }
    return write;
}

void disk_add_row(disk_write **list, const disk_address *address, const char *key,
                  const char *source, object_code object) {
    size_t key_size = strlen(key) + 1, source_size = strlen(source) + 1;
    disk_write *write = add_write(list, address, key_size + source_size + object.size);
    if (!write)
        return;
    write->key = memcpy(write->contents, key, key_size);
    write->source = memcpy(write->contents + key_size, source, source_size);
    write->object.bytes =
        memcpy(write->contents + key_size + source_size, object.bytes, object.size);
    write->object.size = object.size;
}

void disk_add_usage(disk_write **list, const disk_address *address, int64_t uses,
                    int64_t nanoseconds) {
    disk_write *write = add_write(list, address, 0);
    if (write) {
        write->uses = uses;
        write->nanoseconds = nanoseconds;
    }
}

void disk_add_tuning(disk_write **list, const disk_address *address, const char *tuning) {
    size_t size = strlen(tuning) + 1;
    disk_write *write = add_write(list, address, size);
    if (write)
        write->tuning = memcpy(write->contents, tuning, size);
}

/* ---- Writing. The writer's lock is held, and only its holder takes from the queue. ---- */

/* The writes at the head of the queue that can share a transaction. */
static size_t peek_batch(disk_write **batch) {
    size_t count = 0;
    pthread_mutex_lock(&queue.lock);
    for (disk_write *write = queue.first; write && count < BATCH_SIZE; write = write->next) {
        if (write->address.directory != queue.first->address.directory ||
            !write->key != !queue.first->key)
            break;
        batch[count++] = write;
    }
    pthread_mutex_unlock(&queue.lock);
    return count;
}

/* Needs the queue's lock. */
static void drop_first(void) {
    disk_write *write = queue.first;
    queue.first = write->next;
    if (!queue.first)
        queue.end = &queue.first;
    queue.bytes -= write->size;
    free(write);
}

static store_status put_rows(store *handle, disk_write *const *batch, size_t count) {
    store_row rows[BATCH_SIZE];
    for (size_t i = 0; i < count; i++)
        rows[i] = (store_row){
            .identity = disk_identity(&batch[i]->address),
            .key = batch[i]->key,
            .build = source_build_digest,
            .source = batch[i]->source,
            .code = batch[i]->object.bytes,
            .code_size = batch[i]->object.size,
        };
    return store_put(handle, rows, count);
}

static store_status put_usages(store *handle, disk_write *const *batch, size_t count) {
    store_usage usages[BATCH_SIZE];
    for (size_t i = 0; i < count; i++)
        usages[i] = (store_usage){disk_identity(&batch[i]->address), batch[i]->uses,
                                  batch[i]->nanoseconds, batch[i]->tuning};
    return store_add_usage(handle, usages, count);
}

/* False if another process holds the store. The writes then stay queued for the next attempt. */
static bool write_queue(int64_t limit) {
    disk_write *batch[BATCH_SIZE];
    for (size_t count; (count = peek_batch(batch)) > 0;) {
        store *handle = connect_to(&writer, batch[0]->address.directory);
        store_status status = STORE_FAILED;
        if (handle)
            status = report(handle, (batch[0]->key ? put_rows : put_usages)(handle, batch, count));
        if (status == STORE_BUSY)
            return false;
        if (status == STORE_OK)
            report(handle, store_evict(handle, limit));

        pthread_mutex_lock(&queue.lock);
        while (count-- > 0)
            drop_first();
        pthread_mutex_unlock(&queue.lock);
    }
    return true;
}

static bool flush(void) {
    int64_t limit = settings_cache_limit();
    pthread_mutex_lock(&writer.lock);
    bool emptied = write_queue(limit);
    pthread_mutex_unlock(&writer.lock);
    return emptied;
}

static void *write_in_background(void *unused) {
    (void)unused;
    for (bool more = true; more;) {
        bool emptied = flush();
        pthread_mutex_lock(&queue.lock);
        more = queue.thread.running = emptied && queue.first;
        pthread_mutex_unlock(&queue.lock);
    }
    return NULL;
}

void disk_submit(disk_write *list) {
    if (!list)
        return;
    pthread_mutex_lock(&queue.lock);
    for (disk_write *write = list, *next; write; write = next) {
        next = write->next;
        if (queue.bytes > MAX_QUEUED_BYTES) {
            free(write);
            continue;
        }
        write->next = NULL;
        *queue.end = write;
        queue.end = &write->next;
        queue.bytes += write->size;
    }
    /* With no thread to be had, the writes wait for a flush. */
    if (!queue.closed)
        worker_start(&queue.thread, write_in_background, "jitfuse-cache");
    pthread_mutex_unlock(&queue.lock);
}

static void *flush_once(void *unused) {
    flush();
    return unused;
}

void disk_flush(void) {
    /* A batch stays queued until it is written, so an empty queue means that all is done. */
    pthread_mutex_lock(&queue.lock);
    bool pending = queue.first != NULL;
    pthread_mutex_unlock(&queue.lock);
    if (!pending)
        return;

    /* On the host's thread, a write past the limit on file sizes would raise a fatal signal. */
    worker flusher = {0};
    if (worker_start(&flusher, flush_once, "jitfuse-cache"))
        pthread_join(flusher.thread, NULL);
    else
        flush();
}

void disk_close(disk_write *list) {
    pthread_mutex_lock(&queue.lock);
    queue.closed = true;
    worker_join(&queue.thread, &queue.lock);
    pthread_mutex_unlock(&queue.lock);
    disk_submit(list);
    disk_flush();
    lock_and_disconnect(&reader);
    lock_and_disconnect(&writer);
    pthread_mutex_lock(&queue.lock);
    while (queue.first)
        drop_first();
    pthread_mutex_unlock(&queue.lock);
    pthread_mutex_unlock(&writer.lock);
    pthread_mutex_unlock(&reader.lock);
}

void disk_reopen(void) {
    pthread_mutex_lock(&queue.lock);
    queue.closed = false;
    pthread_mutex_unlock(&queue.lock);
}

/* ---- fork ---- */

/* A child may neither use nor close a connection that it inherits, so it inherits none. */
static void before_fork(void) {
    lock_and_disconnect(&reader);
    lock_and_disconnect(&writer);
    pthread_mutex_lock(&queue.lock);
}

static void after_fork_in_parent(void) {
    pthread_mutex_unlock(&queue.lock);
    pthread_mutex_unlock(&writer.lock);
    pthread_mutex_unlock(&reader.lock);
}

/* The queued writes are the parent's to make. */
static void after_fork_in_child(void) {
    while (queue.first)
        drop_first();
    queue.thread = (worker){0};
    after_fork_in_parent();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
