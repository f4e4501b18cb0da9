#ifndef JF_GRADIENT_CHAIN_H
#define JF_GRADIENT_CHAIN_H

#include "api/compose.h"

/* For rules that are made of public functions: the product, but 0 wherever the cotangent is. */
static inline jf_var chain(jf_var cotangent, jf_var partial) {
    return apply_op(OP_CHAIN, (jf_var[]){cotangent, partial});
}

/* The same where the partial is itself a cotangent, or any other factor whose zeros absorb. */
static inline jf_var chain_both(jf_var one, jf_var other) {
    return apply_op(OP_PRODUCT_OR_ZERO, (jf_var[]){one, other});
}

#endif
