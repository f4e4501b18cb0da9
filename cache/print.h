/* How jitcache writes values and rows to standard output, for people and as JSON. */
#ifndef JF_CACHE_PRINT_H
#define JF_CACHE_PRINT_H

#include "catalog.h"
#include "format.h"

/* A heading and a line for each row, most recently used first. Nothing if there are no rows. */
void print_table(const catalog *rows);

/* Every field of each row, with its key and source. */
void print_details(const catalog *rows);

/* An array with an object for each row, most recently used first. */
void print_json_rows(const catalog *rows);

#endif
