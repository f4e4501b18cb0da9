/* What each instruction's name means, and the arithmetic, as the PTX ISA defines them. */
#include "ptx.h"

#include <fenv.h>
#include <stdlib.h>
#include <tgmath.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Defines an operation by a formula over its operands' bits a, b, c and d. */
#define BITS(name, formula)                                                                        \
    static void name(const instruction *in, row *rows, uint32_t lanes) {                           \
        __attribute__((unused)) const ptx_type type = in->source;                                  \
        const int *at = in->operands;                                                              \
        uint64_t *to = rows[at[0]];                                                                \
        const uint64_t *as = rows[at[1]], *bs = rows[at[2]], *cs = rows[at[3]], *ds = rows[at[4]]; \
        EACH_LANE(lane, lanes) {                                                                   \
            __attribute__((unused)) uint64_t a = as[lane], b = bs[lane], c = cs[lane],             \
                                             d = ds[lane];                                         \
            to[lane] = (formula);                                                                  \
        }                                                                                          \
    }

/* ---- Integers ---- */

static __int128 whole(uint64_t value, ptx_type type) {
    uint64_t bits = extended(value, type);
    return type.kind == 's' ? (__int128)(int64_t)bits : (__int128)bits;
}

#define A whole(a, type)
#define B whole(b, type)

static uint64_t high_half(__int128 a, __int128 b, int bits) {
    return (uint64_t)((unsigned __int128)a * (unsigned __int128)b >> bits);
}

static uint64_t low_bits(uint64_t count) {
    return count >= 64 ? ~0ULL : (1ULL << count) - 1;
}

static uint64_t shifted_right(__int128 a, uint32_t count) {
    return (uint64_t)(a >> (count > 64 ? 64 : count));
}

static uint64_t field_of(__int128 a, uint8_t position, uint8_t length, ptx_type type) {
    uint64_t field = shifted_right(a, position);
    return length ? extended(field, (ptx_type){type.kind, length > 64 ? 64 : length}) : 0;
}

static uint64_t with_field(uint64_t field, uint64_t into, uint8_t position, uint8_t length) {
    uint64_t mask = position < 64 ? low_bits(length) << position : 0;
    return (into & ~mask) | (field << (position & 63) & mask);
}

static uint64_t permuted(uint64_t bytes, uint64_t selector) {
    uint64_t result = 0;
    for (int k = 0; k < 4; k++, selector >>= 4) {
        uint64_t byte = bytes >> 8 * (selector & 7) & 255;
        result |= (selector & 8 ? (byte >> 7) * 255 : byte) << 8 * k;
    }
    return result;
}

static uint64_t reversed(uint64_t a, int bits) {
    uint64_t result = 0;
    for (int k = 0; k < bits; k++)
        result = result << 1 | (a >> k & 1);
    return result;
}

static int leading_zeros(uint64_t a, int bits) {
    return a ? __builtin_clzll(a) - (64 - bits) : bits;
}

#define PAIR (b << 32 | (uint32_t)a)
#define FUNNEL (in->variant && (uint32_t)c > 31 ? 32 : c & 31)

/* clang-format off */
BITS(move, a)
BITS(select_one, c & 1 ? a : b)
BITS(add, a + b)
BITS(subtract, a - b)
BITS(negate, -a)
BITS(absolute, A < 0 ? -a : a)
BITS(least, A < B ? a : b)
BITS(most, A > B ? a : b)
BITS(multiply_low, a * b + c)
BITS(multiply_wide, extended(a, type) * extended(b, type) + c)
BITS(multiply_high, high_half(A, B, type.bits) + c)
BITS(divide, B ? (uint64_t)(A / B) : ~0ULL)
BITS(modulo, B ? (uint64_t)(A % B) : ~0ULL)
BITS(both, a & b)
BITS(either, a | b)
BITS(differ, a ^ b)
BITS(invert, ~a)
BITS(shift_left, (uint32_t)b < 64 ? a << (uint32_t)b : 0)
BITS(shift_right, shifted_right(A, (uint32_t)b))
BITS(funnel_left, PAIR << FUNNEL >> 32)
BITS(funnel_right, PAIR >> FUNNEL)
BITS(extract, field_of(A, b, c, type))
BITS(insert, with_field(a, b, c, d))
BITS(permute, permuted(PAIR, c))
BITS(reverse, reversed(a, type.bits))
BITS(count_ones, __builtin_popcountll(extended(a, type)))
BITS(count_zeros, leading_zeros(extended(a, type), type.bits))
BITS(find_bit, !extended(a, type) ? -1
               : in->variant ? leading_zeros(extended(a, type), type.bits)
                             : type.bits - 1 - leading_zeros(extended(a, type), type.bits))
