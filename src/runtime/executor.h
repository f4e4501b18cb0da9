/* Evaluates nodes. */
#ifndef JF_RUNTIME_EXECUTOR_H
#define JF_RUNTIME_EXECUTOR_H

#include "graph/node.h"

/* Turns the roots into data; the caller has retained them. It is called with the graph's lock, and
 * drops it while kernels run. See plan_make for `cutting`. */
jf_status evaluate(node *const *roots, int count, bool cutting);

#endif
