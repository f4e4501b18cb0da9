/* When a graph that nobody evaluates is evaluated anyway. Needs the graph's lock. */
#ifndef JF_GRAPH_GROWTH_H
#define JF_GRAPH_GROWTH_H

#include "graph/node.h"

/* Counts data that pending nodes may be alone in keeping alive; negative when it is freed. */
void growth_count_orphan(int64_t bytes);

/* Whether to evaluate the new result `n` now, since the graph is deep or pins much memory. */
bool growth_cuts_at(const node *n);

#endif
