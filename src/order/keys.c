#include "order/keys.h"

#include "base/numbers.h"
#include "runtime/settings.h"
#include "runtime/threads.h"

enum {
    PIECES_PER_TASK = 8,
    PARTS_PER_THREAD = 8,
    MAX_PARTS = 512,
    COMPLEX_BATCH = 256,
};

static const struct {
    const sort_loops *sorts;
    const key_loops *loops;
} by_isa[ISA_COUNT] = {
    {sort_loops_0, &key_loops_0},
#if defined(__x86_64__)
    {sort_loops_1, &key_loops_1},
    {sort_loops_2, &key_loops_2},
#endif
};

ordering ordering_of(jf_dtype dtype, bool descending) {
    static const int64_t infinities[DTYPE_COUNT] = {[JF_FLOAT16] = 0x7c00,
                                                    [JF_BFLOAT16] = 0x7f80,
                                                    [JF_FLOAT32] = 0x7f800000,
                                                    [JF_FLOAT64] = 0x7ff0000000000000};
    isa_level isa = settings_isa();
    const key_loops *loops = by_isa[isa].loops;
    jf_dtype real = dtype_of_parts(dtype);
    int size = dtypes[real].size;
    uint64_t sign = (uint64_t)1 << (8 * size - 1);
    uint64_t reversal = !descending ? 0 : dtype_is_float(real) ? sign : UINT64_MAX;
    uint64_t flip = reversal ^ (dtypes[real].kind == KIND_UNSIGNED ? sign : 0);
    return (ordering){
        .sorts = by_isa[isa].sorts,
        .loops = loops,
        .coding = (dtype_is_float(real) ? loops->floats : loops->integers) + __builtin_ctz(size),
        .format = {(int64_t)flip, infinities[real]},
        .size = dtypes[dtype].size,
        .words = dtypes[dtype].size / size,
    };
}

/* As in NumPy, numbers come first, then those whose imaginary part alone is NaN, then the rest. */
static void encode_complex(const ordering *order, const char *elements, int64_t count,
                           int64_t *keys, int64_t pitch) {
    int64_t parts[COMPLEX_BATCH][2], nan = order->format.infinity + 1;
    order->coding->encode[true](elements, 2 * count, order->format, parts);
    for (int64_t i = 0; i < count; i++) {
        int64_t real = parts[i][0], imag = parts[i][1];
        keys[i] = real == nan ? nan + 1 : imag == nan ? nan : real;
        keys[pitch + i] = imag == nan ? real : imag;
    }
}

void encode_wide(const ordering *order, const char *elements, int64_t count, int64_t *keys,
                 int64_t pitch) {
    if (order->words == 1)
        order->coding->encode[true](elements, count, order->format, keys);
    else
        for (int64_t at = 0; at < count; at += COMPLEX_BATCH)
            encode_complex(order, elements + at * order->size, lesser(count - at, COMPLEX_BATCH),
                           keys + at, pitch);
}

typedef struct piecework {
    int64_t count;
    piece_function *function;
    void *context;
} piecework;

static void run_pieces(void *context, int64_t task, int thread) {
    (void)thread;
    const piecework *job = context;
    int64_t end = lesser((task + 1) * PIECES_PER_TASK * PIECE, job->count);
    for (int64_t at = task * PIECES_PER_TASK * PIECE; at < end; at += PIECE)
        job->function(job->context, at, lesser(at + PIECE, end));
}

void for_pieces(int threads, int64_t count, piece_function *function, void *context) {
    if (count <= PIECE)
        function(context, 0, count);
    else
        threads_run(threads, divide_up(divide_up(count, PIECE), PIECES_PER_TASK), run_pieces,
                    &(piecework){count, function, context});
}

/* No key of a part is above any key of a part that lies after it. */
typedef struct part {
    char *keys;
    int64_t count;
} part;

typedef struct shared_sort {
    const sort_loops *loops;
    int key_size, patience;
    int64_t large; /* a part of more keys is split further */
    int count;
    part parts[MAX_PARTS];
} shared_sort;

/* A part's upper half goes `count` places further on in the list. */
static void split_part(void *context, int64_t task, int thread) {
    (void)thread;
    shared_sort *job = context;
    part *whole = &job->parts[task], upper = {0};
    if (whole->count > job->large) {
        int64_t lows = job->loops->split(whole->keys, whole->count, job->patience);
        upper = (part){whole->keys + lows * job->key_size, lows ? whole->count - lows : 0};
        whole->count = lows;
    }
    job->parts[job->count + task] = upper;
}

static void sort_part(void *context, int64_t task, int thread) {
    (void)thread;
    const shared_sort *job = context;
    job->loops->sort(job->parts[task].keys, job->parts[task].count, job->patience);
}

/* The quicksort's first levels run in rounds, until there are enough parts to share out. */
static void sort_together(shared_sort *job, int threads) {
    for (bool large = true; large && job->count <= MAX_PARTS / 2; job->patience--) {
        threads_run(threads, job->count, split_part, job);
        int listed = 2 * job->count;
        job->count = 0;
        large = false;
        for (int k = 0; k < listed; k++) {
            large |= job->parts[k].count > job->large;
            if (job->parts[k].count)
                job->parts[job->count++] = job->parts[k];
        }
    }
    threads_run(threads, job->count, sort_part, job);
}

void sort_keys(const ordering *order, bool wide, void *keys, int64_t count, int threads) {
    int patience = 2 * bit_width(count | 1);
    if (threads == 1)
        order->sorts[wide].sort(keys, count, patience);
    else
        sort_together(&(shared_sort){.loops = &order->sorts[wide],
                                     .key_size = wide ? 8 : 4,
                                     .patience = patience,
                                     .large = count / threads / PARTS_PER_THREAD,
                                     .count = 1,
                                     .parts = {{keys, count}}},
                      threads);
}
