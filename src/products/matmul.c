/* matmul. A product with a vector uses each element of the matrix once, so it is a formula that
 * fuses with whatever makes them. But if they are in memory already, the routine reads them faster.
 * Any other product is a call of the routine. */
#include <string.h>

#include "api/boundary.h"
#include "base/numbers.h"
#include "products/contract.h"
#include "products/product.h"

enum {
    /* A small result of long sums is shared among threads by slices of its depth. They change the
     * order of a sum, so they follow from the shapes alone. */
    SMALL_RESULT = 1 << 14,
    SLICE_DEPTH = 1 << 12,
    MOST_SLICES = 32,

    /* The routine has nothing to offer a smaller matrix and a vector. */
    LEAST_LENGTH = 4,
    LEAST_DEPTH = 16,
};

jf_var in_dtype(jf_var x, jf_dtype dtype) {
    array_facts facts;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    if (facts.weak)
        return jf_full(x, dtype, 0, NULL);
    return facts.dtype == dtype ? x : jf_astype(x, dtype);
}

jf_var sum_in_dtype(jf_var x, int count, const int64_t *axes, bool keepdims) {
    jf_dtype dtype;
    CHECK_OR_REFUSE(jf_dtype_of(x, &dtype));
    return in_dtype((dtype == JF_BOOL ? jf_any : jf_sum)(x, count, axes, keepdims), dtype);
}

jf_var transposed(jf_var x) {
    int rank = jf_ndim(x);
    int64_t axes[JF_MAX_DIMS];
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return jf_permute_dims(x, rank, axes);
}

/* Narrow integers wrap alike in 32 bits. A float sum of bools never comes back to 0. */
static jf_dtype routine_dtype(jf_dtype dtype) {
    return dtype == JF_BOOL ? JF_FLOAT32 : dtypes[dtype].size < 4 ? JF_INT32 : dtype;
}

jf_var product_by_routine(jf_var a, jf_var b, const array_facts *result, int64_t depth,
                          int absorbing) {
    jf_dtype dtype = routine_dtype(result->dtype);
    bool sliced =
        result->size <= SMALL_RESULT && result->rank < JF_MAX_DIMS && depth / SLICE_DEPTH > 1;
    int64_t shape[1 + JF_MAX_DIMS] = {sliced ? lesser(depth / SLICE_DEPTH, MOST_SLICES) : 1};
    memcpy(shape + 1, result->shape, result->rank * sizeof *shape);
    jf_code_output output = {dtype, result->rank + sliced, shape + !sliced};
    jf_var inputs[] = {in_dtype(a, dtype), in_dtype(b, dtype)}, c;
    const int64_t arguments[PRODUCT_ARGUMENT_COUNT] = {shape[0], absorbing};
    apply_routine(
        &(routine_call){&matmul_routine, 2, 1, &output, PRODUCT_ARGUMENT_COUNT, arguments}, inputs,
        &c);
    return in_dtype(sliced ? jf_sum(c, JF_LIST(0), false) : c, result->dtype);
}

/* Counted from the end. An array that lacks the axis broadcasts along it. */
static int64_t extent_from_end(const array_facts *x, int from_end) {
    return from_end > x->rank ? 1 : x->shape[x->rank - from_end];
}

/* Whether the nearest axis of the stacks takes many of `vectors` to the same matrix. */
static bool share_a_matrix(const array_facts *vectors, const array_facts *matrices) {
    for (int from_end = 3; from_end <= vectors->rank; from_end++)
        if (extent_from_end(matrices, from_end) > 1 || extent_from_end(vectors, from_end) > 1)
            return extent_from_end(matrices, from_end) == 1;
    return false;
}

/* A pending matrix that has another reader, as in a loop, is better stored once than computed for
 * each, unless it is larger than what it is made of. */
static bool is_for_storing(const node *n) {
    return n->kind == NODE_DATA || n->kind == NODE_UPDATE || n->kind == NODE_RESULT ||
           n->kind == NODE_SCATTER || (n->references > 1 && node_bytes(n) <= n->source_bytes);
}

