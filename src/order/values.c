/* A sort of real elements: encode, sort the keys, decode. The only equal elements that can be told
 * apart are zeros and NaNs, so copying those from the input, in order, makes it stable. */
#include <stdatomic.h>
#include <string.h>

#include "order/rows.h"

typedef struct sorting {
    const ordering *order;
    const char *elements;
    char *keys, *results;
    bool wide;
    atomic_bool lossy, shuffled;
} sorting;

static char *key_at(const sorting *job, int64_t index) {
    return job->keys + index * (job->wide ? 8 : 4);
}

static void encode_piece(void *context, int64_t begin, int64_t end) {
    sorting *job = context;
    const ordering *order = job->order;
    if (order->coding->encode[job->wide](job->elements + begin * order->size, end - begin,
                                         order->format, key_at(job, begin)))
        job->lossy = true;
    if (!job->shuffled && !order->loops->rising[job->wide](key_at(job, begin), end - begin))
        job->shuffled = true;
}

static void decode_piece(void *context, int64_t begin, int64_t end) {
    const sorting *job = context;
    job->order->coding->decode(key_at(job, begin), end - begin, job->order->format,
                               job->results + begin * job->order->size);
}

static bool is_rising(const sorting *job, int64_t count) {
    bool rising = !job->shuffled;
    for (int64_t seam = PIECE; rising && seam < count; seam += PIECE)
        rising = job->order->loops->rising[job->wide](key_at(job, seam - 1), 2);
    return rising;
}

static inline int64_t signed_at(const char *data, int64_t index, int size) {
    uint64_t bits = 0;
    memcpy(&bits, data + index * size, size);
    return (int64_t)(bits << (64 - 8 * size)) >> (64 - 8 * size);
}

/* Where in a sorted row of floats the first key of `bound` or more belongs. */
static inline char *place_of(const ordering *order, char *row, int64_t length, int64_t bound) {
    while (length) {
        int64_t half = length / 2, key;
        order->coding->encode[true](row + half * order->size, 1, order->format, &key);
        row += key < bound ? (half + 1) * order->size : 0;
        length = key < bound ? length - half - 1 : half;
    }
    return row;
}

/* It has no branch, since half of the elements may be zeros. */
static inline void restore_row(const ordering *order, const char *from, char *row, int64_t length,
                               int size) {
    int64_t infinity = order->format.infinity;
    char spare[8], *zeros = place_of(order, row, length, 0);
    char *nans = place_of(order, row, length, infinity + 1);
    for (int64_t i = 0; i < length; i++) {
        int64_t bits = signed_at(from, i, size) & (INT64_MAX >> (64 - 8 * size));
        int64_t is_zero = bits == 0, is_nan = bits > infinity;
        char *places[] = {zeros, spare, nans};
        memcpy(places[1 - is_zero + is_nan], from + i * size, size);
        zeros += is_zero * size;
        nans += is_nan * size;
    }
}

static void restore(const rows *job) {
    int size = job->order->size;
    for (int64_t row = 0; row < job->count; row++) {
        int64_t at = row * job->length * size;
        if (size == 8)
            restore_row(job->order, job->elements + at, job->results + at, job->length, 8);
        else if (size == 4)
            restore_row(job->order, job->elements + at, job->results + at, job->length, 4);
        else
            restore_row(job->order, job->elements + at, job->results + at, job->length, 2);
    }
}

void sort_values(const rows *job) {
    const ordering *order = job->order;
    int64_t total = job->count * job->length;
    sorting state = {.order = order,
                     .elements = job->elements,
                     .keys = order->size < 4 ? job->scratch : job->results,
                     .results = job->results,
                     .wide = order->size == 8};
    for_pieces(job->threads, total, encode_piece, &state);
    if (!is_rising(&state, total))
        for (int64_t at = 0; at < total; at += job->length)
            sort_keys(order, state.wide, key_at(&state, at), job->length, job->threads);
    if (order->size < 4 || order->format.flip || order->format.infinity)
        for_pieces(job->threads, total, decode_piece, &state);
    if (state.lossy)
        restore(job);
}
