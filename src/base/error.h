/* The calling thread's latest failure, and warnings. */
#ifndef JF_BASE_ERROR_H
#define JF_BASE_ERROR_H

#include "jitfuse.h"

enum {
    ERROR_MESSAGE_SIZE = 2048
};

/* Records a failure for this thread and returns `status`. Arguments may include error_message(). */
jf_status fail(jf_status status, const char *format, ...) __attribute__((format(printf, 2, 3)));

jf_status fail_memory(void);

/* Whether a caller's struct, which starts with its size, has this `size`. `name` is the op's. */
jf_status check_struct(const char *name, const void *given, size_t size);

jf_status error_status(void);
const char *error_message(void);

/* One line in the host's log, for a fault that the library works around. */
void warn_user(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* NULL stands for standard error. */
void warnings_send_to(void (*log)(const char *line, void *context), void *context);

/* Returns from the enclosing function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        jf_status tried = (call);                                                                  \
        if (tried != JF_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

#endif
