/* The files of ops/, embedded at build time. */
#ifndef JF_CODEGEN_TEMPLATES_H
#define JF_CODEGEN_TEMPLATES_H

#include "jfpp.h"

/* Sorted by name. */
extern const jfpp_definition templates[];
extern const size_t templates_count;

/* The definitions of names.ini. */
extern const jfpp_definition template_names[];
extern const size_t template_names_count;

#endif
