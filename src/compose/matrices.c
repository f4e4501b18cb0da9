/* Matrices that are zero beside a diagonal. Each is a test of positions, so it takes no memory. */
#include "api/compose.h"
#include "base/numbers.h"

/* The diagonal that each element lies on: its column less its row. */
static jf_var diagonals(int64_t rows, int64_t columns) {
    return positions_of(&(layout){2, (int64_t[]){rows, columns}, (int64_t[]){-1, 1}, 0});
}

/* A weak bool leaves every dtype as it is. */
static jf_var zero_unless(jf_var condition, jf_var x) {
    return jf_where(condition, x, jf_bool(false));
}

jf_var jf_eye(int64_t rows, int64_t columns, int64_t diagonal, jf_dtype dtype) {
    COMPOSE("eye", jf_astype(jf_equal(diagonals(rows, columns), jf_int(diagonal)), dtype),
            JF_ABSENT);
}

/* As in NumPy, a vector stands for each row of a square matrix. */
static jf_var triangle(jf_var x, op_code kept, int64_t diagonal) {
    array_facts facts;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    if (facts.rank == 0)
        return REFUSAL(JF_ERROR_VALUE, "triangle: %s has no axes", describe_facts(&facts).text);
    jf_var numbers =
        diagonals(facts.shape[greater(facts.rank - 2, 0)], facts.shape[facts.rank - 1]);
    return zero_unless(apply_op(kept, (jf_var[]){numbers, jf_int(diagonal)}), x);
}

jf_var jf_tril(jf_var x, int64_t diagonal) {
    COMPOSE("tril", triangle(x, OP_LESS_EQUAL, diagonal), x);
}

jf_var jf_triu(jf_var x, int64_t diagonal) {
    COMPOSE("triu", triangle(x, OP_GREATER_EQUAL, diagonal), x);
}

static jf_var diag(jf_var x, int64_t diagonal) {
    array_facts facts;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    if (facts.rank == 2)
        return jf_diagonal(x, diagonal, 0, 1);
    if (facts.rank != 1)
        return REFUSAL(JF_ERROR_VALUE, "diag: %s is neither a vector nor a matrix",
                       describe_facts(&facts).text);
    if (diagonal < -INT32_MAX || diagonal > INT32_MAX)
        return REFUSAL(JF_ERROR_VALUE, "diag: a matrix with that diagonal is too large");
    int64_t before = greater(diagonal, 0), after = greater(-diagonal, 0);
    int64_t side = before + facts.size + after;
    jf_var by_column = diagonal ? jf_pad(x, &before, &after, JF_PAD_CONSTANT, JF_ABSENT) : x;
    return zero_unless(jf_equal(diagonals(side, side), jf_int(diagonal)), by_column);
}

jf_var jf_diag(jf_var x, int64_t diagonal) {
    COMPOSE("diag", diag(x, diagonal), x);
}
