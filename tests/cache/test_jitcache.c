/* The jitcache command, run as a user would on stores that the tests fill. Its path is the only
 * argument. */
#include "fixture.h"

#include <stdarg.h>

static char output[1 << 16], errors[1 << 13];
static snapshot before;

static void read_back(const char *name, char *text, size_t room) {
    char path[sizeof scratch + 16];
    snprintf(path, sizeof path, "%s/%s", scratch, name);
    int descriptor = open(path, O_RDONLY);
    ssize_t size = read(descriptor, text, room - 1);
    CHECK(size >= 0);
    text[size < 0 ? 0 : size] = '\0';
    close(descriptor);
}

/* Runs jitcache through the shell, under the emulator of a cross build, and returns its exit code.
 */
__attribute__((format(printf, 1, 2))) static int jitcache(const char *format, ...) {
    char line[1024];
    int length = snprintf(line, sizeof line,
                          "JITFUSE_CACHE=%s $MESON_EXE_WRAPPER \"$JITCACHE\" >%s/out 2>%s/err ",
                          directory, scratch, scratch);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + length, sizeof line - (size_t)length, format, arguments);
    va_end(arguments);
    int status = system(line);
    read_back("out", output, sizeof output);
    read_back("err", errors, sizeof errors);
    /* A sanitizer's report must not pass for an expected exit code of 1. */
    CHECK(!errors[0] || strchr(errors, '\n') == errors + strlen(errors) - 1);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

/* Answers a query about the latest output, which is ?1. Malformed JSON fails the test. */
static const char *ask(const char *sql, const char *path) {
    static char answer[1024];
    sqlite3 *database;
    sqlite3_stmt *query;
    CHECK(sqlite3_open(":memory:", &database) == SQLITE_OK);
    CHECK(sqlite3_prepare_v2(database, sql, -1, &query, NULL) == SQLITE_OK);
    sqlite3_bind_text(query, 1, output, -1, SQLITE_STATIC);
    sqlite3_bind_text(query, 2, path, -1, SQLITE_STATIC);
    CHECK(sqlite3_step(query) == SQLITE_ROW);
    const unsigned char *text = sqlite3_column_text(query, 0);
    snprintf(answer, sizeof answer, "%s", text ? (const char *)text : "");
    sqlite3_finalize(query);
    sqlite3_close(database);
    return answer;
}

static const char *json(const char *path) {
    return ask("SELECT json_extract(?1, ?2)", path);
}

/* An array of rows as "2n 1t": the number of each kernel, and its tier's initial. */
static const char *json_rows(const char *path) {
    return ask("SELECT group_concat(substr(json_extract(value, '$.hash'), 4, 1) || "
               "substr(json_extract(value, '$.tier'), 1, 1), ' ') FROM json_each(?1, ?2)",
               path);
}

static const char *listed(void) {
    CHECK(jitcache("list --json") == 0);
    return json_rows("$");
}

#define EVERY_ROW "2n 1n 3t 2t 1t 0t"

/* 0t was last used 40 days ago and 1t 2 hours ago. 2n is the only large row, and the only one that
 * has uses. */
static void fill_mixed(void) {
    if (exists(directory))
        remove_tree(directory);
    fill(4);
    static char large_code[20000];
    sample made;
    store_row *large = make_sample(&made, 2, "native");
    large->code = large_code;
    large->code_size = sizeof large_code;
    large->uses = 5;
    large->run_nanoseconds = 2500000;
    store *cache = store_open(directory);
    CHECK(put(cache, 1, "native") == STORE_OK && store_put(cache, large, 1) == STORE_OK);
    store_close(cache);
    run_sql("UPDATE kernels SET last_used = last_used - 40 * 86400 WHERE id = 1;"
            "UPDATE kernels SET last_used = last_used - 2 * 3600 WHERE id = 2");
}

