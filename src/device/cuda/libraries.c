/* Finds NVIDIA's libraries. The loader is asked first, so that one which the host has loaded is
 * shared. Then come CUDA_HOME, NVIDIA's wheels beside the Python package, and /usr/local/cuda. */
#include "device/cuda/card.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SYMBOL(name, suffix, result, parameters) #name suffix,

typedef struct library_kind {
    const char *title, *stem;
    const char *wheel;          /* its own folder among NVIDIA's wheels */
    const char *const *symbols; /* in the order of its table of calls, and then NULL */
} library_kind;

/* `name` in the folder of the library that holds `address`. */
static bool path_beside(const void *address, const char *name, char path[PATH_MAX]) {
    Dl_info info;
    const char *slash = dladdr(address, &info) ? strrchr(info.dli_fname, '/') : NULL;
    return slash && snprintf(path, PATH_MAX, "%.*s/%s", (int)(slash - info.dli_fname),
                             info.dli_fname, name) < PATH_MAX;
}

/* A root is a toolkit, or the folder `nvidia` of the wheels. Those of CUDA 13 share one folder. */
static void *open_under(const char *root, const library_kind *kind, const char *file) {
    const char *const folders[][2] = {
        {".", "lib64"}, {".", "lib"}, {"cu13", "lib"}, {kind->wheel, "lib"}};
    void *handle = NULL;
    for (size_t i = 0; !handle && root && *root && i < sizeof folders / sizeof *folders; i++) {
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%s/%s/%s/%s", root, folders[i][0], folders[i][1], file) <
            PATH_MAX)
            handle = dlopen(path, RTLD_NOW);
    }
    return handle;
}

static jf_status bind_calls(void *handle, const library_kind *kind, void *calls) {
    for (size_t i = 0; kind->symbols[i]; i++) {
        void *function = dlsym(handle, kind->symbols[i]);
        if (!function)
            return fail(JF_ERROR_DEVICE, "%s is too old: it has no %s", kind->title,
                        kind->symbols[i]);
        memcpy((char *)calls + i * sizeof function, &function, sizeof function);
    }
    return JF_OK;
}

static jf_status load(const library_kind *kind, int newest, int oldest, void *calls) {
    static const char in_this_library = 0;
    char wheels[PATH_MAX], cause[256] = "";
    bool has_folder = path_beside(&in_this_library, "../nvidia", wheels);
    const char *const roots[] = {secure_getenv("CUDA_HOME"), has_folder ? wheels : NULL,
                                 "/usr/local/cuda"};
    for (int version = newest; version >= oldest; version--) {
        char file[32];
        snprintf(file, sizeof file, "%s.so.%d", kind->stem, version);
        void *handle = dlopen(file, RTLD_NOW);
        if (!handle && version == newest)
            snprintf(cause, sizeof cause, "%s", dlerror());
        for (size_t i = 0; !handle && i < sizeof roots / sizeof *roots; i++)
            handle = open_under(roots[i], kind, file);
        if (handle)
            return bind_calls(handle, kind, calls);
    }
    return fail(JF_ERROR_DEVICE,
                "%s is missing: %s.so.%d did not load (%s). Install it from the CUDA toolkit or "
                "from NVIDIA's wheels, or "
                "set CUDA_HOME",
                kind->title, kind->stem, newest, cause);
}

jf_status load_driver(driver_calls *calls) {
    static const char *const symbols[] = {DRIVER_CALLS(SYMBOL) NULL};
    void *handle = dlopen("libcuda.so.1", RTLD_NOW);
    if (!handle)
        return fail(JF_ERROR_DEVICE, "NVIDIA's driver is not installed (%s)", dlerror());
    return bind_calls(handle, &(library_kind){"NVIDIA's driver", .symbols = symbols}, calls);
}

jf_status load_nvrtc(int newest, nvrtc_calls *calls) {
    static const char *const symbols[] = {NVRTC_CALLS(SYMBOL) NULL};
    TRY(load(&(library_kind){"NVRTC", "libnvrtc", "cuda_nvrtc", symbols}, newest, OLDEST_CUDA,
             calls));

    /* NVRTC asks the loader for its built-ins by name, and has no run path that leads to them. */
    int major = 0, minor = 0;
    char file[64], path[PATH_MAX];
    calls->nvrtcVersion(&major, &minor);
    snprintf(file, sizeof file, "libnvrtc-builtins.so.%d.%d", major, minor);
    if (path_beside((const void *)calls->nvrtcVersion, file, path))
        dlopen(path, RTLD_NOW);
    return JF_OK;
}

jf_status load_cublas(int newest, cublas_calls *calls) {
    static const char *const symbols[] = {CUBLAS_CALLS(SYMBOL) NULL};
    return load(&(library_kind){"cuBLAS", "libcublas", "cublas", symbols}, newest, OLDEST_CUDA,
                calls);
}

jf_status load_cudnn(cudnn_calls *calls) {
    static const char *const symbols[] = {CUDNN_CALLS(SYMBOL) NULL};
    return load(&(library_kind){"cuDNN", "libcudnn", "cudnn", symbols}, 9, 9, calls);
}
