/* Shares a reduction out among threads: see reduce.jf. Any team, number of rounds and number of
 * parts walks the same tree, since each but the last covers a power of two of its chains. */
#include "base/numbers.h"
#include "device/fused/pass.h"

enum {
    CHAIN_BITS = 4,
    STACK_DEPTH = 6,

    /* A short row is shared by as many threads as leaves each this many elements, as a power of 2.
     */
    SHORT_SHARE_BITS = 3,
    SHORTEST_BATCHED = 4 * REDUCE_CHAINS,

    /* What keeps the largest devices busy. */
    ENOUGH_THREADS = 1 << 15,
    ENOUGH_BLOCKS = 1 << 12,

    /* A second pass costs about as much as these. */
    FEWEST_SPLIT_ROUNDS = 3,
};

/* With few enough elements and enough results, fewer threads take a block's chains in turns. */
static int choose_half_bits(const loop *run, int64_t length, int chain_bits) {
    if (run->general || length > REDUCE_BLOCK)
        return chain_bits;
    if (run->rows)
        return (int)greater(0, lesser(chain_bits, bits_for(length) - SHORT_SHARE_BITS));
    bool plenty = run->words[WORD_UNITS] >= ENOUGH_THREADS || length <= 1 << SHORT_SHARE_BITS;
    return plenty ? 0 : chain_bits;
}

static void choose_parts(loop *run, int64_t blocks, int64_t rounds, bool may_split) {
    int64_t each = lesser((int64_t)1 << bits_for(rounds), 1 << STACK_DEPTH);
    while (may_split && rounds >= FEWEST_SPLIT_ROUNDS && each > 1 &&
           blocks < ENOUGH_BLOCKS / divide_up(rounds, each) / (each < rounds ? 1 : 2))
        each /= 2;
    run->words[WORD_ROUNDS] = lesser(each, rounds);
    run->words[WORD_PARTS] = divide_up(rounds, each);
}

void teams_choose(loop *run, int threads, bool may_split, bool merging) {
    int width = run->rows ? run->width : 1, thread_bits = bits_for(threads);
    int64_t units = run->words[WORD_LENGTH], length = units * width;
    int64_t span = merging ? 1 : REDUCE_BLOCK / width, blocks = divide_up(units, span);
    int chain_bits = merging ? 0 : (int)lesser(bits_for(units), CHAIN_BITS - bits_for(width));
    int half_bits = choose_half_bits(run, length, chain_bits);

    /* Columns want half a warp side by side, if there are that many. */
    int slot_bits = run->rows ? 0 : (int)lesser(bits_for(loop_units(run, 0)), CHAIN_BITS);
    int team_bits =
        (int)greater(half_bits, lesser(half_bits + bits_for(blocks), thread_bits - slot_bits));
    int64_t rounds = divide_up(blocks, (int64_t)1 << (team_bits - half_bits));

    run->late = half_bits < chain_bits;
    choose_parts(run, divide_up(run->words[WORD_UNITS], threads >> team_bits), rounds, may_split);
    run->depth = run->general || run->words[WORD_ROUNDS] > 1 ? STACK_DEPTH : 0;
    if (run->late)
        run->depth = chain_bits - half_bits;
    if (length < SHORTEST_BATCHED)
        run->copies = 1;
    run->words[WORD_SHARE] = threads >> team_bits;
    run->words[WORD_SPAN] = span;
    run->words[WORD_TEAM_BITS] = team_bits;
    run->words[WORD_HALF_BITS] = half_bits;
    run->words[WORD_MEMBER_SHIFT] = run->rows ? 0 : thread_bits - team_bits;
}
