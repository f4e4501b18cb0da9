#include "device/user/code.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "codegen/user.h"

jf_status code_launch(device_id device, const group *g, char *const *data) {
    const stage *call = &g->stages[0];
    char *pointers[JF_MAX_CODE_ARRAYS + MAX_CALL_OUTPUTS];
    for (int k = 0; k < call->access_count; k++) {
        const stage_access *access = &call->accesses[k];
        pointers[k] = data[k] ? data[k] + access->offset * access->item : NULL;
        if (data[k] && access->writes)
            TRY(device_zero(device, data[k], g->arrays[k].bytes));
    }
    const int64_t *words = (const int64_t *)call->scalars;
    int count = call->scalar_count - CODE_GEOMETRY_SCALARS;
    return device_launch(device, g->key,
                         &(device_call){.blocks = words[count],
                                        .threads = (int)words[count + 1],
                                        .pointer_count = call->access_count,
                                        .word_count = count,
                                        .pointers = pointers,
                                        .words = words});
}

jf_status code_source(device_kind kind, const char *key, char **source) {
    char *kernel, *needs, *start = NULL;
    TRY(user_device_code_source(key, device_name(device_with(kind, 0)), &kernel, &needs));
    jf_status status =
        device_expand(kind, "plain/code_words.jf", &(jfpp_definition){"words", needs}, 1, &start);
    if (status == JF_OK && asprintf(source, "%s\n%s", start, kernel) < 0) {
        *source = NULL;
        status = fail_memory();
    }
    free(start);
    free(kernel);
    free(needs);
    return status;
}
