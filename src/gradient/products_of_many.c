/* The gradients of products, and of scatters that do not add. An element's partial derivative is
 * the product of those before it times that of those after it. Nothing is divided, so zeros need no
 * care at any order. */
#include <math.h>

#include "base/numbers.h"
#include "gradient/backward.h"
#include "gradient/chain.h"
#include "order/gradient.h"

static jf_var without_first(jf_var x, int axis) {
    return jf_slice(x, axis, 1, JF_NONE, 1);
}

static jf_var without_last(jf_var x, int axis) {
    return jf_slice(x, axis, 0, -1, 1);
}

static jf_var products_before(jf_var x, int axis) {
    return jf_cumulative_prod(without_last(x, axis), axis, true);
}

static jf_var products_of_others(jf_var x, int axis) {
    jf_var after = products_before(jf_flip(x, JF_LIST(axis)), axis);
    return jf_multiply(products_before(x, axis), jf_flip(after, JF_LIST(axis)));
}

/* The reduced axes are brought together where the last of them is, and merged. */
jf_var product_cotangent(jf_var values, uint64_t axes, jf_var cotangent) {
    array_facts facts;
    CHECK_OR_REFUSE(facts_of(values, &facts));
    int64_t from[JF_MAX_DIMS], to[JF_MAX_DIMS], merged[] = {1, 1, 1};
    int count = 0;
    for (int axis = 0; axis < facts.rank; axis++) {
        if (has_axis(axes, axis))
            from[count++] = axis;
        merged[has_axis(axes, axis) ? 1 : axes >> axis ? 0 : 2] *= facts.shape[axis];
    }
    for (int k = 0; k < count; k++)
        to[k] = from[count - 1] - (count - 1 - k);
    jf_var moved = jf_moveaxis(values, count, from, to);
    CHECK_OR_REFUSE(facts_of(moved, &facts));
    jf_var others = products_of_others(jf_reshape(moved, 3, merged), 1);
    return chain(cotangent,
                 jf_moveaxis(jf_reshape(others, facts.rank, facts.shape), count, to, from));
}

static jf_index_map map_through(const jf_var *numbers, const int64_t *size) {
    static const char *const indexes[] = {"@e0(i0)"};
    return (jf_index_map){sizeof(jf_index_map), 1, size, 1, indexes, 0, NULL, 1, numbers};
}

static jf_var picked(jf_var vector, jf_var numbers, double outside) {
    const int64_t size = jf_size(numbers);
    const jf_index_map map = map_through(&numbers, &size);
    return jf_reindex(vector, &map, jf_real(outside));
}

static jf_var added_up(jf_var vector, jf_var numbers, int64_t size) {
    const jf_index_map map = map_through(&numbers, &size);
    return jf_reindex_reduce(vector, JF_COMBINE_ADD, &map);
}

/* Sorted by target, they are running products that start again at 1 with each target. */
static jf_var products_of_fellows(jf_var values, jf_var targets, jf_dtype dtype) {
    jf_var order = jf_argsort(targets, 0, false), zero = jf_int(0);
    jf_var sorted = picked(values, order, 0), owners = jf_sort(targets, 0, false);
    jf_var same = jf_equal(without_first(owners, 0), without_last(owners, 0));
    jf_var edges = jf_astype(
        jf_pad(jf_logical_not(same), &(int64_t){1}, &(int64_t){1}, JF_PAD_CONSTANT, jf_bool(true)),
        dtype);
    jf_var before =
        recurrence(jf_where(same, without_last(sorted, 0), zero), without_last(edges, 0), 0, false);
    jf_var after = recurrence(jf_where(same, without_first(sorted, 0), zero),
                              without_first(edges, 0), 0, true);
    return added_up(jf_multiply(before, after), order, jf_size(values));
}

jf_var scatter_cotangent(reducer_code reducer, jf_var values, jf_var targets, jf_var result,
                         jf_var cotangent) {
    jf_dtype dtype;
    CHECK_OR_REFUSE(jf_dtype_of(values, &dtype));
    values = jf_reshape(values, JF_LIST(-1));
    targets = jf_reshape(targets, JF_LIST(-1));
    if (reducer == REDUCER_PROD)
        return chain(picked(cotangent, targets, 0), products_of_fellows(values, targets, dtype));

    /* Equal winners share it. */
    jf_var wins = jf_equal(values, picked(result, targets, NAN));
    jf_var winners = added_up(jf_astype(wins, dtype), targets, jf_size(result));
    jf_var share = jf_divide(cotangent, jf_maximum(winners, jf_int(1)));
    return jf_where(wins, picked(share, targets, 0), jf_int(0));
}
