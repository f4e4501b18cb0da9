#include "base/error.h"

#include <pthread.h>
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

jf_status check_struct(const char *name, const void *given, size_t size) {
    if (!given)
        return fail(JF_ERROR_VALUE, "%s: needs a struct, not NULL", name);
    const size_t claimed = *(const size_t *)given;
    if (claimed > size)
        return fail(JF_ERROR_VALUE,
                    "%s: the struct's `size` is %zu, not %zu: it is not set, or is from a "
                    "jitfuse.h newer than this library, which is " JITFUSE_VERSION,
                    name, claimed, size);
    if (claimed < size)
        return fail(JF_ERROR_VALUE, "%s: the struct's `size` is not set to its sizeof", name);
    return JF_OK;
}

jf_status error_status(void) {
    return last_status;
}

const char *error_message(void) {
    return last_message;
}

/* Held while a line is logged, so that a callback which has been replaced is not running. */
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static void (*hosts_log)(const char *line, void *context);
static void *log_context;

void warnings_send_to(void (*log)(const char *line, void *context), void *context) {
    pthread_mutex_lock(&log_lock);
    hosts_log = log;
    log_context = context;
    pthread_mutex_unlock(&log_lock);
}

void warn_user(const char *format, ...) {
    char message[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    for (char *line_end; (line_end = strchr(message, '\n'));)
        *line_end = ' ';
    pthread_mutex_lock(&log_lock);
    if (hosts_log)
        hosts_log(message, log_context);
    else
        fprintf(stderr, "jitfuse: %s\n", message);
    pthread_mutex_unlock(&log_lock);
}

/* It is taken under many other locks, so a fork does not wait for it. */
static void free_log_lock(void) {
    pthread_mutex_init(&log_lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, free_log_lock);
}
