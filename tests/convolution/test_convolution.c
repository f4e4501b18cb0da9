/* Convolution and pooling on each path, over memory that is not aligned and ends where its elements
 * do. Small whole numbers make every sum exact. */
#include <math.h>

#include "core/support.h"

static jf_var random_array(jf_dtype dtype, int ndim, const int64_t *shape) {
    jf_var values = jf_random_integers((jf_random_key){random_below(1000), 0}, jf_int(-3),
                                       jf_int(3), JF_INT32, ndim, shape);
    size_t bytes = jf_size(values) * jf_dtype_size(dtype);
    char *block = allocate(bytes);
    CHECK(jf_read(jf_astype(values, dtype), block + 1, bytes) == JF_OK);
    return jf_borrow(block + 1, dtype, ndim, shape, NULL, free, block);
}

static jf_var dot(jf_var a, jf_var b) {
    return jf_sum(jf_multiply(jf_astype(a, JF_FLOAT64), b), JF_ALL_AXES, false);
}

static double value_of(jf_var x) {
    double value = NAN;
    CHECK(jf_read(x, &value, sizeof value) == JF_OK);
    return value;
}

/* Each array's product with its gradient gives back a sum that is of the first degree in it. */
static void check_gradients(jf_var y, jf_dtype dtype, int count, const jf_var *watched) {
    int64_t shape[JF_MAX_DIMS];
    jf_var gradients[2];
    CHECK(jf_shape(y, shape) == JF_OK);
    jf_var total = dot(y, random_array(dtype, jf_ndim(y), shape));
    CHECK(jf_grad(total, count, watched, gradients) == JF_OK);
    for (int k = 0; k < count; k++)
        CHECK(value_of(dot(watched[k], gradients[k])) == value_of(total));
}

static void check_layer(jf_dtype dtype, int ndim) {
    static const int64_t widths[] = {1, 1, 3, 16, 19}, extents[] = {700, 40, 9};
    jf_scope scope = jf_scope_begin();
    int64_t groups = 1 + random_below(2), channels = widths[random_below(COUNT(widths))];
    int64_t in[5] = {1 + random_below(3), groups * channels};
    int64_t taps[5] = {groups * widths[random_below(COUNT(widths))], channels};
    jf_window window = {.size = sizeof window};
    for (int k = 0; k < ndim; k++) {
        taps[2 + k] = 1 + random_below(3);
        window.stride[k] = random_below(4);
        window.dilation[k] = 1 + random_below(2);
        window.padding[k] = random_below(taps[2 + k] / 2 + 1);
        in[2 + k] = 5 + random_below(extents[ndim - 1]);
    }
    jf_var watched[] = {jf_watch(random_array(dtype, 2 + ndim, in)),
                        jf_watch(random_array(dtype, 2 + ndim, taps))};
    jf_var y = jf_conv(watched[0], watched[1], JF_ABSENT, groups, &window);
    check_gradients(y, dtype, 2, watched);
    check_gradients(jf_max_pool(watched[0], ndim, taps + 2, &window), dtype, 1, watched);

    jf_var bias = random_array(dtype, 1, taps);
    jf_var added = jf_subtract(jf_conv(watched[0], watched[1], bias, groups, &window), y);
    CHECK_ELEMENTS(jf_all(jf_equal(jf_permute_dims(jf_moveaxis(added, JF_LIST(1), (int64_t[]){0}),
                                                   JF_ALL_AXES),
                                   bias),
                          JF_ALL_AXES, false),
                   bool, true);
    jf_scope_end(scope);
}

static void random_layers(void) {
    static const char *const isas[] = {"baseline", "avx2", "avx512"};
    set_option("threads", "3");
    for (int isa = 0; isa < COUNT(isas); isa++) {
        set_option("isa", isas[isa]);
        for (int round = 0; round < 48; round++)
            check_layer(round % 2 ? JF_FLOAT32 : JF_FLOAT64, 1 + round % 3);
    }
}

