/* An interpreter for the PTX that NVRTC gives for jitfuse's kernels. It aborts on an instruction
 * that it lacks. An approximate instruction gives the correctly rounded result.
 *
 * Every operand is a row of 32 lanes: a register, a constant or a number such as %tid.x. A value's
 * bits beyond its type are arbitrary. No function recurses, so each has rows and memory of its own.
 */
#ifndef JF_TESTS_CUDA_PTX_H
#define JF_TESTS_CUDA_PTX_H

#include "stand_in.h"

#include <string.h>

enum {
    LANES = 32,
    MOST_OPERANDS = 8,

    /* An address below the device's is its space's number times this, plus an offset. */
    SPACE_BYTES = 1 << 24,
};

typedef enum space {
    SPACE_SHARED = 1,
    SPACE_LOCAL, /* also functions' parameters */
    SPACE_PARAMETERS,
    SPACE_TABLES,
    SPACE_COUNT,
} space;

/* The rows that every program starts with. */
enum {
    ROW_ZERO,
    ROW_UNUSED,
    ROW_CARRY,
    ROW_LANE,
    ROW_THREAD,
    ROW_THREADS,
    ROW_BLOCK,
    ROW_BLOCKS,
    FIXED_ROWS,
};

typedef uint64_t row[LANES];

typedef struct ptx_type {
    char kind; /* b, u, s, f, or h for bfloat16. A predicate is b1. */
    int bits;
} ptx_type;

typedef enum action {
    DO_COMPUTE,
    DO_LOAD,
    DO_STORE,
    DO_ATOMIC,
    DO_COPY,      /* of `count` bytes of local memory, between two rows' addresses */
    DO_BRANCH,    /* which leaves the way back in its first operand */
    DO_BRANCH_IF, /* its second operand is `offset` */
    DO_RETURN,
    DO_SHUFFLE,
    DO_BARRIER,
    DO_EXIT,
    DO_TRAP,
} action;

typedef struct instruction instruction;
typedef void operation(const instruction *in, row *rows, uint32_t lanes);

struct instruction {
    action does;
    operation *compute;
    char name[48];
    int line;

    ptx_type type, source; /* only a conversion's differ */
    int rounding;          /* of fenv.h */
    bool flushes, saturates, carries;
    int variant; /* the operation's own */

    int guard; /* a row, and whether it must be true */
    bool guard_is;
    int count, operands[MOST_OPERANDS];
    int second_result;

    int base, base_bits; /* of an address */
    int64_t offset;
    int target;
};

typedef struct constant {
    int row;
    uint64_t value;
} constant;

typedef struct program {
    char name[64];
    int architecture, threads, entry, row_count;
    size_t sizes[SPACE_COUNT];
    char *tables;
    instruction *instructions;
    constant *constants;
    size_t instruction_count, constant_count;
} program;

/* ptx_read.c */
program *program_read(const char *text);
void program_free(program *code);

/* ptx_compute.c: fills in what an instruction's name and count of operands say. */
void instruction_decode(instruction *in);
bool instruction_has(const instruction *in, const char *modifier);
bool type_read(const char *word, size_t length, ptx_type *type);

/* ptx_run.c: gives the error that a fault leaves. */
nv_status program_run(const program *code, unsigned blocks, int threads, char *parameters);

#define EACH_LANE(lane, lanes)                                                                     \
    for (uint32_t rest_ = (lanes), lane; rest_ && ((lane) = __builtin_ctz(rest_), 1);              \
         rest_ &= rest_ - 1)

static inline uint64_t extended(uint64_t value, ptx_type type) {
    int spare = 64 - type.bits;
    return type.kind == 's' ? (uint64_t)((int64_t)(value << spare) >> spare)
                            : value << spare >> spare;
}

static inline float as_float(uint64_t bits) {
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
    return value;
}

static inline double as_double(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* A card's float32 arithmetic gives only one NaN. */
static inline uint64_t of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return __builtin_isnan(value) ? 0x7fffffff : bits;
}

static inline uint64_t of_double(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

#endif
