/* Covers a product over tables with tiles. */
#include "base/numbers.h"
#include "convolution/correlation.h"
#include "runtime/settings.h"

enum {
    /* So many summands of a tile's vectors stay in the second cache while its rows go by. It
     * decides the order of a sum, so it does not follow the cache's size. */
    BLOCK_DEPTH = 576,

    /* With so few, storing costs more than summing, and is fastest along rows. */
    SHALLOW = 32,

    /* Two multiply-adds start in a cycle, as do two loads, and each takes four. */
    PORTS = 2,
    LATENCY = 4,
};

static const convolution_kernels *const kernel_sets[ISA_COUNT] = {
    convolution_kernels_0,
#if defined(__x86_64__)
    convolution_kernels_1,
    convolution_kernels_2,
#endif
};

const convolution_kernels *kernels_for(jf_dtype dtype) {
    return &kernel_sets[settings_isa()][dtype == JF_FLOAT64];
}

tile_shape best_tile(const convolution_kernels *kernels, int64_t rows, int64_t vectors,
                     bool aligned) {
    tile_shape best = {0};
    for (int64_t width = 1; width <= lesser(vectors, TILE_SIDE); width++) {
        int64_t height = lesser(rows, TILE_SIDE);
        while (!kernels->tiles[height - 1][width - 1])
            height--;
        double down = (double)divide_up(rows, height), across = (double)divide_up(vectors, width);
        double tall = (double)rows / down, wide = (double)vectors / across;
        double loads = tall + (aligned ? 1 : 2) * wide + 2, sums = tall * wide;

        /* Loads are not quite free even where they are the fewer. */
        double cycles = (sums > loads ? sums + loads / 8 : loads + sums / 8) / PORTS;
        cycles = down * across * (cycles > LATENCY ? cycles : LATENCY);
        if (!best.rows || cycles < best.cycles)
            best = (tile_shape){height, width, cycles};
    }
    return best;
}

static void run_tile(const correlation *c, const table_product *whole, table_product *tile,
                     int64_t row, int64_t height, int64_t vector, int64_t width) {
    tile->rows = whole->rows + row;
    tile->vectors = whole->vectors + vector;
    if (whole->bias)
        tile->bias = whole->bias +
                     (whole->adds == ADD_ROW_BIAS ? row : vector * c->kernels->lanes) * c->item;
    c->kernels->tiles[height - 1][width - 1](tile);
}

void multiply_tables(const correlation *c, tile_shape tile, const table_product *whole) {
    const int64_t rows = whole->row_count, vectors = whole->vector_count;

    /* The last tile would be slow if it had only the rows left over, so all give up a share. */
    const int64_t down = divide_up(rows, tile.rows), least = rows / down;
    const int64_t tall_rows = rows % down * (least + 1);
    table_product part = *whole;
    if (whole->depth <= SHALLOW) {
        for (int64_t row = 0, height; row < rows; row += height) {
            height = least + (row < tall_rows);
            for (int64_t at = 0; at < vectors; at += tile.vectors)
                run_tile(c, whole, &part, row, height, at, lesser(vectors - at, tile.vectors));
        }
        return;
    }
    const int64_t depth = divide_up(whole->depth, divide_up(whole->depth, BLOCK_DEPTH));
    for (int64_t at = 0; at < vectors; at += tile.vectors) {
        for (int64_t k = 0; k < whole->depth; k += depth) {
            part.summands = whole->summands + k;
            part.depth = lesser(whole->depth - k, depth);
            part.adds = k ? ADD_RESULT : whole->adds;
            for (int64_t row = 0, height; row < rows; row += height) {
                height = least + (row < tall_rows);
                run_tile(c, whole, &part, row, height, at, lesser(vectors - at, tile.vectors));
            }
        }
    }
}

void list_vectors(const correlation *c, int64_t count, line *lines) {
    for (int64_t at = 0; at < count; at += c->kernels->lanes)
        *lines++ = (line){at * c->item, at * c->item, c->kernels->lanes};
}

int64_t table_bytes(int64_t count) {
    return round_up(count * (int64_t)sizeof(line), LINE_BYTES);
}
