#include "device/linear/launch.h"

#include <stdio.h>

#include "base/error.h"
#include "graph/dtype.h"

enum {
    COMMON_DEFINITIONS = 4
};

divisor divisor_of(int64_t value) {
    if (value > INT32_MAX)
        return (divisor){value, 0};
    int shift = 31;
    while ((int64_t)1 << (shift - 31) < value)
        shift++;
    return (divisor){value, (int64_t)shift << 32 | (((int64_t)1 << shift) + value - 1) / value};
}

jf_status launch_linear(device_id device, const linear_kernel *kernel, const device_call *call) {
    TRY(device_check_dtype(device, kernel->dtype));
    const int item = dtypes[kernel->dtype].size;
    const char *part = dtypes[dtype_of_parts(kernel->dtype)].code;
    if (dtype_is_integer(kernel->dtype))
        part = item == 4 ? "u32" : "u64";
    jfpp_definition definitions[COMMON_DEFINITIONS + MOST_PARAMETERS] = {
        {"PART", part},
        {"COMPLEX", dtype_is_complex(kernel->dtype) ? "1" : "0"},
        {"ITEM", item == 4   ? "4"
                 : item == 8 ? "8"
                             : "16"},
        {"INDEX", kernel->wide ? "64" : "32"},
    };
    char values[MOST_PARAMETERS][12];
    int count = 0;
    for (; count < MOST_PARAMETERS && kernel->parameters[count].name; count++) {
        snprintf(values[count], sizeof values[count], "%d", kernel->parameters[count].value);
        definitions[COMMON_DEFINITIONS + count] =
            (jfpp_definition){kernel->parameters[count].name, values[count]};
    }
    return device_launch_template(device, kernel->name, definitions, COMMON_DEFINITIONS + count,
                                  call);
}
