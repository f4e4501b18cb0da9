/* A twin of cuDNN's convolutions, from its documentation. Its ranking tempts with algorithms that
 * jitfuse must pass over, and it insists on the math type that keeps full precision. */
#include "stand_in.h"

#include <stdlib.h>
#include <string.h>

enum {
    SPATIAL = 3,
    MOST_AXES = 2 + SPATIAL,
    WORKSPACE_BYTES = 1000,
    WANTED_ALGORITHM = 1,
};

enum {
    X,
    W,
    Y,
    ARRAYS
};

struct cudnnContext {
    nv_stream stream;
};

/* A tensor's or a filter's. Axes past its rank have one element. */
typedef struct layout {
    unsigned type;
    int rank, extents[MOST_AXES], strides[MOST_AXES];
} layout;

struct cudnnConvolutionStruct {
    int count, groups, padding[SPATIAL], strides[SPATIAL], dilations[SPATIAL];
    unsigned compute, math;
};

typedef struct job {
    layout layouts[ARRAYS];
    struct cudnnConvolutionStruct how;
    const void *data[ARRAYS];
    void *workspace;
    int result;
} job;

/* ---- Handles and descriptors ---- */

nv_status cudnnCreate(nv_dnn *handle) {
    BEGIN(NEEDS_CONTEXT);
    *handle = object_make(OBJECT_HANDLE, sizeof(struct cudnnContext));
    return 0;
}

nv_status cudnnDestroy(nv_dnn handle) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(object_is_current(handle, OBJECT_HANDLE) && !streams_use(handle));
    object_drop(handle, OBJECT_HANDLE);
    return 0;
}

nv_status cudnnSetStream(nv_dnn handle, nv_stream stream) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(object_is_current(handle, OBJECT_HANDLE));
    handle->stream = stream;
    return 0;
}

const char *cudnnGetErrorString(nv_status status) {
    return status_text(status);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is one */
#define DESCRIPTOR(Kind, type, content)                                                            \
    nv_status cudnnCreate##Kind##Descriptor(type *made) {                                          \
        BEGIN(NEEDS_NOTHING);                                                                      \
        *made = object_make(OBJECT_DESCRIPTOR, sizeof(content));                                   \
        return 0;                                                                                  \
    }                                                                                              \
    nv_status cudnnDestroy##Kind##Descriptor(type made) {                                          \
        BEGIN(NEEDS_NOTHING);                                                                      \
        object_drop(made, OBJECT_DESCRIPTOR);                                                      \
        return 0;                                                                                  \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DESCRIPTOR(Tensor, nv_tensor, layout)
DESCRIPTOR(Filter, nv_filter, layout)
DESCRIPTOR(Convolution, nv_convolution, struct cudnnConvolutionStruct)

static nv_status set_layout(layout *l, unsigned type, int rank, const int *extents,
                            const int *strides) {
    REQUIRE(object_is(l, OBJECT_DESCRIPTOR) && rank >= 4 && rank <= MOST_AXES);
    *l = (layout){.type = type, .rank = rank};
    for (int k = MOST_AXES - 1, packed = 1; k >= 0; packed *= l->extents[k--]) {
        l->extents[k] = k < rank ? extents[k] : 1;
        l->strides[k] = k < rank && strides ? strides[k] : packed;
        REQUIRE(l->extents[k] > 0 && l->strides[k] > 0);
    }
    return 0;
}

nv_status cudnnSetTensorNdDescriptor(nv_tensor tensor, unsigned type, int rank, const int *extents,
                                     const int *strides) {
    return set_layout((layout *)tensor, type, rank, extents, strides);
}

nv_status cudnnSetFilterNdDescriptor(nv_filter filter, unsigned type, unsigned format, int rank,
                                     const int *extents) {
    REQUIRE(format == NV_CUDNN_TENSOR_NCHW);
    return set_layout((layout *)filter, type, rank, extents, NULL);
}

