/* jitcache doctor: what jitfuse would find in this environment. It asks the runtime's own settings
 * and back ends, creates nothing, and carries on past whatever is broken. */
#include "commands.h"

#include "backend/backend.h"
#include "backend/cpu.h"
#include "backend/libraries.h"
#include "base/error.h"
#include "device/cuda/card.h"
#include "device/opencl/library.h"
#include "format.h"
#include "runtime/settings.h"
#include "runtime/trace.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_PROBLEMS = 64
};

/* Sections of named facts are printed as they are found, and the problems at the end. */
typedef struct report {
    bool json;
    int facts; /* in this section */
    int problem_count;
    char problems[MAX_PROBLEMS][512];
} report;

static void begin_section(report *out, const char *name) {
    printf(out->json ? ",\n\"%s\": {" : "\n%s\n", name);
    out->facts = 0;
}

static void end_section(const report *out) {
    fputs(out->json ? "}" : "", stdout);
}

static void begin_fact(report *out, const char *name) {
    if (out->json) {
        fputs(out->facts ? ", " : "", stdout);
        write_json_string(stdout, name);
        fputs(": ", stdout);
    } else {
        printf("  %-21s ", name);
    }
    out->facts++;
}

/* NULL is something that was not found. */
static void tell(report *out, const char *name, const char *text) {
    begin_fact(out, name);
    if (!out->json)
        puts(text ? text : "not found");
    else if (text)
        write_json_string(stdout, text);
    else
        fputs("null", stdout);
}

static void tell_number(report *out, const char *name, int64_t number) {
    begin_fact(out, name);
    printf("%" PRId64 "%s", number, out->json ? "" : "\n");
}

__attribute__((format(printf, 2, 3))) static void add_problem(report *out, const char *format,
                                                              ...) {
    if (out->problem_count == MAX_PROBLEMS)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out->problems[out->problem_count++], sizeof *out->problems, format, arguments);
    va_end(arguments);
}

/* ---- Settings ---- */

/* Stands in for the runtime's, which would create the file. */
bool trace_open(const char *path) {
    char copy[PATH_MAX];
    struct stat facts;
    if (!path)
        return true;
    if (stat(path, &facts) == 0)
        return S_ISREG(facts.st_mode) && access(path, W_OK) == 0;
    snprintf(copy, sizeof copy, "%s", path);
    return errno == ENOENT && path[strlen(path) - 1] != '/' &&
           access(dirname(copy), W_OK | X_OK) == 0;
}

static bool is_setting(const char *assignment) {
    size_t length = strcspn(assignment, "=");
    for (int row = 0; settings_describe(row); row++) {
        const char *variable = settings_describe(row)->variable;
        if (strlen(variable) == length && strncmp(assignment, variable, length) == 0)
            return true;
    }
    return false;
}

/* Leaves each setting as the environment has it, or at its default if that is invalid. */
static void examine_settings(report *out) {
    begin_section(out, "settings");
    const setting_description *setting;
    for (int row = 0; (setting = settings_describe(row)); row++) {
        const char *given = getenv(setting->variable);
        char usual[PATH_MAX] = "", present[PATH_MAX] = "";
        settings_set(setting->name, NULL);
        settings_get(setting->name, usual, sizeof usual);
        bool valid = settings_set(setting->name, given) == JF_OK;
        settings_get(setting->name, present, sizeof present);
        if (!valid)
            add_problem(out, "%s cannot be '%.200s': it takes %s", setting->variable, given,
                        setting->values);
        if (!valid || strcmp(usual, present) != 0)
            tell(out, setting->variable, given);
    }
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "JITFUSE_", strlen("JITFUSE_")) == 0 && !is_setting(*entry))
            add_problem(out, "%.*s is not a setting, and has no effect", (int)strcspn(*entry, "="),
                        *entry);
    if (!out->facts && !out->json)
        puts("  all are at their defaults");
    end_section(out);
}

/* ---- The machine ---- */

static void list_features(char *text) {
#if defined(__x86_64__)
#define FEATURE(name)                                                                              \
    { name, __builtin_cpu_supports(name) }
#define FEATURES                                                                                   \
    FEATURE("sse2"), FEATURE("sse4.2"), FEATURE("avx"), FEATURE("avx2"), FEATURE("fma"),           \
        FEATURE("bmi"), FEATURE("bmi2"), FEATURE("avx512f"), FEATURE("avx512vl"),                  \
        FEATURE("avx512bw"), FEATURE("avx512dq")
#else
#define FEATURE(name, bit)                                                                         \
    { name, getauxval(AT_HWCAP) & (bit) }
#define FEATURES                                                                                   \
    FEATURE("neon", HWCAP_ASIMD), FEATURE("fp16", HWCAP_ASIMDHP), FEATURE("sve", HWCAP_SVE)
#endif
    const struct {
        const char *name;
        bool present;
    } features[] = {FEATURES};
    char *end = text;
    *end = '\0';
    for (size_t k = 0; k < sizeof features / sizeof *features; k++)
        if (features[k].present)
            end += sprintf(end, "%s%s", end > text ? " " : "", features[k].name);
}

