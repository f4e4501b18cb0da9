/* The tuner, on timings that the tests make up, and its verdicts' way through the cache. */
#include "check.h"

#include "runtime/settings.h"
#include "runtime/tuning.h"
#include "support.h"

enum {
    LONGEST_TRIAL = TRIAL_ROUNDS * CHOICE_COUNT * TURN_LAUNCHES
};

static const launch_kind large = {.size_bits = 24, .row_bits = 12, .threads = 2, .shape = 1};

/* The time of each choice, and how much noise may add to a launch, in percent. */
typedef struct machine {
    int64_t times[CHOICE_COUNT];
    int noise;
    int drift; /* what every launch saves on the one before it */
    bool streams;
} machine;

static int64_t random_below(int64_t limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (int64_t)(state >> 24) % limit;
}

/* Gives the number of launches to the verdict. A change of choice makes one launch very slow. */
static int settle(tuner *self, const launch_kind *kind, machine on) {
    launch_choice previous = CHOICE_DEFAULT;
    for (int launches = 1; launches <= LONGEST_TRIAL + TRIAL_PATIENCE; launches++) {
        launch_choice choice = tuner_choose(self, kind, true);
        int64_t time =
            (on.times[choice] - (int64_t)launches * on.drift) * (choice == previous ? 1 : 5);
        time += time * random_below(on.noise + 1) / 100;
        previous = choice;
        if (tuner_record(self, kind, choice, on.streams && choice != CHOICE_CACHED_STORES, time))
            return launches;
    }
    return -1;
}

static launch_choice winner(machine on) {
    tuner fresh = {0};
    int launches = settle(&fresh, &large, on);
    CHECK(launches > 0 && launches <= LONGEST_TRIAL);
    return tuner_choose(&fresh, &large, true);
}

static int wins_in_200(launch_choice choice, machine on) {
    int wins = 0;
    for (int k = 0; k < 200; k++)
        wins += winner(on) == choice;
    return wins;
}

static void the_best_wins_if_it_is_clearly_better(void) {
    CHECK(winner((machine){{1000, 900, 800, 1100}, .streams = true}) == CHOICE_SMALLER_TILES);
    CHECK(winner((machine){{1000, 700, 800, 900}, .streams = true}) == CHOICE_CACHED_STORES);
    CHECK(winner((machine){{1000, 700, 1000, 900}, .streams = false}) == CHOICE_LARGER_TILES);
    CHECK(winner((machine){{1000, 970, 960, 990}, .streams = true}) == CHOICE_DEFAULT);
    CHECK(winner((machine){{0, 0, 0, 0}, .streams = true}) == CHOICE_DEFAULT);
}

static void poor_choices_get_one_turn(void) {
    machine on = {{1000, 2000, 1500, 1000}, .streams = true};
    CHECK(settle(&(tuner){0}, &large, on) == CHOICE_COUNT * TURN_LAUNCHES);
}

static void noise_and_drift_seldom_mislead(void) {
    CHECK(wins_in_200(CHOICE_DEFAULT,
                      (machine){{1000, 1100, 1100, 1100}, .noise = 40, .streams = true}) >= 194);
    CHECK(wins_in_200(CHOICE_DEFAULT,
                      (machine){{1000, 1000, 1000, 1000}, .noise = 20, .streams = true}) >= 180);
    CHECK(wins_in_200(CHOICE_LARGER_TILES,
                      (machine){{1000, 1000, 1000, 800}, .noise = 30, .streams = true}) >= 180);
    CHECK(winner((machine){{1000, 1000, 1000, 1000}, .drift = 3, .streams = true}) ==
          CHOICE_DEFAULT);
}

