/* The library's callbacks, for Python: signals stop a long evaluation, and warnings go to logging.
 *
 * Both end in a pending call, which the main thread makes as soon as it runs Python again. So an
 * exception arrives whatever the interrupted function does with its failure, and a thread of the
 * library, which a fork may be waiting for, never waits for the GIL. */
#include <jitfuse.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "stable_abi.h"

JF_API bool jf_python_interrupted(void *unused);
JF_API void jf_python_log(const char *line, void *logger);

enum {
    /* Taking the GIL from a busy thread costs 5 ms. */
    SIGNAL_PERIOD_NANOSECONDS = 100 * 1000 * 1000
};

/* These are the main thread's. */
static PyObject *raised_type, *raised_value, *raised_traceback;
static int64_t next_look;

static int raise_again(void *unused) {
    (void)unused;
    PyErr_Restore(raised_type, raised_value, raised_traceback);
    raised_type = NULL;
    return -1;
}

/* Runs the handlers of the signals that have arrived, and says whether one raised an exception. */
bool jf_python_interrupted(void *unused) {
    (void)unused;
    if (gettid() != getpid())
        return false;
    if (raised_type || clock_nanoseconds() < next_look)
        return raised_type;
    int state = PyGILState_Ensure();
    bool raised = PyErr_CheckSignals() != 0;
    if (raised && Py_AddPendingCall(raise_again, NULL) == 0)
        PyErr_Fetch(&raised_type, &raised_value, &raised_traceback);
    else if (raised)
        PyErr_WriteUnraisable(NULL);
    PyGILState_Release(state);
    next_look = clock_nanoseconds() + SIGNAL_PERIOD_NANOSECONDS;
    return raised;
}

typedef struct warning {
    PyObject *logger;
    char line[];
} warning;

static int deliver(void *argument) {
    warning *given = argument;
    PyObject *result = PyObject_CallFunction(given->logger, "y", given->line);
    Py_DecRef(result);
    free(given);
    return result ? 0 : -1;
}

/* `logger` is a function that takes bytes, and outlasts the interpreter's pending calls. */
void jf_python_log(const char *line, void *logger) {
    warning *made = malloc(sizeof *made + strlen(line) + 1);
    if (made) {
        made->logger = logger;
        stpcpy(made->line, line);
    }
    if (!made || Py_AddPendingCall(deliver, made) != 0) {
        free(made);
        fprintf(stderr, "jitfuse: %s\n", line);
    }
}
