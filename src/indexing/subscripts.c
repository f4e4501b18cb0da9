/* The public functions that index. With arrays among the subscripts, each array first gives way to
 * whole slices. That makes a view, and leaves the arrays to pick from some of its axes. */
#include <string.h>

#include "api/boundary.h"
#include "indexing/indexing.h"

enum {
    /* No more can be valid: one for each axis of the array and of the result, and an ellipsis. */
    MOST_SUBSCRIPTS = 2 * JF_MAX_DIMS + 1,
};

static const jf_subscript ellipsis = {.kind = JF_SUBSCRIPT_ELLIPSIS};

typedef struct basic_list {
    int count;
    jf_subscript items[MOST_SUBSCRIPTS + 1];
} basic_list;

static jf_status append(basic_list *list, jf_subscript item) {
    if (list->count == MOST_SUBSCRIPTS)
        return fail(JF_ERROR_INDEX, "index: there are too many subscripts");
    list->items[list->count++] = item;
    return JF_OK;
}

static int count_kind(int count, const jf_subscript *subscripts, jf_subscript_kind kind) {
    int found = 0;
    for (int k = 0; subscripts && k < count; k++)
        found += subscripts[k].kind == kind;
    return found;
}

/* Without an ellipsis, an index for every axis would give a copy. */
static jf_var basic_view(jf_var x, basic_list *list) {
    if (!count_kind(list->count, list->items, JF_SUBSCRIPT_ELLIPSIS))
        list->items[list->count++] = ellipsis;
    WITH_VAR(x, array_index(v, list->count, list->items));
}

/* A mask with no axes picks from a new one. An empty axis of a mask fits any axis. */
static jf_status stand_in_for(basic_list *list, jf_var array) {
    array_facts given;
    TRY(facts_of(array, &given));
    bool mask = given.dtype == JF_BOOL;
    if (!mask && !dtype_is_integer(given.dtype))
        return fail(JF_ERROR_INDEX, "index: an array of indexes holds integers or bools, not %s",
                    describe_facts(&given).text);
    if (mask && given.rank == 0)
        return append(list, (jf_subscript){.kind = JF_SUBSCRIPT_NEW_AXIS});
    for (int axis = 0; axis < (mask ? given.rank : 1); axis++)
        TRY(append(list, (jf_subscript){JF_SUBSCRIPT_SLICE, 0,
                                        mask && !given.shape[axis] ? 0 : JF_NONE, 1, JF_ABSENT}));
    return JF_OK;
}

/* The next axis of the array as it was given, and of its view. */
typedef struct cursor {
    int given, viewed;
} cursor;

static jf_status add_mask(selection *s, cursor *at, jf_var mask, const array_facts *given,
                          bool alone) {
    int rank = given->rank ? given->rank : 1;
    for (int axis = 0; axis < given->rank; axis++)
        if (given->shape[axis] != s->facts.shape[at->viewed + axis])
            return fail(JF_ERROR_INDEX, "index: the mask %s does not fit axis %d, of extent %lld",
                        describe_facts(given).text, at->given + axis,
                        (long long)s->facts.shape[at->viewed + axis]);
    if (!given->rank)
        mask = jf_expand_dims(mask, 0);
    if (alone) {
        s->mask = jf_copy(mask);
        TRY(jf_check(s->mask));
        s->mask_axis = at->viewed;
        s->mask_rank = rank;
    } else {
        jf_var coordinates[JF_MAX_DIMS];
        TRY(jf_nonzero(mask, coordinates));
        for (int axis = 0; axis < rank; axis++)
            s->picks[at->viewed + axis] = (pick){coordinates[axis], .check = CHECK_NEVER};
    }
    at->given += given->rank;
    at->viewed += rank;
    return JF_OK;
}

