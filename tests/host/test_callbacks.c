/* The log and interrupt callbacks, and jf_shutdown. Work that is not stopped here takes days. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "core/support.h"
#include "process.h"
#include "scenario.h"

static pthread_t main_thread;
static int askings_left;
static atomic_int strangers;

static bool count_down(void *left) {
    strangers += !pthread_equal(pthread_self(), main_thread);
    return --*(int *)left < 0;
}

static void stop_after(int askings) {
    askings_left = askings;
    jf_set_interrupt_callback(count_down, &askings_left);
}

static void expect_stop(jf_status status) {
    jf_set_interrupt_callback(NULL, NULL);
    CHECK(status == JF_ERROR_INTERRUPTED && askings_left == -1 && strangers == 0);
    CHECK_CONTAINS(jf_last_error(), "interrupted");
}

/* Each has a scope, since many large pending results would be evaluated unasked. */
#define CHECK_STOPS(result)                                                                        \
    do {                                                                                           \
        jf_scope scope = jf_scope_begin();                                                         \
        jf_var pending = (result);                                                                 \
        stop_after(2);                                                                             \
        expect_stop(jf_eval(1, &pending));                                                         \
        jf_scope_end(scope);                                                                       \
    } while (0)

static jf_var endless(int64_t rows, int64_t columns) {
    jf_var column = jf_expand_dims(count_up(rows, JF_FLOAT32), 1);
    return jf_sin(jf_add(column, count_up(columns, JF_FLOAT32)));
}

static jf_var filled(int ndim, const int64_t *shape) {
    return evaluated(jf_ones(JF_FLOAT32, ndim, shape));
}

static void kernels_stop(void) {
    const int64_t side = 1 << 22;
    CHECK_STOPS(jf_sum(jf_sin(count_up(1LL << 50, JF_FLOAT64)), JF_ALL_AXES, false));
    CHECK_STOPS(jf_sum(endless(side, side), JF_ALL_AXES, false));
    CHECK_STOPS(jf_sum(endless(side, side), JF_LIST(0), false));
    CHECK_STOPS(jf_max(endless(side, side), JF_LIST(1), false));
    CHECK_STOPS(jf_max(jf_softmax(endless(1 << 24, 1 << 14), 1), JF_LIST(1), false));
    jf_index_map map = {sizeof map, JF_LIST(7), 1, (const char *[]){"i1 % 7"}, .extras = NULL};
    CHECK_STOPS(jf_reindex_reduce(endless(side, side), JF_COMBINE_ADD, &map));
}

static void routines_stop(void) {
    const int64_t depth = 1LL << 36;
    jf_var a = jf_broadcast_to(filled(JF_LIST(64, 1)), JF_LIST(64, depth));
    CHECK_STOPS(jf_matmul(a, jf_permute_dims(a, JF_ALL_AXES)));
    jf_var image = filled(JF_LIST(1, 1, 2048, 2048));
    CHECK_STOPS(jf_conv(image, filled(JF_LIST(8, 1, 256, 256)), JF_ABSENT, 1, NULL));
    jf_window dense = {sizeof dense, .stride = {1, 1}};
    CHECK_STOPS(jf_average_pool(filled(JF_LIST(64, 1, 256, 256)), JF_LIST(128, 128), &dense));
}

static void a_prepared_run_stops(void) {
    jf_plan *plan;
    double sum;
    CHECK(jf_record(&plan) == JF_OK);
    jf_var terms = jf_multiply(count_up(1LL << 50, JF_FLOAT64), jf_real_input(plan));
    CHECK(jf_prepare(plan, 1, (jf_var[]){jf_sum(terms, JF_ALL_AXES, false)}) == JF_OK);
    for (int run = 0; run < 2; run++) {
        stop_after(2);
        expect_stop(jf_run(plan, (const void *[]){&(double){1}}, (void *[]){&sum}));
    }
    jf_free_plan(plan);
}

static void everything_stops(void) {
    for (int threads = 1; threads <= 3; threads += 2) {
        set_option("threads", threads == 1 ? "1" : "3");
        kernels_stop();
        routines_stop();
        a_prepared_run_stops();
    }
    CHECK(run_jobs(INT_MAX, scratch));
}

static int64_t total_of(jf_var x) {
    int64_t total = -1;
    jf_set_interrupt_callback(NULL, NULL);
    CHECK(jf_read(jf_sum(x, JF_ALL_AXES, false), &total, sizeof total) == JF_OK);
    return total;
}

enum {
    LENGTH = 1 << 22,
    STOPS = 5,
};

/* Adds 1 to all but the first element, in the array's own memory. */
static void increment(jf_var x) {
    jf_scope scope = jf_scope_begin();
    jf_var rest = jf_slice(x, 0, 1, JF_NONE, 1);
    CHECK(jf_assign(rest, jf_add(rest, jf_int(1))) == JF_OK);
    jf_scope_end(scope);
}

static void an_update_is_done_once_or_not_at_all(void) {
    jf_var x = evaluated(jf_zeros(JF_INT32, JF_LIST(LENGTH)));
    int64_t steps = 0;
    for (int stops = 0; stops < STOPS; steps++) {
        increment(x);
        stop_after(0);
        while (jf_eval(1, &x) == JF_ERROR_INTERRUPTED) {
            stops++;
            jf_set_interrupt_callback(NULL, NULL);
        }
        jf_set_interrupt_callback(NULL, NULL);
    }
    CHECK(total_of(x) == steps * (LENGTH - 1));
}

