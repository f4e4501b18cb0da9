/* Small integer arithmetic. */
#ifndef JF_BASE_NUMBERS_H
#define JF_BASE_NUMBERS_H

#include <stdbool.h>
#include <stdint.h>

static inline int64_t lesser(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t greater(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t magnitude(int64_t a) {
    return a < 0 ? -a : a;
}

/* For a >= 0 and b > 0. */
static inline int64_t divide_up(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}

static inline int64_t round_up(int64_t a, int64_t multiple) {
    return divide_up(a, multiple) * multiple;
}

/* A set of axes has a bit for each. */
static inline bool has_axis(uint64_t axes, int axis) {
    return axes >> axis & 1;
}

static inline bool ranges_overlap(const void *a, int64_t a_bytes, const void *b, int64_t b_bytes) {
    return a_bytes && b_bytes && (uintptr_t)a < (uintptr_t)b + b_bytes &&
           (uintptr_t)b < (uintptr_t)a + a_bytes;
}

#endif
