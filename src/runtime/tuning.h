/* Finds the fastest launch_choice for one build of a kernel, from the times of the program's own
 * launches. It reads no clock and takes no lock. */
#ifndef JF_RUNTIME_TUNING_H
#define JF_RUNTIME_TUNING_H

#include <stdbool.h>

#include "runtime/choice.h"

enum {
    TUNER_VERDICTS = 12,
    TUNER_TEXT_SIZE = TUNER_VERDICTS * 96,

    TRIAL_ROUNDS = 4,
    TURN_LAUNCHES = 3,
    WINNING_PERCENT = 5,

    /* Launches of other shapes in a row, after which a trial gives way to one of theirs. */
    TRIAL_PATIENCE = 32,
};

/* A verdict holds for a class of launches: the first three fields. Times are compared only between
 * launches of one shape. */
typedef struct launch_kind {
    uint8_t size_bits, row_bits; /* the logarithms of the domain and of its lanes, rounded down */
    uint16_t threads;
    uint64_t shape; /* a hash of the extents */
} launch_kind;

typedef struct verdict {
    uint8_t size_bits, row_bits;
    uint16_t threads;
    uint8_t choice, percent_saved;
} verdict;

typedef struct trial {
    launch_kind kind;
    unsigned left; /* a bit for each choice that is still in; 0 if there is no trial */
    int round, launches, strangers;
    launch_choice turn;
    int64_t shortest, to_beat; /* in this turn, and in the default's latest */
    int64_t totals[CHOICE_COUNT];
} trial;

/* A zeroed tuner knows nothing. */
typedef struct tuner {
    int verdict_count;
    verdict verdicts[TUNER_VERDICTS]; /* oldest first */
    trial open;
} tuner;

/* Without `may_try`, the choice is a verdict's or the default. */
launch_choice tuner_choose(tuner *self, const launch_kind *kind, bool may_try);

/* `streamed` says whether the launch had streaming stores. True if it brought a verdict. */
bool tuner_record(tuner *self, const launch_kind *kind, launch_choice choice, bool streamed,
                  int64_t nanoseconds);

/* The verdicts as the cache keeps them and jitcache shows them, a line for each. Reading stops at a
 * line that is not one. */
void tuner_write(const tuner *self, char text[TUNER_TEXT_SIZE]);
void tuner_read(tuner *self, const char *text);

#endif
