/* The table in memory, the tiers and promotion. Each test has a process to itself, which starts
 * with no kernels, no counts and no cache on disk. */
#include "check.h"

#include "backend/cpu.h"
#include "base/error.h"
#include "runtime/settings.h"
#include "support.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HOT = PROMOTION_NANOSECONDS
};

static bool is_mapped(stage_function function) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *address = (char *)function;
    return msync(address - (uintptr_t)address % page, 1, MS_ASYNC) == 0;
}

static void a_warm_launch_expands_nothing(void) {
    for (int i = 0; i < 100; i++) {
        outcome result = launch("7", 1);
        CHECK(result.value == 7 && result.tier == TIER_TCC && result.isa == cpu_isa());
    }
    CHECK(launch("8", 1).value == 8);
    CHECK(expansions == 2);
    CHECK(counts().compiles == 2 && counts().native_compiles == 0 && counts().disk_hits == 0);
}

static void a_failure_is_reported_each_time(void) {
    for (int i = 0; i < 2; i++) {
        CHECK(launch("refused", 1).status == JF_ERROR_VALUE);
        CHECK_TEXT(error_message(), "no source for this key");
    }
    kernel_lease lease;
    CHECK(kernel_acquire("7", 1, 3, &lease) == JF_ERROR_COMPILE);
    CHECK_CONTAINS(error_message(), "stage2");
    CHECK(kernel_acquire("7", 1, KERNEL_MAX_STAGES + 1, &lease) == JF_ERROR_COMPILE);
    CHECK(counts().compiles == 0);
    CHECK(launch("7", 1).value == 7);
}

static void a_hot_kernel_is_promoted(void) {
    launch("7", HOT - 1);
    kernels_wait();
    CHECK(launch("7", 1).tier == TIER_TCC);
    kernels_wait();
    outcome result = launch("7", HOT);
    CHECK(result.value == 7 && result.tier == TIER_NATIVE);
    kernels_wait();
    CHECK(counts().compiles == 1 && counts().native_compiles == 1);
}

static void a_lease_outlives_a_promotion(void) {
    kernel_lease lease;
    CHECK(kernel_acquire("7", 1, 2, &lease) == JF_OK);
    launch("7", HOT);
    kernels_wait();
    CHECK(launch("7", 1).tier == TIER_NATIVE);
    outcome old = call_stages(&lease);
    CHECK(old.value == 7 && old.tier == TIER_TCC);
    kernel_release(&lease, 1, 1);
    CHECK(!is_mapped(lease.stages[0]));
}

static void the_table_is_bounded_and_spares_what_is_in_use(void) {
    kernel_lease held, dropped;
    CHECK(kernel_acquire("1", 1, 2, &held) == JF_OK);
    CHECK(kernel_acquire("2", 1, 2, &dropped) == JF_OK);
    kernel_release(&dropped, 1, 1);
    for (long number = 3; number <= KERNEL_TABLE_CAPACITY; number++)
        CHECK(launch_number(number, 1).value == number);
    CHECK(is_mapped(dropped.stages[0]));
    launch("3", 1);
    launch("1000001", 1);
    CHECK(!is_mapped(dropped.stages[0]));
    launch("1000002", 1);
    CHECK(call_stages(&held).value == 1);
    kernel_release(&held, 1, 1);

    int before = expansions;
    CHECK(launch("3", 1).value == 3 && expansions == before);
    CHECK(launch("4", 1).value == 4 && expansions == before + 1);
}

static void a_forced_tier_takes_effect_at_once(void) {
    launch("7", HOT);
    kernels_wait();
    CHECK(settings_set("tier", "tcc") == JF_OK);
    CHECK(launch("7", HOT).tier == TIER_TCC);
    kernels_wait();
    CHECK(launch("7", HOT).tier == TIER_TCC);
    CHECK(settings_set("tier", "native") == JF_OK);
    CHECK(launch("8", 1).tier == TIER_NATIVE);
    CHECK(counts().compiles == 3 && counts().native_compiles == 2);

    CHECK(settings_set("tier", "auto") == JF_OK);
    CHECK(settings_set("threads", "3") == JF_OK);
    CHECK(launch("7", 1).tier == TIER_NATIVE && counts().compiles == 3);
    CHECK(settings_set("isa", "baseline") == JF_OK);
    CHECK(launch("7", 1).isa == 0);
}

