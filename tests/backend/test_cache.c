/* The cache on disk, across runs. A run is a child process that launches some kernels and exits;
 * this process never launches any, so each run starts with none in memory. */
#include "check.h"

#include "backend/cpu.h"
#include "runtime/settings.h"
#include "store.h"
#include "support.h"

#include <signal.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    HOT = PROMOTION_NANOSECONDS
};

typedef struct run_plan {
    long first, count; /* the keys; 7 alone by default */
    int64_t nanoseconds;
    bool wait;
} run_plan;

typedef struct run_report {
    outcome last;
    jf_statistics counts;
} run_report;

static run_plan plan;
static run_report *report; /* shared with the children */
static char database_path[PATH_MAX];

static int follow_plan(void) {
    bool right = true;
    for (long number = plan.first; number < plan.first + plan.count; number++) {
        outcome result = launch_number(number, plan.nanoseconds);
        right &= result.value == number;
        report->last = result;
    }
    if (plan.wait)
        kernels_wait();
    report->counts = counts();
    return !right;
}

static run_report run_warned(run_plan chosen, int most_warnings) {
    plan = chosen;
    if (plan.count == 0) {
        plan.first = 7;
        plan.count = 1;
    }
    CHECK(in_child(follow_plan) == 0);
    if (count_lines(child_output()) > most_warnings)
        CHECK_TEXT(child_output(), "");
    return *report;
}

static run_report run(run_plan chosen) {
    return run_warned(chosen, 0);
}

static bool is_hit(code_tier tier) {
    run_report result = run((run_plan){0});
    return result.counts.compiles == 0 && result.counts.disk_hits == 1 && result.last.tier == tier;
}

static bool is_miss(void) {
    run_report result = run((run_plan){0});
    return result.counts.compiles == 1 && result.counts.disk_hits == 0;
}

static void use_cache(const char *name) {
    reset_settings();
    settings_set("cache", scratch(name));
    snprintf(database_path, sizeof database_path, "%s/" STORE_FILE_NAME, scratch(name));
}

