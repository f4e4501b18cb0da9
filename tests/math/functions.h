/* The functions under test, each with its reference, and the measure of an error. */
#ifndef JF_TESTS_MATH_FUNCTIONS_H
#define JF_TESTS_MATH_FUNCTIONS_H

#include <jitfuse.h>

/* The pointers of the other arity are NULL. */
typedef struct math_function {
    const char *name;
    double bound; /* in ULP */
    jf_var (*unary)(jf_var);
    long double (*unary_reference)(long double);
    double (*quick_reference)(double); /* precise enough for float32 */
    jf_var (*binary)(jf_var, jf_var);
    long double (*binary_reference)(long double, long double);
} math_function;

enum {
    FUNCTION_COUNT = 27
};

extern const math_function functions[FUNCTION_COUNT];

/* The position in `functions`, or -1. */
int function_index(const char *name);

long double reference(const math_function *function, double x, double y);

/* The size in whose last place the error is measured, if the result is smaller. Nearly always 0. */
double error_scale(const math_function *function, double x, double y);

/* The distance from `got` to `want`, in units in the last place of `want` as a `dtype`. It is
 * infinite if they differ in sign, in being NaN or in overflowing, or if `want` is exactly zero and
 * `got` is not. */
double ulp_error(jf_dtype dtype, double got, long double want, double scale);

/* Whether the two have the same bits, or are both NaN. */
bool same_number(double a, double b);

#endif
