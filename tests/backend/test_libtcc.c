/* The ways in which libtcc would harm its host, or give a wrong number, if left to itself. The
 * build sends this program's calls to malloc, realloc, mmap and mprotect through the wrappers. */
#include "check.h"

#include "base/error.h"
#include "support.h"

#include <errno.h>
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

static int allocations_until_failure = -1;
static bool refuse_execution, asked_to_write_and_execute;

static bool allocation_fails(void) {
    return allocations_until_failure >= 0 && allocations_until_failure-- == 0;
}

static void note_protection(int protection) {
    asked_to_write_and_execute |= (protection & PROT_WRITE) && (protection & PROT_EXEC);
}

void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size) {
    return allocation_fails() ? NULL : __real_malloc(size);
}

void *__real_realloc(void *memory, size_t size);
void *__wrap_realloc(void *memory, size_t size) {
    return allocation_fails() ? NULL : __real_realloc(memory, size);
}

/* Where files have 64-bit offsets by request, the headers call it mmap64. */
void *__real_mmap64(void *start, size_t size, int protection, int flags, int file, off_t offset);
void *__wrap_mmap64(void *start, size_t size, int protection, int flags, int file, off_t offset) {
    note_protection(protection);
    return allocation_fails() ? MAP_FAILED
                              : __real_mmap64(start, size, protection, flags, file, offset);
}

int __real_mprotect(void *start, size_t size, int protection);
int __wrap_mprotect(void *start, size_t size, int protection) {
    note_protection(protection);
    if (!refuse_execution || !(protection & PROT_EXEC))
        return __real_mprotect(start, size, protection);
    errno = EACCES;
    return -1;
}

/* Compiles, loads and calls `double f(void)`. */
static jf_status evaluate(const char *source, double *value) {
    object_code object;
    TRY(tiny_compile(source, &object));
    loaded_function function;
    loaded_code code;
    jf_status status = code_load(object, 0, 1, (const char *[]){"f"}, &function, &code);
    free(object.bytes);
    if (status == JF_OK)
        *value = ((double (*)(void))function)();
    code_unload(&code);
    return status;
}

static bool gives(const char *source, double expected) {
    double value;
    return evaluate(source, &value) == JF_OK && value == expected;
}

static const char *refusal(const char *source) {
    double value;
    return evaluate(source, &value) == JF_ERROR_COMPILE ? error_message() : NULL;
}

static const char good[] = "double f(void) { int i = 0;\n"
                           "again: switch (i) { case 3: break; default: i++; goto again; }\n"
                           "return i; }";

static void an_error_gives_its_line(void) {
    CHECK_CONTAINS(refusal("double f(void) {\n\n return missing; }"), ":3: error: 'missing'");
    CHECK_CONTAINS(refusal("#line 40 \"mine.c\"\nint x = ;"), "mine.c:40: error");
    CHECK_CONTAINS(refusal("double f(void) { return sqrt(4.0); }"), "implicit declaration");
    CHECK(gives("double f(void) { const int *a = 0; int *b = a; return 1; }", 1));
}

static void an_error_does_not_outlive_its_compile(void) {
    const char *const errors[] = {
        "double f(void) { again: goto again; return missing; }",
        "double f(void) { __label__ a; a: return missing; }",
        "double f(void) { switch (1) { case 1: for (;;) { missing; } } }",
        "int a[sizeof(missing)];",
        "enum { A = 1 ? 2 : missing };",
        "#define M(x) x missing(\nint a = M(M(1));",
        "#if 1\n/* never closed",
        "char *s = \"never closed",
    };
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
        CHECK_CONTAINS(refusal(errors[i]), "error: ");
        CHECK(gives(good, 3));
        CHECK_CONTAINS(refusal("double f(void) { case 1: break; }"), "error: ");
    }
}

static void every_prefix_of_a_source_is_survived(void) {
    char prefix[sizeof good];
    for (int length = 0; good[length]; length++) {
        snprintf(prefix, sizeof prefix, "%.*s", length, good);
        CHECK(refusal(prefix));
    }
    CHECK(gives(good, 3));
}

static void it_does_not_exit_hang_or_print(void) {
    CHECK_CONTAINS(refusal("#pragma comment(option, \"-no-such-option\")\n"), "invalid option");
    CHECK(gives("#pragma comment(option, \"-vvv\")\n#warning noise\n"
                "double f(void) { return 2; }",
                2));
}

static void it_needs_and_reads_no_file(void) {
    char source[PATH_MAX + 32];
    snprintf(source, sizeof source, "#include \"%s\"\n", write_file("present.h", "int x;\n"));
    CHECK_CONTAINS(refusal(source), "not found");

    struct rlimit usual, none;
    getrlimit(RLIMIT_NOFILE, &usual);
    none = (struct rlimit){0, usual.rlim_max};
    CHECK(setrlimit(RLIMIT_NOFILE, &none) == 0);
    CHECK(gives(good, 3));
    setrlimit(RLIMIT_NOFILE, &usual);
}

