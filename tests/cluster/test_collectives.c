/* Run by any number of ranks, which the argument repeats. tests/python/test_cluster.py has the
 * dtypes, the gradients and the failures. */
#include <dlfcn.h>
#include <pthread.h>

#include "core/support.h"

enum {
    READERS = 4,
    CHAIN = 50,
};

static int64_t rank, ranks, triangle; /* 0 + 1 + ... over the ranks */

static void test_each_collective(void) {
    jf_var x = INTEGERS(rank, 10);
    CHECK_INTEGERS(jf_all_reduce(x, "sum"), triangle, 10 * ranks);
    CHECK_INTEGERS(jf_all_reduce(jf_int(rank), "max"), ranks - 1);
    CHECK_INTEGERS(jf_broadcast(x, (int)ranks - 1), ranks - 1, 10);
    CHECK_INTEGERS(jf_slice(jf_all_gather(x, -1), 0, -2, INT64_MAX, 1), ranks - 1, 10);
    CHECK_INTEGERS(jf_reduce_scatter(count_up(ranks, JF_INT64), "sum", 0), rank * ranks);

    jf_var both[] = {x, jf_real((double)rank)};
    CHECK(jf_all_reduce_together(2, both, "mean", both) == JF_OK);
    CHECK_ELEMENTS(both[0], double, (double)triangle / (double)ranks, 10);
    CHECK_ELEMENTS(both[1], double, (double)triangle / (double)ranks);
}

/* Only one rank makes these calls, so any exchange among them would show. */
static void test_a_refused_call_is_no_collective(void) {
    jf_var x = INTEGERS(1, 2), results[2];
    if (rank == 0) {
        CHECK_REFUSED(jf_all_reduce(x, NULL), JF_ERROR_VALUE, "all_reduce: the reduction must be");
        CHECK_REFUSED(jf_reduce_scatter(x, "all", 0), JF_ERROR_VALUE, "or max, not 'all'");
        CHECK_REFUSED(jf_broadcast(x, -1), JF_ERROR_VALUE, "the root must be a rank");
        CHECK_REFUSED(jf_broadcast(x, (int)ranks), JF_ERROR_VALUE, "the root must be a rank");
        CHECK_REFUSED(jf_all_gather(x, 1), JF_ERROR_AXIS, "all_gather: axis 1");
        CHECK(jf_check(jf_all_gather(JF_ABSENT, 0)) == JF_ERROR_HANDLE);
        CHECK(jf_all_reduce_together(1, NULL, "sum", results) == JF_ERROR_VALUE);
        CHECK(jf_all_reduce_together(0, NULL, "sum", NULL) == JF_OK);
        CHECK(jf_all_reduce_together(2, (jf_var[]){x, jf_complex(1, 2)}, "min", results) ==
              JF_ERROR_TYPE);
        CHECK_REFUSED(results[0], JF_ERROR_TYPE, "not defined for");
    }
    if (rank == 1) {
        CHECK_REFUSED(jf_reduce_scatter(count_up(ranks + 1, JF_INT8), "sum", 0), JF_ERROR_VALUE,
                      "equal parts");
        CHECK(jf_check(jf_all_gather(jf_zeros(JF_INT8, JF_LIST(0, INT64_MAX / 2 + 1)), 1)) ==
              JF_ERROR_VALUE);
    }
    CHECK_INTEGERS(jf_all_reduce(x, "sum"), ranks, 2 * ranks);
}

static void test_a_plan_keeps_its_place(void) {
    jf_plan *plan;
    CHECK(jf_record(&plan) == JF_OK);
    jf_var x = jf_input(plan, JF_INT64, JF_LIST(1));
    jf_var largest = jf_all_reduce(x, "max");
    jf_broadcast(x, 0);
    CHECK(jf_prepare(plan, 1, &largest) == JF_OK);
    for (int64_t round = 0; round < 3; round++) {
        jf_var before = jf_all_reduce(jf_int(rank), "sum");
        if (rank == round)
            evaluated(before);
        int64_t in = rank + round, out = -1;
        CHECK(jf_run(plan, (const void *[]){&in}, (void *[]){&out}) == JF_OK);
        CHECK(out == ranks - 1 + round);
        CHECK_INTEGERS(before, triangle);
    }
    jf_free_plan(plan);
}

static jf_var chain[CHAIN];

static void *read_chain(void *first) {
    bool right = true;
    for (int64_t turn = 0; turn < CHAIN; turn++) {
        int64_t k = (*(int64_t *)first + turn) % CHAIN, want = triangle + k * ranks;
        right &= has_bytes(chain[k], &want, sizeof want);
    }
    return right ? first : NULL;
}

static void test_threads_read_at_once(void) {
    for (int round = 0; round < 10; round++) {
        for (int k = 0; k < CHAIN; k++)
            chain[k] = jf_all_reduce(jf_int(rank + k), "sum");
        pthread_t threads[READERS];
        int64_t firsts[READERS] = {CHAIN - 1, CHAIN - 1, 0, 7 * rank};
        for (int k = 0; k < READERS; k++)
            CHECK(pthread_create(&threads[k], NULL, read_chain, &firsts[k]) == 0);
        for (int k = 0; k < READERS; k++) {
            void *right;
            CHECK(pthread_join(threads[k], &right) == 0 && right);
        }
    }
}

static void test_borrowed_memory_is_not_needed_later(void) {
    int64_t lent = rank;
    jf_var total = jf_all_reduce(jf_borrow(&lent, JF_INT64, 0, NULL, NULL, NULL, NULL), "sum");
    if (ranks == 1)
        evaluated(total);
    lent = 1000;
    CHECK_INTEGERS(total, triangle);
}

static void test_one_rank_loads_nothing(void) {
    CHECK((dlsym(RTLD_DEFAULT, "MPI_Init") == NULL) == (ranks == 1));
}

static void test_one_rank_shuts_down(void) {
    jf_var total = jf_all_reduce(jf_int(rank), "sum");
    if (rank == 1) {
        jf_shutdown();
        CHECK(statistics().bytes_live == 0);
        set_option("tier", "tcc");
    } else {
        CHECK_INTEGERS(total, triangle);
    }
    CHECK_INTEGERS(jf_all_reduce(jf_int(1), "sum"), ranks);
}

/* The other ranks exit with it pending. */
static void test_only_one_rank_reads_the_last(void) {
    jf_var square = jf_full(jf_int(rank), JF_FLOAT32, JF_LIST(128, 128));
    jf_var total = jf_all_reduce(jf_max(jf_matmul(square, square), JF_ALL_AXES, false), "max");
    evaluated(jf_matmul(square, square)); /* loads a library with destructors */
    if (rank == 0)
        CHECK_ELEMENTS(total, float, (float)(128 * (ranks - 1) * (ranks - 1)));
}

int main(int argc, char **argv) {
    rank = jf_rank();
    ranks = jf_rank_count();
    triangle = ranks * (ranks - 1) / 2;
    if (argc != 2 || ranks != strtol(argv[1], NULL, 10)) {
        fprintf(stderr, "there are %d ranks. %s\n", (int)ranks, jf_last_error());
        return 1;
    }
    set_option("tier", "tcc");
    RUN(test_each_collective);
    RUN(test_a_refused_call_is_no_collective);
    RUN(test_a_plan_keeps_its_place);
    RUN(test_threads_read_at_once);
    RUN(test_borrowed_memory_is_not_needed_later);
    RUN(test_one_rank_loads_nothing);
    RUN(test_one_rank_shuts_down);
    RUN(test_only_one_rank_reads_the_last);
    return finish();
}
