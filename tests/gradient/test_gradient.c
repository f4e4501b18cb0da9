/* Watches and their lifetimes, and the backward pass through each kind of node. */
#include "core/support.h"

#define REALS(...) ARRAY(double, JF_FLOAT64, __VA_ARGS__)

static jf_var total(jf_var x) {
    return jf_sum(x, JF_ALL_AXES, false);
}

static jf_var gradient_of(jf_var y, jf_var watched) {
    jf_var gradient;
    jf_grad(y, 1, &watched, &gradient);
    return gradient;
}

static void orders_one_to_three(void) {
    jf_var x = jf_watch(REALS(1, 2)), y = evaluated(jf_multiply(evaluated(jf_square(x)), x));
    jf_var first = evaluated(gradient_of(total(y), x)), second = gradient_of(total(first), x);
    CHECK_ELEMENTS(first, double, 3, 12);
    CHECK_ELEMENTS(second, double, 6, 12);
    CHECK_ELEMENTS(gradient_of(total(second), x), double, 6, 6);
    CHECK_ELEMENTS(gradient_of(total(jf_multiply(jf_stop_gradient(y), x)), x), double, 1, 8);
}

static void views_writes_joins_and_gathers(void) {
    jf_var x = jf_watch(REALS(1, 2, 3)), weights = REALS(1, 10, 100);
    jf_var written = evaluated(jf_copy(jf_exp(jf_multiply(x, jf_int(0)))));
    for (int k = 0; k < 2; k++) {
        CHECK(jf_assign(jf_slice(written, 0, k, k + 2, 1), jf_slice(x, 0, 2, 0, -1)) == JF_OK);
        evaluated(written);
    }
    CHECK_ELEMENTS(gradient_of(total(jf_multiply(written, weights)), x), double, 0, 100, 11);
    jf_var rolled = jf_roll(x, JF_LIST(0), (int64_t[]){1});
    CHECK_ELEMENTS(gradient_of(total(jf_multiply(rolled, weights)), x), double, 10, 100, 1);
    jf_var taken = jf_take(x, INTEGERS(2, 2, 0), 0);
    CHECK_ELEMENTS(gradient_of(total(jf_multiply(taken, weights)), x), double, 100, 0, 11);
    jf_var stacked = jf_stack(2, (jf_var[]){x, jf_flip(x, JF_ALL_AXES)}, 1);
    CHECK_ELEMENTS(gradient_of(jf_max(stacked, JF_ALL_AXES, false), x), double, 0, 0, 1);
}

static void only_a_watch_has_a_gradient(void) {
    jf_var plain = REALS(1, 2), x = jf_watch(plain), y = total(x), both[2];
    CHECK_REFUSED(gradient_of(y, plain), JF_ERROR_VALUE, "not being watched");
    CHECK_REFUSED(gradient_of(y, jf_slice(x, 0, 0, 1, 1)), JF_ERROR_VALUE, "not being watched");
    CHECK_REFUSED(gradient_of(x, x), JF_ERROR_VALUE, "one element");
    CHECK_REFUSED(jf_watch(INTEGERS(1)), JF_ERROR_TYPE, "real floats");
    CHECK(jf_grad(y, 2, (jf_var[]){x, x}, NULL) == JF_ERROR_VALUE);
    CHECK(jf_grad(y, 2, (jf_var[]){x, jf_watch(plain)}, both) == JF_OK);
    CHECK_ELEMENTS(both[0], double, 1, 1);
    CHECK_ELEMENTS(both[1], double, 0, 0);
    CHECK(jf_size(gradient_of(y, jf_watch(jf_zeros(JF_FLOAT32, JF_LIST(0))))) == 0);
    CHECK(jf_unwatch(x) == JF_OK);
    CHECK(jf_unwatch(x) == JF_ERROR_VALUE);
    CHECK_REFUSED(gradient_of(y, x), JF_ERROR_VALUE, "not being watched");
}

/* Each round's watch begins before the last one's ends. */
static void overlapping_watches_keep_no_chain(void) {
    jf_var w = jf_keep(jf_watch(jf_ones(JF_FLOAT64, JF_LIST(1000))));
    uint64_t early = 0;
    for (int round = 0; round < 200; round++) {
        jf_scope scope = jf_scope_begin();
        jf_var step = jf_multiply(gradient_of(total(jf_square(w)), w), jf_real(0.01));
        jf_var next = jf_keep(jf_watch(evaluated(jf_subtract(w, step))));
        CHECK(jf_scope_end(scope) == JF_OK && jf_release(w) == JF_OK);
        w = next;
        early = round == 10 ? statistics().bytes_live : early;
    }
    CHECK(statistics().bytes_live == early);
    CHECK(jf_release(w) == JF_OK);
}

int main(void) {
    RUN_SCOPED(orders_one_to_three);
    RUN_SCOPED(views_writes_joins_and_gathers);
    RUN_SCOPED(only_a_watch_has_a_gradient);
    RUN_SCOPED(overlapping_watches_keep_no_chain);
    return finish();
}