/* The first column of the first row, or -1. */
static int64_t query(const char *statement) {
    sqlite3 *database;
    sqlite3_stmt *prepared = NULL;
    CHECK(sqlite3_open_v2(database_path, &database, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK);
    CHECK(sqlite3_prepare_v2(database, statement, -1, &prepared, NULL) == SQLITE_OK);
    int64_t value = sqlite3_step(prepared) == SQLITE_ROW ? sqlite3_column_int64(prepared, 0) : -1;
    CHECK(sqlite3_finalize(prepared) == SQLITE_OK);
    sqlite3_close(database);
    return value;
}

static void a_second_run_compiles_nothing(void) {
    use_cache("second");
    CHECK(run((run_plan){.count = 100}).counts.compiles == 100);
    jf_statistics second = run((run_plan){.count = 100}).counts;
    CHECK(second.compiles == 0 && second.disk_hits == 100);
    CHECK(query("SELECT sum(uses) FROM kernels") == 200);
    settings_set("cache", "off");
    CHECK(is_miss());
}

static int wait_then_vanish(void) {
    launch("7", 11);
    launch("7", 31);
    kernels_wait();
    return raise(SIGKILL);
}

static void waiting_brings_the_cache_up_to_date(void) {
    use_cache("wait");
    CHECK(in_child(wait_then_vanish) == 128 + SIGKILL);
    CHECK(query("SELECT uses FROM kernels") == 2);
    CHECK(query("SELECT run_nanoseconds FROM kernels") == 42);
}

static int exit_at_once(void) {
    return 0;
}

static int launch_then_fork(void) {
    launch("7", 1);
    return in_child(exit_at_once);
}

static void a_fork_does_not_count_uses_twice(void) {
    use_cache("fork");
    CHECK(is_miss());
    CHECK(in_child(launch_then_fork) == 0);
    CHECK(query("SELECT uses FROM kernels") == 2);
}

static void short_runs_add_up_to_a_promotion(void) {
    use_cache("short");
    run_plan brief = {.nanoseconds = HOT * 2 / 5, .wait = true};
    CHECK(run(brief).counts.native_compiles == 0);
    CHECK(run(brief).counts.native_compiles == 0);
    jf_statistics third = run(brief).counts;
    CHECK(third.native_compiles == 1 && third.compiles == 0);
    CHECK(is_hit(TIER_NATIVE));
}

static void a_forced_tier_uses_only_its_own_rows(void) {
    use_cache("forced");
    settings_set("tier", "native");
    CHECK(is_miss() && is_hit(TIER_NATIVE));
    settings_set("tier", "tcc");
    CHECK(is_miss() && is_hit(TIER_TCC));
    settings_set("tier", "auto");
    CHECK(is_hit(TIER_NATIVE));
    query("DELETE FROM kernels WHERE tier = 'native'");
    settings_set("tier", "native");
    CHECK(is_miss());
}

static void another_compilers_row_serves_only_where_there_is_none(void) {
    use_cache("compilers");
    settings_set("tier", "native");
    CHECK(is_miss());
    settings_set("cc", "/no/such/cc");
    CHECK(is_hit(TIER_NATIVE));
    CHECK(query("SELECT uses FROM kernels") == 2);
    settings_set("tier", "auto");
    CHECK(is_hit(TIER_NATIVE));
    settings_set("cc", write_script("other-cc", "exec " TEST_COMPILER " \"$@\""));
    CHECK(is_miss());
}

static void rows_need_an_instruction_set_that_gives_the_same_bits(void) {
    for (isa_level stored = 0; stored <= cpu_isa(); stored++) {
        use_cache(isa_name(stored));
        settings_set("isa", isa_name(stored));
        settings_set("tier", "native");
        CHECK(is_miss());
        settings_set("tier", "auto");
        for (isa_level active = 0; active <= cpu_isa(); active++) {
            settings_set("isa", isa_name(active));
            settings_set("cc", TEST_COMPILER);
            CHECK(active == stored ? is_hit(TIER_NATIVE) : is_miss());
            settings_set("cc", "/no/such/cc");
            bool serves = active == stored || (stored < active && isa_has_fma(stored));
            CHECK(is_hit(serves ? TIER_NATIVE : TIER_TCC));
            CHECK(report->last.isa == (serves ? stored : active));
        }
    }
}

static void the_limit_drops_the_least_recently_used(void) {
    use_cache("limit");
    settings_set("cache_limit", "20K");
    run((run_plan){.first = 100, .count = 100});
    int64_t kept = query("SELECT sum(size) FROM kernels");
    CHECK(kept > 10 << 10 && kept <= 20 << 10);
    run((run_plan){.first = 200, .count = 3});
    CHECK(run((run_plan){.first = 200, .count = 3}).counts.disk_hits == 3);
    CHECK(query("SELECT sum(size) FROM kernels") <= 20 << 10);
}

static void damage_is_a_miss_and_heals(void) {
    use_cache("damage");
    run_plan several = {.count = 10};
    run(several);
    CHECK(truncate(database_path, 5000) == 0);
    CHECK(run_warned(several, 1).counts.compiles == 10);
    CHECK(run(several).counts.compiles == 0);
    write_file("damage/" STORE_FILE_NAME, "This is not a database, however long one looks at it.");
    CHECK(run_warned(several, 1).counts.compiles == 10);
    CHECK(run(several).counts.compiles == 0);
}

/* Its checksum holds, so only the loader can tell. */
static void a_row_that_will_not_load_is_replaced(void) {
    use_cache("unloadable");
    CHECK(is_miss());
    store_hash hash;
    sqlite3 *database;
    sqlite3_stmt *prepared;
    sqlite3_open(database_path, &database);
    sqlite3_prepare_v2(database, "SELECT hash FROM kernels", -1, &prepared, NULL);
    CHECK(sqlite3_step(prepared) == SQLITE_ROW);
    memcpy(hash.bytes, sqlite3_column_blob(prepared, 0), sizeof hash.bytes);
    sqlite3_finalize(prepared);
    sqlite3_close(database);

    store *cache = store_open(scratch("unloadable"));
    store_rows found;
    CHECK(store_find(cache, hash, "7", &found) == STORE_OK && found.count == 1);
    store_row halved = found.rows[0];
    halved.source = "";
    halved.code_size /= 2;
    CHECK(store_put(cache, &halved, 1) == STORE_OK);
    store_rows_free(&found);
    store_close(cache);
    CHECK(is_miss() && is_hit(TIER_TCC));
}

static void a_cache_that_cannot_be_made_warns_at_most_once(void) {
    write_file("file", "");
    use_cache("file/cache");
    CHECK(run_warned((run_plan){.count = 10, .wait = true}, 1).counts.compiles == 10);
}

static int run_with_no_room(void) {
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, 1000});
    bool right = true;
    for (long number = 0; number < 20; number++) {
        right &= launch_number(number, 1).value == number;
        kernels_wait();
    }
    return !(right && launch("7", 1).value == 7);
}

