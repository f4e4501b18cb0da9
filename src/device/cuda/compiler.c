/* CUDA text to a cubin, by NVRTC. It needs no context, and threads may compile side by side. */
#include "device/cuda/card.h"

#include <stdio.h>
#include <stdlib.h>

/* The last architecture that NVRTC knows and the card runs, or 0. */
static jf_status find_architecture(const nvrtc_calls *nvrtc, int of_card, int *best) {
    int count = 0;
    nvrtc->nvrtcGetNumSupportedArchs(&count);
    int *known = calloc((size_t)count + 1, sizeof *known);
    if (!known)
        return fail_memory();
    nvrtc->nvrtcGetSupportedArchs(known);
    *best = 0;
    for (int i = 0; i < count; i++)
        if (known[i] <= of_card && known[i] > *best)
            *best = known[i];
    free(known);
    return JF_OK;
}

jf_status compiler_open(card *c, device_facts *facts) {
    cuda_compiler *compiler = &c->compiler;
    TRY(load_nvrtc(c->newest, &compiler->calls));
    int major = 0, minor = 0;
    compiler->calls.nvrtcVersion(&major, &minor);
    snprintf(facts->compiler, sizeof facts->compiler, "NVRTC %d.%d", major, minor);
    TRY(find_architecture(&compiler->calls, c->architecture, &compiler->architecture));
    if (!compiler->architecture)
        return fail(JF_ERROR_DEVICE, "%s cannot compile for sm_%d", facts->compiler,
                    c->architecture);
    compiler->gives_ptx = compiler->architecture != c->architecture;
    return JF_OK;
}

static jf_status check_nvrtc(const nvrtc_calls *nvrtc, nv_status result) {
    if (!result)
        return JF_OK;
    return fail(result == NV_NVRTC_ERROR_OUT_OF_MEMORY ? JF_ERROR_MEMORY : JF_ERROR_COMPILE, "%s",
                nvrtc->nvrtcGetErrorString(result));
}

static jf_status add_log(const nvrtc_calls *nvrtc, nv_program program, jf_status status) {
    size_t size = 0;
    char *log = nvrtc->nvrtcGetProgramLogSize(program, &size) ? NULL : calloc(size + 1, 1);
    if (log && !nvrtc->nvrtcGetProgramLog(program, log) && *log)
        fail(status, "%s: %s", error_message(), log);
    free(log);
    return status;
}

static jf_status build(const cuda_compiler *compiler, nv_program program, object_code *binary) {
    const nvrtc_calls *nvrtc = &compiler->calls;
    bool ptx = compiler->gives_ptx;
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=%s_%d", ptx ? "compute" : "sm",
             compiler->architecture);

    /* Warnings about unused helpers would push an error out of the message. */
    const char *const options[] = {
        target,        "--fmad=false", "--prec-div=true",   "--prec-sqrt=true",
        "--ftz=false", "--std=c++17",  "--disable-warnings"};
    nv_status result =
        nvrtc->nvrtcCompileProgram(program, sizeof options / sizeof *options, options);
    if (result)
        return add_log(nvrtc, program, check_nvrtc(nvrtc, result));

    /* The size of PTX counts the null that the driver needs. */
    size_t size;
    TRY(check_nvrtc(nvrtc,
                    (ptx ? nvrtc->nvrtcGetPTXSize : nvrtc->nvrtcGetCUBINSize)(program, &size)));
    char *bytes = malloc(size);
    if (!bytes)
        return fail_memory();
    result = (ptx ? nvrtc->nvrtcGetPTX : nvrtc->nvrtcGetCUBIN)(program, bytes);
    if (result)
        free(bytes);
    else
        *binary = (object_code){bytes, size};
    return check_nvrtc(nvrtc, result);
}

jf_status compiler_run(void *context, const char *source, object_code *binary) {
    const cuda_compiler *compiler = &((card *)context)->compiler;
    const nvrtc_calls *nvrtc = &compiler->calls;
    *binary = (object_code){0};
    nv_program program;
    TRY(check_nvrtc(nvrtc, nvrtc->nvrtcCreateProgram(&program, source, "kernel", 0, NULL, NULL)));
    jf_status status = build(compiler, program, binary);
    nvrtc->nvrtcDestroyProgram(&program);
    return status;
}
