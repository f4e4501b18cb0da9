/* What the files behind user.h share. */
#ifndef JF_CODEGEN_USER_INTERNAL_H
#define JF_CODEGEN_USER_INTERNAL_H

#include "codegen/user.h"
#include "jfpp.h"
#include "jfpp_files.h"

/* ---- Expansion (user_expand.c) ---- */

/* The context of an expansion's callbacks. Its maker sets the first three fields, or leaves them.
 */
typedef struct user_host {
    const char *const *include_path;
    const jfpp_definition *parts; /* templates that come before any file, each under its name */
    size_t part_count;

    jfpp_files files;
    char answer[256]; /* @expand_op's latest template or complaint */
} user_host;

/* Adds ops, hooks and includes to the request. After a success, `result` is the caller's to free.
 */
jf_status user_expand(user_host *host, jfpp_request request, jfpp_result *result);

/* What @include finds. `context` is a user_host, and the text lasts until its files are freed. */
const char *user_find_template(void *context, const char *name);

bool user_is_identifier(const char *name);

/* Past the literal that starts at `at`, or NULL if the line ends first. */
const char *user_skip_literal(const char *at, const char *end);

void user_print(buffer *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Appends an embedded template's expansion. */
jf_status user_print_template(buffer *text, const jfpp_definition *definitions, size_t count,
                              const char *name);

/* Ends the string. Frees the buffer instead, if `status` or an earlier append is a failure. */
jf_status user_finish_text(jf_status status, buffer *text, char **string);

/* ---- The callbacks (user_ops.c, user_hooks.c) ---- */

#define USER_OP_TEMPLATES "scalar/op/"

jfpp_callback user_expand_op;

/* The hooks of this moment. `*hooks` is the caller's to free. */
jf_status user_list_hooks(jfpp_hook **hooks, size_t *count);

/* ---- The user's own lines (user_lines.c) ---- */

typedef struct user_line {
    slice text; /* without its newline */
    jfpp_origin origin;
} user_line;

/* Steps `line` through an expansion that has a line map, as `index` counts up from 0. */
bool user_read_line(const jfpp_result *expansion, size_t index, user_line *line);

/* Writes lines so that a C compiler counts them as their author did. Start it zeroed. */
typedef struct line_writer {
    buffer text;
    jfpp_origin counted; /* what the compiler takes the next line for, if it has a name */
    jfpp_origin last;    /* of the latest line written */
    bool continued;      /* that line ended in a backslash */
    bool ends_in_name;
} line_writer;

void user_write_line(line_writer *writer, user_line line);

/* Makes what follows, such as a closing bracket, count as part of the last line. */
void user_end_lines(line_writer *writer);

/* Whether the line is the #include of a header that the prelude stands for. */
bool user_includes_standard_header(slice line);

/* Adds the line that the thread's message blames to it. Frees `host->files`. */
void user_quote_line(user_host *host);

/* ---- Checking (user_check.c) ---- */

/* Makes the whole source that `text` is a part of. */
typedef jf_status source_maker(const char *text, const void *context, char **source);

/* Compiles that source with libtcc, unless the same text with the same `variant` recently passed.
 */
jf_status user_check(const char *text, uint64_t variant, source_maker *make, const void *context);

#endif
