/* What a kernel does, with no size or value in it, and its text: the jit_key.
 *
 *     stage rows
 *     v0 = load f32 unit
 *     v1 = scalar f32
 *     v2 = multiply f32 v0 v1
 *     store f32 unit v2
 *     sum f32 v2
 *
 * Scalars are numbered in the order they appear, and so are the operands of a tile: one for each
 * load, position, window, gather, store and reduction, and a second for a paired reduction.
 * The line of a user's op ends in the length of its expression, which then follows. */
#ifndef JF_CODEGEN_PROGRAM_H
#define JF_CODEGEN_PROGRAM_H

#include "abi.h"
#include "base/arena.h"
#include "graph/dtype.h"
#include "graph/ops.h"

typedef enum stage_form {
    FORM_MAP,
    FORM_ROWS,    /* reduces each row along its lanes */
    FORM_COLUMNS, /* reduces each lane down the rows, into one chain */
    FORM_SHEETS,  /* reduces a short column at each row and lane: see tile.depth */
} stage_form;

/* Those before INSTRUCTION_STORE are values, and come first in a program. */
typedef enum instruction_kind {
    INSTRUCTION_LOAD,
    INSTRUCTION_POSITION,
    INSTRUCTION_SCALAR,
    INSTRUCTION_CAST,
    INSTRUCTION_OP,
    INSTRUCTION_USER,
    INSTRUCTION_WINDOW, /* a load that touches only the lanes of its argument, a mask */
    INSTRUCTION_GATHER, /* loads the elements of its operand that its argument numbers */
    INSTRUCTION_STORE,
    INSTRUCTION_REDUCE,
} instruction_kind;

/* How an operand moves from one lane to the next. */
typedef enum step_class {
    STEP_UNIT,
    STEP_UNIFORM,
    STEP_STRIDED,

    /* On a device alone: read through a transposed tile, or moved with the rest of its struct. */
    STEP_ACROSS,
    STEP_FIELD,
} step_class;

typedef struct instruction {
    instruction_kind kind;
    jf_dtype dtype;  /* what an op or a reducer works in; otherwise the value's own */
    int code;        /* an op_code or a reducer_code */
    step_class step; /* of one that has an operand */
    int argument_count;
    int16_t arguments[MAX_ARGUMENTS]; /* earlier instructions */
    const char *text;                 /* of a user's op */
} instruction;

typedef struct program {
    stage_form form;
    int count;
    instruction *instructions;
} program;

static inline jf_dtype instruction_result(const instruction *i) {
    return i->kind == INSTRUCTION_OP ? op_result(i->code, i->dtype) : i->dtype;
}

static inline bool instruction_has_step(const instruction *i) {
    return i->kind == INSTRUCTION_LOAD || i->kind == INSTRUCTION_POSITION ||
           i->kind == INSTRUCTION_WINDOW || i->kind == INSTRUCTION_GATHER ||
           i->kind == INSTRUCTION_STORE;
}

/* The most that a stage needs for tile.slots, or the runtime to reduce what it maps. */
static inline int64_t program_slot_bytes(const program *code) {
    int64_t bytes = (int64_t)code->count * SLOT_PITCH;
    for (int k = code->count - 1; code->instructions[k].kind == INSTRUCTION_REDUCE; k--)
        bytes += REDUCE_SLOT_BYTES - SLOT_PITCH;
    return bytes;
}

/* The key of a kernel with these stages, or NULL. */
char *key_write(arena *memory, const program *const *stages, int count, size_t *length);

/* `stages` has room for KERNEL_MAX_STAGES. */
jf_status key_read(arena *memory, const char *key, program *stages, int *count);

#endif
