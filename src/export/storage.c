/* The arena holds the plan's workspace, then the new values of what the function writes, and then
 * one step's scratch. A new value is copied to its array at the end, so that every step reads the
 * old one and a failed check changes nothing. */
#include <stdlib.h>
#include <string.h>

#include "api/boundary.h"
#include "export/export.h"
#include "runtime/executor.h"
#include "runtime/placement.h"

enum {
    /* A compiler takes a microsecond or more for each number in a list, and reads a string a
     * hundred times as fast. */
    MOST_LISTED = 1024,
    NUMBERS_PER_LINE = 6,
    BYTES_PER_LINE = 24,
};

static const form key_form = {JF_UINT64, 1, (const int64_t[]){2}, sizeof(jf_random_key), ON_CPU};

static bool is_stored(const region *r) {
    return r->kind == REGION_CONSTANT || r->kind == REGION_STATE;
}

static region *add_region(exporting *e, region given) {
    static const char *const stems[] = {[REGION_CONSTANT] = "constant", [REGION_STATE] = "state"};
    region *made = take(e, 1, sizeof *made), **end = &e->regions;
    if (!made)
        return NULL;
    int alike = 0;
    for (; *end; end = &(*end)->next)
        alike += (*end)->kind == given.kind;
    if (!given.name)
        given.name = text_of(e, "%s_%s%d", e->name, stems[given.kind], alike);
    given.number = e->region_count++;
    *made = given;
    return *end = made;
}

static jf_status copy_contents(exporting *e, region *r, device_id device, const char *data) {
    char *copy = r ? take(e, r->form.bytes, 1) : NULL;
    if (!copy)
        return JF_ERROR_MEMORY;
    r->contents = copy;
    return move_bytes(ON_CPU, copy, device, data, r->form.bytes);
}

static jf_status read_captured(exporting *e, const plan_input *input, region *r) {
    enter();
    node *held = node_retain(input->captured->cell->node);
    jf_status status = JF_OK;
    if (held->traced)
        status = fail(JF_ERROR_TYPE,
                      "export: the function reads a traced array that a recording left behind. "
                      "Binding a name to a new array is not replayed: write into the old one, or "
                      "return the new one");
    else if (held->kind != NODE_DATA)
        status = evaluate(&held, 1, false);
    if (status == JF_OK)
        status = copy_contents(e, r, held->device, held->size ? held->buffer->data : NULL);
    node_release(held);
    return leave(status);
}

static jf_status name_parameter(exporting *e, const char *given, const char *stem, int position,
                                const char **name) {
    if (given && (!*given || given[identifier_length(given)]))
        return fail(JF_ERROR_VALUE,
                    "export: the name of %s %d must be a C identifier, not '%.200s'", stem,
                    position, given);
    *name = parameter_name(e, given ? given : text_of(e, "%s%d", stem, position));
    return JF_OK;
}

static region *earlier_float(const exporting *e, int before, long position) {
    for (int k = 0; k < before; k++)
        if (e->plan->inputs[k].kind == INPUT_REAL && e->plan->inputs[k].position == position)
            return e->inputs[k].in;
    return NULL;
}

static jf_status read_formula(exporting *e, int k, const char *formula, const char **text) {
    *text = "";
    bool is_expression = *formula && !strstr(formula, "//") && !strstr(formula, "/*");
    for (const char *at = formula; is_expression && *at;) {
        size_t length = identifier_length(at) + strspn(at, "0123456789 .,()+-*/<>=!&|?:");
        const char *part = text_of(e, "%.*s", (int)length, at);
        if (*at == '$' && (length = strspn(at + 1, "0123456789"))) {
            const region *other = earlier_float(e, k, strtol(at + 1, NULL, 10));
            part = other ? other->name : "";
            length = other ? length + 1 : 0;
        }
        is_expression = length;
        *text = text_of(e, "%s%s", *text, part);
        at += length;
    }
    if (is_expression)
        return JF_OK;
    return fail(JF_ERROR_VALUE, "export: '%.200s' is not an expression over earlier floats",
                formula);
}

static jf_status place_float(exporting *e, int k, const jf_export_input *given, region *made) {
    made->kind = given->formula || given->value ? REGION_FORMULA : REGION_PARAMETER;
    made->form.dtype = JF_FLOAT64;
    made->contents = given->value ? literal(e, JF_FLOAT64, given->value) : NULL;
    return given->formula ? read_formula(e, k, given->formula, &made->contents) : JF_OK;
}

