/* Convolutions and their gradients by cuDNN.
 *
 * The algorithm is the first in cuDNN's own ranking that sums plain products in a fixed order. A
 * race by timing would change the bits from run to run, and the Fourier and Winograd algorithms
 * lose digits and spread a NaN beyond its windows. TF32 is ruled out by the math type. */
#include "base/numbers.h"
#include "device/cuda/card.h"
#include "device/cuda/linear.h"
#include "graph/dtype.h"
#include "runtime/settings.h"

#include <stdlib.h>
#include <string.h>

enum {
    SPATIAL_AXES = WINDOW_AXES - 1,
    REMEMBERED_SHAPES = 256,
    MOST_RANKED = 16,
    MOST_WORKSPACE = 1 << 30,
    POINTER_ALIGNMENT = 16,
};

/* All that the choice depends on. It has only ints, so it is compared as bytes. */
typedef struct problem {
    int result, type, groups, workspace_limit;
    int spatial; /* cuDNN takes 2 or 3 such axes */
    int extents[SIDE_COUNT][2 + SPATIAL_AXES];
    int padding[SPATIAL_AXES], strides[SPATIAL_AXES], dilations[SPATIAL_AXES];
} problem;

typedef struct choice {
    bool found;
    unsigned algorithm;
    size_t workspace;
} choice;

typedef struct dnn {
    cudnn_calls calls;
    bool usable;
    nv_dnn handle;
    nv_tensor in, out;
    nv_filter weights;
    nv_convolution convolution;

    /* The oldest makes room for the next. */
    size_t seen;
    problem problems[REMEMBERED_SHAPES];
    choice choices[REMEMBERED_SHAPES];
} dnn;

#define TRY_CUDNN(call)                                                                            \
    do {                                                                                           \
        nv_status tried = (call);                                                                  \
        if (tried)                                                                                 \
            return tried;                                                                          \
    } while (0)

static bool is_unsupported(nv_status result) {
    return result >= NV_CUDNN_STATUS_NOT_SUPPORTED && result < NV_CUDNN_STATUS_INTERNAL_ERROR;
}

static jf_status check(const dnn *d, nv_status result) {
    if (!result)
        return JF_OK;
    bool full = result == NV_CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                result == NV_CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    return fail(full ? JF_ERROR_MEMORY : JF_ERROR_DEVICE, "cuDNN failed: %s",
                d->calls.cudnnGetErrorString(result));
}

/* ---- The library ---- */

void dnn_close(dnn *d) {
    if (!d)
        return;
    if (d->convolution)
        d->calls.cudnnDestroyConvolutionDescriptor(d->convolution);
    if (d->weights)
        d->calls.cudnnDestroyFilterDescriptor(d->weights);
    if (d->out)
        d->calls.cudnnDestroyTensorDescriptor(d->out);
    if (d->in)
        d->calls.cudnnDestroyTensorDescriptor(d->in);
    if (d->handle)
        d->calls.cudnnDestroy(d->handle);
    free(d);
}

static nv_status start(dnn *d, nv_stream stream) {
    nv_dnn handle;
    TRY_CUDNN(d->calls.cudnnCreate(&handle));
    d->handle = handle;
    TRY_CUDNN(d->calls.cudnnSetStream(handle, stream));
    TRY_CUDNN(d->calls.cudnnCreateTensorDescriptor(&d->in));
    TRY_CUDNN(d->calls.cudnnCreateTensorDescriptor(&d->out));
    TRY_CUDNN(d->calls.cudnnCreateFilterDescriptor(&d->weights));
    return d->calls.cudnnCreateConvolutionDescriptor(&d->convolution);
}

/* A lack of memory may pass, so it is an error, and the next convolution tries again. */
static jf_status dnn_open(card *c) {
    dnn *d = calloc(1, sizeof *d);
    if (!d)
        return fail_memory();
    jf_status status = load_cudnn(&d->calls);
    if (status == JF_OK)
        status = check(d, start(d, c->streams[QUEUE_WORK]));
    if (status == JF_ERROR_MEMORY) {
        dnn_close(d);
        return status;
    }
    d->usable = status == JF_OK;
    if (!d->usable)
        warn_user("cuda: %s; generated kernels will convolve", error_message());
    c->dnn = d;
    return JF_OK;
}

/* ---- Shapes ---- */

/* cuDNN pads both ends alike, and gives every output that then fits. */
static bool pose_axis(const window_axis *axis, int k, problem *p) {
    const int64_t most = INT32_MAX;
    if (axis->start > 0 || axis->start < -most || axis->dilation > most || axis->stride > most)
        return false;
    int64_t padded = axis->inputs - 2 * axis->start;
    int64_t room = padded - ((axis->taps - 1) * axis->dilation + 1);
    int64_t stride = axis->outputs == 1 && room >= 0 ? room + 1 : axis->stride;
    if (padded > most || room < 0 || room / stride + 1 != axis->outputs)
        return false;
    p->padding[k] = (int)-axis->start;
    p->strides[k] = (int)stride;
    p->dilations[k] = (int)axis->dilation;
    return true;
}

