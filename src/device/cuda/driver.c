/* The CUDA back end, on the driver API. It works in each card's primary context, which it shares
 * with the CUDA runtime and so with other libraries. That is current only within a call, so a host
 * finds its own context as it left it. No stream waits for the default one. */
#include "base/numbers.h"
#include "device/cuda/card.h"
#include "device/cuda/streams.h"
#include "device/state.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    PARAMETER_BYTES = 4096,

    /* Kernels take their parameters as __grid_constant__. */
    OLDEST_ARCHITECTURE = 70,
    OLDEST_FOR_CUDA_13 = 75,
};

typedef struct kernel_module {
    nv_module module;
    nv_function function;
} kernel_module;

/* Written once, before any card is open. */
static driver_calls cuda;
static int driver_version;

/* ---- Failures ---- */

/* The driver answers every later call of the process with these. */
static bool is_sticky(nv_status result) {
    return result == NV_CUDA_ERROR_ILLEGAL_ADDRESS || result == NV_CUDA_ERROR_LAUNCH_TIMEOUT ||
           result == NV_CUDA_ERROR_ASSERT ||
           (result >= NV_CUDA_ERROR_HARDWARE_STACK_ERROR && result <= NV_CUDA_ERROR_LAUNCH_FAILED);
}

static jf_status check(nv_status result, const char *call) {
    if (!result)
        return JF_OK;
    const char *name = NULL, *meaning = NULL;
    cuda.cuGetErrorName(result, &name);
    cuda.cuGetErrorString(result, &meaning);
    if (!name || !meaning)
        return fail(JF_ERROR_DEVICE, "%s failed with error %u", call, result);
    if (is_sticky(result))
        return fail(JF_ERROR_DEVICE,
                    "a kernel has failed: %s (%s); this process can no longer use the card",
                    meaning, name);
    return fail(result == NV_CUDA_ERROR_OUT_OF_MEMORY ? JF_ERROR_MEMORY : JF_ERROR_DEVICE,
                "%s failed: %s (%s)", call, meaning, name);
}

#define CALL(name, ...) check(cuda.name(__VA_ARGS__), #name)

static jf_status enter(const card *c) {
    return CALL(cuCtxPushCurrent, c->context);
}

static jf_status leave(jf_status status) {
    nv_context left;
    cuda.cuCtxPopCurrent(&left);
    return status;
}

/* For what cannot fail, and so leaves the latest failure's message alone. */
static bool enter_quietly(const card *c) {
    return !cuda.cuCtxPushCurrent(c->context);
}

/* The driver does not promise to wait before it frees what a stream still uses. */
static bool enter_when_idle(const card *c) {
    if (!enter_quietly(c))
        return false;
    for (int queue = 0; queue < QUEUE_COUNT; queue++)
        if (c->streams[queue])
            cuda.cuStreamSynchronize(c->streams[queue]);
    return true;
}

/* ---- Cards ---- */

static jf_status start_driver(void) {
    TRY(load_driver(&cuda));
    nv_status result = cuda.cuInit(0);
    if (result == NV_CUDA_ERROR_STUB_LIBRARY)
        return fail(JF_ERROR_DEVICE, "NVIDIA's driver is not installed: libcuda.so.1 is a stub");
    if (result == NV_CUDA_ERROR_NO_DEVICE)
        return fail(JF_ERROR_DEVICE, "NVIDIA's driver finds no card");
    TRY(check(result, "cuInit"));
    int version;
    TRY(CALL(cuDriverGetVersion, &version));
    if (version / 1000 < OLDEST_CUDA)
        return fail(JF_ERROR_DEVICE, "NVIDIA's driver is for CUDA %d.%d, and %d is needed",
                    version / 1000, version % 1000 / 10, OLDEST_CUDA);
    driver_version = version;
    return JF_OK;
}

static jf_status count_cards(int *count) {
    if (!driver_version)
        TRY(start_driver());
    TRY(CALL(cuDeviceGetCount, count));
    return *count ? JF_OK : fail(JF_ERROR_DEVICE, "NVIDIA's driver finds no card");
}

static void unload_driver(void) {
    driver_version = 0;
}

static jf_status describe_card(card *c, device_facts *facts) {
    int major, minor;
    TRY(CALL(cuDeviceGetName, facts->name, sizeof facts->name, c->device));
    TRY(CALL(cuDeviceGetAttribute, &major, NV_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
             c->device));
    TRY(CALL(cuDeviceGetAttribute, &minor, NV_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
             c->device));
    TRY(CALL(cuDeviceGetAttribute, &facts->units, NV_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
             c->device));
    c->architecture = 10 * major + minor;
    if (c->architecture < OLDEST_ARCHITECTURE)
        return fail(JF_ERROR_DEVICE, "%s has compute capability %d.%d, and %d.0 is needed",
                    facts->name, major, minor, OLDEST_ARCHITECTURE / 10);
    c->newest = c->architecture < OLDEST_FOR_CUDA_13
                    ? OLDEST_CUDA
                    : (int)lesser(driver_version / 1000, NEWEST_CUDA);
    snprintf(facts->target, sizeof facts->target, "sm_%d", c->architecture);
    facts->has_float64 = true;
    return JF_OK;
}

