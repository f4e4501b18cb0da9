/* Integer expressions. The parser climbs precedences and appends each node after its operands.
 * The evaluator therefore makes one pass from first node to last, and short circuits are forward
 * jumps. */
#include "jfpp_expression.h"

#include "jfpp_storage.h"

#include <stdlib.h>

/* Parsing functions return whether they succeeded, and leave their result as the last node. */
typedef struct parser {
    jfpp_expression *expression;
    const char *text, *at, *end;
    int nesting;
    jfpp_fault *fault;
} parser;

typedef struct binary_operator {
    char token[3];
    int precedence;
    jfpp_operator kind;
} binary_operator;

enum {
    UNARY_PRECEDENCE = 11,
};

/* A token comes before those that are a prefix of it. */
static const binary_operator binary_operators[] = {
    {"==", 6, JFPP_EQUAL},      {"!=", 6, JFPP_NOT_EQUAL},     {"&&", 2, JFPP_AND},
    {"||", 1, JFPP_OR},         {"<<", 8, JFPP_SHIFT_LEFT},    {">>", 8, JFPP_SHIFT_RIGHT},
    {"<=", 7, JFPP_LESS_EQUAL}, {">=", 7, JFPP_GREATER_EQUAL}, {"+", 9, JFPP_ADD},
    {"-", 9, JFPP_SUBTRACT},    {"*", 10, JFPP_MULTIPLY},      {"/", 10, JFPP_DIVIDE},
    {"%", 10, JFPP_REMAINDER},  {"<", 7, JFPP_LESS},           {">", 7, JFPP_GREATER},
    {"&", 5, JFPP_BIT_AND},     {"^", 4, JFPP_BIT_XOR},        {"|", 3, JFPP_BIT_OR},
};

static bool parse_from(parser *in, int precedence);

static bool refuse(parser *in, const char *message) {
    *in->fault = (jfpp_fault){message, (size_t)(in->at - in->text)};
    return false;
}

static char peek(parser *in) {
    in->at = skip_space(in->at, in->end);
    return (char)(in->at < in->end ? *in->at : '\0');
}

static bool accept(parser *in, char wanted) {
    if (peek(in) != wanted)
        return false;
    in->at++;
    return true;
}

static int32_t last(const parser *in) {
    return (int32_t)in->expression->count - 1;
}

static bool add_node(parser *in, jfpp_operator kind, slice token, int32_t first, int32_t second,
                     int32_t third) {
    jfpp_expression *tree = in->expression;
    if (tree->count == tree->capacity) {
        size_t capacity = 2 * tree->capacity + 32;
        jfpp_node *nodes = realloc(tree->nodes, capacity * sizeof *nodes);
        if (!nodes)
            return refuse(in, NULL);
        tree->nodes = nodes;
        tree->capacity = capacity;
    }
    jfpp_node *node = &tree->nodes[tree->count++];
    *node = (jfpp_node){.offset = (uint32_t)(token.start - in->text),
                        .length = (uint32_t)token.length,
                        .kind = kind,
                        .operands = {first, second, third},
                        .next_index = JFPP_NO_NODE,
                        .parent = JFPP_NO_NODE};
    for (int i = 0; i < 3; i++)
        for (int32_t at = node->operands[i]; at != JFPP_NO_NODE; at = tree->nodes[at].next_index)
            tree->nodes[at].parent = last(in);
    return true;
}

static bool add_valued(parser *in, jfpp_operator kind, slice token, int32_t first, int64_t value) {
    if (!add_node(in, kind, token, first, JFPP_NO_NODE, JFPP_NO_NODE))
        return false;
    in->expression->nodes[last(in)].value = value;
    return true;
}

static unsigned digit_value(char c) {
    return is_digit(c) ? (unsigned)(c - '0') : c == '_' ? 16 : (unsigned)((c | ' ') - 'a' + 10);
}

/* Hexadecimal and binary literals are bit patterns, so they may set the sign bit. */
static bool parse_number(parser *in, slice token) {
    unsigned base = 10;
    const char *at = token.start;
    if (token.length > 1 && at[0] == '0') {
        if (is_digit(at[1]))
            return refuse(in, "there are no octal literals");
        base = (at[1] | ' ') == 'x' ? 16 : (at[1] | ' ') == 'b' ? 2 : 0;
        at += 2;
        if (!base || at == end_of(token))
            return refuse(in, "not an integer");
    }
    uint64_t value = 0, most = base == 10 ? INT64_MAX : UINT64_MAX;
    for (; at < end_of(token); at++) {
        unsigned digit = digit_value(*at);
        if (digit >= base)
            return refuse(in, "not an integer");
        if (__builtin_mul_overflow(value, base, &value) ||
            __builtin_add_overflow(value, digit, &value) || value > most)
            return refuse(in, "the number does not fit in 64 bits");
    }
    in->at = at;
    return add_valued(in, JFPP_NUMBER, token, JFPP_NO_NODE, (int64_t)value);
}

