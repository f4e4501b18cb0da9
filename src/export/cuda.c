/* The CUDA form. Each step runs as it would on a device, under a recorder, which turns what is
 * queued into the records of export/cuda_entry.jf. An address in that run is a region's number and
 * an offset, so every region seems aligned. */
#include <stdlib.h>
#include <string.h>

#include "device/fused/fused.h"
#include "device/user/code.h"
#include "export/export.h"
#include "runtime/launch.h"

enum {
    OFFSET_BITS = 44,
    MOST_PARAMETER_WORDS = 512, /* see gpu/kernel.jf */
    WORDS_PER_LINE = 12,
    MARK_BITS = 16,
};

typedef struct kernel {
    const char *key;
    int number;
    struct kernel *next;
} kernel;

typedef struct recording {
    device_recorder calls;
    exporting *e;
    const step *s;
    int number; /* of the step, from 1 */
    bool is_titled;
    int action_count, live_blocks;
    int64_t step_scratch; /* where the step's own ends */
    kernel *kernels;
    char *dialect; /* what every kernel starts with */

    /* A scalar that a run supplies is this plus its patch's number, until it is found in a launch.
     */
    uint64_t mark;
} recording;

/* Keys do not depend on the kind of device, and on this one no library takes a product. */
#define RECORDED_DEVICE device_with(DEVICE_OPENCL, 0)

static char *address_of(location at) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is never followed */
    return at.in ? (char *)(((uintptr_t)(at.in->number + 1) << OFFSET_BITS) + at.offset) : NULL;
}

static const char *pointer_at(const recording *r, const char *address) {
    const int64_t number = ((intptr_t)address + ((int64_t)1 << (OFFSET_BITS - 1))) >> OFFSET_BITS;
    location at = {r->e->regions, (intptr_t)address - (number << OFFSET_BITS)};
    while (at.in && at.in->number + 1 != number)
        at.in = at.in->next;
    return pointer_to(r->e, at, JF_UINT8);
}

static const char *add_action(recording *r, const char *kind, const char *to, size_t bytes) {
    const char *record = put_record(r->e, "", "action", r->action_count++);
    put(r->e, record, "does", kind);
    put(r->e, record, "to", pointer_at(r, to));
    put_number(r->e, record, "bytes", (int64_t)bytes);
    put_number(r->e, record, "number", r->number);
    put_number(r->e, record, "opens", !r->is_titled);
    if (!r->is_titled)
        put(r->e, record, "title", step_title(r->e, r->s->g));
    r->is_titled = true;
    return record;
}

static char *record_take(device_recorder *self, size_t bytes) {
    recording *r = (recording *)self;
    r->live_blocks++;
    return address_of(take_scratch(r->e, (int64_t)bytes));
}

static void record_give(device_recorder *self, const char *data) {
    recording *r = (recording *)self;
    if (data && !--r->live_blocks)
        r->e->scratch_end = r->step_scratch;
}

/* Only checks of indexes read anything back: the verdicts of device/routines/picks.c. The routine
 * goes on as if all were well, and the exported function looks at them as it runs. */
static jf_status record_download(device_recorder *self, void *to, const char *from, size_t bytes) {
    recording *r = (recording *)self;
    const char *name = r->s->g->routine ? r->s->g->routine->name : "";
    if (strncmp(name, "check_", 6) != 0 && strncmp(name, "embedding", 9) != 0)
        return fail(JF_ERROR_VALUE, "export: %s reads values back, so it has no form for CUDA",
                    name);
    add_action(r, "judge", from, bytes);
    put_number(r->e, "", "judges", true);
    memset(to, 0, bytes);
    return JF_OK;
}

/* What a check concludes: that it passed, or how many classes its verdicts counted. */
static jf_status record_upload(device_recorder *self, const char *to, const void *from,
                               size_t bytes) {
    recording *r = (recording *)self;
    if (bytes == 1)
        put_number(r->e, add_action(r, "fill", to, 1), "byte", *(const uint8_t *)from);
    else if (r->s->g->routine && strcmp(r->s->g->routine->name, "check_classes") == 0)
        add_action(r, "count", to, bytes);
    else
        return fail(JF_ERROR_VALUE, "export: a step uploads values, so it has no form for CUDA");
    return JF_OK;
}

static jf_status record_copy(device_recorder *self, const char *to, const char *from,
                             size_t bytes) {
    recording *r = (recording *)self;
    if (bytes && to != from)
        put(r->e, add_action(r, "copy", to, bytes), "from", pointer_at(r, from));
    return JF_OK;
}

