/* The files of ops/, embedded at build time. */
#ifndef JF_CODEGEN_TEMPLATES_H
#define JF_CODEGEN_TEMPLATES_H

#include "jfpp.h"
#include "jitfuse.h"

/* Sorted by name. */
extern const jfpp_definition templates[];
extern const size_t templates_count;

/* The definitions of names.ini. */
extern const jfpp_definition template_names[];
extern const size_t template_names_count;

/* NULL if there is none of that name. */
const char *template_find(const char *name);

/* Expands an embedded template, and drops blank lines. `*source` is the caller's to free. */
jf_status template_expand(const jfpp_definition *definitions, size_t count, const char *name,
                          char **source);

#endif