static void lists_and_sums_up(void) {
    fill_mixed();
    run_sql("UPDATE kernels SET created = 86400.5");
    CHECK_TEXT(listed(), EVERY_ROW);
    CHECK_TEXT(json("$[0].hash"), "0002ab00000000000000000000000000");
    CHECK_TEXT(json("$[0].size"), "20039");
    CHECK_TEXT(json("$[0].created"), "1970-01-02T00:00:00Z");
    CHECK(jitcache("list --tier native") == 0);
    CHECK_CONTAINS(output,
                   "\n0002ab000000  native  x86-64            19.6 KiB          5      2.5");
    CHECK(!strstr(output, "tcc"));

    CHECK(jitcache("--json stats") == 0);
    CHECK_TEXT(json("$.path"), file);
    CHECK(strtoll(json("$.file_size"), NULL, 10) == file_size());
    CHECK_TEXT(json("$.kernels"), "4");
    CHECK_TEXT(json("$.rows"), "6");
    CHECK_TEXT(json("$.size"), "50234");
    CHECK_TEXT(json("$.tiers.tcc.rows"), "4");
    CHECK_TEXT(json("$.tiers.native"),
               "{\"rows\":2,\"size\":26078,\"uses\":5,\"run_nanoseconds\":2500000}");
    CHECK(jitcache("stats") == 0);
    CHECK_CONTAINS(output, "total           6    49.1 KiB          5      2.5 ms\n");
}

static void shows_each_row_of_one_kernel(void) {
    fill_mixed();
    CHECK(jitcache("show 0002AB --json") == 0);
    CHECK_TEXT(json_rows("$"), "2n 2t");
    CHECK_TEXT(json("$[0].key"), "key 0002\nsecond line\n");
    CHECK_TEXT(json("$[0].source"), "/* source 0002 */\n");
    CHECK_TEXT(json("$[0].code_size"), "20000");
    CHECK_TEXT(json("$[0].intact"), "1");
    CHECK(jitcache("show 0002a") == 0);
    CHECK_CONTAINS(output, "tier       native\n");
    CHECK_CONTAINS(output, "tier       tcc\n");
    CHECK_CONTAINS(output, "uses       5\n");
    CHECK_CONTAINS(output, "key 0002\nsecond line\n--- source ---\n/* source 0002 */\n");

    CHECK(jitcache("show 000") == 4);
    CHECK_CONTAINS(errors, "ambiguous: it starts the keys of 4 kernels");
    CHECK_TEXT(output, "");
    CHECK(jitcache("show ab --json") == 3);
    CHECK_CONTAINS(json("$.error"), "no kernel");
}

static void json_is_valid_for_any_bytes(void) {
    sample made;
    store_row *row = make_sample(&made, 1, "tcc");
    row->key = "\"\\\t\x01 \xc3\xa9 \xe2\x82\xac \xf0\x9f\x99\x82";
    row->source = "\xff|\x80|\xc0\xaf|\xed\xa0\x80|\xf4\x90\x80\x80|\xe2\x82";
    store *cache = store_open(directory);
    CHECK(store_put(cache, row, 1) == STORE_OK);
    store_close(cache);
    CHECK(jitcache("show 0 --json") == 0);
    CHECK_TEXT(json("$[0].key"), row->key);
    CHECK_TEXT(ask("SELECT replace(json_extract(?1, ?2), char(0xfffd), '?')", "$[0].source"),
               "?|?|??|???|????|??");

    run_sql("UPDATE kernels SET tier = NULL, compiler = x'ff22', size = 1e300, uses = 1e300, "
            "created = 'text', last_used = 1e999");
    CHECK(jitcache("list --json") == 0);
    CHECK_TEXT(json("$[0].compiler"), "\xef\xbf\xbd\"");
    CHECK(jitcache("stats --json") == 0);
    CHECK_TEXT(json("$.rows"), "1");
}

static void purges_exactly_what_it_reports(void) {
    static const struct {
        const char *selectors, *removed, *left;
    } cases[] = {
        {"--key 0001", "1n 1t", "2n 3t 2t 0t"},
        {"--key 000", EVERY_ROW, ""},
        {"--key ab", "", EVERY_ROW},
        {"--tier native", "2n 1n", "3t 2t 1t 0t"},
        {"--older-than 6w", "", EVERY_ROW},
        {"--older-than 30d", "0t", "2n 1n 3t 2t 1t"},
        {"--older-than 3h", "0t", "2n 1n 3t 2t 1t"},
        {"--older-than 100m", "1t 0t", "2n 1n 3t 2t"},
        {"--older-than 6000s", "1t 0t", "2n 1n 3t 2t"},
        {"--larger-than 6039", "2n", "1n 3t 2t 1t 0t"},
        {"--larger-than 20K", "", EVERY_ROW},
        {"--max-size 50234", "", EVERY_ROW},
        {"--max-size 50233", "0t", "2n 1n 3t 2t 1t"},
        {"--max-size 32K", "2t 1t 0t", "2n 1n 3t"},
        {"--max-size 0", EVERY_ROW, ""},
        {"--max-size 45000 --tier native", "1n", "2n 3t 2t 1t 0t"},
        {"--key 0001 --tier tcc", "1t", "2n 1n 3t 2t 0t"},
        {"--older-than 1h --larger-than 10K", "", EVERY_ROW},
        {"--all --tier native", "2n 1n", "3t 2t 1t 0t"},
        {"--all", EVERY_ROW, ""},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        fill_mixed();
        take_snapshot(&before);
        CHECK(jitcache("purge %s --dry-run --json", cases[i].selectors) == 0);
        CHECK_TEXT(json_rows("$.removed"), cases[i].removed);
        CHECK(file_equals(&before));
        CHECK(jitcache("purge %s --json", cases[i].selectors) == 0);
        CHECK_TEXT(json_rows("$.removed"), cases[i].removed);
        CHECK((file_size() < (off_t)before.size) == (cases[i].removed[0] != '\0'));
        CHECK_TEXT(listed(), cases[i].left);
    }
    fill_mixed();
    CHECK(jitcache("purge --key 0003") == 0);
    CHECK_CONTAINS(output, "\n0003ab000000  tcc");
    CHECK_CONTAINS(output, "removed 1 row (5.9 KiB), leaving 5 rows (43.2 KiB)\n");
}

