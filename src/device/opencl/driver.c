/* The OpenCL back end.
 *
 * OpenCL 1.2 has buffers and no addresses, so each buffer gets a made-up one that no host memory
 * has: a tag bit, the buffer's slot in a table, and an offset that starts in the middle of its
 * range. */
#include "device/driver.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "device/opencl/library.h"

enum {
    OFFSET_BITS = 40,
    MAX_SLOTS = 1 << 22,
    PARAMETER_WORDS = 128, /* see ops/gpu/kernel.jf */

    /* A queue has no bound of its own. The host runs at most twice this many commands ahead. */
    PACE = 512,

    /* PoCL builds a kernel anew for grids of this many threads. */
    WIDE_GRID = 65535,
};

#define ADDRESS_TAG ((uintptr_t)1 << 62)
#define OFFSET_ZERO ((int64_t)1 << (OFFSET_BITS - 1))

typedef union slot {
    cl_mem buffer;
    size_t next_free;
} slot;

typedef struct pinned {
    struct pinned *next;
    cl_mem buffer;
    char *host;
} pinned;

typedef struct session {
    opencl_device device;
    cl_context context;
    cl_command_queue queues[QUEUE_COUNT];
    slot *slots;
    size_t slot_count, first_free; /* the latter is slot_count if none is */
    pinned *pins;
    cl_event pacer;
    int unpaced;
    bool is_cpu;
} session;

typedef struct program {
    cl_program built;
    cl_kernel kernel;
    bool has_run[2]; /* on a narrow grid, and on a wide one */
} program;

static void close_session(void *context) {
    session *s = context;
    if (s->pacer)
        cl.ReleaseEvent(s->pacer);
    for (int queue = 0; queue < QUEUE_COUNT && s->queues[queue]; queue++)
        cl.ReleaseCommandQueue(s->queues[queue]);
    if (s->context)
        cl.ReleaseContext(s->context);
    free(s->slots);
    free(s);
}

static jf_status start_session(session *s, int index, device_facts *facts) {
    TRY(opencl_describe(index, &s->device, facts));
    facts->largest_block = lesser((int64_t)facts->largest_block, OFFSET_ZERO / 2);
    s->is_cpu = facts->is_cpu;
    const intptr_t properties[] = {OPENCL_CONTEXT_PLATFORM, (intptr_t)s->device.platform, 0};
    int32_t code;
    s->context = cl.CreateContext(properties, 1, &s->device.id, NULL, NULL, &code);
    TRY(opencl_check("clCreateContext", code));
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        s->queues[queue] =
            cl.CreateCommandQueue(s->context, s->device.id, OPENCL_QUEUE_PROFILING_ENABLE, &code);
        TRY(opencl_check("clCreateCommandQueue", code));
    }
    return JF_OK;
}

static jf_status open_session(int index, void **context, device_facts *facts) {
    session *s = calloc(1, sizeof *s);
    if (!s)
        return fail_memory();
    jf_status status = start_session(s, index, facts);
    if (status == JF_OK)
        *context = s;
    else
        close_session(s);
    return status;
}

/* ---- Memory ---- */

static size_t slot_of(const char *data) {
    return ((uintptr_t)data ^ ADDRESS_TAG) >> OFFSET_BITS;
}

static cl_mem buffer_of(const session *s, const char *data) {
    return data ? s->slots[slot_of(data)].buffer : NULL;
}

static int64_t offset_of(const char *data) {
    return data ? (int64_t)((uintptr_t)data & (2 * OFFSET_ZERO - 1)) - OFFSET_ZERO : 0;
}

static jf_status add_slots(session *s) {
    size_t count = s->slot_count ? 2 * s->slot_count : 64;
    if (count > MAX_SLOTS)
        return fail(JF_ERROR_MEMORY, "there are %d buffers already", MAX_SLOTS);
    slot *slots = realloc(s->slots, count * sizeof *slots);
    if (!slots)
        return fail_memory();
    for (s->slots = slots; s->slot_count < count; s->slot_count++)
        slots[s->slot_count].next_free = s->slot_count + 1;
    return JF_OK;
}

