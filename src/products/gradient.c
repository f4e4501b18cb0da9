/* The gradient of the matmul routine: one more product for each operand. Axes that the operand was
 * broadcast along join that product's depth, so no stack of partial results is ever stored. */
#include <math.h>
#include <string.h>

#include "api/boundary.h"
#include "base/numbers.h"
#include "gradient/chain.h"
#include "products/contract.h"
#include "products/product.h"

enum {
    LEFT = 1, /* bits of PRODUCT_ABSORBING */
    RIGHT = 2,
};

/* ---- Zeros that absorb ---- */

static double element(const product *part, const matrix *m, int64_t row, int64_t column) {
    const char *at = m->data + row * m->row_step + column * m->column_step;
    float narrow;
    double wide;
    if (part->dtype == JF_FLOAT32)
        return memcpy(&narrow, at, sizeof narrow), narrow;
    return memcpy(&wide, at, sizeof wide), wide;
}

static void sum_again(const product *part, const matrix *c, int64_t row, int64_t column,
                      int absorbing) {
    if (!isnan(element(part, c, row, column)))
        return;
    double sum = 0;
    for (int64_t k = 0; k < part->depth && !isnan(sum); k++) {
        double a = element(part, &part->a, row, k), b = element(part, &part->b, k, column);
        if (!(absorbing & LEFT && a == 0) && !(absorbing & RIGHT && b == 0))
            sum += a * b;
    }
    char *at = part->c + row * c->row_step + column * c->column_step;
    if (part->dtype == JF_FLOAT32)
        memcpy(at, &(float){(float)sum}, sizeof(float));
    else
        memcpy(at, &sum, sizeof sum);
}

/* An infinity or a NaN in b spoils a whole column of c, and one in a a whole row. So the first row
 * and the first column show all that needs work. */
void absorb_into_zeros(const product *part, int absorbing) {
    const matrix c = {part->c, part->c_step, dtypes[part->dtype].size};
    bool first_row_spoilt = !isfinite(element(part, &c, 0, 0));
    for (int64_t row = 1; absorbing & RIGHT && row < part->rows; row++)
        if (!isfinite(element(part, &c, row, 0)))
            for (int64_t column = 0; column < part->columns; column++)
                sum_again(part, &c, row, column, absorbing);
    for (int64_t column = 0; column < part->columns; column++) {
        bool spoilt = absorbing & LEFT && !isfinite(element(part, &c, 0, column));
        for (int64_t row = 0; row < (spoilt ? part->rows : first_row_spoilt); row++)
            sum_again(part, &c, row, column, absorbing);
    }
}

/* ---- Cotangents ---- */

/* The cotangent that an operand needs, with the result's rank. */
typedef struct goal {
    array_facts facts; /* its extent is 1 along the axes that the operand is broadcast along */
    bool by_columns;   /* the operand's matrices lie so */
} goal;

static jf_status find_goal(jf_var operand, int rank, goal *found) {
    enter();
    const var *x = resolve(operand);
    if (!x)
        return leave(error_status());
    const layout *map = &x->map;
    *found = (goal){.facts = {.dtype = x->dtype, .rank = rank}};
    for (int axis = 0, own = map->rank - rank; axis < rank; axis++, own++)
        found->facts.shape[axis] =
            own < 0 || (axis < rank - 2 && !map->strides[own]) ? 1 : map->shape[own];
    found->facts.size = shape_size(rank, found->facts.shape);
    found->by_columns = map->shape[map->rank - 2] > 1 && map->shape[map->rank - 1] > 1 &&
                        magnitude(map->strides[map->rank - 2]) == 1;
    return leave(JF_OK);
}

/* Sums a factor over the goal's broadcast axes that the other factor lacks. */
static jf_var sum_own_axes(jf_var x, jf_var other, const array_facts *result) {
    int64_t axes[JF_MAX_DIMS];
    int count = 0;
    for (int axis = 0; axis < result->rank - 2; axis++)
        if (result->shape[axis] == 1 && jf_extent(other, axis) == 1 && jf_extent(x, axis) > 1)
            axes[count++] = axis;
    return count ? jf_sum(x, count, axes, true) : x;
}

/* Merges the stack's axes that the result lacks into the matrices' rows. */
static jf_var deepened(jf_var x, const array_facts *result) {
    array_facts facts;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    int64_t axes[JF_MAX_DIMS], *depth = &facts.shape[facts.rank - 2], rows = *depth;
    int count = 0;
    for (int axis = 0; axis < facts.rank - 2; axis++)
        if (result->shape[axis] != 1)
            axes[count++] = axis;
    for (int axis = 0; axis < facts.rank - 2; axis++) {
        if (result->shape[axis] == 1) {
            axes[count++] = axis;
            *depth *= facts.shape[axis];
            facts.shape[axis] = 1;
        }
    }
    axes[count] = count;
    axes[count + 1] = count + 1;
    return *depth == rows
               ? x
               : jf_reshape(jf_permute_dims(x, facts.rank, axes), facts.rank, facts.shape);
}

/* The transpose of `left` times `right`, summed to the shape of the result. An outer product is a
 * formula, which fuses with what reads it. */
static jf_var summed_product(jf_var left, jf_var right, const array_facts *result, int absorbing) {
    if (result->rank > 2) {
        left = sum_own_axes(left, right, result);
        right = deepened(sum_own_axes(right, left, result), result);
        left = deepened(left, result);
    }
    CHECK_OR_REFUSE(jf_check(right));
    int64_t depth = jf_extent(right, -2);
    left = transposed(left);
    if (depth > 1)
        return product_by_routine(left, right, result, depth, absorbing);
    return absorbing == LEFT    ? chain(left, right)
           : absorbing == RIGHT ? chain(right, left)
                                : chain_both(left, right);
}

/* It is laid out as the operand is, so that that of a transposed view needs no transposing. */
static jf_var cotangent_of(const routine_backward *given, jf_var g, int side) {
    int rank = jf_ndim(g);
    goal wanted = {0};
    CHECK_OR_REFUSE(find_goal(given->inputs[side], rank, &wanted));
    jf_var other = given->inputs[!side];
    for (int missing = rank - jf_ndim(given->inputs[!side]); missing; missing--)
        other = jf_expand_dims(other, 0);
    if (side == 0) {
        g = transposed(g);
        other = transposed(other);
    }
    int64_t *shape = wanted.facts.shape, rows = shape[rank - 2];
    if (wanted.by_columns) {
        shape[rank - 2] = shape[rank - 1];
        shape[rank - 1] = rows;
    }
    bool both = given->arguments[PRODUCT_ABSORBING] >> !side & 1;
    jf_var result = side == wanted.by_columns
                        ? summed_product(g, other, &wanted.facts, both ? LEFT | RIGHT : LEFT)
                        : summed_product(other, g, &wanted.facts, both ? LEFT | RIGHT : RIGHT);
    int extra = rank - jf_ndim(given->inputs[side]);
    if (extra)
        result = jf_reshape(result, rank - extra, shape + extra);
    return wanted.by_columns ? transposed(result) : result;
}

jf_status matmul_gradient(const routine_backward *given, jf_var *results) {
    /* Slices are only ever added up, so all have the same cotangent. */
    jf_var g = given->cotangents[0];
    if (given->arguments[PRODUCT_SLICES] > 1)
        g = jf_index(g, 1, &(jf_subscript){.kind = JF_SUBSCRIPT_INDEX});
    TRY(jf_check(g));
    for (int side = 0; side < 2; side++)
        if (given->wanted[side])
            TRY(jf_check(results[side] = cotangent_of(given, g, side)));
    return JF_OK;
}
