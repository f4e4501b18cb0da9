/* Names a device, present or not. */
#ifndef JF_BASE_DEVICE_ID_H
#define JF_BASE_DEVICE_ID_H

#include "jitfuse.h"

typedef enum device_kind {
    DEVICE_CPU,
    DEVICE_CUDA,
    DEVICE_OPENCL,
    DEVICE_KINDS
} device_kind;

enum {
    DEVICES_PER_KIND = 64,
    DEVICE_IDS = DEVICE_KINDS * DEVICES_PER_KIND,
    ON_CPU = 0,
};

/* ON_CPU is 0, so an id is true for any other device. */
typedef uint8_t device_id;

static inline device_id device_with(device_kind kind, int index) {
    return (device_id)(kind * DEVICES_PER_KIND + index);
}

static inline device_kind device_kind_of(device_id device) {
    return (device_kind)(device / DEVICES_PER_KIND);
}

static inline int device_index(device_id device) {
    return device % DEVICES_PER_KIND;
}

/* "cpu", "cuda" or "opencl:1". The text lasts. */
const char *device_name(device_id device);

/* Reads such a name, or one that ends in ":0". */
bool device_parse(const char *text, device_id *device);

/* The same, with a failure that starts with the caller's name. */
jf_status device_named(const char *caller, const char *text, device_id *device);

#endif
