/* One product of two matrices in memory, and the two ways to compute it on one thread. */
#ifndef JF_PRODUCTS_PRODUCT_H
#define JF_PRODUCTS_PRODUCT_H

#include "graph/routine.h"
#include "products/kernels.h"

/* c = a b, or c += a b. No extent is 0. The elements are floats or integers of 32 or 64 bits, or
 * complex. */
typedef struct product {
    jf_dtype dtype;
    int64_t rows, columns, depth;
    matrix a, b;
    char *c; /* its rows are dense */
    int64_t c_step;
    bool adds;
} product;

typedef struct stack_axis {
    int64_t extent, a_step, b_step;
} stack_axis;

/* The results lie one after another, and so do the slices' stacks of them. Slices are only ever
 * added up, so the depth may be shared among them in any way. */
typedef struct product_stack {
    product first;
    int rank;
    stack_axis axes[JF_MAX_DIMS]; /* innermost first */
    int64_t count, slices;
    int absorbing;
} product_stack;

/* routine.c */

/* The inputs are stacks of matrices that broadcast. */
extern const routine matmul_routine;

enum {
    /* How many the depth is cut into. Above 1, the output has a first axis with each one's product.
     */
    PRODUCT_SLICES,

    /* Bit k is set if a zero in real input k gives zero whatever it meets, as a cotangent's does.
     */
    PRODUCT_ABSORBING,
    PRODUCT_ARGUMENT_COUNT
};

/* What a call of the routine computes. */
void describe_stack(product_stack *stack, const routine_array *arrays, const int64_t *arguments);

/* One product in the host's memory, shared among the pool's threads. */
jf_status host_multiply(const product *whole);

/* gradient.c */

routine_gradient matmul_gradient;

/* Corrects the NaNs that absorbing zeros left in a finished product. */
void absorb_into_zeros(const product *part, int absorbing);

/* tiled.c */

/* Chosen for a whole product, so that its parts give the same bits however it is cut. */
typedef struct tiling {
    const product_kernels *kernels;
    multiply_kernel *multiply;
    pack_kernel *pack;
    turn_kernel *turn; /* NULL for real numbers */

    /* NULL unless one operand is a vector, and the other has dense rows or columns. */
    vector_kernel *times_vector;
    bool vector_is_a, by_rows;

    int64_t item, tile_columns, vector_columns;
    int64_t block_rows, block_columns, block_depth;
    bool packs_a, packs_b;
    int64_t packed_a_step, packed_b_step; /* between rows */
    int64_t packed_b_bytes, scratch_bytes;
} tiling;

tiling tiling_for(const product *whole);
void tiled_multiply(const tiling *plan, const product *part, char *scratch);

/* library.c */

typedef struct library library;

/* Gives NULL where the tiled kernel is to run. Fails if the settings name a missing library. */
jf_status library_for(const product *whole, const library **chosen);

/* Whether the library shares a product among threads of its own. */
bool library_is_threaded(const library *chosen);

/* False if it could not, and the tiled kernel must. */
bool library_multiply(const library *chosen, const product *part);

/* How many parts the libraries have computed. */
uint64_t library_products(void);

#endif
