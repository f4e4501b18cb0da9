/* Cuts a passage into pieces: plain text, @ forms, and the # lines that matter here. It goes one
 * level deep; arguments are passages of their own, parsed if they are ever expanded. A syntax
 * error becomes a last piece that fails, so errors come in the order of the text. */
#include "jfpp_internal.h"

typedef struct parser {
    expander *state;
    source *source;
    const char *end;
    piece piece;      /* the one being made; it stays without a handler if nothing is to run */
    const char *next; /* where plain text resumes after it */
} parser;

static bool run_syntax_error(expander *state, const piece *call) {
    return FAIL(state, "%s", call->text.start);
}

static bool syntax_error(parser *in, const char *message) {
    in->piece.run = run_syntax_error;
    in->piece.text = from_string(message);
    in->next = in->end;
    return true;
}

static void set_argument(parser *in, size_t index, const char *start, const char *end) {
    in->piece.arguments[index] = (passage){.text = between(start, end), .source = in->source};
}

static bool make_arguments(parser *in, size_t count, size_t extra) {
    in->piece.argument_count = count;
    in->piece.arguments =
        jfpp_take(in->state, &in->state->lasting, (count + extra) * sizeof(passage));
    return in->piece.arguments != NULL;
}

static bool single_argument(parser *in, handler *run, const char *start, const char *end) {
    if (!make_arguments(in, 1, 0))
        return false;
    in->piece.run = run;
    set_argument(in, 0, start, end);
    return true;
}

static bool parse_bracketed(parser *in, const char *opener) {
    const char *closer = jfpp_find_closer(opener, in->end);
    if (!closer)
        return syntax_error(in, *opener == '(' ? "'(' is never closed" : "'{' is never closed");
    in->next = closer + 1;
    return single_argument(in, *opener == '(' ? jfpp_run_group : jfpp_run_value, opener + 1,
                           closer);
}

static bool parse_call(parser *in, handler *run, const char *opener) {
    const char *closer;
    if (!jfpp_split(in->state, opener, in->end, &closer))
        return false;
    if (!closer)
        return syntax_error(in, "'(' is never closed");
    const char *const *commas = (const char *const *)in->state->commas.data;
    size_t count = in->state->commas.length / sizeof *commas + 1;
    size_t rest = in->piece.directive ? in->piece.directive->rest : 0;
    bool has_rest = rest && rest < count;
    if (!make_arguments(in, count, has_rest || run == jfpp_run_hook))
        return false;
    for (size_t i = 0; i < count; i++)
        set_argument(in, i, (i ? commas[i - 1] : opener) + 1, i + 1 < count ? commas[i] : closer);
    if (has_rest)
        set_argument(in, count, commas[rest - 1] + 1, closer);
    in->piece.run = run;
    in->next = closer + 1;
    return true;
}

static bool parse_hook(parser *in) {
    const char *at = in->next;
    while (at < in->end && (*at == '.' || is_name_character(*at)))
        at++;
    in->piece.text = between(in->piece.text.start, at);
    if (at == in->end || *at != '(')
        return syntax_error(in, "expected '(' after the hook's name");
    if (!parse_call(in, jfpp_run_hook, at))
        return false;
    if (in->piece.run != jfpp_run_hook)
        return true;
    const char *start = skip_space(in->next, in->end);
    in->next = jfpp_find_statement_end(start, in->end);
    if (!in->next)
        return syntax_error(in, "expected a statement or a block after the hook");
    set_argument(in, in->piece.argument_count, start, in->next);
    return true;
}

static bool parse_form(parser *in, const char *at) {
    if (at[1] == '@') {
        in->next = at + 2;
        return true;
    }
    slice name = in->piece.text = name_at(at + 1, in->end);
    if (at[1] == '(' || at[1] == '{')
        return parse_bracketed(in, at + 1);
    if (!name.length)
        return syntax_error(in, "expected a name, '(', '{' or '@' after '@'");
    in->next = end_of(name);
    if (in->next < in->end && *in->next == '(') {
        in->piece.directive = jfpp_find_directive(name);
        return parse_call(in, in->piece.directive ? jfpp_run_directive : jfpp_run_index, in->next);
    }
    if (in->next < in->end && *in->next == '.' && jfpp_find_hook(in->state, name))
        return parse_hook(in);
    in->piece.run = jfpp_run_name;
    return true;
}

/* #else and #endif take one space or newline with them. */
static const char *after_word(slice word, const char *end) {
    const char *at = end_of(word);
    return at + (at < end && (*at == ' ' || *at == '\n'));
}

/* The arguments are the name and the two branches. If #elif follows the first branch, the rest is
 * for the C compiler to decide: a fourth argument holds it, from the "if" of "#elif" on. */
