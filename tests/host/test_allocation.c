/* Whichever allocation fails, on any thread, a job gives JF_ERROR_MEMORY or its usual result. It
 * leaks nothing, and works the next time. This program's malloc serves libc and SQLite too. */
#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "core/support.h"
#include "process.h"
#include "scenario.h"

/* The loader allocates before a sanitizer is ready. */
#define PLAIN __attribute__((no_sanitize("address", "undefined")))

static atomic_long until_failure = LONG_MAX, blocks, pages;
static atomic_bool stays_out; /* every allocation after the first failure fails too */
static _Thread_local bool on_main_thread;

PLAIN static bool may_allocate(void) {
    /* AddressSanitizer allocates as a thread starts, and does not survive a failure. */
    if (SANITIZED && !on_main_thread)
        return true;
    long left = until_failure--;
    if (left > 0 || (left < 0 && !stays_out))
        return true;
    errno = ENOMEM;
    return false;
}

/* AddressSanitizer's own strdup does not come this way, so it is left to find the leaks itself. */
#if SANITIZED
#include <sanitizer/asan_interface.h>
#define UNDERLYING(name) __interceptor_##name
#else
#define UNDERLYING(name) __libc_##name
#endif

void *UNDERLYING(malloc)(size_t size);
void *UNDERLYING(calloc)(size_t count, size_t size);
void *UNDERLYING(realloc)(void *memory, size_t size);
void *UNDERLYING(memalign)(size_t alignment, size_t size);
void UNDERLYING(free)(void *memory);

PLAIN static void *counted(void *memory) {
    blocks += memory && !SANITIZED;
    return memory;
}

PLAIN void *malloc(size_t size) {
    return may_allocate() ? counted(UNDERLYING(malloc)(size)) : NULL;
}

PLAIN void *calloc(size_t nmemb, size_t size) {
    return may_allocate() ? counted(UNDERLYING(calloc)(nmemb, size)) : NULL;
}

PLAIN void *aligned_alloc(size_t alignment, size_t size) {
    return may_allocate() ? counted(UNDERLYING(memalign)(alignment, size)) : NULL;
}

PLAIN void *realloc(void *ptr, size_t size) {
    if (!ptr)
        return malloc(size);
    return may_allocate() ? UNDERLYING(realloc)(ptr, size) : NULL;
}

PLAIN void free(void *ptr) {
    blocks -= ptr && !SANITIZED;
    UNDERLYING(free)(ptr);
}

void *__real_mmap64(void *start, size_t size, int protection, int flags, int file, off_t offset);
int __real_munmap(void *start, size_t size);

static long pages_in(size_t size) {
    return ((long)size + getpagesize() - 1) / getpagesize();
}

void *__wrap_mmap64(void *start, size_t size, int protection, int flags, int file, off_t offset) {
    void *mapped =
        may_allocate() ? __real_mmap64(start, size, protection, flags, file, offset) : MAP_FAILED;
    pages += mapped == MAP_FAILED ? 0 : pages_in(size);
    return mapped;
}

int __wrap_munmap(void *start, size_t size) {
    pages -= pages_in(size);
    return __real_munmap(start, size);
}

static void ignore(const char *line, void *context) {
    (void)line, (void)context;
}

/* What happens before each attempt. */
typedef void preparation(void);

static void start_afresh(void) {
    jf_shutdown();
    jf_set_log_callback(ignore, NULL);
}

