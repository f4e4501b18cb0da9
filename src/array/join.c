/* concat, roll and pad: arrays made of pieces of others, in one of two ways.
 *
 * A few pieces that lie in memory become a choice among windows, which fuses into whatever reads
 * it. Otherwise each piece is written into its place, in a stack or a blank array, and fuses with
 * whatever computes it. So is any piece that a gradient is taken through, since a window's
 * gradient is a scatter. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "array/array.h"
#include "array/complex.h"
#include "base/error.h"
#include "base/numbers.h"
#include "graph/planes.h"
#include "graph/tape.h"

enum {
    MOST_WINDOWS = 3,
    SHORTEST_WINDOW = 16,
};

/* The result's shape. */
typedef struct frame {
    int rank;
    int64_t shape[JF_MAX_DIMS];
} frame;

static frame frame_of(int rank, const int64_t *shape) {
    frame f = {rank, {0}};
    memcpy(f.shape, shape, rank * sizeof *shape);
    return f;
}

/* Whether the coordinate along `axis` is among `count` from `start` on. As unsigned, a coordinate
 * before them is too large. */
static node *lies_in(const frame *f, int axis, int64_t start, int64_t count) {
    int64_t shape[JF_MAX_DIMS], strides[JF_MAX_DIMS];
    for (int k = 0; k < f->rank; k++) {
        shape[k] = k == axis ? f->shape[k] : 1;
        strides[k] = k == axis;
    }
    bool narrow = f->shape[axis] <= INT32_MAX;
    jf_dtype dtype = narrow ? JF_UINT32 : JF_UINT64;
    node *from_start =
        node_position(narrow ? JF_UINT32 : JF_INT64, &(layout){f->rank, shape, strides, -start});
    return node_op(OP_LESS, node_cast(from_start, dtype), node_scalar(dtype, 0, NULL, count), NULL);
}

static node *beneath_copies(node *n) {
    while (n && n->kind == NODE_OP && n->code == OP_COPY && !node_is_private(n))
        n = n->inputs[0];
    return n;
}

/* `piece`, moved by `starts` along each axis of the frame. Undefined where `within` is false. */
static node *placed(const frame *f, node *piece, const int64_t *starts, node *within) {
    piece = beneath_copies(piece);
    if (!piece || piece->kind == NODE_SCALAR)
        return piece ? node_scalar(piece->dtype, 0, NULL, piece->bits) : NULL;
    int64_t strides[JF_MAX_DIMS];
    bool mapped = piece->kind == NODE_VIEW || piece->kind == NODE_WINDOW;
    layout map = mapped ? node_layout(piece) : layout_dense(f->rank, piece->shape, strides);
    map.shape = f->shape;
    for (int axis = 0; axis < f->rank; axis++)
        map.offset -= starts[axis] * map.strides[axis];
    return node_window(mapped ? piece->inputs[0] : piece, &map,
                       node_broadcast(within, f->rank, f->shape));
}

static node *placed_along(const frame *f, node *piece, int axis, int64_t start, node *within) {
    int64_t starts[JF_MAX_DIMS] = {0};
    starts[axis] = start;
    return placed(f, piece, starts, within);
}

static jf_status leave_blank(const routine_array *arrays, const int64_t *arguments) {
    (void)arrays;
    (void)arguments;
    return JF_OK;
}

static jf_status leave_blank_there(device_id device, const routine_array *arrays,
                                   const int64_t *arguments) {
    (void)device;
    return leave_blank(arrays, arguments);
}

/* Memory with nothing in it yet. */
static node *blank(const frame *f, jf_dtype dtype) {
    static const routine allocate = {
        .name = "blank", .run = leave_blank, .run_on_device = leave_blank_there};
    const routine_call call = {&allocate, .output_count = 1,
                               .outputs = &(jf_code_output){dtype, f->rank, f->shape}};
    var *made = NULL;
    node *n = array_routine(&call, NULL, &made) == JF_OK ? made->cell->node : NULL;
    var_free(made); /* The node is fresh, and so lives on. */
    return n;
}

/* `base`, which has the frame's shape, with `piece` written from `starts` on. */
static node *with_piece(node *base, node *piece, const int64_t *starts) {
    if (!base || !piece || piece->size == 0)
        return piece ? base : NULL;
    int64_t strides[JF_MAX_DIMS];
    layout region = layout_dense(base->rank, base->shape, strides);
    region.shape = piece->shape;
    for (int axis = 0; axis < base->rank; axis++)
        region.offset += starts[axis] * strides[axis];
    return node_update(base, &region, piece);
}

