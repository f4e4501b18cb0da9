/* The functions of complex numbers from C, against the C library's. */
#include <complex.h>
#include <float.h>
#include <math.h>

#include "core/support.h"

enum {
    SIDE = 7,
    POINTS = SIDE * SIDE,
};

typedef double complex number;

static number points[POINTS];

static jf_var grid(jf_dtype dtype) {
    const double steps[SIDE] = {-9, -1.5, -0.25, 0x1p-12, 0.75, 2, 3};
    for (int i = 0; i < POINTS; i++)
        points[i] = steps[i / SIDE] + steps[i % SIDE] * I;
    return jf_astype(jf_asarray(points, JF_COMPLEX128, JF_LIST(POINTS)), dtype);
}

static void check_near(jf_var x, jf_dtype dtype, double ulps, number (*reference)(number)) {
    const double tolerance = ulps * (dtype == JF_COMPLEX64 ? FLT_EPSILON : DBL_EPSILON);
    number got[POINTS] = {0};
    CHECK(jf_read(jf_astype(x, JF_COMPLEX128), got, sizeof got) == JF_OK);
    for (int i = 0; i < POINTS; i++)
        CHECK(cabs(got[i] - reference(points[i])) <= tolerance * cabs(reference(points[i])));
}

static number inverse_cube(number z) {
    return 1 / (z * z * z);
}

static number self_power(number z) {
    return cpow(z, z);
}

static void functions_agree_with_the_c_library(void) {
    const struct {
        jf_var (*ours)(jf_var);
        number (*theirs)(number);
    } functions[] = {
        {jf_conj, conj},  {jf_sqrt, csqrt},   {jf_exp, cexp},     {jf_log, clog},
        {jf_sin, csin},   {jf_cos, ccos},     {jf_tan, ctan},     {jf_sinh, csinh},
        {jf_cosh, ccosh}, {jf_tanh, ctanh},   {jf_asin, casin},   {jf_acos, cacos},
        {jf_atan, catan}, {jf_asinh, casinh}, {jf_acosh, cacosh}, {jf_atanh, catanh},
    };
    const jf_dtype dtypes[] = {JF_COMPLEX64, JF_COMPLEX128};
    for (int k = 0; k < COUNT(dtypes); k++) {
        const jf_var z = grid(dtypes[k]);
        for (int i = 0; i < COUNT(functions); i++)
            check_near(functions[i].ours(z), dtypes[k], 8, functions[i].theirs);
        check_near(jf_pow(z, jf_int(-3)), dtypes[k], 8, inverse_cube);
        check_near(jf_divide(z, jf_pow(z, jf_int(4))), dtypes[k], 8, inverse_cube);
        check_near(jf_pow(z, jf_real(0.5)), dtypes[k], 8, csqrt);
        check_near(jf_pow(z, z), dtypes[k], 100, self_power);
    }
}

static void nothing_overflows_on_the_way(void) {
    const jf_var huge = ARRAY(number, JF_COMPLEX128, DBL_MAX + DBL_MAX * I);
    const jf_var tiny = ARRAY(number, JF_COMPLEX128, 3 * DBL_TRUE_MIN + 4 * DBL_TRUE_MIN * I);
    CHECK_ELEMENTS(jf_divide(huge, huge), number, 1);
    CHECK_ELEMENTS(jf_divide(tiny, tiny), number, 1);
    CHECK_ELEMENTS(jf_abs(tiny), double, 5 * DBL_TRUE_MIN);
    CHECK_ELEMENTS(jf_sign(tiny), number, 0.6 + 0.8 * I);
    CHECK_ELEMENTS(jf_isfinite(jf_sqrt(huge)), bool, true);
}

static void empty_arrays_and_scalars_are_operands(void) {
    const jf_var none = jf_asarray(points, JF_COMPLEX128, JF_LIST(0, 3));
    CHECK(jf_read(jf_acosh(jf_pow(none, none)), points, 0) == JF_OK);
    CHECK(jf_read(jf_log1p(jf_pow(none, jf_int(-5))), points, 0) == JF_OK);
    CHECK_ELEMENTS(jf_pow(jf_complex(1, 1), jf_int(5)), number, -4 - 4 * I);
    CHECK_ELEMENTS(jf_pow(jf_complex(0, 0), jf_complex(0, 0)), number, 1);
}

static void ops_of_real_numbers_alone_are_refused(void) {
    const jf_var z = grid(JF_COMPLEX64);
    CHECK_REFUSED(jf_maximum(z, z), JF_ERROR_TYPE, "maximum: is not defined for complex64");
    CHECK_REFUSED(jf_floor(z), JF_ERROR_TYPE, "floor: is not defined for complex64");
    CHECK_REFUSED(jf_fma(z, z, z), JF_ERROR_TYPE, "fma: is not defined for complex64");
}

int main(void) {
    set_option("tier", "tcc");
    RUN_SCOPED(functions_agree_with_the_c_library);
    RUN_SCOPED(nothing_overflows_on_the_way);
    RUN_SCOPED(empty_arrays_and_scalars_are_operands);
    RUN_SCOPED(ops_of_real_numbers_alone_are_refused);
    return finish();
}
