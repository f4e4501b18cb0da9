/* libFuzzer target: any sequence of calls, on a few registers of handles. It runs twice, the second
 * time with each result evaluated at once, and both runs must leave the same values and no memory.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "exchange/dlpack.h"
#include "fuzz_choices.h"
#include "op_lists.h"

enum {
    MOST_CALLS = 40,
    MOST_ASKINGS = 10,
    MOST_GRADIENTS = 6, /* the graph of a derivative grows exponentially with its order */
    MEMORY_BYTES = 1 << 14,
    MOST_PLAN_INPUTS = 4,
};

static _Alignas(64) uint8_t source[MEMORY_BYTES], sink[MEMORY_BYTES];
static char path[4096];

static struct {
    bool eager;
    bool incomparable; /* the two runs need not agree */
    int loans, askings, gradients;
    jf_scope inner;
    jf_plan *plan;
    int inputs; /* of the plan, whose arrays all fit the source */
} run;

static void require(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "failed: %s (%s)\n", what, jf_last_error());
        abort();
    }
}

static jf_status note(jf_status status) {
    require(status >= JF_OK && status <= JF_ERROR_CLUSTER, "a status is a jf_status");
    require(status == JF_OK || *jf_last_error(), "a failure has a message");
    require(status != JF_ERROR_COMPILE, "every kernel compiles");
    run.incomparable |= status == JF_ERROR_MEMORY || status == JF_ERROR_INTERRUPTED;
    return status;
}

/* Huge arrays may be made, but nobody waits for them. */
static bool has_had_enough(void *unused) {
    (void)unused;
    return ++run.askings > MOST_ASKINGS;
}

static void keep(jf_var x) {
    newest = below(REGISTERS);
    if (note(jf_check(x)) != JF_OK && !rarely())
        return;
    registers[newest] = x;
    if (run.eager && jf_size(x) >= 0 && jf_size(x) <= MEMORY_BYTES)
        run.incomparable |= note(jf_eval(1, &x)) != JF_OK;
}

/* The last bits of a product may follow its operands' layout, and a NaN's sign the compiler. */
static void keep_inexact(jf_var x) {
    run.incomparable |= jf_check(x) == JF_OK;
    keep(x);
}

static jf_var results[JF_MAX_DIMS];

static void keep_first(jf_status status) {
    if (note(status) == JF_OK)
        keep(results[0]);
}

/* -1 if it is invalid, or does not fit the memory here. */
static int64_t bytes_of(jf_var x) {
    jf_dtype dtype;
    if (jf_dtype_of(x, &dtype) != JF_OK || jf_size(x) > MEMORY_BYTES / 16)
        return -1;
    return jf_size(x) * (int64_t)jf_dtype_size(dtype);
}

static void small_shape(int64_t shape[LONGEST_LIST]) {
    for (int axis = 0; axis < LONGEST_LIST; axis++)
        shape[axis] = ONE_OF(int, 2, 3, 4, 1, 0);
}

static void take_back(void *unused) {
    (void)unused;
    run.loans--;
}

static jf_var from_memory(void) {
    int64_t shape[LONGEST_LIST], strides[LONGEST_LIST];
    small_shape(shape);
    const uint8_t *data = rarely() ? NULL : source + MEMORY_BYTES / 2 + rarely();
    if (flag())
        return jf_asarray(data, any_dtype(), any_count(), shape);
    for (int axis = 0; axis < LONGEST_LIST; axis++)
        strides[axis] = below(17) - 8;
    jf_var x =
        jf_borrow(data, any_dtype(), any_count(), shape, flag() ? strides : NULL, take_back, NULL);
    run.loans += jf_check(x) == JF_OK;
    return x;
}

#define APPLY_1(function) function(any_array())
#define APPLY_2(function) function(any_array(), any_array())
#define APPLY_3(function) function(any_array(), any_array(), any_array())

