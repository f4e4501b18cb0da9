/* Helpers for the tests of users' own ops. */
#ifndef JF_TESTS_USER_TIERS_H
#define JF_TESTS_USER_TIERS_H

#include "core/support.h"

#define RUN_ON_BOTH_TIERS(test)                                                                    \
    (set_option("tier", "tcc"), scoped_test = (test), run_test(run_scoped_test, #test " (tcc)"),   \
     set_option("tier", "native"), run_test(run_scoped_test, #test " (native)"))

#define FLOATS(...) ARRAY(float, JF_FLOAT32, __VA_ARGS__)

/* An op called "mine", of inputs x, y and z. */
static inline jf_var apply(const char *expression, int count, const jf_var *inputs) {
    jf_elementwise_op op = {.size = sizeof op,
                            .name = "mine",
                            .input_count = count,
                            .input_names = (const char *[]){"x", "y", "z"},
                            .expression = expression};
    return jf_elementwise(&op, inputs);
}

#endif
