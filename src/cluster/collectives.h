#ifndef JF_CLUSTER_COLLECTIVES_H
#define JF_CLUSTER_COLLECTIVES_H

#include "jitfuse.h"

/* jf_all_reduce, for a composition, of an array on the CPU. `purpose` is an exchange's. */
jf_var sum_over_ranks(jf_var x, const char *purpose);

#endif