BITS(join_two, (a & low_bits(type.bits / 2)) | b << type.bits / 2)
BITS(join_four, (a & 0xffff) | (b & 0xffff) << 16 | (c & 0xffff) << 32 | d << 48)
/* clang-format on */

static void split(const instruction *in, row *rows, uint32_t lanes) {
    int parts = in->count - 1;
    EACH_LANE(lane, lanes) {
        uint64_t value = rows[in->operands[parts]][lane];
        for (int k = 0; k < parts; k++)
            rows[in->operands[k]][lane] = value >> k * in->type.bits / parts;
    }
}

/* add, sub and mad with .cc, and addc, subc and madc. */
static void carry(const instruction *in, row *rows, uint32_t lanes) {
    const ptx_type type = in->type, plain = {'u', type.bits};
    bool high = instruction_has(in, "hi"), takes = in->name[3] == 'c';
    EACH_LANE(lane, lanes) {
        uint64_t a = rows[in->operands[1]][lane], b = rows[in->operands[2]][lane];
        if (in->name[0] == 'm') {
            a = high ? high_half(A, B, type.bits) : a * b;
            b = rows[in->operands[3]][lane];
        }
        __int128 term = whole(b, plain) + (takes ? rows[ROW_CARRY][lane] : 0);
        __int128 sum = whole(a, plain) + (in->name[0] == 's' ? -term : term);
        rows[in->operands[0]][lane] = (uint64_t)sum;
        if (in->carries)
            rows[ROW_CARRY][lane] = sum >> type.bits & 1;
    }
}

/* ---- Floats ---- */

static float flushed(const instruction *in, float x) {
    return in->flushes && fabs(x) < 0x1p-126F ? copysign(0.0F, x) : x;
}

static uint64_t finished(const instruction *in, float x) {
    return of_float(!in->saturates ? flushed(in, x) : x > 1 ? 1 : x > 0 ? flushed(in, x) : 0);
}

#define FLOATS(name, formula)                                                                      \
    static float name##_of_floats(float x, float y, float z) {                                     \
        return (void)y, (void)z, (float)(formula);                                                 \
    }                                                                                              \
    static double name##_of_doubles(double x, double y, double z) {                                \
        return (void)y, (void)z, (formula);                                                        \
    }                                                                                              \
    BITS(name,                                                                                     \
         type.bits == 64                                                                           \
             ? of_double(name##_of_doubles(as_double(a), as_double(b), as_double(c)))              \
             : finished(in, name##_of_floats(flushed(in, as_float(a)), flushed(in, as_float(b)),   \
                                             flushed(in, as_float(c)))))

#define LESSER (isnan(y) || x < y || (x == y && signbit(x)) ? x : y)
#define GREATER (isnan(y) || x > y || (x == y && !signbit(x)) ? x : y)
#define SIGN (1ULL << (type.bits - 1))
#define HIGH_WORD(bits) ((bits) >> 32 << 32)

/* clang-format off */
FLOATS(float_add, x + y)
FLOATS(float_subtract, x - y)
FLOATS(float_multiply, x * y)
FLOATS(float_divide, x / y)
FLOATS(float_fused, fma(x, y, z))
FLOATS(float_least, LESSER)
FLOATS(float_most, GREATER)
FLOATS(float_least_or_nan, isunordered(x, y) ? x + y : LESSER)
FLOATS(float_most_or_nan, isunordered(x, y) ? x + y : GREATER)
FLOATS(reciprocal, 1 / x)
FLOATS(root, sqrt(x))
FLOATS(reciprocal_root, 1 / sqrt((double)x))
FLOATS(power_of_two, exp2(x))
FLOATS(logarithm, log2(x))
FLOATS(sine, sin(x))
FLOATS(cosine, cos(x))
BITS(float_negate, a ^ SIGN)
BITS(float_absolute, a & ~SIGN)
BITS(copy_sign, (a & SIGN) | (b & ~SIGN))
BITS(rough_reciprocal, HIGH_WORD(of_double(1 / as_double(HIGH_WORD(a)))))
BITS(rough_reciprocal_root, HIGH_WORD(of_double(1 / sqrt(as_double(HIGH_WORD(a))))))
/* clang-format on */

static bool is_float(ptx_type type) {
    return type.kind == 'f' || type.kind == 'h';
}

