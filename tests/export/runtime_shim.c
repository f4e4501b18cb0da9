/* What an object from nvcc asks of CUDA's runtime, which cannot work with the stand-in for the
 * driver. Each call goes on to tests/python/export_card.py. */
#include <stddef.h>

#define VISIBLE __attribute__((visibility("default")))

typedef struct extents {
    unsigned x, y, z;
} extents;

VISIBLE int (*shim_hook)(const char *call, const void *first, const void *second, size_t count,
                         size_t detail);

/* The names and their types are NVIDIA's. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN */

VISIBLE void **__cudaRegisterFatBinary(void *image) {
    static void *handle;
    return &handle;
}

VISIBLE void __cudaRegisterFatBinaryEnd(void **handle) {
}
VISIBLE void __cudaUnregisterFatBinary(void **handle) {
}

VISIBLE void __cudaRegisterFunction(void **handle, const char *host, char *device,
                                    const char *name) {
    shim_hook("name", host, name, 0, 0);
}

VISIBLE void __cudaRegisterVar(void **handle, char *host, char *device, const char *name,
                               int external, size_t bytes) {
    shim_hook("name", host, name, bytes, 0);
}

VISIBLE int cudaGetSymbolAddress(void **address, const void *symbol) {
    return shim_hook("address", symbol, address, 0, 0);
}

VISIBLE int cudaLaunchKernel(const void *kernel, extents grid, extents block, void **parameters) {
    return shim_hook("launch", kernel, parameters[0], grid.x, block.x);
}

VISIBLE int cudaMemcpyAsync(void *to, const void *from, size_t bytes, int direction) {
    return shim_hook("copy", to, from, bytes, (size_t)direction);
}

VISIBLE int cudaMemsetAsync(void *to, int byte, size_t bytes) {
    return shim_hook("fill", to, NULL, bytes, (size_t)byte);
}

VISIBLE int cudaGetDevice(int *device) {
    return *device = 0;
}

VISIBLE int cudaStreamSynchronize(void *stream) {
    return shim_hook("wait", NULL, NULL, 0, 0);
}

/* These serve launches with <<< >>>, of which there are none. */
VISIBLE void __cudaGetKernel(void) {
}
VISIBLE void __cudaInitModule(void) {
}
VISIBLE void __cudaLaunchKernel(void) {
}
VISIBLE void __cudaPopCallConfiguration(void) {
}

/* NOLINTEND */
