/* Runs one group. */
#ifndef JF_RUNTIME_LAUNCH_H
#define JF_RUNTIME_LAUNCH_H

#include "fuse/plan.h"

/* `data` has the memory of each input and output among the group's arrays. Nothing is written
 * unless the launch succeeds. */
jf_status launch(const group *g, char *const *data);

uint64_t launch_count(void);

#endif
