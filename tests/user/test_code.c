/* jf_code's text: the names that a kernel sees, and where its errors point, on both tiers. */
#include "tiers.h"

#include <pthread.h>

static const char *include_path[2];

/* A kernel from the matrix {{1, 2, 3}, {4, 5, 6}} of int32 to `count` int64. */
static jf_var run(const char *header, const char *body, int64_t count) {
    jf_var input = jf_asarray((int32_t[]){1, 2, 3, 4, 5, 6}, JF_INT32, JF_LIST(2, 3)), result;
    jf_code_op op = {.size = sizeof op,
                     .cpu_src = body,
                     .cpu_header = header,
                     .input_count = 1,
                     .inputs = &input,
                     .output_count = 1,
                     .outputs = &(jf_code_output){JF_INT64, 1, &count},
                     .data_count = 2,
                     .data = (jf_code_datum[]){{"scale", jf_real(2.5)}, {"offset", jf_int(-7)}},
                     .include_path = include_path};
    jf_code(&op, &result);
    return result;
}

static void the_frame_s_names_are_there(void) {
    CHECK_INTEGERS(run(NULL,
                       "index_t all[] = {in0_shape0, in0_shape1, in0_stride0, in0_stride1,\n"
                       "  out_shape0, out0_stride0, in0_dim, @in0_dim, sizeof(in0_type),\n"
                       "  sizeof(@out_type), IN_SIZE + @OUT_SIZE, @in0(1, 2), in0_p[1],\n"
                       "  scale * 2, offset, sizeof in0_stride1};\n"
                       "memcpy(out_p, all, sizeof all);",
                       16),
                   2, 3, 3, 1, 16, 1, 2, 2, 4, 8, 2, 6, 2, 5, -7, 8);
}

static void the_header_lasts_into_the_body(void) {
    CHECK_INTEGERS(run("#include <math.h>\n"
                       "#  include \"stdint.h\" // dropped\n"
                       "@alias(m, in0)\n"
                       "@define(FACTOR, 3)\n"
                       "@include(twice.jf)\n"
                       "#define FILL(row) fill(@ARGS, row)\n"
                       "static const int tile[] = {10, 20};\n"
                       "static int calls;\n"
                       "static void fill(@ARGS_DEF, int row) {\n"
                       "    @PRECALC\n"
                       "    @out(row) = twice(@m(row, 1)) + tile[calls++ % 2] + offset;\n"
                       "}",
                       "@alias(result, out) @PRECALC\n"
                       "@for(row, 0, m_dim, FILL(@row);)\n"
                       "@result(2) = @FACTOR * m_shape1;\n"
                       "int out = 1, work = 2;\n"
                       "if (out < work) return;\n"
                       "@result(3) = 1; // never",
                       4),
                   9, 28, 9, 0);
}

static void the_standard_library_is_there(void) {
    CHECK_INTEGERS(run("static int order(const void *a, const void *b) {\n"
                       "    return *(const int32_t *)b - *(const int32_t *)a;\n"
                       "}",
                       "int32_t *copy = malloc(6 * sizeof *copy);\n"
                       "if (copy == NULL) return;\n"
                       "memcpy(copy, in0_p, 6 * sizeof *copy);\n"
                       "qsort(copy, 6, sizeof *copy, order);\n"
                       "float low = -INFINITY, round = roundf(2.5f);\n"
                       "bool right = low < -FLT_MAX && 1 + FLT_EPSILON > 1 && isnan(NAN);\n"
                       "@out(0) = copy[0] + abs(-10) + round + floor(M_PI) + right;\n"
                       "@out(1) = INT64_MIN;\n"
                       "free(copy);",
                       2),
                   23, INT64_MIN);
}

static void arrays_may_have_no_axes(void) {
    jf_var input = jf_asarray(&(double){1.5}, JF_FLOAT64, 0, NULL), results[2];
    jf_code_op op = {.size = sizeof op,
                     .cpu_src = "@alias(x, in0) @out() = 2 * @x(); @out1() = @x() > 1;",
                     .input_count = 1,
                     .inputs = &input,
                     .output_count = 2,
                     .outputs = (jf_code_output[]){{.dtype = JF_FLOAT32}, {.dtype = JF_BOOL}}};
    CHECK(jf_code(&op, results) == JF_OK);
    CHECK_ELEMENTS(results[0], float, 3);
    CHECK_ELEMENTS(results[1], bool, true);
}

static void rows_start_at_the_bound(void) {
    jf_var results[2];
    jf_code_op op = {.size = sizeof op,
                     .cpu_header = "static void keep(@ARGS_DEF) { @out(out0_rows++) = out1_rows; }",
                     .cpu_src = "out_rows = 0; keep(@ARGS); keep(@ARGS); return;",
                     .output_count = 2,
                     .outputs = (jf_code_output[]){{JF_INT64, JF_LIST(5)}, {JF_INT64, JF_LIST(3)}},
                     .bounded = true};
    CHECK(jf_code(&op, results) == JF_OK);
    CHECK_INTEGERS(results[0], 3, 3);
    CHECK_INTEGERS(results[1], 0, 0, 0);
}

#define REFUSED(header, body, words) CHECK_REFUSED(run(header, body, 1), JF_ERROR_COMPILE, words)

