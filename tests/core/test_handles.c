/* Handles, scopes, error values, and the refusal of bad arguments. */
#include <pthread.h>

#include "support.h"

static void a_scope_releases_all_but_what_is_kept(void) {
    jf_scope scope = jf_scope_begin();
    jf_var a = INTEGERS(1, 2), kept = jf_keep(jf_add(a, a));
    CHECK(jf_scope_end(scope) == JF_OK);
    CHECK_REFUSED(a, JF_ERROR_HANDLE, "stale");
    CHECK_INTEGERS(kept, 2, 4);
    CHECK(jf_release(kept) == JF_OK);
    CHECK(jf_release(kept) == JF_ERROR_HANDLE);
    CHECK(jf_release(JF_ABSENT) == JF_OK);
}

static void ending_a_scope_ends_those_inside_it(void) {
    jf_scope outer = jf_scope_begin(), inner = jf_scope_begin();
    jf_var early = INTEGERS(1), late = INTEGERS(2);
    CHECK(jf_release(early) == JF_OK);
    CHECK(jf_scope_end(outer) == JF_OK);
    CHECK(jf_check(late) == JF_ERROR_HANDLE);
    CHECK(jf_scope_end(inner) == JF_ERROR_HANDLE);
    CHECK(jf_scope_end((jf_scope){0}) == JF_ERROR_HANDLE);
}

static void a_reused_slot_does_not_revive_a_handle(void) {
    jf_var stale = INTEGERS(1);
    jf_release(stale);
    jf_var fresh = INTEGERS(2);
    CHECK((uint32_t)fresh.id == (uint32_t)stale.id);
    CHECK_REFUSED(jf_negative(stale), JF_ERROR_HANDLE, "stale");
    CHECK(jf_ndim(stale) == -1 && jf_size(stale) == -1 && jf_extent(stale, 0) == -1);
    CHECK(jf_assign(stale, fresh) == JF_ERROR_HANDLE);
    CHECK(jf_eval(2, (jf_var[]){fresh, stale}) == JF_ERROR_HANDLE);
}

static void made_up_handles_are_errors(void) {
    jf_scope scope = jf_scope_begin();
    const uint64_t ids[] = {0, 0x100, 0xff, UINT64_MAX, 1ULL << 32, scope.id};
    for (int k = 0; k < COUNT(ids); k++)
        CHECK(jf_check(jf_exp((jf_var){ids[k]})) == JF_ERROR_HANDLE);
    jf_scope_end(scope);
}

static void *check_elsewhere(void *error) {
    CHECK_REFUSED(*(jf_var *)error, JF_ERROR_VALUE, "add: cannot broadcast");
    return NULL;
}

static void an_error_value_carries_its_message(void) {
    jf_var error = jf_add(INTEGERS(1, 2), INTEGERS(1, 2, 3)), passed = error;
    CHECK_REFUSED(jf_reshape(INTEGERS(1), JF_LIST(2)), JF_ERROR_VALUE, "reshape");
    for (int k = 0; k < 1000; k++)
        passed = jf_sum(jf_exp(passed), JF_ALL_AXES, false);
    CHECK(jf_read(passed, &(double){0}, sizeof(double)) == JF_ERROR_VALUE);
    CHECK_TEXT(jf_last_error(), "add: cannot broadcast the shapes of int64 (2,) and int64 (3,)");
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, check_elsewhere, &error) == 0);
    pthread_join(thread, NULL);
    CHECK(jf_release(error) == JF_OK);
}

static void bad_shapes_are_refused(void) {
    int64_t many[JF_MAX_DIMS + 1] = {0};
    jf_var x = jf_zeros(JF_FLOAT32, JF_LIST(2, 3)), tall = jf_ones(JF_BOOL, JF_LIST(1LL << 40, 1));
    CHECK_REFUSED(jf_zeros(JF_INT8, JF_LIST(1LL << 40, 1LL << 40)), JF_ERROR_VALUE, "too large");
    CHECK_REFUSED(jf_zeros(JF_INT8, JF_LIST(0, INT64_MAX, 2)), JF_ERROR_VALUE, "too large");
    CHECK_REFUSED(jf_add(tall, jf_permute_dims(tall, JF_ALL_AXES)), JF_ERROR_VALUE, "too large");
    CHECK_REFUSED(jf_ones(JF_INT8, JF_LIST(2, -1)), JF_ERROR_VALUE, "negative");
    CHECK_REFUSED(jf_ones(JF_INT8, COUNT(many), many), JF_ERROR_VALUE, "axes");
    CHECK_REFUSED(jf_ones(JF_INT8, 2, NULL), JF_ERROR_VALUE, "NULL");
    CHECK_REFUSED(jf_asarray(NULL, JF_INT8, JF_LIST(1)), JF_ERROR_VALUE, "NULL");
    CHECK_REFUSED(jf_reshape(x, JF_LIST(4, -1)), JF_ERROR_VALUE, "float32 (2, 3)");
    CHECK_REFUSED(jf_reshape(x, JF_LIST(-1, -1)), JF_ERROR_VALUE, "only one");
    CHECK_REFUSED(jf_broadcast_to(x, JF_LIST(3)), JF_ERROR_VALUE, "broadcast");
    CHECK_REFUSED(jf_squeeze(x, JF_LIST(0)), JF_ERROR_VALUE, "extent 1");
    CHECK_REFUSED(jf_expand_dims(jf_ones(JF_INT8, JF_MAX_DIMS, many), 0), JF_ERROR_VALUE, "axes");
    CHECK_REFUSED(jf_borrow(many, JF_INT8, JF_LIST(3), (int64_t[]){INT64_MIN}, NULL, NULL),
                  JF_ERROR_VALUE, "strides");
    CHECK_REFUSED(jf_max(jf_zeros(JF_INT8, JF_LIST(0, 3)), JF_LIST(0), false), JF_ERROR_VALUE,
                  "empty");
    CHECK(jf_read(x, many, 4) == JF_ERROR_VALUE);
    CHECK_CONTAINS(jf_last_error(), "24 bytes");
}