/* Each of the functions below is a list of these, of which the input picks one. */
#define OPTION(call)                                                                               \
    if (choice-- == 0) {                                                                           \
        call;                                                                                      \
        return;                                                                                    \
    }

static void keep_result_of(const char *op, jf_var x) {
    if (strcmp(op, "signbit") == 0 || strcmp(op, "copysign") == 0)
        keep_inexact(x);
    else
        keep(x);
}

static void elementwise(int choice) {
#define ELEMENTWISE(NAME, name, arity) OPTION(keep_result_of(#name, APPLY_##arity(jf_##name)))
    EACH_PUBLIC_OP(ELEMENTWISE)
    OPTION(keep(jf_clip(any_array(), maybe_array(), maybe_array())))
    OPTION(keep(jf_isclose(any_array(), any_array(), any_real(), any_real(), flag())))
    OPTION(keep(APPLY_2(jf_make_complex)))
    OPTION(keep(APPLY_1(jf_copy)))
    keep(jf_astype(any_array(), any_dtype()));
}

static void creation(int choice) {
    OPTION(keep(jf_full(any_array(), any_dtype(), ANY_SHAPE)))
    OPTION(keep(jf_zeros(any_dtype(), ANY_SHAPE)))
    OPTION(keep(jf_ones(any_dtype(), ANY_SHAPE)))
    OPTION(keep(jf_arange(any_scalar(), any_scalar(), any_scalar(), any_dtype())))
    OPTION(keep(jf_linspace(any_array(), any_array(), number(), flag(), any_dtype())))
    OPTION(keep(jf_eye(number(), number(), number(), any_dtype())))
    OPTION(keep(jf_tril(any_array(), number())))
    OPTION(keep(jf_triu(any_array(), number())))
    OPTION(keep(jf_diag(any_array(), number())))
    OPTION(keep_first(jf_meshgrid(ANY_ARRAYS, flag(), results)))
    OPTION(keep(jf_random_uniform(any_key(), any_dtype(), ANY_SHAPE)))
    OPTION(keep(jf_random_normal(any_key(), any_dtype(), ANY_SHAPE)))
    OPTION(keep(jf_random_integers(any_key(), any_scalar(), any_scalar(), any_dtype(), ANY_SHAPE)))
    OPTION(keep(jf_random_permutation(any_key(), number())))
    OPTION(keep(any_scalar()))
    keep(from_memory());
}

static void views_and_writes(int choice) {
    OPTION(keep(jf_index(any_array(), any_count(), any_subscripts())))
    OPTION(keep(jf_take(any_array(), any_array(), any_axis())))
    OPTION(keep(jf_take_along_axis(any_array(), any_array(), any_axis())))
    OPTION(keep(jf_slice(any_array(), any_axis(), number(), number(), number())))
    OPTION(keep(jf_reshape(any_array(), ANY_SHAPE)))
    OPTION(keep(jf_reshape_view(any_array(), ANY_SHAPE)))
    OPTION(keep(jf_permute_dims(any_array(), ANY_AXES)))
    OPTION(keep(jf_expand_dims(any_array(), any_axis())))
    OPTION(keep(jf_moveaxis(any_array(), ANY_AXES, any_axes())))
    OPTION(keep(jf_flip(any_array(), ANY_AXES)))
    OPTION(keep(jf_diagonal(any_array(), number(), any_axis(), any_axis())))
    OPTION(keep(jf_squeeze(any_array(), ANY_AXES)))
    OPTION(keep(jf_broadcast_to(any_array(), ANY_SHAPE)))
    OPTION(keep(APPLY_1(jf_real_part)))
    OPTION(keep(APPLY_1(jf_imag_part)))
    OPTION(keep(jf_concat(ANY_ARRAYS, any_axis())))
    OPTION(keep(jf_stack(ANY_ARRAYS, any_axis())))
    OPTION(keep(jf_roll(any_array(), ANY_AXES, any_numbers())))
    OPTION(keep(jf_tile(any_array(), ANY_SHAPE)))
    OPTION(keep(jf_repeat(any_array(), any_array(), any_axis())))
    OPTION(keep(jf_pad(any_array(), any_numbers(), any_numbers(), any_member(5), maybe_array())))
    OPTION(keep(jf_reindex(any_array(), any_index_map(), any_scalar())))
    OPTION(keep(jf_reindex_reduce(any_array(), any_member(4), any_index_map())))
    OPTION(note(jf_assign_at(any_array(), any_count(), any_subscripts(), any_array())))
    note(APPLY_2(jf_assign));
}

