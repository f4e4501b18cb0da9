/* Chooses the loops of a group's stages, so that a compiler can vectorise the innermost, and gives
 * export/stage.jf its definitions. That loop runs along the lane axis.
 *
 * A reduction has an accumulator for each lane of a tile. Along a kept axis each is a result, and
 * along a reduced one they are folded at the end. A long float sum is made of blocks, which are
 * added in pairs. */
#include <string.h>

#include "export/export.h"

enum {
    VECTOR_LANES = 16,

    /* Accumulators that fit registers, and the bytes of those that do not. */
    NARROW_TILE = 64,
    WIDE_TILE_BYTES = 8 << 10,

    SUM_BLOCK = 16,

    /* An array that is read again and again against its grain is transposed first, if small. */
    MOST_PACKED_BYTES = 256 << 10,

    /* Any other is read in tiles, whose lines stay in the cache until they are used up. */
    CROSSED_ROWS = 512,
    CROSSED_LANES = 256,

    /* A loop over structs may stay scalar, and then runs too little ahead to keep memory busy. So
     * it asks for the lines of a later tile. */
    STRUCT_LANES = 64,

    /* Of the largest temporary over a batch of slabs, with no halo and with one. */
    BATCH_BYTES = 8 << 10,
    HALO_BATCH_BYTES = 128 << 10,
    BATCH_HALOS = 8,

    /* Rough costs for a vector, in additions. */
    NEAR_STRIDE = 8,
    NEAR_COST = 6,
    FAR_COST = 16,
    SCATTERED_COST = 24,
    FOLD_COST = 16,
};

typedef struct operand {
    const char *name;
    int64_t slab_size; /* elements, of a temporary that holds one batch; otherwise 0 */
} operand;

typedef struct looping {
    exporting *e;
    function *f;
    const step *s;
    const group *g;
    operand *operands; /* the group's arrays, and then packs */
    int operand_count, pack_count, sum_count;
    int64_t batch; /* of slabs, or 0 if each stage runs whole */
} looping;

/* A stage whose loops are being listed. */
typedef struct nesting {
    const stage *nest;
    const char *record;
    bool in_slabs;
    const char *counters[JF_MAX_DIMS + 2]; /* NULL for an axis that has no loop */
    int loop_counts[2];                    /* outside and inside the accumulators' lives */
} nesting;

static int64_t packed_size(const stage *nest, const stage_access *access) {
    int64_t size = 1;
    for (int axis = 0; axis < nest->rank; axis++)
        size *= access->strides[axis] ? nest->extents[axis] : 1;
    return size;
}

static bool is_packed(const group *g, const stage *nest, const stage_access *access, int axis) {
    if (access->array == NO_ARRAY || access->roams || magnitude(access->strides[axis]) <= 1 ||
        g->arrays[access->array].role != ROLE_INPUT)
        return false;
    int64_t size = packed_size(nest, access);
    return size <= MOST_PACKED_BYTES / access->item &&
           shape_size(nest->rank, nest->extents) / size >= VECTOR_LANES;
}

static double cost_along(const group *g, const stage *nest, int axis) {
    double vector = nest->cost, length = 1;
    for (const stage_access *a = nest->accesses; a < nest->accesses + nest->access_count; a++)
        if (a->array != NO_ARRAY && magnitude(a->strides[axis]) > 1 && !is_packed(g, nest, a, axis))
            vector += a->writes                                    ? SCATTERED_COST
                      : magnitude(a->strides[axis]) <= NEAR_STRIDE ? NEAR_COST
                                                                   : FAR_COST;
    for (int other = 0; other < nest->rank; other++)
        length *= has_axis(nest->reduced, other) ? (double)nest->extents[other] : 1;
    int64_t extent = nest->extents[axis];
    double folds = has_axis(nest->reduced, axis) ? FOLD_COST * nest->reduction_count / length : 0;
    return vector * (double)divide_up(extent, VECTOR_LANES) / (double)extent + folds;
}

