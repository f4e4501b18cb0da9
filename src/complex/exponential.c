/* The exponentials and the hyperbolic functions of z = x + iy. */
#include "complex/formula.h"

/* log(2) less its float32 and its float64 value. */
#define LOG_2_REST_32 (-0x1.05c610ca86c39p-29)
#define LOG_2_REST_64 0x1.abc9e3b39803fp-56

static parts unit_at(node *angle) {
    return (parts){of(OP_COS, angle), of(OP_SIN, angle)};
}

static node *has_endless_x_and_no_angle(parts z) {
    return both(of(OP_ISINF, z.re), of(OP_LOGICAL_NOT, of(OP_ISFINITE, z.im)));
}

/* The real exponential `op` of x is `rest` times `factor` twice. The factor is 1 unless x is steep:
 * then the exponential may overflow when its product with a sine or a cosine does not. */
typedef struct growth {
    node *steep, *rest, *factor;
} growth;

static growth growth_of(op_code op, node *x) {
    /* Two steps leave a finite rest of every x for which the least sine gives a finite product. */
    const double unit = op == OP_EXP2 ? LOG_2 : 1, step = round((is_single(x) ? 53 : 380) / unit);
    node *steep = with(OP_GREATER, x, (is_single(x) ? 88 : 709) / unit);
    return (growth){steep, of(op, choose(steep, with(OP_SUBTRACT, x, 2 * step), x)),
                    replace(steep, op == OP_EXP2 ? exp2(step) : exp(step), number(x, 1))};
}

/* The real exponential `op` of x, times `unit`, which is the direction that y gives. */
static parts grow(op_code op, parts z, parts unit) {
    growth size = growth_of(op, z.re);
    parts result = scaled(scaled(scaled(unit, size.factor), size.rest), size.factor);

    /* The size is 0 or infinite whatever the angle. */
    node *lost = has_endless_x_and_no_angle(z);
    node *flat = either(is_zero(z.im), both(lost, with(OP_LESS, z.re, 0)));
    return (parts){choose(lost, size.rest, result.re),
                   choose(flat, signed_as(number(z.im, 0), z.im), result.im)};
}

parts complex_exp(parts z) {
    return grow(OP_EXP, z, unit_at(z.im));
}

/* The angle y log(2) is turned through in two parts, since rounding it would cost |y| ULP. */
parts complex_exp2(parts z) {
    node *factor = number(z.im, LOG_2), *angle = times(z.im, factor);
    node *rest = plus(product_error(z.im, factor, angle),
                      with(OP_MULTIPLY, z.im, is_single(z.im) ? LOG_2_REST_32 : LOG_2_REST_64));
    return grow(OP_EXP2, z, complex_multiply(unit_at(angle), unit_at(rest)));
}

/* Where exp(z) is near 1, the real part is expm1(x) cos(y) - sin(y)^2 / (1 + cos(y)). */
parts complex_expm1(parts z) {
    parts unit = unit_at(z.im), whole = grow(OP_EXP, z, unit);
    node *near = both(with(OP_LESS, of(OP_ABS, z.re), 1), with(OP_GREATER, unit.re, 0.5));
    node *drop = over(of(OP_SQUARE, unit.im), with(OP_ADD, unit.re, 1));

    /* Adding 0 makes -0 into 0. */
    node *small = with(OP_ADD, minus(times(of(OP_EXPM1, z.re), unit.re), drop), 0);
    return (parts){choose(near, small, with(OP_SUBTRACT, whole.re, 1)), whole.im};
}

/* of_re(x) cos(y) + i of_im(x) sin(y), where one is the real sinh and the other the real cosh. For
 * a steep x both are half of exp(|x|) in size. */
static parts hyperbolic(op_code of_re, op_code of_im, parts z) {
    growth size = growth_of(OP_EXP, of(OP_ABS, z.re));
    node *even = with(OP_MULTIPLY, size.rest, 0.5), *odd = signed_as(even, z.re);
    parts real =
        choose_parts(size.steep, of_re == OP_SINH ? (parts){odd, even} : (parts){even, odd},
                     (parts){of(of_re, z.re), of(of_im, z.re)});
    parts unit = unit_at(z.im);
    unit.re = replace(has_endless_x_and_no_angle(z), 1, unit.re);
    return scaled(pairwise(OP_PRODUCT_OR_ZERO, scaled(unit, size.factor), real), size.factor);
}

parts complex_sinh(parts z) {
    return hyperbolic(OP_SINH, OP_COSH, z);
}

parts complex_cosh(parts z) {
    return hyperbolic(OP_COSH, OP_SINH, z);
}

/* Kahan's: with t = tan(y), s = sinh(x) and b = 1 + t^2, it is (b s cosh(x) + it) / (1 + b s^2).
 * Far from the imaginary axis that is 1 in size, plus 4i exp(-2 |x|) t / b. */
parts complex_tanh(parts z) {
    node *t = of(OP_TAN, z.im), *s = of(OP_SINH, z.re), *size = of(OP_ABS, z.re);
    node *b = with(OP_ADD, of(OP_SQUARE, t), 1), *s_squared = of(OP_SQUARE, s);
    node *cosh = of(OP_SQRT, with(OP_ADD, s_squared, 1));
    node *far = both(with(OP_GREATER, size, is_single(size) ? 10 : 20), of(OP_ISFINITE, z.im));
    node *bottom = with(OP_ADD, times(b, s_squared), 1);
    node *re = over(times(b, times(s, cosh)), bottom);
    node *faded = times(with(OP_MULTIPLY, t, 4), of(OP_EXP, with(OP_MULTIPLY, size, -2)));
    node *im = over(choose(far, faded, t), choose(far, b, bottom));

    node *endless = of(OP_ISINF, z.re);
    return (parts){choose(either(far, endless), of(OP_SIGN, z.re), choose(is_zero(z.re), z.re, re)),
                   choose(either(endless, is_zero(z.im)), signed_as(number(im, 0), z.im), im)};
}
