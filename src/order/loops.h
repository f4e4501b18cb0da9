/* The loops that ops/order/ has for each instruction set.
 *
 * They work on keys: signed integers of 32 or 64 bits that rise as the elements do. Equal elements
 * have equal keys, so both zeros have 0, and every NaN has the key after infinity's. */
#ifndef JF_ORDER_LOOPS_H
#define JF_ORDER_LOOPS_H

#include <stdbool.h>
#include <stdint.h>

/* Neither loop is stable, which equal keys cannot show. `patience` is how many more levels may
 * trust a sample for their pivot. */
typedef struct sort_loops {
    void (*sort)(void *keys, int64_t count, int patience);

    /* Moves the lesser keys to the front, and returns how many they are: 0 if nothing is left to
     * do, and otherwise neither none nor all. */
    int64_t (*split)(void *keys, int64_t count, int patience);
} sort_loops;

typedef struct key_format {
    int64_t flip;     /* the bits of an element to invert first */
    int64_t infinity; /* its bits, for a float */
} key_format;

/* For one size of integer or float. Elements need not be aligned. */
typedef struct coding_loops {
    /* To keys of 32 bits, where they fit, and of 64. It returns whether any element is a NaN or a
     * negative zero, which its key cannot give back. */
    bool (*encode[2])(const char *elements, int64_t count, key_format format, void *keys);

    /* From the narrowest keys, which may lie where the elements go if they have their size. */
    void (*decode)(const void *keys, int64_t count, key_format format, char *elements);
} coding_loops;

typedef struct key_survey {
    int64_t low, high;
    uint64_t bits; /* that are set in any key */
    bool rising;   /* no key is below the one before it */
} key_survey;

/* An item is the leading bits of a key's distance from `low`, above `position_bits` of position. */
typedef struct item_format {
    int64_t low;
    int shift, position_bits;
} item_format;

static inline int64_t item_of(item_format format, int64_t key, int64_t position) {
    uint64_t distance = (uint64_t)key - (uint64_t)format.low;
    return (int64_t)(distance >> format.shift << format.position_bits) | position;
}

typedef struct key_loops {
    coding_loops integers[4], floats[4]; /* by the logarithm of an element's size */
    bool (*rising[2])(const void *keys, int64_t count);

    /* These take keys of 64 bits. */
    key_survey (*survey)(const int64_t *keys, int64_t count);
    void (*pack)(const int64_t *keys, int64_t begin, int64_t end, item_format format,
                 int64_t *items);
    void (*match)(const int64_t *keys, int64_t count, const int64_t *set, int64_t set_count,
                  bool *found);

    /* Adds `step` to each place where the key met is below the one sought, or `or_equal` to it. */
    void (*advance)(const int64_t *met, const int64_t *sought, int64_t count, bool or_equal,
                    int64_t step, int64_t *places);
} key_loops;

/* By isa_level. Each has sort loops for keys of 32 bits and of 64. */
extern const sort_loops sort_loops_0[2], sort_loops_1[2], sort_loops_2[2];
extern const key_loops key_loops_0, key_loops_1, key_loops_2;

#endif
