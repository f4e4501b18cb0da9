/* Elementwise functions that hold values to bounds, or compare them within a tolerance. */
#include "api/compose.h"

static int kind_rank(jf_dtype dtype) {
    return dtype == JF_BOOL ? 0 : dtype_is_integer(dtype) ? 1 : dtype_is_float(dtype) ? 2 : 3;
}

/* The least or the greatest value of an integer dtype. */
static weak_scalar integer_limit(jf_dtype dtype, bool greatest) {
    bool is_signed = dtypes[dtype].kind == KIND_SIGNED;
    uint64_t top = UINT64_MAX >> (64 - 8 * dtypes[dtype].size + is_signed);
    if (greatest)
        return (weak_scalar){top > INT64_MAX ? JF_UINT64 : JF_INT64, .natural = top};
    return (weak_scalar){JF_INT64, .natural = is_signed ? ~top : 0};
}

/* A cast between integers that stops at the limits of `to`, where a plain one would wrap. */
static jf_var saturated(jf_var x, jf_dtype from, jf_dtype to) {
    weak_scalar least = integer_limit(to, false), greatest = integer_limit(to, true);
    if (integer_limit(from, false).integer < least.integer)
        x = jf_maximum(x, jf_int(least.integer));
    if (integer_limit(from, true).natural > greatest.natural)
        x = jf_minimum(x, jf_uint(greatest.natural));
    return jf_astype(x, to);
}

/* `op` is the maximum for a lower bound, and the minimum for an upper one. */
static jf_var bounded(jf_var x, op_code op, jf_var bound) {
    if (!bound.id)
        return x;
    array_facts values, limit;
    CHECK_OR_REFUSE(facts_of(x, &values));
    CHECK_OR_REFUSE(facts_of(bound, &limit));
    bool integers = dtype_is_integer(values.dtype) && dtype_is_integer(limit.dtype);
    if (limit.weak) {
        bool is_slack = integers && (weak_real(&limit.value) < 0) == (op == OP_MAXIMUM);
        if (is_slack && !weak_fits(&limit.value, values.dtype))
            return x;
    } else if (!values.weak && limit.dtype != values.dtype &&
               kind_rank(limit.dtype) <= kind_rank(values.dtype)) {
        bound =
            integers ? saturated(bound, limit.dtype, values.dtype) : jf_astype(bound, values.dtype);
    }
    return apply_op(op, (jf_var[]){x, bound});
}

/* A bound of a higher kind promotes `x` before either bound is cast to it. */
static jf_var clip(jf_var x, jf_var low, jf_var high) {
    const jf_var operands[] = {x, low.id ? low : x, high.id ? high : x};
    array_facts facts;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    jf_dtype common;
    CHECK_OR_REFUSE(jf_result_type(3, operands, &common));
    bool promotes = facts.weak;
    for (int k = 1; k < 3; k++) {
        jf_dtype dtype;
        CHECK_OR_REFUSE(jf_dtype_of(operands[k], &dtype));
        promotes |= kind_rank(dtype) > kind_rank(facts.dtype);
    }
    jf_var value = promotes ? jf_full(x, common, facts.rank, facts.shape) : x;
    jf_var result = bounded(bounded(value, OP_MAXIMUM, low), OP_MINIMUM, high);
    return result.id == x.id ? jf_copy(x) : result;
}

jf_var jf_clip(jf_var x, jf_var low, jf_var high) {
    COMPOSE("clip", clip(x, low, high), x, low, high);
}

static jf_var is_close(jf_var a, jf_var b, double relative, double absolute, bool equal_nan) {
    array_facts facts;
    CHECK_OR_REFUSE(facts_of(b, &facts));
    if (kind_rank(facts.dtype) < kind_rank(JF_FLOAT64))
        b = facts.weak ? jf_real(weak_real(&facts.value)) : jf_astype(b, JF_FLOAT64);
    jf_var distance = jf_abs(jf_subtract(a, b));
    jf_var tolerance = jf_add(jf_real(absolute), jf_multiply(jf_real(relative), jf_abs(b)));
    if (facts.weak) {
        jf_dtype dtype;
        CHECK_OR_REFUSE(jf_dtype_of(distance, &dtype));
        tolerance = jf_astype(tolerance, dtype);
    }
    jf_var near = jf_logical_and(jf_less_equal(distance, tolerance), jf_isfinite(b));
    jf_var close = jf_logical_or(near, jf_equal(a, b));
    return equal_nan ? jf_logical_or(close, jf_logical_and(jf_isnan(a), jf_isnan(b))) : close;
}

jf_var jf_isclose(jf_var a, jf_var b, double relative, double absolute, bool equal_nan) {
    COMPOSE("isclose", is_close(a, b, relative, absolute, equal_nan), a, b);
}
