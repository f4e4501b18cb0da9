/* The gradients of routines and of users' ops, through the C interface. */
#include <math.h>

#include "../core/support.h"

#define REALS(...) ARRAY(double, JF_FLOAT64, __VA_ARGS__)
#define CHECK_REALS(x, ...) CHECK_ELEMENTS(x, double, __VA_ARGS__)

static jf_var gradient(jf_var y, jf_var x) {
    jf_var found;
    jf_grad(jf_sum(y, JF_ALL_AXES, false), 1, &x, &found);
    return found;
}

static jf_subscript by(jf_var array) {
    return (jf_subscript){.kind = JF_SUBSCRIPT_ARRAY, .array = array};
}

static void products_of_matrices(void) {
    jf_var a = jf_watch(jf_reshape(count_up(12, JF_FLOAT64), JF_LIST(2, 3, 2)));
    jf_var b = jf_watch(jf_reshape(REALS(1, 2, 3, NAN), JF_LIST(2, 2)));
    jf_var first = jf_slice(jf_matmul(a, jf_permute_dims(b, JF_ALL_AXES)), 2, 0, 1, 1);
    CHECK_REALS(gradient(first, a), 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2);
    CHECK_REALS(gradient(first, b), 30, 36, 0, 0);
    CHECK_REALS(gradient(gradient(first, a), b), 6, 6, 0, 0);
}

static void products_with_zeros(void) {
    jf_var x = jf_watch(REALS(2, 0, 3, 5));
    jf_var slope = gradient(jf_prod(x, JF_ALL_AXES, false), x);
    CHECK_REALS(slope, 0, 30, 0, 0);
    CHECK_REALS(gradient(slope, x), 15, 31, 10, 6);
    CHECK_REALS(gradient(jf_cumulative_prod(x, 0, true), x), 1, 38, 0, 0);
    CHECK_REALS(gradient(jf_cumulative_sum(x, 0, true), x), 4, 3, 2, 1);

    const jf_index_map map = {sizeof map, JF_LIST(2), 1, .indexes = (const char *[]){"i0 % 2"}};
    CHECK_REALS(gradient(jf_reindex_reduce(x, JF_COMBINE_MULTIPLY, &map), x), 3, 5, 2, 0);
    CHECK_REALS(gradient(jf_reindex_reduce(x, JF_COMBINE_MINIMUM, &map), x), 1, 1, 0, 0);

    jf_var columns = jf_watch(jf_ones(JF_FLOAT32, JF_LIST(2, 3, 1025)));
    jf_var last =
        jf_slice(gradient(jf_cumulative_prod(columns, 1, false), columns), 2, -1, 1025, 1);
    CHECK_ELEMENTS(last, float, 3, 2, 1, 3, 2, 1);
}

static void moves(void) {
    jf_var x = jf_watch(REALS(4, 1, 3)), weights = REALS(1, 2, 4);
    const jf_subscript mask = by(jf_greater(x, jf_int(2))), twice = by(INTEGERS(2, 0, -1));
    CHECK_REALS(gradient(jf_multiply(jf_sort(x, 0, false), weights), x), 4, 1, 2);
    CHECK_REALS(gradient(jf_repeat(x, INTEGERS(2, 0, 3), 0), x), 2, 0, 3);
    CHECK_REALS(gradient(jf_index(x, 1, &mask), x), 1, 0, 1);

    jf_var y = jf_copy(x);
    CHECK(jf_assign_at(y, 1, &mask, jf_slice(x, 0, 0, 2, 1)) == JF_OK);
    CHECK_REALS(gradient(jf_multiply(y, weights), x), 1, 6, 0);
    y = jf_copy(x);
    CHECK(jf_assign_at(y, 1, &twice, x) == JF_OK);
    CHECK_REALS(gradient(jf_multiply(y, weights), x), 0, 3, 4);
}

static void a_user_s_elementwise_op(void) {
    jf_elementwise_op op = {sizeof op, "area",
                            2,         (const char *[]){"a", "b"},
                            "@a * @b", (const char *[]){"@out / @a", NULL}};
    const jf_var sides[] = {jf_watch(REALS(2, 4)), jf_watch(REALS(3))};
    jf_var area = jf_elementwise(&op, sides), slope = gradient(area, sides[0]);
    CHECK_REALS(slope, 3, 3);
    CHECK_REFUSED(gradient(area, sides[1]), JF_ERROR_TYPE, "area has no gradient by its input b");
    CHECK_REFUSED(gradient(slope, sides[0]), JF_ERROR_TYPE, "the gradient of area has no");

    op.size = offsetof(jf_elementwise_op, grads);
    CHECK_REFUSED(gradient(jf_elementwise(&op, sides), sides[0]), JF_ERROR_TYPE, "area has no");
}

static void a_user_s_kernel(void) {
    jf_var x = jf_watch(REALS(9, 1, 2, 3)), tail = jf_slice(x, 0, 1, JF_NONE, 1), results[2];
    const char *backward = "for (int i = 0; i < dout_shape0; i++) @out(i) = gain * n * @dout(i);";
    jf_code_op op = {.size = sizeof op,
                     .cpu_src = "for (int i = 0; i < n; i++) @out(i) = gain * n * @in0(i);"
                                "out0_rows = n;",
                     .input_count = 1,
                     .inputs = &tail,
                     .output_count = 2,
                     .outputs = (jf_code_output[]){{JF_FLOAT64, JF_LIST(3)}, {JF_INT8, JF_LIST(0)}},
                     .data_count = 2,
                     .data = (jf_code_datum[]){{"gain", jf_real(2.5)}, {"n", jf_int(2)}},
                     .include_path = (const char *[]){"", "nowhere", NULL},
                     .bounded = true,
                     .cpu_grad_src = &backward};
    CHECK(jf_code(&op, results) == JF_OK);
    CHECK_REALS(gradient(results[0], x), 0, 5, 5, 0);

    backward = "oops;";
    CHECK(jf_code(&op, results) == JF_OK);
    CHECK_REFUSED(gradient(results[0], x), JF_ERROR_COMPILE, "cpu_grad_src[0]:1");

    op.size = offsetof(jf_code_op, cpu_grad_src);
    CHECK(jf_code(&op, results) == JF_OK);
    CHECK_REFUSED(gradient(results[0], x), JF_ERROR_TYPE, "code has no gradient");
}

int main(void) {
    RUN_SCOPED(products_of_matrices);
    RUN_SCOPED(products_with_zeros);
    RUN_SCOPED(moves);
    RUN_SCOPED(a_user_s_elementwise_op);
    RUN_SCOPED(a_user_s_kernel);
    return finish();
}
