/* Powers: by multiplying for a small whole exponent, as in NumPy, so that 1j ** 2 is exactly -1,
 * and otherwise as exp(exponent log(base)). */
#include <string.h>

#include "complex/formula.h"

enum {
    WHOLE_LIMIT = 100,
};

static parts one_like(const node *x) {
    return (parts){number(x, 1), number(x, 0)};
}

/* z to the power `count`, which is whole and from 0 to `most`. Only the number of bits in `most`
 * shows in the kernel. */
static parts multiply_out(parts z, node *count, int most) {
    node *bits = node_cast(count, JF_INT32);
    parts result = one_like(count);
    for (int bit = 1; bit <= most; bit *= 2, z = complex_square(z)) {
        node *is_set = node_cast(with(OP_BITWISE_AND, bits, bit), JF_BOOL);
        result = choose_parts(is_set, bit == 1 ? z : complex_multiply(result, z), result);
    }
    return result;
}

/* A power of a number that has overflowed, perhaps into NaN, has the reciprocal 0. */
static parts invert_power(parts base, parts power) {
    node *overflowed = both(is_finite(base), of(OP_LOGICAL_NOT, is_finite(power)));
    parts inverse = complex_reciprocal(power);
    return (parts){replace(overflowed, 0, inverse.re), replace(overflowed, 0, inverse.im)};
}

/* 0 to a power is 0 if the exponent's real part is positive, and otherwise NaN. */
static parts by_logarithm(parts base, parts exponent) {
    parts log = complex_log(base);
    parts product = {
        minus(times(exponent.re, log.re), of_two(OP_PRODUCT_OR_ZERO, exponent.im, log.im)),
        plus(times(exponent.re, log.im), of_two(OP_PRODUCT_OR_ZERO, exponent.im, log.re))};
    node *of_zero = replace(with(OP_GREATER, exponent.re, 0), 0, number(exponent.re, NAN));
    return choose_parts(both(is_zero(base.re), is_zero(base.im)), (parts){of_zero, of_zero},
                        complex_exp(product));
}

static bool is_scalar(const node *n) {
    return n && n->kind == NODE_SCALAR;
}

static double scalar_value(const node *n) {
    float single;
    double value;
    memcpy(&single, &n->bits, sizeof single);
    memcpy(&value, &n->bits, sizeof value);
    return is_single(n) ? single : value;
}

/* A scalar exponent needs just one of the methods. An element of a stored array is a scalar and one
 * of a pending array is not, so complex_pow must choose as this does. */
static parts by_scalar(parts base, parts exponent) {
    double value = scalar_value(exponent.re);
    bool real = scalar_value(exponent.im) == 0;
    if (real && value == 0.5)
        return complex_sqrt(base);
    if (!real || value != trunc(value) || fabs(value) >= WHOLE_LIMIT)
        return by_logarithm(base, exponent);
    parts power = multiply_out(base, number(base.re, fabs(value)), (int)fabs(value));
    return value < 0 ? invert_power(base, power) : power;
}

parts complex_pow(parts base, parts exponent) {
    if (is_scalar(exponent.re) && is_scalar(exponent.im))
        return by_scalar(base, exponent);
    node *count = of(OP_ABS, exponent.re);
    node *whole = both(of_two(OP_EQUAL, of(OP_ROUND, count), count), is_zero(exponent.im));
    parts power = multiply_out(base, count, WHOLE_LIMIT - 1);
    power = choose_parts(with(OP_LESS, exponent.re, 0), invert_power(base, power), power);
    node *is_half = both(with(OP_EQUAL, exponent.re, 0.5), is_zero(exponent.im));
    return choose_parts(both(whole, with(OP_LESS, count, WHOLE_LIMIT)), power,
                        choose_parts(is_half, complex_sqrt(base), by_logarithm(base, exponent)));
}
