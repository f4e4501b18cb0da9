/* The element types. */
#ifndef JF_GRAPH_DTYPE_H
#define JF_GRAPH_DTYPE_H

#include "jitfuse.h"

enum {
    DTYPE_COUNT = JF_COMPLEX128 + 1,
    KERNEL_DTYPE_COUNT = JF_BFLOAT16 + 1, /* those that a node can have */
    C_DTYPE_COUNT = JF_FLOAT64 + 1,       /* those that a user's C can name */
};

/* The letters are NumPy's. */
typedef enum dtype_kind {
    KIND_BOOL = 'b',
    KIND_SIGNED = 'i',
    KIND_UNSIGNED = 'u',
    KIND_FLOAT = 'f',
    KIND_COMPLEX = 'c',
} dtype_kind;

typedef struct dtype_info {
    const char *name;
    const char *code; /* in keys and in the names of primitives: the templates' K and B, "f32" */
    dtype_kind kind;
    int size;
} dtype_info;

extern const dtype_info dtypes[DTYPE_COUNT];

static inline bool dtype_is_valid(jf_dtype dtype) {
    return (unsigned)dtype < DTYPE_COUNT;
}

static inline bool dtype_is_float(jf_dtype dtype) {
    return dtypes[dtype].kind == KIND_FLOAT;
}

static inline bool dtype_is_half(jf_dtype dtype) {
    return dtype == JF_FLOAT16 || dtype == JF_BFLOAT16;
}

static inline bool dtype_is_complex(jf_dtype dtype) {
    return dtypes[dtype].kind == KIND_COMPLEX;
}

static inline bool dtype_is_integer(jf_dtype dtype) {
    return dtypes[dtype].kind == KIND_SIGNED || dtypes[dtype].kind == KIND_UNSIGNED;
}

/* The dtype of a complex number's parts. Any other is its own. */
static inline jf_dtype dtype_of_parts(jf_dtype dtype) {
    return dtype == JF_COMPLEX64 ? JF_FLOAT32 : dtype == JF_COMPLEX128 ? JF_FLOAT64 : dtype;
}

/* The dtype that arithmetic on it is done in. */
static inline jf_dtype dtype_widened(jf_dtype dtype) {
    return dtype_is_half(dtype) ? JF_FLOAT32 : dtype;
}

/* The nearest value of a float dtype, in the low bytes. */
uint64_t dtype_float_bits(jf_dtype dtype, double real);

/* NumPy's common type of two arrays. */
jf_dtype dtype_promote(jf_dtype a, jf_dtype b);

#endif
