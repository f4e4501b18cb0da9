/* A product by blocks. A block of b is packed to stay in the second cache, and every row of a is
 * multiplied by it. The rows of a are read where they lie, if they are dense.
 *
 * A complex product is a real one of twice the depth and the width: each row of b is followed by i
 * times itself, which the imaginary parts of a then meet. */
#include <stdatomic.h>
#include <unistd.h>

#include "base/numbers.h"
#include "graph/dtype.h"
#include "products/product.h"
#include "runtime/interrupt.h"
#include "runtime/settings.h"

enum {
    CACHE_LINE = 64,
    FIRST_CACHE = 32 << 10,
    LEAST_BLOCK = 256 << 10,
    LARGEST_BLOCK = 1 << 20,

    /* In real numbers. It decides the order of a sum, so it does not follow the caches' sizes. */
    BLOCK_DEPTH = 384,

    /* So few rows use each element of b too seldom to pay for packing it. They walk along a few of
     * its rows at a time, which the processor can prefetch. */
    FEW_ROWS = 12,
    STREAMED_DEPTH = 16,

    /* The part of a vector, or of its product, that stays in the first cache. */
    VECTOR_BYTES = 16 << 10,

    /* Whole tiles, and whole squares of the transposing pack. */
    PACKED_ROWS = 48,
};

static const product_kernels *const kernel_sets[ISA_COUNT] = {
    &product_kernels_0,
#if defined(__x86_64__)
    &product_kernels_1,
    &product_kernels_2,
#endif
};

/* Half of the second cache. Asking is slow under a hypervisor. */
static int64_t block_bytes(void) {
    static _Atomic int64_t known;
    if (!known)
        known = lesser(greater(sysconf(_SC_LEVEL2_CACHE_SIZE) / 2, LEAST_BLOCK), LARGEST_BLOCK);
    return known;
}

/* The size of the fewest equal pieces that are about `most` or less. */
static int64_t even_piece(int64_t extent, int64_t most, int64_t multiple) {
    return round_up(divide_up(extent, divide_up(extent, most)), multiple);
}

/* The operand that is not the vector, with a row for each element of the result. */
static matrix matrix_of(const tiling *plan, const product *p) {
    return plan->vector_is_a ? (matrix){p->b.data, p->b.column_step, p->b.row_step} : p->a;
}

static bool plan_vector(tiling *plan, const product *whole, bool wide) {
    if ((whole->rows > 1 && whole->c_step != plan->item) || dtype_is_integer(whole->dtype))
        return false;
    plan->vector_is_a = whole->columns > 1;
    matrix lines = matrix_of(plan, whole);
    plan->by_rows = lines.column_step == plan->item;
    if (!plan->by_rows && lines.row_step != plan->item)
        return false;
    plan->times_vector =
        (plan->by_rows ? plan->kernels->by_rows : plan->kernels->by_columns)[!!plan->turn][wide];
    plan->block_depth = plan->block_columns = VECTOR_BYTES / plan->item;
    plan->scratch_bytes = VECTOR_BYTES;
    return true;
}

tiling tiling_for(const product *whole) {
    const product_kernels *kernels = kernel_sets[settings_isa()];
    int64_t item = dtypes[whole->dtype].size, parts = dtype_is_complex(whole->dtype) ? 2 : 1;
    bool wide = item / parts == 8;
    tiling plan = {
        .kernels = kernels,
        .multiply = (dtype_is_integer(whole->dtype) ? kernels->integers : kernels->floats)[wide],
        .pack = kernels->packs[item / 8],
        .turn = parts == 2 ? kernels->turns[wide] : NULL,
        .item = item,
        .tile_columns = kernels->tile_bytes / item,
        .vector_columns = kernels->vector_bytes / item,
    };
    if (plan_vector(&plan, whole, wide))
        return plan;

    bool small_b = magnitude(whole->b.row_step) <= FIRST_CACHE / whole->depth;
    plan.packs_b =
        plan.turn || whole->b.column_step != item || (whole->rows > FEW_ROWS && !small_b);
    bool streams = !plan.packs_b && !small_b && whole->columns > plan.tile_columns;
    plan.block_depth = streams ? STREAMED_DEPTH : even_piece(whole->depth, BLOCK_DEPTH / parts, 16);
    plan.block_depth = lesser(plan.block_depth, whole->depth);
    int64_t fitting = block_bytes() / (greater(plan.block_depth, 64) * parts * item);
    plan.block_columns = even_piece(whole->columns, fitting, plan.tile_columns);

    bool small_a = magnitude(whole->a.column_step) <= FIRST_CACHE / plan.block_depth;
    plan.packs_a = whole->a.column_step != item && (plan.turn || !small_a);
    plan.block_rows = plan.packs_a ? PACKED_ROWS : whole->rows;

    plan.packed_a_step = round_up(plan.block_depth * item, CACHE_LINE) | CACHE_LINE;
    plan.packed_b_step = lesser(round_up(whole->columns, plan.vector_columns), plan.tile_columns);
    plan.packed_b_step *= item;
    int64_t packed_panels = plan.packs_b ? plan.block_columns / plan.tile_columns : 0;
    plan.packed_b_bytes =
        round_up(packed_panels * plan.block_depth * parts * plan.packed_b_step, CACHE_LINE);
    plan.scratch_bytes =
        plan.packed_b_bytes + (plan.packs_a ? PACKED_ROWS * plan.packed_a_step : 0);
    return plan;
}

