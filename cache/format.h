/* Sizes, times and JSON strings, as jitcache and the library's reports write them. */
#ifndef JF_CACHE_FORMAT_H
#define JF_CACHE_FORMAT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum {
    SHORT_HASH_DIGITS = 12
};

/* Returned by value, so that one printf can take several. */
typedef struct short_text {
    char text[32];
} short_text;

short_text format_size(int64_t bytes);
short_text format_duration(double nanoseconds);

/* "1 row", "2 rows". */
short_text format_count(int64_t count, const char *noun);

/* The length of the UTF-8 character at `text`, or 0 if it is malformed. */
size_t character_length(const char *text);

/* Valid JSON for any bytes: those that are not UTF-8 become U+FFFD. */
void write_json_string(FILE *out, const char *text);

/* As open_memstream, which would drop text without a word when it cannot grow. */
FILE *open_text(char **text, size_t *size);

/* Closes such a stream. If memory ran out, frees its text and leaves NULL. */
bool close_text(FILE *out, char **text);

#endif
