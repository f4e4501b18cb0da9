#ifndef JF_BASE_COPY_H
#define JF_BASE_COPY_H

#include <stdint.h>
#include <string.h>

static inline void copy_each(char *to, int64_t to_step, const char *from, int64_t from_step,
                             int64_t count, int item) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, item);
}

/* Copies `count` elements of `item` bytes: 1, 2, 4, 8 or 16. Constant sizes let the compiler turn
 * each memcpy into a move. */
static inline void copy_strided(char *to, int64_t to_step, const char *from, int64_t from_step,
                                int64_t count, int item) {
    if (to_step == item && from_step == item)
        memcpy(to, from, count * item);
    else if (item == 16)
        copy_each(to, to_step, from, from_step, count, 16);
    else if (item == 8)
        copy_each(to, to_step, from, from_step, count, 8);
    else if (item == 4)
        copy_each(to, to_step, from, from_step, count, 4);
    else if (item == 2)
        copy_each(to, to_step, from, from_step, count, 2);
    else
        copy_each(to, to_step, from, from_step, count, 1);
}

#endif
