/* The logarithms of z = x + iy, and the inverse functions that are logarithms at heart. */
#include "complex/formula.h"

#define HALF_PI 0x1.921fb54442d18p0
#define LOG_10 0x1.26bb1bbb55516p1

typedef struct base {
    op_code log;
    double log_of_e, log_of_2;
} base;

static const base natural = {OP_LOG, 1, LOG_2};

static node *in_base(base to, node *natural_log) {
    return to.log == OP_LOG ? natural_log : with(OP_MULTIPLY, natural_log, to.log_of_e);
}

/* The real part is half the logarithm of the rounded x^2 + y^2, plus the first-order effect of the
 * roundings, which is all there is next to the unit circle. If x is itself rounded, `x_error`
 * points at what it lacks. */
static parts logarithm(base to, parts z, node *const *x_error) {
    parts sizes = each(OP_ABS, z);
    node *longer = of_two(OP_MAXIMUM, sizes.re, sizes.im);
    node *shorter = of_two(OP_MINIMUM, sizes.re, sizes.im);

    const int shift = is_single(longer) ? 96 : 768;
    node *huge = with(OP_GREATER, longer, ldexp(1, shift / 2));
    node *tiny = with(OP_LESS, longer, ldexp(1, -shift / 2));
    node *factor = replace(huge, ldexp(1, -shift), replace(tiny, ldexp(1, shift), number(z.re, 1)));
    node *offset =
        replace(huge, shift * to.log_of_2, replace(tiny, -shift * to.log_of_2, number(z.re, 0)));

    parts sides = scaled((parts){longer, shorter}, factor), squares = each(OP_SQUARE, sides);
    node *norm = plus(squares.re, squares.im);
    node *lost = plus(product_error(sides.re, sides.re, squares.re),
                      product_error(sides.im, sides.im, squares.im));
    if (x_error) {
        node *x = times(z.re, factor), *error = times(*x_error, factor);
        lost = plus(lost, times(error, plus(plus(x, x), error)));
    }
    node *effect = over(plus(plus(minus(squares.re, norm), squares.im), lost), norm);
    effect = in_base(to, replace(of(OP_ISNAN, effect), 0, effect));
    node *re = plus(with(OP_MULTIPLY, plus(of(to.log, norm), effect), 0.5), offset);
    return (parts){replace(is_infinite(z), INFINITY, re),
                   in_base(to, of_two(OP_ATAN2, z.im, z.re))};
}

parts complex_log(parts z) {
    return logarithm(natural, z, NULL);
}

parts complex_log2(parts z) {
    return logarithm((base){OP_LOG2, 1 / LOG_2, 1}, z, NULL);
}

parts complex_log10(parts z) {
    return logarithm((base){OP_LOG10, 1 / LOG_10, LOG_2 / LOG_10}, z, NULL);
}

parts complex_log1p(parts z) {
    node *sum = with(OP_ADD, z.re, 1), *error = minus(z.re, with(OP_SUBTRACT, sum, 1));
    return logarithm(natural, (parts){sum, z.im}, &error);
}

/* Half of |z|, which never overflows. */
static node *half_magnitude(parts z) {
    return magnitude(scaled(z, number(z.re, 0.5)));
}

/* The real part of asin(z) is the angle of (cosine, x), and its imaginary part is `height` in size.
 */
typedef struct arc {
    node *cosine, *height;
} arc;

/* Kahan's: both are sums of products of the parts of sqrt(1 - z) and sqrt(1 + z), and in the first
 * quadrant nothing in them cancels. For a large z they are |y| and log(2 |z|). */
static arc arc_of(parts z) {
    parts sizes = each(OP_ABS, z);
    parts below = complex_sqrt((parts){minus(number(z.re, 1), sizes.re), sizes.im});
    parts above = complex_sqrt((parts){with(OP_ADD, sizes.re, 1), sizes.im});
    node *cosine = plus(times(below.re, above.re), times(below.im, above.im));
    node *sinh = plus(times(below.re, above.im), times(below.im, above.re));

    node *half = half_magnitude(z), *far = with(OP_GREATER, half, LARGE);
    node *height = of(OP_ASINH, choose(far, half, sinh));

    /* On the imaginary axis the angle is known even if y is NaN. */
    return (arc){replace(is_zero(z.re), 1, choose(far, sizes.im, cosine)),
                 choose(far, with(OP_ADD, height, LOG_2), height)};
}

parts complex_asin(parts z) {
    arc found = arc_of(z);
    return (parts){of_two(OP_ATAN2, z.re, found.cosine), signed_as(found.height, z.im)};
}

parts complex_acos(parts z) {
    arc found = arc_of(z);
    return (parts){of_two(OP_ATAN2, found.cosine, z.re),
                   signed_as(found.height, of(OP_NEGATIVE, z.im))};
}

parts complex_acosh(parts z) {
    arc found = arc_of(z);
    return (parts){found.height, signed_as(of_two(OP_ATAN2, found.cosine, z.re), z.im)};
}

/* For x >= 0 the real part is log1p(4 x / |1 - z|^2) / 4. That divisor underflows right above 1,
 * where the result is log(2 / y) / 2, and overflows for a large z, where it is x / |z|^2. */
parts complex_atanh(parts z) {
    node *x = of(OP_ABS, z.re), *y = of(OP_ABS, z.im), *y_squared = of(OP_SQUARE, y);
    node *gap = minus(number(x, 1), x);
    node *ratio = over(with(OP_MULTIPLY, x, 4), plus(of(OP_SQUARE, gap), y_squared));
    node *re = with(OP_MULTIPLY, of(OP_LOG1P, ratio), 0.25);
    re = choose(both(is_zero(gap), with(OP_LESS, y, 1 / LARGE)),
                with(OP_MULTIPLY, with(OP_SUBTRACT, of(OP_LOG, y), LOG_2), -0.5), re);

    node *half = half_magnitude(z), *far = with(OP_GREATER, half, LARGE);
    re = choose(far, over(over(with(OP_MULTIPLY, x, 0.25), half), half), re);
    re = replace(either(is_zero(x), is_infinite(z)), 0, re);

    node *angle = of_two(OP_ATAN2, plus(y, y), minus(times(gap, with(OP_ADD, x, 1)), y_squared));
    node *im = replace(both(far, of_two(OP_EQUAL, y, y)), HALF_PI, with(OP_MULTIPLY, angle, 0.5));
    return (parts){signed_as(re, z.re), signed_as(im, z.im)};
}
