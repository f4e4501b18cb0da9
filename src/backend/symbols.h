/* What a kernel may call. */
#ifndef JF_BACKEND_SYMBOLS_H
#define JF_BACKEND_SYMBOLS_H

#include "base/target.h"

#include <stdint.h>

/* The address of a primitive, a library function or a compiler's helper; 0 if there is none. */
uintptr_t symbol_address(isa_level isa, const char *name);

#endif
