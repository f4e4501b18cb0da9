/* The part of OpenCL 1.2 that is used, declared here so that building needs no header.
 * tests/device/test_opencl_api.c compiles these lists against Khronos's. */
#ifndef JF_DEVICE_OPENCL_API_H
#define JF_DEVICE_OPENCL_API_H

#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
typedef struct _cl_platform_id *cl_platform_id;
typedef struct _cl_device_id *cl_device_id;
typedef struct _cl_context *cl_context;
typedef struct _cl_command_queue *cl_command_queue;
typedef struct _cl_mem *cl_mem;
typedef struct _cl_program *cl_program;
typedef struct _cl_kernel *cl_kernel;
typedef struct _cl_event *cl_event;
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* clang-format off */

/* OPENCL_X is Khronos's CL_X. */
#define OPENCL_CONSTANTS(X)                                                                        \
    X(COMPLETE, 0)                                                                                 \
    X(DEVICE_TYPE_CPU, 2)                                                                          \
    X(DEVICE_TYPE_GPU, 4)                                                                          \
    X(DEVICE_TYPE_ACCELERATOR, 8)                                                                  \
    X(FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128)                                                       \
    X(QUEUE_PROFILING_ENABLE, 2)                                                                   \
    X(MAP_READ, 1)                                                                                 \
    X(MAP_WRITE, 2)                                                                                \
    X(MEM_READ_WRITE, 1)                                                                           \
    X(MEM_READ_ONLY, 4)                                                                            \
    X(MEM_ALLOC_HOST_PTR, 16)                                                                      \
    X(MEM_COPY_HOST_PTR, 32)                                                                       \
    X(DEVICE_TYPE, 0x1000)                                                                         \
    X(DEVICE_MAX_COMPUTE_UNITS, 0x1002)                                                            \
    X(DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)                                                          \
    X(DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)                                                           \
    X(DEVICE_SINGLE_FP_CONFIG, 0x101B)                                                             \
    X(DEVICE_GLOBAL_MEM_SIZE, 0x101F)                                                              \
    X(DEVICE_LOCAL_MEM_SIZE, 0x1023)                                                               \
    X(DEVICE_NAME, 0x102B)                                                                         \
    X(DRIVER_VERSION, 0x102D)                                                                      \
    X(DEVICE_PLATFORM, 0x1031)                                                                     \
    X(DEVICE_DOUBLE_FP_CONFIG, 0x1032)                                                             \
    X(PLATFORM_NAME, 0x0902)                                                                       \
    X(CONTEXT_PLATFORM, 0x1084)                                                                    \
    X(PROGRAM_BINARY_SIZES, 0x1165)                                                                \
    X(PROGRAM_BINARIES, 0x1166)                                                                    \
    X(PROGRAM_BUILD_LOG, 0x1183)                                                                   \
    X(EVENT_COMMAND_EXECUTION_STATUS, 0x11D3)                                                      \
    X(PROFILING_COMMAND_END, 0x1283)

#define OPENCL_ERRORS(X)                                                                           \
    X(DEVICE_NOT_AVAILABLE, -2)                                                                    \
    X(COMPILER_NOT_AVAILABLE, -3)                                                                  \
    X(MEM_OBJECT_ALLOCATION_FAILURE, -4)                                                           \
    X(OUT_OF_RESOURCES, -5)                                                                        \
    X(OUT_OF_HOST_MEMORY, -6)                                                                      \
    X(MEM_COPY_OVERLAP, -8)                                                                        \
    X(BUILD_PROGRAM_FAILURE, -11)                                                                  \
    X(EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, -14)                                              \
    X(INVALID_VALUE, -30)                                                                          \
    X(INVALID_COMMAND_QUEUE, -36)                                                                  \
    X(INVALID_MEM_OBJECT, -38)                                                                     \
    X(INVALID_BINARY, -42)                                                                         \
    X(INVALID_KERNEL_NAME, -46)                                                                    \
    X(INVALID_ARG_INDEX, -49)                                                                      \
    X(INVALID_ARG_SIZE, -51)                                                                       \
    X(INVALID_KERNEL_ARGS, -52)                                                                    \
    X(INVALID_WORK_GROUP_SIZE, -54)                                                                \
    X(INVALID_BUFFER_SIZE, -61)                                                                    \
    X(INVALID_GLOBAL_WORK_SIZE, -63)

/* The end of each function that queues: the events to wait for, and the one to make. */
#define OPENCL_EVENTS uint32_t, const cl_event *, cl_event *

