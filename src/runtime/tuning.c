/* A trial goes in rounds, in which the default and then each challenger has a turn of a few
 * launches. A turn's first launch meets the caches as another choice left them, and is not counted.
 * Of the rest the shortest counts, since noise only ever adds time.
 *
 * A challenger is out as soon as it fails to beat the default in a round, so a poor one costs one
 * turn, and a machine whose speed drifts favours nobody for long. One that lasts every round must
 * also have saved WINNING_PERCENT in all. */
#include "runtime/tuning.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const choice_names[CHOICE_COUNT] = {
    [CHOICE_DEFAULT] = "default",
    [CHOICE_CACHED_STORES] = "cached stores",
    [CHOICE_SMALLER_TILES] = "smaller tiles",
    [CHOICE_LARGER_TILES] = "larger tiles",
};

static bool is_on_trial(const trial *open, const launch_kind *kind) {
    return open->left && open->kind.shape == kind->shape && open->kind.threads == kind->threads;
}

launch_choice tuner_choose(tuner *self, const launch_kind *kind, bool may_try) {
    for (const verdict *v = self->verdicts; v < self->verdicts + self->verdict_count; v++)
        if (v->size_bits == kind->size_bits && v->row_bits == kind->row_bits &&
            v->threads == kind->threads)
            return v->choice;
    trial *open = &self->open;
    if (!may_try)
        return CHOICE_DEFAULT;
    if (!is_on_trial(open, kind)) {
        if (open->left && ++open->strangers < TRIAL_PATIENCE)
            return CHOICE_DEFAULT;
        *open = (trial){.kind = *kind, .left = (1U << CHOICE_COUNT) - 1};
    }
    open->strangers = 0;
    return open->turn;
}

static void give_verdict(tuner *self) {
    const trial *open = &self->open;
    verdict made = {open->kind.size_bits, open->kind.row_bits, open->kind.threads, CHOICE_DEFAULT,
                    0};
    int64_t usual = open->totals[CHOICE_DEFAULT];
    for (int choice = CHOICE_DEFAULT + 1; choice < CHOICE_COUNT; choice++) {
        int64_t saved = open->left >> choice & 1 ? (usual - open->totals[choice]) * 100 / usual : 0;
        if (saved >= WINNING_PERCENT && saved > made.percent_saved) {
            made.choice = (uint8_t)choice;
            made.percent_saved = (uint8_t)saved;
        }
    }
    if (self->verdict_count == TUNER_VERDICTS)
        memmove(self->verdicts, self->verdicts + 1, --self->verdict_count * sizeof made);
    self->verdicts[self->verdict_count++] = made;
    self->open.left = 0;
}

/* True if that ends the trial. */
static bool end_turn(trial *open) {
    if (open->turn == CHOICE_DEFAULT)
        open->to_beat = open->shortest;
    else if (open->shortest >= open->to_beat)
        open->left &= ~(1U << open->turn);
    open->totals[open->turn] += open->shortest;
    open->launches = 0;
    do
        open->turn = (open->turn + 1) % CHOICE_COUNT;
    while (!(open->left >> open->turn & 1));
    open->round += open->turn == CHOICE_DEFAULT;
    return open->left == 1U << CHOICE_DEFAULT || open->round == TRIAL_ROUNDS;
}

bool tuner_record(tuner *self, const launch_kind *kind, launch_choice choice, bool streamed,
                  int64_t nanoseconds) {
    trial *open = &self->open;
    if (!is_on_trial(open, kind) || choice != open->turn)
        return false;
    if (choice == CHOICE_DEFAULT && !streamed)
        open->left &= ~(1U << CHOICE_CACHED_STORES);
    if (++open->launches <= 2 || nanoseconds < open->shortest)
        open->shortest = nanoseconds;
    if (open->launches < TURN_LAUNCHES || !end_turn(open))
        return false;
    give_verdict(self);
    return true;
}

void tuner_write(const tuner *self, char text[TUNER_TEXT_SIZE]) {
    *text = '\0';
    for (const verdict *v = self->verdicts; v < self->verdicts + self->verdict_count; v++)
        text +=
            sprintf(text, "elements 2^%d, lanes 2^%d, threads %d: %s, saving %d%%\n", v->size_bits,
                    v->row_bits, v->threads, choice_names[v->choice], v->percent_saved);
}

/* Steps over `words` if they come next. Otherwise `*at` becomes NULL, which every step passes on.
 */
static void take_words(const char **at, const char *words) {
    *at = *at && strncmp(*at, words, strlen(words)) == 0 ? *at + strlen(words) : NULL;
}

static unsigned long take_number_after(const char **at, const char *words) {
    char *end = NULL;
    take_words(at, words);
    unsigned long number = *at ? strtoul(*at, &end, 10) : 0;
    *at = end;
    return number;
}

void tuner_read(tuner *self, const char *text) {
    *self = (tuner){0};
    while (self->verdict_count < TUNER_VERDICTS) {
        verdict found = {0};
        found.size_bits = (uint8_t)take_number_after(&text, "elements 2^");
        found.row_bits = (uint8_t)take_number_after(&text, ", lanes 2^");
        found.threads = (uint16_t)take_number_after(&text, ", threads ");
        take_words(&text, ": ");
        const char *name = text;
        for (text = NULL; !text && found.choice < CHOICE_COUNT; found.choice += !text) {
            text = name;
            take_words(&text, choice_names[found.choice]);
        }
        found.percent_saved = (uint8_t)take_number_after(&text, ", saving ");
        take_words(&text, "%\n");
        if (!text)
            return;
        self->verdicts[self->verdict_count++] = found;
    }
}
