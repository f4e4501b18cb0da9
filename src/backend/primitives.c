#include "backend/primitives.h"

#include <stdlib.h>
#include <string.h>

extern const primitive_set primitives_0, primitives_1, primitives_2;

static const primitive_set *const sets[ISA_COUNT] = {
    &primitives_0,
#if defined(__x86_64__)
    &primitives_1,
    &primitives_2,
#endif
};

static int compare_name(const void *name, const void *entry) {
    return strcmp(name, ((const primitive *)entry)->name);
}

primitive_function primitive_find(isa_level isa, const char *name) {
    const primitive *found =
        bsearch(name, sets[isa]->sorted, sets[isa]->count, sizeof *found, compare_name);
    return found ? found->function : NULL;
}
