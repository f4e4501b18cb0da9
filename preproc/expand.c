/* The entry point, and the loop that runs a passage's pieces. It ends because all work is paid for
 * in steps: a piece, a round, a probe for a name, and bytes that are scanned, kept or expanded
 * without staying in the output. That bounds time and memory alike. */
#include "jfpp_internal.h"

#include <stdlib.h>

enum {
    BYTES_PER_STEP = 8
};

bool jfpp_spend(expander *state, size_t steps) {
    if (steps > state->step_limit - state->steps)
        return FAIL(state, "the expansion takes more than %zu steps", state->step_limit);
    state->steps += steps;
    return true;
}

bool jfpp_spend_bytes(expander *state, size_t bytes) {
    return jfpp_spend(state, bytes / BYTES_PER_STEP);
}

void *jfpp_take(expander *state, arena *memory, size_t size) {
    return jfpp_spend_bytes(state, size) ? jfpp_arena_take(memory, size) : NULL;
}

/* The result is NUL-terminated. */
bool jfpp_join(expander *state, arena *memory, slice first, slice second, slice *joined) {
    size_t length = first.length + second.length;
    char *copy = jfpp_take(state, memory, length + 1);
    if (!copy)
        return false;
    memcpy(copy, first.start, first.length);
    memcpy(copy + first.length, second.start, second.length);
    copy[length] = '\0';
    *joined = (slice){copy, length};
    return true;
}

bool jfpp_emit(expander *state, slice text) {
    if (text.length > state->output_limit - state->output.length)
        return FAIL(state, "the output is longer than %zu bytes", state->output_limit);
    return append(&state->output, text.start, text.length);
}

bool jfpp_emit_number(expander *state, int64_t value) {
    decimal room;
    return jfpp_emit(state, jfpp_decimal(&room, value));
}

/* Cuts the output back to an earlier length. */
bool jfpp_retract(expander *state, size_t length) {
    size_t dropped = state->output.length - length;
    state->output.length = length;
    return jfpp_spend_bytes(state, dropped) && jfpp_resume(state);
}

/* After a success, the caller lowers `depth` again. */
bool jfpp_descend(expander *state) {
    if (state->depth == JFPP_MAX_DEPTH)
        return FAIL(state, "expansions nest more than %d deep", JFPP_MAX_DEPTH);
    state->depth++;
    return true;
}

static bool run_piece(expander *state, source *where, const piece *next) {
    if (!jfpp_spend(state, 1) || (state->request->map_lines && !jfpp_mark(state, where, next)))
        return false;
    if (!next->run)
        return jfpp_emit(state, next->text);
    arena scratch = state->scratch;
    binding *bindings = state->bindings;
    bool ok = next->run(state, next);
    jfpp_unbind(state, bindings);
    jfpp_arena_rewind(&state->scratch, scratch);
    return ok;
}

static bool ends_with_sign(const piece *last) {
    return !last->run && (end_of(last->text)[-1] == '-' || end_of(last->text)[-1] == '+');
}

/* In an expression, a space after a sign keeps `5-@x` from reading as `5--3`. */
static bool run_pieces(expander *state, passage *text, bool is_expression) {
    if ((!text->pieces && !jfpp_parse(state, text)) || !jfpp_descend(state))
        return false;
    landmark site = state->site;
    bool ok = true;
    for (size_t i = 0; ok && i < text->piece_count; i++) {
        const piece *next = &text->pieces[i];
        ok = run_piece(state, text->source, next) &&
             (!is_expression || !ends_with_sign(next) || jfpp_emit(state, LITERAL(" ")));
        if (!ok)
            jfpp_trace(state, text->source, next);
    }
    state->site = site;
    state->depth--;
    return ok && jfpp_resume(state);
}

bool jfpp_run(expander *state, passage *text) {
    return run_pieces(state, text, false);
}

static bool capture(expander *state, passage *text, bool is_expression, slice *result) {
    if (!text->pieces && !jfpp_parse(state, text))
        return false;
    if (text->piece_count == 1 && !text->pieces->run) {
        *result = text->pieces->text;
        return jfpp_spend(state, 1 + result->length / BYTES_PER_STEP);
    }
    size_t start = state->output.length;
    if (!jfpp_spend(state, 1) || !run_pieces(state, text, is_expression))
        return false;
    slice expanded = {state->output.data + start, state->output.length - start};
    return jfpp_join(state, &state->scratch, expanded, LITERAL(""), result) &&
           jfpp_retract(state, start);
}

/* Expands without output. The result lasts as long as the running piece. */
bool jfpp_capture(expander *state, passage *text, slice *result) {
    return capture(state, text, false, result);
}

