/* Modules and launches. A cubin is checked and loaded, but only PTX can run. */
#include "ptx.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_PARAMETER_BYTES = 4096,
    MOST_THREADS = 1024,
};

struct CUmod_st {
    program *code; /* NULL for a cubin */
};

typedef struct queued_launch {
    const program *code;
    unsigned blocks, threads;
    char parameters[MOST_PARAMETER_BYTES];
} queued_launch;

/* CUDA 13's cubins have the architecture a byte higher in the flags than earlier ones. */
static nv_status check_cubin(const Elf64_Ehdr *header) {
    if (header->e_machine != EM_CUDA)
        return NV_CUDA_ERROR_INVALID_IMAGE;
    int shift = header->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
    int built = (int)(header->e_flags >> shift & 0xff), card = machine_capability();
    return built / 10 == card / 10 && built <= card ? 0 : NV_CUDA_ERROR_NO_BINARY_FOR_GPU;
}

nv_status cuModuleLoadData(nv_module *module, const void *image) {
    BEGIN(NEEDS_CONTEXT);
    program *code = NULL;
    if (strncmp(image, ELFMAG, SELFMAG) == 0) {
        nv_status status = check_cubin(image);
        if (status)
            return status;
    } else {
        if (!strstr(image, ".target"))
            return NV_CUDA_ERROR_INVALID_IMAGE;
        code = program_read(image);
        REQUIRE(code->architecture <= machine_capability());
    }
    *module = object_make(OBJECT_MODULE, sizeof(struct CUmod_st));
    (*module)->code = code;
    return 0;
}

nv_status cuModuleUnload(nv_module module) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(object_is_current(module, OBJECT_MODULE) && !streams_use(module));
    program_free(module->code);
    object_drop(module, OBJECT_MODULE);
    return 0;
}

nv_status cuModuleGetFunction(nv_function *function, nv_module module, const char *name) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(object_is_current(module, OBJECT_MODULE));
    *function = (nv_function)module;
    return !module->code || strcmp(name, module->code->name) == 0 ? 0 : NV_CUDA_ERROR_NOT_FOUND;
}

static void run_launch(void *arguments) {
    queued_launch *launch = arguments;
    card_fail(program_run(launch->code, launch->blocks, (int)launch->threads, launch->parameters));
}

nv_status cuLaunchKernel(nv_function function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                         unsigned threads, unsigned block_y, unsigned block_z, unsigned shared,
                         nv_stream stream, void **parameters, void **extra) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(object_is_current(function, OBJECT_MODULE));
    const program *code = ((nv_module)function)->code;
    if (!code)
        return NV_CUDA_ERROR_NOT_SUPPORTED;
    REQUIRE(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1 && shared == 0);
    REQUIRE(blocks >= 1 && blocks <= INT32_MAX && threads <= MOST_THREADS);
    REQUIRE(threads == (unsigned)code->threads && threads % LANES == 0);
    REQUIRE(!parameters && extra && !extra[4]);
    REQUIRE((uintptr_t)extra[0] == NV_CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT);
    REQUIRE((uintptr_t)extra[2] == NV_CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
    size_t size = *(size_t *)extra[3];
    REQUIRE(size == code->sizes[SPACE_PARAMETERS] && size <= MOST_PARAMETER_BYTES);

    queued_launch launch = {code, blocks, threads, {0}};
    memcpy(launch.parameters, extra[1], size);
    stream_queue(stream, run_launch, &launch, offsetof(queued_launch, parameters) + size, function);
    return 0;
}
