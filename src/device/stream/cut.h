/* A fused group, cut along one axis. A tile is a group of its own, with a shorter axis and moved
 * offsets, so each side runs it as it would any other. */
#ifndef JF_DEVICE_STREAM_CUT_H
#define JF_DEVICE_STREAM_CUT_H

#include "device/stream/stream.h"

typedef struct cut {
    const group *whole;
    char *const *data;
    int axis;
    int64_t units, tile_units; /* of the axis; or with several stages, slabs */
} cut;

/* The accesses, and then the reductions' results. */
static inline int operand_count(const stage *nest) {
    return nest->access_count + nest->reduction_count;
}

static inline stage_access *operand_of(const stage *nest, int k) {
    return k < nest->access_count ? &nest->accesses[k]
                                  : &nest->reductions[k - nest->access_count].result;
}

/* ---- pieces.c ---- */

/* Elements of one array that a tile reads or writes, and their place on the device. */
typedef struct piece {
    int array, item;
    array_role role;
    int64_t step; /* of its accesses, from one unit to the next */
    bool stays;   /* it is the same for every tile, so it has a block of its own */

    /* Either a run of the array, or just the elements of one operand, packed. */
    bool is_packed;
    int stage, operand;
    int64_t low, high; /* a run's first and last element, in the first tile */

    int64_t bytes, at; /* the most that it takes, and its offset in a buffer */
    char *block;
} piece;

typedef struct pieces {
    int count;
    piece *list;
    int *of_operand[KERNEL_MAX_STAGES]; /* NO_ARRAY for a position */
    int64_t input_bytes, output_bytes, other_bytes;
} pieces;

jf_status pieces_open(arena *memory, const group *whole, pieces *made);

/* From the first tile, which is as long as any. */
void pieces_find(const cut *how, const group *first_tile, pieces *found);

/* Copies a piece of a tile that starts at the unit `first`: to `dense` if it is an input, and
 * otherwise from it. */
void piece_copy(const cut *how, const group *tile, int64_t first, const piece *one, char *dense);

/* Makes a tile's operands refer to the pieces, as its arrays. */
void pieces_adopt(const pieces *all, int64_t first, group *tile);

#endif
