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

/* exp and log are held to less, because so much is built on them. */
const math_function functions[FUNCTION_COUNT] = {
    UNARY(exp, 1.25),       UNARY(expm1, PROMISED), UNARY(log, 1.5),         UNARY(log1p, PROMISED),
    UNARY(log2, PROMISED),  UNARY(log10, PROMISED), UNARY(sin, PROMISED),    UNARY(cos, PROMISED),
    UNARY(tan, PROMISED),   UNARY(asin, PROMISED),  UNARY(acos, PROMISED),   UNARY(atan, PROMISED),
    UNARY(sinh, PROMISED),  UNARY(cosh, PROMISED),  UNARY(tanh, PROMISED),   UNARY(asinh, PROMISED),
    UNARY(acosh, PROMISED), UNARY(atanh, PROMISED), BINARY(atan2, PROMISED), BINARY(pow, PROMISED),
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

double ulp_error(jf_dtype dtype, double got, long double want) {
    const bool single = dtype == JF_FLOAT32;
    const double rounded = single ? (float)want : (double)want;
    if (!isfinite(got) || !isfinite(rounded) || want == 0)
        return same_number(got, rounded) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(rounded))
        return INFINITY;
    const int lowest = (single ? FLT_MIN_EXP : DBL_MIN_EXP) - 1;
    const int exponent = ilogbl(want) < lowest ? lowest : ilogbl(want);
    const int digits = single ? FLT_MANT_DIG : DBL_MANT_DIG;
    return (double)ldexpl(fabsl(got - want), digits - 1 - exponent);
}

bool same_number(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}
