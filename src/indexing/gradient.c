/* The gradients of the routines in moves.c, which are made of the same routines. */
#include <string.h>

#include "indexing/indexing.h"

/* The inputs of a write. */
enum {
    OLD,
    VALUES,
    PICKS
};

static jf_status write_picked(const routine *writer, jf_var target, int count, const jf_var *inputs,
                              const int64_t *arguments) {
    return write_with_routine(
        &(routine_call){writer, count, 0, NULL, MOVE_ARGUMENT_COUNT, arguments}, target, inputs);
}

jf_status compress_gradient(const routine_backward *given, jf_var *results) {
    array_facts x;
    TRY(facts_of(given->inputs[0], &x));
    results[0] = jf_zeros(x.dtype, x.rank, x.shape);
    return write_picked(&expand_routine, results[0], 2,
                        (jf_var[]){given->cotangents[0], given->inputs[1]}, given->arguments);
}

/* With `count` axes of extent 1 after its own. */
static jf_var with_trailing_axes(jf_var x, int count) {
    while (count--)
        x = jf_expand_dims(x, -1);
    return x;
}

jf_status expand_gradient(const routine_backward *given, jf_var *results) {
    array_facts values;
    TRY(facts_of(given->inputs[VALUES], &values));
    int indexed_axes = (int)given->arguments[MOVE_INDEXED_AXES];
    jf_var g = given->cotangents[0], zero = jf_bool(false);
    jf_var picked = with_trailing_axes(given->inputs[PICKS], values.rank - 1);
    if (given->wanted[OLD])
        TRY(jf_check(results[OLD] = jf_where(picked, zero, g)));
    if (!given->wanted[VALUES])
        return JF_OK;
    if (values.shape[given->arguments[MOVE_PLACE]] != 1) {
        const jf_code_output output = {values.dtype, values.rank, values.shape};
        return apply_routine(&(routine_call){&compress_routine, 2, 1, &output, MOVE_ARGUMENT_COUNT,
                                             given->arguments},
                             (jf_var[]){g, given->inputs[PICKS]}, &results[VALUES]);
    }
    /* One row served every pick. */
    int64_t axes[JF_MAX_DIMS];
    for (int axis = 0; axis < indexed_axes; axis++)
        axes[axis] = axis;
    jf_var row = jf_sum(jf_where(picked, g, zero), indexed_axes, axes, false);
    results[VALUES] = jf_reshape(row, values.rank, values.shape);
    return jf_check(results[VALUES]);
}

/* What the write's indexes pick from `x`, with their axes at `place`. */
static jf_var read_picked(const routine_backward *given, jf_var x, int place) {
    int count = (int)given->arguments[MOVE_INDEXED_AXES];
    array_facts indexes;
    selection s = {.array = x, .place = place};
    CHECK_OR_REFUSE(facts_of(x, &s.facts));
    CHECK_OR_REFUSE(facts_of(given->inputs[PICKS], &indexes));
    s.index_rank = indexes.rank;
    s.rank = s.facts.rank - count + indexes.rank;
    memcpy(s.shape + place, indexes.shape, indexes.rank * sizeof *s.shape);
    for (int axis = 0; axis < count; axis++)
        s.picks[axis] =
            (pick){given->inputs[PICKS + axis], place + indexes.rank, axis, CHECK_NEVER};
    for (int axis = count; axis < s.facts.rank; axis++) {
        s.picks[axis].result_axis = axis - count + (axis - count < place ? 0 : indexes.rank);
        s.shape[s.picks[axis].result_axis] = s.facts.shape[axis];
    }
    return gather(&s);
}

static jf_status write_at_picks(const routine_backward *given, jf_var target, jf_var values,
                                int place) {
    const int64_t arguments[MOVE_ARGUMENT_COUNT] = {given->arguments[MOVE_INDEXED_AXES], place};
    jf_var inputs[1 + MOST_SCATTERED_AXES] = {values};
    memcpy(inputs + 1, given->inputs + PICKS, (given->input_count - PICKS) * sizeof *inputs);
    return write_picked(&scatter_routine, target, given->input_count - VALUES, inputs, arguments);
}

/* Whether each pick is the last of its element: the same write, of the picks' numbers, tells. */
static jf_var find_last_picks(const routine_backward *given) {
    array_facts target, indexes;
    CHECK_OR_REFUSE(facts_of(given->inputs[OLD], &target));
    CHECK_OR_REFUSE(facts_of(given->inputs[PICKS], &indexes));
    int64_t strides[JF_MAX_DIMS];
    const layout in_order = layout_dense(indexes.rank, indexes.shape, strides);
    jf_var numbers = positions_of(&in_order);
    jf_var last = jf_zeros(JF_INT64, (int)given->arguments[MOVE_INDEXED_AXES], target.shape);
    CHECK_OR_REFUSE(write_at_picks(given, last, numbers, 0));
    return jf_equal(read_picked(given, last, 0), numbers);
}

jf_status scatter_gradient(const routine_backward *given, jf_var *results) {
    array_facts values;
    TRY(facts_of(given->inputs[VALUES], &values));
    int place = (int)given->arguments[MOVE_PLACE];
    jf_var g = given->cotangents[0];
    if (given->wanted[OLD]) {
        jf_var zeros = jf_broadcast_to(jf_zeros(values.dtype, 0, NULL), values.rank, values.shape);
        results[OLD] = jf_copy(g);
        TRY(write_at_picks(given, results[OLD], zeros, place));
    }
    if (!given->wanted[VALUES])
        return JF_OK;
    int trailing = values.rank - place - jf_ndim(given->inputs[PICKS]);
    results[VALUES] = jf_where(with_trailing_axes(find_last_picks(given), trailing),
                               read_picked(given, g, place), jf_bool(false));
    return jf_check(results[VALUES]);
}