static jf_status record_zero(device_recorder *self, const char *to, size_t bytes) {
    recording *r = (recording *)self;
    if (bytes)
        put_number(r->e, add_action(r, "fill", to, bytes), "byte", 0);
    return JF_OK;
}

/* Kernels share the file, so each has a namespace, and its macros are undone. */
static jf_status find_kernel(recording *r, const char *key, int *number) {
    exporting *e = r->e;
    for (const kernel *k = r->kernels; k; k = k->next)
        if (strcmp(k->key, key) == 0)
            return *number = k->number, JF_OK;
    kernel *made = take(e, 1, sizeof *made);
    char *source;
    if (!made)
        return JF_ERROR_MEMORY;
    TRY(device_source(DEVICE_CUDA, key, &source));
    *number = r->kernels ? r->kernels->number + 1 : 1;
    *made = (kernel){text_of(e, "%s", key), *number, r->kernels};
    r->kernels = made;
    const size_t shared = strlen(r->dialect);
    const char *own = source + (strncmp(source, r->dialect, shared) == 0 ? shared : 0);
    fprintf(e->kernels, "\nnamespace %s_kernel%d {\n#define jitfuse_kernel %s_run%d\n", e->name,
            *number, e->name, *number);
    write_tidily(e->kernels, own);
    write_undefines(e->kernels, own);
    fputs("#undef jitfuse_kernel\n}\n", e->kernels);
    free(source);
    return JF_OK;
}

static const char *word_text(recording *r, uint64_t word) {
    const patch *p = word >> MARK_BITS == r->mark >> MARK_BITS ? r->s->patches : NULL;
    for (uint64_t k = r->mark; p && k < word; k++)
        p = p->next;
    if (!p)
        return (int64_t)word < 0 ? text_of(r->e, "0x%" PRIx64, word)
                                 : text_of(r->e, "%" PRIu64, word);
    if (p->dtype == JF_UINT64)
        return patch_source(r->e, p);
    put_number(r->e, "rounds_", dtypes[p->dtype].code, true);
    return text_of(r->e, "%s_%s(%s)", r->e->name, dtypes[p->dtype].code, patch_source(r->e, p));
}

static jf_status record_launch(device_recorder *self, const char *key, const device_call *call) {
    recording *r = (recording *)self;
    exporting *e = r->e;
    int number;
    if (call->blocks <= 0)
        return JF_OK;
    if (call->blocks > INT32_MAX)
        return fail(JF_ERROR_VALUE, "export: a launch has at most %d blocks", INT32_MAX);
    TRY(find_kernel(r, key, &number));
    const bool spills = call->pointer_count + call->word_count > MOST_PARAMETER_WORDS;
    const size_t bytes = spills ? call->word_count * sizeof *call->words : 0;
    const char *record = add_action(r, "launch", spills ? record_take(self, bytes) : NULL, bytes);
    put_number(e, record, "kernel", number);
    put_number(e, record, "blocks", call->blocks);
    put_number(e, record, "threads", call->threads);
    put_number(e, record, "line_count", 0);
    for (int k = 0; k < call->pointer_count; k++)
        put(e, put_record(e, record, "address", k), "text", pointer_at(r, call->pointers[k]));
    for (int first = 0; first < call->word_count; first += WORDS_PER_LINE) {
        const char *line = "";
        for (int k = first; k < lesser(first + WORDS_PER_LINE, call->word_count); k++)
            line = text_of(e, "%s %s,", line, word_text(r, (uint64_t)call->words[k]));
        put(e, put_record(e, record, "line", first / WORDS_PER_LINE), "text", line);
    }
    return JF_OK;
}

static bool is_marked_already(const group *g, uint64_t mark) {
    for (const stage *nest = g->stages; nest < g->stages + g->stage_count; nest++)
        for (int k = 0; k < nest->scalar_count; k++)
            if (nest->scalars[k] >> MARK_BITS == mark >> MARK_BITS)
                return true;
    return false;
}

/* The stage as fuse/nest.c makes it for a device, with marks for the scalars that a run supplies.
 */
