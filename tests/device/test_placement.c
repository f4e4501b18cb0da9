/* Which device an array is on, through the public API. It takes the device's name. */
#include <pthread.h>

#include "core/support.h"

static const char *there;

#define CHECK_ON(x, name) CHECK(is_on(x, name))
#define FLOATS(...) ARRAY(float, JF_FLOAT32, __VA_ARGS__)

static bool is_on(jf_var x, const char *name) {
    const char *found = jf_device(x);
    if (!found)
        fprintf(stderr, "%s\n", jf_last_error());
    return found && strcmp(found, name) == 0;
}

static jf_var moved(jf_var x) {
    return jf_to_device(x, there);
}

static void test_names_and_counts(void) {
    CHECK(jf_device_count("cpu") == 1 && jf_device_count(there) > 0);
    CHECK(jf_device_count("gpu") == 0 && jf_device_count(NULL) == 0);
    CHECK(jf_use_device("gpu") == JF_ERROR_VALUE);
    CHECK_REFUSED(jf_to_device(FLOATS(1), NULL), JF_ERROR_VALUE, "to_device");
    CHECK(!jf_device(JF_ABSENT));

    char absent[32];
    snprintf(absent, sizeof absent, "%s:%d", there, jf_device_count(there));
    CHECK(jf_use_device(absent) == JF_ERROR_DEVICE);
    CHECK_REFUSED(jf_to_device(FLOATS(1), absent), JF_ERROR_DEVICE, absent);
    CHECK_ON(FLOATS(1), "cpu");
}

static void *make_on_own_thread(void *made) {
    *(jf_var *)made = FLOATS(1);
    return NULL;
}

static void test_a_choice_is_one_scopes_and_one_threads(void) {
    static const float host[] = {1, 2};
    jf_scope scope = jf_scope_begin();
    CHECK(jf_use_device(there) == JF_OK);
    CHECK_ON(FLOATS(1), there);
    CHECK_ON(jf_add(jf_int(1), jf_int(2)), there);
    CHECK_ON(jf_borrow(host, JF_FLOAT32, JF_LIST(2), NULL, NULL, NULL), "cpu");

    jf_var foreign;
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, make_on_own_thread, &foreign));
    pthread_join(thread, NULL);
    CHECK_ON(foreign, "cpu");
    CHECK_ON(jf_tril(jf_reshape(foreign, JF_LIST(1, 1)), 0), "cpu");
    jf_release(foreign);

    jf_scope inner = jf_scope_begin();
    CHECK(jf_use_device(NULL) == JF_OK);
    CHECK_ON(FLOATS(1), "cpu");
    jf_scope_end(inner);
    CHECK_ON(jf_eye(2, 2, 0, JF_FLOAT32), there);
    jf_scope_end(scope);
    CHECK_ON(FLOATS(1), "cpu");
}

static void test_a_move_copies_unless_it_is_there(void) {
    jf_var here = FLOATS(1, 2), copy = moved(here), view = moved(copy);
    CHECK(statistics().device_bytes_live == 0);
    CHECK(jf_assign(here, jf_int(0)) == JF_OK);
    CHECK_ELEMENTS(jf_to_device(copy, "cpu"), float, 1, 2);
    CHECK(jf_assign(copy, moved(FLOATS(3, 4))) == JF_OK);
    CHECK_ELEMENTS(view, float, 3, 4);
    CHECK_ON(moved(jf_int(1)), there);
    CHECK_REFUSED(jf_add(here, copy), JF_ERROR_VALUE, "on cpu and on");
    CHECK(jf_assign(here, copy) == JF_ERROR_VALUE);
    CHECK_ELEMENTS(here, float, 0, 0);
}

/* None of these is evaluated. A weak scalar comes first wherever one may. */
static void test_results_follow_their_arrays(void) {
    jf_var x = moved(jf_ones(JF_FLOAT32, JF_LIST(2, 2))), row = moved(FLOATS(1, 2));
    jf_var places = moved(INTEGERS(0, 1)), image = jf_reshape(x, JF_LIST(1, 1, 2, 2));
    jf_var one = jf_int(1), half = jf_real(0.5), watched = jf_watch(x), gradient;
    CHECK(jf_grad(jf_max(jf_gelu(watched, true), JF_ALL_AXES, false), 1, &watched, &gradient) ==
          JF_OK);
    const jf_index_map map = {.size = sizeof map,
                              .ndim = 1,
                              .shape = (int64_t[]){3},
                              .index_count = 1,
                              .indexes = (const char *[]){"i0"}};
    const jf_var results[] = {
        gradient,
        jf_subtract(one, x),
        jf_where(jf_bool(true), half, x),
        jf_clip(half, one, x),
        jf_isclose(half, x, 0, 0, true),
        jf_imag_part(x),
        jf_divide(jf_complex(1, 2), jf_make_complex(one, x)),
        jf_full(jf_sum(x, JF_ALL_AXES, false), JF_INT8, JF_LIST(3)),
        jf_linspace(one, jf_sum(x, JF_ALL_AXES, false), 3, true, JF_FLOAT32),
        jf_diag(row, 1),
        jf_take(x, places, 1),
        jf_stack(2, (jf_var[]){one, jf_sum(x, JF_ALL_AXES, false)}, 0),
        jf_repeat(x, one, 0),
        jf_pad(row, (int64_t[]){1}, (int64_t[]){1}, JF_PAD_CONSTANT, half),
        jf_sum(jf_slice(x, 0, 0, 0, 1), JF_ALL_AXES, false),
        jf_argmax(x, JF_LIST(0), false),
        jf_std(x, JF_ALL_AXES, false, 1),
        jf_cumulative_sum(x, 0, true),
        jf_searchsorted(jf_sort(row, 0, false), half, false),
        jf_isin(one, row),
        jf_dot(half, x),
        jf_einsum("ii,j", 2, (jf_var[]){x, row}),
        jf_max_pool(jf_conv(image, image, JF_ABSENT, 1, NULL), JF_LIST(1, 1), NULL),
        jf_reindex(row, &map, one),
        jf_reindex_reduce(row, JF_COMBINE_MAXIMUM, &map),
        jf_dropout(x, 0.5, (jf_random_key){0}),
        jf_scaled_dot_product_attention(x, x, x, JF_ABSENT, true, half),
        jf_cross_entropy(x, places, JF_ABSENT, -1, JF_LOSS_MEAN),
    };
    for (int k = 0; k < COUNT(results); k++)
        CHECK_ON(results[k], there);
}

