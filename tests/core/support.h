/* Helpers for the tests of the public API. */
#ifndef JF_TESTS_CORE_SUPPORT_H
#define JF_TESTS_CORE_SUPPORT_H

#include <jitfuse.h>
#include <stdlib.h>

#include "check.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* An array of this type and dtype with these elements. */
#define ARRAY(type, dtype, ...)                                                                    \
    jf_asarray((const type[]){__VA_ARGS__}, dtype, JF_LIST(COUNT(((const type[]){__VA_ARGS__}))))
#define INTEGERS(...) ARRAY(int64_t, JF_INT64, __VA_ARGS__)

#define CHECK_ELEMENTS(x, type, ...)                                                               \
    CHECK(has_bytes(x, (const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__})))
#define CHECK_INTEGERS(x, ...) CHECK_ELEMENTS(x, int64_t, __VA_ARGS__)

#define CHECK_REFUSED(x, status, words)                                                            \
    (CHECK(jf_check(x) == (status)), CHECK_CONTAINS(jf_last_error(), words))

/* Runs a test in a scope, and checks that it leaves no memory behind. */
#define RUN_SCOPED(test) (scoped_test = (test), run_test(run_scoped_test, #test))

static inline jf_statistics statistics(void) {
    jf_statistics now = {.size = sizeof now};
    CHECK(jf_stats(&now) == JF_OK);
    return now;
}

static void (*scoped_test)(void);

static inline void run_scoped_test(void) {
    jf_scope scope = jf_scope_begin();
    scoped_test();
    CHECK(jf_scope_end(scope) == JF_OK);
    CHECK(statistics().bytes_live == 0);
}

static inline void *allocate(size_t bytes) {
    void *memory = calloc(bytes + 1, 1);
    if (!memory)
        abort();
    return memory;
}

static inline bool has_bytes(jf_var x, const void *want, size_t size) {
    char *got = allocate(size);
    bool was_read = jf_read(x, got, size) == JF_OK, same = memcmp(got, want, size) == 0;
    if (!was_read)
        fprintf(stderr, "%s\n", jf_last_error());
    free(got);
    return was_read && same;
}

static inline void set_option(const char *name, const char *value) {
    CHECK(jf_set_option(name, value) == JF_OK);
}

static inline jf_var count_up(int64_t count, jf_dtype dtype) {
    return jf_arange(jf_int(0), jf_int(count), jf_int(1), dtype);
}

static inline jf_var evaluated(jf_var x) {
    CHECK(jf_eval(1, &x) == JF_OK);
    return x;
}

static inline uint64_t launches_for(int count, const jf_var *arrays) {
    uint64_t before = statistics().launches;
    CHECK(jf_eval(count, arrays) == JF_OK);
    return statistics().launches - before;
}

/* From 0 to `limit` - 1, the same in every run. */
static inline int64_t random_below(int64_t limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (int64_t)(state >> 24) % limit;
}

#endif
