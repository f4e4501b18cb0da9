/* The products that name their axes by position. */
#include "base/numbers.h"
#include "products/contract.h"

typedef struct pair {
    jf_var arrays[2];
    array_facts facts[2];
    jf_dtype dtype;
} pair;

static jf_status pair_of(jf_var a, jf_var b, pair *both) {
    both->arrays[0] = a;
    both->arrays[1] = b;
    TRY(facts_of(a, &both->facts[0]));
    TRY(facts_of(b, &both->facts[1]));
    return jf_result_type(2, both->arrays, &both->dtype);
}

static jf_status check_extents(const pair *both, int a_axis, int b_axis) {
    const array_facts *x = &both->facts[0], *y = &both->facts[1];
    if (x->shape[a_axis] == y->shape[b_axis])
        return JF_OK;
    return fail(JF_ERROR_VALUE, "tensordot: axis %d of %s and axis %d of %s differ in extent",
                a_axis, describe_facts(x).text, b_axis, describe_facts(y).text);
}

static jf_var tensordot(jf_var a, jf_var b, int count, const int64_t *a_axes,
                        const int64_t *b_axes) {
    pair both;
    CHECK_OR_REFUSE(pair_of(a, b, &both));
    if (count < 0)
        return REFUSAL(JF_ERROR_VALUE, "tensordot: cannot sum over %d pairs of axes", count);
    term terms[] = {{.array = a}, {.array = b}};
    labels output = {0};
    for (int side = 0; side < 2; side++) {
        uint64_t summed;
        CHECK_OR_REFUSE(
            facts_axes("tensordot", &both.facts[side], count, side ? b_axes : a_axes, &summed));
        for (int axis = 0; axis < both.facts[side].rank; axis++) {
            add_label(&terms[side].axes, side * JF_MAX_DIMS + axis);
            if (!has_axis(summed, axis))
                add_label(&output, side * JF_MAX_DIMS + axis);
        }
    }
    for (int k = 0; k < count; k++) {
        int a_axis = (int)a_axes[k] + (a_axes[k] < 0 ? both.facts[0].rank : 0);
        int b_axis = (int)b_axes[k] + (b_axes[k] < 0 ? both.facts[1].rank : 0);
        CHECK_OR_REFUSE(check_extents(&both, a_axis, b_axis));
        terms[1].axes.at[b_axis] = terms[0].axes.at[a_axis];
    }
    return contract(2, terms, &output, both.dtype);
}

jf_var jf_tensordot(jf_var a, jf_var b, int count, const int64_t *a_axes, const int64_t *b_axes) {
    COMPOSE("tensordot", tensordot(a, b, count, a_axes, b_axes), a, b);
}

/* The axis is counted in each array. The others are labelled from the end, as they broadcast. */
static jf_var vecdot(jf_var a, jf_var b, int axis) {
    pair both;
    CHECK_OR_REFUSE(pair_of(a, b, &both));
    term terms[] = {{.array = dtype_is_complex(both.facts[0].dtype) ? jf_conj(a) : a},
                    {.array = b}};
    int summed[2], rank = 0;
    int64_t shape[JF_MAX_DIMS];
    for (int side = 0; side < 2; side++) {
        const array_facts *x = &both.facts[side];
        CHECK_OR_REFUSE(facts_axis("vecdot", x, x->rank, axis, &summed[side]));
        int64_t others[JF_MAX_DIMS];
        for (int k = 0, kept = 0; k < x->rank; k++) {
            if (k != summed[side])
                others[kept++] = x->shape[k];
            add_label(&terms[side].axes, k == summed[side] ? 0 : x->rank - kept);
        }
        CHECK_OR_REFUSE(jf_broadcast_shapes(x->rank - 1, others, &rank, shape));
    }
    CHECK_OR_REFUSE(check_extents(&both, summed[0], summed[1]));
    labels output = {0};
    while (output.count < rank)
        add_label(&output, rank - output.count);
    return contract(2, terms, &output, both.dtype);
}

jf_var jf_vecdot(jf_var a, jf_var b, int axis) {
    COMPOSE("vecdot", vecdot(a, b, axis), a, b);
}

static jf_var dot(jf_var a, jf_var b) {
    int a_rank = jf_ndim(a), b_rank = jf_ndim(b);
    if (a_rank <= 0 || b_rank <= 0)
        return jf_multiply(a, b);
    return b_rank <= 2 ? jf_matmul(a, b) : tensordot(a, b, 1, &(int64_t){-1}, &(int64_t){-2});
}

jf_var jf_dot(jf_var a, jf_var b) {
    COMPOSE("dot", dot(a, b), a, b);
}

static jf_var outer(jf_var a, jf_var b) {
    pair both;
    CHECK_OR_REFUSE(pair_of(a, b, &both));
    return jf_multiply(jf_reshape(in_dtype(a, both.dtype), JF_LIST(both.facts[0].size, 1)),
                       jf_reshape(in_dtype(b, both.dtype), JF_LIST(both.facts[1].size)));
}

jf_var jf_outer(jf_var a, jf_var b) {
    COMPOSE("outer", outer(a, b), a, b);
}
