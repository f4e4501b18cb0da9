/* An index expression's text to its value. The tree is in post-order, so one pass over it works. */
#include <stdlib.h>
#include <string.h>

#include "array/array.h"
#include "array/index.h"
#include "base/error.h"
#include "jfpp_expression.h"

enum {
    LONGEST_EXPRESSION = 16384
};

typedef struct outcome {
    index_value value;
    index_test defined;
} outcome;

typedef struct parsing {
    index_space *space;
    const char *role, *text;
    int number;
    const jfpp_node *nodes;
    outcome *outcomes;
} parsing;

static jf_status refuse(const parsing *state, size_t offset, int length, const char *problem) {
    return fail(JF_ERROR_TEMPLATE, "%s: in %s %d, \"%.200s\", at column %zu: %.*s%s%s",
                state->space->name, state->role, state->number, state->text, offset + 1, length,
                state->text + offset, length ? " " : "", problem);
}

static jf_status refuse_node(const parsing *state, const jfpp_node *n, const char *problem) {
    return refuse(state, n->offset, n->length < 64 ? (int)n->length : 64, problem);
}

/* The K of a name that is `prefix` and then K, or -1. */
static int numbered(const parsing *state, const jfpp_node *n, const char *prefix) {
    const char *name = state->text + n->offset;
    size_t length = strlen(prefix), digits = n->length - length;
    if (n->length <= length || strncmp(name, prefix, length) != 0 || digits > 4 ||
        strspn(name + length, "0123456789") != digits)
        return -1;
    return (int)strtol(name + length, NULL, 10);
}

static jf_status look_up(const parsing *state, const jfpp_node *n, outcome *result) {
    index_space *space = state->space;
    int coordinate = numbered(state, n, "i"), x = numbered(state, n, "xshape"),
        y = numbered(state, n, "yshape");
    if (coordinate < 0 && x < 0 && y < 0)
        return refuse_node(state, n, "is not a name here; those are iK, xshapeK and yshapeK");
    if (coordinate >= space->rank || y >= space->rank || x >= space->x_rank)
        return refuse_node(state, n, "names an axis that does not exist");
    result->value = coordinate >= 0
                        ? index_coordinate(space, coordinate)
                        : index_constant(space, x >= 0 ? space->x_shape[x] : space->shape[y]);
    return JF_OK;
}

static jf_status read_extra(const parsing *state, const jfpp_node *n, outcome *result) {
    index_space *space = state->space;
    int number = numbered(state, n, "e");
    if (number < 0 || number >= space->extra_count)
        return refuse_node(state, n, "is not one of the extras, which are @e0, @e1 and so on");
    const var *extra = space->extras[number];
    if (n->value != extra->map.rank)
        return refuse_node(state, n, "needs one index for each of its axes");
    index_value indexes[JF_MAX_DIMS];
    for (int axis = 0, at = n->operands[0]; axis < extra->map.rank;
         axis++, at = state->nodes[at].next_index) {
        indexes[axis] = state->outcomes[at].value;
        result->defined = test_and(result->defined, state->outcomes[at].defined);
    }
    index_test within = index_within(space, indexes, extra->map.rank, extra->map.shape);
    result->value.node = node_cast(index_read(space, var_node(extra), indexes, within), JF_INT64);
    result->defined = test_and(result->defined, within);
    return JF_OK;
}

/* Folding keeps an expression such as i0 + xshape0 / 2 affine. */
static bool fold(jfpp_operator kind, int64_t a, int64_t b, int64_t *result) {
    jfpp_node nodes[] = {
        {a, .kind = JFPP_NUMBER, .operands = {JFPP_NO_NODE, JFPP_NO_NODE, JFPP_NO_NODE},
         .parent = 2},
        {b, .kind = JFPP_NUMBER, .operands = {JFPP_NO_NODE, JFPP_NO_NODE, JFPP_NO_NODE},
         .parent = 2},
        {0, .kind = kind, .operands = {0, 1, JFPP_NO_NODE}, .parent = JFPP_NO_NODE},
    };
    int64_t values[3];
    if (!jfpp_expression_evaluate(&(jfpp_expression){nodes, 3, 3}, NULL, NULL, values,
                                  &(jfpp_fault){0}))
        return false;
    *result = values[2];
    return true;
}