static void no_compiler_is_silent_unless_native_is_forced(void) {
    setenv("PATH", "", 1);
    settings_set("cc", "auto");
    launch("7", HOT);
    kernels_wait();
    CHECK(launch("7", 1).tier == TIER_TCC);

    settings_set("tier", "native");
    CHECK(launch("7", 1).status == JF_ERROR_COMPILE);
    CHECK_CONTAINS(error_message(), "none of cc, gcc and clang is on PATH");
    settings_set("cc", "/no/such/cc");
    CHECK(launch("7", 1).status == JF_ERROR_COMPILE);
    CHECK_CONTAINS(error_message(), "'/no/such/cc'");
}

static void failed_promotions_warn_once_and_are_not_retried(void) {
    capture_begin();
    for (int round = 0; round < 3; round++) {
        launch("7 tcc only", HOT);
        launch("8 tcc only", HOT);
        kernels_wait();
    }
    const char *warnings = capture_end();
    CHECK(count_lines(warnings) == 1);
    CHECK_CONTAINS(warnings, "stays on the slower tcc tier");
    CHECK_CONTAINS(warnings, "no_such_name");
    CHECK(expansions == 4 && counts().native_compiles == 0);
    CHECK(launch("7 tcc only", 1).value == 7);

    launch("9", HOT);
    kernels_wait();
    CHECK(launch("9", 1).tier == TIER_NATIVE);
}

enum {
    THREAD_COUNT = 8,
    SHARED_KEYS = 4,
};

static pthread_barrier_t starting_line;
static _Atomic int wrong;

static void *launch_shared_keys(void *unused) {
    pthread_barrier_wait(&starting_line);
    for (int round = 0; round < 200; round++)
        for (long number = 0; number < SHARED_KEYS; number++)
            wrong += launch_number(number, HOT / 100).value != number;
    wrong += launch("refused", 1).status != JF_ERROR_VALUE;
    kernels_wait();
    return unused;
}

static void race(void) {
    pthread_t threads[THREAD_COUNT];
    pthread_barrier_init(&starting_line, NULL, THREAD_COUNT);
    for (int i = 0; i < THREAD_COUNT; i++)
        CHECK(pthread_create(&threads[i], NULL, launch_shared_keys, NULL) == 0);
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    CHECK(wrong == 0);
    CHECK(counts().compiles == SHARED_KEYS && counts().native_compiles == SHARED_KEYS);
}

static void threads_share_one_compile_and_one_promotion(void) {
    settings_set("cache", scratch("threads"));
    race();
}

static void threads_wait_for_one_native_compile(void) {
    settings_set("tier", "native");
    race();
}

static void the_promoter_takes_no_signal(void) {
    settings_set("cc", write_script("waiting-cc", "echo $$ > $here/started\n"
                                                  "await go" THEN_COMPILE));
    launch("7", HOT);
    await_number(scratch("started"));

    /* If any thread had this unblocked, it would end the process. */
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGUSR1);
    write_file("go", "");
    kernels_wait();
    int received = 0;
    CHECK(sigwait(&set, &received) == 0 && received == SIGUSR1);
    CHECK(launch("7", 1).tier == TIER_NATIVE);
}

int main(void) {
    reset_settings();
    RUN_APART(a_warm_launch_expands_nothing);
    RUN_APART(a_failure_is_reported_each_time);
    RUN_APART(a_hot_kernel_is_promoted);
    RUN_APART(a_lease_outlives_a_promotion);
    RUN_APART(the_table_is_bounded_and_spares_what_is_in_use);
    RUN_APART(a_forced_tier_takes_effect_at_once);
    RUN_APART(no_compiler_is_silent_unless_native_is_forced);
    RUN_APART(failed_promotions_warn_once_and_are_not_retried);
    RUN_APART(threads_share_one_compile_and_one_promotion);
    RUN_APART(threads_wait_for_one_native_compile);
    RUN_APART(the_promoter_takes_no_signal);
    return finish();
}
