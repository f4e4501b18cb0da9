/* Error reports. A failure only states its message. The report is written as the failure unwinds:
 * the innermost piece gives the place and the caret, and each one around it a line of the trail. */
#include "jfpp_internal.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    TRAIL_LIMIT = 16, /* lines; past it, only the outermost piece is still named */
    CONTEXT = 100,    /* bytes of the line shown on each side of the caret */
};

static void print_list(buffer *to, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    if (length >= 0 && jfpp_reserve(to, (size_t)length))
        to->length += (size_t)vsnprintf(to->data + to->length, (size_t)length + 1, format, again);
    va_end(again);
}

__attribute__((format(printf, 2, 3))) static void print(buffer *to, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_list(to, format, arguments);
    va_end(arguments);
}

/* Adds to the message. */
void jfpp_complain(expander *state, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_list(&state->message, format, arguments);
    va_end(arguments);
}

static bool continues_character(char c) {
    return ((unsigned char)c & 0xc0) == 0x80;
}

/* Columns count characters of UTF-8. */
static void print_place(expander *state, const source *where, const char *position) {
    size_t line = 1, column = 1;
    for (const char *at = where->text.start; at < position; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + !continues_character(*at);
    }
    state->traced_bytes += (size_t)(position - where->text.start);
    print(&state->report, where->is_file ? "%.*s:%zu:%zu" : "<%.*s>:%zu:%zu",
          (int)where->name.length, where->name.start, line, column);
}

/* The caret's line repeats the tabs above it, so it lines up at any tab width. */
static void print_caret(buffer *to, slice text, const char *position) {
    const char *start = position, *end = position;
    while (start > text.start && start[-1] != '\n' && position - start < CONTEXT)
        start--;
    while (continues_character(*start) && start < position)
        start++;
    while (end < end_of(text) && *end != '\n' && end - position < CONTEXT)
        end++;
    while (end > position && end < end_of(text) && continues_character(*end))
        end--;
    print(to, "\n    %.*s\n    ", (int)(end - start), start);
    for (const char *at = start; at < position; at++)
        if (!continues_character(*at))
            append(to, *at == '\t' ? "\t" : " ", 1);
    print(to, "^");
}

void jfpp_trace(expander *state, const source *where, const piece *failed) {
    buffer *report = &state->report;
    if (!state->message.length)
        return;
    size_t position = state->trail_length++;
    if (position == 0) {
        print_place(state, where, failed->position);
        print(report, ": error: %s", state->message.data);
        print_caret(report, where->text, failed->position);
        return;
    }
    if (position > TRAIL_LIMIT && state->depth > 1)
        return;
    if (position > TRAIL_LIMIT + 1)
        print(report, "\n  ... %zu more", position - TRAIL_LIMIT - 1);
    if (failed->text.length)
        print(report, "\n  in %c%.*s at ", *failed->position, QUOTE(failed->text));
    else
        print(report, "\n  in %s at ", failed->position[1] == '(' ? "@(...)" : "@{...}");
    print_place(state, where, failed->position);
}

/* Takes back a failure, so that the expansion can go on. The work of reporting it is paid for. */
bool jfpp_forgive(expander *state) {
    size_t wasted = state->traced_bytes + state->report.length;
    state->message.length = state->report.length = state->unknown_name.length = 0;
    state->trail_length = state->traced_bytes = 0;
    return !state->message.failed && !state->report.failed && jfpp_spend_bytes(state, wasted);
}

/* The caller owns the result. NULL means that memory ran out, now or earlier. */
char *jfpp_finish_report(expander *state) {
    if (!state->message.length)
        return NULL;
    if (!state->trail_length)
        print(&state->report, "%s: error: %s",
              state->request->name ? state->request->name : DEFAULT_NAME, state->message.data);
    if (state->message.failed || state->report.failed)
        return NULL;
    char *report = state->report.data;
    state->report.data = NULL;
    return report;
}
