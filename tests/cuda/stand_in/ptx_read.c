/* PTX text to a program, in one pass. Names are resolved as they are met, and labels at the end. */
#include "ptx.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_SHARED_BYTES = 48 << 10,
    MOST_PARAMETERS = 32,
};

typedef struct word {
    const char *text;
    size_t length;
} word;

/* A register, `count` numbered registers, or a variable at an address. */
typedef struct symbol {
    word name;
    int row, count, bits;
    uint64_t address;
    size_t bytes;
} symbol;

/* The result, if there is one, is the first parameter. */
typedef struct function {
    word name;
    int way_back, count;
    symbol parameters[MOST_PARAMETERS];
} function;

/* Where a label is, or an instruction that goes to one. */
typedef struct label {
    word name;
    int at;
} label;

typedef struct reader {
    program *code;
    const char *rest;
    word next;
    int line;
    int way_back; /* of the function being read, or 0 in the kernel */
    symbol *symbols;
    function *functions;
    label *labels, *jumps, *cases; /* a table of branches is its name, and then its labels */
    size_t symbol_count, function_count, label_count, jump_count, case_count;
} reader;

#define APPEND(array, count, ...)                                                                  \
    ((array) = grown(array, count, sizeof *(array)), (array)[(count)++] = (__VA_ARGS__))

/* ---- Words ---- */

_Noreturn static void refuse(const reader *r, word w) {
    misuse("cannot read '%.*s' in line %d of the PTX", (int)w.length, w.text, r->line);
}

static bool is_letter(char c) {
    return isalnum((unsigned char)c) || (c && strchr("_$%.", c));
}

static word take(reader *r) {
    word taken = r->next;
    const char *at = r->rest;
    while (isspace((unsigned char)*at) || strncmp(at, "//", 2) == 0) {
        r->line += *at == '\n';
        at += *at == '/' ? strcspn(at, "\n") : 1;
    }
    const char *end = at;
    while (is_letter(*end) || strncmp(end, "::", 2) == 0)
        end += *end == ':' ? 2 : 1;
    r->rest = end + (end == at && *at);
    r->next = (word){at, (size_t)(r->rest - at)};
    return taken;
}

static bool same(word a, word b) {
    return a.length == b.length && memcmp(a.text, b.text, a.length) == 0;
}

static bool is(word w, const char *text) {
    return same(w, (word){text, strlen(text)});
}

static bool accept(reader *r, const char *text) {
    return is(r->next, text) && take(r).length;
}

static void expect(reader *r, const char *text) {
    if (!accept(r, text))
        refuse(r, r->next);
}

static uint64_t read_number(reader *r) {
    bool negative = accept(r, "-");
    word w = take(r);
    if (!isdigit((unsigned char)*w.text))
        refuse(r, w);
    bool is_float = w.length > 2 && *w.text == '0' && strchr("fFdD", w.text[1]);
    uint64_t value = is_float ? strtoull(w.text + 2, NULL, 16) : strtoull(w.text, NULL, 0);
    return negative ? -value : value;
}

/* ---- Declarations ---- */

static void read_initial_values(reader *r, const symbol *s, size_t item) {
    char *to = r->code->tables + s->address % SPACE_BYTES;
    bool is_list = accept(r, "{");
    do {
        uint64_t value = read_number(r);
        memcpy(to, &value, item);
        to += item;
    } while (is_list && accept(r, ","));
    if (is_list)
        expect(r, "}");
}

static symbol read_variable(reader *r, space where) {
    size_t alignment = accept(r, ".align") ? read_number(r) : 0, *size = &r->code->sizes[where];
    word w = take(r);
    ptx_type type;
    if (!type_read(w.text + 1, w.length - 1, &type))
        refuse(r, w);
    size_t item = type.bits / 8;
    symbol made = {.name = take(r), .bytes = item};
    for (; accept(r, "["); expect(r, "]"))
        made.bytes *= read_number(r);
    alignment = alignment ? alignment : item;
    size_t start = (*size + alignment - 1) / alignment * alignment;
    made.address = (uint64_t)where * SPACE_BYTES + start;
    if (where == SPACE_TABLES) {
        char *larger = obtain(start + made.bytes);
        memcpy(larger, r->code->tables, *size);
        free(r->code->tables);
        r->code->tables = larger;
    }
    *size = start + made.bytes;
    if (accept(r, "="))
        read_initial_values(r, &made, item);
    return made;
}

static void read_registers(reader *r, word w) {
    ptx_type type;
    if (!type_read(w.text + 1, w.length - 1, &type))
        refuse(r, w);
    do {
        symbol made = {.name = take(r), .row = r->code->row_count, .bits = type.bits};
        if (accept(r, "<")) {
            made.count = (int)read_number(r);
            expect(r, ">");
        }
        r->code->row_count += made.count ? made.count : 1;
        APPEND(r->symbols, r->symbol_count, made);
    } while (accept(r, ","));
}

