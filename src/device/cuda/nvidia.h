/* The part of NVIDIA's interfaces that jitfuse calls, so that it builds without their headers.
 * tests/cuda/declarations.h checks all of it against them.
 *
 * A call is X(name, its symbol's suffix, result, parameters), and a constant X(name, value), which
 * is NV_name here. An enum is the integer type that it is compatible with. */
#ifndef JF_DEVICE_CUDA_NVIDIA_H
#define JF_DEVICE_CUDA_NVIDIA_H

#include <stddef.h>

/* clang-format off */

typedef unsigned nv_status;
typedef unsigned long long nv_address;
typedef struct CUctx_st *nv_context;
typedef struct CUstream_st *nv_stream;
typedef struct CUevent_st *nv_event;
typedef struct CUmod_st *nv_module;
typedef struct CUfunc_st *nv_function;
typedef struct _nvrtcProgram *nv_program;
typedef struct cublasContext *nv_blas;
typedef struct cudnnContext *nv_dnn;
typedef struct cudnnTensorStruct *nv_tensor;
typedef struct cudnnFilterStruct *nv_filter;
typedef struct cudnnConvolutionStruct *nv_convolution;
typedef struct cudnnConvolutionFwdAlgoPerfStruct *nv_forward_ranking;
typedef struct cudnnConvolutionBwdDataAlgoPerfStruct *nv_data_ranking;
typedef struct cudnnConvolutionBwdFilterAlgoPerfStruct *nv_filter_ranking;

/* An entry of any of the three rankings. */
typedef struct nv_ranked { /* NOLINT(clang-analyzer-optin.performance.Padding) */
    unsigned algo;
    nv_status status;
    float time;
    size_t memory;
    unsigned determinism, mathType;
    int reserved[3];
} nv_ranked;

/* cuEventElapsedTime has a _v2 only since CUDA 12.8. */
#define DRIVER_CALLS(X)                                                                            \
    X(cuInit, "", nv_status, (unsigned))                                                           \
    X(cuDriverGetVersion, "", nv_status, (int *))                                                  \
    X(cuGetErrorName, "", nv_status, (nv_status, const char **))                                   \
    X(cuGetErrorString, "", nv_status, (nv_status, const char **))                                 \
    X(cuDeviceGetCount, "", nv_status, (int *))                                                    \
    X(cuDeviceGet, "", nv_status, (int *, int))                                                    \
    X(cuDeviceGetName, "", nv_status, (char *, int, int))                                          \
    X(cuDeviceGetAttribute, "", nv_status, (int *, unsigned, int))                                 \
    X(cuDevicePrimaryCtxRetain, "", nv_status, (nv_context *, int))                                \
    X(cuDevicePrimaryCtxRelease, "_v2", nv_status, (int))                                          \
    X(cuCtxPushCurrent, "_v2", nv_status, (nv_context))                                            \
    X(cuCtxPopCurrent, "_v2", nv_status, (nv_context *))                                           \
    X(cuCtxSynchronize, "", nv_status, (void))                                                     \
    X(cuMemGetInfo, "_v2", nv_status, (size_t *, size_t *))                                        \
    X(cuMemAlloc, "_v2", nv_status, (nv_address *, size_t))                                        \
    X(cuMemFree, "_v2", nv_status, (nv_address))                                                   \
    X(cuMemHostAlloc, "", nv_status, (void **, size_t, unsigned))                                  \
    X(cuMemFreeHost, "", nv_status, (void *))                                                      \
    X(cuMemcpyHtoDAsync, "_v2", nv_status, (nv_address, const void *, size_t, nv_stream))          \
    X(cuMemcpyDtoHAsync, "_v2", nv_status, (void *, nv_address, size_t, nv_stream))                \
    X(cuMemcpyDtoDAsync, "_v2", nv_status, (nv_address, nv_address, size_t, nv_stream))            \
    X(cuMemsetD8Async, "", nv_status, (nv_address, unsigned char, size_t, nv_stream))              \
    X(cuStreamCreate, "", nv_status, (nv_stream *, unsigned))                                      \
    X(cuStreamDestroy, "_v2", nv_status, (nv_stream))                                              \
    X(cuStreamSynchronize, "", nv_status, (nv_stream))                                             \
    X(cuStreamWaitEvent, "", nv_status, (nv_stream, nv_event, unsigned))                           \
    X(cuEventCreate, "", nv_status, (nv_event *, unsigned))                                        \
    X(cuEventDestroy, "_v2", nv_status, (nv_event))                                                \
    X(cuEventRecord, "", nv_status, (nv_event, nv_stream))                                         \
    X(cuEventQuery, "", nv_status, (nv_event))                                                     \
    X(cuEventSynchronize, "", nv_status, (nv_event))                                               \
    X(cuEventElapsedTime, "", nv_status, (float *, nv_event, nv_event))                            \
    X(cuModuleLoadData, "", nv_status, (nv_module *, const void *))                                \
    X(cuModuleUnload, "", nv_status, (nv_module))                                                  \
    X(cuModuleGetFunction, "", nv_status, (nv_function *, nv_module, const char *))                \
    X(cuLaunchKernel, "", nv_status,                                                               \
      (nv_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,          \
       nv_stream, void **, void **))

