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

/* libtcc's parser recurses with no limit of its own. */
static bool nests_too_deeply(const char *source) {
    int brackets = 0, operators = 0;
    for (const char *at = source; *at; at++) {
        switch (*at) {
        case '(':
        case '[':
        case '{':
            brackets++;
            operators = 0;
            break;
        case ')':
        case ']':
        case '}':
            brackets -= brackets > 0;
            operators = 0;
            break;
        case '+':
        case '-':
        case '!':
        case '~':
        case '*':
        case '&':
            operators++;
            break;
        case ' ':
        case '\t':
        case '\n':
            break;
        default:
            operators = 0;
            at = skip_comment_or_literal(at);
        }
        if (brackets + operators > TINY_MAX_NESTING)
            return true;
    }
    return false;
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
