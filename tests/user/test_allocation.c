/* Whichever allocation fails, a user's text gives JF_ERROR_MEMORY or its usual result. */
#include "check.h"
#include "codegen/user.h"

#include <stdlib.h>

static long allocations_until_failure = -1;
static const char *include_path[2];

static bool may_allocate(void) {
    return allocations_until_failure < 0 || allocations_until_failure-- > 0;
}

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);

void *__wrap_malloc(size_t size) {
    return may_allocate() ? __real_malloc(size) : NULL;
}

void *__wrap_calloc(size_t count, size_t size) {
    return may_allocate() ? __real_calloc(count, size) : NULL;
}

void *__wrap_realloc(void *memory, size_t size) {
    return may_allocate() ? __real_realloc(memory, size) : NULL;
}

static void fail_each_allocation(jf_status (*make)(char **text), const char *words) {
    long failures = 0;
    for (bool reached = true; reached; failures++) {
        char *text;
        allocations_until_failure = failures;
        jf_status status = make(&text);
        reached = allocations_until_failure < 0;
        allocations_until_failure = -1;
        CHECK(status == JF_OK || (reached && status == JF_ERROR_MEMORY && !text));
        if (status == JF_OK)
            CHECK_CONTAINS(text, words);
        free(text);
    }
    CHECK(failures > 5);
}

static jf_status make_expansion(char **text) {
    jf_template source = {.size = sizeof source,
                          .text = "@include(twice.jf, FACTOR=@expand_op(abs,int,x,int))",
                          .include_path = include_path};
    return user_preprocess(&source, text);
}

static jf_status make_expression(char **text) {
    jf_elementwise_op op = {sizeof op, "mine", 1, (const char *[]){"x"}, "exp(@x)", NULL};
    return user_expression(&op, JF_FLOAT32, text);
}

static jf_status make_key(char **text) {
    jf_code_op op = {.size = sizeof op,
                     .cpu_header = "@include(twice.jf, FACTOR=2)",
                     .cpu_src = "@out() = twice(1);",
                     .output_count = 1,
                     .outputs = &(jf_code_output){.dtype = JF_INT32},
                     .include_path = include_path};
    return user_code_key(&op, NULL, NULL, NULL, text);
}

static void any_allocation_may_fail(void) {
    fail_each_allocation(make_expansion, "jf_select_");
    fail_each_allocation(make_expression, "exp(in0)");
    fail_each_allocation(make_key, "out_p[0] = twice(1);");
}

int main(int argc, char **argv) {
    include_path[0] = argv[argc - 1];
    RUN(any_allocation_may_fail);
    return finish();
}
