/* The transcendental functions: their errors, their exact cases, and the sameness of their bits.
 *
 *     test_math               the tests
 *     test_math ROUNDS        the worst errors over that many sets of samples
 *     test_math FUNCTION      the worst error of a unary function over every float32 */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "check.h"
#include "evaluate.h"

#define COUNT(array) (int)(sizeof(array) / sizeof *(array))

/* The first that this CPU has is its best. */
static const struct {
    const char *name;
    bool has_fma;
} sets[] = {{"avx512", true}, {"avx2", true}, {"neon", true}, {"baseline", false}};

static const jf_dtype dtypes[] = {JF_FLOAT32, JF_FLOAT64};

typedef struct worst_case {
    double error, x, y;
} worst_case;

static samples inputs;
static results outputs, expected;

static void evaluate_all(bool mixed, results *into) {
    evaluate(&inputs, 0, FUNCTION_COUNT, mixed, into);
}

static void note_error(worst_case *worst, int function, int sample, long double want) {
    const double scale = error_scale(&functions[function], inputs.x[sample], inputs.y[sample]);
    const double error = ulp_error(inputs.dtype, outputs.of[function][sample], want, scale);
    if (error > worst->error)
        *worst = (worst_case){error, inputs.x[sample], inputs.y[sample]};
}

static void check_bound(int function, const char *set, worst_case worst, bool show) {
    const bool within = worst.error <= functions[function].bound;
    if (show || !within)
        printf("%-6s %s %-8s %.2f ULP at x = %a, y = %a\n", functions[function].name,
               jf_dtype_name(inputs.dtype), set, worst.error, worst.x, worst.y);
    CHECK(within);
}

static void measure_samples(jf_dtype dtype, long rounds, bool show) {
    static long double wanted[FUNCTION_COUNT][SAMPLE_COUNT];
    worst_case worst[COUNT(sets)][FUNCTION_COUNT] = {0};
    for (long seed = 0; seed < rounds; seed++) {
        draw_samples(&inputs, dtype, (uint64_t)seed);
        for (int function = 0; function < FUNCTION_COUNT; function++)
            for (int i = 0; i < SAMPLE_COUNT; i++)
                wanted[function][i] = reference(&functions[function], inputs.x[i], inputs.y[i]);
        for (int set = 0; set < COUNT(sets); set++) {
            if (!use_target(sets[set].name, "tcc"))
                continue;
            evaluate_all(false, &outputs);
            for (int function = 0; function < FUNCTION_COUNT; function++)
                for (int i = 0; i < SAMPLE_COUNT; i++)
                    note_error(&worst[set][function], function, i, wanted[function][i]);
        }
    }
    for (int function = 0; function < FUNCTION_COUNT; function++)
        for (int set = 0; set < COUNT(sets); set++)
            if (use_target(sets[set].name, "tcc"))
                check_bound(function, sets[set].name, worst[set][function], show);
}

static void measure_every_float32(int function) {
    static double wanted[SAMPLE_COUNT];
    worst_case worst[COUNT(sets)] = {0};
    inputs.dtype = JF_FLOAT32;
    for (uint64_t start = 0; start <= UINT32_MAX; start += SAMPLE_COUNT) {
        for (int i = 0; i < SAMPLE_COUNT; i++) {
            const union {
                uint32_t bits;
                float value;
            } number = {(uint32_t)(start + i)};
            inputs.x[i] = number.value;
            wanted[i] = functions[function].quick_reference(inputs.x[i]);
        }
        for (int set = 0; set < COUNT(sets); set++) {
            if (!use_target(sets[set].name, "tcc"))
                continue;
            evaluate(&inputs, function, 1, false, &outputs);
            for (int i = 0; i < SAMPLE_COUNT; i++)
                note_error(&worst[set], function, i, wanted[i]);
        }
    }
    for (int set = 0; set < COUNT(sets); set++)
        if (use_target(sets[set].name, "tcc"))
            check_bound(function, sets[set].name, worst[set], true);
}

/* Compares `outputs` with `expected`, which it reads from the end if `reversed`. */
static void check_same_bits(const char *set, bool reversed) {
    for (int function = 0; function < FUNCTION_COUNT; function++) {
        int differences = 0;
        for (int i = 0; i < SAMPLE_COUNT; i++) {
            const double got = outputs.of[function][i];
            const double want = expected.of[function][reversed ? SAMPLE_COUNT - 1 - i : i];
            if (!same_number(got, want) && differences++ == 0)
                printf("%s %s %s gives %a, not %a, at x = %a, y = %a\n", functions[function].name,
                       jf_dtype_name(inputs.dtype), set, got, want, inputs.x[i], inputs.y[i]);
        }
        CHECK(differences == 0);
    }
}

