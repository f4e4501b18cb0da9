/* The table of functions, and the measure of an error. */
#include "functions.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define PROMISED 3.5
#define UNARY(name, bound)                                                                         \
    { #name, bound, jf_##name, name##l, name, NULL, NULL }
#define BINARY(name, bound)                                                                        \
    { #name, bound, NULL, NULL, NULL, jf_##name, name##l }

static long double logaddexpl(long double x, long double y) {
    return x == y ? x + logl(2) : fmaxl(x, y) + log1pl(expl(-fabsl(x - y)));
}

/* exp and log are held to less, because so much is built on them. */
const math_function functions[FUNCTION_COUNT] = {
    UNARY(exp, 1.25),        UNARY(expm1, PROMISED),      UNARY(log, 1.5),
    UNARY(log1p, PROMISED),  UNARY(log2, PROMISED),       UNARY(log10, PROMISED),
    UNARY(sin, PROMISED),    UNARY(cos, PROMISED),        UNARY(tan, PROMISED),
    UNARY(asin, PROMISED),   UNARY(acos, PROMISED),       UNARY(atan, PROMISED),
    UNARY(sinh, PROMISED),   UNARY(cosh, PROMISED),       UNARY(tanh, PROMISED),
    UNARY(asinh, PROMISED),  UNARY(acosh, PROMISED),      UNARY(atanh, PROMISED),
    BINARY(atan2, PROMISED), BINARY(pow, PROMISED),       UNARY(exp2, PROMISED),
    UNARY(cbrt, PROMISED),   UNARY(erf, PROMISED),        UNARY(erfc, PROMISED),
    BINARY(hypot, 1.5),      BINARY(logaddexp, PROMISED), BINARY(fmod, 0),
};

int function_index(const char *name) {
    for (int i = 0; i < FUNCTION_COUNT; i++)
        if (strcmp(functions[i].name, name) == 0)
            return i;
    return -1;
}

long double reference(const math_function *function, double x, double y) {
    return function->unary ? function->unary_reference(x) : function->binary_reference(x, y);
}

/* logaddexp adds two terms, which cancel where the greater operand is a little below 0. */
double error_scale(const math_function *function, double x, double y) {
    if (function->binary != jf_logaddexp)
        return 0;
    return fmax(fabs(fmax(x, y)), log1p(exp(-fabs(x - y))));
}

double ulp_error(jf_dtype dtype, double got, long double want, double scale) {
    const bool single = dtype == JF_FLOAT32;
    const double rounded = single ? (float)want : (double)want;
    if (!isfinite(got) || !isfinite(rounded) || want == 0)
        return same_number(got, rounded) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(rounded) && scale == 0)
        return INFINITY;
    const int own = ilogbl(fmaxl(fabsl(want), scale));
    const int lowest = (single ? FLT_MIN_EXP : DBL_MIN_EXP) - 1;
    const int exponent = own < lowest ? lowest : own;
    const int digits = single ? FLT_MANT_DIG : DBL_MANT_DIG;
    return (double)ldexpl(fabsl(got - want), digits - 1 - exponent);
}

bool same_number(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}
