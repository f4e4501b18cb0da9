/* The little of MPI that is used, under either of its two ABIs: Open MPI's, where a handle is a
 * pointer, and MPICH's, where it is an int. A uintptr_t carries both, since an argument fills a
 * register and an int that MPI writes lands in the low half of a zeroed one.
 * tests/cluster/test_host.c holds all this against each header. */
#ifndef JF_CLUSTER_LIBRARY_H
#define JF_CLUSTER_LIBRARY_H

#include "jitfuse.h"

typedef uintptr_t mpi_handle;

/* The same under both ABIs. */
enum {
    THREAD_SERIALIZED = 2,
    LONGEST_MPI_ERROR = 1024,
};

typedef int mpi_deleter(mpi_handle communicator, int key, void *value, void *context);

/* Each gives an int, which is 0 for success. */
#define MPI_FUNCTIONS(X)                                                                           \
    X(Initialized, int *flag)                                                                      \
    X(Finalized, int *flag)                                                                        \
    X(Init_thread, int *argc, char ***argv, int wanted, int *level)                                \
    X(Query_thread, int *level)                                                                    \
    X(Is_thread_main, int *flag)                                                                   \
    X(Finalize, void)                                                                              \
    X(Abort, mpi_handle communicator, int status)                                                  \
    X(Error_string, int code, char *text, int *length)                                             \
    X(Comm_rank, mpi_handle communicator, int *rank)                                               \
    X(Comm_size, mpi_handle communicator, int *size)                                               \
    X(Comm_dup, mpi_handle communicator, mpi_handle *copy)                                         \
    X(Comm_set_errhandler, mpi_handle communicator, mpi_handle handler)                            \
    X(Comm_create_keyval, void *copier, mpi_deleter *deleter, int *key, void *context)             \
    X(Comm_set_attr, mpi_handle communicator, int key, void *value)                                \
    X(Isend, const void *data, int count, mpi_handle type, int rank, int tag,                      \
      mpi_handle communicator, mpi_handle *request)                                                \
    X(Irecv, void *data, int count, mpi_handle type, int rank, int tag, mpi_handle communicator,   \
      mpi_handle *request)                                                                         \
    X(Ibcast, void *data, int count, mpi_handle type, int root, mpi_handle communicator,           \
      mpi_handle *request)                                                                         \
    X(Test, mpi_handle *request, int *done, mpi_handle status)

typedef struct mpi_library {
#define MPI_FIELD(name, ...) int (*name)(__VA_ARGS__);
    MPI_FUNCTIONS(MPI_FIELD)
#undef MPI_FIELD
    mpi_handle world, self, byte, errors_return, status_ignore;
    void *copy_nothing; /* MPI_COMM_NULL_COPY_FN */
} mpi_library;

extern mpi_library mpi;

/* Fills in `mpi`, if a launcher started this process among others or the host has initialised MPI.
 * Otherwise it loads nothing, and `mpi` stays zeroed. `*started` is how many ranks the launcher
 * says that it started, or 0. */
jf_status mpi_load(int *started);

/* JF_OK for 0, and otherwise a failure in MPI's words. */
jf_status mpi_check(int code);

#endif