static void examine_cpu(report *out) {
    char features[256];
    list_features(features);
    begin_section(out, "cpu");
    tell(out, "features", features);
    tell(out, "best_isa", isa_name(cpu_isa()));
    tell(out, "isa", isa_name(settings_isa()));
    tell_number(out, "processors", cpu_count());
    tell_number(out, "threads", settings_threads());
    end_section(out);

    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED || mprotect(page, 1, PROT_READ | PROT_EXEC) != 0)
        add_problem(out, "memory cannot be made executable, so no kernel can run: %s",
                    strerror(errno));
    if (page != MAP_FAILED)
        munmap(page, 1);
}

/* This and the next give the count of devices, and say why if there is none. */
static int examine_opencl(report *out) {
    int count = 0;
    if (opencl_load(&count) != JF_OK)
        tell(out, "opencl", error_message());
    for (int index = 0; index < count; index++) {
        opencl_device device;
        device_facts facts;
        char text[ERROR_MESSAGE_SIZE];
        if (opencl_describe(index, &device, &facts) == JF_OK)
            snprintf(text, sizeof text, "%s, %s, %s%s", facts.name,
                     format_size((int64_t)facts.free_bytes).text, facts.compiler,
                     facts.has_float64 ? "" : ", no float64");
        else
            snprintf(text, sizeof text, "%s", error_message());
        tell(out, device_name(device_with(DEVICE_OPENCL, index)), text);
    }
    return count;
}

static void tell_loading(report *out, const char *name, jf_status status) {
    tell(out, name, status == JF_OK ? "loads" : error_message());
}

static int examine_cuda(report *out) {
    driver_calls driver;
    int count = 0;
    if (load_driver(&driver) != JF_OK)
        tell(out, "cuda", error_message());
    else if (driver.cuInit(0) || driver.cuDeviceGetCount(&count) || !count)
        tell(out, "cuda", "NVIDIA's driver finds no card");
    for (int index = 0, card; index < count && index < DEVICES_PER_KIND; index++) {
        char name[128] = "";
        if (!driver.cuDeviceGet(&card, index))
            driver.cuDeviceGetName(name, sizeof name, card);
        tell(out, device_name(device_with(DEVICE_CUDA, index)), name);
    }
    if (count) {
        tell_loading(out, "nvrtc", load_nvrtc(NEWEST_CUDA, &(nvrtc_calls){0}));
        tell_loading(out, "cublas", load_cublas(NEWEST_CUDA, &(cublas_calls){0}));
        tell_loading(out, "cudnn", load_cudnn(&(cudnn_calls){0}));
    }
    return count;
}

static void examine_devices(report *out) {
    int counts[DEVICE_KINDS] = {[DEVICE_CPU] = 1};
    begin_section(out, "devices");
    tell(out, "cpu", isa_target(settings_isa()));
    counts[DEVICE_CUDA] = examine_cuda(out);
    counts[DEVICE_OPENCL] = examine_opencl(out);
    end_section(out);
    device_id wanted = settings_device();
    if (device_index(wanted) >= counts[device_kind_of(wanted)])
        add_problem(out, "JITFUSE_DEVICE is %s, and there is no such device", device_name(wanted));
}

/* Having no compiler is a problem only if the settings ask for one. */
static void examine_compiler(report *out) {
    code_settings settings;
    native_compiler compiler;
    object_code object = {0};
    settings_for_code(&settings);
    bool found = native_find(settings.compiler, &compiler), used = settings.policy != POLICY_TCC;
    bool works = found && used &&
                 native_compile(&compiler, settings.isa, URGENCY_FOREGROUND,
                                "void stage0(void) {}\n", &object) == JF_OK;
    free(object.bytes);
    if (found && used && !works)
        add_problem(out, "%s", error_message());
    else if (!found && used && strcmp(settings.compiler, "auto") != 0)
        add_problem(out, "'%.200s' (JITFUSE_CC) is not a program that can be found and run",
                    settings.compiler);
    else if (!found && settings.policy == POLICY_NATIVE)
        add_problem(out, "JITFUSE_TIER is native, and none of cc, gcc and clang is on PATH");
    begin_section(out, "compiler");
    tell(out, "path", found ? compiler.path : NULL);
    if (found)
        tell(out, "identity", compiler.identity);
    tell(out, "state", works ? "works" : !used ? "not used" : found ? "fails" : "missing");
    end_section(out);
}