static void reductions(int choice) {
    static jf_var (*const reducers[])(jf_var, int, const int64_t *, bool) = {
        jf_sum, jf_prod, jf_mean,   jf_all,    jf_any,
        jf_min, jf_max,  jf_argmin, jf_argmax, jf_count_nonzero};
    OPTION(keep(jf_variance(any_array(), ANY_AXES, flag(), any_real())))
    OPTION(keep(jf_std(any_array(), ANY_AXES, flag(), any_real())))
    OPTION(keep(jf_cumulative_sum(any_array(), any_axis(), flag())))
    OPTION(keep(jf_cumulative_prod(any_array(), any_axis(), flag())))
    OPTION(keep(jf_diff(any_array(), any_axis(), (int)number())))
    OPTION(keep(jf_sort(any_array(), any_axis(), flag())))
    OPTION(keep(jf_argsort(any_array(), any_axis(), flag())))
    OPTION(keep(jf_searchsorted(jf_sort(any_array(), -1, false), any_array(), flag())))
    OPTION(keep_inexact(jf_searchsorted(any_array(), any_array(), flag())))
    OPTION(keep_first(jf_nonzero(any_array(), results)))
    OPTION(keep(jf_unique(any_array(), flag() ? results : NULL, results + 1, results + 2)))
    OPTION(keep(APPLY_2(jf_isin)))
    OPTION(keep_inexact(APPLY_2(jf_matmul)))
    OPTION(keep_inexact(jf_tensordot(any_array(), any_array(), ANY_AXES, any_axes())))
    OPTION(keep_inexact(jf_vecdot(any_array(), any_array(), any_axis())))
    OPTION(keep_inexact(APPLY_2(jf_dot)))
    OPTION(keep_inexact(APPLY_2(jf_outer)))
    OPTION(keep_inexact(jf_einsum(any_text("ijk,,->. A"), ANY_ARRAYS)))
    keep(reducers[below(COUNT(reducers))](any_array(), ANY_AXES, flag()));
}

static const jf_update *any_update(void) {
    static jf_update update;
    update = (jf_update){sizeof update, ANY_ARRAYS, any_arrays(), any_array(),
                         any_real(),    below(2),   any_arrays()};
    return rarely() ? NULL : &update;
}

