/* Loads what a compiler makes of each kind of code and data. The argument is the compiler, or
 * "libtcc". */
#include "check.h"

#include "backend/cpu.h"
#include "base/error.h"
#include "support.h"

#include <math.h>
#include <sleef.h>
#include <stdlib.h>

typedef double (*test_function)(long);

static native_compiler compiler;
static isa_level isa;
static loaded_code code;

static bool is_native(void) {
    return *compiler.path;
}

static object_code compile(const char *source) {
    object_code object;
    if ((is_native() ? native_compile(&compiler, isa, URGENCY_FOREGROUND, source, &object)
                     : tiny_compile(source, &object)) != JF_OK) {
        fprintf(stderr, "%s\n", error_message());
        exit(1);
    }
    return object;
}

/* `double f(long)`, until the next load; NULL if it does not load. */
static test_function load(object_code object) {
    code_unload(&code);
    loaded_function function;
    if (code_load(object, isa, 1, (const char *[]){"f"}, &function, &code) != JF_OK)
        return NULL;
    return (test_function)function;
}

static test_function try_build(const char *source) {
    object_code object = compile(source);
    test_function function = load(object);
    free(object.bytes);
    return function;
}

static test_function build(const char *source) {
    test_function function = try_build(source);
    if (!function) {
        fprintf(stderr, "%s\nin: %s\n", error_message(), source);
        exit(1);
    }
    return function;
}

static const char *refusal(const char *source) {
    return try_build(source) ? NULL : error_message();
}

static const char *protection_at(uintptr_t address) {
    for (const char *line = read_file("/proc/self/maps"); *line; line = strchr(line, '\n') + 1) {
        char *rest;
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (start <= address && address < end) {
            rest[4] = '\0';
            return rest + 1;
        }
    }
    return "unmapped";
}

static void code_is_executable_and_variables_are_writable(void) {
    test_function f = build("static long zeroed[3000]; long seeded = 40;\n"
                            "double f(long n) {\n"
                            "    if (n < 0) return (long)&seeded;\n"
                            "    return (zeroed[n] += 1) + ++seeded; }");
    CHECK(f(2999) == 42 && f(2999) == 44 && f(0) == 44);
    CHECK_TEXT(protection_at((uintptr_t)f), "r-x");
    CHECK_TEXT(protection_at((uintptr_t)f(-1)), "rw-");

    f = build("double f(long n) { static char c; return c += n; }");
    CHECK(f(2) == 2 && f(3) == 5);
    code_unload(&code);
    CHECK_TEXT(protection_at((uintptr_t)f), "unmapped");
}

static void primitives_come_before_the_libraries(void) {
    test_function f = build("double shadowed(double) __asm__(\"cbrt\"), erf(double);\n"
                            "double Sleef_exp_u10(double);\n"
                            "double f(long n) { return n == 0 ? shadowed(8) : n == 1 ? erf(n)\n"
                            "                                 : Sleef_exp_u10(n); }");
    volatile double one = 1;
    CHECK(f(0) == 1008 && f(1) == erf(one) && f(2) == Sleef_exp_u10(2));

    const char *source = "long lowest_isa(void); double f(long n) { return lowest_isa(); }";
    if (isa == 0)
        CHECK(build(source)(0) == 1);
    else
        CHECK_CONTAINS(refusal(source), "undefined symbol 'lowest_isa'");
}

static void compilers_find_their_helpers(void) {
    test_function f = build(
        "struct big { long a[100]; };\n"
        "double f(long n) {\n"
        "    struct big zeros = {0}, copy; zeros.a[n] = 1; copy = zeros;\n"
        "    volatile unsigned long high = ((unsigned long)n << 63) + copy.a[0];\n"
        "    volatile float s = high; volatile double d = high; volatile long double x = high;\n"
        "    volatile long double half = x / 2;\n"
        "    return ((unsigned long)s == high) + ((unsigned long)d == high) +\n"
        "           ((unsigned long)x == high) + ((long)half == high / 2) + (half < x); }");
    CHECK(f(1) == 5);
}

static void tables_of_every_width_are_read(void) {
    test_function f = build(
        "static const char c[] = {1, 2}; static const short s[] = {10, 20};\n"
        "static const float r[] = {100, 200}; static const double d[] = {1000, 2000};\n"
        "static volatile char vc = 1; static volatile short vs = 1; static volatile float vr = 1;\n"
        "long negate(long); static long twice(long n) { return 2 * n; }\n"
        "static long (*const calls[])(long) = {negate, twice};\n"
        "static const char *const words[] = {\"a\", \"b\"};\n"
        "double f(long n) { return (c[n] + s[n] + r[n] + d[n] + calls[n](10000) + *words[n]) *\n"
        "                          vc * vs * vr * 1.2345f / 1.2345f; }");
    CHECK(round(f(0)) == 1111 - 10000 + 'a' && round(f(1)) == 2222 + 20000 + 'b');
}