static double value_of(const instruction *in, uint64_t bits) {
    if (in->source.bits == 32)
        return flushed(in, as_float(bits));
    return float_value(bits, in->source.bits, in->source.kind == 'h');
}

/* ---- Comparisons. The variant has a bit for each outcome that makes one true. ---- */

enum {
    LESS = 1,
    EQUAL = 2,
    MORE = 4,
    UNORDERED = 8,
};

#define OUTCOME(x, y) ((x) < (y) ? LESS : (x) > (y) ? MORE : (x) == (y) ? EQUAL : UNORDERED)

BITS(compare, (OUTCOME(A, B) & in->variant) != 0)
BITS(float_compare, (OUTCOME(value_of(in, a), value_of(in, b)) & in->variant) != 0)
BITS(test_finite, isfinite(value_of(in, a)) != 0)
BITS(test_infinite, isinf(value_of(in, a)) != 0)
BITS(test_nan, isnan(value_of(in, a)) != 0)

static int outcomes_of(const instruction *in) {
    static const char *const names[] = {"",    "lt",  "eq",  "le",  "gt",  "ne",  "ge", "num",
                                        "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"};
    for (size_t k = 1; k < COUNT(names); k++)
        if (instruction_has(in, names[k]))
            return (int)k;
    return 0;
}

/* ---- Conversions. The variant says whether a float is rounded to a whole number. ---- */

static uint64_t clamped(__int128 value, ptx_type type) {
    __int128 top = low_bits(type.bits - (type.kind == 's')), bottom = type.kind == 's' ? ~top : 0;
    return (uint64_t)(value > top ? top : value < bottom ? bottom : value);
}

static uint64_t converted(const instruction *in, uint64_t a) {
    const ptx_type type = in->source, to = in->type;
    if (!is_float(type) && !is_float(to))
        return in->saturates ? clamped(A, to) : extended(extended(a, type), to);
    if (!is_float(type) && to.bits == 32)
        return of_float(type.kind == 's' ? (float)(int64_t)A : (float)(uint64_t)A);
    double x = is_float(type)     ? value_of(in, a)
               : type.kind == 's' ? (double)(int64_t)A
                                  : (double)(uint64_t)A;
    x = in->variant ? nearbyint(x) : x;
    if (is_float(to))
        return to.bits == 32 ? finished(in, (float)x) : float_bits(x, to.bits, to.kind == 'h');
    if (isnan(x))
        return type.bits == 64 || to.bits == 64 ? 1ULL << (to.bits - 1) : 0;
    return clamped((__int128)fmax(fmin(x, 0x1p65), -0x1p65), to);
}

BITS(convert, converted(in, a))

/* ---- Names ---- */

bool type_read(const char *word, size_t length, ptx_type *type) {
    char *end = NULL;
    if (length == 4 && strncmp(word, "pred", 4) == 0)
        *type = (ptx_type){'b', 1};
    else if (length == 4 && strncmp(word, "bf16", 4) == 0)
        *type = (ptx_type){'h', 16};
    else if (length > 1 && strchr("busf", *word) && strtol(word + 1, &end, 10) &&
             end == word + length)
        *type = (ptx_type){*word, (int)strtol(word + 1, NULL, 10)};
    else
        return false;
    return true;
}

bool instruction_has(const instruction *in, const char *modifier) {
    size_t length = strlen(modifier);
    for (const char *dot = strchr(in->name, '.'); dot; dot = strchr(dot + 1, '.'))
        if (strncmp(dot + 1, modifier, length) == 0 && strchr(".", dot[1 + length]))
            return true;
    return false;
}

