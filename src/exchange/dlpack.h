/* The structs of DLPack 1.x, declared from its specification (https://dmlc.github.io/dlpack)
 * because distributions still ship the header of 0.6. The names are the specification's. */
#ifndef JF_EXCHANGE_DLPACK_H
#define JF_EXCHANGE_DLPACK_H

#include "jitfuse.h"

enum {
    kDLCPU = 1,
    kDLCUDA = 2,
    kDLCUDAHost = 3,
    kDLROCMHost = 11,
    kDLCUDAManaged = 13,
};

enum {
    kDLInt = 0,
    kDLUInt = 1,
    kDLFloat = 2,
    kDLBfloat = 4,
    kDLComplex = 5,
    kDLBool = 6,
};

enum {
    DLPACK_MAJOR_VERSION = 1,
    DLPACK_FLAG_BITMASK_READ_ONLY = 1,
    DLPACK_FLAG_BITMASK_IS_COPIED = 2,
};

typedef struct DLPackVersion {
    uint32_t major, minor;
} DLPackVersion;

typedef struct DLDevice {
    int32_t device_type, device_id;
} DLDevice;

typedef struct DLDataType {
    uint8_t code, bits;
    uint16_t lanes;
} DLDataType;

typedef struct DLTensor {
    void *data;
    DLDevice device;
    int32_t ndim;
    DLDataType dtype;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL for row-major */
    uint64_t byte_offset;
} DLTensor;

/* In another major version, only the first three fields are sure to lie where they do here. */
typedef struct DLManagedTensorVersioned {
    DLPackVersion version;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    DLTensor dl_tensor;
} DLManagedTensorVersioned;

/* What came before 1.0. */
typedef struct DLManagedTensor {
    DLTensor dl_tensor;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensor *self);
} DLManagedTensor;

/* jf_from_dlpack, with jf_borrow's callback in place of the tensor's deleter. */
jf_var dlpack_borrow(const DLManagedTensorVersioned *managed, void (*release)(void *context),
                     void *context);

#endif