static bool parse_conditional(parser *in, const char *name) {
    const char *end = in->end, *name_end = name;
    while (name_end < end && !is_space(*name_end) && *name_end != '/')
        name_end++;
    const char *body = jfpp_find_line_end(name_end, end);
    body += body < end;

    const char *middle = jfpp_find_branch_end(body, end), *last = middle;
    for (bool after_else = false; last && !same(jfpp_hash_word(last, end), LITERAL("endif"));) {
        if (after_else)
            return syntax_error(in, "this conditional has a branch after its #else");
        after_else = same(jfpp_hash_word(last, end), LITERAL("else"));
        last = jfpp_find_branch_end(last + 1, end);
    }
    if (!last)
        return syntax_error(in, "this conditional has no #endif");

    slice word = jfpp_hash_word(middle, end);
    bool has_elif = same(word, LITERAL("elif"));
    if (!make_arguments(in, 3 + has_elif, 0))
        return false;
    in->piece.run = jfpp_run_hash_ifdef;
    in->next = after_word(jfpp_hash_word(last, end), end);
    set_argument(in, 0, name, name_end);
    set_argument(in, 1, body, middle);
    set_argument(in, 2, middle == last ? last : after_word(word, end), last);
    if (has_elif)
        set_argument(in, 3, word.start + strlen("el"), in->next);
    return true;
}

/* The arguments are the header's name, and the directive with its newline. */
static bool parse_hash_include(parser *in, const char *quote) {
    const slice suffix = LITERAL("defs.h\"");
    const char *after = jfpp_skip_token(quote, in->end);
    if ((size_t)(after - quote) <= suffix.length ||
        !same(between(after - suffix.length, after), suffix))
        return true;
    if (!make_arguments(in, 2, 0))
        return false;
    in->piece.run = jfpp_run_hash_include;
    in->next = after + (after < in->end && *after == '\n');
    set_argument(in, 0, quote + 1, after - 1);
    set_argument(in, 1, in->piece.position, in->next);
    return true;
}

/* Leaves `next` NULL if the line is only text. */
static bool parse_hash(parser *in, const char *at) {
    slice word = in->piece.text = jfpp_hash_word(at, in->end);
    const char *operand = jfpp_hash_word(end_of(word) - 1, in->end).start;
    bool is_define = same(word, LITERAL("define"));
    if (is_define || same(word, LITERAL("undef"))) {
        in->next = jfpp_find_line_end(operand, in->end);
        return single_argument(in, is_define ? jfpp_run_hash_define : jfpp_run_hash_undef,
                               end_of(word), in->next);
    }
    if ((same(word, LITERAL("ifdef")) || same(word, LITERAL("ifndef"))) && in->end - operand >= 3 &&
        memcmp(operand, "JIT", 3) == 0)
        return parse_conditional(in, operand);
    if (same(word, LITERAL("include")) && operand < in->end && *operand == '"')
        return parse_hash_include(in, operand);
    return true;
}

/* Sets `next` if what starts at `at` is not plain text. */
static bool parse_piece(parser *in, const char *at) {
    in->piece = (piece){.position = at};
    in->next = NULL;
    if (at + 1 == in->end)
        return true;
    if (*at == '@')
        return parse_form(in, at);
    if (*at == '#')
        return parse_hash(in, at);
    if (*at == '/' && (at[1] == '/' || at[1] == '*') &&
        !(in->next = jfpp_skip_comment(at, in->end)))
        return syntax_error(in, "the comment never ends");
    return true;
}

static bool add_text(buffer *pieces, const char *start, const char *end) {
    return start == end ||
           append(pieces, &(piece){.position = start, .text = between(start, end)}, sizeof(piece));
}

bool jfpp_parse(expander *state, passage *text) {
    static const bool is_special[256] = {
        ['@'] = true, ['#'] = true, ['/'] = true, ['"'] = true, ['\''] = true, ['\\'] = true};
    parser in = {.state = state, .source = text->source, .end = end_of(text->text)};
    buffer *pieces = &state->pieces;
    pieces->length = 0;
    if (!jfpp_spend_bytes(state, text->text.length))
        return false;

    const char *plain = text->text.start;
    for (const char *at = plain; at < in.end;) {
        if (!is_special[(unsigned char)*at]) {
            at++;
            continue;
        }
        if (!parse_piece(&in, at))
            return false;
        if (!in.next) {
            at = jfpp_skip_token(at, in.end);
            continue;
        }
        if (!jfpp_spend(state, 1) || !add_text(pieces, plain, at) ||
            (in.piece.run && !append(pieces, &in.piece, sizeof in.piece)))
            return false;
        plain = at = in.next;
    }
    if (!add_text(pieces, plain, in.end))
        return false;

    piece *kept = jfpp_take(state, &state->lasting, pieces->length);
    if (!kept)
        return false;
    if (pieces->length)
        memcpy(kept, pieces->data, pieces->length);
    text->pieces = kept;
    text->piece_count = pieces->length / sizeof *kept;
    return true;
}