static void a_file_size_limit_is_a_fault_and_not_a_signal(void) {
    use_cache("full");
    CHECK(is_miss());
    CHECK(in_child(run_with_no_room) == 0);
    CHECK(count_lines(child_output()) <= 1);
    CHECK(is_hit(TIER_TCC));
}

static int hold_the_write_lock(void) {
    sqlite3 *database;
    sqlite3_open(database_path, &database);
    int status = sqlite3_exec(database, "BEGIN EXCLUSIVE", NULL, NULL, NULL);
    write_file("locked", "1\n");
    await_number(scratch("unlock"));
    sqlite3_close(database);
    return status;
}

static int outlast_the_lock(void) {
    bool right = launch("8", 1).value == 8;
    kernels_wait();
    write_file("unlock", "1\n");
    await_death((pid_t)plan.first);
    return !right;
}

static void a_held_lock_delays_writes_but_not_results(void) {
    use_cache("lock");
    CHECK(is_miss());
    pid_t holder = start_child(hold_the_write_lock);
    await_number(scratch("locked"));
    run((run_plan){.count = 10});
    plan.first = holder;
    CHECK(in_child(outlast_the_lock) == 0);
    CHECK(await_child(holder) == 0);
    CHECK(run((run_plan){.first = 7, .count = 2}).counts.disk_hits == 2);
}

static void many_processes_share_an_empty_cache(void) {
    use_cache("crowd");
    plan = (run_plan){.count = 5};
    pid_t processes[32];
    for (int i = 0; i < 32; i++)
        processes[i] = start_child(follow_plan);
    for (int i = 0; i < 32; i++)
        CHECK(await_child(processes[i]) == 0);
    CHECK_TEXT(child_output(), "");
    CHECK(run(plan).counts.disk_hits == 5);
}

static void a_new_cache_setting_takes_effect_at_once(void) {
    use_cache("one");
    launch("7", 1);
    use_cache("two");
    launch("7", 1);
    kernels_wait();
    CHECK(counts().compiles == 2 && query("SELECT uses FROM kernels") == 1);
    use_cache("one");
    CHECK(query("SELECT uses FROM kernels") == 1);
}

int main(void) {
    report = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    RUN(a_second_run_compiles_nothing);
    RUN(waiting_brings_the_cache_up_to_date);
    RUN(a_fork_does_not_count_uses_twice);
    RUN(short_runs_add_up_to_a_promotion);
    RUN(a_forced_tier_uses_only_its_own_rows);
    RUN(another_compilers_row_serves_only_where_there_is_none);
    RUN(rows_need_an_instruction_set_that_gives_the_same_bits);
    RUN(the_limit_drops_the_least_recently_used);
    RUN(damage_is_a_miss_and_heals);
    RUN(a_row_that_will_not_load_is_replaced);
    RUN(a_cache_that_cannot_be_made_warns_at_most_once);
    RUN(a_file_size_limit_is_a_fault_and_not_a_signal);
    RUN(a_held_lock_delays_writes_but_not_results);
    RUN(many_processes_share_an_empty_cache);
    RUN_APART(a_new_cache_setting_takes_effect_at_once);
    return finish();
}
