/* How jitcache writes values and rows to standard output, for people and as JSON. */
#ifndef JF_CACHE_PRINT_H
#define JF_CACHE_PRINT_H

#include "catalog.h"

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

/* A heading and a line for each row, most recently used first. Nothing if there are no rows. */
void print_table(const catalog *rows);

/* Every field of each row, with its key and source. */
void print_details(const catalog *rows);

/* Valid JSON for any bytes: those that are not UTF-8 become U+FFFD. */
void print_json_string(const char *text);

/* An array with an object for each row, most recently used first. */
void print_json_rows(const catalog *rows);

#endif