static outcome arithmetic(index_space *space, jfpp_operator kind, outcome a, outcome b) {
    static const op_code codes[] = {
        [JFPP_MULTIPLY] = OP_MULTIPLY,
        [JFPP_DIVIDE] = OP_QUOTIENT,
        [JFPP_REMAINDER] = OP_MODULO,
        [JFPP_ADD] = OP_ADD,
        [JFPP_SUBTRACT] = OP_SUBTRACT,
        [JFPP_SHIFT_LEFT] = OP_BITWISE_LEFT_SHIFT,
        [JFPP_SHIFT_RIGHT] = OP_BITWISE_RIGHT_SHIFT,
        [JFPP_LESS] = OP_LESS,
        [JFPP_LESS_EQUAL] = OP_LESS_EQUAL,
        [JFPP_GREATER] = OP_GREATER,
        [JFPP_GREATER_EQUAL] = OP_GREATER_EQUAL,
        [JFPP_EQUAL] = OP_EQUAL,
        [JFPP_NOT_EQUAL] = OP_NOT_EQUAL,
        [JFPP_BIT_AND] = OP_BITWISE_AND,
        [JFPP_BIT_XOR] = OP_BITWISE_XOR,
        [JFPP_BIT_OR] = OP_BITWISE_OR,
    };
    outcome result = {.defined = test_and(a.defined, b.defined)};
    int64_t folded;
    if (index_is_constant(space, a.value) && index_is_constant(space, b.value) &&
        fold(kind, a.value.offset, b.value.offset, &folded))
        result.value = index_constant(space, folded);
    else
        result.value = index_apply(space, codes[kind], a.value, b.value);
    if (kind == JFPP_DIVIDE || kind == JFPP_REMAINDER)
        result.defined = test_and(result.defined, index_is_nonzero(space, b.value));
    return result;
}

/* Both sides are computed, but a fault on the side not taken does not count. */
static outcome choose(index_space *space, outcome condition, outcome yes, outcome no) {
    index_test taken = index_is_nonzero(space, condition.value);
    outcome result = {
        .defined = test_and(condition.defined, test_and(test_or(yes.defined, test_not(taken)),
                                                        test_or(no.defined, taken)))};
    if (!taken.varies || test_is_never(taken))
        result.value = taken.varies ? no.value : yes.value;
    else
        result.value.node =
            test_select(taken, index_node(space, yes.value), index_node(space, no.value));
    return result;
}

static outcome logic(index_space *space, jfpp_operator kind, outcome a, outcome b) {
    index_test first = index_is_nonzero(space, a.value), second = index_is_nonzero(space, b.value);
    index_test settled = kind == JFPP_AND ? test_not(first) : first;
    return (outcome){
        index_from_test(space, kind == JFPP_AND ? test_and(first, second) : test_or(first, second)),
        test_and(a.defined, test_or(b.defined, settled))};
}

static outcome operate(const parsing *state, const jfpp_node *n) {
    index_space *space = state->space;
    outcome a = state->outcomes[n->operands[0]];
    switch (n->kind) {
    case JFPP_NEGATE:
    case JFPP_COMPLEMENT:
        return arithmetic(
            space, JFPP_SUBTRACT,
            (outcome){.value = index_constant(space, n->kind == JFPP_NEGATE ? 0 : -1)}, a);
    case JFPP_NOT:
        return (outcome){index_from_test(space, test_not(index_is_nonzero(space, a.value))),
                         a.defined};
    case JFPP_AND:
    case JFPP_OR:
        return logic(space, n->kind, a, state->outcomes[n->operands[1]]);
    case JFPP_SELECT:
        return choose(space, a, state->outcomes[n->operands[1]], state->outcomes[n->operands[2]]);
    default:
        return arithmetic(space, n->kind, a, state->outcomes[n->operands[1]]);
    }
}

static jf_status work_out(parsing *state, size_t count, index_value *value, index_test *defined) {
    state->outcomes = arena_take(&state->space->memory, count, sizeof *state->outcomes);
    if (!state->outcomes)
        return JF_ERROR_MEMORY;
    for (size_t k = 0; k < count; k++) {
        const jfpp_node *n = &state->nodes[k];
        outcome *result = &state->outcomes[k];
        if (n->kind == JFPP_NUMBER)
            result->value = index_constant(state->space, n->value);
        else if (n->kind == JFPP_NAME)
            TRY(look_up(state, n, result));
        else if (n->kind == JFPP_READ)
            TRY(read_extra(state, n, result));
        else
            *result = operate(state, n);
        if (!index_exists(result->value))
            return JF_ERROR_MEMORY;
    }
    *value = state->outcomes[count - 1].value;
    *defined = test_and(*defined, state->outcomes[count - 1].defined);
    return JF_OK;
}

jf_status index_parse(index_space *space, const char *role, int number, const char *text,
                      index_value *value, index_test *defined) {
    if (!text)
        return fail(JF_ERROR_VALUE, "%s: %s %d is NULL", space->name, role, number);
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0) /* a byte-order mark */
        text += 3;
    parsing state = {.space = space, .role = role, .text = text, .number = number};
    size_t length = strnlen(text, LONGEST_EXPRESSION + 1);
    if (length > LONGEST_EXPRESSION)
        return fail(JF_ERROR_TEMPLATE, "%s: %s %d is longer than %d characters", space->name, role,
                    number, LONGEST_EXPRESSION);
    jfpp_expression tree = {0};
    jfpp_fault fault;
    jf_status status;
    if (jfpp_expression_parse(&tree, text, length, &fault)) {
        state.nodes = tree.nodes;
        status = work_out(&state, tree.count, value, defined);
    } else {
        status = fault.message ? refuse(&state, fault.offset, 0, fault.message) : fail_memory();
    }
    jfpp_expression_free(&tree);
    return status;
}
