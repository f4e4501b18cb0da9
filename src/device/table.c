/* The devices that are open, and the back ends that are loaded. */
#include "device/state.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/numbers.h"
#include "graph/dtype.h"

typedef struct back_end {
    const driver *calls;
    int count;           /* 0 until it is loaded */
    atomic_bool started; /* its libraries may have threads */
    bool inherited;      /* through fork, which leaves those threads behind */
} back_end;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static back_end back_ends[DEVICE_KINDS] = {
    [DEVICE_CUDA] = {.calls = &cuda_driver},
    [DEVICE_OPENCL] = {.calls = &opencl_driver},
};
static open_device *_Atomic devices[DEVICE_IDS];

static jf_status with_name(device_id device, jf_status status) {
    return status == JF_OK ? JF_OK : fail(status, "%s: %s", device_name(device), error_message());
}

static jf_status count_devices(void *kind) {
    back_end *end = kind;
    int count = 0;
    TRY(end->calls->count(&count));
    end->count = (int)lesser(count, DEVICES_PER_KIND);
    return JF_OK;
}

/* Needs the table's lock. */
static jf_status load(back_end *end) {
    if (!end->calls)
        return fail(JF_ERROR_DEVICE, "it is not a GPU back end");
    if (end->inherited)
        return fail(JF_ERROR_DEVICE,
                    "a child of fork cannot use a back end that its parent has started; start the "
                    "child with exec (in Python, multiprocessing's \"spawn\"), or fork earlier");
    if (end->count)
        return JF_OK;
    bool had_started = atomic_exchange(&end->started, true);
    jf_status status = run_sheltered(count_devices, end, true);
    end->started = had_started || status == JF_OK;
    return status;
}

int device_count(device_kind kind) {
    if (kind == DEVICE_CPU)
        return 1;
    pthread_mutex_lock(&lock);
    jf_status status = with_name(device_with(kind, 0), load(&back_ends[kind]));
    int count = status == JF_OK ? back_ends[kind].count : 0;
    pthread_mutex_unlock(&lock);
    return count;
}

static jf_status open_context(void *opening) {
    open_device *device = opening;
    return device->calls->open(device_index(device->id), &device->context, &device->facts);
}

/* Needs the table's lock. */
static jf_status add_device(device_id id) {
    back_end *end = &back_ends[device_kind_of(id)];
    TRY(load(end));
    if (device_index(id) >= end->count)
        return fail(JF_ERROR_DEVICE, "there is no such device: %d found, numbered from 0",
                    end->count);
    open_device *device = malloc(sizeof *device);
    if (!device)
        return fail_memory();
    *device = (open_device){.id = id,
                            .calls = end->calls,
                            .building = PTHREAD_MUTEX_INITIALIZER,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    jf_status status = run_sheltered(open_context, device, true);
    if (status == JF_OK)
        devices[id] = device;
    else
        free(device);
    return status;
}

static open_device *find_open(device_id id) {
    return back_ends[device_kind_of(id)].inherited ? NULL : devices[id];
}

static open_device *find_or_open(device_id id) {
    if (!find_open(id)) {
        pthread_mutex_lock(&lock);
        if (!find_open(id))
            with_name(id, add_device(id));
        open_device *device = find_open(id);
        pthread_mutex_unlock(&lock);
        return device;
    }
    return devices[id];
}

_Thread_local device_recorder *thread_recorder;

const device_facts *device_open(device_id device) {
    static const device_facts any_card = {.has_float64 = true};
    if (thread_recorder)
        return &any_card;
    open_device *found = find_or_open(device);
    return found ? &found->facts : NULL;
}

jf_status device_check_dtype(device_id device, jf_dtype dtype) {
    const device_facts *facts = device_open(device);
    if (!facts)
        return error_status();
    if (dtype_of_parts(dtype) == JF_FLOAT64 && !facts->has_float64)
        return fail(JF_ERROR_DEVICE, "%s: %s has no double precision, so it cannot compute in %s",
                    device_name(device), facts->name, dtypes[dtype].name);
    return JF_OK;
}

static open_device *take_lock(open_device *device) {
    if (device) {
        pthread_mutex_lock(&device->lock);
        device->host_mode = float_mode_enter();
    }
    return device;
}

open_device *device_lock(device_id device) {
    return take_lock(find_or_open(device));
}

open_device *device_lock_if_open(device_id device) {
    return take_lock(find_open(device));
}

jf_status device_unlock(open_device *device, jf_status status) {
    float_mode_leave(device->host_mode);
    pthread_mutex_unlock(&device->lock);
    return with_name(device->id, status);
}

jf_status device_enter(device_id device, const driver **calls, void **context) {
    open_device *locked = device_lock(device);
    if (!locked)
        return error_status();
    *calls = locked->calls;
    *context = locked->context;
    locked->library_began = timeline_begin(locked, QUEUE_WORK);
    return JF_OK;
}

jf_status device_leave(device_id device, jf_status status) {
    open_device *locked = devices[device];
    if (status == JF_OK)
        timeline_end(locked, QUEUE_WORK, locked->library_began, "library call", NULL, 0);
    else if (locked->library_began)
        locked->calls->drop_event(locked->context, locked->library_began);
    return device_unlock(locked, status);
}

jf_status device_finish(device_id device) {
    open_device *locked = device_lock(device);
    if (!locked)
        return error_status();
    jf_status status = locked->calls->finish(locked->context, QUEUE_WORK);
    if (status == JF_OK)
        timeline_write(locked);
    return device_unlock(locked, status);
}

void devices_trim(void) {
    for (int id = 0; id < DEVICE_IDS; id++) {
        open_device *device = device_lock_if_open((device_id)id);
        if (device) {
            pool_trim(device);
            staging_close(device);
            device_unlock(device, JF_OK);
        }
    }
}

void devices_count(jf_statistics *statistics) {
    pools_count(statistics);
    modules_count(statistics);
    streams_count(statistics);
}

static void close_device(open_device *device) {
    for (int queue = 0; queue < QUEUE_COUNT; queue++)
        device->calls->finish(device->context, queue);
    timeline_close(device);
    modules_close(device);
    staging_close(device);
    pool_close(device);
    device->calls->close(device->context);
    devices[device->id] = NULL;
    device_unlock(device, JF_OK);
    free(device);
}

void devices_close(void) {
    pthread_mutex_lock(&lock);
    for (int id = 0; id < DEVICE_IDS; id++) {
        open_device *device = device_lock_if_open((device_id)id);
        if (device)
            close_device(device);
    }
    for (back_end *end = back_ends; end < back_ends + DEVICE_KINDS; end++) {
        if (end->count && !end->inherited)
            end->calls->unload();
        end->count = 0;
    }
    pthread_mutex_unlock(&lock);
}

/* The child touches nothing that a lock guarded, so none is held across the fork. */
static void after_fork_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    for (back_end *end = back_ends; end < back_ends + DEVICE_KINDS; end++)
        end->inherited = end->started;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, after_fork_in_child);
}
