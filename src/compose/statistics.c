/* Counts, spreads and differences. */
#include <math.h>

#include "api/compose.h"
#include "base/numbers.h"

jf_var jf_count_nonzero(jf_var x, int count, const int64_t *axes, bool keepdims) {
    COMPOSE("count_nonzero", jf_sum(jf_astype(x, JF_BOOL), count, axes, keepdims), x);
}

static jf_var squared_deviations(jf_var x, int count, const int64_t *axes) {
    return jf_square(jf_subtract(x, jf_mean(x, count, axes, true)));
}

/* Two passes, because the mean of the squares less the square of the mean cancels. */
static jf_var spread(jf_var x, int count, const int64_t *axes, bool keepdims, double correction,
                     bool root) {
    array_facts facts;
    uint64_t reduced;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    CHECK_OR_REFUSE(facts_axes("variance", &facts, count, axes, &reduced));
    int64_t length = 1;
    for (int axis = 0; axis < facts.rank; axis++)
        length *= has_axis(reduced, axis) ? facts.shape[axis] : 1;

    jf_dtype real = dtype_of_parts(facts.dtype);
    jf_dtype dtype = dtype_is_float(real) ? real : JF_FLOAT64, working = dtype_widened(dtype);
    jf_var squares =
        dtype_is_complex(facts.dtype)
            ? jf_add(squared_deviations(jf_real_part(x), count, axes),
                     squared_deviations(jf_imag_part(x), count, axes))
            : squared_deviations(real == working ? x : jf_astype(x, working), count, axes);

    /* float32 does not hold every count, so the division is in float64, as a mean's is. */
    double freedom = (double)length - correction;
    jf_var total = jf_astype(jf_sum(squares, count, axes, keepdims), JF_FLOAT64);
    jf_var variance = jf_astype(jf_divide(total, jf_real(freedom > 0 ? freedom : NAN)), working);
    return jf_astype(root ? jf_sqrt(variance) : variance, dtype);
}

jf_var jf_variance(jf_var x, int count, const int64_t *axes, bool keepdims, double correction) {
    COMPOSE("variance", spread(x, count, axes, keepdims, correction, false), x);
}

jf_var jf_std(jf_var x, int count, const int64_t *axes, bool keepdims, double correction) {
    COMPOSE("std", spread(x, count, axes, keepdims, correction, true), x);
}

static jf_var diff(jf_var x, int axis, int order) {
    array_facts facts;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    CHECK_OR_REFUSE(facts_axis("diff", &facts, facts.rank, axis, &axis));
    if (order < 0)
        return REFUSAL(JF_ERROR_VALUE, "diff: the order, %d, is negative", order);
    if (order >= facts.shape[axis] || facts.size == 0) {
        facts.shape[axis] = greater(facts.shape[axis] - order, 0);
        return jf_zeros(facts.dtype, facts.rank, facts.shape);
    }
    if (order == 0)
        return jf_copy(x);
    op_code op = facts.dtype == JF_BOOL ? OP_NOT_EQUAL : OP_SUBTRACT;
    for (int k = 0; k < order; k++) {
        const jf_var sides[] = {jf_slice(x, axis, 1, JF_NONE, 1), jf_slice(x, axis, 0, -1, 1)};
        jf_var next = apply_op(op, sides);
        CHECK_OR_REFUSE(jf_check(next));

        /* The scope would keep every order that the graph's growth has had evaluated. */
        jf_release(sides[0]);
        jf_release(sides[1]);
        if (k)
            jf_release(x);
        x = next;
    }
    return x;
}

jf_var jf_diff(jf_var x, int axis, int order) {
    COMPOSE("diff", diff(x, axis, order), x);
}
