#include "graph/planes.h"

#include <string.h>

#include "graph/make.h"

/* Element e is in plane e / run % count. A count of 0 means that there are no planes. */
typedef struct partition {
    int count;
    int64_t run;
} partition;

node *node_stack(node *const *planes, int count, int64_t run) {
    if (!planes[0])
        return NULL;
    node recipe = {.kind = NODE_STACK,
                   .dtype = planes[0]->dtype,
                   .rank = 1,
                   .input_count = count,
                   .inputs = (node **)planes,
                   .word_count = 1};
    return node_make(recipe, &(int64_t){count * planes[0]->size}, &run, NULL);
}

layout plane_layout(node *stack, int count, int index, int64_t room[4]) {
    int64_t run = *node_words(stack);
    room[0] = stack->size / count / run;
    room[1] = run;
    room[2] = run * count;
    room[3] = 1;
    return (layout){2, room, room + 2, index * run};
}

/* The planes of which `region` is one, taken in row-major order. */
static partition partition_by(const node *base, const layout *region) {
    int64_t size = shape_size(region->rank, region->shape), run = 1;
    if (size < SMALLEST_WRITTEN_PLANE || base->size % size || base->size / size > MAX_PLANES ||
        base->size == size)
        return (partition){0};
    int count = (int)(base->size / size), axis = region->rank - 1;
    for (; axis >= 0 && (region->shape[axis] == 1 || region->strides[axis] == run); axis--)
        run *= region->shape[axis];
    for (int64_t stride = run * count; axis >= 0; stride *= region->shape[axis--])
        if (region->shape[axis] > 1 && region->strides[axis] != stride)
            return (partition){0};
    return (partition){region->offset % run ? 0 : count, run};
}

static partition partition_of(node *n) {
    if (n->kind == NODE_STACK)
        return (partition){n->input_count, *node_words(n)};
    if (n->kind != NODE_UPDATE)
        return (partition){0};
    layout region = node_layout(n);
    return partition_by(n, &region);
}

/* The plane that holds all that `map` reads of `n`, or -1. `within` then leads into that plane. */
static int plane_read(const node *n, partition planes, const layout *map, layout *within) {
    const int64_t shape[] = {n->size / planes.count / planes.run, planes.count, planes.run};
    if (!layout_compose(map, &(layout){3, shape, (int64_t[]){0, 1, 0}, 0}, within,
                        &(axis_split){0}))
        return -1;
    for (int axis = 0; axis < map->rank; axis++)
        if (within->strides[axis])
            return -1;
    int index = (int)within->offset;
    return layout_compose(map, &(layout){3, shape, (int64_t[]){planes.run, 0, 1}, 0}, within,
                          &(axis_split){0})
               ? index
               : -1;
}

node *planes_forward(node *n, layout *map, int64_t *strides) {
    for (partition planes; (planes = partition_of(n)).count && shape_size(map->rank, map->shape);) {
        int64_t inner[JF_MAX_DIMS];
        layout within = {.strides = inner};
        int index = plane_read(n, planes, map, &within);
        if (index < 0)
            break;
        if (n->kind == NODE_UPDATE && index != n->offset / planes.run) {
            n = n->inputs[0];
            continue;
        }
        n = n->inputs[n->kind == NODE_UPDATE ? 1 : index];
        map->strides = memcpy(strides, inner, map->rank * sizeof *strides);
        map->offset = within.offset;
    }
    return n;
}

static bool is_cut_into(node *n, partition planes) {
    partition own = partition_of(n);
    return own.count == planes.count && own.run == planes.run;
}

node *planes_write(node *base, const layout *region, node *value) {
    partition planes = partition_by(base, region);
    if (!planes.count)
        return node_update(base, region, value);

    /* The writes just before this one are to different planes. */
    node *earlier[MAX_PLANES] = {0}, *beneath = base;
    int index = (int)(region->offset / planes.run), written = 1;
    for (; beneath->kind == NODE_UPDATE && is_cut_into(beneath, planes) &&
           !earlier[beneath->offset / planes.run];
         beneath = beneath->inputs[0]) {
        earlier[beneath->offset / planes.run] = beneath;
        written += beneath->offset / planes.run != index;
    }

    bool stacked = beneath->kind == NODE_STACK && is_cut_into(beneath, planes);
    if (written == planes.count || stacked || beneath->kind == NODE_SCALAR) {
        node *values[MAX_PLANES] = {0};
        for (int k = 0; k < planes.count; k++)
            values[k] = k == index   ? value
                        : earlier[k] ? earlier[k]->inputs[1]
                        : stacked    ? beneath->inputs[k]
                                     : node_broadcast(beneath, value->rank, value->shape);
        return node_stack(values, planes.count, planes.run);
    }

    /* An earlier write to the same plane is dropped. */
    for (int k = 0; earlier[index] && k < planes.count; k++) {
        if (k != index && earlier[k] && beneath) {
            layout other = node_layout(earlier[k]);
            beneath = node_update(beneath, &other, earlier[k]->inputs[1]);
        }
    }
    return beneath ? node_update(earlier[index] ? beneath : base, region, value) : NULL;
}
