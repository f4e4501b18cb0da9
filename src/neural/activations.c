/* Activations. A choice between formulas is a `where`, so that the gradient at a corner is
 * PyTorch's, and the side not taken adds nothing to it. */
#include <math.h>

#include "neural/neural.h"

/* Beyond this, GELU and its slope round to those of ReLU in either form and any dtype. */
static const double gelu_reach = 10;

static jf_var rectified(jf_var x) {
    return jf_where(jf_less_equal(x, jf_real(0)), jf_real(0), x);
}

static jf_var relu(jf_var x) {
    array_facts facts;
    CHECK_OR_REFUSE(float_facts("the input", x, &facts));
    return rectified(in_dtype(x, facts.dtype));
}

static jf_var hardtanh(jf_var x, double low, double high) {
    array_facts facts;
    CHECK_OR_REFUSE(float_facts("the input", x, &facts));
    CHECK_OR_REFUSE(check_range("the upper bound", high, low, INFINITY));
    jf_var least = jf_real(low), most = jf_real(high);
    x = in_dtype(x, facts.dtype);
    return jf_where(jf_less_equal(x, least), least, jf_where(jf_greater_equal(x, most), most, x));
}

/* The exponential is at most 1, so both tails and their slopes keep their relative accuracy. */
static jf_var sigmoid(jf_var x) {
    array_facts facts;
    CHECK_OR_REFUSE(float_facts("the input", x, &facts));
    x = widened(x, &facts);
    jf_var one = jf_real(1), negative = jf_less(x, jf_real(0));
    jf_var small = jf_exp(jf_where(negative, x, jf_negative(x)));
    return in_dtype(jf_divide(jf_where(negative, small, one), jf_add(one, small)), facts.dtype);
}

static jf_var approximate_erf(jf_var x) {
    const double slope = M_2_SQRTPI * M_SQRT1_2;
    jf_var factor = jf_add(jf_multiply(jf_square(x), jf_real(0.044715 * slope)), jf_real(slope));
    return jf_tanh(jf_multiply(x, factor));
}

static jf_var gelu(jf_var x, bool approximate) {
    array_facts facts;
    CHECK_OR_REFUSE(float_facts("the input", x, &facts));
    x = widened(x, &facts);
    jf_var step = approximate ? approximate_erf(x) : jf_erf(jf_multiply(x, jf_real(M_SQRT1_2)));
    jf_var near = jf_multiply(jf_multiply(x, jf_real(0.5)), jf_add(step, jf_real(1)));
    jf_var is_far = jf_greater(jf_abs(x), jf_real(gelu_reach));
    return in_dtype(jf_where(is_far, rectified(x), near), facts.dtype);
}

static jf_var softmax(jf_var x, int axis, bool logarithm) {
    array_facts facts;
    CHECK_OR_REFUSE(float_facts("the input", x, &facts));
    CHECK_OR_REFUSE(facts_axis("softmax", &facts, facts.rank, axis, &axis));
    if (!facts.size)
        return jf_copy(x);
    x = widened(x, &facts);
    jf_var shifted = jf_subtract(x, softmax_shift(x, axis)), powers = jf_exp(shifted);
    jf_var total = jf_sum(powers, JF_LIST(axis), true);
    return in_dtype(logarithm ? jf_subtract(shifted, jf_log(total)) : jf_divide(powers, total),
                    facts.dtype);
}

jf_var jf_relu(jf_var x) {
    COMPOSE("relu", relu(x), x);
}

jf_var jf_hardtanh(jf_var x, double low, double high) {
    COMPOSE("hardtanh", hardtanh(x, low, high), x);
}

jf_var jf_sigmoid(jf_var x) {
    COMPOSE("sigmoid", sigmoid(x), x);
}

jf_var jf_gelu(jf_var x, bool tanh_approximation) {
    COMPOSE("gelu", gelu(x, tanh_approximation), x);
}

jf_var jf_softmax(jf_var x, int axis) {
    COMPOSE("softmax", softmax(x, axis, false), x);
}

jf_var jf_log_softmax(jf_var x, int axis) {
    COMPOSE("log_softmax", softmax(x, axis, true), x);
}
