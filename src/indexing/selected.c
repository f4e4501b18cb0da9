/* Reads and writes what a selection picks. */
#include "api/boundary.h"
#include "indexing/indexing.h"

enum {
    /* A `where` rewrites every row, picked or not, which only short rows make up for by fusing. */
    LONGEST_FUSED_ROW = 16,

    /* A mask is sparse if it picks one element in so many, from an array of this size. */
    LARGE_SIZE = 1 << 16,
    SPARSENESS = 16,

    SMALL_PART = 8, /* of an array: one element in so many */
};

/* The array as the routines of moves.c take it. Fills in their arguments. */
static jf_var indexed_axes_first(const selection *s, int64_t *arguments) {
    int64_t axes[JF_MAX_DIMS];
    int count = 0;
    for (int axis = 0; axis < s->facts.rank; axis++)
        if (is_indexed(s, axis))
            axes[count++] = axis;
    arguments[MOVE_INDEXED_AXES] = count;
    arguments[MOVE_PLACE] = s->place;
    for (int axis = 0; axis < s->facts.rank; axis++)
        if (!is_indexed(s, axis))
            axes[count++] = axis;
    return jf_permute_dims(s->array, count, axes);
}

node_kind kind_beneath(jf_var x) {
    enter();
    const var *v = resolve(x);
    node_kind kind = v && v->cell ? v->cell->node->kind : NODE_SCALAR;
    leave(JF_OK);
    return kind;
}

jf_var apart_from(jf_var target, jf_var input) {
    enter();
    const var *x = target.id ? resolve(target) : NULL, *v = resolve(input);
    bool tied =
        v && v->cell &&
        ((x && x->cell == v->cell) || var_bytes(v) <= node_bytes(v->cell->node) / SMALL_PART);
    leave(JF_OK);
    return tied ? jf_copy(input) : input;
}

/* The mask is a copy: it is dense and never changes, so a routine finds as many picks as this. */
static jf_status count_mask(jf_var mask, int64_t *count) {
    array_facts facts;
    const void *data;
    int64_t strides[JF_MAX_DIMS];
    TRY(facts_of(mask, &facts));
    if (facts.device) {
        jf_var total = jf_count_nonzero(mask, JF_ALL_AXES, false);
        TRY(jf_eval(2, (jf_var[]){mask, total}));
        return jf_read(total, count, sizeof *count);
    }
    TRY(jf_check(jf_snapshot(mask, &data, strides)));
    *count = count_true(data, facts.size);
    return JF_OK;
}

jf_var read_selected(selection *s) {
    if (!s->mask.id)
        return gather(s);
    CHECK_OR_REFUSE(count_mask(s->mask, &s->shape[s->place]));
    s->array = apart_from(JF_ABSENT, s->array);
    int64_t arguments[MOVE_ARGUMENT_COUNT];
    const jf_var inputs[] = {indexed_axes_first(s, arguments), s->mask};
    const jf_code_output output = {s->facts.dtype, s->rank, s->shape};
    jf_var result;
    apply_routine(&(routine_call){&compress_routine, 2, 1, &output, MOVE_ARGUMENT_COUNT, arguments},
                  inputs, &result);

    /* While it is pending, a write to the array would have to copy all of that. */
    if (s->facts.size >= LARGE_SIZE && jf_size(result) < s->facts.size / SPARSENESS)
        CHECK_OR_REFUSE(jf_eval(1, &result));
    return result;
}

/* The value in the array's dtype and the result's shape. Leading axes of extent 1 may drop. */
static jf_var packed_value(const selection *s, jf_var value, const array_facts *given) {
    int dropped = 0;
    while (given->rank - dropped > s->rank && given->shape[dropped] == 1)
        dropped++;
    if (given->weak || given->dtype != s->facts.dtype)
        value = jf_full(value, s->facts.dtype, given->rank, given->shape);
    value = jf_reshape(apart_from(s->array, value), given->rank - dropped, given->shape + dropped);
    return jf_broadcast_to(value, s->rank, s->shape);
}

