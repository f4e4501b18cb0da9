/* jf_stream: an ordinary plan for the CPU, whose groups are handed to the streaming launchers. */
#include <stdlib.h>

#include "api/boundary.h"
#include "base/error.h"
#include "device/stream/stream.h"
#include "products/product.h"
#include "runtime/executor.h"
#include "runtime/launch.h"

static jf_status launch_streamed(void *device, const group *g, char *const *data) {
    if (g->device || (g->calls && g->routine != &matmul_routine))
        return launch(g, data);
    float_mode saved = float_mode_enter();
    jf_status status = (g->calls ? stream_product : stream_stages)(*(device_id *)device, g, data);
    float_mode_leave(saved);
    return status;
}

static node *root_of(jf_var handle) {
    int64_t strides[JF_MAX_DIMS];
    var *x = resolve(handle);
    node *root = x ? var_target(x, &(layout){0}, strides) : NULL;
    if (root && root->device)
        return REFUSE(JF_ERROR_VALUE, "stream: it takes arrays on the cpu, not on %s",
                      device_name(root->device));
    return root ? node_retain(root) : NULL;
}

jf_status jf_stream(int count, const jf_var *arrays, const char *device) {
    device_id helper;
    if (count < 0 || (count && !arrays))
        return fail(JF_ERROR_VALUE, "stream: the arrays are not a list");
    TRY(device_named("stream", device, &helper));
    if (!helper || cell_recording)
        return jf_eval(count, arrays);
    if (!device_open(helper))
        return error_status();
    node **roots = malloc((count + (size_t)1) * sizeof(node *));
    if (!roots)
        return fail_memory();
    enter();
    int found = 0;
    while (found < count && (roots[found] = root_of(arrays[found])))
        found++;
    jf_status status =
        found < count ? error_status() : evaluate_with(roots, count, launch_streamed, &helper);
    while (found)
        node_release(roots[--found]);
    free(roots);
    return leave(status);
}