static void only_launches_of_one_shape_are_compared(void) {
    tuner self = {0};
    launch_kind other = large;
    other.shape++;
    CHECK(tuner_choose(&self, &large, false) == CHOICE_DEFAULT && !self.open.left);
    for (int k = 0; k < TURN_LAUNCHES; k++)
        CHECK(!tuner_record(&self, &large, tuner_choose(&self, &large, true), true, 1000));
    CHECK(tuner_choose(&self, &large, true) == CHOICE_CACHED_STORES);
    CHECK(tuner_choose(&self, &large, false) == CHOICE_DEFAULT);

    /* The first shape never comes back, and the second takes its place. */
    CHECK(settle(&self, &other, (machine){{100, 100, 100, 50}, .streams = true}) > TRIAL_PATIENCE);
    CHECK(tuner_choose(&self, &large, false) == CHOICE_LARGER_TILES);
    other.threads++;
    CHECK(tuner_choose(&self, &other, false) == CHOICE_DEFAULT);
}

static void verdicts_are_bounded_and_survive_as_text(void) {
    tuner self = {0}, copy;
    char text[TUNER_TEXT_SIZE], again[TUNER_TEXT_SIZE];
    launch_kind kind = {.row_bits = 255, .threads = 65535};
    for (kind.size_bits = 200; kind.size_bits < 220; kind.size_bits++, kind.shape++)
        CHECK(settle(&self, &kind, (machine){{100, 100, 0, 100}, .streams = true}) > 0);
    tuner_write(&self, text);
    tuner_read(&copy, text);
    tuner_write(&copy, again);
    CHECK(count_lines(text) == TUNER_VERDICTS);
    CHECK_TEXT(again, text);
    CHECK_CONTAINS(text,
                   "elements 2^219, lanes 2^255, threads 65535: smaller tiles, saving 100%\n");

    /* Whatever damage does to the text, each choice that is read is one of them. */
    for (size_t at = 0; at < 200; at++) {
        for (const char *byte = "\n9x"; *byte; byte++) {
            again[at] = *byte;
            tuner_read(&copy, again);
            for (int k = 0; k < copy.verdict_count; k++)
                CHECK(copy.verdicts[k].choice < CHOICE_COUNT);
        }
        again[at] = text[at];
    }
    text[30] = '\0';
    tuner_read(&copy, text);
    CHECK(copy.verdict_count == 0);
}

/* One launch, for which larger tiles are twice as fast. */
static launch_choice launch_large(int64_t nanoseconds) {
    kernel_lease lease;
    CHECK(kernel_acquire("7", 1, 2, &lease) == JF_OK);
    kernel_choose(&lease, &large, true);
    launch_choice choice = lease.choice;
    kernel_judge(&lease, &large, true,
                 choice == CHOICE_LARGER_TILES ? nanoseconds / 2 : nanoseconds);
    kernel_release(&lease, 1, nanoseconds);
    return choice;
}

static void use_the_cache(void) {
    reset_settings();
    CHECK(settings_set("tier", "tcc") == JF_OK && settings_set("cache", scratch("tuned")) == JF_OK);
}

static void a_kernel_is_tuned_once_it_is_hot(void) {
    use_the_cache();
    for (int k = 0; k < LONGEST_TRIAL; k++)
        CHECK(launch_large(1000) == CHOICE_DEFAULT);
    for (int k = 0; k <= LONGEST_TRIAL; k++)
        launch_large(PROMOTION_NANOSECONDS);
    CHECK(launch_large(PROMOTION_NANOSECONDS) == CHOICE_LARGER_TILES);
}

static void the_next_process_uses_the_winner_at_once(void) {
    use_the_cache();
    CHECK(launch_large(1000) == CHOICE_LARGER_TILES);
    CHECK(counts().compiles == 0);
}

int main(void) {
    scratch("");
    RUN(the_best_wins_if_it_is_clearly_better);
    RUN(poor_choices_get_one_turn);
    RUN(noise_and_drift_seldom_mislead);
    RUN(only_launches_of_one_shape_are_compared);
    RUN(verdicts_are_bounded_and_survive_as_text);
    RUN_APART(a_kernel_is_tuned_once_it_is_hot);
    RUN_APART(the_next_process_uses_the_winner_at_once);
    return finish();
}