/* A scatter keeps its order, which decides how its sums round. */
static int choose_lane_axis(const group *g, const stage *nest) {
    int best = nest->rank - 1;
    for (int axis = best - 1; axis >= 0 && !nest->grain; axis--)
        if (nest->extents[axis] > 1 &&
            (nest->extents[best] == 1 || cost_along(g, nest, axis) < cost_along(g, nest, best)))
            best = axis;
    return best;
}

/* The axis along which an array is dense although its lanes lie far apart, or -1. */
static int crossed_axis(const stage *nest) {
    for (const stage_access *a = nest->accesses; a < nest->accesses + nest->access_count; a++)
        for (int axis = 0; axis < nest->rank; axis++)
            if (a->array != NO_ARRAY && magnitude(a->strides[axis]) == 1 &&
                magnitude(a->strides[nest->lane_axis]) > VECTOR_LANES &&
                nest->extents[nest->lane_axis] > CROSSED_LANES && nest->extents[axis] > 1)
                return axis;
    return -1;
}

static int64_t tile_width(const stage *nest) {
    const int64_t extent = nest->extents[nest->lane_axis];
    int64_t width = NARROW_TILE;
    if (has_axis(nest->reduced, nest->lane_axis))
        return lesser(extent, width);
    /* Narrow tiles would come back to each row of a large array many times. */
    for (const stage_access *a = nest->accesses; a < nest->accesses + nest->access_count; a++)
        if (a->array != NO_ARRAY && magnitude(a->strides[nest->lane_axis]) == 1 &&
            packed_size(nest, a) > MOST_PACKED_BYTES / a->item)
            width = greater(width, WIDE_TILE_BYTES / 8 / nest->reduction_count);
    return lesser(extent, width);
}

static const char *first_of(const looping *l, const nesting *n, int axis) {
    if (axis || !n->in_slabs)
        return "0";
    return add_term(l->e, "", "slab", slab_extent(l->g, n->nest));
}

static const char *end_of(const looping *l, const nesting *n, int axis) {
    if (axis || !n->in_slabs)
        return text_of(l->e, "%" PRId64, n->nest->extents[axis]);
    const int64_t rows = slab_extent(l->g, n->nest);
    return add_term(l->e, add_term(l->e, "", "end", rows), NULL, n->nest->halo * rows);
}

static void add_loop(const looping *l, nesting *n, bool inner, const char *counter,
                     const char *first, const char *end, int64_t pace) {
    const char *record =
        put_record(l->e, n->record, inner ? "inner" : "outer", n->loop_counts[inner]++);
    put(l->e, record, "counter", counter);
    put(l->e, record, "first", first);
    put(l->e, record, "end", end);
    put_number(l->e, record, "pace", pace);
}

static void add_axis(const looping *l, nesting *n, int axis, bool inner) {
    if (n->nest->extents[axis] == 1)
        return;
    n->counters[axis] = text_of(l->e, "i%d", axis);
    add_loop(l, n, inner, n->counters[axis], first_of(l, n, axis), end_of(l, n, axis), 1);
}

static void put_access(const looping *l, const nesting *n, const char *record,
                       const stage_access *access, uint64_t ignored_axes) {
    const char *at = "";
    for (int axis = 0; axis < n->nest->rank; axis++)
        if (n->counters[axis] && !has_axis(ignored_axes, axis))
            at = add_term(l->e, at, n->counters[axis], access->strides[axis]);
    at = add_term(l->e, at, NULL, access->offset);
    if (access->array != NO_ARRAY) {
        put(l->e, record, "array", l->operands[access->array].name);
        at = add_term(l->e, at, "slab", -l->operands[access->array].slab_size);
    }
    put(l->e, record, "at", *at ? at : "0");
}

/* Lists the first read of each large array of structs, at the start of a tile. */
static int list_prefetches(const looping *l, nesting *n, const char *tile) {
    const stage *nest = n->nest;
    int count = 0;
    n->counters[nest->lane_axis] = tile;
    for (const stage_access *a = nest->accesses; a < nest->accesses + nest->access_count; a++) {
        const int64_t stride = a->strides[nest->lane_axis];
        const stage_access *first = nest->accesses;
        while (first->array != a->array)
            first++;
        if (a != first || a->array == NO_ARRAY || a->writes || stride < 2 ||
            stride > VECTOR_LANES ||
            nest->extents[nest->lane_axis] * stride * a->item <= MOST_PACKED_BYTES)
            continue;
        const char *loop = text_of(l->e, "%souter%d_", n->record, n->loop_counts[0]);
        const char *record = put_record(l->e, loop, "prefetch", count++);
        put_access(l, n, record, a, 0);
        put_number(l->e, record, "bytes", STRUCT_LANES * stride * a->item);
    }
    n->counters[nest->lane_axis] = NULL;
    return count;
}