static bool lies_in_memory(node *n) {
    n = beneath_copies(n);
    n = n->kind == NODE_VIEW ? n->inputs[0] : n;
    return n->kind == NODE_DATA || n->kind == NODE_SCALAR || node_needs_memory(n);
}

/* None of the pieces is empty. */
static node *join(const frame *f, node *const *pieces, int count, int axis) {
    bool windows = count <= MOST_WINDOWS, planes = count <= MAX_PLANES;
    for (int k = 0; k < count; k++) {
        if (!pieces[k])
            return NULL;
        windows &= lies_in_memory(pieces[k]) && !node_is_taped(pieces[k]);
        planes &= pieces[k]->size == pieces[0]->size;
        planes &= count <= MOST_WINDOWS || pieces[k]->size >= SMALLEST_WRITTEN_PLANE ||
                  !node_is_taped(pieces[k]);
    }
    if (count == 1)
        return node_own(pieces[0]);
    int64_t run = shape_size(f->rank - axis, pieces[0]->shape + axis);
    if (planes && (!windows || run < SHORTEST_WINDOW))
        return node_stack(pieces, count, run);
    int64_t starts[JF_MAX_DIMS] = {0};
    node *joined = windows ? NULL : blank(f, pieces[0]->dtype);
    for (int k = 0; k < count; starts[axis] += pieces[k++]->shape[axis]) {
        if (windows) {
            node *within = lies_in(f, axis, starts[axis], pieces[k]->shape[axis]);
            node *piece = placed(f, pieces[k], starts, within);
            joined = k ? node_op(OP_WHERE, within, piece, joined) : piece;
        } else {
            joined = with_piece(joined, pieces[k], starts);
        }
    }
    return node_own(node_broadcast(joined, f->rank, f->shape));
}

/* One part of a complex value, or a real value. */
static node *part_as(const char *name, const var *x, jf_dtype dtype, bool imaginary) {
    if (!dtype_is_complex(dtype))
        return node_as(name, x, dtype);
    parts value = parts_as(name, x, dtype);
    return imaginary ? value.im : value.re;
}

/* `made` has the elements, or those of each part, in any shape. */
static var *var_of(node *const *made, jf_dtype dtype, const frame *f) {
    if (!dtype_is_complex(dtype))
        return var_shaped(made[0], f->rank, f->shape);
    parts value = {node_reshaped(made[0], f->rank, f->shape),
                   node_reshaped(made[1], f->rank, f->shape)};
    return var_from_parts(value, f->rank, f->shape);
}

static jf_status measure_concat(var *const *arrays, int count, int *axis, frame *f) {
    const var *first = arrays[0];
    if (first->map.rank == 0)
        return fail(JF_ERROR_VALUE, "concat: %s has no axis to join along", describe(first).text);
    TRY(check_axis("concat", first, first->map.rank, *axis, axis));
    *f = frame_of(first->map.rank, first->map.shape);
    for (int k = 1; k < count; k++) {
        const layout *map = &arrays[k]->map;
        bool fits = map->rank == f->rank;
        for (int other = 0; fits && other < f->rank; other++)
            fits = other == *axis || map->shape[other] == f->shape[other];
        if (!fits)
            return fail(JF_ERROR_VALUE, "concat: cannot join %s and array %d, %s, along axis %d",
                        describe(first).text, k, describe(arrays[k]).text, *axis);
        f->shape[*axis] += map->shape[*axis];
        TRY(check_shape("concat", first->dtype, f->rank, f->shape));
    }
    return JF_OK;
}

var *array_concat(var *const *arrays, int count, int axis) {
    frame f = {0};
    if (measure_concat(arrays, count, &axis, &f) != JF_OK)
        return NULL;
    jf_dtype dtype = array_common_type(arrays, count);
    if (shape_size(f.rank, f.shape) == 0)
        return array_constant(0, dtype, f.rank, f.shape);
    node **pieces = calloc(count, sizeof(node *)), *made[2] = {0};
    if (!pieces) {
        fail_memory();
        return NULL;
    }
    for (int part = 0; part <= dtype_is_complex(dtype); part++) {
        int kept = 0;
        for (int k = 0; k < count; k++)
            if (arrays[k]->map.shape[axis])
                pieces[kept++] = part_as("concat", arrays[k], dtype, part);
        made[part] = join(&f, pieces, kept, axis);
    }
    free(pieces);
    return var_of(made, dtype, &f);
}

static bool is_constant_along(node *n, int rank, int axis) {
    return n->rank == rank &&
           (n->shape[axis] == 1 || (n->kind == NODE_VIEW && node_words(n)[axis] == 0));
}

