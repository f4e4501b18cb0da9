/* The settings, the count of processors, and the page that describes them, which is the argument.
 * This process reads no setting, so that each test can give the first use an environment. */
#include "check.h"

#include "backend/cpu.h"
#include "base/error.h"
#include "runtime/settings.h"
#include "support.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *page_path;

static const char *get(const char *name) {
    static char value[PATH_MAX];
    return settings_get(name, value, sizeof value) == JF_OK ? value : NULL;
}

static const char *refusal(const char *name, const char *value) {
    return settings_set(name, value) == JF_ERROR_VALUE ? error_message() : NULL;
}

static void empty_variables_give_the_defaults(void) {
    for (int i = 0; settings_describe(i); i++)
        setenv(settings_describe(i)->variable, "", 1);
    setenv("XDG_CACHE_HOME", "/somewhere", 1);
    CHECK(settings_check() == JF_OK);
    CHECK_TEXT(get("cache"), "/somewhere/jitfuse");
    CHECK_TEXT(get("tier"), "auto");
    CHECK_TEXT(get("cc"), "auto");
    CHECK_TEXT(get("memory_limit"), "none");
    CHECK(settings_cache_limit() == 256 << 20 && settings_memory_limit() == SIZE_MAX);
    CHECK(settings_isa() == cpu_isa());
}

static void with_no_home_the_cache_is_off(void) {
    unsetenv("HOME");
    unsetenv("XDG_CACHE_HOME");
    CHECK(settings_check() == JF_OK);
    CHECK_TEXT(get("cache"), "off");
}

static void the_environment_is_read_once(void) {
    setenv("JITFUSE_THREADS", "5", 1);
    setenv("JITFUSE_MEMORY_LIMIT", "2G", 1);
    setenv("JITFUSE_CACHE", "relative", 1);
    CHECK(chdir("/usr") == 0);
    CHECK(settings_threads() == 5);
    setenv("JITFUSE_THREADS", "6", 1);
    setenv("JITFUSE_TIER", "tcc", 1);
    CHECK(chdir("/") == 0);
    CHECK(settings_threads() == 5 && settings_memory_limit() == (size_t)2 << 30);
    CHECK_TEXT(get("tier"), "auto");
    CHECK_TEXT(get("cache"), "/usr/relative");
}

static void a_bad_variable_fails_until_it_is_replaced(void) {
    setenv("JITFUSE_TIER", "fast", 1);
    setenv("JITFUSE_THREADS", "0", 1);
    CHECK(settings_check() == JF_ERROR_VALUE);
    CHECK_TEXT(error_message(), "JITFUSE_TIER cannot be 'fast': it takes auto, tcc or native");
    CHECK_TEXT(get("tier"), "auto");
    CHECK(refusal("tier", "slow") && settings_check() == JF_ERROR_VALUE);
    CHECK(settings_set("tier", "tcc") == JF_OK && settings_check() == JF_ERROR_VALUE);
    CHECK_CONTAINS(error_message(), "JITFUSE_THREADS");
    CHECK(settings_threads() >= 1);
    CHECK(settings_set("threads", NULL) == JF_OK && settings_check() == JF_OK);
}

static void a_bad_value_changes_nothing(void) {
    settings_set("threads", "3");
    const char *const counts[] = {"0", "-1", "257", "2x", " 2", "1.5", "99999999999999999999"};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        CHECK_CONTAINS(refusal("threads", counts[i]), "it takes a number from 1 to 256");
    CHECK(settings_threads() == 3);
    CHECK_CONTAINS(refusal("isa", "sse9"), "baseline, avx2, avx512 or neon");
    CHECK_CONTAINS(refusal("memory_limit", "lots"), "a size");
    CHECK_CONTAINS(refusal("cache_limit", "-1"), "a size");

    static char endless[2 * PATH_MAX];
    memset(endless, 'x', sizeof endless - 1);
    CHECK_CONTAINS(refusal("cache", endless), "a directory");
    CHECK_CONTAINS(refusal("cc", endless), "a program");
    CHECK_CONTAINS(refusal("thread", "1"), "the settings are cache, cache_limit, tier, threads");
    CHECK(refusal(NULL, "1") && !get("thread"));
}

static void a_value_needs_room(void) {
    char value[5] = "....";
    CHECK(settings_get("tier", value, 4) == JF_ERROR_VALUE);
    CHECK_CONTAINS(error_message(), "5 bytes");
    CHECK_TEXT(value, "....");
    CHECK(settings_get("tier", NULL, 100) == JF_ERROR_VALUE);
    CHECK(settings_get("tier", value, 5) == JF_OK);
    CHECK_TEXT(value, "auto");
}

