/* Small jobs that between them pass through every layer of the library, by its public functions. */
#ifndef JF_TESTS_HOST_SCENARIO_H
#define JF_TESTS_HOST_SCENARIO_H

#include <jitfuse.h>

typedef struct job {
    const char *name;

    /* Needs an open scope, and a directory for files. Gives an array whose sum is `expected`. */
    jf_var (*run)(const char *directory);
    double expected;
} job;

/* The last has no name. */
extern const job jobs[];

/* Runs a job in a scope. A wrong answer, or a loan that does not come back, is JF_ERROR_VALUE. */
jf_status run_job(const job *chosen, const char *directory);

/* How the tests of unloading find it: runs the first `count` jobs, or all if there are fewer. */
JF_API bool run_jobs(int count, const char *directory);

#endif