/* Whether the matrices are floats that are or will be in memory, with dense rows or columns. */
static bool lie_in_memory(jf_var matrices) {
    enter();
    const var *x = resolve(matrices);
    bool found = x && (dtype_is_float(x->dtype) || dtype_is_complex(x->dtype)) &&
                 is_for_storing(x->cell->node) &&
                 (x->map.strides[x->map.rank - 1] == 1 || x->map.strides[x->map.rank - 2] == 1);
    leave(JF_OK);
    return found;
}

jf_var multiply_matrices(jf_var a, jf_var b) {
    array_facts x, y;
    CHECK_OR_REFUSE(facts_of(a, &x));
    CHECK_OR_REFUSE(facts_of(b, &y));
    int64_t rows = x.shape[x.rank - 2], depth = x.shape[x.rank - 1], columns = y.shape[y.rank - 1];
    array_facts result = {.dtype = x.dtype, .rank = (int)greater(x.rank, y.rank)};
    for (int from_end = 3; from_end <= result.rank; from_end++) {
        int64_t extent = extent_from_end(&x, from_end);
        result.shape[result.rank - from_end] = extent == 1 ? extent_from_end(&y, from_end) : extent;
    }
    result.shape[result.rank - 2] = rows;
    result.shape[result.rank - 1] = columns;
    CHECK_OR_REFUSE(check_shape("matmul", result.dtype, result.rank, result.shape));
    result.size = shape_size(result.rank, result.shape);

    if (depth == 0 || result.size == 0)
        return jf_zeros(result.dtype, result.rank, result.shape);
    if (depth == 1) /* A sum starts at +0, and so is never -0. */
        return jf_add(jf_multiply(a, b), jf_bool(false));
    if (rows > 1 && columns == 1 && share_a_matrix(&y, &x))
        return jf_reshape(multiply_matrices(transposed(b), transposed(a)), result.rank,
                          result.shape);
    if ((rows == 1 || columns == 1) && rows * columns >= LEAST_LENGTH && depth >= LEAST_DEPTH &&
        lie_in_memory(rows == 1 ? b : a))
        return product_by_routine(a, b, &result, depth, 0);
    if (columns == 1)
        return sum_in_dtype(jf_multiply(a, transposed(b)), JF_LIST(-1), true);
    if (rows == 1 && !share_a_matrix(&x, &y))
        return sum_in_dtype(jf_multiply(transposed(a), b), JF_LIST(-2), true);
    return product_by_routine(a, b, &result, depth, 0);
}

static const char *mismatch(const array_facts *x, const array_facts *y) {
    if (!x->rank || !y->rank)
        return "an operand has no axes";
    if (extent_from_end(x, 1) != extent_from_end(y, y->rank == 1 ? 1 : 2))
        return "the first's rows and the second's columns differ in length";
    for (int from_end = 3; from_end <= x->rank; from_end++) {
        int64_t one = extent_from_end(x, from_end), other = extent_from_end(y, from_end);
        if (one != other && one != 1 && other != 1)
            return "the axes before the last two do not broadcast";
    }
    return NULL;
}

static jf_var matmul(jf_var a, jf_var b) {
    array_facts x, y;
    CHECK_OR_REFUSE(facts_of(a, &x));
    CHECK_OR_REFUSE(facts_of(b, &y));
    const char *cause = mismatch(&x, &y);
    if (cause)
        return REFUSAL(JF_ERROR_VALUE, "matmul: cannot multiply %s by %s: %s",
                       describe_facts(&x).text, describe_facts(&y).text, cause);
    jf_dtype dtype = dtype_promote(x.dtype, y.dtype);
    a = in_dtype(a, dtype_widened(dtype));
    b = in_dtype(b, dtype_widened(dtype));
    jf_var c = multiply_matrices(x.rank == 1 ? jf_expand_dims(a, 0) : a,
                                 y.rank == 1 ? jf_expand_dims(b, 1) : b);
    if (x.rank == 1)
        c = jf_squeeze(c, JF_LIST(-2));
    if (y.rank == 1)
        c = jf_squeeze(c, JF_LIST(-1));
    return in_dtype(c, dtype);
}

jf_var jf_matmul(jf_var a, jf_var b) {
    COMPOSE("matmul", matmul(a, b), a, b);
}
