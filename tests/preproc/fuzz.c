/* A libFuzzer target. The input is read as an expression, and as a template. Form feeds cut it into
 * the main text, the definitions A and B, and the template that every include finds. */
#include "jfpp.h"
#include "jfpp_expression.h"

#include <stdlib.h>
#include <string.h>

static void insist(bool holds) {
    if (!holds)
        abort();
}

static bool resolve(void *context, const jfpp_node *node, int64_t *value) {
    (void)context;
    *value = (int64_t)node->length - 2;
    return true;
}

static void fuzz_expression(const char *text, size_t size) {
    jfpp_expression tree = {0};
    jfpp_fault fault;
    bool ok = jfpp_expression_parse(&tree, text, size, &fault);
    if (ok) {
        for (size_t i = 0; i < tree.count; i++) {
            const jfpp_node *node = &tree.nodes[i];
            insist(node->offset + node->length <= size);
            insist(i + 1 < tree.count ? node->parent > (int32_t)i : node->parent == JFPP_NO_NODE);
        }
        int64_t *values = malloc(tree.capacity * sizeof *values);
        ok = !values || jfpp_expression_evaluate(&tree, resolve, NULL, values, &fault);
        free(values);
    }
    insist(ok || (fault.message && fault.offset <= size));
    jfpp_expression_free(&tree);
}

static const char *include(void *context, const char *name) {
    return strcmp(name, "absent") == 0 ? NULL : context;
}

static const char *answer(void *context, const jfpp_call *call, const char **error) {
    (void)context;
    *error = call->name;
    return *call->statement ? call->statement : *call->name ? "(@T)(@a)" : NULL;
}

static char *next_part(char **rest) {
    char *part = *rest, *end = part + strcspn(part, "\f");
    *rest = end + (*end != '\0');
    *end = '\0';
    return part;
}

static void fuzz_template(char *rest) {
    const char *text = next_part(&rest), *first = next_part(&rest), *second = next_part(&rest);
    const jfpp_definition definitions[] = {
        {"A", first},        {"B", second},       {"n", "3"},       {"t_dim", "2"},
        {"XDIM", "1"},       {"EDIM0", "1"},      {"JIT_on", "1"},  {"r_count", "2"},
        {"r0_s_count", "1"}, {"r1_s_count", "0"}, {"r0_s0_f", "@A"}};
    jfpp_request request = {.text = text,
                            .definitions = definitions,
                            .definition_count = sizeof definitions / sizeof *definitions,
                            .context = rest,
                            .include = include,
                            .expand_op = answer,
                            .hooks = &(jfpp_hook){"hook", answer},
                            .hook_count = 1,
                            .step_limit = 20000,
                            .output_limit = 1 << 16};
    jfpp_result plain, mapped;
    bool ok = jfpp_expand(&request, &plain);
    insist(ok ? !plain.error && strlen(plain.text) == plain.length : plain.error && !plain.text);

    /* The map costs steps, but changes nothing else. */
    request.map_lines = true;
    if (jfpp_expand(&request, &mapped)) {
        insist(ok && strcmp(plain.text, mapped.text) == 0);
        for (size_t i = 0; i < mapped.origin_count; i++)
            insist(mapped.origins[i].name && mapped.origins[i].line >= 1);
    }
    jfpp_result_free(&plain);
    jfpp_result_free(&mapped);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_expression((const char *)data, size);
    char *text = strndup((const char *)data, size);
    if (text)
        fuzz_template(text);
    free(text);
    return 0;
}
