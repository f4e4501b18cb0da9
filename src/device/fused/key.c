/* A pass's key, and its source. The key is a heading and then the stages' programs:
 *
 *     gpu fused map
 *     kernel threads=256 bits=32 pointers=2 words=15 held_bytes=0 board_lanes=0
 *     stage0 loop=map word=0 pointer=0 kept=1 reduced=0 width=4 copies=4
 *     stage map
 *     v0 = load f32 unit
 *     store f32 unit v0
 *
 * Each line of the heading gives the templates a record's fields, most of them those of a `loop`.
 * A stage also gets a record `access` for each operand, with its kind, K, B and step. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "codegen/definitions.h"
#include "codegen/templates.h"
#include "device/fused/pass.h"

enum {
    LINE_ROOM = 192,
    ACCESS_LINE_ROOM = 48,
    SEGMENT_LOADS = 4, /* that each thread fetches at a time for a crowded target */
};

static const char first_line[] = "gpu fused";
static const char *const loop_names[] = {"map", "tiles", "reduce", "runs", "segments"};

static int fixed_words(bool reduces) {
    return reduces ? LOOP_WORDS : WORD_PARTS;
}

int loop_word_count(const pass *p, const loop *run) {
    int rows = loop_room(run, run->kept) + loop_room(run, run->reduced);
    return fixed_words(run->reduced) + run->nest->scalar_count +
           (p->held_slabs ? 2 : 1) * run->operand_count + rows * (AXIS_WORDS + run->operand_count);
}

/* Every launch writes its key, so this avoids printf. */
static char *put(char *at, const char *words, int number) {
    at = stpcpy(at, words);
    int digits = 1;
    for (int rest = number; rest >= 10; rest /= 10)
        digits++;
    for (int k = digits; k--; number /= 10)
        at[k] = (char)('0' + number % 10);
    return at + digits;
}

static char *put_kernel(char *at, const pass *p) {
    int pointers = 0, words = 0, board_lanes = 0;
    for (const loop *run = p->loops; run < p->loops + p->loop_count; run++) {
        pointers += run->operand_count;
        words += loop_word_count(p, run);
        if (run->kind == LOOP_REDUCE)
            board_lanes = (int)greater(board_lanes, run->width);
        if (run->kind == LOOP_SEGMENTS)
            board_lanes = SEGMENT_LOADS;
    }
    at = stpcpy(at, first_line);
    for (int s = 0; s < p->loop_count; s++)
        at = stpcpy(stpcpy(at, " "), loop_names[p->loops[s].kind]);
    at = put(at, "\nkernel threads=", p->threads);
    at = put(at, " bits=", p->wide ? 64 : 32);
    at = put(put(at, " pointers=", pointers), " words=", words);
    at = put(at, " held_bytes=", p->held_bytes);
    return put(at, " board_lanes=", board_lanes);
}

static char *put_loop(char *at, const work *all, const loop *run, int s, int word, int pointer) {
    at = stpcpy(stpcpy(put(at, "\nstage", s), " loop="), loop_names[run->kind]);
    at = put(put(at, " word=", word), " pointer=", pointer);
    at = put(at, " kept=", loop_room(run, run->kept));
    at = put(at, " reduced=", loop_room(run, run->reduced));
    at = put(put(at, " width=", run->width), " copies=", run->copies);
    at = put(at, " rows=", run->rows);
    if (run->kind == LOOP_REDUCE)
        at = put(put(at, " late=", run->late), " depth=", run->depth);
    at = put(at, " pack_count=", run->pack_count);
    for (int k = 0; k < run->pack_count; k++) {
        const stage_pack *pack = &run->packs[k];
        at = put(put(put(at, "\nstage", s), "_pack", k), " leader=", pack->first);
        at = put(put(at, " fields=", pack->spread), " writes=", run->operands[pack->first].writes);
    }
    for (int k = 0; k < run->operand_count; k++) {
        const stage_access *a = &run->operands[k];
        bool held = a->array != NO_ARRAY && all->arrays[a->array].held_at >= 0;
        if (held || a->pack)
            at = put(put(at, "\nstage", s), "_access", k);
        if (held)
            at = put(at, " held=", 1);
        if (a->pack)
            at = put(put(at, " pack=", a->pack - 1), " field=", a->field);
    }
    return at;
}

static bool program_with_steps(arena *memory, const loop *run, program *made) {
    *made = run->nest->code;
    instruction *copy = arena_take(memory, made->count, sizeof *copy);
    if (!copy)
        return false;
    made->instructions = memcpy(copy, made->instructions, made->count * sizeof *copy);
    for (int k = 0, operand = 0; k < made->count; k++)
        if (instruction_has_step(&copy[k]))
            copy[k].step = run->steps[operand++];
    if (run->kind == LOOP_REDUCE)
        made->form = run->rows ? FORM_ROWS : FORM_COLUMNS;
    return true;
}

const char *pass_key(const work *all, const pass *p) {
    program programs[KERNEL_MAX_STAGES];
    const program *each[KERNEL_MAX_STAGES];
    size_t room = LINE_ROOM, length;
    for (int s = 0; s < p->loop_count; s++) {
        if (!program_with_steps(all->memory, &p->loops[s], &programs[s]))
            return NULL;
        each[s] = &programs[s];
        room += LINE_ROOM +
                (size_t)ACCESS_LINE_ROOM * (p->loops[s].operand_count + p->loops[s].pack_count);
    }
    const char *body = key_write(all->memory, each, p->loop_count, &length);
    char *key = body ? arena_take(all->memory, room + length, 1) : NULL;
    if (!key)
        return NULL;
    char *at = put_kernel(key, p);
    for (int s = 0, word = 0, pointer = 0; s < p->loop_count; s++) {
        at = put_loop(at, all, &p->loops[s], s, word, pointer);
        word += loop_word_count(p, &p->loops[s]);
        pointer += p->loops[s].operand_count;
    }
    *at++ = '\n';
    memcpy(at, body, length);
    return key;
}

