/* Each step of the plan is a function, which export/steps.jf writes and export/entry.jf calls. */
#include <string.h>

#include "export/export.h"

enum {
    LONGEST_TITLE = 80
};

void add_parameter(exporting *e, function *f, const char *declaration, const char *argument) {
    const char *record = put_record(e, f->record, "parameter", f->parameter_count++);
    put(e, record, "declared", declaration);
    put(e, record, "passed", argument);
}

void add_pointer(exporting *e, function *f, const char *name, jf_dtype dtype, bool written,
                 location at) {
    add_parameter(e, f,
                  text_of(e, "%s%s *restrict %s", written ? "" : "const ",
                          dtypes[dtype_of_parts(dtype)].code, name),
                  pointer_to(e, at, dtype));
}

void add_scratch(exporting *e, function *f, const char *name, jf_dtype dtype, int64_t count) {
    add_pointer(e, f, name, dtype, true, take_scratch(e, count * dtypes[dtype].size));
}

static jf_dtype dtype_in_stage(const stage *nest, int array) {
    const stage_access *access = nest->accesses;
    for (int k = 0; k < nest->code.count && access < nest->accesses + nest->access_count; k++)
        if (instruction_has_step(&nest->code.instructions[k]) && access++->array == array)
            return nest->code.instructions[k].dtype;
    for (const stage_reduction *r = nest->reductions; r < nest->reductions + nest->reduction_count;
         r++)
        if (r->result.array == array)
            return r->paired && !nest->grain ? JF_INT64 : r->dtype;
    return (jf_dtype)DTYPE_COUNT;
}

jf_dtype dtype_in_step(const group *g, int array) {
    if (g->routine) {
        const unsigned long *words = g->stages[0].scalars;
        for (int k = 0; k < array; k++)
            words += DESCRIBED_SHAPE + 2 * words[DESCRIBED_RANK];
        return (jf_dtype)words[DESCRIBED_DTYPE];
    }
    for (int s = 0; !g->calls && s < g->stage_count; s++)
        if (dtype_is_valid(dtype_in_stage(&g->stages[s], array)))
            return dtype_in_stage(&g->stages[s], array);
    for (int k = 0; !g->calls && k < g->array_count; k++)
        if (g->arrays[k].base == array)
            return dtype_in_step(g, k);
    return JF_UINT8;
}

const char *step_title(exporting *e, const group *g) {
    if (g->calls)
        return g->routine ? g->routine->name : "a kernel of the user";
    const char *title = "";
    for (const stage *nest = g->stages; nest < g->stages + g->stage_count; nest++) {
        for (int k = 0; k < nest->code.count + nest->reduction_count; k++) {
            const instruction *i = &nest->code.instructions[lesser(k, nest->code.count - 1)];
            const char *word =
                k >= nest->code.count
                    ? nest->grain ? "scatter"
                                  : reducers[nest->reductions[k - nest->code.count].reducer].name
                : i->kind == INSTRUCTION_OP     ? ops[i->code].name
                : i->kind == INSTRUCTION_GATHER ? "gather"
                : i->kind == INSTRUCTION_USER   ? "user"
                                                : NULL;
            if (!word || strstr(text_of(e, " %s,", title), text_of(e, " %s,", word)))
                continue;
            if (strlen(title) + strlen(word) > LONGEST_TITLE)
                return text_of(e, "%s and more", title);
            title = text_of(e, "%s%s%s", title, *title ? ", " : "", word);
        }
    }
    return *title ? title : "copy";
}

stage with_plain_reductions(exporting *e, const stage *nest, bool scatters) {
    stage made = *nest;
    instruction *list = take(e, nest->code.count, sizeof *list);
    if (!list)
        return made;
    made.code.instructions = memcpy(list, nest->code.instructions, nest->code.count * sizeof *list);
    if (nest->code.form != FORM_MAP || !nest->reduction_count || (nest->grain && !scatters))
        return made;
    const stage_reduction *end = nest->reductions + nest->reduction_count;
    for (const stage_reduction *r = nest->reductions; r < end; r++)
        made.code.count -= 1 + r->paired;
    const instruction *store = nest->code.instructions + made.code.count;
    for (const stage_reduction *r = nest->reductions; r < end; store += 1 + r++->paired)
        list[made.code.count++] =
            (instruction){INSTRUCTION_REDUCE, r->dtype, r->reducer, .argument_count = 1 + r->paired,
                          .arguments = {store[0].arguments[0], store[r->paired].arguments[0]}};
    made.code.form = FORM_ROWS;
    return made;
}

/* An update starts as a copy of its base, unless it runs in that memory. */
static jf_status describe_base(exporting *e, const function *f, const step *s) {
    put_number(e, f->record, "base_bytes", 0);
    for (int k = 0; k < s->g->array_count; k++) {
        const jf_dtype dtype = dtype_in_step(s->g, k);
        location to, from;
        if (s->g->arrays[k].base == NO_ARRAY)
            continue;
        TRY(locate(e, s, k, dtype, &to));
        TRY(locate(e, s, s->g->arrays[k].base, dtype, &from));
        if (to.in == from.in && to.offset == from.offset)
            continue;
        put(e, f->record, "base_to", pointer_to(e, to, dtype));
        put(e, f->record, "base_from", pointer_to(e, from, dtype));
        put_number(e, f->record, "base_bytes", s->g->arrays[k].bytes);
    }
    return JF_OK;
}

jf_status steps_describe(exporting *e) {
    const prepared *work = &e->plan->program;
    int count = 0;
    put_number(e, "", "job_count", 0);
    for (const step *s = work->steps; s < work->steps + work->step_count; s++) {
        if (s->g->routine && strcmp(s->g->routine->name, "blank") == 0)
            continue;
        function f = {.record = put_record(e, "", "job", count), .number = count + 1};
        count++;
        e->scratch_end = e->scratch_start;
        put_number(e, f.record, "number", f.number);
        put_number(e, f.record, "checks", false);
        put(e, f.record, "title", step_title(e, s->g));
        TRY(describe_base(e, &f, s));
        TRY(s->g->routine ? describe_routine(e, &f, s)
            : s->g->calls ? describe_code(e, &f, s)
                          : describe_loops(e, &f, s));
    }
    return JF_OK;
}
