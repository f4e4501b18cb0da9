/* jf_elementwise's text: generic math, errors, and what must not get into a shared kernel. */
#include "tiers.h"

#include <math.h>

static jf_var of_floats(const char *expression) {
    jf_var x = FLOATS(-4, 0, 9);
    return apply(expression, 1, &x);
}

static void math_follows_its_arguments_type(void) {
    CHECK_ELEMENTS(of_floats("sizeof fabs(@x) + sizeof pow(@x, 2) + sizeof fmax(@x, 0) +"
                             "sizeof abs(@x) + sizeof exp(@x) + sizeof floor(@x) + sizeof(@T) +"
                             "100 * sizeof exp((double)@x)"),
                   float, 828, 828, 828);
    CHECK_ELEMENTS(of_floats("pow(@x, 2) + sqrt(abs(@x)) + fmax(@x, 0) + floor(@x / 2)"), float, 16,
                   0, 97);
    CHECK_ELEMENTS(of_floats("fmin(NAN, @x) + fmax(@x, NAN) + copysign(1, @x) + fma(@x, 2, 1)"),
                   float, -16, 2, 38);
    CHECK_ELEMENTS(of_floats("isnan(sqrt(@x)) + 2 * isinf(1 / @x) + 4 * signbit(@x) +"
                             "8 * isfinite(log(@x))"),
                   float, 5, 2, 8);
    jf_var wide = INTEGERS(-INT64_MAX, INT64_MAX - 2);
    CHECK_INTEGERS(apply("fmax(abs(@x), 0) - 1", 1, &wide), INT64_MAX - 1, INT64_MAX - 3);
}

static void calls_with_constants_give_libm_s_bits(void) {
    volatile float half = 0.5F, ten = 10;
    float sum = tanhf(half) + erff(half);
    CHECK_ELEMENTS(of_floats("tanh(0.5f) + erf(0.5f) + pow(10.0f, @x)"), float, sum + powf(ten, -4),
                   sum + 1, sum + powf(ten, 9));
}

static void an_expression_may_span_lines(void) {
    CHECK_ELEMENTS(of_floats("#include <math.h>\n"
                             "fmax // the larger\n\n\n"
                             "(@for(k, 0, 3,\n"
                             "   @x +\n"
                             ") 0, /* of this\n"
                             "and */ ')' - ')')"),
                   float, 0, 0, 27);
}

static void errors_name_and_quote_the_line(void) {
    CHECK_REFUSED(of_floats("@x +\n\n  nothing * 2"), JF_ERROR_COMPILE, "mine:3: error: 'nothing'");
    CHECK_CONTAINS(jf_last_error(), "\n    3 | nothing * 2");
    CHECK_REFUSED(of_floats("@x +"), JF_ERROR_COMPILE, "mine:1: error");
    CHECK_REFUSED(of_floats("undeclared(@x)"), JF_ERROR_COMPILE, "mine:1: error: implicit");
    CHECK_REFUSED(of_floats("@x & 1"), JF_ERROR_COMPILE, "mine:1: error");
    CHECK_REFUSED(of_floats("@y"), JF_ERROR_TEMPLATE, "mine:1:1: error");
    CHECK_REFUSED(of_floats(" // nothing\n"), JF_ERROR_COMPILE, "is empty");
    CHECK_ELEMENTS(of_floats("@x + 1"), float, -3, 1, 10);
}

static void passing_for_one_signature_is_not_passing_for_another(void) {
    jf_var integers[] = {INTEGERS(3), INTEGERS(4)}, real = FLOATS(3);
    CHECK_INTEGERS(apply("in0 & 1", 1, integers), 1);
    CHECK_REFUSED(apply("in0 & 1", 1, &real), JF_ERROR_COMPILE, "mine:1");
    CHECK_INTEGERS(apply("in1", 2, integers), 4);
    CHECK_REFUSED(apply("in1", 1, integers), JF_ERROR_COMPILE, "mine:1");
}

static void nothing_reaches_past_the_parentheses(void) {
    CHECK_REFUSED(of_floats("@x) + (1"), JF_ERROR_COMPILE, "closes nothing");
    CHECK_REFUSED(of_floats("0); } float other(void) { return (1"), JF_ERROR_COMPILE, "closes");
    CHECK_REFUSED(of_floats("(@x"), JF_ERROR_COMPILE, "lacks a ')'");
    CHECK_REFUSED(of_floats("@x\n#define in0 1"), JF_ERROR_COMPILE, "mine:2: error");
    CHECK_REFUSED(of_floats("@define(A, 1)\n@x"), JF_ERROR_COMPILE, "a directive");
    CHECK_REFUSED(of_floats("#undef fabs\n@x"), JF_ERROR_COMPILE, "a directive");
    CHECK_REFUSED(of_floats("_Pragma(\"pack(1)\") @x"), JF_ERROR_COMPILE, "a directive");
    CHECK_REFUSED(of_floats("@x /@@* ( *@@/ ) + (1 /@@* ) *@@/"), JF_ERROR_COMPILE, "a comment");
    CHECK_REFUSED(of_floats("@x \\"), JF_ERROR_COMPILE, "a stray");
    CHECK_REFUSED(of_floats("@x + \""), JF_ERROR_COMPILE, "a literal that does not end");
}

static jf_var with_names(const char *name, const char *first, const char *second) {
    jf_elementwise_op op = {.size = sizeof op,
                            .name = name,
                            .input_count = 2,
                            .input_names = (const char *[]){first, second},
                            .expression = "@a - @in0"};
    return jf_elementwise(&op, (jf_var[]){INTEGERS(5), INTEGERS(3)});
}

static void names_are_checked(void) {
    CHECK_INTEGERS(with_names("odd \"name\" \\ @x\n*/", "a", "in0"), 2);
    CHECK_REFUSED(with_names("", "a", "in0"), JF_ERROR_VALUE, "needs a name");
    CHECK_REFUSED(with_names("op", "a", "a"), JF_ERROR_VALUE, "two inputs are named 'a'");
    CHECK_REFUSED(with_names("op", "a", "T"), JF_ERROR_VALUE, "'T' is reserved");
    CHECK_REFUSED(with_names("op", "a", "out"), JF_ERROR_VALUE, "'out' is reserved");
    CHECK_REFUSED(with_names("op", "a", "1b"), JF_ERROR_VALUE, "identifier");
    CHECK_REFUSED(with_names("op", "a", NULL), JF_ERROR_VALUE, "identifier");
}

int main(void) {
    RUN_ON_BOTH_TIERS(math_follows_its_arguments_type);
    RUN_ON_BOTH_TIERS(calls_with_constants_give_libm_s_bits);
    RUN_ON_BOTH_TIERS(an_expression_may_span_lines);
    RUN_ON_BOTH_TIERS(errors_name_and_quote_the_line);
    RUN_ON_BOTH_TIERS(names_are_checked);
    RUN_SCOPED(passing_for_one_signature_is_not_passing_for_another);
    RUN_SCOPED(nothing_reaches_past_the_parentheses);
    return finish();
}
