/* The template preprocessor: definitions and a text in, a text out. docs/templates.md describes
 * the language. It needs libc alone and has no global state, so threads may expand at once. */
#ifndef JFPP_H
#define JFPP_H

#include <stdbool.h>
#include <stddef.h>

enum {
    JFPP_MAX_DEPTH = 128,   /* expansions inside one another; a 256 KiB stack holds them */
    JFPP_MAX_EACH = 8,      /* @each inside one another; each one doubles a name's spellings */
    JFPP_MAX_ROUNDS = 4096, /* of one @for */
    JFPP_MAX_AXES = 64,     /* of a tensor */
    JFPP_DEFAULT_STEPS = 50000000,
    JFPP_DEFAULT_OUTPUT = 64 << 20,
};

typedef struct jfpp_definition {
    const char *name;
    const char *text;
} jfpp_definition;

/* What @expand_op or a hook asks of the host. Its strings last until the callback returns. */
typedef struct jfpp_call {
    const char *name;             /* the op, or what follows the hook's word: "mod.fn" */
    const char *const *arguments; /* trimmed; an op's are expanded, a hook's are as written */
    size_t argument_count;
    const char *statement; /* a hook's statement or block as written; "" for an op */
    const char *word;      /* a hook's; "" for an op */
} jfpp_call;

/* Returns a template, which is expanded in the call's place. To fail, returns NULL and may set
 * `*error`. Both strings are copied before the next callback. It may call jfpp_expand. */
typedef const char *jfpp_callback(void *context, const jfpp_call *call, const char **error);

typedef struct jfpp_hook {
    const char *word; /* "python" serves @python.mod.fn(...) */
    jfpp_callback *run;
} jfpp_hook;

/* A zeroed request with `text` set is valid. Nothing in it is kept after the call. */
typedef struct jfpp_request {
    const char *name;                   /* the text's name in messages */
    const char *text;                   /* NUL-terminated */
    const jfpp_definition *definitions; /* of two with one name, the later counts */
    size_t definition_count;

    void *context; /* for the callbacks */

    /* The template called `name`, valid until jfpp_expand returns, or NULL if there is none. */
    const char *(*include)(void *context, const char *name);

    /* Gets the arguments that follow the op: T, a, Ta, then b, Tb and c, Tc if they were given.
     * In the template that it returns, they are definitions of those names. */
    jfpp_callback *expand_op;

    const jfpp_hook *hooks;
    size_t hook_count;

    bool map_lines;      /* whether to fill the result's `origins` */
    size_t step_limit;   /* 0 for JFPP_DEFAULT_STEPS */
    size_t output_limit; /* in bytes; 0 for JFPP_DEFAULT_OUTPUT */
} jfpp_request;

/* Where the first visible character of an output line was written. Text that comes from a
 * definition, a macro or a callback counts as written where it was asked for. */
typedef struct jfpp_origin {
    const char *name; /* the request's name, or an included template's */
    size_t line;      /* from 1 */
} jfpp_origin;

typedef struct jfpp_result {
    char *text; /* NUL-terminated; NULL after a failure */
    size_t length;
    char *error; /* NULL after a success, and if memory ran out */

    jfpp_origin *origins; /* origins[0] is for the first line of `text` */
    size_t origin_count;
} jfpp_result;

/* Fills `result`, which must be freed whether or not this succeeds. */
bool jfpp_expand(const jfpp_request *request, jfpp_result *result);
void jfpp_result_free(jfpp_result *result);

#endif
