/* The table of settings. Each row has a function that takes a value as text and one that shows the
 * value in force, as text that the first would take back. */
#include "runtime/settings.h"

#include "backend/cpu.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/numbers.h"
#include "runtime/trace.h"
#include "store.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

_Static_assert(STORE_PATH_SIZE == PATH_MAX, "a cache directory is copied between the two");

static pthread_once_t environment_read = PTHREAD_ONCE_INIT;

/* Guards every write, and every read of what is not atomic. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static tier_policy policy;
static char compiler[PATH_MAX], cache[PATH_MAX], trace[PATH_MAX];
static bool threads_given;
static int cpu_sharers = 1;
static _Atomic int threads;
static _Atomic isa_level isa;
static _Atomic size_t memory_limit;
static _Atomic int64_t cache_limit;
static _Atomic matmul_policy matmul;
static _Atomic bool tuning, cpu_share;
static _Atomic device_id device;
static _Atomic size_t device_memory_limit;
static _Atomic uint64_t generation = 1;

/* ---- Each setting. A `take` changes nothing if it refuses, and gets NULL for the default. ---- */

static bool take_cache(const char *text) {
    char directory[STORE_PATH_SIZE];
    store_location location = store_locate(text, directory);
    if (location == STORE_BAD_PATH && text)
        return false;
    snprintf(cache, sizeof cache, "%s", location == STORE_LOCATED ? directory : "");
    return true;
}

static int show_cache(char *text, size_t size) {
    return snprintf(text, size, "%s", *cache ? cache : "off");
}

#define DEFAULT_CACHE_LIMIT "256M"

static bool take_cache_limit(const char *text) {
    int64_t bytes;
    if (!store_parse_size(text ? text : DEFAULT_CACHE_LIMIT, &bytes))
        return false;
    cache_limit = bytes;
    return true;
}

static int show_cache_limit(char *text, size_t size) {
    return snprintf(text, size, "%lld", (long long)cache_limit);
}

static const char *const policy_names[] = {
    [POLICY_AUTO] = "auto",
    [POLICY_TCC] = "tcc",
    [POLICY_NATIVE] = "native",
};

/* The first name is the default. Gives -1 for a text that is none of them. */
static int find_name(const char *text, const char *const *names, int count) {
    for (int i = 0; i < count; i++)
        if (!text || strcmp(text, names[i]) == 0)
            return i;
    return -1;
}

static bool take_tier(const char *text) {
    int found = find_name(text, policy_names, COUNT(policy_names));
    if (found >= 0)
        policy = (tier_policy)found;
    return found >= 0;
}

static int show_tier(char *text, size_t size) {
    return snprintf(text, size, "%s", policy_names[policy]);
}

static bool take_threads(const char *text) {
    if (!text) {
        threads = (int)lesser(greater(cpu_count() / cpu_sharers, 1), MAX_THREADS);
        threads_given = false;
        return true;
    }
    long count = strtol(text, NULL, 10);
    if (text[strspn(text, "0123456789")] != '\0' || count < 1 || count > MAX_THREADS)
        return false;
    threads = (int)count;
    threads_given = true;
    return true;
}

static int show_threads(char *text, size_t size) {
    return snprintf(text, size, "%d", threads);
}

static bool take_compiler(const char *text) {
    if (text && strlen(text) >= sizeof compiler)
        return false;
    snprintf(compiler, sizeof compiler, "%s", text ? text : "auto");
    return true;
}

static int show_compiler(char *text, size_t size) {
    return snprintf(text, size, "%s", compiler);
}

/* A cap is a vector width, so every name means something on every machine. */
static bool take_isa(const char *text) {
    static const struct {
        const char *name;
        int level;
    } caps[] = {{"baseline", 0}, {"neon", 0}, {"avx2", 1}, {"avx512", 2}};
    for (int i = 0; i < COUNT(caps); i++) {
        if (strcmp(text ? text : "avx512", caps[i].name) == 0) {
            isa_level best = cpu_isa();
            isa = caps[i].level < (int)best ? (isa_level)caps[i].level : best;
            return true;
        }
    }
    return false;
}

static int show_isa(char *text, size_t size) {
    return snprintf(text, size, "%s", isa_name(isa));
}

static bool take_limit(const char *text, _Atomic size_t *limit) {
    int64_t bytes;
    if (!text || strcmp(text, "none") == 0)
        *limit = SIZE_MAX;
    else if (store_parse_size(text, &bytes))
        *limit = (size_t)bytes;
    else
        return false;
    return true;
}

static int show_limit(char *text, size_t size, size_t limit) {
    return limit == SIZE_MAX ? snprintf(text, size, "none") : snprintf(text, size, "%zu", limit);
}

