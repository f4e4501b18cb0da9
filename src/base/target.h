/* What code is built for: a tier and an instruction set. */
#ifndef JF_BASE_TARGET_H
#define JF_BASE_TARGET_H

typedef enum code_tier {
    TIER_TCC,
    TIER_NATIVE,
} code_tier;

/* In rising order. Each level has all that the one before it has. */
typedef enum isa_level {
#if defined(__x86_64__)
    ISA_BASELINE, /* SSE2 */
    ISA_AVX2,     /* with FMA, BMI1 and BMI2 */
    ISA_AVX512,   /* F, VL, BW and DQ */
#elif defined(__aarch64__)
    ISA_NEON,
#else
#error "jitfuse runs on x86-64 and 64-bit Arm"
#endif
    ISA_COUNT
} isa_level;

#if defined(__x86_64__)
#define TARGET_IS_X86 1
#else
#define TARGET_IS_X86 0
#endif

static inline int isa_vector_bits(isa_level isa) {
    return 128 << isa;
}

#endif
