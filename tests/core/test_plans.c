/* Prepared plans, and evaluation into the caller's memory. */
#include <pthread.h>

#include "support.h"

enum {
    LENGTH = 1001
};

static jf_plan *record(void) {
    jf_plan *plan = NULL;
    CHECK(jf_record(&plan) == JF_OK);
    return plan;
}

/* rate * x, less its own total and sorted, so that it has steps and a workspace. */
static jf_plan *prepare_steps(void) {
    jf_plan *plan = record();
    jf_var x = jf_input(plan, JF_FLOAT32, JF_LIST(LENGTH));
    jf_var scaled = jf_multiply(x, jf_real_input(plan));
    jf_var total = jf_sum(scaled, JF_ALL_AXES, false);
    jf_var results[] = {jf_negative(jf_sort(jf_subtract(scaled, total), 0, true)), total};
    CHECK(jf_prepare(plan, 2, results) == JF_OK);
    return plan;
}

static void *run_steps(void *plan) {
    float *x = allocate(LENGTH * sizeof *x), *y = allocate(LENGTH * sizeof *y), total = 0;
    bool right = true;
    for (int round = 1; round < 50; round++) {
        for (int k = 0; k < LENGTH; k++)
            x[k] = (float)(k % 2);
        const double rate = round;
        right &= jf_run(plan, (const void *[]){x, &rate}, (void *[]){y, &total}) == JF_OK &&
                 total == 500 * rate && y[0] == total - rate && y[LENGTH - 1] == total;
    }
    free(x);
    free(y);
    return right ? plan : NULL;
}

static void a_run_takes_no_memory_and_compiles_nothing(void) {
    jf_plan *plan = record();
    jf_var x = jf_input(plan, JF_INT64, JF_LIST(2, 2));
    jf_var y = jf_subtract(x, jf_sum(x, JF_LIST(0), false));
    CHECK(jf_prepare(plan, 1, &y) == JF_OK);
    jf_trim();
    const jf_statistics before = statistics();
    int64_t in[] = {1, 2, 3, 4}, out[4];
    CHECK(jf_run(plan, (const void *[]){in}, (void *[]){out}) == JF_OK);
    CHECK(memcmp(out, (int64_t[]){-3, -4, -1, -2}, sizeof out) == 0);
    const jf_statistics after = statistics();
    CHECK(after.compiles == before.compiles && after.bytes_live == before.bytes_live);
    CHECK(after.launches > before.launches && after.bytes_pooled == 0);
    CHECK(jf_run(plan, (const void *[]){in}, (void *[]){in}) == JF_OK);
    CHECK(memcmp(in, out, sizeof out) == 0);
    jf_free_plan(plan);
}

static void threads_and_new_settings_share_a_plan(void) {
    jf_plan *plan = prepare_steps();
    pthread_t other;
    void *outcome = NULL;
    CHECK(pthread_create(&other, NULL, run_steps, plan) == 0);
    CHECK(run_steps(plan));
    set_option("threads", "3");
    CHECK(run_steps(plan));
    CHECK(pthread_join(other, &outcome) == 0 && outcome);
    set_option("threads", NULL);
    jf_free_plan(plan);
}

static void captures_are_read_and_written_by_each_run(void) {
    jf_var totals = INTEGERS(10, 20, 30), unused = INTEGERS(1);
    jf_plan *plan = record();
    CHECK(jf_size(unused) == 1);
    jf_var tail = jf_slice(totals, 0, 1, 3, 1), x = jf_input(plan, JF_INT64, JF_LIST(2));
    CHECK(jf_assign(tail, jf_add(tail, x)) == JF_OK);
    CHECK(jf_read(totals, (int64_t[3]){0}, 3 * sizeof(int64_t)) == JF_ERROR_TYPE);
    CHECK(jf_prepare(plan, 0, NULL) == JF_OK);
    CHECK(!jf_writes_input(plan, 0));
    CHECK_INTEGERS(totals, 10, 20, 30);
    CHECK(jf_run(plan, (const void *[]){(int64_t[]){1, 2}}, NULL) == JF_OK);
    CHECK(jf_call(plan, (jf_var[]){jf_negative(INTEGERS(5, 5))}, NULL, NULL, NULL) == JF_OK);
    CHECK_INTEGERS(totals, 10, 16, 27);
    CHECK(jf_call(plan, (jf_var[]){jf_slice(totals, 0, 0, 2, 1)}, NULL, NULL, NULL) ==
          JF_ERROR_REPLAY);
    jf_free_plan(plan);
}

