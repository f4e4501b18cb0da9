/* Runs code in the default floating-point mode (round to nearest, subnormals kept, no traps) and
 * puts back the host's mode and flags. fegetenv and fesetenv would do, at many times the cost. */
#ifndef JF_BASE_FLOAT_MODE_H
#define JF_BASE_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)

typedef uint32_t float_mode;

static inline void float_mode_leave(float_mode saved) {
    __asm__ volatile("ldmxcsr %0" : : "m"(saved) : "memory");
}

static inline float_mode float_mode_enter(void) {
    const float_mode usual = 0x1f80, flags = 0x3f;
    float_mode saved;
    __asm__ volatile("stmxcsr %0" : "=m"(saved) : : "memory");
    if ((saved & ~flags) != usual)
        float_mode_leave(usual);
    return saved;
}

#else

typedef struct float_mode {
    uint64_t control, status;
} float_mode;

static inline void float_mode_leave(float_mode saved) {
    __asm__ volatile("msr fpcr, %0\n msr fpsr, %1"
                     :
                     : "r"(saved.control), "r"(saved.status)
                     : "memory");
}

static inline float_mode float_mode_enter(void) {
    float_mode saved;
    __asm__ volatile("mrs %0, fpcr\n mrs %1, fpsr"
                     : "=r"(saved.control), "=r"(saved.status)
                     :
                     : "memory");
    if (saved.control)
        float_mode_leave((float_mode){0, saved.status});
    return saved;
}

#endif

#endif
