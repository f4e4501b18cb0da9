/* What the preprocessor's files share.
 *
 * A `passage` is a stretch of template: a whole text, or one argument. The first time that it is
 * expanded, parse.c cuts it into `piece`s, so a loop's body is scanned once and a branch that is
 * not taken is never parsed. expand.c runs the pieces, which append to one output buffer. A piece
 * that needs an argument's value expands it there too, and takes it back off.
 *
 * Functions return false or NULL on failure. If `message` is then empty, memory ran out. */
#ifndef JFPP_INTERNAL_H
#define JFPP_INTERNAL_H

#include "jfpp.h"
#include "jfpp_expression.h"
#include "jfpp_storage.h"

typedef struct expander expander;
typedef struct piece piece;

typedef struct source {
    slice name, text;
    bool is_file; /* the request's text or an included one, as against a definition or the like */
    struct source *older_file;
    const char *mapped_name; /* this and the rest are filled for the line map */
    const char **line_starts;
    size_t line_count;
} source;

typedef struct passage {
    slice text;
    source *source;
    const piece *pieces; /* NULL until parsed */
    size_t piece_count;
    const jfpp_expression *expression; /* kept if the passage is one and has no @ forms */
} passage;

/* Scratch memory taken and names bound by a handler are given up when it returns. */
typedef bool handler(expander *state, const piece *call);

typedef struct directive {
    const char *name;
    handler *run;
    size_t least, most; /* arguments */
    size_t rest;        /* if not 0, the argument at this position takes all the commas after it */
    bool yields;        /* to a tensor of the same name */
} directive;

struct piece {
    handler *run;         /* NULL for plain text */
    const char *position; /* in the source */
    slice text;           /* the plain text, the name after @ or #, or a syntax error's message */
    const directive *directive;
    passage *arguments; /* followed by a directive's rest, or a hook's statement */
    size_t argument_count;
};

typedef struct definition {
    slice text;
    passage *body; /* NULL if `text` needs no expanding */
} definition;

typedef struct macro {
    definition value;
    slice *parameters; /* NULL if it has no parentheses */
    size_t parameter_count;
} macro;

/* A name that lasts for one piece: a loop's variable, or an argument of @include. */
typedef struct binding {
    definition value;
    size_t entry; /* in `locals` */
    int level;    /* how many @each were open when it was made */
    struct binding *shadowed, *older;
} binding;

/* A definition that is being expanded. */
typedef struct visit {
    slice name;
    const definition *value;
    size_t epoch;
    const struct visit *outer;
} visit;

/* From `offset` on, the output stems from `position`; and byte for byte, if `verbatim`. */
typedef struct landmark {
    size_t offset;
    source *source;
    const char *position;
    bool verbatim;
} landmark;

struct expander {
    const jfpp_request *request;
    buffer output;
    size_t output_limit, step_limit, steps;
    int depth;

    arena lasting, scratch;
    table globals, locals, macros, templates, required;
    binding *bindings;
    uint64_t local_lengths; /* a bit for each length of name in `locals`; it spares most probes */
    slice records[JFPP_MAX_EACH]; /* the prefix of each open @each, such as "stage0_" */
    int level;
    const visit *visits;
    size_t epoch; /* moves on whenever the same text might come to expand differently */

    /* Work space for functions that call nothing else which uses it. */
    buffer key, pieces, commas, brackets;
    jfpp_expression parsed;

    source *files;
    landmark site; /* the innermost piece that stands in a file */
    buffer landmarks;

    buffer message, unknown_name, report;
    size_t trail_length, traced_bytes;
};

#define DEFAULT_NAME "<template>"

/* For "%.*s". Messages quote no more than the start of a long text. */
#define QUOTE(text) (int)((text).length < 200 ? (text).length : 200), (text).start

/* expand.c */
bool jfpp_spend(expander *state, size_t steps);
bool jfpp_spend_bytes(expander *state, size_t bytes);
void *jfpp_take(expander *state, arena *memory, size_t size);
bool jfpp_join(expander *state, arena *memory, slice first, slice second, slice *joined);
bool jfpp_emit(expander *state, slice text);
bool jfpp_emit_number(expander *state, int64_t value);
bool jfpp_retract(expander *state, size_t length);
bool jfpp_descend(expander *state);
bool jfpp_run(expander *state, passage *text);
bool jfpp_capture(expander *state, passage *text, slice *result);
bool jfpp_capture_expression(expander *state, passage *text, slice *result);
bool jfpp_capture_trimmed(expander *state, passage *text, slice *result);
bool jfpp_capture_name(expander *state, passage *text, slice *name);
passage *jfpp_open(expander *state, slice name, slice text, bool is_file);

/* scan.c */
const char *jfpp_skip_comment(const char *at, const char *end);
const char *jfpp_skip_token(const char *at, const char *end);
const char *jfpp_find_closer(const char *opener, const char *end);
bool jfpp_split(expander *state, const char *opener, const char *end, const char **closer);
slice jfpp_hash_word(const char *hash, const char *end);
const char *jfpp_find_line_end(const char *at, const char *end);
const char *jfpp_find_branch_end(const char *at, const char *end);
const char *jfpp_find_statement_end(const char *at, const char *end);

/* parse.c */
bool jfpp_parse(expander *state, passage *text);

/* scope.c */
bool jfpp_load_definitions(expander *state);
entry *jfpp_intern(expander *state, table *names, slice name);
bool jfpp_look_up(expander *state, slice name, const definition **found);
bool jfpp_look_up_any(expander *state, slice name, const definition **found);
bool jfpp_define(expander *state, slice name, slice text);
definition *jfpp_bind(expander *state, slice name, slice text);
void jfpp_unbind(expander *state, binding *kept);
bool jfpp_emit_definition(expander *state, slice name);
bool jfpp_evaluate(expander *state, passage *text, int64_t *value);
bool jfpp_evaluate_name(expander *state, slice name, int64_t *value);

/* directives.c */
const directive *jfpp_find_directive(slice name);
handler jfpp_run_directive, jfpp_run_name, jfpp_run_value, jfpp_run_group;

/* tensors.c */
bool jfpp_is_tensor(expander *state, slice name, bool *answer);
handler jfpp_run_index, jfpp_run_alias;

/* macros.c */
handler jfpp_run_define, jfpp_run_expand_macro, jfpp_run_hash_define, jfpp_run_hash_undef,
    jfpp_run_hash_ifdef;

/* host.c */
const jfpp_hook *jfpp_find_hook(const expander *state, slice word);
handler jfpp_run_include, jfpp_run_require, jfpp_run_hash_include, jfpp_run_expand_op,
    jfpp_run_hook;

/* report.c */
__attribute__((format(printf, 2, 3))) void jfpp_complain(expander *state, const char *format, ...);
#define FAIL(state, ...) (jfpp_complain(state, __VA_ARGS__), false)
void jfpp_trace(expander *state, const source *where, const piece *failed);
bool jfpp_forgive(expander *state);
char *jfpp_finish_report(expander *state);

/* line_map.c */
bool jfpp_mark(expander *state, source *where, const piece *next);
bool jfpp_resume(expander *state);
bool jfpp_map_lines(expander *state, jfpp_result *result);

#endif
