/* Turns a key into the definitions that native/kernel.jf and tcc/kernel.jf expand, as records for
 * @each. K and B give a record's type; a bool is a mask as wide as the stage's widest type.
 *
 *   stage        form, WIDEST (bits), N (lanes), copies (vectors to a step), operand_count
 *     value      kind, K, B, varies, slot, row_constant, and by kind:
 *                  one with an operand: operand, step
 *                  a scalar: scalar, room (bytes of its slot)
 *                  an op: name, OP_K, OP_B, spared
 *                  a user's op: expression, T
 *                  one with arguments: target (the operand of a store that takes it)
 *       argument from (a value), FROM_K, FROM (bits), constant
 *     store      K, B, from, operand, step
 *     reduction  K, B, from, operand, name, paired, position (a value), slot */
#include "codegen/source.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "codegen/program.h"
#include "codegen/templates.h"
#include "codegen/user.h"

enum {
    VECTOR_ROOM = 64, /* bytes, for the widest vector */
    NAME_SIZE = 64,
    INTERLEAVED_COST = 16,
    SHEET_COPIES = 4,
    DEFINITIONS_PER_LINE = 24, /* at most; and DEFINITIONS_PER_ARGUMENT more for each of those */
    DEFINITIONS_PER_ARGUMENT = 4,
};

/* How often a value changes. */
enum {
    PER_CALL,
    PER_ROW,
    PER_LANE
};

typedef struct definitions {
    arena memory;
    jfpp_definition *items;
    size_t count;
    bool failed;
} definitions;

/* What the templates need to know of an instruction, beyond what the key says. */
typedef struct facts {
    int operand;     /* its first */
    int varies;      /* of a value */
    int last_use;    /* the last instruction that reads it */
    int target;      /* the operand of a store that takes it, or -1 */
    int slot;        /* in bytes, within tile.slots */
    int spared;      /* how many copies of a division or a root do without the divider */
    bool scalar_use; /* a user's op reads it, which must know early if it is a constant */
    bool whole;      /* a scalar that something needs as a whole block */
} facts;

static void define(definitions *list, const char *record, const char *field, const char *text) {
    char *name = arena_take(&list->memory, strlen(record) + strlen(field) + strlen(text) + 2, 1);
    if (!name) {
        list->failed = true;
        return;
    }
    char *copy = stpcpy(stpcpy(name, record), field) + 1;
    stpcpy(copy, text);
    list->items[list->count++] = (jfpp_definition){name, copy};
}

static void define_number(definitions *list, const char *record, const char *field, int number) {
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    define(list, record, field, text);
}

static void define_type(definitions *list, const char *record, const char *kind_field,
                        const char *bits_field, jf_dtype dtype, int widest) {
    define(list, record, kind_field, (char[]){dtypes[dtype].code[0], '\0'});
    define_number(list, record, bits_field, dtype == JF_BOOL ? widest : 8 * dtypes[dtype].size);
}

static const char *name_record(char *record, const char *outer, const char *list, int index) {
    snprintf(record, NAME_SIZE, "%.32s%.12s%d_", outer, list, index);
    return record;
}

/* Gives the number of operands. */
static int find_facts(const program *code, facts *known) {
    int operands = 0;
    for (int k = 0; k < code->count; k++) {
        const instruction *i = &code->instructions[k];
        known[k] = (facts){.operand = operands, .varies = PER_CALL, .last_use = k, .target = -1};
        if (instruction_has_step(i))
            known[k].varies =
                i->step == STEP_UNIFORM && code->form != FORM_SHEETS ? PER_ROW : PER_LANE;
        /* These must know which lanes are real, and only a step along a row does. */
        if (i->kind >= INSTRUCTION_USER)
            known[k].varies = PER_LANE;
        for (int a = 0; a < i->argument_count; a++) {
            facts *argument = &known[i->arguments[a]];
            known[k].varies = (int)greater(known[k].varies, argument->varies);
            argument->last_use = k;
            argument->scalar_use |= i->kind == INSTRUCTION_USER;
            argument->whole |= i->kind > INSTRUCTION_USER;
            if (i->kind == INSTRUCTION_STORE && i->step == STEP_UNIT)
                argument->target = operands;
        }
        operands += i->kind == INSTRUCTION_REDUCE ? i->argument_count : instruction_has_step(i);
    }
    return operands;
}

static int scalar_room(const facts *scalar) {
    return scalar->whole ? SLOT_BYTES : VECTOR_ROOM;
}

/* Whether the tcc tier loads just one vector of it for a block of one row. */
static bool is_row_constant(const instruction *i, const facts *known) {
    return i->kind == INSTRUCTION_LOAD && i->step == STEP_UNIFORM && !known->whole &&
           !known->scalar_use;
}

/* Gives each value a slot, the latest freed first, so that a block's working set stays small. A
 * result may overwrite an argument of its own size. `spare` has room for a slot per instruction. */
