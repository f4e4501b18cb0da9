/* What a GPU back end provides. device.h is built on it. Calls on one context come from one thread
 * at a time, but not always the same; `compile` alone may run beside them. A failure's message
 * gives the cause, and the caller puts the device's name before it. */
#ifndef JF_DEVICE_DRIVER_H
#define JF_DEVICE_DRIVER_H

#include "backend/backend.h"
#include "device/device.h"

/* Each runs in order. Only streamed work uses the last two. */
typedef enum device_queue {
    QUEUE_WORK,
    QUEUE_UPLOAD,
    QUEUE_DOWNLOAD,
    QUEUE_COUNT
} device_queue;

typedef enum copy_direction {
    COPY_TO_DEVICE,
    COPY_TO_HOST,
    COPY_WITHIN,
} copy_direction;

typedef struct driver {
    /* Loads the libraries. Fails if there is no driver or no card. */
    jf_status (*count)(int *count);
    jf_status (*open)(int index, void **context, device_facts *facts);
    void (*close)(void *context);
    void (*unload)(void); /* undoes `count`, once every context is closed */

    /* A full device is JF_ERROR_MEMORY. `release` lets queued work finish with the memory. */
    jf_status (*allocate)(void *context, size_t bytes, char **data);
    void (*release)(void *context, char *data);
    jf_status (*allocate_pinned)(void *context, size_t bytes, char **host);
    void (*release_pinned)(void *context, char *host);

    /* These only queue. Host memory stays in use until the queue has passed the copy. */
    jf_status (*copy)(void *context, device_queue queue, copy_direction direction, char *to,
                      const char *from, size_t bytes);
    jf_status (*zero)(void *context, char *to, size_t bytes);
    jf_status (*launch)(void *context, void *module, const device_call *call);
    jf_status (*finish)(void *context, device_queue queue);

    /* The source has one kernel, named jitfuse_kernel. A failure's message holds the compiler's. */
    jf_status (*compile)(void *context, const char *source, object_code *binary);
    jf_status (*load)(void *context, object_code binary, void **module);
    void (*drop_module)(void *context, void *module); /* it may still be queued */

    /* An event is a point in a queue. Another queue, or the host, can wait for it. */
    jf_status (*mark)(void *context, device_queue queue, void **event);
    jf_status (*follow)(void *context, device_queue queue, void *event);
    jf_status (*await)(void *context, void *event);
    bool (*has_passed)(void *context, void *event);
    jf_status (*nanoseconds_between)(void *context, void *earlier, void *later, int64_t *elapsed);
    void (*drop_event)(void *context, void *event);
} driver;

extern const driver cuda_driver, opencl_driver;

/* For code that calls a driver or its maker's libraries: opens the device, and takes its lock. */
jf_status device_enter(device_id device, const driver **calls, void **context);

/* Drops the lock, and gives `status`, with the device's name before a failure's message. */
jf_status device_leave(device_id device, jf_status status);

#endif
