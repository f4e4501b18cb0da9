/* What the package needs of devices beyond the public functions. */
#include "api/boundary.h"
#include "api/compose.h"
#include "device/cuda/streams.h"

JF_API const bool *jf_python_devices_in_use(void);
JF_API const char *jf_python_device_for_new_arrays(void);
JF_API jf_status jf_python_cuda_stream(int index, intptr_t *stream);

const bool *jf_python_devices_in_use(void) {
    return &devices_are_in_use;
}

const char *jf_python_device_for_new_arrays(void) {
    return device_name(device_for_new_arrays());
}

jf_status jf_python_cuda_stream(int index, intptr_t *stream) {
    if (index < 0 || index >= DEVICES_PER_KIND)
        return fail(JF_ERROR_DEVICE, "from_dlpack: there is no cuda:%d", index);
    return cuda_work_stream(device_with(DEVICE_CUDA, index), stream);
}