static symbol look_up(const reader *r, word w) {
    static const char *const fixed[FIXED_ROWS] = {
        [ROW_UNUSED] = "_",        [ROW_LANE] = "%laneid",   [ROW_THREAD] = "%tid.x",
        [ROW_THREADS] = "%ntid.x", [ROW_BLOCK] = "%ctaid.x", [ROW_BLOCKS] = "%nctaid.x"};
    word stem = w;
    while (stem.length && isdigit((unsigned char)stem.text[stem.length - 1]))
        stem.length--;
    for (size_t i = r->symbol_count; i--;) {
        symbol s = r->symbols[i];
        if (same(s.name, s.count ? stem : w)) {
            s.row += s.count ? (int)strtol(w.text + stem.length, NULL, 10) : 0;
            return s;
        }
    }
    for (int k = 0; k < FIXED_ROWS; k++)
        if (fixed[k] && is(w, fixed[k]))
            return (symbol){.row = k, .bits = 32};
    refuse(r, w);
}

/* ---- Instructions ---- */

static int constant_row(program *code, uint64_t value) {
    for (size_t i = 0; i < code->constant_count; i++)
        if (code->constants[i].value == value)
            return code->constants[i].row;
    APPEND(code->constants, code->constant_count, (constant){code->row_count, value});
    return code->row_count++;
}

static int read_value(reader *r, int *bits) {
    *bits = 64;
    if (is(r->next, "-") || isdigit((unsigned char)*r->next.text))
        return constant_row(r->code, read_number(r));
    symbol s = look_up(r, take(r));
    *bits = s.address ? 64 : s.bits;
    return s.address ? constant_row(r->code, s.address) : s.row;
}

static void read_operands(reader *r, instruction *in) {
    int bits;
    do {
        if (accept(r, "[")) {
            in->base = read_value(r, &in->base_bits);
            in->offset = accept(r, "+") ? (int64_t)read_number(r) : 0;
            expect(r, "]");
            continue;
        }
        if (accept(r, "{"))
            in->variant = in->count; /* whether a move splits or joins */
        if (in->count == MOST_OPERANDS)
            refuse(r, r->next);
        in->operands[in->count++] = read_value(r, &bits);
        accept(r, "}");
        if (accept(r, "|"))
            in->second_result = read_value(r, &bits);
    } while (accept(r, ","));
}

static void emit(reader *r, instruction in) {
    APPEND(r->code->instructions, r->code->instruction_count, in);
}

static void emit_jump(reader *r, instruction in, word name) {
    APPEND(r->jumps, r->jump_count, (label){name, (int)r->code->instruction_count});
    emit(r, in);
}

static void emit_copy(reader *r, instruction in, const symbol *to, const symbol *from) {
    in.does = DO_COPY;
    in.operands[0] = constant_row(r->code, to->address);
    in.operands[1] = constant_row(r->code, from->address);
    in.count = (int)to->bytes;
    emit(r, in);
}

static function *function_named(const reader *r, word name) {
    for (size_t i = 0; i < r->function_count; i++)
        if (same(r->functions[i].name, name))
            return &r->functions[i];
    return NULL;
}

static void read_call(reader *r, instruction in) {
    symbol result = {0};
    if (accept(r, "(")) {
        result = look_up(r, take(r));
        expect(r, ")");
        expect(r, ",");
    }
    const function *called = function_named(r, r->next);
    if (!called)
        refuse(r, r->next);
    take(r);
    if (accept(r, ",") && accept(r, "(")) {
        for (int k = result.address != 0; !accept(r, ")"); k++, accept(r, ",")) {
            symbol argument = look_up(r, take(r));
            emit_copy(r, in, &called->parameters[k], &argument);
        }
    }
    in.does = DO_BRANCH;
    in.operands[0] = called->way_back;
    emit_jump(r, in, called->name);
    if (result.address)
        emit_copy(r, in, &result, &called->parameters[0]);
}

static void read_switch(reader *r, instruction in) {
    int bits;
    in.does = DO_BRANCH_IF;
    in.operands[1] = read_value(r, &bits);
    expect(r, ",");
    word table = take(r);
    size_t i = 0;
    while (i < r->case_count && !same(r->cases[i].name, table))
        i++;
    for (i++; i < r->case_count && r->cases[i].at >= 0; i++) {
        in.offset = r->cases[i].at;
        emit_jump(r, in, r->cases[i].name);
    }
}

static bool starts(word w, const char *text) {
    return strncmp(w.text, text, strlen(text)) == 0;
}

static void read_instruction(reader *r, word w) {
    instruction in = {.line = r->line, .operands = {ROW_UNUSED}, .second_result = ROW_UNUSED};
    if (is(w, "@")) {
        in.guard_is = !accept(r, "!");
        in.guard = look_up(r, take(r)).row;
        w = take(r);
    }
    snprintf(in.name, sizeof in.name, "%.*s", (int)w.length, w.text);
    if (starts(w, "call")) {
        read_call(r, in);
    } else if (starts(w, "brx")) {
        read_switch(r, in);
    } else if (starts(w, "bra")) {
        in.does = DO_BRANCH;
        emit_jump(r, in, take(r));
    } else if (starts(w, "ret") && r->way_back) {
        in.does = DO_RETURN;
        in.operands[0] = r->way_back;
        emit(r, in);
    } else {
        if (!is(r->next, ";"))
            read_operands(r, &in);
        instruction_decode(&in);
        emit(r, in);
    }
}

