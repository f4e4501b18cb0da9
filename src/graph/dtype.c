#include "graph/dtype.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

const dtype_info dtypes[DTYPE_COUNT] = {
    [JF_BOOL] = {"bool", "b8", KIND_BOOL, 1},
    [JF_INT8] = {"int8", "i8", KIND_SIGNED, 1},
    [JF_INT16] = {"int16", "i16", KIND_SIGNED, 2},
    [JF_INT32] = {"int32", "i32", KIND_SIGNED, 4},
    [JF_INT64] = {"int64", "i64", KIND_SIGNED, 8},
    [JF_UINT8] = {"uint8", "u8", KIND_UNSIGNED, 1},
    [JF_UINT16] = {"uint16", "u16", KIND_UNSIGNED, 2},
    [JF_UINT32] = {"uint32", "u32", KIND_UNSIGNED, 4},
    [JF_UINT64] = {"uint64", "u64", KIND_UNSIGNED, 8},
    [JF_FLOAT32] = {"float32", "f32", KIND_FLOAT, 4},
    [JF_FLOAT64] = {"float64", "f64", KIND_FLOAT, 8},
    [JF_FLOAT16] = {"float16", "h16", KIND_FLOAT, 2},
    [JF_BFLOAT16] = {"bfloat16", "g16", KIND_FLOAT, 2},
    [JF_COMPLEX64] = {"complex64", "c64", KIND_COMPLEX, 8},
    [JF_COMPLEX128] = {"complex128", "c128", KIND_COMPLEX, 16},
};

static bool holds_every_value(const dtype_info *wide, const dtype_info *narrow) {
    if (narrow->kind == KIND_BOOL || narrow == wide)
        return true;
    if (wide->kind == narrow->kind)
        return wide->size > narrow->size;
    return wide->size > narrow->size && narrow->kind != KIND_FLOAT && wide->kind != KIND_UNSIGNED;
}

static jf_dtype promote_reals(jf_dtype a, jf_dtype b) {
    static const jf_dtype rising[] = {JF_BOOL,  JF_UINT8,   JF_INT8,     JF_UINT16,
                                      JF_INT16, JF_UINT32,  JF_INT32,    JF_UINT64,
                                      JF_INT64, JF_FLOAT16, JF_BFLOAT16, JF_FLOAT32};
    for (size_t i = 0; i < sizeof rising / sizeof *rising; i++) {
        const dtype_info *candidate = &dtypes[rising[i]];
        if (holds_every_value(candidate, &dtypes[a]) && holds_every_value(candidate, &dtypes[b]))
            return rising[i];
    }
    return JF_FLOAT64;
}

jf_dtype dtype_promote(jf_dtype a, jf_dtype b) {
    if (a == b || a == JF_BOOL)
        return b;
    jf_dtype real = promote_reals(dtype_of_parts(a), dtype_of_parts(b));
    if (!dtype_is_complex(a) && !dtype_is_complex(b))
        return real;
    return real == JF_FLOAT32 ? JF_COMPLEX64 : JF_COMPLEX128;
}

/* Rounds to nearest and to even, in a 16-bit format with this many explicit bits of mantissa. */
static uint64_t half_bits(double real, int mantissa) {
    const int bias = (1 << (14 - mantissa)) - 1;
    const uint64_t infinity = (uint64_t)(2 * bias + 1) << mantissa;
    uint64_t sign = signbit(real) ? 0x8000 : 0;
    if (!isfinite(real))
        return sign | infinity | (isnan(real) ? 1U << (mantissa - 1) : 0);
    int exponent = (int)greater(real != 0 ? ilogb(real) : -bias, 1 - bias);
    uint64_t digits = (uint64_t)nearbyint(ldexp(fabs(real), mantissa - exponent));
    uint64_t bits = ((uint64_t)(exponent + bias - 1) << mantissa) + digits;
    return sign | (bits < infinity ? bits : infinity);
}

uint64_t dtype_float_bits(jf_dtype dtype, double real) {
    if (dtype_is_half(dtype))
        return half_bits(real, dtype == JF_FLOAT16 ? 10 : 7);
    uint64_t bits = 0;
    if (dtype == JF_FLOAT32)
        memcpy(&bits, &(float){(float)real}, sizeof(float));
    else
        memcpy(&bits, &real, sizeof real);
    return bits;
}
