/* Exchanges as graph nodes, which run in the order in which they were made. */
#ifndef JF_CLUSTER_ORDER_H
#define JF_CLUSTER_ORDER_H

#include "cluster/exchange.h"

/* For a composition, in a job of several ranks. `x` is real and on the CPU. A list has the ranks
 * along its first axis. `purpose` is an exchange's. */
jf_var order_exchange(exchange_kind kind, int root, jf_var x, const char *purpose);

/* Runs every exchange that is pending. */
jf_status order_flush(void);

/* The same, and then lets go of all that the graph holds for the order's sake. */
void cluster_shutdown(void);

#endif
