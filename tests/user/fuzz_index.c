/* libFuzzer target: any text as an index expression, through reindex and reindex_reduce and on into
 * their kernels. Wherever the preprocessor's evaluator has a value for it, the gather must agree.
 */
#include <jitfuse.h>
#include <stdlib.h>
#include <string.h>

#include "jfpp_expression.h"

enum {
    ROWS = 3,
    COLUMNS = 19,
    LENGTH = 23,
    OVERFLOW = -1
};

static const int64_t table[] = {4, -1, 22, INT64_MIN, 0};

typedef struct place {
    const char *text;
    const int64_t *values;
    int64_t row, column;
} place;

static bool is_named(const place *at, const jfpp_node *node, const char *name) {
    return node->length == strlen(name) && memcmp(at->text + node->offset, name, node->length) == 0;
}

static bool resolve(void *context, const jfpp_node *node, int64_t *value) {
    const place *at = context;
    if (node->kind == JFPP_READ) {
        uint64_t index = at->values[node->operands[0]];
        *value = table[index % 5];
        return index < 5;
    }
    const char *names[] = {"i0", "i1", "yshape0", "yshape1", "xshape0"};
    const int64_t values[] = {at->row, at->column, ROWS, COLUMNS, LENGTH};
    for (int k = 0; k < 5; k++) {
        *value = values[k];
        if (is_named(at, node, names[k]))
            return true;
    }
    return false;
}

static void compare(const char *text, int64_t got[ROWS][COLUMNS]) {
    jfpp_expression tree = {0};
    jfpp_fault fault;
    bool parsed = jfpp_expression_parse(&tree, text, strlen(text), &fault);
    int64_t *values = parsed ? calloc(tree.count, sizeof *values) : NULL;
    for (int k = 0; values && k < ROWS * COLUMNS; k++) {
        place at = {text, values, k / COLUMNS, k % COLUMNS};
        if (!jfpp_expression_evaluate(&tree, resolve, &at, values, &fault))
            continue;
        int64_t index = values[tree.count - 1];
        if (got[at.row][at.column] != (index >= 0 && index < LENGTH ? index : OVERFLOW))
            abort();
    }
    free(values);
    jfpp_expression_free(&tree);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    jf_set_option("cache", "off");
    jf_set_option("tier", "tcc");
    jf_scope scope = jf_scope_begin();
    jf_var x = jf_arange(jf_int(0), jf_int(LENGTH), jf_int(1), JF_INT64);
    jf_var extra = jf_asarray(table, JF_INT64, JF_LIST(5));
    jf_index_map map = {sizeof map,       JF_LIST(ROWS, COLUMNS), 1, (const char *[]){text},
                        .extra_count = 1, .extras = &extra};
    jf_eval(1, &x);
    jf_var gathered = jf_reindex(x, &map, jf_int(OVERFLOW));
    if (jf_check(gathered) != JF_ERROR_TEMPLATE) {
        int64_t got[ROWS][COLUMNS], counts[LENGTH];
        map.ndim = 1;
        map.shape = (const int64_t[]){LENGTH};
        jf_var scattered =
            jf_reindex_reduce(jf_ones(JF_INT64, JF_LIST(ROWS, COLUMNS)), JF_COMBINE_ADD, &map);
        if (jf_read(gathered, got, sizeof got) || jf_read(scattered, counts, sizeof counts))
            abort();
        compare(text, got);

        /* The scatter counts each element as often as the gather took it. */
        for (int k = 0; k < ROWS * COLUMNS; k++)
            if (got[k / COLUMNS][k % COLUMNS] != OVERFLOW)
                counts[got[k / COLUMNS][k % COLUMNS]]--;
        if (memcmp(counts, (const int64_t[LENGTH]){0}, sizeof counts) != 0)
            abort();
    }
    jf_scope_end(scope);
    free(text);
    return 0;
}
