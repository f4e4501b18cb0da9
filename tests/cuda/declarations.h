/* A program, which compiles only if src/device/cuda/nvidia.h agrees with NVIDIA's headers on types
 * and constants. It prints, for each call, the symbol that jitfuse loads and the one that the
 * headers name. */
#include "stand_in/constants.h"

#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>
#include <nvrtc.h>
#include <stdio.h>

#define ALL_CALLS(X) DRIVER_CALLS(X) NVRTC_CALLS(X) CUBLAS_CALLS(X) CUDNN_CALLS(X)

#define SAME_TYPE(name, suffix, result, parameters)                                                \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), #name);
ALL_CALLS(SAME_TYPE)

#define SAME_VALUE(name, value) _Static_assert((int)(name) == NV_##name, #name);
NVIDIA_CONSTANTS(SAME_VALUE)
STAND_IN_CONSTANTS(SAME_VALUE)

_Static_assert(!CUDA_SUCCESS && !NVRTC_SUCCESS && !CUBLAS_STATUS_SUCCESS && !CUDNN_STATUS_SUCCESS,
               "success");
_Static_assert(CU_LAUNCH_PARAM_END_AS_INT == 0, "a null pointer ends a launch's extras");
_Static_assert(CUBLAS_DEFAULT_MATH == 0, "the mode that jitfuse adds a flag to");
_Static_assert(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM == 0 &&
                   CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM == 1,
               "the algorithms up to GEMM are all products");

#define SAME_FIELD(type, field)                                                                    \
    (offsetof(type, field) == offsetof(nv_ranked, field) &&                                        \
     sizeof((type){0}.field) == sizeof((nv_ranked){0}.field))
#define SAME_LAYOUT(type)                                                                          \
    _Static_assert(sizeof(type) == sizeof(nv_ranked) && SAME_FIELD(type, algo) &&                  \
                       SAME_FIELD(type, status) && SAME_FIELD(type, determinism),                  \
                   #type)
SAME_LAYOUT(cudnnConvolutionFwdAlgoPerf_t);
SAME_LAYOUT(cudnnConvolutionBwdDataAlgoPerf_t);
SAME_LAYOUT(cudnnConvolutionBwdFilterAlgoPerf_t);

#define TEXT(expanded) #expanded
#define PRINT_SYMBOLS(name, suffix, result, parameters) puts(#name suffix " " TEXT(name));

int main(void) {
    ALL_CALLS(PRINT_SYMBOLS)
    return 0;
}
