/* Runs the functions under test through the public API. */
#ifndef JF_TESTS_MATH_EVALUATE_H
#define JF_TESTS_MATH_EVALUATE_H

#include "functions.h"
#include "samples.h"

typedef struct results {
    double of[FUNCTION_COUNT][SAMPLE_COUNT];
} results;

/* Chooses an instruction set and a tier. False if this CPU lacks the instruction set. */
bool use_target(const char *isa, const char *tier);

/* Computes `count` functions from the `first` on, in one evaluation. With `mixed`, the kernels
 * themselves convert from and to float64, so their float32 vectors fill half a register. Ends the
 * program on an error. */
void evaluate(const samples *inputs, int first, int count, bool mixed, results *outputs);

#endif
