/* See scenario.h. Nothing here allocates, so that every allocation in a job is the library's. */
#include "scenario.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const float six[] = {3, 1, 2, 6, 5, 4};

static jf_var matrix(void) {
    return jf_asarray(six, JF_FLOAT32, JF_LIST(2, 3));
}

static jf_var count_up(int64_t count, jf_dtype dtype) {
    return jf_arange(jf_int(0), jf_int(count), jf_int(1), dtype);
}

static jf_var total(jf_var x) {
    return jf_sum(x, JF_ALL_AXES, false);
}

/* Of the calls in this job that give a status. */
static _Thread_local jf_status first_failure;

static bool succeeds(jf_status status) {
    if (first_failure == JF_OK)
        first_failure = status;
    return first_failure == JF_OK;
}

static jf_var on_the_pool(const char *directory) {
    (void)directory;
    jf_var x = jf_add(count_up(1 << 19, JF_FLOAT64), jf_real(1));
    return succeeds(jf_eval(1, &x)) ? x : JF_ABSENT;
}

static jf_var rows(const char *directory) {
    (void)directory;
    return jf_softmax(jf_layer_norm(matrix(), JF_LIST(3), JF_ABSENT, JF_ABSENT, 1e-5), 1);
}

static jf_var writes(const char *directory) {
    (void)directory;
    jf_var x = matrix(), before = jf_permute_dims(jf_copy(x), JF_ALL_AXES);
    jf_subscript picks = {.kind = JF_SUBSCRIPT_ARRAY, .array = count_up(1, JF_INT64)};
    if (!succeeds(jf_assign(jf_slice(x, 1, 1, 3, 1), jf_real(1))) ||
        !succeeds(jf_assign_at(x, 1, &picks, jf_real(2))))
        return JF_ABSENT;
    return jf_concat(2, (jf_var[]){x, jf_reshape(before, JF_LIST(2, 3))}, 0);
}

static jf_var ordering(const char *directory) {
    (void)directory;
    jf_var x = jf_reshape(matrix(), JF_LIST(6));
    jf_subscript mask = {.kind = JF_SUBSCRIPT_ARRAY, .array = jf_greater(x, jf_real(2))};
    jf_var large = jf_unique(jf_index(x, 1, &mask), NULL, NULL, NULL);
    return jf_cumulative_sum(jf_take(large, jf_argsort(large, 0, true), 0), 0, false);
}

static jf_var products(const char *directory) {
    (void)directory;
    jf_var x = matrix(), square = jf_einsum("ij,kj->ik", 2, (jf_var[]){x, x});
    jf_var image = jf_reshape(jf_matmul(square, x), JF_LIST(1, 1, 2, 3));
    jf_var sums = jf_conv(image, jf_ones(JF_FLOAT32, JF_LIST(1, 1, 2, 2)), JF_ABSENT, 1, NULL);
    return jf_max_pool(sums, JF_LIST(1, 2), NULL);
}

static jf_var complex_and_random(const char *directory) {
    (void)directory;
    jf_var order = jf_astype(jf_random_permutation((jf_random_key){1, 2}, 5), JF_FLOAT64);
    return jf_imag_part(jf_multiply(jf_make_complex(order, jf_real(1)), jf_complex(0, 2)));
}

static jf_var training(const char *directory) {
    (void)directory;
    jf_var weights = matrix(), watched = jf_watch(weights), gradient;
    jf_var loss = total(jf_relu(jf_linear(matrix(), watched, JF_ABSENT)));
    if (!succeeds(jf_grad(loss, 1, &watched, &gradient)))
        return JF_ABSENT;
    jf_update step = {sizeof step, 1, &weights, &gradient, .rate = jf_real(0.5)};
    return succeeds(jf_sgd(&step, NULL, 0, false)) ? weights : JF_ABSENT;
}

static jf_var deep(const char *directory) {
    (void)directory;
    jf_var x = matrix(), one = jf_real(1);
    for (int step = 0; step < 200; step++)
        x = jf_add(x, one);
    return x;
}

static jf_var plans(const char *directory) {
    (void)directory;
    jf_var state = matrix(), called = JF_ABSENT;
    jf_plan *plan;
    if (!succeeds(jf_check(state)) || !succeeds(jf_record(&plan)))
        return JF_ABSENT;
    jf_var input = jf_input(plan, JF_FLOAT32, JF_LIST(2, 3));
    jf_var scaled = jf_multiply(input, jf_real_input(plan));
    float out[6];
    const void *inputs[] = {six, &(double){2}};
    if (succeeds(jf_assign(state, jf_add(state, scaled))) &&
        succeeds(jf_prepare(plan, 1, &scaled)) && succeeds(jf_run(plan, inputs, (void *[]){out})))
        succeeds(jf_call(plan, NULL, inputs, &called, NULL));
    jf_free_plan(plan);
    return first_failure == JF_OK ? jf_add(state, called) : JF_ABSENT;
}

