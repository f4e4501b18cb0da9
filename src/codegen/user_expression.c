/* A user's elementwise op, as an expression that can stand among others in a fused kernel. */
#include "codegen/user_internal.h"

#include "base/error.h"
#include "graph/dtype.h"

#include <stdlib.h>

static const char *const operand_names[] = {"in0",  "in1",  "in2",  "in3", "in4",  "in5",
                                            "in6",  "in7",  "in8",  "in9", "in10", "in11",
                                            "in12", "in13", "in14", "in15"};
_Static_assert(sizeof operand_names / sizeof *operand_names == JF_MAX_OP_INPUTS, "one per input");

typedef struct signature {
    jf_dtype dtype;
    int input_count;
} signature;

static jf_status check_op(const jf_elementwise_op *op) {
    TRY(check_struct("elementwise", op, sizeof *op));
    if (!op->name || !*op->name)
        return fail(JF_ERROR_VALUE, "an elementwise op needs a name");
    if (!op->expression)
        return fail(JF_ERROR_VALUE, "%s has no expression", op->name);
    if (op->input_count < 1 || op->input_count > JF_MAX_OP_INPUTS || !op->input_names)
        return fail(JF_ERROR_VALUE, "%s needs from 1 to %d inputs, each with a name", op->name,
                    JF_MAX_OP_INPUTS);
    for (int k = 0; k < op->input_count; k++) {
        const char *name = op->input_names[k];
        if (!user_is_identifier(name))
            return fail(JF_ERROR_VALUE, "%s: an input's name must be an identifier, not '%s'",
                        op->name, name ? name : "");
        if (strcmp(name, "T") == 0 || strcmp(name, "out") == 0)
            return fail(JF_ERROR_VALUE, "%s: the name '%s' is reserved", op->name, name);
        for (int earlier = 0; earlier < k; earlier++)
            if (strcmp(op->input_names[earlier], name) == 0)
                return fail(JF_ERROR_VALUE, "%s: two inputs are named '%s'", op->name, name);
    }
    return JF_OK;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* What in the line could reach past the expression's own parentheses, or NULL. With no directive,
 * comment or spliced line, the compiler sees the brackets that are counted here. */
static const char *find_escape(slice line, long *depth) {
    for (const char *at = line.start, *end = end_of(line), *next; at < end; at = next) {
        slice name = name_at(at, end);
        next = name.length ? end_of(name) : at + 1;
        if (*at == '"' || *at == '\'')
            next = user_skip_literal(at, end);
        if (!next)
            return "a literal that does not end";
        if (*at == '#' || starts_with(at, "%:") || same(name, LITERAL("_Pragma")))
            return "a directive, which would last into other ops";
        if (*at == '\\' || *at == '@' || starts_with(at, "/*") || starts_with(at, "//"))
            return "a stray \\, @ or start of a comment";
        *depth += (*at == '(') - (*at == ')');
        if (*depth < 0)
            return "a ')' that closes nothing";
    }
    return NULL;
}

static jf_status write_expression(const char *name, const jfpp_result *expansion,
                                  line_writer *writer) {
    long depth = 0;
    user_line line = {0};
    for (size_t k = 0; user_read_line(expansion, k, &line); k++) {
        const char *escape =
            user_includes_standard_header(line.text) ? NULL : find_escape(line.text, &depth);
        if (escape)
            return fail(JF_ERROR_COMPILE, "%s:%zu: error: the expression has %s", line.origin.name,
                        line.origin.line, escape);
        user_write_line(writer, line);
    }
    if (!writer->last.name)
        return fail(JF_ERROR_COMPILE, "%s:1: error: the expression is empty", name);
    if (depth > 0)
        return fail(JF_ERROR_COMPILE, "%s:%zu: error: the expression lacks a ')'",
                    writer->last.name, writer->last.line);
    user_end_lines(writer);
    return JF_OK;
}

static jf_status make_function(const char *text, const void *context, char **source) {
    const signature *types = context;
    char count[16];
    snprintf(count, sizeof count, "%d", types->input_count);
    const jfpp_definition definitions[] = {{"T", dtypes[types->dtype].name},
                                           {"input_count", count}};
    buffer function = {0};
    jf_status status = user_print_template(&function, definitions, 2, "scalar/expression.jf");
    user_print(&function, "%s); }\n", text);
    return user_finish_text(status, &function, source);
}

static bool is_operand(const char *word, size_t length) {
    return length > 2 && strncmp(word, "in", 2) == 0 &&
           strspn(word + 2, "0123456789") == length - 2;
}

bool user_may_name_a_type(const char *text) {
    for (const char *at = text; *at;) {
        size_t length =
            strspn(at, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
        if (*at == '#' && (at == text || at[-1] == '\n'))
            length = strcspn(at, "\n");
        else if (length && *at > '9' && !is_operand(at, length) &&
                 (at[length] != '(' || memmem(at, length, "typeof", 6)))
            return true;
        at += length ? length : 1;
    }
    return false;
}

static jf_status expand(const jf_elementwise_op *op, jf_dtype dtype, bool with_out, char **text) {
    *text = NULL;
    TRY(check_op(op));
    if (!dtype_is_valid(dtype))
        return fail(JF_ERROR_TYPE, "%s: %d is no dtype", op->name, dtype);
    jfpp_definition definitions[1 + JF_MAX_OP_INPUTS] = {{"T", dtypes[dtype].name}};
    const int count = op->input_count + with_out;
    for (int k = 0; k < count; k++)
        definitions[1 + k] =
            (jfpp_definition){k < op->input_count ? op->input_names[k] : "out", operand_names[k]};
    jfpp_request request = {.name = op->name,
                            .text = op->expression,
                            .definitions = definitions,
                            .definition_count = 1 + (size_t)count,
                            .map_lines = true};
    jfpp_result expansion;
    TRY(user_expand(&(user_host){0}, request, &expansion));

    line_writer writer = {0};
    jf_status status = write_expression(op->name, &expansion, &writer);
    jfpp_result_free(&expansion);
    status = user_finish_text(status, &writer.text, text);
    if (status == JF_OK)
        status = user_check(*text, (uint64_t)count * DTYPE_COUNT + dtype, make_function,
                            &(signature){dtype, count});
    if (status != JF_OK) {
        free(*text);
        *text = NULL;
        user_quote_line(
            &(user_host){.parts = &(jfpp_definition){op->name, op->expression}, .part_count = 1});
    }
    return status;
}

jf_status user_expression(const jf_elementwise_op *op, jf_dtype dtype, char **text) {
    return expand(op, dtype, false, text);
}

jf_status user_partial_expression(const jf_elementwise_op *op, jf_dtype dtype, char **text) {
    return expand(op, dtype, op->input_count < JF_MAX_OP_INPUTS, text);
}

bool user_may_read(const char *text, int operand) {
    const char *name = operand_names[operand];
    for (const char *at = text; (at = strstr(at, name)); at++)
        if (!is_digit(at[strlen(name)]))
            return true;
    return false;
}