/* ---- Source ---- */

/* What shuffled_load.jf needs: with c = gcd(fields, 32), the register that each diagonal is in. */
static void define_diagonals(definitions *list, const char *pack, int fields) {
    int common = (int)lesser(fields & -fields, WARP), odd = fields / common;
    int period = WARP / common, inverse = 0;
    while (inverse * period % odd != 1 % odd)
        inverse++;
    define_number(list, pack, "period", period);
    define_number(list, pack, "diagonal_count", fields);
    for (int d = 0; d < fields; d++) {
        char record[RECORD_NAME_SIZE];
        define_number(list, name_record(record, pack, "diagonal", d), "slot",
                      odd * ((common - d % common) % common) +
                          inverse * (int)divide_up(d, common) % odd);
    }
}

/* Defines what one line of the heading says. The line is taken apart. */
static void define_line(definitions *list, char *line) {
    char record[RECORD_NAME_SIZE] = "", *rest;
    const char *name = strtok_r(line, " ", &rest);
    if (name && strcmp(name, "kernel") != 0 && strlen(name) < sizeof record - 1)
        stpcpy(stpcpy(record, name), "_");
    for (char *field; (field = strtok_r(NULL, " ", &rest));) {
        char *text = strchrnul(field, '=');
        if (*text)
            *text++ = '\0';
        define(list, record, field, text);
        long number = strtol(text, NULL, 10);
        if (strcmp(field, "reduced") == 0)
            define_number(list, record, "fixed_words", fixed_words(number));
        if (strcmp(field, "fields") == 0 && number >= 1 && number <= MAX_FIELDS)
            define_diagonals(list, record, (int)number);
    }
}

static void define_accesses(definitions *list, const char *outer, const program *code) {
    int count = 0;
    for (const instruction *i = code->instructions; i < code->instructions + code->count; i++) {
        bool reduces = i->kind == INSTRUCTION_REDUCE;
        for (int k = 0; k < (reduces ? i->argument_count : instruction_has_step(i)); k++) {
            char record[RECORD_NAME_SIZE];
            const dtype_info *type = &dtypes[k ? JF_INT64 : i->dtype];
            name_record(record, outer, "access", count);
            define_number(list, record, "operand", count++);
            define_number(list, record, "kind", i->kind);
            define_number(list, record, "step", reduces ? STEP_STRIDED : (int)i->step);
            define(list, record, "K", (char[]){type->code[0], '\0'});
            define_number(list, record, "B", 8 * type->size);

            /* A paired reducer's values are wanted only by a merge. */
            define_number(list, record, "optional", reduces && k + 1 < i->argument_count);
        }
    }
    define_number(list, outer, "access_count", count);
}

static void define_constants(definitions *list, device_kind kind) {
    static const struct {
        const char *name;
        int value;
    } constants[] = {{"STORE", INSTRUCTION_STORE},
                     {"REDUCE", INSTRUCTION_REDUCE},
                     {"ACROSS", STEP_ACROSS},
                     {"FIELD", STEP_FIELD},
                     {"AXIS_WORDS", AXIS_WORDS},
                     {"MOST_UNROLLED", MOST_UNROLLED},
#define X(NAME) {"WORD_" #NAME, WORD_##NAME},
                     EACH_LOOP_WORD(X)
#undef X
    };
    for (size_t k = 0; k < sizeof constants / sizeof *constants; k++)
        define_number(list, "", constants[k].name, constants[k].value);
    define(list, "", "DIALECT", kind == DEVICE_CUDA ? "cuda" : "opencl");
    define_names(list);
}

static jf_status define_kernel(definitions *list, device_kind kind, const char *key) {
    const char *body = strstr(key, "\nstage ");
    if (strncmp(key, first_line, strlen(first_line)) != 0 || !body)
        return fail(JF_ERROR_COMPILE, "cannot read the kernel's key at \"%.40s\"", key);
    char *heading = arena_take(&list->memory, body - key + 1, 1), *rest;
    if (!heading)
        return JF_ERROR_MEMORY;
    strtok_r(memcpy(heading, key, body - key), "\n", &rest);
    for (char *line; (line = strtok_r(NULL, "\n", &rest));)
        define_line(list, line);

    program stages[KERNEL_MAX_STAGES];
    int count;
    TRY(key_read(&list->memory, body + 1, stages, &count));
    define_constants(list, kind);
    define_number(list, "", "stage_count", count);
    for (int s = 0; s < count; s++) {
        char record[RECORD_NAME_SIZE];
        define_program(list, name_record(record, "", "stage", s), &stages[s], 8);
        define_accesses(list, record, &stages[s]);
    }
    return list->failed ? JF_ERROR_MEMORY : JF_OK;
}

jf_status fused_source(device_kind kind, const char *key, char **source) {
    definitions list = {0};
    jf_status status = define_kernel(&list, kind, key);
    if (status == JF_OK)
        status = template_expand(list.items, list.count, "gpu/fused/kernel.jf", source);
    arena_free(&list.memory);
    return status;
}
