/* Runs a program without disturbing the host, or being disturbed by it. */
#ifndef JF_BACKEND_CHILD_H
#define JF_BACKEND_CHILD_H

#include "backend/backend.h"

/* Where the program should write its result. */
#define CHILD_OUTPUT_PATH "/proc/self/fd/3"

enum {
    /* The host ignores SIGCHLD, or collected the status first. */
    CHILD_STATUS_LOST = -1
};

typedef struct child_result {
    int status; /* as from waitpid, or CHILD_STATUS_LOST */
    object_code output;
    char *messages; /* standard output and standard error */
} child_result;

/* Runs arguments[0] to its end, with `input` on its standard input. Unless this fails, the output
 * and the messages are the caller's to free. */
jf_status child_run(char *const *arguments, const char *input, urgency priority,
                    child_result *result);

/* Kills the programs that are running, with all that they started, and refuses later background
 * ones. */
void child_stop_all(void);
bool child_is_stopped(void);
void child_resume(void);

#endif
