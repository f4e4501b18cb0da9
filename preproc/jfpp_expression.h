/* C's integer expressions on 64 bits: a parser to a flat tree, and an evaluator of that tree.
 * Templates use them for bounds and conditions, and index expressions share the grammar. */
#ifndef JFPP_EXPRESSION_H
#define JFPP_EXPRESSION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    JFPP_MAX_NESTING = 100, /* of parentheses and right-hand operands; `a+b+c+...` does not nest */
    JFPP_NO_NODE = -1,
};

typedef enum jfpp_operator {
    JFPP_NUMBER,
    JFPP_NAME,
    JFPP_READ, /* @name(index, ...) */

    JFPP_NEGATE,
    JFPP_NOT,
    JFPP_COMPLEMENT,

    JFPP_MULTIPLY,
    JFPP_DIVIDE, /* towards zero */
    JFPP_REMAINDER,
    JFPP_ADD,
    JFPP_SUBTRACT,
    JFPP_SHIFT_LEFT,
    JFPP_SHIFT_RIGHT, /* keeps the sign */
    JFPP_LESS,
    JFPP_LESS_EQUAL,
    JFPP_GREATER,
    JFPP_GREATER_EQUAL,
    JFPP_EQUAL,
    JFPP_NOT_EQUAL,
    JFPP_BIT_AND,
    JFPP_BIT_XOR,
    JFPP_BIT_OR,
    JFPP_AND,
    JFPP_OR,

    JFPP_SELECT, /* ?: */
} jfpp_operator;

/* Links are positions in the expression's `nodes`, or JFPP_NO_NODE. */
typedef struct jfpp_node {
    int64_t value;           /* a number's value; a read's count of indexes */
    uint32_t offset, length; /* its token in the text; for a read, the name without the @ */
    jfpp_operator kind;
    int32_t operands[3]; /* a read has only its first index here */
    int32_t next_index;  /* for an index of a read, the one that follows it */
    int32_t parent;
} jfpp_node;

/* Nodes are in post-order: operands from left to right, then their operator. The root is last. */
typedef struct jfpp_expression {
    jfpp_node *nodes;
    size_t count, capacity;
} jfpp_expression;

typedef struct jfpp_fault {
    const char *message; /* static; NULL if memory ran out or the resolver failed */
    size_t offset;       /* in the text */
} jfpp_fault;

/* `expression` is zeroed, or holds an earlier parse whose memory is used again. It must be freed
 * whether or not this succeeds. */
bool jfpp_expression_parse(jfpp_expression *expression, const char *text, size_t length,
                           jfpp_fault *fault);
void jfpp_expression_free(jfpp_expression *expression);

/* Gives the value of a name or a read. A read's indexes are already in the evaluator's `values`. */
typedef bool jfpp_resolver(void *context, const jfpp_node *node, int64_t *value);

/* `values` has room for one per node, and its last is the result. Operands that &&, || and ?: pass
 * over are not evaluated. A zero divisor, a shift count outside 0 to 63, and overflow other than
 * by << are faults. It neither allocates nor recurses. */
bool jfpp_expression_evaluate(const jfpp_expression *expression, jfpp_resolver *resolve,
                              void *context, int64_t *values, jfpp_fault *fault);

#endif
