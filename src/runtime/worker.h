/* A background thread that exists only while it has work. Its owner's lock guards this struct. */
#ifndef JF_RUNTIME_WORKER_H
#define JF_RUNTIME_WORKER_H

#include <pthread.h>
#include <stdbool.h>

typedef struct worker {
    pthread_t thread;
    bool joinable;
    bool running; /* the thread clears this as it gives up the owner's lock for the last time */
} worker;

/* Starts `run`, with every signal blocked, unless it is running. False if there can be no thread.
 */
bool worker_start(worker *self, void *(*run)(void *), const char *name);

/* Waits for the thread to end, with `lock` released meanwhile. The owner must not start it again.
 */
void worker_join(worker *self, pthread_mutex_t *lock);

#endif
