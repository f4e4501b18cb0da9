/* The two ways to put rows in order. Each takes one or more dense rows, and scratch for a key of 64
 * bits for each word of each element. With several threads it takes one row. */
#ifndef JF_ORDER_ROWS_H
#define JF_ORDER_ROWS_H

#include "order/keys.h"

typedef struct rows {
    const ordering *order;
    const char *elements;
    int64_t count, length;
    char *results;
    void *scratch;
    int threads;
} rows;

/* values.c: the real elements themselves. Elements of 4 or 8 bytes need no scratch, and narrower
 * ones keys of 32 bits. */
void sort_values(const rows *job);

/* positions.c: where in its row each came from. */
void sort_positions(const rows *job);

#endif