static bool pose(const cuda_convolution *wanted, problem *p) {
    static const int types[DTYPE_COUNT] = {[JF_FLOAT16] = NV_CUDNN_DATA_HALF,
                                           [JF_BFLOAT16] = NV_CUDNN_DATA_BFLOAT16,
                                           [JF_FLOAT32] = NV_CUDNN_DATA_FLOAT,
                                           [JF_FLOAT64] = NV_CUDNN_DATA_DOUBLE};
    const geometry *g = wanted->shape;
    *p = (problem){
        .result = (int)wanted->result,
        .type = types[wanted->dtype],
        .groups = (int)g->groups,
        .workspace_limit =
            (int)lesser(MOST_WORKSPACE, (int64_t)(settings_device_memory_limit() / 8)),
        .spatial = (int)greater(g->rank - 2, 2),
    };
    const window_axis *axes = g->axes + WINDOW_AXES - p->spatial;
    const int64_t leading[SIDE_COUNT][2] = {
        [SIDE_INPUTS] = {g->axes[0].inputs, wanted->channels},
        [SIDE_TAPS] = {wanted->filters, wanted->channels / g->groups},
        [SIDE_OUTPUTS] = {g->axes[0].outputs, wanted->filters},
    };
    for (side which = 0; which < SIDE_COUNT; which++) {
        int64_t size = 1;
        for (int k = 0; k < 2 + p->spatial; k++) {
            int64_t extent = k < 2 ? leading[which][k] : extent_on(&axes[k - 2], which);
            size *= extent;
            p->extents[which][k] = (int)extent;
        }
        if (size > INT32_MAX || (uintptr_t)wanted->arrays[which] % POINTER_ALIGNMENT)
            return false;
    }
    for (int k = 0; k < p->spatial; k++)
        if (!pose_axis(&axes[k], k, p))
            return false;
    return true;
}

static nv_status describe_tensor(const dnn *d, const problem *p, side which, nv_tensor tensor) {
    int rank = 2 + p->spatial, strides[2 + SPATIAL_AXES];
    for (int k = rank - 1, stride = 1; k >= 0; stride *= p->extents[which][k--])
        strides[k] = stride;
    return d->calls.cudnnSetTensorNdDescriptor(tensor, p->type, rank, p->extents[which], strides);
}

static nv_status describe_problem(const dnn *d, const problem *p) {
    bool wide = p->type == NV_CUDNN_DATA_DOUBLE;
    unsigned math = wide                             ? NV_CUDNN_DEFAULT_MATH
                    : p->type == NV_CUDNN_DATA_FLOAT ? NV_CUDNN_FMA_MATH
                                                     : NV_CUDNN_TENSOR_OP_MATH;
    TRY_CUDNN(describe_tensor(d, p, SIDE_INPUTS, d->in));
    TRY_CUDNN(describe_tensor(d, p, SIDE_OUTPUTS, d->out));
    TRY_CUDNN(d->calls.cudnnSetFilterNdDescriptor(d->weights, p->type, NV_CUDNN_TENSOR_NCHW,
                                                  2 + p->spatial, p->extents[SIDE_TAPS]));
    TRY_CUDNN(d->calls.cudnnSetConvolutionNdDescriptor(
        d->convolution, p->spatial, p->padding, p->strides, p->dilations,
        NV_CUDNN_CROSS_CORRELATION, wide ? NV_CUDNN_DATA_DOUBLE : NV_CUDNN_DATA_FLOAT));
    TRY_CUDNN(d->calls.cudnnSetConvolutionGroupCount(d->convolution, p->groups));
    return d->calls.cudnnSetConvolutionMathType(d->convolution, math);
}

/* ---- Algorithms, for the problem last described ---- */

static nv_status rank_algorithms(const dnn *d, side result, int *count, void *ranking) {
    if (result == SIDE_OUTPUTS)
        return d->calls.cudnnGetConvolutionForwardAlgorithm_v7(
            d->handle, d->in, d->weights, d->convolution, d->out, MOST_RANKED, count, ranking);
    if (result == SIDE_INPUTS)
        return d->calls.cudnnGetConvolutionBackwardDataAlgorithm_v7(
            d->handle, d->weights, d->out, d->convolution, d->in, MOST_RANKED, count, ranking);
    return d->calls.cudnnGetConvolutionBackwardFilterAlgorithm_v7(
        d->handle, d->in, d->out, d->convolution, d->weights, MOST_RANKED, count, ranking);
}