/* The path of the first of the files that loads and has the function, or NULL. */
static const char *find_library(const char *function, const char *const *files) {
    for (Dl_info place; *files; files++) {
        void *handle = dlopen(*files, RTLD_NOW), *address = handle ? dlsym(handle, function) : NULL;
        if (address && dladdr(address, &place))
            return place.dli_fname;
    }
    return NULL;
}

#define FILES(...) ((const char *const[]){__VA_ARGS__, NULL})

static void examine_libraries(report *out) {
    const char *sleef = find_library("Sleef_sinf_u10", FILES("libsleef.so.3", "libsleef.so"));
    const char *onednn = find_library("dnnl_sgemm", FILES(ONEDNN_FILES));
    const char *cblas = find_library("cblas_sgemm", FILES(CBLAS_FILES));
    begin_section(out, "libraries");
    tell(out, "libtcc", "built in");
    tell(out, "sleef", sleef);
    tell(out, "sqlite", sqlite3_libversion());
    tell(out, "onednn", onednn);
    tell(out, "cblas", cblas);
    end_section(out);
    matmul_policy policy = settings_matmul();
    if ((policy == MATMUL_ONEDNN && !onednn) || (policy == MATMUL_CBLAS && !cblas))
        add_problem(out, "JITFUSE_MATMUL names a library that does not load");
}

/* ---- The cache ---- */

static const char *examine_store(report *out, invocation *call) {
    static const char *const states[] = {
        [STORE_BUSY] = "locked",   [STORE_READ_ONLY] = "read-only", [STORE_DAMAGED] = "damaged",
        [STORE_NEWER] = "foreign", [STORE_UNSAFE] = "refused",      [STORE_FAILED] = "unusable"};
    const catalog *damaged = &call->rows;
    struct stat file;
    bool exists = stat(catalog_path(call->cache), &file) == 0;
    store_status status = catalog_verify(call->cache, &call->rows);
    tell(out, "path", catalog_path(call->cache));
    if (status == STORE_OK) {
        tell_number(out, "rows", damaged->total_rows);
        tell_number(out, "size", damaged->total_size);
        tell_number(out, "limit", settings_cache_limit());
        status = catalog_check_writable(call->cache);
    }
    if (damaged->count) {
        add_problem(out, "the cache has %s; 'jitcache purge --damaged' removes them",
                    format_count((int64_t)damaged->count, "damaged row").text);
        return states[STORE_DAMAGED];
    }
    /* A cache that another user filled is meant to be read-only. */
    if (status != STORE_OK && !(status == STORE_READ_ONLY && exists))
        add_problem(out, "the cache is %s: %.400s", states[status], store_error(call->cache));
    return status != STORE_OK ? states[status] : exists ? "ok" : "not created";
}

static void examine_cache(report *out, invocation *call) {
    char directory[STORE_PATH_SIZE];
    store_location location =
        store_locate(call->directory ? call->directory : getenv("JITFUSE_CACHE"), directory);
    begin_section(out, "cache");
    if (location == STORE_NO_HOME)
        add_problem(out, "there is no cache, since neither XDG_CACHE_HOME nor HOME is set");
    else if (location == STORE_BAD_PATH)
        add_problem(out, "the cache's path is too long, or the working directory is gone");
    call->cache = location == STORE_LOCATED ? catalog_open(directory) : NULL;
    tell(out, "state", call->cache ? examine_store(out, call) : "off");
    end_section(out);
}

static void list_problems(const report *out) {
    if (out->json)
        printf(",\n\"ok\": %s, \"problems\": [", out->problem_count ? "false" : "true");
    else
        puts(out->problem_count ? "\nproblems" : "\nno problems found");
    for (int k = 0; k < out->problem_count; k++) {
        if (out->json) {
            fputs(k ? ", " : "", stdout);
            write_json_string(stdout, out->problems[k]);
        } else {
            printf("  %s\n", out->problems[k]);
        }
    }
    fputs(out->json ? "]}\n" : "", stdout);
}

exit_code run_doctor(invocation *call) {
    report out = {.json = call->json};
    fputs(out.json ? "{\"version\": \"" JITFUSE_VERSION "\"" : "jitfuse " JITFUSE_VERSION "\n",
          stdout);
    examine_settings(&out);
    examine_cpu(&out);
    examine_devices(&out);
    examine_compiler(&out);
    examine_libraries(&out);
    examine_cache(&out, call);
    list_problems(&out);
    return out.problem_count ? EXIT_PROBLEMS : EXIT_DONE;
}
