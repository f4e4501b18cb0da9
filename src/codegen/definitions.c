#include "codegen/definitions.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/templates.h"
#include "codegen/user.h"

enum {
    FIRST_ROOM = 256
};

static void append(definitions *list, jfpp_definition item) {
    if (list->count == list->room && !list->failed) {
        size_t room = list->room ? 4 * list->room : FIRST_ROOM;
        jfpp_definition *items = arena_take(&list->memory, room, sizeof *items);
        list->failed = !items;
        if (!items)
            return;
        if (list->count)
            memcpy(items, list->items, list->count * sizeof *items);
        list->items = items;
        list->room = room;
    }
    if (!list->failed)
        list->items[list->count++] = item;
}

void define(definitions *list, const char *record, const char *field, const char *text) {
    char *name = arena_take(&list->memory, strlen(record) + strlen(field) + strlen(text) + 2, 1);
    if (!name) {
        list->failed = true;
        return;
    }
    char *copy = stpcpy(stpcpy(name, record), field) + 1;
    stpcpy(copy, text);
    append(list, (jfpp_definition){name, copy});
}

void define_number(definitions *list, const char *record, const char *field, int number) {
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    define(list, record, field, text);
}

const char *name_record(char record[RECORD_NAME_SIZE], const char *outer, const char *name,
                        int index) {
    snprintf(record, RECORD_NAME_SIZE, "%.32s%.12s%d_", outer, name, index);
    return record;
}

void define_names(definitions *list) {
    static const struct {
        const char *name;
        int value;
    } constants[] = {
        {"LOAD", INSTRUCTION_LOAD},
        {"POSITION", INSTRUCTION_POSITION},
        {"SCALAR", INSTRUCTION_SCALAR},
        {"CAST", INSTRUCTION_CAST},
        {"OP", INSTRUCTION_OP},
        {"USER", INSTRUCTION_USER},
        {"WINDOW", INSTRUCTION_WINDOW},
        {"GATHER", INSTRUCTION_GATHER},
        {"UNIT", STEP_UNIT},
        {"UNIFORM", STEP_UNIFORM},
        {"ROWS", FORM_ROWS},
        {"SHEETS", FORM_SHEETS},
    };
    for (size_t k = 0; k < sizeof constants / sizeof *constants; k++)
        define_number(list, "", constants[k].name, constants[k].value);
    for (size_t k = 0; k < template_names_count; k++)
        append(list, template_names[k]);
}

static void define_type(definitions *list, const char *record, const char *kind_field,
                        const char *bits_field, jf_dtype dtype, int bool_bits) {
    define(list, record, kind_field, (char[]){dtypes[dtype].code[0], '\0'});
    define_number(list, record, bits_field, dtype == JF_BOOL ? bool_bits : 8 * dtypes[dtype].size);
}

static void define_user_op(definitions *list, const char *value, const instruction *i) {
    char function[RECORD_NAME_SIZE], *portable, *words;
    if (user_reword(i->text, &portable, &words) != JF_OK) {
        list->failed = true;
        return;
    }
    snprintf(function, sizeof function, "%.56suser", value);
    define(list, value, "function", function);
    define(list, value, "expression", i->text);
    define(list, value, "T", dtypes[i->dtype].name);
    define(list, value, "portable", portable);
    define(list, value, "words", words);
    free(portable);
    free(words);
}

static void define_value(definitions *list, const char *value, const program *code,
                         const instruction *i, int bool_bits) {
    char record[RECORD_NAME_SIZE];
    define_number(list, value, "kind", i->kind);
    define_number(list, value, "argument_count", i->argument_count);
    for (int a = 0; a < i->argument_count; a++) {
        name_record(record, value, "argument", a);
        define_number(list, record, "from", i->arguments[a]);
        define_type(list, record, "FROM_K", "FROM",
                    instruction_result(&code->instructions[i->arguments[a]]), bool_bits);
    }
    if (i->kind == INSTRUCTION_USER)
        define_user_op(list, value, i);
    if (i->kind == INSTRUCTION_OP) {
        define(list, value, "name", ops[i->code].name);
        define_type(list, value, "OP_K", "OP_B", i->dtype, bool_bits);
    }
}

void define_program(definitions *list, const char *outer, const program *code, int bool_bits) {
    int values = 0, stores = 0, reductions = 0, scalars = 0, operands = 0;
    for (const instruction *i = code->instructions; i < code->instructions + code->count; i++) {
        char record[RECORD_NAME_SIZE];
        if (i->kind == INSTRUCTION_STORE) {
            name_record(record, outer, "store", stores++);
        } else if (i->kind == INSTRUCTION_REDUCE) {
            name_record(record, outer, "reduction", reductions++);
            define(list, record, "name", reducers[i->code].name);
            define_number(list, record, "paired", reducers[i->code].paired);
            define_number(list, record, "position", i->arguments[1]);
        } else {
            define_value(list, name_record(record, outer, "value", values++), code, i, bool_bits);
        }
        define_type(list, record, "K", "B", instruction_result(i), bool_bits);
        if (instruction_has_step(i) || i->kind == INSTRUCTION_REDUCE) {
            define_number(list, record, "operand", operands);
            define_number(list, record, "step", i->step);
            operands += i->kind == INSTRUCTION_REDUCE ? i->argument_count : 1;
        }
        if (i->kind >= INSTRUCTION_STORE)
            define_number(list, record, "from", i->arguments[0]);
        if (i->kind == INSTRUCTION_SCALAR)
            define_number(list, record, "scalar", scalars++);
    }
    define_number(list, outer, "value_count", values);
    define_number(list, outer, "store_count", stores);
    define_number(list, outer, "reduction_count", reductions);
    define_number(list, outer, "scalar_count", scalars);
    define_number(list, outer, "operand_count", operands);
}