static jf_status add_array(selection *s, cursor *at, const jf_subscript *item, bool alone) {
    array_facts given;
    TRY(facts_of(item->array, &given));
    if (given.dtype == JF_BOOL)
        return add_mask(s, at, item->array, &given, alone);
    s->picks[at->viewed++] =
        (pick){item->array, .given_axis = at->given++,
               .check = item->start && !cell_recording ? CHECK_AT_CALL : CHECK_AT_EVALUATION};
    return JF_OK;
}

/* Broadcasts the indexes, and puts their axes among those that are taken whole. */
static jf_status shape_result(selection *s) {
    int64_t index_shape[JF_MAX_DIMS] = {1};
    int whole = s->facts.rank - s->mask_rank;
    s->index_rank = s->mask.id != 0;
    for (int axis = 0; axis < s->facts.rank; axis++) {
        array_facts given;
        if (!s->picks[axis].indexes.id)
            continue;
        whole--;
        TRY(facts_of(s->picks[axis].indexes, &given));
        description so_far = describe_shape(s->index_rank, index_shape);
        if (jf_broadcast_shapes(given.rank, given.shape, &s->index_rank, index_shape) != JF_OK)
            return fail(JF_ERROR_INDEX, "index: indexes of shapes %s and %s do not broadcast",
                        so_far.text, describe_shape(given.rank, given.shape).text);
    }
    s->rank = whole + s->index_rank;
    if (s->rank > JF_MAX_DIMS)
        return fail(JF_ERROR_INDEX, "index: the result would have more than %d axes", JF_MAX_DIMS);
    memcpy(s->shape + s->place, index_shape, s->index_rank * sizeof *index_shape);
    for (int axis = 0, taken = 0; axis < s->facts.rank; axis++) {
        pick *p = &s->picks[axis];
        if (is_indexed(s, axis)) {
            p->result_axis = s->place + s->index_rank;
        } else {
            p->result_axis = taken < s->place ? taken : taken + s->index_rank;
            s->shape[p->result_axis] = s->facts.shape[axis];
            taken++;
        }
    }
    return JF_OK;
}

/* The indexes' axes go where the first array or integer stands, unless some other subscript stands
 * between two of those. Then they go first. */
static jf_status select_from(selection *s, jf_var x, int count, const jf_subscript *subscripts) {
    basic_list list = {0};
    for (const jf_subscript *item = subscripts; item < subscripts + count; item++)
        TRY(item->kind == JF_SUBSCRIPT_ARRAY ? stand_in_for(&list, item->array)
                                             : append(&list, *item));
    *s = (selection){.caller = INDEXER_INDEX, .array = basic_view(x, &list)};
    TRY(facts_of(s->array, &s->facts));
    const int skipped = s->facts.rank - count_kind(list.count, list.items, JF_SUBSCRIPT_SLICE) -
                        count_kind(list.count, list.items, JF_SUBSCRIPT_NEW_AXIS);
    const bool alone = count_kind(count, subscripts, JF_SUBSCRIPT_ARRAY) == 1;
    cursor at = {0};
    for (int k = 0, previous = -1; k < count; k++) {
        jf_subscript_kind kind = subscripts[k].kind;
        if (kind == JF_SUBSCRIPT_ARRAY || kind == JF_SUBSCRIPT_INDEX) {
            s->place = previous < 0 ? at.viewed : previous == k - 1 ? s->place : 0;
            previous = k;
        }
        if (kind == JF_SUBSCRIPT_ARRAY) {
            TRY(add_array(s, &at, &subscripts[k], alone));
        } else {
            int axes = kind == JF_SUBSCRIPT_ELLIPSIS ? skipped : 1;
            at.given += kind == JF_SUBSCRIPT_NEW_AXIS ? 0 : axes;
            at.viewed += kind == JF_SUBSCRIPT_INDEX ? 0 : axes;
        }
    }
    return shape_result(s);
}

static jf_var index_with_arrays(jf_var x, int count, const jf_subscript *subscripts) {
    selection s;
    CHECK_OR_REFUSE(select_from(&s, x, count, subscripts));
    return read_selected(&s);
}

