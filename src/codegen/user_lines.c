/* Carries a C compiler's errors back to the user's own lines: #line on the way in, and the blamed
 * line quoted on the way out. */
#include "codegen/user_internal.h"

#include "base/error.h"

#include <stdlib.h>

enum {
    MAX_QUOTE = 200,
    MAX_NAME = 255,
};

/* ---- In ---- */

bool user_read_line(const jfpp_result *expansion, size_t index, user_line *line) {
    if (index >= expansion->origin_count)
        return false;
    const char *start = index ? end_of(line->text) + 1 : expansion->text;
    *line = (user_line){between(start, strchrnul(start, '\n')), expansion->origins[index]};
    return true;
}

/* Empty if the line is no directive. */
static slice directive_of(slice line) {
    const char *end = end_of(line), *start = skip_space(line.start, end);
    return start < end && *start == '#' ? name_at(skip_space(start + 1, end), end)
                                        : between(end, end);
}

bool user_includes_standard_header(slice line) {
    static const char *const headers[] = {"float.h",  "limits.h", "math.h",   "stdbool.h",
                                          "stddef.h", "stdint.h", "stdlib.h", "string.h"};
    slice directive = directive_of(line), name = trim(between(end_of(directive), end_of(line)));
    if (!same(directive, LITERAL("include")) || name.length < 2)
        return false;
    char opener = *name.start, closer = end_of(name)[-1];
    if (!(opener == '<' && closer == '>') && !(opener == '"' && closer == '"'))
        return false;
    for (size_t k = 0; k < sizeof headers / sizeof *headers; k++)
        if (same(between(name.start + 1, end_of(name) - 1), from_string(headers[k])))
            return true;
    return false;
}

/* Compilers differ on escapes in a file's name, so it has none. */
static void write_origin(line_writer *writer, jfpp_origin origin) {
    decimal room;
    slice number = jfpp_decimal(&room, (int64_t)origin.line);
    append(&writer->text, "#line ", strlen("#line "));
    append(&writer->text, number.start, number.length);
    append(&writer->text, " \"", 2);
    for (size_t k = 0; origin.name[k] && k < MAX_NAME; k++) {
        const char *next = &origin.name[k];
        append(&writer->text, (unsigned char)*next < ' ' || strchr("\"\\", *next) ? "_" : next, 1);
    }
    append(&writer->text, "\"\n", 2);
    writer->counted = origin;
}

void user_write_line(line_writer *writer, user_line line) {
    slice visible = trim(line.text), directive = LITERAL("");
    bool was_continued = writer->continued;
    if (!was_continued) {
        if (!visible.length || user_includes_standard_header(visible))
            return;
        bool is_counted =
            line.origin.name == writer->counted.name && line.origin.line == writer->counted.line;
        /* No directive may come between a macro's name and its arguments. */
        if (!is_counted && !(writer->ends_in_name && *visible.start == '('))
            write_origin(writer, line.origin);
        directive = directive_of(visible);
    }

    /* Left to the compiler to refuse, since the line may be in a branch that it skips. */
    if (same(directive, LITERAL("include"))) {
        slice name = trim(between(end_of(directive), end_of(visible)));
        user_print(&writer->text,
                   "#error cannot include %.*s: kernels have the usual names of math.h, stdint.h, "
                   "stdbool.h and string.h, and no other header",
                   (int)name.length, name.start);
        visible.length = 0;
    } else if (visible.length) {
        append(&writer->text, line.text.start, (size_t)(end_of(visible) - line.text.start));
    }
    append(&writer->text, "\n", 1);
    writer->continued = visible.length && end_of(visible)[-1] == '\\';
    writer->ends_in_name = visible.length && is_name_character(end_of(visible)[-1]) &&
                           !directive.length && !was_continued;
    writer->last = line.origin;
    writer->counted.line++;

    /* A #line in a branch that was skipped did not count. */
    if (same(directive, LITERAL("else")) || same(directive, LITERAL("elif")) ||
        same(directive, LITERAL("endif")))
        writer->counted.name = NULL;
}

void user_end_lines(line_writer *writer) {
    if (writer->continued)
        append(&writer->text, "\n", 1);
    if (writer->last.name)
        write_origin(writer, writer->last);
}

/* ---- Out ---- */

/* If the text before `end` closes with `opener` and a number, that opener. */
static const char *number_before(const char *message, const char *end, char opener) {
    const char *digits = end;
    while (digits > message && is_digit(digits[-1]))
        digits--;
    return digits < end && digits > message && digits[-1] == opener ? digits - 1 : NULL;
}

/* What follows the name in "NAME:LINE: error", "NAME:LINE:COLUMN: error", NVRTC's
 * "NAME(LINE): error" or PoCL's "error: NAME:LINE:COLUMN". */
static const char *find_blame(const char *message) {
    for (const char *at = message; (at = strstr(at, ": error")); at++) {
        if (at > message && at[-1] == ')' && number_before(message, at - 1, '('))
            return number_before(message, at - 1, '(');
        const char *last = number_before(message, at, ':');
        const char *first = last ? number_before(message, last, ':') : NULL;
        if (last)
            return first ? first : last;
    }
    const char *word = strstr(message, "error: ");
    const char *colon = word ? strchr(word + strlen("error: "), ':') : NULL;
    return colon && is_digit(colon[1]) ? colon : NULL;
}

/* The name starts its line, or follows the ": " that ends our own words. */
static const char *find_blamed_text(user_host *host, const char *message, const char *colon) {
    const char *start = colon;
    while (start > message && start[-1] != '\n' && strncmp(start - 1, ": ", 2) != 0)
        start--;
    slice blamed = trim(between(start, colon));
    char name[MAX_NAME + 1];
    snprintf(name, sizeof name, "%.*s", (int)blamed.length, blamed.start);
    return user_find_template(host, name);
}

static slice line_at(const char *text, unsigned long number) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    for (; number > 1 && *text; text++)
        number -= *text == '\n';
    slice line = trim(between(text, strchrnul(text, '\n')));
    if (line.length > MAX_QUOTE) {
        /* Never in the middle of a UTF-8 character. */
        for (line.length = MAX_QUOTE; line.length && (*end_of(line) & 0xc0) == 0x80;)
            line.length--;
    }
    return line;
}

void user_quote_line(user_host *host) {
    const char *message = error_message();
    const char *colon = error_status() == JF_ERROR_COMPILE ? find_blame(message) : NULL;
    const char *text = colon ? find_blamed_text(host, message, colon) : NULL;
    if (text) {
        unsigned long number = strtoul(colon + 1, NULL, 10);
        slice line = line_at(text, number);
        char quote[MAX_QUOTE + 32];
        snprintf(quote, sizeof quote, "\n%5lu | %.*s", number, (int)line.length, line.start);
        if (line.length && !strstr(message, quote))
            fail(JF_ERROR_COMPILE, "%.*s%s", (int)(ERROR_MESSAGE_SIZE - sizeof quote), message,
                 quote);
    }
    jfpp_files_free(&host->files);
}
