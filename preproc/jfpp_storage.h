/* Strings and containers for the preprocessor: slices, a growing buffer, an arena and a hash table.
 * All start zeroed. Characters are classed here since <ctype.h> would follow the locale. */
#ifndef JFPP_STORAGE_H
#define JFPP_STORAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct slice {
    const char *start;
    size_t length;
} slice;

#define LITERAL(text) ((slice){text, sizeof(text) - 1})

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool is_name_character(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_';
}

static inline bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline slice between(const char *start, const char *end) {
    return (slice){start, (size_t)(end - start)};
}

static inline slice from_string(const char *string) {
    return (slice){string, strlen(string)};
}

static inline const char *end_of(slice text) {
    return text.start + text.length;
}

static inline bool same(slice a, slice b) {
    return a.length == b.length && memcmp(a.start, b.start, a.length) == 0;
}

static inline int compare_slices(slice a, slice b) {
    int order = memcmp(a.start, b.start, a.length < b.length ? a.length : b.length);
    return order ? (order > 0) - (order < 0) : (a.length > b.length) - (a.length < b.length);
}

static inline const char *skip_space(const char *at, const char *end) {
    while (at < end && is_space(*at))
        at++;
    return at;
}

/* Empty if no name starts at `at`. */
static inline slice name_at(const char *at, const char *end) {
    const char *after = at;
    while (after < end && is_name_character(*after))
        after++;
    return between(at, after);
}

static inline bool is_name(slice text) {
    return text.length && name_at(text.start, end_of(text)).length == text.length;
}

static inline slice trim(slice text) {
    const char *end = end_of(text), *start = skip_space(text.start, end);
    while (end > start && is_space(end[-1]))
        end--;
    return between(start, end);
}

typedef struct decimal {
    char digits[20];
} decimal;

/* The result points into `room`. */
slice jfpp_decimal(decimal *room, int64_t value);

typedef struct buffer {
    char *data;
    size_t length, capacity;
    bool failed; /* an allocation has, so a run of appends needs only one check */
} buffer;

/* Makes room for `extra` more bytes and a terminator. */
bool jfpp_reserve(buffer *bytes, size_t extra);

static inline bool append(buffer *bytes, const void *data, size_t size) {
    if (bytes->capacity - bytes->length <= size && !jfpp_reserve(bytes, size))
        return false;
    memcpy(bytes->data + bytes->length, data, size);
    bytes->length += size;
    return true;
}

/* A copy of the struct is a mark, to which the arena can be rewound. */
typedef struct arena {
    struct chunk *chunk;
    size_t used;
} arena;

void *jfpp_arena_take(arena *memory, size_t size);
void jfpp_arena_rewind(arena *memory, arena mark);
void jfpp_arena_free(arena *memory);

typedef struct entry {
    const char *name; /* borrowed */
    uint32_t length, hash;
    void *value;
    const char *given; /* a request's definition, from which `value` is made on first use */
} entry;

/* Open addressing over small slots, so that filling a large table touches little memory. */
typedef struct table {
    entry *entries;
    uint32_t *slots; /* one more than a position in `entries`, or 0 */
    size_t count, capacity;
} table;

uint32_t jfpp_hash(slice name);
bool jfpp_table_reserve(table *names, size_t count);

/* An entry moves when another is added. Adding finds the entry instead, if there is one. */
entry *jfpp_table_find(const table *names, slice name, uint32_t hash);
entry *jfpp_table_add(table *names, slice name, uint32_t hash);
void jfpp_table_free(table *names);

#endif
