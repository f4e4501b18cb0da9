#include "format.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

short_text format_size(int64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    short_text result;
    double value = (double)bytes / 1024;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < sizeof units / sizeof *units; unit++)
        value /= 1024;
    if (bytes < 1024)
        snprintf(result.text, sizeof result.text, "%" PRId64 " B", bytes);
    else
        snprintf(result.text, sizeof result.text, "%.1f %s", value, units[unit]);
    return result;
}

short_text format_duration(double nanoseconds) {
    static const char *const units[] = {"us", "ms", "s"};
    short_text result;
    double value = nanoseconds / 1000;
    size_t unit = 0;
    for (; value >= 1000 && unit + 1 < sizeof units / sizeof *units; unit++)
        value /= 1000;
    snprintf(result.text, sizeof result.text, "%.1f %s", value, units[unit]);
    return result;
}

short_text format_count(int64_t count, const char *noun) {
    short_text result;
    snprintf(result.text, sizeof result.text, "%" PRId64 " %s%s", count, noun,
             count == 1 ? "" : "s");
    return result;
}

size_t character_length(const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= smallest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

/* SQLite's json_quote() would pass malformed UTF-8 through, and a flipped bit makes just that. */
void write_json_string(FILE *out, const char *text) {
    putc('"', out);
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        size_t length = character_length((const char *)next);
        if (length == 0)
            fputs("\\ufffd", out);
        else if (*next == '"' || *next == '\\')
            fprintf(out, "\\%c", *next);
        else if (*next == '\n')
            fputs("\\n", out);
        else if (*next < ' ')
            fprintf(out, "\\u%04x", *next);
        else
            fwrite(next, 1, length, out);
        next += length ? length : 1;
    }
    putc('"', out);
}

typedef struct growing_text {
    char **text;
    size_t *size, room;
    bool failed;
} growing_text;

static ssize_t append(void *cookie, const char *bytes, size_t size) {
    growing_text *to = cookie;
    if (!to->failed && *to->size + size >= to->room) {
        to->room = 2 * (*to->size + size) + 1;
        char *grown = realloc(*to->text, to->room);
        to->failed = !grown;
        *to->text = grown ? grown : *to->text;
    }
    if (!to->failed) {
        memcpy(*to->text + *to->size, bytes, size);
        *to->size += size;
        (*to->text)[*to->size] = '\0';
    }
    return (ssize_t)size;
}

static int finish(void *cookie) {
    append(cookie, "", 0); /* so that an empty text is a string too */
    bool failed = ((growing_text *)cookie)->failed;
    free(cookie);
    return failed ? EOF : 0;
}

FILE *open_text(char **text, size_t *size) {
    *text = NULL;
    *size = 0;
    growing_text *to = malloc(sizeof *to);
    if (!to)
        return NULL;
    *to = (growing_text){.text = text, .size = size};
    FILE *out = fopencookie(to, "w", (cookie_io_functions_t){.write = append, .close = finish});
    if (!out)
        free(to);
    return out;
}

bool close_text(FILE *out, char **text) {
    bool failed = ferror(out);
    if (fclose(out) != 0 || failed) {
        free(*text);
        *text = NULL;
    }
    return *text;
}
