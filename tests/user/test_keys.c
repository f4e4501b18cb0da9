/* What a user's text puts into a key, and what it does not. */
#include "check.h"
#include "codegen/user.h"

#include <stdlib.h>

static char *key_of(const char *header, const char *body, int64_t extent) {
    jf_code_op op = {.size = sizeof op,
                     .cpu_src = body,
                     .cpu_header = header,
                     .input_count = 1,
                     .output_count = 1,
                     .outputs = &(jf_code_output){JF_INT8, 1, &extent},
                     .data_count = 1,
                     .data = &(jf_code_datum){.name = "limit"}};
    char *key;
    CHECK(user_code_key(&op, NULL, &(array_type){JF_FLOAT32, 2}, &(jf_dtype){JF_FLOAT64}, &key) ==
          JF_OK);
    return key;
}

static void a_key_is_readable_and_ignores_how_a_file_was_saved(void) {
    const char *want =
        "code\nin float32 2\nout int8 1\ndatum float64 limit\n"
        "header 4\n#line 1 \"cpu_header\"\n#define A \\\n 1\n#line 2 \"cpu_header\"\n"
        "body\n#line 2 \"cpu_src\"\nout_p[(0)*out_stride0] = A;\n#line 2 \"cpu_src\"\n";
    char *plain = key_of("#define A \\\n 1\n", "// one\n@out(0) = A;\n", 3);
    char *saved = key_of("\xef\xbb\xbf#define A \\\r\n 1\r\n",
                         "\xef\xbb\xbf// \xc3\xa9\r\n@out(0) = A;\r\n", 400);
    CHECK_TEXT(plain, want);
    CHECK_TEXT(saved, want);
    free(plain);
    free(saved);
}

static void so_does_an_expression(void) {
    const char *texts[] = {"@x +\n\n(@T)1\n", "\xef\xbb\xbf@x +\r\n\r\n(@T)1\r\n"};
    for (int k = 0; k < 2; k++) {
        jf_elementwise_op op = {sizeof op, "next", 1, (const char *[]){"x"}, texts[k], NULL};
        char *text;
        CHECK(user_expression(&op, JF_UINT8, &text) == JF_OK);
        CHECK_TEXT(text, "#line 1 \"next\"\nin0 +\n#line 3 \"next\"\n(uint8)1\n#line 3 \"next\"\n");
        free(text);
    }
}

static void a_key_cut_short_has_no_source(void) {
    char *key = key_of("int body;\nint\nbody\n;", "", 1), *source;
    CHECK(user_code_source(key, &source) == JF_OK);
    free(source);
    for (size_t length = strlen(key) - strlen("y\n"); length > 0; length--) {
        key[length] = '\0';
        CHECK(user_code_source(key, &source) == JF_ERROR_COMPILE);
    }
    free(key);
}

int main(void) {
    RUN(a_key_is_readable_and_ignores_how_a_file_was_saved);
    RUN(so_does_an_expression);
    RUN(a_key_cut_short_has_no_source);
    return finish();
}
