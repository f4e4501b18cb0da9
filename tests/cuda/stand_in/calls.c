/* What every call goes through, and the calls about cards and contexts. */
#include "stand_in.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_CARDS = 4,
    MOST_FUNCTIONS = 128,
    MOST_PUSHES = 8,
    LIVE = 0x4c697665,
};

typedef struct object {
    _Alignas(16) int mark;
    object_kind kind;
    nv_context context;
} object;

typedef struct function_record {
    char name[64];
    long calls, failing_call;
    nv_status failure;
} function_record;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static function_record functions[MOST_FUNCTIONS];
static pid_t starter;
static nv_status sticky;
static long objects;

static struct {
    nv_context context;
    int users;
} primaries[MOST_CARDS];

static _Thread_local nv_context stack[MOST_PUSHES];
static _Thread_local int depth;

void misuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("stand-in: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void *obtain(size_t bytes) {
    void *memory = calloc(bytes + 1, 1);
    REQUIRE(memory);
    return memory;
}

void *grown(void *array, size_t count, size_t element) {
    if (count & (count - 1))
        return array;
    void *larger = realloc(array, (count ? 2 * count : 1) * element);
    REQUIRE(larger);
    return larger;
}

const char *status_text(nv_status status) {
    static _Thread_local char text[32];
    snprintf(text, sizeof text, "status %u", status);
    return text;
}

long machine_setting(const char *variable, long usual) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : usual;
}

int machine_capability(void) {
    return (int)machine_setting("STAND_IN_CAPABILITY", 91);
}

static int machine_cards(void) {
    return (int)machine_setting("STAND_IN_CARDS", 1);
}

void card_fail(nv_status status) {
    sticky = status;
}

nv_status card_failure(void) {
    return sticky;
}

/* ---- Objects ---- */

static nv_context current(void) {
    return depth ? stack[depth - 1] : NULL;
}

void *object_make(object_kind kind, size_t bytes) {
    object *made = obtain(sizeof *made + bytes);
    *made = (object){LIVE, kind, current()};
    objects++;
    return made + 1;
}

bool object_is(const void *handle, object_kind kind) {
    const object *given = handle;
    return given && given[-1].mark == LIVE && given[-1].kind == kind;
}

bool object_is_current(const void *handle, object_kind kind) {
    return object_is(handle, kind) && ((const object *)handle)[-1].context == current();
}

void object_drop(void *handle, object_kind kind) {
    REQUIRE(object_is(handle, kind));
    ((object *)handle)[-1].mark = 0;
    objects--;
}

long stand_in_objects(void) {
    return objects + device_blocks();
}

/* ---- Calls ---- */

static function_record *record_of(const char *name) {
    function_record *record = functions;
    while (*record->name && strcmp(record->name, name) != 0)
        record++;
    if (!*record->name)
        snprintf(record->name, sizeof record->name, "%s", name);
    return record;
}

void stand_in_fail(const char *name, int skipped, nv_status status) {
    function_record *record = record_of(name);
    record->failing_call = record->calls + skipped + 1;
    record->failure = status;
}

long stand_in_calls(const char *name) {
    return record_of(name)->calls;
}

nv_status call_begin(const char *name, call_needs needs) {
    if (starter && starter != getpid())
        misuse("%s in a child of fork", name);
    pthread_mutex_lock(&lock);
    function_record *record = record_of(name);
    if (++record->calls == record->failing_call)
        return record->failure;
    if (needs >= NEEDS_START && !starter)
        return NV_CUDA_ERROR_NOT_INITIALIZED;
    if (needs == NEEDS_CONTEXT && !object_is(current(), OBJECT_CONTEXT))
        misuse("%s with no current context", name);
    return needs == NEEDS_CONTEXT ? sticky : 0;
}

void call_end(const nv_status *begun) {
    (void)begun;
    pthread_mutex_unlock(&lock);
}

/* ---- Cards ---- */

nv_status cuInit(unsigned flags) {
    BEGIN(NEEDS_NOTHING);
    REQUIRE(flags == 0 && machine_cards() <= MOST_CARDS);
    if (!machine_cards())
        return NV_CUDA_ERROR_NO_DEVICE;
    starter = getpid();
    return 0;
}

nv_status cuDriverGetVersion(int *version) {
    *version = (int)machine_setting("STAND_IN_DRIVER", 13000);
    return 0;
}

/* NVRTC asks any driver that it finds for its cache of compiled code. */
nv_status cuGetExportTable(const void **table, const void *identity) {
    (void)identity;
    *table = NULL;
    return NV_CUDA_ERROR_NOT_SUPPORTED;
}

#define NAME(name, value)                                                                          \
    if (status == (nv_status)(value) && strncmp(#name, "CUDA_ERROR", 10) == 0)                     \
        *text = #name;

nv_status cuGetErrorName(nv_status status, const char **text) {
    *text = NULL;
    NVIDIA_CONSTANTS(NAME)
    STAND_IN_CONSTANTS(NAME)
    return !*text;
}

nv_status cuGetErrorString(nv_status status, const char **text) {
    nv_status unknown = cuGetErrorName(status, text);
    *text = unknown ? NULL : status_text(status);
    return unknown;
}

nv_status cuDeviceGetCount(int *count) {
    BEGIN(NEEDS_START);
    *count = machine_cards();
    return 0;
}

nv_status cuDeviceGet(int *device, int ordinal) {
    BEGIN(NEEDS_START);
    *device = ordinal;
    return ordinal >= 0 && ordinal < machine_cards() ? 0 : NV_CUDA_ERROR_INVALID_DEVICE;
}

nv_status cuDeviceGetName(char *name, int size, int device) {
    BEGIN(NEEDS_START);
    snprintf(name, size, "Stand-in %d", device);
    return 0;
}

nv_status cuDeviceGetAttribute(int *value, unsigned attribute, int device) {
    BEGIN(NEEDS_START);
    REQUIRE(device >= 0 && device < machine_cards());
    if (attribute == NV_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        *value = 4;
    else if (attribute == NV_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        *value = machine_capability() / 10;
    else if (attribute == NV_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        *value = machine_capability() % 10;
    else
        misuse("no attribute %u", attribute);
    return 0;
}

/* ---- Contexts ---- */

nv_status cuDevicePrimaryCtxRetain(nv_context *context, int device) {
    BEGIN(NEEDS_START);
    REQUIRE(device >= 0 && device < machine_cards());
    if (!primaries[device].users++)
        primaries[device].context = object_make(OBJECT_CONTEXT, 0);
    *context = primaries[device].context;
    return 0;
}

nv_status cuDevicePrimaryCtxRelease(int device) {
    BEGIN(NEEDS_START);
    REQUIRE(device >= 0 && device < machine_cards() && primaries[device].users);
    if (!--primaries[device].users)
        object_drop(primaries[device].context, OBJECT_CONTEXT);
    return 0;
}

nv_status cuCtxPushCurrent(nv_context context) {
    BEGIN(NEEDS_START);
    REQUIRE(object_is(context, OBJECT_CONTEXT) && depth < MOST_PUSHES);
    stack[depth++] = context;
    return 0;
}

nv_status cuCtxPopCurrent(nv_context *context) {
    BEGIN(NEEDS_START);
    REQUIRE(depth);
    *context = stack[--depth];
    return 0;
}

nv_status cuCtxGetCurrent(nv_context *context) {
    *context = current();
    return 0;
}