jf_var jf_index(jf_var x, int count, const jf_subscript *subscripts) {
    if (count_kind(count, subscripts, JF_SUBSCRIPT_ARRAY)) {
        COMPOSE("index", index_with_arrays(x, count, subscripts), x);
    }
    WITH_VAR(x, array_index(v, count, subscripts));
}

static jf_status assign_at(jf_var x, int count, const jf_subscript *subscripts, jf_var value) {
    if (count < 0 || (count && !subscripts))
        return fail(JF_ERROR_VALUE, "assign: the subscripts are not a list");
    if (count_kind(count, subscripts, JF_SUBSCRIPT_ARRAY)) {
        selection s;
        TRY(select_from(&s, x, count, subscripts));
        return write_selected(&s, value);
    }
    basic_list list;
    list.count = 0;
    for (int k = 0; k < count; k++)
        TRY(append(&list, subscripts[k]));
    return jf_assign(basic_view(x, &list), value);
}

jf_status jf_assign_at(jf_var x, int count, const jf_subscript *subscripts, jf_var value) {
    const composition c = compose_begin("assign", 2, (jf_var[]){x, value});
    return compose_end_all(&c, c.open ? assign_at(x, count, subscripts, value) : JF_OK, 0, NULL);
}

/* Picks from one axis, whose number it puts in `place`. */
static jf_status select_axis(selection *s, indexer caller, jf_var x, jf_var indices, int axis,
                             array_facts *given) {
    *s = (selection){.caller = caller, .array = x};
    TRY(facts_of(x, &s->facts));
    TRY(facts_of(indices, given));
    TRY(facts_axis("take", &s->facts, s->facts.rank, axis, &s->place));
    if (!dtype_is_integer(given->dtype))
        return fail(JF_ERROR_TYPE, "take: the indices must be integers, not %s",
                    describe_facts(given).text);
    s->picks[s->place] = (pick){indices, .given_axis = s->place,
                                .check = given->weak ? CHECK_AT_CALL : CHECK_AT_EVALUATION};
    return JF_OK;
}

static jf_var take(jf_var x, jf_var indices, int axis) {
    selection s;
    array_facts given;
    CHECK_OR_REFUSE(select_axis(&s, INDEXER_TAKE, x, indices, axis, &given));
    CHECK_OR_REFUSE(shape_result(&s));
    return gather(&s);
}

jf_var jf_take(jf_var x, jf_var indices, int axis) {
    COMPOSE("take", take(x, indices, axis), x, indices);
}

static jf_var take_along_axis(jf_var x, jf_var indices, int axis) {
    selection s;
    array_facts given;
    CHECK_OR_REFUSE(select_axis(&s, INDEXER_TAKE_ALONG_AXIS, x, indices, axis, &given));
    if (given.rank != s.facts.rank)
        return REFUSAL(JF_ERROR_VALUE, "take_along_axis: %s needs indices with %d axes, not %s",
                       describe_facts(&s.facts).text, s.facts.rank, describe_facts(&given).text);
    for (int k = 0; k < given.rank; k++) {
        int64_t extent = k == s.place ? 1 : s.facts.shape[k];
        if (extent != 1 && given.shape[k] != 1 && extent != given.shape[k])
            return REFUSAL(JF_ERROR_INDEX,
                           "take_along_axis: %s and the indices %s do not broadcast",
                           describe_facts(&s.facts).text, describe_facts(&given).text);
        s.shape[k] = extent == 1 ? given.shape[k] : extent;
        s.picks[k].result_axis = k == s.place ? given.rank : k;
    }
    s.place = 0;
    s.rank = s.index_rank = given.rank;
    return gather(&s);
}

jf_var jf_take_along_axis(jf_var x, jf_var indices, int axis) {
    COMPOSE("take_along_axis", take_along_axis(x, indices, axis), x, indices);
}