static void test_views_are_read(void) {
    jf_var x = jf_reshape(moved(FLOATS(0, 1, 2, 3, 4, 5)), JF_LIST(2, 3));
    CHECK_ELEMENTS(jf_slice(x, 0, 1, 2, 1), float, 3, 4, 5);
    CHECK_ELEMENTS(jf_slice(x, 1, JF_NONE, JF_NONE, -2), float, 2, 0, 5, 3);
    CHECK(jf_read(jf_slice(x, 0, 0, 0, 1), NULL, 0) == JF_OK);

    const void *data;
    int64_t strides[2];
    CHECK_ON(jf_snapshot(jf_flip(jf_slice(x, 1, 1, 3, 1), JF_LIST(0)), &data, strides), "cpu");
    const float *shown = data;
    CHECK(shown[0] == 4 && shown[strides[1]] == 5 && shown[strides[0]] == 1);

    /* Its gaps are too wide to bring along. */
    enum {
        LONG = 1 << 15
    };
    float *host = allocate(LONG * sizeof *host);
    host[LONG - 1] = 7;
    jf_var wide = moved(jf_asarray(host, JF_FLOAT32, JF_LIST(LONG)));
    free(host);
    CHECK_ELEMENTS(jf_slice(wide, 0, 0, LONG, LONG - 1), float, 0, 7);
}

/* factor * x, and an empty array. The float comes before the device is chosen. */
static jf_plan *scaling_plan(void) {
    jf_plan *plan;
    jf_scope scope = jf_scope_begin();
    CHECK(jf_record(&plan) == JF_OK);
    jf_var factor = jf_real_input(plan);
    CHECK(jf_use_device(there) == JF_OK);
    jf_var x = jf_input(plan, JF_FLOAT32, JF_LIST(2));
    CHECK(jf_use_device(NULL) == JF_OK);
    jf_var results[] = {jf_multiply(factor, x), jf_slice(x, 0, 0, 0, 1)};
    CHECK(jf_prepare(plan, 2, results) == JF_OK);
    jf_scope_end(scope);
    return plan;
}

static void test_plans_take_arrays_or_the_hosts_memory(void) {
    jf_plan *plan = scaling_plan();
    const double factor = 3;
    float host[] = {1, 2};
    CHECK(jf_run(plan, (const void *[]){&factor, host}, (void *[]){host, NULL}) == JF_OK);
    CHECK(host[0] == 3 && host[1] == 6 && statistics().device_bytes_live == 0);

    const void *data[] = {&factor, NULL};
    jf_var arrays[] = {JF_ABSENT, moved(FLOATS(4, 5))}, results[2];
    CHECK(jf_call(plan, arrays, data, results, NULL) == JF_OK);
    CHECK_ON(results[0], there);
    CHECK_ON(results[1], there);
    CHECK_ELEMENTS(results[0], float, 12, 15);
    CHECK(jf_call(plan, arrays, data, results, (void *[]){host, NULL}) == JF_OK);
    CHECK(host[0] == 12 && host[1] == 15);

    set_option("device_memory_limit", "1");
    CHECK(jf_call(plan, arrays, data, results, NULL) == JF_ERROR_MEMORY);
    CHECK(jf_run(plan, (const void *[]){&factor, host}, (void *[]){host, NULL}) == JF_ERROR_MEMORY);
    set_option("device_memory_limit", NULL);

    arrays[1] = FLOATS(4, 5);
    CHECK(jf_call(plan, arrays, data, results, NULL) == JF_ERROR_VALUE);
    CHECK_CONTAINS(jf_last_error(), "input 1 is on cpu, but the plan takes it on");
    jf_free_plan(plan);
}

static void *run_again_and_again(void *plan) {
    for (int k = 0; k < 50; k++) {
        const double factor = k;
        float host[] = {1, 2};
        if (jf_run(plan, (const void *[]){&factor, host}, (void *[]){host, NULL}) != JF_OK ||
            host[0] != factor || host[1] != 2 * factor)
            return NULL;
    }
    return plan;
}

static void test_threads_share_a_plan(void) {
    jf_plan *plan = scaling_plan();
    pthread_t thread;
    void *passed;
    CHECK(!pthread_create(&thread, NULL, run_again_and_again, plan));
    CHECK(run_again_and_again(plan));
    CHECK(!pthread_join(thread, &passed) && passed);
    jf_free_plan(plan);
}

int main(int count, char **arguments) {
    there = arguments[count - 1];
    RUN_SCOPED(test_names_and_counts);
    RUN_SCOPED(test_a_choice_is_one_scopes_and_one_threads);
    RUN_SCOPED(test_a_move_copies_unless_it_is_there);
    RUN_SCOPED(test_results_follow_their_arrays);
    RUN_SCOPED(test_views_are_read);
    RUN_SCOPED(test_plans_take_arrays_or_the_hosts_memory);
    RUN_SCOPED(test_threads_share_a_plan);
    CHECK(statistics().device_bytes_live == 0);
    jf_shutdown();
    return finish() || checks_failed;
}