static void assign_slots(const program *code, facts *known, int *spare) {
    int end = 0, spare_count = 0;
    for (int k = 0; k < code->count; k++) {
        const instruction *i = &code->instructions[k];
        if (i->kind == INSTRUCTION_SCALAR || i->kind == INSTRUCTION_REDUCE) {
            known[k].slot = end;
            end += i->kind == INSTRUCTION_SCALAR ? scalar_room(&known[k]) : REDUCE_SLOT_BYTES;
        }
        if (i->kind == INSTRUCTION_SCALAR || i->kind >= INSTRUCTION_STORE)
            continue;
        int freed_later[MAX_ARGUMENTS], later_count = 0;
        for (int a = 0; a < i->argument_count; a++) {
            const instruction *from = &code->instructions[i->arguments[a]];
            facts *argument = &known[i->arguments[a]];
            if (argument->last_use != k || from->kind == INSTRUCTION_SCALAR)
                continue;
            argument->last_use = -1; /* in case it is also the next argument */
            if (dtypes[instruction_result(from)].size == dtypes[instruction_result(i)].size &&
                !is_row_constant(from, argument))
                spare[spare_count++] = argument->slot;
            else
                freed_later[later_count++] = argument->slot;
        }
        if (spare_count == 0) {
            spare[spare_count++] = end;
            end += SLOT_PITCH;
        }
        known[k].slot = spare[--spare_count];
        while (later_count)
            spare[spare_count++] = freed_later[--later_count];
    }
}

static void define_arguments(definitions *list, const char *value, const program *code,
                             const instruction *i, const facts *known, int widest) {
    char record[NAME_SIZE];
    define_number(list, value, "argument_count", i->argument_count);
    for (int a = 0; a < i->argument_count; a++) {
        const instruction *from = &code->instructions[i->arguments[a]];
        name_record(record, value, "argument", a);
        define_number(list, record, "from", i->arguments[a]);
        define(list, record, "constant",
               is_row_constant(from, &known[i->arguments[a]]) ? "one_row"
               : from->kind == INSTRUCTION_SCALAR             ? "1"
                                                              : "0");
        define_type(list, record, "FROM_K", "FROM", instruction_result(from), widest);
    }
}

static int widest_bits(const program *code) {
    int size = 1;
    for (int k = 0; k < code->count; k++)
        size = (int)greater(size, dtypes[code->instructions[k].dtype].size);
    return 8 * size;
}

/* Costly ops are long chains of dependent instructions, and two such chains side by side keep the
 * processor busier than one. In a sheet, cheap vectors share the work of its loops. */
static int copies_of(const program *code) {
    int cost = 0;
    for (int k = 0; k < code->count; k++)
        if (code->instructions[k].kind == INSTRUCTION_OP)
            cost += ops[code->instructions[k].code].cost;
    if (cost >= INTERLEAVED_COST)
        return 2;
    return code->form == FORM_SHEETS ? SHEET_COPIES : 1;
}

/* In multiplications, at the widest: how long an op keeps the divider, and how much more it asks of
 * the other units if it does without. The latter is 0 if it cannot. */
typedef struct divider_use {
    int time, otherwise;
} divider_use;

static divider_use divider_use_of(const instruction *i, const facts *known) {
    bool wide = i->dtype == JF_FLOAT64;
    if (i->code == OP_SQRT)
        return (divider_use){wide ? 40 : 22, wide ? 16 : 9};
    if (i->code == OP_DIVIDE)
        return (divider_use){wide ? 30 : 19, known[i->arguments[1]].varies == PER_LANE ? 0 : 4};
    return (divider_use){0};
}

/* The divider works alongside the other units, so a loop is quickest where both have as much to
 * do. */
static void spare_divider(const program *code, facts *known, int copies) {
    int divider = 0, others = 0;
    for (int moving = 0; moving < 2; moving++) {
        for (int k = 0; k < code->count; k++) {
            const instruction *i = &code->instructions[k];
            if (i->kind != INSTRUCTION_OP || known[k].varies != PER_LANE)
                continue;
            divider_use use = divider_use_of(i, known);
            if (!moving) {
                divider += copies * use.time;
                others += copies * (use.time ? 3 : ops[i->code].cost);
            }
            while (moving && use.otherwise && known[k].spared < copies &&
                   others + use.otherwise + use.time / 2 < divider) {
                known[k].spared++;
                divider -= use.time;
                others += use.otherwise;
            }
        }
    }
}

