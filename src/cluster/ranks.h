/* A process's life as a rank: how it joins the job, and how it leaves. */
#ifndef JF_CLUSTER_RANKS_H
#define JF_CLUSTER_RANKS_H

#include "jitfuse.h"

/* The first call waits for the other ranks, and every later one gives what that gave. Afterwards
 * own_rank and rank_count are right. */
jf_status ranks_join(void);

#endif
