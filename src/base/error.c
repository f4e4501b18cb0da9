#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local jf_status last_status;
static _Thread_local char last_message[ERROR_MESSAGE_SIZE];

jf_status fail(jf_status status, const char *format, ...) {
    char message[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_message, message, strlen(message) + 1);
    last_status = status;
    return status;
}

jf_status fail_memory(void) {
    return fail(JF_ERROR_MEMORY, "out of memory");
}

jf_status error_status(void) {
    return last_status;
}

const char *error_message(void) {
    return last_message;
}

void warn_user(const char *format, ...) {
    char message[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "jitfuse: %s\n", message);
}
