/* The ways to run a launch that the tuner compares. None changes a result's bits. */
#ifndef JF_RUNTIME_CHOICE_H
#define JF_RUNTIME_CHOICE_H

#include <stdint.h>

/* There is no choice that streams more than the default does: the next kernel would pay for it,
 * where the tuner does not look. */
typedef enum launch_choice {
    CHOICE_DEFAULT,
    CHOICE_CACHED_STORES,
    CHOICE_SMALLER_TILES,
    CHOICE_LARGER_TILES,
    CHOICE_COUNT
} launch_choice;

/* The bound on a tile or a batch that is `usual` by default. */
static inline int64_t choice_scale(launch_choice choice, int64_t usual) {
    return choice == CHOICE_SMALLER_TILES  ? usual / 4
           : choice == CHOICE_LARGER_TILES ? usual * 4
                                           : usual;
}

#endif
