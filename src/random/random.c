/* Counter-based random numbers. Each element has a block of 128 random bits to itself: that of
 * Philox4x32-10 (ops/math/philox.jf) for the counter (position, draw) and the seed as its key.
 * The rest is ordinary elementwise ops, so it all fuses. */
#include <inttypes.h>
#include <math.h>

#include "api/boundary.h"
#include "api/compose.h"
#include "api/recording.h"
#include "base/numbers.h"
#include "device/routines/routines.h"

/* The operands of the Philox ops. The two halves of a block share them, so that a compiler can
 * share their rounds. */
typedef struct blocks {
    jf_var operands[3];
} blocks;

static jf_var word(uint64_t value) {
    return jf_full(jf_uint(value), JF_UINT64, 0, NULL);
}

static jf_var key_word(jf_random_key key, bool draw) {
    enter();
    return leave_with(recording_key_word(key, draw));
}

/* They are a vector, and a result gets its shape last. Positions in several axes would count as a
 * few vectors broadcast, and what comes of those is not stored however often it is needed. */
static blocks blocks_for(jf_random_key key, int rank, const int64_t *shape) {
    const layout dense = {1, &(int64_t){shape_size(rank, shape)}, &(int64_t){1}, 0};
    return (blocks){
        {jf_astype(positions_of(&dense), JF_UINT64), key_word(key, true), key_word(key, false)}};
}

static jf_var first_bits(const blocks *random) {
    return apply_op(OP_PHILOX_LOW, random->operands);
}

static jf_var more_bits(const blocks *random) {
    return apply_op(OP_PHILOX_HIGH, random->operands);
}

/* By way of a signed integer, and a narrow one if it can be, since CPUs convert those fastest. */
static jf_var scaled(jf_var bits, jf_dtype by_way_of, jf_dtype dtype, double scale) {
    return jf_multiply(jf_astype(jf_astype(bits, by_way_of), dtype), jf_real(scale));
}

static jf_var top_bits(jf_var bits, int count) {
    return jf_bitwise_right_shift(bits, jf_int(64 - count));
}

static jf_status check_floats(const char *name, jf_dtype dtype, int rank, const int64_t *shape) {
    TRY(check_shape(name, dtype, rank, shape));
    if (!dtype_is_float(dtype))
        return fail(JF_ERROR_TYPE, "%s: gives real floats, not %s", name, dtypes[dtype].name);
    return JF_OK;
}

/* It takes as many bits as the dtype holds exactly, so no result is rounded up to 1. */
static jf_var uniform(jf_random_key key, jf_dtype dtype, int rank, const int64_t *shape) {
    static const int precisions[] = {
        [JF_FLOAT32] = 24, [JF_FLOAT64] = 53, [JF_FLOAT16] = 11, [JF_BFLOAT16] = 8};
    CHECK_OR_REFUSE(check_floats("random_uniform", dtype, rank, shape));
    const blocks random = blocks_for(key, rank, shape);
    const int precision = precisions[dtype];
    jf_var fraction =
        scaled(top_bits(first_bits(&random), precision), precision < 32 ? JF_INT32 : JF_INT64,
               dtype_widened(dtype), ldexp(1, -precision));
    return jf_reshape(jf_astype(fraction, dtype), rank, shape);
}

/* Box and Muller's transform: sqrt(-2 log u) sin a, with u in (0, 1] and a within pi / 2 of 0.
 * float64 spends 63 bits on u and 64 on a. The others make do with 40 and 24. */
static jf_var normal(jf_random_key key, jf_dtype dtype, int rank, const int64_t *shape) {
    CHECK_OR_REFUSE(check_floats("random_normal", dtype, rank, shape));
    const blocks random = blocks_for(key, rank, shape);
    const jf_dtype working = dtype_widened(dtype);
    const int digits = working == JF_FLOAT64 ? 63 : 40;
    jf_var bits = first_bits(&random), odd = jf_bitwise_or(top_bits(bits, digits), jf_int(1));
    jf_var fraction = scaled(odd, JF_INT64, working, ldexp(1, -digits));
    jf_var angle = working == JF_FLOAT64
                       ? scaled(more_bits(&random), JF_INT64, working, ldexp(M_PI, -64))
                       : scaled(jf_multiply(jf_astype(bits, JF_UINT32), jf_int(1 << 8)), JF_INT32,
                                working, ldexp(M_PI, -32));
    jf_var radius = jf_sqrt(jf_multiply(jf_log(fraction), jf_real(-2)));
    return jf_reshape(jf_astype(jf_multiply(radius, jf_sin(angle)), dtype), rank, shape);
}

static jf_var high_product(jf_var a, jf_var b) {
    return apply_op(OP_HIGH_PRODUCT, (jf_var[]){a, b});
}

/* From 0 to `span`: the whole part of a random fraction times their count. Rejection would not
 * fuse, so the fraction has at least 32 bits to spare, and no two chances differ by more than one
 * part in 2^32. */
