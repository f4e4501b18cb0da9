/* Losses over classes. The target's element is picked by a comparison and a sum, not by a gather.
 * So it shares the softmax's kernel, and its gradient is a formula too, with no scatter. */
#include <inttypes.h>

#include "base/numbers.h"
#include "device/routines/routines.h"
#include "indexing/indexing.h"
#include "neural/neural.h"

enum {
    IGNORED = -1
};

/* The arguments of read_classes. */
enum {
    CLASS_COUNT,
    CLASS_TO_IGNORE,
    CLASS_OF_LOGITS,
    CLASS_ARGUMENT_COUNT
};

static jf_status refuse_class(int64_t given, jf_dtype dtype, const int64_t *arguments) {
    return fail(JF_ERROR_INDEX, "%s: the target %s is out of range for %" PRId64 " classes",
                arguments[CLASS_OF_LOGITS] ? "cross_entropy" : "nll_loss",
                describe_index(given, dtype).text, arguments[CLASS_COUNT]);
}

/* Checks a target. Gives it as int32 with IGNORED where it is, and a count of the others. */
static jf_status read_classes(const routine_array *arrays, const int64_t *arguments) {
    const routine_array *target = &arrays[0];
    const bool is_signed = dtypes[target->dtype].kind == KIND_SIGNED;
    const int64_t size = shape_size(target->rank, target->shape);
    int32_t *classes = (int32_t *)arrays[1].data;
    int64_t room[PICKS_PER_BLOCK], counted = 0;
    walk elements;
    walk_axes(&elements, target, 0, target->rank);
    for (int64_t first = 0; first < size; first += PICKS_PER_BLOCK) {
        int count = (int)lesser(PICKS_PER_BLOCK, size - first);
        const int64_t *given = load_indexes(target, &elements, first, count, room);
        for (int k = 0; k < count; k++) {
            bool ignored = given[k] == arguments[CLASS_TO_IGNORE] && (is_signed || given[k] >= 0);
            if (!ignored && (uint64_t)given[k] >= (uint64_t)arguments[CLASS_COUNT])
                return refuse_class(given[k], target->dtype, arguments);
            classes[first + k] = ignored ? IGNORED : (int32_t)given[k];
            counted += !ignored;
        }
    }
    *(int64_t *)arrays[2].data = counted;
    return JF_OK;
}

static jf_status await_classes(device_id device, const routine_array *arrays,
                               const int64_t *arguments) {
    const routine_array *target = &arrays[0];
    const int64_t ignored = arguments[CLASS_TO_IGNORE];
    const index_reading reading = {
        target, .extent = arguments[CLASS_COUNT], .classes = arrays[1].data,
        .ignores = ignored >= 0 || dtypes[target->dtype].kind == KIND_SIGNED, .ignored = ignored};
    workspace w = {.device = device};
    const index_verdict verdict = check_indexes(&w, &reading);
    TRY(workspace_end(&w));
    if (verdict.is_bad)
        return refuse_class(verdict.first_bad, target->dtype, arguments);
    return device_upload(device, arrays[2].data, &verdict.counted, sizeof verdict.counted);
}

static const routine class_reading = {
    .name = "check_classes", .run = read_classes, .strided = true, .run_on_device = await_classes};

static jf_status check_target(const array_facts *in, const array_facts *target) {
    if (!dtype_is_integer(target->dtype))
        return fail(JF_ERROR_TYPE, "loss: the target must hold integers, but is %s",
                    describe_facts(target).text);
    const int axis = in->rank > 1;
    bool fits = target->rank == in->rank - 1;
    for (int k = 0; fits && k < target->rank; k++)
        fits = target->shape[k] == in->shape[k + (k >= axis)];
    if (!fits)
        return fail(JF_ERROR_VALUE,
                    "loss: the target, %s, must have the axes of the input, %s, but for axis %d, "
                    "which has the classes",
                    describe_facts(target).text, describe_facts(in).text, axis);
    if (in->shape[axis] < 1 || in->shape[axis] > INT32_MAX)
        return fail(JF_ERROR_VALUE, "loss: the input, %s, must have from 1 to %d classes",
                    describe_facts(in).text, INT32_MAX);
    return JF_OK;
}

