/* Moves samples into arrays, and results out of them. */
#include "evaluate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static float singles[SAMPLE_COUNT];

static void require(jf_status status) {
    if (status != JF_OK) {
        fprintf(stderr, "%s\n", jf_last_error());
        exit(1);
    }
}

bool use_target(const char *isa, const char *tier) {
    char chosen[32];
    require(jf_set_option("isa", isa));
    require(jf_set_option("tier", tier));
    require(jf_get_option("isa", chosen, sizeof chosen));
    return strcmp(chosen, isa) == 0;
}

static jf_var to_array(const double *values, jf_dtype stored) {
    if (stored == JF_FLOAT64)
        return jf_asarray(values, stored, JF_LIST(SAMPLE_COUNT));
    for (int i = 0; i < SAMPLE_COUNT; i++)
        singles[i] = (float)values[i];
    return jf_asarray(singles, stored, JF_LIST(SAMPLE_COUNT));
}

static void from_array(jf_var array, jf_dtype stored, double *values) {
    if (stored == JF_FLOAT64) {
        require(jf_read(array, values, SAMPLE_COUNT * sizeof *values));
        return;
    }
    require(jf_read(array, singles, sizeof singles));
    for (int i = 0; i < SAMPLE_COUNT; i++)
        values[i] = singles[i];
}

void evaluate(const samples *inputs, int first, int count, bool mixed, results *outputs) {
    const jf_dtype stored = mixed ? JF_FLOAT64 : inputs->dtype;
    const jf_scope scope = jf_scope_begin();
    const jf_var x = jf_astype(to_array(inputs->x, stored), inputs->dtype);
    const jf_var y = jf_astype(to_array(inputs->y, stored), inputs->dtype);
    jf_var arrays[FUNCTION_COUNT];
    for (int i = 0; i < count; i++) {
        const math_function *function = &functions[first + i];
        arrays[i] =
            jf_astype(function->unary ? function->unary(x) : function->binary(x, y), stored);
    }
    require(jf_eval(count, arrays));
    for (int i = 0; i < count; i++)
        from_array(arrays[i], stored, outputs->of[first + i]);
    require(jf_scope_end(scope));
}