static void list_map_loops(const looping *l, nesting *n) {
    exporting *e = l->e;
    const int lanes = n->nest->lane_axis, crossed = n->nest->grain ? -1 : crossed_axis(n->nest);
    for (int axis = 0; axis < n->nest->rank; axis++)
        if (axis != lanes && axis != crossed)
            add_axis(l, n, axis, false);
    if (crossed < 0 && !list_prefetches(l, n, text_of(e, "tile%d", lanes))) {
        add_axis(l, n, lanes, false);
        return;
    }
    const int axes[] = {crossed, lanes};
    const int sides[] = {CROSSED_ROWS, crossed < 0 ? STRUCT_LANES : CROSSED_LANES};
    for (int k = crossed < 0; k < 2; k++)
        add_loop(l, n, false, text_of(e, "tile%d", axes[k]), first_of(l, n, axes[k]),
                 end_of(l, n, axes[k]), sides[k]);
    for (int k = crossed < 0; k < 2; k++) {
        n->counters[axes[k]] = text_of(e, "i%d", axes[k]);
        add_loop(l, n, false, n->counters[axes[k]], text_of(e, "tile%d", axes[k]),
                 text_of(e, "fewer(tile%d + %d, %s)", axes[k], sides[k], end_of(l, n, axes[k])), 1);
    }
}

/* Gives how many values meet in an accumulator. */
static int64_t list_reduction_loops(const looping *l, nesting *n, int64_t width) {
    exporting *e = l->e;
    const stage *nest = n->nest;
    const int lanes = nest->lane_axis;
    const bool folds = has_axis(nest->reduced, lanes), in_slabs = n->in_slabs && !lanes;
    int64_t length = folds ? divide_up(nest->extents[lanes], width) : 1;
    for (int axis = 0; axis < nest->rank; axis++) {
        if (axis != lanes)
            add_axis(l, n, axis, has_axis(nest->reduced, axis));
        length *= axis != lanes && has_axis(nest->reduced, axis) ? nest->extents[axis] : 1;
    }
    const bool is_tiled = in_slabs || nest->extents[lanes] > width;
    if (is_tiled)
        add_loop(l, n, folds, "start", first_of(l, n, lanes), end_of(l, n, lanes), width);
    n->counters[lanes] = is_tiled ? "(start + lane)" : "lane";
    put_number(e, n->record, "folds", folds);
    put_number(e, n->record, "width", width);
    put(e, n->record, "lanes",
        in_slabs || nest->extents[lanes] % width
            ? text_of(e, "fewer(%" PRId64 ", %s - start)", width, end_of(l, n, lanes))
            : text_of(e, "%" PRId64, width));
    return length;
}

static void put_scalar(const looping *l, const char *record, int stage_number, int scalar,
                       jf_dtype dtype) {
    const patch *p = l->s->patches;
    while (p && (p->stage != stage_number || p->scalar != scalar))
        p = p->next;
    put_number(l->e, record, "is_rounded", p && dtype != JF_UINT64);
    if (!p) {
        put(l->e, record, "literal",
            literal(l->e, dtype, &l->g->stages[stage_number].scalars[scalar]));
        return;
    }
    const char *name = text_of(l->e, "scalar%d", l->f->parameter_count);
    add_parameter(l->e, l->f, text_of(l->e, "%s %s", dtype == JF_UINT64 ? "u64" : "f64", name),
                  patch_source(l->e, p));
    put(l->e, record, "literal", name);
}

