/* Where templates meet C's own preprocessor: recording macros, expanding them on request, and the
 * conditionals on JIT names. Macros are otherwise left for the C compiler. */
#include "jfpp_internal.h"

/* A lasting copy with continued lines joined. */
static bool splice_lines(expander *state, slice *text) {
    char *copy = jfpp_take(state, &state->lasting, text->length), *to = copy;
    if (!copy)
        return false;
    for (const char *at = text->start, *end = end_of(*text); at < end; at++) {
        if (*at == '\\' && at + 1 < end && at[1] == '\n')
            at++;
        else
            *to++ = *at;
    }
    *text = between(copy, to);
    return true;
}

/* `text` is what follows the name: parameters, if a '(' comes first, and a body. */
static macro *read_macro(expander *state, slice name, slice text) {
    macro *made = jfpp_take(state, &state->lasting, sizeof *made);
    if (!made || !splice_lines(state, &text))
        return NULL;
    *made = (macro){.value.text = trim(text)};
    const char *closer = NULL;
    if (text.length && *text.start == '(' && !jfpp_split(state, text.start, end_of(text), &closer))
        return NULL;
    if (!closer)
        return made;

    const char *const *commas = (const char *const *)state->commas.data;
    size_t count = state->commas.length / sizeof *commas + 1;
    if (!(made->parameters = jfpp_take(state, &state->lasting, count * sizeof(slice))))
        return NULL;
    for (size_t i = 0; i < count; i++)
        made->parameters[i] =
            trim(between((i ? commas[i - 1] : text.start) + 1, i + 1 < count ? commas[i] : closer));
    made->parameter_count = count == 1 && !made->parameters->length ? 0 : count;
    made->value.text = trim(between(closer + 1, end_of(text)));
    if (!jfpp_join(state, &state->lasting, name, LITERAL(""), &name) ||
        !(made->value.body = jfpp_open(state, name, made->value.text, false)))
        return NULL;
    return made;
}

/* NULL forgets the name. */
static bool record(expander *state, slice name, macro *value) {
    entry *recorded = jfpp_intern(state, &state->macros, name);
    if (!recorded)
        return false;
    recorded->value = value;
    state->epoch++;
    return true;
}

static slice first_name(slice line) {
    return name_at(skip_space(line.start, end_of(line)), end_of(line));
}

static bool record_line(expander *state, slice line) {
    slice name = first_name(line);
    if (!name.length)
        return true;
    macro *made = read_macro(state, name, between(end_of(name), end_of(line)));
    return made && record(state, name, made);
}

static size_t parameter_position(const macro *of, slice name) {
    size_t position = 0;
    while (position < of->parameter_count && !same(of->parameters[position], name))
        position++;
    return position;
}

/* Copies the # and its word, then expands the rest. `line` lasts until the next output. */
static bool pass_line(expander *state, const piece *call, slice *line) {
    if (!jfpp_emit(state, between(call->position, end_of(call->text))))
        return false;
    size_t start = state->output.length;
    if (!jfpp_run(state, call->arguments))
        return false;
    *line = (slice){state->output.data + start, state->output.length - start};
    return true;
}

/* A macro with parameters is recorded as written, since its @ forms may depend on its arguments.
 * If one needs a parameter's value, only @expand_macro can use the macro, and the line is copied
 * as it stands. */
bool jfpp_run_hash_define(expander *state, const piece *call) {
    slice written = call->arguments->text, name = first_name(written), line;
    slice rest = between(end_of(name), end_of(written));
    if (!name.length || !rest.length || *rest.start != '(' || !memchr(rest.start, '@', rest.length))
        return jfpp_spend_bytes(state, written.length) && pass_line(state, call, &line) &&
               record_line(state, line);

    macro *made = read_macro(state, name, rest);
    size_t start = state->output.length;
    if (!made)
        return false;
    if (!pass_line(state, call, &line)) {
        slice unknown = {state->unknown_name.data, state->unknown_name.length};
        if (!unknown.length || parameter_position(made, unknown) == made->parameter_count)
            return false;
        if (!jfpp_forgive(state) || !jfpp_retract(state, start) ||
            !jfpp_emit(state, between(call->position, end_of(written))))
            return false;
    }
    return record(state, name, made);
}

