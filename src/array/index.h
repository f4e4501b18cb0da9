/* Integer functions of a domain's coordinates, as the index expressions of reindex give them. They
 * stay affine for as long as they can, and otherwise become nodes with the domain's shape. */
#ifndef JF_ARRAY_INDEX_H
#define JF_ARRAY_INDEX_H

#include "array/var.h"
#include "base/arena.h"

typedef struct index_space {
    const char *name; /* the caller's */
    arena memory;
    int rank;
    const int64_t *shape;

    /* What xshapeK, yshapeK and @eN stand for. The domain is y's shape. */
    int x_rank;
    const int64_t *x_shape;
    int extra_count;
    var *const *extras;
} index_space;

/* A function that fails records the error and gives one with neither strides nor a node. */
typedef struct index_value {
    int64_t offset;
    int64_t *strides; /* if it is affine; it is then constant, or far from overflowing */
    node *node;       /* otherwise: int64, or bool for 0 and 1 */
} index_value;

static inline bool index_exists(index_value a) {
    return a.strides || a.node;
}

/* A condition on the domain. A zeroed one always holds. */
typedef struct index_test {
    bool varies;
    node *node; /* bool, if it varies; NULL after a failure */
} index_test;

/* index.c */

index_value index_constant(index_space *space, int64_t number);
index_value index_coordinate(index_space *space, int axis);
bool index_is_constant(const index_space *space, index_value a);

/* C's arithmetic, wrapping. The op is one that takes two int64, comparisons included. */
index_value index_apply(index_space *space, op_code op, index_value a, index_value b);

/* As int64. */
node *index_node(index_space *space, index_value a);

index_test index_is_nonzero(index_space *space, index_value a);
index_value index_from_test(index_space *space, index_test test);
index_test test_and(index_test a, index_test b);
index_test test_or(index_test a, index_test b);
index_test test_not(index_test a);
bool test_is_never(index_test test);

/* `yes` where the test holds, and `no` elsewhere. */
node *test_select(index_test test, node *yes, node *no);

/* Whether each of `rank` indexes is within its extent. */
index_test index_within(index_space *space, const index_value *indexes, int rank,
                        const int64_t *shape);

/* The number that `map` gives to the element at `indexes`, which has one for each of its axes. */
index_value index_flatten(index_space *space, const index_value *indexes, const layout *map);

/* index_read.c */

/* source[indexes], undefined where `within`, their index_within, does not hold. */
node *index_read(index_space *space, node *source, const index_value *indexes, index_test within);

/* index_parse.c */

/* Narrows `*defined` to where the expression divides by no zero and reads nothing out of range.
 * `role` and `number` say which expression it is, for messages. */
jf_status index_parse(index_space *space, const char *role, int number, const char *text,
                      index_value *value, index_test *defined);

#endif
