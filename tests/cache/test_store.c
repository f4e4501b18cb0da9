/* The store when nothing goes wrong: settings, rows, counts and eviction. */
#include "fixture.h"

static void locates_the_directory(void) {
    char found[STORE_PATH_SIZE];
    setenv("XDG_CACHE_HOME", "/xdg", 1);
    setenv("HOME", "/home/someone", 1);
    CHECK(store_locate("off", found) == STORE_OFF);
    CHECK(store_locate("/given", found) == STORE_LOCATED);
    CHECK_TEXT(found, "/given");
    CHECK(store_locate(NULL, found) == STORE_LOCATED);
    CHECK_TEXT(found, "/xdg/jitfuse");
    setenv("XDG_CACHE_HOME", "relative", 1);
    CHECK(store_locate("", found) == STORE_LOCATED);
    CHECK_TEXT(found, "/home/someone/.cache/jitfuse");
    unsetenv("HOME");
    CHECK(store_locate(NULL, found) == STORE_NO_HOME);

    CHECK(chdir("/dev") == 0);
    CHECK(store_locate("here", found) == STORE_LOCATED);
    CHECK_TEXT(found, "/dev/here");
    char endless[STORE_PATH_SIZE + 1] = {0};
    memset(endless, '/', STORE_PATH_SIZE);
    CHECK(store_locate(endless, found) == STORE_BAD_PATH);
}

static void parses_sizes(void) {
    static const struct {
        const char *text;
        int64_t bytes;
    } good[] = {{"0", 0},
                {"1000", 1000},
                {"7B", 7},
                {"64k", 65536},
                {"512M", 512LL << 20},
                {"3mb", 3LL << 20},
                {"1.5G", 3LL << 29},
                {"2TiB", 2LL << 40},
                {"0.5000000000000000000000001T", 1LL << 39},
                {"9223372036854775807", INT64_MAX}};
    static const char *const bad[] = {"",
                                      "M",
                                      "-1",
                                      "+1",
                                      " 1",
                                      "1 M",
                                      "1.",
                                      ".5",
                                      "1.5",
                                      "1X",
                                      "1MM",
                                      "1e3",
                                      "8388608T",
                                      "1,5G",
                                      "1i",
                                      "0x1",
                                      "1Kx",
                                      NULL,
                                      "9223372036854775808"};
    for (size_t i = 0; i < sizeof good / sizeof *good; i++) {
        int64_t bytes = -1;
        CHECK(store_parse_size(good[i].text, &bytes) && bytes == good[i].bytes);
    }
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        int64_t bytes = -1;
        CHECK(!store_parse_size(bad[i], &bytes) && bytes == -1);
    }
}

static void only_a_put_creates_the_cache(void) {
    store *cache = store_open(directory);
    CHECK(rows_of(cache, 1) == 0);
    CHECK(use(cache, 1, "tcc") == STORE_OK);
    CHECK(store_evict(cache, 0) == STORE_OK);
    CHECK(store_put(cache, NULL, 0) == STORE_OK);
    CHECK(rmdir(scratch) == 0 && mkdir(scratch, 0700) == 0);

    mode_t mask = umask(0);
    CHECK(put(cache, 1, "tcc") == STORE_OK);
    umask(mask);
    struct stat status;
    CHECK(stat(directory, &status) == 0 && (status.st_mode & 0777) == 0700);
    CHECK(stat(file, &status) == 0 && (status.st_mode & 0777) == 0600);
    store_close(cache);
}

static void returns_what_was_put(void) {
    sample made[2];
    store_row rows[] = {*make_sample(&made[0], 7, "tcc"), *make_sample(&made[1], 7, "native")};
    rows[1].identity.options = "";
    rows[1].identity.target = "x86-64-avx512";
    rows[1].uses = 3;
    rows[1].run_nanoseconds = 1LL << 40;
    store *writer = store_open(directory), *reader = store_open(directory);
    CHECK(rows_of(reader, 7) == 0);
    CHECK(store_put(writer, rows, 2) == STORE_OK);
    store_close(writer);

    store_rows found;
    CHECK(store_find(reader, rows[0].identity.hash, "another key", &found) == STORE_OK);
    CHECK(found.count == 0);
    CHECK(store_find(reader, (store_hash){{1}}, rows[0].key, &found) == STORE_OK);
    CHECK(found.count == 0);
    CHECK(store_find(reader, rows[0].identity.hash, rows[0].key, &found) == STORE_OK);
    store_close(reader);
    CHECK(found.count == 2);
    for (size_t i = 0; i < found.count && i < 2; i++) {
        const store_row *got = &found.rows[i], *want = &rows[1 - i];
        CHECK(memcmp(&got->identity.hash, &want->identity.hash, STORE_HASH_SIZE) == 0);
        CHECK_TEXT(got->identity.tier, want->identity.tier);
        CHECK_TEXT(got->identity.compiler, want->identity.compiler);
        CHECK_TEXT(got->identity.options, want->identity.options);
        CHECK_TEXT(got->identity.target, want->identity.target);
        CHECK_TEXT(got->key, want->key);
        CHECK_TEXT(got->build, want->build);
        CHECK(got->code_size == CODE_SIZE && memcmp(got->code, want->code, CODE_SIZE) == 0);
        CHECK(got->uses == want->uses && got->run_nanoseconds == want->run_nanoseconds);
    }
    store_rows_free(&found);
}

