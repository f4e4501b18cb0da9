/* The vectorised block primitives, expanded from ops/ at build time, once per instruction set. */
#ifndef JF_BACKEND_PRIMITIVES_H
#define JF_BACKEND_PRIMITIVES_H

#include "base/target.h"

typedef void (*primitive_function)(void);

/* NULL if there is none of that name. */
primitive_function primitive_find(isa_level isa, const char *name);

#endif