static bool take_memory_limit(const char *text) {
    return take_limit(text, &memory_limit);
}

static int show_memory_limit(char *text, size_t size) {
    return show_limit(text, size, memory_limit);
}

static bool take_device_memory_limit(const char *text) {
    return take_limit(text, &device_memory_limit);
}

static int show_device_memory_limit(char *text, size_t size) {
    return show_limit(text, size, device_memory_limit);
}

static bool take_device(const char *text) {
    device_id named = ON_CPU;
    if (text && !device_parse(text, &named))
        return false;
    device = named;
    return true;
}

static int show_device(char *text, size_t size) {
    return snprintf(text, size, "%s", device_name(device));
}

static const char *const matmul_names[] = {
    [MATMUL_AUTO] = "auto",
    [MATMUL_TILED] = "tiled",
    [MATMUL_ONEDNN] = "onednn",
    [MATMUL_CBLAS] = "cblas",
};

static bool take_matmul(const char *text) {
    int found = find_name(text, matmul_names, COUNT(matmul_names));
    if (found >= 0)
        matmul = (matmul_policy)found;
    return found >= 0;
}

static int show_matmul(char *text, size_t size) {
    return snprintf(text, size, "%s", matmul_names[matmul]);
}

static bool take_switch(const char *text, _Atomic bool *on) {
    int found = find_name(text, (const char *const[]){"on", "off"}, 2);
    if (found >= 0)
        *on = found == 0;
    return found >= 0;
}

static bool take_tuning(const char *text) {
    return take_switch(text, &tuning);
}

static int show_tuning(char *text, size_t size) {
    return snprintf(text, size, "%s", tuning ? "on" : "off");
}

static bool take_cpu_share(const char *text) {
    return take_switch(text, &cpu_share);
}

static int show_cpu_share(char *text, size_t size) {
    return snprintf(text, size, "%s", cpu_share ? "on" : "off");
}

static bool take_trace(const char *text) {
    const char *path = text && strcmp(text, "off") != 0 ? text : NULL;
    if ((path && strlen(path) >= sizeof trace) || !trace_open(path))
        return false;
    snprintf(trace, sizeof trace, "%s", path ? path : "off");
    return true;
}

static int show_trace(char *text, size_t size) {
    return snprintf(text, size, "%s", trace);
}

/* ---- The table ---- */

_Static_assert(MAX_THREADS == 256, "the table quotes it");

static const struct {
    setting_description description;
    bool (*take)(const char *text);
    int (*show)(char *text, size_t size);
} table[] = {
    {{"cache", "JITFUSE_CACHE", "a directory, or off", "jitfuse in the XDG cache directory",
      "Where compiled kernels are kept between runs"},
     take_cache,
     show_cache},
    {{"cache_limit", "JITFUSE_CACHE_LIMIT", "a size such as 64M or 2G", DEFAULT_CACHE_LIMIT,
      "The size at which the least recently used kernels leave the cache"},
     take_cache_limit,
     show_cache_limit},
    {{"tier", "JITFUSE_TIER", "auto, tcc or native", "auto", "Which compiler builds kernels"},
     take_tier,
     show_tier},
    {{"threads", "JITFUSE_THREADS", "a number from 1 to 256",
      "the CPUs that the affinity mask and the cgroup quota allow, shared among MPI ranks",
      "Threads that share a kernel"},
     take_threads,
     show_threads},
    {{"cc", "JITFUSE_CC", "a program's name or path, or auto", "auto",
      "The native tier's compiler; auto is the first of cc, gcc and clang on PATH"},
     take_compiler,
     show_compiler},
    {{"isa", "JITFUSE_ISA", "baseline, avx2, avx512 or neon", "the best that the CPU has",
      "A cap on the instruction set"},
     take_isa,
     show_isa},
    {{"memory_limit", "JITFUSE_MEMORY_LIMIT", "a size such as 64M or 2G, or none", "none",
      "A cap on live and pooled bytes"},
     take_memory_limit,
     show_memory_limit},
    {{"device", "JITFUSE_DEVICE", "cpu, cuda or opencl, with an optional :N", "cpu",
      "Where new arrays go"},
     take_device,
     show_device},
    {{"device_memory_limit", "JITFUSE_DEVICE_MEMORY_LIMIT", "a size such as 64M or 2G, or none",
      "none", "A cap on each device's live and pooled bytes, below what it has free"},
     take_device_memory_limit,
     show_device_memory_limit},
    {{"cpu_share", "JITFUSE_CPU_SHARE", "on or off", "on",
      "Whether the CPU takes some of the tiles of work that is streamed through a device"},
     take_cpu_share,
     show_cpu_share},
    {{"matmul", "JITFUSE_MATMUL", "auto, tiled, onednn or cblas", "auto",
      "What multiplies matrices: jitfuse's tiled kernel, or a library"},
     take_matmul,
     show_matmul},
    {{"tuning", "JITFUSE_TUNING", "on or off", "on",
      "Whether large launches try other tile sizes and stores, and use those that won"},
     take_tuning,
     show_tuning},
    {{"trace", "JITFUSE_TRACE", "a regular file that can be written, or off", "off",
      "Where a Chrome trace of compiles and launches goes"},
     take_trace,
     show_trace},
};

