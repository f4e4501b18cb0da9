/* Turns a draft into a stage: merges its axes, picks the one that vectors run along, and writes its
 * program. A reduction's order does not depend on any of these choices. */
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "fuse/draft.h"

/* Rough costs for a vector of TYPICAL_LANES elements, in additions. */
enum {
    TYPICAL_LANES = 16,
    GATHER_COST = 16,
    ALTERNATE_COST = 2, /* every second element, which is two loads and a shuffle */
    SCATTER_COST = 24,
    PACK_COST = 4,
    UNPACK_COST = 6,
    ROW_COST = 6,     /* to start a row */
    FOLD_COST = 6,    /* to end a reduced row */
    SEGMENT_COST = 2, /* extra, for a reduction that goes through memory */
};

typedef struct nest_builder {
    const draft *from;
    stage *made;
    node **touched;
    int64_t *strides; /* unused rows of the table that every access's strides lie in */
} nest_builder;

/* Two spare axes stand in for a missing kept and a missing reduced one. */
static int rank_room(const draft *from) {
    return from->rank + 2;
}

static stage_access new_access(nest_builder *builder, node *array, const index_map *map,
                               bool writes) {
    stage_access access = {.array = array ? 0 : NO_ARRAY,
                           .item = array ? dtypes[array->dtype].size : 1,
                           .writes = writes,
                           .offset = map->offset,
                           .strides = builder->strides};
    memcpy(access.strides, map->strides, builder->from->rank * sizeof(int64_t));
    builder->strides += rank_room(builder->from);
    return access;
}

static void add_access(nest_builder *builder, node *array, const index_map *map, bool writes) {
    int index = builder->made->access_count++;
    builder->touched[index] = array;
    builder->made->accesses[index] = new_access(builder, array, map, writes);
}

static instruction *add_instruction(stage *made, instruction_kind kind, jf_dtype dtype,
                                    term *const *arguments, int argument_count) {
    instruction *i = &made->code.instructions[made->code.count++];
    *i = (instruction){.kind = kind, .dtype = dtype, .argument_count = argument_count};
    for (int k = 0; k < argument_count; k++)
        i->arguments[k] = (int16_t)arguments[k]->number;
    return i;
}

static void add_values(nest_builder *builder) {
    stage *made = builder->made;
    for (term *t = builder->from->terms; t; t = t->next) {
        node *n = t->node;
        t->number = made->code.count;
        if (t->loaded) {
            add_instruction(made, INSTRUCTION_LOAD, n->dtype, NULL, 0);
            add_access(builder, n, t->map, false);
        } else if (n->kind == NODE_POSITION) {
            add_instruction(made, INSTRUCTION_POSITION, n->dtype, NULL, 0);
            add_access(builder, NULL, t->address, false);
        } else if (t->address) {
            add_instruction(made, n->kind == NODE_WINDOW ? INSTRUCTION_WINDOW : INSTRUCTION_GATHER,
                            n->dtype, t->arguments + 1, 1);
            add_access(builder, n->inputs[0], t->address, false);
            made->accesses[made->access_count - 1].roams = true;
            made->cost += n->kind == NODE_GATHER ? GATHER_COST : 1;
        } else if (n->kind == NODE_USER) {
            add_instruction(made, INSTRUCTION_USER, n->dtype, t->arguments, n->input_count)->text =
                node_text(n);
            made->cost += USER_COST;
        } else if (n->kind == NODE_SCALAR || n->kind == NODE_PARAMETER) {
            add_instruction(made, INSTRUCTION_SCALAR, n->dtype, NULL, 0);
            made->scalar_nodes[made->scalar_count] = n;
            made->scalars[made->scalar_count++] = n->bits;
        } else if (n->kind == NODE_VIEW) {
            t->number = t->arguments[0]->number;
        } else if (n->kind == NODE_CAST) {
            add_instruction(made, INSTRUCTION_CAST, n->dtype, t->arguments, 1);
            made->cost++;
        } else {
            jf_dtype working = n->inputs[n->input_count - 1]->dtype;
            add_instruction(made, INSTRUCTION_OP, working, t->arguments, n->input_count)->code =
                n->code;
            made->cost += ops[n->code].cost;
        }
    }
}

