/* A device's kernels: from a table of the most recently used, else from the cache on disk, else
 * compiled. A kernel is found and launched under one hold of the lock, so none is dropped in use.
 */
#include "device/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "runtime/builds.h"
#include "runtime/trace.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    BUCKETS = 2 * MAX_LOADED_KERNELS,
    CUDA_PARAMETER_WORDS = 512, /* see ops/gpu/kernel.jf */
};

typedef struct module {
    struct module *next;
    uint64_t hash, last_use;
    void *loaded;
    short_text name;
    char title[64];
    char key[];
} module;

typedef struct modules {
    module *buckets[BUCKETS];
    int count;
    uint64_t uses;
} modules;

static _Atomic uint64_t compiles, disk_hits;

static module *find(open_device *device, const char *key, uint64_t hash) {
    module *one = device->modules ? device->modules->buckets[hash % BUCKETS] : NULL;
    while (one && (one->hash != hash || strcmp(one->key, key) != 0))
        one = one->next;
    if (one)
        one->last_use = ++device->modules->uses;
    return one;
}

static void drop(open_device *device, module **link) {
    module *one = *link;
    *link = one->next;
    device->calls->drop_module(device->context, one->loaded);
    device->modules->count--;
    free(one);
}

static void drop_oldest(open_device *device) {
    module **oldest = NULL;
    for (int i = 0; i < BUCKETS; i++)
        for (module **link = &device->modules->buckets[i]; *link; link = &(*link)->next)
            if (!oldest || (*link)->last_use < (*oldest)->last_use)
                oldest = link;
    if (oldest)
        drop(device, oldest);
}

void modules_close(open_device *device) {
    for (int i = 0; device->modules && i < BUCKETS; i++)
        while (device->modules->buckets[i])
            drop(device, &device->modules->buckets[i]);
    free(device->modules);
    device->modules = NULL;
}

void modules_count(jf_statistics *statistics) {
    statistics->compiles += compiles;
    statistics->disk_hits += disk_hits;
}

/* ---- Building, with the device's lock dropped ---- */

typedef struct order {
    open_device *device;
    module *wanted;
    const char *source;
    object_code binary;
} order;

static jf_status compile_binary(void *given) {
    order *job = given;
    return job->device->calls->compile(job->device->context, job->source, &job->binary);
}

static jf_status load_binary(void *given) {
    order *job = given;
    open_device *device = job->device;
    pthread_mutex_lock(&device->lock);
    jf_status status = device->calls->load(device->context, job->binary, &job->wanted->loaded);
    pthread_mutex_unlock(&device->lock);
    return status;
}

static void trace_build(const order *job, const char *category, const char *outcome,
                        int64_t began) {
    const trace_detail details[] = {
        {"kernel", job->wanted->name.text, 0}, {"tier", device_name(job->device->id), 0}, {0}};
    if (began)
        trace_span(category, outcome, began, clock_nanoseconds() - began, details);
}

bool is_same_back_end(const store_identity *a, const store_identity *b) {
    return !strcmp(a->tier, b->tier) && !strcmp(a->target, b->target) &&
           !strcmp(a->compiler, b->compiler);
}

/* A row that will not load is a miss, and the compile that follows replaces it. */
static bool load_stored(order *job, const disk_address *address) {
    int64_t began = address->directory ? trace_begin() : 0;
    store_identity own = disk_identity(address);
    store_rows found = disk_find(address->directory, address->hash, job->wanted->key);
    bool loaded = false;
    for (const store_row *row = found.rows; !loaded && row < found.rows + found.count; row++) {
        job->binary = (object_code){(void *)row->code, row->code_size};
        loaded = is_same_back_end(&row->identity, &own) &&
                 run_sheltered(load_binary, job, false) == JF_OK;
    }
    store_rows_free(&found);
    disk_hits += loaded;
    trace_build(job, "cache", loaded ? "cache hit" : "cache miss", began);
    return loaded;
}

static jf_status compile(order *job, const disk_address *address, disk_write **writes) {
    int64_t began = trace_begin();
    char *source;
    TRY(device_source(device_kind_of(job->device->id), job->wanted->key, &source));
    job->source = source;
    job->binary = (object_code){0};
    jf_status status = run_sheltered(compile_binary, job, !job->device->has_compiled);
    job->device->has_compiled = true;
    if (status == JF_OK)
        status = run_sheltered(load_binary, job, false);
    if (status == JF_OK) {
        compiles++;
        disk_add_row(writes, address, job->wanted->key, source, job->binary);
    }
    free(job->binary.bytes);
    free(source);
    trace_build(job, "compile", status == JF_OK ? "compile" : "failed compile", began);
    return status;
}

static jf_status build_module(open_device *device, module *wanted) {
    disk_address address = {0};
    TRY(device_address(device, wanted->key, &address));
    order job = {.device = device, .wanted = wanted};
    disk_write *writes = NULL;
    if (load_stored(&job, &address))
        disk_add_usage(&writes, &address, 1, 0);
    else
        TRY(compile(&job, &address, &writes));
    disk_submit(writes);
    return JF_OK;
}