static jf_var picked(jf_var x, jf_var is_target, int axis) {
    return jf_sum(jf_where(is_target, x, jf_real(0)), JF_LIST(axis), true);
}

static jf_var each_loss(jf_var x, jf_var is_target, int axis, bool of_logits) {
    if (!of_logits)
        return jf_negative(picked(x, is_target, axis));
    jf_var shifted = jf_subtract(x, softmax_shift(x, axis));
    return jf_subtract(jf_log(jf_sum(jf_exp(shifted), JF_LIST(axis), true)),
                       picked(shifted, is_target, axis));
}

static jf_var loss(jf_var x, jf_var target, jf_var weight, int64_t ignore_index,
                   jf_loss_reduction reduction, bool of_logits) {
    array_facts in, labels;
    CHECK_OR_REFUSE(float_facts("the input", x, &in));
    CHECK_OR_REFUSE(facts_of(target, &labels));
    CHECK_OR_REFUSE(check_target(&in, &labels));
    if ((unsigned)reduction > JF_LOSS_NONE)
        return REFUSAL(JF_ERROR_VALUE, "loss: %d is not a reduction", (int)reduction);
    const int axis = in.rank > 1;
    if (weight.id)
        CHECK_OR_REFUSE(check_floats("the weight", weight, 1, in.shape + axis));

    const int64_t arguments[CLASS_ARGUMENT_COUNT] = {in.shape[axis], ignore_index, of_logits};
    const jf_code_output outputs[] = {{JF_INT32, labels.rank, labels.shape}, {JF_INT64, 0, NULL}};
    jf_var read[2];
    target = in_dtype(target, labels.dtype);
    CHECK_OR_REFUSE(apply_routine(
        &(routine_call){&class_reading, 1, 2, outputs, CLASS_ARGUMENT_COUNT, arguments}, &target,
        read));

    int64_t column[JF_MAX_DIMS];
    for (int k = 0; k < in.rank; k++)
        column[k] = k == axis ? in.shape[axis] : 1;
    jf_var all = jf_arange(jf_int(0), jf_int(in.shape[axis]), jf_int(1), JF_INT32);
    jf_var classes = jf_expand_dims(read[0], axis), divisor = widened(read[1], &in);
    jf_var is_target = jf_equal(jf_reshape(all, in.rank, column), classes);
    jf_var losses = each_loss(widened(x, &in), is_target, axis, of_logits);
    losses = jf_where(jf_equal(classes, jf_int(IGNORED)), jf_real(0), losses);
    if (weight.id) {
        jf_var shares = picked(jf_reshape(widened(weight, &in), in.rank, column), is_target, axis);
        losses = jf_multiply(losses, shares);
        divisor = jf_sum(shares, JF_ALL_AXES, false);
    }
    if (reduction == JF_LOSS_NONE)
        return in_dtype(jf_squeeze(losses, JF_LIST(axis)), in.dtype);
    jf_var total = jf_sum(losses, JF_ALL_AXES, false);
    return in_dtype(reduction == JF_LOSS_SUM ? total : jf_divide(total, divisor), in.dtype);
}

jf_var jf_nll_loss(jf_var log_probabilities, jf_var target, jf_var weight, int64_t ignore_index,
                   jf_loss_reduction reduction) {
    COMPOSE("nll_loss", loss(log_probabilities, target, weight, ignore_index, reduction, false),
            log_probabilities, target, weight);
}

jf_var jf_cross_entropy(jf_var logits, jf_var target, jf_var weight, int64_t ignore_index,
                        jf_loss_reduction reduction) {
    COMPOSE("cross_entropy", loss(logits, target, weight, ignore_index, reduction, true), logits,
            target, weight);
}