static jf_status make_buffer(const session *s, uint64_t flags, size_t bytes, void *contents,
                             cl_mem *buffer) {
    int32_t code;
    *buffer = cl.CreateBuffer(s->context, flags, bytes, contents, &code);
    jf_status status = opencl_check("clCreateBuffer", code);
    return code == OPENCL_OUT_OF_RESOURCES ? fail(JF_ERROR_MEMORY, "%s", error_message()) : status;
}

static jf_status allocate(void *context, size_t bytes, char **data) {
    session *s = context;
    if (s->first_free == s->slot_count)
        TRY(add_slots(s));
    cl_mem buffer;
    TRY(make_buffer(s, OPENCL_MEM_READ_WRITE, bytes, NULL, &buffer));
    size_t taken = s->first_free;
    s->first_free = s->slots[taken].next_free;
    s->slots[taken].buffer = buffer;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    *data = (char *)(ADDRESS_TAG | taken << OFFSET_BITS | OFFSET_ZERO);
    return JF_OK;
}

static void release(void *context, char *data) {
    session *s = context;
    cl.ReleaseMemObject(buffer_of(s, data));
    s->slots[slot_of(data)].next_free = s->first_free;
    s->first_free = slot_of(data);
}

/* Drivers pin a buffer that they allocate on the host, and copy straight from its mapping. */
static jf_status allocate_pinned(void *context, size_t bytes, char **host) {
    session *s = context;
    cl_mem buffer;
    TRY(make_buffer(s, OPENCL_MEM_READ_WRITE | OPENCL_MEM_ALLOC_HOST_PTR, bytes, NULL, &buffer));
    pinned *pin = malloc(sizeof *pin);
    int32_t code = OPENCL_OUT_OF_HOST_MEMORY;
    char *mapped = pin ? cl.EnqueueMapBuffer(s->queues[QUEUE_UPLOAD], buffer, true,
                                             OPENCL_MAP_READ | OPENCL_MAP_WRITE, 0, bytes, 0, NULL,
                                             NULL, &code)
                       : NULL;
    if (!mapped) {
        cl.ReleaseMemObject(buffer);
        free(pin);
        return opencl_check("clEnqueueMapBuffer", code);
    }
    *pin = (pinned){s->pins, buffer, mapped};
    s->pins = pin;
    *host = mapped;
    return JF_OK;
}

static void release_pinned(void *context, char *host) {
    session *s = context;
    pinned **link = &s->pins;
    while ((*link)->host != host)
        link = &(*link)->next;
    pinned *pin = *link;
    *link = pin->next;
    cl.EnqueueUnmapMemObject(s->queues[QUEUE_UPLOAD], pin->buffer, host, 0, NULL, NULL);
    cl.Finish(s->queues[QUEUE_UPLOAD]);
    cl.ReleaseMemObject(pin->buffer);
    free(pin);
}

/* ---- Events ---- */

static jf_status mark(void *context, device_queue queue, void **event) {
    session *s = context;
    cl_event made;
    TRY(OPENCL(EnqueueMarkerWithWaitList, s->queues[queue], 0, NULL, &made));
    cl.Flush(s->queues[queue]);
    *event = made;
    return JF_OK;
}

static jf_status follow(void *context, device_queue queue, void *event) {
    session *s = context;
    return OPENCL(EnqueueBarrierWithWaitList, s->queues[queue], 1, &(cl_event){event}, NULL);
}

static jf_status await(void *context, void *event) {
    (void)context;
    return OPENCL(WaitForEvents, 1, &(cl_event){event});
}