static void on_every_set(void (*check)(const char *set, jf_dtype dtype)) {
    int runs = 0;
    for (int set = 0; set < COUNT(sets); set++)
        for (int i = 0; i < COUNT(dtypes); i++)
            if (use_target(sets[set].name, "tcc")) {
                check(sets[set].name, dtypes[i]);
                runs++;
            }
    CHECK(runs > 0);
}

typedef struct exact_case {
    const char *name;
    double x, y, want;
} exact_case;

static int list_exact_cases(jf_dtype dtype, exact_case *cases) {
    const bool single = dtype == JF_FLOAT32;
    const double largest = single ? FLT_MAX : DBL_MAX;
    const double pi = single ? (float)acos(-1) : acos(-1);
    const exact_case fixed[] = {
        {"exp", 0, 0, 1},
        {"exp", -0.0, 0, 1},
        {"expm1", -INFINITY, 0, -1},
        {"log", 1, 0, 0},
        {"cos", 0, 0, 1},
        {"cos", -0.0, 0, 1},
        {"cos", pi, 0, -1},
        {"sin", pi / 2, 0, 1},
        {"asin", 1, 0, pi / 2},
        {"acos", 0, 0, pi / 2},
        {"acos", -1, 0, pi},
        {"atan", INFINITY, 0, pi / 2},
        {"atan2", 0, -0.0, pi},
        {"atan2", -1, -INFINITY, -pi},
        {"atan2", 1, 0, pi / 2},
        {"atan2", INFINITY, INFINITY, pi / 4},
        {"cosh", 0, 0, 1},
        {"tanh", 20, 0, 1},
        {"tanh", -INFINITY, 0, -1},
        {"erf", 6, 0, 1},
        {"erf", -INFINITY, 0, -1},
        {"erfc", 0, 0, 1},
        {"erfc", -INFINITY, 0, 2},
        {"hypot", largest, 0, largest},
        {"hypot", NAN, -INFINITY, INFINITY},
        {"logaddexp", 3, -INFINITY, 3},
        {"pow", largest, 1, largest},
        {"pow", NAN, 0, 1},
        {"pow", 1, NAN, 1},
        {"pow", -1, INFINITY, 1},
        {"pow", -1, largest, 1},
    };
    int count = COUNT(fixed);
    memcpy(cases, fixed, sizeof fixed);
    for (int k = ilogb(single ? FLT_TRUE_MIN : DBL_TRUE_MIN); k <= ilogb(largest); k++) {
        cases[count++] = (exact_case){"log2", ldexp(1, k), 0, k};
        cases[count++] = (exact_case){"exp2", k, 0, ldexp(1, k)};
        if (k % 3 == 0)
            cases[count++] = (exact_case){"cbrt", ldexp(1, k), 0, ldexp(1, k / 3)};
        cases[count++] = (exact_case){"pow", 2, k, ldexp(1, k)};
    }
    for (int base = 2; base <= 100; base++) {
        int64_t power = base;
        for (int k = 1; power < (int64_t)1 << (single ? FLT_MANT_DIG : DBL_MANT_DIG); k++) {
            cases[count++] = (exact_case){"pow", base, k, (double)power};
            cases[count++] = (exact_case){"pow", -base, k, (double)(k % 2 ? -power : power)};
            if (base == 10)
                cases[count++] = (exact_case){"log10", (double)power, 0, k};
            power *= base;
        }
        cases[count++] = (exact_case){"pow", base * base, 0.5, base};
        cases[count++] = (exact_case){"cbrt", -base * base * base, 0, -base};
        cases[count++] = (exact_case){"hypot", base * base - 1, 2 * base, base * base + 1};
    }
    return count;
}

