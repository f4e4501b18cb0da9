/* Layers, losses and optimisers, from C. */
#include <math.h>

#include "core/support.h"

#define REALS(...) ARRAY(double, JF_FLOAT64, __VA_ARGS__)
#define CHECK_REALS(x, ...) CHECK_ELEMENTS(x, double, __VA_ARGS__)

enum {
    SAMPLES = 1031,
    PARAMETERS = 2
};

static double value_of(jf_var x) {
    double value = NAN;
    CHECK(jf_read(x, &value, sizeof value) == JF_OK);
    return value;
}

static void layers_compute(void) {
    jf_var x = jf_reshape(REALS(-1, 1, 3, 5), JF_LIST(2, 2)), mean = REALS(0, 0);
    jf_var variance = REALS(2, 2), far = REALS(-INFINITY, 0, 1e300);
    CHECK_REALS(jf_linear(x, x, REALS(1, 0)), 3, 2, 3, 34);
    CHECK_REALS(jf_embedding(INTEGERS(1), x), 3, 5);
    CHECK_REALS(jf_layer_norm(x, JF_LIST(2), REALS(2, 3), JF_ABSENT, 0), -2, 3, -2, 3);
    CHECK_REALS(jf_batch_norm(x, mean, variance, JF_ABSENT, JF_ABSENT, true, 0.5, 0), -1, -1, 1, 1);
    CHECK_REALS(mean, 0.5, 1.5);
    CHECK_REALS(variance, 5, 5);
    CHECK_REALS(jf_sigmoid(far), 0, 0.5, 1);
    CHECK_REALS(jf_gelu(far, true), 0, 0, 1e300);
    CHECK_REALS(jf_hardtanh(far, -2, 3), -2, 0, 3);
    CHECK_REALS(jf_softmax(far, 0), 0, 0, 1);
    CHECK_REALS(jf_relu(jf_real(-2)), 0);
    CHECK_REALS(jf_dropout(far, 1, (jf_random_key){0}), 0, 0, 0);
    CHECK_REALS(jf_scaled_dot_product_attention(x, x, x, JF_ABSENT, true, jf_real(0)), -1, 1, 1, 3);
}

static void targets_may_lie_anywhere(void) {
    char *bytes = allocate(SAMPLES * sizeof(int64_t) + 1);
    for (int64_t k = 0; k < SAMPLES; k++)
        memcpy(bytes + 1 + k * sizeof k, &(int64_t){k % 3}, sizeof k);
    jf_var target =
        jf_flip(jf_borrow(bytes + 1, JF_INT64, JF_LIST(SAMPLES), NULL, free, bytes), JF_ALL_AXES);
    jf_var x = jf_broadcast_to(REALS(-1, -3), JF_LIST(SAMPLES, 2));
    CHECK_REALS(jf_nll_loss(x, target, JF_ABSENT, 2, JF_LOSS_MEAN), 2);
    jf_var loss = jf_cross_entropy(x, target, JF_ABSENT, -100, JF_LOSS_SUM);
    CHECK(jf_eval(1, &loss) == JF_ERROR_INDEX);
    CHECK_CONTAINS(jf_last_error(), "cross_entropy: the target 2 is out of range for 2 classes");
}

typedef struct model {
    jf_var parameters[PARAMETERS], means[PARAMETERS], squares[PARAMETERS], steps, x, labels;
} model;

static model new_model(void) {
    model m = {.steps = jf_zeros(JF_INT64, 0, NULL)};
    for (int k = 0; k < PARAMETERS; k++) {
        m.parameters[k] = jf_zeros(JF_FLOAT64, PARAMETERS - k, (int64_t[]){3, 3});
        m.means[k] = jf_copy(m.parameters[k]);
        m.squares[k] = jf_copy(m.parameters[k]);
    }
    m.x = evaluated(jf_random_normal((jf_random_key){0}, JF_FLOAT64, JF_LIST(SAMPLES, 3)));
    m.labels = evaluated(jf_argmax(m.x, JF_LIST(1), false));
    return m;
}

static jf_var train(const model *m, jf_var rate) {
    jf_var watched[] = {jf_watch(m->parameters[0]), jf_watch(m->parameters[1])}, found[PARAMETERS];
    jf_var logits = jf_linear(m->x, watched[0], watched[1]);
    jf_var loss = jf_cross_entropy(logits, m->labels, JF_ABSENT, -100, JF_LOSS_MEAN);
    CHECK(jf_grad(loss, PARAMETERS, watched, found) == JF_OK);
    CHECK(jf_clip_grad_norm(PARAMETERS, found, 0.25, found, NULL) == JF_OK);
    const jf_update update = {sizeof update, PARAMETERS, m->parameters, found, rate,
                              0.01,          1,          &loss};
    CHECK(jf_adamw(&update, m->means, m->squares, m->steps, 0.9, 0.999, 1e-8) == JF_OK);
    return loss;
}

