/* An open device, as the files behind device.h share it.
 *
 * Locks, outermost first: a device's `building`, the table's, a device's `lock`. */
#ifndef JF_DEVICE_STATE_H
#define JF_DEVICE_STATE_H

#include <pthread.h>

#include "base/float_mode.h"
#include "device/driver.h"
#include "runtime/disk.h"

enum {
    KNOWN_SHARES = 256
};

/* Of a streamed job: see stream/sharing.c. */
typedef struct known_share {
    uint64_t hash;
    int64_t share;
} known_share;

typedef struct open_device {
    device_id id;
    device_facts facts;
    const driver *calls;
    void *context;
    pthread_mutex_t building; /* so that threads which want one kernel compile it once */
    bool has_compiled;

    /* Guards the context and all below. */
    pthread_mutex_t lock;
    float_mode host_mode;
    struct pool *pool; /* each of these four is NULL until it is needed */
    struct staging *staging;
    struct modules *modules;
    struct timeline *timeline;
    void *library_began; /* see device_enter */
    known_share shares[KNOWN_SHARES];
} open_device;

/* ---- table.c ---- */

/* Opens it if need be. NULL after a failure. */
open_device *device_lock(device_id device);

/* NULL, and no failure, unless it is open and this process may use it. */
open_device *device_lock_if_open(device_id device);

/* Gives `status`, with the device's name before a failure's message. */
jf_status device_unlock(open_device *device, jf_status status);

/* ---- shelter.c ---- */

/* One that takes none of the host's signals. */
jf_status start_quiet_thread(pthread_t *thread, void *(*run)(void *), void *argument);

/* Runs a maker's library where it cannot disturb the host: on a thread with a full stack, no
 * signals and the default floating-point mode. A library may install signal handlers as it starts;
 * if it is `starting`, the host's are put back. */
jf_status run_sheltered(jf_status (*work)(void *), void *argument, bool starting);

/* ---- These need the device's lock ---- */

jf_status pool_take(open_device *device, size_t bytes, char **data);
void pool_give(open_device *device, char *data);
void pool_trim(open_device *device);
void pool_close(open_device *device);

/* What is left under the cap for live blocks. */
size_t pool_room(const open_device *device);

/* A driver's copy, which shows in the trace. */
jf_status queue_copy(open_device *device, device_queue queue, copy_direction direction, char *to,
                     const char *from, size_t bytes);

jf_status staging_upload(open_device *device, char *to, const char *from, size_t bytes);
void staging_close(open_device *device);

void modules_close(open_device *device);

/* What is queued between these two becomes a span of the trace, once it has run. The first gives
 * NULL if there is no trace, and the second then does nothing. `kernel` may be NULL. */
void *timeline_begin(open_device *device, device_queue queue);
void timeline_end(open_device *device, device_queue queue, void *began, const char *name,
                  const char *kernel, size_t bytes);

/* Writes the spans that have run. */
void timeline_write(open_device *device);
void timeline_close(open_device *device);

/* ---- These need no lock ---- */

/* The most that a block of this size counts towards the cap. */
size_t pool_block_size(size_t bytes);

void pools_count(jf_statistics *statistics);
void modules_count(jf_statistics *statistics);
void streams_count(jf_statistics *statistics);

/* The key of a template, for the caller to free. NULL means no memory. */
char *template_key(const char *name, const jfpp_definition *definitions, size_t count);

/* A few words for the trace. */
void key_title(const char *key, char *title, size_t size);

/* Where the cache on disk keeps a key's row for this device. */
jf_status device_address(const open_device *device, const char *key, disk_address *address);

/* Whether a stored row was made for the same kind of device, by the same compiler. */
bool is_same_back_end(const store_identity *a, const store_identity *b);

#endif