#define NVRTC_CALLS(X)                                                                             \
    X(nvrtcVersion, "", nv_status, (int *, int *))                                                 \
    X(nvrtcGetErrorString, "", const char *, (nv_status))                                          \
    X(nvrtcGetNumSupportedArchs, "", nv_status, (int *))                                           \
    X(nvrtcGetSupportedArchs, "", nv_status, (int *))                                              \
    X(nvrtcCreateProgram, "", nv_status,                                                           \
      (nv_program *, const char *, const char *, int, const char *const *, const char *const *))   \
    X(nvrtcDestroyProgram, "", nv_status, (nv_program *))                                          \
    X(nvrtcCompileProgram, "", nv_status, (nv_program, int, const char *const *))                  \
    X(nvrtcGetProgramLogSize, "", nv_status, (nv_program, size_t *))                               \
    X(nvrtcGetProgramLog, "", nv_status, (nv_program, char *))                                     \
    X(nvrtcGetCUBINSize, "", nv_status, (nv_program, size_t *))                                    \
    X(nvrtcGetCUBIN, "", nv_status, (nv_program, char *))                                          \
    X(nvrtcGetPTXSize, "", nv_status, (nv_program, size_t *))                                      \
    X(nvrtcGetPTX, "", nv_status, (nv_program, char *))

#define CUBLAS_CALLS(X)                                                                            \
    X(cublasCreate, "_v2", nv_status, (nv_blas *))                                                 \
    X(cublasDestroy, "_v2", nv_status, (nv_blas))                                                  \
    X(cublasSetStream, "_v2", nv_status, (nv_blas, nv_stream))                                     \
    X(cublasSetMathMode, "", nv_status, (nv_blas, unsigned))                                       \
    X(cublasGetStatusString, "", const char *, (nv_status))                                        \
    X(cublasGemmEx, "", nv_status,                                                                 \
      (nv_blas, unsigned, unsigned, int, int, int, const void *, const void *, unsigned, int,      \
       const void *, unsigned, int, const void *, void *, unsigned, int, unsigned, int))           \
    X(cublasGemmStridedBatchedEx, "", nv_status,                                                   \
      (nv_blas, unsigned, unsigned, int, int, int, const void *, const void *, unsigned, int,      \
       long long, const void *, unsigned, int, long long, const void *, void *, unsigned, int,     \
       long long, int, unsigned, int))

#define CUDNN_CALLS(X)                                                                             \
    X(cudnnCreate, "", nv_status, (nv_dnn *))                                                      \
    X(cudnnDestroy, "", nv_status, (nv_dnn))                                                       \
    X(cudnnSetStream, "", nv_status, (nv_dnn, nv_stream))                                          \
    X(cudnnGetErrorString, "", const char *, (nv_status))                                          \
    X(cudnnCreateTensorDescriptor, "", nv_status, (nv_tensor *))                                   \
    X(cudnnDestroyTensorDescriptor, "", nv_status, (nv_tensor))                                    \
    X(cudnnSetTensorNdDescriptor, "", nv_status,                                                   \
      (nv_tensor, unsigned, int, const int *, const int *))                                        \
    X(cudnnCreateFilterDescriptor, "", nv_status, (nv_filter *))                                   \
    X(cudnnDestroyFilterDescriptor, "", nv_status, (nv_filter))                                    \
    X(cudnnSetFilterNdDescriptor, "", nv_status,                                                   \
      (nv_filter, unsigned, unsigned, int, const int *))                                           \
    X(cudnnCreateConvolutionDescriptor, "", nv_status, (nv_convolution *))                         \
    X(cudnnDestroyConvolutionDescriptor, "", nv_status, (nv_convolution))                          \
    X(cudnnSetConvolutionNdDescriptor, "", nv_status,                                              \
      (nv_convolution, int, const int *, const int *, const int *, unsigned, unsigned))            \
    X(cudnnSetConvolutionGroupCount, "", nv_status, (nv_convolution, int))                         \
    X(cudnnSetConvolutionMathType, "", nv_status, (nv_convolution, unsigned))                      \
    X(cudnnGetConvolutionForwardAlgorithm_v7, "", nv_status,                                       \
      (nv_dnn, nv_tensor, nv_filter, nv_convolution, nv_tensor, int, int *, nv_forward_ranking))   \
    X(cudnnGetConvolutionBackwardDataAlgorithm_v7, "", nv_status,                                  \
      (nv_dnn, nv_filter, nv_tensor, nv_convolution, nv_tensor, int, int *, nv_data_ranking))      \
    X(cudnnGetConvolutionBackwardFilterAlgorithm_v7, "", nv_status,                                \
      (nv_dnn, nv_tensor, nv_tensor, nv_convolution, nv_filter, int, int *, nv_filter_ranking))    \
    X(cudnnGetConvolutionForwardWorkspaceSize, "", nv_status,                                      \
      (nv_dnn, nv_tensor, nv_filter, nv_convolution, nv_tensor, unsigned, size_t *))               \
    X(cudnnGetConvolutionBackwardDataWorkspaceSize, "", nv_status,                                 \
      (nv_dnn, nv_filter, nv_tensor, nv_convolution, nv_tensor, unsigned, size_t *))               \
    X(cudnnGetConvolutionBackwardFilterWorkspaceSize, "", nv_status,                               \
      (nv_dnn, nv_tensor, nv_tensor, nv_convolution, nv_filter, unsigned, size_t *))               \
    X(cudnnConvolutionForward, "", nv_status,                                                      \
      (nv_dnn, const void *, nv_tensor, const void *, nv_filter, const void *, nv_convolution,     \
       unsigned, void *, size_t, const void *, nv_tensor, void *))                                 \
    X(cudnnConvolutionBackwardData, "", nv_status,                                                 \
      (nv_dnn, const void *, nv_filter, const void *, nv_tensor, const void *, nv_convolution,     \
       unsigned, void *, size_t, const void *, nv_tensor, void *))                                 \
    X(cudnnConvolutionBackwardFilter, "", nv_status,                                               \
      (nv_dnn, const void *, nv_tensor, const void *, nv_tensor, const void *, nv_convolution,     \
       unsigned, void *, size_t, const void *, nv_filter, void *))