static void networks(int choice) {
    OPTION(keep_inexact(jf_conv(any_array(), any_array(), maybe_array(), number(), any_window())))
    OPTION(keep(jf_max_pool(any_array(), ANY_SHAPE, any_window())))
    OPTION(keep(jf_average_pool(any_array(), ANY_SHAPE, any_window())))
    OPTION(keep_inexact(jf_linear(any_array(), any_array(), maybe_array())))
    OPTION(keep(APPLY_2(jf_embedding)))
    OPTION(keep(jf_batch_norm(any_array(), maybe_array(), maybe_array(), maybe_array(),
                              maybe_array(), flag(), any_real(), any_real())))
    OPTION(keep(jf_layer_norm(any_array(), ANY_SHAPE, maybe_array(), maybe_array(), any_real())))
    OPTION(keep(jf_dropout(any_array(), any_real(), any_key())))
    OPTION(keep(APPLY_1(jf_relu)))
    OPTION(keep(jf_hardtanh(any_array(), any_real(), any_real())))
    OPTION(keep(APPLY_1(jf_sigmoid)))
    OPTION(keep(jf_gelu(any_array(), flag())))
    OPTION(keep(jf_softmax(any_array(), any_axis())))
    OPTION(keep(jf_log_softmax(any_array(), any_axis())))
    OPTION(keep_inexact(jf_scaled_dot_product_attention(any_array(), any_array(), any_array(),
                                                        maybe_array(), flag(), maybe_array())))
    OPTION(keep(jf_nll_loss(any_array(), any_array(), maybe_array(), number(), any_member(3))))
    OPTION(keep(jf_cross_entropy(any_array(), any_array(), maybe_array(), number(), any_member(3))))
    OPTION(note(jf_sgd(any_update(), any_arrays(), any_real(), flag())))
    OPTION(note(jf_adagrad(any_update(), any_arrays(), any_real())))
    OPTION(note(jf_adamw(any_update(), any_arrays(), any_arrays(), any_array(), any_real(),
                         any_real(), any_real())))
    OPTION(keep_first(jf_clip_grad_norm(ANY_ARRAYS, any_real(), results, results + LONGEST_LIST)))
    keep_first(jf_clip_grad_value(ANY_ARRAYS, any_real(), results));
}

static void gradients(int choice) {
    OPTION(keep(APPLY_1(jf_watch)))
    OPTION(keep(APPLY_1(jf_stop_gradient)))
    OPTION(note(APPLY_1(jf_unwatch)))
    if (++run.gradients > MOST_GRADIENTS)
        return;
    OPTION(keep_first(jf_grad(any_array(), ANY_ARRAYS, results)))
    keep_first(jf_grad(jf_sum(any_array(), JF_ALL_AXES, false), 1, registers, results));
}

static void users_op(void) {
    const char *names[] = {"a", "b"}, *slopes[] = {"@out", flag() ? "@a" : NULL};
    const char *expression = ONE_OF(const char *, "@a * 0", "@a < @b", "@c", NULL);
    jf_elementwise_op op = {sizeof op, "mine", below(3), names, expression, flag() ? slopes : NULL};
    keep(jf_elementwise(&op, any_arrays()));
}

static void users_code(void) {
    jf_code_output outputs[] = {{any_dtype(), ANY_SHAPE}, {any_dtype(), ANY_SHAPE}};
    jf_code_op op = {sizeof op,        "",      NULL,     ANY_ARRAYS,
                     below(3),         outputs, below(2), &(jf_code_datum){"datum", any_array()},
                     .bounded = flag()};
    keep_first(jf_code(&op, results));
}

static void through_dlpack(void) {
    DLManagedTensorVersioned *tensor;
    if (note(jf_to_dlpack(any_array(), flag(), &tensor)) != JF_OK)
        return;
    jf_var x = jf_from_dlpack(tensor);
    if (jf_check(x) != JF_OK)
        tensor->deleter(tensor);
    keep(x);
}

static void through_a_file(jf_var x) {
    jf_weights given = {sizeof given, 1, (const char *[]){"x"}, &x, .metadata_count = 0}, *found;
    if (bytes_of(x) < 0)
        return;
    if (flag()) {
        if (note(jf_save(path, x)) == JF_OK)
            keep(jf_load(path, flag()));
    } else if (note(jf_save_safetensors(path, &given)) == JF_OK &&
               note(jf_load_safetensors(path, flag(), &found)) == JF_OK) {
        keep(found->arrays[0]);
        jf_free_weights(found);
    }
    unlink(path);
}

static void read_out(jf_var x) {
    size_t size = bytes_of(x) < 0 ? 0 : bytes_of(x) + rarely();
    note(flag() ? jf_read(x, sink, size) : jf_eval_into(1, &x, (void *[]){sink + rarely()}, &size));
}

