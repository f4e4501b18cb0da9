/* The pool of memory for arrays and for kernels' scratch. Any thread may call these. */
#ifndef JF_RUNTIME_MEMORY_H
#define JF_RUNTIME_MEMORY_H

#include "jitfuse.h"

/* Aligned for any vector. On failure, records the error and gives NULL. */
char *memory_take(size_t bytes);
void memory_give(void *data);

/* Returns the pooled memory to the system. */
void memory_trim(void);

/* Fills in bytes_live, bytes_peak and bytes_pooled. */
void memory_count(jf_statistics *statistics);

#endif
