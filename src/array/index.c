/* Arithmetic and tests on index values. What is decided for the whole domain makes no node, and
 * what fits 32 bits is tested in 32, which halves the work of a padded float32 kernel. */
#include "array/index.h"

#include "array/array.h"
#include "base/numbers.h"

/* An affine value stays within this, so that its bytes' addresses cannot overflow either. */
#define AFFINE_LIMIT ((int64_t)1 << 58)

typedef struct interval {
    __int128 low, high;
} interval;

index_value index_constant(index_space *space, int64_t number) {
    return (index_value){number, arena_take(&space->memory, space->rank, sizeof(int64_t)), NULL};
}

index_value index_coordinate(index_space *space, int axis) {
    index_value a = index_constant(space, 0);
    if (a.strides)
        a.strides[axis] = space->shape[axis] > 1;
    return a;
}

bool index_is_constant(const index_space *space, index_value a) {
    for (int axis = 0; a.strides && axis < space->rank; axis++)
        if (a.strides[axis])
            return false;
    return a.strides;
}

static interval range_of(const index_space *space, index_value a) {
    interval range = {a.offset, a.offset};
    for (int axis = 0; axis < space->rank; axis++)
        *(a.strides[axis] < 0 ? &range.low : &range.high) +=
            (__int128)a.strides[axis] * (space->shape[axis] - 1);
    return range;
}

/* Without the axes that it does not depend on, so that the elements of a window share their tests.
 */
static node *narrow_positions(index_space *space, index_value a, jf_dtype dtype) {
    int64_t shape[JF_MAX_DIMS];
    for (int axis = 0; axis < space->rank; axis++)
        shape[axis] = a.strides[axis] ? space->shape[axis] : 1;
    return node_position(dtype, &(layout){space->rank, shape, a.strides, a.offset});
}

static node *integer(jf_dtype dtype, int64_t number) {
    return node_scalar(dtype, 0, NULL, (uint64_t)number);
}

node *index_node(index_space *space, index_value a) {
    if (!a.strides)
        return node_cast(a.node, JF_INT64);
    return index_is_constant(space, a)
               ? integer(JF_INT64, a.offset)
               : node_position(JF_INT64, &(layout){space->rank, space->shape, a.strides, a.offset});
}

/* a * a_times + b * b_times, if that is affine. */
static index_value combine(index_space *space, index_value a, int64_t a_times, index_value b,
                           int64_t b_times) {
    index_value sum = index_constant(
        space, (int64_t)((uint64_t)a.offset * a_times + (uint64_t)b.offset * b_times));
    if (!sum.strides)
        return sum;
    for (int axis = 0; axis < space->rank; axis++)
        sum.strides[axis] =
            (int64_t)((uint64_t)a.strides[axis] * a_times + (uint64_t)b.strides[axis] * b_times);
    interval range = range_of(space, sum);
    bool tame = range.low == range.high || (range.low > -AFFINE_LIMIT && range.high < AFFINE_LIMIT);
    return tame ? sum : (index_value){0};
}

static index_value apply_affine(index_space *space, op_code op, index_value a, index_value b) {
    if (op == OP_ADD || op == OP_SUBTRACT)
        return combine(space, a, 1, b, op == OP_ADD ? 1 : -1);
    if (op == OP_MULTIPLY && index_is_constant(space, a))
        return combine(space, a, 0, b, a.offset);
    if (!index_is_constant(space, b))
        return (index_value){0};
    if (op == OP_MULTIPLY)
        return combine(space, a, b.offset, b, 0);
    if (op == OP_BITWISE_LEFT_SHIFT && b.offset >= 0 && b.offset < 63)
        return combine(space, a, (int64_t)1 << b.offset, b, 0);
    return (index_value){0};
}

static bool fits_32_bits(interval range) {
    return range.low >= INT32_MIN && range.high <= INT32_MAX;
}

static bool holds(op_code comparison, __int128 difference) {
    switch (comparison) {
    case OP_LESS:
        return difference < 0;
    case OP_LESS_EQUAL:
        return difference <= 0;
    case OP_GREATER:
        return difference > 0;
    case OP_GREATER_EQUAL:
        return difference >= 0;
    default:
        return (difference == 0) == (comparison == OP_EQUAL);
    }
}