static void inspect(jf_var x) {
    int64_t shape[JF_MAX_DIMS];
    int ndim = jf_ndim(x);
    jf_dtype dtype;
    require((note(jf_shape(x, shape)) == JF_OK) == (ndim >= 0), "an array has a shape");
    require(ndim < 1 || jf_extent(x, -1) == shape[ndim - 1], "its extents agree");
    require(ndim >= 0 || !jf_is_contiguous(x), "only an array is contiguous");
    if (ndim >= 0)
        note(jf_broadcast_shapes(ANY_SHAPE, &ndim, shape));
    if (note(jf_result_type(ANY_ARRAYS, &dtype)) == JF_OK)
        require(jf_dtype_name(dtype) && jf_can_cast(dtype, dtype), "a result has a dtype");
}

static void explain(void) {
    char *report;
    const char *device = ONE_OF(const char *, NULL, "cpu", "cuda", "opencl:1", "other");
    if (note(jf_explain(ANY_ARRAYS, device, any_member(3), &report)) == JF_OK)
        jf_free_text(report);
}

static void evaluation(int choice) {
    const void *data;
    int64_t strides[JF_MAX_DIMS];
    OPTION(read_out(any_array()))
    OPTION(keep(jf_snapshot(any_array(), &data, strides)))
    OPTION(through_dlpack())
    OPTION(through_a_file(any_array()))
    OPTION(inspect(any_array()))
    OPTION(explain())
    OPTION(users_op())
    OPTION(users_code())
    OPTION(keep(jf_to_device(any_array(), ONE_OF(const char *, "cpu", "cpu:1", NULL))))
    OPTION(note(APPLY_1(jf_release)))
    OPTION(run.inner = jf_scope_begin())
    OPTION(note(jf_scope_end(run.inner)))
    OPTION(note(jf_set_option("threads", ONE_OF(const char *, "1", "3", "0"))))
    OPTION(jf_trim())
    note(jf_eval(ANY_ARRAYS));
}

/* The results' sizes are anything, so they become arrays. */
static void call_the_plan(void) {
    const void *data[] = {source, source + 64, rarely() ? source + 1 : source, source};
    keep_first(jf_call(run.plan, flag() ? any_arrays() : NULL, data, results, NULL));
}

static void add_input(void) {
    int64_t shape[LONGEST_LIST];
    small_shape(shape);
    if (run.inputs++ >= MOST_PLAN_INPUTS)
        return;
    if (flag())
        keep(jf_input(run.plan, any_dtype(), any_count(), shape));
    else if (flag())
        keep(jf_real_input(run.plan));
    else
        note(jf_key_input(run.plan, any_key()));
}

static void prepare_and_run(jf_var result) {
    const void *data[] = {source, source, source, source};
    bool fits = bytes_of(result) >= 0;
    if (note(jf_prepare(run.plan, 1, &result)) == JF_OK && fits)
        note(jf_run(run.plan, data, (void *[]){sink}));
}

static void plans(int choice) {
    OPTION(add_input())
    OPTION(note(jf_prepare(run.plan, ANY_ARRAYS)))
    OPTION(prepare_and_run(any_array()))
    OPTION(call_the_plan())
    OPTION(jf_writes_input(run.plan, (int)number()))
    jf_free_plan(run.plan);
    run.inputs = 0;
    note(jf_record(&run.plan));
}

