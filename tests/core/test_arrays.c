/* Memory in and out, views, writes, and evaluation from several threads. */
#include <fenv.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support.h"

static void count_release(void *count) {
    ++*(int *)count;
    CHECK(jf_release(jf_keep(jf_int(1))) == JF_OK);
}

static void borrowed_memory_is_released_once_nothing_needs_it(void) {
    const int64_t memory[] = {0, 1, 2, 3, 4, 5};
    int releases = 0;
    jf_var x = jf_borrow(memory + 2, JF_INT64, JF_LIST(3, 2), (int64_t[]){-1, 3}, count_release,
                         &releases);
    jf_var copy = jf_copy(x);
    CHECK(jf_assign(x, jf_int(0)) == JF_ERROR_VALUE);
    jf_release(x);
    CHECK(releases == 0);
    CHECK_INTEGERS(copy, 2, 5, 1, 4, 0, 3);
    CHECK(releases == 1);
    CHECK(jf_check(jf_borrow(memory, JF_INT64, JF_LIST(-1), NULL, count_release, &releases)));
    jf_release(jf_borrow(NULL, JF_INT64, JF_LIST(0), NULL, count_release, &releases));
    CHECK(releases == 2);
}

/* Each array ends at the edge of a page that may not be touched, or starts at one. */
static void no_kernel_reads_outside_its_arrays(void) {
    size_t page = sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages + page, page, PROT_READ | PROT_WRITE) == 0);
    memset(pages + page, 1, page);
    const jf_dtype dtypes[] = {JF_BOOL, JF_INT16, JF_FLOAT32, JF_UINT64};
    for (int round = 0; round < 2 * 2 * 130; round++) {
        set_option("tier", round % 2 ? "native" : "tcc");
        int64_t count = 1 + round / 4;
        jf_var total = jf_int(0);
        for (int k = 0; k < COUNT(dtypes); k++) {
            size_t offset = round & 2 ? page - count * jf_dtype_size(dtypes[k]) : 0;
            jf_var x = jf_borrow(pages + page + offset, dtypes[k], 1, &count, NULL, NULL, NULL);
            total = jf_add(total, jf_not_equal(x, jf_int(0)));
        }
        CHECK_INTEGERS(jf_sum(total, JF_ALL_AXES, false), 4 * count);
    }
    set_option("tier", NULL);
    munmap(pages, 3 * page);
}

static void views_write_through_and_results_do_not_see_it(void) {
    jf_var x = evaluated(count_up(6, JF_INT64)), grid = jf_reshape(x, JF_LIST(2, 3));
    jf_var column = jf_slice(jf_permute_dims(grid, JF_ALL_AXES), 0, -1, JF_NONE, 1);
    jf_var before = jf_add(x, jf_int(10)), element = jf_index(x, 1, &(jf_subscript){.start = 2});
    jf_var flattened = jf_reshape(jf_permute_dims(grid, JF_ALL_AXES), JF_LIST(-1));
    CHECK(jf_assign(column, INTEGERS(-1, -2)) == JF_OK);
    CHECK_INTEGERS(x, 0, 1, -1, 3, 4, -2);
    CHECK_INTEGERS(before, 10, 11, 12, 13, 14, 15);
    CHECK_INTEGERS(element, 2);
    CHECK_INTEGERS(flattened, 0, 3, 1, 4, 2, 5);
    CHECK(jf_assign(jf_slice(x, 0, 1, JF_NONE, 1), jf_slice(x, 0, JF_NONE, -1, 1)) == JF_OK);
    CHECK_INTEGERS(grid, 0, 0, 1, -1, 3, 4);
    CHECK(jf_assign(jf_slice(x, 0, JF_NONE, JF_NONE, -1), x) == JF_OK);
    CHECK_INTEGERS(x, 4, 3, -1, 1, 0, 0);
}

static const void *address_of(jf_var x) {
    const void *data = NULL;
    CHECK(jf_release(jf_snapshot(x, &data, (int64_t[1]){0})) == JF_OK);
    return data;
}

static void a_write_is_in_place_unless_a_snapshot_needs_the_memory(void) {
    jf_var x = INTEGERS(1, 2, 3), first = jf_slice(x, 0, 0, 1, 1);
    const void *home = address_of(x), *data;
    CHECK(jf_assign(first, jf_int(7)) == JF_OK);
    CHECK(address_of(x) == home);
    int64_t stride;
    CHECK(jf_check(jf_snapshot(jf_slice(x, 0, JF_NONE, JF_NONE, -2), &data, &stride)) == JF_OK);
    CHECK(jf_assign(first, jf_int(8)) == JF_OK);
    CHECK_INTEGERS(x, 8, 2, 3);
    CHECK(stride == -2 && ((const int64_t *)data)[stride] == 7);
}