static nv_status find_workspace(const dnn *d, side result, unsigned algorithm, size_t *bytes) {
    if (result == SIDE_OUTPUTS)
        return d->calls.cudnnGetConvolutionForwardWorkspaceSize(
            d->handle, d->in, d->weights, d->convolution, d->out, algorithm, bytes);
    if (result == SIDE_INPUTS)
        return d->calls.cudnnGetConvolutionBackwardDataWorkspaceSize(
            d->handle, d->weights, d->out, d->convolution, d->in, algorithm, bytes);
    return d->calls.cudnnGetConvolutionBackwardFilterWorkspaceSize(
        d->handle, d->in, d->out, d->convolution, d->weights, algorithm, bytes);
}

static bool sums_plainly(side result, unsigned algorithm) {
    return result == SIDE_OUTPUTS  ? algorithm <= NV_CUDNN_CONVOLUTION_FWD_ALGO_GEMM
           : result == SIDE_INPUTS ? algorithm == NV_CUDNN_CONVOLUTION_BWD_DATA_ALGO_1
                                   : algorithm == NV_CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;
}

/* An entry's own figure for the workspace may be for another math type. */
static nv_status search(const dnn *d, const problem *p, choice *chosen) {
    nv_ranked ranking[MOST_RANKED];
    int count;
    TRY_CUDNN(describe_problem(d, p));
    TRY_CUDNN(rank_algorithms(d, p->result, &count, ranking));
    for (int i = 0; i < count && !chosen->found; i++) {
        chosen->algorithm = ranking[i].algo;
        chosen->found = !ranking[i].status && ranking[i].determinism == NV_CUDNN_DETERMINISTIC &&
                        sums_plainly(p->result, chosen->algorithm) &&
                        !find_workspace(d, p->result, chosen->algorithm, &chosen->workspace) &&
                        chosen->workspace <= (size_t)p->workspace_limit;
    }
    return 0;
}

static jf_status choose(card *c, const problem *p, choice *chosen) {
    if (!c->dnn)
        TRY(dnn_open(c));
    dnn *d = c->dnn;
    if (!d || !d->usable)
        return JF_OK;
    for (size_t i = 0; i < d->seen && i < REMEMBERED_SHAPES; i++) {
        if (memcmp(&d->problems[i], p, sizeof *p) == 0) {
            *chosen = d->choices[i];
            return JF_OK;
        }
    }
    nv_status result = search(d, p, chosen);
    if (!is_unsupported(result))
        TRY(check(d, result));
    d->problems[d->seen % REMEMBERED_SHAPES] = *p;
    d->choices[d->seen++ % REMEMBERED_SHAPES] = *chosen;
    return JF_OK;
}

static nv_status run(const dnn *d, const problem *p, choice chosen, char *const *arrays,
                     char *workspace) {
    static const float singles[] = {0, 1};
    static const double doubles[] = {0, 1};
    bool wide = p->type == NV_CUDNN_DATA_DOUBLE;
    const void *one = wide ? (const void *)&doubles[1] : &singles[1];
    const void *zero = wide ? (const void *)&doubles[0] : &singles[0];
    char *in = arrays[SIDE_INPUTS], *weights = arrays[SIDE_TAPS], *out = arrays[SIDE_OUTPUTS];
    TRY_CUDNN(describe_problem(d, p));
    if (p->result == SIDE_OUTPUTS)
        return d->calls.cudnnConvolutionForward(d->handle, one, d->in, in, d->weights, weights,
                                                d->convolution, chosen.algorithm, workspace,
                                                chosen.workspace, zero, d->out, out);
    if (p->result == SIDE_INPUTS)
        return d->calls.cudnnConvolutionBackwardData(d->handle, one, d->weights, weights, d->out,
                                                     out, d->convolution, chosen.algorithm,
                                                     workspace, chosen.workspace, zero, d->in, in);
    return d->calls.cudnnConvolutionBackwardFilter(d->handle, one, d->in, in, d->out, out,
                                                   d->convolution, chosen.algorithm, workspace,
                                                   chosen.workspace, zero, d->weights, weights);
}

jf_status cuda_convolve(device_id device, const cuda_convolution *wanted, bool *taken) {
    problem p;
    *taken = false;
    if (device_kind_of(device) != DEVICE_CUDA || settings_matmul() == MATMUL_TILED ||
        !dtype_is_float(wanted->dtype) || !pose(wanted, &p))
        return JF_OK;

    card *c;
    choice chosen = {0};
    TRY(card_enter(device, &c));
    TRY(card_leave(device, choose(c, &p, &chosen)));
    if (!chosen.found)
        return JF_OK;

    /* The pool takes the device's lock itself. */
    char *workspace = chosen.workspace ? device_take(device, chosen.workspace) : NULL;
    jf_status status = chosen.workspace && !workspace ? error_status() : card_enter(device, &c);
    if (status == JF_OK) {
        nv_status result = run(c->dnn, &p, chosen, wanted->arrays, workspace);
        *taken = !result;
        status = card_leave(device, is_unsupported(result) ? JF_OK : check(c->dnn, result));
    }
    device_give(device, workspace);
    return status;
}
