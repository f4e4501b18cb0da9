/* A host that uses MPI itself, built with each implementation's header. That header is also what
 * the library's own declarations are held against. */
#include <mpi.h>
#include <pthread.h>

#include "cluster/library.h"
#include "core/support.h"

static int rank, ranks;

/* Each prototype again, with the real types in place of mpi_handle. */
#define HAS_PARAMETERS(name, ...)                                                                  \
    _Static_assert(__builtin_types_compatible_p(__typeof__(MPI_##name), int(__VA_ARGS__)), #name)
HAS_PARAMETERS(Initialized, int *);
HAS_PARAMETERS(Finalized, int *);
HAS_PARAMETERS(Init_thread, int *, char ***, int, int *);
HAS_PARAMETERS(Query_thread, int *);
HAS_PARAMETERS(Is_thread_main, int *);
HAS_PARAMETERS(Finalize, void);
HAS_PARAMETERS(Abort, MPI_Comm, int);
HAS_PARAMETERS(Error_string, int, char *, int *);
HAS_PARAMETERS(Comm_rank, MPI_Comm, int *);
HAS_PARAMETERS(Comm_size, MPI_Comm, int *);
HAS_PARAMETERS(Comm_dup, MPI_Comm, MPI_Comm *);
HAS_PARAMETERS(Comm_set_errhandler, MPI_Comm, MPI_Errhandler);
HAS_PARAMETERS(Comm_create_keyval, MPI_Comm_copy_attr_function *,
               int (*)(MPI_Comm, int, void *, void *), int *, void *);
HAS_PARAMETERS(Comm_set_attr, MPI_Comm, int, void *);
HAS_PARAMETERS(Isend, const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
HAS_PARAMETERS(Irecv, void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
HAS_PARAMETERS(Ibcast, void *, int, MPI_Datatype, int, MPI_Comm, MPI_Request *);
HAS_PARAMETERS(Test, MPI_Request *, int *, MPI_Status *);

_Static_assert(sizeof(MPI_Comm) <= sizeof(mpi_handle), "a handle holds a communicator");
_Static_assert(sizeof(MPI_Request) <= sizeof(mpi_handle), "a handle holds a request");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an int is a handle's low half");

static void test_the_constants(void) {
    CHECK(mpi.world == (mpi_handle)MPI_COMM_WORLD && mpi.self == (mpi_handle)MPI_COMM_SELF);
    CHECK(mpi.byte == (mpi_handle)MPI_BYTE && mpi.errors_return == (mpi_handle)MPI_ERRORS_RETURN);
    CHECK(mpi.status_ignore == (mpi_handle)MPI_STATUS_IGNORE);
    CHECK((uintptr_t)mpi.copy_nothing == (uintptr_t)MPI_COMM_NULL_COPY_FN);
    CHECK(MPI_SUCCESS == 0 && (int)MPI_THREAD_SERIALIZED == THREAD_SERIALIZED);
    CHECK(MPI_MAX_ERROR_STRING <= LONGEST_MPI_ERROR);
    CHECK(mpi_check(MPI_ERR_TRUNCATE) == JF_ERROR_CLUSTER);
    CHECK_CONTAINS(jf_last_error(), "truncated");
}

static void test_the_hosts_messages_stay_its_own(void) {
    int got = -1;
    MPI_Request waiting;
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &waiting);
    CHECK_INTEGERS(jf_all_reduce(jf_int(1), "sum"), ranks);
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % ranks, 0, MPI_COMM_WORLD);
    MPI_Wait(&waiting, MPI_STATUS_IGNORE);
    CHECK((got + 1) % ranks == rank);
}

static void *evaluate_elsewhere(void *x) {
    CHECK(jf_eval(1, x) == JF_ERROR_CLUSTER);
    CHECK_CONTAINS(jf_last_error(), "MPI_THREAD_SERIALIZED");
    return NULL;
}

static void test_the_hosts_thread_level_is_kept_to(void) {
    jf_var total = jf_all_reduce(jf_int(2), "sum");
    pthread_t other;
    CHECK(pthread_create(&other, NULL, evaluate_elsewhere, &total) == 0);
    CHECK(pthread_join(other, NULL) == 0);
    CHECK_INTEGERS(total, 2L * ranks);
}

static void test_the_host_finalises(void) {
    jf_var last = jf_all_reduce(jf_int(3), "sum");
    if (rank == 0)
        evaluated(last);
    CHECK(MPI_Finalize() == MPI_SUCCESS);
    CHECK_INTEGERS(last, 3L * ranks);
    CHECK(jf_eval(1, (jf_var[]){jf_broadcast(last, 0)}) == JF_ERROR_CLUSTER);
    CHECK_CONTAINS(jf_last_error(), "MPI has been finalised");
}

int main(int argc, char **argv) {
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(ranks > 1 && jf_rank() == rank && jf_rank_count() == ranks);
    set_option("tier", "tcc");
    RUN(test_the_constants);
    RUN(test_the_hosts_messages_stay_its_own);
    RUN(test_the_hosts_thread_level_is_kept_to);
    RUN(test_the_host_finalises);
    return finish();
}
