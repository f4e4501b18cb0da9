/* Rows that fit a block's shared memory are merged there. Longer ones get a radix sort, a byte at a
 * time from the lowest. Sorting places also brings together the picks that share one. */
#include "base/numbers.h"
#include "device/routines/routines.h"
#include "graph/dtype.h"

enum {
    DIGITS = 256,
    RADIX_ITEMS = 17, /* to a thread; an odd number spreads them over shared memory's banks */
    RADIX_TILE = RADIX_ITEMS * ROUTINE_THREADS,
    RADIX_BLOCKS = 2048,
    ROWS_PER_SUM = 16,
};

#define KEY_SETTINGS(order)                                                                        \
    {"BITS", .number = 8 * (order).size / (order).parts}, {                                        \
        "PARTS", .number = (order).parts                                                           \
    }

static int merge_items(const device_sort *sort) {
    return sort->order.size <= 8 ? 9 : 5;
}

static void merge_rows(workspace *w, const device_sort *sort) {
    const int64_t row_threads = divide_up(sort->length, merge_items(sort));
    const int64_t rows_each = ROUTINE_THREADS / row_threads;
    const routine_launch launch = {
        "gpu/routines/sort_rows.jf",
        {KEY_SETTINGS(sort->order), {"ITEMS", .number = merge_items(sort)}},
        divide_up(sort->rows, rows_each),
        WITH_POINTERS(sort->elements, sort->values, sort->positions),
        WITH_WORDS(sort->order.flip, sort->order.infinity, sort->rows, sort->length,
                   reciprocal_of(sort->length), row_threads, rows_each)};
    workspace_launch(w, &launch);
}

/* The passes go back and forth between two arrays, and end in the first. */
static void sort_by_digits(workspace *w, const device_sort *sort, int passes) {
    const int64_t size = sort->rows * sort->length, tiles = divide_up(sort->length, RADIX_TILE);
    const int64_t each = lesser(divide_up(tiles * sort->rows, RADIX_BLOCKS), tiles) * RADIX_TILE;
    const int64_t stretches = divide_up(sort->length, each), blocks = sort->rows * stretches;
    const int kept = w->taken;
    const int position_size = !sort->positions ? 0 : sort->length > UINT32_MAX ? 8 : 4;
    char *counts = workspace_take(w, blocks * DIGITS, sizeof(int64_t));
    char *starts = workspace_take(w, blocks * DIGITS + 1, sizeof(int64_t));
    char *values[2] = {sort->values}, *positions[2] = {sort->positions};
    if (passes > 1)
        values[1] = workspace_take(w, size, sort->order.size);
    if (passes > 2 && !sort->values)
        values[0] = workspace_take(w, size, sort->order.size);
    if (passes > 1 && sort->positions)
        positions[1] = workspace_take(w, size, position_size);

    for (int pass = 0; pass < passes; pass++) {
        const int to = (passes - 1 - pass) % 2;
        const bool last = pass + 1 == passes;
        char *elements = pass ? values[!to] : sort->elements;
        const routine_launch count = {"gpu/routines/digit_count.jf",
                                      {KEY_SETTINGS(sort->order)},
                                      blocks,
                                      WITH_POINTERS(elements, counts),
                                      WITH_WORDS(sort->order.flip, sort->order.infinity,
                                                 sort->length, stretches, each, (int64_t)8 * pass,
                                                 pass ? position_size : 0,
                                                 last && position_size ? 8 : position_size)};
        const routine_launch move = {"gpu/routines/digit_move.jf",
                                     {KEY_SETTINGS(sort->order), {"ITEMS", .number = RADIX_ITEMS}},
                                     blocks,
                                     WITH_POINTERS(elements, starts,
                                                   last ? sort->values : values[to], positions[!to],
                                                   positions[to]),
                                     .words = count.words,
                                     .word_count = count.word_count};
        workspace_launch(w, &count);
        sum_prefixes(w, counts, blocks * DIGITS, starts);
        workspace_launch(w, &move);
    }
    workspace_keep(w, kept);
}