static jf_status make_streams(card *c, device_facts *facts) {
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        nv_stream made;
        TRY(CALL(cuStreamCreate, &made, NV_CU_STREAM_NON_BLOCKING));
        c->streams[queue] = made;
    }
    return CALL(cuMemGetInfo, &facts->free_bytes, &facts->largest_block);
}

static jf_status prepare_card(card *c, int index, device_facts *facts) {
    TRY(CALL(cuDeviceGet, &c->device, index));
    TRY(describe_card(c, facts));
    TRY(compiler_open(c, facts));
    nv_context retained;
    TRY(CALL(cuDevicePrimaryCtxRetain, &retained, c->device));
    c->context = retained;
    TRY(enter(c));
    return leave(make_streams(c, facts));
}

static void close_card(void *context) {
    card *c = context;
    if (c->context && enter_when_idle(c)) {
        blas_close(c->blas);
        dnn_close(c->dnn);
        for (int queue = 0; queue < QUEUE_COUNT && c->streams[queue]; queue++)
            cuda.cuStreamDestroy(c->streams[queue]);
        leave(JF_OK);
    }
    if (c->context)
        cuda.cuDevicePrimaryCtxRelease(c->device);
    free(c);
}

static jf_status open_card(int index, void **context, device_facts *facts) {
    card *c = calloc(1, sizeof *c);
    if (!c)
        return fail_memory();
    jf_status status = prepare_card(c, index, facts);
    if (status == JF_OK)
        *context = c;
    else
        close_card(c);
    return status;
}

/* ---- Memory ---- */

