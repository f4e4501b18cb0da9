/* A key reads back as the program that wrote it, and alone gives a kernel's source. */
#include "base/error.h"
#include "codegen/program.h"
#include "codegen/source.h"
#include "support.h"

static const char key[] = "stage rows\n"
                          "v0 = load u8 strided\n"
                          "v1 = cast f32 v0\n"
                          "v2 = scalar f32\n"
                          "v3 = less f32 v1 v2\n"
                          "v4 = where f32 v3 v1 v2\n"
                          "v5 = position i64 unit\n"
                          "store b8 unit v3\n"
                          "argmax f32 v4 v5\n"
                          "stage map\n"
                          "v0 = load i64 uniform\n"
                          "store i64 strided v0\n";

static void a_key_survives_reading_and_writing(void) {
    arena memory = {0};
    program stages[KERNEL_MAX_STAGES];
    int count = 0;
    size_t length = 0;
    CHECK(key_read(&memory, key, stages, &count) == JF_OK && count == 2);
    CHECK_TEXT(key_write(&memory, (const program *[]){stages, stages + 1}, 2, &length), key);
    CHECK(length == strlen(key));
    arena_free(&memory);
}

static void a_key_gives_source_for_both_tiers(void) {
    char *source = NULL;
    CHECK(source_from_key(key, TIER_TCC, 0, &source) == JF_OK);
    CHECK_CONTAINS(source, "argmax_f32_rows(");
    free(source);
    source = NULL;
    CHECK(source_from_key(key, TIER_NATIVE, ISA_COUNT - 1, &source) == JF_OK);
    CHECK_CONTAINS(source, "void stage1");
    free(source);
}

static void a_malformed_key_is_an_error(void) {
    const char *bad[] = {"v0 = scalar f32\n", "stage round\n", "stage map\nv0 = scalar f31\n",
                         "stage map\nv0 = negative f32 v0\n", "stage map\nv1 = scalar f32\n"};
    for (int k = 0; k < COUNT(bad); k++) {
        char *source;
        CHECK(source_from_key(bad[k], TIER_TCC, 0, &source) == JF_ERROR_COMPILE);
        CHECK_CONTAINS(error_message(), "cannot read");
    }
}

int main(void) {
    RUN(a_key_survives_reading_and_writing);
    RUN(a_key_gives_source_for_both_tiers);
    RUN(a_malformed_key_is_an_error);
    return finish();
}
