/* Evaluates nodes. */
#ifndef JF_RUNTIME_EXECUTOR_H
#define JF_RUNTIME_EXECUTOR_H

#include "fuse/plan.h"

enum {
    /* Below this size, copying a whole array costs no more than an evaluation does. */
    SMALLEST_SPARED_COPY = 64 << 10
};

/* Turns the roots into data; the caller has retained them. It is called with the graph's lock, and
 * drops it while kernels run. See plan_make for `cutting`. */
jf_status evaluate(node *const *roots, int count, bool cutting);

/* The same, but the roots, which nothing else reads, end up in `destinations`. */
jf_status evaluate_into(node *const *roots, int count, void *const *destinations);

/* As `evaluate`, with a function of the caller's in place of `launch`. */
typedef jf_status group_launcher(void *context, const group *g, char *const *data);
jf_status evaluate_with(node *const *roots, int count, group_launcher *launcher, void *context);

/* Whether nothing can reach the memory of `base`, which is data, but the caller and one other: the
 * update or the cell whose new value is to go there. */
bool may_overwrite(const node *base);

/* Whether it is large, and has pending views that together are a small part of it. */
bool has_only_small_views(const node *base);

/* Before a write to `base`: gives its small pending views memory of their own, so that the write
 * need not copy all of it for their sake. It may drop the lock. If it fails, the write copies. */
void detach_small_views(node *base);

#endif
