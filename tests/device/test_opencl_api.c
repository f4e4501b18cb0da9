/* Our declarations against Khronos's. A difference stops the compile. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "device/opencl/api.h"

#define SAME_VALUE(name, value) _Static_assert(CL_##name == (value), #name);
OPENCL_CONSTANTS(SAME_VALUE)
OPENCL_ERRORS(SAME_VALUE)

#define SAME_TYPE(result, name, ...)                                                               \
    _Static_assert(__builtin_types_compatible_p(__typeof__(cl##name), result(__VA_ARGS__)), #name);
OPENCL_FUNCTIONS(SAME_TYPE)

int main(void) {
    return 0;
}