static void known_answers(void) {
    jf_var x = jf_reshape(ARRAY(float, JF_FLOAT32, 1, 5, 2, 4, 3), JF_LIST(1, 1, 5));
    jf_var weights = jf_reshape(ARRAY(float, JF_FLOAT32, 1, 10), JF_LIST(1, 1, 2));
    const jf_window window = {.size = sizeof window, .stride = {2}, .padding = {1}};
    CHECK_ELEMENTS(jf_conv(x, weights, JF_ABSENT, 1, NULL), float, 51, 25, 42, 34);
    CHECK_ELEMENTS(jf_conv(x, weights, JF_ABSENT, 1, &window), float, 10, 25, 34);
    CHECK_ELEMENTS(jf_max_pool(x, JF_LIST(2), NULL), float, 5, 4);
    CHECK_ELEMENTS(jf_average_pool(x, JF_LIST(2), &window), float, 0.5F, 3.5F, 3.5F);
}

static void zero_cotangents_absorb(void) {
    jf_var x = jf_reshape(ARRAY(float, JF_FLOAT32, 1, 2, INFINITY), JF_LIST(1, 1, 3));
    jf_var weights = jf_reshape(ARRAY(float, JF_FLOAT32, 3, 4, NAN, 1), JF_LIST(2, 1, 2));
    jf_var watched[] = {jf_watch(x), jf_watch(weights)}, gradients[2];
    jf_var y = jf_reshape(jf_conv(watched[0], watched[1], JF_ABSENT, 1, NULL), JF_LIST(4));
    CHECK(jf_grad(jf_slice(y, 0, 0, 1, 1), 2, watched, gradients) == JF_OK);
    CHECK_ELEMENTS(gradients[0], float, 3, 4, 0);
    CHECK_ELEMENTS(gradients[1], float, 1, 2, 0, 0);
}

static void refusals(void) {
    jf_var x = jf_ones(JF_FLOAT32, JF_LIST(1, 1, 5));
    jf_window window = {0};
    CHECK_REFUSED(jf_conv(x, x, JF_ABSENT, 1, &window), JF_ERROR_VALUE,
                  "conv: the struct's `size`");
    window = (jf_window){.size = sizeof window, .stride = {-1}};
    CHECK_REFUSED(jf_conv(x, x, JF_ABSENT, 1, &window), JF_ERROR_VALUE,
                  "stride cannot be negative");
    CHECK_REFUSED(jf_conv(x, JF_ABSENT, JF_ABSENT, 1, NULL), JF_ERROR_HANDLE, "invalid handle");
    CHECK_REFUSED(jf_max_pool(x, 1, NULL, NULL), JF_ERROR_VALUE, "max_pool: the window needs");
    CHECK_REFUSED(jf_max_pool(x, JF_LIST(2, 2), NULL), JF_ERROR_VALUE, "each spatial axis");
    CHECK_REFUSED(jf_average_pool(x, JF_LIST(-2), NULL), JF_ERROR_VALUE, "an extent of -2");
}

static void a_failed_evaluation_can_be_repeated(void) {
    jf_var x = evaluated(jf_ones(JF_FLOAT32, JF_LIST(1, 1, 100000)));
    jf_var y = jf_conv(x, x, JF_ABSENT, 1, NULL);
    set_option("memory_limit", "1000000");
    CHECK(jf_eval(1, &y) == JF_ERROR_MEMORY);
    set_option("memory_limit", NULL);
    CHECK_ELEMENTS(y, float, 100000);
}

int main(void) {
    RUN_SCOPED(known_answers);
    RUN_SCOPED(random_layers);
    RUN_SCOPED(zero_cotangents_absorb);
    RUN_SCOPED(refusals);
    RUN_SCOPED(a_failed_evaluation_can_be_repeated);
    return finish();
}
