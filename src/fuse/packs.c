/* Finds the accesses that are better moved in bulk than lane by lane: the fields of structs, and
 * arrays that lie across the lanes. See stage_pack. */
#include <string.h>

#include "base/numbers.h"
#include "fuse/draft.h"

enum {
    MAX_SPREAD = 32,
    STRIP_BYTES = 16, /* of each lane, which a pack moves at the price of one element */

    /* Every second element is two loads and a shuffle, which a pack beats only on long rows. */
    FEWEST_PACKED_PAIRS = 256,
};

static bool is_strided(const stage *made, const stage_access *access, int lane_axis) {
    return access->array != NO_ARRAY && !access->roams && made->extents[lane_axis] > 1 &&
           magnitude(access->strides[lane_axis]) > 1;
}

static int find_field_axis(const stage *made, int lane_axis) {
    for (int k = 0; k < made->access_count; k++)
        if (is_strided(made, &made->accesses[k], lane_axis))
            for (int axis = made->rank - 1; axis >= 0; axis--)
                if (made->accesses[k].strides[axis] == 1 && made->extents[axis] > 1)
                    return axis;
    return -1;
}

/* Whether each tile is a box of lanes, fields and rows. */
static bool can_pack(const stage *made, int lane_axis) {
    if (made->grain || made->reduced & (made->reduced - 1))
        return false;
    return !made->reduced || has_axis(made->reduced, lane_axis) ||
           (made->field_axis >= 0 && has_axis(made->reduced, made->field_axis) &&
            made->extents[made->field_axis] <= REDUCE_BLOCK);
}

static bool are_alike(const stage *made, node *const *touched, int a, int b) {
    const stage_access *first = &made->accesses[a], *second = &made->accesses[b];
    return touched[a] == touched[b] && first->writes == second->writes && !second->roams &&
           memcmp(first->strides, second->strides, made->rank * sizeof(int64_t)) == 0;
}

/* Makes a pack of access `first` and the later ones near it, if that pays. */
static void try_pack(stage *made, node *const *touched, int first, int lane_axis) {
    const stage_access *leader = &made->accesses[first];
    int64_t across = made->field_axis < 0 ? 0 : leader->strides[made->field_axis];
    bool along = across == 1;
    if (across && !along && has_axis(made->reduced, made->field_axis))
        return;
    if (!along && !leader->writes && leader->strides[lane_axis] == 2 &&
        made->extents[lane_axis] < FEWEST_PACKED_PAIRS && made->rank > 1)
        return;
    int members[STAGE_MAX_OPERANDS], count = 0;
    int64_t low = leader->offset, high = low;
    for (int k = first; k < made->access_count; k++) {
        int64_t offset = made->accesses[k].offset;
        if (!made->accesses[k].pack && are_alike(made, touched, first, k) &&
            greater(high, offset) - lesser(low, offset) <
                (along && leader->writes ? 1 : MAX_SPREAD)) {
            members[count++] = k;
            low = lesser(low, offset);
            high = greater(high, offset);
        }
    }
    int spread = (int)(high - low + 1);
    if (!along &&
        (leader->writes ? count < greater(spread, 2)
                        : count <= divide_up((int64_t)spread * leader->item, STRIP_BYTES)))
        return;
    made->packs[made->pack_count++] = (stage_pack){first, spread, along};
    while (count--) {
        stage_access *member = &made->accesses[members[count]];
        member->pack = (int16_t)made->pack_count;
        member->field = (int16_t)(member->offset - low);
    }
}

void packs_find(stage *made, node *const *touched, int lane_axis) {
    made->pack_count = 0;
    for (int k = 0; k < made->access_count; k++)
        made->accesses[k].pack = 0;
    made->field_axis = find_field_axis(made, lane_axis);
    for (int k = 0; k < made->access_count && made->pack_count < STAGE_MAX_PACKS; k++)
        if (is_strided(made, &made->accesses[k], lane_axis) && !made->accesses[k].pack &&
            can_pack(made, lane_axis))
            try_pack(made, touched, k, lane_axis);
    if (!made->pack_count)
        made->field_axis = -1;
}
