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

/* The stage's program ends in two stores that have no access. */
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

static jf_status add_runs(work *all, const stage *nest, const int *arrays, int64_t count) {
    const stage_reduction *r = nest->reductions;
    line *runs = new_line(all, count);
    if (!runs)
        return JF_ERROR_MEMORY;
    add_access(runs, INSTRUCTION_LOAD, r->dtype, arrays[VALUES]);
    add_access(runs, INSTRUCTION_LOAD, JF_INT64, arrays[TARGETS]);
    runs->code[runs->nest.code.count++] = (instruction){
        .kind = INSTRUCTION_REDUCE, .dtype = r->dtype, .code = r->reducer, .argument_count = 1};
    runs->reduction = (stage_reduction){r->reducer, r->dtype, false, r->result};
    runs->reduction.result.strides = &runs->stride;
    runs->nest.reduction_count = 1;

    pass *p;
    TRY(passes_add_line(all, &runs->nest, LOOP_RUNS, &p));
    int64_t *words = p->loops->words;
    words[WORD_UNITS] = divide_up(count, nest->grain);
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
    return add_runs(all, nest, arrays, count);
}