#define OPENCL_FUNCTIONS(X)                                                                        \
    X(int32_t, GetPlatformIDs, uint32_t, cl_platform_id *, uint32_t *)                             \
    X(int32_t, GetPlatformInfo, cl_platform_id, uint32_t, size_t, void *, size_t *)                \
    X(int32_t, GetDeviceIDs, cl_platform_id, uint64_t, uint32_t, cl_device_id *, uint32_t *)       \
    X(int32_t, GetDeviceInfo, cl_device_id, uint32_t, size_t, void *, size_t *)                    \
    X(cl_context, CreateContext, const intptr_t *, uint32_t, const cl_device_id *,                 \
      void (*)(const char *, const void *, size_t, void *), void *, int32_t *)                     \
    X(int32_t, ReleaseContext, cl_context)                                                         \
    X(cl_command_queue, CreateCommandQueue, cl_context, cl_device_id, uint64_t, int32_t *)         \
    X(int32_t, ReleaseCommandQueue, cl_command_queue)                                              \
    X(int32_t, Flush, cl_command_queue)                                                            \
    X(int32_t, Finish, cl_command_queue)                                                           \
    X(cl_mem, CreateBuffer, cl_context, uint64_t, size_t, void *, int32_t *)                       \
    X(int32_t, ReleaseMemObject, cl_mem)                                                           \
    X(void *, EnqueueMapBuffer, cl_command_queue, cl_mem, uint32_t, uint64_t, size_t, size_t,      \
      OPENCL_EVENTS, int32_t *)                                                                    \
    X(int32_t, EnqueueUnmapMemObject, cl_command_queue, cl_mem, void *, OPENCL_EVENTS)             \
    X(int32_t, EnqueueReadBuffer, cl_command_queue, cl_mem, uint32_t, size_t, size_t, void *,      \
      OPENCL_EVENTS)                                                                               \
    X(int32_t, EnqueueWriteBuffer, cl_command_queue, cl_mem, uint32_t, size_t, size_t,             \
      const void *, OPENCL_EVENTS)                                                                 \
    X(int32_t, EnqueueCopyBuffer, cl_command_queue, cl_mem, cl_mem, size_t, size_t, size_t,        \
      OPENCL_EVENTS)                                                                               \
    X(int32_t, EnqueueFillBuffer, cl_command_queue, cl_mem, const void *, size_t, size_t, size_t,  \
      OPENCL_EVENTS)                                                                               \
    X(cl_program, CreateProgramWithSource, cl_context, uint32_t, const char **, const size_t *,    \
      int32_t *)                                                                                   \
    X(cl_program, CreateProgramWithBinary, cl_context, uint32_t, const cl_device_id *,             \
      const size_t *, const unsigned char **, int32_t *, int32_t *)                                \
    X(int32_t, BuildProgram, cl_program, uint32_t, const cl_device_id *, const char *,             \
      void (*)(cl_program, void *), void *)                                                        \
    X(int32_t, GetProgramInfo, cl_program, uint32_t, size_t, void *, size_t *)                     \
    X(int32_t, GetProgramBuildInfo, cl_program, cl_device_id, uint32_t, size_t, void *, size_t *)  \
    X(int32_t, ReleaseProgram, cl_program)                                                         \
    X(cl_kernel, CreateKernel, cl_program, const char *, int32_t *)                                \
    X(int32_t, SetKernelArg, cl_kernel, uint32_t, size_t, const void *)                            \
    X(int32_t, ReleaseKernel, cl_kernel)                                                           \
    X(int32_t, EnqueueNDRangeKernel, cl_command_queue, cl_kernel, uint32_t, const size_t *,        \
      const size_t *, const size_t *, OPENCL_EVENTS)                                               \
    X(int32_t, EnqueueMarkerWithWaitList, cl_command_queue, OPENCL_EVENTS)                         \
    X(int32_t, EnqueueBarrierWithWaitList, cl_command_queue, OPENCL_EVENTS)                        \
    X(int32_t, WaitForEvents, uint32_t, const cl_event *)                                          \
    X(int32_t, GetEventInfo, cl_event, uint32_t, size_t, void *, size_t *)                         \
    X(int32_t, GetEventProfilingInfo, cl_event, uint32_t, size_t, void *, size_t *)                \
    X(int32_t, ReleaseEvent, cl_event)

/* clang-format on */

#define OPENCL_ENUMERATOR(name, value) OPENCL_##name = (value),
enum {
    OPENCL_CONSTANTS(OPENCL_ENUMERATOR) OPENCL_ERRORS(OPENCL_ENUMERATOR)
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define OPENCL_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct opencl_functions {
    OPENCL_FUNCTIONS(OPENCL_MEMBER)
} opencl_functions;

#endif
