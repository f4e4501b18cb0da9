/* Broadcasting and NumPy 2's promotion, for every op of the table. */
#include <string.h>

#include "array/array.h"
#include "array/complex.h"
#include "base/error.h"
#include "base/numbers.h"

typedef struct call {
    op_code op;
    const char *name;
    int count;
    var *const *operands;
    int rank;
    int64_t shape[JF_MAX_DIMS];
} call;

static jf_status refuse_operands(const call *c, jf_status status, const char *problem) {
    char list[MAX_ARGUMENTS * (sizeof(description) + 8)], *end = list;
    for (int k = 0; k < c->count; k++)
        end = stpcpy(stpcpy(end, k ? " and " : ""), describe(c->operands[k]).text);
    return fail(status, "%s: %s %s", c->name, problem, list);
}

static jf_status broadcast(call *c) {
    c->rank = 0;
    for (int k = 0; k < c->count; k++)
        c->rank = (int)greater(c->rank, c->operands[k]->map.rank);
    for (int axis = 0; axis < c->rank; axis++) {
        c->shape[axis] = 1;
        for (int k = 0; k < c->count; k++) {
            const layout *map = &c->operands[k]->map;
            int own = axis - (c->rank - map->rank);
            if (own < 0 || map->shape[own] == 1)
                continue;
            if (c->shape[axis] != 1 && c->shape[axis] != map->shape[own])
                return refuse_operands(c, JF_ERROR_VALUE, "cannot broadcast the shapes of");
            c->shape[axis] = map->shape[own];
        }
    }
    return check_shape(c->name, JF_BOOL, c->rank, c->shape);
}

static int category(jf_dtype dtype) {
    return dtype == JF_BOOL ? 0 : dtype_is_integer(dtype) ? 1 : dtype_is_float(dtype) ? 2 : 3;
}

/* NumPy gives float16 for bools and bytes, which loses too much to be anybody's wish. */
static jf_dtype smallest_float(jf_dtype dtype) {
    return dtype_is_half(dtype) ? dtype : dtype_promote(dtype, JF_FLOAT32);
}

/* A weak scalar counts only if it is of a higher category than every array. With `floats`, each
 * array counts as the smallest float that holds it. */
static jf_dtype common_type(var *const *operands, int count, bool floats) {
    jf_dtype strong = JF_BOOL, promoted = JF_BOOL, weak = JF_BOOL;
    for (int k = 0; k < count; k++) {
        jf_dtype dtype = operands[k]->dtype;
        if (!var_is_weak(operands[k])) {
            strong = dtype_promote(strong, dtype);
            promoted = dtype_promote(promoted, floats ? smallest_float(dtype) : dtype);
        } else if (category(dtype) > category(weak)) {
            weak = dtype == JF_UINT64 ? JF_INT64 : dtype;
        }
    }
    if (floats)
        promoted = smallest_float(promoted);
    if (dtype_is_complex(weak) && dtype_is_float(strong))
        return dtype_promote(promoted, JF_COMPLEX64);
    return category(weak) > category(strong) ? dtype_promote(promoted, weak) : promoted;
}

static jf_dtype working_type(const call *c) {
    type_rule rule = ops[c->op].rule;
    int first = rule == RULE_SELECT;
    jf_dtype common = common_type(c->operands + first, c->count - first, rule == RULE_FLOAT);
    switch (rule) {
    case RULE_NUMERIC:
        return common == JF_BOOL ? JF_INT8 : common;
    case RULE_QUOTIENT:
        return category(common) > 1 ? common : JF_FLOAT64;
    case RULE_LOGICAL:
        return JF_BOOL;
    default:
        return common;
    }
}

static node *binary(op_code op, node *a, node *b) {
    return node_op(op, a, b, NULL);
}