nv_status cudnnSetConvolutionNdDescriptor(nv_convolution how, int count, const int *padding,
                                          const int *strides, const int *dilations, unsigned mode,
                                          unsigned compute) {
    REQUIRE(object_is(how, OBJECT_DESCRIPTOR) && mode == NV_CUDNN_CROSS_CORRELATION);
    *how = (struct cudnnConvolutionStruct){count, .groups = 1, .compute = compute};
    for (int k = 0; k < SPATIAL; k++) {
        how->padding[k] = k < count ? padding[k] : 0;
        how->strides[k] = k < count ? strides[k] : 1;
        how->dilations[k] = k < count ? dilations[k] : 1;
        REQUIRE(how->padding[k] >= 0 && how->strides[k] > 0 && how->dilations[k] > 0);
    }
    return 0;
}

nv_status cudnnSetConvolutionGroupCount(nv_convolution how, int groups) {
    how->groups = groups;
    return 0;
}

nv_status cudnnSetConvolutionMathType(nv_convolution how, unsigned math) {
    how->math = math;
    return 0;
}

static job job_for(nv_dnn handle, nv_tensor in, nv_filter weights, nv_convolution how,
                   nv_tensor out) {
    REQUIRE(object_is_current(handle, OBJECT_HANDLE));
    const layout *x = (layout *)in, *w = (layout *)weights, *y = (layout *)out;
    REQUIRE(x->rank == how->count + 2 && w->rank == x->rank && y->rank == x->rank);
    REQUIRE(w->type == x->type && y->type == x->type);
    REQUIRE(how->compute == (x->type == NV_CUDNN_DATA_DOUBLE ? x->type : NV_CUDNN_DATA_FLOAT));
    REQUIRE((x->type == NV_CUDNN_DATA_FLOAT) == (how->math == NV_CUDNN_FMA_MATH));
    REQUIRE(y->extents[0] == x->extents[0] && y->extents[1] == w->extents[0]);
    REQUIRE(x->extents[1] == w->extents[1] * how->groups && w->extents[0] % how->groups == 0);
    for (int k = 0; k < SPATIAL; k++) {
        int reach = (w->extents[2 + k] - 1) * how->dilations[k] + 1;
        int room = x->extents[2 + k] + 2 * how->padding[k] - reach;
        REQUIRE(room >= 0 && y->extents[2 + k] == 1 + room / how->strides[k]);
    }
    return (job){{*x, *w, *y}, .how = *how};
}

/* ---- Algorithms ---- */

static nv_status rank_algorithms(job j, int most, int *count, void *ranking) {
    static const nv_ranked entries[] = {
        {NV_CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, .determinism = NV_CUDNN_DETERMINISTIC},
        {0, .determinism = NV_CUDNN_NON_DETERMINISTIC},
        {2, NV_CUDNN_STATUS_NOT_SUPPORTED, .determinism = NV_CUDNN_DETERMINISTIC},
        {WANTED_ALGORITHM, .determinism = NV_CUDNN_DETERMINISTIC},
    };
    if (j.layouts[X].type == NV_CUDNN_DATA_BFLOAT16 && machine_capability() < 80)
        return NV_CUDNN_STATUS_NOT_SUPPORTED;
    *count = sizeof entries / sizeof *entries;
    REQUIRE(most >= *count);
    memcpy(ranking, entries, sizeof entries);
    return 0;
}

nv_status cudnnGetConvolutionForwardAlgorithm_v7(nv_dnn handle, nv_tensor x, nv_filter w,
                                                 nv_convolution how, nv_tensor y, int most,
                                                 int *count, nv_forward_ranking ranking) {
    BEGIN(NEEDS_CONTEXT);
    return rank_algorithms(job_for(handle, x, w, how, y), most, count, ranking);
}

