/* Stand-ins for the layers above the back ends, and scratch files and processes for the tests. */
#ifndef JF_TESTS_BACKEND_SUPPORT_H
#define JF_TESTS_BACKEND_SUPPORT_H

#include "backend/backend.h"
#include "runtime/kernels.h"

#include <sys/types.h>

/* A key here is a number, and its kernel has two stages. The first gives that number, through the
 * primitive `negate`; the second gives the tier that it was written for. A key that starts with
 * "refused" has no source. One that ends with "tcc only" does not compile natively. */
typedef struct outcome {
    jf_status status;
    long value;
    code_tier tier;
    isa_level isa;
} outcome;

outcome call_stages(const kernel_lease *lease);
outcome launch(const char *key, int64_t nanoseconds);
outcome launch_number(long number, int64_t nanoseconds);

/* Defaults, whatever the environment says, but no cache and TEST_COMPILER. */
void reset_settings(void);

/* How many times source_from_key was called. */
extern _Atomic int expansions;

/* Since the process began, or its parent did. */
jf_statistics counts(void);

/* A path in a directory that goes when the process that first asked for one exits. The string
 * lasts for the next seven calls. */
const char *scratch(const char *name);

const char *write_file(const char *name, const char *text);

/* A shell script, in which $here is the scratch directory and `await NAME` waits for a file there.
 */
const char *write_script(const char *name, const char *text);
#define THEN_COMPILE "\nexec " TEST_COMPILER " \"$@\""

/* Empty if there is no such file. Lasts until the next call. */
const char *read_file(const char *path);

/* Blocks until the file holds a line, and returns the number on it. */
long await_number(const char *path);

/* Blocks until the process is dead, reaped or not. */
void await_death(pid_t process);

/* Runs `body` in a child that ends through exit(), with the status that `body` returns. Its
 * standard output and error go to `child_output()`. */
pid_t start_child(int (*body)(void));
int await_child(pid_t process);
int in_child(int (*body)(void));
const char *child_output(void);

/* Runs CHECKs in a child, and fails here if one fails there or if it prints anything. */
#define RUN_APART(test)                                                                            \
    do {                                                                                           \
        apart_test = test;                                                                         \
        run_test(run_apart, #test);                                                                \
    } while (0)

#ifdef JF_TESTS_CHECK_H
static void (*apart_test)(void);

static inline int apart_body(void) {
    checks_failed = 0;
    apart_test();
    return checks_failed != 0;
}

static inline void run_apart(void) {
    CHECK(in_child(apart_body) == 0);
    CHECK_TEXT(child_output(), "");
}
#endif

/* Sends this process's standard error to a file, and back; the second returns what was written. */
void capture_begin(void);
const char *capture_end(void);

int count_lines(const char *text);

#endif
