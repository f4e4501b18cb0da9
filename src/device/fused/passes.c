/* Cuts a group into passes. */
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "device/fused/pass.h"

enum {
    /* Elements that a block takes through all of a group's stages: by choice, and at most unless
     * there are slabs enough to fill a device. */
    BLOCK_ELEMENTS = 1 << 12,
    FEWEST_BLOCK_ELEMENTS = 1 << 10,
    MOST_BLOCK_ELEMENTS = 1 << 14,
    MOST_GENERAL_ELEMENTS = 1 << 13,
    ENOUGH_SLABS = 256,

    /* The two sizes of shared memory for temporaries. */
    FEW_HELD_BYTES = 2 << 10,
    HELD_BYTES = 20 << 10,

    FEWEST_THREADS = 2 * WARP,

    /* Each merge leaves at most a thousandth of the parts. */
    MOST_MERGES = 7,
};

static int64_t stage_size(const stage *nest) {
    return shape_size(nest->rank, nest->extents);
}

static bool is_small(const work *all, int64_t size) {
    return size < FEWEST_SPECIALISED && !all->forced;
}

int work_add_array(work *all, int64_t count, int item) {
    int64_t bytes;
    if (__builtin_mul_overflow(count, item, &bytes))
        bytes = INT64_MAX;
    all->arrays[all->array_count] = (work_array){.bytes = bytes, .taken = true, .held_at = -1};
    return all->array_count++;
}

static pass *open_pass(work *all, int loop_count) {
    pass *p = arena_take(all->memory, 1, sizeof *p);
    loop *loops = arena_take(all->memory, loop_count, sizeof *loops);
    if (!p || !loops)
        return NULL;
    *p = (pass){.threads = MAX_BLOCK_THREADS, .loop_count = loop_count, .loops = loops};
    return p;
}

static void close_pass(work *all, pass *p) {
    for (int s = 0; s < p->loop_count; s++)
        p->wide |= loop_is_wide(&p->loops[s]);
    *all->end = p;
    all->end = &p->next;
}

jf_status passes_add_line(work *all, const stage *nest, loop_kind kind, pass **added) {
    pass *p = *added = open_pass(all, 1);
    if (!p)
        return JF_ERROR_MEMORY;
    TRY(loop_open(all, nest, p->loops));
    p->loops->kind = kind;
    p->loops->width = p->loops->copies = 1;
    return JF_OK;
}

void passes_finish_loop(work *all, pass *p, int64_t share) {
    int64_t *words = p->loops->words;
    words[WORD_SHARE] = share;
    p->blocks = divide_up(words[WORD_UNITS], words[WORD_SHARE]) * greater(words[WORD_PARTS], 1);
    close_pass(all, p);
}

/* Sends a reduction's results to scratch as rows of parts, and gives a stage that merges those. */
static stage *divert_to_parts(work *all, loop *run) {
    const stage *nest = run->nest;
    int count = run->operand_count - nest->access_count;
    int64_t parts = run->words[WORD_PARTS], results = 1;
    for (int row = 0; row < run->kept; row++)
        results *= loop_extent(run, run->axes[row]);
    stage *merge = arena_take(all->memory, 1, sizeof *merge);
    int64_t *numbers = arena_take(all->memory, 6, sizeof *numbers);
    instruction *code = arena_take(all->memory, count + nest->reduction_count, sizeof *code);
    stage_access *accesses = arena_take(all->memory, count, sizeof *accesses);
    stage_reduction *reductions = arena_take(all->memory, count, sizeof *reductions);
    if (!merge || !numbers || !code || !accesses || !reductions)
        return NULL;
    memcpy(numbers, (int64_t[]){results, parts, parts, 1, 1, 0}, 6 * sizeof *numbers);
    *merge = (stage){.code = {FORM_ROWS, count + nest->reduction_count, code},
                     .rank = 2,
                     .extents = numbers,
                     .reduced = 2,
                     .access_count = count,
                     .reduction_count = nest->reduction_count,
                     .accesses = accesses,
                     .reductions = reductions};
    for (int k = 0, field = 0; k < nest->reduction_count; k++) {
        const stage_reduction *r = &nest->reductions[k];
        reductions[k] = *r;
        reductions[k].result.strides = numbers + 4;
        code[count + k] =
            (instruction){.kind = INSTRUCTION_REDUCE,
                          .dtype = r->dtype,
                          .code = r->reducer,
                          .argument_count = 1 + r->paired,
                          .arguments = {(int16_t)field, (int16_t)(field + r->paired)}};
        for (int second = 0; second <= r->paired; second++, field++) {
            stage_access *part = &run->operands[nest->access_count + field];
            part->array = work_add_array(all, results * parts, part->item);
            part->offset = 0;
            accesses[field] =
                (stage_access){.array = part->array, .item = part->item, .strides = numbers + 2};
            code[field] =
                (instruction){.kind = INSTRUCTION_LOAD, .dtype = second ? JF_INT64 : r->dtype};
        }
    }
    return merge;
}

jf_status passes_add_stage(work *all, const stage *nest) {
    for (bool merging = false;; merging = true) {
        pass *p = open_pass(all, 1);
        if (!p)
            return JF_ERROR_MEMORY;
        loop *run = p->loops;
        TRY(loop_open(all, nest, run));
        loop_choose(all, run, merging || is_small(all, stage_size(nest)), 0);
        if (run->kind != LOOP_REDUCE) {
            passes_finish_loop(all, p, run->kind == LOOP_TILES ? 1 : p->threads * run->copies);
            return JF_OK;
        }
        teams_choose(run, p->threads, !merging, merging);
        passes_finish_loop(all, p, run->words[WORD_SHARE]);
        if (run->words[WORD_PARTS] == 1)
            return JF_OK;
        if (!(nest = divert_to_parts(all, run)))
            return JF_ERROR_MEMORY;
    }
}

