/* An exchange starts with an envelope from each rank to each other. Any envelope can be received,
 * whatever its sender is up to, and every rank sees them all, so all come to the same verdict. A
 * small piece rides in the envelope; large ones follow once the ranks are known to agree. */
#include "cluster/exchange.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/numbers.h"

enum {
    /* An envelope then fits the 4 KiB that MPIs send without asking the receiver first. */
    ENCLOSED_BYTES = 3968,

    /* MPI counts in ints. */
    MESSAGE_BYTES = 16 << 20,

    /* A rank that waits for a latecomer sleeps, for this share of the time that it has waited. */
    AWAKE_NANOSECONDS = 500 * 1000,
    NAPS_PER_WAIT = 32,
    LONGEST_NAP_NANOSECONDS = 2000 * 1000,
};

typedef struct heading {
    int64_t number, piece_bytes, purpose_size;
    uint64_t digest;
} heading;

typedef struct envelope {
    heading head;
    char piece[ENCLOSED_BYTES];
} envelope;

typedef struct peer {
    envelope out, in;
    mpi_handle sending, receiving;
} peer;

int own_rank, rank_count = 1;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mpi_handle communicator;
static peer *peers;
static pid_t owner;
static bool any_thread;
static char fault[ERROR_MESSAGE_SIZE]; /* why there can be no more exchanges */

jf_status exchange_open(void) {
    int level, rank, count;
    TRY(mpi_check(mpi.Query_thread(&level)));
    TRY(mpi_check(mpi.Comm_rank(mpi.world, &rank)));
    TRY(mpi_check(mpi.Comm_size(mpi.world, &count)));
    TRY(mpi_check(mpi.Comm_dup(mpi.world, &communicator)));
    TRY(mpi_check(mpi.Comm_set_errhandler(communicator, mpi.errors_return)));
    if (!(peers = calloc(count, sizeof *peers)))
        return fail_memory();
    own_rank = rank;
    rank_count = count;
    owner = getpid();
    any_thread = level >= THREAD_SERIALIZED;
    return JF_OK;
}

/* MPI's own waits spin, which starves the rank that is waited for if the two share a CPU. With
 * `idle_since`, it may be long before there is anything to do. */
static jf_status await(mpi_handle *request, int64_t idle_since) {
    for (int done;;) {
        TRY(mpi_check(mpi.Test(request, &done, mpi.status_ignore)));
        if (done)
            return JF_OK;
        int64_t waited = idle_since ? clock_nanoseconds() - idle_since : 0;
        const struct timespec nap = {0, lesser(waited / NAPS_PER_WAIT, LONGEST_NAP_NANOSECONDS)};
        if (waited > AWAKE_NANOSECONDS)
            nanosleep(&nap, NULL);
        else
            sched_yield();
    }
}

/* Each rank goes round the others from its own place, so that they do not all send to one. */
static int next_rank(int rank) {
    return (rank + 1) % rank_count;
}

static jf_status start_pair(int rank, const void *from, int64_t sent, void *to, int64_t room) {
    peer *p = &peers[rank];
    TRY(mpi_check(mpi.Irecv(to, (int)room, mpi.byte, rank, 0, communicator, &p->receiving)));
    return mpi_check(mpi.Isend(from, (int)sent, mpi.byte, rank, 0, communicator, &p->sending));
}

static jf_status await_pairs(int64_t idle_since) {
    for (int rank = next_rank(own_rank); rank != own_rank; rank = next_rank(rank)) {
        TRY(await(&peers[rank].receiving, idle_since));
        TRY(await(&peers[rank].sending, idle_since));
    }
    return JF_OK;
}

static jf_status broadcast(char *data, int64_t bytes, int root) {
    for (int64_t at = 0; at < bytes; at += MESSAGE_BYTES) {
        mpi_handle request = 0;
        int count = (int)lesser(bytes - at, MESSAGE_BYTES);
        TRY(mpi_check(mpi.Ibcast(data + at, count, mpi.byte, root, communicator, &request)));
        TRY(await(&request, 0));
    }
    return JF_OK;
}

/* ---- Disagreement ---- */

static int line_length(const char *line) {
    return (int)strcspn(line, "\n");
}

static const char *next_line(const char *line) {
    line += line_length(line);
    return line + (*line != '\0');
}

/* Quotes each purpose's first line, and the first array in which they differ. */
static jf_status name_both(const char *first, const char *second, int rank) {
    const char *a = next_line(first), *b = next_line(second);
    bool same_call = a - first == b - second && memcmp(first, second, a - first) == 0;
    while (same_call && *next_line(a) && strncmp(a, b, line_length(a) + 1) == 0) {
        a = next_line(a);
        b = next_line(b);
    }
    bool same = strcmp(first, second) == 0;
    return fail(JF_ERROR_CLUSTER,
                "the ranks disagree: rank 0 is at %.*s %.*s, %s rank %d at %.*s %.*s%s",
                line_length(first), first, line_length(a), a, same ? "and" : "but", rank,
                line_length(second), second, line_length(b), b,
                same ? ", but one of them has repeated or missed a collective" : "");
}

