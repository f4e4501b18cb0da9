/* The ways to put rows in order. Each takes one or more dense rows, and scratch for a key of 64
 * bits for each word of each element. With several threads it takes one row. */
#ifndef JF_ORDER_ROWS_H
#define JF_ORDER_ROWS_H

#include "base/numbers.h"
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

/* A long row is cut into stretches, and each step on it is a task for each of them. */
enum {
    LONG_ROW = 2048, /* and the least length of a stretch */
    STRETCHES_PER_THREAD = 8,
    MAX_STRETCHES = 256,
    KEY_BATCH = 512,
};

static inline int stretch_count(const rows *job) {
    int64_t most = lesser((int64_t)job->threads * STRETCHES_PER_THREAD, MAX_STRETCHES);
    return (int)lesser(job->length / LONG_ROW, most);
}

static inline int64_t stretch_start(const rows *job, int64_t stretch) {
    int count = stretch_count(job);
    return stretch == count ? job->length : job->length / count * stretch;
}

/* Keys are cheaper to make again than to bring back from memory. This makes those of the next
 * batch before `end`, and returns how many elements it has. */
static inline int64_t read_keys(const rows *job, int64_t begin, int64_t end, int64_t *keys) {
    int64_t count = lesser(end - begin, KEY_BATCH);
    encode_wide(job->order, job->elements + begin * job->order->size, count, keys, KEY_BATCH);
    return count;
}

/* counting.c: the positions of one long row, if its keys take few values. Otherwise false. */
bool count_positions(const rows *job, key_survey found);

#endif
