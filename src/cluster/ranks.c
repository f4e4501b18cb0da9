/* A rank that exits with 0 runs what is pending, since another may need it, and then waits to hear
 * that the others are leaving too. One that exits with anything else does neither and does not
 * finalise, and the launcher ends the job. */
#include "cluster/ranks.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "cluster/order.h"
#include "runtime/settings.h"

/* glibc's, behind C++'s thread_local. */
int at_thread_exit(void (*function)(void *), void *context,
                   void *address_in_library) __asm__("__cxa_thread_atexit_impl");

static pthread_once_t joining = PTHREAD_ONCE_INIT;
static jf_status outcome;
static char refusal[ERROR_MESSAGE_SIZE];
static pid_t starter; /* the process, if it was this library that initialised MPI */
static bool has_left;

/* ---- Leaving ---- */

static jf_status take_leave(void) {
    has_left = true;
    if (exchange_is_broken())
        return JF_ERROR_CLUSTER;
    jf_status flushed = order_flush();
    if (flushed != JF_OK)
        warn_user("rank %d cannot finish its collectives: %s", own_rank, error_message());
    if (exchange_is_broken())
        return JF_ERROR_CLUSTER;
    jf_status closed = exchange_close();
    if (closed != JF_OK)
        warn_user("%s", error_message());
    return flushed == JF_OK ? closed : flushed;
}

/* MPI_Finalize calls this first, whoever calls that. */
static int leave_at_finalize(mpi_handle communicator, int key, void *value, void *context) {
    (void)communicator, (void)key, (void)value, (void)context;
    if (!has_left)
        take_leave();
    return 0;
}

static bool is_leaving_well(int status) {
    return status == 0 && getpid() == starter && !has_left;
}

static void leave_at_exit(int status, void *context) {
    (void)context;
    if (!is_leaving_well(status))
        return;
    if (take_leave() == JF_OK) {
        mpi.Finalize();
    } else {
        fflush(NULL);
        mpi.Abort(mpi.world, EXIT_FAILURE);
    }
}

static void flush_at_exit(int status, void *context) {
    (void)context;
    if (is_leaving_well(status))
        order_flush();
}

/* What is pending may need a library that was loaded after the rank joined, whose destructors come
 * before leave_at_exit. A thread's destructors come before them all, and a handler that one of them
 * registers is the next to run. */
static void flush_before_other_handlers(void *context) {
    on_exit(flush_at_exit, context);
}

/* ---- Joining ---- */

typedef struct seat {
    char machine[256];
    cpu_set_t cpus;
} seat;

static jf_status share_cpus(void) {
    seat own = {0}, *all = malloc(rank_count * sizeof *all);
    if (!all)
        return fail_memory();
    gethostname(own.machine, sizeof own.machine - 1);
    sched_getaffinity(0, sizeof own.cpus, &own.cpus);
    jf_status status = exchange_run(&(exchange){.kind = EXCHANGE_GATHER,
                                                .piece_bytes = sizeof own,
                                                .from = (const char *)&own,
                                                .to = (char *)all,
                                                .purpose = "the start of\nits program"});
    int sharers = 1;
    for (int rank = 0; status == JF_OK && rank < rank_count; rank++) {
        CPU_AND(&all[rank].cpus, &all[rank].cpus, &own.cpus);
        sharers += rank != own_rank && strcmp(all[rank].machine, own.machine) == 0 &&
                   CPU_COUNT(&all[rank].cpus);
    }
    free(all);
    settings_share_cpus(sharers);
    return status;
}

static jf_status initialise(void) {
    int initialised, finalised;
    TRY(mpi_check(mpi.Finalized(&finalised)));
    if (finalised)
        return fail(JF_ERROR_CLUSTER, "MPI has been finalised");
    TRY(mpi_check(mpi.Initialized(&initialised)));
    if (initialised)
        return JF_OK;
    TRY(mpi_check(mpi.Init_thread(NULL, NULL, THREAD_SERIALIZED, &(int){0})));
    starter = getpid();
    return JF_OK;
}

/* MPI starts only once in a process, and holds pointers into this library until the end. */
static jf_status stay_to_the_end(void) {
    Dl_info self;
    if (dladdr(&outcome, &self))
        dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
    int key;
    TRY(mpi_check(mpi.Comm_create_keyval(mpi.copy_nothing, leave_at_finalize, &key, NULL)));
    TRY(mpi_check(mpi.Comm_set_attr(mpi.self, key, NULL)));
    return on_exit(leave_at_exit, NULL) ? fail_memory() : JF_OK;
}

static jf_status join(void) {
    int started;
    TRY(mpi_load(&started));
    if (!mpi.world)
        return JF_OK;
    TRY(initialise());
    TRY(exchange_open());
    if (started && started != rank_count)
        return fail(JF_ERROR_CLUSTER,
                    "the launcher started %d ranks, but MPI sees %d: its library is not the "
                    "launcher's own",
                    started, rank_count);
    TRY(share_cpus());
    return stay_to_the_end();
}

static void join_once(void) {
    if ((outcome = join()) != JF_OK)
        snprintf(refusal, sizeof refusal, "%s", error_message());
}

jf_status ranks_join(void) {
    static _Thread_local bool has_called;
    pthread_once(&joining, join_once);
    if (outcome != JF_OK)
        return fail(outcome, "%s", refusal);
    if (!has_called && starter && starter == gettid())
        at_thread_exit(flush_before_other_handlers, NULL, &outcome);
    has_called = true;
    return JF_OK;
}

int jf_rank(void) {
    return ranks_join() == JF_OK ? own_rank : -1;
}

int jf_rank_count(void) {
    return ranks_join() == JF_OK ? rank_count : -1;
}
