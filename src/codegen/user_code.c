/* A `code` kernel's key, and its source. The key is a signature and the user's text as expanded:
 *
 *   code                  or "gpu code", and then a line such as "block threads 256"
 *   in float32 2          an array's dtype and rank; a bounded output's line starts with "bounded"
 *   out int32 1
 *   datum float64 limit
 *   header 2              how many lines follow before "body"
 *   ...
 *   body
 *   ...
 *
 * Both the user's templates and the frame in ops/scalar/ get their definitions from the signature:
 * those that docs/templates.md lists, and these records for @each.
 *
 *   jf_block    0 on the CPU
 *   jf_array    name, type, rank, bounded, scalar (that of its first extent)
 *   jf_datum    name, type, real, scalar */
#include "codegen/user_internal.h"

#include "base/error.h"
#include "codegen/templates.h"
#include "graph/dtype.h"

#include <stdlib.h>

#define FRAME "<code>"
#define DIVIDER "-"

/* One expansion, so that what the header records lasts into the body. */
#define BOTH_PARTS "@alias(out, out0)\n%s@include(%s)\n" DIVIDER "\n@include(%s)"
#define GRADIENT_NAMES "scalar/code_gradient.jf"

typedef struct scope {
    buffer strings; /* each name and then its text */
    size_t count;
    jfpp_definition *definitions;
    int inputs, outputs, data, scalars, block;
    const char *dialect; /* or NULL */
} scope;

/* ---- From a signature to definitions ---- */

static void add_slice(buffer *text, slice part) {
    append(text, part.start, part.length);
}

static void add_number(buffer *text, int number) {
    decimal room;
    add_slice(text, jfpp_decimal(&room, number));
}

/* The name is `stem`, then `index` unless it is negative, then `field`. The text comes next. */
static void start_definition(scope *names, const char *stem, int index, const char *field) {
    add_slice(&names->strings, from_string(stem));
    if (index >= 0)
        add_number(&names->strings, index);
    append(&names->strings, field, strlen(field) + 1);
    names->count++;
}

static void define(scope *names, const char *stem, int index, const char *field, slice text) {
    start_definition(names, stem, index, field);
    add_slice(&names->strings, text);
    append(&names->strings, "", 1);
}

static void define_number(scope *names, const char *stem, int index, const char *field, int value) {
    decimal room;
    define(names, stem, index, field, jfpp_decimal(&room, value));
}

/* An embedded template after its opening comment, with its lines joined. */
static void define_one_line(scope *names, const char *name, const char *template) {
    start_definition(names, name, -1, "");
    slice text = trim(from_string(strchrnul(template_find(template), '\n')));
    for (const char *at = text.start, *end = end_of(text); at < end;) {
        const char *newline = strchrnul(at, '\n');
        add_slice(&names->strings, between(at, newline));
        at = skip_space(newline, end);
        append(&names->strings, at < end ? " " : "", 1);
    }
}

static void define_array(scope *names, bool is_input, bool bounded, slice type, int rank) {
    const char *stem = is_input ? "in" : "out";
    int record = names->inputs + names->outputs;
    int index = is_input ? names->inputs++ : names->outputs++;
    define(names, stem, index, "_type", type);
    define_number(names, stem, index, "_dim", rank);
    start_definition(names, "jf_array", record, "_name");
    add_slice(&names->strings, from_string(stem));
    add_number(&names->strings, index);
    append(&names->strings, "", 1);
    define(names, "jf_array", record, "_type", type);
    define_number(names, "jf_array", record, "_rank", rank);
    define_number(names, "jf_array", record, "_bounded", bounded);
    define_number(names, "jf_array", record, "_scalar", names->scalars);
    names->scalars += rank;
}

static void define_datum(scope *names, slice type, slice name) {
    int record = names->data++;
    define(names, "jf_datum", record, "_name", name);
    define(names, "jf_datum", record, "_type", type);
    define_number(names, "jf_datum", record, "_real", same(type, LITERAL("float64")));
    define_number(names, "jf_datum", record, "_scalar", names->scalars++);
}

/* Steps over the word and the one space or newline after it. */
static slice take_word(const char **at) {
    slice word = {*at, strcspn(*at, " \n")};
    *at = end_of(word) + (*end_of(word) != '\0');
    return word;
}

static jf_status refuse_key(void) {
    return fail(JF_ERROR_COMPILE, "the key of a code kernel is malformed");
}