static void what_is_shown_can_be_set(void) {
    for (int i = 0; settings_describe(i); i++) {
        const char *name = settings_describe(i)->name;
        char before[PATH_MAX];
        CHECK(settings_get(name, before, sizeof before) == JF_OK);
        CHECK(settings_set(name, before) == JF_OK);
        CHECK_TEXT(get(name), before);
    }
}

static void the_instruction_set_is_a_cap(void) {
    for (isa_level cap = 0; cap < ISA_COUNT; cap++) {
        CHECK(settings_set("isa", isa_name(cap)) == JF_OK);
        CHECK(settings_isa() == (cap < cpu_isa() ? cap : cpu_isa()));
    }
    CHECK(settings_set("isa", "neon") == JF_OK && settings_isa() == 0);
    CHECK(settings_set("isa", "avx512") == JF_OK && settings_isa() == cpu_isa());
}

static void threads_follow_the_affinity_mask(void) {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(sched_getcpu(), &mask);
    CHECK(sched_setaffinity(0, sizeof mask, &mask) == 0);
    CHECK(settings_threads() == 1);
}

static int quota_of(const char *membership) {
    return cpu_quota(write_file("membership", membership), scratch("mount"));
}

static void the_tightest_quota_counts(void) {
    const char *const directories[] = {"mount", "mount/a", "mount/a/b", "mount/cpu", "mount/cpu/c"};
    for (size_t i = 0; i < sizeof directories / sizeof *directories; i++)
        mkdir(scratch(directories[i]), 0700);
    write_file("mount/a/b/cpu.max", "max 100000\n");
    CHECK(quota_of("0::/a/b\n") == INT_MAX);
    write_file("mount/a/cpu.max", "250000 100000\n");
    CHECK(quota_of("0::/a/b\n") == 3);
    write_file("mount/a/b/cpu.max", "1000 100000\n");
    CHECK(quota_of("0::/a/b\n") == 1);
    write_file("mount/cpu.max", "400000 100000\n");
    CHECK(quota_of("0::/seen/from/the/host\n") == 4 && quota_of("0::/\n") == 4);

    write_file("mount/cpu/cpu.cfs_quota_us", "-1\n");
    write_file("mount/cpu/cpu.cfs_period_us", "100000\n");
    write_file("mount/cpu/c/cpu.cfs_quota_us", "100000\n");
    write_file("mount/cpu/c/cpu.cfs_period_us", "50000\n");
    CHECK(quota_of("5:memory:/\n4:cpuacct,cpu:/c\n") == 2);
    CHECK(quota_of("4:cpuset:/c\n3:cpu:/\nnonsense\n") == INT_MAX);
    CHECK(cpu_quota(scratch("absent"), scratch("mount")) == INT_MAX);
}

static void the_page_holds_the_table(void) {
    char table[4096], *end = stpcpy(table, "| --- | --- | --- | --- | --- |\n");
    for (int i = 0; settings_describe(i); i++) {
        const setting_description *row = settings_describe(i);
        end += sprintf(end, "| `%s` | `%s` | %s | %s | %s |\n", row->variable, row->name,
                       row->meaning, row->values, row->default_value);
    }
    stpcpy(end, "\n");
    const char *page = read_file(page_path);
    CHECK_CONTAINS(page, table);

    char figure[64];
    snprintf(figure, sizeof figure, " %d ms", PROMOTION_NANOSECONDS / 1000000);
    CHECK_CONTAINS(page, figure);
    snprintf(figure, sizeof figure, " %d kernels", KERNEL_TABLE_CAPACITY);
    CHECK_CONTAINS(page, figure);
}

int main(int count, char **arguments) {
    if (count != 2)
        return 2;
    page_path = arguments[1];
    for (int i = 0; settings_describe(i); i++)
        unsetenv(settings_describe(i)->variable);
    RUN_APART(empty_variables_give_the_defaults);
    RUN_APART(with_no_home_the_cache_is_off);
    RUN_APART(the_environment_is_read_once);
    RUN_APART(a_bad_variable_fails_until_it_is_replaced);
    RUN_APART(a_bad_value_changes_nothing);
    RUN_APART(a_value_needs_room);
    RUN_APART(what_is_shown_can_be_set);
    RUN_APART(the_instruction_set_is_a_cap);
    RUN_APART(threads_follow_the_affinity_mask);
    RUN(the_tightest_quota_counts);
    RUN(the_page_holds_the_table);
    return finish();
}
