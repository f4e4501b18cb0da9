/* jf_explain, the profile and the trace from C: each format, bad calls, and many threads at once.
 */
#include <pthread.h>
#include <sqlite3.h>
#include <unistd.h>

#include "api/boundary.h"
#include "core/support.h"

static char *report;

static const char *explain(jf_var x, jf_format format) {
    jf_free_text(report);
    CHECK(jf_explain(1, &x, NULL, format, &report) == JF_OK);
    return report;
}

static const char *end_profile(jf_format format) {
    jf_free_text(report);
    CHECK(jf_profile_end(format, &report) == JF_OK);
    return report;
}

/* The number that a query gives for the JSON in ?1, or -1 if that is malformed. */
static int64_t ask(const char *json, const char *sql) {
    sqlite3 *database;
    sqlite3_stmt *query;
    sqlite3_open(":memory:", &database);
    CHECK(sqlite3_prepare_v2(database, sql, -1, &query, NULL) == SQLITE_OK);
    sqlite3_bind_text(query, 1, json, -1, SQLITE_STATIC);
    int64_t answer = sqlite3_step(query) == SQLITE_ROW ? sqlite3_column_int64(query, 0) : -1;
    sqlite3_finalize(query);
    sqlite3_close(database);
    return answer;
}

static jf_var oddly_named(jf_var x) {
    const char *const names[] = {"x"};
    return jf_elementwise(
        &(jf_elementwise_op){sizeof(jf_elementwise_op), "a\"\\\n&b\xff", 1, names, "@x + 1", NULL},
        &x);
}

static void a_plan_in_each_format(void) {
    jf_var x = INTEGERS(3, 1, 2),
           y = jf_sum(oddly_named(jf_sort(x, -1, false)), JF_ALL_AXES, false);
    uint64_t launches = statistics().launches;
    CHECK_CONTAINS(explain(y, JF_FORMAT_TEXT),
                   "step 0: routine\n  runs    sort\n  reads   a0 int64[3]\n");
    CHECK_CONTAINS(report, "writes  a2 int64[1]: it was asked for\n  moves   24 B in, 8 B out\n");
    CHECK_CONTAINS(explain(y, JF_FORMAT_GRAPHVIZ), "a___&amp;b?, sum");
    CHECK(ask(explain(y, JF_FORMAT_JSON), "SELECT json_array_length(?1, '$.steps')") == 2);
    CHECK(statistics().launches == launches);
    CHECK_INTEGERS(y, 9);
    CHECK_TEXT(explain(y, JF_FORMAT_TEXT), "nothing is left to compute\n");
    CHECK_TEXT(explain(jf_int(1), JF_FORMAT_TEXT), "nothing is left to compute\n");
}

static void explaining_leaves_no_mark(void) {
    jf_var held = jf_negative(jf_sum(jf_negative(INTEGERS(1, 2)), JF_ALL_AXES, false));
    jf_var y = jf_negative(held);
    enter();
    const node *n = resolve(held)->cell->node;
    node before = *n;
    leave(JF_OK);
    explain(y, JF_FORMAT_TEXT);
    CHECK(n->times_computed == before.times_computed && n->depth == before.depth);
    CHECK(n->references == before.references && !n->visit);
}

static void bad_calls_are_refused(void) {
    char *text = (char *)"";
    jf_var x = INTEGERS(1), pair[] = {x, jf_add(INTEGERS(1, 2), INTEGERS(1, 2, 3))};
    CHECK(jf_explain(2, pair, NULL, JF_FORMAT_TEXT, &text) == JF_ERROR_VALUE && !text);
    CHECK(jf_explain(1, &x, "tpu", JF_FORMAT_TEXT, &text) == JF_ERROR_VALUE);
    CHECK_CONTAINS(jf_last_error(), "explain: a device is cpu, cuda or opencl");
    CHECK(jf_explain(1, &x, "cpu", 3, &text) == JF_ERROR_VALUE);
    CHECK(jf_explain(-1, &x, NULL, JF_FORMAT_TEXT, &text) == JF_ERROR_VALUE);
    CHECK(jf_explain(1, NULL, NULL, JF_FORMAT_TEXT, &text) == JF_ERROR_VALUE);
    CHECK(jf_explain(1, &x, NULL, JF_FORMAT_TEXT, NULL) == JF_ERROR_VALUE);

    CHECK(jf_profile_end(JF_FORMAT_TEXT, &text) == JF_ERROR_VALUE);
    CHECK(jf_profile_begin() == JF_OK);
    CHECK(jf_profile_begin() == JF_ERROR_VALUE);
    CHECK(jf_profile_end(JF_FORMAT_GRAPHVIZ, &text) == JF_ERROR_VALUE);
    CHECK(jf_profile_end(JF_FORMAT_TEXT, NULL) == JF_OK);
    CHECK(jf_profile_begin() == JF_OK);
    CHECK_CONTAINS(end_profile(JF_FORMAT_TEXT), "total");
}

static void *launch_many(void *unused) {
    jf_scope scope = jf_scope_begin();
    for (int k = 0; k < 50; k++) {
        jf_var y = oddly_named(INTEGERS(k, k));
        char *text;
        jf_explain(1, &y, NULL, JF_FORMAT_TEXT, &text);
        jf_free_text(text);
        jf_eval(1, &y);
    }
    jf_scope_end(scope);
    return unused;
}

static void every_thread_is_counted_and_traced(void) {
    static char trace[1 << 17];
    char path[] = "trace-XXXXXX";
    int file = mkstemp(path);
    pthread_t threads[4];
    set_option("trace", path);
    CHECK(jf_profile_begin() == JF_OK);
    for (int k = 0; k < COUNT(threads); k++)
        CHECK(pthread_create(&threads[k], NULL, launch_many, NULL) == 0);
    for (int k = 0; k < COUNT(threads); k++)
        pthread_join(threads[k], NULL);
    set_option("trace", NULL);
    CHECK(ask(end_profile(JF_FORMAT_JSON), "SELECT json_extract(?1, '$.rows[0].launches')") == 200);
    CHECK(ask(report, "SELECT json_extract(?1, '$.rows[0].bytes_read')") == 3200);
    CHECK(read(file, trace, sizeof trace - 1) > 0);
    CHECK(ask(trace, "SELECT count(*) FROM json_each(?1, '$.traceEvents') "
                     "WHERE json_extract(value, '$.cat') = 'launch'") == 200);
    close(file);
    unlink(path);
}

int main(void) {
    set_option("tier", "tcc");
    RUN_SCOPED(a_plan_in_each_format);
    RUN_SCOPED(explaining_leaves_no_mark);
    RUN_SCOPED(bad_calls_are_refused);
    RUN_SCOPED(every_thread_is_counted_and_traced);
    jf_free_text(report);
    return finish();
}
