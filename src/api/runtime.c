/* The public functions on the runtime as a whole. */
#include <string.h>

#include "base/error.h"
#include "runtime/kernels.h"
#include "runtime/launch.h"
#include "runtime/memory.h"
#include "runtime/settings.h"

jf_status jf_stats(jf_statistics *statistics) {
    if (!statistics || statistics->size < sizeof statistics->size)
        return fail(JF_ERROR_VALUE, "stats: needs a jf_statistics with its size set");
    jf_statistics all = {.size = statistics->size, .launches = launch_count()};
    kernels_count(&all);
    memory_count(&all);
    memcpy(statistics, &all, all.size < sizeof all ? all.size : sizeof all);
    return JF_OK;
}

void jf_wait_compiles(void) {
    kernels_wait();
}

void jf_trim(void) {
    memory_trim();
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
