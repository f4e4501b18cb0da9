/* Linear layers, norms and dropout. */
#include <math.h>

#include "neural/neural.h"

/* The leading axes become one, so that the weight's gradient is one product and not a sum of many.
 */
static jf_var linear(jf_var x, jf_var weight, jf_var bias) {
    array_facts in, matrix;
    CHECK_OR_REFUSE(float_facts("the input", x, &in));
    CHECK_OR_REFUSE(float_facts("the weight", weight, &matrix));
    if (!in.rank || matrix.rank != 2 || in.shape[in.rank - 1] != matrix.shape[1])
        return REFUSAL(JF_ERROR_VALUE,
                       "linear: the input, %s, and the weight, %s, must have the shapes "
                       "(..., inputs) and (outputs, inputs)",
                       describe_facts(&in).text, describe_facts(&matrix).text);
    if (bias.id)
        CHECK_OR_REFUSE(check_floats("the bias", bias, 1, matrix.shape));
    const jf_dtype dtype = dtype_promote(in.dtype, matrix.dtype), working = dtype_widened(dtype);
    const int last = in.rank - 1;
    x = in_dtype(x, working);
    if (last > 1)
        x = jf_reshape(x, JF_LIST(shape_size(last, in.shape), in.shape[last]));
    jf_var y = jf_matmul(x, jf_permute_dims(in_dtype(weight, working), JF_ALL_AXES));
    in.shape[last] = matrix.shape[0];
    if (last > 1)
        y = jf_reshape(y, in.rank, in.shape);
    return in_dtype(bias.id ? jf_add(y, in_dtype(bias, working)) : y, dtype);
}

typedef struct moments {
    jf_var mean, variance;
} moments;

/* `x` less its mean is `offsets` less `excess`. The offsets are taken from a constant that equals
 * the mean, so the excess is 0 and only its derivatives count. They are right to every order, and
 * no sum of the backward pass then waits for another, which saves a sweep over `x`. */
typedef struct deviations {
    moments of_x;
    jf_var offsets, excess;
} deviations;

static deviations deviations_of(jf_var x, int count, const int64_t *axes) {
    jf_var mean = jf_mean(x, count, axes, true), centre = jf_stop_gradient(mean);
    jf_var offsets = jf_subtract(x, centre), excess = jf_subtract(mean, centre);
    jf_var spread = jf_mean(jf_square(offsets), count, axes, true);
    return (deviations){{mean, jf_subtract(spread, jf_square(excess))}, offsets, excess};
}

static jf_var inverse_deviation(jf_var variance, double epsilon) {
    return jf_reciprocal(jf_sqrt(jf_add(variance, jf_real(epsilon))));
}

static jf_var layer_norm(jf_var x, int rank, const int64_t *shape, jf_var weight, jf_var bias,
                         double epsilon) {
    array_facts in;
    CHECK_OR_REFUSE(float_facts("the input", x, &in));
    CHECK_OR_REFUSE(check_shape("layer_norm", in.dtype, rank, shape));
    CHECK_OR_REFUSE(check_range("epsilon", epsilon, 0, INFINITY));
    if (!rank || rank > in.rank || !shapes_equal(rank, shape, rank, in.shape + in.rank - rank))
        return REFUSAL(JF_ERROR_VALUE, "layer_norm: %s is not the shape of the last axes of %s",
                       describe_shape(rank, shape).text, describe_facts(&in).text);
    if (weight.id)
        CHECK_OR_REFUSE(check_floats("the weight", weight, rank, shape));
    if (bias.id)
        CHECK_OR_REFUSE(check_floats("the bias", bias, rank, shape));
    int64_t axes[JF_MAX_DIMS];
    for (int k = 0; k < rank; k++)
        axes[k] = k - rank;
    const deviations row = deviations_of(widened(x, &in), rank, axes);
    jf_var scale = inverse_deviation(row.of_x.variance, epsilon);
    jf_var y = jf_subtract(jf_multiply(row.offsets, scale), jf_multiply(row.excess, scale));
    if (weight.id)
        y = jf_multiply(y, widened(weight, &in));
    return in_dtype(bias.id ? jf_add(y, widened(bias, &in)) : y, in.dtype);
}

/* A vector with an element for each channel, shaped to broadcast against the input. */
static jf_var by_channel(jf_var vector, const array_facts *in) {
    int64_t shape[JF_MAX_DIMS];
    for (int axis = 0; axis < in->rank; axis++)
        shape[axis] = axis == 1 ? in->shape[1] : 1;
    return jf_reshape(widened(vector, in), in->rank, shape);
}

static jf_var moved(jf_var running, jf_var batch, double momentum, double correction) {
    jf_var target = jf_reshape(batch, JF_LIST(jf_size(running)));
    return jf_stop_gradient(jf_add(jf_multiply(running, jf_real(1 - momentum)),
                                   jf_multiply(target, jf_real(momentum * correction))));
}

/* The running variance is the unbiased one. Nothing reads these during training, so left pending
 * they would keep every batch in memory, and one that fails would spoil them for good. */
