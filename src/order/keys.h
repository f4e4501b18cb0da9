/* What sorts and searches share: the keys of a dtype, and work on a run of them by several threads.
 * loops.h says what a key is. */
#ifndef JF_ORDER_KEYS_H
#define JF_ORDER_KEYS_H

#include "device/routines/routines.h"
#include "graph/dtype.h"
#include "order/loops.h"

typedef struct ordering {
    const sort_loops *sorts;
    const key_loops *loops;
    const coding_loops *coding;
    key_format format;
    int size;  /* of an element */
    int words; /* keys to an element: 2 if it is complex, and the first counts most */
} ordering;

/* For any dtype but bool. NaN comes last in either direction. */
ordering ordering_of(jf_dtype dtype, bool descending);

static inline device_order order_on_device(jf_dtype dtype, bool descending) {
    const ordering order = ordering_of(dtype, descending);
    return (device_order){order.size, order.words, order.format.flip, order.format.infinity};
}

/* The keys of 64 bits. An element's second lies `pitch` after its first. */
void encode_wide(const ordering *order, const char *elements, int64_t count, int64_t *keys,
                 int64_t pitch);

/* The highest first key of an element that equals itself. */
static inline int64_t last_number(const ordering *order) {
    return order->format.infinity ? order->format.infinity : INT64_MAX;
}

/* For a number above 0. */
static inline int bit_width(uint64_t number) {
    return 64 - __builtin_clzll(number);
}

enum {
    PIECE = 1 << 13 /* elements, whose keys stay in the cache from one loop to the next */
};

typedef void piece_function(void *context, int64_t begin, int64_t end);

/* Covers 0 to `count` - 1 with pieces that start at multiples of PIECE. */
void for_pieces(int threads, int64_t count, piece_function *function, void *context);

void sort_keys(const ordering *order, bool wide, void *keys, int64_t count, int threads);

#endif
