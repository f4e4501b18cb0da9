/* Runs libtcc so that it cannot exit, print, touch a file, leak, or remember an earlier failure. */
#ifndef JF_BACKEND_ENCLOSURE_H
#define JF_BACKEND_ENCLOSURE_H

#include "backend/backend.h"

#pragma GCC visibility push(hidden)
#include <libtcc.h>
#pragma GCC visibility pop

/* The only file that libtcc can open. It is in memory. */
#define ENCLOSURE_FILE "kernel.o"

typedef struct enclosure_job {
    const char *failure; /* how an error's message begins */
    int output_type;
    object_code input;  /* what reading ENCLOSURE_FILE gives */
    object_code output; /* what was written to it; the caller's to free */

    /* False if libtcc refused. It may never return, so it must hold no resource of its own. */
    bool (*work)(TCCState *state, void *context);
    void *context;
} enclosure_job;

/* Calls `work` on a new state, one thread at a time, in the C locale and the default
 * floating-point mode. */
jf_status enclosure_run(enclosure_job *job);

/* For `work`: relocates into a new mapping, which is readable and writable and outlives the job.
 * Its first `executable_size` bytes, whole pages, hold all the instructions. It starts with the
 * object's text section, which must be aligned to a page. */
bool enclosure_relocate(TCCState *state, loaded_code *code, size_t *executable_size);

#endif
