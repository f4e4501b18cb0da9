/* The gradients of scans and sorts. All of it runs without the graph's lock, inside a scope. */
#ifndef JF_ORDER_GRADIENT_H
#define JF_ORDER_GRADIENT_H

#include "api/compose.h"

enum {
    SCAN_DTYPE, /* of the result that the user sees */
    SCAN_PRODUCT,
    SCAN_AXIS,
    SCAN_ARGUMENT_COUNT
};

/* gradient.c */

routine_gradient cumulative_sum_gradient, cumulative_prod_gradient, sort_gradient;

/* recurrence.c */

/* s[i] = terms[i] + links[i - 1] * s[i - 1] along an axis, or backward,
 * s[i] = terms[i] + links[i] * s[i + 1]. Both are float32 or float64, and `links` is one shorter.
 * A zero factor gives zero whatever the other. Nothing is divided, so every derivative is exact
 * where links are zero. */
jf_var recurrence(jf_var links, jf_var terms, int axis, bool backward);

#endif