static panels pack_b(const tiling *plan, const product *block, char *scratch) {
    int64_t step = plan->packed_b_step * (plan->turn ? 2 : 1);
    panels packed = {scratch, step, step * block->depth};
    plan->pack(&packed, &block->b, block->depth, block->columns);
    if (plan->turn)
        plan->turn(&packed, block->depth, block->columns);
    packed.row_step = plan->packed_b_step;
    return packed;
}

static void multiply_block(const tiling *plan, const product *block, bool adds, char *scratch) {
    int64_t parts = plan->turn ? 2 : 1, tile_bytes = plan->kernels->tile_bytes;
    block_product real = {
        .columns = block->columns * parts,
        .depth = block->depth * parts,
        .b = plan->packs_b ? pack_b(plan, block, scratch)
                           : (panels){(char *)block->b.data, block->b.row_step, tile_bytes},
        .c_step = block->c_step,
        .adds = adds,
    };
    for (int64_t row = 0; row < block->rows; row += plan->block_rows) {
        real.rows = lesser(block->rows - row, plan->block_rows);
        real.a = block->a;
        real.a.data += row * block->a.row_step;
        real.c = block->c + row * block->c_step;
        if (plan->packs_a) {
            panels packed = {scratch + plan->packed_b_bytes, plan->packed_a_step, tile_bytes};
            plan->pack(&packed, &real.a, real.rows, block->depth);
            real.a = (matrix){packed.data, packed.row_step, plan->item};
        }
        if (plan->turn)
            real.a.column_step /= 2;
        plan->multiply(&real);
    }
}

static void multiply_vector(const tiling *plan, const product *part, char *scratch) {
    matrix lines = matrix_of(plan, part);
    matrix x = plan->vector_is_a ? part->a : (matrix){part->b.data, 0, part->b.row_step};
    int64_t length = part->rows * part->columns;
    vector_product block = {.line_step = plan->by_rows ? lines.row_step : lines.column_step};
    for (int64_t k = 0; k < part->depth; k += plan->block_depth) {
        block.depth = lesser(part->depth - k, plan->block_depth);
        block.adds = part->adds || k > 0;
        block.vector = x.data + k * x.column_step;
        if (x.column_step != plan->item) {
            plan->pack(&(panels){scratch, 0, plan->kernels->tile_bytes},
                       &(matrix){block.vector, 0, x.column_step}, 1, block.depth);
            block.vector = scratch;
        }
        for (int64_t row = 0; row < length; row += plan->block_columns) {
            block.length = lesser(length - row, plan->block_columns);
            block.matrix = lines.data + row * lines.row_step + k * lines.column_step;
            block.result = part->c + row * plan->item;
            plan->times_vector(&block);
        }
    }
}

void tiled_multiply(const tiling *plan, const product *part, char *scratch) {
    if (plan->times_vector) {
        multiply_vector(plan, part, scratch);
        return;
    }
    product block = *part;
    for (int64_t column = 0; column < part->columns; column += block.columns) {
        block.columns = lesser(part->columns - column, plan->block_columns);
        block.c = part->c + column * plan->item;
        for (int64_t k = 0; k < part->depth && !interrupt_poll(); k += plan->block_depth) {
            block.depth = lesser(part->depth - k, plan->block_depth);
            block.a.data = part->a.data + k * part->a.column_step;
            block.b.data = part->b.data + k * part->b.row_step + column * part->b.column_step;
            multiply_block(plan, &block, part->adds || k > 0, scratch);
        }
    }
}
