/* What the stand-in needs of NVIDIA's headers beyond what jitfuse does. */
#ifndef JF_TESTS_CUDA_CONSTANTS_H
#define JF_TESTS_CUDA_CONSTANTS_H

#include "device/cuda/nvidia.h"

#define STAND_IN_CONSTANTS(X)                                                                      \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)                                                               \
    X(CUDA_ERROR_INVALID_DEVICE, 101)                                                              \
    X(CUDA_ERROR_INVALID_IMAGE, 200)                                                               \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                                                           \
    X(CUDA_ERROR_NOT_FOUND, 500)                                                                   \
    X(CUDA_ERROR_MISALIGNED_ADDRESS, 716)                                                          \
    X(CUDA_ERROR_NOT_SUPPORTED, 801)                                                               \
    X(CUDNN_NON_DETERMINISTIC, 0)                                                                  \
    X(CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, 6)

enum {
    STAND_IN_CONSTANTS(NV_CONSTANT)
};

#endif
