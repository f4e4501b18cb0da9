/* Definitions for a template, and a program's instructions as its records for @each:
 *
 *   operand_count, scalar_count
 *   value      kind, K, B, and by kind:
 *                one with an operand: operand, step
 *                a scalar: scalar (its number)
 *                an op: name, OP_K, OP_B (what it works in)
 *                a user's op: expression, T, function (a C name that is unique in the kernel),
 *                  portable and words (see user_reword)
 *     argument from (a value), FROM_K, FROM (bits)
 *   store      K, B, from, operand, step
 *   reduction  K, B, from, operand, name, paired, position (a value)
 *
 * K and B are the kind and bits of a record's type. Value k is instruction k. A caller may add
 * fields of its own to any record, by its name: "value3_", or "stage0_store1_". */
#ifndef JF_CODEGEN_DEFINITIONS_H
#define JF_CODEGEN_DEFINITIONS_H

#include "codegen/program.h"
#include "jfpp.h"

enum {
    RECORD_NAME_SIZE = 64
};

/* A zeroed list is empty. A failure is recorded, and makes later calls do nothing. */
typedef struct definitions {
    arena memory; /* the caller's to free */
    jfpp_definition *items;
    size_t count, room;
    bool failed;
} definitions;

/* The name is `record` and then `field`. Both, and the text, are copied. */
void define(definitions *list, const char *record, const char *field, const char *text);
void define_number(definitions *list, const char *record, const char *field, int number);

/* Writes the name of record `index` of the list `name` within `outer`, which may be "". */
const char *name_record(char record[RECORD_NAME_SIZE], const char *outer, const char *name,
                        int index);

/* Those of names.ini; and LOAD, POSITION, SCALAR, CAST, OP, USER, WINDOW and GATHER for `kind`,
 * UNIT and UNIFORM for `step`, and ROWS and SHEETS for a form. */
void define_names(definitions *list);

/* The records above, within `outer`. A bool has `bool_bits`, which is 8 for ops/plain/. */
void define_program(definitions *list, const char *outer, const program *code, int bool_bits);

#endif
