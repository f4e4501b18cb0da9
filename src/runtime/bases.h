#ifndef JF_RUNTIME_BASES_H
#define JF_RUNTIME_BASES_H

#include "fuse/plan.h"

/* An update that does not run in place starts as a copy of its base, or of what it will leave. */
void copy_bases(const group *g, char *const *data);

#endif
