/* Assertions for the C tests. A test program is a list of RUN(function) and `return finish()`. */
#ifndef JF_TESTS_CHECK_H
#define JF_TESTS_CHECK_H

#include <stdio.h>
#include <string.h>

static int checks_failed, tests_passed, tests_failed;

/* The static analyser would follow both outcomes of every check, and spend its budget of steps on
 * their combinations within the first few tests. This way it reaches each test. */
#ifdef __clang_analyzer__
void check_that(int holds, const char *file, int line, const char *what);
void check_text(int holds, const char *file, int line, const char *got, const char *want);
void check_equal(const char *file, int line, const char *got, const char *want);
void check_contains(const char *file, int line, const char *got, const char *want);
void run_test(void (*test)(void), const char *name);
#else
static inline void check_that(int holds, const char *file, int line, const char *what) {
    if (!holds) {
        fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
        checks_failed++;
    }
}

static inline void check_text(int holds, const char *file, int line, const char *got,
                              const char *want) {
    check_that(holds, file, line, "the text is not as expected");
    if (!holds)
        fprintf(stderr, "  got:  %s\n  want: %s\n", got ? got : "(null)", want);
}

static inline void check_equal(const char *file, int line, const char *got, const char *want) {
    check_text(got && strcmp(got, want) == 0, file, line, got, want);
}

static inline void check_contains(const char *file, int line, const char *got, const char *want) {
    check_text(got && strstr(got, want), file, line, got, want);
}

static inline void run_test(void (*test)(void), const char *name) {
    int before = checks_failed;
    test();
    if (checks_failed == before) {
        tests_passed++;
    } else {
        tests_failed++;
        fprintf(stderr, "FAILED %s\n", name);
    }
}
#endif

static inline int finish(void) {
    printf("%d passed, %d failed\n", tests_passed, tests_failed);
    return tests_failed != 0;
}

#define CHECK(condition) check_that(!!(condition), __FILE__, __LINE__, #condition)
#define CHECK_TEXT(got, want) check_equal(__FILE__, __LINE__, got, want)
#define CHECK_CONTAINS(got, want) check_contains(__FILE__, __LINE__, got, want)
#define RUN(test) run_test(test, #test)

#endif
