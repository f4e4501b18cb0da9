/* What the parts of the CUDA back end share. */
#ifndef JF_DEVICE_CUDA_CARD_H
#define JF_DEVICE_CUDA_CARD_H

#include "base/error.h"
#include "device/cuda/nvidia.h"
#include "device/driver.h"

enum {
    /* Major versions of CUDA. */
    OLDEST_CUDA = 12,
    NEWEST_CUDA = 13,
};

typedef struct cuda_compiler {
    nvrtc_calls calls;
    int architecture; /* the card's, or an older one, for PTX that the driver will finish */
    bool gives_ptx;
} cuda_compiler;

/* The context of driver.h. */
typedef struct card {
    int device;
    nv_context context;
    nv_stream streams[QUEUE_COUNT];
    int architecture; /* 90 for sm_90 */
    int newest;       /* the last major version of CUDA that the driver and the card both run */
    cuda_compiler compiler;

    /* Each is NULL until its first use. */
    struct blas *blas;
    struct dnn *dnn;
} card;

/* driver.c */

/* device_enter, and the card's context made current until card_leave. */
jf_status card_enter(device_id device, card **entered);
jf_status card_leave(device_id device, jf_status status);

/* libraries.c. A library stays loaded, since NVIDIA's keep threads and handlers for exit. */

jf_status load_driver(driver_calls *calls);
jf_status load_nvrtc(int newest, nvrtc_calls *calls);
jf_status load_cublas(int newest, cublas_calls *calls);
jf_status load_cudnn(cudnn_calls *calls);

/* compiler.c */

/* Fills in the compiler's name and version. */
jf_status compiler_open(card *c, device_facts *facts);
jf_status compiler_run(void *context, const char *source, object_code *binary);

/* blas.c and dnn.c. These need the context current, and accept NULL. */

void blas_close(struct blas *b);
void dnn_close(struct dnn *d);

#endif
