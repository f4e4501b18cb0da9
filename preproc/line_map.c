/* The map from output lines to source lines. Each piece leaves a landmark as it runs, and one walk
 * over the finished output turns them into an origin for each line. */
#include "jfpp_internal.h"

#include <stdlib.h>

static landmark *last_landmark(const expander *state) {
    const buffer *all = &state->landmarks;
    return all->length ? (landmark *)(all->data + all->length) - 1 : NULL;
}

/* Landmarks at or past the end of the output describe nothing any more. */
static bool add_landmark(expander *state, bool verbatim) {
    landmark mark = state->site;
    mark.offset = state->output.length;
    mark.verbatim = verbatim;
    for (const landmark *last; (last = last_landmark(state)) && last->offset >= mark.offset;)
        state->landmarks.length -= sizeof mark;
    return jfpp_spend_bytes(state, sizeof mark) && append(&state->landmarks, &mark, sizeof mark);
}

bool jfpp_mark(expander *state, source *where, const piece *next) {
    if (where->is_file)
        state->site = (landmark){.source = where, .position = next->position};
    return add_landmark(state, where->is_file && !next->run);
}

/* What comes next stems from the running piece again, and not from its arguments. */
bool jfpp_resume(expander *state) {
    return !state->request->map_lines || !state->site.source || add_landmark(state, false);
}

static const char *next_line(const char *at, const char *end) {
    const char *newline = memchr(at, '\n', (size_t)(end - at));
    return newline ? newline + 1 : end;
}

static size_t count_lines(slice text) {
    size_t count = 0;
    for (const char *at = text.start; at < end_of(text); at = next_line(at, end_of(text)))
        count++;
    return count;
}

static bool index_lines(expander *state, source *file) {
    file->line_count = count_lines(file->text);
    file->line_starts = jfpp_take(state, &state->lasting, file->line_count * sizeof(char *));
    if (!file->line_starts)
        return false;
    const char *at = file->text.start;
    for (size_t i = 0; i < file->line_count; i++, at = next_line(at, end_of(file->text)))
        file->line_starts[i] = at;
    return true;
}

static size_t line_of(const source *file, const char *position) {
    size_t low = 0, high = file->line_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (file->line_starts[middle] <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool jfpp_map_lines(expander *state, jfpp_result *result) {
    slice output = {state->output.data, state->output.length};
    size_t count = count_lines(output), size = count * sizeof(jfpp_origin);
    if (!count)
        return true;
    for (source *file = state->files; file; file = file->older_file) {
        size += file->name.length + 1;
        if (!index_lines(state, file))
            return false;
    }
    /* The names follow the origins in one block, so that they outlive the request. */
    jfpp_origin *origins = jfpp_spend_bytes(state, size) ? malloc(size) : NULL;
    if (!origins)
        return false;
    char *names = (char *)(origins + count);
    for (source *file = state->files; file; file = file->older_file) {
        file->mapped_name = memcpy(names, file->name.start, file->name.length);
        names += file->name.length;
        *names++ = '\0';
    }

    const landmark *mark = (const landmark *)state->landmarks.data, *last = last_landmark(state);
    const char *at = output.start;
    for (size_t i = 0; i < count; i++) {
        const char *next = next_line(at, end_of(output));
        size_t offset = (size_t)(skip_space(at, next - 1) - output.start);
        while (mark < last && mark[1].offset <= offset)
            mark++;
        const char *position = mark->position + (mark->verbatim ? offset - mark->offset : 0);
        origins[i] = (jfpp_origin){mark->source->mapped_name, line_of(mark->source, position)};
        at = next;
    }
    result->origins = origins;
    result->origin_count = count;
    return true;
}
