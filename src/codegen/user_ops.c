/* @expand_op: checks a call against the op table, and chooses the type that the op works in. The
 * expression itself is a template that ops/generate.py derives from the same table. */
#include "codegen/user_internal.h"

#include "codegen/templates.h"
#include "graph/dtype.h"
#include "graph/ops.h"

#include <stdarg.h>

static const struct {
    const char *name;
    jf_dtype dtype;
} c_types[] = {
    {"_Bool", JF_BOOL},
    {"signed char", JF_INT8},
    {"short", JF_INT16},
    {"int", JF_INT32},
    {"long", JF_INT64},
    {"long long", JF_INT64},
    {"unsigned char", JF_UINT8},
    {"unsigned short", JF_UINT16},
    {"unsigned", JF_UINT32},
    {"unsigned int", JF_UINT32},
    {"unsigned long", JF_UINT64},
    {"unsigned long long", JF_UINT64},
    {"char", (char)-1 < 0 ? JF_INT8 : JF_UINT8},
    {"int8_t", JF_INT8},
    {"int16_t", JF_INT16},
    {"int32_t", JF_INT32},
    {"int64_t", JF_INT64},
    {"uint8_t", JF_UINT8},
    {"uint16_t", JF_UINT16},
    {"uint32_t", JF_UINT32},
    {"uint64_t", JF_UINT64},
    {"index_t", JF_INT64},
    {"size_t", JF_UINT64},
    {"float", JF_FLOAT32},
    {"double", JF_FLOAT64},
};

static const op_info cast = {.name = "cast", .arity = 1, .rule = RULE_SAME, .dtypes = ~0U};

static bool find_dtype(const char *name, jf_dtype *dtype) {
    for (*dtype = 0; *dtype < (int)C_DTYPE_COUNT; ++*dtype)
        if (strcmp(dtypes[*dtype].name, name) == 0)
            return true;
    for (size_t k = 0; k < sizeof c_types / sizeof *c_types; k++) {
        *dtype = c_types[k].dtype;
        if (strcmp(c_types[k].name, name) == 0)
            return true;
    }
    return false;
}

/* Only public ops have a template. */
static const op_info *find_op(const char *name, const char *template) {
    for (int op = 0; op < OP_COUNT; op++)
        if (strcmp(ops[op].name, name) == 0)
            return template_find(template) ? &ops[op] : NULL;
    return strcmp(name, cast.name) == 0 ? &cast : NULL;
}

/* `types` has the result's, and then each operand's. */
static jf_dtype working_type(const op_info *op, const jf_dtype *types) {
    if (op->rule == RULE_COMPARE)
        return dtype_promote(types[1], types[op->arity]);
    return op->rule == RULE_LOGICAL ? JF_BOOL : types[0];
}

__attribute__((format(printf, 2, 3))) static const char *refuse(user_host *host, const char *format,
                                                                ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(host->answer, sizeof host->answer, format, arguments);
    va_end(arguments);
    return NULL;
}

const char *user_expand_op(void *context, const jfpp_call *call, const char **error) {
    user_host *host = context;
    *error = host->answer;
    char template[64];
    snprintf(template, sizeof template, USER_OP_TEMPLATES "%s.jf", call->name);
    const op_info *op = find_op(call->name, template);
    int operands = (int)call->argument_count / 2;
    if (!op)
        return refuse(host, "there is no op '%.64s'", call->name);
    if (operands != op->arity)
        return refuse(host, "%s takes %d operand%s, not %d", op->name, op->arity,
                      op->arity == 1 ? "" : "s", operands);

    jf_dtype types[1 + MAX_ARITY] = {0};
    for (size_t k = 0; k < call->argument_count; k++) {
        const char *argument = call->arguments[k];
        if (k % 2 == 0 && !find_dtype(argument, &types[k / 2]))
            return refuse(host, "'%.64s' is neither a dtype nor a C type of numbers", argument);
        if (!*argument)
            return refuse(host, "an operand of %s is empty", op->name);
    }
    jf_dtype working = working_type(op, types);
    const dtype_info *type = &dtypes[working];
    if (!(op->dtypes >> working & 1))
        return refuse(host, "%s is not defined for %s", op->name, type->name);

    if (op == &cast)
        snprintf(host->answer, sizeof host->answer, "((%s)(@a))", type->name);
    else
        snprintf(host->answer, sizeof host->answer, "@include(%s, R=%s, W=%s, K=%c, B=%d)",
                 template, dtypes[types[0]].name, type->name, type->kind, 8 * type->size);
    return host->answer;
}