static void jump_tables_are_followed(void) {
    test_function f = build("long negate(long);\n"
                            "#define CASE(k) case k: n = negate(n) * (k + 2) + k; break;\n"
                            "double f(long n) { switch (n) { CASE(0) CASE(1) CASE(2) CASE(3)\n"
                            "    CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) } return n; }");
    for (long k = 0; k < 10; k++)
        CHECK(f(k) == (double)(k - k * (k + 2)));
}

static void a_missing_symbol_is_named(void) {
    CHECK_CONTAINS(refusal("long absent(void); double f(long n) { return absent(); }"),
                   "undefined symbol 'absent'");
    CHECK_CONTAINS(refusal("double g(long n) { return n; }"), "no function 'f'");
    CHECK_CONTAINS(refusal("int f = 1;"), "no function 'f'");
}

static void a_partial_or_foreign_object_is_refused(void) {
    object_code object = compile("long negate(long); double f(long n) { return negate(n); }");
    for (size_t size = 0; size < object.size; size++)
        CHECK(!load((object_code){object.bytes, size}) && strstr(error_message(), "not a whole"));
    test_function f = load(object);
    CHECK(f && f(1) == -1);
    ((char *)object.bytes)[18] ^= 1; /* e_machine */
    CHECK(!load(object));
    free(object.bytes);
}

static void what_libtcc_would_mislink_is_refused(void) {
    CHECK_CONTAINS(refusal("extern int signgam __attribute__((visibility(\"hidden\")));\n"
                           "double f(long n) { return signgam; }"),
                   "'signgam' is external but hidden");
    CHECK_CONTAINS(refusal("static __thread long t; double f(long n) { return t += n; }"),
                   "thread-local");

    /* libtcc exits on a relocation that it does not know. */
    CHECK_CONTAINS(refusal("long negate(long);\n"
                           "__asm__(\".pushsection .data; .short negate, 0; .popsection\");\n"
                           "double f(long n) { return n; }"),
                   "relocation");
}

static void wide_integers_and_complex_numbers_work(void) {
    test_function f = build("double f(long n) {\n"
                            "    volatile __int128 a = (__int128)n << 70, b = n;\n"
                            "    volatile _Complex double z = n;\n"
                            "    return (double)(a / b) / 0x1p70 + (double)(a % b) +\n"
                            "           __real__(z * z / z) + __builtin_popcountl(n); }");
    CHECK(f(7) == 1 + 7 + 3);
}

static void arithmetic_is_neither_contracted_nor_assumed_to_fit(void) {
    test_function f =
        build("double f(long n) { volatile float a = n, b = 7, c = n, d = 7;\n"
              "    int top = n + 2145086900; return a * b - c * d + (top + 1 < top); }");
    CHECK(f(2396747) == 1);
}

static void vector_constants_and_far_vector_calls_work(void) {
#if defined(__x86_64__)
    static const char *const preludes[] = {
        "#define BYTES 16\n#define EXP Sleef_cinz_expf4_u10sse2\n#define REGISTER \"+x\"\n",
        "#define BYTES 32\n#define EXP Sleef_finz_expf8_u10avx2\n#define REGISTER \"+x\"\n",
        "#define BYTES 64\n#define EXP Sleef_finz_expf16_u10avx512f\n#define REGISTER \"+v\"\n",
    };
#else
    static const char *const preludes[] = {
        "#define BYTES 16\n#define EXP Sleef_finz_expf4_u10advsimd\n#define REGISTER \"+w\"\n",
    };
#endif
    char source[1024];
    snprintf(source, sizeof source,
             "%s"
             "typedef float vector __attribute__((vector_size(BYTES)));\n"
             "typedef float wide __attribute__((vector_size(64)));\n"
             "static const wide ramp = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};\n"
             "static volatile vector kept = {0, 0, 0, 1};\n"
             "vector EXP(vector);\n"
             "double f(long n) {\n"
             "    volatile wide scaled = ramp * (float)n + 0.25f;\n"
             "    vector v = (vector){1, 2, 3, 0.7f} * (float)n + kept + 0.3f;\n"
             "    __asm__(\"\" : REGISTER(v));\n"
             "    return EXP(v)[3] + scaled[15] + (long)&ramp %% 16; }",
             preludes[isa]);
    CHECK(fabs(build(source)(1) - (exp(2) + 15.25)) < 1e-5);
}

int main(int count, char **arguments) {
    if (count != 2 ||
        (strcmp(arguments[1], "libtcc") != 0 && !native_find(arguments[1], &compiler)))
        return 2;
    isa = cpu_isa();
    RUN(code_is_executable_and_variables_are_writable);
    RUN(compilers_find_their_helpers);
    RUN(tables_of_every_width_are_read);
    RUN(jump_tables_are_followed);
    RUN(a_missing_symbol_is_named);
    RUN(a_partial_or_foreign_object_is_refused);
    RUN(arithmetic_is_neither_contracted_nor_assumed_to_fit);
    if (is_native())
        RUN(what_libtcc_would_mislink_is_refused);
    for (isa = 0; isa <= cpu_isa(); isa++) {
        RUN(primitives_come_before_the_libraries);
        if (is_native()) {
            RUN(wide_integers_and_complex_numbers_work);
            RUN(vector_constants_and_far_vector_calls_work);
        }
    }
    return finish();
}