/* A weak integer that the array's dtype cannot hold is above or below all its elements. */
static node *compare_out_of_range(const call *c, int weak) {
    node *sides[2];
    sides[weak] = constant(JF_INT8, weak_real(&c->operands[weak]->weak) < 0 ? -1 : 1, 0, NULL);
    sides[!weak] = constant(JF_INT8, 0, c->rank, c->shape);
    return binary(c->op, sides[0], sides[1]);
}

/* A signed integer and a uint64 have no common integer type, but compare exactly all the same. */
static node *compare_mixed_signs(const call *c) {
    int with_sign = dtypes[c->operands[1]->dtype].kind == KIND_SIGNED;
    node *sides[2], *zero = constant(JF_INT64, 0, 0, NULL);
    sides[with_sign] = node_as(c->name, c->operands[with_sign], JF_INT64);
    sides[!with_sign] = zero;
    return node_op(OP_WHERE, binary(OP_LESS, sides[with_sign], zero),
                   binary(c->op, sides[0], sides[1]),
                   binary(c->op, node_cast(var_node(c->operands[0]), JF_UINT64),
                          node_cast(var_node(c->operands[1]), JF_UINT64)));
}

static node *apply(const call *c, op_code op, jf_dtype working) {
    node *inputs[MAX_ARITY] = {0};
    for (int k = 0; k < ops[op].arity; k++) {
        jf_dtype dtype = k == 0 && ops[op].rule == RULE_SELECT ? JF_BOOL : working;
        if (!(inputs[k] = node_as(c->name, c->operands[k], dtype)))
            return NULL;
    }
    return node_op(op, inputs[0], inputs[1], inputs[2]);
}

static node *compare(const call *c, jf_dtype working) {
    const var *a = c->operands[0], *b = c->operands[1];
    if (dtype_is_float(a->dtype) || dtype_is_float(b->dtype))
        return apply(c, c->op, working);
    if (!a->cell && !b->cell && a->dtype == JF_UINT64 && b->dtype == JF_UINT64)
        return apply(c, c->op, JF_UINT64);
    for (int k = 0; k < 2; k++)
        if (!c->operands[k]->cell && !weak_fits(&c->operands[k]->weak, working))
            return compare_out_of_range(c, k);
    return dtype_is_float(working) ? compare_mixed_signs(c) : apply(c, c->op, working);
}

/* The commonest exponents have ops of their own, which are exact or nearly so, and far cheaper. */
static const struct {
    double exponent;
    op_code op;
} special_powers[] = {
    {1, OP_COPY}, {2, OP_SQUARE}, {3, OP_CUBE}, {0.5, OP_POW_HALF}, {-1, OP_RECIPROCAL}};

enum {
    SPECIAL_POWERS = sizeof special_powers / sizeof *special_powers
};

/* A plan's float has no value yet, so the kernel makes the choice. */
static node *power_of_input(const call *c, jf_dtype working) {
    node *result = apply(c, OP_POW, working), *exponent = var_node(c->operands[1]);
    for (int k = 0; k < SPECIAL_POWERS; k++) {
        node *special = constant(JF_FLOAT64, special_powers[k].exponent, 0, NULL);
        result = node_op(OP_WHERE, binary(OP_EQUAL, exponent, special),
                         apply(c, special_powers[k].op, working), result);
    }
    return result;
}

static node *power(const call *c, jf_dtype working) {
    const var *exponent = c->operands[1];
    if (exponent->cell)
        return exponent->promotes_weakly ? power_of_input(c, working) : apply(c, OP_POW, working);
    double value = weak_real(&exponent->weak);
    if (value < 0 && !dtype_is_float(working))
        return REFUSE(JF_ERROR_VALUE, "pow: cannot raise %s to a negative integer power",
                      describe(c->operands[0]).text);
    for (int k = 0; k < SPECIAL_POWERS; k++)
        if (value == special_powers[k].exponent)
            return apply(c, special_powers[k].op, working);
    return apply(c, OP_POW, working);
}