static void put_instructions(const looping *l, const nesting *n, int number) {
    exporting *e = l->e;
    const program *code = &n->nest->code;
    const stage_access *access = n->nest->accesses;
    int stores = 0, scalars = 0;
    bool has_sines = false;
    define_program(&e->list, n->record, code, 8);
    for (int k = 0; k < code->count && code->instructions[k].kind != INSTRUCTION_REDUCE; k++) {
        const instruction *i = &code->instructions[k];
        const char *record = i->kind == INSTRUCTION_STORE
                                 ? text_of(e, "%sstore%d_", n->record, stores++)
                                 : text_of(e, "%svalue%d_", n->record, k);
        const bool is_sine = i->kind == INSTRUCTION_OP && (i->code == OP_SIN || i->code == OP_COS);
        if (instruction_has_step(i))
            put_access(l, n, record, access++, 0);
        if (i->kind == INSTRUCTION_SCALAR)
            put_scalar(l, record, number, scalars++, i->dtype);
        put_number(e, record, "is_sine", is_sine);
        has_sines |= is_sine;
    }
    put_number(e, n->record, "has_sines", has_sines);
}

static void put_reductions(looping *l, const nesting *n, int64_t width, int64_t length) {
    exporting *e = l->e;
    const int64_t blocks = length > 2L * SUM_BLOCK ? length / SUM_BLOCK : 0;
    bool in_blocks = false;
    for (int k = 0; k < n->nest->reduction_count; k++) {
        const stage_reduction *r = &n->nest->reductions[k];
        const char *record = text_of(e, "%sreduction%d_", n->record, k);
        const bool pairs = blocks && r->reducer == REDUCER_SUM && dtype_is_float(r->dtype);
        put_access(l, n, record, &r->result, n->nest->reduced);
        put_number(e, record, "pairs", pairs);
        in_blocks |= pairs;
        if (!pairs)
            continue;
        const char *name = text_of(e, "levels%d", l->sum_count++);
        add_scratch(e, l->f, name, r->dtype, width * (64 - __builtin_clzll(blocks)));
        put(e, record, "levels", name);
    }
    put_number(e, n->record, "block", in_blocks ? SUM_BLOCK : 0);
}

/* `number` is its place in the group, or -1 for the making of a pack. */
static void describe_stage(looping *l, const char *record, const stage *nest, int number) {
    exporting *e = l->e;
    nesting n = {nest, record, .in_slabs = l->batch && number >= 0};
    put_number(e, record, "outer_count", 0);
    put_number(e, record, "inner_count", 0);
    put_number(e, record, "targets", nest->grain ? nest->target_count : 0);
    put(e, record, "extents", describe_shape(nest->rank, nest->extents).text);
    if (nest->reduction_count && !nest->grain) {
        const int64_t width = tile_width(nest);
        put_reductions(l, &n, width, list_reduction_loops(l, &n, width));
    } else {
        list_map_loops(l, &n);
    }
    if (nest->grain) {
        put_reductions(l, &n, 0, 0);
        put(e, record, "blank", literal(e, nest->reductions->dtype, &nest->identity));
    }
    put_instructions(l, &n, number);
}

/* Copies what an access reads so that its lanes are adjacent, and points it at the copy. */
static void add_pack(looping *l, const stage *nest, stage_access *access) {
    exporting *e = l->e;
    const jf_dtype dtype = dtype_in_step(l->g, access->array);
    int64_t *strides = take(e, nest->rank, sizeof *strides), extents[JF_MAX_DIMS + 2];
    if (!strides)
        return;
    int64_t size = nest->extents[nest->lane_axis];
    for (int axis = nest->rank - 1; axis >= 0; axis--) {
        extents[axis] = access->strides[axis] ? nest->extents[axis] : 1;
        strides[axis] = axis == nest->lane_axis ? 1 : access->strides[axis] ? size : 0;
        size *= axis == nest->lane_axis ? 1 : extents[axis];
    }
    const char *name = text_of(e, "pack%d", l->pack_count);
    l->operands[l->operand_count] = (operand){.name = name};
    add_scratch(e, l->f, name, dtype, size);
    stage_access ends[] = {*access, {l->operand_count++, access->item, .strides = strides}};
    instruction copy[] = {{INSTRUCTION_LOAD, .dtype = dtype},
                          {INSTRUCTION_STORE, dtype, .argument_count = 1}};
    const stage packing = {.code = {FORM_MAP, 2, copy},
                           .rank = nest->rank,
                           .extents = extents,
                           .lane_axis = nest->lane_axis,
                           .access_count = 2,
                           .accesses = ends};
    describe_stage(l, put_record(e, l->f->record, "pack", l->pack_count++), &packing, -1);
    *access = ends[1];
}