/* Whether `n` is a choice between two windows that is made along other axes, as a roll is. */
static bool is_choice_across(node *n, int axis) {
    if (n->kind != NODE_OP || n->code != OP_WHERE ||
        !is_constant_along(n->inputs[0], n->rank, axis))
        return false;
    for (int k = 1; k < 3; k++)
        if (n->inputs[k]->kind != NODE_WINDOW || n->inputs[k]->size != n->size ||
            !is_constant_along(n->inputs[k]->inputs[1], n->rank, axis))
            return false;
    return true;
}

/* A roll along another axis is not stored first: its windows move. */
static node *moved(const frame *f, node *n, int axis, int64_t by, node *within) {
    if (!is_choice_across(n, axis))
        return placed_along(f, n, axis, by, within);
    node *sides[3];
    for (int k = 1; k < 3; k++)
        sides[k] = placed_along(f, n->inputs[k], axis, by,
                                node_op(OP_LOGICAL_AND, within, n->inputs[k]->inputs[1], NULL));
    return node_op(OP_WHERE, n->inputs[0], sides[1], sides[2]);
}

static node *slice_of(node *n, int axis, int64_t start, int64_t count) {
    int64_t strides[JF_MAX_DIMS];
    frame part = frame_of(n->rank, n->shape);
    layout_dense(n->rank, n->shape, strides);
    part.shape[axis] = count;
    return node_view(n, &(layout){n->rank, part.shape, strides, start * strides[axis]});
}

static node *roll(const frame *f, node *n, int axis, int64_t shift) {
    if (!n || shift == 0)
        return n;
    int64_t extent = f->shape[axis];
    if (node_is_taped(n)) {
        node *pieces[] = {slice_of(n, axis, extent - shift, shift),
                          slice_of(n, axis, 0, extent - shift)};
        return node_reshaped(join(f, pieces, 2, axis), f->rank, f->shape);
    }
    node *wrapped = lies_in(f, axis, 0, shift), *rest = lies_in(f, axis, shift, extent - shift);
    node *rolled = node_op(OP_WHERE, wrapped, moved(f, n, axis, shift - extent, wrapped),
                           moved(f, n, axis, shift, rest));
    return node_broadcast(rolled, f->rank, f->shape);
}

var *array_roll(const var *x, int count, const int64_t *axes, const int64_t *shifts) {
    if (count < 0 || (count && (!axes || !shifts)))
        return REFUSE(JF_ERROR_VALUE, "roll: the axes or the shifts are not a list");
    frame f = frame_of(x->map.rank, x->map.shape);
    int64_t totals[JF_MAX_DIMS] = {0};
    for (int k = 0, axis; k < count; k++) {
        if (check_axis("roll", x, f.rank, axes[k], &axis) != JF_OK)
            return NULL;
        int64_t extent = var_bytes(x) ? f.shape[axis] : 1;
        totals[axis] = (totals[axis] + shifts[k] % extent + extent) % extent;
    }
    node *made[2] = {0};
    for (int part = 0; part <= dtype_is_complex(x->dtype); part++) {
        made[part] = part_as("roll", x, x->dtype, part);
        for (int axis = 0; axis < f.rank; axis++)
            made[part] = roll(&f, made[part], axis, totals[axis]);
        made[part] = node_own(made[part]);
    }
    return var_of(made, x->dtype, &f);
}

static node *pad_with(const frame *f, node *n, const int64_t *before, node *value) {
    if (!n || n->size == 0)
        return n ? node_broadcast(value, f->rank, f->shape) : NULL;
    if (node_is_taped(n))
        return with_piece(node_broadcast(value, f->rank, f->shape), n, before);
    node *within = NULL;
    for (int axis = 0, tests = 0; axis < f->rank; axis++) {
        if (n->shape[axis] == f->shape[axis])
            continue;
        node *test = lies_in(f, axis, before[axis], n->shape[axis]);
        within = tests++ ? node_op(OP_LOGICAL_AND, within, test, NULL) : test;
    }
    return node_broadcast(node_op(OP_WHERE, within, placed(f, n, before, within), value), f->rank,
                          f->shape);
}

/* The part of a padded array that has been filled so far. */
typedef struct filled {
    int64_t starts[JF_MAX_DIMS], shape[JF_MAX_DIMS];
} filled;

/* Widens what is filled by `width` along an axis, upwards or downwards. The pattern repeats every
 * `period` elements, so each round copies from whole periods away, and about doubles what there is.
 */
