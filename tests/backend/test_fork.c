/* A fork while other threads compile, promote and write the cache. */
#include "check.h"

#include "runtime/settings.h"
#include "support.h"

#include <pthread.h>
#include <stdlib.h>

static int finish_the_parents_work(void) {
    bool right = launch("7", 1).value == 7;
    kernels_wait();
    return !(right && launch("7", 1).tier == TIER_NATIVE);
}

/* The first run of this compiler waits for the parent; any later one goes straight ahead. */
static void use_a_held_compiler(void) {
    remove(scratch("held"));
    remove(scratch("parent-may-go"));
    settings_set("cc", write_script("held-cc", "if [ ! -e $here/held ]; then\n"
                                               "  echo $$ > $here/held\n"
                                               "  await parent-may-go\n"
                                               "fi" THEN_COMPILE));
}

static void a_fork_during_a_promotion_disturbs_neither_side(void) {
    use_a_held_compiler();
    launch("7", PROMOTION_NANOSECONDS);
    await_number(scratch("held"));
    CHECK(in_child(finish_the_parents_work) == 0);
    CHECK_TEXT(child_output(), "");
    write_file("parent-may-go", "");
    kernels_wait();
    CHECK(launch("7", 1).tier == TIER_NATIVE);
}

static void *launch_seven(void *result) {
    *(outcome *)result = launch("7", 1);
    return NULL;
}

static void a_child_does_not_wait_for_its_parents_compile(void) {
    use_a_held_compiler();
    settings_set("tier", "native");
    outcome result;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, launch_seven, &result) == 0);
    await_number(scratch("held"));
    CHECK(in_child(finish_the_parents_work) == 0);
    CHECK_TEXT(child_output(), "");
    write_file("parent-may-go", "");
    pthread_join(thread, NULL);
    CHECK(result.value == 7);
}

static _Atomic bool stop_churning;
static _Atomic long churned, wrong;

static void *churn(void *unused) {
    while (!stop_churning) {
        long number = ++churned;
        wrong += launch_number(number, 1).value != number;
        settings_set("threads", "2");
    }
    return unused;
}

static int compute_around_the_fork(void) {
    for (long number = churned - 2; number < churned + 2; number++)
        if (launch_number(labs(number), 1).value != labs(number))
            return 1;
    kernels_wait();
    return 0;
}

static void a_fork_may_come_amid_compiles_and_cache_writes(void) {
    settings_set("cache", scratch("fork-cache"));
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], NULL, churn, NULL) == 0);
    for (int i = 0; i < 20; i++) {
        CHECK(in_child(compute_around_the_fork) == 0);
        CHECK_TEXT(child_output(), "");
    }
    stop_churning = true;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    CHECK(wrong == 0);
}

int main(void) {
    reset_settings();
    RUN_APART(a_fork_during_a_promotion_disturbs_neither_side);
    RUN_APART(a_child_does_not_wait_for_its_parents_compile);
    RUN_APART(a_fork_may_come_amid_compiles_and_cache_writes);
    return finish();
}
