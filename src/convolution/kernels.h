/* The loops of convolution and pooling, expanded from ops/convolution/ once per instruction set.
 * Steps and offsets are in bytes, and nothing need be aligned. */
#ifndef JF_CONVOLUTION_KERNELS_H
#define JF_CONVOLUTION_KERNELS_H

enum {
    /* The batch, as an axis whose window has one tap, and three spatial axes. */
    WINDOW_AXES = 4,
    LAST_AXIS = WINDOW_AXES - 1,

    TILE_SIDE = 8,
    DOT_ROWS = 9,
};

/* Tap t of output o is the input at start + o * stride + t * dilation, or padding. */
typedef struct window_axis {
    long inputs, outputs, taps, stride, dilation, start;
} window_axis;

/* Where a row lies in a and in c, a vector in b and in c, or a summand in a and in b. Only a vector
 * has lanes. */
typedef struct line {
    long source, target, lanes;
} line;

/* What a sum is added to. */
typedef enum addend {
    ADD_NOTHING,
    ADD_RESULT,
    ADD_ROW_BIAS,    /* a number for each row */
    ADD_VECTOR_BIAS, /* a whole vector for each vector */
} addend;

/* A matrix product whose three axes are tables of offsets:
 *
 *     c[row.target + vector.target] =
 *         the sum of a[row.source + summand.source] * b[vector.source + summand.target]
 *
 * It reads whole vectors of b, and touches only the given lanes of c. */
typedef struct table_product {
    const char *a, *b;
    char *c;
    const line *rows, *vectors, *summands;
    long row_count, vector_count, depth;
    addend adds;
    const char *bias;
} table_product;

typedef void table_kernel(const table_product *product);

/* The last axis is the innermost, and dense on at least one side. */
typedef struct box_copy {
    char *to;
    const char *from;
    long counts[1 + WINDOW_AXES], to_steps[1 + WINDOW_AXES], from_steps[1 + WINDOW_AXES];
} box_copy;

/* Column j of `from` becomes row j of `to`. With `fills`, zeros round that row up to vectors. */
typedef struct transposition {
    char *to;
    const char *from;
    long to_step, from_step, rows, columns;
    int fills;
} transposition;

/* Dense planes. A winner is a position in its plane, as an integer of the elements' size, or -1
 * for a window that has only padding. */
typedef struct pooling {
    window_axis axes[WINDOW_AXES];
    char *in, *out, *winners;
} pooling;

typedef struct convolution_kernels {
    int lanes;

    /* By rows and vectors, less one. A tile that the registers cannot hold is NULL. */
    table_kernel *tiles[TILE_SIDE][TILE_SIDE];

    /* By rows, less one. Here the vectors are summed over, and there are no summands:
     * c[row.target] += sum of a[row.source + vector.source] * b[vector.target], over all lanes. */
    table_kernel *dots[DOT_ROWS];

    int (*is_finite)(const char *data, long count);
    void (*copy)(const box_copy *box);
    void (*transpose)(const transposition *matrix);

    /* For some of the output's rows, counted over all planes. */
    void (*find_maxima)(const pooling *pool, long first, long end);

    /* For some planes: zeroes `in`, and adds each element of `out` at its winner. */
    void (*spread)(const pooling *pool, long first, long end);
} convolution_kernels;

/* For float32, and for float64. */
extern const convolution_kernels convolution_kernels_0[2], convolution_kernels_1[2],
    convolution_kernels_2[2];

#endif