/* A bit for each row whose variable was refused and has not been replaced, and what it held. */
static _Atomic unsigned refused;
static char refused_text[COUNT(table)][80];

static void read_environment(void) {
    pthread_mutex_lock(&lock);
    for (int row = 0; row < COUNT(table); row++) {
        const char *text = secure_getenv(table[row].description.variable);
        if (text && *text) {
            if (table[row].take(text))
                continue;
            refused |= 1U << row;
            snprintf(refused_text[row], sizeof refused_text[row], "%s", text);
        }
        table[row].take(NULL);
    }
    pthread_mutex_unlock(&lock);
}

static void start(void) {
    pthread_once(&environment_read, read_environment);
}

static jf_status fail_value(const char *name, int row, const char *text) {
    return fail(JF_ERROR_VALUE, "%s cannot be '%.79s': it takes %s", name, text,
                table[row].description.values);
}

/* -1, with the failure recorded, if there is none. */
static int find_row(const char *name) {
    for (int row = 0; name && row < COUNT(table); row++)
        if (strcmp(name, table[row].description.name) == 0)
            return row;
    fail(JF_ERROR_VALUE, "there is no setting '%.79s'; the settings are %s", name ? name : "",
         table[0].description.name);
    for (int row = 1; row < COUNT(table); row++)
        fail(JF_ERROR_VALUE, "%s, %s", error_message(), table[row].description.name);
    return -1;
}

jf_status settings_check(void) {
    start();
    unsigned rows = refused;
    if (!rows)
        return JF_OK;
    int row = __builtin_ctz(rows);
    return fail_value(table[row].description.variable, row, refused_text[row]);
}

jf_status settings_set(const char *name, const char *value) {
    start();
    int row = find_row(name);
    if (row < 0)
        return JF_ERROR_VALUE;
    pthread_mutex_lock(&lock);
    bool taken = table[row].take(value && *value ? value : NULL);
    if (taken) {
        refused &= ~(1U << row);
        generation++;
    }
    pthread_mutex_unlock(&lock);
    return taken ? JF_OK : fail_value(name, row, value);
}

jf_status settings_get(const char *name, char *value, size_t size) {
    start();
    int row = find_row(name);
    if (row < 0)
        return JF_ERROR_VALUE;
    pthread_mutex_lock(&lock);
    size_t needed = (size_t)table[row].show(NULL, 0) + 1;
    bool fits = value && needed <= size;
    if (fits)
        table[row].show(value, size);
    pthread_mutex_unlock(&lock);
    if (!fits)
        return fail(JF_ERROR_VALUE, "the value of %s needs a buffer of %zu bytes", name, needed);
    return JF_OK;
}

void settings_share_cpus(int processes) {
    start();
    pthread_mutex_lock(&lock);
    cpu_sharers = processes;
    if (!threads_given)
        take_threads(NULL);
    generation++;
    pthread_mutex_unlock(&lock);
}

int settings_threads(void) {
    start();
    return threads;
}

isa_level settings_isa(void) {
    start();
    return isa;
}

size_t settings_memory_limit(void) {
    start();
    return memory_limit;
}

int64_t settings_cache_limit(void) {
    start();
    return cache_limit;
}

matmul_policy settings_matmul(void) {
    start();
    return matmul;
}

bool settings_tuning(void) {
    start();
    return tuning;
}

device_id settings_device(void) {
    start();
    return device;
}

size_t settings_device_memory_limit(void) {
    start();
    return device_memory_limit;
}

bool settings_cpu_share(void) {
    start();
    return cpu_share;
}

uint64_t settings_generation(void) {
    return generation;
}

uint64_t settings_for_code(code_settings *copy) {
    start();
    pthread_mutex_lock(&lock);
    copy->policy = policy;
    copy->isa = isa;
    memcpy(copy->compiler, compiler, strlen(compiler) + 1);
    memcpy(copy->cache, cache, strlen(cache) + 1);
    uint64_t instant = generation;
    pthread_mutex_unlock(&lock);
    return instant;
}

const setting_description *settings_describe(int index) {
    return index >= 0 && index < COUNT(table) ? &table[index].description : NULL;
}

HOLD_ACROSS_FORK(lock)
