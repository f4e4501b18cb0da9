#include "order/gradient.h"

#include "gradient/chain.h"

/* The part of a scan's cotangent that is not the initial value's. */
static jf_var without_initial(const routine_backward *given) {
    int axis = (int)given->arguments[SCAN_AXIS];
    return jf_slice(given->cotangents[0], axis, -jf_extent(given->inputs[0], axis), JF_NONE, 1);
}

jf_status cumulative_sum_gradient(const routine_backward *given, jf_var *results) {
    const int64_t *axis = &given->arguments[SCAN_AXIS];
    jf_var reversed = jf_flip(without_initial(given), 1, axis);
    results[0] = jf_flip(jf_cumulative_sum(reversed, (int)*axis, false), 1, axis);
    return jf_check(results[0]);
}

/* An element's cotangent is the product before it, times the later cotangents carried back to it.
 */
jf_status cumulative_prod_gradient(const routine_backward *given, jf_var *results) {
    jf_var x = given->inputs[0];
    int axis = (int)given->arguments[SCAN_AXIS];
    jf_var before = jf_slice(given->outputs[0], axis, 0, -1, 1);
    if (jf_extent(before, axis) < jf_extent(x, axis)) {
        int64_t widths[JF_MAX_DIMS] = {0}, none[JF_MAX_DIMS] = {0};
        widths[axis] = 1;
        before = jf_pad(before, widths, none, JF_PAD_CONSTANT, jf_int(1));
    }
    jf_var links = jf_slice(x, axis, 1, JF_NONE, 1);
    results[0] = chain(recurrence(links, without_initial(given), axis, true), before);
    return jf_check(results[0]);
}

/* The routine sorts along the last axis, and its argument says whether in descending order. */
jf_status sort_gradient(const routine_backward *given, jf_var *results) {
    array_facts x;
    TRY(facts_of(given->inputs[0], &x));
    const int64_t rows[] = {shape_size(x.rank - 1, x.shape), x.shape[x.rank - 1]};
    jf_var sources = jf_reshape(jf_argsort(given->inputs[0], -1, given->arguments[0]), 2, rows);
    const jf_index_map map = {
        sizeof map,        2, rows, 2, (const char *[]){"i0", "@e0(i0, i1)"}, .extra_count = 1,
        .extras = &sources};
    jf_var moved =
        jf_reindex_reduce(jf_reshape(given->cotangents[0], 2, rows), JF_COMBINE_ADD, &map);
    results[0] = jf_reshape(moved, x.rank, x.shape);
    return jf_check(results[0]);
}
