/* Definitions for the templates, literals, and the layout of the finished text. */
#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "export/export.h"
#include "format.h"

void *take(exporting *e, size_t count, size_t size) {
    void *memory = arena_take(&e->list.memory, count, size);
    e->list.failed |= !memory;
    return memory;
}

const char *text_of(exporting *e, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = take(e, size, 1);
    if (!text)
        return "";
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void put(exporting *e, const char *record, const char *field, const char *text) {
    define(&e->list, record, field, text);
}

void put_number(exporting *e, const char *record, const char *field, int64_t number) {
    put(e, record, field, literal(e, JF_INT64, &number));
}

void put_dtype(exporting *e, const char *record, jf_dtype dtype) {
    const dtype_info *part = &dtypes[dtype_of_parts(dtype)];
    put(e, record, "K", (char[]){part->code[0], '\0'});
    put_number(e, record, "B", 8L * part->size);
    put_number(e, record, "parts", dtypes[dtype].size / part->size);
}

const char *put_record(exporting *e, const char *outer, const char *list, int index) {
    put_number(e, text_of(e, "%s%s", outer, list), "_count", index + 1);
    return text_of(e, "%s%s%d_", outer, list, index);
}

const char *add_term(exporting *e, const char *sum, const char *term, int64_t factor) {
    if (!factor)
        return sum;
    const char *sign = factor > 0 ? (*sum ? " + " : "") : (*sum ? " - " : "-");
    if (!term)
        return text_of(e, "%s%s%" PRId64, sum, sign, magnitude(factor));
    if (magnitude(factor) == 1)
        return text_of(e, "%s%s%s", sum, sign, term);
    return text_of(e, "%s%s%s * %" PRId64, sum, sign, term, magnitude(factor));
}

/* The shortest that reads back the same. The locale's decimal point may be several bytes. */
static const char *float_literal(exporting *e, double value, bool narrow) {
    if (!isfinite(value))
        return text_of(e, "%s%s", signbit(value) ? "-" : "", isnan(value) ? "NAN" : "INFINITY");
    char local[48], plain[48], *end = plain;
    for (int digits = narrow ? 6 : 15; digits <= 17; digits++) {
        snprintf(local, sizeof local, "%.*g", digits, value);
        if ((narrow ? (double)strtof(local, NULL) : strtod(local, NULL)) == value)
            break;
    }
    for (const char *at = local; *at; at++)
        if (strchr("0123456789e+-", *at))
            *end++ = *at;
        else if (end == plain || end[-1] != '.')
            *end++ = '.';
    *end = '\0';
    return text_of(e, "%s%s%s", plain, strpbrk(plain, ".e") ? "" : ".0", narrow ? "f" : "");
}

const char *literal(exporting *e, jf_dtype dtype, const void *bytes) {
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } value = {0};
    int spare = 64 - 8 * dtypes[dtype].size;
    memcpy(&value, bytes, dtypes[dtype].size);
    if (dtype == JF_FLOAT32 || dtype == JF_FLOAT64)
        return float_literal(e, dtype == JF_FLOAT32 ? value.narrow : value.wide, spare);
    if (dtype == JF_BOOL)
        return value.bits ? "1" : "0";
    if (dtypes[dtype].kind != KIND_SIGNED)
        return text_of(e, dtype_is_half(dtype) ? "0x%04" PRIx64 : "%" PRIu64 "u", value.bits);
    int64_t number = (int64_t)(value.bits << spare) >> spare;
    return number == INT64_MIN ? "(-9223372036854775807 - 1)" : text_of(e, "%" PRId64, number);
}

jf_status text_open(text_file *text) {
    text->stream = open_text(&text->bytes, &text->size);
    return text->stream ? JF_OK : fail_memory();
}

jf_status text_close(text_file *text) {
    bool is_whole = close_text(text->stream, &text->bytes);
    text->stream = NULL;
    return is_whole ? JF_OK : fail_memory();
}

static void count_brackets(const char *at, const char *end, int *braces, int *parentheses) {
    for (char quote = 0; at < end && (quote || strncmp(at, "//", 2) != 0); at++) {
        if (quote && *at == '\\')
            at++;
        else if (*at == '"' || *at == '\'')
            quote = (char)(quote == *at ? 0 : quote ? quote : *at);
        if (!quote) {
            *braces += (*at == '{') - (*at == '}');
            *parentheses += (*at == '(') - (*at == ')');
        }
    }
}

void write_tidily(FILE *to, const char *text) {
    int braces = 0, parentheses = 0;
    bool continues = false, gap = false;
    for (const char *line = text, *next; *line; line = next) {
        const char *end = strchrnul(line, '\n'), *start = line + strspn(line, " ");
        next = end + (*end == '\n');
        while (end > start && end[-1] == ' ')
            end--;
        if (continues) {
            fprintf(to, "%.*s\n", (int)(end - line), line);
        } else if (start == end || strncmp(start, "#line ", 6) == 0) {
            continue;
        } else if (end - start == 2 && strncmp(start, "//", 2) == 0 && !braces) {
            gap = true;
        } else {
            int depth = *start == '#' ? 0 : braces - (*start == '}') + (parentheses > 0);
            fprintf(to, "%s%*s%.*s\n", gap ? "\n" : "", 4 * (int)greater(depth, 0), "",
                    (int)(end - start), start);
            if (*start != '#')
                count_brackets(start, end, &braces, &parentheses);
            gap = *start == '}' && !braces;
        }
        continues = end > line && end[-1] == '\\';
    }
    if (gap)
        fputc('\n', to);
}

void write_undefines(FILE *to, const char *text) {
    for (const char *at = text; (at = strchr(at, '#'));) {
        at += 1 + strspn(at + 1, " \t");
        if (strncmp(at, "define", 6) != 0 || !isblank((unsigned char)at[6]))
            continue;
        at += 6 + strspn(at + 6, " \t");
        int length = (int)identifier_length(at);
        if (length)
            fprintf(to, "#undef %.*s\n", length, at);
    }
}
