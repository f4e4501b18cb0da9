#ifndef JF_BASE_FORK_H
#define JF_BASE_FORK_H

#include <pthread.h>

/* At file scope: holds `mutex` across a fork, so that the child finds what it guards consistent.
 * The priority registers these before the graph's lock, so a fork takes them after it, as any
 * thread that holds both does. */
#define HOLD_ACROSS_FORK(mutex)                                                                    \
    static void before_fork(void) {                                                                \
        pthread_mutex_lock(&(mutex));                                                              \
    }                                                                                              \
    static void after_fork(void) {                                                                 \
        pthread_mutex_unlock(&(mutex));                                                            \
    }                                                                                              \
    __attribute__((constructor(101))) static void watch_forks(void) {                              \
        pthread_atfork(before_fork, after_fork, after_fork);                                       \
    }

#endif