static jf_status fill_masked(const selection *s, jf_var value) {
    int64_t shape[JF_MAX_DIMS];
    for (int axis = 0; axis < s->facts.rank; axis++)
        shape[axis] = is_indexed(s, axis) ? s->facts.shape[axis] : 1;
    jf_var mask = jf_reshape(s->mask, s->facts.rank, shape);
    return jf_assign(s->array, jf_where(mask, jf_full(value, s->facts.dtype, 0, NULL), s->array));
}

/* Then a write in place beats a `where`. A pending mask is not evaluated to find out, and nor is a
 * device waited for. */
static bool is_sparse_write(const selection *s) {
    if (s->facts.size < LARGE_SIZE || s->facts.device)
        return false;
    node_kind target = kind_beneath(s->array);
    int64_t count;
    return (target == NODE_DATA || target == NODE_UPDATE || target == NODE_RESULT) &&
           kind_beneath(s->mask) == NODE_DATA && count_mask(s->mask, &count) == JF_OK &&
           count < jf_size(s->mask) / SPARSENESS;
}

static jf_status write_masked(selection *s, jf_var value, const array_facts *given) {
    if (given->size == 1 && s->facts.size / LONGEST_FUSED_ROW <= jf_size(s->mask) &&
        !is_sparse_write(s))
        return fill_masked(s, value);
    int own_axis = s->place - (s->rank - given->rank);
    if (own_axis >= 0 && given->shape[own_axis] != 1)
        TRY(count_mask(s->mask, &s->shape[s->place]));
    const jf_var inputs[] = {packed_value(s, value, given), s->mask};
    TRY(jf_check(inputs[0]));
    if (s->shape[s->place] == 0)
        return JF_OK;
    int64_t arguments[MOVE_ARGUMENT_COUNT];
    jf_var target = indexed_axes_first(s, arguments);
    return write_with_routine(
        &(routine_call){&expand_routine, 2, 0, NULL, MOVE_ARGUMENT_COUNT, arguments}, target,
        inputs);
}

static jf_status scatter(const selection *s, jf_var value, const array_facts *given) {
    jf_var inputs[1 + MOST_SCATTERED_AXES] = {packed_value(s, value, given)};
    TRY(jf_check(inputs[0]));
    const int64_t *index_shape = s->shape + s->place;
    if (shape_size(s->index_rank, index_shape) == 0)
        return check_unused(s);
    int count = 1;
    for (int axis = 0; axis < s->facts.rank; axis++) {
        const pick *p = &s->picks[axis];
        if (!p->indexes.id)
            continue;
        if (count > MOST_SCATTERED_AXES)
            return fail(JF_ERROR_INDEX, "assign: arrays can index at most %d axes",
                        MOST_SCATTERED_AXES);
        /* A plan checks as it runs, before it has changed any array. */
        jf_var indexes = p->indexes;
        if (p->check == CHECK_AT_EVALUATION && cell_recording)
            indexes = jf_where(check_later(s, axis), indexes, indexes);
        else if (p->check != CHECK_NEVER)
            TRY(check_now(s, axis));
        inputs[count++] =
            jf_broadcast_to(apart_from(s->array, indexes), s->index_rank, index_shape);
    }
    int64_t arguments[MOVE_ARGUMENT_COUNT];
    jf_var target = indexed_axes_first(s, arguments);
    return write_with_routine(
        &(routine_call){&scatter_routine, count, 0, NULL, MOVE_ARGUMENT_COUNT, arguments}, target,
        inputs);
}

jf_status write_selected(selection *s, jf_var value) {
    array_facts given;
    TRY(facts_of(value, &given));
    enter();
    const var *target = resolve(s->array);
    TRY(leave(target ? check_writable(target) : error_status()));
    return s->mask.id ? write_masked(s, value, &given) : scatter(s, value, &given);
}