/* An LC_NUMERIC file as localedef writes it, so that no locale need be installed. */
static void install_comma_locale(void) {
    const struct {
        uint32_t magic, count, offsets[6];
        char decimal_mark[2], thousands_mark[1], grouping[1];
        uint32_t wide_decimal_mark, wide_thousands_mark;
        char character_set[16];
    } numeric = {0x20031114, 6, {32, 34, 35, 36, 40, 44}, ",", "", "", ',', 0, "ANSI_X3.4-1968"};
    mkdir(scratch("comma"), 0700);
    FILE *file = fopen(scratch("comma/LC_NUMERIC"), "w");
    CHECK(file && fwrite(&numeric, sizeof numeric, 1, file) == 1 && fclose(file) == 0);
    setenv("LOCPATH", scratch(""), 1);
    CHECK(setlocale(LC_NUMERIC, "comma"));
}

static void the_locale_does_not_change_a_literal(void) {
    install_comma_locale();
    CHECK(strtod("1.5", NULL) == 1);
    CHECK(gives("double f(void) { return 1.5; }", 1.5));
    CHECK(strtod("1,5", NULL) == 1.5);
}

static void the_floating_point_mode_does_not_change_a_constant(void) {
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    /* Few Arm processors can trap, and they leave this at 0. */
    feenableexcept(FE_INEXACT | FE_OVERFLOW);
    int traps = fegetexcept();
    CHECK(gives("double f(void) { return 0.3; }", 0x1.3333333333333p-2));
    CHECK(gives("double f(void) { return 1.0 / 3.0; }", 0x1.5555555555555p-2));
    CHECK(gives("double f(void) { return 1e308 * 10.0; }", __builtin_inf()));
    CHECK(fegetround() == FE_UPWARD && fegetexcept() == traps && !fetestexcept(FE_ALL_EXCEPT));
    fesetenv(FE_DFL_ENV);
}

static void folded_constants_are_rounded_once(void) {
    CHECK(gives("double f(void) { return (1.0 + 0x1.0000000000001p-53) - 1.0; }", 0x1p-52));
    CHECK(gives("double f(void) { return (1.0f + 0x1.000002p-24f) - 1.0f; }", 0x1p-23));
    CHECK(gives("double f(void) { return 9007199254740993L; }", 0x1p53));
}

static char *nested(int depth, const char *open, const char *close) {
    static char source[1 << 16];
    char *end = stpcpy(source, "double f(void) { return ");
    for (int i = 0; i < depth; i++)
        end = stpcpy(end, open);
    end = stpcpy(end, "1");
    for (int i = 0; i < depth; i++)
        end = stpcpy(end, close);
    stpcpy(end, "; }");
    return source;
}

static void *nest_to_the_limit(void *unused) {
    CHECK(gives(nested(TINY_MAX_NESTING - 1, "(", ")"), 1));
    CHECK_CONTAINS(refusal(nested(TINY_MAX_NESTING, "(", ")")), "nests more than 128 deep");
    CHECK_CONTAINS(refusal(nested(10000, "! ", "")), "nests more than");
    CHECK_CONTAINS(refusal(nested(5000, "!/**/", "")), "nests more than");
    CHECK_CONTAINS(refusal(nested(100, "!!!!!!!!!!(", ")")), "nests more than");
    CHECK(gives(nested(1000, "/* ((( */", "// [[[ *****\n"), 1));
    CHECK(gives(nested(1000, "'(' * 0 * \"\\\"(\"[0] + ", ""), 1));
    return unused;
}

static void deep_nesting_is_refused_before_a_small_stack_overflows(void) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, (size_t)192 << 10) == 0);
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, nest_to_the_limit, NULL) == 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

static void no_page_is_writable_and_executable(void) {
    CHECK(gives("double f(void) { static int n; return ++n; }", 1));
    CHECK(!asked_to_write_and_execute);
}

static void refused_execution_names_its_cause(void) {
    refuse_execution = true;
    CHECK_CONTAINS(refusal(good),
                   "refuses to make memory executable (mprotect: Permission denied)");
    refuse_execution = false;
    CHECK(gives(good, 3));
}

static void any_allocation_may_fail(void) {
    int failures = 0;
    for (;; failures++) {
        double value = 0;
        allocations_until_failure = failures;
        jf_status status = evaluate(good, &value);
        bool reached = allocations_until_failure < 0;
        allocations_until_failure = -1;
        CHECK(reached ? status == JF_ERROR_MEMORY : status == JF_OK && value == 3);
        if (!reached)
            break;
    }
    CHECK(failures > 50);
}

int main(void) {
    RUN_APART(an_error_gives_its_line);
    RUN_APART(an_error_does_not_outlive_its_compile);
    RUN_APART(every_prefix_of_a_source_is_survived);
    RUN_APART(it_does_not_exit_hang_or_print);
    RUN_APART(it_needs_and_reads_no_file);
    RUN_APART(the_locale_does_not_change_a_literal);
    RUN_APART(the_floating_point_mode_does_not_change_a_constant);
    RUN_APART(folded_constants_are_rounded_once);
    RUN_APART(deep_nesting_is_refused_before_a_small_stack_overflows);
    RUN_APART(no_page_is_writable_and_executable);
    RUN_APART(refused_execution_names_its_cause);
    RUN_APART(any_allocation_may_fail);
    return finish();
}