jf_status device_address(const open_device *device, const char *key, disk_address *address) {
    const profile *active = profile_current();
    if (!active)
        return fail_memory();
    *address = (disk_address){.directory = active->cache,
                              .hash = build_hash(key, strlen(key)),
                              .back_end = device_name(device_with(device_kind_of(device->id), 0))};
    snprintf(address->compiler, sizeof address->compiler, "%s", device->facts.compiler);
    snprintf(address->target, sizeof address->target, "%s", device->facts.target);
    return JF_OK;
}

/* Needs both of the device's locks, and drops the inner one meanwhile. */
static jf_status add(open_device *device, const char *key, uint64_t hash) {
    size_t length = strlen(key);
    if (!device->modules)
        device->modules = calloc(1, sizeof *device->modules);
    module *one = device->modules ? malloc(sizeof *one + length + 1) : NULL;
    if (!one)
        return fail_memory();
    *one = (module){.hash = hash, .name = build_name(key, length)};
    memcpy(one->key, key, length + 1);
    key_title(key, one->title, sizeof one->title);

    pthread_mutex_unlock(&device->lock);
    jf_status status = build_module(device, one);
    pthread_mutex_lock(&device->lock);
    if (status != JF_OK) {
        free(one);
        return status;
    }
    if (device->modules->count == MAX_LOADED_KERNELS)
        drop_oldest(device);
    one->next = device->modules->buckets[hash % BUCKETS];
    device->modules->buckets[hash % BUCKETS] = one;
    device->modules->count++;
    return JF_OK;
}

/* Needs the device's lock, which it may drop meanwhile. NULL after a failure. */
static module *obtain(open_device *device, const char *key) {
    uint64_t hash = XXH3_64bits(key, strlen(key));
    module *one = find(device, key, hash);
    if (one)
        return one;
    float_mode own_mode = device->host_mode;
    pthread_mutex_unlock(&device->lock);
    pthread_mutex_lock(&device->building);
    pthread_mutex_lock(&device->lock);
    if (!find(device, key, hash))
        add(device, key, hash);
    pthread_mutex_unlock(&device->building);
    device->host_mode = own_mode;
    return find(device, key, hash);
}

/* ---- Launching ---- */

static jf_status launch_with_words_in_memory(open_device *device, void *loaded,
                                             const device_call *call) {
    char *pointers[MAX_POINTERS + 1], *words;
    size_t bytes = call->word_count * sizeof *call->words;
    TRY(pool_take(device, bytes, &words));
    memcpy(pointers, call->pointers, call->pointer_count * sizeof *pointers);
    pointers[call->pointer_count] = words;
    device_call shorter = {call->blocks, call->threads, call->pointer_count + 1, 0, pointers, NULL};
    jf_status status = staging_upload(device, words, (const char *)call->words, bytes);
    if (status == JF_OK)
        status = device->calls->launch(device->context, loaded, &shorter);
    pool_give(device, words);
    return status;
}

static jf_status launch_key(open_device *device, const char *key, const device_call *call) {
    if (call->blocks > INT32_MAX || call->pointer_count > MAX_POINTERS)
        return fail(JF_ERROR_VALUE,
                    "a launch has at most %d blocks and %d pointers, not %" PRId64 " and %d",
                    INT32_MAX, MAX_POINTERS, call->blocks, call->pointer_count);
    if (call->blocks <= 0)
        return JF_OK;
    module *one = obtain(device, key);
    if (!one)
        return error_status();
    void *began = timeline_begin(device, QUEUE_WORK);
    jf_status status = device_kind_of(device->id) == DEVICE_CUDA &&
                               call->pointer_count + call->word_count > CUDA_PARAMETER_WORDS
                           ? launch_with_words_in_memory(device, one->loaded, call)
                           : device->calls->launch(device->context, one->loaded, call);
    timeline_end(device, QUEUE_WORK, began, one->title, one->name.text, 0);
    return status;
}

jf_status device_launch(device_id device, const char *key, const device_call *call) {
    if (thread_recorder)
        return thread_recorder->launch(thread_recorder, key, call);
    open_device *locked = device_lock(device);
    return locked ? device_unlock(locked, launch_key(locked, key, call)) : error_status();
}

jf_status device_launch_template(device_id device, const char *name,
                                 const jfpp_definition *definitions, size_t count,
                                 const device_call *call) {
    char *key = template_key(name, definitions, count);
    jf_status status = key ? device_launch(device, key, call) : fail_memory();
    free(key);
    return status;
}

jf_status device_prepare(device_id device, const char *key) {
    open_device *locked = device_lock(device);
    if (!locked)
        return error_status();
    return device_unlock(locked, obtain(locked, key) ? JF_OK : error_status());
}