/* Of the bits, with all NaNs alike. 0 if the array cannot be read. */
static uint64_t digest_of(jf_var x) {
    static const uint64_t infinities[JF_COMPLEX128 + 1] = {
        [JF_FLOAT16] = 0x7c00,         [JF_BFLOAT16] = 0x7f80,
        [JF_FLOAT32] = 0x7f800000,     [JF_COMPLEX64] = 0x7f800000,
        [JF_FLOAT64] = 0x7ffULL << 52, [JF_COMPLEX128] = 0x7ffULL << 52,
    };
    jf_dtype dtype;
    int64_t bytes = bytes_of(x);
    if (bytes < 0 || note(jf_read(x, sink, bytes)) != JF_OK || jf_dtype_of(x, &dtype) != JF_OK)
        return 0;
    int64_t item = (int64_t)jf_dtype_size(dtype) / (dtype >= JF_COMPLEX64 ? 2 : 1);
    uint64_t digest = 1 + dtype;
    for (int64_t at = 0; at < bytes; at += item) {
        uint64_t bits = 0;
        memcpy(&bits, sink + at, item);
        if (dtype == JF_BOOL)
            bits = bits != 0;
        if (infinities[dtype] && (bits & ~(1ULL << (8 * item - 1))) > infinities[dtype])
            bits = UINT64_MAX;
        digest = (digest ^ bits ^ digest >> 29) * 0x9e3779b97f4a7c15;
    }
    return digest;
}

static void fill_registers(void) {
    jf_var ramp = jf_arange(jf_int(-5), jf_int(19), jf_int(1), JF_FLOAT32);
    jf_var picks = jf_asarray((int64_t[]){2, 0, 1}, JF_INT64, JF_LIST(3));
    const jf_var first[REGISTERS] = {
        jf_watch(jf_reshape(ramp, JF_LIST(2, 3, 4))),
        jf_reshape(ramp, JF_LIST(1, 2, 3, 4)),
        jf_reshape(jf_slice(ramp, 0, 0, 12, 1), JF_LIST(3, 4)),
        jf_astype(picks, JF_FLOAT32),
        picks,
        jf_greater(picks, jf_int(0)),
        jf_eye(4, 4, 1, JF_FLOAT64),
        jf_zeros(JF_INT64, 0, NULL),
    };
    memcpy(registers, first, sizeof first);
    newest = 0;
}

/* False if the digests need not be those of the other run. */
static bool run_program(const uint8_t *data, size_t size, bool eager, uint64_t *digests) {
    static const struct {
        void (*call)(int choice);
        int choices;
    } areas[] = {{elementwise, 80}, {creation, 18}, {views_and_writes, 27}, {reductions, 28},
                 {networks, 22},    {gradients, 6}, {evaluation, 16},       {plans, 6}};
    memset(&run, 0, sizeof run);
    run.eager = eager;
    unread = data;
    input_end = data + size;
    jf_scope scope = jf_scope_begin();
    fill_registers();
    for (int calls = 0; calls < MOST_CALLS && unread < input_end; calls++) {
        int area = below(COUNT(areas));
        results[0] = JF_ABSENT;
        areas[area].call(below(areas[area].choices));
    }
    jf_free_plan(run.plan);
    for (int k = 0; k < REGISTERS; k++)
        digests[k] = digest_of(registers[k]);
    require(jf_scope_end(scope) == JF_OK, "the outermost scope is still open");

    jf_statistics left = {.size = sizeof left};
    require(jf_stats(&left) == JF_OK && !left.bytes_live && !run.loans, "all memory comes back");
    return !run.incomparable && run.askings <= MOST_ASKINGS;
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    for (int k = 0; k < MEMORY_BYTES; k++)
        source[k] = k % 3 ? 0 : k * 37 % 251;
    const char *temporary = getenv("TMPDIR");
    snprintf(path, sizeof path, "%s/jitfuse-fuzz-%d", temporary ? temporary : "/tmp",
             (int)getpid());
    jf_set_option("cache", "off");
    jf_set_option("tier", "tcc");
    jf_set_option("memory_limit", "32M");
    jf_set_interrupt_callback(has_had_enough, NULL);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint64_t lazy[REGISTERS], eager[REGISTERS];
    if (run_program(data, size, false, lazy) && run_program(data, size, true, eager))
        for (int k = 0; k < REGISTERS; k++)
            require(lazy[k] == eager[k], "laziness cannot be seen");
    return 0;
}