static bool joins_key(exporting *e, int k, const char *name) {
    for (region *r = e->regions; name && r; r = r->next) {
        if (r->holds == INPUT_KEY && r->origin && strcmp(r->origin, name) == 0) {
            e->inputs[k] = (location){r, r->draws++};
            return true;
        }
    }
    return false;
}

static jf_status place_input(exporting *e, int k, const jf_export_input *given) {
    const plan_input *input = &e->plan->inputs[k];
    const bool captured = input->kind == INPUT_CAPTURED;
    if ((captured && !input->captured) ||
        (input->kind == INPUT_KEY && joins_key(e, k, given->name)))
        return JF_OK;
    if (given->formula && input->kind != INPUT_REAL)
        return fail(JF_ERROR_VALUE, "export: input %d is no float, so it can have no formula",
                    input->position);
    if (given->formula && given->value)
        return fail(JF_ERROR_VALUE, "export: input %d has both a value and a formula",
                    input->position);
    region made = {.holds = captured ? INPUT_ARRAY : input->kind,
                   .form = input->kind == INPUT_KEY ? key_form : input->form,
                   .written = input->written >= 0 || input->kind == INPUT_KEY,
                   .origin = given->name,
                   .draws = input->kind == INPUT_KEY};
    made.kind = !captured && !given->value ? REGION_PARAMETER
                : made.written             ? REGION_STATE
                                           : REGION_CONSTANT;
    if (input->kind == INPUT_REAL)
        TRY(place_float(e, k, given, &made));

    if (!is_stored(&made))
        TRY(name_parameter(e, given->name, "input", input->position, &made.name));
    region *r = e->inputs[k].in = add_region(e, made);
    if (!r)
        return JF_ERROR_MEMORY;
    if (!is_stored(&made))
        return JF_OK;
    return captured ? read_captured(e, input, r) : copy_contents(e, r, ON_CPU, given->value);
}

location take_scratch(exporting *e, int64_t bytes) {
    location at = {e->regions, e->scratch_end};
    e->scratch_end = lesser(e->scratch_end + round_up(bytes, ARENA_ALIGNMENT), INT64_MAX / 2);
    e->arena_bytes = greater(e->arena_bytes, e->scratch_end);
    return at;
}

static jf_status place_outputs(exporting *e, const char *const *names) {
    const jf_plan *plan = e->plan;
    for (int k = 0; k < plan->result_count; k++) {
        region made = {REGION_PARAMETER, .form = plan->outputs[k], .is_result = true,
                       .written = true};
        TRY(name_parameter(e, names ? names[k] : NULL, "result", k, &made.name));
        if (!(e->outputs[k].in = add_region(e, made)))
            return JF_ERROR_MEMORY;
    }
    for (int k = 0; k < plan->input_count; k++) {
        const plan_input *input = &plan->inputs[k];
        if (input->written >= 0)
            e->outputs[input->written] =
                input->updated ? e->inputs[k] : take_scratch(e, input->form.bytes);
    }
    return JF_OK;
}

jf_status storage_make(exporting *e, const jf_export_options *options) {
    const jf_plan *plan = e->plan;
    e->inputs = take(e, plan->input_count, sizeof *e->inputs);
    e->outputs = take(e, plan->output_count, sizeof *e->outputs);
    e->blocks = take(e, plan->program.device_blocks, sizeof *e->blocks);
    if (!e->inputs || !e->outputs || !e->blocks ||
        !add_region(e, (region){REGION_ARENA, .name = "arena"}))
        return JF_ERROR_MEMORY;
    take_scratch(e, plan->program.work_bytes);
    for (const place *p = plan->program.places; p; p = p->next)
        if (p->kind == PLACE_WORK && p->device && !p->shares)
            e->blocks[p->where] = greater(e->blocks[p->where], p->bytes);
    for (int k = 0; k < plan->program.device_blocks; k++)
        e->blocks[k] = take_scratch(e, e->blocks[k]).offset;
    for (int k = 0; k < plan->input_count; k++) {
        const plan_input *input = &plan->inputs[k];
        const bool is_given = options->inputs && input->kind != INPUT_CAPTURED;
        TRY(place_input(e, k,
                        is_given ? &options->inputs[input->position] : &(jf_export_input){0}));
    }
    TRY(place_outputs(e, options->result_names));
    e->scratch_start = e->scratch_end;
    return JF_OK;
}