/* ---- All the stages in one pass ---- */

/* Gives the bytes that a block's temporaries take. With `placing`, they are held there. */
static int64_t hold_temporaries(work *all, int64_t slabs, bool placing) {
    const group *g = all->g;
    int64_t end = 0;
    for (int k = 0; k < g->array_count; k++) {
        if (g->arrays[k].role != ROLE_TEMPORARY)
            continue;
        if (placing)
            all->arrays[k] = (work_array){.bytes = g->arrays[k].bytes, .held_at = end};
        end +=
            round_up(lesser(g->arrays[k].bytes / g->slabs, HELD_BYTES + 1) * slabs, VECTOR_BYTES);
    }
    return end;
}

static int64_t choose_slabs(work *all, int64_t slab_size) {
    int64_t slabs = 1;
    while (slabs < all->g->slabs && 2 * slabs * slab_size <= BLOCK_ELEMENTS &&
           (2 * slabs * slab_size <= FEWEST_BLOCK_ELEMENTS ||
            all->g->slabs / slabs >= 2 * (int64_t)ENOUGH_SLABS) &&
           hold_temporaries(all, 2 * slabs, false) <= HELD_BYTES)
        slabs *= 2;
    return lesser(slabs, all->g->slabs);
}

/* A thread takes 16 vectors of a long row, so a block of a few rows needs few threads. */
static int choose_threads(const loop *first, int64_t slab_size) {
    if (!first->rows || first->words[WORD_LENGTH] * first->width < REDUCE_BLOCK)
        return MAX_BLOCK_THREADS;
    int64_t chains = ((int64_t)1 << bits_for(greater(slab_size, BLOCK_ELEMENTS))) /
                     (REDUCE_BLOCK / REDUCE_CHAINS) / first->width;
    return (int)lesser(greater(chains, FEWEST_THREADS), MAX_BLOCK_THREADS);
}

static int64_t share_of(const group *g, const loop *run, int64_t slabs) {
    if (slabs == g->slabs)
        return run->words[WORD_UNITS];
    if (run->lane_axis == 0)
        return slabs * slab_extent(g, run->nest) / run->width;
    return run->words[WORD_UNITS] / g->slabs * slabs;
}

static jf_status try_one_pass(work *all, bool *done) {
    const group *g = all->g;
    int64_t size = 0;
    int pointers = 0;
    for (const stage *nest = g->stages; nest < g->stages + g->stage_count; nest++)
        size = greater(size, stage_size(nest));
    int64_t slab_size = size / g->slabs;
    bool general = is_small(all, size);
    if (slab_size > (general ? MOST_GENERAL_ELEMENTS : MOST_BLOCK_ELEMENTS) &&
        g->slabs < ENOUGH_SLABS)
        return JF_OK;
    int64_t slabs = choose_slabs(all, lesser(slab_size, BLOCK_ELEMENTS));
    pass *p = open_pass(all, g->stage_count);
    if (!p)
        return JF_ERROR_MEMORY;
    p->blocks = divide_up(g->slabs, slabs);
    for (int s = 0; s < g->stage_count; s++) {
        loop *run = &p->loops[s];
        TRY(loop_open(all, &g->stages[s], run));
        if (!loop_choose(all, run, general, slabs))
            return JF_OK;
        if (s == 0)
            p->threads = general ? MAX_BLOCK_THREADS : choose_threads(run, slab_size);
        if (run->kind == LOOP_REDUCE)
            teams_choose(run, p->threads, false, false);
        run->words[WORD_SHARE] = share_of(g, run, slabs);
        pointers += run->operand_count;
        if (run->words[WORD_PARTS] > 1 || pointers > MAX_POINTERS)
            return JF_OK;
    }
    int64_t held = hold_temporaries(all, slabs, false);
    if (held && held <= HELD_BYTES) {
        hold_temporaries(all, slabs, true);
        p->held_slabs = slabs;
        p->held_bytes = !general && held <= FEW_HELD_BYTES ? FEW_HELD_BYTES : HELD_BYTES;
    }
    close_pass(all, p);
    *done = true;
    return JF_OK;
}

jf_status passes_make(work *all, char *const *data) {
    const group *g = all->g;
    int room = g->array_count + SCATTER_ARRAYS;
    for (int s = 0; s < g->stage_count; s++)
        room += 2 * MOST_MERGES * g->stages[s].reduction_count;
    if (!(all->arrays = arena_take(all->memory, room, sizeof *all->arrays)))
        return JF_ERROR_MEMORY;
    all->array_count = g->array_count;
    all->first = NULL;
    all->end = &all->first;
    for (int k = 0; k < g->array_count; k++) {
        bool temporary = g->arrays[k].role == ROLE_TEMPORARY;
        all->arrays[k] =
            (work_array){data && !temporary ? data[k] : NULL, g->arrays[k].bytes, temporary, -1};
    }
    bool done = false;
    if (g->stage_count > 1 && !g->stages[0].grain)
        TRY(try_one_pass(all, &done));
    for (const stage *nest = g->stages; !done && nest < g->stages + g->stage_count; nest++)
        TRY(nest->grain ? passes_add_scatter(all, nest) : passes_add_stage(all, nest));
    return JF_OK;
}