/* Leaves `*at` after the word "header". */
static jf_status read_signature(const char **at, scope *names) {
    slice first = take_word(at);
    if (!same(same(first, LITERAL("gpu")) ? take_word(at) : first, LITERAL("code")))
        return refuse_key();
    for (slice role; !same(role = take_word(at), LITERAL("header"));) {
        slice type = take_word(at), last = take_word(at);
        unsigned long rank = strtoul(last.start, NULL, 10);
        bool is_input = same(role, LITERAL("in")), bounded = same(role, LITERAL("bounded"));
        if (same(role, LITERAL("datum")))
            define_datum(names, type, last);
        else if (same(role, LITERAL("block")))
            names->block = (int)rank;
        else if ((is_input || bounded || same(role, LITERAL("out"))) && rank <= JF_MAX_DIMS)
            define_array(names, is_input, bounded, type, (int)rank);
        else
            return refuse_key();
    }
    define_number(names, "IN_SIZE", -1, "", names->inputs);
    define_number(names, "OUT_SIZE", -1, "", names->outputs);
    define_number(names, "jf_array_count", -1, "", names->inputs + names->outputs);
    define_number(names, "jf_datum_count", -1, "", names->data);
    define_number(names, "jf_scalar_count", -1, "", names->scalars);
    define_number(names, "jf_block", -1, "", names->block);
    if (names->dialect)
        define(names, "DIALECT", -1, "", from_string(names->dialect));
    define_one_line(names, "ARGS_DEF", "scalar/code_parameters.jf");
    define_one_line(names, "ARGS", "scalar/code_arguments.jf");
    define_one_line(names, "PRECALC", "scalar/code_strides.jf");

    if (names->strings.failed ||
        !(names->definitions = calloc(names->count, sizeof *names->definitions)))
        return fail_memory();
    const char *name = names->strings.data;
    for (size_t k = 0; k < names->count; k++) {
        const char *text = name + strlen(name) + 1;
        names->definitions[k] = (jfpp_definition){name, text};
        name = text + strlen(text) + 1;
    }
    return JF_OK;
}

static void free_scope(scope *names) {
    free(names->strings.data);
    free(names->definitions);
}

/* ---- From a key to its source ---- */

/* The user's text goes between the templates, since it must not be expanded twice. */
static jf_status write_source(const char *key, scope *names, buffer *source) {
    TRY(read_signature(&key, names));
    unsigned long lines = strtoul(take_word(&key).start, NULL, 10);
    const char *header = key;
    for (; lines && *key; key++)
        lines -= *key == '\n';
    slice header_text = between(header, key);
    if (!same(take_word(&key), LITERAL("body")))
        return refuse_key();

    TRY(user_print_template(source, names->definitions, names->count,
                            names->dialect ? "plain/code.jf" : "scalar/code.jf"));
    add_slice(source, header_text);
    TRY(user_print_template(source, names->definitions, names->count,
                            names->dialect ? "plain/code_body.jf" : "scalar/code_body.jf"));
    add_slice(source, from_string(key));
    add_slice(source, from_string(names->dialect ? "}\n" : "}}\n"));
    return JF_OK;
}

static jf_status make_source(const char *key, const void *dialect, char **source) {
    scope names = {.dialect = dialect};
    buffer text = {0};
    jf_status status = write_source(key, &names, &text);
    free_scope(&names);
    return user_finish_text(status, &text, source);
}

jf_status user_code_source(const char *key, char **source) {
    return make_source(key, NULL, source);
}

jf_status user_device_code_source(const char *key, const char *dialect, char **source,
                                  char **needs) {
    char *kernel;
    TRY(make_source(key, dialect, &kernel));
    jf_status status = user_reword(kernel, source, needs);
    free(kernel);
    return status;
}

/* ---- From an op to its key ---- */

static jf_status check_op(const jf_code_op *op) {
    TRY(check_struct("code", op, sizeof *op));
    if (!op->cpu_src)
        return fail(JF_ERROR_VALUE, "code: there is no cpu_src");
    for (int k = 0; k < op->data_count; k++) {
        const char *name = op->data[k].name;
        if (!user_is_identifier(name))
            return fail(JF_ERROR_VALUE, "code: a datum's name must be an identifier, not '%s'",
                        name ? name : "");
        for (int earlier = 0; earlier < k; earlier++)
            if (strcmp(op->data[earlier].name, name) == 0)
                return fail(JF_ERROR_VALUE, "code: two data are named '%s'", name);
    }
    return JF_OK;
}