static jf_status locate_constant(exporting *e, const buffer *held, int64_t bytes, jf_dtype dtype,
                                 location *found) {
    for (region *r = e->regions; r; r = r->next)
        if (r->origin == held && r->form.bytes >= bytes && (found->in = r))
            return JF_OK;
    found->in =
        add_region(e, (region){REGION_CONSTANT, .form = {dtype, .bytes = bytes}, .origin = held});
    return copy_contents(e, found->in, held->device, held->data);
}

jf_status locate(exporting *e, const step *s, int array, jf_dtype dtype, location *found) {
    const place *p = s->places[array];
    const int64_t bytes = s->g->arrays[array].bytes;
    *found = (location){0};
    if (!p || !bytes)
        return JF_OK;
    if (p->kind == PLACE_CONSTANT)
        return p->constant ? locate_constant(e, p->constant, bytes, dtype, found) : JF_OK;
    *found = p->kind == PLACE_INPUT ? e->inputs[p->where]
             : p->kind == PLACE_OUTPUT
                 ? e->outputs[p->where]
                 : (location){e->regions, p->device ? e->blocks[p->where] : p->where};
    return JF_OK;
}

static int64_t count_of(const region *r) {
    return r->form.bytes / dtypes[dtype_of_parts(r->form.dtype)].size;
}

static bool is_zero(const region *r) {
    return !r->form.bytes ||
           (!r->contents[0] && memcmp(r->contents, r->contents + 1, r->form.bytes - 1) == 0);
}

static bool is_string(const region *r) {
    return is_stored(r) && count_of(r) > MOST_LISTED && !is_zero(r);
}

static bool is_on_card(const exporting *e, const region *r) {
    return e->cuda && is_stored(r) && r->holds == INPUT_ARRAY;
}

/* A pointer to its elements. The host has to ask for the address of what lies on a card. */
static const char *expression_of(exporting *e, const region *r) {
    if (!is_stored(r))
        return r->name;
    return is_on_card(e, r) ? r->name
                            : text_of(e, "%s_data%s", r->name, is_string(r) ? ".values" : "");
}

const char *pointer_to(exporting *e, location at, jf_dtype dtype) {
    if (!at.in)
        return "NULL";
    const dtype_info *part = &dtypes[dtype_of_parts(dtype)];
    const char *base = expression_of(e, at.in);
    at.in->used = true;
    if (e->cuda)
        return add_term(e, text_of(e, "(char *)%s", base), NULL, at.offset);
    if (at.in->kind == REGION_ARENA)
        return text_of(e, "IN_ARENA(%s, %" PRId64 ")", part->code, at.offset);
    if (dtype == JF_BOOL || dtype_of_parts(at.in->form.dtype) != dtype_of_parts(dtype))
        base = text_of(e, "(%s%s *)%s", at.in->written ? "" : "const ", part->code, base);
    return add_term(e, base, NULL, at.offset / part->size);
}

const char *patch_source(exporting *e, const patch *p) {
    const location at = e->inputs[p->input];
    at.in->used = true;
    if (at.in->holds == INPUT_REAL)
        return at.in->name;
    return add_term(e, text_of(e, "%s[%d]", expression_of(e, at.in), p->word), NULL,
                    p->word ? at.offset : 0);
}

static const char *c_type(exporting *e, jf_dtype dtype) {
    dtype = dtype_of_parts(dtype);
    return dtype == JF_BOOL       ? "bool"
           : dtype == JF_FLOAT32  ? "float"
           : dtype == JF_FLOAT64  ? "double"
           : dtype_is_half(dtype) ? "uint16_t"
                                  : text_of(e, "%s_t", dtypes[dtype].name);
}

