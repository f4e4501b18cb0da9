/* Eight threads run every job from a cold cache, while others' kernels are promoted and stored. It
 * is also built with ThreadSanitizer. */
#include <pthread.h>
#include <stdatomic.h>

#include "core/support.h"
#include "process.h"
#include "scenario.h"

enum {
    THREADS = 8,
    SIZE = 1 << 20,
};

static pthread_barrier_t start;
static jf_var shared;
static jf_plan *plan;
static atomic_int next_number, mistakes;

static bool never(void *context) {
    (void)context;
    return false;
}

/* One pending array and one plan serve them all. It goes on until a promotion has been seen. */
static bool share_work(int number) {
    jf_statistics now = {.size = sizeof now};
    bool right = true;
    for (int round = 0; right && (round < 3 || !now.native_compiles); round++) {
        jf_scope scope = jf_scope_begin();
        int64_t sum, doubled, own = number + round;
        jf_var total = jf_sum(jf_add(shared, jf_int(own)), JF_ALL_AXES, false);
        right = jf_eval(number % 2, &shared) == JF_OK &&
                jf_read(total, &sum, sizeof sum) == JF_OK &&
                sum == (int64_t)SIZE * (SIZE - 1) + own * SIZE &&
                jf_run(plan, (const void *[]){&own}, (void *[]){&doubled}) == JF_OK &&
                doubled == 2 * own && jf_stats(&now) == JF_OK;
        jf_scope_end(scope);
        jf_trim();
    }
    return right;
}

static void *work(void *unused) {
    int number = next_number++;
    pthread_barrier_wait(&start);
    for (const job *each = jobs; each->name; each++)
        mistakes += run_job(each, scratch) != JF_OK;
    if (number == 0)
        mistakes += jf_set_option("threads", "3") != JF_OK;
    mistakes += !share_work(number);
    jf_wait_compiles();
    return unused;
}

static void each_gets_its_own_answer(void) {
    set_option("cache", in_scratch("cache"));
    set_option("threads", "4");
    jf_set_interrupt_callback(never, NULL);
    shared = jf_multiply(count_up(SIZE, JF_INT64), jf_int(2));
    CHECK(jf_record(&plan) == JF_OK);
    jf_var input = jf_input(plan, JF_INT64, 0, NULL);
    CHECK(jf_prepare(plan, 1, (jf_var[]){jf_add(input, input)}) == JF_OK);

    pthread_t threads[THREADS];
    pthread_barrier_init(&start, NULL, THREADS);
    for (int k = 0; k < THREADS; k++)
        need(pthread_create(&threads[k], NULL, work, NULL) == 0, "pthread_create");
    for (int k = 0; k < THREADS; k++)
        pthread_join(threads[k], NULL);
    CHECK(mistakes == 0);
    jf_free_plan(plan);
    jf_shutdown();
    CHECK(statistics().bytes_live == 0);
}

int main(void) {
    make_scratch();
    RUN(each_gets_its_own_answer);
    remove_tree(scratch);
    return finish();
}
