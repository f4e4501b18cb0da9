/* The passes of a scatter. A map leaves its values and targets in scratch, and then each target
 * takes in its values in their order, as on the CPU. */
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "device/fused/pass.h"

enum {
    VALUES,
    TARGETS,
    RESULTS,
    ROLES,

    /* Runs need no sort if they are this short, or if there are enough to fill a device. */
    LONGEST_PLAIN_RUN = 128,
    ENOUGH_RUNS = 1 << 14,

    CLAMPING_INSTRUCTIONS = 3,
};

/* A stage of one axis, with all that it points at. */
typedef struct line {
    stage nest;
    int64_t extent, stride;
    unsigned long scalar;
    instruction code[ROLES + 1];
    stage_access accesses[ROLES];
    stage_reduction reduction;
} line;

static line *new_line(const work *all, int64_t extent) {
    line *made = arena_take(all->memory, 1, sizeof *made);
    if (made) {
        made->extent = extent;
        made->stride = 1;
        made->nest = (stage){.code.instructions = made->code,
                             .scalars = &made->scalar,
                             .rank = 1,
                             .extents = &made->extent,
                             .accesses = made->accesses,
                             .reductions = &made->reduction};
    }
    return made;
}

static void add_access(line *to, instruction_kind kind, jf_dtype dtype, int array) {
    bool writes = kind == INSTRUCTION_STORE;
    to->code[to->nest.code.count++] =
        (instruction){.kind = kind, .dtype = dtype, .argument_count = writes};
    to->accesses[to->nest.access_count++] = (stage_access){
        .array = array, .item = dtypes[dtype].size, .writes = writes, .strides = &to->stride};
}

/* Makes every target that numbers no result into their count, so that a sort can go by the low
 * bytes. The program ends in two stores, of the values and of the targets. */
static jf_status clamp_targets(const work *all, stage *map) {
    int16_t values = (int16_t)(map->code.count - 2);
    instruction *code =
        arena_take(all->memory, map->code.count + CLAMPING_INSTRUCTIONS, sizeof *code);
    unsigned long *scalars = arena_take(all->memory, map->scalar_count + 1, sizeof *scalars);
    if (!code || !scalars)
        return JF_ERROR_MEMORY;
    const instruction *stores = map->code.instructions + values;
    const instruction ending[] = {
        {INSTRUCTION_CAST, JF_UINT64, .argument_count = 1, .arguments = {stores[1].arguments[0]}},
        {.kind = INSTRUCTION_SCALAR, .dtype = JF_UINT64},
        {INSTRUCTION_OP, JF_UINT64, OP_MINIMUM, .argument_count = 2,
         .arguments = {values, (int16_t)(values + 1)}},
        stores[0],
        {INSTRUCTION_STORE, JF_UINT64, .argument_count = 1, .arguments = {(int16_t)(values + 2)}}};
    memcpy(mempcpy(code, map->code.instructions, values * sizeof *code), ending, sizeof ending);
    map->code = (program){FORM_MAP, map->code.count + CLAMPING_INSTRUCTIONS, code};
    map->scalars = memcpy(scalars, map->scalars, map->scalar_count * sizeof *scalars);
    scalars[map->scalar_count++] = map->target_count;
    return JF_OK;
}

static jf_status add_map(work *all, const stage *nest, const int *arrays) {
    stage *map = arena_take(all->memory, 1, sizeof *map);
    stage_access *accesses = arena_take(all->memory, nest->access_count + 2, sizeof *accesses);
    int64_t *strides = arena_take(all->memory, nest->rank, sizeof *strides);
    if (!map || !accesses || !strides)
        return JF_ERROR_MEMORY;
    *map = *nest;
    map->accesses = memcpy(accesses, nest->accesses, nest->access_count * sizeof *accesses);
    map->reduced = map->reduction_count = 0;
    layout_dense(nest->rank, nest->extents, strides);
    for (int k = VALUES; k <= TARGETS; k++)
        accesses[map->access_count++] =
            (stage_access){.array = arrays[k],
                           .item = dtypes[k == VALUES ? nest->reductions->dtype : JF_INT64].size,
                           .writes = true,
                           .strides = strides};
    TRY(clamp_targets(all, map));
    return passes_add_stage(all, map);
}

static jf_status add_fill(work *all, const stage *nest, int results) {
    line *fill = new_line(all, nest->target_count);
    if (!fill)
        return JF_ERROR_MEMORY;
    fill->scalar = nest->identity;
    fill->nest.scalar_count = 1;
    fill->code[fill->nest.code.count++] =
        (instruction){.kind = INSTRUCTION_SCALAR, .dtype = nest->reductions->dtype};
    add_access(fill, INSTRUCTION_STORE, nest->reductions->dtype, results);
    return passes_add_stage(all, &fill->nest);
}

static int add_sorted_array(work *all, int64_t count) {
    int array = work_add_array(all, count, sizeof(int64_t));
    all->arrays[array].taken = false;
    return array;
}

static jf_status add_combining(work *all, const stage *nest, const int *arrays, int64_t count) {
    const stage_reduction *r = nest->reductions;
    bool sorts = nest->grain > LONGEST_PLAIN_RUN && count / nest->grain < ENOUGH_RUNS;
    line *taking = new_line(all, count);
    if (!taking)
        return JF_ERROR_MEMORY;
    add_access(taking, INSTRUCTION_LOAD, r->dtype, arrays[VALUES]);
    for (int k = 0; k <= sorts; k++)
        add_access(taking, INSTRUCTION_LOAD, JF_INT64,
                   sorts ? add_sorted_array(all, count) : arrays[TARGETS]);
    taking->code[taking->nest.code.count++] = (instruction){
        .kind = INSTRUCTION_REDUCE, .dtype = r->dtype, .code = r->reducer, .argument_count = 1};
    taking->reduction = (stage_reduction){r->reducer, r->dtype, false, r->result};
    taking->reduction.result.strides = &taking->stride;
    taking->nest.reduction_count = 1;

    pass *p;
    TRY(passes_add_line(all, &taking->nest, sorts ? LOOP_SEGMENTS : LOOP_RUNS, &p));
    p->unsorted = arrays[TARGETS];
    int64_t *words = p->loops->words;
    words[WORD_UNITS] = sorts ? count : divide_up(count, nest->grain);
    words[WORD_LENGTH] = count;
    words[WORD_SPAN] = nest->grain;
    words[WORD_LANES] = nest->target_count;
    passes_finish_loop(all, p, p->threads);
    return JF_OK;
}

jf_status passes_add_scatter(work *all, const stage *nest) {
    int64_t count = shape_size(nest->rank, nest->extents);
    int arrays[ROLES];
    arrays[VALUES] = work_add_array(all, count, dtypes[nest->reductions->dtype].size);
    arrays[TARGETS] = work_add_array(all, count, sizeof(int64_t));
    arrays[RESULTS] = nest->reductions->result.array;
    TRY(add_map(all, nest, arrays));
    TRY(add_fill(all, nest, arrays[RESULTS]));
    return add_combining(all, nest, arrays, count);
}
