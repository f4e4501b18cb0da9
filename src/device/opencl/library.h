/* The OpenCL library, and the devices that it lists. */
#ifndef JF_DEVICE_OPENCL_LIBRARY_H
#define JF_DEVICE_OPENCL_LIBRARY_H

#include "device/device.h"
#include "device/opencl/api.h"

extern opencl_functions cl;

jf_status opencl_load(int *count);
void opencl_unload(void);

typedef struct opencl_device {
    cl_platform_id platform;
    cl_device_id id;
    const char *options; /* of its compiler */
} opencl_device;

/* Fails if the device lacks what the templates need. */
jf_status opencl_describe(int index, opencl_device *device, device_facts *facts);

/* Turns what the function of this name returned into a status. */
jf_status opencl_check(const char *function, int32_t code);

/* Calls a function that returns a code. */
#define OPENCL(function, ...) opencl_check("cl" #function, cl.function(__VA_ARGS__))

#endif