static var *select_complex(const call *c, jf_dtype working) {
    node *test = node_as(c->name, c->operands[0], JF_BOOL);
    parts yes = parts_as(c->name, c->operands[1], working);
    parts no = parts_as(c->name, c->operands[2], working);
    parts chosen = {node_op(OP_WHERE, test, yes.re, no.re), node_op(OP_WHERE, test, yes.im, no.im)};
    return var_from_parts(chosen, c->rank, c->shape);
}

static bool is_weak_number(const var *x, double number) {
    return !x->cell && !dtype_is_complex(x->dtype) && weak_real(&x->weak) == number;
}

/* As in power_of_input, the kernel makes the choice. */
static parts squared_if_two(const call *c, const complex_operand *operands, parts power) {
    parts square;
    complex_apply(OP_SQUARE, operands, &square);
    node *is_two = binary(OP_EQUAL, var_node(c->operands[1]), constant(JF_FLOAT64, 2, 0, NULL));
    return (parts){node_op(OP_WHERE, is_two, square.re, power.re),
                   node_op(OP_WHERE, is_two, square.im, power.im)};
}

static var *apply_complex(const call *c, jf_dtype working) {
    complex_operand operands[MAX_ARITY];
    for (int k = 0; k < c->count; k++)
        operands[k] = (complex_operand){parts_as(c->name, c->operands[k], working),
                                        !dtype_is_complex(c->operands[k]->dtype)};
    op_code op = c->op == OP_POW && is_weak_number(c->operands[1], 2) ? OP_SQUARE : c->op;
    parts result = {0};
    switch (complex_apply(op, operands, &result)) {
    case COMPLEX_PARTS:
        if (op == OP_POW && c->operands[1]->promotes_weakly)
            result = squared_if_two(c, operands, result);
        return var_from_parts(result, c->rank, c->shape);
    case COMPLEX_REAL:
        return var_from(node_own(node_broadcast(result.re, c->rank, c->shape)));
    default:
        refuse_operands(c, JF_ERROR_TYPE, "is not defined for");
        return NULL;
    }
}

var *array_make_complex(var *const *operands) {
    call c = {.name = "make_complex", .count = 2, .operands = operands};
    if (broadcast(&c) != JF_OK)
        return NULL;
    jf_dtype real = dtype_of_parts(dtype_promote(common_type(operands, 2, true), JF_COMPLEX64));
    parts value = {node_as(c.name, operands[0], real), node_as(c.name, operands[1], real)};
    return var_from_parts(value, c.rank, c.shape);
}

var *array_elementwise(op_code op, var *const *operands) {
    call c;
    c.op = op;
    c.name = ops[op].name;
    c.count = ops[op].arity;
    c.operands = operands;
    if (broadcast(&c) != JF_OK)
        return NULL;
    jf_dtype working = working_type(&c);
    if (dtype_is_complex(working))
        return op == OP_WHERE ? select_complex(&c, working) : apply_complex(&c, working);
    if (!(ops[op].dtypes >> dtype_widened(working) & 1)) {
        refuse_operands(&c, JF_ERROR_TYPE, "is not defined for");
        return NULL;
    }
    if (ops[op].rule == RULE_COMPARE && c.count == 2)
        return var_from(compare(&c, working));
    return var_from(op == OP_POW ? power(&c, working) : apply(&c, op, working));
}

jf_dtype array_common_type(var *const *operands, int count) {
    return common_type(operands, count, false);
}

var *array_user_op(const char *name, node_notes expression, var *const *operands, int count) {
    call c = {.name = name, .count = count, .operands = operands};
    if (broadcast(&c) != JF_OK)
        return NULL;
    jf_dtype working = array_common_type(operands, count);
    node *inputs[MAX_ARGUMENTS];
    for (int k = 0; k < count; k++)
        if (!(inputs[k] = node_as(name, operands[k], working)))
            return NULL;
    return var_from(node_user(expression, inputs, count));
}