static node *extend(node *padded, filled *box, int axis, int64_t extent, int64_t width, int way,
                    jf_pad_mode mode) {
    bool mirrors = mode == JF_PAD_REFLECT || mode == JF_PAD_SYMMETRIC;
    int64_t period = !mirrors ? extent : 2 * (extent - (mode == JF_PAD_REFLECT));
    for (int64_t done = 0, count; padded && done < width; done += count) {
        int64_t strides[JF_MAX_DIMS], length = box->shape[axis];
        int64_t edge = box->starts[axis] + (way > 0 ? length - 1 : 0), first, step;
        if (mode == JF_PAD_EDGE || extent == 1) {
            count = width, first = edge, step = 0;
        } else if (mirrors && done == 0) {
            count = lesser(width, period / 2), step = -way;
            first = edge - (mode == JF_PAD_REFLECT ? way : 0);
        } else {
            int64_t back = length / period * period;
            count = lesser(width - done, back), first = edge + way * (1 - back), step = way;
        }
        filled to = *box;
        to.shape[axis] = count;
        to.starts[axis] = way > 0 ? edge + 1 : edge - count;
        layout from = layout_dense(padded->rank, padded->shape, strides);
        from.shape = to.shape;
        for (int k = 0; k < padded->rank; k++)
            from.offset += strides[k] * (k != axis ? to.starts[k]
                                         : way > 0 ? first
                                                   : first + step * (count - 1));
        strides[axis] *= step * way;
        padded = with_piece(padded, node_view(padded, &from), to.starts);
        box->starts[axis] -= way > 0 ? 0 : count;
        box->shape[axis] += count;
    }
    return padded;
}

static node *pad_from_itself(const frame *f, node *n, const int64_t *before, jf_pad_mode mode) {
    if (!n)
        return NULL;
    filled box;
    memcpy(box.starts, before, f->rank * sizeof *before);
    memcpy(box.shape, n->shape, f->rank * sizeof *before);
    node *padded = with_piece(blank(f, n->dtype), n, before);
    for (int axis = 0; axis < f->rank; axis++) {
        int64_t extent = n->shape[axis], after = f->shape[axis] - extent - before[axis];
        padded = extend(padded, &box, axis, extent, before[axis], -1, mode);
        padded = extend(padded, &box, axis, extent, after, 1, mode);
    }
    return padded;
}

static jf_status measure_pad(const var *x, const int64_t *before, const int64_t *after,
                             jf_pad_mode mode, frame *f) {
    if ((unsigned)mode > JF_PAD_SYMMETRIC)
        return fail(JF_ERROR_VALUE, "pad: %d is not a jf_pad_mode", (int)mode);
    if (f->rank && (!before || !after))
        return fail(JF_ERROR_VALUE, "pad: the widths are not a list");
    for (int axis = 0; axis < f->rank; axis++) {
        if (before[axis] < 0 || after[axis] < 0)
            return fail(JF_ERROR_VALUE, "pad: the width %" PRId64 " is negative",
                        lesser(before[axis], after[axis]));
        if (mode != JF_PAD_CONSTANT && f->shape[axis] == 0 && (before[axis] || after[axis]))
            return fail(JF_ERROR_VALUE, "pad: axis %d of %s has no elements to pad with", axis,
                        describe(x).text);
        f->shape[axis] += lesser(before[axis], INT64_MAX / 4) + lesser(after[axis], INT64_MAX / 4);
    }
    return check_shape("pad", x->dtype, f->rank, f->shape);
}

var *array_pad(const var *x, const int64_t *before, const int64_t *after, jf_pad_mode mode,
               const var *value) {
    frame f = frame_of(x->map.rank, x->map.shape);
    if (measure_pad(x, before, after, mode, &f) != JF_OK)
        return NULL;
    if (value && value->map.rank)
        return REFUSE(JF_ERROR_VALUE, "pad: the value is %s, not a scalar", describe(value).text);
    if (shape_size(f.rank, f.shape) == 0)
        return array_constant(0, x->dtype, f.rank, f.shape);
    if (shapes_equal(f.rank, f.shape, f.rank, x->map.shape))
        return var_copy(x, f.rank, f.shape);
    node *made[2] = {0};
    for (int part = 0; part <= dtype_is_complex(x->dtype); part++) {
        node *n = part_as("pad", x, x->dtype, part);
        if (mode == JF_PAD_CONSTANT)
            made[part] = node_own(pad_with(&f, n, before,
                                           value ? part_as("pad", value, x->dtype, part)
                                                 : constant(dtype_of_parts(x->dtype), 0, 0, NULL)));
        else
            made[part] = pad_from_itself(&f, n, before, mode);
    }
    return var_of(made, x->dtype, &f);
}