static void part_of_a_pending_array_is_computed_alone(void) {
    jf_var huge = jf_multiply(count_up(1LL << 50, JF_INT64), jf_int(2));
    jf_var part = jf_slice(huge, 0, -2, JF_NONE, 1);
    CHECK_INTEGERS(part, (1LL << 51) - 4, (1LL << 51) - 2);
    CHECK(launches_for(1, &part) == 0);
    CHECK(jf_assign(huge, jf_int(5)) == JF_OK);
    CHECK_INTEGERS(part, 5, 5);
}

static void an_evaluated_slice_no_longer_reads_borrowed_memory(void) {
    int64_t memory[] = {1, 2, 3, 4};
    jf_var twice =
        jf_multiply(jf_borrow(memory, JF_INT64, JF_LIST(4), NULL, NULL, NULL), jf_int(2));
    jf_var part = evaluated(jf_slice(twice, 0, 0, 3, 1));
    memset(memory, 0, sizeof memory);
    CHECK_INTEGERS(jf_slice(part, 0, 1, JF_NONE, 1), 4, 6);
    CHECK(jf_assign(jf_slice(part, 0, 0, 1, 1), jf_int(9)) == JF_OK);
    CHECK_INTEGERS(part, 9, 4, 6);
}

static void the_hosts_floating_point_mode_is_ignored_and_kept(void) {
    jf_var one = ARRAY(float, JF_FLOAT32, 1);
    feclearexcept(FE_ALL_EXCEPT);
    fesetround(FE_TOWARDZERO);
    CHECK_ELEMENTS(jf_divide(one, jf_int(3)), uint32_t, 0x3eaaaaab);
    CHECK_ELEMENTS(jf_multiply(one, jf_real(0x1.5555555555555p-2)), uint32_t, 0x3eaaaaab);
    CHECK_ELEMENTS(jf_divide(one, jf_int(0)), uint32_t, 0x7f800000);
    CHECK(fegetround() == FE_TOWARDZERO && !fetestexcept(FE_DIVBYZERO));
    fesetround(FE_TONEAREST);
}

enum {
    THREADS = 8,
    LENGTH = 200000
};

static jf_var shared_total;

/* Every thread also evaluates the same pending write and the same pending sum. */
static void *evaluate_in_thread(void *wrong) {
    for (int64_t round = 0; round < 20; round++) {
        jf_scope scope = jf_scope_begin();
        jf_var own =
            jf_sum(jf_add(jf_ones(JF_INT64, JF_LIST(LENGTH)), jf_int(round)), JF_ALL_AXES, false);
        int64_t want = LENGTH * (round + 1) + 2L * LENGTH - 1;
        *(int *)wrong += !has_bytes(jf_add(own, shared_total), &want, sizeof want);
        jf_scope_end(scope);
    }
    return NULL;
}

static void threads_each_get_their_own_answer(void) {
    jf_var x = evaluated(jf_ones(JF_INT64, JF_LIST(LENGTH)));
    CHECK(jf_assign(jf_slice(x, 0, 1, JF_NONE, 1), jf_int(2)) == JF_OK);
    shared_total = jf_sum(x, JF_ALL_AXES, false);
    pthread_t threads[THREADS];
    int wrong[THREADS] = {0};
    for (int k = 0; k < THREADS; k++)
        CHECK(pthread_create(&threads[k], NULL, evaluate_in_thread, &wrong[k]) == 0);
    for (int k = 0; k < THREADS; k++) {
        pthread_join(threads[k], NULL);
        CHECK(wrong[k] == 0);
    }
}

static void *build_deep_graph(void *total) {
    jf_var x = INTEGERS(0), one = jf_int(1);
    for (int k = 0; k < 100000; k++) {
        jf_var next = jf_add(x, one);
        jf_release(x);
        x = next;
    }
    jf_read(x, total, sizeof(int64_t));
    jf_release(x);
    jf_release(one);
    return NULL;
}

static void a_deep_graph_needs_little_stack(void) {
    pthread_attr_t small;
    pthread_t thread;
    int64_t total = 0;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    CHECK(pthread_create(&thread, &small, build_deep_graph, &total) == 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&small);
    CHECK(total == 100000);
}

int main(void) {
    RUN_SCOPED(borrowed_memory_is_released_once_nothing_needs_it);
    RUN_SCOPED(no_kernel_reads_outside_its_arrays);
    RUN_SCOPED(views_write_through_and_results_do_not_see_it);
    RUN_SCOPED(a_write_is_in_place_unless_a_snapshot_needs_the_memory);
    RUN_SCOPED(part_of_a_pending_array_is_computed_alone);
    RUN_SCOPED(an_evaluated_slice_no_longer_reads_borrowed_memory);
    RUN_SCOPED(the_hosts_floating_point_mode_is_ignored_and_kept);
    RUN_SCOPED(threads_each_get_their_own_answer);
    RUN_SCOPED(a_deep_graph_needs_little_stack);
    return finish();
}