static bool parse_read(parser *in) {
    slice name = name_at(in->at, in->end);
    in->at = end_of(name);
    if (!name.length || !accept(in, '('))
        return refuse(in, "expected a name and '(' after '@'");
    int32_t first = JFPP_NO_NODE, previous = JFPP_NO_NODE;
    int64_t count = 0;
    for (; !accept(in, ')'); count++) {
        if (count && !accept(in, ','))
            return refuse(in, "expected ',' or ')'");
        if (!parse_from(in, 0))
            return false;
        if (count)
            in->expression->nodes[previous].next_index = last(in);
        else
            first = last(in);
        previous = last(in);
    }
    return add_valued(in, JFPP_READ, name, first, count);
}

static bool at_increment(const parser *in) {
    return in->end - in->at >= 2 && in->at[0] == in->at[1] && (*in->at == '+' || *in->at == '-');
}

static bool parse_unary(parser *in) {
    if (at_increment(in))
        return refuse(in, "there is no ++ or --");
    slice token = {in->at++, 1}, operand = name_at(in->at, in->end);
    /* The least integer has no positive twin, yet what @{} prints must parse again. */
    if (*token.start == '-' && same(operand, LITERAL("9223372036854775808"))) {
        in->at = end_of(operand);
        return add_valued(in, JFPP_NUMBER, between(token.start, in->at), JFPP_NO_NODE, INT64_MIN);
    }
    if (!parse_from(in, UNARY_PRECEDENCE))
        return false;
    if (*token.start == '+')
        return true;
    jfpp_operator kind = *token.start == '-'   ? JFPP_NEGATE
                         : *token.start == '!' ? JFPP_NOT
                                               : JFPP_COMPLEMENT;
    return add_valued(in, kind, token, last(in), 0);
}

static bool parse_operand(parser *in) {
    char next = peek(in);
    if (next == '-' || next == '+' || next == '!' || next == '~')
        return parse_unary(in);
    if (accept(in, '('))
        return parse_from(in, 0) && (accept(in, ')') || refuse(in, "expected ')'"));
    if (accept(in, '@'))
        return parse_read(in);
    slice token = name_at(in->at, in->end);
    if (!token.length)
        return refuse(in, "expected a number, a name or '('");
    if (is_digit(next))
        return parse_number(in, token);
    in->at = end_of(token);
    return add_valued(in, JFPP_NAME, token, JFPP_NO_NODE, 0);
}

static const binary_operator *peek_binary(parser *in) {
    char next = peek(in);
    for (size_t i = 0; next && i < sizeof binary_operators / sizeof *binary_operators; i++) {
        const char *token = binary_operators[i].token;
        if (token[0] == next && (!token[1] || (in->end - in->at > 1 && in->at[1] == token[1])))
            return &binary_operators[i];
    }
    return NULL;
}

static bool parse_branches(parser *in) {
    slice token = {in->at - 1, 1};
    int32_t condition = last(in);
    if (!parse_from(in, 0))
        return false;
    int32_t when_true = last(in);
    if (!accept(in, ':'))
        return refuse(in, "expected ':'");
    return parse_from(in, 0) && add_node(in, JFPP_SELECT, token, condition, when_true, last(in));
}

/* Takes the operators that bind at least as tightly as `precedence`. That of ?: is 0. */
static bool parse_from(parser *in, int precedence) {
    if (++in->nesting > JFPP_MAX_NESTING)
        return refuse(in, "the expression nests too deeply");
    if (!parse_operand(in))
        return false;
    for (const binary_operator *next; (next = peek_binary(in)) && next->precedence >= precedence;) {
        if (at_increment(in))
            return refuse(in, "there is no ++ or --");
        slice token = {in->at, next->token[1] ? 2 : 1};
        int32_t left = last(in);
        in->at = end_of(token);
        if (!parse_from(in, next->precedence + 1) ||
            !add_node(in, next->kind, token, left, last(in), JFPP_NO_NODE))
            return false;
    }
    if (precedence == 0 && accept(in, '?') && !parse_branches(in))
        return false;
    in->nesting--;
    return true;
}

