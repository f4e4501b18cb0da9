/* What the products of tensors are composed of. All of it runs inside a composition. */
#ifndef JF_PRODUCTS_CONTRACT_H
#define JF_PRODUCTS_CONTRACT_H

#include "api/compose.h"

/* matmul.c */

/* `x` itself if it is an array of that dtype. */
jf_var in_dtype(jf_var x, jf_dtype dtype);

/* A sum that keeps its operand's dtype: integers wrap, and bools are joined by `or`. */
jf_var sum_in_dtype(jf_var x, int count, const int64_t *axes, bool keepdims);

/* A view with the last two axes swapped. */
jf_var transposed(jf_var x);

/* One call of the routine, whatever the shapes. `absorbing` is as in product.h. */
jf_var product_by_routine(jf_var a, jf_var b, const array_facts *result, int64_t depth,
                          int absorbing);

/* Of two stacks of matrices that fit each other, and have one dtype, which is not a half. */
jf_var multiply_matrices(jf_var a, jf_var b);

/* contract.c */

enum {
    LABEL_COUNT = 2 * JF_MAX_DIMS
};

typedef struct labels {
    int count;
    unsigned char at[LABEL_COUNT];
} labels;

static inline void add_label(labels *list, int label) {
    list->at[list->count++] = (unsigned char)label;
}

/* An array, with a label for each axis. */
typedef struct term {
    jf_var array;
    labels axes;
} term;

/* Multiplies the terms, and sums over every label that `output` lacks. The caller has checked that
 * a label has one extent within a term, and that extent or 1 in the others. It uses up `terms`. */
jf_var contract(int count, term *terms, const labels *output, jf_dtype dtype);

#endif