static const char *double_it(const char *name, int count, const char *const *arguments,
                             const char *statement, const char **error, void *context) {
    (void)context, (void)name, (void)count, (void)arguments, (void)statement, (void)error;
    return "@out() = 2 * @in0();";
}

static jf_var users_ops(const char *directory) {
    (void)directory;
    jf_elementwise_op op = {sizeof op, "next", 1, (const char *[]){"x"}, "@x + 1", NULL};
    jf_index_map map = {sizeof map, JF_LIST(3), 2, (const char *[]){"1", "2 - i0"}, .extras = NULL};
    jf_var sum = total(jf_reindex(jf_elementwise(&op, (jf_var[]){matrix()}), &map, jf_int(0)));
    jf_code_op code = {.size = sizeof code,
                       .cpu_src = "@mine.twice();",
                       .input_count = 1,
                       .inputs = &sum,
                       .output_count = 1,
                       .outputs = &(jf_code_output){.dtype = JF_FLOAT32}};
    jf_var result = JF_ABSENT;
    if (succeeds(jf_set_hook("mine", double_it, NULL)))
        succeeds(jf_code(&code, &result));
    return result;
}

static jf_var files(const char *directory) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/array-%d", directory, (int)gettid());
    if (!succeeds(jf_save(path, matrix())))
        return JF_ABSENT;
    jf_var loaded = jf_load(path, true);
    jf_weights given = {sizeof given, 1, (const char *[]){"x"}, &loaded, .metadata_count = 0};
    jf_weights *found;
    if (!succeeds(jf_save_safetensors(path, &given)) ||
        !succeeds(jf_load_safetensors(path, false, &found)))
        return JF_ABSENT;
    loaded = found->arrays[0];
    jf_free_weights(found);
    return loaded;
}

static jf_var exports(const char *directory) {
    char name[32];
    snprintf(name, sizeof name, "step%d", (int)gettid());
    jf_var state = matrix();
    jf_plan *plan;
    if (!succeeds(jf_check(state)) || !succeeds(jf_record(&plan)))
        return JF_ABSENT;
    jf_var sum = total(jf_multiply(jf_input(plan, JF_FLOAT32, JF_LIST(2, 3)), state));
    if (succeeds(jf_assign(state, sum)) && succeeds(jf_prepare(plan, 1, &sum)))
        succeeds(jf_export(plan, name, directory, NULL));
    jf_free_plan(plan);
    return state;
}

static _Thread_local int loans;

static void take_back(void *count) {
    --*(int *)count;
}

static jf_var lending(const char *directory) {
    (void)directory;
    jf_var borrowed = jf_borrow(six, JF_FLOAT32, JF_LIST(3), (int64_t[]){2}, take_back, &loans);
    loans += succeeds(jf_check(borrowed));
    return jf_negative(borrowed);
}

static jf_var reports(const char *directory) {
    (void)directory;
    jf_var x = jf_square(matrix());
    for (jf_format format = JF_FORMAT_TEXT; format <= JF_FORMAT_GRAPHVIZ; format++) {
        char *report;
        if (!succeeds(jf_explain(1, &x, NULL, format, &report)))
            return JF_ABSENT;
        succeeds(strstr(report, "kernel") ? JF_OK : JF_ERROR_VALUE);
        jf_free_text(report);
    }
    return x;
}

const job jobs[] = {
    {"on the pool", on_the_pool, 0x1p37 + 0x1p18},
    {"rows", rows, 2},
    {"writes", writes, 35},
    {"ordering", ordering, 50},
    {"products", products, 1368},
    {"complex and random", complex_and_random, 20},
    {"training", training, 0},
    {"deep", deep, 1221},
    {"plans", plans, 147},
    {"users' ops", users_ops, 36},
    {"files", files, 21},
    {"lending", lending, -10},
    {"reports", reports, 91},
    {"exports", exports, 21},
    {0},
};

jf_status run_job(const job *chosen, const char *directory) {
    jf_scope scope = jf_scope_begin();
    if (!scope.id)
        return JF_ERROR_MEMORY;
    first_failure = JF_OK;
    jf_var result = chosen->run(directory);
    double sum = NAN;
    if (first_failure == JF_OK)
        succeeds(jf_read(total(jf_astype(result, JF_FLOAT64)), &sum, sizeof sum));
    succeeds(jf_scope_end(scope));
    if (loans || (first_failure == JF_OK && !(fabs(sum - chosen->expected) < 1e-5))) {
        fprintf(stderr, "%s: the sum is %.17g, with %d loans out\n", chosen->name, sum, loans);
        return JF_ERROR_VALUE;
    }
    return first_failure;
}

bool run_jobs(int count, const char *directory) {
    for (const job *each = jobs; each->name && each < jobs + count; each++) {
        if (run_job(each, directory) != JF_OK) {
            fprintf(stderr, "%s: %s\n", each->name, jf_last_error());
            return false;
        }
    }
    return true;
}