bool jfpp_run_hash_undef(expander *state, const piece *call) {
    slice line;
    return pass_line(state, call, &line) && record(state, first_name(line), NULL);
}

bool jfpp_run_hash_ifdef(expander *state, const piece *call) {
    slice name;
    const definition *found;
    if (!jfpp_capture_name(state, &call->arguments[0], &name) ||
        !jfpp_look_up_any(state, name, &found))
        return false;
    if ((found != NULL) == same(call->text, LITERAL("ifdef")))
        return jfpp_run(state, &call->arguments[1]);
    if (call->argument_count == 3)
        return jfpp_run(state, &call->arguments[2]);
    return jfpp_emit(state, LITERAL("#")) && jfpp_run(state, &call->arguments[3]);
}

static bool emit_continued(expander *state, slice text) {
    for (const char *newline; (newline = memchr(text.start, '\n', text.length));) {
        if (!jfpp_emit(state, between(text.start, newline)) || !jfpp_emit(state, LITERAL(" \\\n")))
            return false;
        text = between(newline + 1, end_of(text));
    }
    return jfpp_emit(state, text);
}

bool jfpp_run_define(expander *state, const piece *call) {
    slice key, value = LITERAL("");
    if (!jfpp_capture_trimmed(state, &call->arguments[0], &key) ||
        (call->argument_count > 1 &&
         !jfpp_capture(state, &call->arguments[call->argument_count], &value)))
        return false;
    slice name = first_name(key), line;
    bool has_parameters = name.length < key.length && *end_of(name) == '(';
    if (!name.length || (name.length < key.length && !has_parameters))
        return FAIL(state, "'%.*s' is not a name", QUOTE(key));
    const definition *found;
    if (!jfpp_look_up_any(state, name, &found))
        return false;
    if (found)
        return FAIL(state, "'%.*s' is already defined", QUOTE(name));
    bool recorded = has_parameters ? jfpp_join(state, &state->scratch, key, value, &line) &&
                                         record_line(state, line)
                                   : jfpp_define(state, name, value);
    return recorded && jfpp_emit(state, LITERAL("#define ")) && emit_continued(state, key) &&
           (call->argument_count == 1 || jfpp_emit(state, LITERAL(" "))) &&
           emit_continued(state, value);
}

/* Emits the body with its parameters replaced, except in literals and comments. */
static bool substitute(expander *state, const macro *of, const slice *values) {
    for (const char *at = of->value.text.start, *end = end_of(of->value.text); at < end;) {
        slice token = name_at(at, end);
        size_t position = token.length ? parameter_position(of, token) : of->parameter_count;
        if (!token.length)
            token = between(at, jfpp_skip_token(at, end));
        if (!jfpp_spend(state, 1 + position * (1 + token.length / 32)) ||
            !jfpp_emit(state, position < of->parameter_count ? values[position] : token))
            return false;
        at = end_of(token);
    }
    return true;
}

bool jfpp_run_expand_macro(expander *state, const piece *call) {
    slice name;
    if (!jfpp_capture_name(state, &call->arguments[0], &name))
        return false;
    const entry *recorded = jfpp_table_find(&state->macros, name, jfpp_hash(name));
    if ((!recorded || !recorded->value) && call->argument_count == 1)
        return jfpp_emit_definition(state, name);
    if (!recorded || !recorded->value)
        return FAIL(state, "unknown macro '%.*s'", QUOTE(name));
    name.start = recorded->name;
    const macro *found = recorded->value;
    size_t count = call->argument_count - 1;
    if (count != found->parameter_count)
        return FAIL(state, "macro '%.*s' takes %zu argument%s, not %zu", QUOTE(name),
                    found->parameter_count, found->parameter_count == 1 ? "" : "s", count);
    slice *values = jfpp_take(state, &state->scratch, count * sizeof *values);
    if (!values)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!jfpp_capture_trimmed(state, &call->arguments[i + 1], &values[i]))
            return false;

    size_t start = state->output.length;
    if (!substitute(state, found, values))
        return false;
    slice text = {state->output.data + start, state->output.length - start};
    if (!jfpp_join(state, &state->lasting, text, LITERAL(""), &text) || !jfpp_retract(state, start))
        return false;
    passage *body = jfpp_open(state, name, text, false);
    return body && jfpp_run(state, body);
}
