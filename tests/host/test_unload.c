/* Loads a plug-in that uses jitfuse, uses it and unloads it. The argument is the plug-in. */
#include <dlfcn.h>
#include <jitfuse.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>

#include "check.h"
#include "process.h"
#include "scenario.h"

static const char *plugin_path;
static void *plugin;
static int own_threads;

#define CALL(name, ...) ((__typeof__(name) *)dlsym(plugin, #name))(__VA_ARGS__)

static void load(void) {
    plugin = dlopen(plugin_path, RTLD_NOW | RTLD_LOCAL);
    if (!plugin) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
}

static void unload(void) {
    CHECK(dlclose(plugin) == 0);
    CHECK(!dlopen(plugin_path, RTLD_NOW | RTLD_NOLOAD));
    CHECK(count_lines_with("/proc/self/maps", "libjitfuse") == 0);
    await_threads(own_threads);
}

static void count_release(void *count) {
    ++*(int *)count;
}

/* It leaves an open scope, a watch, a loan and a large pending graph. */
static void use_once(int job_count, bool shuts_down) {
    static const double one = 1;
    int releases = 0;
    load();
    CHECK(CALL(run_jobs, job_count, scratch));
    CALL(jf_scope_begin);
    jf_var x =
        CALL(jf_watch, CALL(jf_borrow, &one, JF_FLOAT64, 0, NULL, NULL, count_release, &releases));
    for (int k = 0; k < 1100; k++)
        CALL(jf_add, x, CALL(jf_real, k));
    if (shuts_down)
        CALL(jf_shutdown);
    unload();
    CHECK(releases == 1);
}

typedef struct holdings {
    size_t allocated;
    long resident;
    int files, executable_mappings;
} holdings;

static holdings held(void) {
    return (holdings){mallinfo2().uordblks, resident_bytes(), count_entries("/proc/self/fd"),
                      count_lines_with("/proc/self/maps", " r-xp ")};
}

static void a_hundred_times_hold_memory_flat(void) {
    holdings before = {0};
    for (int turn = -10; turn < 100; turn++) {
        if (turn == 0)
            before = held();
        use_once(turn % 10 < 2 ? INT_MAX : 1, turn % 2);
    }
    holdings after = held();
    printf("allocated %zu, then %zu; resident %ld, then %ld\n", before.allocated, after.allocated,
           before.resident, after.resident);
    CHECK(after.files == before.files && after.executable_mappings == before.executable_mappings);
    CHECK(SANITIZED || after.allocated <= before.allocated + 1024);
    CHECK(SANITIZED || after.resident <= before.resident + (2 << 20));
}

static pthread_barrier_t meeting;

static void *use_and_outlive(void *unused) {
    CHECK(CALL(run_jobs, 2, scratch));
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    return unused;
}

static void no_handler_outlives_it(void) {
    pthread_t thread;
    pthread_barrier_init(&meeting, NULL, 2);
    load();
    need(pthread_create(&thread, NULL, use_and_outlive, NULL) == 0, "pthread_create");
    pthread_barrier_wait(&meeting);
    own_threads++;
    unload();
    own_threads--;
    pthread_barrier_wait(&meeting);
    pthread_join(thread, NULL);

    fflush(NULL);
    pid_t child = fork();
    if (child == 0)
        exit(0);
    CHECK(await_child(child) == 0);
}

static void a_background_compile_is_abandoned(void) {
    FILE *script = fopen(in_scratch("stalled"), "we");
    need(script, "fopen");
    fprintf(script, "#!/bin/sh\n: > %s/started\nexec sleep 1000\n", scratch);
    need(fclose(script) == 0 && chmod(in_scratch("stalled"), S_IRWXU) == 0, "chmod");
    load();
    CHECK(CALL(jf_set_option, "cc", in_scratch("stalled")) == JF_OK);
    CHECK(CALL(jf_set_option, "tier", "auto") == JF_OK);
    while (access(in_scratch("started"), F_OK) != 0)
        need(CALL(run_jobs, 1, scratch), "run_jobs");
    unload();
    CHECK(waitpid(-1, NULL, WNOHANG) < 0);
}

static void a_plan_that_is_left_does_no_harm(void) {
    static jf_plan *plan;
    load();
    CHECK(CALL(jf_record, &plan) == JF_OK);
    jf_var result = CALL(jf_exp, CALL(jf_input, plan, JF_FLOAT32, JF_LIST(4)));
    CHECK(CALL(jf_prepare, plan, 1, &result) == JF_OK);
    unload();
}

int main(int count, char **arguments) {
    need(count == 2, "arguments");
    plugin_path = arguments[1];
    own_threads = count_entries("/proc/self/task");
    make_scratch();
    setenv("JITFUSE_CACHE", in_scratch("cache"), true);
    setenv("JITFUSE_TIER", "tcc", true);
    setenv("JITFUSE_THREADS", "3", true);
    RUN(a_hundred_times_hold_memory_flat);
    RUN(no_handler_outlives_it);
    RUN(a_background_compile_is_abandoned);
    if (!SANITIZED) /* The plan is a leak. */
        RUN(a_plan_that_is_left_does_no_harm);
    remove_tree(scratch);
    return finish();
}
