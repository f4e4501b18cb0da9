#include "device/opencl/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

#define LIBRARY_FILE "libOpenCL.so.1"
#define OPTIONS "-cl-std=CL1.2 -w"

enum {
    MAX_PLATFORMS = 16
};

opencl_functions cl;

static void *library;
static cl_device_id devices[DEVICES_PER_KIND];

jf_status opencl_check(const char *function, int32_t code) {
    if (code == 0)
        return JF_OK;
    bool is_full =
        code == OPENCL_MEM_OBJECT_ALLOCATION_FAILURE || code == OPENCL_OUT_OF_HOST_MEMORY;
    switch (code) {
#define NAME_ERROR(name, value)                                                                    \
    case value:                                                                                    \
        return fail(is_full ? JF_ERROR_MEMORY : JF_ERROR_DEVICE, "%s gave %s", function,           \
                    "CL_" #name);
        OPENCL_ERRORS(NAME_ERROR)
    default:
        return fail(JF_ERROR_DEVICE, "%s gave error %d", function, code);
    }
}

static jf_status bind_function(void *member, const char *name) {
    void *found = dlsym(library, name);
    memcpy(member, &found, sizeof found);
    return found
               ? JF_OK
               : fail(JF_ERROR_DEVICE, "the library is older than OpenCL 1.2: it has no %s", name);
}

static jf_status bind_functions(void) {
#define BIND(result, name, ...) TRY(bind_function(&cl.name, "cl" #name));
    OPENCL_FUNCTIONS(BIND)
    return JF_OK;
}

static jf_status list_devices(int *count) {
    static const uint64_t types[] = {OPENCL_DEVICE_TYPE_GPU, OPENCL_DEVICE_TYPE_ACCELERATOR,
                                     OPENCL_DEVICE_TYPE_CPU};
    cl_platform_id platforms[MAX_PLATFORMS];
    uint32_t platform_count = 0;
    if (cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != 0 || platform_count == 0)
        return fail(JF_ERROR_DEVICE,
                    "no OpenCL driver is installed: the library lists no platform");
    *count = 0;
    for (size_t t = 0; t < sizeof types / sizeof *types; t++) {
        for (int p = 0; p < lesser(platform_count, MAX_PLATFORMS); p++) {
            cl_device_id found[DEVICES_PER_KIND];
            uint32_t found_count = 0;
            if (cl.GetDeviceIDs(platforms[p], types[t], DEVICES_PER_KIND, found, &found_count) != 0)
                continue;
            for (uint32_t f = 0; f < found_count && *count < DEVICES_PER_KIND; f++) {
                /* A simulator is of every type. */
                int known = 0;
                while (known < *count && devices[known] != found[f])
                    known++;
                if (known == *count)
                    devices[(*count)++] = found[f];
            }
        }
    }
    return *count ? JF_OK : fail(JF_ERROR_DEVICE, "no installed OpenCL driver has a device");
}

/* A host that has linked or preloaded an implementation, as oclgrind does, gets that one. The
 * library stays mapped, since it never unloads its drivers or frees its list of them. */
jf_status opencl_load(int *count) {
    library = dlopen(dlsym(RTLD_DEFAULT, "clGetPlatformIDs") ? NULL : LIBRARY_FILE,
                     RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return fail(JF_ERROR_DEVICE, "cannot load " LIBRARY_FILE ": %s", dlerror());
    jf_status status = bind_functions();
    if (status == JF_OK)
        status = list_devices(count);
    if (status != JF_OK)
        opencl_unload();
    return status;
}

void opencl_unload(void) {
    dlclose(library);
    library = NULL;
}

/* Any unsigned number, on a little-endian host. 0 if the device does not say. */
static uint64_t number_of(cl_device_id id, uint32_t what) {
    uint64_t number = 0;
    return cl.GetDeviceInfo(id, what, sizeof number, &number, NULL) == 0 ? number : 0;
}

jf_status opencl_describe(int index, opencl_device *device, device_facts *facts) {
    cl_device_id id = devices[index];
    bool rounds_correctly =
        number_of(id, OPENCL_DEVICE_SINGLE_FP_CONFIG) & OPENCL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    *device = (opencl_device){
        .id = id,
        .options = rounds_correctly ? OPTIONS " -cl-fp32-correctly-rounded-divide-sqrt" : OPTIONS,
    };
    *facts = (device_facts){
        .free_bytes = number_of(id, OPENCL_DEVICE_GLOBAL_MEM_SIZE),
        .largest_block = number_of(id, OPENCL_DEVICE_MAX_MEM_ALLOC_SIZE),
        .units = (int)number_of(id, OPENCL_DEVICE_MAX_COMPUTE_UNITS),
        .has_float64 = number_of(id, OPENCL_DEVICE_DOUBLE_FP_CONFIG) != 0,
        .is_cpu = number_of(id, OPENCL_DEVICE_TYPE) == OPENCL_DEVICE_TYPE_CPU,
    };
    char name[1024], maker[1024], version[1024];
    TRY(OPENCL(GetDeviceInfo, id, OPENCL_DEVICE_PLATFORM, sizeof(cl_platform_id), &device->platform,
               NULL));
    TRY(OPENCL(GetDeviceInfo, id, OPENCL_DEVICE_NAME, sizeof name, name, NULL));
    TRY(OPENCL(GetDeviceInfo, id, OPENCL_DRIVER_VERSION, sizeof version, version, NULL));
    TRY(OPENCL(GetPlatformInfo, device->platform, OPENCL_PLATFORM_NAME, sizeof maker, maker, NULL));
    snprintf(facts->name, sizeof facts->name, "%.127s", name);
    snprintf(facts->target, sizeof facts->target, "%.159s", name);
    snprintf(facts->compiler, sizeof facts->compiler, "%.46s %.48s", maker, version);

    if (number_of(id, OPENCL_DEVICE_MAX_WORK_GROUP_SIZE) < MAX_BLOCK_THREADS ||
        number_of(id, OPENCL_DEVICE_LOCAL_MEM_SIZE) < MAX_SHARED_BYTES)
        return fail(JF_ERROR_DEVICE, "%s cannot run work-groups of %d with %d KiB of local memory",
                    facts->name, MAX_BLOCK_THREADS, MAX_SHARED_BYTES >> 10);
    return JF_OK;
}