static void check_exact_cases(const char *set, jf_dtype dtype) {
    static exact_case cases[SAMPLE_COUNT];
    const int count = list_exact_cases(dtype, cases);
    draw_samples(&inputs, dtype, 1);
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        inputs.x[i] = i < count ? cases[i].x : inputs.x[i];
        inputs.y[i] = i < count ? cases[i].y : 1;
    }
    evaluate_all(false, &outputs);
    const int power = function_index("pow");
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        const int function = i < count ? function_index(cases[i].name) : power;
        const double got = outputs.of[function][i];
        const bool exact = same_number(got, i < count ? cases[i].want : inputs.x[i]);
        if (!exact)
            printf("%s %s %s gives %a at x = %a, y = %a\n", functions[function].name,
                   jf_dtype_name(dtype), set, got, inputs.x[i], inputs.y[i]);
        CHECK(exact);
    }
}

static void check_ranges(const char *set, jf_dtype dtype) {
    draw_samples(&inputs, dtype, 2);
    evaluate_all(false, &outputs);
    const double *sines = outputs.of[function_index("sin")];
    const double *cosines = outputs.of[function_index("cos")];
    const double *tangents = outputs.of[function_index("tanh")];
    const double *errors = outputs.of[function_index("erf")];
    int outside = 0;
    for (int i = 0; i < SAMPLE_COUNT; i++)
        outside += fabs(sines[i]) > 1 || fabs(cosines[i]) > 1 || fabs(tangents[i]) > 1 ||
                   fabs(errors[i]) > 1;
    if (outside)
        printf("%s %s has %d results beyond 1\n", jf_dtype_name(dtype), set, outside);
    CHECK(outside == 0);
}

static void reverse(double *values) {
    for (int low = 0, high = SAMPLE_COUNT - 1; low < high; low++, high--) {
        const double kept = values[low];
        values[low] = values[high];
        values[high] = kept;
    }
}

/* The count is odd, so reversing puts each sample in a vector with other neighbours. */
static void check_other_neighbours(const char *set, jf_dtype dtype) {
    draw_samples(&inputs, dtype, 3);
    evaluate_all(false, &expected);
    reverse(inputs.x);
    reverse(inputs.y);
    evaluate_all(false, &outputs);
    check_same_bits(set, true);
}

static void check_native_tier(const char *set, jf_dtype dtype) {
    draw_samples(&inputs, dtype, 4);
    evaluate_all(false, &expected);
    CHECK(use_target(set, "native"));
    evaluate_all(false, &outputs);
    check_same_bits(set, false);
    if (dtype == JF_FLOAT32) {
        evaluate_all(true, &outputs);
        check_same_bits(set, false);
    }
}

static void errors_stay_within_bounds(void) {
    for (int i = 0; i < COUNT(dtypes); i++)
        measure_samples(dtypes[i], 1, false);
}

static void exact_cases_are_exact(void) {
    on_every_set(check_exact_cases);
}

static void bounded_functions_stay_within_one(void) {
    on_every_set(check_ranges);
}

static void a_lane_ignores_its_neighbours(void) {
    on_every_set(check_other_neighbours);
}

static void sets_with_fma_agree(void) {
    for (int i = 0; i < COUNT(dtypes); i++) {
        draw_samples(&inputs, dtypes[i], 5);
        int runs = 0;
        for (int set = 0; set < COUNT(sets); set++) {
            if (!sets[set].has_fma || !use_target(sets[set].name, "tcc"))
                continue;
            evaluate_all(false, runs == 0 ? &expected : &outputs);
            if (runs++ > 0)
                check_same_bits(sets[set].name, false);
        }
    }
}

static void tiers_and_widths_agree(void) {
    jf_statistics statistics = {.size = sizeof statistics};
    on_every_set(check_native_tier);
    CHECK(jf_stats(&statistics) == JF_OK && statistics.native_compiles > 0);
}

static int measure(const char *what) {
    const int function = function_index(what);
    const long rounds = strtol(what, NULL, 10);
    if (function >= 0 && functions[function].unary) {
        measure_every_float32(function);
    } else if (rounds > 0) {
        for (int i = 0; i < COUNT(dtypes); i++)
            measure_samples(dtypes[i], rounds, true);
    } else {
        fprintf(stderr, "usage: test_math [ROUNDS | UNARY_FUNCTION]\n");
        return 2;
    }
    return checks_failed != 0;
}

int main(int argc, char **argv) {
    if (argc > 1)
        return measure(argv[1]);
    RUN(errors_stay_within_bounds);
    RUN(exact_cases_are_exact);
    RUN(bounded_functions_stay_within_one);
    RUN(a_lane_ignores_its_neighbours);
    RUN(sets_with_fma_agree);
    RUN(tiers_and_widths_agree);
    return finish();
}