/* Every library's status for success is 0. */
#define NVIDIA_CONSTANTS(X)                                                                        \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                 \
    X(CUDA_ERROR_STUB_LIBRARY, 34)                                                                 \
    X(CUDA_ERROR_NO_DEVICE, 100)                                                                   \
    X(CUDA_ERROR_NOT_READY, 600)                                                                   \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                                                             \
    X(CUDA_ERROR_LAUNCH_TIMEOUT, 702)                                                              \
    X(CUDA_ERROR_ASSERT, 710)                                                                      \
    X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714)                                                        \
    X(CUDA_ERROR_LAUNCH_FAILED, 719)                                                               \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                            \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                            \
    X(CU_STREAM_NON_BLOCKING, 1)                                                                   \
    X(CU_EVENT_DEFAULT, 0)                                                                         \
    X(CU_MEMHOSTALLOC_PORTABLE, 1)                                                                 \
    X(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, 1)                                                    \
    X(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, 2)                                                       \
    X(NVRTC_ERROR_OUT_OF_MEMORY, 1)                                                                \
    X(CUDA_R_32F, 0)                                                                               \
    X(CUDA_R_64F, 1)                                                                               \
    X(CUDA_R_16F, 2)                                                                               \
    X(CUDA_C_32F, 4)                                                                               \
    X(CUDA_C_64F, 5)                                                                               \
    X(CUDA_R_16BF, 14)                                                                             \
    X(CUBLAS_STATUS_ALLOC_FAILED, 3)                                                               \
    X(CUBLAS_STATUS_ARCH_MISMATCH, 8)                                                              \
    X(CUBLAS_STATUS_NOT_SUPPORTED, 15)                                                             \
    X(CUBLAS_OP_N, 0)                                                                              \
    X(CUBLAS_OP_T, 1)                                                                              \
    X(CUBLAS_COMPUTE_32F, 68)                                                                      \
    X(CUBLAS_COMPUTE_64F, 70)                                                                      \
    X(CUBLAS_GEMM_DEFAULT, -1)                                                                     \
    X(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16)                                        \
    X(CUDNN_STATUS_NOT_SUPPORTED, 3000)                                                            \
    X(CUDNN_STATUS_INTERNAL_ERROR, 4000)                                                           \
    X(CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED, 4003)                                    \
    X(CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, 4004)                                  \
    X(CUDNN_DATA_FLOAT, 0)                                                                         \
    X(CUDNN_DATA_DOUBLE, 1)                                                                        \
    X(CUDNN_DATA_HALF, 2)                                                                          \
    X(CUDNN_DATA_BFLOAT16, 9)                                                                      \
    X(CUDNN_TENSOR_NCHW, 0)                                                                        \
    X(CUDNN_CROSS_CORRELATION, 1)                                                                  \
    X(CUDNN_DEFAULT_MATH, 0)                                                                       \
    X(CUDNN_TENSOR_OP_MATH, 1)                                                                     \
    X(CUDNN_FMA_MATH, 3)                                                                           \
    X(CUDNN_DETERMINISTIC, 1)                                                                      \
    X(CUDNN_CONVOLUTION_FWD_ALGO_GEMM, 2)                                                          \
    X(CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, 1)                                                        \
    X(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, 1)

#define NV_CONSTANT(name, value) NV_##name = (value),
enum { NVIDIA_CONSTANTS(NV_CONSTANT) };

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarations */
#define NV_MEMBER(name, suffix, result, parameters) result (*name) parameters;
typedef struct driver_calls { DRIVER_CALLS(NV_MEMBER) } driver_calls;
typedef struct nvrtc_calls { NVRTC_CALLS(NV_MEMBER) } nvrtc_calls;
typedef struct cublas_calls { CUBLAS_CALLS(NV_MEMBER) } cublas_calls;
typedef struct cudnn_calls { CUDNN_CALLS(NV_MEMBER) } cudnn_calls;

/* clang-format on */

#endif
