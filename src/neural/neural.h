/* What layers, losses and optimisers share. All of it runs inside a composition, which puts its own
 * name on a message. Halves are widened once, and only the result is rounded. */
#ifndef JF_NEURAL_NEURAL_H
#define JF_NEURAL_NEURAL_H

#include <inttypes.h>
#include <stdio.h>

#include "products/contract.h"

/* Fails unless `x` holds real floats. `role` is "the input" or the like. */
static inline jf_status float_facts(const char *role, jf_var x, array_facts *facts) {
    TRY(facts_of(x, facts));
    if (dtype_is_float(facts->dtype))
        return JF_OK;
    return fail(JF_ERROR_TYPE, "neural: %s must hold real floats, but is %s", role,
                describe_facts(facts).text);
}

/* The same, and unless it has this shape. */
static inline jf_status check_floats(const char *role, jf_var x, int rank, const int64_t *shape) {
    array_facts facts;
    TRY(float_facts(role, x, &facts));
    if (shapes_equal(rank, shape, facts.rank, facts.shape))
        return JF_OK;
    return fail(JF_ERROR_VALUE, "neural: %s must have the shape %s, but is %s", role,
                describe_shape(rank, shape).text, describe_facts(&facts).text);
}

static inline jf_status check_range(const char *role, double value, double low, double high) {
    if (value >= low && value <= high)
        return JF_OK;
    return fail(JF_ERROR_VALUE, "neural: %s must be from %g to %g, but is %g", role, low, high,
                value);
}

/* An index as it was before it was widened to 64 bits. */
static inline description describe_index(int64_t index, jf_dtype dtype) {
    description said;
    if (dtypes[dtype].kind == KIND_SIGNED)
        snprintf(said.text, sizeof said.text, "%" PRId64, index);
    else
        snprintf(said.text, sizeof said.text, "%" PRIu64, (uint64_t)index);
    return said;
}

static inline jf_var widened(jf_var x, const array_facts *facts) {
    return in_dtype(x, dtype_widened(facts->dtype));
}

/* What is taken from a softmax's arguments so that no exponential overflows. It cancels, so it has
 * no part in a gradient. */
static inline jf_var softmax_shift(jf_var x, int axis) {
    return jf_stop_gradient(jf_max(x, JF_LIST(axis), true));
}

#endif
