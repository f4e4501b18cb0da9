/* The element types. */
#ifndef JF_GRAPH_DTYPE_H
#define JF_GRAPH_DTYPE_H

#include "jitfuse.h"

enum {
    DTYPE_COUNT = JF_FLOAT64 + 1
};

/* The letters are the templates' kinds. */
typedef enum dtype_kind {
    KIND_BOOL = 'b',
    KIND_SIGNED = 'i',
    KIND_UNSIGNED = 'u',
    KIND_FLOAT = 'f',
} dtype_kind;

typedef struct dtype_info {
    const char *name;
    const char *code; /* in keys and in the names of primitives: "f32" */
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

/* NumPy's common type of two arrays. */
jf_dtype dtype_promote(jf_dtype a, jf_dtype b);

#endif
