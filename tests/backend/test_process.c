/* The system's compiler as a child process, and the host's exit and signals. */
#include "check.h"

#include "base/error.h"
#include "runtime/settings.h"
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    HOT = PROMOTION_NANOSECONDS
};

static const char *failure_of(const char *script) {
    settings_set("tier", "native");
    settings_set("cc", write_script("failing-cc", script));
    return launch("7", 1).status == JF_ERROR_COMPILE ? error_message() : NULL;
}

static void a_failure_names_its_cause(void) {
    CHECK_CONTAINS(failure_of("echo no licence >&2; exit 1"),
                   "cannot compile a kernel: no licence");
    CHECK_CONTAINS(failure_of("exit 3"), "exited with status 3");
    CHECK_CONTAINS(failure_of("kill -9 $$"), "killed by signal 9");
    CHECK_CONTAINS(failure_of("echo text >&3"), "wrote no object");
    CHECK_CONTAINS(failure_of("yes flood | head -c 1000000; exit 1"), "flood");
}

static void a_file_size_limit_is_an_error_and_not_a_signal(void) {
    settings_set("tier", "native");
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){10, usual.rlim_max});
    jf_status status = launch("7", 1).status;
    setrlimit(RLIMIT_FSIZE, &usual);
    CHECK(status == JF_ERROR_COMPILE);
    CHECK_CONTAINS(error_message(), "File too large");
}

static void compilers_are_found_and_told_apart(void) {
    native_compiler first, second;
    mkdir(scratch("bin"), 0700);
    setenv("PATH", scratch("bin"), 1);
    write_file("bin/cc", "not executable");
    mkdir(scratch("bin/gcc"), 0700);
    CHECK(!native_find("auto", &first));
    write_script("bin/clang", "");
    CHECK(native_find("auto", &first));
    CHECK_TEXT(first.path, scratch("bin/clang"));

    CHECK(chdir(scratch("bin")) == 0);
    CHECK(native_find("./clang", &second) && *second.path == '/');
    CHECK_TEXT(second.identity, first.identity);
    write_script("bin/clang", "a later version");
    CHECK(native_find("clang", &second) && strcmp(second.identity, first.identity) != 0);
    setenv("PATH", ".::", 1);
    CHECK(!native_find("clang", &second));
}

static void no_temporary_file_is_needed_or_left(void) {
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%s", scratch("temporary"));
    CHECK(mkdir(directory, 0700) == 0 && chdir(directory) == 0);
    setenv("TMPDIR", directory, 1);
    const struct timespec long_ago[2] = {{1, 0}, {1, 0}};
    CHECK(utimensat(AT_FDCWD, directory, long_ago, 0) == 0);

    settings_set("tier", "native");
    CHECK(launch("7", 1).value == 7);
    CHECK(launch("8 tcc only", 1).status == JF_ERROR_COMPILE);
    struct stat facts;
    CHECK(stat(directory, &facts) == 0 && facts.st_mtim.tv_sec == 1);
}

static void expect_both_verdicts(void) {
    settings_set("tier", "native");
    CHECK(launch("7", 1).value == 7);
    CHECK(launch("8 tcc only", 1).status == JF_ERROR_COMPILE);
    CHECK_CONTAINS(error_message(), "no_such_name");
}

static void the_host_may_ignore_sigchld(void) {
    signal(SIGCHLD, SIG_IGN);
    expect_both_verdicts();
}

static void reap(int number) {
    (void)number;
    int saved = errno;
    while (waitpid(-1, NULL, WNOHANG) > 0) {
    }
    errno = saved;
}

static void the_host_may_reap_every_child(void) {
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = reap}, NULL);
    expect_both_verdicts();
}

static void the_host_may_close_its_standard_descriptors(void) {
    for (int descriptor = 0; descriptor < 4; descriptor++)
        close(descriptor);
    expect_both_verdicts();
}

static void the_compiler_is_set_apart(void) {
    int ends[2];
    CHECK(pipe(ends) == 0 && dup2(ends[1], 57) == 57);
    signal(SIGTERM, SIG_IGN);
    settings_set("cc", write_script("watched-cc", "echo $$ > $here/watched\n"
                                                  "await seen" THEN_COMPILE));
    launch("7", HOT);
    pid_t process = (pid_t)await_number(scratch("watched"));

    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/57", (int)process);
    CHECK(access(path, F_OK) != 0);
    snprintf(path, sizeof path, "/proc/%d/status", (int)process);
    const char *ignored = strstr(read_file(path), "SigIgn:");
    CHECK(ignored && !(strtoull(ignored + strlen("SigIgn:"), NULL, 16) >> (SIGTERM - 1) & 1));
    CHECK(getpgid(process) == process);
    int own = getpriority(PRIO_PROCESS, 0);
    while (getpriority(PRIO_PROCESS, (id_t)process) != (own < 9 ? own + 10 : 19))
        usleep(1000);

    write_file("seen", "");
    kernels_wait();
    CHECK(launch("7", 1).tier == TIER_NATIVE);
}

static int exit_during_a_compile(void) {
    settings_set("cache", scratch("exit-cache"));
    settings_set("cc", write_script("endless-cc", "sleep 1000 & echo $! > $here/sleeper; wait"));
    launch("7", HOT);
    launch("8", HOT);
    await_number(scratch("sleeper"));
    return 0;
}

/* Were the compiler awaited, or its children left alive, this would not end. */
static void exit_kills_the_compiler_and_still_saves(void) {
    CHECK(in_child(exit_during_a_compile) == 0);
    CHECK_TEXT(child_output(), "");
    await_death((pid_t)await_number(scratch("sleeper")));
    settings_set("cache", scratch("exit-cache"));
    CHECK(launch("7", 1).value == 7 && launch("8", 1).value == 8 && counts().compiles == 0);
}

int main(void) {
    reset_settings();
    RUN_APART(a_failure_names_its_cause);
    RUN_APART(a_file_size_limit_is_an_error_and_not_a_signal);
    RUN_APART(compilers_are_found_and_told_apart);
    RUN_APART(no_temporary_file_is_needed_or_left);
    RUN_APART(the_host_may_ignore_sigchld);
    RUN_APART(the_host_may_reap_every_child);
    RUN_APART(the_host_may_close_its_standard_descriptors);
    RUN_APART(the_compiler_is_set_apart);
    RUN_APART(exit_kills_the_compiler_and_still_saves);
    return finish();
}
