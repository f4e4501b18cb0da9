/* Runs one group. */
#ifndef JF_RUNTIME_LAUNCH_H
#define JF_RUNTIME_LAUNCH_H

#include "runtime/arrange.h"

/* `data` has the memory of each input and output among the group's arrays. Nothing is written
 * unless the launch succeeds. */
jf_status launch(const group *g, char *const *data);

/* The steps of that, for a caller who keeps the lease, the arrangement and the scratch. */
jf_status launch_acquire(const group *g, kernel_lease *lease);
jf_status launch_arranged(const arrangement *how, char *const *data, char *scratch);

/* Describes the arrays of a routine's call, and gives its arguments. The first leaves out their
 * memory, and gives each one's offset into it, in elements. */
const int64_t *routine_layouts(const group *g, routine_array *arrays, int64_t *offsets);
const int64_t *routine_arrays(const group *g, char *const *data, routine_array *arrays);

uint64_t launch_count(void);

#endif
