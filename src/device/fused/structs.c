/* Finds the arrays of structs in a map: accesses of one array with the same short stride, and with
 * offsets within it. Loads may leave fields out, but stores must cover them all. */
#include "base/numbers.h"
#include "device/fused/pass.h"

enum {
    MOST_PACKED_FIELDS = 3 * MAX_FIELDS, /* of all packs, which take registers */

    /* Memory comes in pieces this large, so a few fields of a large struct are best read alone. */
    SECTOR_BYTES = 32,
};

static bool are_alike(const loop *run, const stage_access *a, const stage_access *b) {
    return is_direct(b) && !b->pack && a->array == b->array && a->writes == b->writes &&
           a->strides[run->lane_axis] == b->strides[run->lane_axis];
}

/* Where the first struct starts, or -1 if the last would not lie within the array. */
static int64_t find_start(const work *all, const loop *run, const stage_access *leader) {
    int64_t fields = leader->strides[run->lane_axis], start = leader->offset;
    for (const stage_access *a = leader; a < run->operands + run->operand_count; a++)
        if (are_alike(run, leader, a) && a->offset > leader->offset - fields)
            start = lesser(start, a->offset);
    if (!leader->writes)
        start = leader->offset - leader->offset % fields;
    int64_t end = start + fields * run->nest->extents[run->lane_axis];
    return end <= all->arrays[leader->array].bytes / leader->item ? start : -1;
}

static bool is_member(const loop *run, const stage_access *leader, const stage_access *a,
                      int64_t start) {
    return are_alike(run, leader, a) && a->offset >= start &&
           a->offset < start + leader->strides[run->lane_axis];
}

/* Gives how many fields the new pack has, or 0 if there is none. */
static int try_pack(const work *all, loop *run, int first, int room) {
    const stage_access leader = run->operands[first];
    int64_t fields = leader.strides[run->lane_axis];
    if (!is_direct(&leader) || leader.pack || fields < 1 || fields > lesser(MAX_FIELDS, room))
        return 0;
    int64_t start = find_start(all, run, &run->operands[first]);
    unsigned covered = 0;
    for (int k = first; start >= 0 && k < run->operand_count; k++)
        if (is_member(run, &leader, &run->operands[k], start))
            covered |= 1U << (run->operands[k].offset - start);
    if (leader.writes ? covered != (1U << fields) - 1
                      : fields * leader.item > (int64_t)SECTOR_BYTES * __builtin_popcount(covered))
        return 0;
    run->packs[run->pack_count++] = (stage_pack){.first = first, .spread = (int)fields};
    for (stage_access *a = run->operands + first; a < run->operands + run->operand_count; a++) {
        if (is_member(run, &leader, a, start)) {
            a->pack = (int16_t)run->pack_count;
            a->field = (int16_t)(a->offset - start);
        }
    }
    return (int)fields;
}

static void find_packs(const work *all, loop *run, int fewest_fields) {
    int room = MOST_PACKED_FIELDS;
    for (int k = 0; k < run->operand_count && run->pack_count < STAGE_MAX_PACKS; k++)
        if (run->operands[k].strides[run->lane_axis] >= fewest_fields)
            room -= try_pack(all, run, k, room);
}

static void drop_packs(loop *run) {
    run->pack_count = 0;
    for (int k = 0; k < run->operand_count; k++)
        run->operands[k].pack = run->operands[k].field = 0;
}

void structs_choose(work *all, loop *run) {
    if (run->kept > 1 || run->lane_axis < 0)
        return;
    find_packs(all, run, 2);
    if (run->pack_count)
        all->has_structs = true;
    else if (all->forced)
        find_packs(all, run, 1);
    for (int k = 0; k < run->operand_count; k++)
        if (run->operands[k].pack && all->form != STRUCTS_PLAIN)
            run->steps[k] = STEP_FIELD;
    if (all->form == STRUCTS_VECTOR)
        loop_choose_width(all, run, 0);
    if (all->form == STRUCTS_PLAIN || (all->form == STRUCTS_VECTOR && run->width == 1)) {
        for (int k = 0; k < run->operand_count; k++)
            if (run->operands[k].pack)
                run->steps[k] = STEP_STRIDED;
        drop_packs(run);
    }
}
