/* A twin of cuBLAS's general products, from its documentation: C = alpha op(A) op(B) + beta C, all
 * column-major, where op(A) is m by k. It insists on the modes that keep full precision. */
#include "stand_in.h"

#include <complex.h>
#include <string.h>

struct cublasContext {
    nv_stream stream;
    unsigned mode;
};

typedef struct stack {
    const void *data;
    unsigned type, operation;
    int leading;
    long long stride;
    int rows, columns; /* after the operation */
} stack;

typedef struct gemm {
    stack a, b, c;
    int batches;
    double complex alpha, beta;
} gemm;

static int part_bits(unsigned type) {
    return type == NV_CUDA_R_16F || type == NV_CUDA_R_16BF  ? 16
           : type == NV_CUDA_R_32F || type == NV_CUDA_C_32F ? 32
                                                            : 64;
}

static bool is_complex(unsigned type) {
    return type == NV_CUDA_C_32F || type == NV_CUDA_C_64F;
}

static size_t item_of(unsigned type) {
    return (size_t)part_bits(type) / 8 << is_complex(type);
}

static double complex get(const char *at, unsigned type) {
    uint64_t parts[2] = {0, 0};
    int bits = part_bits(type);
    for (size_t k = 0; k <= is_complex(type); k++)
        memcpy(&parts[k], at + k * bits / 8, bits / 8);
    return __builtin_complex(float_value(parts[0], bits, type == NV_CUDA_R_16BF),
                             float_value(parts[1], bits, false));
}

static void put(char *at, unsigned type, double complex value) {
    int bits = part_bits(type);
    for (size_t k = 0; k <= is_complex(type); k++) {
        uint64_t part = float_bits(k ? cimag(value) : creal(value), bits, type == NV_CUDA_R_16BF);
        memcpy(at + k * bits / 8, &part, bits / 8);
    }
}

static char *element(const stack *s, long long batch, long long i, long long j) {
    long long index = s->operation == NV_CUBLAS_OP_N ? i + j * s->leading : j + i * s->leading;
    size_t item = item_of(s->type);
    return device_range((const char *)s->data + (batch * s->stride + index) * item, item);
}

static double complex times(double complex x, double complex y, unsigned type) {
    return is_complex(type) ? x * y : creal(x) * creal(y);
}

static void run_gemm(void *arguments) {
    const gemm *g = arguments;
    unsigned type = g->a.type;
    for (int batch = 0; batch < g->batches; batch++) {
        for (int j = 0; j < g->c.columns; j++) {
            for (int i = 0; i < g->c.rows; i++) {
                double complex sum = 0;
                for (int k = 0; k < g->a.columns; k++)
                    sum += times(get(element(&g->a, batch, i, k), type),
                                 get(element(&g->b, batch, k, j), type), type);
                char *to = element(&g->c, batch, i, j);
                sum = times(g->alpha, sum, type);
                if (g->beta != 0)
                    sum += times(g->beta, get(to, g->c.type), type);
                put(to, g->c.type, sum);
            }
        }
    }
}

static bool is_valid(const stack *s) {
    int stored_rows = s->operation == NV_CUBLAS_OP_N ? s->rows : s->columns;
    return s->operation <= NV_CUBLAS_OP_T && stored_rows > 0 && s->leading >= stored_rows &&
           s->stride >= 0 && (uintptr_t)s->data % item_of(s->type) == 0;
}

static nv_status queue_gemm(nv_blas handle, gemm g, const void *alpha, const void *beta,
                            unsigned compute, int algorithm) {
    unsigned type = g.a.type;
    bool halves = part_bits(type) == 16;
    REQUIRE(object_is_current(handle, OBJECT_HANDLE) && algorithm == NV_CUBLAS_GEMM_DEFAULT);
    REQUIRE(handle->mode == NV_CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    REQUIRE(compute == (part_bits(type) == 64 ? NV_CUBLAS_COMPUTE_64F : NV_CUBLAS_COMPUTE_32F));
    REQUIRE(g.b.type == type && (g.c.type == type || (halves && g.c.type == NV_CUDA_R_32F)));
    REQUIRE(is_valid(&g.a) && is_valid(&g.b) && is_valid(&g.c) && g.batches > 0);
    REQUIRE(g.batches == 1 || g.c.stride > 0);
    if (type == NV_CUDA_R_16BF && machine_capability() < 80)
        return NV_CUBLAS_STATUS_NOT_SUPPORTED;
    g.alpha = get(alpha, halves ? NV_CUDA_R_32F : type);
    g.beta = get(beta, halves ? NV_CUDA_R_32F : type);
    stream_queue(handle->stream, run_gemm, &g, sizeof g, handle);
    return 0;
}

nv_status cublasGemmEx(nv_blas handle, unsigned on_a, unsigned on_b, int m, int n, int k,
                       const void *alpha, const void *a, unsigned a_type, int lda, const void *b,
                       unsigned b_type, int ldb, const void *beta, void *c, unsigned c_type,
                       int ldc, unsigned compute, int algorithm) {
    BEGIN(NEEDS_CONTEXT);
    gemm g = {{a, a_type, on_a, lda, 0, m, k},
              {b, b_type, on_b, ldb, 0, k, n},
              {c, c_type, NV_CUBLAS_OP_N, ldc, 0, m, n},
              .batches = 1};
    return queue_gemm(handle, g, alpha, beta, compute, algorithm);
}

nv_status cublasGemmStridedBatchedEx(nv_blas handle, unsigned on_a, unsigned on_b, int m, int n,
                                     int k, const void *alpha, const void *a, unsigned a_type,
                                     int lda, long long a_stride, const void *b, unsigned b_type,
                                     int ldb, long long b_stride, const void *beta, void *c,
                                     unsigned c_type, int ldc, long long c_stride, int batches,
                                     unsigned compute, int algorithm) {
    BEGIN(NEEDS_CONTEXT);
    gemm g = {{a, a_type, on_a, lda, a_stride, m, k},
              {b, b_type, on_b, ldb, b_stride, k, n},
              {c, c_type, NV_CUBLAS_OP_N, ldc, c_stride, m, n},
              .batches = batches};
    return queue_gemm(handle, g, alpha, beta, compute, algorithm);
}

nv_status cublasCreate(nv_blas *handle) {
    BEGIN(NEEDS_CONTEXT);
    *handle = object_make(OBJECT_HANDLE, sizeof(struct cublasContext));
    return 0;
}

nv_status cublasDestroy(nv_blas handle) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(object_is_current(handle, OBJECT_HANDLE) && !streams_use(handle));
    object_drop(handle, OBJECT_HANDLE);
    return 0;
}

nv_status cublasSetStream(nv_blas handle, nv_stream stream) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(object_is_current(handle, OBJECT_HANDLE));
    handle->stream = stream;
    return 0;
}

nv_status cublasSetMathMode(nv_blas handle, unsigned mode) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(object_is_current(handle, OBJECT_HANDLE));
    handle->mode = mode;
    return 0;
}

const char *cublasGetStatusString(nv_status status) {
    return status_text(status);
}