static bool has_passed(void *context, void *event) {
    (void)context;
    int32_t state = OPENCL_COMPLETE;
    cl.GetEventInfo(event, OPENCL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    return state <= OPENCL_COMPLETE;
}

static jf_status nanoseconds_between(void *context, void *earlier, void *later, int64_t *elapsed) {
    (void)context;
    uint64_t from, to;
    TRY(OPENCL(GetEventProfilingInfo, earlier, OPENCL_PROFILING_COMMAND_END, sizeof from, &from,
               NULL));
    TRY(OPENCL(GetEventProfilingInfo, later, OPENCL_PROFILING_COMMAND_END, sizeof to, &to, NULL));
    *elapsed = (int64_t)(to - from);
    return JF_OK;
}

static void drop_event(void *context, void *event) {
    (void)context;
    cl.ReleaseEvent(event);
}

/* ---- Commands ---- */

static jf_status finish(void *context, device_queue queue) {
    session *s = context;
    return OPENCL(Finish, s->queues[queue]);
}

/* After each command. */
static jf_status submit(session *s, device_queue queue) {
    TRY(OPENCL(Flush, s->queues[queue]));
    if (queue != QUEUE_WORK || ++s->unpaced < PACE)
        return JF_OK;
    s->unpaced = 0;
    if (s->pacer) {
        TRY(await(s, s->pacer));
        cl.ReleaseEvent(s->pacer);
        s->pacer = NULL;
    }
    return OPENCL(EnqueueMarkerWithWaitList, s->queues[queue], 0, NULL, &s->pacer);
}

static jf_status copy(void *context, device_queue queue, copy_direction direction, char *to,
                      const char *from, size_t bytes) {
    session *s = context;
    if (direction == COPY_TO_DEVICE)
        TRY(OPENCL(EnqueueWriteBuffer, s->queues[queue], buffer_of(s, to), false, offset_of(to),
                   bytes, from, 0, NULL, NULL));
    else if (direction == COPY_TO_HOST)
        TRY(OPENCL(EnqueueReadBuffer, s->queues[queue], buffer_of(s, from), false, offset_of(from),
                   bytes, to, 0, NULL, NULL));
    else
        TRY(OPENCL(EnqueueCopyBuffer, s->queues[queue], buffer_of(s, from), buffer_of(s, to),
                   offset_of(from), offset_of(to), bytes, 0, NULL, NULL));
    return submit(s, queue);
}

static jf_status zero(void *context, char *to, size_t bytes) {
    static const char zeros[16];
    session *s = context;
    size_t pattern = (size_t)1 << __builtin_ctzll(offset_of(to) | bytes | sizeof zeros);
    TRY(OPENCL(EnqueueFillBuffer, s->queues[QUEUE_WORK], buffer_of(s, to), zeros, pattern,
               offset_of(to), bytes, 0, NULL, NULL));
    return submit(s, QUEUE_WORK);
}

static jf_status enqueue(session *s, const program *code, const device_call *call, const void *last,
                         size_t last_size) {
    for (int k = 0; k < call->pointer_count; k++)
        TRY(OPENCL(SetKernelArg, code->kernel, k, sizeof(cl_mem),
                   &(cl_mem){buffer_of(s, call->pointers[k])}));
    TRY(OPENCL(SetKernelArg, code->kernel, call->pointer_count, last_size, last));
    size_t block = call->threads, grid = block * call->blocks;
    return OPENCL(EnqueueNDRangeKernel, s->queues[QUEUE_WORK], code->kernel, 1, NULL, &grid, &block,
                  0, NULL, NULL);
}

static void write_slots(const device_call *call, int64_t *slots) {
    for (int k = 0; k < call->pointer_count; k++)
        *slots++ = offset_of(call->pointers[k]);
    for (int k = 0; k < call->word_count; k++)
        *slots++ = call->words[k];
}

static jf_status enqueue_with_slots_in_memory(session *s, const program *code,
                                              const device_call *call, size_t bytes) {
    int64_t *slots = malloc(bytes);
    if (!slots)
        return fail_memory();
    write_slots(call, slots);
    cl_mem buffer;
    jf_status status =
        make_buffer(s, OPENCL_MEM_READ_ONLY | OPENCL_MEM_COPY_HOST_PTR, bytes, slots, &buffer);
    free(slots);
    TRY(status);
    status = enqueue(s, code, call, &buffer, sizeof(cl_mem));
    cl.ReleaseMemObject(buffer);
    return status;
}

static jf_status launch(void *context, void *module, const device_call *call) {
    session *s = context;
    program *code = module;
    size_t bytes = (call->pointer_count + call->word_count) * sizeof(int64_t);
    if (2 * call->pointer_count + call->word_count <= PARAMETER_WORDS) {
        int64_t slots[PARAMETER_WORDS];
        write_slots(call, slots);
        TRY(enqueue(s, code, call, slots, bytes));
    } else {
        TRY(enqueue_with_slots_in_memory(s, code, call, bytes));
    }

    /* PoCL ends a kernel's compile at its first launch, on a thread of its own. An exit meanwhile
     * would destroy the compiler under it. */
    bool *has_run = &code->has_run[call->blocks * call->threads >= WIDE_GRID];
    if (s->is_cpu && !*has_run)
        TRY(finish(s, QUEUE_WORK));
    *has_run = true;
    return submit(s, QUEUE_WORK);
}

/* ---- Programs ---- */

static jf_status build(const session *s, cl_program built) {
    jf_status status = OPENCL(BuildProgram, built, 1, &s->device.id, s->device.options, NULL, NULL);
    if (status == JF_OK)
        return JF_OK;
    size_t size = 0;
    cl.GetProgramBuildInfo(built, s->device.id, OPENCL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log)
        cl.GetProgramBuildInfo(built, s->device.id, OPENCL_PROGRAM_BUILD_LOG, size, log, NULL);
    fail(JF_ERROR_COMPILE, "a kernel does not compile: %s", log && *log ? log : error_message());
    free(log);
    return JF_ERROR_COMPILE;
}

static jf_status take_binary(cl_program built, object_code *binary) {
    size_t size = 0;
    TRY(OPENCL(GetProgramInfo, built, OPENCL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    void *bytes = malloc(size + 1);
    if (!bytes)
        return fail_memory();
    jf_status status =
        OPENCL(GetProgramInfo, built, OPENCL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL);
    if (status == JF_OK)
        *binary = (object_code){bytes, size};
    else
        free(bytes);
    return status;
}

static jf_status compile(void *context, const char *source, object_code *binary) {
    const session *s = context;
    *binary = (object_code){0};
    int32_t code;
    cl_program built = cl.CreateProgramWithSource(s->context, 1, &source, NULL, &code);
    TRY(opencl_check("clCreateProgramWithSource", code));
    jf_status status = build(s, built);
    if (status == JF_OK)
        status = take_binary(built, binary);
    cl.ReleaseProgram(built);
    return status;
}

static void drop_module(void *context, void *module) {
    (void)context;
    program *code = module;
    if (code->kernel)
        cl.ReleaseKernel(code->kernel);
    if (code->built)
        cl.ReleaseProgram(code->built);
    free(code);
}

static jf_status load_program(const session *s, object_code binary, program *loaded) {
    const unsigned char *bytes = binary.bytes;
    int32_t code;
    loaded->built =
        cl.CreateProgramWithBinary(s->context, 1, &s->device.id, &binary.size, &bytes, NULL, &code);
    TRY(opencl_check("clCreateProgramWithBinary", code));
    TRY(build(s, loaded->built));
    loaded->kernel = cl.CreateKernel(loaded->built, "jitfuse_kernel", &code);
    return opencl_check("clCreateKernel", code);
}

static jf_status load(void *context, object_code binary, void **module) {
    program *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return fail_memory();
    jf_status status = load_program(context, binary, loaded);
    if (status == JF_OK)
        *module = loaded;
    else
        drop_module(context, loaded);
    return status;
}

const driver opencl_driver = {
    .count = opencl_load,
    .open = open_session,
    .close = close_session,
    .unload = opencl_unload,
    .allocate = allocate,
    .release = release,
    .allocate_pinned = allocate_pinned,
    .release_pinned = release_pinned,
    .copy = copy,
    .zero = zero,
    .launch = launch,
    .finish = finish,
    .compile = compile,
    .load = load,
    .drop_module = drop_module,
    .mark = mark,
    .follow = follow,
    .await = await,
    .has_passed = has_passed,
    .nanoseconds_between = nanoseconds_between,
    .drop_event = drop_event,
};
