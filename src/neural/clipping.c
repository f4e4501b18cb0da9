/* Clips gradients. The results are formulas, which fuse into an optimiser's kernels. */
#include <math.h>
#include <stdlib.h>

#include "neural/neural.h"

/* By halves, since a chain as long as a large model's list would be cut for its depth. */
static jf_var sum_of_squares(int count, const jf_var *gradients) {
    if (count > 1)
        return jf_add(sum_of_squares(count / 2, gradients),
                      sum_of_squares(count - count / 2, gradients + count / 2));
    if (!count || !gradients->id)
        return jf_zeros(JF_FLOAT64, 0, NULL);
    array_facts facts;
    CHECK_OR_REFUSE(float_facts("a gradient", *gradients, &facts));
    return in_dtype(jf_sum(jf_square(widened(*gradients, &facts)), JF_ALL_AXES, false), JF_FLOAT64);
}

/* `bound` is a factor, or else a limit for each element. */
static jf_var clipped_gradient(jf_var gradient, jf_var bound, bool is_factor) {
    array_facts facts;
    CHECK_OR_REFUSE(float_facts("a gradient", gradient, &facts));
    if (!is_factor)
        return jf_clip(gradient, widened(jf_negative(bound), &facts), widened(bound, &facts));
    return in_dtype(jf_multiply(widened(gradient, &facts), widened(bound, &facts)), facts.dtype);
}

/* `made` receives the gradients that are not JF_ABSENT, and before them the norm if it is used. */
static jf_status clip_all(int count, const jf_var *gradients, double limit, bool by_norm,
                          jf_var *made, int *made_count) {
    TRY(check_range("the limit", limit, 0, INFINITY));
    jf_var bound = jf_real(limit);
    if (by_norm) {
        jf_var norm = made[(*made_count)++] = jf_sqrt(sum_of_squares(count, gradients));
        bound = jf_minimum(jf_divide(bound, jf_add(norm, jf_real(1e-6))), jf_real(1));
    }
    for (int k = 0; k < count; k++)
        if (gradients[k].id)
            made[(*made_count)++] = clipped_gradient(gradients[k], bound, by_norm);
    return JF_OK;
}

static jf_status clip(const char *name, int count, const jf_var *gradients, double limit,
                      bool by_norm, jf_var *clipped, jf_var *norm) {
    if (count < 0 || (count && (!gradients || !clipped)))
        return fail(JF_ERROR_VALUE, "%s: the gradients or the results are not a list", name);
    jf_var *made = malloc((count + (size_t)1) * sizeof *made);
    int made_count = 0;
    const composition c = compose_begin(name, count, gradients);
    jf_status status = !c.open ? JF_ERROR_HANDLE
                       : made  ? clip_all(count, gradients, limit, by_norm, made, &made_count)
                               : fail_memory();
    status = compose_end_all(&c, status, made_count, made);
    const bool succeeded = status == JF_OK && made;
    const jf_var error = succeeded ? JF_ABSENT : failure();
    for (int k = 0, next = by_norm; k < count; k++)
        clipped[k] = succeeded && gradients[k].id ? made[next++] : error;
    if (norm)
        *norm = succeeded ? made[0] : error;
    else if (by_norm && succeeded)
        jf_release(made[0]);
    free(made);
    return status;
}

jf_status jf_clip_grad_norm(int count, const jf_var *gradients, double limit, jf_var *clipped,
                            jf_var *norm) {
    return clip("clip_grad_norm", count, gradients, limit, true, clipped, norm);
}

jf_status jf_clip_grad_value(int count, const jf_var *gradients, double limit, jf_var *clipped) {
    return clip("clip_grad_value", count, gradients, limit, false, clipped, NULL);
}