static void a_write_runs_in_place_unless_the_old_value_is_held(void) {
    const int64_t size = 1 << 18;
    jf_var table = jf_arange(jf_int(0), jf_int(size), jf_int(1), JF_INT64);
    jf_var ends = jf_slice(table, 0, 0, size, size - 1);
    jf_plan *plan = record();
    CHECK(jf_assign(ends, jf_add(ends, jf_input(plan, JF_INT64, JF_LIST(2)))) == JF_OK);
    CHECK(jf_prepare(plan, 0, NULL) == JF_OK);
    const void *inputs[] = {(int64_t[]){1, 2}};
    set_option("memory_limit", "3M");
    CHECK(jf_run(plan, inputs, NULL) == JF_OK && jf_run(plan, inputs, NULL) == JF_OK);
    jf_var old = jf_copy(table);
    CHECK(jf_run(plan, inputs, NULL) == JF_ERROR_MEMORY);
    set_option("memory_limit", NULL);
    CHECK(jf_run(plan, inputs, NULL) == JF_OK);
    CHECK_INTEGERS(ends, 3, size + 5);
    CHECK_INTEGERS(jf_slice(old, 0, 0, size, size - 1), 2, size + 3);
    jf_free_plan(plan);
}

static void a_key_is_an_input(void) {
    jf_plan *plan = record();
    CHECK(jf_key_input(plan, (jf_random_key){0}) == JF_OK);
    jf_var drawn = jf_random_uniform((jf_random_key){0}, JF_FLOAT64, JF_LIST(5));
    CHECK(jf_prepare(plan, 1, &drawn) == JF_OK);
    const jf_random_key key = {7, 9};
    double out[5];
    CHECK(jf_run(plan, (const void *[]){&key}, (void *[]){out}) == JF_OK);
    CHECK(has_bytes(jf_random_uniform(key, JF_FLOAT64, JF_LIST(5)), out, sizeof out));
    jf_free_plan(plan);
}

static void misuse_is_refused(void) {
    jf_plan *plan = record(), *second = plan;
    CHECK(jf_record(&second) == JF_ERROR_VALUE && !second);
    jf_var x = jf_input(plan, JF_INT64, JF_LIST(2)), result;
    CHECK(jf_assign(x, jf_int(1)) == JF_OK);
    CHECK(jf_run(plan, NULL, NULL) == JF_ERROR_VALUE);
    CHECK(jf_prepare(plan, 1, &x) == JF_OK && jf_writes_input(plan, 0));
    CHECK(jf_prepare(plan, 1, &x) == JF_ERROR_VALUE);
    CHECK_REFUSED(jf_input(plan, JF_BOOL, 0, NULL), JF_ERROR_VALUE, "not recording");
    int64_t memory[2];
    CHECK(jf_run(plan, (const void *[]){memory}, (void *[]){memory}) == JF_ERROR_VALUE);
    CHECK(jf_call(plan, (jf_var[]){INTEGERS(1)}, NULL, &result, NULL) == JF_ERROR_VALUE);
    CHECK_REFUSED(result, JF_ERROR_VALUE, "the plan takes int64 (2,)");
    jf_free_plan(plan);

    plan = prepare_steps();
    CHECK(jf_run(plan, (const void *[]){NULL, NULL}, (void *[]){NULL, NULL}) == JF_ERROR_VALUE);
    CHECK(jf_run(plan, (const void *[]){(char *)memory + 1, NULL}, NULL) == JF_ERROR_VALUE);
    CHECK_CONTAINS(jf_last_error(), "not aligned");
    jf_free_plan(plan);

    plan = record();
    CHECK(jf_prepare(plan, 1, (jf_var[]){jf_input(plan, JF_BOOL, -1, NULL)}) == JF_ERROR_VALUE);
    jf_free_plan(plan);
    jf_free_plan(record());
    jf_free_plan(NULL);
}

static void eval_into_takes_no_memory_for_results(void) {
    const size_t size = 1 << 20;
    int8_t *out = allocate(size);
    jf_var x = jf_add(jf_ones(JF_INT8, JF_LIST((int64_t)size)), jf_int(2));
    set_option("memory_limit", "512K");
    CHECK(jf_eval_into(1, &x, (void *[]){out}, &size) == JF_OK && out[0] == 3 &&
          out[size - 1] == 3);
    set_option("memory_limit", NULL);
    CHECK(jf_eval_into(1, &x, (void *[]){out}, &(size_t){3}) == JF_ERROR_VALUE);
    CHECK(jf_eval_into(2, (jf_var[]){x, x}, (void *[]){out, out}, (size_t[]){size, size}) ==
          JF_ERROR_VALUE);
    CHECK_CONTAINS(jf_last_error(), "overlap");
    free(out);
}

int main(void) {
    RUN_SCOPED(a_run_takes_no_memory_and_compiles_nothing);
    RUN_SCOPED(threads_and_new_settings_share_a_plan);
    RUN_SCOPED(captures_are_read_and_written_by_each_run);
    RUN_SCOPED(a_write_runs_in_place_unless_the_old_value_is_held);
    RUN_SCOPED(a_key_is_an_input);
    RUN_SCOPED(misuse_is_refused);
    RUN_SCOPED(eval_into_takes_no_memory_for_results);
    return finish();
}