static void verify_reports_damaged_rows(void) {
    fill_mixed();
    CHECK(jitcache("verify") == 0);
    CHECK_TEXT(output, "ok: 6 rows checked\n");
    flip_byte_of("code 0001 native", 1);
    CHECK(jitcache("verify") == 1);
    CHECK_CONTAINS(output, "\n0001ab000000  native");
    CHECK_CONTAINS(output, "1 of 6 rows damaged");
    CHECK(jitcache("show 0001") == 0);
    CHECK_CONTAINS(output, "checksum   DAMAGED");

    flip_byte_of("source 0003", 0x80);
    flip_byte_of("key 0000", 1);
    run_sql("DELETE FROM contents WHERE id = 3");
    CHECK(jitcache("verify --json") == 1);
    CHECK_TEXT(json("$.ok"), "0");
    CHECK_TEXT(json("$.database"), "ok");
    CHECK_TEXT(json_rows("$.damaged"), "1n 3t 2t 0t");
    CHECK(jitcache("purge --damaged") == 0);
    CHECK_TEXT(listed(), "2n 1t");
    CHECK(jitcache("verify --json") == 0);
    CHECK_TEXT(json("$.ok"), "1");
}

static void check_repair(void) {
    take_snapshot(&before);
    CHECK(jitcache("verify") == 1);
    CHECK_CONTAINS(output, "the database is damaged");
    CHECK(jitcache("verify --json") == 1);
    CHECK_CONTAINS(json("$.database"), file);
    CHECK(file_equals(&before));
    CHECK(jitcache("purge --all --json") == 0);
    CHECK_TEXT(json("$.reset"), "1");
    CHECK(jitcache("verify") == 0);
    CHECK_TEXT(listed(), "");
}

static void a_damaged_database_is_reported_and_repaired(void) {
    fill_mixed();
    CHECK(truncate(file, 9000) == 0);
    CHECK(jitcache("list") == 1);
    CHECK_CONTAINS(errors, "purge --all");
    CHECK(jitcache("purge --tier tcc") == 1 && file_size() == 9000);
    check_repair();

    write_file("not a database", 14);
    check_repair();

    /* Pages that nothing owns leave every row readable. */
    fill_mixed();
    run_sql("CREATE TABLE lost (field); PRAGMA writable_schema = ON;"
            "DELETE FROM sqlite_master WHERE name = 'lost'");
    CHECK_TEXT(listed(), EVERY_ROW);
    check_repair();
}

static void a_missing_cache_is_empty_and_stays_missing(void) {
    CHECK_TEXT(listed(), "");
    CHECK_TEXT(output, "[]\n");
    CHECK(jitcache("stats --json") == 0);
    CHECK_TEXT(json("$.exists"), "0");
    CHECK_TEXT(json("$.rows"), "0");
    CHECK(jitcache("verify") == 0);
    CHECK(jitcache("show 0") == 3);
    CHECK(jitcache("purge --all --json") == 0);
    CHECK_TEXT(json("$.removed"), "[]");
    CHECK(!exists(directory));
}