static void errors_name_and_quote_the_line(void) {
    REFUSED(NULL, "int a;\n\n@out(0) = missing;", "cpu_src:3: error: 'missing' undeclared");
    CHECK_CONTAINS(jf_last_error(), "\n    3 | @out(0) = missing;");
    REFUSED("int f(void) { return missing; }", "", "cpu_header:1: error");
    REFUSED("\n@include(broken.jf)", "", "broken.jf:3: error");
    CHECK_CONTAINS(jf_last_error(), "3 | return missing_in_file;");
    REFUSED(NULL, "@for(k, 0, 4,\nint a@k;\n@if(k == 3, missing;)\n)", "cpu_src:3: error");
    REFUSED(NULL, "@for(k, 0, 4,\nint a@k;\n)\n/* a\nb */\n// c\nmissing;", "cpu_src:7: error");
    REFUSED(NULL, "#define A \\\n 1 + \\\n\n@define(B, 1 +\n2)\nB + missing;", "cpu_src:6: error");
    REFUSED(NULL, "#if 0\n\n\na\n#endif\nmissing;", "cpu_src:6: error");
    REFUSED(NULL, "@alias(a, in0)\nmissing;", "cpu_src:2: error");
    REFUSED(NULL, "int a;\nint b", "cpu_src:2: error");
    REFUSED(NULL, "\nputs(\"x\");", "cpu_src:2: error: implicit declaration");
    CHECK_REFUSED(run(NULL, "\n @in0(0)", 1), JF_ERROR_TEMPLATE, "cpu_src:2:2: error");
    CHECK(!strstr(jf_last_error(), "@include"));
    CHECK_INTEGERS(run("#define A 4 \\", "@out(0) = A;", 1), 4);
}

static void the_native_compiler_s_own_errors_do_too(void) {
    set_option("tier", "native");
    jf_var result = run(NULL, "#ifndef __TINYC__\n@for(k, 0, 3,\n;\n)\n\nmissing;\n#endif", 1);
    CHECK(jf_eval(1, &result) == JF_ERROR_COMPILE);
    CHECK_CONTAINS(jf_last_error(), "cpu_src:6:");
}

static void inputs_are_read_only(void) {
    REFUSED(NULL, "@in0(0, 0) = 1;", "cpu_src:1: error: assignment of read-only");
    REFUSED(NULL, "in0_p[0]++;", "read-only");
    REFUSED("void f(@ARGS_DEF) { *in0_p += 1; }", "", "cpu_header:1: error");
}

static void other_headers_are_refused(void) {
    REFUSED("\n#include <stdio.h>", "", "cpu_header:2: error: #error cannot include <stdio.h>");
    CHECK_INTEGERS(run("#ifdef __cplusplus\n#include <vector>\n#endif", "@out(0) = 1;", 1), 1);
}

/* M16 is 2 to the 16th copies of M0. */
#define DOUBLING(first) "#define M0 " first "\n@for(k, 0, 40,\n#define M@{k + 1} M@k M@k\n)"

static void *go_deep(void *unused) {
    jf_scope scope = jf_scope_begin();
    const char *deep = "nest too deeply";
    CHECK_INTEGERS(run(NULL, "@for(k, 0, 256, if (offset == 200 - @k) @out(0) = @k; else );", 1),
                   207);
    REFUSED(NULL, "@for(j, 0, 8, @for(k, 0, 4096, if (offset) ; else ));", deep);
    REFUSED(NULL, "int a; @for(j, 0, 8, @for(k, 0, 4096, a = )) 1;", "memory full");
    REFUSED(NULL, "@for(j, 0, 8, @for(k, 0, 4096, offset ? 1 : )) 1;", deep);
    REFUSED(NULL, "@for(j, 0, 8, @for(k, 0, 4096, (int))) 1;", deep);
    REFUSED(DOUBLING("!"), "M16 1;", deep);
    REFUSED(DOUBLING("{"), "M16", deep);
    REFUSED(DOUBLING("("), "int M16", deep);
    REFUSED(DOUBLING("("), "#if M16\n#endif", deep);
    REFUSED("@for(j, 0, 8, @for(k, 0, 4096,\n#define C@{4096 * j + k} C@{4096 * j + k + 1}\n))",
            "C0;", deep);
    REFUSED(DOUBLING(""), "M40", "once its macros are expanded");
    REFUSED("#define T(x) x x x x x x x x x x x x x x x x", "T(T(T(T(T(T(T(T(T(T(1.0))))))))));",
            "once its macros are expanded");
    CHECK_INTEGERS(run(NULL, "@out(0) = 5;", 1), 5);
    CHECK(jf_scope_end(scope) == JF_OK);
    return unused;
}

static void no_text_overflows_a_small_stack_or_runs_forever(void) {
    set_option("tier", "tcc");
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, (size_t)256 << 10) == 0);
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, go_deep, NULL) == 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

int main(int argc, char **argv) {
    include_path[0] = argv[argc - 1];
    RUN_ON_BOTH_TIERS(the_frame_s_names_are_there);
    RUN_ON_BOTH_TIERS(the_header_lasts_into_the_body);
    RUN_ON_BOTH_TIERS(the_standard_library_is_there);
    RUN_ON_BOTH_TIERS(arrays_may_have_no_axes);
    RUN_ON_BOTH_TIERS(rows_start_at_the_bound);
    RUN_ON_BOTH_TIERS(errors_name_and_quote_the_line);
    RUN_ON_BOTH_TIERS(inputs_are_read_only);
    RUN_ON_BOTH_TIERS(other_headers_are_refused);
    RUN_SCOPED(the_native_compiler_s_own_errors_do_too);
    RUN_SCOPED(no_text_overflows_a_small_stack_or_runs_forever);
    return finish();
}
