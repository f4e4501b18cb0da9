/* Spawns and awaits a program. Its input, output and messages are anonymous files in memory, so
 * there is no pipe to fill or to hold open, and nothing to clean up however either process ends.
 * It leads its own process group, which hides it from the terminal's Ctrl-C and lets one signal end
 * a compiler's whole pipeline. */
#include "backend/child.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    OUTPUT_DESCRIPTOR = 3,
    FIRST_UNUSED_DESCRIPTOR = 4,
    BACKGROUND_NICENESS = 10,
};

typedef struct child {
    struct child *next;
    pid_t process;
    int input, messages, output;
} child;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static child *running;
static bool stopped;

/* Numbered above the child's own descriptors, even if the host has closed its standard ones, so
 * that putting one in place cannot overwrite another. */
static int memory_file(void) {
    int first = memfd_create("jitfuse", MFD_CLOEXEC);
    if (first < 0 || first >= FIRST_UNUSED_DESCRIPTOR)
        return first;
    int moved = fcntl(first, F_DUPFD_CLOEXEC, FIRST_UNUSED_DESCRIPTOR);
    close(first);
    return moved;
}

static bool write_text(int file, const char *text) {
    /* The limit on file sizes covers memory too, and a write past it raises a fatal signal. */
    size_t size = strlen(text);
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(file, text + done, size - done, (off_t)done);
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

/* The contents and a NUL, or NULL. */
static char *read_file(int file, size_t *size) {
    struct stat facts;
    char *contents = fstat(file, &facts) == 0 ? malloc((size_t)facts.st_size + 1) : NULL;
    if (!contents)
        return NULL;
    ssize_t got = pread(file, contents, (size_t)facts.st_size, 0);
    *size = got > 0 ? (size_t)got : 0;
    contents[*size] = '\0';
    return contents;
}

/* Returns an error number. The program inherits no descriptor, and no ignored or blocked signal. */
static int spawn(child *program, char *const *arguments) {
    posix_spawnattr_t attributes;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETSIGMASK);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    const int files[] = {
        [STDIN_FILENO] = program->input,
        [STDOUT_FILENO] = program->messages,
        [STDERR_FILENO] = program->messages,
        [OUTPUT_DESCRIPTOR] = program->output,
    };
    int error = 0;
    for (int i = 0; i < FIRST_UNUSED_DESCRIPTOR && !error; i++)
        error = posix_spawn_file_actions_adddup2(&actions, files[i], i);
    if (!error)
        error = posix_spawn_file_actions_addclosefrom_np(&actions, FIRST_UNUSED_DESCRIPTOR);
    if (!error)
        error =
            posix_spawn(&program->process, arguments[0], &actions, &attributes, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* Under the lock, so that child_stop_all misses none. Returns an error number. */
static int start(child *program, char *const *arguments, urgency priority) {
    pthread_mutex_lock(&lock);
    int error = stopped && priority == URGENCY_BACKGROUND ? ECANCELED : spawn(program, arguments);
    if (!error) {
        /* Under emulators and Valgrind, posix_spawn returns before the child has done this. */
        setpgid(program->process, program->process);
        program->next = running;
        running = program;
        if (priority == URGENCY_BACKGROUND)
            setpriority(PRIO_PGRP, (id_t)program->process,
                        getpriority(PRIO_PROCESS, 0) + BACKGROUND_NICENESS);
    }
    pthread_mutex_unlock(&lock);
    return error;
}

static int await(child *program) {
    /* It leaves the list before it is reaped, while its number cannot yet be another process's. */
    siginfo_t details;
    int waited;
    do
        waited = waitid(P_PID, (id_t)program->process, &details, WEXITED | WNOWAIT);
    while (waited < 0 && errno == EINTR);

    pthread_mutex_lock(&lock);
    child **link = &running;
    while (*link != program)
        link = &(*link)->next;
    *link = program->next;
    pthread_mutex_unlock(&lock);

    int status;
    if (waited < 0 || waitpid(program->process, &status, WNOHANG) != program->process)
        return CHILD_STATUS_LOST;
    return status;
}

static jf_status status_of_errno(void) {
    return errno == ENOMEM ? JF_ERROR_MEMORY : JF_ERROR_COMPILE;
}

static jf_status run_with_files(child *program, char *const *arguments, urgency priority,
                                child_result *result) {
    int error = start(program, arguments, priority);
    if (error) {
        errno = error;
        return fail(status_of_errno(), "cannot run %s: %m", arguments[0]);
    }
    result->status = await(program);

    size_t length;
    result->messages = read_file(program->messages, &length);
    result->output.bytes = read_file(program->output, &result->output.size);
    if (result->messages && result->output.bytes)
        return JF_OK;
    free(result->messages);
    free(result->output.bytes);
    return fail_memory();
}

jf_status child_run(char *const *arguments, const char *input, urgency priority,
                    child_result *result) {
    child program = {.input = memory_file(), .messages = memory_file(), .output = memory_file()};
    jf_status status;
    if (program.input < 0 || program.messages < 0 || program.output < 0 ||
        !write_text(program.input, input))
        status = fail(status_of_errno(), "cannot make files in memory for %s: %m", arguments[0]);
    else
        status = run_with_files(&program, arguments, priority, result);

    const int files[] = {program.input, program.messages, program.output};
    for (size_t i = 0; i < sizeof files / sizeof *files; i++)
        if (files[i] >= 0)
            close(files[i]);
    return status;
}

void child_stop_all(void) {
    pthread_mutex_lock(&lock);
    stopped = true;
    for (const child *program = running; program; program = program->next)
        kill(-program->process, SIGKILL);
    pthread_mutex_unlock(&lock);
}

bool child_is_stopped(void) {
    pthread_mutex_lock(&lock);
    bool now = stopped;
    pthread_mutex_unlock(&lock);
    return now;
}

void child_resume(void) {
    pthread_mutex_lock(&lock);
    stopped = false;
    pthread_mutex_unlock(&lock);
}

static void before_fork(void) {
    pthread_mutex_lock(&lock);
}

static void after_fork_in_parent(void) {
    pthread_mutex_unlock(&lock);
}

/* The programs are the parent's, and must survive this process's exit. */
static void after_fork_in_child(void) {
    for (const child *program = running; program; program = program->next) {
        close(program->input);
        close(program->messages);
        close(program->output);
    }
    running = NULL;
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
