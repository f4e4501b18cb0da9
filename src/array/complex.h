/* Complex numbers. Kernels know none: a complex value is two real nodes, and every op on it is a
 * formula over those, which fuses like any other.
 *
 * A complex var's cell is a real node of twice as many elements, with the parts interleaved as in
 * C's memory. The var's layout counts complex elements. */
#ifndef JF_ARRAY_COMPLEX_H
#define JF_ARRAY_COMPLEX_H

#include "array/var.h"

/* Both are float32, or both float64, and their shapes broadcast. Either is NULL after a failure. */
typedef struct parts {
    node *re, *im;
} parts;

/* complex.c */

/* The value of any array or weak scalar, in a complex dtype. */
parts parts_as(const char *name, const var *x, jf_dtype dtype);

/* The same, stretched as by node_stretched. */
parts parts_stretched(const char *name, const var *x, jf_dtype dtype, int rank,
                      const int64_t *shape);

/* Where in its cell one part of a complex var lies. Fills `strides`. */
layout part_layout(const layout *map, bool imaginary, int64_t *strides);

/* A new complex array, of a shape that the parts broadcast to. */
var *var_from_parts(parts value, int rank, const int64_t *shape);

/* A view of one part of a complex array, which writes through. */
var *var_part(const var *x, bool imaginary);

/* complex/apply.c */

/* An operand that was real before promotion. Its `im` is 0, and as in C's Annex G a formula may
 * leave that out: 2 * (inf + 1i) has no NaN. */
typedef struct complex_operand {
    parts value;
    bool real;
} complex_operand;

typedef enum complex_result {
    COMPLEX_UNDEFINED, /* the op takes no complex numbers */
    COMPLEX_PARTS,
    COMPLEX_REAL, /* real or bool, in `re` alone */
} complex_result;

/* Applies any op but `where`. The operands have one dtype, and shapes that broadcast. */
complex_result complex_apply(op_code op, const complex_operand *operands, parts *result);

#endif
