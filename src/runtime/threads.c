/* The caller opens a job, works on it too, and closes it. Helpers that join in time draw tasks from
 * one counter. The caller waits only for those that joined, so a helper that is slow to wake costs
 * nothing. Between jobs a helper spins briefly, since launches come in bursts, and then sleeps. */
#include "runtime/threads.h"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/float_mode.h"
#include "runtime/interrupt.h"
#include "runtime/settings.h"
#include "runtime/trace.h"

enum {
    SPIN_NANOSECONDS = 100000,
    SPINS_PER_CLOCK_READ = 32,

    /* In `members`, above the count of helpers at work. */
    JOB_OPEN = 1 << 30,
};

/* A word that threads wait on. */
typedef struct signal_word {
    atomic_uint value;
    atomic_uint sleepers;
} signal_word;

static struct {
    atomic_bool busy; /* a caller owns the rest */
    atomic_bool closing;
    int helpers;
    pthread_t helper_threads[MAX_THREADS];

    signal_word jobs_opened, members;
    atomic_int seats_taken;
    atomic_llong next_task;

    int threads;
    int64_t tasks;
    task_function *function;
    void *context;
    interruption *work;
} pool;

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

static void wait_for_change(signal_word *word, unsigned seen, bool spin) {
    int64_t until = clock_nanoseconds() + SPIN_NANOSECONDS;
    const struct timespec period = {.tv_nsec = INTERRUPT_PERIOD_NANOSECONDS};
    for (unsigned spins = 1; atomic_load(&word->value) == seen; spins++) {
        if (spin) {
            relax();
            spin = spins % SPINS_PER_CLOCK_READ || clock_nanoseconds() < until;
        } else {
            /* A caller that has run out of tasks is still the one that has to ask the host. */
            bool polls = interruption_current() && !interrupt_poll();
            atomic_fetch_add(&word->sleepers, 1);
            syscall(SYS_futex, &word->value, FUTEX_WAIT_PRIVATE, seen, polls ? &period : NULL, NULL,
                    0);
            atomic_fetch_sub(&word->sleepers, 1);
        }
    }
}

static void wake(signal_word *word, int count) {
    if (atomic_load(&word->sleepers))
        syscall(SYS_futex, &word->value, FUTEX_WAKE_PRIVATE, count, NULL, NULL, 0);
}

/* Streaming stores are not ordered by the usual barriers. */
static void finish_stores(void) {
#if defined(__x86_64__)
    __builtin_ia32_sfence();
#endif
}

static void draw_tasks(int thread) {
    int64_t began = trace_begin(), done = 0;
    for (int64_t task; (task = atomic_fetch_add(&pool.next_task, 1)) < pool.tasks; done++)
        pool.function(pool.context, task, thread);
    finish_stores();
    if (began && done)
        trace_share(began, done);
}

static bool join_job(void) {
    unsigned members = atomic_load(&pool.members.value);
    while (members & JOB_OPEN)
        if (atomic_compare_exchange_weak(&pool.members.value, &members, members + 1))
            return true;
    return false;
}

static void *help(void *unused) {
    (void)unused;
    float_mode_enter();
    for (;;) {
        unsigned seen = atomic_load(&pool.jobs_opened.value);
        if (atomic_load(&pool.closing))
            return NULL;
        bool needed = true;
        if (join_job()) {
            int thread = atomic_fetch_add(&pool.seats_taken, 1);
            needed = thread < pool.threads;
            interruption_follow(pool.work);
            if (needed)
                draw_tasks(thread);
            interruption_follow(NULL);
            if (atomic_fetch_sub(&pool.members.value, 1) == 1)
                wake(&pool.members, 1);
        }
        wait_for_change(&pool.jobs_opened, seen, needed);
    }
}

/* Helpers start with every signal blocked, so the host's handlers run on its own threads. */
static void grow_pool(int helpers) {
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    while (pool.helpers < helpers &&
           pthread_create(&pool.helper_threads[pool.helpers], NULL, help, NULL) == 0)
        pthread_setname_np(pool.helper_threads[pool.helpers++], "jitfuse");
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
}

static void forget_helpers(void) {
    pool.helpers = 0;
    atomic_store(&pool.members.value, 0);
    atomic_store(&pool.members.sleepers, 0);
    atomic_store(&pool.jobs_opened.sleepers, 0);
    atomic_store(&pool.closing, false);
    atomic_store(&pool.busy, false);
}

void threads_close(void) {
    if (atomic_exchange(&pool.busy, true))
        return;
    atomic_store(&pool.closing, true);
    atomic_fetch_add(&pool.jobs_opened.value, 1);
    wake(&pool.jobs_opened, pool.helpers);
    for (int k = 0; k < pool.helpers; k++)
        pthread_join(pool.helper_threads[k], NULL);
    forget_helpers();
}

__attribute__((constructor)) static void guard_against_fork(void) {
    pthread_atfork(NULL, NULL, forget_helpers);
}

static void share(int threads, int64_t tasks, task_function *function, void *context) {
    if (pool.helpers < threads - 1)
        grow_pool(threads < MAX_THREADS ? threads - 1 : MAX_THREADS - 1);
    pool.threads = threads;
    pool.tasks = tasks;
    pool.function = function;
    pool.context = context;
    pool.work = interruption_current();
    atomic_store(&pool.next_task, 0);
    atomic_store(&pool.seats_taken, 1);
    atomic_store(&pool.members.value, JOB_OPEN);
    atomic_fetch_add(&pool.jobs_opened.value, 1);
    wake(&pool.jobs_opened, threads - 1);

    draw_tasks(0);
    atomic_fetch_sub(&pool.members.value, JOB_OPEN);
    for (unsigned members; (members = atomic_load(&pool.members.value));)
        wait_for_change(&pool.members, members, true);
}

void threads_run(int threads, int64_t tasks, task_function *function, void *context) {
    float_mode saved = float_mode_enter();
    if (threads > 1 && tasks > 1 && !atomic_exchange(&pool.busy, true)) {
        share(threads < tasks ? threads : (int)tasks, tasks, function, context);
        atomic_store(&pool.busy, false);
    } else {
        for (int64_t task = 0; task < tasks; task++)
            function(context, task, 0);
        finish_stores();
    }
    float_mode_leave(saved);
}
