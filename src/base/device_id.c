#include "base/device_id.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

static const char *const kind_names[DEVICE_KINDS] = {"cpu", "cuda", "opencl"};

static char numbered_names[DEVICE_IDS][sizeof "opencl:63"];

static void write_names(void) {
    for (unsigned device = 0; device < DEVICE_IDS; device++)
        snprintf(numbered_names[device], sizeof *numbered_names, "%s:%u",
                 kind_names[device / DEVICES_PER_KIND], device % DEVICES_PER_KIND);
}

static const char *numbered_name(device_id device) {
    static pthread_once_t written = PTHREAD_ONCE_INIT;
    pthread_once(&written, write_names);
    return numbered_names[device];
}

const char *device_name(device_id device) {
    return device_index(device) ? numbered_name(device) : kind_names[device_kind_of(device)];
}

bool device_parse(const char *text, device_id *device) {
    for (int kind = 0; kind < DEVICE_KINDS; kind++) {
        for (int index = 0; index < (kind == DEVICE_CPU ? 1 : DEVICES_PER_KIND); index++) {
            device_id candidate = device_with(kind, index);
            if (!strcmp(text, device_name(candidate)) || !strcmp(text, numbered_name(candidate))) {
                *device = candidate;
                return true;
            }
        }
    }
    return false;
}

jf_status device_named(const char *caller, const char *text, device_id *device) {
    if (text && device_parse(text, device))
        return JF_OK;
    return fail(JF_ERROR_VALUE,
                "%s: a device is cpu, cuda or opencl, with an optional :N, not '%s'", caller,
                text ? text : "NULL");
}
