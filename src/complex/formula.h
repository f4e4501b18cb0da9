/* The vocabulary of the formulas for complex ops, and the formulas themselves.
 *
 * A formula has no branches: it computes each of its cases for every element, and chooses. Special
 * values give what the array API standard lists, which is mostly C's Annex G. Every function here
 * passes a NULL node on. */
#ifndef JF_COMPLEX_FORMULA_H
#define JF_COMPLEX_FORMULA_H

#include <math.h>

#include "array/array.h"
#include "array/complex.h"

#define LOG_2 0x1.62e42fefa39efp-1

/* In either dtype, its square is finite, and 1 is too small to change it. */
#define LARGE 0x1p60

static inline node *of(op_code op, node *a) {
    return node_op(op, a, NULL, NULL);
}

static inline node *of_two(op_code op, node *a, node *b) {
    return node_op(op, a, b, NULL);
}

static inline bool is_single(const node *x) {
    return x && x->dtype == JF_FLOAT32;
}

/* A constant of the dtype of `like`. */
static inline node *number(const node *like, double value) {
    return like ? constant(like->dtype, value, 0, NULL) : NULL;
}

static inline node *with(op_code op, node *a, double b) {
    return of_two(op, a, number(a, b));
}

static inline node *plus(node *a, node *b) {
    return of_two(OP_ADD, a, b);
}

static inline node *minus(node *a, node *b) {
    return of_two(OP_SUBTRACT, a, b);
}

static inline node *times(node *a, node *b) {
    return of_two(OP_MULTIPLY, a, b);
}

static inline node *over(node *a, node *b) {
    return of_two(OP_DIVIDE, a, b);
}

static inline node *signed_as(node *size, node *sign) {
    return of_two(OP_COPYSIGN, size, sign);
}

static inline node *both(node *a, node *b) {
    return of_two(OP_LOGICAL_AND, a, b);
}

static inline node *either(node *a, node *b) {
    return of_two(OP_LOGICAL_OR, a, b);
}

static inline node *is_zero(node *x) {
    return with(OP_EQUAL, x, 0);
}

static inline node *choose(node *test, node *yes, node *no) {
    return node_op(OP_WHERE, test, yes, no);
}

/* `yes` where the test holds, and x elsewhere. */
static inline node *replace(node *test, double yes, node *x) {
    return choose(test, number(x, yes), x);
}

/* a * b - product, exactly, where `product` is a * b rounded. */
static inline node *product_error(node *a, node *b, node *product) {
    return node_op(OP_FMA, a, b, of(OP_NEGATIVE, product));
}

static inline parts each(op_code op, parts z) {
    return (parts){of(op, z.re), of(op, z.im)};
}

static inline parts pairwise(op_code op, parts a, parts b) {
    return (parts){of_two(op, a.re, b.re), of_two(op, a.im, b.im)};
}

static inline parts scaled(parts z, node *factor) {
    return (parts){times(z.re, factor), times(z.im, factor)};
}

static inline parts choose_parts(node *test, parts yes, parts no) {
    return (parts){choose(test, yes.re, no.re), choose(test, yes.im, no.im)};
}

static inline node *magnitude(parts z) {
    return of_two(OP_HYPOT, z.re, z.im);
}

static inline node *is_finite(parts z) {
    return both(of(OP_ISFINITE, z.re), of(OP_ISFINITE, z.im));
}

static inline node *is_infinite(parts z) {
    return either(of(OP_ISINF, z.re), of(OP_ISINF, z.im));
}

/* arithmetic.c */

parts complex_multiply(parts a, parts b);
parts complex_multiply_real(parts a, node *b);
parts complex_square(parts z);
parts complex_divide(parts a, parts b);
parts complex_reciprocal(parts z);
parts complex_sign(parts z);
parts complex_sqrt(parts z);

/* exponential.c */

parts complex_exp(parts z);
parts complex_exp2(parts z);
parts complex_expm1(parts z);
parts complex_sinh(parts z);
parts complex_cosh(parts z);
parts complex_tanh(parts z);

/* logarithm.c */

parts complex_log(parts z);
parts complex_log2(parts z);
parts complex_log10(parts z);
parts complex_log1p(parts z);
parts complex_asin(parts z);
parts complex_acos(parts z);
parts complex_acosh(parts z);
parts complex_atanh(parts z);

/* power.c */

parts complex_pow(parts base, parts exponent);

#endif