nv_status cudnnGetConvolutionBackwardDataAlgorithm_v7(nv_dnn handle, nv_filter w, nv_tensor dy,
                                                      nv_convolution how, nv_tensor dx, int most,
                                                      int *count, nv_data_ranking ranking) {
    BEGIN(NEEDS_CONTEXT);
    return rank_algorithms(job_for(handle, dx, w, how, dy), most, count, ranking);
}

nv_status cudnnGetConvolutionBackwardFilterAlgorithm_v7(nv_dnn handle, nv_tensor x, nv_tensor dy,
                                                        nv_convolution how, nv_filter dw, int most,
                                                        int *count, nv_filter_ranking ranking) {
    BEGIN(NEEDS_CONTEXT);
    return rank_algorithms(job_for(handle, x, dw, how, dy), most, count, ranking);
}

static size_t workspace_for(job j, unsigned algorithm) {
    return (size_t)WORKSPACE_BYTES * algorithm * j.layouts[X].extents[0];
}

nv_status cudnnGetConvolutionForwardWorkspaceSize(nv_dnn handle, nv_tensor x, nv_filter w,
                                                  nv_convolution how, nv_tensor y,
                                                  unsigned algorithm, size_t *bytes) {
    BEGIN(NEEDS_CONTEXT);
    *bytes = workspace_for(job_for(handle, x, w, how, y), algorithm);
    return 0;
}

nv_status cudnnGetConvolutionBackwardDataWorkspaceSize(nv_dnn handle, nv_filter w, nv_tensor dy,
                                                       nv_convolution how, nv_tensor dx,
                                                       unsigned algorithm, size_t *bytes) {
    BEGIN(NEEDS_CONTEXT);
    *bytes = workspace_for(job_for(handle, dx, w, how, dy), algorithm);
    return 0;
}

nv_status cudnnGetConvolutionBackwardFilterWorkspaceSize(nv_dnn handle, nv_tensor x, nv_tensor dy,
                                                         nv_convolution how, nv_filter dw,
                                                         unsigned algorithm, size_t *bytes) {
    BEGIN(NEEDS_CONTEXT);
    *bytes = workspace_for(job_for(handle, x, dw, how, dy), algorithm);
    return 0;
}

/* ---- The sums ---- */

static size_t span_of(const layout *l) {
    size_t last = 0;
    for (int k = 0; k < MOST_AXES; k++)
        last += (size_t)(l->extents[k] - 1) * l->strides[k];
    return last + 1;
}

static size_t offset_of(const layout *l, const int *index) {
    size_t offset = 0;
    for (int k = 0; k < MOST_AXES; k++)
        offset += (size_t)index[k] * l->strides[k];
    return offset;
}

/* Counts through the axes from `first` on, and is false after the last index. */
static bool advance(const layout *l, int first, int *index) {
    for (int k = MOST_AXES - 1; k >= first; index[k--] = 0)
        if (++index[k] < l->extents[k])
            return true;
    return false;
}

/* Each term of the convolution has an element of every array. The result's gets the other two. */
static void add_terms(const job *j, const int *y, double *const *values) {
    const layout *in = &j->layouts[X], *weights = &j->layouts[W];
    int group = y[1] / (weights->extents[0] / j->how.groups), w[MOST_AXES] = {y[1]};
    do {
        int x[MOST_AXES] = {y[0], group * weights->extents[1] + w[1]};
        bool inside = true;
        for (int k = 0; k < SPATIAL; k++) {
            x[2 + k] =
                y[2 + k] * j->how.strides[k] + w[2 + k] * j->how.dilations[k] - j->how.padding[k];
            inside &= x[2 + k] >= 0 && x[2 + k] < in->extents[2 + k];
        }
        if (!inside)
            continue;
        double *at[ARRAYS] = {values[X] + offset_of(in, x), values[W] + offset_of(weights, w),
                              values[Y] + offset_of(&j->layouts[Y], y)};
        *at[j->result] += *at[(j->result + 1) % ARRAYS] * *at[(j->result + 2) % ARRAYS];
    } while (advance(weights, 1, w));
}