static void define_stage(definitions *list, const char *stage, const program *code,
                         int vector_bits) {
    facts *known = arena_take(&list->memory, code->count, sizeof *known);
    int *spare = arena_take(&list->memory, code->count, sizeof *spare);
    if (!known || !spare) {
        list->failed = true;
        return;
    }
    int widest = widest_bits(code), lanes = vector_bits / widest;
    define_number(list, stage, "form", code->form);
    define_number(list, stage, "copies", copies_of(code));
    define_number(list, stage, "WIDEST", widest);
    define_number(list, stage, "N",
                  code->form == FORM_MAP ? lanes : (int)lesser(lanes, REDUCE_CHAINS));
    define_number(list, stage, "operand_count", find_facts(code, known));
    assign_slots(code, known, spare);
    spare_divider(code, known, copies_of(code));

    int values = 0, stores = 0, reductions = 0, scalars = 0;
    for (int k = 0; k < code->count; k++) {
        const instruction *i = &code->instructions[k];
        char record[NAME_SIZE];
        if (i->kind == INSTRUCTION_STORE) {
            name_record(record, stage, "store", stores++);
        } else if (i->kind == INSTRUCTION_REDUCE) {
            name_record(record, stage, "reduction", reductions++);
            define(list, record, "name", reducers[i->code].name);
            define_number(list, record, "paired", reducers[i->code].paired);
            define_number(list, record, "position", i->arguments[1]);
        } else {
            name_record(record, stage, "value", values++);
            define_number(list, record, "kind", i->kind);
            define_number(list, record, "varies", known[k].varies);
            define_number(list, record, "row_constant", is_row_constant(i, &known[k]));
        }
        define_type(list, record, "K", "B", instruction_result(i), widest);
        define_number(list, record, "slot", known[k].slot);
        if (instruction_has_step(i) || i->kind == INSTRUCTION_REDUCE) {
            define_number(list, record, "operand", known[k].operand);
            define_number(list, record, "step", i->step);
        }
        if (i->kind >= INSTRUCTION_STORE) {
            define_number(list, record, "from", i->arguments[0]);
        } else if (i->kind == INSTRUCTION_SCALAR) {
            define_number(list, record, "scalar", scalars++);
            define_number(list, record, "room", scalar_room(&known[k]));
        } else if (i->argument_count) {
            define_number(list, record, "target", known[k].target);
            define_arguments(list, record, code, i, known, widest);
        }
        if (i->kind == INSTRUCTION_USER) {
            define(list, record, "expression", i->text);
            define(list, record, "T", dtypes[i->dtype].name);
        }
        if (i->kind == INSTRUCTION_OP) {
            define(list, record, "name", ops[i->code].name);
            define_number(list, record, "spared", known[k].spared);
            define_type(list, record, "OP_K", "OP_B", i->dtype, widest);
        }
    }
    define_number(list, stage, "value_count", values);
    define_number(list, stage, "store_count", stores);
    define_number(list, stage, "reduction_count", reductions);
}

static void define_constants(definitions *list, isa_level isa) {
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
        {"PER_CALL", PER_CALL},
        {"PER_ROW", PER_ROW},
        {"PER_LANE", PER_LANE},
        {"X86", TARGET_IS_X86},
    };
    for (size_t k = 0; k < sizeof constants / sizeof *constants; k++)
        define_number(list, "", constants[k].name, constants[k].value);
    define_number(list, "", "ISA", isa);
    for (size_t k = 0; k < template_names_count; k++)
        list->items[list->count++] = template_names[k];
}

static jf_status define_kernel(definitions *list, const char *key, isa_level isa) {
    program stages[KERNEL_MAX_STAGES];
    int count;
    TRY(key_read(&list->memory, key, stages, &count));
    size_t room = (count + (size_t)2) * DEFINITIONS_PER_LINE + template_names_count;
    bool has_user_op = false, names_types = false;
    for (int s = 0; s < count; s++) {
        for (int k = 0; k < stages[s].count; k++) {
            const instruction *i = &stages[s].instructions[k];
            room += DEFINITIONS_PER_LINE + DEFINITIONS_PER_ARGUMENT * i->argument_count;
            has_user_op |= i->kind == INSTRUCTION_USER;
            names_types |= i->kind == INSTRUCTION_USER && user_may_name_a_type(i->text);
        }
    }
    list->items = arena_take(&list->memory, room, sizeof *list->items);
    if (!list->items)
        return JF_ERROR_MEMORY;
    define_constants(list, isa);
    define_number(list, "", "stage_count", count);
    define_number(list, "", "has_user_op", has_user_op);
    define_number(list, "", "names_types", names_types);
    for (int s = 0; s < count; s++) {
        char record[NAME_SIZE];
        define_stage(list, name_record(record, "", "stage", s), &stages[s], isa_vector_bits(isa));
    }
    return list->failed ? JF_ERROR_MEMORY : JF_OK;
}

jf_status source_from_key(const char *key, code_tier tier, isa_level isa, char **source) {
    if (strncmp(key, "code\n", 5) == 0)
        return user_code_source(key, source);
    definitions list = {0};
    jf_status status = define_kernel(&list, key, isa);
    if (status == JF_OK)
        status = template_expand(list.items, list.count,
                                 tier == TIER_TCC ? "tcc/kernel.jf" : "native/kernel.jf", source);
    arena_free(&list.memory);
    return status;
}