static void a_plan_trains_as_calls_do(void) {
    const model called = new_model(), planned = new_model();
    jf_plan *plan;
    jf_scope recording = jf_scope_begin();
    CHECK(jf_record(&plan) == JF_OK);
    jf_var loss = train(&planned, jf_real_input(plan));
    CHECK(jf_prepare(plan, 1, &loss) == JF_OK);
    jf_scope_end(recording);
    jf_statistics warm = {0};
    double value = NAN;
    for (int step = 0; step < 40; step++) {
        const double rate = 0.2 - 0.001 * step;
        CHECK(jf_run(plan, (const void *[]){&rate}, (void *[]){&value}) == JF_OK);
        jf_scope scope = jf_scope_begin();
        CHECK(value_of(train(&called, jf_real(rate))) == value);
        jf_scope_end(scope);
        warm = step == 2 ? statistics() : warm;
    }
    CHECK(value < 0.2);
    CHECK(statistics().compiles == warm.compiles && statistics().bytes_live == warm.bytes_live);
    CHECK_INTEGERS(planned.steps, 40);
    jf_free_plan(plan);
}

static void missing_gradients_are_passed_over(void) {
    jf_var parameters[] = {REALS(7), REALS(1, 1)}, state[] = {REALS(0), REALS(0, 0)};
    jf_var gradients[] = {JF_ABSENT, REALS(8, -1)};
    CHECK(jf_clip_grad_value(2, gradients, 2, gradients) == JF_OK && !gradients[0].id);
    const jf_update update = {sizeof update, 2, parameters, gradients, jf_real(0.5), 0, 0, NULL};
    CHECK(jf_sgd(&update, NULL, 0, false) == JF_OK);
    CHECK_REALS(parameters[1], 0, 1.5);
    CHECK(jf_adagrad(&update, state, 0) == JF_OK);
    CHECK_REALS(parameters[1], -0.5, 2);
    CHECK_REALS(state[1], 4, 1);
    CHECK_REALS(parameters[0], 7);
}

static void check_failed(jf_status status, const char *words) {
    CHECK(status != JF_OK);
    CHECK_CONTAINS(jf_last_error(), words);
}

static void bad_arguments_change_nothing(void) {
    jf_var x = REALS(1, 2), state = REALS(0, 0), bad = jf_reshape(x, JF_LIST(3)), norm, out;
    CHECK_REFUSED(jf_linear(x, JF_ABSENT, JF_ABSENT), JF_ERROR_HANDLE, "handle");
    CHECK_REFUSED(jf_sigmoid(bad), JF_ERROR_VALUE, "cannot give");
    CHECK_REFUSED(jf_layer_norm(x, 1, NULL, x, x, 0), JF_ERROR_VALUE, "layer_norm: the shape");
    CHECK_REFUSED(jf_nll_loss(x, jf_int(0), x, 0, 3), JF_ERROR_VALUE, "3 is not a reduction");

    jf_update update = {sizeof update, 1, &x, &x, jf_real(1), 0, 1, &bad};
    check_failed(jf_sgd(&update, NULL, 0, false), "cannot give");
    update.result_count = 0;
    check_failed(jf_sgd(NULL, NULL, 0, false), "sgd: needs a struct, not NULL");
    check_failed(jf_sgd(&update, NULL, 0.9, false), "not a list");
    check_failed(jf_adagrad(&update, &x, 0), "adagrad: an array is listed twice");
    check_failed(jf_adagrad(&update, (jf_var[]){REALS(0)}, 0), "state 0 is float64 (1,)");
    check_failed(jf_adamw(&update, &state, &state, jf_int(0), 0, 0, 0), "count of steps");
    update.rate = x;
    check_failed(jf_sgd(&update, NULL, 0, false), "the rate must be a real scalar");
    check_failed(jf_clip_grad_norm(1, &bad, 1, &out, &norm), "cannot give");
    CHECK(jf_check(out) != JF_OK && jf_check(norm) != JF_OK);
    check_failed(jf_clip_grad_value(1, &x, 1, NULL), "not a list");
    CHECK_REALS(x, 1, 2);
}

int main(void) {
    RUN_SCOPED(layers_compute);
    RUN_SCOPED(targets_may_lie_anywhere);
    RUN_SCOPED(a_plan_trains_as_calls_do);
    RUN_SCOPED(missing_gradients_are_passed_over);
    RUN_SCOPED(bad_arguments_change_nothing);
    return finish();
}