static jf_status restage(recording *r, int number, stage *made) {
    exporting *e = r->e;
    const stage *nest = &r->s->g->stages[number];
    *made = with_plain_reductions(e, nest, false);
    made->accesses = take(e, nest->access_count, sizeof *made->accesses);
    made->scalars = take(e, nest->scalar_count, sizeof *made->scalars);
    if (e->list.failed)
        return JF_ERROR_MEMORY;
    made->code.form = nest->reduction_count && !nest->grain ? FORM_ROWS : FORM_MAP;
    made->lane_axis = nest->rank - 1;
    made->field_axis = -1;
    made->pack_count = 0;
    made->halo = 0;
    for (int k = 0; k < made->code.count; k++)
        made->code.instructions[k].step = STEP_UNIT;
    for (int k = 0; k < nest->access_count; k++) {
        made->accesses[k] = nest->accesses[k];
        made->accesses[k].pack = made->accesses[k].field = 0;
    }
    memcpy(made->scalars, nest->scalars, nest->scalar_count * sizeof *made->scalars);
    uint64_t mark = r->mark;
    for (const patch *p = r->s->patches; p; p = p->next, mark++)
        if (p->stage == number)
            made->scalars[p->scalar] = mark;
    return JF_OK;
}

/* A device takes a chain of stencils one at a time. */
static jf_status record_stages(recording *r, char **data) {
    const group *planned = r->s->g;
    const bool is_chain = planned->stage_count > 1 && !planned->stages[0].reduction_count;
    group g = *planned;
    g.device = RECORDED_DEVICE;
    if (!(g.arrays = take(r->e, g.array_count, sizeof *g.arrays)))
        return JF_ERROR_MEMORY;
    for (int k = 0; k < g.array_count; k++) {
        g.arrays[k] = planned->arrays[k];
        if (is_chain && g.arrays[k].role == ROLE_TEMPORARY) {
            g.arrays[k].role = ROLE_OUTPUT;
            data[k] = address_of(take_scratch(r->e, g.arrays[k].bytes));
        }
    }
    r->step_scratch = r->e->scratch_end;
    for (r->mark = 0x7ff5c0de5ca10000; is_marked_already(planned, r->mark);)
        r->mark += 1 << MARK_BITS;
    for (int k = 0; k < planned->stage_count; k++)
        TRY(restage(r, k, &g.stages[k]));
    if (!is_chain)
        return fused_launch(RECORDED_DEVICE, &g, data);
    g.stage_count = 1;
    g.slabs = 1;
    for (int k = 0; k < planned->stage_count; k++) {
        g.stages[0] = g.stages[k];
        TRY(fused_launch(RECORDED_DEVICE, &g, data));
    }
    return JF_OK;
}

static jf_status record_call(recording *r, char *const *data) {
    const group *g = r->s->g;
    routine_array arrays[JF_MAX_CODE_ARRAYS + MAX_CALL_OUTPUTS];
    if (!g->routine && strncmp(g->key, "gpu code\n", 9) != 0)
        return fail(JF_ERROR_VALUE, "export: a code kernel's cpu_src has no form for CUDA. Record "
                                    "the plan on a device, where it takes its gpu_src");
    if (!g->routine)
        return code_launch(RECORDED_DEVICE, g, data);
    const int64_t *arguments = routine_arrays(g, data, arrays);
    if (g->routine->transfers)
        return record_copy(&r->calls, arrays[1].data, arrays[0].data, g->arrays[1].bytes);
    if (!g->routine->run_on_device)
        return refuse_routine(g->routine);
    return g->routine->run_on_device(RECORDED_DEVICE, arrays, arguments);
}

static jf_status record_step(recording *r) {
    const group *g = r->s->g;
    char **data = take(r->e, g->array_count, sizeof *data);
    if (!data)
        return JF_ERROR_MEMORY;
    r->step_scratch = r->e->scratch_end = r->e->scratch_start;
    r->live_blocks = 0;
    r->is_titled = false;
    for (int k = 0; k < g->array_count; k++) {
        location at;
        TRY(locate(r->e, r->s, k, dtype_in_step(g, k), &at));
        data[k] = address_of(at);
    }
    for (int k = 0; k < g->array_count; k++)
        if (g->arrays[k].base != NO_ARRAY)
            TRY(record_copy(&r->calls, data[k], data[g->arrays[k].base], g->arrays[k].bytes));
    thread_recorder = &r->calls;
    jf_status status = g->calls ? record_call(r, data) : record_stages(r, data);
    thread_recorder = NULL;
    return status;
}

jf_status cuda_describe(exporting *e) {
    recording r = {{record_take, record_give, record_upload, record_download, record_copy,
                    record_zero, record_launch},
                   .e = e};
    const prepared *work = &e->plan->program;
    put_number(e, "", "action_count", 0);
    TRY(device_expand(DEVICE_CUDA, "gpu/dialect.jf", NULL, 0, &r.dialect));
    jf_status status = JF_OK;
    for (r.s = work->steps; status == JF_OK && r.s < work->steps + work->step_count; r.s++) {
        r.number++;
        status = record_step(&r);
    }
    free(r.dialect);
    return status;
}
