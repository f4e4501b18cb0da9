/* Finds where things end in C-like text: comments, literals, calls, lines, conditionals and
 * statements. Every search moves by whole tokens, so all agree on what is shielded. */
#include "jfpp_internal.h"

static bool starts_with(const char *at, const char *end, char first, char second) {
    return end - at >= 2 && at[0] == first && at[1] == second;
}

/* Returns `at` if no comment starts there, and NULL if one does and never ends. */
const char *jfpp_skip_comment(const char *at, const char *end) {
    if (starts_with(at, end, '/', '/')) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        return newline ? newline : end;
    }
    if (!starts_with(at, end, '/', '*'))
        return at;
    for (at += 2; (at = memchr(at, '*', (size_t)(end - at))); at++)
        if (starts_with(at, end, '*', '/'))
            return at + 2;
    return NULL;
}

/* A quote that is not closed on its line is an ordinary character. So is an apostrophe with no
 * other close behind it, which lets messages hold prose. */
static const char *skip_literal(const char *quote, const char *end) {
    if (*quote == '\'') {
        ptrdiff_t longest =
            starts_with(quote, end, '\'', '\\') ? sizeof "'\\U00000000'" - 1 : sizeof "'abcd'" - 1;
        if (end - quote > longest)
            end = quote + longest;
    }
    for (const char *at = quote + 1; at < end && *at != '\n'; at++) {
        if (*at == *quote)
            return at + 1;
        if (*at == '\\' && at + 1 < end)
            at++;
    }
    return quote + 1;
}

/* Passes a comment, a literal, or else a character. */
static inline const char *skip_token(const char *at, const char *end) {
    switch (*at) {
    case '"':
    case '\'':
        return skip_literal(at, end);
    case '/': {
        const char *after = jfpp_skip_comment(at, end);
        return after == at ? at + 1 : after ? after : end;
    }
    case '\\':
        /* Otherwise each escaped quote after an unclosed one would search the line again. */
        return at + (starts_with(at, end, '\\', '"') || starts_with(at, end, '\\', '\\') ? 2 : 1);
    case '#':
    case '@':
        return at + (starts_with(at, end, *at, *at) ? 2 : 1);
    default:
        return at + 1;
    }
}

const char *jfpp_skip_token(const char *at, const char *end) {
    return skip_token(at, end);
}

static char closer_of(char opener) {
    return (char)(opener == '(' ? ')' : opener == '[' ? ']' : '}');
}

/* Counts brackets of the opener's kind only. NULL if it is never closed. */
const char *jfpp_find_closer(const char *opener, const char *end) {
    char closer = closer_of(*opener);
    size_t open = 0;
    for (const char *at = opener; at < end; at = skip_token(at, end)) {
        if (*at == *opener)
            open++;
        else if (*at == closer && --open == 0)
            return at;
    }
    return NULL;
}

typedef struct bracket {
    size_t commas_length; /* of state->commas when it opened */
    char closer;
} bracket;

/* Leaves pointers to a call's own commas in state->commas. `*closer` is NULL if there is none.
 * Parentheses alone end a call, since a body may open a block that a later one closes. A brace or
 * a square bracket therefore shields commas only once its partner turns up. */
bool jfpp_split(expander *state, const char *opener, const char *end, const char **closer) {
    buffer *commas = &state->commas, *brackets = &state->brackets;
    commas->length = brackets->length = 0;
    *closer = NULL;
    for (const char *at = opener + 1; at < end; at = skip_token(at, end)) {
        if (*at == ')') {
            *closer = at;
            break;
        }
        if (*at == '(') {
            if (!(at = jfpp_find_closer(at, end)))
                break;
        } else if (*at == ',') {
            const char *comma = at;
            if (!append(commas, &comma, sizeof comma))
                return false;
        } else if (*at == '[' || *at == '{') {
            if (!append(brackets, &(bracket){commas->length, closer_of(*at)}, sizeof(bracket)))
                return false;
        } else if ((*at == ']' || *at == '}') && brackets->length) {
            const bracket *open = (const bracket *)(brackets->data + brackets->length) - 1;
            if (open->closer == *at) {
                commas->length = open->commas_length;
                brackets->length -= sizeof *open;
            }
        }
    }
    return true;
}

/* The name of the directive that a # starts. */
slice jfpp_hash_word(const char *hash, const char *end) {
    const char *at = hash + 1;
    while (at < end && (*at == ' ' || *at == '\t'))
        at++;
    return name_at(at, end);
}

/* The newline that ends a # line: not one after a backslash, or inside a comment or an @ form. */
const char *jfpp_find_line_end(const char *at, const char *end) {
    while (at < end && *at != '\n') {
        const char *next = starts_with(at, end, '\\', '\n') ? at + 2 : skip_token(at, end);
        if (*at == '@' && next == at + 1) {
            next = end_of(name_at(next, end));
            if (next < end && (*next == '(' || (*next == '{' && next == at + 1)))
                next = jfpp_find_closer(next, end);
        }
        at = next ? next : end;
    }
    return at;
}

/* The # of the #elif, #else or #endif that ends the branch which `at` is in, or NULL. */
const char *jfpp_find_branch_end(const char *at, const char *end) {
    size_t open = 0;
    for (; at < end; at = skip_token(at, end)) {
        if (*at != '#')
            continue;
        slice word = jfpp_hash_word(at, end);
        if (same(word, LITERAL("if")) || same(word, LITERAL("ifdef")) ||
            same(word, LITERAL("ifndef"))) {
            open++;
        } else if (same(word, LITERAL("endif"))) {
            if (open-- == 0)
                return at;
        } else if (!open && (same(word, LITERAL("else")) || same(word, LITERAL("elif")))) {
            return at;
        }
    }
    return NULL;
}

/* Between statements, a slash can only start a comment. */
static slice next_word(const char *at, const char *end) {
    while (at < end && (is_space(*at) || *at == '/'))
        at = skip_token(at, end);
    return name_at(at, end);
}

/* Just past the statement or block that starts at `at`, or NULL. */
const char *jfpp_find_statement_end(const char *at, const char *end) {
    bool awaits_while = same(name_at(at, end), LITERAL("do"));
    bool is_block = at < end && *at == '{';
    bool in_value = false; /* where braces hold an initialiser, and end nothing */
    for (; at < end; at = skip_token(at, end)) {
        bool is_form = starts_with(at, end, '@', '{');
        at += is_form;
        if ((*at == '(' || *at == '[' || *at == '{') && !(at = jfpp_find_closer(at, end)))
            return NULL;
        in_value |= *at == '=';
        if (*at != ';' && (*at != '}' || is_form || in_value))
            continue;
        slice word = next_word(at + 1, end);
        if (awaits_while && same(word, LITERAL("while")))
            awaits_while = false;
        else if (is_block || !same(word, LITERAL("else")))
            return at + 1;
        in_value = false;
    }
    return NULL;
}
