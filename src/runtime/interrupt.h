/* Lets the host stop a launch. Long loops poll, on any of the launch's threads, and only the one
 * that began it asks the host. A launch that stops leaves anything in its outputs. */
#ifndef JF_RUNTIME_INTERRUPT_H
#define JF_RUNTIME_INTERRUPT_H

#include <stdatomic.h>

#include "jitfuse.h"

enum {
    INTERRUPT_PERIOD_NANOSECONDS = 4 * 1000 * 1000
};

/* A stretch of work that may be abandoned. */
typedef struct interruption {
    struct interruption *outer;
    atomic_bool stopped;
    bool open;
} interruption;

void interrupt_set_callback(bool (*ask)(void *context), void *context);

/* False if the host wants the work not to start. interruption_end must follow either way. */
bool interruption_begin(interruption *work, bool may_stop);

/* Gives `status`, or a failure if the work was told to stop. */
jf_status interruption_end(interruption *work, jf_status status);

/* Whether to abandon the work at hand, which nothing may then read. Once true, it stays so until
 * the end. It takes a few nanoseconds, and may run the host's code, so no lock may be held. */
bool interrupt_poll(void);

/* Between these, nothing on this thread stops or asks the host. They nest. */
void interrupts_hold(void);
void interrupts_resume(void);

/* For the pool: a helper follows the work of the thread that it helps, and then NULL. */
interruption *interruption_current(void);
void interruption_follow(interruption *work);

#endif
