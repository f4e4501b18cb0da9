/* Products by cuBLAS. Its matrices are column-major, so it is asked for the transpose of c, as the
 * transpose of b times that of a. Sums are kept in the full precision of float32 or float64: the
 * modes chosen allow neither TF32 nor partial sums in halves, and atomics are off by default. */
#include "device/cuda/card.h"
#include "device/cuda/linear.h"
#include "graph/dtype.h"
#include "runtime/settings.h"

#include <stdlib.h>

typedef struct blas {
    cublas_calls calls;
    nv_blas handle; /* NULL if the library cannot be used */
} blas;

/* A matrix's transpose, as cuBLAS takes it. Its steps count elements. */
typedef struct operand {
    char *data;
    unsigned type, operation;
    int leading;
    long long batch_step;
} operand;

static const unsigned types[DTYPE_COUNT] = {
    [JF_FLOAT16] = NV_CUDA_R_16F, [JF_BFLOAT16] = NV_CUDA_R_16BF, [JF_FLOAT32] = NV_CUDA_R_32F,
    [JF_FLOAT64] = NV_CUDA_R_64F, [JF_COMPLEX64] = NV_CUDA_C_32F, [JF_COMPLEX128] = NV_CUDA_C_64F,
};

static jf_status check(const blas *b, nv_status result) {
    if (!result)
        return JF_OK;
    return fail(result == NV_CUBLAS_STATUS_ALLOC_FAILED ? JF_ERROR_MEMORY : JF_ERROR_DEVICE,
                "cuBLAS failed: %s", b->calls.cublasGetStatusString(result));
}

void blas_close(blas *b) {
    if (b && b->handle)
        b->calls.cublasDestroy(b->handle);
    free(b);
}

static jf_status start(const card *c, blas *b) {
    TRY(load_cublas(c->newest, &b->calls));
    nv_blas handle;
    TRY(check(b, b->calls.cublasCreate(&handle)));
    nv_status result = b->calls.cublasSetStream(handle, c->streams[QUEUE_WORK]);
    if (!result)
        result =
            b->calls.cublasSetMathMode(handle, NV_CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    if (result)
        b->calls.cublasDestroy(handle);
    else
        b->handle = handle;
    return check(b, result);
}

/* A lack of memory may pass, so it is an error, and the next product tries again. */
static jf_status blas_open(card *c) {
    blas *b = calloc(1, sizeof *b);
    if (!b)
        return fail_memory();
    jf_status status = start(c, b);
    if (status == JF_ERROR_MEMORY) {
        free(b);
        return status;
    }
    if (status != JF_OK)
        warn_user("cuda: %s; generated kernels will multiply matrices", error_message());
    c->blas = b;
    return JF_OK;
}

/* Whether there are `count` dense lines of `length` elements, each after the last. The step along
 * an axis with one element means nothing. */
static bool has_lines(int64_t count, int64_t line_step, int64_t length, int64_t step, int64_t item,
                      int *leading) {
    int64_t elements = count == 1 ? length : line_step / item;
    *leading = (int)elements;
    return (length == 1 || step == item) && (count == 1 || line_step % item == 0) &&
           elements >= length && elements <= INT32_MAX;
}

static bool operand_for(const cuda_matrices *m, jf_dtype dtype, int64_t batches, int64_t rows,
                        int64_t columns, operand *made) {
    int64_t item = dtypes[dtype].size, batch_step = batches == 1 ? 0 : m->batch_step;
    *made = (operand){m->data, types[dtype], NV_CUBLAS_OP_N, .batch_step = batch_step / item};
    if ((uintptr_t)m->data % item || batch_step < 0 || batch_step % item || batches > INT32_MAX ||
        rows > INT32_MAX || columns > INT32_MAX)
        return false;
    if (has_lines(rows, m->row_step, columns, m->column_step, item, &made->leading))
        return true;
    made->operation = NV_CUBLAS_OP_T;
    return has_lines(columns, m->column_step, rows, m->row_step, item, &made->leading);
}

static nv_status multiply(const blas *library, const cuda_product *p, operand a, operand b,
                          operand c) {
    /* Complex factors, whose first halves serve as real ones. */
    _Alignas(16) static const float singles[2][2] = {{0, 0}, {1, 0}};
    _Alignas(16) static const double doubles[2][2] = {{0, 0}, {1, 0}};
    bool wide = dtype_of_parts(p->dtype) == JF_FLOAT64;
    const void *alpha = wide ? (const void *)doubles[1] : singles[1];
    const void *beta = wide ? (const void *)doubles[p->adds] : singles[p->adds];
    unsigned compute = wide ? NV_CUBLAS_COMPUTE_64F : NV_CUBLAS_COMPUTE_32F;
    int m = (int)p->columns, n = (int)p->rows, k = (int)p->depth;
    if (p->batches == 1)
        return library->calls.cublasGemmEx(library->handle, b.operation, a.operation, m, n, k,
                                           alpha, b.data, b.type, b.leading, a.data, a.type,
                                           a.leading, beta, c.data, c.type, c.leading, compute,
                                           NV_CUBLAS_GEMM_DEFAULT);
    return library->calls.cublasGemmStridedBatchedEx(
        library->handle, b.operation, a.operation, m, n, k, alpha, b.data, b.type, b.leading,
        b.batch_step, a.data, a.type, a.leading, a.batch_step, beta, c.data, c.type, c.leading,
        c.batch_step, (int)p->batches, compute, NV_CUBLAS_GEMM_DEFAULT);
}

jf_status cuda_multiply(device_id device, const cuda_product *wanted, bool *taken) {
    const cuda_product *p = wanted;
    operand a, b, c;
    *taken = false;
    if (device_kind_of(device) != DEVICE_CUDA || settings_matmul() == MATMUL_TILED ||
        !dtype_is_float(dtype_of_parts(p->dtype)) ||
        !operand_for(&p->a, p->dtype, p->batches, p->rows, p->depth, &a) ||
        !operand_for(&p->b, p->dtype, p->batches, p->depth, p->columns, &b) ||
        !operand_for(&p->c, p->result, p->batches, p->rows, p->columns, &c) ||
        c.operation != NV_CUBLAS_OP_N)
        return JF_OK;

    card *entered;
    TRY(card_enter(device, &entered));
    jf_status status = entered->blas ? JF_OK : blas_open(entered);
    if (entered->blas && entered->blas->handle) {
        nv_status result = multiply(entered->blas, p, a, b, c);
        *taken = !result;

        /* Older cards lack bfloat16. */
        if (result != NV_CUBLAS_STATUS_NOT_SUPPORTED && result != NV_CUBLAS_STATUS_ARCH_MISMATCH)
            status = check(entered->blas, result);
    }
    return card_leave(device, status);
}