static jf_var up_to(const blocks *random, uint64_t span) {
    jf_var bits = first_bits(random);
    if (span == UINT64_MAX)
        return bits;
    jf_var count = word(span + 1), whole = high_product(bits, count);
    bool is_power_of_two = (span & (span + 1)) == 0;
    if (span <= UINT32_MAX || is_power_of_two)
        return whole;
    jf_var rest = jf_multiply(bits, count);
    jf_var carry = jf_less(jf_add(rest, high_product(more_bits(random), count)), rest);
    return jf_add(whole, carry);
}

static jf_status read_bound(jf_var bound, const char *which, jf_dtype dtype, __int128 *value) {
    array_facts facts;
    TRY(facts_of(bound, &facts));
    if (!facts.weak || (!dtype_is_integer(facts.dtype) && facts.dtype != JF_BOOL))
        return fail(JF_ERROR_TYPE, "random_integers: the %s value is a weak integer, not %s", which,
                    describe_facts(&facts).text);
    *value = facts.dtype == JF_UINT64 ? (__int128)facts.value.natural : facts.value.integer;
    if (dtype == JF_BOOL ? facts.value.natural > 1 : !weak_fits(&facts.value, dtype))
        return fail(JF_ERROR_VALUE,
                    "random_integers: the %s value, %s%" PRIu64 ", is out of range for %s", which,
                    *value < 0 ? "-" : "", (uint64_t)(*value < 0 ? -*value : *value),
                    dtypes[dtype].name);
    return JF_OK;
}

static jf_var integers(jf_random_key key, jf_var lowest, jf_var highest, jf_dtype dtype, int rank,
                       const int64_t *shape) {
    CHECK_OR_REFUSE(check_shape("random_integers", dtype, rank, shape));
    if (!dtype_is_integer(dtype) && dtype != JF_BOOL)
        return REFUSAL(JF_ERROR_TYPE, "random_integers: gives integers or bools, not %s",
                       dtypes[dtype].name);
    __int128 low = 0, high = 0;
    CHECK_OR_REFUSE(read_bound(lowest, "lowest", dtype, &low));
    CHECK_OR_REFUSE(read_bound(highest, "highest", dtype, &high));
    if (low > high)
        return REFUSAL(JF_ERROR_VALUE, "random_integers: the lowest value is above the highest");
    const blocks random = blocks_for(key, rank, shape);
    jf_var drawn = jf_add(up_to(&random, (uint64_t)(high - low)), word((uint64_t)low));
    return jf_reshape(jf_astype(drawn, dtype), rank, shape);
}

/* Fisher and Yates's shuffle, inside out: each number takes a random place among those so far, and
 * what was there goes to the end. The places are known ahead, so their cache misses can overlap. */
static jf_status shuffle(const routine_array *arrays, const int64_t *arguments) {
    (void)arguments;
    const int64_t count = arrays[1].shape[0], ahead = 32;
    const int64_t *places = (const int64_t *)arrays[0].data;
    int64_t *order = (int64_t *)arrays[1].data;
    for (int64_t k = 0; k < count; k++) {
        __builtin_prefetch(order + places[lesser(k + ahead, count - 1)], 1);
        int64_t place = places[k];
        order[k] = place < k ? order[place] : k;
        order[place] = k;
    }
    return JF_OK;
}

static jf_status queue_shuffle(device_id device, const routine_array *arrays,
                               const int64_t *arguments) {
    (void)arguments;
    workspace w = {.device = device};
    shuffle_on_device(&w, arrays[0].data, arrays[1].shape[0], arrays[1].data);
    return workspace_end(&w);
}

static jf_var permutation(jf_random_key key, int64_t count) {
    static const routine shuffling = {
        .name = "random_permutation", .run = shuffle, .run_on_device = queue_shuffle};
    CHECK_OR_REFUSE(check_shape(shuffling.name, JF_INT64, 1, &count));
    const blocks random = blocks_for(key, 1, &count);
    const routine_call call = {&shuffling, 1, 1, &(jf_code_output){JF_INT64, 1, &count}, 0, NULL};
    jf_var places = high_product(first_bits(&random), jf_add(random.operands[0], jf_int(1))), order;
    apply_routine(&call, &places, &order);
    return order;
}

jf_var jf_random_uniform(jf_random_key key, jf_dtype dtype, int ndim, const int64_t *shape) {
    COMPOSE("random_uniform", uniform(key, dtype, ndim, shape), JF_ABSENT);
}

jf_var jf_random_normal(jf_random_key key, jf_dtype dtype, int ndim, const int64_t *shape) {
    COMPOSE("random_normal", normal(key, dtype, ndim, shape), JF_ABSENT);
}

jf_var jf_random_integers(jf_random_key key, jf_var lowest, jf_var highest, jf_dtype dtype,
                          int ndim, const int64_t *shape) {
    COMPOSE("random_integers", integers(key, lowest, highest, dtype, ndim, shape), lowest, highest);
}

jf_var jf_random_permutation(jf_random_key key, int64_t count) {
    COMPOSE("random_permutation", permutation(key, count), JF_ABSENT);
}
