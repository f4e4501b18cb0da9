/* The pool of threads that share a launch. */
#ifndef JF_RUNTIME_THREADS_H
#define JF_RUNTIME_THREADS_H

#include <stdint.h>

/* `thread` is below the count given to threads_run, and no two run with the same one at a time. */
typedef void task_function(void *context, int64_t task, int thread);

/* Runs tasks 0 to `tasks` - 1 on up to `threads` threads, the caller's among them, in the default
 * floating-point mode. It cannot fail: if the pool is busy or cannot grow, fewer threads work. */
void threads_run(int threads, int64_t tasks, task_function *function, void *context);

/* Ends the pool's threads, unless a job is under way. The next job starts new ones. */
void threads_close(void);

#endif
