/* The public functions that choose devices and move arrays between them. */
#include "api/devices.h"

#include "api/boundary.h"
#include "api/compose.h"
#include "device/device.h"
#include "runtime/placement.h"

static jf_status open_named(const char *name, const char *text, device_id *device) {
    TRY(device_named(name, text, device));
    return !*device || device_open(*device) ? JF_OK : error_status();
}

jf_status jf_use_device(const char *device) {
    device_id named = ON_CPU;
    if (device)
        TRY(open_named("use_device", device, &named));
    choose_device(device ? named : NO_DEVICE_CHOSEN);
    return JF_OK;
}

const char *jf_device(jf_var x) {
    enter();
    const var *v = find_var(x);
    const char *name = v ? device_name(var_is_weak(v) ? leaf_device : v->cell->node->device) : NULL;
    leave(JF_OK);
    return name;
}

int jf_device_count(const char *kind) {
    device_id first = ON_CPU;
    if (device_named("device_count", kind, &first) != JF_OK)
        return 0;
    return first ? device_count(device_kind_of(first)) : 1;
}

static jf_status transfer_from(device_id device, const routine_array *arrays,
                               const int64_t *arguments) {
    size_t bytes = shape_size(arrays->rank, arrays->shape) * dtypes[arrays->dtype].size;
    return move_bytes((device_id)arguments[0], arrays[1].data, device, arrays[0].data, bytes);
}

static jf_status transfer_from_cpu(const routine_array *arrays, const int64_t *arguments) {
    return transfer_from(ON_CPU, arrays, arguments);
}

static jf_status transfer_gradient(const routine_backward *given, jf_var *results) {
    results[0] = jf_to_device(given->cotangents[0], jf_device(given->inputs[0]));
    return JF_OK;
}

static const routine transfer_routine = {.name = "to_device",
                                         .run = transfer_from_cpu,
                                         .gradient = transfer_gradient,
                                         .run_on_device = transfer_from,
                                         .transfers = true};

static var *transfer(var *x, device_id device) {
    if (var_is_weak(x)) {
        leaf_device = device;
        return var_copy(x, 0, NULL);
    }
    if (x->cell->node->device == device)
        return var_alias(x);
    const jf_code_output output = {.dtype = x->dtype, .ndim = x->map.rank, .shape = x->map.shape};
    const routine_call call = {&transfer_routine, 1, 1, &output, 1, &(int64_t){device}};
    var *moved = NULL;
    return array_routine(&call, &x, &moved) == JF_OK ? moved : NULL;
}

jf_var jf_to_device(jf_var x, const char *device) {
    array_facts facts;
    device_id named = ON_CPU;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    CHECK_OR_REFUSE(open_named("to_device", device, &named));
    if (named)
        CHECK_OR_REFUSE(device_check_dtype(named, facts.dtype));
    enter();
    var *v = resolve(x);
    return leave_with(v ? transfer(v, named) : NULL);
}

jf_var placed_as_new(jf_var x) {
    device_id device = device_for_new_arrays();
    if (!device)
        return x;
    jf_var moved = jf_to_device(x, device_name(device));
    jf_release(x);
    return moved;
}