/* Fails every `stride`th allocation of the job in turn: alone, and then with all after it. */
static void fail_each(const job *chosen, preparation *prepare, long stride) {
    prepare();
    CHECK(run_job(chosen, scratch) == JF_OK);
    start_afresh();
    long blocks_before = blocks, pages_before = pages, turn = 0, errors = 0;
    int files_before = count_entries("/proc/self/fd"), failed_before = checks_failed;
    CHECK(run_job(chosen, scratch) == JF_OK);

    for (bool reached = true; reached && checks_failed == failed_before; turn++) {
        prepare();
        stays_out = turn % 2;
        until_failure = turn / 2 * stride;
        jf_status status = run_job(chosen, scratch);
        jf_wait_compiles();
        reached = atomic_exchange(&until_failure, LONG_MAX) < 0;
        errors += status != JF_OK;
        bool blames_memory = status == JF_ERROR_MEMORY ||
                             (status == JF_ERROR_FILE && strstr(jf_last_error(), strerror(ENOMEM)));
        if (status != JF_OK && !(reached && blames_memory))
            CHECK_TEXT(jf_last_error(), "out of memory");
        CHECK(statistics().bytes_live == 0);
        CHECK(run_job(chosen, scratch) == JF_OK);
    }
    start_afresh();
    CHECK(errors > 0);
    CHECK(blocks == blocks_before && pages == pages_before);
    CHECK(count_entries("/proc/self/fd") == files_before);
    printf("%s: %ld turns, %ld errors\n", chosen->name, turn, errors);
}

static bool exhaustive;

static void with_warm_kernels(void) {
    for (const job *each = jobs; each->name; each++)
        fail_each(each, jf_trim, 1);
}

static jf_var one_kernel(const char *directory) {
    (void)directory;
    return jf_exp(jf_zeros(JF_FLOAT64, JF_LIST(3)));
}

static const job smallest = {"one kernel", one_kernel, 3};

static void from_the_start(void) {
    fail_each(&smallest, start_afresh, 1);
    for (const job *each = jobs; each->name; each++)
        fail_each(each, start_afresh, exhaustive ? 1 : 211);
}

static void empty_the_cache(void) {
    start_afresh();
    remove_tree(in_scratch("cache"));
}

static void with_a_cache(void) {
    set_option("cache", in_scratch("cache"));
    fail_each(&smallest, empty_the_cache, exhaustive ? 1 : 7);
    fail_each(&smallest, start_afresh, exhaustive ? 1 : 3);
    set_option("cache", "off");
}

static void with_the_systems_compiler(void) {
    set_option("tier", "native");
    fail_each(&smallest, start_afresh, exhaustive ? 1 : 97);
    set_option("tier", "tcc");
}

static jf_var watched_kernel(const char *directory) {
    char *report = NULL;
    jf_profile_begin();
    jf_var x = one_kernel(directory);
    jf_eval(1, &x);
    if (jf_profile_end(JF_FORMAT_JSON, &report) == JF_OK)
        CHECK_CONTAINS(report, "KERNEL");
    jf_free_text(report);
    return x;
}

static void start_a_trace(void) {
    set_option("trace", in_scratch("trace"));
}

static void with_a_trace_and_a_profile(void) {
    fail_each(&(job){"watched", watched_kernel, 3}, start_a_trace, 1);
}

#if SANITIZED
static void pooled_memory_is_poisoned(void) {
    const void *data;
    int64_t stride;
    jf_scope scope = jf_scope_begin();
    CHECK(jf_check(jf_snapshot(count_up(1 << 17, JF_INT64), &data, &stride)) == JF_OK);
    const char *end = (const char *)data + (8 << 17);
    CHECK(!__asan_address_is_poisoned(end - 1) && __asan_address_is_poisoned(end));
    jf_scope_end(scope);
    CHECK(statistics().bytes_pooled > 0 && __asan_address_is_poisoned(data));
}
#endif

/* With any argument, it leaves out no allocation of a compile. */
int main(int count, char **arguments) {
    (void)arguments;
    on_main_thread = true;
    exhaustive = count > 1;
    setvbuf(stdout, NULL, _IONBF, 0);
    make_scratch();
    set_option("tier", "tcc");
    set_option("threads", "2");
#if SANITIZED
    RUN(pooled_memory_is_poisoned);
#endif
    RUN(with_warm_kernels);
    RUN(from_the_start);
    RUN(with_a_cache);
    RUN(with_the_systems_compiler);
    RUN(with_a_trace_and_a_profile);
    remove_tree(scratch);
    return finish();
}