bool jfpp_capture_expression(expander *state, passage *text, slice *result) {
    return capture(state, text, true, result);
}

bool jfpp_capture_trimmed(expander *state, passage *text, slice *result) {
    if (!capture(state, text, false, result))
        return false;
    *result = trim(*result);
    return true;
}

bool jfpp_capture_name(expander *state, passage *text, slice *name) {
    return jfpp_capture_trimmed(state, text, name) &&
           (is_name(*name) || FAIL(state, "'%.*s' is not a name", QUOTE(*name)));
}

/* Just past the blanks after a backslash, if they end the line; otherwise just past the backslash.
 */
static const char *skip_continuation(const char *backslash, const char *end) {
    const char *at = backslash + 1;
    while (at < end && (*at == ' ' || *at == '\t'))
        at++;
    return at < end && (*at == '\n' || *at == '\r') ? at : backslash + 1;
}

/* Drops a byte-order mark and the blanks that hide a continued line's end, and makes every line end
 * a newline, so that nothing later meets the other forms. */
static bool normalize(expander *state, slice *text) {
    const slice mark = LITERAL("\xef\xbb\xbf");
    if (text->length >= mark.length && memcmp(text->start, mark.start, mark.length) == 0)
        *text = between(text->start + mark.length, end_of(*text));
    if (!memchr(text->start, '\r', text->length) && !memchr(text->start, '\\', text->length))
        return true;
    char *copy = jfpp_take(state, &state->lasting, text->length), *to = copy;
    if (!copy)
        return false;
    for (const char *at = text->start, *end = end_of(*text); at < end;) {
        at += *at == '\r' && at + 1 < end && at[1] == '\n';
        *to++ = (char)(*at == '\r' ? '\n' : *at);
        at = *at == '\\' ? skip_continuation(at, end) : at + 1;
    }
    *text = between(copy, to);
    return true;
}

/* `name` and `text` must last to the end of the expansion. */
passage *jfpp_open(expander *state, slice name, slice text, bool is_file) {
    struct {
        passage whole;
        source source;
    } *opened = jfpp_take(state, &state->lasting, sizeof *opened);
    if (!opened || !normalize(state, &text))
        return NULL;
    opened->source = (source){.name = name, .text = text, .is_file = is_file};
    opened->whole = (passage){.text = text, .source = &opened->source};
    if (is_file) {
        opened->source.older_file = state->files;
        state->files = &opened->source;
    }
    return &opened->whole;
}

static bool expand(expander *state, jfpp_result *result) {
    const jfpp_request *request = state->request;
    if (!request->text)
        return FAIL(state, "there is no text to expand");
    /* Scratch keeps its first chunk, or every piece would allocate and free one. */
    if (!jfpp_reserve(&state->output, 4096) || !jfpp_arena_take(&state->scratch, 0) ||
        !jfpp_load_definitions(state))
        return false;
    slice name = from_string(request->name ? request->name : DEFAULT_NAME);
    passage *text = jfpp_open(state, name, from_string(request->text), true);
    if (!text || !jfpp_run(state, text) || (request->map_lines && !jfpp_map_lines(state, result)))
        return false;
    state->output.data[state->output.length] = '\0';
    result->text = state->output.data;
    result->length = state->output.length;
    state->output.data = NULL;
    return true;
}

static void release(expander *state) {
    buffer *buffers[] = {&state->output,  &state->key,      &state->pieces,
                         &state->commas,  &state->brackets, &state->landmarks,
                         &state->message, &state->report,   &state->unknown_name};
    for (size_t i = 0; i < sizeof buffers / sizeof(buffer *); i++)
        free(buffers[i]->data);
    table *tables[] = {&state->globals, &state->locals, &state->macros, &state->templates,
                       &state->required};
    for (size_t i = 0; i < sizeof tables / sizeof(table *); i++)
        jfpp_table_free(tables[i]);
    jfpp_expression_free(&state->parsed);
    jfpp_arena_free(&state->lasting);
    jfpp_arena_free(&state->scratch);
}

bool jfpp_expand(const jfpp_request *request, jfpp_result *result) {
    expander state = {
        .request = request,
        .step_limit = request->step_limit ? request->step_limit : JFPP_DEFAULT_STEPS,
        .output_limit = request->output_limit ? request->output_limit : JFPP_DEFAULT_OUTPUT,
    };
    *result = (jfpp_result){0};
    bool ok = expand(&state, result);
    if (!ok)
        result->error = jfpp_finish_report(&state);
    release(&state);
    return ok;
}

void jfpp_result_free(jfpp_result *result) {
    free(result->text);
    free(result->error);
    free(result->origins);
    *result = (jfpp_result){0};
}