static void counts_add_up_and_survive_a_replacement(void) {
    sample made, other;
    store_row *row = make_sample(&made, 1, "tcc");
    row->uses = 1;
    row->run_nanoseconds = 100;
    store *cache = store_open(directory);
    CHECK(store_put(cache, row, 1) == STORE_OK);
    store_usage usages[] = {{row->identity, 2, 20, "larger tiles"},
                            {make_sample(&other, 1, "native")->identity, 1000, 1000, NULL},
                            {row->identity, 4, 3, NULL}};
    CHECK(store_add_usage(cache, usages, 3) == STORE_OK);
    row->code_size = 10;
    CHECK(store_put(cache, row, 1) == STORE_OK);

    store_rows found;
    CHECK(store_find(cache, row->identity.hash, row->key, &found) == STORE_OK);
    CHECK(found.count == 1 && found.rows[0].uses == 8 && found.rows[0].run_nanoseconds == 223 &&
          found.rows[0].code_size == 10);
    CHECK_TEXT(found.rows[0].tuning, "larger tiles");
    store_rows_free(&found);
    store_close(cache);
}

static void evicts_the_least_recently_used_and_shrinks(void) {
    fill(30);
    off_t full = file_size();
    store *cache = store_open(directory);
    CHECK(use(cache, 0, "tcc") == STORE_OK);
    CHECK(store_evict(cache, 30 * sample_size()) == STORE_OK);
    CHECK(rows_of(cache, 1) == 1);
    CHECK(store_evict(cache, 4 * sample_size() - 1) == STORE_OK);
    for (int number = 0; number < 30; number++)
        CHECK(rows_of(cache, number) == (number == 0 || number >= 28));
    CHECK(file_size() <= full - 26 * sample_size());
    CHECK(store_evict(cache, 0) == STORE_OK);
    CHECK(rows_of(cache, 0) == 0);
    store_close(cache);
}

static void follows_a_cache_that_is_deleted_and_made_again(void) {
    fill(1);
    store *reader = store_open(directory), *writer = store_open(directory);
    CHECK(rows_of(reader, 0) == 1 && rows_of(writer, 0) == 1);
    remove_tree(directory);
    CHECK(put(writer, 1, "tcc") == STORE_OK);
    CHECK(rows_of(reader, 0) == 0 && rows_of(reader, 1) == 1);
    store_close(reader);
    store_close(writer);
}

static void open_and_put(int number) {
    store *cache = store_open(directory);
    CHECK(rows_of(cache, 0) == 1);
    CHECK(put(cache, number, "tcc") == STORE_OK);
    store_close(cache);
}

static void both_sides_of_a_fork_carry_on(void) {
    fill(1);
    CHECK(wait_for(start_child(open_and_put, 1)) == 0);
    store *cache = store_open(directory);
    CHECK(rows_of(cache, 1) == 1);
    CHECK(put(cache, 2, "tcc") == STORE_OK);
    store_close(cache);
}

int main(void) {
    RUN(locates_the_directory);
    RUN(parses_sizes);
    RUN_IN_SCRATCH(only_a_put_creates_the_cache);
    RUN_IN_SCRATCH(returns_what_was_put);
    RUN_IN_SCRATCH(counts_add_up_and_survive_a_replacement);
    RUN_IN_SCRATCH(evicts_the_least_recently_used_and_shrinks);
    RUN_IN_SCRATCH(follows_a_cache_that_is_deleted_and_made_again);
    RUN_IN_SCRATCH(both_sides_of_a_fork_carry_on);
    return finish();
}