static int64_t choose_batch(const group *g, const stage *stages) {
    if (g->stage_count == 1 || g->slabs == 1)
        return 0;
    int64_t slab_bytes = 1, batch = 1, halo = 0;
    for (const group_array *array = g->arrays; array < g->arrays + g->array_count; array++)
        slab_bytes = greater(slab_bytes, array->bytes / (g->slabs + array->halo));
    for (const stage *nest = stages; nest < stages + g->stage_count; nest++) {
        halo = greater(halo, nest->halo);
        if (nest->lane_axis == 0 && shape_size(nest->rank - 1, nest->extents + 1) > 1)
            batch = greater(batch, divide_up(WIDE_TILE_BYTES / 8, slab_extent(g, nest)));
    }
    batch = greater(batch, (halo ? HALO_BATCH_BYTES : BATCH_BYTES) / slab_bytes);
    batch = greater(batch, BATCH_HALOS * halo);
    return batch < g->slabs ? batch : 0;
}

static bool is_touched(const group *g, int array) {
    for (const stage *nest = g->stages; nest < g->stages + g->stage_count; nest++)
        for (int k = 0; k < nest->access_count; k++)
            if (nest->accesses[k].array == array)
                return true;
    return g->arrays[array].role != ROLE_INPUT;
}

static jf_status list_operands(looping *l) {
    static const char *const stems[] = {"in", "out", "work"};
    int counts[3] = {0};
    for (int k = 0; k < l->g->array_count; k++) {
        const group_array *array = &l->g->arrays[k];
        const jf_dtype dtype = dtype_in_step(l->g, k);
        if (!is_touched(l->g, k))
            continue;
        operand *made = &l->operands[k];
        made->name = text_of(l->e, "%s%d", stems[array->role], counts[array->role]++);
        int64_t size = array->bytes / dtypes[dtype].size;
        if (array->role == ROLE_TEMPORARY) {
            made->slab_size = l->batch ? size / (l->g->slabs + array->halo) : 0;
            add_scratch(l->e, l->f, made->name, dtype,
                        l->batch ? made->slab_size * (l->batch + array->halo) : size);
            continue;
        }
        location at;
        TRY(locate(l->e, l->s, k, dtype, &at));
        add_pointer(l->e, l->f, made->name, dtype, array->role == ROLE_OUTPUT, at);
    }
    return JF_OK;
}

jf_status describe_loops(exporting *e, function *f, const step *s) {
    const group *g = s->g;
    looping l = {e, f, s, g, .operand_count = g->array_count};
    stage stages[KERNEL_MAX_STAGES];
    int room = g->array_count;
    for (int k = 0; k < g->stage_count; k++) {
        stages[k] = with_plain_reductions(e, &g->stages[k], true);
        stages[k].lane_axis = choose_lane_axis(g, &stages[k]);
        stages[k].accesses = take(e, stages[k].access_count, sizeof(stage_access));
        room += stages[k].access_count;
    }
    l.operands = take(e, room, sizeof *l.operands);
    if (e->list.failed)
        return JF_ERROR_MEMORY;
    l.batch = choose_batch(g, stages);
    TRY(list_operands(&l));
    put(e, f->record, "template", "loops");
    put_number(e, f->record, "pack_count", 0);
    put_number(e, f->record, "batch", l.batch);
    put_number(e, f->record, "slabs", g->slabs);
    for (int k = 0; k < g->stage_count; k++) {
        stage *nest = &stages[k];
        for (int a = 0; a < nest->access_count; a++) {
            nest->accesses[a] = g->stages[k].accesses[a];
            if (is_packed(g, nest, &nest->accesses[a], nest->lane_axis))
                add_pack(&l, nest, &nest->accesses[a]);
        }
        describe_stage(&l, put_record(e, f->record, "stage", k), nest, k);
    }
    return JF_OK;
}