static void a_cache_that_cannot_be_used_says_why(void) {
    fill_mixed();
    CHECK(jitcache("list --json --cache %s/elsewhere", scratch) == 0);
    CHECK_TEXT(output, "[]\n");
    CHECK(jitcache("list --cache off") == 5);
    CHECK_CONTAINS(errors, "the cache is off");
    CHECK(jitcache("list >/dev/full") == 5);
    CHECK_CONTAINS(errors, "cannot write the report");

    sqlite3 *holder = connect_and_run("BEGIN IMMEDIATE");
    CHECK(jitcache("purge --all") == 6);
    CHECK_CONTAINS(errors, "locked");
    CHECK_TEXT(listed(), EVERY_ROW);
    sqlite3_close(holder);

    CHECK(chmod(directory, 0777) == 0);
    CHECK(jitcache("verify") == 5);
    CHECK_CONTAINS(errors, "other users can write it");
    CHECK(chmod(directory, 0700) == 0);

    run_sql("PRAGMA user_version = 2");
    take_snapshot(&before);
    CHECK(jitcache("purge --all --json") == 5);
    CHECK_CONTAINS(json("$.error"), "a newer jitfuse");
    CHECK(file_equals(&before));
}

static void bad_arguments_are_explained_and_remove_nothing(void) {
    static const char *const cases[][2] = {
        {"", "give a command"},
        {"lsit", "unknown command 'lsit'"},
        {"list --bogus", "unknown option '--bogus'"},
        {"list -xy", "unknown option '-x'"},
        {"list --dry-run", "list does not take --dry-run"},
        {"show", "show needs a KEY"},
        {"show 00 01", "unexpected argument '01'"},
        {"show xyz", "'xyz' is not a key"},
        {"purge", "purge needs a selector"},
        {"purge --dry-run", "purge needs a selector"},
        {"purge --all 0001", "unexpected argument '0001'"},
        {"purge --all=no", "--all takes no value"},
        {"purge --all --cache ''", "--cache needs a directory"},
        {"purge --key", "--key needs a value"},
        {"purge --key ''", "'' is not a key"},
        {"purge --key 000000000000000000000000000000000", "is not a key"},
        {"purge --key 0001 --key 0002", "--key is given twice"},
        {"purge --tier gcc", "'gcc' is not a tier"},
        {"purge --older-than 30", "'30' is not an age"},
        {"purge --older-than -1d", "'-1d' is not an age"},
        {"purge --older-than 999999999999999w", "is not an age"},
        {"purge --older-than 99999999999999999999s", "is not an age"},
        {"purge --larger-than big", "'big' is not a size"},
        {"purge --max-size -1", "'-1' is not a size"},
    };
    fill_mixed();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        CHECK(jitcache("%s", cases[i][0]) == 2);
        CHECK_CONTAINS(errors, cases[i][1]);
        CHECK_TEXT(output, "");
    }
    CHECK(jitcache("list --bogus --json") == 2);
    CHECK_CONTAINS(json("$.error"), "unknown option");
    CHECK_TEXT(listed(), EVERY_ROW);
}

static void gives_help_and_its_version(void) {
    CHECK(jitcache("--help") == 0);
    CHECK_CONTAINS(output, "show KEY");
    CHECK_CONTAINS(output, "Exit codes");
    CHECK(jitcache("purge -h") == 0);
    CHECK_CONTAINS(output, "--max-size SIZE");
    CHECK(jitcache("show --help") == 0);
    CHECK_CONTAINS(output, "Usage: jitcache show [OPTION]... KEY");
    CHECK(!strstr(output, "--max-size"));
    CHECK(jitcache("--version") == 0);
    CHECK_TEXT(output, "jitcache " JITFUSE_VERSION "\n");
}

int main(int count, char **arguments) {
    if (count != 2 || setenv("JITCACHE", arguments[1], 1) != 0) {
        fputs("usage: test_jitcache PATH_OF_JITCACHE\n", stderr);
        return 2;
    }
    RUN_IN_SCRATCH(lists_and_sums_up);
    RUN_IN_SCRATCH(shows_each_row_of_one_kernel);
    RUN_IN_SCRATCH(json_is_valid_for_any_bytes);
    RUN_IN_SCRATCH(purges_exactly_what_it_reports);
    RUN_IN_SCRATCH(verify_reports_damaged_rows);
    RUN_IN_SCRATCH(a_damaged_database_is_reported_and_repaired);
    RUN_IN_SCRATCH(a_missing_cache_is_empty_and_stays_missing);
    RUN_IN_SCRATCH(a_cache_that_cannot_be_used_says_why);
    RUN_IN_SCRATCH(bad_arguments_are_explained_and_remove_nothing);
    RUN_IN_SCRATCH(gives_help_and_its_version);
    return finish();
}
