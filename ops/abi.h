/* How the runtime calls a kernel. The library includes this file, and so does every kernel. */
#ifndef JF_OPS_ABI_H
#define JF_OPS_ABI_H

enum {
    KERNEL_MAX_STAGES = 8,

    /* The order of every reduction: element i of a block goes to chain i % REDUCE_CHAINS, the
     * chains are folded by halves, and the blocks' results are combined in adjacent pairs. */
    REDUCE_CHAINS = 16,
    REDUCE_BLOCK = 256,

    /* The longest row that a stage reduces in one call. */
    REDUCE_SPAN = 64 * REDUCE_BLOCK,

    /* The size of one of the tcc tier's temporaries. */
    SLOT_BYTES = 2048,
};

/* Element (row, lane) is at data + row * row_step + lane * lane_step. For a position, which has no
 * memory, that sum is the value. */
typedef struct tile_operand {
    char *data;
    long lane_step;
    long row_step;
} tile_operand;

/* A rectangle of a stage's domain. Vectors run along its lanes. */
typedef struct tile {
    long rows;
    long lanes;
    const tile_operand *operands;
    const unsigned long *scalars; /* each in the low bytes of its word */
    char *slots;                  /* the tcc tier's temporaries, aligned for any vector */
    int streaming;                /* a bit for each store that should bypass the cache */
    int fresh;                    /* the accumulators of a column reduction hold nothing yet */
} tile;

typedef void (*stage_function)(const tile *work);

#endif
