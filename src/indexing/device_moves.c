/* The routines of moves.c, on a device. */
#include "base/numbers.h"
#include "device/routines/routines.h"
#include "indexing/indexing.h"

/* The route goes through the packed array, with `picks` in place of the axes that the picks have
 * there.
 */
static device_move move_between(const routine_array *indexed, const routine_array *packed,
                                const route *picks, const int64_t *arguments) {
    const int first = (int)arguments[MOVE_INDEXED_AXES], row_rank = indexed->rank - first;
    const int place = (int)arguments[MOVE_PLACE], index_rank = packed->rank - row_rank;
    device_move move = {.route = {.size = 1},
                        .item = dtypes[indexed->dtype].size,
                        .indexed = indexed->data,
                        .packed = packed->data};
    for (int axis = 0; axis <= row_rank; axis++) {
        for (int k = 0; axis == place && k < picks->rank; k++)
            route_add(&move.route, picks->axes[k]);
        if (axis < row_rank)
            route_add(&move.route,
                      (route_axis){indexed->shape[first + axis],
                                   {indexed->strides[first + axis],
                                    packed->strides[axis < place ? axis : axis + index_rank]}});
    }
    return move;
}

static jf_status move_masked(device_id device, const routine_array *indexed,
                             const routine_array *mask, const routine_array *packed,
                             bool to_indexed, const int64_t *arguments) {
    const int64_t place = arguments[MOVE_PLACE], count = packed->shape[place];
    if (!count)
        return JF_OK;

    /* One packed row serves every pick, however many there are. */
    const bool repeats = to_indexed && count == 1;
    route spread = {.size = 1}, picks = {.size = 1};
    for (int axis = 0; axis < mask->rank; axis++)
        route_add(&spread,
                  (route_axis){mask->shape[axis],
                               {indexed->strides[axis], 0,
                                shape_size(mask->rank - axis - 1, mask->shape + axis + 1)}});
    route_add(&picks, (route_axis){count, {0, packed->strides[place], 1}});

    workspace w = {.device = device};
    device_move move = move_between(indexed, packed, repeats ? &spread : &picks, arguments);
    move.to_indexed = to_indexed;
    move.mask = mask->data;
    if (repeats)
        move_on_device(&w, &move);
    else
        move_at_mask(&w, &move, mask, &spread, count);
    return workspace_end(&w);
}

jf_status queue_compress(device_id device, const routine_array *arrays, const int64_t *arguments) {
    return move_masked(device, &arrays[0], &arrays[1], &arrays[2], false, arguments);
}

jf_status queue_expand(device_id device, const routine_array *arrays, const int64_t *arguments) {
    return move_masked(device, &arrays[3], &arrays[2], &arrays[1], true, arguments);
}

/* Places count from the lowest that a pick can have. */
jf_status queue_scatter(device_id device, const routine_array *arrays, const int64_t *arguments) {
    const int count = (int)arguments[MOVE_INDEXED_AXES], place = (int)arguments[MOVE_PLACE];
    const routine_array *values = &arrays[1], *indexes = &arrays[2], *target = &arrays[2 + count];
    route picks = {.size = 1};
    bool values_differ = false;
    for (int axis = 0; axis < indexes->rank; axis++) {
        const int64_t extent = indexes->shape[axis], step = values->strides[place + axis];
        const int64_t inner = shape_size(indexes->rank - axis - 1, indexes->shape + axis + 1);
        route_add(&picks, (route_axis){extent, {0, step, inner}});
        values_differ |= extent > 1 && step;
    }
    if (!picks.size)
        return JF_OK;
    int64_t origin = 0, span = 1;
    for (int k = 0; k < count; k++) {
        const int64_t reach = (target->shape[k] - 1) * target->strides[k];
        origin -= lesser(reach, 0);
        span += magnitude(reach);
    }

    workspace w = {.device = device};
    device_move move = move_between(target, values, &picks, arguments);
    move.to_indexed = true;
    move.indexed -= origin * move.item;
    move.places = workspace_take(&w, picks.size, sizeof(int64_t));
    move.step = 1;
    for (int k = 0; k < count; k++)
        read_indexes(&w, &(index_reading){&indexes[k], -target->shape[k], target->shape[k],
                                          move.places, target->strides[k], origin, .adds = k > 0});
    if (values_differ)
        drop_overwritten(&w, move.places, picks.size, span);
    move_on_device(&w, &move);
    return workspace_end(&w);
}
