/* The directives whose text comes from the host's callbacks: includes, ops and hooks. */
#include "jfpp_internal.h"

#include <stdlib.h>

/* Asks the host only once for a template, which is then parsed only once. Succeeds with NULL if
 * there is none. */
static bool find_template(expander *state, slice name, passage **found) {
    const jfpp_request *request = state->request;
    entry *known = jfpp_intern(state, &state->templates, name);
    if (!known)
        return false;
    if (!known->value && request->include) {
        const char *text = request->include(request->context, known->name);
        name.start = known->name;
        if (text && !(known->value = jfpp_open(state, name, from_string(text), true)))
            return false;
    }
    *found = known->value;
    return true;
}

typedef struct parameter {
    slice key, value;
} parameter;

static int compare_keys(const void *a, const void *b) {
    return compare_slices(((const parameter *)a)->key, ((const parameter *)b)->key);
}

/* They are sorted, so that the order in which they were written does not matter to @require. */
static bool read_parameters(expander *state, passage *arguments, size_t count,
                            parameter *parameters) {
    for (size_t i = 0; i < count; i++) {
        slice text;
        if (!jfpp_capture_trimmed(state, &arguments[i], &text))
            return false;
        const char *equals = memchr(text.start, '=', text.length);
        if (!equals || !is_name(trim(between(text.start, equals))))
            return FAIL(state, "expected key=value, not '%.*s'", QUOTE(text));
        parameters[i] =
            (parameter){trim(between(text.start, equals)), trim(between(equals + 1, end_of(text)))};
    }
    qsort(parameters, count, sizeof *parameters, compare_keys);
    for (size_t i = 1; i < count; i++)
        if (same(parameters[i - 1].key, parameters[i].key))
            return FAIL(state, "'%.*s' is given twice", QUOTE(parameters[i].key));
    return true;
}

/* No text holds a NUL, so that separates the parts beyond doubt. */
static bool add_to_key(buffer *key, slice part) {
    return append(key, part.start, part.length) && append(key, "", 1);
}

static bool mark_required(expander *state, slice name, const parameter *parameters, size_t count,
                          bool *is_new) {
    buffer *key = &state->key;
    bool ok = add_to_key(key, name);
    for (size_t i = 0; i < count; i++)
        ok = ok && add_to_key(key, parameters[i].key) && add_to_key(key, parameters[i].value);
    size_t before = state->required.count;
    ok = ok && jfpp_intern(state, &state->required, (slice){key->data, key->length});
    key->length = 0;
    *is_new = state->required.count > before;
    state->epoch += *is_new;
    return ok;
}

static bool include(expander *state, const piece *call, bool once) {
    size_t count = call->argument_count - 1;
    parameter *parameters = jfpp_take(state, &state->scratch, count * sizeof *parameters);
    slice name;
    passage *text;
    bool is_new = true;
    if (!parameters || !jfpp_capture_trimmed(state, &call->arguments[0], &name) ||
        !read_parameters(state, call->arguments + 1, count, parameters) ||
        (once && !mark_required(state, name, parameters, count, &is_new)))
        return false;
    if (!is_new)
        return true;
    if (!find_template(state, name, &text))
        return false;
    if (!text)
        return FAIL(state, "there is no template '%.*s'", QUOTE(name));
    for (size_t i = 0; i < count; i++)
        if (!jfpp_bind(state, parameters[i].key, parameters[i].value))
            return false;
    return jfpp_run(state, text);
}

bool jfpp_run_include(expander *state, const piece *call) {
    return include(state, call, false);
}

bool jfpp_run_require(expander *state, const piece *call) {
    return include(state, call, true);
}

/* A header that the host does not have is left for the C compiler to find. */
bool jfpp_run_hash_include(expander *state, const piece *call) {
    passage *text;
    if (!find_template(state, call->arguments[0].text, &text))
        return false;
    if (!text)
        return jfpp_emit(state, call->arguments[1].text);
    size_t start = state->output.length;
    return jfpp_run(state, text) && jfpp_retract(state, start);
}

static bool to_string(expander *state, slice text, const char **string) {
    if (!jfpp_join(state, &state->scratch, text, LITERAL(""), &text))
        return false;
    *string = text.start;
    return true;
}

/* Calls the host, and expands its answer as a text called `label`. */
static bool ask(expander *state, jfpp_callback *callback, const jfpp_call *question, slice label) {
    const char *error = NULL, *answer = callback(state->request->context, question, &error);
    if (!answer)
        return FAIL(state, "@%.*s: %s", QUOTE(label), error ? error : "the host gave no text");
    state->epoch++;
    slice copy;
    if (!jfpp_join(state, &state->lasting, from_string(answer), LITERAL(""), &copy))
        return false;
    passage *text = jfpp_open(state, label, copy, false);
    return text && jfpp_run(state, text);
}

bool jfpp_run_expand_op(expander *state, const piece *call) {
    static const char *const names[] = {"T", "a", "Ta", "b", "Tb", "c", "Tc"};
    size_t count = call->argument_count - 1;
    if (count % 2 == 0 || count > sizeof names / sizeof *names)
        return FAIL(state, "@expand_op takes 4, 6 or 8 arguments, not %zu", count + 1);
    if (!state->request->expand_op)
        return FAIL(state, "@expand_op needs an op table, and there is none here");
    const char **strings = jfpp_take(state, &state->scratch, (count + 1) * sizeof *strings);
    if (!strings)
        return false;
    for (size_t i = 0; i <= count; i++) {
        slice text;
        if (!jfpp_capture_trimmed(state, &call->arguments[i], &text) ||
            !to_string(state, text, &strings[i]))
            return false;
    }
    for (size_t i = 0; i < count; i++)
        if (!jfpp_bind(state, from_string(names[i]), from_string(strings[i + 1])))
            return false;
    jfpp_call question = {strings[0], strings + 1, count, "", ""};
    return ask(state, state->request->expand_op, &question, call->text);
}

const jfpp_hook *jfpp_find_hook(const expander *state, slice word) {
    for (size_t i = 0; i < state->request->hook_count; i++)
        if (same(word, from_string(state->request->hooks[i].word)))
            return &state->request->hooks[i];
    return NULL;
}

bool jfpp_run_hook(expander *state, const piece *call) {
    slice word = name_at(call->text.start, end_of(call->text));
    size_t count = call->argument_count;
    const char **strings = jfpp_take(state, &state->scratch, count * sizeof *strings);
    const jfpp_hook *hook = jfpp_find_hook(state, word);
    jfpp_call question = {.arguments = strings, .word = hook->word};
    if (!strings ||
        !to_string(state, between(end_of(word) + 1, end_of(call->text)), &question.name) ||
        !to_string(state, call->arguments[count].text, &question.statement))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!jfpp_spend_bytes(state, call->arguments[i].text.length) ||
            !to_string(state, trim(call->arguments[i].text), &strings[i]))
            return false;
    question.argument_count = count == 1 && !*strings[0] ? 0 : count;
    return ask(state, hook->run, &question, call->text);
}
