/* Walks a scheduled stage: calls its function tile by tile, and combines partial results. */
#ifndef JF_RUNTIME_TILES_H
#define JF_RUNTIME_TILES_H

#include "runtime/schedule.h"

/* One run of a stage, over `first_extent` of its first axis from `first` on. */
typedef struct stage_run {
    const schedule *cuts;
    const intptr_t *origins; /* for each array of the group, the address of its element 0 */
    int64_t first, first_extent;
    int64_t tiles, tasks;
    char *shared; /* the chunks' partials, where there are several chunks */
} stage_run;

/* What one thread needs, and what all share. */
int64_t tiles_scratch_bytes(const schedule *cuts);
int64_t tiles_shared_bytes(const stage_run *run);

/* Sets `tiles` and `tasks`. */
void tiles_count(stage_run *run, int threads);

/* Before any task runs, fills a scatter's result with its identity. */
void tiles_start(const stage_run *run);

void tiles_run_task(const stage_run *run, int64_t task, char *scratch);

/* After every task has run, combines the chunks. */
void tiles_finish(const stage_run *run);

#endif