static void run_job(void *arguments) {
    const job *j = arguments;
    unsigned type = j->layouts[X].type;
    int bits = type == NV_CUDNN_DATA_DOUBLE ? 64 : type == NV_CUDNN_DATA_FLOAT ? 32 : 16;
    bool brain = type == NV_CUDNN_DATA_BFLOAT16;
    size_t item = bits / 8, scratch = workspace_for(*j, WANTED_ALGORITHM);
    memset(device_range(j->workspace, scratch), -1, scratch);

    char *memory[ARRAYS];
    double *values[ARRAYS];
    for (int a = 0; a < ARRAYS; a++) {
        size_t span = span_of(&j->layouts[a]);
        memory[a] = device_range(j->data[a], span * item);
        values[a] = obtain(span * sizeof(double));
        for (size_t i = 0; a != j->result && i < span; i++) {
            uint64_t stored = 0;
            memcpy(&stored, memory[a] + i * item, item);
            values[a][i] = float_value(stored, bits, brain);
        }
    }
    int y[MOST_AXES] = {0};
    do
        add_terms(j, y, values);
    while (advance(&j->layouts[Y], 0, y));
    for (size_t i = 0; i < span_of(&j->layouts[j->result]); i++) {
        uint64_t stored = float_bits(values[j->result][i], bits, brain);
        memcpy(memory[j->result] + i * item, &stored, item);
    }
    for (int a = 0; a < ARRAYS; a++)
        free(values[a]);
}

static nv_status queue_job(nv_dnn handle, job j, int result, const void *const *data,
                           const void *alpha, const void *beta, unsigned algorithm, void *workspace,
                           size_t bytes) {
    if (j.layouts[X].type == NV_CUDNN_DATA_DOUBLE)
        REQUIRE(*(const double *)alpha == 1 && *(const double *)beta == 0);
    else
        REQUIRE(*(const float *)alpha == 1 && *(const float *)beta == 0);
    REQUIRE(algorithm == WANTED_ALGORITHM && bytes >= workspace_for(j, algorithm));
    memcpy(j.data, data, sizeof j.data);
    j.workspace = workspace;
    j.result = result;
    stream_queue(handle->stream, run_job, &j, sizeof j, handle);
    return 0;
}

nv_status cudnnConvolutionForward(nv_dnn handle, const void *alpha, nv_tensor x, const void *in,
                                  nv_filter w, const void *weights, nv_convolution how,
                                  unsigned algorithm, void *workspace, size_t bytes,
                                  const void *beta, nv_tensor y, void *out) {
    BEGIN(NEEDS_CONTEXT);
    return queue_job(handle, job_for(handle, x, w, how, y), Y, (const void *[]){in, weights, out},
                     alpha, beta, algorithm, workspace, bytes);
}

nv_status cudnnConvolutionBackwardData(nv_dnn handle, const void *alpha, nv_filter w,
                                       const void *weights, nv_tensor dy, const void *out,
                                       nv_convolution how, unsigned algorithm, void *workspace,
                                       size_t bytes, const void *beta, nv_tensor dx, void *in) {
    BEGIN(NEEDS_CONTEXT);
    return queue_job(handle, job_for(handle, dx, w, how, dy), X, (const void *[]){in, weights, out},
                     alpha, beta, algorithm, workspace, bytes);
}

nv_status cudnnConvolutionBackwardFilter(nv_dnn handle, const void *alpha, nv_tensor x,
                                         const void *in, nv_tensor dy, const void *out,
                                         nv_convolution how, unsigned algorithm, void *workspace,
                                         size_t bytes, const void *beta, nv_filter dw,
                                         void *weights) {
    BEGIN(NEEDS_CONTEXT);
    return queue_job(handle, job_for(handle, x, dw, how, dy), W, (const void *[]){in, weights, out},
                     alpha, beta, algorithm, workspace, bytes);
}