static void add_sinks(nest_builder *builder) {
    stage *made = builder->made;
    const sink *end = builder->from->sinks + builder->from->sink_count;
    for (const sink *s = builder->from->sinks; s < end; s++) {
        if (!is_reduction(s->node)) {
            add_instruction(made, INSTRUCTION_STORE, s->node->dtype, s->arguments, 1);
            add_access(builder, s->node, s->map, true);
        }
    }
    for (const sink *s = builder->from->sinks; s < end; s++) {
        if (is_reduction(s->node)) {
            builder->touched[made->access_count + made->reduction_count] = s->node;
            made->reductions[made->reduction_count++] = (stage_reduction){
                s->node->code, s->node->inputs[0]->dtype, s->node->input_count == 2,
                new_access(builder, s->node, s->map, true)};
        }
        if (s->node->kind == NODE_SCATTER) {
            made->grain = *node_words(s->node);
            made->target_count = s->node->size;
            made->identity = s->node->bits;
            made->cost += SCATTER_COST;
        }
    }
    made->cost += made->access_count + made->reduction_count;
}

static void add_axis(stage *made, bool reduced) {
    made->reduced |= (uint64_t)reduced << (unsigned)made->rank;
    made->extents[made->rank++] = 1;
}

/* `table` has `rows` rows of strides, `width` apart. */
static void merge_axes(const draft *from, stage *made, int64_t *table, int rows, int width) {
    for (int axis = 0; axis < from->rank; axis++) {
        int last = made->rank - 1;
        bool merges = last >= 0 && has_axis(made->reduced, last) == has_axis(from->reduced, axis);
        for (int64_t *row = table; merges && row < table + (ptrdiff_t)rows * width; row += width)
            merges = row[last] == row[axis] * from->extents[axis];
        if (!merges) {
            last = made->rank;
            add_axis(made, has_axis(from->reduced, axis));
        }
        made->extents[last] *= from->extents[axis];
        for (int64_t *row = table; row < table + (ptrdiff_t)rows * width; row += width)
            row[last] = row[axis];
    }
    bool lacks[] = {__builtin_popcountll(made->reduced) == made->rank,
                    from->reduces && !made->reduced};
    for (int reduced = 0; reduced < 2; reduced++) {
        if (!lacks[reduced])
            continue;
        for (int64_t *row = table; row < table + (ptrdiff_t)rows * width; row += width)
            row[made->rank] = 0;
        add_axis(made, reduced);
    }
}

/* A single element takes the class that longer arrays have, and so shares their kernel. */
static step_class step_along(const stage *made, const stage_access *access, int axis) {
    int64_t stride = made->extents[axis] == 1 || access->pack ? 1 : access->strides[axis];
    return stride == 1 ? STEP_UNIT : stride == 0 ? STEP_UNIFORM : STEP_STRIDED;
}

static bool has_one_reduced_axis(const stage *made) {
    return (made->reduced & (made->reduced - 1)) == 0;
}

/* Whether many elements of the domain read each element, which is then in the cache or a pack. */
static bool is_shared(const stage *made, const stage_access *access) {
    for (int axis = 0; axis < made->rank; axis++)
        if (!access->strides[axis] && made->extents[axis] >= TYPICAL_LANES)
            return true;
    return false;
}

/* A sheet takes a few lanes down the whole of their columns, which must not lie all over memory. */
static bool makes_sheets(const stage *made, int lane_axis) {
    if (!made->reduced || !has_one_reduced_axis(made) || has_axis(made->reduced, lane_axis))
        return false;
    int axis = __builtin_ctzll(made->reduced);
    bool near = true;
    for (const stage_access *a = made->accesses; a < made->accesses + made->access_count; a++)
        near &= a->array == NO_ARRAY || magnitude(a->strides[axis]) <= 1 || is_shared(made, a);
    return made->extents[axis] <= REDUCE_BLOCK && (near || made->pack_count);
}

static double cost_along(stage *made, node *const *touched, int axis) {
    packs_find(made, touched, axis);
    int64_t vector = made->cost, row = ROW_COST + made->access_count;
    for (int k = 0; k < made->access_count; k++) {
        const stage_access *access = &made->accesses[k];
        if (access->pack)
            vector += is_shared(made, access) ? 0 : access->writes ? UNPACK_COST : PACK_COST;
        else if (access->array != NO_ARRAY && step_along(made, access, axis) == STEP_STRIDED)
            vector += access->writes               ? SCATTER_COST
                      : access->strides[axis] == 2 ? ALTERNATE_COST
                                                   : GATHER_COST;
    }
    bool sheets = makes_sheets(made, axis);
    if (has_axis(made->reduced, axis) && has_one_reduced_axis(made))
        row += (int64_t)FOLD_COST * made->reduction_count;
    else
        vector += (int64_t)(sheets ? 1 : SEGMENT_COST) * made->reduction_count;

    /* A result is written once to a column, and a sheet starts its rows as often. */
    double length = 1, scattered = 0;
    for (int other = 0; other < made->rank; other++)
        length *= has_axis(made->reduced, other) ? (double)made->extents[other] : 1;
    if (made->reduction_count && magnitude(made->reductions->result.strides[axis]) > 1)
        scattered = 2 * SCATTER_COST * made->reduction_count / length;
    int64_t extent = made->extents[axis];
    return (((double)vector + scattered) * (double)divide_up(extent, TYPICAL_LANES) +
            (double)row / (sheets ? length : 1)) /
           (double)extent;
}