/* The first that fits counts. */
static const struct meaning {
    const char *name, *modifier;
    operation *integers, *floats;
    action does;
} meanings[] = {
    {"mov", NULL, move, move},
    {"cvta", NULL, move},
    {"cvt", NULL, convert, convert},
    {"selp", NULL, select_one, select_one},
    {"setp", NULL, compare, float_compare},
    {"testp", "finite", NULL, test_finite},
    {"testp", "infinite", NULL, test_infinite},
    {"testp", "notanumber", NULL, test_nan},
    {"add", "cc", carry},
    {"sub", "cc", carry},
    {"mad", "cc", carry},
    {"addc", NULL, carry},
    {"subc", NULL, carry},
    {"madc", NULL, carry},
    {"add", NULL, add, float_add},
    {"sub", NULL, subtract, float_subtract},
    {"mul", "wide", multiply_wide},
    {"mul", "hi", multiply_high},
    {"mul", NULL, multiply_low, float_multiply},
    {"mad", "wide", multiply_wide},
    {"mad", "hi", multiply_high},
    {"mad", NULL, multiply_low, float_fused},
    {"fma", NULL, NULL, float_fused},
    {"div", NULL, divide, float_divide},
    {"rem", NULL, modulo},
    {"neg", NULL, negate, float_negate},
    {"abs", NULL, absolute, float_absolute},
    {"min", "NaN", NULL, float_least_or_nan},
    {"max", "NaN", NULL, float_most_or_nan},
    {"min", NULL, least, float_least},
    {"max", NULL, most, float_most},
    {"and", NULL, both},
    {"or", NULL, either},
    {"xor", NULL, differ},
    {"not", NULL, invert},
    {"shl", NULL, shift_left},
    {"shr", NULL, shift_right},
    {"shf", "l", funnel_left},
    {"shf", "r", funnel_right},
    {"bfe", NULL, extract},
    {"bfi", NULL, insert},
    {"prmt", NULL, permute},
    {"brev", NULL, reverse},
    {"popc", NULL, count_ones},
    {"clz", NULL, count_zeros},
    {"bfind", NULL, find_bit},
    {"copysign", NULL, NULL, copy_sign},
    {"rcp", "approx.ftz.f64", NULL, rough_reciprocal},
    {"rsqrt", "approx.ftz.f64", NULL, rough_reciprocal_root},
    {"rcp", NULL, NULL, reciprocal},
    {"sqrt", NULL, NULL, root},
    {"rsqrt", NULL, NULL, reciprocal_root},
    {"ex2", NULL, NULL, power_of_two},
    {"lg2", NULL, NULL, logarithm},
    {"sin", NULL, NULL, sine},
    {"cos", NULL, NULL, cosine},
    {"ld", .does = DO_LOAD},
    {"st", .does = DO_STORE},
    {"atom", .does = DO_ATOMIC},
    {"shfl", "sync.idx", .does = DO_SHUFFLE},
    {"bar", "sync", .does = DO_BARRIER},
    {"barrier", "sync", .does = DO_BARRIER},
    {"ret", .does = DO_EXIT},
    {"exit", .does = DO_EXIT},
    {"trap", .does = DO_TRAP},
};

static void read_modifiers(instruction *in) {
    for (const char *dot = strchr(in->name, '.'); dot; dot = strchr(dot + 1, '.'))
        if (type_read(dot + 1, strcspn(dot + 1, "."), &in->source) && !in->type.bits)
            in->type = in->source;
    in->flushes = instruction_has(in, "ftz");
    in->saturates = instruction_has(in, "sat");
    in->carries = instruction_has(in, "cc");
    in->rounding = instruction_has(in, "rz") || instruction_has(in, "rzi")   ? FE_TOWARDZERO
                   : instruction_has(in, "rm") || instruction_has(in, "rmi") ? FE_DOWNWARD
                   : instruction_has(in, "rp") || instruction_has(in, "rpi") ? FE_UPWARD
                                                                             : FE_TONEAREST;
}

/* Whether the operation found does all that the instruction asks. */
static bool refine(instruction *in) {
    if (in->compute == compare || in->compute == float_compare) {
        in->variant = outcomes_of(in);
        return in->variant && in->count == 3 && in->second_result == ROW_UNUSED;
    }
    if (in->compute == move && in->count > 2) {
        in->compute = !in->variant ? split : in->count == 3 ? join_two : join_four;
        return in->compute != join_four || in->type.bits == 64;
    }
    in->variant = instruction_has(in, "clamp") || instruction_has(in, "shiftamt") ||
                  instruction_has(in, "rni") || instruction_has(in, "rzi") ||
                  instruction_has(in, "rmi") || instruction_has(in, "rpi");
    if (in->compute == convert)
        return in->count == 2;
    if (is_float(in->type))
        return in->type.bits >= 32 || in->compute == move;
    return in->type.bits && !in->saturates;
}

void instruction_decode(instruction *in) {
    size_t length = strcspn(in->name, ".");
    read_modifiers(in);
    for (const struct meaning *m = meanings; m < meanings + COUNT(meanings); m++) {
        if (strncmp(m->name, in->name, length) != 0 || m->name[length] ||
            (m->modifier && !instruction_has(in, m->modifier)))
            continue;
        in->does = m->does;
        in->compute = is_float(in->source) ? m->floats : m->integers;
        if (m->does != DO_COMPUTE || (in->compute && refine(in)))
            return;
        break;
    }
    misuse("no instruction %s, in line %d of the PTX", in->name, in->line);
}
