/* Which formula each op has. */
#include "complex/formula.h"

static parts same(parts z) {
    return z;
}

static parts conjugate(parts z) {
    return (parts){z.re, of(OP_NEGATIVE, z.im)};
}

/* For an odd function that commutes with conjugation, -i f(iz) is f with the parts swapped. */
static parts swapped(parts z) {
    return (parts){z.im, z.re};
}

static parts complex_sin(parts z) {
    return swapped(complex_sinh(swapped(z)));
}

static parts complex_cos(parts z) {
    return complex_cosh(swapped(conjugate(z)));
}

static parts complex_tan(parts z) {
    return swapped(complex_tanh(swapped(z)));
}

static parts complex_asinh(parts z) {
    return swapped(complex_asin(swapped(z)));
}

static parts complex_atan(parts z) {
    return swapped(complex_atanh(swapped(z)));
}

static parts (*const unary_formulas[OP_COUNT])(parts) = {
    [OP_COPY] = same,           [OP_POSITIVE] = same,         [OP_CONJ] = conjugate,
    [OP_SIGN] = complex_sign,   [OP_SQUARE] = complex_square, [OP_RECIPROCAL] = complex_reciprocal,
    [OP_SQRT] = complex_sqrt,   [OP_EXP] = complex_exp,       [OP_EXP2] = complex_exp2,
    [OP_EXPM1] = complex_expm1, [OP_LOG] = complex_log,       [OP_LOG1P] = complex_log1p,
    [OP_LOG2] = complex_log2,   [OP_LOG10] = complex_log10,   [OP_SIN] = complex_sin,
    [OP_COS] = complex_cos,     [OP_TAN] = complex_tan,       [OP_ASIN] = complex_asin,
    [OP_ACOS] = complex_acos,   [OP_ATAN] = complex_atan,     [OP_SINH] = complex_sinh,
    [OP_COSH] = complex_cosh,   [OP_TANH] = complex_tanh,     [OP_ASINH] = complex_asinh,
    [OP_ACOSH] = complex_acosh, [OP_ATANH] = complex_atanh,
};

/* NumPy's order: by the real parts, and then by the imaginary ones. A NaN is in no order. */
static node *precedes(op_code op, parts a, parts b) {
    node *ordered = both(of_two(OP_EQUAL, a.im, a.im), of_two(OP_EQUAL, b.im, b.im));
    return either(both(of_two(OP_LESS, a.re, b.re), ordered),
                  both(of_two(OP_EQUAL, a.re, b.re), of_two(op, a.im, b.im)));
}

static complex_result give_parts(parts value, parts *result) {
    *result = value;
    return COMPLEX_PARTS;
}

static complex_result give_real(node *value, parts *result) {
    result->re = value;
    return COMPLEX_REAL;
}

static parts multiply(const complex_operand *operands) {
    for (int k = 0; k < 2; k++)
        if (operands[k].real)
            return complex_multiply_real(operands[!k].value, operands[k].value.re);
    return complex_multiply(operands[0].value, operands[1].value);
}

static node *joined(op_code op, parts tests) {
    return of_two(op, tests.re, tests.im);
}

complex_result complex_apply(op_code op, const complex_operand *operands, parts *result) {
    parts a = operands[0].value, b = operands[ops[op].arity > 1].value;
    if (unary_formulas[op])
        return give_parts(unary_formulas[op](a), result);
    switch (op) {
    case OP_NEGATIVE:
    case OP_ROUND:
        return give_parts(each(op, a), result);
    case OP_ADD:
    case OP_SUBTRACT:
        return give_parts(pairwise(op, a, b), result);
    case OP_MULTIPLY:
        return give_parts(multiply(operands), result);
    case OP_DIVIDE:
        return give_parts(
            operands[1].real ? pairwise(op, a, (parts){b.re, b.re}) : complex_divide(a, b), result);
    case OP_POW:
        return give_parts(complex_pow(a, b), result);
    case OP_ABS:
        return give_real(magnitude(a), result);
    case OP_EQUAL:
        return give_real(joined(OP_LOGICAL_AND, pairwise(op, a, b)), result);
    case OP_NOT_EQUAL:
        return give_real(joined(OP_LOGICAL_OR, pairwise(op, a, b)), result);
    case OP_LESS:
    case OP_LESS_EQUAL:
        return give_real(precedes(op, a, b), result);
    case OP_GREATER:
        return give_real(precedes(OP_LESS, b, a), result);
    case OP_GREATER_EQUAL:
        return give_real(precedes(OP_LESS_EQUAL, b, a), result);
    case OP_ISNAN:
        return give_real(joined(OP_LOGICAL_OR, each(op, a)), result);
    case OP_ISINF:
        return give_real(is_infinite(a), result);
    case OP_ISFINITE:
        return give_real(is_finite(a), result);
    default:
        return COMPLEX_UNDEFINED;
    }
}