static index_value compare_affine(index_space *space, op_code op, index_value a, index_value b) {
    if (!fits_32_bits(range_of(space, a)) || !fits_32_bits(range_of(space, b)))
        return (index_value){0};
    index_value difference = combine(space, a, 1, b, -1);
    if (!difference.strides)
        return difference;
    interval range = range_of(space, difference);
    bool at_low = holds(op, range.low),
         at_zero = range.low < 0 && range.high > 0 ? holds(op, 0) : at_low;
    if (at_low == holds(op, range.high) && at_low == at_zero)
        return index_constant(space, at_low);
    return (index_value){.node = fits_32_bits(range)
                                     ? node_op(op, narrow_positions(space, difference, JF_INT32),
                                               integer(JF_INT32, 0), NULL)
                                     : NULL};
}

index_value index_apply(index_space *space, op_code op, index_value a, index_value b) {
    if (a.strides && b.strides) {
        index_value simple = ops[op].rule == RULE_COMPARE ? compare_affine(space, op, a, b)
                                                          : apply_affine(space, op, a, b);
        if (index_exists(simple))
            return simple;
    }
    return (index_value){.node = node_op(op, index_node(space, a), index_node(space, b), NULL)};
}

static index_test varying(node *n) {
    return (index_test){true, n};
}

static index_test never(void) {
    return varying(integer(JF_BOOL, 0));
}

bool test_is_never(index_test test) {
    return test.node && test.node->kind == NODE_SCALAR && (uint8_t)test.node->bits == 0;
}

index_test index_is_nonzero(index_space *space, index_value a) {
    if (a.strides && !index_is_constant(space, a))
        a = index_apply(space, OP_NOT_EQUAL, a, index_constant(space, 0));
    if (a.strides)
        return a.offset ? (index_test){0} : never();
    return varying(node_cast(a.node, JF_BOOL));
}

index_value index_from_test(index_space *space, index_test test) {
    return !test.varies || test_is_never(test) ? index_constant(space, !test.varies)
                                               : (index_value){.node = test.node};
}

index_test test_and(index_test a, index_test b) {
    if (!a.varies || test_is_never(b))
        return b;
    return !b.varies || test_is_never(a) ? a
                                         : varying(node_op(OP_LOGICAL_AND, a.node, b.node, NULL));
}

index_test test_or(index_test a, index_test b) {
    if (!a.varies || test_is_never(b))
        return a;
    return !b.varies || test_is_never(a) ? b
                                         : varying(node_op(OP_LOGICAL_OR, a.node, b.node, NULL));
}

index_test test_not(index_test a) {
    return !a.varies          ? never()
           : test_is_never(a) ? (index_test){0}
                              : varying(node_op(OP_LOGICAL_NOT, a.node, NULL, NULL));
}

node *test_select(index_test test, node *yes, node *no) {
    return !test.varies ? yes : test_is_never(test) ? no : node_op(OP_WHERE, test.node, yes, no);
}

/* As unsigned, a negative index is too large. */
static index_test is_within(index_space *space, index_value a, int64_t extent) {
    if (extent == 0)
        return never();
    if (a.strides) {
        interval range = range_of(space, a);
        if (range.low >= 0 && range.high < extent)
            return (index_test){0};
        if (range.high < 0 || range.low >= extent)
            return never();
        if (fits_32_bits(range) && extent <= INT32_MAX)
            return varying(node_op(OP_LESS, narrow_positions(space, a, JF_UINT32),
                                   integer(JF_UINT32, extent), NULL));
    }
    return varying(node_op(OP_LESS, node_cast(index_node(space, a), JF_UINT64),
                           integer(JF_UINT64, extent), NULL));
}

index_test index_within(index_space *space, const index_value *indexes, int rank,
                        const int64_t *shape) {
    index_test within = {0};
    for (int axis = 0; axis < rank; axis++)
        within = test_and(within, is_within(space, indexes[axis], shape[axis]));
    return within;
}

index_value index_flatten(index_space *space, const index_value *indexes, const layout *map) {
    index_value flat = index_constant(space, map->offset);
    for (int axis = 0; axis < map->rank; axis++) {
        if (map->shape[axis] == 1 || map->strides[axis] == 0)
            continue;
        index_value part = map->strides[axis] == 1
                               ? indexes[axis]
                               : index_apply(space, OP_MULTIPLY, indexes[axis],
                                             index_constant(space, map->strides[axis]));
        flat = index_is_constant(space, flat) && flat.offset == 0
                   ? part
                   : index_apply(space, OP_ADD, flat, part);
    }
    return flat;
}
