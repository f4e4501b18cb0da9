/* Turns a key into the definitions that native/kernel.jf and tcc/kernel.jf expand: the records of
 * definitions.h, in which a bool is a mask as wide as the stage's widest type, and these fields.
 *
 *   stage        form, WIDEST (bits), N (lanes), copies (vectors to a step)
 *     value      varies, slot, row_constant, and by kind:
 *                  a scalar: room (bytes of its slot)
 *                  an op: spared
 *                  one with arguments: target (the operand of a store that takes it)
 *       argument constant
 *     reduction  slot */
#include "codegen/source.h"

#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "codegen/definitions.h"
#include "codegen/templates.h"
#include "codegen/user.h"

enum {
    VECTOR_ROOM = 64, /* bytes, for the widest vector */
    INTERLEAVED_COST = 16,
    SHEET_COPIES = 4,
};

/* How often a value changes. */
enum {
    PER_CALL,
    PER_ROW,
    PER_LANE
};

/* What the templates need to know of an instruction, beyond what the key says. */
typedef struct facts {
    int varies;      /* of a value */
    int last_use;    /* the last instruction that reads it */
    int target;      /* the operand of a store that takes it, or -1 */
    int slot;        /* in bytes, within tile.slots */
    int spared;      /* how many copies of a division or a root do without the divider */
    bool scalar_use; /* a user's op reads it, which must know early if it is a constant */
    bool whole;      /* a scalar that something needs as a whole block */
} facts;

static void find_facts(const program *code, facts *known) {
    int operands = 0;
    for (int k = 0; k < code->count; k++) {
        const instruction *i = &code->instructions[k];
        known[k] = (facts){.varies = PER_CALL, .last_use = k, .target = -1};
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

static void define_facts(definitions *list, const char *value, const program *code,
                         const facts *known, int k) {
    const instruction *i = &code->instructions[k];
    define_number(list, value, "varies", known[k].varies);
    define_number(list, value, "slot", known[k].slot);
    define_number(list, value, "row_constant", is_row_constant(i, &known[k]));
    if (i->kind == INSTRUCTION_SCALAR)
        define_number(list, value, "room", scalar_room(&known[k]));
    if (i->kind == INSTRUCTION_OP)
        define_number(list, value, "spared", known[k].spared);
    if (i->argument_count)
        define_number(list, value, "target", known[k].target);
    for (int a = 0; a < i->argument_count; a++) {
        const instruction *from = &code->instructions[i->arguments[a]];
        char record[RECORD_NAME_SIZE];
        define(list, name_record(record, value, "argument", a), "constant",
               is_row_constant(from, &known[i->arguments[a]]) ? "one_row"
               : from->kind == INSTRUCTION_SCALAR             ? "1"
                                                              : "0");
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
    find_facts(code, known);
    assign_slots(code, known, spare);
    spare_divider(code, known, copies_of(code));

    define_program(list, stage, code, widest);
    for (int k = 0, reductions = 0; k < code->count; k++) {
        char record[RECORD_NAME_SIZE];
        if (code->instructions[k].kind < INSTRUCTION_STORE)
            define_facts(list, name_record(record, stage, "value", k), code, known, k);
        if (code->instructions[k].kind == INSTRUCTION_REDUCE)
            define_number(list, name_record(record, stage, "reduction", reductions++), "slot",
                          known[k].slot);
    }
}

static jf_status define_kernel(definitions *list, const char *key, isa_level isa) {
    program stages[KERNEL_MAX_STAGES];
    int count;
    TRY(key_read(&list->memory, key, stages, &count));
    bool has_user_op = false, names_types = false;
    for (int s = 0; s < count; s++) {
        for (int k = 0; k < stages[s].count; k++) {
            const instruction *i = &stages[s].instructions[k];
            has_user_op |= i->kind == INSTRUCTION_USER;
            names_types |= i->kind == INSTRUCTION_USER && user_may_name_a_type(i->text);
        }
    }
    define_names(list);
    define_number(list, "", "PER_CALL", PER_CALL);
    define_number(list, "", "PER_ROW", PER_ROW);
    define_number(list, "", "PER_LANE", PER_LANE);
    define_number(list, "", "X86", TARGET_IS_X86);
    define_number(list, "", "ISA", isa);
    define_number(list, "", "stage_count", count);
    define_number(list, "", "has_user_op", has_user_op);
    define_number(list, "", "names_types", names_types);
    for (int s = 0; s < count; s++) {
        char record[RECORD_NAME_SIZE];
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
