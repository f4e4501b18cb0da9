/* The vectorised block primitives, expanded from ops/ at build time, once per instruction set. */
#ifndef JF_BACKEND_PRIMITIVES_H
#define JF_BACKEND_PRIMITIVES_H

#include "base/target.h"

/* Stands for one of the types in abi.h. */
typedef void (*primitive_function)(void);

typedef struct primitive {
    const char *name;
    primitive_function function;
} primitive;

typedef struct primitive_set {
    const primitive *sorted;
    unsigned count;
} primitive_set;

/* NULL if there is none of that name. */
primitive_function primitive_find(isa_level isa, const char *name);

#endif