bool jfpp_expression_parse(jfpp_expression *expression, const char *text, size_t length,
                           jfpp_fault *fault) {
    parser in = {expression, text, text, text + length, 0, fault};
    expression->count = 0;
    if (length > INT32_MAX / sizeof(jfpp_node) / 2)
        return refuse(&in, "the expression is too long");
    if (!parse_from(&in, 0))
        return false;
    in.at = skip_space(in.at, in.end);
    return in.at == in.end || refuse(&in, "expected an operator");
}

void jfpp_expression_free(jfpp_expression *expression) {
    free(expression->nodes);
    *expression = (jfpp_expression){0};
}

/* Returns what went wrong, or NULL. */
static const char *apply(jfpp_operator kind, int64_t a, int64_t b, int64_t *result) {
    const char *overflow = "the result does not fit in 64 bits";
    switch (kind) {
    case JFPP_NEGATE:
        return __builtin_sub_overflow((int64_t)0, a, result) ? overflow : NULL;
    case JFPP_ADD:
        return __builtin_add_overflow(a, b, result) ? overflow : NULL;
    case JFPP_SUBTRACT:
        return __builtin_sub_overflow(a, b, result) ? overflow : NULL;
    case JFPP_MULTIPLY:
        return __builtin_mul_overflow(a, b, result) ? overflow : NULL;
    case JFPP_DIVIDE:
    case JFPP_REMAINDER:
        if (b == 0)
            return "division by zero";
        if (kind == JFPP_DIVIDE && a == INT64_MIN && b == -1)
            return overflow;
        *result = kind == JFPP_DIVIDE ? a / b : b == -1 ? 0 : a % b;
        return NULL;
    case JFPP_SHIFT_LEFT:
    case JFPP_SHIFT_RIGHT:
        if (b < 0 || b > 63)
            return "the shift count is not between 0 and 63";
        *result = kind == JFPP_SHIFT_LEFT ? (int64_t)((uint64_t)a << b) : a >> b;
        return NULL;
    /* clang-format off */
    case JFPP_NOT:           *result = !a;     return NULL;
    case JFPP_COMPLEMENT:    *result = ~a;     return NULL;
    case JFPP_LESS:          *result = a < b;  return NULL;
    case JFPP_LESS_EQUAL:    *result = a <= b; return NULL;
    case JFPP_GREATER:       *result = a > b;  return NULL;
    case JFPP_GREATER_EQUAL: *result = a >= b; return NULL;
    case JFPP_EQUAL:         *result = a == b; return NULL;
    case JFPP_NOT_EQUAL:     *result = a != b; return NULL;
    case JFPP_BIT_AND:       *result = a & b;  return NULL;
    case JFPP_BIT_XOR:       *result = a ^ b;  return NULL;
    case JFPP_BIT_OR:        *result = a | b;  return NULL;
    /* clang-format on */
    default:
        return "not an arithmetic operator";
    }
}

/* The node to evaluate after `done`. A subtree's nodes are adjacent, so one jump passes it. */
static size_t successor(const jfpp_node *nodes, int32_t done, int64_t value) {
    int32_t parent = nodes[done].parent;
    if (parent != JFPP_NO_NODE) {
        const jfpp_node *user = &nodes[parent];
        bool first = user->operands[0] == done;
        if (first && user->kind == (value ? JFPP_OR : JFPP_AND))
            return (size_t)parent;
        if (user->kind == JFPP_SELECT && !first)
            return (size_t)parent;
        if (user->kind == JFPP_SELECT && !value)
            return (size_t)user->operands[1] + 1;
    }
    return (size_t)done + 1;
}

bool jfpp_expression_evaluate(const jfpp_expression *expression, jfpp_resolver *resolve,
                              void *context, int64_t *values, jfpp_fault *fault) {
    const jfpp_node *nodes = expression->nodes;
    for (size_t i = 0; i < expression->count; i = successor(nodes, (int32_t)i, values[i])) {
        const int32_t *operands = nodes[i].operands;
        *fault = (jfpp_fault){NULL, nodes[i].offset};
        switch (nodes[i].kind) {
        case JFPP_NUMBER:
            values[i] = nodes[i].value;
            break;
        case JFPP_NAME:
        case JFPP_READ:
            if (!resolve(context, &nodes[i], &values[i]))
                return false;
            break;
        case JFPP_AND:
            values[i] = values[operands[0]] && values[operands[1]];
            break;
        case JFPP_OR:
            values[i] = values[operands[0]] || values[operands[1]];
            break;
        case JFPP_SELECT:
            values[i] = values[operands[values[operands[0]] ? 1 : 2]];
            break;
        default:
            fault->message =
                apply(nodes[i].kind, values[operands[0]],
                      operands[1] == JFPP_NO_NODE ? 0 : values[operands[1]], &values[i]);
            if (fault->message)
                return false;
        }
    }
    return true;
}