static jf_status allocate(void *context, size_t bytes, char **data) {
    TRY(enter(context));
    nv_address address = 0;
    nv_status result = cuda.cuMemAlloc(&address, bytes);
    *data = (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    size_t left, total;
    if (result == NV_CUDA_ERROR_OUT_OF_MEMORY && !cuda.cuMemGetInfo(&left, &total))
        return leave(
            fail(JF_ERROR_MEMORY, "the card is full: %zu of its %zu bytes are free", left, total));
    return leave(check(result, "cuMemAlloc"));
}

static void release(void *context, char *data) {
    if (!enter_when_idle(context))
        return;
    cuda.cuMemFree((uintptr_t)data);
    leave(JF_OK);
}

static jf_status allocate_pinned(void *context, size_t bytes, char **host) {
    TRY(enter(context));
    void *made = NULL;
    jf_status status = CALL(cuMemHostAlloc, &made, bytes, NV_CU_MEMHOSTALLOC_PORTABLE);
    *host = made;
    return leave(status);
}

static void release_pinned(void *context, char *host) {
    if (!enter_when_idle(context))
        return;
    cuda.cuMemFreeHost(host);
    leave(JF_OK);
}

static jf_status copy(void *context, device_queue queue, copy_direction direction, char *to,
                      const char *from, size_t bytes) {
    const card *c = context;
    nv_stream stream = c->streams[queue];
    TRY(enter(c));
    if (direction == COPY_TO_DEVICE)
        return leave(CALL(cuMemcpyHtoDAsync, (uintptr_t)to, from, bytes, stream));
    if (direction == COPY_TO_HOST)
        return leave(CALL(cuMemcpyDtoHAsync, to, (uintptr_t)from, bytes, stream));
    return leave(CALL(cuMemcpyDtoDAsync, (uintptr_t)to, (uintptr_t)from, bytes, stream));
}

static jf_status zero(void *context, char *to, size_t bytes) {
    const card *c = context;
    TRY(enter(c));
    return leave(CALL(cuMemsetD8Async, (uintptr_t)to, 0, bytes, c->streams[QUEUE_WORK]));
}

static jf_status finish(void *context, device_queue queue) {
    const card *c = context;
    TRY(enter(c));
    return leave(CALL(cuStreamSynchronize, c->streams[queue]));
}

/* ---- Kernels ---- */

static jf_status load_kernel(object_code binary, kernel_module *kernel) {
    TRY(CALL(cuModuleLoadData, &kernel->module, binary.bytes));
    jf_status status =
        CALL(cuModuleGetFunction, &kernel->function, kernel->module, "jitfuse_kernel");
    if (status != JF_OK)
        cuda.cuModuleUnload(kernel->module);
    return status;
}

static jf_status load(void *context, object_code binary, void **module) {
    TRY(enter(context));
    kernel_module *kernel = malloc(sizeof *kernel);
    jf_status status = leave(kernel ? load_kernel(binary, kernel) : fail_memory());
    if (status == JF_OK)
        *module = kernel;
    else
        free(kernel);
    return status;
}

static void drop_module(void *context, void *module) {
    if (enter_when_idle(context)) {
        cuda.cuModuleUnload(((kernel_module *)module)->module);
        leave(JF_OK);
    }
    free(module);
}

/* The kernel's one parameter holds the pointers and then the words. The driver copies it. */
static jf_status launch(void *context, void *module, const device_call *call) {
    const card *c = context;
    int64_t packed[PARAMETER_BYTES / sizeof(int64_t)];
    size_t size = ((size_t)call->pointer_count + (size_t)call->word_count) * sizeof *packed;
    if (size > sizeof packed || call->blocks > INT32_MAX)
        return fail(JF_ERROR_DEVICE, "a launch cannot have %zu bytes of parameters and %lld blocks",
                    size, (long long)call->blocks);
    for (int i = 0; i < call->pointer_count; i++)
        packed[i] = (intptr_t)call->pointers[i];
    for (int i = 0; i < call->word_count; i++)
        packed[call->pointer_count + i] = call->words[i];

    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    void *extra[] = {(void *)NV_CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, packed,
                     (void *)NV_CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, &size, NULL};
    /* NOLINTEND(performance-no-int-to-ptr) */
    TRY(enter(c));
    return leave(CALL(cuLaunchKernel, ((kernel_module *)module)->function, (unsigned)call->blocks,
                      1, 1, (unsigned)call->threads, 1, 1, 0, c->streams[QUEUE_WORK], NULL, extra));
}

/* ---- Events ---- */

static jf_status record(nv_stream stream, nv_event *event) {
    TRY(CALL(cuEventCreate, event, NV_CU_EVENT_DEFAULT));
    jf_status status = CALL(cuEventRecord, *event, stream);
    if (status != JF_OK)
        cuda.cuEventDestroy(*event);
    return status;
}

static jf_status mark(void *context, device_queue queue, void **event) {
    const card *c = context;
    nv_event recorded;
    TRY(enter(c));
    TRY(leave(record(c->streams[queue], &recorded)));
    *event = recorded;
    return JF_OK;
}

static jf_status follow(void *context, device_queue queue, void *event) {
    const card *c = context;
    TRY(enter(c));
    return leave(CALL(cuStreamWaitEvent, c->streams[queue], event, 0));
}

static jf_status await(void *context, void *event) {
    TRY(enter(context));
    return leave(CALL(cuEventSynchronize, event));
}

/* After a fault nothing more will run, and the next call that waits reports it. */
static bool has_passed(void *context, void *event) {
    if (!enter_quietly(context))
        return true;
    nv_status result = cuda.cuEventQuery(event);
    leave(JF_OK);
    return result != NV_CUDA_ERROR_NOT_READY;
}

static jf_status nanoseconds_between(void *context, void *earlier, void *later, int64_t *elapsed) {
    float milliseconds;
    TRY(enter(context));
    TRY(leave(CALL(cuEventElapsedTime, &milliseconds, earlier, later)));
    *elapsed = (int64_t)(1e6 * milliseconds);
    return JF_OK;
}

static void drop_event(void *context, void *event) {
    if (!enter_quietly(context))
        return;
    cuda.cuEventDestroy(event);
    leave(JF_OK);
}

const driver cuda_driver = {
    .count = count_cards,
    .open = open_card,
    .close = close_card,
    .unload = unload_driver,
    .allocate = allocate,
    .release = release,
    .allocate_pinned = allocate_pinned,
    .release_pinned = release_pinned,
    .copy = copy,
    .zero = zero,
    .launch = launch,
    .finish = finish,
    .compile = compiler_run,
    .load = load,
    .drop_module = drop_module,
    .mark = mark,
    .follow = follow,
    .await = await,
    .has_passed = has_passed,
    .nanoseconds_between = nanoseconds_between,
    .drop_event = drop_event,
};

/* ---- For other libraries ---- */

jf_status card_enter(device_id device, card **entered) {
    const driver *calls;
    void *context;
    TRY(device_enter(device, &calls, &context));
    jf_status status =
        calls == &cuda_driver ? enter(context) : fail(JF_ERROR_VALUE, "it is not a CUDA device");
    *entered = context;
    return status == JF_OK ? JF_OK : device_leave(device, status);
}

jf_status card_leave(device_id device, jf_status status) {
    return device_leave(device, leave(status));
}

jf_status cuda_work_stream(device_id device, intptr_t *stream) {
    card *c;
    TRY(card_enter(device, &c));
    *stream = (intptr_t)c->streams[QUEUE_WORK];
    return card_leave(device, JF_OK);
}

void cuda_await_all_streams(device_id device) {
    open_device *locked = device_lock_if_open(device);
    if (!locked)
        return;
    if (enter_quietly(locked->context)) {
        cuda.cuCtxSynchronize();
        leave(JF_OK);
    }
    device_unlock(locked, JF_OK);
}
