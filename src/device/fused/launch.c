/* Packs each pass's pointers and words, as pass.h lays them out, and launches it. */
#include <stdatomic.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "device/fused/pass.h"
#include "device/routines/routines.h"
#include "runtime/settings.h"

enum {
    /* Below this many structs, a launch is too short for a timer to tell the forms apart. */
    FEWEST_TRIED = 1 << 18
};

static _Atomic struct_form forced_form = STRUCT_FORMS;

void fused_force(struct_form form) {
    forced_form = form;
}

/* Vectors serve until a trial says otherwise. */
static work new_work(arena *memory, const group *g) {
    struct_form form = atomic_load_explicit(&forced_form, memory_order_relaxed);
    bool forced = form != STRUCT_FORMS;
    return (work){
        .memory = memory, .g = g, .form = forced ? form : STRUCTS_VECTOR, .forced = forced};
}

/* Granlund and Montgomery's: n / extent is (the high half of n * multiplier, plus n) >> shift. */
static void put_divisor(int64_t *row, int64_t extent, bool wide) {
    __extension__ typedef unsigned __int128 doubled;
    int shift = bits_for(extent);
    uint64_t excess = ((uint64_t)1 << shift) - (uint64_t)extent;
    row[0] = extent;
    row[1] = (int64_t)(1 + (wide ? (uint64_t)(((doubled)excess << 64) / (uint64_t)extent)
                                 : (excess << 32) / (uint64_t)extent));
    row[2] = shift;
}

static int64_t *put_axes(int64_t *at, const pass *p, const loop *run, int first, int rank) {
    int pitch = AXIS_WORDS + run->operand_count;
    for (int row = 0; row < rank; row++) {
        int64_t *words = at + (ptrdiff_t)row * pitch;
        put_divisor(words, loop_units(run, first + row), p->wide);
        for (int k = 0; k < run->operand_count; k++)
            words[AXIS_WORDS + k] = stride_of(&run->operands[k], run->axes[first + row]);
    }
    return at + (ptrdiff_t)loop_room(run, rank) * pitch;
}

static void put_words(int64_t *at, const work *all, const pass *p, const loop *run) {
    int fixed = run->reduced ? LOOP_WORDS : WORD_PARTS;
    memcpy(at, run->words, fixed * sizeof *at);
    at += fixed;
    for (int k = 0; k < run->nest->scalar_count; k++)
        *at++ = (int64_t)run->nest->scalars[k];
    for (int k = 0; k < run->operand_count; k++) {
        const stage_access *a = &run->operands[k];
        const work_array *array = a->array == NO_ARRAY ? NULL : &all->arrays[a->array];
        at[k] = a->offset;
        if (array && array->held_at >= 0) {
            at[k] += array->held_at / a->item;
            at[run->operand_count + k] = array->bytes / a->item / all->g->slabs * p->held_slabs;
        }
    }
    at += (ptrdiff_t)(p->held_slabs ? 2 : 1) * run->operand_count;
    put_axes(put_axes(at, p, run, 0, run->kept), p, run, run->kept, run->reduced);
}

static jf_status launch_pass(device_id device, const work *all, const pass *p) {
    char *pointers[MAX_POINTERS];
    device_call call = {.blocks = p->blocks, .threads = p->threads, .pointers = pointers};
    for (int s = 0; s < p->loop_count; s++)
        call.word_count += loop_word_count(p, &p->loops[s]);
    int64_t *words = arena_take(all->memory, call.word_count, sizeof *words);
    const char *key = words ? pass_key(all, p) : NULL;
    if (!key)
        return JF_ERROR_MEMORY;
    call.words = words;
    for (const loop *run = p->loops; run < p->loops + p->loop_count; run++) {
        put_words(words, all, p, run);
        words += loop_word_count(p, run);
        for (const stage_access *a = run->operands; a < run->operands + run->operand_count; a++)
            pointers[call.pointer_count++] =
                a->array == NO_ARRAY ? NULL : all->arrays[a->array].data;
    }
    return device_launch(device, key, &call);
}

static jf_status sort_and_launch(device_id device, const work *all, const pass *p) {
    const loop *run = p->loops;
    workspace scratch = {.device = device};
    device_sort sorted = sort_places(&scratch, all->arrays[p->unsorted].data,
                                     run->words[WORD_LENGTH], run->words[WORD_LANES] + 1);
    all->arrays[run->operands[1].array].data = sorted.values;
    all->arrays[run->operands[2].array].data = sorted.positions;
    if (scratch.status == JF_OK)
        scratch.status = launch_pass(device, all, p);
    return workspace_end(&scratch);
}

static jf_status launch_passes(device_id device, const work *all) {
    jf_status status = JF_OK;
    work_array *end = all->arrays + all->array_count;
    for (work_array *array = all->arrays; status == JF_OK && array < end; array++)
        if (array->taken && !(array->data = device_take(device, array->bytes)))
            status = error_status();
    for (const pass *p = all->first; status == JF_OK && p; p = p->next)
        status = (p->loops->kind == LOOP_SEGMENTS ? sort_and_launch : launch_pass)(device, all, p);
    for (work_array *array = all->arrays; array < end; array++)
        if (array->taken)
            device_give(device, array->data);
    return status;
}

static bool is_tried(const work *all) {
    const stage *nest = all->g->stages;
    return all->has_structs && !all->forced && !all->first->next && settings_tuning() &&
           !thread_recorder && shape_size(nest->rank, nest->extents) >= FEWEST_TRIED;
}

static jf_status launch_tried(device_id device, work *all, char *const *data) {
    all->form = STRUCTS_SHUFFLED;
    TRY(passes_make(all, data));
    const char *key = pass_key(all, all->first);
    if (!key)
        return JF_ERROR_MEMORY;
    form_turn turn = trials_choose(device, key);
    all->form = turn.form;
    TRY(passes_make(all, data));
    device_timer *timer = turn.timed ? device_start_timer(device) : NULL;
    jf_status status = launch_passes(device, all);
    int64_t nanoseconds = device_stop_timer(device, timer);
    if (status == JF_OK && nanoseconds)
        trials_record(device, key, turn.form, nanoseconds);
    return status;
}

jf_status fused_launch(device_id device, const group *g, char *const *data) {
    arena memory = {0};
    jf_status status = narrow_for(device, &memory, &g);
    work all = new_work(&memory, g);
    if (status == JF_OK)
        status = passes_make(&all, data);
    if (status == JF_OK)
        status = is_tried(&all) ? launch_tried(device, &all, data) : launch_passes(device, &all);
    arena_free(&memory);
    return status;
}

jf_status fused_keys(arena *memory, const group *g, const char ***keys) {
    work all = new_work(memory, g);
    TRY(passes_make(&all, NULL));
    size_t count = 0;
    for (const pass *p = all.first; p; p = p->next)
        count++;
    const char **next = *keys = arena_take(memory, count + 1, sizeof *next);
    if (!next)
        return JF_ERROR_MEMORY;
    for (const pass *p = all.first; p; p = p->next)
        if (!(*next++ = pass_key(&all, p)))
            return JF_ERROR_MEMORY;
    return JF_OK;
}

jf_status fused_prepare(device_id device, const group *g) {
    arena memory = {0};
    const char **keys;
    jf_status status = narrow_for(device, &memory, &g);
    if (status == JF_OK)
        status = fused_keys(&memory, g, &keys);
    for (; status == JF_OK && *keys; keys++)
        status = device_prepare(device, *keys);
    arena_free(&memory);
    return status;
}
