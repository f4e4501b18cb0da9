/* A convolution of arrays in memory, and its two gradients.
 *
 * The outputs are cut into blocks, and the inputs that a block needs are staged: copied to scratch
 * with their padding, and split by stride so that neighbouring outputs read neighbouring elements.
 * An element's address there is the sum of an offset for its output and one for its channel and
 * tap. So the matrix of patches is never written out: two tables of offsets stand for it.
 *
 * Blocks and tiles follow from the shapes and the instruction set, never from the thread count. */
#ifndef JF_CONVOLUTION_CORRELATION_H
#define JF_CONVOLUTION_CORRELATION_H

#include "convolution/window.h"

enum {
    LINE_BYTES = 64,

    /* What moving a vector between rows and columns costs, in cycles. */
    TRANSPOSING_CYCLES = 6,
};

/* Steps are in bytes. The weights' first axis is their filters. */
typedef struct tensor {
    char *data;
    int64_t group_step, channel_step, steps[WINDOW_AXES];
} tensor;

/* No extent is 0. */
typedef struct correlation {
    const convolution_kernels *kernels;
    int64_t item;
    int64_t groups, channels, filters; /* the last two in each group */
    window_axis axes[WINDOW_AXES];
    tensor in, weights, out;
    const char *bias; /* dense, or NULL */
} correlation;

/* correlate.c */

jf_status compute_out(const correlation *given);

/* The gradient by `in`, which is dense, from `out` and `weights`. */
jf_status compute_in(const correlation *c);

/* That gradient is a convolution for each phase of the strides. Where the phases have gaps, it is
 * 0. */
typedef jf_status phase_visitor(const correlation *phase, void *context);
jf_status visit_phases(const correlation *c, phase_visitor *visit, void *context);
bool phases_have_gaps(const correlation *c);

/* weights.c */

/* The gradient by `weights`, from `in` and `out`. All are dense. It is left in parts, one after
 * another, each summed over a slice of the outputs. */
jf_status compute_weights(const correlation *given, int64_t slices);

/* absorb.c */

/* Mends a result of the three above, so that a zero on an absorbing side adds nothing to it. All
 * three arrays are dense. */
void absorb_zeros(const correlation *c, side result, int absorbing, int64_t slices);

/* staging.c */

/* Tap t lies in phase t % phases, and t / phases * shift elements along it. */
typedef struct staged_axis {
    int64_t block, blocks; /* a block's outputs, and the count of blocks */
    int64_t phases, shift, step, phase_step;
} staged_axis;

typedef struct staging {
    staged_axis axes[WINDOW_AXES];
    int64_t blocks, positions; /* the most that a block has */
    int64_t taps, channel_step;
} staging;

/* Along one axis it may be partial. It is whole along later ones, and one thick along earlier. */
typedef struct block {
    int64_t first[WINDOW_AXES], counts[WINDOW_AXES];
    int64_t positions;
} block;

/* The same work, with rows as long as they can be made. */
correlation with_long_rows(const correlation *c);

/* Multiply-adds, as the schedule counts work. */
double correlation_work(const correlation *c);

/* For blocks that are staged so many channels at a time. */
staging staging_for(const correlation *c, int64_t channels);

/* With room for a vector that starts at the last element. */
int64_t staged_bytes(const staging *plan, int64_t channels);

block block_at(const correlation *c, const staging *plan, int64_t index);

/* Where a block starts in a group's first channel of `out`. */
char *block_out(const correlation *c, const block *part, int64_t group);

/* The steps of a block's positions, if they lie in order `step` apart. */
void packed_steps(const block *part, int64_t step, int64_t *steps);

/* Copies the channels that start at `from`. The caller has zeroed the padding. */
void stage_block(const correlation *c, const staging *plan, const block *part, const char *from,
                 int64_t channels, char *to);

/* Lists a block's positions in runs of up to `lanes` along a row, and gives their count. A source
 * is a staged offset, and a target follows `steps`. */
int64_t list_positions(const staging *plan, const block *part, int64_t lanes, const int64_t *steps,
                       line *lines);

/* Lists each tap of each channel. A source is a staged offset, and a target one in `weights`. */
void list_taps(const correlation *c, const staging *plan, int64_t channels, line *lines);

/* How many runs of up to `lanes` a whole block has. */
int64_t block_runs(const staging *plan, int64_t lanes);

/* tiles.c */

typedef struct tile_shape {
    int64_t rows, vectors;
    double cycles; /* for each summand, over the whole product */
} tile_shape;

const convolution_kernels *kernels_for(jf_dtype dtype);

tile_shape best_tile(const convolution_kernels *kernels, int64_t rows, int64_t vectors,
                     bool aligned);

void multiply_tables(const correlation *c, tile_shape tile, const table_product *whole);

/* Room for so many lines, in whole cache lines. */
int64_t table_bytes(int64_t count);

/* Lists the vectors of a dense row of `count` elements, which lie alike in b and in c. */
void list_vectors(const correlation *c, int64_t count, line *lines);

#endif
