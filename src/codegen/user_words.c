/* A user's C, reworded so that it means the same in each dialect of ops/plain/. words.ini there has
 * the names that are replaced. Lines stay as they are, so errors still name the user's. */
#include "codegen/user_internal.h"

#include "base/error.h"
#include "codegen/templates.h"

#include <stdlib.h>

#define PREFIX "jf_"
#define PRIMITIVE "jf_primitive"

typedef struct rewording {
    buffer text, needs;
    slice previous; /* the latest word, if only blanks have followed it */
} rewording;

static bool starts_with(slice word, slice start) {
    return word.length >= start.length && memcmp(word.start, start.start, start.length) == 0;
}

static bool require_word(rewording *state, slice word) {
    char name[64];
    snprintf(name, sizeof name, "plain/word/%.*s.jf", (int)word.length, word.start);
    bool known = template_find(name);
    if (known)
        user_print(&state->needs, "@require(%s)\n", name);
    return known;
}

/* `call` is what @expand_op puts after PRIMITIVE and its arity, such as "(exp_f32". */
static void require_op(rewording *state, const char *call) {
    slice name = name_at(call + (*call == '('), strchrnul(call, '\n'));
    const char *code = memrchr(name.start, '_', name.length);
    if (code && code + 2 < end_of(name))
        user_print(&state->needs, "@include(plain/op.jf, name=%.*s, K=%c, B=%.*s)\n",
                   (int)(code - name.start), name.start, code[1], (int)(end_of(name) - code - 2),
                   code + 2);
}

/* OpenCL's long long has 128 bits, so both the type and the suffix lose their second half. */
static void put_word(rewording *state, slice word) {
    if (is_digit(*word.start)) {
        for (const char *at = word.start; at < end_of(word); at++)
            if (at == word.start || *at != at[-1] || (*at != 'l' && *at != 'L'))
                append(&state->text, at, 1);
    } else if (!same(word, LITERAL("long")) || !same(word, state->previous)) {
        if (require_word(state, word) && !starts_with(word, LITERAL(PREFIX)))
            user_print(&state->text, PREFIX);
        if (starts_with(word, LITERAL(PRIMITIVE)))
            require_op(state, end_of(word));
        append(&state->text, word.start, word.length);
    }
    state->previous = word;
}

jf_status user_reword(const char *text, char **portable, char **needs) {
    rewording state = {.previous = LITERAL("")};
    for (const char *at = text, *end = at + strlen(at), *next; at < end; at = next) {
        slice word = name_at(at, end);
        next = word.length ? end_of(word) : at + 1;
        if (word.length) {
            put_word(&state, word);
            continue;
        }
        const char *closed = *at == '"' || *at == '\'' ? user_skip_literal(at, end) : NULL;
        next = closed ? closed : next;
        if (*at == '?' && *skip_space(next, end) != ':' &&
            require_word(&state, LITERAL("jf_holds")))
            user_print(&state.text, " jf_holds ");
        if (!is_space(*at))
            state.previous = LITERAL("");
        append(&state.text, at, (size_t)(next - at));
    }
    jf_status status = user_finish_text(JF_OK, &state.text, portable);
    status = user_finish_text(status, &state.needs, needs);
    if (status != JF_OK) {
        free(*portable);
        *portable = NULL;
    }
    return status;
}
