/* Compiles source to an object with libtcc. */
#include "backend/backend.h"

#include "backend/enclosure.h"
#include "base/error.h"

#include <string.h>

/* The last character of the comment or literal that starts at `text`, or else `text` itself. */
static const char *skip_comment_or_literal(const char *text) {
    if (text[0] == '/' && text[1] == '/')
        return text + strcspn(text, "\n") - 1;
    if (text[0] == '/' && text[1] == '*') {
        const char *end = strstr(text + 2, "*/");
        return end ? end + 1 : text + strlen(text) - 1;
    }
    if (*text != '"' && *text != '\'')
        return text;
    const char *last = text;
    while (last[1] && last[1] != '\n') {
        last++;
        if (*last == *text)
            break;
        if (*last == '\\' && last[1])
            last++;
    }
    return last;
}

/* libtcc's parser recurses with no limit of its own, for each open bracket and for each prefix
 * operator whose operand is not yet complete. */
static bool nests_too_deeply(const char *source) {
    int depth_outside[TINY_MAX_NESTING + 1];
    int brackets = 0, depth = 0, operators = 0;
    for (const char *at = source; *at && depth + operators <= TINY_MAX_NESTING; at++) {
        const char *last = skip_comment_or_literal(at);
        bool is_comment = *at == '/' && last != at;
        if (strchr("+-!~*&", *at)) {
            operators++;
        } else if (!is_comment && !strchr(" \t\r\n", *at)) {
            if (strchr("([{", *at)) {
                /* The first of the operators may be a binary one. */
                depth_outside[brackets++] = depth;
                depth += operators > 1 ? operators : 1;
            } else if (strchr(")]}", *at) && brackets > 0) {
                depth = depth_outside[--brackets];
            }
            operators = 0;
        }
        at = last;
    }
    return depth + operators > TINY_MAX_NESTING;
}

static bool compile(TCCState *state, void *source) {
    return tcc_compile_string(state, source) == 0 && tcc_output_file(state, ENCLOSURE_FILE) == 0;
}

jf_status tiny_compile(const char *source, object_code *object) {
    *object = (object_code){0};
    if (nests_too_deeply(source))
        return fail(JF_ERROR_COMPILE, "cannot compile a kernel: it nests more than %d deep",
                    TINY_MAX_NESTING);
    enclosure_job job = {
        .failure = "cannot compile a kernel",
        .output_type = TCC_OUTPUT_OBJ,
        .work = compile,
        .context = (void *)source,
    };
    TRY(enclosure_run(&job));
    *object = job.output;
    return JF_OK;
}
