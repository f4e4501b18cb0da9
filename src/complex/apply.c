#include "array/complex.h"

static node *binary(op_code op, node *a, node *b) {
    return node_op(op, a, b, NULL);
}

complex_result complex_apply(op_code op, const complex_operand *operands, parts *result) {
    parts a = operands[0].value, b = operands[ops[op].arity > 1].value;
    if (op == OP_ADD || op == OP_SUBTRACT) {
        *result = (parts){binary(op, a.re, b.re), binary(op, a.im, b.im)};
    } else if (op == OP_MULTIPLY) {
        *result = (parts){binary(OP_SUBTRACT, binary(op, a.re, b.re), binary(op, a.im, b.im)),
                          binary(OP_ADD, binary(op, a.re, b.im), binary(op, a.im, b.re))};
    } else {
        return COMPLEX_UNDEFINED;
    }
    return COMPLEX_PARTS;
}
