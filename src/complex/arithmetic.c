/* Products, quotients and the square root. */
#include "complex/formula.h"

parts complex_multiply(parts a, parts b) {
    return (parts){minus(times(a.re, b.re), times(a.im, b.im)),
                   plus(times(a.re, b.im), times(a.im, b.re))};
}

/* The products with b's imaginary 0 are zeros even where a is infinite. They are kept because they
 * decide the sign of a zero, and so the side of a branch cut, as they do in NumPy. */
parts complex_multiply_real(parts a, node *b) {
    node *zero = number(b, 0);
    return (parts){minus(times(a.re, b), signed_as(zero, a.im)),
                   plus(times(a.im, b), signed_as(zero, a.re))};
}

parts complex_square(parts z) {
    return complex_multiply(z, z);
}

static node *rough_size(parts z) {
    return plus(of(OP_ABS, z.re), of(OP_ABS, z.im));
}

/* Numbers of a size below LARGE are multiplied by it, and others by a quarter. Then no sum of them
 * overflows, and none that is big enough to matter is subnormal. */
static node *is_raised(node *size) {
    return with(OP_LESS, size, LARGE);
}

static node *safe_factor(node *size) {
    return replace(is_raised(size), LARGE, number(size, 0.25));
}

/* Smith's method: with `along` a multiple of b whose longer part is 1, a / b is
 * a conj(along) / length. */
typedef struct divisor {
    parts along;
    node *length;
} divisor;

static divisor prepare_divisor(parts b) {
    node *upright = of_two(OP_LESS, of(OP_ABS, b.re), of(OP_ABS, b.im));
    node *longer = choose(upright, b.im, b.re), *shorter = choose(upright, b.re, b.im);
    node *ratio = over(shorter, replace(is_zero(longer), 1, longer));
    return (divisor){{choose(upright, ratio, number(ratio, 1)), replace(upright, 1, ratio)},
                     plus(longer, times(shorter, ratio))};
}

parts complex_divide(parts a, parts b) {
    node *factor = safe_factor(plus(rough_size(a), rough_size(b)));
    a = scaled(a, factor);
    divisor by = prepare_divisor(scaled(b, factor));
    return (parts){over(plus(times(a.re, by.along.re), times(a.im, by.along.im)), by.length),
                   over(minus(times(a.im, by.along.re), times(a.re, by.along.im)), by.length)};
}

parts complex_reciprocal(parts z) {
    node *factor = safe_factor(rough_size(z));
    divisor by = prepare_divisor(scaled(z, factor));
    parts top = scaled(by.along, factor);
    return (parts){over(top.re, by.length), of(OP_NEGATIVE, over(top.im, by.length))};
}

/* A part that is infinite beside a finite one gives the direction of its axis. */
static node *direction(node *part, node *other, node *length) {
    return choose(both(of(OP_ISINF, part), of(OP_ISFINITE, other)), of(OP_SIGN, part),
                  replace(is_zero(length), 0, over(part, length)));
}

parts complex_sign(parts z) {
    z = scaled(z, safe_factor(rough_size(z)));
    node *length = magnitude(z);
    return (parts){direction(z.re, z.im, length), direction(z.im, z.re, length)};
}

/* The longer part of the root is sqrt((|x| + |z|) / 2), and twice the parts' product is y. */
parts complex_sqrt(parts z) {
    node *size = rough_size(z), *height = of(OP_ABS, z.im);
    parts safe = scaled(z, safe_factor(size));
    node *root = of(OP_SQRT, with(OP_MULTIPLY, plus(of(OP_ABS, safe.re), magnitude(safe)), 0.5));
    node *longer = times(root, replace(is_raised(size), 1 / sqrt(LARGE), number(root, 2)));
    node *shorter = replace(is_zero(longer), 0, over(height, plus(longer, longer)));

    node *left = with(OP_LESS, z.re, 0), *tall = of(OP_ISINF, z.im);
    return (parts){choose(tall, height, choose(left, shorter, longer)),
                   signed_as(choose(tall, height, choose(left, longer, shorter)), z.im)};
}
