/* DLPack in both directions: a tensor is borrowed memory, and an array lends a snapshot. */
#include "exchange/dlpack.h"

#include <stdlib.h>

#include "api/boundary.h"
#include "api/compose.h"
#include "api/devices.h"
#include "api/reading.h"
#include "device/cuda/streams.h"
#include "device/device.h"
#include "runtime/memory.h"

static DLDataType type_for(jf_dtype dtype) {
    static const uint8_t codes[] = {[KIND_BOOL] = kDLBool,
                                    [KIND_SIGNED] = kDLInt,
                                    [KIND_UNSIGNED] = kDLUInt,
                                    [KIND_FLOAT] = kDLFloat,
                                    [KIND_COMPLEX] = kDLComplex};
    uint8_t code = dtype == JF_BFLOAT16 ? kDLBfloat : codes[dtypes[dtype].kind];
    return (DLDataType){code, 8 * dtypes[dtype].size, 1};
}

static jf_status find_dtype(DLDataType type, jf_dtype *dtype) {
    if (type.lanes != 1)
        return fail(JF_ERROR_TYPE, "from_dlpack: the elements have %d lanes, not 1", type.lanes);
    for (*dtype = 0; dtype_is_valid(*dtype); ++*dtype)
        if (type_for(*dtype).code == type.code && type_for(*dtype).bits == type.bits)
            return JF_OK;
    return fail(JF_ERROR_TYPE, "from_dlpack: there is no dtype for type code %d with %d bits",
                type.code, type.bits);
}

static jf_status find_device(DLDevice given, device_id *device) {
    int type = given.device_type;
    if (type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost)
        return JF_OK;
    if (type != kDLCUDA && type != kDLCUDAManaged)
        return fail(JF_ERROR_VALUE,
                    "from_dlpack: the tensor is on a device of type %d, not in the CPU's memory or "
                    "in CUDA's",
                    type);
    if (given.device_id < 0 || given.device_id >= DEVICES_PER_KIND)
        return fail(JF_ERROR_DEVICE, "from_dlpack: there is no cuda:%d", given.device_id);
    *device = device_with(DEVICE_CUDA, given.device_id);
    return device_open(*device) ? JF_OK : error_status();
}

typedef struct device_loan {
    device_id device;
    void (*release)(void *context);
    void *context;
} device_loan;

/* The owner's next use may be on any stream, so what is queued on ours has to be over. */
static void return_loan(void *context) {
    device_loan *loan = context;
    device_finish(loan->device);
    if (loan->release)
        loan->release(loan->context);
    free(loan);
}

static jf_var borrow_from_device(device_loan terms, const char *data, jf_dtype dtype,
                                 const DLTensor *tensor) {
    if ((uintptr_t)data % dtypes[dtype].size)
        return REFUSAL(JF_ERROR_VALUE, "from_dlpack: the tensor is not aligned for %s",
                       dtypes[dtype].name);
    device_loan *loan = malloc(sizeof *loan);
    if (!loan)
        return fail_memory(), failure();
    *loan = terms;
    jf_var x = borrow_on(terms.device, data, dtype, tensor->ndim, tensor->shape, tensor->strides,
                         return_loan, loan);
    if (jf_check(x) != JF_OK)
        free(loan);
    return x;
}

jf_var dlpack_borrow(const DLManagedTensorVersioned *managed, void (*release)(void *context),
                     void *context) {
    if (!managed)
        return REFUSAL(JF_ERROR_VALUE, "from_dlpack: the tensor is NULL");
    if (managed->version.major != DLPACK_MAJOR_VERSION)
        return REFUSAL(JF_ERROR_VALUE, "from_dlpack: the tensor is of DLPack %u.%u, not 1.x",
                       managed->version.major, managed->version.minor);
    const DLTensor *tensor = &managed->dl_tensor;
    device_id device = ON_CPU;
    CHECK_OR_REFUSE(find_device(tensor->device, &device));
    jf_dtype dtype = JF_BOOL;
    CHECK_OR_REFUSE(find_dtype(tensor->dtype, &dtype));
    CHECK_OR_REFUSE(check_shape("from_dlpack", dtype, tensor->ndim, tensor->shape));
    if (!tensor->data && shape_size(tensor->ndim, tensor->shape))
        return REFUSAL(JF_ERROR_VALUE, "from_dlpack: the tensor's data is NULL");
    const char *data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    if (device)
        return borrow_from_device((device_loan){device, release, context}, data, dtype, tensor);
    return jf_borrow(data, dtype, tensor->ndim, tensor->shape, tensor->strides, release, context);
}