/* Of the reduced axes only the last can be chosen, since a block's elements follow one another. An
 * axis of extent 1 is chosen only if all are. */
static int choose_lane_axis(stage *made, node *const *touched) {
    int best = -1;
    double best_cost = 0;
    for (int axis = made->rank - 1; axis >= 0; axis--) {
        if (made->extents[axis] == 1 ||
            (has_axis(made->reduced, axis) && made->reduced >> axis > 1))
            continue;
        double cost = cost_along(made, touched, axis);
        if (best < 0 || cost < best_cost) {
            best = axis;
            best_cost = cost;
        }
    }
    return best < 0 ? made->rank - 1 : best;
}

static void choose_for_cpu(const draft *from, stage *made, node *const *touched) {
    made->lane_axis = choose_lane_axis(made, touched);
    packs_find(made, touched, made->lane_axis);
    const stage_access *access = made->accesses;
    for (int k = 0; k < made->code.count; k++)
        if (instruction_has_step(&made->code.instructions[k]))
            made->code.instructions[k].step = step_along(made, access++, made->lane_axis);

    bool along_lanes = has_axis(made->reduced, made->lane_axis);
    made->code.form = !from->reduces || made->grain         ? FORM_MAP
                      : makes_sheets(made, made->lane_axis) ? FORM_SHEETS
                      : !along_lanes                        ? FORM_COLUMNS
                      : has_one_reduced_axis(made)          ? FORM_ROWS
                                                            : FORM_MAP;
}

/* A device's loops are chosen at the launch, so its program says only what is computed. */
static void leave_to_device(const draft *from, stage *made) {
    made->lane_axis = made->rank - 1;
    made->field_axis = -1;
    made->code.form = !from->reduces || made->grain ? FORM_MAP : FORM_ROWS;
}

static void add_reductions(const draft *from, stage *made) {
    for (const sink *s = from->sinks; s < from->sinks + from->sink_count; s++) {
        const node *n = s->node;
        if (!is_reduction(n))
            continue;
        if (made->code.form != FORM_MAP)
            add_instruction(made, INSTRUCTION_REDUCE, n->inputs[0]->dtype, s->arguments,
                            n->input_count)
                ->code = n->code;
        else
            for (int k = 0; k < n->input_count; k++)
                add_instruction(made, INSTRUCTION_STORE, n->inputs[k]->dtype, s->arguments + k, 1);
    }
}

jf_status nest_make(arena *memory, const draft *from, device_id device, stage *made,
                    node ***touched) {
    int rows = from->operand_count + from->sink_count, width = rank_room(from);
    int64_t *table = arena_take(memory, (size_t)rows * width, sizeof *table);
    *touched = arena_take(memory, rows, sizeof(node *));
    *made = (stage){
        .code.instructions =
            arena_take(memory, from->term_count + 2 * from->sink_count, sizeof(instruction)),
        .scalars = arena_take(memory, from->term_count, sizeof *made->scalars),
        .scalar_nodes = arena_take(memory, from->term_count, sizeof(node *)),
        .extents = arena_take(memory, width, sizeof *made->extents),
        .accesses = arena_take(memory, rows, sizeof *made->accesses),
        .packs = arena_take(memory, lesser(rows, STAGE_MAX_PACKS), sizeof *made->packs),
        .reductions = arena_take(memory, from->sink_count, sizeof *made->reductions),
    };
    if (!table || !*touched || !made->code.instructions || !made->scalars || !made->scalar_nodes ||
        !made->extents || !made->accesses || !made->packs || !made->reductions)
        return JF_ERROR_MEMORY;
    nest_builder builder = {from, made, *touched, table};
    add_values(&builder);
    add_sinks(&builder);
    merge_axes(from, made, table, rows, width);
    if (device)
        leave_to_device(from, made);
    else
        choose_for_cpu(from, made, *touched);
    add_reductions(from, made);
    return JF_OK;
}
