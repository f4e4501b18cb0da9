/* The public functions on the runtime as a whole. */
#include "api/runtime.h"

#include <stdlib.h>
#include <string.h>

#include "api/boundary.h"
#include "base/error.h"
#include "cluster/order.h"
#include "codegen/user.h"
#include "device/device.h"
#include "graph/tape.h"
#include "runtime/interrupt.h"
#include "runtime/kernels.h"
#include "runtime/launch.h"
#include "runtime/memory.h"
#include "runtime/settings.h"
#include "runtime/threads.h"
#include "runtime/trace.h"
#include "runtime/watch.h"

jf_status jf_stats(jf_statistics *statistics) {
    /* A caller that was built with fewer fields gets those. */
    if (!statistics || statistics->size < sizeof statistics->size ||
        statistics->size > sizeof *statistics)
        return check_struct("stats", statistics, sizeof *statistics);
    jf_statistics all = {.size = statistics->size, .launches = launch_count()};
    kernels_count(&all);
    memory_count(&all);
    devices_count(&all);
    memcpy(statistics, &all, all.size);
    return JF_OK;
}

void jf_wait_compiles(void) {
    kernels_wait();
}

void jf_trim(void) {
    memory_trim();
    devices_trim();
}

void jf_set_log_callback(void (*log)(const char *line, void *context), void *context) {
    warnings_send_to(log, context);
}

void jf_set_interrupt_callback(bool (*interrupted)(void *context), void *context) {
    interrupt_set_callback(interrupted, context);
}

jf_status jf_set_option(const char *name, const char *value) {
    return name ? settings_set(name, value) : fail(JF_ERROR_VALUE, "set_option: the name is NULL");
}

jf_status jf_get_option(const char *name, char *value, size_t size) {
    if (!name || !value)
        return fail(JF_ERROR_VALUE, "get_option: the name or the destination is NULL");
    return settings_get(name, value, size);
}

const char *jf_version(void) {
    return JITFUSE_VERSION;
}

/* ---- Shutdown and unloading ---- */

static atomic_bool used;

/* Some nodes go only as the lock is dropped. */
static void free_the_graph(void) {
    graph_lock();
    handles_close();
    graph_unlock();
    graph_lock();
    nodes_trim();
    tape_trim();
    graph_unlock();
}

void jf_shutdown(void) {
    interrupt_set_callback(NULL, NULL);
    /* It reads the settings, which would start a trace in a process that did nothing. */
    if (used)
        cluster_shutdown();
    free_the_graph();
    user_forget_hooks();
    devices_close();
    threads_close();
    kernels_close();
    memory_trim();
    tallies unfinished;
    watch_end_profile(&unfinished);
    free(unfinished.rows);
    if (is_watching(WATCH_TRACE))
        settings_set("trace", "off");
    warnings_send_to(NULL, NULL);
}

/* Destructors run both at dlclose, which must leave nothing behind, and at exit, which must free
 * nothing that another thread is using. Only at exit do atexit's handlers run before them, and only
 * those that were registered once the program had started, which a constructor's may not be. */
static atomic_bool exiting, unloading;

static void note_exit(void) {
    exiting = true;
}

void runtime_note_use(void) {
    static bool registered;
    used = true;
    registered = registered || atexit(note_exit) == 0;
}

__attribute__((destructor)) static void note_unloading(void) {
    unloading = !exiting;
}

/* The priority puts it after the destructors of a plug-in that has the static library inside. */
__attribute__((destructor(101))) static void finish_unloading(void) {
    if (unloading)
        jf_shutdown();
}
