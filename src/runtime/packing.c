#include "runtime/packing.h"

#include <string.h>

#include "base/numbers.h"

static const stage_access *leader_of(const schedule *cuts, int index) {
    return &cuts->stage->accesses[cuts->stage->packs[index].first];
}

static int64_t fields_of(const schedule *cuts, int index, int64_t rows) {
    const stage *nest = cuts->stage;
    int64_t span = !nest->packs[index].along                   ? 1
                   : has_axis(nest->reduced, nest->field_axis) ? nest->extents[nest->field_axis]
                                                               : rows;
    return nest->packs[index].spread + span - 1;
}

/* In the array, between the rows that have a layer each. 0 if there is just one layer. */
static int64_t layer_step(const schedule *cuts, int index) {
    const stage_access *leader = leader_of(cuts, index);
    bool rows_are_fields =
        cuts->stage->packs[index].along && cuts->row_axis == cuts->stage->field_axis;
    return cuts->row_axis < 0 || rows_are_fields ? 0
                                                 : leader->strides[cuts->row_axis] * leader->item;
}

/* Gives the size. An odd number of cache lines to a run spreads the runs over the cache's sets. A
 * pack that is written has one more layer, in which to put its fields together for streaming. */
static int64_t lay_out(const schedule *cuts, int index, int64_t lanes, int64_t rows, packed *held) {
    int64_t pitch =
        round_up(lanes * leader_of(cuts, index)->item, VECTOR_ALIGNMENT) | VECTOR_ALIGNMENT;
    int64_t layer = pitch * fields_of(cuts, index, rows);
    *held = (packed){.pitch = pitch, .layer_pitch = layer_step(cuts, index) ? layer : 0};
    return layer * ((held->layer_pitch ? rows : 1) + leader_of(cuts, index)->writes);
}

int64_t packing_bytes(const schedule *cuts, int64_t lanes, int64_t rows) {
    int64_t bytes = 0;
    for (int k = 0; k < cuts->stage->pack_count; k++)
        bytes += lay_out(cuts, k, lanes, rows, &(packed){0});
    return bytes;
}

void packing_start(const schedule *cuts, char *scratch, packed *packs) {
    for (int k = 0; k < cuts->stage->pack_count; k++) {
        int64_t bytes = lay_out(cuts, k, cuts->tile_lanes, cuts->tile_rows, &packs[k]);
        packs[k].runs = scratch;
        scratch += bytes;
    }
}

void packing_open(const schedule *cuts, int index, packed *held, char *corner, int64_t lanes,
                  int64_t rows) {
    const stage_access *leader = leader_of(cuts, index);
    packed was = *held;
    held->array = corner - (ptrdiff_t)leader->field * leader->item;
    held->lanes = lanes;
    held->fields = fields_of(cuts, index, rows);
    held->layers = held->layer_pitch ? rows : 1;
    if (leader->writes || memcmp(&was, held, sizeof was) == 0)
        return;
    for (int64_t layer = 0; layer < held->layers; layer++)
        cuts->packers[index](held->array + layer * layer_step(cuts, index),
                             leader->strides[cuts->stage->lane_axis] * leader->item,
                             held->runs + layer * held->layer_pitch, held->pitch, held->fields,
                             lanes);
}

static void stream(const schedule *cuts, char *to, const char *from, int64_t bytes) {
    int64_t head = lesser(bytes, (int64_t)(-(uintptr_t)to % VECTOR_ALIGNMENT));
    memcpy(to, from, head);
    cuts->store_bytes(&(tile_operand){.data = to + head, .lane_step = 1},
                      &(tile_block){.rows = 1, .lanes = bytes - head}, from + head, 1);
}

void packing_close(const schedule *cuts, int index, const packed *held) {
    const stage_access *leader = leader_of(cuts, index);
    if (!leader->writes)
        return;
    int64_t step = leader->strides[cuts->stage->lane_axis] * leader->item;
    bool streams = cuts->streaming_packs >> index & 1 && step == held->fields * leader->item;
    char *spare =
        held->runs + held->layers * greater(held->layer_pitch, held->fields * held->pitch);
    for (int64_t layer = 0; layer < held->layers; layer++) {
        char *to = held->array + layer * layer_step(cuts, index);
        cuts->packers[index](streams ? spare : to, step, held->runs + layer * held->layer_pitch,
                             held->pitch, held->fields, held->lanes);
        if (streams)
            stream(cuts, to, spare, held->lanes * step);
    }
}