static void bad_axes_and_subscripts_are_refused(void) {
    jf_var x = jf_zeros(JF_FLOAT32, JF_LIST(2, 3));
    CHECK_REFUSED(jf_sum(x, JF_LIST(2), false), JF_ERROR_AXIS, "sum: axis 2");
    CHECK_REFUSED(jf_sum(x, JF_LIST(INT64_MIN), false), JF_ERROR_AXIS, "out of range");
    CHECK_REFUSED(jf_sum(x, JF_LIST(1, -1), false), JF_ERROR_VALUE, "twice");
    CHECK_REFUSED(jf_sum(x, 1, NULL, false), JF_ERROR_VALUE, "axes");
    CHECK_REFUSED(jf_permute_dims(x, JF_LIST(0)), JF_ERROR_VALUE, "2 axes");
    CHECK_REFUSED(jf_slice(x, -3, 0, 1, 1), JF_ERROR_AXIS, "slice");
    CHECK_REFUSED(jf_slice(x, 0, 0, 1, 0), JF_ERROR_VALUE, "step");
    CHECK_REFUSED(jf_index(x, 1, &(jf_subscript){.start = 2}), JF_ERROR_INDEX, "out of range");
    CHECK_REFUSED(jf_index(x, 3, (jf_subscript[3]){0}), JF_ERROR_INDEX, "too many");
    CHECK_REFUSED(jf_index(x, 1, &(jf_subscript){.kind = 9}), JF_ERROR_VALUE, "kind");
}

static void bad_types_are_refused(void) {
    jf_var x = jf_zeros(JF_FLOAT32, JF_LIST(2)), bytes = jf_zeros(JF_UINT8, JF_LIST(2));
    CHECK_REFUSED(jf_bitwise_and(x, bytes), JF_ERROR_TYPE, "float32 (2,) and uint8 (2,)");
    CHECK_REFUSED(jf_astype(x, (jf_dtype)-1), JF_ERROR_TYPE, "not a dtype");
    CHECK_REFUSED(jf_add(bytes, jf_int(256)), JF_ERROR_OVERFLOW, "256 is out of range for uint8");
    CHECK_REFUSED(jf_add(bytes, jf_int(INT64_MIN)), JF_ERROR_OVERFLOW, "-9223372036854775808");
    CHECK_REFUSED(jf_arange(x, jf_int(1), jf_int(1), JF_INT8), JF_ERROR_TYPE, "weak");
    CHECK(jf_dtype_name((jf_dtype)99) == NULL && jf_dtype_size((jf_dtype)99) == 0);
}

static void a_failed_evaluation_can_be_tried_again(void) {
    jf_var x = count_up(1 << 20, JF_INT64), total = jf_sum(x, JF_ALL_AXES, false);
    set_option("memory_limit", "1M");
    CHECK(jf_eval(2, (jf_var[]){x, total}) == JF_ERROR_MEMORY);
    CHECK_CONTAINS(jf_last_error(), "JITFUSE_MEMORY_LIMIT");
    set_option("memory_limit", NULL);
    CHECK(jf_eval(1, (jf_var[]){jf_zeros(JF_FLOAT64, JF_LIST(1LL << 58))}) == JF_ERROR_MEMORY);
    CHECK_INTEGERS(total, ((1LL << 20) - 1) << 19);
}

int main(void) {
    RUN_SCOPED(a_scope_releases_all_but_what_is_kept);
    RUN_SCOPED(ending_a_scope_ends_those_inside_it);
    RUN_SCOPED(a_reused_slot_does_not_revive_a_handle);
    RUN_SCOPED(made_up_handles_are_errors);
    RUN_SCOPED(an_error_value_carries_its_message);
    RUN_SCOPED(bad_shapes_are_refused);
    RUN_SCOPED(bad_axes_and_subscripts_are_refused);
    RUN_SCOPED(bad_types_are_refused);
    RUN_SCOPED(a_failed_evaluation_can_be_tried_again);
    return finish();
}
