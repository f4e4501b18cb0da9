/* See support.h. */
#include "support.h"

#include "backend/primitives.h"
#include "base/error.h"
#include "codegen/source.h"
#include "runtime/settings.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

const char source_build_digest[] = "0123456789abcdef";
_Atomic int expansions;

static void need(bool condition, const char *what) {
    if (!condition) {
        perror(what);
        abort();
    }
}

static long negate(long value) {
    return -value;
}

static double shadowed_cbrt(double value) {
    return value + 1000;
}

static long lowest_isa(void) {
    return 1;
}

primitive_function primitive_find(isa_level isa, const char *name) {
    if (strcmp(name, "negate") == 0)
        return (primitive_function)negate;
    if (strcmp(name, "cbrt") == 0)
        return (primitive_function)shadowed_cbrt;
    if (strcmp(name, "lowest_isa") == 0 && isa == 0)
        return (primitive_function)lowest_isa;
    return NULL;
}

jf_status source_from_key(const char *key, code_tier tier, isa_level isa, char **source) {
    (void)isa;
    expansions++;
    if (strncmp(key, "refused", strlen("refused")) == 0)
        return fail(JF_ERROR_VALUE, "no source for this key");
    bool broken = tier == TIER_NATIVE && strstr(key, "tcc only");
    int length = asprintf(source,
                          "long negate(long);\n"
                          "void stage0(long *rows) { *rows = negate(-%ldL); }\n"
                          "void stage1(long *rows) { *rows = %d; %s }\n",
                          strtol(key, NULL, 10), (int)tier, broken ? "no_such_name++;" : "");
    return length < 0 ? fail_memory() : JF_OK;
}

outcome call_stages(const kernel_lease *lease) {
    tile first = {.rows = -1}, second = {.rows = -1};
    lease->stages[0](&first);
    lease->stages[1](&second);
    return (outcome){JF_OK, first.rows, (code_tier)second.rows, lease->isa};
}

outcome launch(const char *key, int64_t nanoseconds) {
    kernel_lease lease;
    jf_status status = kernel_acquire(key, strlen(key), 2, &lease);
    if (status != JF_OK)
        return (outcome){.status = status, .value = -1, .tier = (code_tier)-1};
    outcome result = call_stages(&lease);
    kernel_release(&lease, 1, nanoseconds);
    return result;
}

outcome launch_number(long number, int64_t nanoseconds) {
    char key[32];
    snprintf(key, sizeof key, "%ld", number);
    return launch(key, nanoseconds);
}

void reset_settings(void) {
    for (int i = 0; settings_describe(i); i++)
        settings_set(settings_describe(i)->name, NULL);
    settings_set("cache", "off");
    settings_set("cc", TEST_COMPILER);
}

jf_statistics counts(void) {
    jf_statistics statistics = {.size = sizeof statistics};
    kernels_count(&statistics);
    return statistics;
}

/* ---- Files ---- */

static char scratch_root[PATH_MAX / 2];
static pid_t scratch_owner;

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

/* The priority puts it after the kernel table's destructor, which may write a cache in here. */
__attribute__((destructor(101))) static void remove_scratch(void) {
    if (scratch_owner == getpid())
        nftw(scratch_root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch(const char *name) {
    static char paths[8][PATH_MAX];
    static unsigned next;
    if (!scratch_owner) {
        const char *temporary = getenv("TMPDIR");
        snprintf(scratch_root, sizeof scratch_root, "%s/jitfuse-test-XXXXXX",
                 temporary ? temporary : "/tmp");
        need(mkdtemp(scratch_root), scratch_root);
        scratch_owner = getpid();
    }
    char *path = paths[next++ % 8];
    snprintf(path, PATH_MAX, "%s/%s", scratch_root, name);
    return path;
}

const char *write_file(const char *name, const char *text) {
    const char *path = scratch(name);
    FILE *file = fopen(path, "we");
    need(file && fputs(text, file) >= 0 && fclose(file) == 0, path);
    return path;
}

const char *write_script(const char *name, const char *text) {
    char script[4096];
    snprintf(script, sizeof script,
             "#!/bin/sh\nhere=${0%%/*}\n"
             "await() { until [ -e \"$here/$1\" ]; do kill -0 $PPID || exit; sleep 0.01; done; }\n"
             "%s\n",
             text);
    const char *path = write_file(name, script);
    need(chmod(path, 0700) == 0, path);
    return path;
}

const char *read_file(const char *path) {
    static char text[1 << 20];
    FILE *file = fopen(path, "re");
    text[file ? fread(text, 1, sizeof text - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
    return text;
}

int count_lines(const char *text) {
    int count = 0;
    for (; *text; text++)
        count += *text == '\n';
    return count;
}

long await_number(const char *path) {
    const char *text;
    while (count_lines(text = read_file(path)) == 0)
        usleep(1000);
    return strtol(text, NULL, 10);
}

/* ---- Processes ---- */

void await_death(pid_t process) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)process);
    for (const char *text; *(text = read_file(path)) && !strstr(text, ") Z ");)
        usleep(1000);
}

static const char *output_path(const char *kind) {
    char name[64];
    snprintf(name, sizeof name, "%s-%d", kind, (int)getpid());
    return scratch(name);
}

static int open_output(const char *kind) {
    int file = open(output_path(kind), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    need(file >= 0, kind);
    return file;
}

pid_t start_child(int (*body)(void)) {
    int output = open_output("children");
    fflush(NULL);
    pid_t process = fork();
    need(process >= 0, "fork");
    if (process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
        close(output);
        exit(body());
    }
    close(output);
    return process;
}

int await_child(pid_t process) {
    int status;
    need(waitpid(process, &status, 0) == process, "waitpid");
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int in_child(int (*body)(void)) {
    return await_child(start_child(body));
}

const char *child_output(void) {
    return read_file(output_path("children"));
}

static int saved_error;

void capture_begin(void) {
    int file = open_output("captured");
    saved_error = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    dup2(file, STDERR_FILENO);
    close(file);
}

const char *capture_end(void) {
    dup2(saved_error, STDERR_FILENO);
    close(saved_error);
    return read_file(output_path("captured"));
}
