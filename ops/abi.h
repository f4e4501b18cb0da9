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

    /* The size of one of the tcc tier's temporaries, and the distance between two, which keeps a
     * load from seeming to depend on a store 4 KiB away. A primitive may write a vector into the
     * gap. */
    SLOT_BYTES = 2048,
    SLOT_PITCH = SLOT_BYTES + 64,
    REDUCE_SLOT_BYTES = 2 * SLOT_PITCH,

    /* How many bytes further on a pack_primitive asks the cache for. */
    PACK_AHEAD = 4096,
};

/* Element (row, lane) is at data + row * row_step + lane * lane_step. For a position, which has no
 * memory, that sum is the value. */
typedef struct tile_operand {
    char *data;
    long lane_step;
    long row_step;
    long depth_step; /* in a sheet, from one element of a column to the next */
    long ahead;      /* a load asks the cache for what lies this many bytes further on */
} tile_operand;

/* A rectangle of a stage's domain. Vectors run along its lanes. */
typedef struct tile {
    long rows;
    long lanes;
    const tile_operand *operands;
    const unsigned long *scalars; /* each in the low bytes of its word */
    char *slots;                  /* the tcc tier's temporaries, aligned for any vector */
    int streaming;                /* a bit for each store that should bypass the cache */
    int fresh;                    /* how many first rows start their column accumulators afresh */

    /* A sheet has a column of `depth` elements, at most a block, at every row and lane. A kernel
     * reduces them all, or has `by_elements` call it for one element at a time, with no depth. */
    long depth;
    void (*by_elements)(const struct tile *work);
} tile;

typedef void (*stage_function)(const tile *work);

/* What the tcc tier's kernels call. A block is a rectangle of a tile, as a dense run of elements:
 * part of one row, or several short rows. Runs are padded to whole vectors of any width. */
typedef struct tile_block {
    const tile *work;
    long row, rows;
    long lane, lanes;
} tile_block;

/* Moves a zeroed block through `work`, at most `size` elements at a time. Gives 0 at the end. */
typedef int next_block_primitive(tile_block *block, const tile *work, long size);

typedef void fill_primitive(char *to, const unsigned long *scalar, long bytes);

/* Gives the array's own memory if the block is such a run there, and otherwise `slot`. */
typedef char *load_primitive(const tile_operand *from, const tile_block *block, char *slot);

typedef void store_primitive(const tile_operand *to, const tile_block *block, const char *from,
                             int streaming);

/* Loads the block's elements for which `argument` has a true bool, or those that its int64 number.
 */
typedef void indirect_primitive(const tile_operand *from, const tile_block *block, char *slot,
                                const char *argument);

/* `constants` has a bit for each operand that is one vector, to be used throughout. */
typedef void elementwise_primitive(char *to, long count, const char *a, const char *b,
                                   const char *c, int constants);

/* `slot`, of REDUCE_SLOT_BYTES, carries partial results from one block to the next. */
typedef void reduce_primitive(const tile_operand *fields, const tile_block *block,
                              const char *values, const char *positions, char *slot);

/* For the runtime: combines each value, in order, into the result that its int64 target numbers, if
 * there is one. */
typedef void scatter_primitive(char *results, long result_count, const char *values,
                               const char *targets, long count);

/* For the runtime: combines `count` partial results into as many others. */
typedef void merge_primitive(const tile_operand *into, const tile_operand *from, long count);

/* For the runtime: moves `fields` adjacent elements at each of `lanes` places in an array, which
 * are `lane_step` bytes apart, to or from as many dense runs, which are `pitch` bytes apart. */
typedef void pack_primitive(char *array, long lane_step, char *runs, long pitch, long fields,
                            long lanes);

#endif
