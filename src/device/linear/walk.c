/* Launches ops/gpu/linear/walk.jf, which has a thread for each result. */
#include "base/numbers.h"
#include "device/linear/launch.h"
#include "device/linear/linear.h"

enum {
    /* Windows of 2 or 3 along every axis have kernels of their own, with all reads in flight. */
    UNROLLED_TAPS = 3
};

typedef struct axis_words {
    divisor inputs, outputs, stride, dilation;
    int64_t taps, start;
} axis_words;

typedef struct walk_words {
    int64_t results;
    divisor result_planes, groups;
    int64_t source_planes, biased, absorbing;
    axis_words axes[LAST_AXIS]; /* outermost first */
} walk_words;

/* The caller has filled in the words that are not the geometry's. */
static jf_status launch_walk(device_id device, const geometry *g, side result, jf_dtype dtype,
                             bool wide, bool pools, walk_words *words, char *const *pointers) {
    const int spatial = (int)g->rank - 2;
    int64_t taps = g->axes[LAST_AXIS].taps;
    words->results = g->axes[0].inputs * words->groups.value * words->result_planes.value;
    for (int d = 0; d < spatial; d++) {
        const window_axis *axis = &g->axes[WINDOW_AXES - spatial + d];
        words->axes[d] = (axis_words){divisor_of(axis->inputs),
                                      divisor_of(axis->outputs),
                                      divisor_of(axis->stride),
                                      divisor_of(axis->dilation),
                                      axis->taps,
                                      axis->start};
        words->results *= extent_on(axis, result);
        if (axis->taps != taps || taps == 1 || taps > UNROLLED_TAPS ||
            (result == SIDE_INPUTS && axis->stride > 1))
            taps = 0;
    }
    const linear_kernel walk = {
        "gpu/linear/walk.jf",
        dtype,
        wide,
        {{"BACKWARD", result == SIDE_INPUTS},
         {"POOLS", pools},
         {"SPATIAL", spatial},
         {"TAPS", (int)taps}},
    };
    const size_t bytes = sizeof *words - (LAST_AXIS - spatial) * sizeof *words->axes;
    return launch_linear(device, &walk,
                         &(device_call){divide_up(words->results, MAX_BLOCK_THREADS),
                                        MAX_BLOCK_THREADS, 4, (int)(bytes / sizeof(int64_t)),
                                        pointers, (const int64_t *)words});
}

jf_status device_walk(device_id device, const correlation *c, const geometry *g, side result,
                      bool wide) {
    const bool backward = result == SIDE_INPUTS;
    const side source = backward ? SIDE_OUTPUTS : SIDE_INPUTS;
    walk_words words = {
        .result_planes = divisor_of(backward ? c->channels : c->filters),
        .groups = divisor_of(c->groups),
        .source_planes = backward ? c->filters : c->channels,
        .biased = c->bias != NULL,

        /* A third bit leaves padding out, whatever absorbs. */
        .absorbing =
            (g->absorbing >> SIDE_TAPS & 1) | (g->absorbing >> source & 1) << 1 | backward << 2,
    };
    char *const pointers[] = {backward ? c->in.data : c->out.data,
                              backward ? c->out.data : c->in.data, c->weights.data,
                              (char *)c->bias};
    return launch_walk(device, g, result, c->item == 4 ? JF_FLOAT32 : JF_FLOAT64, wide, false,
                       &words, pointers);
}

jf_status device_pool(device_id device, jf_dtype dtype, const pooling *pool, const geometry *g,
                      side result) {
    const bool backward = result == SIDE_INPUTS;
    double padded = (double)g->axes[0].inputs;
    for (int a = 1; a < WINDOW_AXES; a++)
        padded *= (double)(g->axes[a].inputs - 2 * g->axes[a].start);
    walk_words words = {
        .result_planes = divisor_of(1), .groups = divisor_of(1), .source_planes = 1};
    char *const pointers[] = {backward ? pool->in : pool->out, backward ? pool->out : pool->in,
                              pool->winners, NULL};
    return launch_walk(device, g, result, dtype, 2 * padded > NARROW_LIMIT, true, &words, pointers);
}
