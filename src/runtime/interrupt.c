#include "runtime/interrupt.h"

#include <time.h>

#include "base/error.h"
#include "base/fork.h"

typedef struct callback {
    bool (*ask)(void *context);
    void *context;
} callback;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static callback hosts;

/* Spares all the rest until there is a callback. It is never cleared, since work that has been told
 * to stop must not resume. */
static atomic_bool wanted;

static _Thread_local struct {
    interruption *work; /* NULL if it may not stop */
    int64_t next_asking;
    int holds;
    bool helping;
} own;

HOLD_ACROSS_FORK(lock)

void interrupt_set_callback(bool (*ask)(void *context), void *context) {
    pthread_mutex_lock(&lock);
    hosts = (callback){ask, context};
    if (ask)
        wanted = true;
    pthread_mutex_unlock(&lock);
}

static bool is_wanted(void) {
    return atomic_load_explicit(&wanted, memory_order_relaxed);
}

/* As of the latest tick, which is much cheaper to read than the time. */
static int64_t coarse_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static bool ask_host(void) {
    pthread_mutex_lock(&lock);
    callback present = hosts;
    pthread_mutex_unlock(&lock);

    /* Python runs its signal handlers here, and they may compute. */
    interrupts_hold();
    bool stop = present.ask && present.ask(present.context);
    interrupts_resume();
    own.next_asking = coarse_nanoseconds() + INTERRUPT_PERIOD_NANOSECONDS;
    return stop;
}

bool interrupt_poll(void) {
    interruption *work = interruption_current();
    if (!work)
        return false;
    if (atomic_load_explicit(&work->stopped, memory_order_relaxed))
        return true;
    if (own.helping || coarse_nanoseconds() < own.next_asking || !ask_host())
        return false;
    work->stopped = true;
    return true;
}

bool interruption_begin(interruption *work, bool may_stop) {
    work->open = is_wanted();
    if (!work->open)
        return true;
    work->outer = own.work;
    atomic_init(&work->stopped, false);
    own.work = work;
    bool stopped = interrupt_poll();
    own.work = may_stop ? work : NULL;
    return !stopped;
}

jf_status interruption_end(interruption *work, jf_status status) {
    if (!work->open)
        return status;
    own.work = work->outer;
    return work->stopped ? fail(JF_ERROR_INTERRUPTED, "the evaluation was interrupted") : status;
}

void interrupts_hold(void) {
    own.holds++;
}

void interrupts_resume(void) {
    own.holds--;
}

interruption *interruption_current(void) {
    return is_wanted() && !own.holds ? own.work : NULL;
}

void interruption_follow(interruption *work) {
    own.work = work;
    own.helping = true;
}
