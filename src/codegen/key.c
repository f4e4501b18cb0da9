/* Programs to jit_key text and back. Every evaluation writes its keys, so writing avoids printf. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "codegen/program.h"

enum {
    /* The most that a line takes without its arguments, and that each of those adds. */
    LINE_ROOM = 64,
    ARGUMENT_ROOM = 8,
};

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static const char *const form_names[] = {"map", "rows", "columns", "sheets"};
static const char *const step_names[] = {"unit", "uniform", "strided", "across", "field"};
static const char *const kind_names[] = {"load", "position", "scalar", "cast", "",
                                         "user", "window",   "gather", "store"};

static const char *instruction_name(const instruction *i) {
    return i->kind == INSTRUCTION_OP       ? ops[i->code].name
           : i->kind == INSTRUCTION_REDUCE ? reducers[i->code].name
                                           : kind_names[i->kind];
}

/* Each of these writes a word and the space after it. */
static char *put_word(char *at, const char *word) {
    while (*word)
        *at++ = *word++;
    *at++ = ' ';
    return at;
}

static char *put_number(char *at, char prefix, size_t number) {
    char text[24], *first = text + sizeof text - 1;
    *first = '\0';
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    *--first = prefix;
    return put_word(at, first);
}

static char *put_instruction(char *at, const instruction *i, int number) {
    if (i->kind < INSTRUCTION_STORE)
        at = put_word(put_number(at, 'v', number), "=");
    at = put_word(put_word(at, instruction_name(i)), dtypes[i->dtype].code);
    if (instruction_has_step(i))
        at = put_word(at, step_names[i->step]);
    for (int k = 0; k < i->argument_count; k++)
        at = put_number(at, 'v', i->arguments[k]);
    if (i->text)
        at = put_number(at, '+', strlen(i->text));
    at[-1] = '\n';
    return i->text ? stpcpy(at, i->text) : at;
}

char *key_write(arena *memory, const program *const *stages, int count, size_t *length) {
    size_t room = (size_t)count * LINE_ROOM;
    for (int s = 0; s < count; s++)
        for (const instruction *i = stages[s]->instructions;
             i < stages[s]->instructions + stages[s]->count; i++)
            room += LINE_ROOM + ARGUMENT_ROOM * i->argument_count + (i->text ? strlen(i->text) : 0);
    char *key = arena_take(memory, room, 1), *at = key;
    if (!key)
        return NULL;
    for (int s = 0; s < count; s++) {
        at = put_word(put_word(at, "stage"), form_names[stages[s]->form]);
        at[-1] = '\n';
        for (int k = 0; k < stages[s]->count; k++)
            at = put_instruction(at, &stages[s]->instructions[k], k);
    }
    *length = at - key;
    return key;
}

/* Moves past `word` and its separator, if that is what comes next. */
static bool take_word(const char **at, const char *word) {
    size_t length = strlen(word);
    if (strncmp(*at, word, length) != 0 || ((*at)[length] != ' ' && (*at)[length] != '\n'))
        return false;
    *at += length + 1;
    return true;
}

static int take_one_of(const char **at, const char *const *words, int count) {
    for (int k = 0; k < count; k++)
        if (take_word(at, words[k]))
            return k;
    return -1;
}

static int take_number(const char **at, char prefix) {
    if (**at != prefix)
        return -1;
    char *end;
    long number = strtol(*at + 1, &end, 10);
    *at = *end ? end + 1 : end;
    return (int)number;
}

static bool take_name(const char **at, instruction *i) {
    int kind = take_one_of(at, kind_names, COUNT(kind_names));
    if (kind >= 0) {
        i->kind = kind;
        i->argument_count = kind >= INSTRUCTION_CAST;
        return true;
    }
    for (int op = 0; op < OP_COUNT; op++) {
        if (take_word(at, ops[op].name)) {
            *i = (instruction){.kind = INSTRUCTION_OP, .code = op, .argument_count = ops[op].arity};
            return true;
        }
    }
    for (int reducer = 0; reducer < REDUCER_COUNT; reducer++) {
        if (take_word(at, reducers[reducer].name)) {
            *i = (instruction){.kind = INSTRUCTION_REDUCE,
                               .code = reducer,
                               .argument_count = 1 + reducers[reducer].paired};
            return true;
        }
    }
    return false;
}

static bool take_text(arena *memory, const char **at, instruction *i) {
    int length = take_number(at, '+');
    char *text = length >= 0 && strnlen(*at, length) == (size_t)length
                     ? arena_take(memory, length + 1, 1)
                     : NULL;
    if (text) {
        i->text = memcpy(text, *at, length);
        *at += length;
    }
    return text;
}

static bool take_instruction(arena *memory, const char **at, instruction *i, int number) {
    if (**at == 'v' && (take_number(at, 'v') != number || !take_word(at, "=")))
        return false;
    if (!take_name(at, i))
        return false;
    while (i->dtype < (int)KERNEL_DTYPE_COUNT && !take_word(at, dtypes[i->dtype].code))
        i->dtype++;
    int step = instruction_has_step(i) ? take_one_of(at, step_names, COUNT(step_names)) : 0;
    i->step = step;
    for (int k = 0; k < i->argument_count; k++) {
        int argument = take_number(at, 'v');
        if (argument < 0 || argument >= number)
            return false;
        i->arguments[k] = (int16_t)argument;
        i->argument_count += i->kind == INSTRUCTION_USER && **at == 'v' && k + 1 < MAX_ARGUMENTS;
    }
    return i->dtype < (int)KERNEL_DTYPE_COUNT && step >= 0 &&
           (i->kind != INSTRUCTION_USER || take_text(memory, at, i));
}

jf_status key_read(arena *memory, const char *key, program *stages, int *count) {
    size_t lines = 1;
    for (const char *at = key; *at; at++)
        lines += *at == '\n';
    instruction *next = arena_take(memory, lines, sizeof *next), *end = next + lines;
    if (!next)
        return JF_ERROR_MEMORY;
    *count = 0;
    for (const char *at = key; *at;) {
        bool good;
        if (take_word(&at, "stage")) {
            int form = take_one_of(&at, form_names, COUNT(form_names));
            good = form >= 0 && *count < KERNEL_MAX_STAGES;
            if (good)
                stages[(*count)++] = (program){form, 0, next};
        } else {
            good = *count && next < end &&
                   take_instruction(memory, &at, next++, stages[*count - 1].count++);
        }
        if (!good)
            return fail(JF_ERROR_COMPILE, "cannot read the kernel's key at \"%.40s\"", at);
    }
    return JF_OK;
}
