/* Each event goes straight to the file, in one write that covers the closing brackets and puts them
 * back. So the file is always whole JSON, even after _exit or a crash, and nothing is held in
 * memory.
 *
 * A process keeps its file locked. One that finds the file locked, as the children of a traced
 * process do, writes beside it, under a name that ends in its own id. */
#include "runtime/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "format.h"

#define OPENING "{\"traceEvents\": ["
#define CLOSING "\n]}\n"

enum {
    FIRST_TRACK = 1 << 30 /* above every thread's id */
};

atomic_uint watchers;

/* Never held while another is taken. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static char wanted_path[PATH_MAX]; /* absolute */
static int file = -1;              /* also in a child of fork, until its first event */
static off_t events_end;
static rlim_t size_limit; /* a write past it would raise a fatal signal */

/* Changes with the file, in each of which a thread gives its name once. */
static atomic_uint edition;
static _Thread_local atomic_uint named_in;
static atomic_uint track_named_in[TRACE_TRACKS];

static int open_regular(const char *path) {
    struct stat facts;
    int opened = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
    if (opened < 0 || (fstat(opened, &facts) == 0 && S_ISREG(facts.st_mode)))
        return opened;
    close(opened);
    return -1;
}

static void stop(void) {
    if (file >= 0) {
        flock(file, LOCK_UN);
        close(file);
    }
    file = -1;
    watchers &= ~(unsigned)WATCH_TRACE;
}

static bool write_at(off_t offset, const char *text, size_t size) {
    errno = offset + size > size_limit ? EFBIG : ENOSPC;
    return errno != EFBIG && pwrite(file, text, size, offset) == (ssize_t)size;
}

/* A write that fell short has covered the closing brackets. */
static void give_up(void) {
    warn_user("the trace in %s ends early: %s", wanted_path, strerror(errno));
    if (events_end && ftruncate(file, events_end) == 0)
        write_at(events_end, CLOSING, strlen(CLOSING));
    stop();
}

/* Takes `file` if it is open and free, and otherwise one of this process's own. */
static void start(void) {
    if (file < 0 || (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)) {
        char own_path[PATH_MAX + 16];
        snprintf(own_path, sizeof own_path, "%s.%d", wanted_path, (int)getpid());
        if (file >= 0)
            close(file);
        file = open_regular(own_path);
    }
    struct rlimit limit;
    size_limit = getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
    events_end = 0;
    if (file >= 0 && ftruncate(file, 0) == 0 &&
        write_at(0, OPENING CLOSING, strlen(OPENING CLOSING)))
        events_end = strlen(OPENING);
    else
        give_up();
}

bool trace_open(const char *path) {
    int opened = path ? open_regular(path) : -1;
    if (path && opened < 0)
        return false;
    pthread_mutex_lock(&lock);
    stop();
    if (path) {
        if (!realpath(path, wanted_path))
            snprintf(wanted_path, sizeof wanted_path, "%s", path);
        file = opened;
        edition++;
        watchers |= WATCH_TRACE;
        start();
    }
    pthread_mutex_unlock(&lock);
    return true;
}

/* `text` starts with a comma, which the file's first event leaves out, and ends with CLOSING. */
static void append(const char *text, size_t size) {
    pthread_mutex_lock(&lock);
    if (file < 0 && is_watching(WATCH_TRACE))
        start();
    size_t skipped = events_end == strlen(OPENING);
    if (file >= 0 && write_at(events_end, text + skipped, size - skipped))
        events_end += (off_t)(size - skipped - strlen(CLOSING));
    else if (file >= 0)
        give_up();
    pthread_mutex_unlock(&lock);
}

static void open_event(FILE *out, char phase, long track, const char *name) {
    fprintf(out, ",\n{\"ph\": \"%c\", \"pid\": %d, \"tid\": %ld, \"name\": ", phase, (int)getpid(),
            track);
    write_json_string(out, name);
}

static void close_event(FILE *out, const trace_detail *details) {
    fputs(", \"args\": {", out);
    for (const trace_detail *detail = details; detail->name; detail++) {
        fprintf(out, "%s\"%s\": ", detail > details ? ", " : "", detail->name);
        if (detail->text)
            write_json_string(out, detail->text);
        else
            fprintf(out, "%" PRId64, detail->number);
    }
    fputs("}}", out);
}

/* %f would take its decimal point from the host's locale. */
static void write_microseconds(FILE *out, const char *name, int64_t nanoseconds) {
    fprintf(out, ", \"%s\": %" PRId64 ".%03d", name, nanoseconds / 1000, (int)(nanoseconds % 1000));
}

/* `track_name` is NULL if the file has it already. */
static void write_span(long track, const char *track_name, const char *category, const char *name,
                       int64_t began, int64_t nanoseconds, const trace_detail *details) {
    char *text = NULL;
    size_t size;
    FILE *out = open_text(&text, &size);
    if (!out)
        return;
    if (track_name) {
        open_event(out, 'M', track, "thread_name");
        close_event(out, (const trace_detail[]){{"name", track_name, 0}, {0}});
    }
    open_event(out, 'X', track, name);
    fprintf(out, ", \"cat\": \"%s\"", category);
    write_microseconds(out, "ts", began);
    write_microseconds(out, "dur", nanoseconds);
    close_event(out, details);
    fputs(CLOSING, out);
    if (close_text(out, &text))
        append(text, size);
    free(text);
}

static bool needs_name(atomic_uint *named) {
    unsigned present = edition;
    return atomic_exchange(named, present) != present;
}

void trace_span(const char *category, const char *name, int64_t began, int64_t nanoseconds,
                const trace_detail *details) {
    char thread[16] = "";
    bool is_new = needs_name(&named_in);
    if (is_new)
        pthread_getname_np(pthread_self(), thread, sizeof thread);
    write_span(syscall(SYS_gettid), is_new ? thread : NULL, category, name, began, nanoseconds,
               details);
}

void trace_track_span(int track, const char *track_name, const char *category, const char *name,
                      int64_t began, int64_t nanoseconds, const trace_detail *details) {
    write_span(FIRST_TRACK + track, needs_name(&track_named_in[track]) ? track_name : NULL,
               category, name, began, nanoseconds, details);
}

void trace_share(int64_t began, int64_t tasks) {
    trace_span("share", "share", began, clock_nanoseconds() - began,
               (const trace_detail[]){{"tasks", NULL, tasks}, {0}});
}

/* The child keeps nothing but the path, so the lock need not be held across the fork. */
static void after_fork_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    if (file >= 0)
        close(file);
    file = -1;
    edition++;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, after_fork_in_child);
}