static void a_plans_writes_are_all_made_or_none(void) {
    jf_var x = evaluated(jf_zeros(JF_INT32, JF_LIST(LENGTH))), y = evaluated(jf_add(x, x));
    jf_plan *plan;
    CHECK(jf_record(&plan) == JF_OK);
    increment(x);
    increment(y);
    CHECK(jf_prepare(plan, 0, NULL) == JF_OK);
    int64_t runs = 0;
    stop_after(0);
    for (int run = 0; run < 20; run++)
        runs += jf_call(plan, NULL, NULL, NULL, NULL) == JF_OK;
    CHECK(total_of(x) == runs * (LENGTH - 1) && total_of(y) == runs * (LENGTH - 1));
    jf_free_plan(plan);
}

static char logged[4096];

static void append(const char *line, void *log) {
    snprintf((char *)log + strlen(log), sizeof logged - strlen(log), "%s\n", line);
}

static void a_cache_that_others_can_write_is_ignored_with_one_line(void) {
    set_option("cache", in_scratch("open\ncache"));
    CHECK(run_jobs(2, scratch));
    jf_shutdown();
    struct stat directory;
    CHECK(stat(in_scratch("open\ncache"), &directory) == 0 && (directory.st_mode & 0777) == 0700);
    CHECK(chmod(in_scratch("open\ncache"), 0777) == 0);

    uint64_t hits = statistics().disk_hits;
    jf_set_log_callback(append, logged);
    CHECK(run_jobs(2, scratch));
    jf_shutdown();
    CHECK(statistics().disk_hits == hits);
    CHECK_CONTAINS(logged, "other users can write it");
    CHECK(strcspn(logged, "\n") + 1 == strlen(logged));
    set_option("cache", "off");
}

static pthread_barrier_t meeting;

static void *keep_a_scope_across_a_shutdown(void *unused) {
    jf_scope old = jf_scope_begin();
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    jf_var x = jf_ones(JF_INT64, JF_LIST(3));
    CHECK(jf_scope_end(old) == JF_ERROR_HANDLE && total_of(x) == 3);
    return unused;
}

static void a_shutdown_ends_everything_and_a_later_call_starts_afresh(void) {
    jf_var old[40];
    pthread_t thread;
    jf_shutdown();
    int threads = count_entries("/proc/self/task");
    pthread_barrier_init(&meeting, NULL, 2);
    need(pthread_create(&thread, NULL, keep_a_scope_across_a_shutdown, NULL) == 0, "a thread");
    pthread_barrier_wait(&meeting);
    for (int k = 0; k < COUNT(old); k++)
        old[k] = filled(JF_LIST(1 << 16));
    CHECK(run_jobs(INT_MAX, scratch) && jf_profile_begin() == JF_OK);
    stop_after(0);

    jf_shutdown();
    jf_shutdown();
    await_threads(threads + 1);
    CHECK(statistics().bytes_live == 0 && statistics().bytes_pooled == 0);
    CHECK(jf_profile_end(JF_FORMAT_TEXT, NULL) == JF_ERROR_VALUE);
    CHECK(run_jobs(INT_MAX, scratch));
    for (int k = 0; k < 2 * COUNT(old); k++)
        CHECK(jf_check(jf_int(k)) == JF_OK);
    for (int k = 0; k < COUNT(old); k++)
        CHECK(jf_check(old[k]) == JF_ERROR_HANDLE);
    pthread_barrier_wait(&meeting);
    pthread_join(thread, NULL);
    jf_shutdown();
}

static void *compute_for_ever(void *unused) {
    jf_var x = jf_sum(endless(1 << 22, 1 << 22), JF_ALL_AXES, false);
    jf_eval(1, &x);
    abort();
    return unused;
}

static bool meet_once(void *met) {
    if (!atomic_exchange((atomic_bool *)met, true))
        pthread_barrier_wait(&meeting);
    return false;
}

static void fail_the_exit(void *unused) {
    (void)unused;
    _exit(1);
}

/* The program goes on to exit, and must neither wait for the kernel nor free anything. */
static void leave_work_running(void) {
    static atomic_bool met;
    pthread_t thread;
    CHECK(jf_check(jf_borrow("", JF_INT8, 0, NULL, NULL, fail_the_exit, NULL)) == JF_OK);
    jf_set_interrupt_callback(meet_once, &met);
    need(pthread_create(&thread, NULL, compute_for_ever, NULL) == 0, "a thread");
    pthread_barrier_wait(&meeting);
}

int main(void) {
    main_thread = pthread_self();
    make_scratch();
    set_option("tier", "tcc");
    RUN_SCOPED(everything_stops);
    RUN_SCOPED(an_update_is_done_once_or_not_at_all);
    RUN_SCOPED(a_plans_writes_are_all_made_or_none);
    RUN(a_cache_that_others_can_write_is_ignored_with_one_line);
    RUN(a_shutdown_ends_everything_and_a_later_call_starts_afresh);
    RUN(leave_work_running);
    remove_tree(scratch);
    return finish();
}
