/* Arguments for the functions under test. */
#ifndef JF_TESTS_MATH_SAMPLES_H
#define JF_TESTS_MATH_SAMPLES_H

#include <jitfuse.h>

/* No multiple of a vector's length, so every kernel runs its tail. */
enum {
    SAMPLE_COUNT = 50003
};

/* Doubles that `dtype` holds exactly. Only functions of two arguments read y. */
typedef struct samples {
    jf_dtype dtype;
    double x[SAMPLE_COUNT], y[SAMPLE_COUNT];
} samples;

/* Every pair of special values, the neighbours of each point where a method changes or a result
 * overflows, and a random mixture that covers every exponent. */
void draw_samples(samples *drawn, jf_dtype dtype, uint64_t seed);

#endif