static void call_deleter(void *context) {
    DLManagedTensorVersioned *managed = context;
    if (managed->deleter)
        managed->deleter(managed);
}

jf_var jf_from_dlpack(DLManagedTensorVersioned *tensor) {
    return dlpack_borrow(tensor, call_deleter, tensor);
}

typedef struct lent_tensor {
    DLManagedTensorVersioned managed;
    device_id device;
    jf_var snapshot; /* either this holds the elements, */
    char *copy;      /* or this, or there are none */
    int64_t words[]; /* the shape, then the strides */
} lent_tensor;

/* A consumer may let go as soon as its last use is queued, on a stream that ours does not follow.
 */
static void end_loan(DLManagedTensorVersioned *managed) {
    lent_tensor *lent = managed->manager_ctx;
    if (lent->snapshot.id && lent->device)
        cuda_await_all_streams(lent->device);
    if (lent->snapshot.id)
        jf_release(lent->snapshot);
    memory_give(lent->copy);
    free(lent);
}

static jf_status lend_snapshot(lent_tensor *lent, jf_var x) {
    const void *data;
    jf_var snapshot = snapshot_in_place(x, &data, lent->managed.dl_tensor.strides);
    TRY(jf_check(snapshot));
    lent->snapshot = jf_keep(snapshot);
    lent->managed.dl_tensor.data = (void *)data;
    return JF_OK;
}

static jf_status lend_copy(lent_tensor *lent, jf_var x, size_t bytes) {
    lent->managed.dl_tensor.data = lent->copy = memory_take(bytes);
    return lent->copy ? jf_read(x, lent->copy, bytes) : error_status();
}

/* A private copy is one that no other array is ever merged with. */
static jf_var private_copy(jf_var x) {
    WITH_VAR(x, var_typed(node_private_copy(var_elements(v)), v->dtype, v->map.rank, v->map.shape));
}

static jf_status lend_from_device(lent_tensor *lent, jf_var x, device_id device, bool copy) {
    jf_var source = copy ? private_copy(x) : x;
    jf_status status = lend_snapshot(lent, source);
    if (copy)
        jf_release(source);
    return status == JF_OK ? device_finish(device) : status;
}

jf_status jf_to_dlpack(jf_var x, bool copy, DLManagedTensorVersioned **tensor) {
    if (!tensor)
        return fail(JF_ERROR_VALUE, "to_dlpack: the destination is NULL");
    *tensor = NULL;
    array_facts facts;
    TRY(facts_of(x, &facts));
    if (device_kind_of(facts.device) == DEVICE_OPENCL)
        return fail(JF_ERROR_DEVICE,
                    "to_dlpack: %s cannot lend memory; move the array with to_device",
                    device_name(facts.device));
    const DLDevice device = {facts.device ? kDLCUDA : kDLCPU, device_index(facts.device)};
    lent_tensor *lent = calloc(1, sizeof *lent + 2 * sizeof(int64_t) * facts.rank);
    if (!lent)
        return fail_memory();
    int64_t *shape = lent->words, *strides = shape + facts.rank;
    for (int axis = 0; axis < facts.rank; axis++)
        shape[axis] = facts.shape[axis];
    layout_dense(facts.rank, shape, strides);
    lent->device = facts.device;
    lent->managed = (DLManagedTensorVersioned){
        .version = {DLPACK_MAJOR_VERSION, 0},
        .manager_ctx = lent,
        .deleter = end_loan,
        .flags = copy ? DLPACK_FLAG_BITMASK_IS_COPIED : DLPACK_FLAG_BITMASK_READ_ONLY,
        .dl_tensor = {NULL, device, facts.rank, type_for(facts.dtype), shape, strides, 0},
    };
    size_t bytes = facts.size * dtypes[facts.dtype].size;
    jf_status status = !bytes         ? JF_OK
                       : facts.device ? lend_from_device(lent, x, facts.device, copy)
                       : copy         ? lend_copy(lent, x, bytes)
                                      : lend_snapshot(lent, x);
    if (status == JF_OK)
        *tensor = &lent->managed;
    else
        end_loan(&lent->managed);
    return status;
}
