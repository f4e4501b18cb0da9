/* jf_export's own arguments. tests/python/test_export.py builds and runs what it writes. */
#include <unistd.h>

#include "core/support.h"

static char directory[] = "export-XXXXXX";

static const char *take_file(const char *name) {
    static char text[1 << 16];
    char path[64];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *file = fopen(path, "r");
    text[file ? fread(text, 1, sizeof text - 1, file) : 0] = '\0';
    CHECK(file && fclose(file) == 0 && unlink(path) == 0);
    return text;
}

static jf_plan *scaling(void) {
    jf_plan *plan;
    CHECK(jf_record(&plan) == JF_OK);
    jf_var x = jf_input(plan, JF_FLOAT32, JF_LIST(3));
    jf_var scaled = jf_multiply(x, jf_real_input(plan));
    jf_var y = jf_add(scaled, jf_real_input(plan));
    CHECK(jf_export(plan, "f", directory, NULL) == JF_ERROR_VALUE);
    CHECK(jf_prepare(plan, 1, &y) == JF_OK);
    return plan;
}

static void test_defaults(void) {
    jf_plan *plan = scaling();
    CHECK(jf_export(plan, "f", directory, NULL) == JF_OK);
    CHECK_CONTAINS(take_file("f.h"),
                   "void f(const float *input0, double input1, double input2, float *result0);");
    CHECK_CONTAINS(take_file("f.c"), "op_multiply_f32(");
    jf_free_plan(plan);
}

static void test_fixed_inputs(void) {
    jf_plan *plan = scaling();
    const jf_export_input inputs[] = {{.value = (const float[]){1.5F, -0.1F, 3}},
                                      {.name = "gain"},
                                      {.name = "rest", .formula = "1 - $1"}};
    const jf_export_options options = {sizeof options, "cuda", inputs, (const char *[]){"y"}};
    CHECK(jf_export(plan, "f", directory, &options) == JF_OK);
    CHECK_CONTAINS(take_file("f.h"), "void f(double gain, float *y);");
    const char *source = take_file("f.cu");
    CHECK_CONTAINS(source, "1.5f, -0.1f, 3.0f,");
    CHECK_CONTAINS(source, "const double rest = 1 - gain;");
    jf_free_plan(plan);
}

static void test_refusals(void) {
    jf_plan *plan = scaling();
    const jf_export_input bad[][3] = {
        {{.name = "a b"}},
        {{.name = ""}},
        {{.formula = "1"}},
        {[1] = {.formula = "$2"}},
        {[1] = {.formula = "$0"}},
        {[1] = {.formula = ""}},
        {[1] = {.value = &(double){2}, .formula = "1"}},
        {[2] = {.formula = "1; @NAME"}},
        {[2] = {.formula = "1 /* $1"}},
    };
    for (int k = 0; k < COUNT(bad); k++) {
        const jf_export_options options = {sizeof options, .inputs = bad[k]};
        CHECK(jf_export(plan, "f", directory, &options) == JF_ERROR_VALUE);
    }
    CHECK(jf_export(NULL, "f", directory, NULL) == JF_ERROR_VALUE);
    CHECK(jf_export(plan, NULL, directory, NULL) == JF_ERROR_VALUE);
    CHECK(jf_export(plan, "f", NULL, NULL) == JF_ERROR_VALUE);
    CHECK(jf_export(plan, "f", directory, &(jf_export_options){0}) == JF_ERROR_VALUE);
    CHECK(jf_export(plan, "f", "no/such/folder", NULL) == JF_ERROR_FILE);
    jf_free_plan(plan);
}

static void test_nothing_is_left(void) {
    CHECK(rmdir(directory) == 0);
}

int main(void) {
    if (!mkdtemp(directory))
        return 1;
    RUN_SCOPED(test_defaults);
    RUN_SCOPED(test_fixed_inputs);
    RUN_SCOPED(test_refusals);
    RUN_SCOPED(test_nothing_is_left);
    return finish();
}