static jf_status track(moments running, moments batch, double momentum, int64_t count) {
    jf_var mean = moved(running.mean, batch.mean, momentum, 1);
    jf_var variance =
        moved(running.variance, batch.variance, momentum, (double)count / (double)(count - 1));
    const jf_var statistics[] = {mean, variance, batch.mean, batch.variance};
    for (int k = 0; k < 2; k++)
        TRY(jf_check(statistics[k]));
    TRY(jf_eval(4, statistics));
    TRY(jf_assign(running.mean, mean));
    return jf_assign(running.variance, variance);
}

static jf_status check_running(const char *role, jf_var running, const array_facts *in,
                               bool training) {
    array_facts facts;
    if (!running.id)
        return fail(JF_ERROR_VALUE, "batch_norm: %s is missing", role);
    TRY(check_floats(role, running, 1, in->shape + 1));
    TRY(facts_of(running, &facts));
    if (training && facts.read_only)
        return fail(JF_ERROR_VALUE, "batch_norm: %s is read-only", role);
    return JF_OK;
}

static jf_status check_batch(const array_facts *in, moments running, jf_var weight, jf_var bias,
                             bool training) {
    if (in->rank < 2)
        return fail(JF_ERROR_VALUE, "batch_norm: the input, %s, has no axis 1 for its channels",
                    describe_facts(in).text);
    if (training && in->size && in->size == in->shape[1])
        return fail(JF_ERROR_VALUE,
                    "batch_norm: training needs more than one value a channel, not %s",
                    describe_facts(in).text);
    if (!training || running.mean.id || running.variance.id) {
        TRY(check_running("the running mean", running.mean, in, training));
        TRY(check_running("the running variance", running.variance, in, training));
    }
    if (weight.id)
        TRY(check_floats("the weight", weight, 1, in->shape + 1));
    return bias.id ? check_floats("the bias", bias, 1, in->shape + 1) : JF_OK;
}

static jf_var batch_norm(jf_var x, moments running, jf_var weight, jf_var bias, bool training,
                         double momentum, double epsilon) {
    array_facts in;
    CHECK_OR_REFUSE(float_facts("the input", x, &in));
    CHECK_OR_REFUSE(check_batch(&in, running, weight, bias, training));
    CHECK_OR_REFUSE(check_range("the momentum", momentum, 0, 1));
    CHECK_OR_REFUSE(check_range("epsilon", epsilon, 0, INFINITY));
    if (!in.size)
        return jf_copy(x);
    int64_t axes[JF_MAX_DIMS];
    for (int k = 0; k < in.rank - 1; k++)
        axes[k] = k + (k > 0);
    x = widened(x, &in);
    const deviations used =
        training ? deviations_of(x, in.rank - 1, axes)
                 : (deviations){.of_x.variance = by_channel(running.variance, &in),
                                .offsets = jf_subtract(x, by_channel(running.mean, &in))};
    jf_var scale = inverse_deviation(used.of_x.variance, epsilon);
    if (weight.id)
        scale = jf_multiply(scale, by_channel(weight, &in));
    jf_var shift = bias.id ? by_channel(bias, &in) : jf_real(0);
    if (training)
        shift = jf_subtract(shift, jf_multiply(used.excess, scale));
    jf_var y = in_dtype(jf_add(jf_multiply(used.offsets, scale), shift), in.dtype);
    CHECK_OR_REFUSE(jf_check(y));
    if (training && running.mean.id)
        CHECK_OR_REFUSE(track(running, used.of_x, momentum, in.size / in.shape[1]));
    return y;
}

static jf_var dropout(jf_var x, double probability, jf_random_key key) {
    array_facts in;
    CHECK_OR_REFUSE(float_facts("the input", x, &in));
    CHECK_OR_REFUSE(check_range("the probability", probability, 0, 1));
    if (probability == 0)
        return jf_astype(x, in.dtype);
    jf_var chances = jf_random_uniform(key, JF_FLOAT32, in.rank, in.shape);
    jf_var scaled =
        jf_multiply(widened(x, &in), jf_real(probability < 1 ? 1 / (1 - probability) : 0));
    return in_dtype(jf_where(jf_less(chances, jf_real(probability)), jf_real(0), scaled), in.dtype);
}

jf_var jf_linear(jf_var x, jf_var weight, jf_var bias) {
    COMPOSE("linear", linear(x, weight, bias), x, weight, bias);
}

jf_var jf_layer_norm(jf_var x, int ndim, const int64_t *shape, jf_var weight, jf_var bias,
                     double epsilon) {
    COMPOSE("layer_norm", layer_norm(x, ndim, shape, weight, bias, epsilon), x, weight, bias);
}

jf_var jf_batch_norm(jf_var x, jf_var running_mean, jf_var running_variance, jf_var weight,
                     jf_var bias, bool training, double momentum, double epsilon) {
    const moments running = {running_mean, running_variance};
    COMPOSE("batch_norm", batch_norm(x, running, weight, bias, training, momentum, epsilon), x,
            running_mean, running_variance, weight, bias);
}

jf_var jf_dropout(jf_var x, double probability, jf_random_key key) {
    COMPOSE("dropout", dropout(x, probability, key), x);
}