static void write_signature(const jf_code_op *op, const array_type *inputs, const jf_dtype *data,
                            buffer *key) {
    if (op->block)
        user_print(key, "gpu code\nblock threads %d\n", op->block);
    else
        user_print(key, "code\n");
    for (int k = 0; k < op->input_count; k++)
        user_print(key, "in %s %d\n", dtypes[inputs[k].dtype].name, inputs[k].rank);
    for (int k = 0; k < op->output_count; k++)
        user_print(key, "%s %s %d\n", op->bounded ? "bounded" : "out",
                   dtypes[op->outputs[k].dtype].name, op->outputs[k].ndim);
    for (int k = 0; k < op->data_count; k++)
        user_print(key, "datum %s %s\n", dtypes[data[k]].name, op->data[k].name);
    user_print(key, "header ");
}

/* The frame's own lines are left out, since scalar/code.jf has them. */
static void write_parts(const jfpp_result *expansion, buffer *key) {
    line_writer header = {0}, body = {0}, *writer = &header;
    user_line line = {0};
    for (size_t k = 0; user_read_line(expansion, k, &line); k++) {
        if (strcmp(line.origin.name, FRAME) != 0)
            user_write_line(writer, line);
        else if (same(line.text, LITERAL(DIVIDER)))
            writer = &body;
    }
    user_end_lines(&header);
    user_end_lines(&body);
    int lines = 0;
    for (size_t k = 0; k < header.text.length; k++)
        lines += header.text.data[k] == '\n';
    user_print(key, "%d\n", lines);
    if (header.text.length)
        append(key, header.text.data, header.text.length);
    user_print(key, "body\n");
    if (body.text.length)
        append(key, body.text.data, body.text.length);
    key->failed |= header.text.failed || body.text.failed;
    free(header.text.data);
    free(body.text.data);
}

typedef struct code_parts {
    char body_name[32];
    jfpp_definition texts[2];
} code_parts;

static user_host host_of(const jf_code_op *op, const code_role *role, code_parts *parts) {
    snprintf(parts->body_name, sizeof parts->body_name, role ? "%s_grad_src[%d]" : "%s_src",
             op->block ? "gpu" : "cpu", role ? role->input : 0);
    parts->texts[0] = (jfpp_definition){op->block ? "gpu_header" : "cpu_header",
                                        op->cpu_header ? op->cpu_header : ""};
    parts->texts[1] = (jfpp_definition){parts->body_name, op->cpu_src};
    return (user_host){.include_path = op->include_path, .parts = parts->texts, .part_count = 2};
}

/* A template's error ends with the trail that led to it, whose last step is ours. */
static jf_status drop_frame_from_trail(jf_status status) {
    const char *message = error_message(), *step = strstr(message, "\n  in @include at " FRAME);
    return step ? fail(status, "%.*s", (int)(step - message), message) : status;
}

static jf_status expand_parts(const jf_code_op *op, const code_role *role, scope *names,
                              buffer *key) {
    if (key->failed)
        return fail_memory();
    const char *signature = key->data;
    TRY(read_signature(&signature, names));
    code_parts parts;
    user_host host = host_of(op, role, &parts);
    char aliases[80] = "", both_parts[256];
    if (role)
        snprintf(aliases, sizeof aliases, "@include(" GRADIENT_NAMES ", jf_outputs=%d)\n",
                 role->forward_outputs);
    snprintf(both_parts, sizeof both_parts, BOTH_PARTS, aliases, parts.texts[0].name,
             parts.texts[1].name);
    jfpp_request request = {.name = FRAME,
                            .text = both_parts,
                            .definitions = names->definitions,
                            .definition_count = names->count,
                            .map_lines = true};
    jfpp_result expansion;
    jf_status status = user_expand(&host, request, &expansion);
    if (status != JF_OK)
        return drop_frame_from_trail(status);
    write_parts(&expansion, key);
    jfpp_result_free(&expansion);
    return JF_OK;
}

jf_status user_code_key(const jf_code_op *op, const code_role *role, const array_type *inputs,
                        const jf_dtype *data, char **key) {
    *key = NULL;
    TRY(check_op(op));
    buffer text = {0};
    scope names = {0};
    write_signature(op, inputs, data, &text);
    jf_status status = expand_parts(op, role, &names, &text);
    free_scope(&names);
    TRY(user_finish_text(status, &text, key));
    status = op->block ? JF_OK : user_check(*key, 0, make_source, NULL);
    if (status != JF_OK) {
        free(*key);
        *key = NULL;
        user_quote_error(op, role);
    }
    return status;
}

void user_quote_error(const jf_code_op *op, const code_role *role) {
    code_parts parts;
    user_host host = host_of(op, role, &parts);
    user_quote_line(&host);
}
