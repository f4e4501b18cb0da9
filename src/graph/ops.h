/* The elementwise ops and the reducers, as the tables in ops/ list them. */
#ifndef JF_GRAPH_OPS_H
#define JF_GRAPH_OPS_H

#include "jitfuse.h"
#include "op_lists.h"

enum {
    MAX_ARITY = 3, /* of a built-in op */
    MAX_ARGUMENTS = JF_MAX_OP_INPUTS,
};

/* How an op finds the dtype that it works in. */
typedef enum type_rule {
    RULE_SAME,     /* the operands' common type */
    RULE_NUMERIC,  /* the same, but int8 for bool */
    RULE_QUOTIENT, /* the same, but float64 for bool and integers */
    RULE_FLOAT,    /* the smallest float that holds every operand */
    RULE_COMPARE,  /* the common type; the result is bool */
    RULE_LOGICAL,  /* bool */
    RULE_SELECT,   /* bool for the first operand, and the common type of the others */
} type_rule;

#define X(NAME, ...) OP_##NAME,
typedef enum op_code {
    EACH_OP(X) OP_COUNT
} op_code;
#undef X

#define X(NAME, ...) REDUCER_##NAME,
typedef enum reducer_code {
    EACH_REDUCER(X) REDUCER_COUNT
} reducer_code;
#undef X

typedef struct op_info {
    const char *name;
    int arity;
    type_rule rule;
    int cost;        /* an addition costs 1 */
    unsigned dtypes; /* a bit for each dtype that it can work in */
} op_info;

typedef struct reducer_info {
    const char *name;
    bool paired;     /* takes values and their positions, and gives a position */
    op_code combine; /* of one that is not paired */
} reducer_info;

extern const op_info ops[OP_COUNT];
extern const reducer_info reducers[REDUCER_COUNT];

static inline jf_dtype op_result(op_code op, jf_dtype working) {
    return ops[op].rule == RULE_COMPARE ? JF_BOOL : working;
}

#endif