/* ---- Functions ---- */

static void read_label(reader *r, word name) {
    if (!accept(r, ".branchtargets")) {
        APPEND(r->labels, r->label_count, (label){name, (int)r->code->instruction_count});
        return;
    }
    APPEND(r->cases, r->case_count, (label){name, -1});
    for (int k = 0; !accept(r, ";"); k++, accept(r, ","))
        APPEND(r->cases, r->case_count, (label){take(r), k});
}

static space space_named(word w) {
    return is(w, ".shared")                      ? SPACE_SHARED
           : is(w, ".local") || is(w, ".param")  ? SPACE_LOCAL
           : is(w, ".global") || is(w, ".const") ? SPACE_TABLES
                                                 : 0;
}

static void declare_variable(reader *r, space where) {
    symbol made = read_variable(r, where);
    APPEND(r->symbols, r->symbol_count, made);
}

/* From after its opening brace. */
static void read_block(reader *r) {
    size_t outer_symbols = r->symbol_count;
    while (!accept(r, "}")) {
        word w = take(r);
        if (is(w, "{")) {
            read_block(r);
            continue;
        }
        if (accept(r, ":")) {
            read_label(r, w);
            continue;
        }
        if (starts(w, ".reg")) {
            read_registers(r, is(w, ".reg") ? take(r) : (word){w.text + 4, w.length - 4});
        } else if (space_named(w)) {
            declare_variable(r, space_named(w));
        } else if (is(w, ".pragma")) {
            while (!is(r->next, ";"))
                take(r);
        } else if (w.length) {
            read_instruction(r, w);
        }
        expect(r, ";");
    }
    r->symbol_count = outer_symbols;
}

static void read_parameters(reader *r, function *f, space where) {
    if (!accept(r, "("))
        return;
    for (; !accept(r, ")"); accept(r, ",")) {
        REQUIRE(f->count < MOST_PARAMETERS);
        expect(r, ".param");
        f->parameters[f->count++] = read_variable(r, where);
    }
}

static void read_function(reader *r, bool is_kernel) {
    function read = {.way_back = is_kernel ? 0 : r->code->row_count++};
    read_parameters(r, &read, SPACE_LOCAL);
    read.name = take(r);
    read_parameters(r, &read, is_kernel ? SPACE_PARAMETERS : SPACE_LOCAL);
    if (!function_named(r, read.name))
        APPEND(r->functions, r->function_count, read);
    if (accept(r, ";"))
        return;
    while (!accept(r, "{")) {
        if (accept(r, ".maxntid"))
            r->code->threads = (int)read_number(r);
        else
            take(r);
    }

    const function *first = function_named(r, read.name);
    size_t outer_symbols = r->symbol_count;
    for (int k = 0; k < first->count; k++)
        APPEND(r->symbols, r->symbol_count, first->parameters[k]);
    r->way_back = first->way_back;
    read_label(r, read.name);
    if (is_kernel) {
        r->code->entry = (int)r->code->instruction_count;
        snprintf(r->code->name, sizeof r->code->name, "%.*s", (int)read.name.length,
                 read.name.text);
    }
    read_block(r);
    emit(r, (instruction){.does = DO_TRAP, .name = "the end of a function", .line = r->line});
    r->symbol_count = outer_symbols;
}

static void resolve(const reader *r, label jump) {
    for (size_t i = 0; i < r->label_count; i++) {
        if (same(r->labels[i].name, jump.name)) {
            r->code->instructions[jump.at].target = r->labels[i].at;
            return;
        }
    }
    refuse(r, jump.name);
}

program *program_read(const char *text) {
    reader r = {.code = obtain(sizeof(program)), .rest = text, .line = 1};
    r.code->row_count = FIXED_ROWS;
    r.code->tables = obtain(0);
    for (take(&r); r.next.length;) {
        word w = take(&r);
        if (is(w, ".target"))
            r.code->architecture = (int)strtol(take(&r).text + strlen("sm_"), NULL, 10);
        else if (is(w, ".version") || is(w, ".address_size"))
            take(&r);
        else if (is(w, ".entry") || is(w, ".func"))
            read_function(&r, is(w, ".entry"));
        else if (space_named(w))
            declare_variable(&r, space_named(w));
        else if (!is(w, ";") && !is(w, ".visible") && !is(w, ".weak"))
            refuse(&r, w);
    }
    for (size_t i = 0; i < r.jump_count; i++)
        resolve(&r, r.jumps[i]);
    REQUIRE(r.code->sizes[SPACE_SHARED] <= MOST_SHARED_BYTES);
    free(r.symbols);
    free(r.functions);
    free(r.labels);
    free(r.jumps);
    free(r.cases);
    return r.code;
}

void program_free(program *code) {
    if (!code)
        return;
    free(code->tables);
    free(code->instructions);
    free(code->constants);
    free(code);
}
