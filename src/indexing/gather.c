/* A read at integer arrays, as nodes that fuse. The indexes are clamped, so the gather is safe
 * whenever it runs, and its value hangs on their checks, so nobody sees it if one fails. */
#include "api/boundary.h"
#include "array/complex.h"
#include "array/index.h"
#include "indexing/indexing.h"

enum {
    /* A pending source is computed only where it is read, if it is this many times the result. */
    SPARSENESS = 8,
};

static node *integer(jf_dtype dtype, int64_t number) {
    return node_scalar(dtype, 0, NULL, (uint64_t)number);
}

/* As unsigned, an index that is still negative is too large. */
static node *clamped(const var *indexes, int64_t extent) {
    node *index = node_as(NULL, indexes, JF_INT64);
    if (dtypes[indexes->dtype].kind == KIND_SIGNED)
        index = node_op(
            OP_MINIMUM, node_cast(index, JF_UINT64),
            node_cast(node_op(OP_ADD, index, integer(JF_INT64, extent), NULL), JF_UINT64), NULL);
    return node_cast(
        node_op(OP_MINIMUM, node_cast(index, JF_UINT64), integer(JF_UINT64, extent - 1), NULL),
        JF_INT64);
}

/* With axes of extent 1 after its own, so that it broadcasts to the result. */
static node *placed(node *index, int trailing) {
    if (!index)
        return NULL;
    int64_t shape[JF_MAX_DIMS], strides[JF_MAX_DIMS];
    int rank = index->rank + trailing;
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = axis < index->rank ? index->shape[axis] : 1;
    layout map = layout_dense(rank, shape, strides);
    return node_view(index, &map);
}

/* To gather each input of a formula costs more than to store the formula, unless few of its
 * elements are read or it is far larger than its inputs. */
static node *read_part(index_space *space, node *source, const index_value *indexes) {
    if (!source)
        return NULL;
    node *whole = source->kind == NODE_VIEW ? source->inputs[0] : source;
    if (whole->size / SPARSENESS >= shape_size(space->rank, space->shape) ||
        node_is_expanded(whole))
        return index_read(space, source, indexes, (index_test){0});
    int64_t strides[JF_MAX_DIMS];
    layout map =
        whole != source ? node_layout(source) : layout_dense(source->rank, source->shape, strides);
    return node_gather(whole, index_node(space, index_flatten(space, indexes, &map)));
}

static node *checked_part(index_space *space, node *source, const index_value *indexes,
                          const var *passed) {
    node *part = read_part(space, source, indexes);
    if (part && passed)
        part = node_op(OP_WHERE, var_node(passed), part, constant(part->dtype, 0, 0, NULL));
    return node_own(node_broadcast(part, space->rank, space->shape));
}

static var *gather_nodes(index_space *space, const selection *s, jf_var checks) {
    const var *x = resolve(s->array), *passed = NULL;
    if (!x || (checks.id && !(passed = resolve(checks))))
        return NULL;
    index_value indexes[JF_MAX_DIMS];
    for (int axis = 0; axis < s->facts.rank; axis++) {
        const pick *p = &s->picks[axis];
        const var *given = p->indexes.id ? resolve(p->indexes) : NULL;
        if (p->indexes.id && !given)
            return NULL;
        indexes[axis] = given ? (index_value){.node = placed(clamped(given, s->facts.shape[axis]),
                                                             s->rank - p->result_axis)}
                              : index_coordinate(space, p->result_axis);
        if (!index_exists(indexes[axis]))
            return NULL;
    }
    if (!dtype_is_complex(x->dtype))
        return var_from(checked_part(space, var_node(x), indexes, passed));
    parts value = parts_as(NULL, x, x->dtype);
    return var_from_parts((parts){checked_part(space, value.re, indexes, passed),
                                  checked_part(space, value.im, indexes, passed)},
                          s->rank, s->shape);
}

jf_var gather(const selection *s) {
    CHECK_OR_REFUSE(check_shape("index", s->facts.dtype, s->rank, s->shape));
    if (shape_size(s->index_rank, s->shape + s->place) == 0)
        return check_unused(s) == JF_OK ? jf_zeros(s->facts.dtype, s->rank, s->shape) : failure();

    /* An empty result is never evaluated, and every index is out of range for an empty axis. */
    bool empty = s->facts.size == 0;
    jf_var checks = JF_ABSENT;
    for (int axis = 0; axis < s->facts.rank; axis++) {
        const pick *p = &s->picks[axis];
        if (!p->indexes.id || p->check == CHECK_NEVER)
            continue;
        if (empty || p->check == CHECK_AT_CALL)
            CHECK_OR_REFUSE(check_now(s, axis));
        else
            checks =
                checks.id ? jf_logical_and(checks, check_later(s, axis)) : check_later(s, axis);
    }
    if (empty)
        return jf_zeros(s->facts.dtype, s->rank, s->shape);
    enter();
    index_space space = {.name = "index", .rank = s->rank, .shape = s->shape};
    var *result = gather_nodes(&space, s, checks);
    arena_free(&space.memory);
    return leave_with(result);
}