static jf_status explain_disagreement(const char *purpose, int rank) {
    const int64_t first = peers[0].in.head.purpose_size, second = peers[rank].in.head.purpose_size;
    char *texts = malloc(first + second);
    if (!texts)
        return fail_memory();
    if (own_rank == 0 || own_rank == rank)
        memcpy(texts + (own_rank ? first : 0), purpose, own_rank ? second : first);
    jf_status status = broadcast(texts, first, 0);
    if (status == JF_OK)
        status = broadcast(texts + first, second, rank);
    if (status == JF_OK)
        status = name_both(texts, texts + first, rank);
    free(texts);
    return status;
}

/* ---- The exchange ---- */

static bool sends(const exchange *e, int rank) {
    return e->piece_bytes && (e->kind != EXCHANGE_BROADCAST || rank == e->root);
}

static const char *piece_for(const exchange *e, int rank) {
    return e->from + (e->kind == EXCHANGE_SWAP ? rank * e->piece_bytes : 0);
}

static char *piece_from(const exchange *e, int rank) {
    return e->to + (e->kind == EXCHANGE_BROADCAST ? 0 : rank * e->piece_bytes);
}

static jf_status pass_envelopes(const exchange *e) {
    const size_t size = strlen(e->purpose) + 1;
    const heading own = {e->number, e->piece_bytes, (int64_t)size,
                         XXH3_64bits_withSeed(e->purpose, size, e->kind)};
    int64_t enclosed = sends(e, own_rank) && e->piece_bytes <= ENCLOSED_BYTES ? e->piece_bytes : 0;
    peers[own_rank].in.head = own;
    for (int rank = next_rank(own_rank); rank != own_rank; rank = next_rank(rank)) {
        peer *p = &peers[rank];
        p->out.head = own;
        if (enclosed)
            memcpy(p->out.piece, piece_for(e, rank), enclosed);
        TRY(start_pair(rank, &p->out, (int64_t)sizeof own + enclosed, &p->in, sizeof p->in));
    }
    TRY(await_pairs(clock_nanoseconds()));
    for (int rank = 1; rank < rank_count; rank++)
        if (memcmp(&peers[rank].in.head, &peers[0].in.head, sizeof own) != 0)
            return explain_disagreement(e->purpose, rank);
    return JF_OK;
}

static jf_status pass_pieces(const exchange *e) {
    if (sends(e, own_rank))
        memcpy(piece_from(e, own_rank), piece_for(e, own_rank), e->piece_bytes);
    if (e->piece_bytes <= ENCLOSED_BYTES) {
        for (int rank = next_rank(own_rank); rank != own_rank; rank = next_rank(rank)) {
            if (sends(e, rank))
                memcpy(piece_from(e, rank), peers[rank].in.piece, e->piece_bytes);
        }
        return JF_OK;
    }
    if (e->kind == EXCHANGE_BROADCAST)
        return broadcast(e->to, e->piece_bytes, e->root);
    for (int64_t at = 0; at < e->piece_bytes; at += MESSAGE_BYTES) {
        int64_t bytes = lesser(e->piece_bytes - at, MESSAGE_BYTES);
        for (int rank = next_rank(own_rank); rank != own_rank; rank = next_rank(rank)) {
            TRY(start_pair(rank, piece_for(e, rank) + at, bytes, piece_from(e, rank) + at, bytes));
        }
        TRY(await_pairs(0));
    }
    return JF_OK;
}

static jf_status run_locked(const exchange *e) {
    if (*fault)
        return fail(JF_ERROR_CLUSTER, "%s", fault);
    int allowed = any_thread;
    if (!allowed && (mpi.Is_thread_main(&allowed) || !allowed))
        return fail(JF_ERROR_CLUSTER, "the host initialised MPI for one thread, and only that one "
                                      "may evaluate collectives: ask for MPI_THREAD_SERIALIZED");
    if (pass_envelopes(e) == JF_OK && pass_pieces(e) == JF_OK)
        return JF_OK;
    snprintf(fault, sizeof fault, "%s", error_message());
    return error_status();
}

jf_status exchange_run(const exchange *wanted) {
    if (getpid() != owner)
        return fail(JF_ERROR_CLUSTER, "a rank's forked child cannot take part in collectives");
    pthread_mutex_lock(&lock);
    jf_status status = run_locked(wanted);
    pthread_mutex_unlock(&lock);
    return status;
}

bool exchange_is_broken(void) {
    pthread_mutex_lock(&lock);
    bool broken = *fault;
    pthread_mutex_unlock(&lock);
    return broken;
}

jf_status exchange_close(void) {
    pthread_mutex_lock(&lock);
    jf_status status = run_locked(&(exchange){.purpose = "the end of\nits program"});
    if (status == JF_OK)
        snprintf(fault, sizeof fault, "MPI has been finalised");
    pthread_mutex_unlock(&lock);
    return status;
}
