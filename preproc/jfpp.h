/* The template preprocessor: definitions and a text in, a text out. docs/templates.md describes
 * the language. It needs libc alone and has no global state, so threads may expand at once. */
#ifndef JFPP_H
#define JFPP_H

#include <stdbool.h>
#include <stddef.h>

typedef struct jfpp_definition {
    const char *name;
    const char *text;
} jfpp_definition;

/* A zeroed request with `text` set is valid. Nothing in it is kept after the call. */
typedef struct jfpp_request {
    const char *name; /* the text's name in messages */
    const char *text; /* NUL-terminated */
    const jfpp_definition *definitions;
    size_t definition_count;

    void *context; /* for the callbacks */

    /* The template called `name`, valid until jfpp_expand returns, or NULL if there is none. */
    const char *(*include)(void *context, const char *name);
} jfpp_request;

typedef struct jfpp_result {
    char *text; /* NUL-terminated; NULL after a failure */
    size_t length;
    char *error; /* NULL after a success, and if memory ran out */
} jfpp_result;

/* Fills `result`, which must be freed whether or not this succeeds. */
bool jfpp_expand(const jfpp_request *request, jfpp_result *result);
void jfpp_result_free(jfpp_result *result);

#endif