static void describe_region(exporting *e, const char *record, const region *r, int width) {
    put(e, record, "label", r->name);
    put(e, record, "padded", text_of(e, "%-*s", width, r->name));
    put(e, record, "pointer", expression_of(e, r));
    put(e, record, "type", c_type(e, r->form.dtype));
    put(e, record, "dtype", dtypes[r->form.dtype].name);
    put(e, record, "shape", describe_shape(r->form.rank, r->form.shape).text);
    put_number(e, record, "is_float", r->holds == INPUT_REAL);
    put_number(e, record, "is_result", r->is_result);
    put_number(e, record, "is_half", dtype_is_half(r->form.dtype));
    put_number(e, record, "is_complex", dtype_is_complex(r->form.dtype));
    put_number(e, record, "on_card", is_on_card(e, r));
    put_number(e, record, "is_string", is_string(r));
    put_number(e, record, "written", r->written);
    put_number(e, record, "used", r->used);
    put_number(e, record, "draws", r->draws);
    if (r->kind == REGION_FORMULA)
        put(e, record, "formula", r->contents);
}

static void describe_copies(exporting *e) {
    int count = 0;
    put_number(e, "", "commit_count", 0);
    for (int k = 0; k < e->plan->input_count; k++) {
        const plan_input *input = &e->plan->inputs[k];
        if (input->written < 0 || input->updated || !input->form.bytes)
            continue;
        const char *record = put_record(e, "", "commit", count++);
        put(e, record, "to", pointer_to(e, e->inputs[k], input->form.dtype));
        put(e, record, "from", pointer_to(e, e->outputs[input->written], input->form.dtype));
        put_number(e, record, "bytes", input->form.bytes);
    }
}

void storage_describe(exporting *e) {
    static const char *const lists[] = {NULL, "given", "constant", "state", "derived"};
    int counts[REGION_FORMULA + 1] = {0}, width = 0;
    describe_copies(e);
    for (int kind = REGION_PARAMETER; kind <= REGION_FORMULA; kind++)
        put_number(e, lists[kind], "_count", 0);
    for (const region *r = e->regions; r; r = r->next)
        if (r->kind == REGION_PARAMETER)
            width = (int)greater(width, (int64_t)strlen(r->name));
    for (const region *r = e->regions->next; r; r = r->next)
        describe_region(e, put_record(e, "", lists[r->kind], counts[r->kind]++), r, width);
    put_number(e, "", "arena_bytes", greater(e->arena_bytes, ARENA_ALIGNMENT));
}

static void write_string(const region *r, FILE *to) {
    char line[4 * BYTES_PER_LINE];
    for (int64_t done = 0; done < r->form.bytes; done += BYTES_PER_LINE) {
        char *end = line;
        for (int64_t k = done; k < lesser(done + BYTES_PER_LINE, r->form.bytes); k++) {
            *end++ = '\\';
            for (int shift = 6; shift >= 0; shift -= 3)
                *end++ = (char)('0' + ((unsigned char)r->contents[k] >> shift & 7));
        }
        fprintf(to, "\n\"%.*s\"", (int)(end - line), line);
    }
}

static void write_numbers(exporting *e, const region *r, FILE *to) {
    const jf_dtype part = dtype_of_parts(r->form.dtype);
    for (int64_t k = 0; k < count_of(r); k++)
        fprintf(to, "%s%s,", k % NUMBERS_PER_LINE ? " " : "\n    ",
                literal(e, part, r->contents + k * dtypes[part].size));
    fputc('\n', to);
}

void storage_write(exporting *e, FILE *to) {
    for (const region *r = e->regions; r; r = r->next) {
        if (!is_stored(r) || (r->kind == REGION_CONSTANT && !r->used))
            continue;
        const jf_dtype part = dtype_of_parts(r->form.dtype);
        const char *type = part == JF_BOOL ? "uint8_t" : c_type(e, part);
        fprintf(to, "%s %s", is_on_card(e, r) && !is_string(r) ? "ON_CARD" : "STORED",
                r->written ? "" : "const ");
        if (is_string(r)) {
            fprintf(to, "union { char bytes[%" PRId64 "]; %s values[%" PRId64 "]; } %s_data = {",
                    r->form.bytes + 1, type, count_of(r), r->name);
            write_string(r, to);
        } else {
            fprintf(to, "%s %s_data[%" PRId64 "] = {", type, r->name, greater(count_of(r), 1));
            if (is_zero(r))
                fputc('0', to);
            else
                write_numbers(e, r, to);
        }
        fputs("};\n\n", to);
    }
}
