/* Attention: two matrix products, and between them one kernel that scales, masks and normalises. */
#include <float.h>
#include <math.h>

#include "base/numbers.h"
#include "neural/neural.h"

static jf_var masked(jf_var scores, const array_facts *form, jf_var mask) {
    array_facts facts;
    CHECK_OR_REFUSE(facts_of(mask, &facts));
    if (facts.dtype != JF_BOOL && !dtype_is_float(facts.dtype))
        return REFUSAL(JF_ERROR_TYPE, "attention: the mask must hold bools or floats, but is %s",
                       describe_facts(&facts).text);
    mask = in_dtype(mask, facts.dtype == JF_BOOL ? JF_BOOL : form->dtype);
    if (jf_check(jf_broadcast_to(mask, form->rank, form->shape)) == JF_ERROR_VALUE)
        return REFUSAL(JF_ERROR_VALUE, "attention: the mask, %s, does not fit scores of shape %s",
                       describe_facts(&facts).text, describe_shape(form->rank, form->shape).text);
    return facts.dtype == JF_BOOL ? jf_where(mask, scores, jf_real(-INFINITY))
                                  : jf_add(scores, mask);
}

static jf_var causal_mask(int64_t queries, int64_t keys) {
    jf_var diagonals =
        positions_of(&(layout){2, (int64_t[]){queries, keys}, (int64_t[]){-1, 1}, 0});
    if (queries + keys <= INT32_MAX)
        diagonals = jf_astype(diagonals, JF_INT32);
    return jf_less_equal(diagonals, jf_int(keys - queries));
}

/* A softmax that gives zeros for a row of -inf. */
static jf_var weights_from(jf_var scores, jf_dtype dtype) {
    jf_var lowest = jf_real(dtype == JF_FLOAT64 ? -DBL_MAX : -FLT_MAX);
    jf_var powers = jf_exp(jf_subtract(scores, jf_maximum(softmax_shift(scores, -1), lowest)));
    jf_var total = jf_sum(powers, JF_LIST(-1), true);
    return jf_divide(powers, jf_where(jf_equal(total, jf_real(0)), jf_real(1), total));
}

static jf_status check_operands(const array_facts *q, const array_facts *k, const array_facts *v) {
    const char *cause = NULL;
    if (q->rank < 2 || k->rank < 2 || v->rank < 2)
        cause = "each needs two axes or more";
    else if (q->shape[q->rank - 1] != k->shape[k->rank - 1])
        cause = "the queries and the keys differ in width";
    else if (k->shape[k->rank - 2] != v->shape[v->rank - 2])
        cause = "the keys and the values differ in number";
    if (!cause)
        return JF_OK;
    return fail(JF_ERROR_VALUE, "attention: the query is %s, the key %s and the value %s: %s",
                describe_facts(q).text, describe_facts(k).text, describe_facts(v).text, cause);
}

static jf_var attention(jf_var query, jf_var key, jf_var value, jf_var mask, bool causal,
                        jf_var scale) {
    array_facts q, k, v, form;
    CHECK_OR_REFUSE(float_facts("the query", query, &q));
    CHECK_OR_REFUSE(float_facts("the key", key, &k));
    CHECK_OR_REFUSE(float_facts("the value", value, &v));
    CHECK_OR_REFUSE(check_operands(&q, &k, &v));
    if (!scale.id)
        scale = jf_real(1 / sqrt((double)greater(q.shape[q.rank - 1], 1)));
    CHECK_OR_REFUSE(check_floats("the scale", scale, 0, NULL));

    const int64_t queries = q.shape[q.rank - 2], keys = k.shape[k.rank - 2];
    const jf_dtype dtype = dtype_promote(dtype_promote(q.dtype, k.dtype), v.dtype);
    const jf_dtype working = dtype_widened(dtype);
    jf_var columns = jf_moveaxis(in_dtype(key, working), JF_LIST(-1), (int64_t[]){-2});
    jf_var scores =
        jf_multiply(jf_matmul(in_dtype(query, working), columns), in_dtype(scale, working));
    CHECK_OR_REFUSE(facts_of(scores, &form));
    if (mask.id)
        scores = masked(scores, &form, mask);
    if (causal && queries > 1)
        scores = masked(scores, &form, causal_mask(queries, keys));
    jf_var weights = keys ? weights_from(scores, working) : scores;
    return in_dtype(jf_matmul(weights, in_dtype(value, working)), dtype);
}

jf_var jf_scaled_dot_product_attention(jf_var query, jf_var key, jf_var value, jf_var mask,
                                       bool causal, jf_var scale) {
    COMPOSE("scaled_dot_product_attention", attention(query, key, value, mask, causal, scale),
            query, key, value, mask, scale);
}
