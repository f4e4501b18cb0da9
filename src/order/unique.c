/* jf_unique: a stable sort, and then the places where one run of equal elements meets the next. */
#include "api/compose.h"

enum {
    VALUES,
    INDICES,
    INVERSE,
    COUNTS,
    RESULT_COUNT
};

static jf_var without_first(jf_var vector) {
    return jf_slice(vector, 0, 1, JF_NONE, 1);
}

static jf_var without_last(jf_var vector) {
    return jf_slice(vector, 0, 0, -1, 1);
}

/* Lists the wanted results, in order and without gaps. */
static jf_status unique(jf_var x, jf_var *const *wanted, jf_var *results) {
    array_facts facts;
    TRY(facts_of(x, &facts));
    jf_var flat = jf_reshape(jf_astype(x, facts.dtype), 1, &facts.size);
    bool ordered = wanted[INDICES] || wanted[INVERSE];
    jf_var order = ordered ? jf_argsort(flat, 0, false) : JF_ABSENT;
    jf_var sorted = ordered ? jf_take(flat, order, 0) : jf_sort(flat, 0, false);
    TRY(jf_eval(ordered ? 2 : 1, (jf_var[]){sorted, order}));

    /* Whether a run starts at each place, or all have ended. */
    jf_var edges = jf_ones(JF_BOOL, JF_LIST(facts.size + 1)), bounds;
    TRY(jf_assign(without_last(without_first(edges)),
                  jf_not_equal(without_first(sorted), without_last(sorted))));
    TRY(jf_nonzero(edges, &bounds));
    jf_var starts = without_last(bounds);

    *results++ = jf_size(starts) == facts.size ? sorted : jf_take(sorted, starts, 0);
    if (wanted[INDICES])
        *results++ = jf_take(order, starts, 0);
    if (wanted[INVERSE]) {
        jf_var inverse = jf_zeros(JF_INT64, 1, &facts.size);
        jf_var runs = jf_subtract(jf_cumulative_sum(without_last(edges), 0, false), jf_int(1));
        TRY(jf_assign_at(inverse, 1, &(jf_subscript){.kind = JF_SUBSCRIPT_ARRAY, .array = order},
                         runs));
        *results++ = jf_reshape(inverse, facts.rank, facts.shape);
    }
    if (wanted[COUNTS])
        *results = jf_subtract(without_first(bounds), starts);
    return JF_OK;
}

jf_var jf_unique(jf_var x, jf_var *indices, jf_var *inverse, jf_var *counts) {
    jf_var results[RESULT_COUNT];
    jf_var *const wanted[RESULT_COUNT] = {results, indices, inverse, counts};
    int count = 1 + !!indices + !!inverse + !!counts;
    composition composed = compose_begin("unique", 1, &x);
    jf_status status = composed.open ? unique(x, wanted, results) : JF_OK;
    compose_end_all(&composed, status, count, results);
    for (int k = COUNTS; k > VALUES; k--)
        if (wanted[k])
            *wanted[k] = results[--count];
    return results[VALUES];
}