/* The keys differ only in their lowest `bytes`. */
static void sort_low_bytes(workspace *w, const device_sort *sort, int bytes) {
    if (sort->length <= (int64_t)merge_items(sort) * ROUTINE_THREADS)
        merge_rows(w, sort);
    else
        sort_by_digits(w, sort, bytes);
}

void sort_on_device(workspace *w, const device_sort *sort) {
    sort_low_bytes(w, sort, sort->order.size);
}

void search_on_device(workspace *w, const device_search *search) {
    const routine_launch launch = {
        "gpu/routines/search.jf",
        {KEY_SETTINGS(search->order)},
        divide_up(search->count, ROUTINE_THREADS),
        WITH_POINTERS(search->sorted, search->values, search->results),
        WITH_WORDS(search->order.flip, search->order.infinity, search->length, search->count,
                   search->answer == SEARCH_RIGHT, search->answer == SEARCH_WHETHER)};
    workspace_launch(w, &launch);
}

device_sort sort_places(workspace *w, char *places, int64_t count, int64_t limit) {
    device_sort sort = {{.size = sizeof(int64_t), .parts = 1}, 1, count, .elements = places};
    sort.values = workspace_take(w, count, sizeof(int64_t));
    sort.positions = workspace_take(w, count, sizeof(int64_t));
    sort_low_bytes(w, &sort, 8 - __builtin_clzll((limit - 1) | 1) / 8);
    return sort;
}

void drop_overwritten(workspace *w, char *places, int64_t count, int64_t limit) {
    const int kept = w->taken;
    const device_sort sorted = sort_places(w, places, count, limit);
    workspace_launch(w, &(routine_launch){"gpu/routines/overwritten.jf",
                                          .blocks = divide_up(count, ROUTINE_THREADS),
                                          WITH_POINTERS(sorted.values, sorted.positions, places),
                                          WITH_WORDS(count)});
    workspace_keep(w, kept);
}

void sum_rows_at(workspace *w, char *places, int64_t count, char *rows,
                 const routine_array *table) {
    const int64_t width = table->shape[1], row_size = width * dtypes[table->dtype].size;
    const int kept = w->taken;
    workspace_zero(w, table->data, table->shape[0] * row_size);
    if (!count)
        return;
    const device_sort sorted = sort_places(w, places, count, table->shape[0]);
    char *picks = sorted.positions, *spare[2][2] = {{NULL}};
    places = sorted.values;
    for (int turn = 0; count; turn = !turn) {
        const int64_t chunks = divide_up(count, ROWS_PER_SUM), left = chunks > 1 ? chunks : 0;
        char **passed = spare[turn];
        if (left && !passed[0]) {
            passed[0] = workspace_take(w, left, sizeof(int64_t));
            passed[1] = workspace_take(w, left, row_size);
        }
        const routine_launch launch = {
            "gpu/routines/row_sums.jf",
            {{"T", .text = dtypes[table->dtype].code}, {"CHUNK", .number = ROWS_PER_SUM}},
            divide_up(chunks * width, ROUTINE_THREADS),
            WITH_POINTERS(places, picks, rows, table->data, passed[0], left ? passed[1] : NULL),
            WITH_WORDS(count, width)};
        workspace_launch(w, &launch);
        places = passed[0], rows = passed[1], picks = NULL, count = left;
    }
    workspace_keep(w, kept);
}

void shuffle_on_device(workspace *w, char *places, int64_t count, char *order) {
    const int kept = w->taken;
    const device_sort sorted = sort_places(w, places, count, count);
    char *previous = workspace_take(w, count, sizeof(int64_t));
    workspace_zero(w, order, count * (int64_t)sizeof(int64_t));
    for (int last = 0; last < 2; last++)
        workspace_launch(
            w, &(routine_launch){"gpu/routines/shuffle.jf",
                                 .blocks = divide_up(count, ROUTINE_THREADS),
                                 WITH_POINTERS(last ? places : sorted.values,
                                               last ? NULL : sorted.positions, previous, order),
                                 WITH_WORDS(count)});
    workspace_keep(w, kept);
}
